"""What phases would do: the real steps, with every write left out."""

from collections.abc import Sequence

from fleetdeploy.deploy import unfinished
from fleetdeploy.deploy.first_backup import foresee
from fleetdeploy.deploy.guards import edits_during, refusals
from fleetdeploy.deploy.runner import OnceOnly, StepContext, StepRunner
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.states import RunState
from fleetdeploy.deploy.work import AgentWork, PhaseWork
from fleetdeploy.errors import HostStateError
from fleetdeploy.hoststate.journal import RunJournal, first_snapshot
from fleetdeploy.hoststate.restarts import PendingRestarts
from fleetdeploy.model.declared import Effect
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.results.result import Report
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.steps.target import DryRunState
from fleetdeploy.text import age


def plan(session: Session, phases: Sequence[PhaseWork]) -> list[Report]:
    """The ledgers must have been read. A report that names a run plans what is left of that one."""
    fleet, once = session.fleet, {each.phase.name: OnceOnly() for each in phases}

    def plan_for(agent: Agent) -> None:
        fleet.progress.working(agent.name, "taking a snapshot")
        state, dry_run_state = agent.snapshot(), DryRunState()
        for number, phase in enumerate(phase for phase in phases if agent.name in phase.agents):
            work = phase.agents[agent.name]
            try:
                journal = _preflight(session, phase, work, state)
                if not (number or journal):  # a later phase finds the unfinished run replaced
                    doubts = unfinished.objections(session, work, phase.report.run)
                    work.result.refusals += doubts
                    work.result.notes += (
                        [] if doubts else unfinished.replacing(session, work, phase.report.run)
                    )
                if not phase.blocking(state.unknown):
                    dry_run(session, work, state, dry_run_state, once[phase.phase.name], journal)
            except HostStateError as error:
                work.result.add_unknown(str(error))
        fleet.progress.finished(agent.name)

    fleet.progress.stage("planning")
    names = {name for phase in phases for name in phase.agents}
    fleet.for_each([agent for name, agent in fleet.agents.items() if name in names], plan_for)
    return [phase.report for phase in phases]


def _preflight(session: Session, phase: PhaseWork, work: AgentWork, state: AgentState) -> RunJournal | None:
    """Notes what would stand in the way. Returns the run's journal, if the run has touched the agent."""
    result, folder = work.result, session.folders[work.agent.name]
    run = folder.ledger.runs.get(phase.report.run or "")
    result.unknown, result.not_covered = list(state.unknown), list(state.not_covered)
    if folder.holder:
        result.notes.append(f"locked by {folder.holder.owner.by}, {age(folder.holder.age)} ago")
    unsettled = folder.ledger.unsettled(phase.phase.name)
    if unsettled and not (run or phase.options.allow_leftovers or phase.phase.is_a_restore):
        result.notes.append(f"run {unsettled[0].id} was never undone, so its undeclared changes still count")
    if phase.blocking(state.unknown):
        return None
    if not (run and run.has_touched):
        result.refusals += refusals(session, work, state, phase.options)
        foresee(folder, work, state)
        return None
    journal = RunJournal(folder, run.id)
    if RunState.of(run) is RunState.RESUMED:
        before, _ = first_snapshot(journal, work.agent.name)
        result.refusals = edits_during(journal, work, before, phase.options)
    return journal


def dry_run(
    session: Session,
    work: AgentWork,
    state: AgentState,
    dry_run_state: DryRunState,
    once: OnceOnly,
    journal: RunJournal | None = None,
) -> list[Effect]:
    """Fills in the work's result, and returns what its steps would promise."""
    restarts = PendingRestarts(session.folders[work.agent.name], work.agent.watch, dry_run_state)
    restarts.track(work.phase.name, work.triggers, work.agent.redactor.key)
    context = StepContext(state, restarts, journal, once=once, dry_run_state=dry_run_state)
    runner = StepRunner(session.fleet, work.agent, context)
    runner.run(work.steps, work.result.steps)
    runner.run(work.after_success, work.result.after_success)
    return runner.effects
