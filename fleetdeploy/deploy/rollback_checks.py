"""The fleet's checks after a rollback, which must go ahead even where one of them can't be rendered."""

from collections.abc import Sequence

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.deploy.checking import PhaseChecks
from fleetdeploy.deploy.peers import Peers
from fleetdeploy.model.result import CheckResult
from fleetdeploy.model.snapshot import AgentState


class RollbackChecks:
    def __init__(self, fleet: Fleet, members: Sequence[Member]) -> None:
        """Make it before any of the members is changed."""
        self._fleet, inventory = fleet, fleet.view.inventory
        self._checks: dict[str, PhaseChecks] = {}
        self._skipped: dict[str, list[CheckResult]] = {}
        for member in members:
            self._render(member)
        names = set(self._checks)
        self._peers = Peers(
            fleet, members, (ready for each in self._checks.values() for ready in each.shared)
        )
        self._peers.read(waiting=names, left_out=inventory.agents.keys() - names, at_once=True)

    def after(self, member: Member, state: AgentState, earlier: Sequence[CheckResult]) -> list[CheckResult]:
        results = self._checks[member.name].after(member, state, earlier, self._fleet.cancel, self._peers)
        return results + self._skipped[member.name]

    def _render(self, member: Member) -> None:
        inventory, mask = self._fleet.view.inventory, member.redactor.mask
        ready, skipped = [], []
        for entry in (entry for entry in inventory.checks if entry.runs_during("phase")):
            mistakes = inventory.mistakes()
            ready += self._fleet.agent_view(member, mistakes).checks([entry])
            for _, _, what in list(mistakes.found())[:1]:
                skipped.append(CheckResult(mask(entry.name), "after", None, mask(what), excused=True))
        self._checks[member.name], self._skipped[member.name] = PhaseChecks(ready), skipped
