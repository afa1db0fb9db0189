"""`cron`: adds, updates or removes one named job in the user's crontab."""

import hashlib
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from fleetdeploy import shell
from fleetdeploy.collectors.cron import (
    IS_BUSYBOX,
    command_digest,
    job_key,
    user_crontab_call,
    user_crontab_problem,
)
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.cron_dialects import busybox_problem
from fleetdeploy.formats.crontab import Crontab, checked_schedule, parse_crontab
from fleetdeploy.formats.crontab_edit import with_job, without_job
from fleetdeploy.formats.options import Line
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Effect
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.result import Edit
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.model.watch import Named
from fleetdeploy.steps.base import Action, Option, Sources, Step
from fleetdeploy.steps.content_diff import content_diff
from fleetdeploy.steps.target import StepFailedError, Target
from fleetdeploy.steps.upload import RENAME_FUNCTION, staging_name
from fleetdeploy.text import to_bytes

_ATTEMPTS = 3
_EDITED_MEANWHILE = "edited meanwhile"


def _schedule(text: str) -> str:
    try:
        return checked_schedule(text)
    except FormatError as error:
        raise ValueError(error.what) from error


class Cron(Step):
    ALIASES = {"job": "command"}
    LINTED = ("command",)

    name: Line
    schedule: Annotated[Line, AfterValidator(_schedule)] | None = None
    command: Line | None = None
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

    def footprint(self, home: str) -> Footprint:
        return Footprint()  # the crontab is always saved

    def apply(self, target: Target) -> None:
        stand_in = next(source.path for source in target.watch.cron if source.what == "user")
        if not stand_in:
            target.act_as_login()
        # cron takes HOME from the account, which may not be the home that the inventory declares.
        commands = [self.command] if self.command else []
        if (
            not stand_in
            and target.home != target.machine.login_home
            and re.search(r"~|\bHOME\b", self.command or "")
        ):
            commands.insert(0, f"export HOME={shell.quote(target.home)}; ".replace("%", "\\%") + commands[0])
        unfit = self.state == "present" and busybox_problem(self.schedule or "", commands[0])
        if unfit and IS_BUSYBOX in target.look(user_crontab_call(stand_in)):
            raise StepFailedError(unfit)
        for _ in range(_ATTEMPTS):
            old = _read(target, stand_in)
            before = parse_crontab(old)
            new = self._edited(before, commands)
            after = parse_crontab(new)
            target.effects += self._effects(target.redactor, before, after, commands)
            if new == old:
                return
            if _write(target, stand_in, old, new):
                target.edits.append(self._edit(target, before, after))
                return
        raise StepFailedError("something else keeps editing the crontab, so it was not written; try again")

    def _edited(self, crontab: Crontab, commands: list[str]) -> str:
        try:
            if self.state == "present" and self.schedule:
                return with_job(crontab, self.name, self.schedule, commands[0], commands[1:])
            return without_job(crontab, self.name, self.schedule, commands)
        except FormatError as error:
            raise StepFailedError(f"crontab {error}") from error

    def _effects(
        self, redactor: Redactor, before: Crontab, after: Crontab, commands: list[str]
    ) -> Iterator[Effect]:
        want = None
        if self.state == "present":
            want = {
                "schedule": self.schedule,
                "_digest": command_digest(commands[0], redactor),
                "problem": None,
            }
        key = redactor.mask(self.name)
        yield Effect("cron", CRONTAB, key, want, may_change=frozenset({"command"}), only={"_named": True})
        left = {(job.schedule, job.command) for job in after.jobs}
        for job in before.jobs:
            if job.name != self.name and (job.schedule, job.command) not in left:
                only = {"schedule": job.schedule, "_digest": command_digest(job.command, redactor)}
                yield Effect("cron", CRONTAB, job_key(job, redactor), None, only=only)

    def _edit(self, target: Target, before: Crontab, after: Crontab) -> Edit:
        old, new = (
            to_bytes("".join(f"{job.schedule} {job.command}\n" for job in crontab.jobs))
            for crontab in (before, after)
        )
        diff = content_diff(old, new, target.redactor) if target.dry_run else ()
        diff = tuple(line for line in diff if line.startswith(("+", "-")))
        name = target.redactor.mask(self.name)
        if self.state == "absent":
            return Edit("cron", "removed", name, "", diff)
        if old == new:
            return Edit("cron", "changed", name, "adopts the identical job that is already there")
        return Edit("cron", "added" if len(after.jobs) > len(before.jobs) else "changed", name, "", diff)


def _read(target: Target, stand_in: str | None) -> str:
    if target.pretended.crontab is not None:
        return target.pretended.crontab
    frame = target.look(user_crontab_call(stand_in))[CRONTAB]
    if problem := user_crontab_problem(frame):
        raise StepFailedError(f"could not read the crontab, so it was not written: {problem}")
    return "" if frame.status else frame.text


def _write(target: Target, stand_in: str | None, old: str, new: str) -> bool:
    """False if the crontab is no longer `old`. As part of the script, the text can't arrive cut short."""
    if target.keeper is None:
        target.pretended.crontab = new
        return True
    target.keeper.intend_crontab(hashlib.sha256(to_bytes(new)).hexdigest())
    read, install = "crontab -l", "fd_new | crontab -"
    if stand_in:
        read = f"cat {shell.quote(stand_in)}"
        # `cp -p` carries the old file's mode and owner over to the new one.
        install = f"""fd_file={shell.quote(stand_in)}
  [ ! -L "$fd_file" ] || fd_file=$(fd_resolve "$fd_file") || return
  fd_staged=${{fd_file%/*}}/{staging_name(target.stamp)}
  fd_make_folder "${{fd_file%/*}}" && {{ [ ! -e "$fd_file" ] || cp -p "$fd_file" "$fd_staged"; }} &&
    (umask 077; fd_new >"$fd_staged") && {{ [ -e "$fd_file" ] || fd_hand_over "$fd_staged"; }} &&
    fd_rename "$fd_staged" "$fd_file" ||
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
