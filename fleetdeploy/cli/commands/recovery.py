"""`resume` and `rollback`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleetdeploy.capture.fleet import Member
from fleetdeploy.cli import upkeep
from fleetdeploy.cli.invocation import Invocation
from fleetdeploy.deploy import recorded as records
from fleetdeploy.deploy import resume as resuming
from fleetdeploy.deploy.guards import Overrides
from fleetdeploy.deploy.plan import plan
from fleetdeploy.deploy.recorded import Recorded
from fleetdeploy.deploy.rollback import Rollback
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import Choice, arrange, render
from fleetdeploy.errors import Exit, InputError, Interrupted, LockedError, Problem
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.records.keeper import Decision
from fleetdeploy.text import joined


@dataclass(frozen=True)
class Request:
    run: str | None
    apply: bool
    take_over: bool
    decide: Sequence[str]


@contextlib.contextmanager
def surveyed(invocation: Invocation, *, stores: bool, renders: bool = False) -> Iterator[Session]:
    """Every agent's lock and ledger. Rendering waits, as it may need a recorded run's --var and keys."""
    agents = invocation.view.limited(invocation.limit)
    invocation.check_offline(agents if renders else [])
    with (
        invocation.progress() as progress,
        invocation.connected(agents, progress, stores=stores, renders=renders) as fleet,
    ):
        session = Session(fleet, invocation.store, invocation.command)
        session.survey()
        yield session


def resume(invocation: Invocation, request: Request, *, abandon: bool) -> Exit:
    decisions = _decisions(invocation, request.decide)
    with surveyed(invocation, stores=request.apply) as session:
        found = records.named_run(session, request.run) if request.run else records.open_run(session)
        if found is None or abandon or not any(run.is_open for run in found.by_agent.values()):
            report = _release(invocation, session, request, found)
        else:
            report = _go_on(invocation, session, request, found, decisions)
    return upkeep.finish_run(invocation, [report])


def rollback(invocation: Invocation, request: Request, overwrite: Sequence[str]) -> Exit:
    decisions = _decisions(invocation, request.decide)
    with surveyed(invocation, stores=request.apply) as session:
        found = records.named_run(session, request.run) if request.run else records.last_run(session)
        resuming.demand_same_machine(session, found)
        names, protected = _reach(invocation, session, found)
        _adopt(invocation, session, found, names, needs_secrets=False)
        with _holding(session, found, names, request):
            undoing = Rollback(
                session, found.run.id, found.run.phase, overwrite, decisions, is_plan=not request.apply
            )
            session.reports.append(undoing.report)
            members, leaves_others = _to_roll_back(session, found, names)
            try:
                undoing.apply(members, leaves_others=leaves_others)
            except Interrupted:
                undoing.report.interrupted = True
            undoing.report.agents += [AgentResult(name, protected=True) for name in protected]
            if not members:
                undoing.report.notes.append(f"run {found.run.id} touched none of these agents")
            _close(session, found, names)
            undoing.finish()
    return upkeep.finish_run(invocation, [undoing.report])


def _go_on(
    invocation: Invocation,
    session: Session,
    request: Request,
    found: Recorded,
    decisions: dict[str, Decision],
) -> Report:
    resuming.demand_same_machine(session, found)
    _demand_permission(session, found, request)
    names, protected = _reach(invocation, session, found)
    invocation = _adopt(invocation, session, found, names, needs_secrets=True)
    inventory = invocation.view.inventory
    if found.run.phase not in inventory.all_phases:
        raise resuming.plan_changed(found, "this inventory has no such phase")
    if gone := [name for name in found.agents if name not in inventory.agents and not invocation.limit]:
        raise resuming.plan_changed(found, f"this inventory lacks {joined(gone)}")
    choice = Choice(inventory.all_phases[found.run.phase], names, protected)
    blank = Report("resume" if request.apply else "plan", "", run=found.run.id, planned="resume")
    blank.lint, blank.variables = found.roster.lint, found.run.variables
    phase = arrange(choice, render(session.fleet, [choice])[0], blank, found.roster.batches)
    resuming.demand_same_plan(found, phase)
    if not request.apply:
        return plan(session, [phase], Overrides(found.roster.overwrite, found.roster.allow_older))[0]
    with _holding(session, found, names, request):
        resuming.resume(session, found, phase, decisions)
    return phase.report


def _release(invocation: Invocation, session: Session, request: Request, found: Recorded | None) -> Report:
    """There is no run to go on with, or the user gives it up. Its locks may remain."""
    report = Report("resume" if request.apply else "plan", "", planned="resume")
    is_open = found is not None and any(run.is_open for run in found.by_agent.values())
    names = (
        _reach(invocation, session, found)[0]
        if found
        else [name for name, each in session.folders.items() if each.holder]
    )
    if found and is_open:
        _demand_permission(session, found, request)
        verb = "is" if request.apply else "would be"
        report.notes.append(
            f"run {found.run.id} of phase {found.run.phase} {verb} given up, and nothing is undone"
        )
    else:
        report.notes.append("no run is unfinished")
    if locked := [name for name in names if session.folders[name].holder]:
        report.notes.append(
            f"{'released' if request.apply else 'would release'} the lock on {joined(locked)}"
        )
    if halfway := [
        name
        for name, each in session.folders.items()
        if (run := each.ledger.latest()) and run.state == "rolling back"
    ]:
        report.notes.append(
            f"a rollback is not complete on {joined(halfway)}; run `fleetdeploy rollback --apply`"
        )
    with _holding(session, found, names if is_open else locked, request):
        session.reports.append(report)
        if found:
            _close(session, found, names)
    for member in session.fleet.members.values():
        if member.unreachable and (found is None or member.name in names):
            report.agents.append(
                AgentResult(member.name, unknown=[Gap(member.name, WHOLE_AGENT, member.unreachable)])
            )
    return report


def _demand_permission(session: Session, found: Recorded, request: Request) -> None:
    owners = {run.owner for run in found.by_agent.values() if run.is_open}
    if not request.apply or request.take_over or any(map(session.is_own, owners)):
        return
    if locked := [session.fleet.members[name] for name in found.by_agent if session.folders[name].holder]:
        raise session.refusal(locked)
    what = f"{found.run.owner.by} started it, from another machine or folder"
    raise LockedError(Problem(what, f"run {found.run.id}", "to finish it here, add --take-over"))


def _reach(invocation: Invocation, session: Session, found: Recorded) -> tuple[list[str], list[str]]:
    """The run's agents that --limit leaves, and those of them that are protected from this command."""
    members = [session.fleet.members[name] for name in found.agents if name in session.fleet.members]
    protected = [each.name for each in members if invocation.view.is_held_back(each.agent, invocation.limit)]
    if members and len(protected) == len(members):
        what = f"it reaches only protected agents ({joined(protected)})"
        raise InputError(
            Problem(what, f"run {found.run.id}", "name them or their protected group with --limit")
        )
    return [each.name for each in members if each.name not in protected], protected


def _adopt(
    invocation: Invocation, session: Session, found: Recorded, names: list[str], *, needs_secrets: bool
) -> Invocation:
    """Renders the agents with the run's own variables and digest keys."""
    invocation = invocation.assuming(records.variables_of(found, session, needs_secrets=needs_secrets))
    fleet = session.fleet
    invocation.check_offline([fleet.members[name].agent for name in names])
    fleet.view = invocation.view
    fleet.render([fleet.members[name] for name in names], found.keys)
    return invocation


@contextlib.contextmanager
def _holding(session: Session, found: Recorded | None, names: list[str], request: Request) -> Iterator[None]:
    """The dead controller may have locked more agents than this run has, for its other phases."""
    if not request.apply:
        yield
        return
    sessions = records.takeable(session, names, take_over=request.take_over)
    names = list(dict.fromkeys([*names, *records.held_by(session, sessions)]))
    holders = {name: held.owner.session for name in names if (held := session.folders[name].holder)}
    if refused := [session.fleet.members[name] for name, holder in holders.items() if holder not in sessions]:
        raise session.refusal(refused)
    with session.locked([session.fleet.members[name] for name in names], sessions):
        resuming.close_others(session, names, found.run.id if found else None)
        yield
        upkeep.advance_baselines(session)


def _to_roll_back(session: Session, found: Recorded, names: list[str]) -> tuple[list[Member], bool]:
    """And whether the run stays in force anywhere else."""
    members = [session.fleet.members[name] for name in names]
    runs = {name: each.ledger.runs.get(found.run.id) for name, each in session.folders.items()}
    touched = {name for name, run in runs.items() if run and run.has_touched}
    in_force = {name for name, run in runs.items() if run and run.has_touched and run.state != "rolled back"}
    unseen = {name for name in found.agents if name not in runs or session.fleet.members[name].unreachable}
    chosen = [member for member in members if member.unreachable or member.name in touched]
    return chosen, bool(unseen or in_force - {*names})


def _close(session: Session, found: Recorded, names: list[str]) -> None:
    for folder in (session.folders[name] for name in names):
        if folder.is_ours and found.run.id in folder.ledger.runs:
            folder.ledger.close(found.run.id)


def _decisions(invocation: Invocation, written: Sequence[str]) -> dict[str, Decision]:
    decisions: dict[str, Decision] = {}
    for text in written:
        agents, _, word = text.rpartition("=")
        if word not in ("done", "again"):
            raise InputError(
                Problem(f"`{text}` is no decision", "--decide", "write done, again or AGENT=done")
            )
        decision: Decision = "done" if word == "done" else "again"
        decisions |= {agent.name: decision for agent in invocation.view.limited([agents] if agents else [])}
    return decisions
