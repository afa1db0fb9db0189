"""`unique` and `same`: one agent's config values against those of other profiles and agents."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Literal

from fleetdeploy.checks.base import Outcome
from fleetdeploy.checks.config_keys import AboutKeys
from fleetdeploy.checks.readings import Held, Reading
from fleetdeploy.text import counted, joined

# One of the agent's values, and one that it is at odds with.
Conflict = tuple[Held, Held]


class Across(AboutKeys):
    @abstractmethod
    def conflicts(self, own: Reading, peers: Sequence[Reading]) -> list[Conflict]: ...

    @abstractmethod
    def told(self, conflicts: list[Conflict]) -> str:
        """It names places, and nothing of a value."""

    def rivals(self, own: Reading, peers: Sequence[Reading]) -> Sequence[Reading]:
        return peers

    def doubt(self, own: Reading, peers: Sequence[Reading]) -> str | None:
        """Why there may be conflicts that can't be seen."""
        unseen = [peer for peer in self.rivals(own, peers) if peer.doubt]
        if own.doubt or not unseen:
            return own.doubt
        return f"not compared with {joined([peer.agent for peer in unseen], 4)} ({unseen[0].doubt})"

    def without_conflict(self, own: Reading, peers: Sequence[Reading]) -> Outcome:
        if doubt := self.doubt(own, peers):
            return Outcome(None, doubt)
        if not any(each.values for each in (own, *peers)):
            return Outcome(None, f"no agent has a value for {self.sought}")
        others = sum(len(each.values) for each in (own, *self.rivals(own, peers))) - 1
        return Outcome(True, f"compared with {counted(others, 'other')}" if own.values else "not set here")


class Unique(Across):
    per: Literal["fleet", "host"] = "fleet"

    def rivals(self, own: Reading, peers: Sequence[Reading]) -> Sequence[Reading]:
        """An agent that didn't say which machine it is may be on any."""
        return [
            peer
            for peer in peers
            if self.per == "fleet" or not (own.machine and peer.machine) or own.machine & peer.machine
        ]

    def conflicts(self, own: Reading, peers: Sequence[Reading]) -> list[Conflict]:
        near = [peer for peer in peers if self.per == "fleet" or own.machine & peer.machine]
        return [
            (mine, other)
            for index, mine in enumerate(own.values)
            for other in (*own.values[index + 1 :], *(value for peer in near for value in peer.values))
            if mine.token == other.token and not _is_one_setting(mine, other)
        ]

    def told(self, conflicts: list[Conflict]) -> str:
        where = " on the same host" if self.per == "host" else ""
        return "; ".join(
            f"{mine.place} has the same value as {who}{where}" for mine, who in _by_own(conflicts)
        )


class Same(Across):
    def conflicts(self, own: Reading, peers: Sequence[Reading]) -> list[Conflict]:
        """A key that is not set has a default that we don't know, so it differs from any that is."""
        runtimes = {value.profile.runtime for each in (own, *peers) for value in each.values if value.profile}

        def compared(reading: Reading) -> list[Held]:
            if reading.doubt:
                return list(reading.values)
            lacking = [each for each in reading.lacking if each.profile and each.profile.runtime in runtimes]
            return [*reading.values, *lacking] or [Held(reading.agent, "", "", None)]

        ours, theirs = compared(own), [each for peer in peers for each in compared(peer)]
        return [
            (mine, other)
            for index, mine in enumerate(ours)
            for other in (*ours[index + 1 :], *theirs)
            if mine.token != other.token
        ]

    def told(self, conflicts: list[Conflict]) -> str:
        return "; ".join(
            f"{mine.place} differs from {who}"
            if mine.token
            else f"not set{f' in {mine.place}' if mine.file else ''}, unlike {who}"
            for mine, who in _by_own(conflicts)
        )


def _is_one_setting(one: Held, other: Held) -> bool:
    """One profile may say a thing in two of its files."""
    if one.agent != other.agent or one.file == other.file:
        return False
    if one.profile and other.profile:
        return one.profile == other.profile
    return bool((one.profile and other.is_of_a_unit) or (other.profile and one.is_of_a_unit))


def _by_own(conflicts: list[Conflict]) -> Iterator[tuple[Held, str]]:
    for mine in dict.fromkeys(mine for mine, _ in conflicts):
        others = (_seen_from(mine, other) for each, other in conflicts if each == mine)
        yield mine, joined(list(dict.fromkeys(others)), 4)


def _seen_from(mine: Held, other: Held) -> str:
    unset = "" if other.token else " (not set)"
    if other.agent == mine.agent:
        return other.place + unset
    is_plain = not (mine.file and other.file) or other.place == mine.place
    return (other.agent if is_plain else f"{other.agent}'s {other.place}") + unset
