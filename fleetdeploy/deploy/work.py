"""A phase made ready for its agents: every step rendered, before any of them is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.deploy.batches import split
from fleetdeploy.inventory.agent_view import ReadyStep
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.text import joined


@dataclass(frozen=True)
class Choice:
    """A phase, and whom it goes to after --limit."""

    phase: Phase
    agents: list[str]
    protected: list[str]


@dataclass(frozen=True)
class AgentWork:
    member: Member
    steps: list[ReadyStep]
    after_success: list[ReadyStep]
    declared: Declared
    result: AgentResult


@dataclass(frozen=True)
class PhaseWork:
    phase: Phase
    agents: dict[str, AgentWork]
    batches: list[list[Member]]
    report: Report

    def blocking(self, gaps: Sequence[Gap]) -> list[Gap]:
        return [gap for gap in gaps if gap.kind not in self.phase.options.allow_unknown]


def prepare(fleet: Fleet, choices: Sequence[Choice], blank: Report) -> list[PhaseWork]:
    """Raises InputError with every mistake, for every phase and agent."""
    mistakes = fleet.view.inventory.mistakes()
    prepared = [_phase_work(fleet, choice, blank, mistakes) for choice in choices]
    mistakes.raise_if_any()
    return prepared


def _phase_work(fleet: Fleet, choice: Choice, blank: Report, mistakes: Mistakes) -> PhaseWork:
    options = choice.phase.options
    agents = [_agent_work(fleet, fleet.members[name], choice.phase, mistakes) for name in choice.agents]
    # An agent that no step applies to would be a canary that proves nothing.
    agents.sort(key=lambda work: not work.steps)
    batches = split(agents, options.batches)
    for number, batch in enumerate(batches, 1):
        for work in batch:
            work.result.batch, work.result.canary = number, number == 1 and len(batches) > 1
    tried = {ready.name for work in batches[0] for ready in work.steps}
    untried = list({ready.name: None for work in agents for ready in work.steps if ready.name not in tried})
    report = replace(
        blank,
        subject=options.name,
        agents=[work.result for work in agents]
        + [AgentResult(name, protected=True) for name in choice.protected],
        fail_on=options.fail_on,
        has_expect=bool(options.expect),
        notes=[f"the canary doesn't try {joined(untried)}"] if untried else [],
    )
    members = [[work.member for work in batch] for batch in batches]
    return PhaseWork(choice.phase, {work.member.name: work for work in agents}, members, report)


def _agent_work(fleet: Fleet, member: Member, phase: Phase, mistakes: Mistakes) -> AgentWork:
    view = fleet.agent_view(member, mistakes)
    steps, after_success = view.steps(phase.steps, "step"), view.steps(phase.after_success, "after_success")
    secrets = [value for ready in steps + after_success for value in ready.step.secret_values]
    member.redactor = member.redactor.knowing(secrets)
    declared = view.declared(phase.options.expect, (*phase.route, "expect"))
    return AgentWork(member, steps, after_success, declared, AgentResult(member.name, member.home))
