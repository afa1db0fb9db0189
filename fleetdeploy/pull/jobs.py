"""Takes cron jobs: each into the step that owns it, or else as a new step that takes its line over."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count

from fleetdeploy.errors import CannotLookError, FormatError, InputError, Problem, did_you_mean
from fleetdeploy.formats.cron_commands import meaning, name_for, owner_of, with_home, without_owner
from fleetdeploy.formats.crontab import CronJob, Crontab, checked_schedule, essence, parse_crontab
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.cron.crontabs import (
    KIND,
    command_digest,
    job_key,
    user_crontab_call,
    user_crontab_problem,
)
from fleetdeploy.lint.fixing import escaped
from fleetdeploy.masking import Redactor, is_secret
from fleetdeploy.model.snapshot import CRONTAB, Fields
from fleetdeploy.pull.merging import ConflictError
from fleetdeploy.pull.request import Wanted
from fleetdeploy.pull.taking import OwnStep, Taken, Taking, diff_of
from fleetdeploy.regex import regex
from fleetdeploy.steps.cron import CronStep
from fleetdeploy.steps.target import StepFailedError
from fleetdeploy.text import joined, to_bytes

# These only start the program that a job is about.
_STARTERS = regex(
    r"(?:ba|da|z)?sh|python[\d.]*|node|perl|php|ruby|env|exec|nice|ionice|nohup|sudo|chronic|timeout|flock|uv|run"
)
_PREPARES = ("cd", "export", ".", "source", "sleep", "test", "[", "umask")


class Jobs:
    def __init__(self, taking: Taking, wanted: Wanted) -> None:
        self._taking, self._agent, self._wanted = taking, taking.agent, wanted
        self._users = taking.agent.watch.crontab_users
        self._crontab = self._read()
        self._steps = [(own, own.ready.step) for own in taking.steps if isinstance(own.ready.step, CronStep)]
        self._names = {*map(without_owner, self._crontab.names), *(step.name for _, step in self._steps)}
        self._owners: dict[int, tuple[OwnStep, CronStep]] = {}  # by the job's line

    def take(self) -> None:
        self._require_every_step()
        for own, step in self._steps:
            try:
                self._owners |= {job.index: (own, step) for job in step.jobs_in(self._crontab, self._users)}
            except StepFailedError as error:
                raise InputError(Problem(self._agent.redactor.mask(str(error)), self._agent.name)) from error
        unused, labels = set(self._wanted.jobs), list[str]()
        for job in self._crontab.jobs:
            key = job_key(
                name_for(job, self._users, self._crontab.names), job, self._agent.redactor.for_names()
            )
            name = self._owners[job.index][1].name if job.index in self._owners else self._new_name(job)
            asked = {key, name, job.command} & set(self._wanted.jobs)
            unused, labels = unused - asked, [*labels, name]
            is_anothers = self._users.others and owner_of(job, self._users) in self._users.others
            if asked or (self._wanted.all_jobs and not is_anothers):
                with self._taking.taking(KIND, name, name) as taken:
                    self._take(job, name, taken, is_named=bool(asked))
        for name in sorted(unused):
            hint = did_you_mean(name, labels) or "it has none"
            raise InputError(
                Problem(f"there is no job `{self._agent.redactor.mask(name)}`", self._agent.name, hint)
            )
        owning = {step.name for _, step in self._owners.values()}
        lacking = [
            step.name for _, step in self._steps if step.state == "present" and step.name not in owning
        ]
        if lacking and self._wanted.all_jobs:
            self._taking.notes.append(
                f"{self._agent.name} lacks the job {joined(lacking)}; pull removes no step"
            )

    def _read(self) -> Crontab:
        agent = self._agent
        connection = agent.connection if agent.crontab_file else agent.connection.acting_as("")
        frames = connection.run_script(user_crontab_call(agent.crontab_file))
        if problem := frames.problem or user_crontab_problem(frames[CRONTAB]):
            raise CannotLookError(f"{agent.name}: its crontab can't be read: {agent.redactor.mask(problem)}")
        crontab = parse_crontab("" if frames[CRONTAB].status else frames[CRONTAB].text)
        agent.redactor.learn(each.value for each in crontab.variables if is_secret(each.name, each.value))
        return crontab

    def _require_every_step(self) -> None:
        """The job of a step that doesn't render would pass for nobody's."""
        chosen, name = self._taking.fleet.view.chosen, self._agent.name
        entries = (
            entry
            for work in self._taking.works.values()
            for entry in work.phase.steps + work.phase.after_success
        )
        if sum(entry.type == "cron" and name in chosen(entry.agents) for entry in entries) > len(self._steps):
            self._taking.mistakes.raise_if_any(self._agent.redactor)

    def _take(self, job: CronJob, name: str, taken: Taken, *, is_named: bool) -> None:
        if why := self._obstacle(job, is_named=is_named):
            taken.pulled.status, taken.pulled.reason = "refused" if is_named else "left out", why
            return
        if job.index in self._owners:
            self._take_edit(job, taken, *self._owners[job.index])
        else:
            self._adopt(job, name, taken)
        if taken.pulled.is_taken:
            taken.unvouched = list(job.variables)
            taken.holds = partial(self._keeps, job, name)
            taken.mark = self._mark(name, taken.pulled.phase or "", job.schedule, job.command)

    def _mark(self, name: str, phase: str, schedule: str | None, command: str | None) -> str:
        run = self._taking.folder.ledger.in_force(phase)
        return self._taking.mark(name, schedule or "", essence(command or ""), run.id if run else "")

    def _obstacle(self, job: CronJob, *, is_named: bool) -> str | None:
        try:
            checked_schedule(job.schedule)
        except FormatError as error:
            return f"a step can't have its schedule: {error.what}"
        if job.has_cr:
            return "its line holds a carriage return, which cron takes for text; mend the crontab"
        if job.index in self._owners:
            own, step = self._owners[job.index]
            if step.state == "absent":
                return f"phase {own.phase.name} removes it"
            if step.jobs_in(self._crontab, self._users)[0] != job:
                return f"line {job.index + 1} repeats that job, and phase {own.phase.name} keeps only one"
            return None
        owner = owner_of(job, self._users)
        if self._users.others and owner != self._users.agent and (owner or not is_named):
            return (
                f"it is {owner}'s" if owner else "agents share this crontab, so name it if it is this one's"
            )
        trial = CronStep(name=job.name or "\t?", schedule=job.schedule, command=self._command(job))
        if len(same := trial.jobs_in(self._crontab, self._users)) > 1:
            lines = joined([str(each.index + 1) for each in same])
            return f"lines {lines} run the same command, and a step keeps only one; give them one schedule"
        return None

    def _command(self, job: CronJob) -> str:
        """Less what a step puts before it."""
        return job.command.removeprefix(
            with_home("", self._users.home) if self._users.home != self._users.cron_home else ""
        )

    def _take_edit(self, job: CronJob, taken: Taken, own: OwnStep, step: CronStep) -> None:
        taking, pulled, ours = self._taking, taken.pulled, step.command_for(self._users) or ""
        pulled.phase = own.phase.name
        has_other_command = essence(job.command) != essence(ours) and job.is_marked
        if job.schedule == step.schedule and not has_other_command:
            return
        key, lines = pulled.key, (f"{job.schedule} {job.command}\n", f"{step.schedule} {ours}\n")
        known = self._agent.redactor.known_in
        if known(ours) - known(job.command):
            raise ConflictError(
                "a secret in it has changed; set its variable first, or the value that it looks up"
            )
        diff = diff_of(to_bytes(lines[0]), to_bytes(lines[1]), self._agent.redactor.mask_content)[1:]
        is_ours = taking.was_pulled(self._mark(step.name, own.phase.name, step.schedule, ours))
        if not (
            is_ours
            or taking.request.overwrite
            or taking.is_as_deployed(own, key, partial(_fields, step.schedule, ours))
        ):
            is_theirs = taking.was_deployed(own, key, partial(_fields, job.schedule, job.command))
            if is_theirs:
                pulled.reason = "it is as its phase wrote it, and the repository is newer"
                return
            pulled.diff = diff
            raise taking.newer_work(own, was_deployed=is_theirs is not None)
        pulled.diff = diff
        if has_other_command:
            written = own.ready.entry.options["command"]
            taking.edit_option(own, "command", self._command(job) + written[len(written.rstrip()) :])
        if job.schedule != step.schedule:
            taking.edit_option(own, "schedule", job.schedule)
        pulled.status, pulled.source = "edited", taking.draft.inventory.shown_path

    def _adopt(self, job: CronJob, name: str, taken: Taken) -> None:
        command = self._taking.values_for().template(self._command(job))
        self._taking.require_no_secret("", command)
        self._taking.adopt(
            taken, {"cron": {"name": escaped(name), "schedule": job.schedule, "command": command}}
        )
        said = []
        if job.variables:
            said.append(f"it runs with the crontab's {joined(list(job.variables))}, which no step sets")
        if job.other_tools_mark is not None:
            said.append("Ansible or Puppet writes it too")
        if (
            CronStep(name=name, schedule=job.schedule, command=self._command(job)).command_for(self._users)
            != job.command
        ):
            said.append(f"its step will set HOME to {self._users.home}")
        taken.pulled.reason = "; ".join(said)

    def _new_name(self, job: CronJob) -> str:
        if job.name and job.name not in {step.name for _, step in self._steps}:
            return without_owner(job.name)
        stem = _program_of(self._agent.redactor.mask_content(job.command), self._users.cron_home)
        name = next(
            each for each in (stem if n == 1 else f"{stem}-{n}" for n in count(1)) if each not in self._names
        )
        self._names.add(name)
        return name

    def _keeps(self, job: CronJob, name: str, steps: Sequence[ReadyStep]) -> bool:
        """Whether its step would only mark it, and leave every other job alone."""
        step = next(
            (
                each.step
                for each in reversed(steps)
                if isinstance(each.step, CronStep) and each.step.name == name
            ),
            None,
        )
        if not isinstance(step, CronStep):
            return False
        try:
            after = parse_crontab(step.edited(self._crontab, self._users))
        except StepFailedError:
            return False

        def runs(crontab: Crontab) -> Counter[object]:
            users = self._users
            return Counter(
                (each.schedule, meaning(each.command, users.cron_home, users.home)) for each in crontab.jobs
            )

        return runs(after) == runs(self._crontab)


def _fields(schedule: str | None, command: str, redactor: Redactor) -> Fields:
    return {"schedule": schedule, "_digest": command_digest(command, redactor)}


def _program_of(command: str, home: str) -> str:
    """A name for a job: that of the script that it runs."""
    is_preparing, is_first = False, True
    for role, word in meaning(command, home):
        if role == "joint":
            is_preparing, is_first = False, True
        elif role == "sign":
            is_preparing = True  # what follows is a redirection's file
        elif role == "word" and not is_preparing and not re.match(r"-|\w+=|\d+\w?$|.*\.lock$", word):
            stem = posixpath.basename(word.split(" ")[0])
            is_preparing, is_first = is_first and stem in _PREPARES, False
            plain = re.sub(r"[^A-Za-z0-9_]+", "-", posixpath.splitext(stem)[0]).strip("-")[:40]
            if plain and not (is_preparing or _STARTERS.fullmatch(stem)):
                return plain
    return "job"
