"""One command's hold on its agents' records and locks."""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.capture.parallel import for_each
from fleetdeploy.deploy.controller import Checkout, new_owner
from fleetdeploy.errors import Interrupted, LockedError, Problem
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.records.entries import Owner
from fleetdeploy.records.folder import AgentFolder
from fleetdeploy.records.log import RecordError
from fleetdeploy.store.store import Store
from fleetdeploy.text import age, joined

# Two runs that start together each get some agents. The one that holds the first of them waits this long.
_SECONDS_OF_A_RACE = 5


class Session:
    def __init__(self, fleet: Fleet, store: Store, doing: str) -> None:
        self.fleet, self.store, self.owner = fleet, store, new_owner(store.folder, doing)
        self.folders = {
            name: AgentFolder(member.link, member.records) for name, member in fleet.members.items()
        }
        self.stay_locked: set[str] = set()  # a step may still be under way there
        self.reports: list[Report] = []

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout(self.fleet.view.inventory.folder)

    def is_own(self, owner: Owner) -> bool:
        return owner.controller == self.owner.controller

    def is_own_and_over(self, owner: Owner) -> bool:
        return self.is_own(owner) and not self.store.is_running(owner.session)

    def with_records(self, members: Sequence[Member], work: Callable[[Member, AgentFolder], object]) -> None:
        """An agent whose records fail us is from then on as good as unreachable."""

        def guarded(member: Member) -> None:
            try:
                if not member.unreachable:
                    work(member, self.folders[member.name])
            except RecordError as error:
                member.unreachable = str(error)

        self.fleet.for_each(members, guarded)

    def survey(self) -> None:
        self.with_records(list(self.fleet.members.values()), lambda _, folder: folder.survey())

    @contextlib.contextmanager
    def locked(self, members: Sequence[Member], taking_from: Collection[str] = ()) -> Iterator[None]:
        """Raises LockedError. `taking_from` are the sessions whose locks, as last surveyed, may be taken."""
        members = sorted(members, key=lambda member: member.name)
        with self.store.running(self.owner.session):
            try:
                self._lock(members, taking_from)
                yield
            finally:
                self._release(members)

    def refusal(self, members: Sequence[Member]) -> LockedError:
        agents, ages = defaultdict(list), {}
        for member in members:
            if holder := self.folders[member.name].holder:
                agents[holder.owner].append(member.name)
                ages[holder.owner] = holder.age
        problems = []
        for owner, names in agents.items():
            again = f"fleetdeploy {owner.undoing or 'resume'} --apply"
            hint = f"wait for it, or if it is dead: {again} --take-over"
            if self.is_own_and_over(owner):
                hint = f"that was you, and it has stopped: {again}"
            elif self.is_own(owner):
                hint = "it is still running"
            what = f"locked by {owner.by} for `{owner.doing}`, {age(ages[owner])} ago"
            problems.append(Problem(what, joined(names), hint))
        return LockedError(
            *problems
            or [Problem("another run was locking them too", joined([m.name for m in members]), "try again")]
        )

    def _lock(self, members: Sequence[Member], taking_from: Collection[str]) -> None:
        def lock(member: Member, folder: AgentFolder) -> None:
            holder = folder.holder
            folder.lock(self.owner, holder.owner if holder and holder.owner.session in taking_from else None)

        self.fleet.progress.stage("locking")
        give_up = time.monotonic() + _SECONDS_OF_A_RACE
        # The first agent goes alone, so that of two runs for the same agents exactly one goes on.
        for group in (members[:1], members[1:]):
            self.with_records(group, lock)
            while refused := [
                each for each in group if not (each.unreachable or self.folders[each.name].is_ours)
            ]:
                holder = self.folders[refused[0].name].holder
                is_race = holder is None or (
                    holder.age <= _SECONDS_OF_A_RACE and refused[0] is not members[0]
                )
                if not is_race or time.monotonic() > give_up:
                    self.with_records(
                        members[1:] if refused[0] is members[0] else [], lambda _, folder: folder.survey()
                    )
                    raise self.refusal([each for each in members if not self.folders[each.name].is_ours])
                later = [each for each in group if each.name >= refused[0].name]
                self._release(later)
                self.fleet.cancel.wait(0.2)
                self.with_records(later[:1], lock)
                self.with_records(later[1:] if self.folders[later[0].name].is_ours else [], lock)

    def _release(self, members: Sequence[Member]) -> None:
        def release(member: Member) -> None:
            folder = self.folders[member.name]
            if member.name in self.stay_locked:
                folder.write("", cleanup=True)
            else:
                folder.unlock()

        held = [member for member in members if self.folders[member.name].may_hold_lock]
        try:
            for_each(held, release, self.fleet.settings.jobs, threading.Event())
        except Interrupted:
            if not self.reports:
                raise
        for member in held:
            if self.folders[member.name].may_hold_lock and self.reports:
                self._note_still_locked(member)

    def _note_still_locked(self, member: Member) -> None:
        report = self.reports[-1]
        result = next((agent for agent in report.agents if agent.name == member.name), None)
        if result is None:
            report.agents.append(result := AgentResult(member.name))
        result.is_unfinished = True
        if report.verdict_of(result) == "clean":
            result.unknown.append(Gap(member.name, WHOLE_AGENT, "its lock could not be released"))
        else:
            result.notes.append("it stays locked")
