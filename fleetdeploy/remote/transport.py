"""What every transport offers."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import field
from typing import Protocol, TypeVar

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model.stream import Data, chunks_of
from fleetdeploy.text import from_bytes

POLL_SECONDS = 0.1
MAX_REPLY_BYTES = 1 << 30
# The command for a whole script that runs only our own code, and so may share a shell with the next such.
SHARED_SHELL = "sh -s"

T = TypeVar("T")


@frozen
class Reply:
    """What a command sent back. If it was not seen to end, `status` is None and `problem` says why."""

    stdout: bytes
    stderr: bytes
    status: int | None
    problem: str | None = None

    @property
    def last_words(self) -> str:
        return from_bytes(self.stderr).strip().rpartition("\n")[2][:200]


@mutable
class Deadline:
    """When to stop waiting for one command. The clocks start when it is made."""

    total: float
    silence: float
    cancel: threading.Event = field(default_factory=threading.Event)
    passed: threading.Event = field(default_factory=threading.Event)  # it, or a copy, was given up on

    def __post_init__(self) -> None:
        self._started = self._last_heard = time.monotonic()
        self._received = 0

    def progress(self, received: int = 0) -> None:
        """Notes that bytes moved, in either direction."""
        self._last_heard = time.monotonic()
        self._received += received

    def problem(self) -> str | None:
        """Why to give up now, if so. Ask at least every POLL_SECONDS."""
        if problem := self._problem():
            self.passed.set()
        return problem

    def _problem(self) -> str | None:
        now = time.monotonic()
        if self.cancel.is_set():
            return "interrupted"
        if now - self._last_heard > self.silence:
            return f"timed out: no answer for {self.silence:g} s"
        if now - self._started > self.total:
            return f"timed out: not finished after {self.total:g} s"
        if self._received > MAX_REPLY_BYTES:
            return f"the reply is larger than {MAX_REPLY_BYTES >> 20} MB"
        return None


class Transport(Protocol):
    """One agent's connection. One thread uses it at a time, but any thread may close it."""

    @property
    def login_needs(self) -> str | None:
        """What a person would have to do for another login, if anything."""

    def connect(self, cancel: threading.Event) -> None:
        """Connects within a bounded time, or raises UnreachableError. Does nothing if connected."""

    def execute(self, command: str, stdin: Data, deadline: Deadline) -> Reply:
        """Runs a short command line through the login shell, feeding it `stdin` and then end of file.

        Raises UnreachableError only if the command was certainly not started. After that, a lost
        link or a passed deadline gives a Reply with the bytes that had arrived. A command is never
        sent twice.
        """

    def end_shell(self) -> None:
        """The one that waits for a SHARED_SHELL script, if any."""

    def close(self) -> None: ...


class Channel(Protocol):
    """The three streams of a command that has been started."""

    has_ended: bool  # and all that it wrote has been taken
    status: int | None

    def pump(self, unsent: memoryview) -> tuple[int, bytes, bytes]:
        """How much it took of `unsent`, and its new output and errors. It waits a moment for any."""

    def end_input(self, *, is_all: bool) -> None:
        """Unless it `is_all`, the command stays for more."""

    def close(self) -> None: ...


class Exchange:
    """Moves a command's bytes a little at a time, so that its deadline can be checked between."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline, self.stdout, self.stderr = deadline, bytearray(), bytearray()
        self._unsent = memoryview(b"")
        self._input: Iterator[bytes] | None = None  # while it is None, the input is left as it is
        self._is_all = True

    def feed(self, stdin: Data, *, is_all: bool = True) -> None:
        self._input, self._is_all = filter(None, chunks_of(stdin)), is_all

    def end_input(self) -> None:
        """Once what was fed is sent, though that was not to be all."""
        self._input, self._is_all = self._input or iter(()), True

    def advance(self, channel: Channel) -> None:
        if self._input and not self._unsent:
            self._unsent = memoryview(next(self._input, b""))
            if not self._unsent:
                self._input = None
                channel.end_input(is_all=self._is_all)
        sent, output, errors = channel.pump(self._unsent)
        self._unsent = self._unsent[sent:]
        self.stdout += output
        self.stderr += errors
        if sent or output or errors:
            self.deadline.progress(len(output) + len(errors))


def in_background(work: Callable[[], T]) -> Future[T]:
    """For a call that may block for ever. Unlike an executor's, its thread doesn't keep us from exiting."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
