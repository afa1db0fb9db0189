"""`run`: a command's exit status, its output, or a number in its output."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetdeploy.checks.base import Content, Outcome, Subject, check_order, overall, plain, within
from fleetdeploy.checks.values import Number, searchable
from fleetdeploy.errors import FleetError
from fleetdeploy.formats.options import Many, Text
from fleetdeploy.kinds.file import secret_files
from fleetdeploy.model.runtime import RUNTIMES, Profile
from fleetdeploy.regex import regex
from fleetdeploy.remote.commands import Finished, ShellCommand
from fleetdeploy.remote.frames import Frames
from fleetdeploy.steps.commands import run_command
from fleetdeploy.text import counted

if TYPE_CHECKING:
    RuntimeName = str
else:
    RuntimeName = Literal[*RUNTIMES]

_NUMBER = regex(r"(?<![\w.])[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")
# `command -v` also exits 127, as its answer, and says nothing.
_NOT_STARTED = regex(r"(?im)(?:not found|no such file or directory|permission denied)$")
_HOME_VARIABLES = {"hermes": "HERMES_HOME", "openclaw": "OPENCLAW_STATE_DIR"}


def _environment(profile: Profile) -> dict[str, str]:
    return {
        "FLEETDEPLOY_RUNTIME": profile.runtime,
        "FLEETDEPLOY_PROFILE": profile.name,
        "FLEETDEPLOY_PROFILE_HOME": profile.home,
        _HOME_VARIABLES[profile.runtime]: profile.home,
    }


def _learn_secrets(subject: Subject) -> None:
    """The command may have printed a token that it has just renewed."""
    machine, watch, home = subject.machine, subject.watch, subject.home

    def ask(script: str, user: str | None) -> Frames:
        return machine.acting_as(user).run_script(script)

    if subject.redactor.files_learned:
        found = ask(secret_files.finding(watch, home), None)
        secret_files.read_found(found, watch, home, subject.redactor, ask, machine.sudo)


class RunCheck(Content):
    SHORTHAND = "command"
    RUNS_A_COMMAND = True

    command: Text
    status: Annotated[Many[Annotated[int, Field(ge=0, le=255)]], Field(min_length=1)] = [0]
    min: Number | None = None
    max: Number | None = None
    for_each: Literal["profile"] | None = None
    runtime: RuntimeName | None = None

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        check_order(self.min, self.max)
        if self.runtime and not self.for_each:
            raise ValueError("`runtime` narrows `for_each: profile`; add that")
        return self

    def judge(self, subject: Subject, frames: Frames, seconds: float) -> Outcome:
        return self._for_profiles(subject, seconds) if self.for_each else self._once(subject, seconds, {})

    def _for_profiles(self, subject: Subject, seconds: float) -> Outcome:
        state = subject.snapshot()
        profiles = [profile for profile in state.profiles if self.runtime in (None, profile.runtime)]
        outcomes = [
            Outcome(None, f"could not list the profiles: {gap.reason}")
            for gap in state.profile_gaps
            if None in (self.runtime, gap.source) or gap.source == self.runtime
        ]
        if not (profiles or outcomes):
            return Outcome(None, f"`watch.runtimes` finds no {self.runtime or 'runtime'} profile")
        for profile in profiles:
            try:
                outcome = self._once(subject, seconds, _environment(profile))
            except FleetError as error:
                outcome = Outcome(None, str(error))
            if not outcome.passed:
                outcomes.append(replace(outcome, detail=f"{profile.source}: {outcome.detail}"))
        return overall([*outcomes, Outcome(True, f"{counted(len(profiles), 'profile')} passed")])

    def _once(self, subject: Subject, seconds: float, environment: dict[str, str]) -> Outcome:
        command = ShellCommand(self.command, seconds, {"HOME": subject.home, **environment})
        result = run_command(subject.machine, command)
        outcome = self._outcome(result, seconds)
        if outcome.passed or not result.output:
            return outcome
        _learn_secrets(subject)
        return replace(outcome, output=result.output)

    def _outcome(self, result: Finished, seconds: float) -> Outcome:
        if result.timed_out:
            return Outcome(False, f"timed out after {seconds:g} s")
        status = f"exit status {result.status}"
        if result.status not in self.status:
            if result.status in (126, 127) and _NOT_STARTED.search(result.output):
                return Outcome(None, f"the command is missing or can't be executed ({status})")
            wanted = "" if self.status == [0] else f", not {' or '.join(map(str, self.status))}"
            return Outcome(False, status + wanted)
        faults = self.content_faults("the output", result.output, is_whole=not result.is_cut)
        is_bounded = self.min is not None or self.max is not None
        rest = self._bounded(searchable(result.output)) if is_bounded else Outcome(True, status)
        return overall([*faults, rest])

    def _bounded(self, output: str) -> Outcome:
        pattern = next((each for each in self.matches if re.compile(each).groups), None)
        if pattern:
            found = list(re.finditer(pattern, output, re.MULTILINE))
            text, where = (found[-1][1] or "") if found else "", "the group in `matches`"
        else:
            text, where = output.strip().rpartition("\n")[2], "the last line of output"
        numbers = _NUMBER.findall(text)
        if not numbers:
            return Outcome(None, f"{where} holds no number")
        if len(numbers) > 1:
            return Outcome(None, f"{where} holds several numbers; mark one with a group in `matches`")
        number = float(numbers[0].replace(",", ""))
        return within(number, plain(number), self.min, self.max)
