"""Talking to systemd, for the collectors of its services and of its timers."""

import posixpath
import re
from collections.abc import Iterator

from fleetdeploy import shell
from fleetdeploy.kinds.last_runs import FAILED, LAST_RUN, OK
from fleetdeploy.kinds.service import code
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import ON_DEMAND as ON_DEMAND
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

UNIT_TYPES = ("service", "timer", "socket", "path")

_GENERATED_NAME = regex(r"(?:run|app|dbus)-.*|.*[0-9a-f]{16}.*")

FUNCTIONS = shell.source("kinds/service/systemctl.sh")


def unit_name(name: str) -> str:
    return name if name.endswith(tuple(f".{suffix}" for suffix in UNIT_TYPES)) else f"{name}.service"


def unit_key(name: str) -> str:
    return name.removesuffix(".service")


def parse_units(text: str) -> Iterator[dict[str, str]]:
    """A property that is repeated, as `ExecStart` may be, gets a line for each value."""
    for block in text.split("\n\n"):
        unit: dict[str, str] = {}
        for name, _, value in (line.partition("=") for line in block.split("\n") if "=" in line):
            unit[name] = f"{unit[name]}\n{value}" if name in unit else value
        if unit.get("Id", "").endswith(UNIT_TYPES):
            yield unit


def read_listing(frame: Frame) -> tuple[list[dict[str, str]], dict[str, str]]:
    """The units, and the fingerprints of their files."""
    found = replies.parts(frame)
    return list(parse_units(from_bytes(found["units"]))), replies.sums(from_bytes(found["sums"]))


def files_of(unit: dict[str, str], hashes: dict[str, str]) -> list[str]:
    # systemd learns of a new drop-in only at the next reload.
    drop_ins = {
        *unit.get("DropInPaths", "").split(),
        *(path for path in hashes if f"/{unit['Id']}.d/" in path),
    }
    # Of two with one name, the instance's wins over its template's.
    template, own = re.sub(r"@.*\.", "@.", unit["Id"]), set(map(posixpath.basename, drop_ins))
    drop_ins |= {path for path in hashes if f"/{template}.d/" in path and posixpath.basename(path) not in own}
    return [path for path in (unit.get("FragmentPath", ""), *sorted(drop_ins)) if path in hashes]


def runs(unit: dict[str, str], redactor: Redactor) -> Fields:
    """What its first command needs. A folder that may be missing is shown with a `!`."""
    found = re.match(r"\{ path=(.*?) ; argv\[\]=(.*?) ; ignore_errors=no", unit.get("ExecStart", ""))
    if not found or unit.get("RootDirectory") or unit.get("RootImage"):
        return {}
    arguments = found[2].removeprefix(found[1]).split() if found[2].startswith(found[1]) else []
    return code.runs([found[1], *arguments], unit.get("WorkingDirectory"), redactor)


def last_run(unit: dict[str, str]) -> Fields:
    """Of a service that a timer starts."""
    if unit.get("ActiveState") == "failed":
        return {LAST_RUN: FAILED}
    has_run = (
        unit.get("ActiveState") == "inactive" and unit.get("ExecMainStartTimestampMonotonic", "0") != "0"
    )
    return {LAST_RUN: OK} if has_run else {}


def exists(unit: dict[str, str]) -> bool:
    """systemd shows any name that it is asked for; a unit may also outlive its file."""
    return unit.get("LoadState") != "not-found" or unit.get("ActiveState") == "active"


def enablement(unit: dict[str, str]) -> str:
    return "masked" if unit.get("LoadState") == "masked" else unit.get("UnitFileState") or "none"


def has_generated_name(unit: dict[str, str]) -> bool:
    return unit.get("Transient") == "yes" and bool(_GENERATED_NAME.fullmatch(unit["Id"]))


def is_one_shot(unit: dict[str, str]) -> bool:
    return unit.get("Type") == "oneshot" and unit.get("RemainAfterExit") != "yes"
