"""Reads a crontab, finds jobs that cron won't run, and edits one while keeping every other byte."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import field, replace
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from fleetdeploy.errors import FormatError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.regex import regex
from fleetdeploy.text import joined, unquoted

MAX_BYTES = 4 << 20
MAX_LINES = 10_000
MAX_VARIABLES = 200  # each job's record holds all those above it
_MOST_COMMENTS = 40  # that go with one line

_NICKNAMES = ("@reboot", "@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")

_SCHEDULE = r"[ \t]*(?P<schedule>-?@\w+|-?[\d*~][^ \t]*(?:[ \t]+[^ \t]+){4})[ \t]+"
_USER_JOB = regex(_SCHEDULE + r"(?P<command>[^ \t].*)", re.DOTALL)
_SYSTEM_JOB = regex(_SCHEDULE + r"(?P<user>[^ \t]+)[ \t]+(?P<command>[^ \t].*)", re.DOTALL)
_VARIABLE = regex(r"""[ \t]*(["']?)(?P<name>[^\s="']+)\1[ \t]*=[ \t]*(?P<value>.*)""", re.DOTALL)

# Our name has a mark on each side: a lone mark would pass to the next job when someone deletes its line.
OPENING_MARK = "# fleetdeploy: "
CLOSING_MARK = "# end fleetdeploy: "
_OTHER_TOOLS_MARK = regex(r"#(?:Ansible| Puppet Name): (?P<name>.+)")

_SHELL_PIECE = regex(
    r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?P<comment>[ \t]+#.*)|(?P<space>[ \t]+)|['"].*""", re.DOTALL
)
_UNESCAPED_PERCENT = regex(r"(?<!\\)(?:\\\\)*%")

_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_NICKNAME = regex(
    r"@(?:reboot|yearly|annually|monthly|weekly|daily|midnight|hourly|every_minute|every_second|\d+)",
    re.IGNORECASE,
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"

_SEVEN = regex(r"(?:^|[,-])0*7(?:$|[,/-])")
_DEBIANS_NAMES = regex(r"[A-Za-z0-9_-]+")
_SKIPPED_ELSEWHERE = regex(r"#.*|.*\.rpm(?:save|orig|new)", re.DOTALL)


@frozen
class Variable:
    index: int  # of its line
    name: str
    value: str
    has_cr: bool


@frozen
class CronJob:
    index: int  # of its line
    schedule: str
    user: str | None
    command: str
    has_cr: bool
    variables: dict[str, str]  # those set above it
    name: str | None = None
    is_marked: bool = False  # the name is from our marks
    other_tools_mark: int | None = None  # the index of the comment by which Ansible or Puppet names it


@mutable
class Crontab:
    lines: list[str]  # with their line ends
    jobs: list[CronJob] = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # of its jobs


def excess_of(text: str) -> str | None:
    """Why this is too much to take for a crontab, if it is."""
    if len(text) > MAX_BYTES or text.count("\n") > MAX_LINES:
        return f"the crontab has more than {MAX_LINES:,} lines or {MAX_BYTES >> 20} MB"
    lines = map(_content, text.split("\n"))
    names = {found["name"] for line in lines if (found := _VARIABLE.fullmatch(line)) and line[0] != "#"}
    return f"the crontab sets more than {MAX_VARIABLES} variables" if len(names) > MAX_VARIABLES else None


def _content(line: str) -> str:
    """The text keeps its byte order mark, as an edit must give back every other byte."""
    return line.removeprefix("\ufeff").strip(" \t\r\n")


def parse_crontab(text: str, *, has_user_column: bool = False) -> Crontab:
    crontab = Crontab(re.findall(r"[^\n]*\n|[^\n]+", text))
    variables: dict[str, str] = {}
    mark: tuple[int, str] | None = None
    for index, whole_line in enumerate(crontab.lines):
        line = _content(whole_line)
        has_cr = "\r" in whole_line
        if not line or line.startswith("#"):
            named = _OTHER_TOOLS_MARK.fullmatch(line)
            mark = (index, named["name"].strip()) if named else None
        elif job := (_SYSTEM_JOB if has_user_column else _USER_JOB).fullmatch(line):
            schedule, user = " ".join(job["schedule"].split()), job.groupdict().get("user")
            mark_index, name = mark or (None, None)
            crontab.jobs.append(
                CronJob(index, schedule, user, job["command"], has_cr, variables, name, False, mark_index)
            )
            mark = None
        elif variable := _VARIABLE.fullmatch(line):
            value = unquoted(variable["value"])
            crontab.variables.append(Variable(index, variable["name"], value, has_cr))
            variables = {**variables, variable["name"]: value}
        else:
            crontab.invalid.append(line)
    _name_marked_jobs(crontab)
    crontab.names = {job.name for job in crontab.jobs if job.name}
    return crontab


def _name_marked_jobs(crontab: Crontab) -> None:
    name, opened = None, 0
    for index, line in enumerate(line.strip() for line in crontab.lines):
        if line.startswith(OPENING_MARK):
            name, opened = line.removeprefix(OPENING_MARK), index
        elif name and line == CLOSING_MARK + name:
            inside = {place: job for place, job in enumerate(crontab.jobs) if opened < job.index < index}
            # With a stranger's job between the marks, we can't tell which one is ours.
            if len({essence(job.command) for job in inside.values()}) == 1:
                for place, job in inside.items():
                    crontab.jobs[place] = replace(job, name=name, is_marked=True)
            name = None


def is_mark(line: str) -> bool:
    """Whether it is a comment that names a job."""
    content = _content(line)
    return content.startswith((OPENING_MARK, CLOSING_MARK)) or bool(_OTHER_TOOLS_MARK.fullmatch(content))


def with_comments(crontab: Crontab, index: int) -> str:
    """A job's or a variable's line, with the comments right above it and the mark that closes it."""
    start, lines = index, crontab.lines
    while start > max(0, index - _MOST_COMMENTS) and re.match(
        f"#(?!{CLOSING_MARK[1:]})", lines[start - 1].lstrip()
    ):
        start -= 1
    closing = [line for line in lines[index + 1 : index + 2] if line.lstrip().startswith(CLOSING_MARK)]
    return ended("".join([*lines[start : index + 1], *closing]))


def essence(command: str) -> str:
    """The command less the spacing and trailing comment that the shell ignores."""
    text, its_input = split_at_input(command)

    def tidy(piece: re.Match[str]) -> str:
        return "" if piece["comment"] else " " if piece["space"] else piece[0]

    return _SHELL_PIECE.sub(tidy, text) + its_input


def split_at_input(command: str) -> tuple[str, str]:
    """What follows a `%` is the command's input, in which every byte counts."""
    percent = _UNESCAPED_PERCENT.search(command)
    split = percent.end() - 1 if percent else len(command)
    return command[:split], command[split:]


def has_unescaped_percent(command: str) -> bool:
    return bool(_UNESCAPED_PERCENT.search(command))


def checked_schedule(text: str) -> str:
    """The schedule with single spaces. BusyBox would install a wrong one without a word."""
    fields = text.split()
    schedule = " ".join(fields)
    if schedule in _NICKNAMES:
        return schedule
    if len(fields) != 5:
        raise FormatError(
            "a schedule is five fields (minute hour day month weekday) or a word such as @daily"
        )
    if any(re.search(r"(?i)#|(?<![a-z])(?:l|lw)(?![a-z])", part) for part in fields):
        raise FormatError("cron knows neither `L` nor `#` in a schedule")
    try:
        CronSim(schedule, datetime.now(UTC))
    except (CronSimError, ValueError) as error:
        raise FormatError(f"`{schedule}` is not a valid schedule ({str(error).lower()})") from error
    return schedule


def with_job(crontab: Crontab, name: str, schedule: str, command: str, same: Sequence[CronJob] = ()) -> str:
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

    def is_right(job: CronJob) -> bool:
        return (job.schedule, essence(job.command), job.has_cr) == (schedule, essence(command), False)

    if len(own) == 1 and own[0].name == name and is_right(own[0]):
        return "".join(crontab.lines)
    # An existing job keeps its place, and so the variables set above it.
    candidates = [*filter(is_right, own), *unmarked, *own]
    kept = candidates[0] if candidates else None
    lines = _lines_without(crontab, name, own, kept)
    line = ended(lines[kept.index]) if kept and is_right(kept) else f"{schedule} {command}\n"
    opening, closing = f"{OPENING_MARK}{name}\n", f"{CLOSING_MARK}{name}\n"
    if kept is None:
        return ended("".join(lines)) + opening + line + closing
    lines[kept.index] = line + closing
    # Ansible edits the line right after its own mark, so ours goes above that.
    first = kept.index if kept.other_tools_mark is None else kept.other_tools_mark
    lines[first] = opening + lines[first]
    return ended("".join(lines))


def without_job(crontab: Crontab, name: str, same: Sequence[CronJob] = ()) -> str:
    """`same` go with it."""
    own = _own_jobs(crontab, name, [job for job in same if not job.is_marked])
    lines = _lines_without(crontab, name, [*own, *same])
    return "".join(lines) if lines == crontab.lines else ended("".join(lines))


def _own_jobs(crontab: Crontab, name: str, by_command: Sequence[CronJob]) -> list[CronJob]:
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


def _lines_without(
    crontab: Crontab, name: str, jobs: list[CronJob], kept: CronJob | None = None
) -> list[str]:
    """The lines, with empty strings for this name's marks, these jobs' marks, and all of them but one."""
    dropped = {index for job in jobs if job is not kept for index in (job.index, job.other_tools_mark)}
    names = {name, *(job.name for job in jobs if job.is_marked and job.name)}
    marks = {mark + each for mark in (OPENING_MARK, CLOSING_MARK) for each in names}
    return [
        "" if index in dropped or line.strip() in marks else line for index, line in enumerate(crontab.lines)
    ]


def ended(text: str) -> str:
    return text if text.endswith("\n") or not text else text + "\n"


def never_fires(schedule: str) -> bool:
    """A scheduler takes such a job without a word. Syntax that only some know is taken to fire."""
    fields = schedule.removeprefix("-").split()
    if len(fields) == 1 and fields[0].startswith("@"):
        return not _NICKNAME.fullmatch(fields[0])
    if len(fields) == 6:  # the seconds come first for OpenClaw, and last for Hermes
        return _is_dead(fields[1:]) and _is_dead(fields[:5])
    return len(fields) == 5 and _is_dead(fields)


def _is_dead(fields: list[str]) -> bool:
    for part, (least, most) in zip(fields, _BOUNDS, strict=True):
        numbers = re.findall(r"(?<![/#\d])\d{1,9}", part)
        if re.search(r"/0+(?!\d)", part) or any(not least <= int(each) <= most for each in numbers):
            return True
    _, _, days, months, weekdays = fields
    # With a weekday too, cron runs it on either.
    if not (weekdays.startswith(("*", "?")) and _is_plain(days) and _is_plain(months)):
        return False
    try:
        for alone in (f"0 0 {days} * *", f"0 0 * {months} *"):
            CronSim(alone, datetime.now(UTC))
    except (CronSimError, ValueError):
        return False  # such as a range that wraps around, which some take
    try:
        CronSim(f"0 0 {days} {months} *", datetime.now(UTC))
    except CronSimError:
        return True
    return False


def _is_plain(part: str) -> bool:
    return bool(re.fullmatch(rf"(?i)(?:[\d*,/-]|{_MONTHS})+", part))


def busybox_problem(schedule: str, command: str) -> str | None:
    fields = schedule.split()
    if len(fields) == 5 and _SEVEN.search(fields[4]):
        return "BusyBox's cron takes weekday 7 for every day; write 0 or sun"
    if "#" in essence(command):
        return "BusyBox's cron cuts a command at any `#`, even in quotes; put it in a script"
    return None


def folder_name_problem(path: str, *, is_debians: bool) -> str | None:
    """Why cron passes over this file of `cron.d`."""
    name = posixpath.basename(path)
    if is_debians and not _DEBIANS_NAMES.fullmatch(name):
        return "Debian's cron skips a file whose name has more than letters, digits, `_` and `-`"
    return "cron skips a file with such a name" if _SKIPPED_ELSEWHERE.fullmatch(name) else None
