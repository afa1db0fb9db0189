"""What a new run does about one that was cut short: it never repeats or builds on a command in doubt."""

from fleetdeploy.deploy.runner import not_run
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.report.headline import run_name
from fleetdeploy.results.result import NEVER_RESUMED, Refusal


def objections(session: Session, work: AgentWork, own: str | None) -> list[Refusal]:
    """To starting the run `own` on the agent. Raises HostStateError."""
    folder, found = session.folders[work.agent.name], list[Refusal]()
    # Its guard says whether it is still needed.
    guarded = {not_run(work.agent, ready).label for ready in work.all_steps if not ready.step.always_acts}
    for run in _cut_short(session, work, own):
        journal, is_undoing = RunJournal(folder, run.id), run.state == "rolling back"
        for name, step in journal.unended_commands.items():
            # To roll a run back is the user's word on its own steps, but not on an `undo`.
            if name not in (journal.steps if is_undoing else ()) and (
                is_undoing or step.label not in guarded
            ):
                what = f"{'the rollback of ' * is_undoing}run {run.id} of {run_name(run.phase)}"
                reason = f"{what} was cut short in `{step.label}`, which may be half done"
                found.append(Refusal("record", work.agent.redactor.mask(reason), ways_on=_ways(session, run)))
    return found


def replacing(session: Session, work: AgentWork, own: str | None) -> list[str]:
    """Notes on the runs whose place `own` takes."""
    return [
        f"this takes the place of the unfinished run {run.id} of {run_name(run.phase)}, and undoes none of it"
        for run in _cut_short(session, work, own)
        if run.state == "started"
    ]


def _cut_short(session: Session, work: AgentWork, own: str | None) -> list[Run]:
    ledger = session.folders[work.agent.name].ledger
    return [
        run
        for run in ledger.runs.values()
        if run.id != own
        and (run.state == "started" or (run.state == "rolling back" and run == ledger.latest()))
    ]


def _ways(session: Session, run: Run) -> tuple[tuple[str, str], ...]:
    rollback, deciding = f"fleetdeploy rollback {run.id} --apply", "--decide done    (or again)"
    if run.state == "rolling back":
        return (("look, then:", f"{rollback} {deciding}"),)
    resume = f"fleetdeploy resume {run.id}"
    apply = "--apply" if session.is_own(run.owner) else "--apply --take-over"
    others = ("or undo it:", rollback), ("or leave it:", f"{resume} --abandon {apply}")
    if run.phase.startswith(NEVER_RESUMED):
        return ("undo it:", rollback), others[1]
    return ("look, then:", f"{resume} {apply} {deciding}"), *others
