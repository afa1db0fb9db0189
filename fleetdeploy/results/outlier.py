"""A way in which agents that should be alike are not."""

from dataclasses import field

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model.patch import Patch
from fleetdeploy.model.snapshot import Gap

PRESENCE = "presence"


@frozen
class Side:
    agents: tuple[str, ...]
    value: str | None  # masked; None where there is nothing to show, or nothing there


@frozen
class Outlier:
    kind: str
    source: str
    key: str  # with `{{ name }}` where each agent has its own value
    aspect: str  # PRESENCE, `content`, or a field such as `schedule`
    sides: tuple[Side, ...]  # the largest first
    line: int | None = None  # the first that differs
    patches: tuple[Patch, ...] = ()  # from the largest side to each other

    @property
    def usual(self) -> Side | None:
        first, second = self.sides[:2]
        return first if len(first.agents) > len(second.agents) else None

    @property
    def odd(self) -> tuple[Side, ...]:
        return self.sides[1:] if self.usual else self.sides

    @property
    def odd_agents(self) -> list[str]:
        return [name for side in self.odd for name in side.agents]


@mutable
class Lineup:
    """Agents that were compared with each other."""

    group: str | None
    agents: list[str]
    outliers: list[Outlier] = field(default_factory=list)
    not_covered: list[Gap] = field(default_factory=list)
    repeats: int = 0  # the outliers that an earlier lineup has told
