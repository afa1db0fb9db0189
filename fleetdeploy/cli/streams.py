"""Standard error, for lines that may quote a user or a host."""

import contextlib
import sys

from fleetdeploy.text import log_line


def complain(text: str) -> None:
    with contextlib.suppress(OSError):
        print(log_line(text), file=sys.stderr)


def warn(text: str) -> None:
    complain(f"warning: {text}")
