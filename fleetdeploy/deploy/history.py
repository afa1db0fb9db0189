"""A run's snapshots and report in the state folder, and the workflow of `log`, which reads past runs back."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fleetdeploy.deploy.recovery import named_run
from fleetdeploy.deploy.session import Session, open_session, operator
from fleetdeploy.deploy.states import RunState, StateMachine
from fleetdeploy.errors import InputError, Problem
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.inventory.views import limited_names
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.model.stored import decode
from fleetdeploy.results import released
from fleetdeploy.results.events import cluster, monitoring_lines
from fleetdeploy.results.result import AgentResult, Report, StepResult
from fleetdeploy.results.status import PastRun
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.documents import timestamp
from fleetdeploy.store.store import Store, new_id

_WORST_FIRST = (
    "started",
    "failed",
    "abandoned",
    "rolling back",
    "rolled back",
    "waiting",
    "done",
    "untouched",
)
_OF_RUNS = b'"run-'  # most of the journal's lines are of single findings
_OUTCOMES = {"started": "unfinished", "waiting": "unfinished", "done": "clean"}
_SEVERITIES = {"clean": "info", "unknown": "warning", "failed": "error"}


class Recording:
    """What a run leaves in the state folder: its two snapshots and its lines in the journal."""

    def __init__(self, store: Store, report: Report) -> None:
        """A report that already names a run adds to that one."""
        self._store, self._report = store, report
        self._failures: list[Gap] = []  # of writing here
        self.run_id = report.run = report.run or new_id()
        report.started = report.started or time.time()
        self._entries: dict[str, dict[str, Any]] = {
            when: store.entries_of(f"{report.run}-{when}") if report.command == "resume" else {}
            for when in ("before", "after")
        }
        agents = [agent.name for agent in report.agents if not agent.protected]
        store.journal.record(self._line("run-started", "clean") | {"by": operator(), "agents": agents})

    def add(self, when: str, state: AgentState | None) -> None:
        if state:
            with self._guarded():
                stamp = {"taken": timestamp(), "follows": self._store.newest_number()}
                self._entries[when][state.name] = self._store.objects.put_agent(state) | stamp

    def commit(self, when: str) -> None:
        """Makes the agents added so far a snapshot, which is then safe from a kill."""
        order = [agent.name for agent in self._report.agents]
        known = self._entries[when]
        if entries := {name: known[name] for name in [*order, *known] if name in known}:
            snapshot_id = f"{self._report.run}-{when}"
            with self._guarded():
                self._store.put_snapshot(snapshot_id, None, entries)
                setattr(self._report, when, snapshot_id)

    def finish(self) -> None:
        report = self._report
        report.ended = time.time()
        agents = {agent.name: self._summary(agent) for agent in report.agents if not agent.protected}
        outcome: dict[str, Any] = {
            "verdict": report.verdict,
            "outcome": report.outcome,
            "interrupted": report.interrupted,
            "unfinished": report.interrupted or any(agent.is_unfinished for agent in report.agents),
            "agents": agents,
        }
        outcome |= {"before": report.before, "after": report.after}
        with self._guarded():
            outcome["report"] = self._store.objects.put(report.without_content())
            ending = self._line("run-ended", report.verdict) | outcome
            self._store.journal.record(*monitoring_lines(report, self.run_id), ending)

    def _summary(self, agent: AgentResult) -> dict[str, Any]:
        steps = [{"step": step.name, "label": step.label, "status": step.status} for step in agent.all_steps]
        return {"touched": agent.touched, "verdict": self._report.verdict_of(agent), "steps": steps}

    def _line(self, event: str, verdict: str) -> dict[str, Any]:
        """It has the fields of the findings' lines too, so that monitoring can read the whole journal."""
        report = self._report
        return {
            "agent_id": None,
            "platform": None,
            "dimension": "step",
            "severity": _SEVERITIES[verdict],
            "correlation_id": report.run,
            "root_cause_cluster": cluster(event, report.command, report.subject, verdict),
            "event": event,
            "run": report.run,
            "command": report.command,
            "subject": report.subject,
            "lint": report.lint,
            "vars": report.variables,
        }

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Once an agent is touched, a full disk here must not cost the user the report."""
        try:
            yield
        except StoreError as error:
            touched = [agent for agent in self._report.agents if agent.touched]
            if not touched:
                raise
            if not any(gap in self._failures for gap in touched[-1].unknown):
                touched[-1].add_unknown(f"the run is not fully recorded: {error}")
                self._failures.append(touched[-1].unknown[-1])


def past_runs(workspace: Workspace, *, from_agents: bool) -> tuple[list[PastRun], list[Gap]]:
    """Oldest first. And the agents that could not be asked."""
    gaps = []
    if from_agents:
        with open_session(workspace) as session:
            runs, agents = _runs_on_agents(session), session.fleet.agents.values()
            gaps = [Gap(each.name, WHOLE_AGENT, each.unreachable) for each in agents if each.unreachable]
    else:
        runs = _runs_in_store(workspace.store)
    if workspace.limit:
        inventory = workspace.view.inventory
        known = {*inventory.agents, *(name for each in runs for name in each.agents)}
        chosen = set(limited_names(workspace.limit, known, inventory))
        runs = [each for each in runs if chosen.intersection(each.agents)]
    return runs, gaps


def past_report(workspace: Workspace, run_id: str, *, from_agents: bool) -> tuple[Report, bool]:
    """And whether none of it is missing for an agent that can't be asked."""
    if report := None if from_agents else report_in_store(workspace.store, run_id):
        return report, True
    with open_session(workspace) as session:
        report = _report_on_agents(session, run_id)
        workspace.fetch_patches(session.fleet, [report])
        return report, not any(session.fleet.agents[each.name].unreachable for each in report.agents)


def _runs_in_store(store: Store) -> list[PastRun]:
    """Oldest first. A resumed run is one run."""
    runs: dict[str, PastRun] = {}
    for event in store.journal.events(_OF_RUNS):
        run_id = str(event.get("run"))
        if event.get("event") == "run-started":
            agents = [str(name) for name in event.get("agents") or ()]
            command, subject, by = (str(event.get(name)) for name in ("command", "subject", "by"))
            command = command.replace("resume", "phase")
            runs[run_id] = PastRun(run_id, command, subject, by, "unfinished", agents)
        elif event.get("event") == "run-ended" and run_id in runs:
            told = event.get("outcome") or event.get("verdict")
            outcome = "interrupted" if event.get("interrupted") else str(told)
            agents, touched = [str(name) for name in event.get("agents") or ()], None
            with contextlib.suppress(KeyError, TypeError):
                touched = [name for name in agents if event["agents"][name]["touched"]]
            runs[run_id] = replace(runs[run_id], outcome=outcome, agents=agents, touched=touched)
    return list(runs.values())


def report_in_store(store: Store, run_id: str) -> Report | None:
    ending, events = ("run-ended", run_id), store.journal.events(_OF_RUNS)
    ends = [event for event in events if (event.get("event"), event.get("run")) == ending]
    if not ends:
        return None
    try:
        report = decode(store.objects.get(str(ends[-1].get("report"))), Report, "its report")
    except ValueError as error:
        raise InputError(Problem(str(error), f"run {run_id}", "try --from-agents")) from error
    for part in report.parts:
        for result in part.agents:
            released.mark(result)
    return report


def _runs_on_agents(session: Session) -> list[PastRun]:
    by_id: dict[str, dict[str, Run]] = defaultdict(dict)
    for name, folder in session.folders.items():
        for run in folder.ledger.runs.values():
            by_id[run.id][name] = run
    runs = []
    for by_agent in by_id.values():
        run = min(by_agent.values(), key=lambda each: _WORST_FIRST.index(each.state))
        outcome = _OUTCOMES.get(run.state, run.state)
        is_in_force = any(each.has_touched and not each.is_undone for each in by_agent.values())
        if outcome == "rolled back" and is_in_force:
            outcome = "partly rolled back"
        touched = [name for name, each in by_agent.items() if each.has_touched]
        past = PastRun(run.id, "phase", run.phase, run.owner.by, outcome, list(by_agent), touched)
        runs.append((run.started, past))
    return [run for _, run in sorted(runs, key=lambda each: each[0])]


def _report_on_agents(session: Session, run_id: str) -> Report:
    recorded = named_run(session, run_id)
    results = {name: AgentResult(name) for name in recorded.agents if name in session.folders}

    def read(agent: Agent, folder: AgentFolder) -> None:
        run = recorded.by_agent.get(agent.name)
        if not (run and run.has_touched):
            return
        journal = RunJournal(folder, run_id)
        result = results[agent.name] = replace(journal.verdict or results[agent.name], name=agent.name)
        StateMachine(result).move(state := RunState.of(run))
        for name, step in journal.steps.items():
            outcome = journal.outcome(name) or StepResult(name, step.label, "unknown", "it has not ended")
            (result.steps if name.startswith("step ") else result.after_success).append(outcome)
        result.set_aside = journal.set_aside()
        result.notes += [run.state] if state in (RunState.ROLLING_BACK, RunState.ROLLED_BACK) else []
        if not journal.verdict:
            result.add_unknown("its journal holds no verdict")

    agents = [session.fleet.agents[name] for name in results]
    session.with_folders(agents, read)
    for agent in agents:
        if agent.unreachable:
            results[agent.name].add_unknown(agent.unreachable)
    run, options = recorded.run, recorded.options
    report = Report("phase", run.phase, list(results.values()), options.fail_on, run.id)
    return replace(report, lint=options.lint, variables=run.variables, started=run.started)
