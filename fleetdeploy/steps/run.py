"""`run`: a shell command, on the agent or on the controller. It declares nothing; `expect` does."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from fleetdeploy.formats.durations import parse_seconds
from fleetdeploy.formats.options import Text
from fleetdeploy.masking import is_secret
from fleetdeploy.model import paths
from fleetdeploy.model.result import Edit
from fleetdeploy.steps.base import Action, Sources, Step
from fleetdeploy.steps.commands import demand_success, run_command
from fleetdeploy.steps.target import Target


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("an environment variable's name is letters, digits and `_`")
    return name


class Run(Step):
    SHORTHAND = "command"
    ALIASES = {"cmd": "command", "environment": "env", "run_once": "once"}
    LINTED = ("command", "env")

    command: Text
    env: dict[Annotated[str, AfterValidator(_variable_name)], str] = {}
    timeout: Annotated[float, BeforeValidator(parse_seconds)] = 600
    once: bool = False
    local: bool = False

    @property
    def subject(self) -> str:
        return self.command.strip()

    @property
    def runs_once(self) -> bool:
        return self.once

    @property
    def secret_values(self) -> list[str]:
        return [value for name, value in self.env.items() if is_secret(name, value)]

    def prepare(self, sources: Sources) -> Action:
        return self

    def apply(self, target: Target) -> None:
        wheres = (("on the controller", self.local), ("once for the whole run", self.once))
        notes = [note for note, applies in wheres if applies]
        target.edits.append(Edit("run", "changed", target.redactor.mask(self.subject), ", ".join(notes)))
        if target.dry_run:
            target.pretended.ran_command = True
        elif self.local:
            demand_success(
                target, run_command(target.controller, self.command, self.timeout, self.env), self.timeout
            )
        else:
            environment = {name: _at_home(value, target.home) for name, value in self.env.items()}
            result = run_command(
                target.machine, self.command, self.timeout, {"HOME": target.home, **environment}
            )
            demand_success(target, result, self.timeout)


def _at_home(value: str, home: str) -> str:
    rest = paths.after_home(value)
    return value if rest is None else f"{home}/{rest}".rstrip("/")
