"""The workflows of `phase` and of `check`, whose --apply runs a phase for each recovery.

Choose the agents, lint, connect, render, lock, and then hand each phase to `plan` or to a `Rollout`.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fleetdeploy.deploy.checks import check_agents
from fleetdeploy.deploy.plan import plan
from fleetdeploy.deploy.remaining import still_to_do
from fleetdeploy.deploy.rollout import Rollout
from fleetdeploy.deploy.session import Hook, Session
from fleetdeploy.deploy.status import lapses
from fleetdeploy.deploy.work import (
    AgentWork,
    Choice,
    PhaseWork,
    Rendered,
    arrange,
    choose,
    render,
    split_protected,
)
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import CannotLookError, HostStateError, InputError, LockedError, Problem, did_you_mean
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.entries import RunOptions
from fleetdeploy.hoststate.journal import RunJournal, first_snapshot
from fleetdeploy.inventory.entries import CheckEntry
from fleetdeploy.inventory.inventory import Inventory, Phase
from fleetdeploy.inventory.views import FleetView
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.lint.workflow import gate
from fleetdeploy.model import paths
from fleetdeploy.model.progress import Progress
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.results.result import AgentResult, Refusal, Report
from fleetdeploy.signals import SIGNALS
from fleetdeploy.snapshot.fleet import Agent, snapshot_again, watch_as_then
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.disk import StoreError
from fleetdeploy.text import joined

# The fields that identify a record that was added.
_MAIN_FIELDS = ("type", "mode", "digest", "target", "schedule", "command", "active", "versions")


@frozen
class PhaseRequest:
    apply: bool
    no_lint: bool = False
    every: bool = False  # --all
    overwrite: Sequence[str] = ()  # paths, as the user wrote them
    allow_older: bool = False
    allow_leftovers: bool = False


class _RejectedError(Exception):
    """By lint, which ends the connecting that goes on at the same time."""


def run_phases(
    workspace: Workspace, names: Sequence[str], request: PhaseRequest, before_unlock: Hook
) -> list[Report]:
    inventory = workspace.view.inventory
    with workspace.progress() as progress:
        choices = choose(workspace, _named_phases(inventory, names, request.every), progress)
        phases = [choice.phase for choice in choices]
        chosen = {name for choice in choices for name in choice.agents}
        agents = [agent for name, agent in inventory.agents.items() if name in chosen]
        workspace.check_offline(agents, phases)
        blank = _blank_report(workspace, phases, request)

        def lint() -> None:
            if not _passes_lint(workspace, phases, request, blank, progress) and request.apply:
                raise _RejectedError

        try:
            with workspace.connected(agents, progress, lint, stores=request.apply) as fleet:
                doing = "phase --all" if request.every else f"phase {blank.subject}"
                reports = _run(Session(fleet, workspace.store, doing, before_unlock), choices, blank, request)
                workspace.fetch_patches(fleet, reports)
                return reports
        except _RejectedError:
            return [replace(blank, agents=[AgentResult(agent.name) for agent in agents])]


def _run(session: Session, choices: Sequence[Choice], blank: Report, request: PhaseRequest) -> list[Report]:
    rendered = render(session.fleet, choices)
    if not request.apply:
        session.read_ledgers()
        remaining, unmended = still_to_do(session, rendered) if request.every else (rendered, {})
        reports = plan(session, _arrange(session, choices, remaining, blank, request))
        return reports + _of_finished_phases(session, rendered, remaining, unmended, blank)
    with session.locked(list({work.agent.name: work.agent for works in rendered for work in works}.values())):
        remaining, unmended = still_to_do(session, rendered) if request.every else (rendered, {})
        phases = _arrange(session, choices, remaining, blank, request)
        session.remember_secrets()
        if all(_roll_out(session, phase, request) for phase in phases) and request.every:
            with session.reports[-1].noting_interruption() if phases else contextlib.nullcontext():
                if phases:
                    session.reports[-1].all_phases = _diff_of_all(session)
                session.reports += _of_finished_phases(session, rendered, remaining, unmended, blank)
    return session.reports


def _roll_out(session: Session, phase: PhaseWork, request: PhaseRequest) -> bool:
    """Whether the next phase may follow."""
    report, may_go_on = phase.report, False
    session.reports.append(report)
    try:
        with report.noting_interruption():
            may_go_on = Rollout(session, phase, is_one_of_all=request.every).run()
    except StoreError as error:
        # Exit 2 says that nothing was touched, and an earlier phase's report must not be lost.
        if len(session.reports) == 1:
            raise
        report.agents[0].add_unknown(f"the run can't be recorded: {error}")
    if SIGNALS.is_pending and phase.options.following:
        report.interrupted, may_go_on = True, False
    report.not_started = [] if may_go_on else phase.options.following
    return may_go_on


def _named_phases(inventory: Inventory, names: Sequence[str], every: bool) -> list[Phase]:
    if not inventory.phases:
        raise InputError(Problem("there are no phases", inventory.shown_path, "add one under `phases`"))
    if every == bool(names):
        hint = did_you_mean("", inventory.phases, listed=50)
        raise InputError(Problem("name phases, or give --all", hint=hint))
    return [inventory.phase(name) for name in dict.fromkeys(names or inventory.phases)]


def _blank_report(workspace: Workspace, phases: Sequence[Phase], request: PhaseRequest) -> Report:
    """What every phase's report starts from."""
    subject, variables = ", ".join(each.name for each in phases), workspace.masked_variables
    return Report("phase" if request.apply else "plan", subject, lint="skipped", variables=variables)


def _passes_lint(
    workspace: Workspace, phases: Sequence[Phase], request: PhaseRequest, blank: Report, progress: Progress
) -> bool:
    if not request.no_lint:
        progress.stage("linting what ships")
        try:
            result = gate(workspace, phases)
        except CannotLookError as error:
            advice = "No agent was touched; to go on without lint, add --no-lint"
            raise CannotLookError(f"{error}. {advice}") from error
        blank.findings, blank.lint = result.findings, "failed" if result.has_errors else "passed"
        blank.notes += result.not_covered
        for note in result.not_covered if request.apply else ():  # only a plan's text has the notes
            progress.stage(note)
    return blank.lint != "failed"


def _arrange(
    session: Session, choices: Sequence[Choice], remaining: Rendered, blank: Report, request: PhaseRequest
) -> list[PhaseWork]:
    remaining = [
        [_looking_ahead(work, remaining[number:]) for work in works]
        for number, works in enumerate(remaining, 1)
    ]
    due = [(choice, works) for choice, works in zip(choices, remaining, strict=True) if works]
    names = [choice.phase.name for choice, _ in due]
    if done := [choice.phase.name for choice in choices if choice.phase.name not in names]:
        session.fleet.progress.stage(f"already done: {joined(done)}")
    options = RunOptions(
        batches=[],
        lint=blank.lint,
        overwrite=list(request.overwrite),
        allow_older=request.allow_older,
        allow_leftovers=request.allow_leftovers,
    )
    return [
        arrange(choice, works, blank, replace(options, following=names[number:], refreshed=_refreshed(works)))
        for number, (choice, works) in enumerate(due, 1)
    ]


def _pairs(phases: Rendered) -> set[tuple[str, str]]:
    return {(work.phase.name, work.agent.name) for works in phases for work in works}


def _refreshed(works: Sequence[AgentWork]) -> tuple[str, ...]:
    return tuple(work.agent.name for work in works if work.is_refresh)


def _looking_ahead(work: AgentWork, following: Rendered) -> AgentWork:
    """A later phase's `when_changed` also counts what this one changes."""
    later = (each for works in following for each in works if each.agent is work.agent)
    own = [path for each in work.footprints for path in each.paths]
    triggers = {
        name: watched
        for each in later
        for name, watched in each.triggers.items()
        if work.has_commands or paths.overlap(own, watched)
    }
    return replace(work, triggers_ahead=triggers) if triggers else work


def _of_finished_phases(
    session: Session,
    rendered: Rendered,
    remaining: Rendered,
    unmended: Mapping[str, list[Refusal]],
    blank: Report,
) -> list[Report]:
    """A clean verdict would say that the fleet is as all its phases have it."""
    results = lapses(session, rendered, _pairs(rendered) - _pairs(remaining))
    for result in results:
        result.refusals += unmended.get(result.name, ())
    report = replace(
        blank, subject="--all", agents=[each for each in results if each.refusals or each.unknown]
    )
    if names := [each.name for each in report.agents if each.refusals]:
        advice = "`drift --patch` shows the edits, and `phase NAME` plans that phase again"
        report.notes = [f"what a finished phase wrote is UNDONE on {joined(names)}", advice]
    elif report.agents:
        report.notes = ["the finished phases could not be looked at"]
    elif not any(remaining):
        report.notes = [
            f"every phase is done on {joined(list(session.fleet.agents))}",
            "to repeat one, run `fleetdeploy phase NAME --apply`",
        ]
    return [report] if report.notes else []


def _diff_of_all(session: Session) -> Report | None:
    """From before each agent's first phase to now. Each phase was judged already, so nothing here fails."""
    started = (name for name, folder in session.folders.items() if folder.ledger.rollout_start)
    agents = [session.fleet.agents[name] for name in started]
    results = {agent.name: AgentResult(agent.name, agent.home) for agent in agents}

    def compare(agent: Agent) -> None:
        try:
            _compare(session, agent, results[agent.name])
        except HostStateError as error:
            results[agent.name].add_unknown(str(error))

    if not agents:
        return None
    session.fleet.progress.stage("comparing the whole rollout")
    session.fleet.for_each(agents, compare)
    return Report("rollout", "", list(results.values()), fail_on="never")


def _compare(session: Session, agent: Agent, result: AgentResult) -> None:
    folder = session.folders[agent.name]
    touched = [run for run in folder.ledger.runs.values() if run.has_touched]
    start = next((index for index, run in enumerate(touched) if run.id == folder.ledger.rollout_start), None)
    folder.ledger.set_rollout_start(None)
    if start is None:
        raise HostStateError("the journal of the rollout's first run is gone")
    journals = [RunJournal(folder, run.id) for run in touched[start:]]
    before, watch = first_snapshot(journals[0], agent.name)
    agent.redactor = agent.redactor.keyed(bytes.fromhex(journals[0].run.key))
    watch_as_then(agent, watch)
    snapshots = {journals[0].run.key: snapshot_again(agent, before, session.fleet.cancel)}
    judge(before, snapshots[journals[0].run.key], agent.declared).report_to(result, agent.redactor)
    # The last word on a record decides: an edit that a later phase overwrote is gone.
    latest = {
        change.identity: (change, journal.run)
        for journal in journals
        for change in (journal.verdict.changes if journal.verdict else ())
    }
    for index, change in enumerate(result.changes):
        judged, run = latest.get(change.identity, (None, None))
        if judged and run and judged.status == "expected" and change.status != "expected":
            if run.key not in snapshots:  # another operator's digests are under another key
                redactor = agent.redactor.keyed(bytes.fromhex(run.key))
                snapshots[run.key] = replace(agent, redactor=redactor).snapshot()
            if _still_holds(judged, change.fields or _MAIN_FIELDS, snapshots[run.key]):
                result.changes[index] = replace(change, status="expected", reason=f"phase {run.phase}")


def _still_holds(judged: Change, fields: Sequence[str], now: AgentState) -> bool:
    lines, then = now.lines_at(*judged.identity), judged.after
    if then is None:
        return judged.before not in lines and (kind_named(judged.kind).repeats or not lines)
    return any(all(line.get(name) == then.get(name) for name in fields) for line in lines)


def run_checks_now(
    workspace: Workspace, names: Sequence[str], request: PhaseRequest, before_unlock: Hook
) -> list[Report]:
    view, entries = workspace.view, _named_checks(workspace.view.inventory, names)
    agents = [
        agent for agent in workspace.agents if any(agent.name in view.chosen(each.agents) for each in entries)
    ]
    if not agents:
        raise InputError(Problem("no check applies to these agents", hint="check --limit"))
    recoveries = [
        each for each in view.inventory.recoveries.values() if request.apply and each.recovers in entries
    ]
    workspace.check_offline(agents, recoveries)
    with (
        workspace.progress() as progress,
        workspace.connected(agents, progress, stores=request.apply) as fleet,
    ):
        checked = Report("check", "", list(check_agents(fleet, entries).values()))
        reports = [checked]
        # Each recovery is a run of its own, so that one that fails holds up no other.
        for phase in recoveries:
            failing = _failing(view, checked, entries, phase.recovers)
            due, protected = split_protected(workspace, list(failing))
            for name in protected:
                result, _ = failing[name]
                result.notes.append(f"it is protected, so it was not recovered; name it: --limit {name}")
            if not due or fleet.cancel.is_set() or SIGNALS.is_pending:
                continue
            blank = _blank_report(workspace, [phase], request)
            if not _passes_lint(workspace, [phase], request, blank, progress):
                reports.append(blank)
                continue
            session = Session(fleet, workspace.store, "check --apply", before_unlock)
            try:
                reports += _run(session, [Choice(phase, due, [])], blank, request)
            except LockedError as error:
                if len(reports) == 1:
                    raise
                checked.notes.append(f"{phase.name} did not run: {error}")
                continue
            # The run checks again, and it is that result that counts.
            for after in reports[-1].agents:
                if after.name in failing and any(each.when == "after" for each in after.checks):
                    result, index = failing[after.name]
                    result.checks[index] = replace(result.checks[index], excused=True)
    return reports


def _failing(
    view: FleetView, checked: Report, entries: Sequence[CheckEntry], entry: CheckEntry | None
) -> dict[str, tuple[AgentResult, int]]:
    """The agents on which this one fails, each with its result and the check's place in that."""
    return {
        result.name: (result, index)
        for result in checked.agents
        for index, each in enumerate(each for each in entries if result.name in view.chosen(each.agents))
        if each is entry and result.checks[index].passed is False
    }


def _named_checks(inventory: Inventory, names: Sequence[str]) -> list[CheckEntry]:
    known, where = [entry.name for entry in inventory.checks], inventory.shown_path
    for name in (name for name in names if name not in known):
        raise InputError(Problem(f"there is no check `{name}`", where, did_you_mean(name, known)))
    entries = [
        entry for entry in inventory.checks if (entry.name in names if names else entry.runs_during("check"))
    ]
    if not entries:
        raise InputError(Problem("there are no checks to run", where, "add one under `checks`"))
    return entries
