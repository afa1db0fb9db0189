"""Reads what `stat` says of the files in a walk.

A file is known by its stamp: mode, size, owner, device, inode, mtime and ctime. No edit can keep the
ctime, unless it falls in the same tick as the look before it; so a stamp that recent is never kept.
Renaming a folder or turning a link does put another file behind a path and moves no file's ctime. So a stamp
is kept only if, after the reading, the path still leads to the same inode.
"""

import re
from collections.abc import Iterator, Sequence

from fleetdeploy import shell
from fleetdeploy.collectors import listing
from fleetdeploy.text import from_bytes

_SECONDS_OF_A_TICK = 2
_CHUNK_BYTES = 1 << 20

# File systems that keep a true ctime, by their magic numbers: ext, xfs, btrfs, zfs, tmpfs, overlay, f2fs
# and bcachefs. FAT, FUSE and network mounts may not.
_TRUSTED = ("ef53", "58465342", "9123683e", "2fc12fc1", "1021994", "794c7630", "f2f52010", "ca451a4e")

_RECORD = re.compile(
    r"(([0-9a-fA-F]{1,8}):(\d{1,20}):(\d{1,12}:\d{1,12}):(-?\d{1,20}):\d{1,20}:-?\d{1,20}:(-?\d{1,20})):\.//\./(.*)",
    re.DOTALL | re.ASCII,
)


def ground_of(text: str) -> tuple[str | None, str | None, int]:
    """The device whose stamps can be trusted, the root's inode, and the time from which they can't yet."""
    match text.split():
        case [now, device, inode, kind] if kind in _TRUSTED and re.fullmatch("[0-9]{1,12}", now):
            return device, inode, int(now) - _SECONDS_OF_A_TICK
    return None, None, 0


def inode_of(stamp: str) -> list[str]:
    return stamp.split(":")[4:6]


def stamps_call(absolute_paths: Sequence[str]) -> str:
    """It must follow the reading of these files."""
    return "".join(
        f"fd_frame 'stamps {start}' fd_find / {shell.words(batch)} -prune -exec stat $fd_stamp {{}} +\n"
        for start, batch in listing.prefixed_batches(absolute_paths)
    )


def stamps_in(output: bytes) -> dict[str, str]:
    """By path. What can't be read only costs a reading next time."""
    try:
        return {relative: stamp for stamp, *_, relative in records_in(output)}
    except ValueError:
        return {}


def records_in(output: bytes) -> Iterator[tuple[str, ...]]:
    if output and not output.endswith(b"//\n"):
        raise ValueError("`stat` printed something that we can't read")
    for chunk in chunks_of(output, re.compile(b"//\n")):
        for record in chunk.split("//\n")[:-1]:
            if not (match := _RECORD.fullmatch(record)):
                raise ValueError("`stat` printed something that we can't read")
            yield match.groups()


def chunks_of(output: bytes, boundary: re.Pattern[bytes]) -> Iterator[str]:
    """A million records are never all held as text."""
    start = 0
    while start < len(output):
        found = boundary.search(output, start + _CHUNK_BYTES)
        end = found.end() if found else len(output)
        yield from_bytes(output[start:end])
        start = end
