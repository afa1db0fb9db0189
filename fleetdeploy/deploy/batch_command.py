"""A rollout whose one step is another tool's command, which runs here, once for each batch."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.deploy.agent_run import AgentRun
from fleetdeploy.deploy.attached import run_attached
from fleetdeploy.deploy.rollout import Rollout
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import PhaseWork
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import InputError
from fleetdeploy.frozen import mutable
from fleetdeploy.hoststate.kept import KeptCopies
from fleetdeploy.model.declared import Acting
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.results.result import AgentResult, CheckResult, Edit
from fleetdeploy.steps.base import Told
from fleetdeploy.steps.target import StepFailedError, Target
from fleetdeploy.text import counted, joined

_TIMED_OUT, _SIGNALLED = 124, 128  # the statuses of `timeout`, and above which a signal or `ssh` gave up


@mutable
class BatchCommand:
    """As a step it only tells how the command ended, as that has run by then."""

    subject: str
    call: Callable[[Sequence[str]], tuple[list[str], dict[str, str]]]  # arguments and variables, for a batch
    stdout_is_taken: bool
    failure: str | None = None

    def footprint(self, home: str) -> Footprint:
        return Footprint(runs_command=True)

    def apply(self, target: Target) -> Iterator[Told]:
        yield Edit("run", "changed", self.subject, "on the controller")
        if self.failure:
            raise StepFailedError(self.failure)


class BatchRollout(Rollout):
    def __init__(self, session: Session, phase: PhaseWork, *, command: BatchCommand) -> None:
        super().__init__(session, phase)
        self._command = command

    @property
    def _is_cut_short(self) -> bool:
        status = self._report.command_status or 0
        return self._report.interrupted or status == _TIMED_OUT or status > _SIGNALLED

    def _must_stop(self, among: Collection[AgentRun] | None = None) -> bool:
        return self._report.interrupted or super()._must_stop(among)

    def _roll_back_failures(self) -> None:
        """After Ctrl-C, the tool's task may go on there, and would outlast a rollback."""
        if not self._report.interrupted or any(agent.guard.has_failed for agent in self.agents):
            super()._roll_back_failures()

    def _carry_out(self, agents: Sequence[AgentRun]) -> None:
        others = [agent for agent in self.agents if agent not in agents]
        if agents[0].result.batch == 1:
            self.each(others, self._keep)
        # Each has it in its journal first, so that a rollback knows of the command whatever becomes of us.
        self.each(agents, AgentRun.begin)
        has_run = not any(agent.has_failed for agent in agents)
        self._command.failure = self._run_command(agents) if has_run else "not started, as an agent was lost"
        self.each([agent for agent in agents if not agent.result.unknown], self._finish)
        self._add_notes(agents)
        if others and has_run:
            self._fleet.progress.stage(f"looking at {counted(len(others), 'agent')} outside the batch")
            self.each(others, lambda agent: self._hold_still(agent, agents))

    def _add_notes(self, agents: Sequence[AgentRun]) -> None:
        for result in (agent.result for agent in agents):
            if self._is_cut_short:
                result.notes.append(
                    "a task that the command began may still be running; roll back once it has ended"
                )
            elif result.canary and not self._must_stop() and all(each.tolerated for each in result.changes):
                idle = "the command changed nothing that is watched, so this canary proves little"
                idle += "; if it skips this agent, use --limit to name only the agents that it is for"
                result.notes.append(idle)
                self._fleet.progress.stage(f"{result.name}: {idle}")

    def _keep(self, agent: AgentRun) -> None:
        """The command may reach it before its turn, and `restore` can then put that back."""
        assert agent.last_seen
        self._recording.add("before", agent.last_seen)
        KeptCopies(agent.agent, agent.journal.folder).keep(agent.last_seen, None, spares_baseline=True)

    def _run_command(self, agents: Sequence[AgentRun]) -> str | None:
        """Why it failed, if it did."""
        command, report, names = self._command, self._report, [agent.name for agent in agents]
        self._recording.commit("before")
        self._fleet.progress.stage(f"running {command.subject} for {joined(names)}")
        try:
            with report.noting_interruption():
                report.command_status = run_attached(
                    *command.call(names), stdout_is_taken=command.stdout_is_taken
                )
        except InputError as error:
            return str(error)
        if report.interrupted:
            return "interrupted"
        return f"exit status {report.command_status}" if report.command_status else None

    def _finish(self, agent: AgentRun) -> None:
        if self._is_cut_short:
            agent.journal.note_cut_short()
        agent.apply(self.once, self._recording, None)

    def _hold_still(self, agent: AgentRun, batch: Sequence[AgentRun]) -> None:
        """Only a rule that names its `agents` excuses a change outside the batch, as of a load balancer."""
        before, result, seen = agent.last_seen, agent.result, AgentResult(agent.name)
        assert before
        self._fleet.progress.working(agent.name, "taking a snapshot")
        agent.last_seen = now = agent.agent.snapshot()
        named = [rule for rule in self._phase.phase.options.expect if rule.agents]
        view = self._fleet.agent_view(agent.agent, self._fleet.view.inventory.mistakes())
        judge(before, now, replace(view.declared(named), run=Acting(True))).report_to(
            seen, agent.agent.redactor
        )
        self._fleet.progress.finished(agent.name)
        result.unknown += [gap for gap in seen.unknown if gap not in result.unknown]
        if not (strays := [change for change in seen.changes if change.status == "unexpected"]):
            return
        when = f"while the command ran for {joined([each.name for each in batch], 3)}"
        result.changes += [replace(change, reason=when) for change in strays]
        is_excused = self._report.fail_on == "never"
        result.checks.append(
            CheckResult("outside the batch", "after", False, f"it changed {when}", excused=is_excused)
        )
        if not result.touched:
            self._recording.add("after", now)
            back = f"fleetdeploy restore '*' --to {self._id}-before --limit {shell.quote(agent.name)}"
            result.notes.append(f"it had no turn, so no rollback covers it; to put it back: {back}")
