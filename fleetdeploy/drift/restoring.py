"""The workflow of `restore`. It makes a phase of what differs, and rolls that out like any other."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace

from fleetdeploy.deploy.plan import plan
from fleetdeploy.deploy.rollout import Rollout
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import AgentWork, Choice, agent_work, arrange, only_protected, split_protected
from fleetdeploy.drift.baselines import Baselines
from fleetdeploy.drift.restore_steps import RestoreSteps, Selection
from fleetdeploy.drift.watching import Watcher, update_baselines
from fleetdeploy.errors import HostStateError, InputError, Problem
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.entries import RunOptions
from fleetdeploy.inventory.entries import StepEntry
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.inventory.schema import PhaseOptions
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.registry import KINDS
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState
from fleetdeploy.results.result import RESTORE, AgentResult, Report
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.base import Action, Sources, Step
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.store import new_id

Wanted = Callable[[Agent, AgentState], AgentState]  # from the agent as it is now


@frozen
class RestoreRequest:
    patterns: tuple[str, ...]
    kind: str | None
    source: str | None
    to: str | None
    apply: bool
    sudo: bool = False


class _RestoreStep(Step):
    """It is in no inventory, and comes with its action."""

    @property
    def subject(self) -> str:
        return ""

    def prepare(self, sources: Sources) -> Action:
        raise NotImplementedError


def restore(workspace: Workspace, request: RestoreRequest) -> Report:
    store, inventory = workspace.store, workspace.view.inventory
    names, protected = split_protected(workspace, [agent.name for agent in workspace.agents])
    if not names:
        raise InputError(only_protected("restore", protected))
    snapshot = store.load(store.find(request.to), names) if request.to else None
    known = snapshot.agents if snapshot else Baselines(store, inventory.path)
    if not any(name in known for name in names):
        hint = (
            "check --limit"
            if snapshot
            else "set one with `fleetdeploy baseline`, or name a snapshot with --to"
        )
        raise InputError(
            Problem(
                f"these agents {'are not in that snapshot' if snapshot else 'have no baseline'}", hint=hint
            )
        )
    agents = [inventory.agents[name] for name in names]
    workspace.check_offline(agents)
    name = RESTORE + (workspace.redactor.mask(snapshot.label) if snapshot else "baseline")
    # A gap must not stop it: what it mends may be the very cause.
    phase = Phase(
        (), PhaseOptions.model_construct(name=name, steps=[], allow_unknown=list(KINDS)), [], [], []
    )
    blank = Report("restore" if request.apply else "plan", name, planned="restore")
    with (
        workspace.progress() as progress,
        workspace.connected(agents, progress, stores=request.apply) as fleet,
    ):
        session = Session(fleet, store, "restore", update_baselines)
        if not request.apply:
            session.read_ledgers()
        with session.locked(list(fleet.agents.values())) if request.apply else contextlib.nullcontext():
            selection = Selection(request.patterns, request.kind, request.source, request.sudo)
            wanted = _in_snapshot(snapshot.agents) if snapshot else Watcher(session).baseline_of
            return _run(session, Choice(phase, names, protected), blank, selection, wanted)


def _in_snapshot(states: Mapping[str, AgentState]) -> Wanted:
    def wanted(agent: Agent, now: AgentState) -> AgentState:
        state = states.get(agent.name)
        if state is None or state.is_hidden(WHOLE_AGENT, ""):
            raise HostStateError("that snapshot didn't see it; leave it out with --limit")
        if state.key_id != now.key_id:
            raise HostStateError("that snapshot was taken under another digest key; use that key")
        return state

    return wanted


def _run(session: Session, choice: Choice, blank: Report, selection: Selection, wanted: Wanted) -> Report:
    fleet, run, is_real = session.fleet, new_id(), blank.command == "restore"
    mistakes, matched = fleet.view.inventory.mistakes(), set[str]()
    works = {
        name: agent_work(fleet.view, agent, choice.phase, mistakes, fleet.fetch)
        for name, agent in fleet.agents.items()
    }
    mistakes.raise_if_any()

    def look(agent: Agent) -> None:
        fleet.progress.working(agent.name, "taking a snapshot")
        try:
            now = agent.snapshot()
            if now.is_hidden(WHOLE_AGENT, ""):
                raise HostStateError(now.unknown[0].reason)
            steps = RestoreSteps(session, agent, run, then := wanted(agent, now), now, selection)
            if not is_real:
                steps.expect_the_best()
            works[agent.name] = _with_steps(works[agent.name], steps, "root" if selection.sudo else None)
            if steps.changes or steps.unmet or steps.unknown or selection.names_a_record_of(then):
                matched.add(agent.name)
        except (HostStateError, StoreError) as error:
            works[agent.name].result.add_unknown(agent.redactor.mask(str(error)))
            matched.add(agent.name)
        fleet.progress.finished(agent.name)

    fleet.progress.stage("finding what differs")
    fleet.for_each(list(fleet.agents.values()), look)
    if not matched:
        what = f"nothing that is watched matches `{' '.join(selection.patterns)}`"
        raise InputError(Problem(what, hint="run `fleetdeploy drift`, and give a key as it prints it"))
    due = [work for work in works.values() if work.steps]
    idle = [work.result for work in works.values() if not work.steps and (work.unmet or work.result.unknown)]
    for work in (work for work in works.values() if not (work.steps and is_real)):
        work.refuse_unmet()
    if not due:
        notes = [] if idle else [f"nothing that matches differs from {blank.subject.removeprefix(RESTORE)}"]
        notes += dict.fromkeys(note for work in works.values() for note in work.result.notes if not idle)
        protected = [AgentResult(name, protected=True) for name in choice.protected]
        return replace(blank, agents=idle + protected, notes=notes)
    # To replace what an agent owns is just what was asked for.
    phase = arrange(
        choice,
        due,
        replace(blank, run=run if is_real else None),
        RunOptions([], overwrite=["/"], allow_older=True),
    )
    phase.report.agents += idle
    phase.report.notes.clear()  # each agent has steps of its own, so the canary can't try them all
    if not is_real:
        return plan(session, [phase])[0]
    session.remember_secrets()
    session.reports.append(phase.report)
    with phase.report.noting_interruption():
        Rollout(session, phase).run()
    return phase.report


def _with_steps(work: AgentWork, steps: RestoreSteps, sudo: str | None) -> AgentWork:
    entry = StepEntry((), "restore", {}, {}, [], None)
    ready = [
        ReadyStep(f"step {number}", label, entry, _RestoreStep.model_construct(sudo=sudo), action)
        for number, (label, action) in enumerate(steps.actions, 1)
    ]
    work.result.notes, work.result.unknown = steps.notes, [] if ready else steps.unknown
    return replace(work, steps=ready, declared=replace(work.declared, expect=steps.rules), unmet=steps.unmet)
