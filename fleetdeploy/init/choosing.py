"""Chooses the files to watch on one host: what its jobs and units run, and its small working folders."""

import fnmatch
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import field

from fleetdeploy import shell
from fleetdeploy.formats.configs import format_of
from fleetdeploy.formats.locks import is_lock_path
from fleetdeploy.frozen import mutable
from fleetdeploy.init import names, server, state_files
from fleetdeploy.init.discovery import MOST_IN_A_FOLDER, FileDiscovery, Outline, Tree
from fleetdeploy.init.names import as_path, as_pattern, can_be_named
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.needs import met_in
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns, escape_path
from fleetdeploy.model.snapshot import CRONTAB, AgentState, Fields
from fleetdeploy.model.watch import BUILT_IN_IGNORE
from fleetdeploy.regex import regex
from fleetdeploy.results.proposal import Proposal

_OF_THE_SYSTEM = regex(
    r"/(?:s?bin|lib\d*|usr(?!/local/)|dev|proc|sys|run|tmp|var/(?:run|lock|log|tmp))(?:/|$)"
)
_WRITERS = ("touch", "tee")
_DEEPEST = 3


@mutable
class Mentions:
    """Absolute paths, which may not exist."""

    used: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    entered: set[str] = field(default_factory=set)


def mentions_in(commands: Iterable[str], home: str) -> Mentions:
    found = Mentions()
    for command in commands:
        _read(command, home, home, found, 0)
    return found


def _read(command: str, folder: str, home: str, found: Mentions, depth: int) -> None:
    program = previous = ""
    for word in _words(command):
        if re.fullmatch(r"[;&|()]+", word):
            program = ""
        elif depth < _DEEPEST and re.fullmatch(r"-\w*c", previous) and program.endswith(("sh", "flock")):
            _read(word, folder, home, found, depth + 1)
        elif not previous.endswith(">&") and (path := _path(word, folder, home)):
            if previous == "cd":
                found.entered.add(folder := path)
            (found.written if ">" in previous or program in _WRITERS else found.used).add(path)
        if not program and re.fullmatch(r"[^;&|()<>=]+", word):
            program = posixpath.basename(word)
        previous = word


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


def _path(word: str, folder: str, home: str) -> str | None:
    word = word.partition("=")[2] if word.startswith("--") else word
    in_home = paths.after_home(word)
    rest = word if in_home is None else in_home
    if not word or re.search(r"^-|[$`*%<>\0]|://", rest):
        return None
    path = paths.normal(posixpath.join(folder if in_home is None else home, rest))
    return None if _OF_THE_SYSTEM.match(path) and not paths.is_within(path, home) else path


_MOST_ENTRIES, _MOST_BYTES_ON_A_HOST, _MOST_FOLDERS = 20_000, 600 * 10**6, 60
_MOST_LISTED, _LARGEST_SCRIPT, _LARGEST_CONFIG = 40, 50 * 10**6, 100_000
_LARGEST_DATA_FILE, _MOST_BYTES = 20 * 10**6, 300 * 10**6  # in one folder
_IS_RUN, _IS_DATA = "a job or a unit uses it", "by its name, it holds data"
_IS_NEEDED, _IS_MEMORY = "a job may need it", "only its loss is told"
_A_DATABASE, _TOO_LARGE, _GROWS = "a database", "too large", "a program fills it"
_IS_WRITTEN = "a job writes it"
_INTERPRETER = regex(r"(.*)/bin/python[\d.]*")
_SHARED = regex(r"/(?:etc(?:/.*)?|usr/local(?:/\w+)?|var(?:/\w+)?|home|Users|opt|srv|mnt|media)?")
_DEEPEST_PART, _MOST_VITAL = 3, 20  # in one folder
# What a runtime rewrites every day beside its memory: notes on its user, plans, and tokens that it refreshes.
_RUNTIMES_OWN = {
    "USER.md": "",
    "plans/": "",
    "auth.json": "",
    ".anthropic_oauth.json": "",
    "agent/": "auth-*.json",
}


@mutable
class Candidate:
    """A folder that may be watched: what is kept of it, and what is set aside."""

    root: str
    kept: dict[str, Entry] = field(default_factory=dict)
    ignore: dict[str, str] = field(default_factory=dict)  # patterns, each with its reason
    too_large: list[str] = field(default_factory=list)
    environments: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.kept.values() if entry.type == "file")

    @property
    def releases(self) -> list[str]:
        """Folders of them, each beside its `current`, as Capistrano and its like lay them out."""
        links = (path for path, entry in self.kept.items() if entry.type == "symlink")
        beside = (f"{posixpath.dirname(path)}/releases" for path in links if path.endswith("/current"))
        return [path for path in beside if path in self.kept]

    @property
    def with_code(self) -> set[str]:
        """The folders that hold a script or a source file, at any depth."""
        code = (path for path, entry in self.kept.items() if names.is_code(path, entry))
        return {above for path in code for above in paths.ancestors(path)}

    def forget(self, gone: set[str]) -> None:
        self.kept = {p: entry for p, entry in self.kept.items() if gone.isdisjoint([p, *paths.ancestors(p)])}


class Chooser:
    """`state` is a first snapshot, of its jobs and runtimes alone."""

    def __init__(self, proposal: Proposal, state: AgentState, discovery: FileDiscovery) -> None:
        self._proposal, self._state, self._discovery = proposal, state, discovery
        self._home = state.home or "/"
        self._kept: dict[str, Entry] = {}
        self._roots: list[str] = []
        self._releases: list[str] = []

    def choose(self) -> set[str]:
        """Fills in the proposal. Returns the paths of all the code that it watches."""
        outline = self._discovery.outline()
        mentions = mentions_in([*self._commands(), *outline.unit_commands], self._home)
        usual, needed, churning = (
            [posixpath.join(self._home, name) for name in each]
            for each in (names.IN_THE_HOME, names.CREDENTIALS, names.CHURNING_CREDENTIALS)
        )
        run = self._needed_by_jobs()
        pythons = {
            path: found[1] for path in (*mentions.used, *run) if (found := _INTERPRETER.fullmatch(path))
        }
        marks = {path: f"{folder}/pyvenv.cfg" for path, folder in pythons.items()}
        places = self._discovery.places({*usual, *needed, *churning, *mentions.used, *run, *marks.values()})
        # A virtualenv's `python` is the system's, and changes with each upgrade of that.
        virtualenvs = {path: folder for path, folder in pythons.items() if marks[path] in places}
        mentions.used |= {path for path in run if path in places and names.is_code(path, places[path])}
        mentions.used -= virtualenvs.keys()
        self._add_logins_files(outline)
        wanted = {path: _IS_RUN for path in sorted(mentions.used) if self._is_worth_watching(path, places)}
        named = dict.fromkeys(needed, _IS_NEEDED) | dict.fromkeys(usual, "")
        wanted = {path: why for path, why in named.items() if self._is_unwatched(path, places)} | wanted
        wanted |= {path: "" for path in self._others(outline) if path not in wanted}
        entries = outline.in_home | outline.owned | places
        self._add_folders({path: why for path, why in wanted.items() if entries[path].type == "directory"})
        self._add_files({path: entries[path] for path in wanted if entries[path].type == "file"}, wanted)
        for path in outline.virtualenvs:
            self._list("environments", path)
        scripts = self._scripts(mentions, places)
        self._ignore_outputs(mentions)
        self._add_what_is_within()
        self._spare_state(scripts, mentions.written)
        entered = {path for path in mentions.entered if path in places}
        self._add_vital_parts({*entered, *scripts.values()}, {*virtualenvs.values()})
        self._add_what_runtimes_own()
        for path in (*churning, *sorted(filter(names.is_database, {*mentions.used, *outline.in_home}))):
            if self._is_unwatched(path, entries):
                self._proposal.add("presence", as_pattern(path, self._home), _IS_NEEDED * (path in churning))
        self._add_the_top(outline)
        return {path for path, entry in self._kept.items() if names.is_code(path, entry)}

    def _jobs(self) -> list[Fields]:
        return [job for section in self._state.sections_of("cron") for _, job in lines_of(section.records)]

    def _commands(self) -> list[str]:
        return [str(job[name]) for job in self._jobs() for name in ("command", "script") if name in job]

    def _needed_by_jobs(self) -> set[str]:
        """Another user's job starts in that user's home, which only the snapshot knows."""
        needed = (path for job in self._jobs() for path in met_in(job))
        return {path for path in needed if path.startswith("/") and not _OF_THE_SYSTEM.match(path)}

    def _add_logins_files(self, outline: Outline) -> None:
        """Also those that aren't there yet, such as a second `authorized_keys`."""
        there = [posixpath.basename(path) for path in outline.in_home]
        for glob in (each for each in names.PROFILES if fnmatch.filter(there, each)):
            self._proposal.add("files", glob)
        if ".ssh" in there:
            self._proposal.add("files", ".ssh", "who may log in, and the keys that jobs use")
            for pattern in names.SSH_STATE:
                self._proposal.add("ignore", f".ssh/{pattern}")

    def _is_unwatched(self, path: str, places: dict[str, Entry]) -> bool:
        is_the_servers = self._proposal.is_server and any(
            paths.is_within(path, each) for each in server.FOLDERS
        )
        return path in places and not (is_the_servers or self._is_a_runtimes(path))

    def _is_worth_watching(self, path: str, places: dict[str, Entry]) -> bool:
        """Of what a command names, a folder outside the home may be anything, such as one to back up."""
        if not self._is_unwatched(path, places):
            return False
        entry = places[path]
        if entry.type == "directory":
            is_own = paths.is_under(path, self._home) or path.startswith(("/opt/", "/srv/"))
            is_hidden = "/." in path[len(self._home) :]
            return is_own and not (names.is_scratch(path) or names.is_personal(path) or is_hidden)
        is_a_key = (
            not int(entry.mode, 8) & 0o077
            and 0 < entry.size <= _LARGEST_CONFIG
            and not names.is_database(path)
        )
        return (
            is_a_key or names.is_code(path, entry) or bool(format_of(path))
        ) and entry.size <= _LARGEST_SCRIPT

    def _is_a_runtimes(self, path: str, *, or_ignores_it: bool = False) -> bool:
        scope = self._state.files and self._state.files.scope
        if not scope:
            return False
        is_in_its_trees = any(paths.is_within(path, root) for root in scope.trees)
        return scope.covers(path) or (or_ignores_it and is_in_its_trees)

    def _others(self, outline: Outline) -> list[str]:
        chosen = []
        for path, entry in sorted((outline.in_home | outline.owned).items()):
            name = posixpath.basename(path)
            is_the_systems = posixpath.dirname(path) == "/"  # where a container's home may be
            if name.startswith(".") or is_the_systems or self._is_a_runtimes(path, or_ignores_it=True):
                continue
            if entry.type != "directory":
                chosen += [path] if names.is_handiwork(path, entry) and entry.size <= _LARGEST_SCRIPT else []
            elif name == "node_modules":
                self._list("environments", path)
            elif names.is_personal(path) or names.never_entered(path):
                self._leave_out(path, _IS_DATA)
            elif not paths.is_within(self._home, path):
                chosen.append(path)
        return chosen

    def _add_folders(self, wanted: dict[str, str]) -> None:
        roots = [path for path in wanted if wanted.keys().isdisjoint(paths.ancestors(path))]
        for path in roots[_MOST_FOLDERS:]:
            self._leave_out(path, "there are too many folders")
        trees = self._discovery.trees(roots[:_MOST_FOLDERS])
        entries = size = 0
        folders = (sift(root, tree, self._home) for root, tree in trees.items())
        for folder in sorted(folders, key=lambda each: (not wanted[each.root], len(each.kept))):
            root = folder.root
            is_data = folder.too_large and not any(names.is_handiwork(*each) for each in folder.kept.items())
            is_over = entries + len(folder.kept) > _MOST_ENTRIES or size + folder.size > _MOST_BYTES_ON_A_HOST
            if root in folder.environments and not folder.kept:
                self._list("environments", root)
            elif names.holds_backups(root) and root not in folder.with_code:
                self._proposal.add("presence", as_pattern(root, self._home), _GROWS)
            elif names.is_scratch(root) and root not in folder.with_code:
                self._leave_out(root, _IS_DATA)
            elif root in trees[root].unmeasured or is_data or is_over:
                self._leave_out(root, _TOO_LARGE)
            elif f"{root}/CACHEDIR.TAG" in folder.kept:
                self._leave_out(root, "a cache")
            elif self._list("files", root, wanted[root], most=_MOST_FOLDERS):
                entries, size = entries + len(folder.kept), size + folder.size
                self._take(folder)

    def _take(self, folder: Candidate) -> None:
        self._roots.append(folder.root)
        self._kept |= folder.kept
        self._releases += folder.releases
        for releases in folder.releases:
            rule = {"kind": "file", "match": f"{as_pattern(releases, self._home)}/*", "rotates": True}
            comment = "Releases come and go whole. If only phases deploy, move this to their `expect`."
            self._proposal.allow(comment, rule)
        for pattern, why in folder.ignore.items():
            self._proposal.add("ignore", self._in_any_release(pattern), why)
            if why in (_A_DATABASE, _TOO_LARGE, _GROWS):
                self._proposal.add("presence", self._in_any_release(pattern), why)
        for path in folder.too_large:
            self._leave_out(path, _TOO_LARGE)
        for path in (each for each in folder.environments if not self._is_of_a_release(each)):
            self._list("environments", path)

    def _in_any_release(self, pattern: str) -> str:
        for start in (f"{as_pattern(each, self._home)}/" for each in self._releases):
            if pattern.startswith(start) and (rest := pattern.removeprefix(start).partition("/")[2]):
                return f"{start}*/{rest}"
        return pattern

    def _is_of_a_release(self, path: str) -> bool:
        """Then it must not be named, as the next release has another name."""
        places = (
            each for folder in self._releases for each in (folder, f"{posixpath.dirname(folder)}/current")
        )
        return any(paths.is_under(path, each) for each in places)

    def _add_files(self, files: dict[str, Entry], reasons: dict[str, str]) -> None:
        """A link in a watched folder is not followed, so a script behind one is named too."""
        for path, entry in files.items():
            is_covered = (path in self._kept and self._kept[path].type == "file") or self._is_of_a_release(
                path
            )
            most = None if reasons[path] else _MOST_FOLDERS + _MOST_LISTED
            if not is_covered and self._list("files", path, reasons[path], most=most):
                self._proposal.drop("ignore", as_pattern(path, self._home))
                self._proposal.drop("presence", as_pattern(path, self._home))
                self._kept[path] = entry

    def _ignore_outputs(self, mentions: Mentions) -> None:
        for path in sorted(mentions.written):
            is_code = path in self._kept and names.is_code(path, self._kept[path])
            is_plain = path not in self._kept or self._kept[path].type == "file"
            if is_code or not is_plain or path.endswith(".log"):
                continue
            if (
                path in self._kept
                and state_files.is_state(path, self._kept[path])
                and not names.is_output(path)
            ):
                continue  # its presence will be watched
            if self._proposal.drop("files", as_path(path, self._home)):
                self._leave_out(path, _IS_WRITTEN)
            elif any(paths.is_under(path, root) for root in self._roots):
                self._proposal.add("ignore", as_pattern(path, self._home), _IS_WRITTEN)
            self._kept.pop(path, None)

    def _scripts(self, mentions: Mentions, places: dict[str, Entry]) -> dict[str, str]:
        """Those that jobs and units run, each with its project's folder."""
        found, entered = {}, set(filter(self._is_a_project, mentions.entered))
        for path in sorted(
            each for each in mentions.used if each in places and names.is_code(each, places[each])
        ):
            own = re.sub(r"(?:/\.?v?env)?/(?:s?bin|scripts?)$", "", posixpath.dirname(path))
            found[path] = next((each for each in paths.ancestors(own) if each in entered), own) or "/"
        return found

    def _is_a_project(self, folder: str) -> bool:
        return not (_SHARED.fullmatch(folder) or paths.is_within(self._home, folder))

    def _spare_state(self, scripts: dict[str, str], written: set[str]) -> None:
        """Of what programs rewrite as they work, only the loss counts."""
        own = self._state.sections.get(("cron", CRONTAB))
        commands: list[tuple[str, str | None]] = [(command, None) for command in self._commands()]
        commands += [
            (str(job.get("command", "")), self._home) for _, job in lines_of(own.records if own else {})
        ]
        commands += [(shell.quote(path), None) for path in scripts]
        owned = PathPatterns(self._proposal.watch.get("agent_owned", ()), self._home)
        kept = {
            path: each
            for path, each in self._kept.items()
            if not owned.matches(path, each.type == "directory")
        }
        if not any(state_files.is_state(*each) or each[0].endswith("/.gitignore") for each in kept.items()):
            return
        ignored = state_files.ignored_by_git(self._kept, self._discovery)
        found = {path: "git ignores it" for path in ignored if path in kept}
        projects = {path: folder for path, folder in scripts.items() if self._is_a_project(folder)}
        fresh = state_files.written_since(projects, kept, self._state.clock, self._discovery)
        found |= dict.fromkeys(fresh, "it was written after its job's script")
        written = written | state_files.written_by(commands, self._discovery)
        found |= {
            path: _IS_WRITTEN for path in written & kept.keys() if state_files.is_state(path, kept[path])
        }
        counts = Counter[str]()
        for path, why in sorted(found.items()):
            pattern = self._in_any_release(as_pattern(path, self._home))
            is_folder = kept[path].type == "directory"
            is_output = not is_folder and names.is_output(path)
            top = next((each for each in reversed([*paths.ancestors(path)]) if each in found), None)
            # In a folder that is spared, what has a number in its name may come and go.
            if top and (is_folder or is_output or re.search(r"\d", path.removeprefix(top))):
                continue
            counts[folder := top or posixpath.dirname(path)] += 1
            if counts[folder] > _MOST_VITAL and why != _IS_WRITTEN:
                continue
            self._proposal.drop("files", as_path(path, self._home))
            self._proposal.add("ignore" if is_output else "presence", pattern + "/" * is_folder, why)

    def _add_vital_parts(self, folders: set[str], virtualenvs: set[str]) -> None:
        """Where jobs and units work, and not all is watched: its checkouts, virtualenvs and databases."""

        def is_unseen(path: str) -> bool:
            is_watched = any(paths.is_within(path, root) for root in self._roots)
            return not (is_watched or self._is_a_runtimes(path, or_ignores_it=True) or "/releases/" in path)

        folders = {path for path in folders if self._is_a_project(path) and is_unseen(path)}
        roots = sorted(path for path in folders if folders.isdisjoint(paths.ancestors(path)))
        trees = self._discovery.trees(roots[:_MOST_FOLDERS]) if roots else {}
        for root in roots:
            entries = trees[root].entries if root in trees else {}
            parts = [
                path for path in sorted(entries) if _is_vital(path.removeprefix(root)) and is_unseen(path)
            ]
            for path in sorted(parts, key=lambda each: each.count("/"))[:_MOST_VITAL]:
                if path.endswith("/pyvenv.cfg"):
                    virtualenvs.add(posixpath.dirname(path))
                else:
                    self._proposal.add("presence", as_pattern(path, self._home), _IS_NEEDED)
            key = paths.key_of(root, self._home)
            if key not in self._proposal.left_out:
                why = "all but its scripts, checkouts, virtualenvs and databases; `files` would add the rest"
                self._leave_out(root, why)
        for path in sorted(filter(is_unseen, virtualenvs)):
            self._proposal.add("presence", as_pattern(path, self._home), _IS_NEEDED)
            self._list("environments", path)

    def _add_what_is_within(self) -> None:
        with_code = Candidate("/", self._kept).with_code
        has_an_agent = bool(self._state.profiles) or any(path.endswith("/MEMORY.md") for path in self._kept)
        for root in self._roots:
            if (names.is_memory(root) or (has_an_agent and names.is_notes(root))) and root not in with_code:
                self._add_unreviewed(as_pattern(root, self._home))
        for path, entry in sorted(self._kept.items(), key=lambda item: (item[0].count("/"), item[0])):
            name = posixpath.basename(path)
            is_near_a_root = path.count("/") <= self._home.count("/") + 3
            if self._is_of_a_release(path):
                continue
            if (names.is_memory(path) or (has_an_agent and names.is_notes(path))) and path not in with_code:
                self._add_unreviewed(as_pattern(path, self._home))
            elif name == "SKILL.md" and (skills := path.rpartition("/skills/")[0]):
                self._proposal.add(
                    "agent_owned", as_pattern(f"{skills}/skills", self._home), "edits are for review"
                )
            elif entry.type != "file" or not can_be_named(path):
                continue
            elif is_lock_path(path) and len(self._proposal.watch.get("locks", ())) < _MOST_LISTED:
                self._list("locks", path)
            elif names.is_config(path) and is_near_a_root and entry.size <= _LARGEST_CONFIG:
                self._list("configs", path, most=None)

    def _add_what_runtimes_own(self) -> None:
        home = escape_path(self._home.rstrip("/") + "/")
        for pattern in self._state.agent_owned:
            name = posixpath.basename(pattern.rstrip("/")) + "/" * pattern.endswith("/")
            if names.is_memory(pattern) or name in _RUNTIMES_OWN:
                own = pattern.removeprefix(home) + _RUNTIMES_OWN.get(name, "")
                self._add_unreviewed(own if "/" in own.rstrip("/") else f"./{own}")

        listed = self._state.files.records if self._state.files and self._state.profiles else ()
        for key in filter(names.is_token, listed):
            self._add_unreviewed(as_pattern(paths.path_of(key, self._home), self._home))

    def _add_unreviewed(self, pattern: str) -> None:
        self._proposal.add("agent_owned", pattern, _IS_MEMORY)
        self._proposal.unreviewed.add(pattern)

    def _add_the_top(self, outline: Outline) -> None:
        """People empty their `Downloads` on purpose."""
        if self._home != "/":
            self._proposal.add("presence", "./*/", "a new folder here is noted, and a lost one fails")
            caches = (posixpath.join(self._home, name) for name in (".ansible", ".cache"))
            for path in (*caches, *sorted(filter(names.is_passing, outline.in_home))):
                self._proposal.add("presence", f"!{as_pattern(path, self._home)}")

    def _list(self, key: str, path: str, why: str = "", most: int | None = _MOST_LISTED) -> bool:
        if not can_be_named(path):
            self._leave_out(path, "`watch` can't name a path with a star in it")
        elif most is not None and len(self._proposal.watch.get(key, ())) >= most:
            self._leave_out(path, f"there are too many `{key}`")
        else:
            self._proposal.add(key, as_path(path, self._home), why)
            return True
        return False

    def _leave_out(self, path: str, why: str) -> None:
        self._proposal.left_out[paths.key_of(path, self._home)] = why


def _is_vital(below: str) -> bool:
    """By its path in a project. Databases among backups and caches come and go."""
    *folders, name = below.strip("/").split("/")
    if name == "pyvenv.cfg":
        return 0 < len(folders) <= _DEEPEST_PART
    is_aside = any(each[0] == "." or names.is_scratch(each) for each in folders)
    is_lasting = names.is_database(name) and not re.search(r"\d{4}", name)
    return len(folders) < _DEEPEST_PART and not is_aside and (name == ".git" or is_lasting)


def sift(root: str, tree: Tree, home: str) -> Candidate:
    folder = Candidate(root, dict(tree.entries))
    _set_environments_aside(folder)
    usual, with_code = PathPatterns(names.ALWAYS_IGNORED, home), folder.with_code
    gone: set[str] = set()
    for path, entry in sorted(folder.kept.items()):
        is_folder = entry.type == "directory"
        if gone.intersection(paths.ancestors(path)) or usual.hits(path, is_folder):
            gone.add(path)
        elif is_folder and (name := names.never_entered(path)):
            folder.ignore |= {} if f"{name}/" in BUILT_IN_IGNORE else {f"{name}/": "a cache"}
            gone.add(path)
        elif ignore := _why_ignore(path, entry, folder, with_code):
            folder.ignore[as_pattern(path, home) + ignore[0]] = ignore[1]
            gone.add(path)
        elif path in tree.unmeasured or (entry.size > _LARGEST_DATA_FILE and not names.is_code(path, entry)):
            folder.too_large.append(path)
            gone.add(path)
    folder.forget(gone)
    _trim(folder)
    folder.ignore |= {as_pattern(path, home): _TOO_LARGE for path in folder.too_large}
    return folder


def _set_environments_aside(folder: Candidate) -> None:
    virtualenvs = [posixpath.dirname(path) for path in folder.kept if path.endswith("/pyvenv.cfg")]
    modules = [path for path in folder.kept if path.endswith("/node_modules")]
    # As in a snapshot: a virtualenv that was made among the user's own files loses only its libraries.
    folder.forget({path if "env" in posixpath.basename(path) else f"{path}/lib" for path in virtualenvs})
    folder.environments = sorted([*virtualenvs, *(path for path in modules if path in folder.kept)])


def _why_ignore(path: str, entry: Entry, folder: Candidate, with_code: set[str]) -> tuple[str, str] | None:
    """What to put after its pattern, and why. A package of source code may well be called `cache`."""
    if entry.type == "directory" and f"{path}/CACHEDIR.TAG" in folder.kept:
        return "/", "a cache"
    if entry.type == "directory" and names.is_scratch(path) and path not in with_code:
        return "/", _GROWS if names.holds_backups(path) else "logs, caches or the like, with no script in it"
    is_a_bare_repository = all(f"{path}/{name}" in folder.kept for name in ("HEAD", "objects", "refs"))
    is_for_uploads = path.endswith("/uploads") and entry.type == "directory" and path not in with_code
    if is_a_bare_repository or is_for_uploads:
        return "/", _GROWS
    if entry.type == "file" and names.is_stamp(path) and not names.is_code(path, entry):
        return "", _GROWS
    if entry.type == "file" and names.is_database(path):
        folder.ignore |= {f"*{posixpath.splitext(path)[1]}-{end}": "" for end in ("wal", "shm", "journal")}
        return "", _A_DATABASE
    return ("", "a socket or a pipe") if entry.type in ("socket", "fifo") else None


def _trim(folder: Candidate) -> None:
    """Gives up its heaviest parts until it is quick to hash. Code goes last, and gets twice the room."""
    weights, with_code = Counter[str](), folder.with_code
    for path, entry in folder.kept.items():
        part = posixpath.join(folder.root, paths.key_of(path, folder.root).partition("/")[0])
        weights[part] += max(_MOST_BYTES // MOST_IN_A_FOLDER, entry.size)
    excess, dropped = weights.total() - _MOST_BYTES, []
    heavy = (part for part in weights if weights[part] > _MOST_BYTES // 100)
    for part in sorted(heavy, key=lambda part: (part in with_code, -weights[part])):
        if excess > (_MOST_BYTES if part in with_code else 0):
            dropped.append(part)
            excess -= weights[part]
    folder.forget(set(dropped))
    inside = (path for path in folder.too_large if set(dropped).isdisjoint(paths.ancestors(path)))
    folder.too_large = [*inside, *dropped]
