"""Bounds a login. Name lookups, prompts and Paramiko can block for ever, so the caller watches a thread."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait

from fleetdeploy.errors import UnreachableError
from fleetdeploy.model.progress import Terminal
from fleetdeploy.remote.local import LocalTransport
from fleetdeploy.remote.transport import POLL_SECONDS, Deadline, Reply, T, in_background
from fleetdeploy.text import printable

_PROGRAMS = threading.Semaphore(12)  # each takes eight open files while it starts


class ConnectError(Exception):
    """The message says what failed and, after a semicolon, what to try."""


class NeedsSshError(ConnectError):
    """Why a host is left to the user's own `ssh`. A changed host key is never a reason."""


class RefusedError(NeedsSshError):
    """It cost a failed login, so it is remembered."""


class DroppedError(ConnectError):
    """The server hung up on a login that nobody had refused, so another try is no failed login."""


class Attempt:
    """The working thread says where it is, sets the clock, and lists what to close if it is given up."""

    def __init__(self, where: str, terminal: Terminal, *, is_trial: bool = False) -> None:
        """A trial asks nothing, and passes over the agent's own ControlMaster."""
        self.where, self.terminal, self.is_trial, self.given_up = where, terminal, is_trial, threading.Event()
        self.closers: list[Callable[[], None]] = []
        self.meanwhile: Callable[[], None] = lambda: None
        self.failure = ConnectError("interrupted")  # why it was given up
        self.allow(math.inf)

    def allow(self, seconds: float) -> None:
        self._limit = time.monotonic() + seconds, seconds

    def check(self) -> None:
        if self.given_up.is_set():
            raise self.failure

    @contextlib.contextmanager
    def holding(self, lock: contextlib.AbstractContextManager[bool]) -> Iterator[None]:
        self.allow(math.inf)  # the wait is not the host's doing
        with lock:
            self.check()
            yield

    def program(self, *words: str, seconds: float = 30) -> Reply:
        try:
            with _PROGRAMS:
                reply = LocalTransport().run(words, b"", Deadline(seconds, seconds, self.given_up))
        except FileNotFoundError as error:
            raise ConnectError(f"`{words[0]}`: not found; check that it is installed") from error
        if reply.problem:
            raise ConnectError(f"`{words[0]}`: {reply.problem}; look for a slow `Match exec`")
        return reply

    def run(self, work: Callable[[], T], *cancel: threading.Event) -> T:
        future = in_background(work)
        try:
            while not any(each.is_set() for each in cancel):
                if wait([future], POLL_SECONDS).done:
                    return future.result()
                self.meanwhile()
                if time.monotonic() > self._limit[0]:
                    hint = "check that the host is up, or raise ConnectTimeout"
                    self.failure = ConnectError(f"no answer within {self._limit[1]:g} s; {hint}")
                    break
            raise self.failure
        except (ConnectError, OSError) as error:
            self.given_up.set()
            for close in self.closers:
                close()
            raise UnreachableError(printable(f"{self.where}: {error}")) from error
