"""Dependency locks, package by package. A new format is one module and one line of `_FORMATS`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import npm, requirements, uv
from fleetdeploy.model.package import Package
from fleetdeploy.text import decode_file, joined


@dataclass(frozen=True)
class _Format:
    read: Callable[[str], Iterable[Package]]
    conventional_name: re.Pattern[str]
    accepted: tuple[str, ...]  # globs, for a file that the user names


_FORMATS = (
    _Format(requirements.read, requirements.FILE_NAME, ("*.txt", "*.in")),
    _Format(uv.read, uv.FILE_NAME, ("uv.lock",)),
    _Format(npm.read, npm.FILE_NAME, ("package-lock.json", "npm-shrinkwrap.json")),
)
_CONFLICT_MARK = re.compile(r"^(?:<{7}|={7}|>{7}|\|{7})(?:\s|$)", re.MULTILINE)


def is_lock_name(file_name: str) -> bool:
    """Whether a file that nobody named as a lock is one by convention."""
    return any(known.conventional_name.fullmatch(file_name) for known in _FORMATS)


def read_lock(path: str, data: bytes) -> list[Package]:
    """The distinct packages of a lock, without the project that it belongs to."""
    lock_format = _format_of(PurePosixPath(path))
    # A comment in another encoding is harmless, and the readers refuse a damaged name.
    text = decode_file(data, "replace")
    if "\0" in text:
        raise FormatError("holds NUL bytes: damaged, or UTF-16 without a byte order mark")
    if conflict := _CONFLICT_MARK.search(text):
        raise FormatError("unresolved merge conflict", text.count("\n", 0, conflict.start()) + 1)
    try:
        return list(dict.fromkeys(lock_format.read(text)))
    except RecursionError:
        raise FormatError("nested too deeply") from None


def _format_of(path: PurePosixPath) -> _Format:
    for known in _FORMATS:
        if known.conventional_name.fullmatch(path.name) or any(map(path.match, known.accepted)):
            return known
    supported = [glob for known in _FORMATS for glob in known.accepted]
    raise FormatError(f"not a supported lock file; supported are pip's {joined(supported, len(supported))}")
