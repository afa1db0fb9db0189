"""The workflow of `wrap`: the same snapshots and verdict as a phase's, around a command of the user's.

This one only looks. In batches it is a run: see command_runs.py.
"""

import shutil
from collections.abc import Mapping
from dataclasses import replace

from fleetdeploy.deploy.attached import run_attached
from fleetdeploy.deploy.checks import FleetChecker, PhaseChecks
from fleetdeploy.deploy.command_runs import CommandRequest, names_agents, wrap_in_batches
from fleetdeploy.deploy.history import Recording
from fleetdeploy.deploy.keeping import keep_snapshot
from fleetdeploy.deploy.leftovers import EarlierWraps
from fleetdeploy.deploy.login import NewLogin
from fleetdeploy.deploy.session import Hook
from fleetdeploy.deploy.states import RunState, StateMachine
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import InputError, Problem
from fleetdeploy.frozen import mutable
from fleetdeploy.model.declared import Acting, Declared
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.results.result import AgentResult, Report
from fleetdeploy.signals import SIGNALS
from fleetdeploy.snapshot.fleet import Agent, Fleet, once_settled
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.store import Store
from fleetdeploy.text import counted


@mutable
class _Wrapped:
    agent: Agent
    result: AgentResult
    declared: Declared
    checks: PhaseChecks
    before: AgentState | None = None
    login: NewLogin | None = None


def wrap_command(workspace: Workspace, request: CommandRequest, before_unlock: Hook) -> Report:
    agents, command = workspace.agents, request.command
    if not shutil.which(command[0]):
        hint = "for a pipeline or a script, write: fleetdeploy wrap -- sh -c '...'"
        raise InputError(Problem("there is no such command", workspace.redactor.mask(command[0]), hint))
    if request.batches or request.on_failure != "stop" or any(map(names_agents, command)):
        return wrap_in_batches(workspace, request, before_unlock)
    (rules, mistakes), subject = request.rules(), request.subject(workspace.redactor)
    workspace.check_offline(agents)
    report = Report("wrap", subject, fail_on=request.fail_on, variables=workspace.masked_variables)
    with workspace.progress() as progress, workspace.connected(agents, progress) as fleet:
        entries = [entry for entry in fleet.view.inventory.checks if entry.runs_during("phase")]
        wrapped = {}
        for name, agent in fleet.agents.items():
            view, result = fleet.agent_view(agent, mistakes), AgentResult(name, agent.home)
            declared = replace(view.declared(rules), run=Acting(True))
            wrapped[name] = _Wrapped(agent, result, declared, PhaseChecks(view.checks(entries)))
            report.agents.append(result)
        mistakes.raise_if_any()
        _run(fleet, workspace.store, report, wrapped, request)
        workspace.fetch_patches(fleet, [report])
    return report


def _run(
    fleet: Fleet, store: Store, report: Report, wrapped: Mapping[str, _Wrapped], request: CommandRequest
) -> None:
    agents = list(fleet.agents.values())
    earlier = None if request.allow_leftovers else EarlierWraps(store, report)
    recording = Recording(store, report)
    checker = FleetChecker(fleet, agents, (each.checks.everything for each in wrapped.values()))

    def preflight(state: AgentState) -> None:
        each, agent = wrapped[state.name], fleet.agents[state.name]
        each.result.checks = each.checks.before(checker, agent, state)
        each.before = agent.snapshot() if each.checks.may_change_the_agent else state
        recording.add("before", each.before)
        each.result.notes += keep_snapshot(agent, each.before)
        if not (request.no_login_check or agent.unreachable):
            each.login = NewLogin(fleet, agent)
            each.login.learn_rights()
        agent.connection.end_shell()

    def judge_agent(after: AgentState) -> None:
        each = wrapped[after.name]
        agent, result, login = each.agent, each.result, each.login
        assert each.before
        after = once_settled(agent, each.before, after, fleet.cancel)
        judge(each.before, after, each.declared).report_to(result, agent.redactor)
        recording.add("after", after)
        result.checks += each.checks.after(checker, agent, after, result.checks)
        if login and not login.is_moot:
            if why := login.why_not_tried:
                result.notes.append(why)
            elif (failure := login.failure()) and not fleet.cancel.is_set() and login.is_connected():
                result.checks.append(login.failed_check(failure))
        if earlier:
            earlier.add_leftovers(agent, after, each.declared, result)

    fleet.progress.stage(f"taking a snapshot of {counted(len(agents), 'agent')}")
    checker.read()
    fleet.snapshot(agents, preflight)
    recording.commit("before")
    fleet.progress.stage(f"running {report.subject}")
    for result in report.agents:
        StateMachine(result).move(RunState.WRAPPED)
        result.add_unknown("no snapshot was taken after the command")  # until one is
    with report.noting_interruption():
        report.command_status = run_attached(request.command, stdout_is_taken=request.stdout_is_taken)
    with report.noting_interruption():
        fleet.progress.stage("taking the second snapshot")
        checker.read(left_out=fleet.view.inventory.agents.keys() - wrapped.keys())
        fleet.snapshot(agents, judge_agent)
    with report.noting_interruption(), SIGNALS.held():
        recording.commit("after")
        recording.finish()
