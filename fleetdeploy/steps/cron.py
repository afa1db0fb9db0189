"""`cron`: adds, updates or removes one named job in the user's crontab."""

import hashlib
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from fleetdeploy import shell
from fleetdeploy.collectors.cron import job_fields, job_key, user_crontab_call, user_crontab_problem
from fleetdeploy.errors import FormatError
from fleetdeploy.formats import crontab_edit
from fleetdeploy.formats.crontab import Crontab, checked_schedule, has_unescaped_percent, parse_crontab
from fleetdeploy.formats.options import Line
from fleetdeploy.model.declared import Effect
from fleetdeploy.model.result import Edit
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.model.watch import Named
from fleetdeploy.steps.base import Action, Option, Sources, Step
from fleetdeploy.steps.content_diff import content_diff
from fleetdeploy.steps.target import StepFailedError, Target
from fleetdeploy.steps.upload import RENAME_FUNCTION, staging_path
from fleetdeploy.text import to_bytes

_ATTEMPTS = 3
_EDITED_MEANWHILE = "edited meanwhile"


def _schedule(text: str) -> str:
    try:
        return checked_schedule(text)
    except FormatError as error:
        raise ValueError(error.what) from error


def _command(text: str) -> str:
    if has_unescaped_percent(text):
        raise ValueError("cron cuts a command at `%`; write `\\%`")
    return text


class Cron(Step):
    ALIASES = {"job": "command"}
    COMMANDS = ("command",)

    name: Line
    schedule: Annotated[Line, AfterValidator(_schedule)] | None = None
    command: Annotated[Line, AfterValidator(_command)] | None = None
    state: Literal["present", "absent"] = "present"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.state == "present" and not (self.schedule and self.command):
            raise ValueError("a job needs `schedule` and `command`; to remove one, write `state: absent`")
        return self

    @classmethod
    def names(cls, option: Option, sources: Sources) -> Named:
        return Named(crontab=True)

    @property
    def subject(self) -> str:
        return self.name

    def prepare(self, sources: Sources) -> Action:
        return self

    def apply(self, target: Target) -> None:
        stand_in = next(source.path for source in target.watch.cron if source.what == "user")
        command = self.command or ""
        # cron takes HOME from the account, which may not be the home that the inventory declares.
        if not stand_in and target.home != target.machine.login_home and re.search(r"~|\bHOME\b", command):
            command = f"export HOME={shell.quote(target.home)}; ".replace("%", "\\%") + command
        for _ in range(_ATTEMPTS):
            old = _read(target, stand_in)
            crontab = parse_crontab(old)
            new = (
                self._put(target, crontab, command)
                if self.state == "present"
                else self._drop(target, crontab, command)
            )
            if new == old:
                return
            if _write(target, stand_in, old, new):
                target.edits.append(self._edit(target, crontab, old, new))
                return
        raise StepFailedError("something else keeps editing the crontab, so it was not written; try again")

    def _put(self, target: Target, crontab: Crontab, command: str) -> str:
        assert self.schedule
        fields = job_fields(self.schedule, command, target.redactor)
        want = {"schedule": self.schedule, "_digest": fields["_digest"], "problem": None}
        key = target.redactor.mask(self.name)
        target.effects.append(Effect("cron", CRONTAB, key, want, may_change=frozenset({"command"})))
        return crontab_edit.with_job(crontab, self.name, self.schedule, command)

    def _drop(self, target: Target, crontab: Crontab, command: str) -> str:
        jobs = crontab_edit.named_jobs(crontab, self.name)
        twins = crontab_edit.unmarked_twins(crontab, self.schedule, command) if command else []
        target.effects.append(Effect("cron", CRONTAB, target.redactor.mask(self.name), None))
        for job in twins:
            only = job_fields(job.schedule, job.command, target.redactor)
            target.effects.append(Effect("cron", CRONTAB, job_key(job, target.redactor), None, only=only))
        return crontab_edit.without_jobs(crontab, self.name, jobs + twins)

    def _edit(self, target: Target, crontab: Crontab, old: str, new: str) -> Edit:
        diff = content_diff(to_bytes(old), to_bytes(new), target.redactor) if target.dry_run else ()
        diff = tuple(line for line in diff if line.startswith(("+", "-")) and not line[1:].startswith("#"))
        name, jobs = target.redactor.mask(self.name), len(parse_crontab(new).jobs)
        if self.state == "absent":
            return Edit("cron", "removed", name, "", diff)
        if crontab_edit.named_jobs(crontab, self.name):
            return Edit("cron", "changed", name, "", diff)
        if jobs == len(crontab.jobs):
            return Edit("cron", "changed", name, "adopts the identical job that is already there")
        return Edit("cron", "added", name, "", diff)


def _read(target: Target, stand_in: str | None) -> str:
    if target.pretended.crontab is not None:
        return target.pretended.crontab
    frame = target.look(user_crontab_call(stand_in))[CRONTAB]
    if problem := user_crontab_problem(frame):
        raise StepFailedError(f"could not read the crontab, so it was not written: {problem}")
    return "" if frame.status else frame.text


def _write(target: Target, stand_in: str | None, old: str, new: str) -> bool:
    """False if the crontab is no longer `old`. As part of the script, the text can't arrive cut short."""
    if target.dry_run:
        target.pretended.crontab = new
        return True
    read, install = "crontab -l", "fd_new | crontab -"
    if stand_in:
        read = f"cat {shell.quote(stand_in)}"
        # `cp -p` carries the old file's mode and owner over to the new one.
        install = f"""fd_file={shell.quote(stand_in)}
  [ ! -L "$fd_file" ] || fd_file=$(readlink -f "$fd_file") || return
  fd_staged=${{fd_file%/*}}/{staging_path("")}
  mkdir -p "${{fd_file%/*}}/" && {{ [ ! -e "$fd_file" ] || cp -p "$fd_file" "$fd_staged"; }} &&
    (umask 077; fd_new >"$fd_staged") && fd_rename "$fd_staged" "$fd_file" ||
    {{ rm -f "$fd_staged"; return 1; }}"""
    script = f"""{RENAME_FUNCTION}
fd_new() {shell.emit(to_bytes(new))}
fd_change() {{
  case $({read} 2>/dev/null | $fd_sha) in
    {hashlib.sha256(to_bytes(old)).hexdigest()}*) ;; *) echo {_EDITED_MEANWHILE}; return;;
  esac
  {install}
}}"""
    return target.change(script, "write the crontab").text.strip() != _EDITED_MEANWHILE
