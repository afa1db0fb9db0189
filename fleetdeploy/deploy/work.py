"""A phase made ready for its agents: every step rendered, before any of them is touched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.deploy.batches import split
from fleetdeploy.inventory.agent_view import ReadyStep
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import Gap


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
    prepared = []
    for choice in choices:
        phase, agents = choice.phase, {}
        batches = split([fleet.members[name] for name in choice.agents], phase.options.batches)
        for number, batch in enumerate(batches, 1):
            for member in batch:
                view = fleet.agent_view(member, mistakes)
                steps, after_success = (
                    view.steps(phase.steps, "step"),
                    view.steps(phase.after_success, "after_success"),
                )
                declared = view.declared(phase.options.expect, (*phase.route, "expect"))
                result = AgentResult(
                    member.name, member.home, number, canary=number == 1 and len(batches) > 1
                )
                agents[member.name] = AgentWork(member, steps, after_success, declared, result)
                secrets = [value for ready in steps + after_success for value in ready.step.secret_values]
                member.redactor = member.redactor.knowing(secrets)
        results = [work.result for work in agents.values()]
        results += [AgentResult(name, protected=True) for name in choice.protected]
        report = replace(blank, subject=phase.name, agents=results, fail_on=phase.options.fail_on)
        prepared.append(PhaseWork(phase, agents, batches, report))
    mistakes.raise_if_any()
    return prepared
