"""Writes that a kill or a full disk can't leave half done."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fleetdeploy.errors import InputError, Problem


class StoreError(InputError):
    """The state folder can't be read or written."""


@contextlib.contextmanager
def explained(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "fix that, or name another folder with --state-dir"
        raise StoreError(Problem(f"cannot {doing}: {error.strerror}", str(path), hint)) from error


def write_atomically(path: Path, data: bytes) -> None:
    with explained("write", path):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
        with _opened(path.parent, os.O_RDONLY) as folder:
            os.fsync(folder)


def append_line(path: Path, line: bytes) -> None:
    with explained("write", path), _opened(path, os.O_RDWR | os.O_APPEND | os.O_CREAT) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        size = os.fstat(descriptor).st_size
        # A line that a full disk cut short must not swallow this one.
        unended = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        with os.fdopen(descriptor, "ab", closefd=False) as file:
            file.write((b"\n" if unended else b"") + line + b"\n")
        os.fsync(descriptor)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other fleetdeploy commands out, briefly."""
    with explained("use the state folder", folder), _opened(folder, os.O_RDONLY) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def held_file(path: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with explained("write", path):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            fcntl.flock(stack.enter_context(_opened(path, os.O_RDWR | os.O_CREAT)), fcntl.LOCK_EX)
        stack.callback(path.unlink, missing_ok=True)
        yield


def is_held(path: Path) -> bool:
    try:
        with _opened(path, os.O_RDONLY) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
