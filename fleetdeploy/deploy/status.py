"""The workflow of `status`: where each phase stands. It changes nothing, and takes no lock."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import cache

from fleetdeploy.deploy.plan import dry_run
from fleetdeploy.deploy.runner import OnceOnly
from fleetdeploy.deploy.session import Session, open_session
from fleetdeploy.deploy.work import AgentWork, Rendered, agent_work
from fleetdeploy.diff.verdict import broken_promises, case_of
from fleetdeploy.errors import HostStateError
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.hoststate.ledger import Ledger
from fleetdeploy.hoststate.restarts import PendingRestarts, phase_owing
from fleetdeploy.inventory.views import AgentView, FleetView
from fleetdeploy.masking import MASK
from fleetdeploy.model.declared import Declared, Effect
from fleetdeploy.model.snapshot import WHOLE_AGENT, Fields, Gap
from fleetdeploy.render.lookups import NOT_HERE
from fleetdeploy.results.result import NEVER_RESUMED, AgentResult, Refusal
from fleetdeploy.results.status import FleetStatus, Lock, PhaseOnAgent, Stage
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.target import DryRunState
from fleetdeploy.text import joined

GIVEN_UP = "was given up halfway, and can't be resumed"
ViewWith = Callable[[tuple[str, ...]], FleetView]  # the inventory under a run's --var values


def fleet_status(workspace: Workspace) -> FleetStatus:
    @cache
    def view_with(assignments: tuple[str, ...]) -> FleetView:
        return workspace.assuming(assignments).view

    with open_session(workspace, renders=True) as session:
        return _read_status(session, view_with)


def _read_status(session: Session, view_with: ViewWith) -> FleetStatus:
    fleet, result = session.fleet, FleetStatus()
    statuses: dict[tuple[str, str], PhaseOnAgent] = {}
    applied: dict[str, list[tuple[Run, AgentWork]]] = {name: [] for name in fleet.agents}
    for phase in fleet.view.inventory.phases.values():
        meant = fleet.view.chosen(phase.options.agents)
        for agent in (each for each in fleet.agents.values() if each.name in meant):
            run = telling_run(session.folders[agent.name].ledger, phase.name)
            status = _by_the_ledger(session.folders[agent.name], agent, phase.name, run)
            if run and status.state == "done":
                status, work = _by_the_plan(status, run, agent, view_with)
                applied[agent.name] += [(run, work)] if work else []
            statuses[phase.name, agent.name] = status

    def compare(agent: Agent, folder: AgentFolder) -> None:
        fleet.progress.working(agent.name, "comparing it with what was applied")
        for key, status in statuses.items():
            run = folder.ledger.runs.get(status.run or "") if status.agent == agent.name else None
            if run and run.state == "started":
                journal = RunJournal(folder, run.id)
                statuses[key] = replace(status, detail=_how_far(journal))
                # After a kill the lock stays, and the command may still end well.
                result.is_undecided |= bool(journal.unended_commands) and not folder.holder
        order = list(folder.ledger.runs)
        works = [work for _, work in sorted(applied[agent.name], key=lambda each: order.index(each[0].id))]
        for phase, what in _undone(session, agent, works, result).items():
            if (status := statuses[phase, agent.name]).state == "done":
                statuses[phase, agent.name] = replace(status, state="changed", detail=what)
        _add_what_is_owed(result, agent, folder, fleet.view.inventory.phases)
        fleet.progress.finished(agent.name)

    session.with_folders(list(fleet.agents.values()), compare)
    result.phases = list(statuses.values())
    result.pending_restarts.sort()
    result.commands_owed.sort()
    for name, agent in fleet.agents.items():
        folder = session.folders[name]
        if agent.unreachable:
            result.unknown.append(Gap(name, WHOLE_AGENT, agent.redactor.mask(agent.unreachable)))
        if held := folder.holder:
            owner = held.owner
            result.locks.append(Lock(name, owner.by, owner.doing, held.age, session.is_own(owner)))
        owners = [each.owner for each in (folder.holder, folder.ledger.open_run) if each]
        result.needs_take_over |= not all(map(session.is_own, owners))
        result.is_unfinished |= bool(owners)
        result.can_resume &= not ((run := folder.ledger.open_run) and run.phase.startswith(NEVER_RESUMED))
    return result


def _add_what_is_owed(result: FleetStatus, agent: Agent, folder: AgentFolder, phases: Container[str]) -> None:
    for name in filter(PendingRestarts(folder, agent.watch).is_pending, folder.ledger.pending_restarts):
        if not (phase := phase_owing(name)):
            result.pending_restarts.append((agent.name, name))
        elif phase in phases:
            result.commands_owed.append((agent.name, phase))


def lapses(session: Session, phases: Rendered, skipped: set[tuple[str, str]]) -> list[AgentResult]:
    """The agents on which the work of a phase that --all skips has been undone, or can't be looked at."""
    names = {name for _, name in skipped}
    results = {name: AgentResult(name) for name in session.fleet.agents if name in names}

    def compare(agent: Agent, _: AgentFolder) -> None:
        own = (work for works in phases for work in works if work.agent is agent)
        works = [replace(work, result=AgentResult(agent.name)) for work in own]
        for phase, what in _undone(session, agent, works, FleetStatus()).items():
            if (phase, agent.name) in skipped:
                reason = f"phase {phase} was applied, but these are {what}"
                results[agent.name].refusals.append(Refusal("edited", reason))

    agents = [session.fleet.agents[name] for name in results]
    session.with_folders(agents, compare)
    for agent in agents:
        if agent.unreachable:
            results[agent.name].add_unknown(agent.redactor.mask(agent.unreachable))
    return list(results.values())


def telling_run(ledger: Ledger, phase: str) -> Run | None:
    """Undoing a run doesn't mend the failure of the one before it."""
    unsettled = ledger.unsettled(phase)
    return unsettled[-1] if unsettled else ledger.latest(phase)


def _by_the_ledger(folder: AgentFolder, agent: Agent, phase: str, run: Run | None) -> PhaseOnAgent:
    if agent.unreachable:
        return PhaseOnAgent(phase, agent.name, "unknown")
    waiting, detail = folder.ledger.open_run, ""
    if waiting and (waiting.phase, waiting.state) == (phase, "waiting"):
        detail = f"waiting in run {waiting.id}"
    if run is None:
        return PhaseOnAgent(phase, agent.name, "untouched", detail)
    earlier = folder.ledger.in_force(phase)
    stages: dict[str, tuple[Stage, str]] = {
        "started": ("in flight", ""),
        "abandoned": ("failed", f"it {GIVEN_UP}"),
        "rolling back": ("in flight", "rolling back")
        if folder.holder
        else ("failed", "the agent undid it by itself; `rollback` finishes and proves that")
        if run.has_reverted
        else ("failed", "partly rolled back"),
        "rolled back": ("failed", f"rolled back, except for {joined(list(run.not_restored), 4)}")
        if run.not_restored
        else ("rolled back", detail or (f"the earlier run {earlier.id} is in force" if earlier else "")),
        "done": ("changed", f"the earlier run {run.undercut_by} was rolled back after it")
        if run.undercut_by
        else ("done", detail),
    }
    return PhaseOnAgent(phase, agent.name, *stages.get(run.state, ("failed", detail)), run.id, run.owner.by)


def _by_the_plan(
    status: PhaseOnAgent, run: Run, agent: Agent, view_with: ViewWith
) -> tuple[PhaseOnAgent, AgentWork | None]:
    """And the phase as it was applied, if it can be rendered so."""
    view = view_with(tuple(f"{name}={value}" for name, value in run.variables.items() if MASK not in value))
    phase, mistakes = view.inventory.phases[run.phase], view.inventory.mistakes()
    work = agent_work(view, agent, phase, mistakes)
    changed = replace(status, state="changed", detail="its steps or templates have changed")
    if any(mistakes.found()) or run.variables.keys() - view.inventory.extra_variables:
        if any(MASK in value for value in run.variables.values()):
            return replace(status, detail="not compared with its steps: give its secret --var again"), None
        return changed, None
    AgentView(view, agent.entry, agent.home, mistakes, NOT_HERE).steps(phase.steps + phase.after_success, "")
    if any(mistakes.found()):
        detail = "not compared with its steps, as they take a lookup; see its plan"
        return replace(status, detail=detail), None
    return status if work.has_steps_of(run) else changed, work


def _how_far(journal: RunJournal) -> str:
    for name, step in reversed(journal.begun.items()):
        return f"{'after' if journal.outcome(name) else 'in'} {name} ({step.label})"
    return "before its first step"


def _undone(
    session: Session, agent: Agent, works: Sequence[AgentWork], result: FleetStatus
) -> dict[str, str]:
    """By phase, what its steps left that no longer holds. Where two phases differ, the later one counts."""
    if not works:
        return {}
    state, ledger = agent.snapshot(), session.folders[agent.name].ledger
    if state.is_hidden(WHOLE_AGENT, ""):
        raise HostStateError(state.unknown[0].reason)
    result.unknown += state.unknown
    effects: list[Effect] = []
    undone: dict[str, list[str]] = {}
    for work in works:
        promised = dry_run(session, work, state, DryRunState(is_review=True), OnceOnly())
        effects += [_lasting(effect, work.phase.name) for effect in promised]
        for step in work.result.all_steps:
            if step.status == "unknown":
                raise HostStateError(step.detail)
            if step.status == "failed":
                undone.setdefault(work.phase.name, []).append(step.label)
    by_key = {(effect.kind, effect.key): effect.step for effect in effects}
    wanted: dict[tuple[str, str], Fields] = {}
    for effect in effects:
        earlier = wanted.get((effect.kind, effect.key), {})
        wanted[effect.kind, effect.key] = {} if effect.want is None else {**earlier, **effect.want}
    for broken in broken_promises(case_of(state, state, Declared(tuple(effects)))):
        if isinstance(broken, Gap):
            continue
        # A later `run` step may have been declared to edit it.
        entry = f"{agent.redactor.key_id}:{broken.record.get('digest')}"
        want, now = wanted.get((broken.kind, broken.key), {}), broken.after or {}
        differs = next((name for name, value in want.items() if now.get(name) != value), None)
        is_as_left = differs in ("digest", "size") and ledger.managed.get(broken.key) == entry
        if not is_as_left and (broken.kind, broken.key) in by_key:
            undone.setdefault(by_key[broken.kind, broken.key], []).append(broken.key)
    return {phase: f"no longer as it left them: {joined(keys, 4)}" for phase, keys in undone.items()}


def _lasting(effect: Effect, phase: str) -> Effect:
    want = effect.want and {name: value for name, value in effect.want.items() if name != "restarts"}
    return replace(effect, step=phase, want=want, must_change=frozenset())
