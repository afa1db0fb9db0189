"""Lists files with `find`, `stat` and `sha256sum`, in a way that any legal name survives.

A name can't hold `//`, so every path is given the prefix `.//./` and every record ends in `//`.
Tools respell odd names, each in its own way, so the shell prints those, and answers go by position.
"""

import codecs
import re
import stat
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fleetdeploy import shell
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.scan import ABSENT_ERRORS, reason_in
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame, Frames
from fleetdeploy.text import from_bytes, to_bytes

PREFIX = ".//./"
_PATHS_PER_CALL = 400

FUNCTIONS = shell.source("kinds/file/listing.sh")

_STAT = regex(
    r"([0-9a-fA-F]{1,8}):(\d{1,20}):(\d{1,12}):(\d{1,12}):([^:\n]*):([^:\n]*):\.//\./(.*)", re.DOTALL
)
_HASH = regex(r"\n\\?([0-9a-f]{64}) [ *]?\.//\./")
_HASH_OF_INPUT = regex(r"([0-9a-f]{64})(?: .*)?\n")
_RESPELT = regex(r"[\\\ufffd]")
_ERROR = regex(
    r"(?P<path>.*?): (?P<reason>[A-Z][^:\n]*?)(?: \(os error \d+\))?(?:\n(?P<next>.*))?", re.DOTALL
)
_ERROR_OPENING = regex(r"""[\w/.-]+: [\w' -]*["']?""")
_BSD_CALL = regex(r": l?stat\Z")  # as in `stat: NAME: stat: Permission denied`
_TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
    stat.S_IFCHR: "device",
    stat.S_IFBLK: "device",
}


@dataclass(slots=True)
class Entry:
    type: str
    mode: str
    size: int
    uid: int
    gid: int
    owner: str
    group: str
    sha256: str | None = None  # a plain hash: it is never stored or shown
    target: str | None = None


@mutable
class Listing:
    """Entries by their path below the folder. The path "" in `unreadable` stands for all of them."""

    entries: dict[str, Entry] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Answer:
    """What the pass that reads contents said of one entry that it reached."""

    output: str = ""
    complaint: str = ""

    @property
    def sha256(self) -> str | None:
        found = _HASH_OF_INPUT.fullmatch(self.output)
        return found[1] if found else None

    @property
    def target(self) -> str | None:
        return self.output.removesuffix("\n") or None


_UNANSWERED = Answer()


def type_of(mode: int) -> str:
    return _TYPES.get(stat.S_IFMT(mode), "other")


def below(prune: Sequence[str]) -> list[str]:
    """The arguments that make `find` walk the working folder."""
    return [PREFIX.rstrip("/"), "-mindepth", "1", *(["(", *prune, ")", "-prune", "-o"] if prune else [])]


def tree_call(name: str, root: str, prune: Sequence[str]) -> str:
    """Lists what is below `root`, if that is or leads to a folder. `prune` is a `find` expression."""
    arguments = shell.words([name, root, "", *below(prune)])
    return f"if [ -d {shell.quote(root)} ]; then fd_list {arguments}; fi\n"


def paths_call(name: str, absolute_paths: Sequence[str], *, follow: bool = False) -> str:
    """Lists these entries alone."""
    options = ["-L", "-H"] if follow else [""]
    return "".join(
        shell.call("fd_list_plain", f"{name} {start}", *batch)
        if not follow and all(path.isascii() and path.isprintable() for path in batch)
        else f"fd_list {shell.words([f'{name} {start}', '/', *options, *batch])} -prune\n"
        for start, batch in prefixed_batches(absolute_paths)
    )


def prefixed_batches(absolute_paths: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    for start in range(0, len(absolute_paths), _PATHS_PER_CALL):
        yield start, [PREFIX + path[1:] for path in absolute_paths[start : start + _PATHS_PER_CALL]]


def parse_tree(name: str, frames: Frames) -> Listing | None:
    """None if the root was no folder."""
    return _parse(name, frames, ()) if f"{name} stat" in frames else None


def parse_paths(name: str, absolute_paths: Sequence[str], frames: Frames) -> Listing:
    """A listing by absolute path."""
    whole = Listing()
    for start in range(0, len(absolute_paths), _PATHS_PER_CALL):
        asked = [path[1:] for path in absolute_paths[start : start + _PATHS_PER_CALL]]
        part = _parse(f"{name} {start}", frames, asked)
        whole.entries |= {f"/{path}": entry for path, entry in part.entries.items()}
        for path in asked:
            entry = part.entries.get(path)
            in_doubt = entry is None or _lacks_content(entry)
            if reason := part.unreadable.get(path) or (part.unreadable.get("") if in_doubt else None):
                whole.unreadable[f"/{path}"] = reason
    return whole


def _parse(name: str, frames: Frames, asked: Sequence[str]) -> Listing:
    listing = Listing()
    stats, contents = frames[f"{name} stat"], frames[f"{name} contents"]
    try:
        listing.entries = dict(entries_in(stats.text))
    except ValueError:
        return Listing(unreadable={"": "`stat` printed something that we can't read"})
    if asked and listing.entries.keys() - asked:
        listing.unreadable[""] = "`stat` named a file that we didn't ask about"
    lines, reached = parted(contents.output)
    try:
        hashes = hashes_in(from_bytes(lines))
    except ValueError as error:
        hashes, listing.unreadable[""] = {}, str(error)
    for path, entry in listing.entries.items():
        answer = reached.get(path, _UNANSWERED)
        if entry.type == "file":
            entry.sha256 = answer.sha256 or hashes.get(path)
        elif entry.type == "symlink":
            entry.target = answer.target
    known = {*listing.entries, *asked}
    for frame in (stats, contents):
        for path, reason in failures_in(frame, known):
            listing.unreadable.setdefault(path, reason)
    # `find` complains of each path that it is given and doesn't meet.
    _settle_the_unread(listing, reached, may_have_missed=not asked or bool(contents.errors))
    return listing


def _lacks_content(entry: Entry) -> bool:
    return (entry.type == "file" and entry.sha256 is None) or (
        entry.type == "symlink" and entry.target is None
    )


def _settle_the_unread(listing: Listing, reached: Mapping[str, Answer], *, may_have_missed: bool) -> None:
    """One is gone if the system says so, or if a `find` that failed nowhere above it no longer met it."""
    for path, entry in [each for each in listing.entries.items() if _lacks_content(each[1])]:
        blame = next(filter(None, map(listing.unreadable.get, lineage(path))), None)
        reason = reason_in(reached.get(path, _UNANSWERED).complaint)
        if reason in ABSENT_ERRORS or (may_have_missed and not blame and path not in reached):
            del listing.entries[path]
        else:
            silence = "no hash of it came back" if entry.type == "file" else "its target can't be read"
            listing.unreadable[path] = reason.lower() or blame or silence


def lineage(path: str) -> Iterator[str]:
    yield path
    while path:
        path = path.rpartition("/")[0]
        yield path


def entries_in(text: str) -> Iterator[tuple[str, Entry]]:
    *records, rest = text.split("//\n")
    if rest:
        raise ValueError("an unfinished record")
    for record in records:
        match = _STAT.fullmatch(record)
        if not match:
            raise ValueError("a malformed record")
        raw_mode, size, uid, gid, owner, group, path = match.groups()
        mode = int(raw_mode, 16)
        owner, group = uid if owner == "UNKNOWN" else owner, gid if group == "UNKNOWN" else group
        yield (
            path,
            Entry(type_of(mode), f"{stat.S_IMODE(mode):04o}", int(size), int(uid), int(gid), owner, group),
        )


def parted(contents: bytes) -> tuple[bytes, dict[str, Answer]]:
    """The lines of hashes, and the answers by position."""
    fields = contents.split(b"\0")
    answers = {
        from_bytes(path).removeprefix(PREFIX): Answer(from_bytes(output), from_bytes(complaint))
        for path, output, complaint, _ in zip(*(fields[start::4] for start in range(1, 5)), strict=False)
    }
    return b"".join(fields[0::4]), answers


def hashes_in(text: str) -> dict[str, str]:
    """By name, less the names that a tool may have made of another. Raises ValueError."""
    parts = _HASH.split("\n" + text.removesuffix("\n"))
    if text and len(parts) == 1:
        raise ValueError("the hashing tool printed something that we can't read")
    hashes = dict(zip(parts[2::2], parts[1::2], strict=True))
    if "\\" in text or "\ufffd" in text:
        return {path: sha256 for path, sha256 in hashes.items() if not _RESPELT.search(path)}
    return hashes


def _unescaped(text: str) -> str:
    def one(escape: re.Match[bytes]) -> bytes:
        return codecs.decode(escape[0], "unicode_escape").encode("latin-1")

    return from_bytes(re.sub(rb"\\(?:[0-3][0-7]{2}|[\\'abfnrtv])", one, to_bytes(text)))


def failures_in(frame: Frame, known: Container[str]) -> Iterator[tuple[str, str]]:
    """The paths that a pass failed on, other than by their being gone. Any doubt widens the path."""
    opening, *errors = frame.errors.split(PREFIX)
    if not errors or frame.status not in (0, 1):
        if frame.status or frame.errors:
            yield "", frame.failure
        return
    for error in errors:
        match = _ERROR.fullmatch(error)
        if not match or (opening and not _ERROR_OPENING.fullmatch(opening)):
            yield "", frame.failure
            return
        opening = match["next"]
        if match["reason"] not in ABSENT_ERRORS:
            yield _nearest_known(_BSD_CALL.sub("", match["path"]), known), match["reason"].lower()
    if opening:
        yield "", opening


def _nearest_known(quoted: str, known: Container[str]) -> str:
    """Each tool quotes a name in its own way. If no reading fits, the folder above takes the blame."""
    bare = quoted[:-1] if quoted.endswith(("'", '"')) else quoted
    shell_quoted = re.sub(r"'\$'((?:\\[^'])[^']*)'(?:'|$)", lambda piece: _unescaped(piece[1]), quoted)
    shell_quoted = shell_quoted.replace("'\\''", "'")
    for reading in (bare, quoted, _unescaped(bare), shell_quoted, shell_quoted[:-1]):
        if reading in known:
            return reading
    return next((above for above in lineage(_unescaped(bare)) if above in known), "")
