"""The tasks that undo a run on one agent: `undo` commands, files and services, in order."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import field, replace

from fleetdeploy.deploy.reloads import readers_of
from fleetdeploy.deploy.work import agent_work
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.copies import strongest
from fleetdeploy.hoststate.entries import BegunStep
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.hoststate.step_journal import undo_digest
from fleetdeploy.inventory.entries import StepEntry
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.kinds.host.kind import has_rebooted
from fleetdeploy.kinds.service.managers.base import Verb
from fleetdeploy.kinds.service.managers.registry import MANAGERS
from fleetdeploy.model import paths
from fleetdeploy.model.footprint import REBOOT, Undo
from fleetdeploy.model.snapshot import CRONTAB, AgentState, Fields, of_kind
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.steps.base import Action
from fleetdeploy.steps.run import RunStep
from fleetdeploy.steps.service import ReloadUnits, ServiceStep

_RUNNING = ("active", "activating")


@frozen
class UndoTask:
    name: str
    label: str
    action: Action
    key: str = ""  # what the journal knows it by
    once: bool = False
    sudo: str | None = None  # None leaves it to the agent


@mutable
class Undos:
    """The commands that undo a run's `run` steps."""

    by_step: dict[str, UndoTask] = field(default_factory=dict)
    last: list[UndoTask] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


def undos_in_inventory(
    fleet: Fleet, agent: Agent, phase: Phase, steps: Mapping[str, BegunStep], notes: list[str]
) -> dict[str, Undo]:
    """By digest. Only an `undo` that is due, and that holds a lookup, is worth making it."""

    def if_missing(entries: list[StepEntry], numbered_as: str) -> list[StepEntry]:
        return [
            replace(entry, options={**entry.options, "command": ":"}, title=None)
            for number, entry in enumerate(entries, 1)
            if f"{numbered_as} {number}" in missing and "undo" in entry.options
        ]

    offline = agent_work(fleet.view, agent, phase, fleet.view.inventory.mistakes())
    undos = {undo_digest(each.undo, agent.redactor): each.undo for each in offline.footprints if each.undo}
    missing = {
        name
        for name, step in steps.items()
        if step.has_acted and step.undo and not step.undo.whole and step.undo.digest not in undos
    }
    mistakes = fleet.view.inventory.mistakes()
    due = if_missing(phase.steps, "step") + if_missing(phase.after_success, "after_success")
    for ready in fleet.agent_view(agent, mistakes).steps(due, "step"):
        agent.redactor = agent.redactor.knowing(ready.step.secret_values)
        if undo := ready.action.footprint(agent.home).undo:
            undos[undo_digest(undo, agent.redactor)] = undo
    notes += [agent.redactor.mask(what) for _, _, what in mistakes.found()]
    return undos


def undos_of(
    steps: Mapping[str, BegunStep],
    ran: Collection[str],
    in_inventory: Mapping[str, Undo],
    home: str,
    *,
    leaves_others: bool,
    is_of_a_phase: bool = True,
) -> Undos:
    """`ran` are the steps whose commands the agent did start, and `in_inventory` is by digest.

    What an agent recorded may run on that agent, and never here.
    """
    undos = Undos()
    for name, step in steps.items():
        if not (step.is_command and step.has_acted):
            continue
        brief = textwrap.shorten(step.label.replace(f"{home}/", "~/"), 70, placeholder=" ...")
        about, saved = f"{name} ({brief})", step.undo
        recorded = saved.whole if saved and saved.whole and not saved.whole.local else None
        undo = in_inventory.get(saved.digest, recorded) if saved else None
        if REBOOT in step.verbs:
            undos.notes.append(
                f"{name} rebooted it, and a rollback doesn't: what the boot loaded stays loaded"
            )
        elif not is_of_a_phase:
            undos.notes.append(f"what {about} did outside `watch` stays")
        elif saved is None:
            undos.notes.append(f"{about} has no `undo`, so what it did outside `watch` and `backup` stays")
        elif undo and not undo.local and name not in ran:
            continue
        elif saved.once and leaves_others:
            note = f"{about} ran once for all agents, so its `undo` waits until all are rolled back"
            undos.notes.append(note)
        elif undo is None:
            hint = "use the run's commit, --var and secrets"
            undos.missing.append(f"the `undo` of {about} is not in this inventory; {hint}")
        else:
            run = RunStep.model_construct(
                command=undo.command, env=dict(undo.env), timeout=undo.timeout, local=undo.local
            )
            task = UndoTask(f"undo {name}", f"run {undo.command}", run, key=f"undo {name}", sudo=undo.sudo)
            if saved.last:
                undos.last.append(task)
            else:
                undos.by_step[name] = task
    return undos


def in_reverse(
    steps: Mapping[str, BegunStep],
    undos: Undos,
    to_restore: set[str],
    crontab: str,
    unlisted: Container[str] = (),
) -> Iterator[UndoTask | set[str]]:
    """Undo commands, and between them the paths to put back.

    A path goes back where the first step wrote it, so each `undo` finds the files as its step left them.
    What only a command changed goes back at the first command that has no `undo`. If `backup` doesn't
    list it either, it goes back last, as an `undo` that was written for it must still find it.
    """
    names = list(steps)
    without_undo = (name for name in names if steps[name].is_command and name not in undos.by_step)
    otherwise = next(map(names.index, without_undo), -1)
    exact: dict[str, int] = {}
    cleared: dict[str, int] = {}
    for index, step in reversed(list(enumerate(steps.values()))):
        cleared |= dict.fromkeys(step.cleared, index)
        for path in [*step.wrote, *step.cleared]:
            exact |= dict.fromkeys([path, *paths.ancestors(path)], index)
        exact |= {crontab: index} if step.crontabs else {}

    def position(path: str) -> int:
        folders = paths.ancestors(path) if path != CRONTAB else []
        above = [cleared[each] for each in folders if each in cleared]
        return min(
            [*above, *([exact[path]] if path in exact else [])], default=-1 if path in unlisted else otherwise
        )

    positions = {path: position(path) for path in to_restore}
    due: set[str] = set()
    for index in range(len(names) - 1, -2, -1):
        if index >= 0 and names[index] in undos.by_step:
            yield from [due] if due else []
            due = set()
            yield undos.by_step[names[index]]
        due |= {path for path, at in positions.items() if at == index}
    yield from [due] if due else []


class ServiceStates:
    """What a rollback does to services, to leave them as the run found them."""

    def __init__(self, before: AgentState, now: AgentState, journal: RunJournal, *, has_files: bool) -> None:
        """`has_files` says that the run wrote files, or that some go back."""
        self._before, self._now, verdict = before, now, journal.final_verdict
        # The services that the run was to restart if files changed, each with its `sudo`.
        restarts = (journal.log.get("tied", dict[str, str]) or {}) if has_files else {}
        reloads = journal.log.get("tied reloads", list[str]) or []  # those for which it was a reload
        acted = [step for step in journal.steps.values() if step.has_acted]
        self._controlled: dict[tuple[str, str], str] = {}
        self._verbs: dict[tuple[str, str], set[str]] = defaultdict(set)
        for step in acted:
            for effect in of_kind("service", step.effects):
                self._controlled[effect.source, effect.key] = step.sudo
                self._verbs[effect.source, effect.key] |= set(step.verbs or ["restart"])
        self._sudo = strongest(step.sudo for step in acted) or None
        # The run never got to these. But one that has started since has read its files, and so may one that a
        # later run reloaded, which leaves no trace.
        for section in before.sections_of("service"):
            for name, sudo in restarts.items():
                source, key = section.source, name.removesuffix(".service")
                is_anew = _runs_anew(_record(before, source, key), _record(now, source, key))
                if key in section.records and (is_anew or name in reloads):
                    self._controlled[source, key] = sudo
                    self._verbs[source, key].add("reload" if name in reloads else "restart")
        changes = of_kind("service", verdict.changes if verdict else ())
        self._left = {(each.source, each.key): each.after or {} for each in changes if not each.tolerated}
        touched = self._controlled.keys() | self._left.keys()
        if verdict is None and any(step.is_command for step in acted):
            touched |= {
                (section.source, key)
                for section in (*before.sections_of("service"), *now.sections_of("service"))
                for key in section.records
                if _record(before, section.source, key) != _record(now, section.source, key)
            }
        self._is_judged = verdict is not None
        # After the run's own reboot, that a service runs anew tells nothing of what the run did to it.
        self._has_rebooted = any(REBOOT in step.verbs for step in acted) or (
            any(each.is_event for each in verdict.changes) if verdict else has_rebooted(before, now)
        )
        self._touched = sorted(
            (source, key)
            for source, key in touched
            if source in MANAGERS and all(("service", source) in state.sections for state in (before, now))
        )

    def stopping(self) -> Iterator[UndoTask]:
        """Before the files go back, while a new service still has its definition."""
        for source, key, was, now in self._records():
            if now.get("active") in _RUNNING and was.get("active") in (None, "inactive", "failed"):
                yield self._task(source, key, "stop")
            is_newly_enabled = now.get("enabled") == "enabled" != was.get("enabled")
            if is_newly_enabled and "disable" in MANAGERS[source].verbs:
                yield self._task(source, key, "disable")

    def starting(self, restored: Collection[str], *, may_restart: bool) -> Iterator[UndoTask]:
        for reload, _ in ReloadUnits.after(restored, self._now):
            yield UndoTask("service", f"reload {reload.manager}", reload, sudo=self._sudo)
        for source, key, was, now in self._records():
            is_newly_disabled = was.get("enabled") == "enabled" != now.get("enabled")
            if is_newly_disabled and "enable" in MANAGERS[source].verbs:
                yield self._task(source, key, "enable")
            left = self._left.get((source, key), was if self._is_judged else {})
            if was.get("active") != "active":
                continue
            if now.get("active", "inactive") == "inactive":
                if left.get("active") != "active":  # or someone has stopped it since, on purpose
                    yield self._task(source, key, "start")
            elif now["active"] != "active":
                yield self._task(source, key, "restart")
            elif may_restart and (verb := self._to_reread(source, key, was, left or now)):
                yield self._task(source, key, verb)

    def reloading(
        self, restored: Collection[str], done: Collection[str], notes: list[str]
    ) -> Iterator[UndoTask]:
        """For a command that has no `undo` to do it. `done` are the labels of the other tasks."""
        for source, key, can_reload in readers_of(restored, self._now):
            if {f"{verb} {key}" for verb in ("start", "stop", "restart", "reload")}.isdisjoint(done):
                yield from [self._task(source, key, "reload")] if can_reload else ()
                notes += [] if can_reload else [f"{key} may still hold the config that went; restart it"]

    def _task(self, manager: str, name: str, verb: Verb) -> UndoTask:
        step = ServiceStep.model_construct(name=name, action=verb, manager=manager)
        sudo = self._controlled.get((manager, name), self._sudo)
        return UndoTask("service", f"{verb} {name}", step, sudo=sudo)

    def _to_reread(self, source: str, key: str, was: Fields, left: Fields) -> Verb | None:
        """What makes a running service let go of the files that the run wrote: the same that gave it them."""
        verbs, is_anew = self._verbs[source, key], was.get("invocation") != left.get("invocation")
        if verbs & {"restart", "stop", "start"}:
            return "restart"
        if "reload" in verbs and (MANAGERS[source].reload_restarts or not is_anew):
            return "reload"
        return "restart" if is_anew and (verbs or not self._has_rebooted) else None

    def _records(self) -> Iterator[tuple[str, str, Fields, Fields]]:
        for source, key in self._touched:
            yield source, key, _record(self._before, source, key), _record(self._now, source, key)


def _runs_anew(was: Fields, now: Fields) -> bool:
    is_active = was.get("active") == now.get("active") == "active"
    return is_active and was.get("invocation") != now.get("invocation")


def _record(state: AgentState, source: str, key: str) -> Fields:
    return next(iter(state.lines_at("service", source, key)), {})
