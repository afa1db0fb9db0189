"""Runs the user's own command on our terminal."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

from fleetdeploy.errors import Exit, InputError, Interrupted, Problem
from fleetdeploy.signals import SIGNALS

_SECONDS_TO_STOP = 10


def run_attached(
    arguments: Sequence[str], variables: Mapping[str, str] = {}, *, stdout_is_taken: bool
) -> int:
    """Returns its exit status. Its output moves to standard error if ours is for a program."""
    process = None
    try:
        SIGNALS.raise_pending()
        with SIGNALS.held():  # one that came while the command starts would leave it running
            process = _start(arguments, variables, stdout_is_taken)
        SIGNALS.raise_pending()
        status = process.wait()
    except Interrupted as interruption:
        if process is None:
            raise
        # Ctrl-C at a terminal has reached it already, and a second one may mean "skip the clean-up".
        if interruption.exit_code == Exit.TERMINATED:
            process.terminate()
        elif not _owns_terminal():
            process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired, Interrupted):
            process.wait(_SECONDS_TO_STOP)
        process.kill()
        raise
    return status if status >= 0 else 128 - status


def _start(
    arguments: Sequence[str], variables: Mapping[str, str], stdout_is_taken: bool
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            arguments, env={**os.environ, **variables}, stdout=sys.stderr if stdout_is_taken else None
        )
    except OSError as error:
        what = f"cannot run it: {error.strerror}"
        raise InputError(Problem(what, arguments[0], "check the command")) from error


def _owns_terminal() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
