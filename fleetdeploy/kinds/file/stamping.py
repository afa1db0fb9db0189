"""Reads what `stat` says of the files in a walk.

A file is known by its stamp: mode, size, owner, device, inode, mtime and ctime. No edit can keep the
ctime, unless it falls in the same tick as the snapshot before it; so a stamp that recent is never kept.
Renaming a folder or turning a link does put another file behind a path and moves no file's ctime. So a stamp
is kept only if, after the reading, the path still leads to the same inode.
"""

import re
import stat
from collections.abc import Iterator, Sequence
from itertools import chain

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.file import listing
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.text import from_bytes

A_FOLDER = "/"  # what a folder's stamp vouches for, as it has no digest
# LMDB and RRDtool may write these with no move of the ctime, so no stamp vouches for them.
WRITTEN_THROUGH_MMAP = (".mdb", ".lmdb", ".rrd")

_SECONDS_OF_A_TICK = 2
_CHUNK_BYTES = 1 << 20

# File systems that keep a true ctime, by their magic numbers: ext, xfs, btrfs, zfs, tmpfs, overlay, f2fs
# and bcachefs. FAT, FUSE and network mounts may not.
_TRUSTED = ("ef53", "58465342", "9123683e", "2fc12fc1", "1021994", "794c7630", "f2f52010", "ca451a4e")

_TYPE_LETTERS = {
    "f": stat.S_IFREG,
    "d": stat.S_IFDIR,
    "l": stat.S_IFLNK,
    "p": stat.S_IFIFO,
    "s": stat.S_IFSOCK,
    "c": stat.S_IFCHR,
    "b": stat.S_IFBLK,
}

# The stamp; within it the mode and ids, size, device and ctime; and the path.
_RECORD = regex(
    r"(((?:=[a-zA-Z][0-7]{1,4}+|[0-9a-fA-F]{1,8}+):[0-9]{1,12}+:[0-9]{1,12}+):([0-9]{1,20}+):(-?+[0-9]{1,20}+)"
    r":[0-9]{1,20}+:[-0-9.]{1,21}+:(-?+[0-9]{1,20}+)[.0-9]{0,12}+):\.//\./([^/]++(?>/[^/]++)*+)//\n|.+",
    re.DOTALL | re.ASCII,
)


@frozen
class Ground:
    """A walk's device, if its stamps can be trusted; and the time from which they can't yet."""

    device: str | None = None
    oldest_in_doubt: int = 0


def ground_of(text: str) -> Ground:
    match text.split():
        case [now, kind, device] if kind in _TRUSTED and re.fullmatch("[0-9]{1,12}", now):
            return Ground(device, int(now) - _SECONDS_OF_A_TICK)
    return Ground()


def mode_of(text: str) -> int:
    """`stat` gives it in hex, and `find` as in `=f644`."""
    return _TYPE_LETTERS.get(text[1], 0) | int(text[2:], 8) if text.startswith("=") else int(text, 16)


def content_of(fields: Fields) -> str | None:
    return A_FOLDER if fields.get("type") == "directory" else fields.get("digest") or fields.get("target")


def inode_of(stamp: str) -> list[str]:
    return stamp.split(":")[4:6]


def stamps_call(absolute_paths: Sequence[str]) -> str:
    """It must follow the reading of these files."""
    return "".join(
        shell.call("fd_frame", f"stamps {start}", "fd_stamps", *batch)
        for start, batch in listing.prefixed_batches(absolute_paths)
    )


def stamps_in(output: bytes) -> dict[str, str]:
    """By path. What can't be read only costs a reading next time."""
    try:
        return {relative: stamp for stamp, *_, relative in records_in(output)}
    except ValueError:
        return {}


def records_in(output: bytes) -> Iterator[tuple[str, ...]]:
    return chain.from_iterable(map(_records, chunks_of(output, re.compile(b"//\n"))))


def _records(chunk: str) -> list[tuple[str, ...]]:
    records = _RECORD.findall(chunk)
    if not records[-1][0]:  # what is no record swallows the rest
        raise ValueError("`stat` printed something that we can't read")
    return records


def chunks_of(output: bytes, boundary: re.Pattern[bytes]) -> Iterator[str]:
    """A million records are never all held as text."""
    start = 0
    while start < len(output):
        found = boundary.search(output, start + _CHUNK_BYTES)
        end = found.end() if found else len(output)
        yield from_bytes(output[start:end])
        start = end
