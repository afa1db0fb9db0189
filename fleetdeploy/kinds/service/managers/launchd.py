"""launchd's daemons and agents: those with a property list outside /System, and those that steps name."""

import re
from typing import Any

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.last_runs import FAILED, LAST_RUN, OK
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import Manager, Question, Records
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

_SCHEDULES = ("StartInterval", "StartCalendarInterval")
_TRIGGERS = (
    *_SCHEDULES, "WatchPaths", "QueueDirectories", "StartOnMount", "Sockets", "MachServices", "LaunchEvents",
)  # fmt: skip


@frozen
class _Plist:
    files: tuple[str, ...] = ()
    keys: dict[str, Any] | None = None
    text: str = ""


class Launchd(Manager):
    functions = f"fd_triggers='{' '.join(_TRIGGERS)}'" + shell.source("kinds/service/managers/launchd.sh")

    def parse(self, frame: Frame, question: Question) -> Records:
        found = replies.parts(frame)
        # The desktop session's comes first and wins, as it does for the controls.
        tables = from_bytes(found["jobs"]).split("\0")[:-1]
        loaded = {label: job for table in reversed(tables) for label, job in _loaded(table).items()}
        overrides = _overrides(from_bytes(found["disabled"]))
        starts = replies.Starts.read(found["starts"])
        plists = {name: _Plist() for name in question.names if name in loaded}
        for path, content in replies.named(found, "file ").items():
            label, plist = _plist(path, content)
            other = plists.get(label, _Plist())  # any of the files with one label may be the loaded one
            plists[label] = _Plist((*other.files, *plist.files), plist.keys, other.text + plist.text)
        records = {}
        for label, plist in plists.items():
            keys = plist.keys or {}
            is_off = overrides[label] in ("disabled", "true") if label in overrides else keys.get("Disabled")
            records[label] = {
                **_state(loaded.get(label), keys, starts),
                "enabled": "disabled" if is_off else "enabled",
                **replies.definition(plist.text, keys, question.redactor),
                **replies.read_from(plist.files, question.home),
            }
        return records


def _loaded(table: str) -> dict[str, tuple[str, str]]:
    """Each label's process id and last status. Apple promises no format, so any other is an error."""
    first, *rows, last = (line.strip() for line in table.strip().split("\n"))
    if (first, last) != ("services = {", "}"):
        raise ValueError("this is no table of services")
    return {label: (pid, status) for pid, status, label in (row.split(None, 2) for row in rows)}


def _overrides(table: str) -> dict[str, str]:
    if "disabled services =" not in table:
        raise ValueError("this is no table of disabled services")
    return dict(re.findall(r'"([^"\n]+)" => (\w+)', table))


def _plist(path: str, content: bytes) -> tuple[str, _Plist]:
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        keys = plistlib.loads(content)
        return str(keys["Label"]), _Plist((path,), keys, from_bytes(plistlib.dumps(keys)))
    except (ExpatError, ValueError, LookupError, TypeError):
        # Unreadable or damaged. By convention the file is named after its label.
        return path.rpartition("/")[2].removesuffix(".plist"), _Plist((path,), None, from_bytes(content))


def _last_run(pid: str, status: str, keys: dict[str, Any]) -> dict[str, str]:
    """A negative status is a signal, with which launchd itself ends idle jobs."""
    is_told = any(key in keys for key in _SCHEDULES) and pid in ("0", "-") and status.isdecimal()
    return {LAST_RUN: FAILED if int(status) else OK} if is_told else {}


def _state(job: tuple[str, str] | None, keys: dict[str, Any], starts: replies.Starts) -> dict[str, Any]:
    if keys.get("KeepAlive") is not True and any(key in keys for key in _TRIGGERS):
        # Like a timer of systemd's, it is active as long as it waits.
        return {"active": "active", **_last_run(*job, keys)} if job else {"active": "inactive"}
    pid, status = job or ("0", "-")
    if pid not in ("0", "-"):
        return {"active": "active", **starts.fields([str(int(pid))])}
    has_failed = re.fullmatch(r"-?[1-9]\d*", status) and status != "-15"
    return {"active": "failed" if has_failed else "inactive", "invocation": ""}
