"""Rolls one phase out, batch by batch, and stops on what nobody declared."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from fleetdeploy.deploy.agent_run import AgentRun
from fleetdeploy.deploy.checks import FleetChecker
from fleetdeploy.deploy.history import Recording
from fleetdeploy.deploy.recovery import RecoveryRequest
from fleetdeploy.deploy.rollback import Rollback
from fleetdeploy.deploy.runner import OnceOnly
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.states import RunState
from fleetdeploy.deploy.work import PhaseWork
from fleetdeploy.hoststate.step_journal import Decision
from fleetdeploy.report.headline import run_name
from fleetdeploy.signals import SIGNALS
from fleetdeploy.snapshot.parallel import for_each
from fleetdeploy.text import counted, joined

_MOST_HELD_WHOLE = 200  # of the agents' file listings


class Rollout:
    """Its agents must be locked. A report that already names a run goes on with that one."""

    def __init__(
        self,
        session: Session,
        phase: PhaseWork,
        decisions: Mapping[str, Decision] = {},
        *,
        is_one_of_all: bool = False,
    ) -> None:
        self._session, self._fleet, self._phase, self._report = session, session.fleet, phase, phase.report
        self._decisions, self._is_one_of_all = decisions, is_one_of_all
        self._recording = Recording(session.store, phase.report)
        self._id, self._started = self._recording.run_id, time.time()
        self._rollback: Rollback | None = None
        self.once = OnceOnly()
        works = phase.agents.values()
        checks = (work.checks.everything for work in works)
        self._checker = FleetChecker(session.fleet, [work.agent for work in works], checks)
        self.agents = [AgentRun(session, phase, work, self._id, self._checker) for work in works]

    @SIGNALS.held()
    def run(self) -> bool:
        """Whether a later phase may follow."""
        try:
            with self._report.noting_interruption():
                done = {agent.name for agent in self.agents if agent.result.compared}
                names = self._phase.agents.keys()
                meant = self._fleet.view.chosen(self._phase.phase.options.agents)
                self._checker.read(waiting=names - done, done=done, left_out=meant - names)
                self._finish_resumed()
                self._run_batches()
                self._roll_back_failures()
        finally:
            self._close()
        return not self._report.interrupted and not any(agent.has_failed for agent in self.agents)

    def each(self, agents: Sequence[AgentRun], work: Callable[[AgentRun], object]) -> None:
        def run(agent: AgentRun) -> None:
            with agent.noting_errors():
                work(agent)
            if len(agents) > _MOST_HELD_WHOLE:
                agent.rest()

        for_each(agents, run, self._fleet.settings.jobs, self._fleet.cancel)

    def _finish_resumed(self) -> None:
        """Whatever else has gone wrong, an agent is not left halfway."""
        resumed = _not_failed(agent for agent in self.agents if agent.is_resumed)
        if resumed:
            self._fleet.progress.stage(f"going on with {joined([agent.name for agent in resumed])}")
        # Only the agent that began a `once` step can learn how it ended.
        leaders = [
            agent
            for agent in resumed
            for ready in agent.work.all_steps
            if ready.once and agent.journal.progress(ready.name) and not agent.journal.outcome(ready.name)
        ]
        self._run_batch(list(dict.fromkeys(leaders)))
        self._run_batch([agent for agent in resumed if agent not in leaders])

    def _run_batches(self) -> None:
        title, progress = run_name(self._phase.phase.name), self._fleet.progress
        due = {agent.name: agent for agent in self.agents if not agent.result.touched}
        batches = [[due[name] for name in batch if name in due] for batch in self._phase.options.batches]
        everyone, first = _not_failed(due.values()), next(filter(None, batches), [])
        if not everyone or self._must_stop():
            return
        # An agent that we can't see may stop the rollout, and the time to learn that is before it starts.
        progress.stage(f"{title}: preflight on {counted(len(everyone), 'agent')}")
        self.each(everyone, lambda agent: agent.preflight(is_next=agent in first))
        if not self._must_stop():
            # Every agent learns of the run before the first is touched, so any can tell another operator.
            new = [agent for agent in _not_failed(everyone) if agent.state is RunState.NEW]
            self.each(new, lambda agent: agent.announce(self._started, is_next=agent in first))
        for number, batch in enumerate(batches, 1):
            if self._must_stop():
                return
            if not batch:
                continue
            canary, names = " (canary)" if batch[0].result.canary else "", [agent.name for agent in batch]
            progress.stage(f"{title}: batch {number} of {len(batches)}{canary}: {joined(names)}")
            if batch is not first:
                # Afresh, or what happened while earlier batches ran would be blamed on the phase.
                self.each(_not_failed(batch), lambda agent: agent.preflight(is_next=True))
            if not self._must_stop():
                self._run_batch(_not_failed(batch))

    def _run_batch(self, agents: Sequence[AgentRun]) -> None:
        if not agents:
            return
        self.each(agents, lambda agent: agent.back_up(self._recording))
        self._recording.commit("before")
        if agents[0].is_resumed or not self._must_stop():
            self._carry_out(_not_failed(agents))
            self._recording.commit("after")
            self._roll_back_failures()

    def _carry_out(self, agents: Sequence[AgentRun]) -> None:
        """An agent that had to queue for its turn is spared if another has failed meanwhile."""
        queued = set(agents[self._fleet.settings.jobs :])
        # Those that have failed or are under way, as asking all of a thousand each time takes too long.
        in_doubt = set(filter(_is_in_trouble, self.agents))

        def carry_out(agent: AgentRun) -> None:
            if agent.is_resumed or agent not in queued or not self._must_stop(in_doubt.copy()):
                in_doubt.add(agent)
                self._apply(agent)
                if not _is_in_trouble(agent):
                    in_doubt.discard(agent)

        self.each(agents, carry_out)

    def _apply(self, agent: AgentRun) -> None:
        ledger = agent.journal.folder.ledger
        if self._is_one_of_all and ledger.rollout_start not in ledger.runs:
            ledger.set_rollout_start(self._id)
        agent.apply(self.once, self._recording, self._decisions.get(agent.name))

    def _must_stop(self, among: Collection[AgentRun] | None = None) -> bool:
        agents = self.agents if among is None else among
        failed = [agent for agent in agents if agent.has_failed]
        return (
            len(failed) > self._phase.phase.options.max_failures
            or any(
                agent.result.canary or agent.is_lost_in_a_reboot or agent.holds_all_back for agent in failed
            )
            or any(agent.journal.folder.is_lost or agent.guard.has_failed for agent in agents)
        )

    def _roll_back_failures(self) -> None:
        is_asked = self._phase.phase.options.on_failure == "rollback"
        tried = {result.name for result in self._rollback.report.agents} if self._rollback else set()
        # By the ledger, as an agent that undoes the run by itself says so only there.
        states = {agent: RunState.of(agent.journal.run) for agent in self.agents if agent.is_in_ledger}
        failed = [
            agent
            for agent, state in states.items()
            if state in (RunState.FAILED, RunState.ROLLING_BACK) and agent.name not in tried
            if is_asked or agent.guard.has_failed
        ]
        if failed:
            request = RecoveryRequest(self._id, apply=True)
            self._rollback = self._rollback or Rollback(self._session, failed[0].journal.run, request)
            self._report.rollback = self._rollback.report
            stays = any(
                agent.result.touched and state in (RunState.RESUMED, RunState.DONE)
                for agent, state in states.items()
            )
            agents, batches = [each.agent for each in failed], self._phase.options.batches
            self._rollback.apply(agents, batches, leaves_others=stays or not self._must_stop())

    def _close(self) -> None:
        report, in_ledger = self._report, [agent for agent in self.agents if agent.is_in_ledger]
        for result in report.agents:
            if result.touched and not (result.compared or result.unknown):
                result.add_unknown("no snapshot was taken after its steps")
        unreached = (each for each in self.agents if each.result.unknown and not each.result.touched)
        is_unfinished = any(agent.result.is_unfinished for agent in in_ledger)
        # The run stays open if `resume` could get further.
        is_cut_short = report.interrupted or is_unfinished or any(each.has_failed for each in unreached)
        if self._phase.phase.is_a_command:  # it is never resumed, so only an agent left halfway keeps it open
            is_cut_short = is_unfinished
        for agent in in_ledger:
            agent.close(is_cut_short=is_cut_short)
        for agent in self.agents:
            agent.work.refuse_unmet()
        self._recording.commit("after")
        if self._rollback:
            undone = self._rollback.report
            undone.interrupted = report.interrupted and not all(each.compared for each in undone.agents)
            self._rollback.finish()
        self._recording.finish()


def _is_in_trouble(agent: AgentRun) -> bool:
    return agent.has_failed or agent.journal.folder.is_lost or agent.guard.has_failed


def _not_failed(agents: Iterable[AgentRun]) -> list[AgentRun]:
    return [agent for agent in agents if not agent.has_failed]
