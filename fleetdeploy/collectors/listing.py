"""Lists files with `find`, `stat` and `sha256sum`, in a way that any legal name survives.

A name can't hold `//`, so every path is given the prefix `.//./` and every record ends in `//`.
"""

import codecs
import re
import stat
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from fleetdeploy import shell
from fleetdeploy.collectors.base import ABSENT_ERRORS
from fleetdeploy.formats.frames import Frame, Frames
from fleetdeploy.text import from_bytes, to_bytes

PREFIX = ".//./"
_PATHS_PER_CALL = 400

# fd_list NAME FOLDER STAT_OPTION FIND_ARGUMENTS...
# One pass prints hashes and links' targets. Only a link's record holds NULs: \0PATH\0TARGET\n\0
FUNCTIONS = r"""
if [ -n "$fd_stat_takes_c" ] || stat -c %f / >/dev/null 2>&1 || ! stat -f %Xp / >/dev/null 2>&1
then fd_stat='-c %f:%s:%u:%g:%U:%G:%n//'; else fd_stat='-f %Xp:%z:%u:%g:%Su:%Sg:%N//'; fi
fd_find() { cd "$1" || exit 99; shift; exec find "$@"; }
fd_targets='for link do printf "\0%s\0" "$link"; readlink "$link"; printf "\0"; done'
fd_contents() { fd_find "$@" -type f -exec $fd_sha {} + -o -type l -exec sh -c "$fd_targets" sh {} +; }
fd_list() {
  fd_name=$1 fd_folder=$2 fd_option=$3; shift 3
  fd_frame "$fd_name stat" fd_find "$fd_folder" "$@" -exec stat $fd_option $fd_stat {} +
  fd_frame "$fd_name contents" fd_contents "$fd_folder" "$@"
}
"""

_STAT = re.compile(
    r"([0-9a-fA-F]{1,8}):(\d{1,20}):(\d{1,12}):(\d{1,12}):([^:\n]*):([^:\n]*):\.//\./(.*)", re.DOTALL
)
_HASH = re.compile(r"\n(\\?)([0-9a-f]{64}) [ *]?\.//\./")
_ERROR = re.compile(
    r"(?P<path>.*?): (?P<reason>[A-Z][^:\n]*?)(?: \(os error \d+\))?(?:\n(?P<next>.*))?", re.DOTALL
)
_ERROR_OPENING = re.compile(r"""[\w/.-]+: [\w' -]*["']?""")
_BSD_CALL = re.compile(r": l?stat\Z")  # as in `stat: NAME: stat: Permission denied`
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


@dataclass
class Listing:
    """Entries by their path below the folder. The path "" in `unreadable` stands for all of them."""

    entries: dict[str, Entry] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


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
        f"fd_list {shell.words([f'{name} {start}', '/', *options, *batch])} -prune\n"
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
    hashes, targets = parted(contents.output)
    if hashes and not _HASH.match(f"\n{from_bytes(hashes)}"):  # or every file would seem to have vanished
        listing.unreadable[""] = "the hashing tool printed something that we can't read"
    for path, sha256 in hashes_in(from_bytes(hashes)).items():
        if (entry := listing.entries.get(path)) and entry.type == "file":
            entry.sha256 = sha256
    for path, target in targets.items():
        if (entry := listing.entries.get(path)) and entry.type == "symlink":
            entry.target = target
    known = {*listing.entries, *asked}
    for frame in (stats, contents):
        for path, reason in failures_in(frame, known):
            listing.unreadable.setdefault(path, reason)
    _drop_vanished(listing)
    return listing


def _lacks_content(entry: Entry) -> bool:
    return (entry.type == "file" and entry.sha256 is None) or (
        entry.type == "symlink" and entry.target is None
    )


def _drop_vanished(listing: Listing) -> None:
    """An entry that a later pass neither read nor failed on was deleted in between."""
    for path in [path for path, entry in listing.entries.items() if _lacks_content(entry)]:
        if not any(above in listing.unreadable for above in lineage(path)):
            del listing.entries[path]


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


def parted(contents: bytes) -> tuple[bytes, dict[str, str]]:
    """The lines of hashes, and each link's target."""
    fields = contents.split(b"\0")
    targets = {
        from_bytes(path).removeprefix(PREFIX): from_bytes(target).removesuffix("\n")
        for path, target, _ in zip(fields[1::3], fields[2::3], fields[3::3], strict=False)
        if target
    }
    return b"".join(fields[0::3]), targets


def hashes_in(text: str) -> dict[str, str]:
    parts = _HASH.split("\n" + text.removesuffix("\n"))
    escapes, hashes, paths = parts[1::3], parts[2::3], parts[3::3]
    if any(escapes):
        paths = [_unescaped(path) if escape else path for escape, path in zip(escapes, paths, strict=True)]
    return dict(zip(paths, hashes, strict=True))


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
