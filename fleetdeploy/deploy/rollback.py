"""Undoes a run on some agents."""

import time
from collections.abc import Mapping, Sequence

from fleetdeploy.capture.fleet import Member
from fleetdeploy.deploy.agent_rollback import AgentRollback, Order
from fleetdeploy.deploy.recording import Recording
from fleetdeploy.deploy.rollback_checks import RollbackChecks
from fleetdeploy.deploy.session import Session
from fleetdeploy.model.result import AgentResult, Refusal, Report
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.records.keeper import Decision
from fleetdeploy.records.log import RecordError
from fleetdeploy.steps.swap import grouped
from fleetdeploy.steps.target import StepUnknownError
from fleetdeploy.text import joined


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
        self.report = Report("plan" if is_plan else "rollback", phase, planned="rollback", undoes=run_id)
        self.recording = None if is_plan else Recording(session.store, self.report)
        self._order = Order(session, run_id, overwrite, decisions, self.recording)

    def apply(
        self, members: Sequence[Member], batches: Sequence[Sequence[str]], *, leaves_others: bool
    ) -> None:
        """It goes in the run's `batches`. `leaves_others` says that the run stays in force on some agent."""
        results = {member.name: AgentResult(member.name, member.home) for member in members}
        self.report.agents += results.values()
        fleet = self._order.session.fleet
        checks = RollbackChecks(fleet, members if self.recording else [])
        down: dict[str, list[str]] = {}

        def work(member: Member) -> None:
            result = results[member.name]
            result.started = time.time() if self.recording else None
            try:
                if member.unreachable:
                    raise RecordError(member.unreachable)
                down[member.name] = AgentRollback(self._order, member, result, checks).run(leaves_others)
            except (RecordError, StepUnknownError) as error:
                result.unknown.append(Gap(member.name, WHOLE_AGENT, member.redactor.mask(str(error))))
            except Exception as error:  # one agent's record must not keep the others from going back
                reason = f"its record is damaged, or this is a bug in fleetdeploy: {error!r}"
                result.unknown.append(Gap(member.name, WHOLE_AGENT, member.redactor.mask(reason)))
            result.ended = result.started and time.time()
            fleet.progress.finished(member.name, self.report.verdict_of(result) if self.recording else None)

        numbers = {name: number for number, batch in enumerate(batches, 1) for name in batch}
        for member in members:
            results[member.name].batch = numbers.get(member.name) if self.recording else None
        groups = grouped(members, lambda member: f"{results[member.name].batch or 0:09}")
        for _, batch in sorted(groups.items()):
            if broken := [
                f"{joined(services)} down on {name}" for name, services in down.items() if services
            ]:
                reason = f"not rolled back, as that left {broken[0]}; mend that, or leave it out with --limit"
                for member in batch:
                    results[member.name].refusals.append(Refusal("record", reason))
                continue
            names = joined([member.name for member in batch])
            fleet.progress.stage(f"rolling back {names}" if self.recording else "planning")
            fleet.for_each(batch, work)

    def finish(self) -> None:
        if self.recording:
            self.recording.commit("before")
            self.recording.commit("after")
            self.recording.finish()
