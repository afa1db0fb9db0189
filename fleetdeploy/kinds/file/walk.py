"""Walks one watched folder, and reads only the files that have moved since the last snapshot.

If the folder's listing has the same SHA-256 as then, it isn't sent, and the last walk's rows serve again.
"""

import base64
import hashlib
import threading
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from fleetdeploy import __version__, shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.file import listing, presence
from fleetdeploy.kinds.file.attributes import Attributes
from fleetdeploy.kinds.file.owners import MOST_EXAMPLES, Owners
from fleetdeploy.kinds.file.pruning import walk_pruning
from fleetdeploy.kinds.file.stamping import (
    A_FOLDER,
    WRITTEN_THROUGH_MMAP,
    chunks_of,
    ground_of,
    inode_of,
    mode_of,
    records_in,
    stamps_in,
)
from fleetdeploy.kinds.scan import Scan, Stamps
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import FileRecords, packed, packed_link
from fleetdeploy.model.snapshot import Fields, FileScope
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.text import from_bytes

_MOST_ASKED_BY_NAME = 1000
_SLOWEST_ENTRIES_A_SECOND = 200  # on a cold disk that spins
# Threads that parse side by side only share one core, and all hold their memory until the last is done.
_PARSING = threading.Lock()

FUNCTIONS = shell.source("kinds/file/contents.sh") + shell.source("kinds/file/walk.sh")

_BATCH = regex(rb"(?m)^=(?P<sums>[A-Za-z0-9+/=]+)\n(?P<names>(?>\.//\./[^\n]*\n)++)")
_HASH_BOUNDARY = regex(rb"\n(?=\\?[0-9a-f]{64} [ *]?\.//\./)")


class Walk:
    def __init__(
        self,
        scan: Scan,
        root: str,
        scope: FileScope,
        stamps: Stamps,
        attributes: Attributes,
        *,
        follows: bool,
    ) -> None:
        self._scan, self._root, self._scope = scan, root, scope
        self._stamps, self._attributes, self._follows = stamps, attributes, follows
        self._name, self._prefix = f"tree {root}", root.rstrip("/") + "/"
        # The names of its notes. The last two are large, so they are parsed only if they are needed.
        self._notes = self._summary_note, self._stamps_note, self._rows_note = tuple(
            f"{what} {root}" for what in ("walk", "stamps", "rows")
        )
        self._settings = [__version__, scan.home, list(scope.ignore), list(scope.spared)]
        last = stamps.recall(self._summary_note)
        self._last = last if last and last["settings"] == self._settings else None
        self._reads_all, self.is_due = self._stamps_note not in stamps.earlier, True
        self._forget()

    def _forget(self) -> None:
        self.rows: dict[str, str] = {}  # by key
        self.unreadable: dict[str, str] = {}  # by absolute path
        # The absolute paths to be listed by name, each with its stamp if that may be kept.
        self.unsettled: dict[str, str | None] = {}
        self._nameless: list[tuple[str, str, str]] = []  # the key, mode and ids, and the end of the row
        self._marked: dict[str, Fields] = {}  # ACLs and capabilities, by key
        self.unentered: dict[str, Fields] = {}  # by absolute path, as is the next
        self.linked: dict[str, str] = {}  # where each link to a folder really leads
        self._examples: dict[str, str] = {}  # an absolute path for each `UID:GID`
        # What each stamp vouches for: a keyed digest or a link's target; and ACLs and capabilities.
        self._kept: dict[str, str] = {}
        self._kept_marks: dict[str, Fields] = {}
        self._sha256: str | None = None  # of the listing, if that vouches for every row

    @property
    def wait(self) -> float:
        """The agent is silent while it sums the listing."""
        return self._last["size"] / _SLOWEST_ENTRIES_A_SECOND if self._last else 0

    def script(self) -> str:
        root, arguments = shell.quote(self._root), listing.below(walk_pruning(self._scope, self._root))[:-1]
        known = "nothing" if self._reads_all else self._last["sha256"] if self._last else "stamps"
        call = shell.words([self._name, self._root, known, *arguments])
        return f"if [ -d {root} ]{'' if self._follows else f' && [ ! -L {root} ]'}; then fd_walk {call}; fi\n"

    def learn(self, frames: Frames, owners: Owners) -> None:
        self.is_due, last, self._last = False, self._last, None
        self._forget()
        if last and f"{self._name} unchanged" in frames:
            self._take_over(last, owners)
        if f"{self._name} stat" not in frames:
            return
        parts = ("stat", "contents") if self._reads_all else ("stat",)
        try:
            with _PARSING:
                lacking, skipped = self._add_entries(frames, owners)
        except ValueError as error:
            self._forget()
            self.unreadable = {self._root: str(error)}
            return
        for ids, path in self._examples.items():
            owners.examples.setdefault(ids, path)
        known = _Listed(self, lacking, skipped)
        blamed: dict[str, str] = {}
        for relative, reason in (
            each for part in parts for each in listing.failures_in(frames[f"{self._name} {part}"], known)
        ):
            if relative not in skipped:
                blamed.setdefault(relative, reason)
        self.unreadable = {
            self._prefix + each if each else self._root: reason for each, reason in blamed.items()
        }
        if not self._reads_all and len(lacking) > max(_MOST_ASKED_BY_NAME, len(self.rows) // 2):
            self._reads_all = self.is_due = True
        elif not (self._reads_all and "" in blamed):
            self.unsettled |= {self._prefix + relative: stamp for relative, stamp in lacking.items()}

    def _take_over(self, last: Fields, owners: Owners) -> None:
        """Renaming an owner or installing a tool moves no stamp, and calls for another walk."""
        has_same_names = all(owners.names(ids) == names for ids, (_, names) in last["owners"].items())
        if not (has_same_names and self._attributes.are_in_stamps):
            self.is_due = True
            return
        self._stamps.carry(*self._notes)
        self.rows, self.unentered, self.linked = (
            self._stamps.recall(self._rows_note),
            last["unentered"],
            last["linked"],
        )
        for ids, (path, _) in last["owners"].items():
            owners.examples.setdefault(ids, path)

    def vouch(self, stamp: str, content: str, marks: Fields | None) -> None:
        """For an unsettled entry that still had its stamp after it had been read."""
        self._kept[stamp] = content
        self._kept_marks |= {stamp: marks} if marks else {}

    def asks_for_names(self, owners: Owners) -> bool:
        """Whether more entries are unsettled now, as the one that stood for their owner has vanished."""
        nameless = {
            paths.path_of(key, self._scan.home) for key, ids, _ in self._nameless if not owners.know(ids)
        }
        more = dict.fromkeys(nameless - self.unsettled.keys())
        self.unsettled |= more
        return bool(more)

    def finish(self, owners: Owners, settled: Mapping[str, Fields]) -> None:
        """Completes the rows. One of the `settled` entries has stood for each unknown owner."""
        for key, mode_and_ids, rest in self._nameless:
            self.rows[key] = owners.row(mode_and_ids) + rest
        self._nameless, records = [], FileRecords(self.rows)
        for key, found in self._marked.items():
            if key in records:
                self.rows[key] = packed(self._attributes.added(records[key][0], found))
        for path, stamp in self.unsettled.items():
            key = paths.key_of(path, self._scan.home)
            walked = self.rows.pop(key, None)
            if fields := settled.get(path):
                self.rows[key] = packed(fields)
                if "uid" in fields:
                    self._examples.setdefault(f"{fields['uid']}:{fields['gid']}", path)
            if stamp not in self._kept and (walked is None or walked != self.rows.get(key)):
                self._sha256 = None
        self._note(owners)

    def _note(self, owners: Owners) -> None:
        """With no stamp to keep, as on a network mount, the next walk reads all at once again."""
        if not self._kept:
            return
        self._stamps.note(self._stamps_note, [self._kept, self._kept_marks])
        self._kept = {}
        if self._sha256 and not self.unreadable and len(owners.examples) <= MOST_EXAMPLES:
            names = {ids: [path, owners.names(ids)] for ids, path in self._examples.items()}
            summary = {"settings": self._settings, "sha256": self._sha256, "size": len(self.rows)}
            summary |= {"owners": names, "unentered": self.unentered, "linked": self.linked}
            self._stamps.note(self._summary_note, summary)
            self._stamps.note(self._rows_note, self.rows)

    def key(self, relative: str) -> str:
        return paths.key_of(self._prefix + relative, self._scan.home)

    def _add_entries(self, frames: Frames, owners: Owners) -> tuple[dict[str, str | None], set[str]]:
        """Returns the entries whose content is not known, and those that are ignored. Raises ValueError.

        Most of a snapshot's time on the controller is spent in this loop.
        """
        contents, reads_all = self._contents(frames), self._reads_all
        attributes, kept = self._attributes, self._kept
        recalls = attributes.are_in_stamps and not reads_all
        noted: list[dict[str, Any]] = self._stamps.recall(self._stamps_note) if recalls else [{}, {}]
        earlier, marked = noted
        marked = attributes.read(self._name, frames) if reads_all else marked
        listed = frames[f"{self._name} stat"].output
        self._sha256 = f"{'gnu' if listed.startswith(b'=') else 'other'}:{hashlib.sha256(listed).hexdigest()}"
        folders_have_acls = "acl" in attributes.tools
        output, asides = presence.parted(listed)
        ground = ground_of(frames[f"{self._name} ground"].text)
        device_trusted, oldest_in_doubt = ground.device, ground.oldest_in_doubt
        folders_afterwards, swapped = stamps_in(frames[f"{self._name} folders"].output), set()
        if reads_all and f"{self._name} stayed" not in frames:
            swapped.add("")
        key_prefix = None if paths.is_under(self._scan.home, self._root) else self.key("x")[:-1]
        leaves_out, may_be_ignored, rows = self._scope.leaves_out, self._scope.name_filter(), self.rows
        shapes: dict[str, tuple[str, str | None]] = {}
        lacking: dict[str, str | None] = {}
        skipped: set[str] = set()
        # `find` gives a folder before what is in it.
        for stamp, mode_and_ids, size, device, ctime, relative in records_in(output):
            known_shape = shapes.get(mode_and_ids)
            kind, shape = known_shape or _shape(mode_and_ids, owners)
            folder, _, name = relative.rpartition("/")
            is_folder = kind == "directory"
            if folder in skipped or (
                (is_folder or (may_be_ignored and may_be_ignored(name)))
                and leaves_out(self._prefix + relative, is_folder)
            ):
                skipped.add(relative)
                continue
            key, rest = self.key(relative) if key_prefix is None else key_prefix + relative, ""
            if is_folder and reads_all and inode_of(stamp) != inode_of(folders_afterwards.get(relative, "")):
                swapped.add(relative)
            if kind in ("file", "symlink") or (is_folder and folders_have_acls):
                content = (
                    contents.pop(relative, A_FOLDER if is_folder else None)
                    if reads_all
                    else earlier.get(stamp)
                )
                may_keep = device == device_trusted and int(ctime) < oldest_in_doubt and folder not in swapped
                may_keep = may_keep and not name.endswith(WRITTEN_THROUGH_MMAP)
                if content is None:
                    lacking[relative] = stamp if may_keep else None
                    continue
                if may_keep:
                    kept[stamp] = content
                else:
                    self._sha256 = None
                if kind == "symlink":
                    shapes[mode_and_ids], rows[key] = (kind, shape), packed_link(content)
                    continue
                if marked and (found := marked.get(relative if reads_all else stamp)):
                    self._marked[key] = self._kept_marks[stamp] = found
                rest = "" if is_folder else f":{size}:{content}"
            if not known_shape:
                shapes[mode_and_ids] = kind, shape
                self._examples.setdefault(mode_and_ids.partition(":")[2], self._prefix + relative)
                self.unsettled |= {} if shape else {self._prefix + relative: None}
            if shape:
                rows[key] = shape + rest
            else:
                rows[key] = ""
                self._nameless.append((key, mode_and_ids, rest))
        self.unentered = {self._prefix + relative: fields for relative, fields in asides.records.items()}
        self.linked = {
            self._prefix + link: real for link, real in asides.linked.items() if link not in skipped
        }
        return lacking, skipped

    def _contents(self, frames: Frames) -> dict[str, str]:
        """Each file's keyed digest and each link's target, if all were read."""
        if not self._reads_all:
            return {}
        hashes, links = listing.parted(frames.take_output(f"{self._name} contents"))
        contents: dict[str, str] = {}
        for found in _hashes_in(hashes):
            contents.update(zip(found, self._scan.redactor.digests(found.values()), strict=True))
        contents.update((path, link.target) for path, link in links.items() if link.target)
        return contents


def _hashes_in(output: bytes) -> Iterator[dict[str, str]]:
    """Some at a time, by name: the batches of `fd_by_openssl`, and the lines of sha256sum around them."""
    at = 0
    for batch in chain(_BATCH.finditer(output), [None]):
        lines = output[at : batch.start() if batch else None]
        yield from map(listing.hashes_in, chunks_of(lines, _HASH_BOUNDARY))
        if batch:
            sums, at = base64.b64decode(batch["sums"]).hex(" ", -32).split(), batch.end()
            names = f"\n{from_bytes(batch['names'])[:-1]}".split(f"\n{listing.PREFIX}")[1:]
            yield dict(zip(names, sums, strict=True))


@frozen
class _Listed:
    walk: Walk
    lacking: dict[str, str | None]
    skipped: set[str]

    def __contains__(self, relative: object) -> bool:
        return (
            relative in self.lacking
            or relative in self.skipped
            or self.walk.key(str(relative)) in self.walk.rows
        )


def _shape(mode_and_ids: str, owners: Owners) -> tuple[str, str | None]:
    kind = listing.type_of(mode_of(mode_and_ids.partition(":")[0]))
    return kind, owners.row(mode_and_ids) if owners.know(mode_and_ids) else None
