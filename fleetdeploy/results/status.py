"""Where phases stand, and what has been run. The JSON of `status` and `log` has these fields."""

from dataclasses import field
from typing import Literal

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.change import Change
from fleetdeploy.model import stored
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.results.result import Verdict, worst

Stage = Literal["done", "changed", "failed", "in flight", "rolled back", "untouched", "unknown"]


@frozen
class PhaseOnAgent:
    phase: str
    agent: str
    state: Stage
    detail: str = ""
    run: str | None = None
    by: str | None = None


@frozen
class Lock:
    agent: str
    by: str
    doing: str
    age: int = field(metadata={"description": "In seconds"})
    is_own: bool = field(metadata=stored.named("own"))


@mutable
class FleetStatus:
    phases: list[PhaseOnAgent] = field(default_factory=list)
    locks: list[Lock] = field(default_factory=list)
    pending_restarts: list[tuple[str, str]] = field(default_factory=list)  # agent and service
    commands_owed: list[tuple[str, str]] = field(default_factory=list)  # agent and phase
    unknown: list[Gap] = field(default_factory=list)
    needs_take_over: bool = False
    can_resume: bool = True
    is_undecided: bool = False  # a command was stopped partway
    is_unfinished: bool = False  # a run is open, or a lock is held

    @property
    def verdict(self) -> Verdict:
        states = {each.state for each in self.phases}
        is_open = self.unknown or self.is_unfinished or "in flight" in states
        return worst(["failed" if "failed" in states else "clean", "unknown" if is_open else "clean"])


@frozen
class PastRun:
    run: str
    command: str
    subject: str
    by: str
    outcome: str
    agents: list[str]
    touched: list[str] | None = None  # None while that is not known


@frozen
class Sighting:
    """The first snapshot that saw a path in a new state."""

    time: str
    seen_by: str  # a snapshot, or `drift`
    change: Change
    was_there_already: bool  # no earlier snapshot could have seen it, so it may be older
