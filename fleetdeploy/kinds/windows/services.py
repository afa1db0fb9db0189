"""Windows's services: whether each runs, and how it starts."""

from typing import Any

from fleetdeploy.errors import CannotLookError
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.kinds.service.managers.base import KIND, ON_DEMAND
from fleetdeploy.kinds.windows import WINDOWS, powershell
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

_STATES = {
    "Running": "active", "Stopped": "inactive", "StartPending": "activating",
    "ContinuePending": "activating", "StopPending": "deactivating", "PausePending": "deactivating",
}  # fmt: skip
_STARTS = {"Automatic": "enabled", "AutomaticDelayedStart": "enabled", "": "unknown"}
_PER_USER = 0xC0  # among the flags of its type. Each logon gives these a new suffix.
_SUFFIX = regex(r".+_[0-9a-f]{4,16}")
# Windows switches these between manual and automatic, or an update renames them.
_LEFT_OUT = regex(r"(?i)BITS|TrustedInstaller|wuauserv|UsoSvc|DoSvc|WaaSMedicSvc|GoogleUpdater.*|MpKsl.*")
# These start with Windows, and stop when they have nothing to do.
_STOP_WHEN_IDLE = regex(
    r"(?i)sppsvc|MapsBroker|RemoteRegistry|gpsvc|ShellHWDetection|WbioSrvc|CDPSvc|tiledatamodelsvc|AppXSvc"
    r"|edgeupdate|gupdate|clr_optimization_.*"
)


def collect(scan: Scan) -> None:
    if WINDOWS in (scan.watch.services or ()):
        powershell.add_section(scan, KIND, "services", lambda listed: _records(listed, scan))


def _records(listed: list[Any], scan: Scan) -> dict[str, Fields]:
    if not listed:
        raise CannotLookError("it lists none, and Windows always has some")
    return {scan.redactor.mask(each["name"]): _record(each) for each in listed if not _comes_and_goes(each)}


def _comes_and_goes(service: dict[str, Any]) -> bool:
    is_per_user = _SUFFIX.fullmatch(service["name"]) and (service["type"] or _PER_USER) & _PER_USER
    return bool(is_per_user or _LEFT_OUT.fullmatch(service["name"]))


def _record(service: dict[str, Any]) -> Fields:
    state, start = service["state"], service["start"]
    is_on_demand = start == "Manual" or service["triggered"] or _STOP_WHEN_IDLE.fullmatch(service["name"])
    return {
        "active": ON_DEMAND if is_on_demand else _STATES.get(state, state.lower()),
        "enabled": _STARTS.get(start, start.lower()),
    }
