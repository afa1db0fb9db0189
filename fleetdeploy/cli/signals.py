"""Turns Ctrl-C, SIGTERM and a closed terminal into one exception in the main thread."""

import signal
from types import FrameType

from fleetdeploy.errors import Exit, Interrupted

_received: list[Exit] = []


def install() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _raise)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _raise)


def exit_code() -> Exit | None:
    """The code that the first signal calls for, even if a command caught it in order to report."""
    return _received[0] if _received else None


def _raise(number: int, frame: FrameType | None) -> None:
    _received.append(Exit.INTERRUPTED if number == signal.SIGINT else Exit.TERMINATED)
    raise Interrupted(_received[0])
