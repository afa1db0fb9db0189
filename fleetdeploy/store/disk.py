"""Writes that a kill or a full disk can't leave half done."""

import contextlib
import fcntl
import os
import tempfile
import threading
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


def write_atomically(path: Path, data: bytes, *, syncs_folder: bool = True) -> None:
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
        if syncs_folder:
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


@contextlib.contextmanager
def alone(path: Path, *, waits: bool) -> Iterator[bool]:
    """Tells whether we have the file to ourselves. It stays, as removing it would let two in."""
    with contextlib.ExitStack() as stack:
        with explained("write", path):
            path.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor = stack.enter_context(_opened(path, os.O_RDWR | os.O_CREAT))
            is_ours = _try_flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        yield is_ours


class SharedLock:
    """Held from `join` to `leave` or the process's end, by all who use the folder."""

    def __init__(self, path: Path) -> None:
        self._path, self._guard = path, threading.Lock()
        self._descriptor: int | None = None

    def join(self) -> int:
        with self._guard, explained("write", self._path):
            if self._descriptor is None:
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(self._descriptor, fcntl.LOCK_SH)
            return self._descriptor

    def leave(self) -> None:
        with self._guard:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    @contextlib.contextmanager
    def if_alone(self) -> Iterator[bool]:
        descriptor = self.join()
        try:
            yield _try_flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_SH)


def _try_flock(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    try:
        with _opened(path, os.O_RDONLY) as descriptor:
            return not _try_flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
