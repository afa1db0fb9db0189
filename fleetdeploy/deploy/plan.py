"""What phases would do: the real steps, with every write left out."""

from collections.abc import Sequence

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.deploy.runner import OnceOnly, StepRunner
from fleetdeploy.deploy.work import PhaseWork
from fleetdeploy.model.result import Report
from fleetdeploy.steps.target import Pretended


def plan(fleet: Fleet, phases: Sequence[PhaseWork]) -> list[Report]:
    once = {work.phase.name: OnceOnly() for work in phases}

    def plan_for(member: Member) -> None:
        fleet.progress.working(member.name, "taking a snapshot")
        state, pretended = member.look(), Pretended()
        for phase in phases:
            if work := phase.agents.get(member.name):
                work.result.unknown, work.result.not_covered = list(state.unknown), list(state.not_covered)
                if not phase.blocking(state.unknown):
                    runner = StepRunner(fleet, member, once[phase.phase.name], pretended)
                    runner.run(work.steps, work.result.steps)
                    runner.run(work.after_success, work.result.after_success)
        fleet.progress.finished(member.name)

    fleet.progress.stage("planning")
    fleet.for_each(list(fleet.members.values()), plan_for)
    return [phase.report for phase in phases]
