"""Adds, updates and removes one named job, keeping every other byte of the crontab."""

from collections.abc import Sequence

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.crontab import CLOSING_MARK, OPENING_MARK, Crontab, Job, essence


def with_job(crontab: Crontab, name: str, schedule: str, command: str, spellings: Sequence[str] = ()) -> str:
    """`spellings` are other commands that stand for this one."""
    own = _own_jobs(crontab, name, [command, *spellings])

    def is_right(job: Job) -> bool:
        return (job.schedule, essence(job.command), job.has_cr) == (schedule, essence(command), False)

    if len(own) == 1 and own[0].name == name and is_right(own[0]):
        return "".join(crontab.lines)
    # An existing job keeps its place, and so the variables set above it.
    candidates = [*filter(is_right, own), *_unmarked(crontab, schedule, [command, *spellings]), *own]
    kept = candidates[0] if candidates else None
    lines = _lines_without(crontab, name, [job for job in own if job is not kept])
    line = _ended(lines[kept.index]) if kept and is_right(kept) else f"{schedule} {command}\n"
    opening, closing = f"{OPENING_MARK}{name}\n", f"{CLOSING_MARK}{name}\n"
    if kept is None:
        return _ended("".join(lines)) + opening + line + closing
    lines[kept.index] = line + closing
    # Ansible edits the line right after its own mark, so ours goes above that.
    first = kept.index if kept.other_tools_mark is None else kept.other_tools_mark
    lines[first] = opening + lines[first]
    return _ended("".join(lines))


def without_job(
    crontab: Crontab, name: str, schedule: str | None = None, commands: Sequence[str] = ()
) -> str:
    """Also removes the unmarked jobs that run one of the commands, at that schedule if one is given."""
    jobs = _own_jobs(crontab, name, commands) + _unmarked(crontab, schedule, commands)
    lines = _lines_without(crontab, name, jobs)
    return "".join(lines) if lines == crontab.lines else _ended("".join(lines))


def _unmarked(crontab: Crontab, schedule: str | None, commands: Sequence[str]) -> list[Job]:
    wanted = set(map(essence, commands))
    return [
        job
        for job in crontab.jobs
        if not job.is_marked and schedule in (None, job.schedule) and essence(job.command) in wanted
    ]


def _own_jobs(crontab: Crontab, name: str, commands: Sequence[str]) -> list[Job]:
    """The jobs of this name. Where its marks are damaged, only the command can tell."""
    named = [job for job in crontab.jobs if job.name == name]
    lines = [line.strip() for line in crontab.lines]
    if named or OPENING_MARK + name not in lines:
        return named
    opened = lines.index(OPENING_MARK + name)
    marks = (index for index, line in enumerate(lines) if line.startswith((OPENING_MARK, CLOSING_MARK)))
    closed = next((index for index in marks if index > opened), len(lines))
    suspects = [job for job in crontab.jobs if opened < job.index < closed]
    by_command = _unmarked(crontab, None, commands)
    if suspects and not by_command:
        what = f"the comments that name `{name}` no longer enclose one job, so we can't tell which is meant"
        raise FormatError(f"{what}; mend or delete them", opened + 1)
    return [job for job in by_command if job in suspects][:1] or by_command[:1]


def _lines_without(crontab: Crontab, name: str, jobs: list[Job]) -> list[str]:
    """The lines, with this name's marks and these jobs left as empty strings."""
    dropped = {index for job in jobs for index in (job.index, job.other_tools_mark)}
    marks = (OPENING_MARK + name, CLOSING_MARK + name)
    return [
        "" if index in dropped or line.strip() in marks else line for index, line in enumerate(crontab.lines)
    ]


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"
