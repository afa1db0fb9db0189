"""The shape of a rule in `expect` or `tolerate`."""

from typing import Literal, Self

from pydantic import model_validator

from fleetdeploy.errors import did_you_mean
from fleetdeploy.formats.options import Many, Options, Text
from fleetdeploy.model.change import ChangeType

Kind = Literal["cron", "file", "service", "dependency", "config"]

# The fields that `to` may name.
_FIELDS = {
    "cron": ("schedule", "every", "at", "enabled", "command", "user", "value", "agent", "model"),
    "file": ("type", "mode", "owner", "group", "uid", "gid", "size", "target"),
    "service": ("active", "enabled", "restarts", "count", "health", "image", "image_id"),
    "dependency": ("version", "versions"),
    "config": ("value",),
}


class RuleOptions(Options):
    kind: Kind | None = None
    change: Many[ChangeType] = []
    match: Text | None = None
    source: Text | None = None
    to: dict[str, Many[str]] = {}
    loss: bool | None = None
    required: bool = False
    reason: str | None = None
    agents: Many[Text] = []

    @model_validator(mode="after")
    def _narrow_enough(self) -> Self:
        if not (self.kind or self.match or self.source):
            raise ValueError("give a `kind` or a `match`; to let every change pass, set `fail_on: never`")
        if self.loss is False and "removed" in self.change:
            raise ValueError("a removal is a loss; leave out `loss: false` or `removed`")
        known = _FIELDS.get(self.kind or "") or [name for names in _FIELDS.values() for name in names]
        for name in self.to.keys() - known:
            raise ValueError(f"`to` can't test `{name}`; {did_you_mean(name, known, listed=20)}")
        return self
