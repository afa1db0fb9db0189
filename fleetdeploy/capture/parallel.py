"""Works on several agents at once."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from fleetdeploy.errors import Interrupted

T = TypeVar("T")

_GRACE_SECONDS = 30


def for_each(items: Sequence[T], work: Callable[[T], None], jobs: int, cancel: threading.Event) -> None:
    """On Ctrl-C, sets `cancel` and lets the work under way wind down; a second one doesn't wait."""
    waiting = deque(items)
    failures: list[Exception] = []

    def worker(done: threading.Event) -> None:
        try:
            while not cancel.is_set() and not failures:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                work(item)
        except Exception as error:
            failures.append(error)
        finally:
            done.set()

    # Daemon threads, unlike an executor's, can't keep the process alive behind a hung host.
    finished: list[threading.Event] = []
    try:
        for _ in range(min(jobs, len(items))):
            finished.append(threading.Event())
            threading.Thread(target=worker, args=(finished[-1],), daemon=True).start()
        for done in finished:
            while not done.wait(0.2):
                pass
    except Interrupted:
        cancel.set()
        give_up = time.monotonic() + _GRACE_SECONDS
        for done in finished:
            while not done.wait(0.2) and time.monotonic() < give_up:
                pass
        raise
    if failures:
        raise failures[0]
