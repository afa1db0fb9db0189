"""Adds, updates and removes one named job, keeping every other byte of the crontab."""

from fleetdeploy.formats.crontab import CLOSING_MARK, OPENING_MARK, Crontab, Job, essence


def named_jobs(crontab: Crontab, name: str) -> list[Job]:
    return [job for job in crontab.jobs if job.name == name]


def _is_marked(crontab: Crontab, job: Job) -> bool:
    """Whether the job's name comes from our marks."""
    return any(line.strip() == f"{OPENING_MARK}{job.name}" for line in crontab.lines[: job.index])


def unmarked_twins(crontab: Crontab, schedule: str | None, command: str) -> list[Job]:
    """The jobs that run this command, at this schedule if one is given, and that no step has named."""
    return [
        job
        for job in crontab.jobs
        if schedule in (None, job.schedule)
        and essence(job.command) == essence(command)
        and not _is_marked(crontab, job)
    ]


def with_job(crontab: Crontab, name: str, schedule: str, command: str) -> str:
    named = named_jobs(crontab, name)
    right = [job for job in named if job.schedule == schedule and essence(job.command) == essence(command)]
    if len(named) == len(right) == 1 and not right[0].has_cr:
        return "".join(crontab.lines)
    # An existing job keeps its place, and so the variables set above it.
    kept = next(iter(right + unmarked_twins(crontab, schedule, command) + named), None)
    lines = _lines_without(crontab, name, [job for job in named if job is not kept])
    line = f"{schedule} {command}\n"
    opening, closing = f"{OPENING_MARK}{name}\n", f"{CLOSING_MARK}{name}\n"
    if kept is None:
        return _ended("".join(lines)) + opening + line + closing
    if (kept.schedule, essence(kept.command), kept.has_cr) == (schedule, essence(command), False):
        line = _ended(lines[kept.index])
    lines[kept.index] = line + closing
    # Ansible edits the line right after its own mark, so ours goes above that.
    first = kept.index if kept.other_tools_mark is None else kept.other_tools_mark
    lines[first] = opening + lines[first]
    return _ended("".join(lines))


def without_jobs(crontab: Crontab, name: str, jobs: list[Job]) -> str:
    lines = _lines_without(crontab, name, jobs)
    return "".join(lines) if lines == crontab.lines else _ended("".join(lines))


def _lines_without(crontab: Crontab, name: str, jobs: list[Job]) -> list[str]:
    """The lines, with this name's marks and these jobs left as empty strings."""
    dropped = {index for job in jobs for index in (job.index, job.other_tools_mark)}
    marks = (OPENING_MARK + name, CLOSING_MARK + name)
    return [
        "" if index in dropped or line.strip() in marks else line for index, line in enumerate(crontab.lines)
    ]


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"
