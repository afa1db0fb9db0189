"""Services, timers, sockets and paths of systemd's system and user managers."""

import re
from contextlib import suppress
from typing import Any

from fleetdeploy import shell
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import read_config
from fleetdeploy.kinds.service import systemctl
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import ON_DEMAND, Manager, Question, Records
from fleetdeploy.model.declared import Rule
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame

# Logins, connections and `systemd-run` make these, and they go again by themselves.
# A connection's instance is a count and then its two addresses, or its peer's process and user.
_PASSING = regex(
    r"(?:user|user-runtime-dir|systemd-coredump)@[^.].*|.*@\d+-(?:.*:\d+|\d+(?:[-_]\d+)+|unknown)\.service"
)
_FOR_A_TEMPLATE = "@fleetdeploy-template."  # the instance by which `fd_units` asks for one


def is_newly_recorded(key: str) -> bool:
    """A template, or an instance such as `postgresql@15-main`. Snapshots of edition 1 have neither."""
    return bool(re.search(r"@(?:$|\.\w+$|\d+-)", key))


class Systemd(Manager):
    functions = systemctl.FUNCTIONS + shell.source("kinds/service/managers/systemd.sh")
    switches = ("**/systemd/*/*.wants/{}", "**/systemd/*/*.requires/{}")

    def key(self, name: str) -> str:
        return systemctl.unit_key(name)

    def keeps(self, key: str, question: Question) -> bool:
        """A name may be an alias, which only `parse` can tell."""
        return True

    def full_name(self, name: str) -> str:
        return systemctl.unit_name(name)

    def side_effects(self, verb: str, key: str) -> list[Rule]:
        """A timer may be watched as a job too."""
        if not (key.endswith(".timer") and verb in ("start", "stop", "restart")):
            return super().side_effects(verb, key)
        to = {"enabled": ("disabled" if verb == "stop" else "enabled",)}
        return [Rule("cron", ("changed",), key, self.name, to, reason=f"{verb} {key}")]

    def arguments(self, question: Question) -> list[str]:
        types = "|".join(systemctl.UNIT_TYPES) if question.everything else ""
        return [types, *map(systemctl.unit_name, question.names)]

    def parse(self, frame: Frame, question: Question) -> Records:
        named = set(map(systemctl.unit_name, question.names))
        units, hashes = systemctl.read_listing(frame)
        contents, records = replies.named(replies.parts(frame), "file "), {}
        for unit in units:
            is_named = bool(named.intersection([unit["Id"], *unit.get("Names", "").split()]))
            name = unit["Id"].replace(_FOR_A_TEMPLATE, "@.")
            is_passing = _PASSING.fullmatch(name) or systemctl.has_generated_name(unit)
            if systemctl.exists(unit) and (is_named or (question.everything and not is_passing)):
                files = systemctl.files_of(unit, hashes)
                text = " ".join(hashes[path] for path in files)
                records[systemctl.unit_key(name)] = {
                    "enabled": systemctl.enablement(unit),
                    **replies.definition(text, _settings(files, hashes, contents), question.redactor),
                    **replies.read_from(files, question.home),
                    **(_state(unit, is_named) if name == unit["Id"] else _of_a_template(unit)),
                }
                if records[key := systemctl.unit_key(name)]["active"] == "active":
                    records[key] |= systemctl.runs(unit, question.redactor)
        return records


def _settings(files: list[str], hashes: dict[str, str], contents: dict[str, bytes]) -> dict[str, Any]:
    """A local file counts by its keys, and a package's or an unreadable one as a whole."""
    settings: dict[str, Any] = {path: hashes[path] for path in files if path not in contents}
    with suppress(FormatError):
        settings |= read_config(b"\n".join(contents[path] for path in files if path in contents), "unit")
    return settings


def _of_a_template(unit: dict[str, str]) -> dict[str, Any]:
    """Its instances have the state."""
    return {"active": ON_DEMAND, "enabled": "masked" if unit.get("LoadState") == "masked" else "template"}


def _runs_on_demand(unit: dict[str, str]) -> bool:
    """Whether something other than a person starts and stops it."""
    triggers = unit.get("TriggeredBy", "")
    wakes = triggers or unit.get("BusName") or unit.get("StopWhenUnneeded") == "yes"
    return bool(wakes) and not unit.get("UnitFileState", "").startswith("enabled")


def _state(unit: dict[str, str], is_named: bool) -> dict[str, Any]:
    state = unit.get("ActiveState", "")
    if systemctl.is_one_shot(unit) or (_runs_on_demand(unit) and not is_named):
        if ".timer" in unit.get("TriggeredBy", ""):
            return {"active": ON_DEMAND, **systemctl.last_run(unit)}
        return {"active": "failed" if state == "failed" else ON_DEMAND}
    fields: dict[str, Any] = {"active": "active" if state in ("reloading", "refreshing") else state}
    if unit["Id"].endswith(".service"):
        restarts = unit.get("NRestarts", "")
        fields["restarts"] = int(restarts) if restarts.isdecimal() else 0
        # Before systemd 232 a run has no id.
        run = unit.get("InvocationID", "")[:12] or unit.get("ExecMainStartTimestampMonotonic", "")
        fields["invocation"] = run if fields["active"] == "active" else ""
        fields[replies.PIDS] = [unit.get("MainPID")]
    return fields
