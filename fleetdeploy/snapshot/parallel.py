"""Works on several agents at once."""

import operator
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from fleetdeploy.signals import SIGNALS

T = TypeVar("T")

_GRACE_SECONDS = 30


def beside(work: Callable[[], None], meanwhile: Callable[[], None], cancel: threading.Event) -> None:
    """`meanwhile` runs in the calling thread, which alone gets signals."""
    for_each([work], operator.call, 1, cancel, meanwhile)


def for_each(
    items: Sequence[T],
    work: Callable[[T], None],
    jobs: int,
    cancel: threading.Event,
    meanwhile: Callable[[], object] = lambda: None,
) -> None:
    """On Ctrl-C, sets `cancel` and lets the work under way wind down; a second one doesn't wait.

    It does the same if `meanwhile` raises.
    """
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
        SIGNALS.raise_pending()
        for _ in range(min(jobs, len(items))):
            finished.append(threading.Event())
            threading.Thread(target=worker, args=(finished[-1],), daemon=True).start()
        meanwhile()
        for done in finished:
            while not done.wait(0.2):
                pass
    except BaseException:
        cancel.set()
        give_up = time.monotonic() + _GRACE_SECONDS
        for done in finished:
            while not done.wait(0.2) and time.monotonic() < give_up:
                pass
        raise
    if failures:
        raise failures[0]
