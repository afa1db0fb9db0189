"""Sends one message to one target."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from fleetdeploy.errors import FleetError
from fleetdeploy.frozen import frozen
from fleetdeploy.inventory.schema import NotifyOptions
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.regex import regex
from fleetdeploy.remote.process_groups import started
from fleetdeploy.store.store import KEY_VARIABLE
from fleetdeploy.text import from_bytes, printable

_VARIABLE = regex(r"\$(?:(\w+)|\{(\w+)\})")
_URL = regex(r"(?<=://)\S+")
_SHORTEST_SECRET = 8


class DeliveryError(FleetError):
    """Its text is masked."""


@frozen
class Message:
    occasion: str
    title: str
    body: str


def deliver(target: NotifyOptions, message: Message, folder: Path, redactor: Redactor) -> None:
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    if target.command:
        environment["FLEETDEPLOY_EVENT"] = message.occasion
        environment["FLEETDEPLOY_TITLE"] = printable(message.title)[:1000]
        arguments, stdin = ["sh", "-c", target.command], message.body
    elif find_spec("apprise"):
        # In a process of its own, so that the timeout holds whatever its plugin does.
        arguments = [sys.executable, "-P", "-m", "fleetdeploy.notify.through_apprise"]
        url = _VARIABLE.sub(_from_environment, target.apprise or "")
        stdin = json.dumps([url, message.occasion, message.title, message.body, target.format])
    else:
        raise DeliveryError("Apprise is not installed; install fleetdeploy[notify]")
    status, output = _run(arguments, stdin, folder, environment, target.timeout)
    if status:
        # A webhook's URL is its password, and so may be whatever the command takes from the environment.
        named = (os.environ.get(one or other, "") for one, other in _VARIABLE.findall(target.command or ""))
        redactor = redactor.knowing(value for value in named if len(value) >= _SHORTEST_SECRET)
        last_line = _URL.sub(MASK, redactor.mask_output(output)).strip().rpartition("\n")[2][:300]
        raise DeliveryError(
            last_line if target.apprise and last_line else f"exit status {status}: {last_line}".rstrip(": ")
        )


def _from_environment(reference: re.Match[str]) -> str:
    name = reference[1] or reference[2]
    if not os.environ.get(name):
        raise DeliveryError(f"the environment has no ${name}")
    return os.environ[name]


def _run(
    arguments: list[str], stdin: str, folder: Path, environment: dict[str, str], seconds: float
) -> tuple[int, str]:
    # Files, as whatever it leaves in the background would hold a pipe open.
    try:
        with _scratch_file() as given, _scratch_file() as printed:
            given.write(stdin.encode(errors="backslashreplace"))
            given.seek(0)
            with started(
                arguments, stdin=given, stdout=printed, stderr=printed, cwd=folder, env=environment
            ) as process:
                status = process.wait(seconds)
            printed.seek(0)
            return status, from_bytes(printed.read(1 << 20))
    except subprocess.TimeoutExpired as error:
        raise DeliveryError(f"timed out after {seconds:g} s") from error
    except OSError as error:
        raise DeliveryError(f"cannot run it: {error.strerror}") from error


def _scratch_file() -> IO[bytes]:
    """In memory where the system has that, as the message may be needed when the disk is full."""
    if hasattr(os, "memfd_create"):
        with contextlib.suppress(OSError):
            return open(os.memfd_create("fleetdeploy"), "w+b")
    return tempfile.TemporaryFile()
