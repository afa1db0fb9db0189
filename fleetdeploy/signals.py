"""Ctrl-C, SIGTERM and SIGHUP raise `Interrupted`, but the first one waits where that would lose a result."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from fleetdeploy.errors import Exit, Interrupted


class Signals:
    def __init__(self) -> None:
        self.first: Exit | None = None  # it decides the exit code, even if it was caught in order to report
        self.is_pending = False
        self._must_wait = False
        self._depth = 0

    def install(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._receive)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._receive)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        before, self._must_wait = self._must_wait, True
        try:
            yield
        finally:
            self._must_wait = before

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work on agents. Whatever follows it records, unlocks and reports, so there a signal waits."""
        afterwards = self._must_wait or not self._depth
        try:
            self._depth += 1
            self._must_wait = False
            yield
        finally:
            self._must_wait = afterwards
            self._depth -= 1

    def raise_pending(self) -> None:
        """Called before new work starts."""
        is_main = threading.current_thread() is threading.main_thread()
        if self.first and self.is_pending and is_main and not self._must_wait:
            self.is_pending = False
            raise Interrupted(self.first)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.is_pending = self._must_wait and not self.first
        self.first = self.first or (Exit.INTERRUPTED if number == signal.SIGINT else Exit.TERMINATED)
        if not self.is_pending:
            raise Interrupted(self.first)


SIGNALS = Signals()
