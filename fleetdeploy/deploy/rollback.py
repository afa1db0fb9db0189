"""Undoes a run, batch by batch, and proves it with a third snapshot. `undo.py` works out the tasks."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from fleetdeploy import shell
from fleetdeploy.deploy import leftovers, recovery
from fleetdeploy.deploy.checks import FleetChecker, PhaseChecks
from fleetdeploy.deploy.contents import restorable
from fleetdeploy.deploy.guards import demand_sudo
from fleetdeploy.deploy.history import Recording
from fleetdeploy.deploy.leftovers import MOST_KEYS_NOT_RESTORED, came_back, own_changes, unless_anothers
from fleetdeploy.deploy.login import NewLogin
from fleetdeploy.deploy.recovery import RecordedRun, RecoveryRequest, checks_before, recall_first_snapshot
from fleetdeploy.deploy.runner import StepContext, StepRunner
from fleetdeploy.deploy.session import Hook, Session, open_session
from fleetdeploy.deploy.states import RunState, StateMachine
from fleetdeploy.deploy.undo import ServiceStates, UndoTask, in_reverse, undos_in_inventory, undos_of
from fleetdeploy.diff.verdict import UNASKED, judge
from fleetdeploy.errors import HostStateError, InputError, Problem
from fleetdeploy.hoststate.attributes_back import AttributesBack
from fleetdeploy.hoststate.backup import Backup
from fleetdeploy.hoststate.copies import strongest
from fleetdeploy.hoststate.crontabs import Crontabs
from fleetdeploy.hoststate.detached import await_command, claims
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.folder import RELEASE_RESERVE
from fleetdeploy.hoststate.jobs import JOBS_KEPT, ONLY_NAMED_JOBS, JobsBack, jobs_back
from fleetdeploy.hoststate.journal import RunJournal, forget_managed_files
from fleetdeploy.hoststate.kept import KeptCopies
from fleetdeploy.hoststate.keys_back import take_shared_files
from fleetdeploy.hoststate.restarts import PendingRestarts
from fleetdeploy.hoststate.restore import Decider, Kept, Limits, Restorable, Restore, make_readable
from fleetdeploy.hoststate.set_aside import SetAsideFiles
from fleetdeploy.hoststate.step_journal import Decision
from fleetdeploy.hoststate.watched import adopt
from fleetdeploy.inventory.views import ReadyCheck
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron.job_copies import has_text, identity, job_id
from fleetdeploy.kinds.cron.spools import user_of
from fleetdeploy.kinds.file import attributes
from fleetdeploy.kinds.file.judging import ANY_FIELD
from fleetdeploy.kinds.needs import is_only_about_needs
from fleetdeploy.kinds.service.compare import has_gone_down, is_only_restarted
from fleetdeploy.kinds.windows import READ_ONLY, WINDOWS
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.footprint import Undo
from fleetdeploy.model.patterns import PathPatterns, escape_path
from fleetdeploy.model.snapshot import CRONTAB, WHOLE_AGENT, AgentState, of_kind
from fleetdeploy.results.result import EXEC, WRAP, AgentResult, CheckResult, Command, Refusal, Report
from fleetdeploy.snapshot.fleet import Agent, Fleet, snapshot_again
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.service import ServiceStep
from fleetdeploy.steps.swap import grouped
from fleetdeploy.steps.target import DryRunState, StepUnknownError
from fleetdeploy.text import joined

# A command is stopped by its own timeout long before this.
_SECONDS_FOR_A_RUNNING_STEP = 86400

_REFUSED = {
    Kept.EDITED: "was edited since the run",
    Kept.DATABASE: "is a SQLite database that was in use, so later writes can't be told from the run's",
    Kept.NO_FOLDER: "is no longer a folder",
}
_LEFT = {
    Kept.NOT_WRITTEN: "no step wrote there",
    Kept.REVERTED: "the agent has undone the run, and left these or they changed since",
    Kept.OWNED: "the agent owns them",
    Kept.IGNORED: "they are ignored, and were edited since",
}
_ADOPTED = "adopted"  # in the journal, so that a later rollback doesn't take later edits for the run's
_NO_COPY = "its copy in the backup is damaged or has been pruned"


def roll_back(workspace: Workspace, request: RecoveryRequest, before_unlock: Hook) -> Report:
    """The workflow of `rollback`."""
    decisions = request.decisions(workspace)
    with open_session(workspace, stores=request.apply, before_unlock=before_unlock) as session:
        found = recovery.named_run(session, request.run) if request.run else recovery.last_run(session)
        found.demand_same_machine(session)
        run, (names, protected) = found.run, found.reach(workspace)
        _demand_no_later_run(session, run.id, names)
        session.owner = replace(session.owner, doing=f"rollback {run.id}")
        found.render(workspace, session, names, needs_secrets=False)
        with recovery.taking_locks(session, found, names, request):
            rollback = Rollback(session, run, request, decisions)
            session.reports.append(report := rollback.report)
            agents, leaves_others = _to_roll_back(session, found, names)
            with report.noting_interruption():
                rollback.apply(agents, found.options.batches, leaves_others=leaves_others)
            report.agents += [AgentResult(name, protected=True) for name in protected]
            for name in found.gone(workspace):
                report.agents.append(result := AgentResult(name))
                result.add_unknown("the run was meant for it, but it is no longer in the inventory")
            if not agents:
                report.notes.append(f"run {run.id} touched none of these agents")
            found.close(session, names)
            rollback.finish()
    return report


def _demand_no_later_run(session: Session, run_id: str, names: list[str]) -> None:
    for name in names:
        for run in session.folders[name].ledger.after(run_id):
            if run.state == "started":
                hint = "let it end, resume it or roll it back first; see `fleetdeploy status`"
                raise InputError(Problem(f"the later run {run.id} is unfinished", name, hint))


def _to_roll_back(session: Session, found: RecordedRun, names: list[str]) -> tuple[list[Agent], bool]:
    """And whether the run stays in force anywhere else."""
    agents = [session.fleet.agents[name] for name in names]
    runs = {name: each.ledger.runs.get(found.run.id) for name, each in session.folders.items()}
    touched = {name for name, run in runs.items() if run and run.has_touched}
    in_force = {name for name, run in runs.items() if run and run.has_touched and run.state != "rolled back"}
    unseen = {name for name in found.agents if name not in runs or session.fleet.agents[name].unreachable}
    chosen = [agent for agent in agents if agent.unreachable or agent.name in touched]
    return chosen, bool(unseen or in_force - {*names})


def _is_to_be_undone(job: Change) -> bool:
    """What came into another user's crontab failed nothing, but was the run's doing all the same."""
    return not job.tolerated or (job.reason == UNASKED and bool(user_of(job.source)))


class Rollback:
    """Also serves a rollout's `on_failure`. Unless it is only a plan, the agents must be locked."""

    def __init__(
        self, session: Session, run: Run, request: RecoveryRequest, decisions: Mapping[str, Decision] = {}
    ) -> None:
        self.session, self.run_id = session, run.id
        self.overwrite, self.decisions = request.overwrite, decisions
        command: Command = "rollback" if request.apply else "plan"
        self.report = Report(command, run.phase, planned="rollback", undoes=run.id)
        self.recording = Recording(session.store, self.report) if request.apply else None

    def apply(
        self, agents: Sequence[Agent], batches: Sequence[Sequence[str]], *, leaves_others: bool
    ) -> None:
        """It goes in the run's `batches`. `leaves_others` says that the run stays in force on some agent."""
        fleet, is_real = self.session.fleet, self.recording is not None
        numbers = {name: number for number, batch in enumerate(batches, 1) for name in batch if is_real}
        results = {
            agent.name: AgentResult(agent.name, agent.home, numbers.get(agent.name)) for agent in agents
        }
        self.report.agents += results.values()
        checks = _RollbackChecks(fleet, agents if is_real else [])
        down: dict[str, list[str]] = {}

        def work(agent: Agent) -> None:
            result = results[agent.name]
            result.started = time.time() if is_real else None
            try:
                if agent.unreachable:
                    raise HostStateError(agent.unreachable)
                down[agent.name] = _AgentRollback(self, agent, result, checks).run(leaves_others)
            except (HostStateError, StepUnknownError) as error:
                result.add_unknown(agent.redactor.mask(str(error)))
            except Exception as error:  # one agent's journal must not keep the others from going back
                reason = f"its journal is damaged, or this is a bug in fleetdeploy: {error!r}"
                result.add_unknown(agent.redactor.mask(reason))
            result.ended = result.started and time.time()
            fleet.progress.finished(agent.name, self.report.verdict_of(result) if is_real else None)

        for number in sorted({numbers.get(agent.name, 0) for agent in agents}):
            batch = [agent for agent in agents if numbers.get(agent.name, 0) == number]
            broken = [f"{joined(services)} down on {name}" for name, services in down.items() if services]
            if broken:
                reason = f"not rolled back, as that left {broken[0]}; mend that, or leave it out with --limit"
                for agent in batch:
                    results[agent.name].refusals.append(Refusal("record", reason))
                continue
            names = joined([agent.name for agent in batch])
            fleet.progress.stage(f"rolling back {names}" if is_real else "planning")
            fleet.for_each(batch, work)

    def finish(self) -> None:
        if self.recording:
            self.recording.commit("before")
            self.recording.commit("after")
            self.recording.finish()


class _RollbackChecks:
    """The fleet's checks. A rollback must go ahead even where one of them can't be rendered."""

    def __init__(self, fleet: Fleet, agents: Sequence[Agent]) -> None:
        """Make it before any of the agents is changed."""
        inventory, names = fleet.view.inventory, {agent.name for agent in agents}
        self._ready: dict[str, list[ReadyCheck]] = defaultdict(list)
        self._skipped: dict[str, list[CheckResult]] = defaultdict(list)
        for agent, entry in product(agents, (each for each in inventory.checks if each.runs_during("phase"))):
            mistakes, mask = inventory.mistakes(), agent.redactor.mask
            self._ready[agent.name] += fleet.agent_view(agent, mistakes).checks([entry])
            for _, _, what in list(mistakes.found())[:1]:
                skipped = CheckResult(mask(entry.name), "after", None, mask(what), excused=True)
                self._skipped[agent.name].append(skipped)
        self._checker = FleetChecker(fleet, agents, self._ready.values())
        self._checker.read(waiting=names, left_out=inventory.agents.keys() - names, at_once=True)

    def after(self, agent: Agent, state: AgentState, earlier: Sequence[CheckResult]) -> list[CheckResult]:
        results = PhaseChecks(self._ready[agent.name]).after(self._checker, agent, state, earlier)
        return results + self._skipped[agent.name]


class _AgentRollback:
    def __init__(
        self, rollback: Rollback, agent: Agent, result: AgentResult, checks: _RollbackChecks
    ) -> None:
        self._rollback, self._fleet, self._checks = rollback, rollback.session.fleet, checks
        self._agent, self._result = agent, result
        self._journal = RunJournal(rollback.session.folders[agent.name], rollback.run_id)
        self._machine = StateMachine(result, self._journal)
        self._backup = Backup(self._journal, agent.redactor)
        self._phase = self._fleet.view.inventory.all_phases.get(self._journal.run.phase)
        self._steps = self._journal.steps
        self._is_of_a_phase = not self._journal.run.phase.startswith((EXEC, WRAP))
        self._is_real = rollback.recording is not None
        self._job_stores: set[str] = set()  # those whose jobs go back one by one
        self._shared_keys: dict[str, str] = {}  # the keys that go back one by one, each with its file's
        # Whatever has happened to its files and services since is then someone else's doing.
        self._is_repeat = RunState.of(self._journal.run) is RunState.ROLLED_BACK

    def run(self, leaves_others: bool) -> list[str]:
        """Returns the services that it tried to bring back and left down."""
        try:
            return self._run(leaves_others)
        finally:
            self._result.set_aside = self._journal.take_set_aside() if self._is_real else []

    def _run(self, leaves_others: bool) -> list[str]:
        journal, agent, result = self._journal, self._agent, self._result
        _ = journal.options  # raises if the journal has been pruned
        demand_sudo(agent, [*self._backup.saved.sudo.values(), *(step.sudo for step in self._steps.values())])
        watch_now = agent.watch
        before = recall_first_snapshot(journal, agent)
        started = claims(journal.folder, journal.id)
        if self._is_real:
            self._take_charge(started)
        self._fleet.progress.working(agent.name, "comparing it with its backup")
        now = agent.snapshot()
        tasks = self._tasks(before, now, started, leaves_others)
        restarts = PendingRestarts(journal.folder, agent.watch, DryRunState())
        decision = self._rollback.decisions.get(agent.name)
        backup = self._backup if self._is_real else None
        context = StepContext(before, restarts, journal, backup, decision=decision, is_rollback=True)
        is_complete = StepRunner(self._fleet, agent, context).run(tasks, result.steps)
        if recording := self._rollback.recording:
            if any(step.is_undecided for step in result.steps):
                self._machine.move(RunState.ROLLBACK_UNDECIDED)
            elif any(step.verdict != "clean" for step in result.steps):
                self._machine.move(RunState.ROLLING_BACK)
            third = self._prove(before, now)
            recording.add("before", before)
            recording.add("after", third)
            self._end(third, is_complete=is_complete)
            with contextlib.suppress(HostStateError):  # it is only for a hint
                left = list(filter(self._rollback.report.fails, result.changes))
                result.restorable = restorable(self._fleet, agent, left, before, third)
        result.notes += self._earlier_run_notes()
        agent.watch = watch_now
        tried = {task.action.name for task in tasks if isinstance(task.action, ServiceStep)}
        return [each.key for each in result.changes if each.key in tried and has_gone_down(each)]

    @property
    def _verdict(self) -> AgentResult | None:
        """All that the run itself changed, if that is known."""
        verdict = self._journal.final_verdict
        return verdict and replace(verdict, changes=own_changes(verdict))

    @property
    def _has_acted(self) -> bool:
        return any(step.status == "changed" for step in self._result.steps)

    def _prove(self, before: AgentState, now: AgentState) -> AgentState:
        """Fills in the result's changes and checks, and returns the third snapshot."""
        journal, agent, result, cancel = self._journal, self._agent, self._result, self._fleet.cancel
        if self._phase and self._has_acted:
            cancel.wait(self._phase.options.settle)
        self._fleet.progress.working(agent.name, "taking a snapshot")
        third = snapshot_again(agent, before, cancel)
        rules = tuple(
            Rule("file", ("changed",), escape_path(path), reason="restored by SQLite")
            for path in journal.log.starting("restored ", str)
        )
        rules += tuple(rule for step in self._steps.values() if step.jobs for rule in step.side_effects)
        judge(before, third, replace(agent.declared, expect=rules)).report_to(result, agent.redactor)
        result.changes = [self._excused(change, before) for change in result.changes]
        result.changes = list(unless_anothers(result.changes, self._verdict, before, now))
        result.changes = list(leftovers.unless_put_back(result.changes, journal))
        lost = (each for each in result.changes if each.is_path and each.status == "unexpected")
        if keys := [each.key for each in lost if PRESENCE in (each.before or {})]:
            why = f"as only its presence is watched: {joined(keys, 8)}"
            result.notes.append(f"can't be put back, {why}; next time, list it under `backup`")
        result.notes += [
            f"{each.key} is not put back: {READ_ONLY}"
            for each in result.changes
            if each.source == WINDOWS and each.status == "unexpected"
        ]
        result.checks = [] if cancel.is_set() else self._checks.after(agent, third, checks_before(journal))
        leftovers.note_rollback(journal, result.checks)
        if journal.was_locked_out and not cancel.is_set():
            self._check_login()
        return third

    def _excused(self, change: Change, before: AgentState) -> Change:
        """What can't help differing after a rollback."""
        if is_only_restarted(change):
            return replace(change, status="expected", reason="restarted")
        scope = before.files and before.files.scope
        is_a_store = change.is_path and scope and scope.real_path(change.key) in self._job_stores
        if is_a_store and change.fields and {"size", "digest"}.issuperset(change.fields):
            return replace(change, status="expected", reason="its jobs went back one by one")
        files, is_open = self._shared_keys.values(), change.status == "unexpected" and not change.is_loss
        is_edited = change.is_path and change.key in files and {"size", "digest"}.issuperset(change.fields)
        if is_open and (is_edited or (change.source in files and change.key not in self._shared_keys)):
            return replace(change, status="expected", reason="not the run's doing", tolerated=True)
        return change

    def _end(self, third: AgentState, *, is_complete: bool) -> None:
        journal, result, run, verdict = self._journal, self._result, self._journal.run, self._verdict
        forget_managed_files(journal, third, self._agent.redactor)
        if is_complete:
            journal.log.put("services restarted", True)
        if is_complete and not third.is_hidden(WHOLE_AGENT, "") and not result.refusals:
            its_own = {each.identity for each in (verdict or result).changes if not is_only_restarted(each)}
            keys = [
                each.key
                for each in result.changes
                if each.status == "unexpected" and each.identity in its_own and not came_back(run, each)
            ]
            not_restored = tuple(dict.fromkeys(keys))[:MOST_KEYS_NOT_RESTORED]
            self._machine.move(RunState.ROLLED_BACK, not_restored=not_restored)
        for later in journal.folder.ledger.after(run.id) if self._has_acted else ():
            if later.phase == run.phase:
                journal.folder.ledger.update(later.id, undercut_by=run.id)
        journal.folder.flush(cleanup=True)

    def _earlier_run_notes(self) -> Iterator[str]:
        """Undoing a run that only repeated another is seldom what was meant."""
        ledger, run, verdict = self._journal.folder.ledger, self._journal.run, self._journal.verdict
        in_force = (each for each in ledger.runs.values() if each.has_touched and not each.is_undone)
        earlier = [each for each in in_force if each.phase == run.phase and run in ledger.after(each.id)]
        was_idle = (
            verdict is not None
            and run.phase != WRAP
            and not any(each.status == "expected" and not each.tolerated for each in verdict.changes)
        )
        if earlier and (earlier[-1].state != "done" or (was_idle and not self._has_acted)):
            command = f"fleetdeploy rollback {earlier[-1].id} --apply"
            yield f"an earlier run of this phase is still in force: {command}"

    def _check_login(self) -> None:
        login = NewLogin(self._fleet, self._agent, (step.sudo for step in self._steps.values()))
        login.rights = self._journal.log.get("rights", list[str]) or []
        if failure := login.failure():
            self._result.checks.append(login.failed_check(failure))
        else:
            self._result.notes.append("a new login works again")

    def _take_charge(self, started: Mapping[str, bool]) -> None:
        journal = self._journal
        self._machine.move(RunState.ROLLED_BACK if self._is_repeat else RunState.ROLLING_BACK)
        for claim in (claim for claim, is_running in started.items() if is_running):
            self._fleet.progress.working(self._agent.name, "waiting for a command of the run", notable=True)
            await_command(journal.folder, claim, _SECONDS_FOR_A_RUNNING_STEP)
        if self._is_repeat:
            journal.folder.flush(RELEASE_RESERVE)
        elif readable := make_readable(self._backup, first=RELEASE_RESERVE):
            keys = [paths.key_of(path, self._agent.home) for path in readable]
            self._result.notes.append(f"gave back the mode of what could not be read: {joined(keys, 8)}")
        saved = [path for path in self._backup.saved.entries if path != CRONTAB]
        SetAsideFiles(self._backup).sweep(saved)
        self._rollback.session.stay_locked.discard(self._agent.name)

    def _tasks(
        self, before: AgentState, now: AgentState, started: Collection[str], leaves_others: bool
    ) -> list[UndoTask]:
        agent, journal, result = self._agent, self._journal, self._result
        limits = self._limits(before)
        self._adopt(before, now)
        jobs, self._job_stores = self._jobs(before, now, limits)
        allowed = self._allowed(before, limits, self._job_stores)
        shared, self._shared_keys = take_shared_files(self._backup, allowed, limits)
        ran = [
            name
            for name, step in self._steps.items()
            if step.attempt > 1 or journal.claim(name, 1) in started
        ]
        known = self._undos_in_inventory()
        undos = undos_of(
            self._steps,
            ran,
            known,
            agent.home,
            leaves_others=leaves_others,
            is_of_a_phase=self._is_of_a_phase,
        )
        result.notes += undos.notes + [
            f"{task.name} ran in an earlier rollback, before these files went back, and is not run again"
            for task in (undos.last if allowed.paths else ())
            if (outcome := journal.outcome(task.key)) and outcome.verdict == "clean"
        ]
        self._tell_what_stays(allowed)
        result.refusals += [Refusal("record", reason) for reason in undos.missing]
        written = [path for step in self._steps.values() for path in step.wrote + step.cleared]
        services = ServiceStates(before, now, journal, has_files=bool(allowed.paths or written))
        is_stale = bool(allowed.paths) or not journal.log.get("services restarted", bool)
        if self._is_real and is_stale:
            journal.log.put("services restarted", None)
        has_services = is_stale or not self._is_repeat
        tasks = list(services.stopping()) if has_services else []
        for part in in_reverse(
            self._steps, undos, {*allowed.paths, *shared}, journal.crontab, self._backup.observed
        ):
            if isinstance(part, UndoTask):
                tasks.append(part)
                continue
            for path in sorted(part & shared.keys()):
                label = f"the keys of {paths.key_of(path, agent.home)}"
                tasks.append(UndoTask("restore", label, shared[path], sudo=self._backup.actor(path)))
            if whole := part - shared.keys():
                restore = Restore(self._backup, limits, whole, allowed, result.notes)
                tasks.append(UndoTask("restore", "from the backup", restore))
        tasks += (UndoTask("restore", each.label, each) for each in self._attributes(before, now))
        tasks += (UndoTask("restore", each.label, each) for each in jobs)
        # A rollback that was cut short may have restored a unit's file already.
        restored = [*allowed.paths, *written] if is_stale else []
        tasks += services.starting(restored, may_restart=is_stale) if has_services else []
        if not self._is_of_a_phase:
            tasks += list(services.reloading(restored, [task.label for task in tasks], result.notes))
        # Unlike an `undo`, these are worked out afresh by each rollback.
        return [
            replace(task, key=task.key or f"rollback {self._rollback.report.run or 'RUN'} {number}")
            for number, task in enumerate([*tasks, *undos.last])
        ]

    def _adopt(self, before: AgentState, now: AgentState) -> None:
        """What the run could not, as it never saw its end or could not read all of it."""
        agent, journal, verdict = self._agent, self._journal, self._verdict
        if self._backup.left or self._is_repeat or journal.log.get(_ADOPTED, bool):
            return
        changes = judge(before, now, agent.declared).changes
        if verdict:
            unseen = [gap.key for gap in verdict.unknown if gap.key]
            changes = [
                *verdict.changes,
                *(c for c in changes if any(paths.is_within(c.key, key) for key in unseen)),
            ]
        adopt(self._backup, agent, before, changes, now.unknown, dry_run=not self._is_real)
        if self._is_real and not now.is_hidden(WHOLE_AGENT, ""):
            journal.log.put(_ADOPTED, True)

    def _attributes(self, before: AgentState, now: AgentState) -> list[AttributesBack]:
        """Those that its commands changed, on the files that are still as the run left them."""
        users = [step.sudo for step in self._steps.values() if step.is_command and step.has_acted]
        if not users:
            return []
        verdict = self._verdict or judge(before, now, self._agent.declared)
        keys = [
            change.key
            for change in verdict.changes
            if change.is_path and not change.tolerated and set(attributes.NAMES).intersection(change.fields)
            if not self._is_repeat or change.key in self._journal.run.not_restored
            for fields in now.lines_at(*change.identity)
            if all(fields.get(name) == change.record.get(name) for name in ANY_FIELD)
        ]
        return AttributesBack.of(before, now, dict.fromkeys(keys, strongest(users)))

    def _jobs(self, before: AgentState, now: AgentState, limits: Limits) -> tuple[list[JobsBack], set[str]]:
        """What puts back the runtimes' and other users' jobs, and the stores that need nothing else."""
        agent, journal, verdict = self._agent, self._journal, self._verdict
        if not journal.log.get(JOBS_KEPT, bool):
            return [], set()
        scope = before.files and before.files.scope
        sources = {
            each.source: scope.real_path(each.origin) if scope else paths.path_of(each.origin, agent.home)
            for each in before.sections_of("cron")
            if each.runtime and each.origin
        }
        whole = self._stores_as_a_step_left_them(set(sources.values()))
        sources = {source: path for source, path in sources.items() if path not in whole}
        crontabs = {each.source for state in (before, now) for each in state.sections_of("cron")}
        sources |= {each: paths.absolute(each, agent.home) for each in filter(user_of, crontabs)}
        runs = of_kind("cron", verdict.changes if verdict else ())
        left = {job_id(each): each.after for each in runs if _is_to_be_undone(each)}
        due, named = [], {job for step in self._steps.values() for job in step.jobs}
        for change in of_kind("cron", judge(before, now, agent.declared).changes):
            is_the_runs = job_id(change) in left if verdict else _is_to_be_undone(change)
            if journal.log.get(ONLY_NAMED_JOBS, bool):
                names = (each.get("_parts", {}).get("name") for each in (change.before, change.after) if each)
                is_the_runs = is_the_runs and any(f"{change.source} {name}" in named for name in names)
            is_open = not self._is_repeat or change.key in journal.run.not_restored
            is_its_text = has_text(change.record) and not is_only_about_needs(change)
            if not (change.source in sources and is_its_text and is_the_runs and is_open):
                continue
            is_edited = (
                verdict and change.after and identity(change.after) != identity(left[job_id(change)] or {})
            )
            if is_edited and not limits.may_overwrite(sources[change.source]):
                override = f"--overwrite {shell.quote(paths.key_of(sources[change.source], agent.home))}"
                self._result.refusals.append(
                    Refusal("edited", f"the job {change.key} {_REFUSED[Kept.EDITED]}", override)
                )
            else:
                due.append(change)
        actions, unmet = jobs_back(agent, KeptCopies(agent, journal.folder), before, now, due)
        self._result.notes += [f"the job {change.key} is not restored: {why}" for change, why in unmet]
        # A database holds more than jobs, and a store that can't be read goes back whole.
        readable = (path for source, path in sources.items() if not now.is_hidden("cron", source))
        return actions, {path for path in readable if path.endswith(".json")}

    def _stores_as_a_step_left_them(self, stores: set[str]) -> set[str]:
        """No scheduler has written to these since, so they go back byte for byte."""
        left = self._backup.left
        written = stores.intersection(path for step in self._steps.values() for path in step.wrote)
        held = self._backup.current_state().held if written else {}
        return {path for path in written if left and held.get(path) == left.entries.get(path)}

    def _allowed(self, before: AgentState, limits: Limits, job_stores: Collection[str]) -> Restorable:
        agent, journal, backup = self._agent, self._journal, self._backup
        now = backup.current_state()
        now = replace(now, differing=[path for path in now.differing if path not in job_stores])
        if self._is_repeat:
            open_paths = {paths.path_of(key, agent.home) for key in journal.run.not_restored}
            due = [path for path in now.differing if path in open_paths or limits.may_overwrite(path)]
            now = replace(now, differing=due)
        merges = journal.crontab in now.differing and not limits.may_overwrite(journal.crontab)
        current = now.held.get(journal.crontab)
        merges = merges and Crontabs(backup).can_merge(current, agent.watch.crontab_users)
        scope = before.files and before.files.scope
        changes = journal.verdict.changes if journal.verdict else []
        harmed = {
            scope.real_path(each.key)
            for each in changes
            if scope and each.is_path and (each.is_loss or each.status == "unexpected")
        }
        return Decider(backup, limits, harmed).decide(now, merges_crontab=merges)

    def _tell_what_stays(self, allowed: Restorable) -> None:
        result, home = self._result, self._agent.home
        for why, kept in allowed.kept.items():
            keys = [CRONTAB if path == self._journal.crontab else paths.key_of(path, home) for path in kept]
            if why in _REFUSED:
                result.refusals += [
                    Refusal("edited", f"{key} {_REFUSED[why]}", f"--overwrite {shell.quote(key)}")
                    for key in keys
                ]
            elif why is Kept.UNCOPIED:
                reasons = grouped(kept, self._backup.saved.uncopied.__getitem__)
                for reason, own in reasons.items():
                    names = joined([paths.key_of(path, home) for path in own], 8)
                    advice = "; next time, list it under `backup`" if self._is_of_a_phase else ""
                    result.notes.append(f"can't be put back, as {reason}: {names}{advice}")
            elif why is Kept.DAMAGED:
                result.refusals += [Refusal("backup", f"{key} stays, as {_NO_COPY}") for key in keys]
            else:
                note = f"not restored, as {_LEFT[why]}: {joined(keys, 8)}; `--overwrite PATH` does it"
                result.notes.append(note)

    def _limits(self, before: AgentState) -> Limits:
        agent, scope = self._agent, before.files.scope if before.files else None
        crontab = self._journal.crontab
        written = [paths.absolute(path, agent.home) for path in self._rollback.overwrite]
        keys = [paths.key_of(path, agent.home) for path in written]
        real = [scope.real_path(key, follow=True) for key in keys] if scope else []
        overwrite = [*written, *real, *([crontab] if CRONTAB in self._rollback.overwrite else [])]
        owned = before.owned_paths(agent.declared.agent_owned)
        ignored = PathPatterns(agent.watch.ignore, agent.home)
        return Limits(owned, ignored, overwrite, scope.links if scope else {})

    def _undos_in_inventory(self) -> dict[str, Undo]:
        """The phase may have changed since, or be gone; whatever fails to render is then not found."""
        if not (self._phase and any(step.undo for step in self._steps.values())):
            return {}
        return undos_in_inventory(self._fleet, self._agent, self._phase, self._steps, self._result.notes)
