"""`service`: starts, stops, restarts, reloads, enables or disables a systemd unit."""

import posixpath
import re
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from fleetdeploy import shell
from fleetdeploy.collectors import systemd
from fleetdeploy.formats.options import Line
from fleetdeploy.model.change import ChangeType
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.result import Edit
from fleetdeploy.model.watch import SERVICE_MANAGERS, Named
from fleetdeploy.steps.base import Action, Option, Sources, Step
from fleetdeploy.steps.target import StepFailedError, Target

_SECONDS_FOR_A_SLOW_UNIT = 300
_ANSIBLE_STATES = {"started": "start", "stopped": "stop", "restarted": "restart", "reloaded": "reload"}
_ANSIBLE_SCOPES = {"user": "systemd-user", "system": "systemd"}

Verb = Literal["start", "stop", "restart", "reload", "enable", "disable"]


def _unit(name: str) -> str:
    if not re.fullmatch(r"[\w:.\\@-]+", name):
        raise ValueError("this is not the name of one unit")
    return name


class Service(Step):
    ALIASES = {"state": "action", "scope": "manager"}

    name: Annotated[Line, AfterValidator(_unit)]
    action: Annotated[Verb, BeforeValidator(lambda word: _ANSIBLE_STATES.get(str(word), word))] | None = None
    enabled: bool | None = None
    manager: (
        Annotated[
            Literal["systemd", "systemd-user"],
            BeforeValidator(lambda word: _ANSIBLE_SCOPES.get(str(word), word)),
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if self.action is None and self.enabled is None:
            raise ValueError("give an `action` (start, stop, restart, reload, enable, disable) or `enabled`")
        return self

    @classmethod
    def names(cls, option: Option, sources: Sources) -> Named:
        return Named(services=(_unit(option("name") or ""),))

    @property
    def subject(self) -> str:
        return " ".join([*self._verbs, self.name])

    @property
    def _verbs(self) -> list[Verb]:
        enabling: list[Verb] = [] if self.enabled is None else ["enable" if self.enabled else "disable"]
        return enabling + ([self.action] if self.action else [])

    def prepare(self, sources: Sources) -> Action:
        return self

    def apply(self, target: Target) -> None:
        found = self._find(target)
        if found is None:
            if not set(self._verbs) <= {"stop", "disable"}:
                target.edits.append(Edit("service", "changed", self.name, ", ".join(self._verbs)))
            return
        manager, unit = found
        key = systemd.unit_key(unit["Id"])
        for verb in self._verbs:
            target.effects.append(
                replace(_effect(verb, manager, unit), may_be_gone=verb in ("stop", "disable"))
            )
            if verb in ("enable", "disable"):
                _declare_links(target, unit["Id"], verb)
            if _is_needed(verb, unit):
                # A unit file that an earlier step wrote counts only after a reload.
                call = f"fd_systemctl {manager} {verb} -- {shell.quote(unit['Id'])}"
                is_stale = unit.get("NeedDaemonReload") == "yes"
                reload = f"fd_systemctl {manager} daemon-reload && " if is_stale else ""
                script = f"{systemd.FUNCTIONS}fd_change() {{ {reload}{call}; }}"
                target.change(script, f"{verb} {key}", wait=_SECONDS_FOR_A_SLOW_UNIT)
                target.edits.append(Edit("service", "changed", key, verb))

    def _find(self, target: Target) -> tuple[str, dict[str, str]] | None:
        """The manager that has the unit. None if it is retired already, or in a plan that installs it."""
        managers = (self.manager,) if self.manager else SERVICE_MANAGERS
        name = shell.quote(systemd.unit_name(self.name))
        frames = target.look(
            systemd.FUNCTIONS + "".join(f"fd_frame {each} fd_show {each} {name}\n" for each in managers)
        )
        found = {
            manager: unit
            for manager in managers
            for unit in systemd.parse_units(frames[manager].text)
            if systemd.exists(unit)
        }
        watched = {
            manager: unit for manager, unit in found.items() if manager in (target.watch.services or ())
        }
        choices = watched or found
        if len(choices) > 1:
            raise StepFailedError(
                f"both managers have `{self.name}`; add `manager: systemd` or `manager: systemd-user`"
            )
        if choices:
            return next(iter(choices.items()))
        if self.name in target.watch.processes:
            raise StepFailedError(
                f"`{self.name}` is a bare process with no manager; control it with a `run` step"
            )
        if all(frames[manager].status for manager in managers):
            raise StepFailedError(f"no service manager answers: {frames[managers[-1]].failure}")
        if any(self.name.partition("@")[0] in path for path in target.pretended.contents):
            return None
        removed = {posixpath.basename(path) for path in target.watch.named.trees}
        if set(self._verbs) <= {"stop", "disable"} and systemd.unit_name(self.name) in removed:
            return None
        raise StepFailedError(f"there is no unit `{self.name}`")


def _is_needed(verb: Verb, unit: dict[str, str]) -> bool:
    active, enabled = unit.get("ActiveState"), unit.get("UnitFileState", "")
    return {
        "start": active != "active",
        "stop": active not in ("inactive", "failed"),
        "enable": enabled != "enabled",
        "disable": enabled.startswith("enabled"),
    }.get(verb, True)


def _effect(verb: Verb, manager: str, unit: dict[str, str]) -> Effect:
    key, needed = systemd.unit_key(unit["Id"]), _is_needed(verb, unit)
    if verb in ("enable", "disable"):
        return Effect("service", manager, key, {"enabled": f"{verb}d"} if needed else {})
    if systemd.is_one_shot(unit):
        return Effect("service", manager, key, {} if verb == "stop" else {"active": systemd.ON_DEMAND})
    if not needed or verb == "reload":
        return Effect(
            "service", manager, key, {"active": unit["ActiveState"] if verb == "stop" else "active"}
        )
    invocation = frozenset({"invocation"} if unit["Id"].endswith(".service") else ())
    if verb == "stop":
        return Effect(
            "service", manager, key, {"active": "inactive"}, may_change=invocation, may_become={"restarts": 0}
        )
    # Starting by hand zeroes the count of restarts, so any other count is a crash since.
    want: dict[str, object] = {"active": "active"} | ({"restarts": 0} if invocation else {})
    must_change = invocation if verb == "restart" else frozenset()
    return Effect("service", manager, key, want, may_change=invocation, must_change=must_change)


def _declare_links(target: Target, unit_id: str, verb: Verb) -> None:
    """Enabling a unit is a link in a `.wants` folder, which may be among the watched files."""
    changes: tuple[ChangeType] = ("added",) if verb == "enable" else ("removed",)
    for folder in ("*.wants", "*.requires"):
        pattern = f"**/systemd/*/{folder}/{escape_path(unit_id)}"
        target.side_effects.append(Rule("file", changes, pattern, reason=f"{verb} {unit_id}"))
