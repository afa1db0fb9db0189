"""The workflow of `resume`: goes on with an interrupted run from what its agents recorded, or gives it up."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from fleetdeploy.deploy.agent_run import AgentRun
from fleetdeploy.deploy.plan import plan
from fleetdeploy.deploy.recovery import RecordedRun, RecoveryRequest, named_run, open_run, taking_locks
from fleetdeploy.deploy.rollout import Rollout
from fleetdeploy.deploy.runner import not_run
from fleetdeploy.deploy.session import Hook, Session, open_session
from fleetdeploy.deploy.status import GIVEN_UP, telling_run
from fleetdeploy.deploy.work import Choice, PhaseWork, arrange, render
from fleetdeploy.errors import InputError, LockedError, Problem
from fleetdeploy.hoststate.step_journal import UNDECIDED, Decision
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.report.headline import run_name
from fleetdeploy.results.result import NEVER_RESUMED, AgentResult, Report, StepResult
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.base import NOT_DUE
from fleetdeploy.text import joined


def resume_run(
    workspace: Workspace, request: RecoveryRequest, before_unlock: Hook, *, abandon: bool
) -> Report:
    decisions = request.decisions(workspace)
    with open_session(workspace, stores=request.apply, before_unlock=before_unlock) as session:
        found = named_run(session, request.run) if request.run else open_run(session)
        if found and not found.is_open:
            if other := open_run(session):
                hint = f"the unfinished run is {other.run.id}"
                raise InputError(Problem("it has ended", f"run {found.run.id}", hint))
            found = None
        if found is None or abandon:
            return _release(workspace, session, request, found)
        found.demand_same_machine(session)
        _demand_permission(session, found, request)
        phase = _same_phase(workspace, session, request, found)
        if not request.apply:
            phase.report.applying += "" if session.is_own(found.run.owner) else " --take-over"
            return plan(session, [phase])[0]
        with taking_locks(session, found, list(phase.agents), request):
            _go_on(session, phase, decisions)
        return phase.report


def _demand_permission(session: Session, found: RecordedRun, request: RecoveryRequest) -> None:
    owners = {run.owner for run in found.by_agent.values() if run.is_open}
    if not request.apply or request.take_over or any(map(session.is_own, owners)):
        return
    if locked := [session.fleet.agents[name] for name in found.by_agent if session.folders[name].holder]:
        raise session.refusal(locked)
    what = f"{found.run.owner.by} started it, from another machine or folder"
    raise LockedError(Problem(what, f"run {found.run.id}", "to finish it here, add --take-over"))


def _same_phase(
    workspace: Workspace, session: Session, request: RecoveryRequest, found: RecordedRun
) -> PhaseWork:
    """The phase rendered again. Raises InputError unless it is what the run began with."""
    run, (names, protected) = found.run, found.reach(workspace)
    found.render(workspace, session, names, needs_secrets=True)
    phases = session.fleet.view.inventory.all_phases
    if run.phase.startswith(NEVER_RESUMED):
        command = run.phase.partition(":")[0]
        hint = f"`rollback --apply`, or `resume --abandon --apply` and then `{command}` again"
        raise InputError(Problem(f"a run of `{command}` is not resumed", f"run {run.id}", hint))
    if run.phase not in phases:
        raise _plan_changed(found, "this inventory has no such phase")
    if gone := found.gone(workspace):
        raise _plan_changed(found, f"this inventory lacks {joined(gone)}")
    choice = Choice(phases[run.phase], names, protected)
    blank = Report("resume" if request.apply else "plan", "", run=run.id, planned="resume")
    blank.lint, blank.variables = found.options.lint, run.variables
    options = replace(found.options, overwrite=[*found.options.overwrite, *request.overwrite])
    phase = arrange(choice, render(session.fleet, [choice])[0], blank, options)
    if changed := [
        name
        for name, work in phase.agents.items()
        if name in found.by_agent and work.plan_digest(found.keys[name]) != found.by_agent[name].plan_digest
    ]:
        raise _plan_changed(found, f"its plan has changed for {joined(changed)}")
    return phase


def _plan_changed(found: RecordedRun, what: str) -> InputError:
    revision = found.run.revision
    source = f"commit {revision.commit[:10]}" if revision else "the inventory, templates and --var"
    hint = f"use {source} as they were, or `rollback --apply`, or `resume --abandon --apply`"
    return InputError(Problem(what, f"run {found.run.id} of phase {found.run.phase}", hint))


def _go_on(session: Session, phase: PhaseWork, decisions: Mapping[str, Decision]) -> None:
    session.reports.append(phase.report)
    session.remember_secrets()
    rollout = Rollout(session, phase, decisions)
    with phase.report.noting_interruption():
        rollout.each(rollout.agents, AgentRun.resume)
    if not phase.report.interrupted:
        _recall_once_steps(rollout, phase, decisions)
        rollout.run()
        phase.report.not_started = phase.options.following


def _recall_once_steps(rollout: Rollout, phase: PhaseWork, decisions: Mapping[str, Decision]) -> None:
    agents = rollout.agents
    asked = {agent.name for agent in agents if not agent.agent.unreachable}
    unseen = [name for batch in phase.options.batches for name in batch if name not in asked]
    steps = {ready.name: ready for agent in agents for ready in agent.work.all_steps if ready.once}
    for step, ready in steps.items():
        ran = [agent for agent in agents if agent.journal.progress(step)]
        ended = [
            (agent.name, outcome)
            for agent in [*ran, *agents]
            if (outcome := agent.journal.outcome(step))
            if outcome.detail != NOT_DUE and agent.name not in phase.options.refreshed
        ]
        if ended:
            rollout.once.outcomes[step] = ended[0]
        elif unseen and not ran and "again" not in decisions.values():
            blank, detail = not_run(agents[0].agent, ready), f"that agent was not asked, so {UNDECIDED}"
            doubt = replace(blank, status="unknown", detail=detail, is_undecided=True)
            done = StepResult(blank.name, blank.label, "changed")
            rollout.once.outcomes[step] = (unseen[0], done if "done" in decisions.values() else doubt)


def _given_up(session: Session) -> list[str]:
    """The runs that `status` tells of so."""
    names = defaultdict(list)
    for phase, (name, folder) in product(session.fleet.view.inventory.phases, session.folders.items()):
        if (run := telling_run(folder.ledger, phase)) and run.state == "abandoned":
            names[run.id, phase].append(name)
    return [
        f"on {joined(own)}, run {run} of phase {phase} {GIVEN_UP}: roll it back, or apply the phase again"
        for (run, phase), own in names.items()
    ]


def _release(
    workspace: Workspace, session: Session, request: RecoveryRequest, found: RecordedRun | None
) -> Report:
    """There is no run to go on with, or the user gives it up. Locks may remain."""
    report = Report("resume" if request.apply else "plan", "", planned="resume")
    folders, agents = session.folders, session.fleet.agents
    if found:
        _demand_permission(session, found, request)
        names, protected = found.reach(workspace)
        report.agents += [AgentResult(name, protected=True) for name in protected]
        run, verb = found.run, "is" if request.apply else "would be"
        report.notes.append(f"run {run.id} of {run_name(run.phase)} {verb} given up, and nothing is undone")
    else:
        names = [name for name, folder in folders.items() if folder.holder]
        where = " on the agents that answer" if any(each.unreachable for each in agents.values()) else ""
        given_up = _given_up(session)
        report.notes += [f"no run {'is left to resume' if given_up else 'is unfinished'}{where}", *given_up]
    locked = [name for name in names if folders[name].holder]
    with taking_locks(session, found, names, request):
        session.reports.append(report)
        if found:
            found.close(session, names)
    if freed := [name for name in locked if not (request.apply and folders[name].holder)]:
        report.notes.append(f"{'released' if request.apply else 'would release'} the lock on {joined(freed)}")
    report.would_release = not request.apply and bool(found or freed)
    for name in names if found else agents:
        reasons = [agents[name].unreachable] + [
            f"a rollback is not complete: fleetdeploy rollback {run.id} --apply"
            for run in folders[name].ledger.runs.values()
            if run.state == "rolling back" and (name in locked or run == folders[name].ledger.latest())
        ]
        if gaps := [Gap(name, WHOLE_AGENT, reason) for reason in reasons if reason]:
            report.agents = [each for each in report.agents if each.name != name]
            report.agents.append(AgentResult(name, unknown=gaps))
    return report
