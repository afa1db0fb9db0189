"""One agent's part in a run. `states.py` has the states that it goes through."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from fleetdeploy.deploy import guards, leftovers, unfinished
from fleetdeploy.deploy.checks import FleetChecker, PhaseChecks
from fleetdeploy.deploy.first_backup import back_up
from fleetdeploy.deploy.history import Recording
from fleetdeploy.deploy.leftovers import own_changes
from fleetdeploy.deploy.login import LockoutGuard
from fleetdeploy.deploy.recovery import checks_before, recall_first_snapshot
from fleetdeploy.deploy.runner import OnceOnly, StepContext, StepRunner, not_run
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.states import RunState, StateMachine
from fleetdeploy.deploy.work import AgentWork, PhaseWork
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import HostStateError
from fleetdeploy.hoststate.backup import Backup
from fleetdeploy.hoststate.crontabs import Crontabs
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.folder import LOST
from fleetdeploy.hoststate.journal import FirstSnapshotUpload, RunJournal, acting, remember_managed_files
from fleetdeploy.hoststate.restarts import PendingRestarts
from fleetdeploy.hoststate.set_aside import SetAsideFiles, sweep_after_others
from fleetdeploy.hoststate.step_journal import Decision, StepJournal, first_record
from fleetdeploy.hoststate.watched import adopt
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.change import Change
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.file_records import FileRecords
from fleetdeploy.model.footprint import REBOOT
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState
from fleetdeploy.results.result import EXEC, REPLACED, AgentResult, Refusal, StepResult, outcome_on
from fleetdeploy.snapshot.fleet import snapshot_again

_ATTEMPTS = 3


class AgentRun:
    """A rollout calls, in this order: preflight, announce, back_up, apply and close.

    A resumed one calls `resume` first.
    """

    def __init__(
        self, session: Session, phase: PhaseWork, work: AgentWork, run_id: str, checker: FleetChecker
    ) -> None:
        self._session, self._phase, self._fleet, self._checker = session, phase, session.fleet, checker
        self.work, self.agent, self.result = work, work.agent, work.result
        self.journal = RunJournal(session.folders[self.agent.name], run_id, is_new=True)
        self.guard = LockoutGuard(session, work, self.journal)
        self._machine = StateMachine(self.result, self.journal)
        self._restarts = PendingRestarts(self.journal.folder, self.agent.watch)
        self._before: AgentState | None = None
        self.holds_all_back = False  # another agent would repeat a `once` step that may have run here
        self.last_seen: AgentState | None = None  # of a wrap, whose command may reach any agent at any time
        self._waiting: list[Run] = []  # the earlier runs whose place this one took before their turn
        self._after_success: list[
            Change
        ] = []  # what those steps changed, of which the result has only losses
        self.result.after_success = [not_run(self.agent, ready) for ready in work.after_success]

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def state(self) -> RunState:
        return self._machine.state

    @property
    def is_resumed(self) -> bool:
        return self.state is RunState.RESUMED

    @property
    def is_in_ledger(self) -> bool:
        return self.journal.id in self.journal.folder.ledger.runs

    @property
    def has_failed(self) -> bool:
        """Or is unknown, in a way that the phase doesn't allow."""
        blocking = self._phase.blocking(self.result.unknown)
        return self._phase.report.verdict_of(replace(self.result, unknown=blocking)) != "clean"

    @property
    def is_lost_in_a_reboot(self) -> bool:
        unknown = (
            self.journal.progress(step.name) for step in self.result.all_steps if step.status == "unknown"
        )
        return any(begun and REBOOT in begun.verbs for begun in unknown)

    @contextlib.contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except HostStateError as error:
            if not any(gap.reason == str(error) for gap in self.result.unknown):
                self._add_unknown(str(error))

    def _add_unknown(self, reason: str) -> None:
        self.result.add_unknown(self.agent.redactor.mask(reason))

    def preflight(self, *, is_next: bool) -> None:
        """Finds what stands in the way. If the agent `is_next`, the diff starts from this snapshot."""
        agent, result, checks, cancel = self.agent, self.result, self.work.checks, self._fleet.cancel
        self._fleet.progress.working(agent.name, "taking a snapshot")
        if is_next and not agent.unreachable:
            result.set_aside += sweep_after_others(self.journal.folder, agent.redactor)
        state = agent.snapshot()
        result.platform = state.runtime or state.system
        if not (self._phase.blocking(state.unknown) or cancel.is_set()):
            result.checks = checks.before(self._checker, agent, state, only_required=not is_next)
            if is_next and checks.may_change_the_agent:
                state = agent.snapshot()
        if not cancel.is_set():
            result.unknown, result.not_covered = list(state.unknown), list(state.not_covered)
            with self.noting_errors():
                result.refusals = guards.refusals(self._session, self.work, state, self._phase.options)
                if doubts := unfinished.objections(self._session, self.work, self.journal.id):
                    result.refusals += doubts
                    self.holds_all_back = any(ready.once for ready in self.work.all_steps)
                if is_next:
                    result.checks = leftovers.blame_from_ledger(self.journal, result.checks)
        self._before = state if is_next else None
        self.last_seen = state if self.work.phase.is_a_wrap else None
        self._fleet.progress.finished(agent.name)

    def rest(self) -> None:
        """While it waits for the others of a large batch."""
        for state in (self._before, self.last_seen):
            if state and state.files:
                FileRecords.of(state.files.records).shrink()

    def announce(self, started: float, *, is_next: bool) -> None:
        """Puts the run in the ledger. For an agent that `is_next`, that goes out with its first snapshot."""
        work, key, session = self.work, self.agent.redactor.key, self._session
        run = Run(
            self.journal.id,
            work.phase.name,
            session.owner,
            started,
            key.hex(),
            work.steps_digest(key),
            work.plan_digest(key),
            self._phase.report.variables,
            None if work.phase.is_a_restore or work.phase.is_a_command else session.checkout.revision,
            is_refresh=work.is_refresh,
        )
        self.result.notes += unfinished.replacing(session, work, run.id)
        runs = self.journal.folder.ledger.runs.values()
        self._waiting = [each for each in runs if each.is_open and each.state == "waiting"]
        self.journal.announce(run, self._phase.options)
        self._machine.move(RunState.WAITING)
        if not is_next:
            self.journal.folder.flush()

    def resume(self) -> None:
        """Takes the state that an interrupted run left in the ledger."""
        journal, result = self.journal, self.result
        with self.noting_errors():
            if self.agent.unreachable:
                self._add_unknown(self.agent.unreachable)
            elif self.is_in_ledger:
                journal.reload()
        if result.unknown:
            self._machine.move(RunState.CUT_OFF)
        if result.unknown or not self.is_in_ledger:
            return
        journal.folder.ledger.update(journal.id, owner=self._session.owner)
        state = RunState.of(journal.run)
        if state in (RunState.UNTOUCHED, RunState.ABANDONED):
            result.add_unknown(REPLACED)
            return
        self._machine.move(state)
        if state is RunState.WAITING:
            journal.forget_backup()
        elif state is RunState.RESUMED:
            self._recall_start()
        else:
            self._recall_outcome()

    def _recall_start(self) -> None:
        journal, agent, result = self.journal, self.agent, self.result
        self._before = recall_first_snapshot(journal, agent)
        result.checks = checks_before(journal)
        crontab = [agent.crontab_file] if agent.crontab_file else []
        SetAsideFiles(Backup(journal, agent.redactor)).sweep(crontab)
        result.refusals = guards.edits_during(journal, self.work, self._before, self._phase.options)
        if not result.refusals:
            journal.log.put("left", None)

    def _recall_outcome(self) -> None:
        result, is_undone = self.result, self.state in (RunState.ROLLING_BACK, RunState.ROLLED_BACK)
        if not self._take_verdict() and not is_undone:
            result.add_unknown("its journal holds no verdict")
        result.steps, result.after_success = (
            [self.journal.outcome(ready.name) or not_run(self.agent, ready) for ready in steps]
            for steps in (self.work.steps, self.work.after_success)
        )
        if is_undone:
            result.refusals.append(Refusal("record", "it has been rolled back since"))

    def back_up(self, recording: Recording) -> None:
        """Leaves the first snapshot and the backup on the agent. It changes nothing else there."""
        journal, agent, before, is_resumed = self.journal, self.agent, self._before, self.is_resumed
        assert before
        self._fleet.progress.working(agent.name, "backing up")
        if not is_resumed:
            self._machine.move(RunState.BACKING_UP)
        try:
            self._restarts.track(
                self.work.phase.name, self.work.triggers, agent.redactor.key, is_resumed=is_resumed
            )
            if not is_resumed:
                self._restarts.track_ahead(self.work.triggers_ahead, agent.redactor.key)
                self._journal_start()
                back_up(journal, self.work, before, FirstSnapshotUpload(journal, before, agent.watch))
            elif not journal.begun:
                back_up(journal, self.work, before, None)
        except HostStateError as error:
            if self._fleet.cancel.is_set() or error.is_disconnected or journal.folder.is_lost:
                self._add_unknown(str(error))
                if not is_resumed:
                    self._machine.move(RunState.CUT_OFF)
            else:
                reason = f"the backup failed, so nothing was changed: {agent.redactor.mask(str(error))}"
                self.result.refusals.append(Refusal("backup", reason))
        self._fleet.progress.finished(agent.name)
        recording.add("before", before)

    def _journal_start(self) -> None:
        """What a resume or a rollback can't learn afterwards."""
        log, agent, footprints = self.journal.log, self.agent, self.work.footprints
        log.put("checked", AgentResult(agent.name, checks=self.result.checks))
        if any(each.runs_command for each in footprints):
            # A command may print them and then replace them, while no controller is there.
            log.put("secrets", agent.redactor.learned_digests() or None)
        # The services whose restarts wait for files to change, each with whom it is restarted as.
        restarts = {
            each.restarts: agent.connection.acting_as(ready.sudo).sudo
            for ready, each in zip(self.work.all_steps, footprints, strict=True)
            if each.restarts and not each.runs_command
        }
        log.put("tied", restarts or None)
        reloads = [each.restarts for each in footprints if each.restarts and "reload" in each.verbs]
        log.put("tied reloads", reloads or None)

    def begin(self) -> None:
        """For a command that another tool carries out, between this and `apply`."""
        assert self._before
        (ready,), backup = self.work.steps, Backup(self.journal, self.agent.redactor)
        self._start()
        self.guard.prepare()
        self.guard.arm(backup, self._before)
        fresh = first_record(not_run(self.agent, ready).label, self.work.footprints[0], self.agent.redactor)
        StepJournal(backup, ready.key, fresh, None, self._fleet.controller).will_act(
            self.agent.connection.sudo
        )
        self.journal.folder.flush()
        self.agent.connection.end_shell()

    def _start(self) -> None:
        if self.state is not RunState.RUNNING:
            self._machine.move(RunState.RUNNING)
            self.result.started = time.time()

    def apply(self, once: OnceOnly, recording: Recording, decision: Decision | None) -> None:
        assert self._before
        work, result, agent = self.work, self.result, self.agent
        self._start()
        with self.noting_errors():
            backup = Backup(self.journal, agent.redactor)
            context = StepContext(self._before, self._restarts, self.journal, backup, once, decision=decision)
            self.guard.prepare()
            is_judged = self._take_verdict()
            with self.guard.armed(backup, self._before):
                runner, all_steps_ran = self._run(work.steps, result.steps, context, settles=not is_judged)
            after = None if is_judged else self._judge(self._before, runner, recording, all_steps_ran)
            if all_steps_ran and work.after_success and not self.has_failed:
                with self.guard.armed(backup, self._before):
                    later, _ = self._run(work.after_success, result.after_success, context, settles=False)
                self._judge_again(self._before, after, runner, later)
                after = None
            self._end(backup, None if result.checks else after)
        if self.journal.id in self.journal.folder.journals:
            result.set_aside += self.journal.take_set_aside()
        self._before, result.ended = None, time.time()
        self._fleet.progress.finished(agent.name, outcome_on(self._phase.report, result))

    def close(self, *, is_cut_short: bool) -> None:
        """The lines go out with the next write, at the latest when the lock is released."""
        if self.state is RunState.BACKING_UP:
            self.journal.forget_backup()
        if self.state in (RunState.WAITING, RunState.BACKING_UP):
            state = RunState.POSTPONED if is_cut_short else RunState.UNTOUCHED
            self._machine.move(state, is_open=is_cut_short)
        elif not is_cut_short:
            self.journal.folder.ledger.close(self.journal.id)
            if self._has_only_looked:
                self.journal.folder.ledger.update(self.journal.id, state="untouched")
                for run in self._waiting:
                    self.journal.folder.ledger.add(run)

    @property
    def _has_only_looked(self) -> bool:
        """An `exec -- uptime` must neither be the run that a bare `rollback` takes, nor push out backups."""
        result, has_ended = self.result, self.journal.run.state in ("done", "failed")
        is_still = not (result.unknown or any(not each.tolerated for each in result.changes))
        is_sound = (
            all(each.verdict == "clean" for each in result.checks) and not self._phase.options.allow_leftovers
        )
        return self.work.phase.name.startswith(EXEC) and has_ended and is_still and is_sound

    def _take_verdict(self) -> bool:
        """From the journal, if the agent was judged before the run was interrupted."""
        if verdict := self.journal.verdict:
            result = self.result
            result.changes, result.checks, result.compared = verdict.changes, verdict.checks, True
            result.unknown, result.not_covered = verdict.unknown, verdict.not_covered
            result.platform = verdict.platform
        return verdict is not None

    def _run(
        self, steps: Sequence[ReadyStep], results: list[StepResult], context: StepContext, settles: bool
    ) -> tuple[StepRunner, bool]:
        """Runs the steps and proves the login. Also tells whether they all succeeded, and still hold."""
        agent, guard = self.agent, self.guard
        for _ in range(_ATTEMPTS):
            runner = StepRunner(self._fleet, agent, context)
            all_ran = runner.run(steps, results)
            unknown = [step.name for step in results if step.status == "unknown"]
            # A command is claimed on the agent, so trying it again only fetches its outcome.
            begun = [self.journal.progress(name) for name in unknown]
            has_written = any(each and (each.wrote or each.cleared) for each in begun)
            if not unknown or has_written or not guard.can_go_on():
                break
        if all_ran and settles and (seconds := self.work.phase.options.settle):
            self._fleet.progress.working(agent.name, f"settling for {seconds:g} s")
            self._fleet.cancel.wait(seconds)
        guard.prove(is_cut_short=bool(unknown))
        if self.journal.folder.is_lost:
            raise HostStateError(LOST)
        if guard.has_reverted:
            results[:] = [
                replace(step, status="failed", detail="cut short by the agent's own undo")
                if step.status == "unknown"
                else step
                for step in results
            ]
        return runner, all_ran and not guard.has_failed

    def _declared(self, runners: Sequence[StepRunner], *, all_steps_ran: bool) -> Declared:
        side_effects = (rule for runner in runners for rule in runner.side_effects)
        return replace(
            self.work.declared,
            effects=tuple(effect for runner in runners for effect in runner.effects),
            expect=(*side_effects, *self.work.declared.expect),
            all_steps_ran=all_steps_ran,
            run=acting(self.journal),
            jobs_beside=self._phase.jobs_of_others(self.work),
        )

    def _judge(
        self, before: AgentState, runner: StepRunner, recording: Recording, all_steps_ran: bool
    ) -> AgentState:
        """Returns the second snapshot."""
        agent, result, cancel, phase = self.agent, self.result, self._fleet.cancel, self.work.phase
        self._fleet.progress.working(agent.name, "taking a snapshot")
        after, unknown = snapshot_again(agent, before, cancel), result.unknown
        declared = self._declared([runner], all_steps_ran=all_steps_ran)
        judge(before, after, declared).report_to(result, agent.redactor)
        result.unknown = result.unknown or [gap for gap in unknown if gap.kind == WHOLE_AGENT]
        recording.add("after", after)
        self.last_seen = after if phase.is_a_wrap else None
        is_excused = self.journal.options.allow_leftovers or phase.recovers or phase.is_a_restore
        if not (is_excused or cancel.is_set() or after.is_hidden(WHOLE_AGENT, "")):
            with self.noting_errors():
                leftovers.add_leftovers(self._fleet, self.journal, self.work, after, declared)
        if all_steps_ran and not cancel.is_set():
            result.checks += self.work.checks.after(self._checker, agent, after, result.checks)
            if not is_excused:
                leftovers.count_broken_checks(result)
        if phase.is_a_restore:  # what it put back is no phase's work, and what it mended is unknown no more
            mended = {gap.place for gap in before.unknown} - {gap.place for gap in after.unknown}
            result.unknown = [gap for gap in result.unknown if gap.place not in mended]
        else:
            remember_managed_files(
                self.journal, agent.redactor, runner.effects, result.steps, result.changes, after
            )
        if self._is_settled:
            self.journal.keep_verdict(result)
        return after

    def _judge_again(
        self, before: AgentState, after: AgentState | None, runner: StepRunner, later: StepRunner
    ) -> None:
        """What `after_success` changes needs no declaring, but for a loss. A resumed run has no `after`."""
        agent, result, seen = self.agent, self.result, AgentResult(self.agent.name)
        self._fleet.progress.working(agent.name, "taking a snapshot")
        last = snapshot_again(agent, before, self._fleet.cancel)
        declared = self._declared([later] if after else [runner, later], all_steps_ran=False)
        judge(after or before, last, declared).report_to(seen, agent.redactor)
        self._after_success = seen.changes
        told = [(change.identity, change.after) for change in result.changes]
        losses = (each for each in seen.changes if each.is_loss and each.status == "unexpected")
        new = (each for each in losses if (each.identity, each.after) not in told)
        result.changes += [replace(each, reason="during after_success") for each in new]
        result.unknown += [gap for gap in seen.unknown if gap not in result.unknown]
        if all(step.verdict == "clean" for step in result.after_success) and not self._fleet.cancel.is_set():
            passed = {check.name for check in result.checks if check.when == "after" and check.passed}
            shared = PhaseChecks([each for each in self.work.checks.shared if each.check.name in passed])
            again = shared.after(self._checker, agent, last, [])
            broken = {check.name: check for check in again if check.verdict != "clean"}
            result.checks = [
                broken.get(check.name, check) if check.when == "after" else check for check in result.checks
            ]
        remember_managed_files(self.journal, agent.redactor, later.effects, result.after_success)
        if self._is_settled:
            self.journal.keep_verdict(result)

    @property
    def _is_settled(self) -> bool:
        """Whether another snapshot could teach nothing more."""
        result = self.result
        if self._fleet.cancel.is_set() or any(step.status == "unknown" for step in result.all_steps):
            return False
        return not self.has_failed or self._phase.report.verdict_of(result) == "failed"

    def _end(self, backup: Backup, after: AgentState | None) -> None:
        result, journal = self.result, self.journal
        unknown_steps = [step for step in result.all_steps if step.status == "unknown"]
        if any(step.is_undecided for step in unknown_steps):
            self._machine.move(RunState.UNDECIDED)
        tidying = backup.dropping_lockout_copies() if self._is_settled and not self.guard.has_failed else ":"
        backup = Backup(journal, self.agent.redactor)
        if unknown_steps and not self._fleet.cancel.is_set():
            self._session.stay_locked.add(self.agent.name)
        elif any(step.has_acted for step in journal.begun.values()):
            try:
                assert self._before
                changes = [*own_changes(result), *self._after_success]
                is_readable = adopt(backup, self.agent, self._before, changes, result.unknown)
                if is_readable and not journal.may_be_outlasted:
                    backup.note_what_is_left(after)
            except HostStateError as error:
                # What locked us out may be unreadable. The rollback comes next, and tells if it stays so.
                if not self.guard.has_failed or journal.folder.is_out_of_reach(error):
                    raise
            if any(step.is_command and step.has_acted for step in journal.steps.values()):
                with contextlib.suppress(HostStateError):  # a rollback then has only the saved crontab
                    Crontabs(backup).keep_what_is_left()
        else:
            journal.log.put("left", backup.saved)
        flush = partial(journal.folder.flush, tidying, cleanup=True)
        if self._is_settled:
            self._machine.move(RunState.FAILED if self.has_failed else RunState.DONE, confirm=flush)
        else:
            flush()
