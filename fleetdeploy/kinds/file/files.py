"""Type, mode, owner, size, content digest and link target of the watched files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.kinds.file import attributes, expanding, listing, presence, stamping, walk
from fleetdeploy.kinds.file.attributes import Attributes
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.file.owners import Owners
from fleetdeploy.kinds.file.roots import Roots, distinct, unwatched_links
from fleetdeploy.kinds.file.walk import Walk
from fleetdeploy.kinds.scan import Scan, Stamps
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import FileRecords, packed
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.snapshot import FILES, AgentState, Fields, Gap, Section
from fleetdeploy.model.watch import Named, Watch
from fleetdeploy.remote.frames import Frames
from fleetdeploy.text import joined

KIND = "file"
_MATCHES = "matches"  # among the stamps
_NO_LINK = "no link to follow"

REAL_PATHS_FUNCTION = shell.source("kinds/file/links.sh")


def parse_real_paths(text: str) -> dict[str, str]:
    fields = text.split("\0")
    return dict(zip(fields[0::2], fields[1::2], strict=False))


def _following(wanted: Sequence[str]) -> str:
    """Lists where the paths lead, if any of them is a link."""
    calls = listing.paths_call("followed", wanted, follow=True)
    return f"if fd_no_link {shell.words(wanted)}; then fd_tell '{_NO_LINK}'\nelse :; {calls}fi\n"


class Files:
    """One snapshot's listing. It is asked until `script` is empty.

    A walk may leave entries unsettled, and what a glob matches is listed once that is known.
    """

    def __init__(self, scan: Scan, stamps: Stamps | None = None) -> None:
        self._roots = roots = Roots(scan)
        self._stamps = stamps = stamps or Stamps()
        self._owners, self._attributes = Owners(stamps), Attributes(stamps)
        self._walks = [self._walk(scan, root, follows=root in roots.followed) for root in roots.trees]
        # What is yet to be listed by name, to be followed, and to be looked for.
        self._due: tuple[list[str], list[str], Sequence[str]] | None
        # The files that globs matched last time are listed at once, which mostly saves a round trip.
        self._matches = guessed = roots.still_wanted(stamps.recall(_MATCHES) or ())
        self._inside = roots.left_to_walks()
        exact = [path for path in roots.exact if path not in self._inside]
        self._due = [*exact, *guessed], [*roots.followed, *guessed], roots.scope.presence
        # All by absolute path.
        self._named: dict[str, Fields] = {}
        self._present: dict[str, Fields] = {}
        self._links: dict[str, str] = {}
        self._unreadable: dict[str, str] = {}
        self._is_first, self._is_done = True, not (scan.watch.files or roots.exact or roots.scope.presence)

    def _walk(self, scan: Scan, root: str, *, follows: bool) -> Walk:
        return Walk(scan, root, self._roots.scope, self._stamps, self._attributes, follows=follows)

    @property
    def wait(self) -> float:
        return sum(each.wait for each in self._walks)

    def script(self, scan: Scan) -> str:
        if self._is_done:
            return ""
        calls = [listing.FUNCTIONS, presence.FUNCTIONS, attributes.FUNCTIONS, walk.FUNCTIONS]
        if self._is_first:
            calls += [attributes.TOOLS_CALL, self._owners.call(), self._roots.glob_calls()]
        if self._due:
            exact, followed, patterns = self._due
            folders = distinct([*followed, *map(paths.parent, (*exact, *self._inside))])
            calls += [REAL_PATHS_FUNCTION, f"fd_inline real fd_real {shell.words(folders)}\n"]
            calls += [listing.paths_call("exact", exact), attributes.paths_call("exact", exact)]
            calls += [_following(followed), presence.call(patterns)]
        due = [each.script() for each in self._walks if each.is_due]
        if not due:
            calls += [
                listing.paths_call("unsettled", self._unsettled),
                attributes.paths_call("unsettled", self._unsettled),
                stamping.stamps_call(self._to_keep),
            ]
        return "".join([*calls, *due])

    def parse(self, scan: Scan, frames: Frames) -> None:
        due, settled = [each for each in self._walks if each.is_due], dict[str, Fields]()
        if self._is_first:
            self._attributes.learn_tools(frames)
            self._owners.read(frames)
        if self._due:
            self._learn_named(scan, frames, *self._due)
        self._due = None
        for each in due:
            each.learn(frames, self._owners)
        if due:
            self._is_done = not any(each.is_due or each.unsettled for each in self._walks)
        else:
            settled = self._settled(scan, frames)
            self._is_done = not [each for each in self._walks if each.asks_for_names(self._owners)]
        if self._is_first:
            self._is_first = False
            self._learn_matches(scan, frames)
        if self._inside and not (self._due or any(each.is_due for each in self._walks)):
            if unmet := self._unmet(scan):
                self._due, self._is_done = (unmet, [], ()), False
            self._inside = {}
        if self._is_done:
            self._add_section(scan, settled)

    def _unmet(self, scan: Scan) -> list[str]:
        """Of those left to the walks. They may be ignored, or behind a link, and are then listed by name."""
        there = {*self._named, *self._unreadable}
        unmet = {paths.key_of(path, scan.home): path for path, root in self._inside.items() if root in there}
        for each in self._walks:
            unmet = {
                key: path for key, path in unmet.items() if not (key in each.rows or path in each.unsettled)
            }
        return sorted(unmet.values())

    def _learn_named(
        self, scan: Scan, frames: Frames, exact: list[str], followed: list[str], patterns: Sequence[str]
    ) -> None:
        found = listing.parse_paths("exact", exact, frames)
        behind = listing.parse_paths("followed", [] if _NO_LINK in frames else followed, frames)
        marked = self._attributes.read_paths("exact", exact, frames)
        self._links |= parse_real_paths(frames["real"].text)
        self._unreadable |= found.unreadable | behind.unreadable
        for entry in (*found.entries.values(), *behind.entries.values()):
            self._owners.learn(entry)
        for path, entry in found.entries.items():
            fields = entry_fields(entry, scan.redactor)
            if entry.type == "symlink" and path in followed and path not in behind.unreadable:
                fields = {**_led_to(behind.entries.get(path), scan.redactor), **fields}
            self._named[path] = self._attributes.added(fields, marked.get(path))
        if presence.call(patterns):
            records, unreadable = presence.parse(frames["presence"], patterns, scan.home)
            self._present |= records
            self._unreadable |= unreadable

    def _learn_matches(self, scan: Scan, frames: Frames) -> None:
        found = self._roots.expand(frames, {*self._named, *self._unreadable})
        scope, guessed = self._roots.scope, set(self._matches)
        self._matches = [path for path in found.files if not scope.leaves_out(path, is_folder=False)]
        for path in guessed.difference(self._matches):
            for known in (self._named, self._links, self._unreadable):
                known.pop(path, None)
        self._unreadable |= dict.fromkeys(found.shut, expanding.SHUT)
        folders = [path for path in found.folders if not scope.leaves_out(path, is_folder=True)]
        more = [*folders, *(path for path in self._matches if path not in guessed)]
        keys = {path: paths.key_of(path, scan.home) for path in {*found.folders} - {*folders}}
        unentered = [escape_path(path) for path, key in keys.items() if scope.misses(key)]
        self._roots.add([*folders, *self._matches])
        self._walks += [self._walk(scan, root, follows=True) for root in folders]
        if more or unentered:
            self._due, self._is_done = (more, more, unentered), False

    @property
    def _unsettled(self) -> list[str]:
        return distinct(path for each in self._walks for path in each.unsettled)

    @property
    def _to_keep(self) -> list[str]:
        return distinct(path for each in self._walks for path, stamp in each.unsettled.items() if stamp)

    def _settled(self, scan: Scan, frames: Frames) -> dict[str, Fields]:
        """Keeps the stamps of those that were still the walk's after they had been read."""
        asked = self._unsettled
        found = listing.parse_paths("unsettled", asked, frames)
        marked = self._attributes.read_paths("unsettled", asked, frames)
        self._unreadable |= found.unreadable
        settled = {}
        for path, entry in found.entries.items():
            self._owners.learn(entry)
            self._owners.examples.setdefault(f"{entry.uid}:{entry.gid}", path)
            settled[path] = self._attributes.added(entry_fields(entry, scan.redactor), marked.get(path))
        for frame in frames.starting("stamps ").values():
            for relative, stamp in stamping.stamps_in(frame.output).items():
                path = f"/{relative}"
                content = stamping.content_of(settled.get(path, {}))
                for each in self._walks:
                    if content and stamp == each.unsettled.get(path):
                        each.vouch(stamp, content, marked.get(path))
        return settled

    def _add_section(self, scan: Scan, settled: dict[str, Fields]) -> None:
        roots, home, unreadable = self._roots, scan.home, self._unreadable
        trees, exact = tuple(roots.trees), tuple(roots.exact)
        scope = replace(roots.scope, trees=trees, exact=exact, links=self._links)
        scope = replace(scope, attributes=self._attributes.told)
        rows: dict[str, str] = {}
        linked: dict[str, str] = {}
        while self._walks:
            each = self._walks.pop()
            each.finish(self._owners, settled)
            rows, smaller = (rows, each.rows) if len(rows) > len(each.rows) else (each.rows, rows)
            rows |= smaller
            unreadable, linked = each.unreadable | unreadable, linked | each.linked
            self._present |= {
                path: fields
                for path, fields in each.unentered.items()
                if scope.misses(paths.key_of(path, home))
            }
        rows |= {paths.key_of(path, home): packed(fields) for path, fields in self._named.items()}
        for path, fields in self._present.items():
            rows.setdefault(paths.key_of(path, home), packed(fields))
        for path, reason in sorted(unreadable.items()):
            key = paths.key_of(path, home)
            scan.unknown(KIND, f"{key}: {reason}", FILES, key)
        for note in roots.notes(rows, unreadable):
            scan.not_covered(KIND, note, FILES)
        if links := list(unwatched_links(linked, scope)):
            scan.not_covered(
                KIND, f"what is behind the linked folder{'s' * (len(links) > 1)} {joined(links, 3)}", FILES
            )
        self._attributes.keep()
        self._owners.keep(self._named.values())
        self._stamps.note(_MATCHES, self._matches)
        scan.state.add(Section(KIND, FILES, FileRecords(rows), scope=scope))


def list_files(scan: Scan, sudo: str | None = None) -> str | None:
    """For a snapshot of files alone. Returns why the agent's reply was incomplete, if it was."""
    files = Files(scan)
    while script := files.script(scan):
        frames = scan.run(script, sudo)
        if frames.problem:
            return frames.problem
        files.parse(scan, frames)
    return None


def list_again(scan: Scan) -> None:
    """Lists, with a step's sudo, what that step names and the login could not see."""
    gaps: dict[str, dict[str, Gap]] = defaultdict(dict)
    for gap in scan.state.unknown if scan.state.files else ():
        path = paths.path_of(gap.key or "", scan.home)
        is_of_a_path = gap.source == FILES and gap.key and not gap.reason.endswith(expanding.SHUT)
        if is_of_a_path and (user := scan.watch.named.sudo_for(path)):
            gaps[user][path] = gap
    for user in filter(scan.is_another, gaps):
        _fill(scan, user, gaps[user])


def _fill(scan: Scan, user: str, gaps: dict[str, Gap]) -> None:
    state, watch, section = scan.state, scan.watch, scan.state.files
    assert section
    assert section.scope
    trees = section.scope.trees
    named = Named(
        paths=tuple(gaps),
        trees=tuple(path for path in gaps if any(paths.is_within(path, root) for root in trees)),
        followed=tuple(path for path in gaps if path in watch.files or path in watch.named.followed),
    )
    own = Watch(
        ignore=(*watch.ignore, *(each for each in section.scope.spared if each[0] != "!")), named=named
    )
    second = replace(scan, watch=own, state=AgentState(state.name))
    lost = list_files(second, user)
    state.unknown = [gap for gap in state.unknown if gap not in gaps.values()]
    if lost:
        for gap in gaps.values():
            scan.unknown(gap.kind, f"{gap.reason}, and {lost}", gap.source, gap.key)
        return
    found = second.state.files
    assert found
    assert found.scope
    state.unknown += second.state.unknown
    told = tuple(name for name in section.scope.attributes if name in found.scope.attributes)
    scope = replace(section.scope, links={**section.scope.links, **found.scope.links}, attributes=told)
    records = FileRecords.of(section.records).updated(found.records)
    state.add(replace(section, records=records, scope=scope))


def _led_to(entry: Entry | None, redactor: Redactor) -> Fields:
    if entry is None or entry.type == "symlink":
        return {"leads_to": "nothing"}
    return {**entry_fields(entry, redactor), "leads_to": entry.type}


def entry_fields(entry: Entry, redactor: Redactor) -> Fields:
    if entry.type == "symlink":
        return {"type": entry.type} | ({} if entry.target is None else {"target": entry.target})
    fields = {
        "type": entry.type,
        "mode": entry.mode,
        "owner": entry.owner,
        "group": entry.group,
        "uid": entry.uid,
        "gid": entry.gid,
    }
    if entry.type == "file":
        fields["size"] = entry.size
    if entry.sha256:
        # Keyed for every file: we can't know which ones hold a guessable secret.
        fields["digest"] = redactor.digest(entry.sha256)
    return fields
