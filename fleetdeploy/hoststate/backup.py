"""Saves, on the agent, what a run is about to replace. The first copy of a path is the one that is kept."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import field, replace

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.copies import (
    FILES_PER_SCRIPT,
    SECONDS_FOR_A_LARGE_COPY,
    Copies,
    Copy,
    actor_of,
    by_actor,
    hashes_in,
    strongest,
)
from fleetdeploy.hoststate.entries import BackupManifest, PathState
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import FirstSnapshotUpload, RunJournal
from fleetdeploy.hoststate.ledger import dropping
from fleetdeploy.kinds.cron.crontabs import user_crontab_call, user_crontab_problem
from fleetdeploy.kinds.file import listing, other_names
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.snapshot import CRONTAB, AgentState
from fleetdeploy.remote.frames import Frames
from fleetdeploy.steps.presumed import Presumed, demanding, presumed_from
from fleetdeploy.steps.swap import ATTRIBUTES, grouped

DATABASES = shell.source("hoststate/databases.sh")
_ATTRIBUTES = ATTRIBUTES + shell.source("hoststate/backup.sh")

# The uses of a database that `fd_databases` tells, besides "live".
IDLE = "idle"
UNSETTLED = "unsettled"  # part of its content is in a sidecar, so its own file tells little

SIDECARS = ("-wal", "-shm", "-journal")
_SMALLEST_PAGE = 512
_LOCKOUT = "lockout"
_SECONDS_FOR_A_LARGE_TREE = 600
_RESTORABLE = ("file", "directory", "symlink")


def could_be_one(size: int) -> bool:
    return size > 0 and not size % _SMALLEST_PAGE


def databases_among(
    folder: AgentFolder, entries: Mapping[str, Entry], sudo: Mapping[str, str], *, cleanup: bool = False
) -> dict[str, str]:
    """Each database, with IDLE, UNSETTLED or "live". Raises HostStateError."""
    suspects = [path for path, entry in entries.items() if entry.type == "file" and could_be_one(entry.size)]
    found: dict[str, str] = {}
    for user, own in by_actor(suspects, sudo).items():
        script = DATABASES + shell.framed("uses", shell.calls("fd_databases", own))
        fields = folder.run_as(user, script, cleanup=cleanup)["uses"].text.split("\0")
        found.update(zip(fields[0::2], fields[1::2], strict=False))
    return found


def with_attributes(folder: AgentFolder, files: Collection[str], user: str) -> set[str]:
    """Those that have an ACL or capabilities, as far as the agent can tell. Raises HostStateError."""
    script = _ATTRIBUTES + shell.framed("marked", shell.calls("fd_with_attributes", files))
    lines = folder.run_as(user, script)["marked"].text.split("\n") if files else []
    named = (re.sub(r"^-\S+ [^/]*| (?:= )?cap_\S+$", "", line) for line in lines)
    return set(named).intersection(files)


def _sidecars_of(databases: Iterable[str]) -> set[str]:
    return {path + ending for path in databases for ending in SIDECARS}


@mutable
class Found:
    """It also holds the folders above what was asked for."""

    entries: dict[str, Entry] = field(default_factory=dict)
    crontab_sha256: str | None = None
    inodes: dict[str, int] = field(default_factory=dict)  # of the files that have other hard links

    def held(self, redactor: Redactor) -> dict[str, PathState]:
        held = {path: held_of(entry, redactor) for path, entry in self.entries.items()}
        if self.crontab_sha256:
            held[CRONTAB] = PathState(CRONTAB, digest=redactor.digest(self.crontab_sha256))
        return held


def held_of(entry: Entry, redactor: Redactor) -> PathState:
    if entry.type == "symlink":
        return PathState(entry.type, target=entry.target)
    digest = entry.sha256 and redactor.digest(entry.sha256)
    return PathState(entry.type, entry.mode, entry.uid, entry.gid, digest)


def find(
    folder: AgentFolder,
    entries: Iterable[str],
    trees: Iterable[str],
    sudo: Mapping[str, str],
    *,
    cleanup: bool = False,
    with_inodes: bool = False,
) -> Found:
    """No link is followed: what lies beyond one is absent. Raises HostStateError."""
    found, own_entries, own_trees = Found(), by_actor(entries, sudo), by_actor(trees, sudo)
    for user in sorted({*own_entries, *own_trees}):
        wanted, roots = own_entries.get(user, []), own_trees.get(user, [])
        named = {*roots, *wanted} - {CRONTAB}
        exact = sorted((named | paths.all_ancestors(named)) - {"/"})
        script = listing.FUNCTIONS + listing.paths_call("held", exact)
        for root in roots:
            inside = escape_path(paths.key_of(posixpath.dirname(folder.path), root))
            ours = ["-name", ".fleetdeploy", "-o", "-path", listing.PREFIX + inside]
            script += f"[ -L {shell.quote(root)} ] || {listing.tree_call(f'tree {root}', root, ours)}"
        script += user_crontab_call(None) if CRONTAB in wanted else ""
        if with_inodes:
            script += other_names.linked_call(sorted(named)) + other_names.linked_call(roots, below=True)
        frames = folder.run_as(user, script, wait=_SECONDS_FOR_A_LARGE_TREE if roots else 0, cleanup=cleanup)
        listed = _entries(frames, exact, roots, folder.connection.home)
        found.entries |= listed
        if linked := sorted(other_names.parse_linked(frames).intersection(listed)):
            connection = folder.connection.acting_as(user)
            found.inodes |= other_names.parse_inodes(connection.run_script(other_names.inodes_call(linked)))
        if CRONTAB in wanted:
            if problem := user_crontab_problem(frames[CRONTAB]):
                raise HostStateError(f"cannot read the crontab: {problem}")
            if not frames[CRONTAB].status:
                found.crontab_sha256 = hashlib.sha256(frames[CRONTAB].output).hexdigest()
    return found


def _entries(frames: Frames, exact: list[str], trees: list[str], home: str) -> dict[str, Entry]:
    whole, entries, folders = listing.parse_paths("held", exact, frames), {}, {"/"}
    for root in trees:
        if tree := listing.parse_tree(f"tree {root}", frames):
            whole.entries |= {f"{root}/{path}": entry for path, entry in tree.entries.items()}
            whole.unreadable |= {f"{root}/{path}".rstrip("/"): why for path, why in tree.unreadable.items()}
    for path, entry in sorted(whole.entries.items()):
        if entry.type in _RESTORABLE and posixpath.dirname(path) in folders:
            entries[path] = entry
            folders |= {path} if entry.type == "directory" else set()
    for path, reason in whole.unreadable.items():
        if posixpath.dirname(path) in folders:
            raise HostStateError(f"cannot read {paths.key_of(path, home)}: {reason}")
    return entries


def _seen_in(state: AgentState, wanted: Collection[str]) -> tuple[Presumed, dict[str, PathState]] | None:
    """What `find` would tell, if the snapshot read each path as a plain file, a folder or nothing."""
    if not (presumed := presumed_from(state, [path for path in wanted if path != CRONTAB])):
        return None
    held = {
        path: PathState(entry.type, entry.mode, entry.uid, entry.gid, presumed.digests.get(path))
        for path, entry in presumed.entries.items()
    }
    cron = state.sections.get(("cron", CRONTAB))
    if CRONTAB in wanted and state.crontab_digest:
        held[CRONTAB] = PathState(CRONTAB, digest=state.crontab_digest)
    elif CRONTAB in wanted and not (cron and cron.absent and not cron.origin):
        return None
    return presumed, held


def _tests(presumed: Presumed, new: Sequence[str], held: Container[str]) -> list[str]:
    """That these are as presumed, and that none is a database."""
    tests, entries = presumed.tests(new), presumed.entries
    suspects = (path for path in new if path in presumed.digests and could_be_one(entries[path].size))
    tests += (f"fd_lack_databases {batch}" for batch in shell.batches(suspects, wide=True))
    return [*tests, "! crontab -l"] if CRONTAB in new and CRONTAB not in held else tests


def covers(manifest: BackupManifest, path: str) -> bool:
    """Whether it tells what stood at `path`."""
    if path in manifest.entries:
        return True
    above = [*paths.ancestors(path)] if path != CRONTAB and (manifest.entries or manifest.trees) else []
    return any(each in manifest.trees for each in above) or any(
        each in manifest.entries and ((held := manifest.entries[each]) is None or held.type != "directory")
        for each in above
    )


@frozen
class CurrentState:
    found: Found
    held: dict[str, PathState]  # also the folders above
    databases: dict[str, str]
    differing: list[str]  # from the backup


class Backup:
    """Its methods raise HostStateError. Paths are real ones, and CRONTAB stands for the user's own."""

    def __init__(
        self, journal: RunJournal, redactor: Redactor, upload: FirstSnapshotUpload | None = None
    ) -> None:
        """The `upload` is sent along with the first copies, or else before anything is recorded."""
        self.journal, self.redactor, self._upload = journal, redactor, upload
        self._for_lockout: set[str] = set()
        self.saved = BackupManifest()
        self.asked = BackupManifest()  # less what is only for a lockout, or saved in case
        self.in_case: dict[str, str] = {}
        self.observed: set[str] = set()
        self._elsewhere: dict[str, str] = {}  # in a plan, the copies that are not linked here
        self._with_attributes: set[str] = set()
        self._parts = 0
        self._load()

    def _load(self) -> None:
        for part in self.journal.log.starting("saved ", BackupManifest).values():
            self._add(part)

    def save(
        self,
        entries: Iterable[str],
        trees: Sequence[str] = (),
        sudo: Mapping[str, str] = {},
        *,
        for_lockout: bool = False,
        in_case: Mapping[str, str] = {},
        before: AgentState | None = None,
    ) -> None:
        """`sudo` says who is to write each path, which then also holds for one that is saved already.

        `before` is a snapshot of a moment ago, which may spare a listing.
        """
        saved, records, sudo = self.saved, self.journal.folder, self._new_actors(sudo)
        entries = [path for path in entries if not covers(saved, path)]
        known = set(saved.trees)
        trees = [root for root in trees if known.isdisjoint([root, *paths.ancestors(root)])]
        if not (entries or trees or sudo):
            return None
        blank = BackupManifest(trees=trees, sudo=sudo, for_lockout=for_lockout, in_case=dict(in_case))
        knows_names = records.ledger.names_copies_by(self.redactor.key)
        if before and not trees and (seen := _seen_in(before, entries)):
            presumed, held = seen
            try:
                if knows_names or not presumed.digests:
                    return self._save(entries, blank, Found(presumed.entries), held, presumed)
            except HostStateError as error:
                if records.is_out_of_reach(error):
                    raise
        found = find(records, entries, trees, {**saved.sudo, **sudo}, with_inodes=True)
        return self._save(entries, blank, found, found.held(self.redactor))

    def _save(
        self,
        entries: Sequence[str],
        blank: BackupManifest,
        found: Found,
        held: Mapping[str, PathState],
        presumed: Presumed | None = None,
    ) -> None:
        saved, trees, sudo = self.saved, blank.trees, dict(blank.sudo)
        named = {*entries, *trees}
        # The folders that will have to be made are saved as absent.
        missing = paths.all_ancestors(named - {CRONTAB}) - {"/", *held, *(presumed.above if presumed else ())}
        roots = set(trees)
        inside = {path for path in found.entries if roots and not roots.isdisjoint(paths.ancestors(path))}
        new = [path for path in sorted(named | inside | missing) if not covers(saved, path)]
        users = {**saved.sudo, **sudo}
        for path in named - {CRONTAB} if users else ():
            user = actor_of(path, users)
            for folder in missing.intersection(paths.ancestors(path)) if user else ():
                sudo[folder] = strongest([user, sudo.get(folder, "")])
        users |= sudo
        there = {} if presumed else {path: found.entries[path] for path in new if path in found.entries}
        in_use = databases_among(self.journal.folder, there, users)
        sidecars = _sidecars_of(in_use)
        new = [path for path in new if path not in sidecars]
        live = {path for path, use in in_use.items() if use != IDLE}
        inodes = {path: found.inodes[path] for path in new if path in found.inodes}
        part = replace(blank, entries={path: held.get(path) for path in new}, sudo=sudo, inodes=inodes)
        part = replace(part, databases={}, bare=[], has_attributes=True)
        self._for_lockout |= {*new} if part.for_lockout else set()
        for user, own in by_actor(new, users).items():
            own.sort(key=lambda path: path not in held)  # what is absent takes no room in a script
            starts = range(0, sum(path in held for path in own) or 1, FILES_PER_SCRIPT)
            for start in starts:
                some = own[start : None if start == starts[-1] else start + FILES_PER_SCRIPT]
                testing = DATABASES + demanding(_tests(presumed, some, held)) if presumed else ""
                self._copy(some, found, live, user, part, testing)
        if self._upload and self._upload.is_due:
            self._upload.send()
        self.journal.log.put(f"saved {self._parts}", part)
        self._add(part)

    def adopt(self, part: BackupManifest, sudo: Mapping[str, str], planned: Mapping[str, str] | None) -> None:
        """Takes in paths whose copies the caller links to `copy_of`. A plan tells where they are instead."""
        part = replace(part, sudo=self._new_actors(sudo))
        if planned is None:
            self.journal.log.put(f"saved {self._parts}", part)
        self._elsewhere |= planned or {}
        self._add(part)

    def dropping_lockout_copies(self) -> str:
        """Once a new login has worked. Returns shell code that removes them; make a new Backup afterwards."""
        log, steps = self.journal.log, self.journal.steps.values()
        written = {path for step in steps for path in (*step.wrote, *step.cleared)}
        if not self._for_lockout or not all(covers(self.asked, path) for path in written):
            return ":"
        for number, part in log.starting("saved ", BackupManifest).items():
            if part.for_lockout:
                log.put(f"saved {number}", BackupManifest())
        return dropping(f"{self.journal.path}/{_LOCKOUT}")

    def note_what_is_left(self, after: AgentState | None) -> None:
        """At the run's end, so that a rollback can tell later edits from the run's own.

        `after` is a snapshot that no step has followed, which may spare a listing.
        """
        saved = self.saved
        if after and not (saved.trees or saved.sudo) and (seen := _seen_in(after, saved.entries)):
            presumed, held = seen
            if not (
                presumed.absent or databases_among(self.journal.folder, presumed.entries, {}, cleanup=True)
            ):
                self.journal.log.put("left", BackupManifest(dict(held)))
                return
        found = find(self.journal.folder, self._outside_trees(), saved.trees, saved.sudo, cleanup=True)
        left = {path: held for path, held in found.held(self.redactor).items() if covers(saved, path)}
        in_use = databases_among(self.journal.folder, found.entries, saved.sudo, cleanup=True)
        unsettled = [path for path, use in in_use.items() if use == UNSETTLED]
        self.journal.log.put("left", BackupManifest(dict(left), saved.trees, unsettled=unsettled))

    @property
    def left(self) -> BackupManifest | None:
        return self.journal.log.get("left", BackupManifest)

    def current_state(self) -> CurrentState:
        saved, folder = self.saved, self.journal.folder
        found = find(folder, self._outside_trees(), saved.trees, saved.sudo, with_inodes=bool(saved.inodes))
        held, in_use = found.held(self.redactor), databases_among(folder, found.entries, saved.sudo)
        restored = self.journal.log.starting("restored ", str)
        candidates = {*saved.entries, *(path for path in held if covers(saved, path))}
        differing = [
            path
            for path in sorted(candidates - _sidecars_of(in_use) - restored.keys())
            if held.get(path) != saved.entries.get(path) or in_use.get(path) == UNSETTLED
        ]
        return CurrentState(found, held, in_use, differing)

    def _outside_trees(self) -> list[str]:
        entries, trees = self.saved.entries, set(self.saved.trees)
        return [path for path in entries if path == CRONTAB or trees.isdisjoint(paths.ancestors(path))]

    def holds(self, path: str, entry: Entry) -> bool:
        """Whether this very content, or link, is what was saved of the path."""
        was, now = self.saved.entries.get(path), held_of(entry, self.redactor)
        if was is None or path in self.saved.databases or not (now.digest or now.target):
            return False
        return (was.type, was.digest, was.target) == (now.type, now.digest, now.target)

    def actor(self, path: str) -> str:
        return actor_of(path, self.saved.sudo)

    def copies(self, user: str) -> Copies:
        return Copies(self.journal.folder, self.journal.path, user)

    def copy_of(self, path: str) -> str:
        if path in self._elsewhere:
            return self._elsewhere[path]
        return f"{self._folder(path)}/crontab" if path == CRONTAB else f"{self._folder(path)}/files{path}"

    def attributes_of(self, path: str) -> str | None:
        """The empty file that has the saved file's attributes and times, if there is one."""
        return f"{self._folder(path)}/attributes{path}" if path in self._with_attributes else None

    def restoring_attributes(self, folders: Sequence[str], user: str) -> str:
        """Of folders that had to be made again. Only GNU tar has saved them."""
        archives = self.copies(user).spelt(f"{self.journal.path}/backup/attributes")
        calls = shell.calls("fd_restore_folders", (path[1:] for path in folders))
        return _ATTRIBUTES + shell.settings(fd_attributes=archives) + calls

    def sound_copies(self, wanted: Iterable[str]) -> dict[str, str]:
        """The SHA-256 of each saved file whose copy is still as it was taken."""
        saved, sound = self.saved, {}
        for user, own in by_actor(wanted, saved.sudo).items():
            for path, sha256 in zip(own, self.copies(user).hashes([*map(self.copy_of, own)]), strict=True):
                was = saved.entries.get(path)
                if was and sha256 and self.redactor.digest(sha256) == saved.databases.get(path, was.digest):
                    sound[path] = sha256
        return sound

    def _new_actors(self, sudo: Mapping[str, str]) -> dict[str, str]:
        known = self.saved.sudo
        if not (known or any(sudo.values())):
            return {}
        # Only whoever took a copy, or root, can read it.
        users = {
            path: strongest([self.actor(path) if covers(self.saved, path) else known.get(path, ""), user])
            for path, user in sudo.items()
        }
        return {path: user for path, user in users.items() if known.get(path) != user}

    def _copy(
        self, new: Sequence[str], found: Found, live: set[str], user: str, part: BackupManifest, testing: str
    ) -> None:
        """Notes in `part` what the copies hold. A file may change, or go, after it was listed.

        If they were not listed, the code `testing` comes first.
        """
        store = self.copies(user)
        entries = {path: found.entries[path] for path in new if path in found.entries}
        files = sorted((path for path in entries if entries[path].type == "file"), key=paths.parent)
        names = {path: was.digest or "" for path in files if testing and (was := part.entries[path])}
        copies = [
            Copy(
                path, self.copy_of(path), entries[path].sha256 or "", entries[path].size, names.get(path, "")
            )
            for path in files
            if path not in live
        ]
        dumped = [path for path in new if path in live or (path == CRONTAB and part.entries[path])]
        folders = [path for path, entry in entries.items() if entry.type == "directory"]
        if not (files or dumped or folders or testing):
            return
        others = [*map(self.copy_of, dumped)]
        dumps, attributes = [*map(store.spelt, others)], f"{self._folder(new[0])}/attributes"
        script, needed = testing, set[str]()
        if dumped:
            calls = (f"fd_dump {shell.words(pair)}" for pair in zip(dumped, dumps, strict=True))
            script += f"{'' if testing else DATABASES}fd_make_others() {{ {shell.steps(*calls)}}}\n"
        if files or dumped or folders:
            live_bytes = sum(entries[path].size for path in live & entries.keys())
            script += _saving_attributes(store.spelt(attributes), files, folders)
            script += store.storing(copies, other_bytes=live_bytes, others=others)
            written = [*map(self.copy_of, files), *others, *(attributes + path for path in files)]
            needed = {attributes, *map(paths.parent, written)}
        if self._upload and self._upload.is_due and not user:
            printed = self._upload.send(store.letting_in(needed) + script, wait=SECONDS_FOR_A_LARGE_COPY)
        else:
            printed = store.write(script, needed)
        sums = hashes_in(printed, dumps)
        if not all(sums):
            raise HostStateError("the copy of the crontab or of a database can't be read back")
        for path, sha256 in (store.stored(copies, printed) | dict(zip(dumped, sums, strict=True))).items():
            if sha256 and path in live:
                part.databases[path] = self.redactor.digest(sha256)
            elif was := part.entries[path]:
                digest = sha256 and self.redactor.digest(sha256)
                if digest != was.digest:
                    if testing:  # it may have become a database
                        raise HostStateError(f"{path} has just changed")
                    part.entries[path] = replace(was, digest=digest) if digest else None
                if sha256 and path not in found.inodes:
                    self.journal.copied[path] = sha256
        numbers = set(re.findall(r"(?m)^bare (\d+)$", printed))
        part.bare.extend(path for number, path in enumerate(files) if str(number) in numbers)

    def _folder(self, path: str) -> str:
        return f"{self.journal.path}/{_LOCKOUT if path in self._for_lockout else 'backup'}"

    def _add(self, part: BackupManifest) -> None:
        for whole in (self.saved,) if part.for_lockout or part.in_case else (self.saved, self.asked):
            whole.entries.update(part.entries)
            whole.trees.extend(part.trees)
        self.saved.databases.update(part.databases)
        self.saved.sudo.update(part.sudo)
        self.saved.inodes.update(part.inodes)
        self.saved.bare.extend(part.bare)
        self._with_attributes |= part.entries.keys() - part.bare if part.has_attributes else set()
        self._for_lockout |= {*part.entries} if part.for_lockout else set()
        if part.is_observed:
            self._with_attributes -= self._for_lockout.intersection(part.entries)
            self._for_lockout -= {*part.entries}
            self.observed |= {*part.entries}
        self.in_case |= part.in_case
        self.saved.uncopied.update(part.uncopied)
        self._parts += 1


def _saving_attributes(attributes: str, files: Sequence[str], folders: Sequence[str]) -> str:
    """`files` are sorted by their folders."""
    number, script = 0, _ATTRIBUTES + shell.settings(fd_attributes=attributes)
    for folder, own in grouped(files, paths.parent).items():
        for batch in shell.chunks(own):
            script += shell.call("fd_save_attributes", str(number), attributes + folder, *batch)
            number += len(batch)
    for at, batch in enumerate(shell.chunks(path[1:] for path in folders)):
        script += shell.call("fd_save_folders", str(at), *batch)
    return script
