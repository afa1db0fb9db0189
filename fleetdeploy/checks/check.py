"""A check as it is written in the inventory."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fleetdeploy.checks.across import Across, Same, Unique
from fleetdeploy.checks.base import Kind
from fleetdeploy.checks.registry import Kinds
from fleetdeploy.checks.values import Pause, Seconds
from fleetdeploy.formats.options import Line, Many, SudoUser, Text
from fleetdeploy.model.watch import Named

Occasion = Literal["phase", "check", "drift"]


def _only_key(written: Kinds, keys: list[str]) -> str:
    given = [key for key in keys if getattr(written, key) is not None]
    if not given:
        raise ValueError(f"this tests nothing; add one of {', '.join(keys)}")
    if len(given) > 1:
        raise ValueError(f"this is both a `{given[0]}` and a `{given[1]}`; make it two, or a `cascade`")
    return given[0]


class Link(Kinds):
    name: Line | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        _only_key(self, list(Kinds.model_fields))
        return self

    @property
    def key(self) -> str:
        return _only_key(self, list(Kinds.model_fields))


class Check(Kinds):
    name: Line
    agents: Many[Text] = []
    during: Annotated[Many[Occasion], Field(min_length=1)] = ["phase", "check", "drift"]
    timeout: Seconds = 30
    retries: Annotated[int, Field(ge=0, le=1000)] = 0
    delay: Pause = 2
    optional: bool = False
    sudo: SudoUser | None = None  # None: as the agent has it
    recover: Many[Any] = []
    expect: Many[Any] = []
    cascade: Annotated[Many[Link], Field(min_length=1)] | None = None
    unique: Unique | None = None
    same: Same | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        _only_key(self, [*Kinds.model_fields, "cascade", "unique", "same"])
        if self.across and self.retries:
            raise ValueError("a check across agents takes no `retries`; use the phase's `settle`")
        if self.expect and not self.recover:
            raise ValueError("`expect` declares what `recover` changes, and there is no `recover`")
        return self

    @property
    def across(self) -> Across | None:
        return self.unique or self.same

    @property
    def links(self) -> list[tuple[str, Kind]]:
        """What to test, in order. Only a cascade's links have labels."""
        if self.across:
            return []
        if self.cascade is None:
            return [("", getattr(self, _only_key(self, list(Kinds.model_fields))))]
        return [
            (link.name or f"link {number} ({link.key})", getattr(link, link.key))
            for number, link in enumerate(self.cascade, 1)
        ]

    def names(self) -> Named:
        """What must be watched for the check to work from the snapshot."""
        named = self.across.names() if self.across else Named()
        for _, kind in self.links:
            named |= kind.names()
        return named.with_sudo(self.sudo or "")
