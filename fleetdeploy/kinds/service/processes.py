"""Services that have no manager, found by their command line."""

import re
from collections.abc import Mapping

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.kinds.service.managers.base import PAUSED
from fleetdeploy.model.patterns import text_matches
from fleetdeploy.model.snapshot import Fields, Section
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame, Frames

KIND = "service"
SOURCE = "processes"

_CONTAINER_PARENT = regex(r"(?:\S*/)?(?:conmon|containerd-shim\S*) ")

FUNCTION = shell.source("kinds/service/processes.sh")


@frozen
class _Process:
    parent: str
    command: str


def script(scan: Scan) -> str:
    return f"{FUNCTION}fd_inline {SOURCE} fd_processes\n" if scan.watch.processes else ""


def parse(scan: Scan, frames: Frames) -> None:
    try:
        found = running(frames[SOURCE], scan.watch.processes)
    except CannotLookError as error:
        scan.unknown(KIND, str(error), SOURCE)
        return
    stopped = set(re.findall(r"(?m)^ *(\d+) +\d+ +T", frames[SOURCE].text))
    records: dict[str, list[Fields]] = {
        name: [{"active": PAUSED if stopped & {*ids} else "active" if ids else "inactive", "count": len(ids)}]
        for name, ids in found.items()
    }
    scan.state.add(Section(KIND, SOURCE, records, only=tuple(sorted(records))))


def running(frame: Frame, patterns: Mapping[str, str]) -> dict[str, list[str]]:
    """The process ids of each service, from what `fd_processes` printed. Raises CannotLookError."""
    own_id, *lines = frame.text.split("\n")
    rows = (line.split(None, 3) for line in lines)
    table = {row[0]: _Process(row[1], row[3]) for row in rows if len(row) == 4 and not row[2].startswith("Z")}
    if frame.status or own_id not in table:
        raise CannotLookError(frame.failure if frame.status else "the process list is incomplete")
    table = _outside_containers(_without_ourselves(table, own_id))
    found = {}
    for name, pattern in patterns.items():
        matching = {pid for pid, process in table.items() if text_matches(f"*{pattern}*", process.command)}
        # A server's workers come and go; a second copy of the server is news.
        found[name] = [pid for pid in matching if table[pid].parent not in matching]
    return found


def _outside_containers(table: dict[str, _Process]) -> dict[str, _Process]:
    """A container's processes show on its host, and are not the host's services."""
    inside = {pid for pid, process in table.items() if _CONTAINER_PARENT.match(process.command)}
    while more := {pid for pid, process in table.items() if process.parent in inside} - inside:
        inside |= more
    return {pid: process for pid, process in table.items() if pid not in inside}


def _without_ourselves(table: dict[str, _Process], own_id: str) -> dict[str, _Process]:
    """On a local agent, `fleetdeploy wrap -- start doorbell.py` must not count as the doorbell."""
    ours, seen, pid = {own_id}, set(), own_id
    while pid in table and pid not in seen:
        seen.add(pid)
        if "fleetdeploy" in table[pid].command:
            ours.add(pid)
        pid = table[pid].parent
    return {pid: process for pid, process in table.items() if pid not in ours and process.parent != own_id}
