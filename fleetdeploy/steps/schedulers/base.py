"""One profile's scheduler: its jobs as its store has them now, and its own command."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.cron.job_copies import copy_name
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.runtimes import Runtimes
from fleetdeploy.kinds.runtimes.jobs import Job
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import MASK
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.snapshot import AgentState, Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.commands import ShellCommand
from fleetdeploy.steps.job import JobStep
from fleetdeploy.steps.target import StepFailedError, StepUnknownError, Target

_FUNCTIONS = shell.source("steps/schedulers/programs.sh")
SECONDS = 180
_MOST_SCRIPTS = 30
_WORD = regex(r"\\[nrt]|\w+")


@frozen
class StoredJob:
    key: str
    record: Fields  # as a snapshot has it
    job: Job  # without what the config adds to it
    written: dict[str, Any]


class Scheduler:
    """Its methods raise StepFailedError and StepUnknownError."""

    RUNTIME: ClassVar[str]

    def __init__(self, target: Target, profile: str) -> None:
        self.target, self.source, self._reader = target, f"{self.RUNTIME}:{profile}", target.machine
        self._prompts: set[str] = set()
        self.read()

    def parsed(self, entry: dict[str, Any]) -> tuple[Job, dict[str, Any]]:
        """A job's kept text, as we read it and as the runtime does."""
        raise NotImplementedError

    def differences(self, step: JobStep, stored: StoredJob) -> list[str]:
        """The options that the job doesn't yet agree with."""
        job, timing = stored.job, (None, step.minutes * 60) if step.minutes else (step.schedule, None)
        agrees = {
            "name": job.name == step.name,
            "schedule": (job.shown.get("schedule") or None, job.shown.get("every")) == timing,
            "prompt": job.prompt == step.prompt,
            "enabled": job.enabled == step.enabled,
        }
        for name in ("model", "timezone", "agent"):
            agrees[name] = getattr(step, name) in (None, job.shown.get(name))
        return [name for name, is_met in agrees.items() if not is_met]

    def side_effects(self) -> list[Rule]:
        """What any of the runtime's commands may do besides."""
        return []

    def add(self, step: JobStep) -> str:
        """Returns what the command printed, as do the next two. Only the store tells whether it worked."""
        raise NotImplementedError

    def change(self, step: JobStep, stored: StoredJob, differences: Sequence[str]) -> str:
        raise NotImplementedError

    def remove(self, stored: StoredJob) -> str:
        raise NotImplementedError

    def settle(self, step: JobStep, stored: StoredJob) -> None:
        """After the step has added the job."""

    def read(self) -> None:
        target = self.target
        start = AgentState("", target.home, target.redactor.key_id)
        runtimes = Runtimes(Scan(target.home, target.watch, target.redactor.for_names(), start))
        for _ in range(_MOST_SCRIPTS):
            if not (script := runtimes.script()):
                break
            frames = self._reader.acting_as(target.agents_sudo).run_script(script)
            if frames.problem:
                raise StepUnknownError(frames.problem)
            runtimes.learn(frames)
        state = runtimes.result().state
        if ("cron", self.source) not in state.sections:
            gaps = (gap.reason for gap in state.unknown if gap.source in (self.source, self.RUNTIME))
            missing = f"it was not found; name its home with runtimes: {{{self.RUNTIME}: {{home: PATH}}}}"
            raise StepFailedError(f"the jobs of {self.source} can't be read: {next(gaps, missing)}")
        self.profile = next(each for each in state.profiles if each.source == self.source)
        self.program = runtimes.programs[self.source]
        self.is_running = any(
            each.get("active") in ("active", "paused")
            for each in state.lines_at("service", self.source, "gateway")
        )
        self.section = state.sections["cron", self.source]
        self.jobs = [
            StoredJob(key, record, *self.parsed(json.loads(text)))
            for key, record in lines_of(self.section.records)
            if (text := state.job_texts.get(copy_name(key, record, target.redactor)))
        ]
        self.hide(each.job.prompt for each in self.jobs)

    def hide(self, prompts: Iterable[str]) -> None:
        self._prompts.update(prompts)

    def run(self, script: str) -> str:
        """In the script, `fd_runtime` is the runtime's program. Returns the end of what it printed."""
        target, program = self.target, self.program
        assert target.writer
        self._act_as_its_owner()
        finding = shell.call("fd_find_program", self.RUNTIME, ":".join(program.path), *program.places)
        environment = {"HOME": target.home, "NO_COLOR": "1", **program.variables}
        command = ShellCommand(_FUNCTIONS + finding + script, SECONDS, environment)
        finished = target.writer.run_another(target.machine.sudo, command)
        self.read()
        lines = [" ".join(line.split()) for line in finished.output.split("\n") if line.strip()]
        said = "".join(self._without_prompts(" ".join(lines[-4:])))[-400:]
        return f"it was stopped after {SECONDS} s" if finished.timed_out else said

    def _act_as_its_owner(self) -> None:
        """Root would run a program that the user can write, and leave files that the runtime can't."""
        target, machine = self.target, self.target.machine
        if machine.sudo == "root" or (machine.is_root and not machine.sudo):
            target.inspect([posixpath.join(self.profile.home, "cron")])
            real = target.links.get(self.profile.home, self.profile.home)
            if (home := target.inspect([real]).get(real)) and not home.owner.isdecimal():
                target.act_as(home.owner)

    def _without_prompts(self, text: str) -> Iterator[str]:
        """An error may quote any part of a prompt, in any escaping. So it goes word by word."""
        known, end = {word for prompt in self._prompts for word in re.findall(r"\w+", prompt)}, 0
        words = [word for word in _WORD.finditer(text) if word[0][0] != "\\"]
        hits = [False, *(word[0] in known for word in words), False]
        for index, word in enumerate(words, 1):
            if hits[index] and (
                len(word[0]) > 3 or hits[index - 1] or hits[index + 1] or not word[0].isalpha()
            ):
                yield "" if hits[index - 1] and end else text[end : word.start()] + MASK
                end = word.end()
        yield text[end:]
