"""Rolls one phase out, batch by batch, and stops on what nobody declared."""

from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.deploy.recording import Recording
from fleetdeploy.deploy.runner import OnceOnly, StepRunner, not_run
from fleetdeploy.deploy.work import PhaseWork
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import Interrupted
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.store import Store
from fleetdeploy.text import counted, joined


def roll_out(fleet: Fleet, store: Store, phases: Sequence[PhaseWork]) -> list[Report]:
    """Runs the phases in order, as far as they go well."""
    store.remember({secret for member in fleet.members.values() for secret in member.redactor.spellings})
    reports: list[Report] = []
    for number, phase in enumerate(phases, 1):
        reports.append(phase.report)
        try:
            may_go_on = _Rollout(fleet, store, phase).run()
        except Interrupted:
            phase.report.interrupted, may_go_on = True, False
        except StoreError as error:
            # Exit 2 says that nothing was touched, and an earlier phase's report must not be lost.
            if number == 1:
                raise
            first = phase.report.agents[0]
            first.unknown.append(Gap(first.name, WHOLE_AGENT, f"the run can't be recorded: {error}"))
            may_go_on = False
        if not may_go_on:
            phase.report.not_started = [later.phase.name for later in phases[number:]]
            break
    return reports


class _Rollout:
    def __init__(self, fleet: Fleet, store: Store, phase: PhaseWork) -> None:
        self._fleet, self._phase, self._report = fleet, phase, phase.report
        self._recording = Recording(store, phase.report)
        self._once = OnceOnly()
        self._before: dict[str, AgentState] = {}
        self._queued: set[str] = set()
        for work in phase.agents.values():
            work.result.after_success = [not_run(work.member, ready) for ready in work.after_success]

    def run(self) -> bool:
        """Whether a later phase may follow."""
        try:
            self._batches()
        except Interrupted:
            self._report.interrupted = True
        finally:
            for result in self._report.agents:
                if result.touched and not result.compared:
                    result.unknown.append(
                        Gap(result.name, WHOLE_AGENT, "it was not looked at after its steps")
                    )
            self._recording.commit("after")
            self._recording.finish()
        return not self._report.interrupted and not self._failures()

    def _batches(self) -> None:
        name, batches = self._phase.phase.name, self._phase.batches
        everyone = [work.member for work in self._phase.agents.values()]
        # An agent that we can't see may stop the rollout, and the time to learn that is before it starts.
        self._fleet.progress.stage(f"phase {name}: looking at {counted(len(everyone), 'agent')}")
        self._look(everyone, keep=batches[0])
        for number, batch in enumerate(batches, 1):
            if self._must_stop():
                return
            canary = " (canary)" if self._phase.agents[batch[0].name].result.canary else ""
            names = joined([member.name for member in batch])
            self._fleet.progress.stage(f"phase {name}: batch {number} of {len(batches)}{canary}: {names}")
            if number > 1:
                # Afresh, or what happened while earlier batches ran would be blamed on the phase.
                self._look(self._sound(batch), keep=batch)
                if self._must_stop():
                    return
            self._apply_to(self._sound(batch))

    def _look(self, members: Sequence[Member], keep: Sequence[Member]) -> None:
        kept = {member.name for member in keep}

        def note(state: AgentState) -> None:
            result = self._phase.agents[state.name].result
            if not self._fleet.cancel.is_set():
                result.unknown, result.not_covered = list(state.unknown), list(state.not_covered)
            if state.name in kept:
                self._before[state.name] = state

        self._fleet.look(members, note)

    def _apply_to(self, members: Sequence[Member]) -> None:
        for member in members:
            self._recording.add("before", self._before[member.name])
        self._recording.commit("before")
        if not self._must_stop():
            self._queued = {member.name for member in members[self._fleet.settings.jobs :]}
            self._fleet.for_each(members, self._apply)
            self._recording.commit("after")

    def _apply(self, member: Member) -> None:
        work, before = self._phase.agents[member.name], self._before.pop(member.name)
        result, progress = work.result, self._fleet.progress
        if member.name in self._queued and self._must_stop():
            return
        result.touched = True
        runner = StepRunner(self._fleet, member, self._once)
        all_steps_ran = runner.run(work.steps, result.steps)
        progress.working(member.name, "taking a snapshot")
        after = self._look_after(member)
        expect = (*runner.side_effects, *work.declared.expect)
        declared = replace(
            work.declared, effects=tuple(runner.effects), expect=expect, all_steps_ran=all_steps_ran
        )
        judge(before, after, declared).report_to(result, member.redactor)
        self._recording.add("after", after)
        if all_steps_ran and not self._has_failed(result):
            runner.run(work.after_success, result.after_success)
        progress.finished(member.name, self._report.verdict_of(result))

    def _look_after(self, member: Member) -> AgentState:
        """Even after Ctrl-C, the user should learn what the steps did."""
        cancel = self._fleet.cancel
        if not cancel.is_set():
            state = member.look()
            if not (cancel.is_set() and state.unknown):
                return state
        return member.look(cleanup=True)

    def _has_failed(self, result: AgentResult) -> bool:
        return (
            self._report.verdict_of(replace(result, unknown=self._phase.blocking(result.unknown))) != "clean"
        )

    def _sound(self, members: Sequence[Member]) -> list[Member]:
        return [member for member in members if not self._has_failed(self._phase.agents[member.name].result)]

    def _failures(self) -> list[AgentResult]:
        return [result for result in self._report.agents if self._has_failed(result)]

    def _must_stop(self) -> bool:
        failures = self._failures()
        return len(failures) > self._phase.phase.options.max_failures or any(
            result.canary for result in failures
        )
