"""Services, timers, sockets and paths of systemd's system and user managers."""

import re
from collections.abc import Iterator

from fleetdeploy import shell
from fleetdeploy.collectors.base import Look
from fleetdeploy.formats.frames import Frames
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import Fields, Section
from fleetdeploy.model.watch import SERVICE_MANAGERS

KIND = "service"
ON_DEMAND = "on demand"  # stands for both active and inactive

_PROPERTIES = (
    "Id,Names,LoadState,ActiveState,UnitFileState,NRestarts,InvocationID,Type,RemainAfterExit,Transient,"
    "TriggeredBy,BusName,StopWhenUnneeded,NeedDaemonReload,FragmentPath,DropInPaths"
)
_UNIT_TYPES = ("service", "timer", "socket", "path")

# Without PAM, a login has no XDG_RUNTIME_DIR. Timestamps stand in for a definition that we may not read.
FUNCTIONS = rf"""
fd_systemctl() {{
  fd_has systemctl || {{ echo 'there is no systemctl' >&2; return 1; }}
  if [ "$1" = systemd-user ]; then shift
    XDG_RUNTIME_DIR=${{XDG_RUNTIME_DIR:-/run/user/$(id -u)}} \
      systemctl --user --no-pager --no-ask-password "$@"
  else shift; systemctl --no-pager --no-ask-password "$@"; fi
}}
fd_show() {{ fd_manager=$1; shift; fd_systemctl "$fd_manager" show -p {_PROPERTIES} -- "$@"; }}
"""
_COLLECT = rf"""
fd_unit_names() {{
  fd_listed=$(fd_systemctl "$1" list-units --all --plain --full --no-legend) || return
  fd_files=$(fd_systemctl "$1" list-unit-files --full --no-legend) || return
  printf '%s\n' "$fd_listed" "$fd_files" |
    sed -nE 's/^[* ]*([^ ]*[^ @]\.({"|".join(_UNIT_TYPES)}))( .*)?$/\1/p' | sort -u
}}
fd_units() {{
  fd_manager=$1 fd_folder=$2 fd_all=$3; shift 3; set -f
  if [ -n "$fd_all" ]; then fd_names=$(fd_unit_names "$fd_manager") || return; set -- "$@" $fd_names; fi
  fd_shown=$(fd_show "$fd_manager" default.target "$@") || return
  printf '%s\n\0' "$fd_shown"
  set -- $(printf '%s\n' "$fd_shown" | sed -nE 's/^(FragmentPath|DropInPaths)=//p'); set +f
  for fd_file in "$@" "$fd_folder"/*.d/*.conf; do
    if [ -f "$fd_file" ] && [ -r "$fd_file" ]; then printf '%s\0' "$fd_file"
    elif [ -f "$fd_file" ]; then echo "$(stat -L -c %s.%Y "$fd_file")  $fd_file" >&5; fi
  done | xargs -0 -r $fd_sha
}} 5>&1
"""
_DROP_IN_FOLDERS = {
    "systemd": "/etc/systemd/system",
    "systemd-user": '"${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user"',
}

# Logins, connections and `systemd-run` make these, and they go again by themselves.
_PASSING = re.compile(r"(?:user|user-runtime-dir|systemd-coredump)@.*|.*@\d+-.*")
_GENERATED_NAME = re.compile(r"(?:run|app|dbus)-.*|.*[0-9a-f]{16}.*")


def unit_name(name: str) -> str:
    return name if name.endswith(tuple(f".{suffix}" for suffix in _UNIT_TYPES)) else f"{name}.service"


def unit_key(name: str) -> str:
    return name.removesuffix(".service")


def parse_units(text: str) -> Iterator[dict[str, str]]:
    for block in text.split("\n\n"):
        unit = dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
        if unit.get("Id", "").endswith(_UNIT_TYPES):
            yield unit


def _managers(look: Look) -> Iterator[tuple[str, bool]]:
    """Each manager to ask, and whether for all its units or only for those that steps name."""
    for manager in SERVICE_MANAGERS:
        wanted = look.watch.services is None or manager in look.watch.services
        if wanted or look.watch.named.services:
            yield manager, wanted


def script(look: Look) -> str:
    named = shell.words(map(unit_name, look.watch.named.services))
    calls = []
    for manager, wanted in _managers(look):
        which = "all" if wanted else "''"
        calls.append(f"fd_frame {manager} fd_units {manager} {_DROP_IN_FOLDERS[manager]} {which} {named}\n")
    return FUNCTIONS + _COLLECT + "".join(calls) if calls else ""


def parse(look: Look, frames: Frames) -> None:
    named = {unit_name(name) for name in look.watch.named.services}
    for manager, wanted in _managers(look):
        frame = frames[manager]
        shown, answered, sums = frame.text.partition("\0")
        if frame.status or not answered:
            # A manager that answered in part is there, whether or not the inventory names it.
            is_owed = answered or manager in (look.watch.services or ())
            (look.unknown if is_owed else look.not_covered)(KIND, f"no answer: {frame.failure}", manager)
            continue
        hashes = _hashes(sums)
        records = {}
        for unit in parse_units(shown):
            is_named = bool(named.intersection([unit["Id"], *unit.get("Names", "").split()]))
            if exists(unit) and (is_named or not _is_passing(unit)):
                records[unit_key(unit["Id"])] = [_fields(look, unit, hashes, is_named)]
        only = None if wanted else tuple(sorted({*map(unit_key, named), *records}))
        look.state.add(Section(KIND, manager, records, only=only))


def _hashes(sums: str) -> dict[str, str]:
    hashes = {}
    for line in sums.splitlines():
        fingerprint, _, path = line.partition("  ")
        hashes[path.replace("\\\\", "\\") if line.startswith("\\") else path] = fingerprint.lstrip("\\")
    return hashes


def exists(unit: dict[str, str]) -> bool:
    """systemd shows any name that it is asked for; a unit may also outlive its file."""
    return unit.get("LoadState") != "not-found" or unit.get("ActiveState") == "active"


def _is_passing(unit: dict[str, str]) -> bool:
    is_transient = unit.get("Transient") == "yes"
    return bool(_PASSING.fullmatch(unit["Id"]) or (is_transient and _GENERATED_NAME.fullmatch(unit["Id"])))


def is_one_shot(unit: dict[str, str]) -> bool:
    return unit.get("Type") == "oneshot" and unit.get("RemainAfterExit") != "yes"


def _runs_on_demand(unit: dict[str, str]) -> bool:
    """Whether something other than a person starts and stops it."""
    triggers = unit.get("TriggeredBy", "")
    wakes = triggers or unit.get("BusName") or unit.get("StopWhenUnneeded") == "yes"
    return bool(wakes) and not unit.get("UnitFileState", "").startswith("enabled")


def _fields(look: Look, unit: dict[str, str], hashes: dict[str, str], is_named: bool) -> Fields:
    # systemd learns of a new drop-in only at the next reload.
    drop_ins = {
        *unit.get("DropInPaths", "").split(),
        *(path for path in hashes if f"/{unit['Id']}.d/" in path),
    }
    files = [path for path in (unit.get("FragmentPath", ""), *sorted(drop_ins)) if path in hashes]
    fields: dict[str, object] = {
        "enabled": "masked" if unit.get("LoadState") == "masked" else unit.get("UnitFileState") or "none",
        "definition": look.redactor.digest(" ".join(hashes[path] for path in files)),
        "_files": [paths.key_of(path, look.home) for path in files],
    }
    state = unit.get("ActiveState", "")
    if is_one_shot(unit) or (_runs_on_demand(unit) and not is_named):
        # What a timer's job did at three in the morning is none of a deploy's doing.
        has_failed = state == "failed" and ".timer" not in unit.get("TriggeredBy", "")
        return fields | {"active": "failed" if has_failed else ON_DEMAND}
    fields["active"] = "active" if state in ("reloading", "refreshing") else state
    if unit["Id"].endswith(".service"):
        restarts = unit.get("NRestarts", "")
        fields["restarts"] = int(restarts) if restarts.isdecimal() else 0
        fields["invocation"] = unit.get("InvocationID", "")[:12] if fields["active"] == "active" else ""
    return fields
