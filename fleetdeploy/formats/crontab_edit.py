"""Adds, updates and removes one named job, keeping every other byte of the crontab."""

from collections.abc import Sequence

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.crontab import CLOSING_MARK, OPENING_MARK, Crontab, Job, essence
from fleetdeploy.text import joined


def with_job(crontab: Crontab, name: str, schedule: str, command: str, same: Sequence[Job] = ()) -> str:
    """`same` are jobs that it takes over: unmarked ones that run the command, and its own by another name."""
    unmarked = [job for job in same if not job.is_marked and job.name != name]
    if len(unmarked) > 1:
        places = joined([str(job.index + 1) for job in unmarked], 6)
        raise FormatError(
            f"has several unmarked jobs that run this command, on lines {places}, so we can't tell which is "
            f"`{name}`; delete the extra ones, or put the marks of its own name around each"
        )
    own = _own_jobs(crontab, name, unmarked)
    own += [job for job in same if job not in own]

    def is_right(job: Job) -> bool:
        return (job.schedule, essence(job.command), job.has_cr) == (schedule, essence(command), False)

    if len(own) == 1 and own[0].name == name and is_right(own[0]):
        return "".join(crontab.lines)
    # An existing job keeps its place, and so the variables set above it.
    candidates = [*filter(is_right, own), *unmarked, *own]
    kept = candidates[0] if candidates else None
    lines = _lines_without(crontab, name, own, kept)
    line = _ended(lines[kept.index]) if kept and is_right(kept) else f"{schedule} {command}\n"
    opening, closing = f"{OPENING_MARK}{name}\n", f"{CLOSING_MARK}{name}\n"
    if kept is None:
        return _ended("".join(lines)) + opening + line + closing
    lines[kept.index] = line + closing
    # Ansible edits the line right after its own mark, so ours goes above that.
    first = kept.index if kept.other_tools_mark is None else kept.other_tools_mark
    lines[first] = opening + lines[first]
    return _ended("".join(lines))


def without_job(crontab: Crontab, name: str, same: Sequence[Job] = ()) -> str:
    """`same` go with it."""
    own = _own_jobs(crontab, name, [job for job in same if not job.is_marked])
    lines = _lines_without(crontab, name, [*own, *same])
    return "".join(lines) if lines == crontab.lines else _ended("".join(lines))


def _own_jobs(crontab: Crontab, name: str, by_command: Sequence[Job]) -> list[Job]:
    """The jobs of this name. Where its marks are damaged, only the command can tell."""
    named = [job for job in crontab.jobs if job.name == name]
    lines = [line.strip() for line in crontab.lines]
    if named or OPENING_MARK + name not in lines:
        return named
    opened = lines.index(OPENING_MARK + name)
    marks = (index for index, line in enumerate(lines) if line.startswith((OPENING_MARK, CLOSING_MARK)))
    closed = next((index for index in marks if index > opened), len(lines))
    suspects = [job for job in crontab.jobs if opened < job.index < closed]
    if suspects and not by_command:
        what = f"the comments that name `{name}` no longer enclose one job, so we can't tell which is meant"
        raise FormatError(f"{what}; mend or delete them", opened + 1)
    return []


def _lines_without(crontab: Crontab, name: str, jobs: list[Job], kept: Job | None = None) -> list[str]:
    """The lines, with empty strings for this name's marks, these jobs' marks, and all of them but one."""
    dropped = {index for job in jobs if job is not kept for index in (job.index, job.other_tools_mark)}
    names = {name, *(job.name for job in jobs if job.is_marked and job.name)}
    marks = {mark + each for mark in (OPENING_MARK, CLOSING_MARK) for each in names}
    return [
        "" if index in dropped or line.strip() in marks else line for index, line in enumerate(crontab.lines)
    ]


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"
