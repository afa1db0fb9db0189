"""Undoes a run, and proves it with a third snapshot."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.capture.fleet import Member
from fleetdeploy.deploy import managed
from fleetdeploy.deploy.looks import look_again, watching_as_then
from fleetdeploy.deploy.recording import Recording
from fleetdeploy.deploy.rollback_checks import RollbackChecks
from fleetdeploy.deploy.runner import OnceOnly, Setting, StepRunner
from fleetdeploy.deploy.service_states import ServiceStates, is_only_restarted
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.undoing import Chore, in_reverse, undos_in_inventory, undos_of
from fleetdeploy.diff.verdict import judge
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.footprint import Undo
from fleetdeploy.model.patterns import PathPatterns, escape_path
from fleetdeploy.model.result import AgentResult, Refusal, Report
from fleetdeploy.model.snapshot import CRONTAB, WHOLE_AGENT, AgentState, Gap
from fleetdeploy.records.backup import Backup
from fleetdeploy.records.detached import await_command
from fleetdeploy.records.keeper import UNDECIDED, Decision, claim_of
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.restarts import OwedRestarts
from fleetdeploy.records.restorable import Limits, look_now, restorable
from fleetdeploy.records.restore import Restore
from fleetdeploy.records.run_record import RunRecord
from fleetdeploy.steps.target import Pretended, StepUnknownError
from fleetdeploy.text import joined

# A command is stopped by its own timeout long before this.
_SECONDS_FOR_A_RUNNING_STEP = 86400


class Rollback:
    def __init__(
        self,
        session: Session,
        run_id: str,
        phase: str,
        overwrite: Sequence[str] = (),
        decisions: Mapping[str, Decision] = {},
        *,
        is_plan: bool = False,
    ) -> None:
        """Unless it `is_plan`, the agents must be locked."""
        self.session, self.overwrite, self.decisions = session, overwrite, decisions
        self.report = Report("plan" if is_plan else "rollback", phase, planned="rollback", undoes=run_id)
        self.run_id, self.recording = run_id, None if is_plan else Recording(session.store, self.report)

    def apply(self, members: Sequence[Member], *, leaves_others: bool) -> None:
        """`leaves_others` says that the run stays in force on some agent."""
        results = {member.name: AgentResult(member.name, member.home) for member in members}
        self.report.agents += results.values()
        fleet = self.session.fleet
        checks = RollbackChecks(fleet, members if self.recording else [])

        def work(member: Member) -> None:
            result = results[member.name]
            result.started = time.time() if self.recording else None
            try:
                if member.unreachable:
                    raise RecordError(member.unreachable)
                _AgentRollback(self, member, result, checks).run(leaves_others)
            except (RecordError, StepUnknownError) as error:
                result.unknown.append(Gap(member.name, WHOLE_AGENT, member.redactor.mask(str(error))))
            result.ended = result.started and time.time()
            fleet.progress.finished(member.name, self.report.verdict_of(result) if self.recording else None)

        fleet.progress.stage(f"rolling back {joined(list(results))}" if self.recording else "planning")
        fleet.for_each(members, work)

    def finish(self) -> None:
        if self.recording:
            self.recording.commit("before")
            self.recording.commit("after")
            self.recording.finish()


class _AgentRollback:
    def __init__(
        self, rollback: Rollback, member: Member, result: AgentResult, checks: RollbackChecks
    ) -> None:
        self._checks = checks
        self._rollback, self._fleet, self._member, self._result = (
            rollback,
            rollback.session.fleet,
            member,
            result,
        )
        self._record = RunRecord(rollback.session.folders[member.name], rollback.run_id)
        self._backup = Backup(self._record, member.redactor)
        self._phase = self._fleet.view.inventory.all_phases.get(self._record.run.phase)
        self._steps = {name: step for name, step in self._record.begun.items() if _is_of_the_phase(name)}
        self._is_real = rollback.recording is not None

    def run(self, leaves_others: bool) -> None:
        record, member, result = self._record, self._member, self._result
        _ = record.roster
        before, watch = record.first_look(member.name)
        watch_now = member.watch
        watching_as_then(member, watch)
        if self._is_real:
            self._take_charge()
        self._fleet.progress.working(member.name, "comparing it with its backup")
        chores = self._chores(before, leaves_others)
        restarts = OwedRestarts(record.folder, member.watch, Pretended())
        decision = self._rollback.decisions.get(member.name)
        backup = self._backup if self._is_real else None
        setting = Setting(before, restarts, record, backup, decision=decision, is_rollback=True)
        is_complete = StepRunner(self._fleet, member, OnceOnly(), setting).run(chores, result.steps)
        result.is_undecided = any(step.detail.endswith(UNDECIDED) for step in result.steps)
        if self._rollback.recording:
            self._prove(before, self._rollback.recording, is_complete)
        member.watch = watch_now

    def _take_charge(self) -> None:
        record = self._record
        self._result.touched = True
        record.folder.ledger.update(record.id, state="rolling back")
        for name, step in record.begun.items():
            if step.has_acted and not record.outcome(name):
                self._fleet.progress.working(self._member.name, f"waiting for {name}")
                await_command(
                    record.folder, claim_of(record, name, step.attempt), _SECONDS_FOR_A_RUNNING_STEP
                )
        record.sweep([path for path in self._backup.saved.entries if path != CRONTAB])
        self._rollback.session.stay_locked.discard(self._member.name)

    def _chores(self, before: AgentState, leaves_others: bool) -> list[Chore]:
        member, record, result = self._member, self._record, self._result
        limits = self._limits(before)
        now = look_now(record, self._backup, member.redactor)
        allowed = restorable(now, self._backup, list(self._steps.values()), limits)
        for path, why in allowed.refused.items():
            key = CRONTAB if path == limits.crontab else paths.key_of(path, member.home)
            result.refusals.append(Refusal("edited", f"{key} {why}", f"--overwrite {shell.quote(key)}"))
        undos = undos_of(self._steps, self._undos_in_inventory(), member.home, leaves_others=leaves_others)
        result.notes += undos.notes
        result.refusals += [Refusal("record", reason) for reason in undos.missing]
        services = ServiceStates(before, member.look(), self._steps, record.verdict)
        is_stale = bool(allowed.paths) or not record.journal.get("services restarted", bool)
        if self._is_real and is_stale:
            record.journal.put("services restarted", None)
        displaced = f"{record.path}/displaced/{self._rollback.report.run or 'RUN'}"
        chores = list(services.stopping())
        for part in in_reverse(self._steps, undos, allowed.paths, limits.crontab):
            if isinstance(part, Chore):
                chores.append(part)
            else:
                restore = Restore(record, self._backup, limits, part, allowed.in_doubt, displaced)
                chores.append(Chore("restore", "from the backup", restore))
        chores += services.starting(allowed.paths, may_restart=is_stale)
        # Unlike an `undo`, these are worked out afresh by each rollback.
        return [
            replace(chore, key=chore.key or f"rollback {self._rollback.report.run} {number}")
            for number, chore in enumerate([*chores, *undos.last])
        ]

    def _limits(self, before: AgentState) -> Limits:
        member, scope = self._member, before.files.scope if before.files else None
        crontab = self._record.journal.get("crontab", str) or CRONTAB
        written = [paths.absolute(path, member.home) for path in self._rollback.overwrite]
        real = (
            [scope.real_path(paths.key_of(path, member.home), follow=True) for path in written]
            if scope
            else []
        )
        overwrite = [*written, *real, *([crontab] if CRONTAB in self._rollback.overwrite else [])]
        owned = before.owned_paths(member.declared.agent_owned)
        return Limits(
            owned,
            PathPatterns(member.watch.ignore, member.home),
            overwrite,
            crontab,
            scope.links if scope else {},
        )

    def _undos_in_inventory(self) -> dict[str, Undo]:
        """The phase may have changed since, or be gone; whatever fails to render is then not found."""
        if not (self._phase and any(step.undo for step in self._steps.values())):
            return {}
        return undos_in_inventory(self._fleet, self._member, self._phase, self._steps, self._result.notes)

    def _prove(self, before: AgentState, recording: Recording, is_complete: bool) -> None:
        member, record, result, cancel = self._member, self._record, self._result, self._fleet.cancel
        if self._phase and any(step.status == "changed" for step in result.steps):
            cancel.wait(self._phase.options.settle)
        self._fleet.progress.working(member.name, "taking a snapshot")
        third = look_again(member, before, cancel)
        databases = record.journal.starting("restored ", str)
        rules = tuple(
            Rule("file", ("changed",), escape_path(path), reason="restored by SQLite") for path in databases
        )
        judge(before, third, replace(member.declared, expect=rules)).report_to(result, member.redactor)
        result.changes = [
            replace(change, status="expected", reason="restarted") if is_only_restarted(change) else change
            for change in result.changes
        ]
        recording.add("before", before)
        recording.add("after", third)
        earlier = (record.journal.get("checked", AgentResult) or result).checks
        result.checks = [] if cancel.is_set() else self._checks.after(member, third, earlier)
        managed.forget(record, third, member.redactor)
        if is_complete:
            record.journal.put("services restarted", True)
        if is_complete and not result.refusals:
            record.folder.ledger.update(record.id, state="rolled back")
        record.folder.flush(cleanup=True)


def _is_of_the_phase(step: str) -> bool:
    return step.startswith(("step ", "after_success "))
