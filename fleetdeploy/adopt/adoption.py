"""Tries the inventory on the hosts as it grows, so that the one that is written is known to work."""

from collections.abc import Callable, Sequence

from fleetdeploy.adopt import sources
from fleetdeploy.adopt.choosing import Chooser
from fleetdeploy.adopt.moving import quieten
from fleetdeploy.adopt.survey import Survey
from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import CannotLookError
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.model.proposal import Proposal
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.text import counted

_MOST_REPAIRS = 3


class Adoption:
    """`drafted` gives the inventory that the proposals would make now."""

    def __init__(self, fleet: Fleet, proposals: Sequence[Proposal], drafted: Callable[[], FleetView]) -> None:
        self._fleet, self._drafted = fleet, drafted
        self._proposals = {proposal.name: proposal for proposal in proposals}
        self._members = list(fleet.members.values())
        self._states: dict[str, AgentState] = {}
        self._code: dict[str, set[str]] = {}

    def fill_in(self, pause: float) -> None:
        for proposal in self._proposals.values():
            sources.try_everything(proposal)
        self._look(self._members, "looking for jobs, services and runtimes")
        for member in self._members:
            self._proposals[member.name].home = member.home
            sources.keep_what_answered(self._proposals[member.name], self._states[member.name])
        self._fleet.progress.stage("choosing files")
        self._fleet.for_each(self._members, self._choose)
        self._look_until_readable()
        if self._members:
            self._fleet.progress.stage(f"waiting {pause:g} s, to see what moves by itself")
            self._fleet.cancel.wait(pause)
        earlier = dict(self._states)
        self._look(self._members, "looking again")
        for member in self._members:
            proposal, state = self._proposals[member.name], self._states[member.name]
            changes = judge(earlier[member.name], state, member.declared).changes
            quieten(proposal, changes, self._code.get(member.name, set()), member.home)
            proposal.found = list(sources.found_in(state))
            proposal.unknown += state.unknown

    def _choose(self, member: Member) -> None:
        proposal = self._proposals[member.name]
        try:
            self._code[member.name] = Chooser(
                proposal, self._states[member.name], Survey(member.link)
            ).choose()
        except CannotLookError as error:
            reason = member.redactor.mask(str(error))
            proposal.left_out["its files"] = reason
            proposal.unknown.append(Gap(member.name, "file", reason))

    def _look_until_readable(self) -> None:
        members = self._members
        for _ in range(_MOST_REPAIRS):
            self._look(members, f"looking at {counted(len(members), 'host')}")
            members = [
                member
                for member in members
                if member in self._members
                and sources.take_out_unreadable(self._proposals[member.name], self._states[member.name])
            ]

    def _look(self, members: list[Member], stage: str) -> None:
        """A host that doesn't answer is looked at no more."""
        if not members:
            return
        fleet = self._fleet
        fleet.progress.stage(stage)
        fleet.view = self._drafted()
        for member in members:
            member.agent = fleet.view.inventory.agents[member.name]
        fleet.render(members)
        fleet.look(members, lambda state: self._states.update({state.name: state}))
        for member in list(members):
            if gaps := [gap for gap in self._states[member.name].unknown if gap.kind == WHOLE_AGENT]:
                proposal = self._proposals[member.name]
                proposal.unknown += gaps
                proposal.watch = proposal.watch if proposal.home else {}
                self._members = [other for other in self._members if other is not member]
