"""The shape of `notify` and `retention`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetdeploy.checks.values import Seconds
from fleetdeploy.formats.options import Line, Many, Options, Text

Occasion = Literal["findings", "recovery", "failure"]


class NotifyOptions(Options):
    name: Line | None = None
    command: Text | None = None
    apprise: Line | None = None
    on: Annotated[Many[Occasion], Field(min_length=1)] = ["findings", "recovery", "failure"]
    format: Literal["text", "markdown", "json"] = "text"
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.command is None) == (self.apprise is None):
            raise ValueError("give either `command` or `apprise`")
        if "{{" in (self.apprise or self.command or ""):
            raise ValueError("this is no template; take values from the environment, as in $NAME")
        return self


class RetentionOptions(Options):
    keep: Annotated[int, Field(ge=2)] = 200
    days: Annotated[float, Field(ge=0, le=36500)] = 30
