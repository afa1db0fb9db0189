"""Windows's scheduled tasks as jobs, from the XML that Task Scheduler exports."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fleetdeploy.formats.quantities import exactly
from fleetdeploy.kinds.config.configs import digested
from fleetdeploy.kinds.losses import Loss
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.kinds.windows import WINDOWS, powershell
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

KIND = "cron"

_UNSCHEDULED = "only on demand"
_DAY = 86400
# Windows and the updaters of common programs rewrite, rename and remove these by themselves.
_CHURN = regex(
    r"(?i)(?:Microsoft|Mozilla|GoogleSystem|GoogleUser|SoftLanding)\\.*|(?:MicrosoftEdgeUpdate|GoogleUpdate"
    r"|OneDrive |ZoomUpdateTask|User_Feed_Synchronization|CreateExplorerShellUnelevatedTask"
    r"|Optimize Start Menu Cache Files)[^\\]*"
)
_ACCOUNTS = {"S-1-5-18": "SYSTEM", "S-1-5-19": "LOCAL SERVICE", "S-1-5-20": "NETWORK SERVICE"}
_EVENTS = {
    "BootTrigger": "at boot", "LogonTrigger": "at logon", "IdleTrigger": "when idle",
    "EventTrigger": "on an event", "RegistrationTrigger": "when registered",
    "SessionStateChangeTrigger": "when a session changes",
}  # fmt: skip
_DURATION = regex(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?")
# What the job's own fields tell, and what only describes it.
_TOLD = regex(
    r"RegistrationInfo|Settings\.Enabled|Principals\.Principal\.(?:UserId|GroupId)"
    r"|Actions\.Exec\d*\.(?:Command|Arguments)"
    r"|Triggers\.\w+\.(?:ScheduleBy\w+|Repetition\.(?:Interval|Duration))"
)
# How secrets are passed on Windows. The redactor knows the other ways.
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|\S+)"""
_SECRET = regex(
    r"(?i)((?<!\S)[-/]{1,2}(?:r?p|pw|e|ec|enc\w*|[\w-]*(?:pass(?:wd|word|phrase)?|pwd|token|secret|key))"
    r"(?:[:=]\s*|\s+(?![-/]))|ConvertTo-SecureString\s+(?:-(?:String|AsPlainText|Force)\s+)*"
    rf"""|\buse\s+(?:[a-z*]:?\s+)?"?\\\\(?:[^"]*"|\S+)\s+(?:/\S+\s+)*(?!/)){_VALUE}"""
)


def collect(scan: Scan) -> None:
    def read(listed: list[Any]) -> dict[str, Fields]:
        redactor = scan.knowing_redactor()
        tasks = {each["name"].removeprefix("\\"): each for each in listed}
        return {
            redactor.mask(name): _job(tasks[name], redactor) for name in tasks if not _CHURN.fullmatch(name)
        }

    if scan.watch.windows_tasks and powershell.add_section(scan, KIND, "tasks", read):
        reason = "WSL was not started by an administrator, so Windows may hide other users' tasks"
        scan.not_covered(KIND, reason, WINDOWS)


def losses(before: Fields, after: Fields) -> Iterator[Loss]:
    if after.get("schedule") == _UNSCHEDULED != before.get("schedule"):
        yield "can never run"


def _job(told: dict[str, Any], redactor: Redactor) -> Fields:
    task = _parsed(told["xml"])
    triggers = [each for each in task.iterfind("Triggers/*") if _is_on(each, "Enabled")]
    command = "; ".join(map(_action, task.iterfind("Actions/*")))
    user = _text(task, "Principals/Principal/UserId") or _text(task, "Principals/Principal/GroupId")
    settings = dict(sorted(_settings(task, "")))
    is_enabled = _is_on(task, "Settings/Enabled") and told["state"] != "Disabled"
    fields: dict[str, Any] = {
        "schedule": "; ".join(sorted(map(_when, triggers))) or _UNSCHEDULED,
        "command": redactor.mask(_SECRET.sub(rf"\1{MASK}", command)),
        "enabled": "enabled" if is_enabled else "disabled",
        "_digest": redactor.digest(repr([command, settings])),
        "_settings": digested(settings, redactor),
        "_files": [],  # like a timer, it has no text that could be put back
    }
    if all(each.tag in ("CalendarTrigger", "TimeTrigger") for each in triggers):
        fields["_runs_per_day"] = sum(map(_runs_per_day, triggers))
    return fields | ({"user": redactor.mask(_ACCOUNTS.get(user, user))} if user else {})


def _parsed(xml: str) -> Element:
    """It says that it is UTF-16, and is text by now. Without a DOCTYPE it can define no entity."""
    from xml.etree.ElementTree import fromstring

    if "<!DOCTYPE" in xml:
        raise ValueError("no task has one")
    task = fromstring(re.sub(r"\A[\s\ufeff]*(?:<\?xml.*?\?>)?", "", xml))
    for element in task.iter():
        element.tag = element.tag.rpartition("}")[2]
    if task.tag != "Task":
        raise ValueError("it is no task")
    return task


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _is_on(element: Element, path: str) -> bool:
    return _text(element, path).lower() not in ("false", "0")


def _action(action: Element) -> str:
    if action.tag == "Exec":
        return f"{_text(action, 'Command')} {_text(action, 'Arguments')}".strip()
    return f"{action.tag} {_text(action, 'ClassId')}".strip()


def _settings(element: Element, above: str) -> Iterator[tuple[str, str]]:
    """All else that defines it, by dotted names. A name that is repeated is numbered."""
    tags = [child.tag for child in element]
    for place, child in enumerate(element):
        name = above + child.tag + str(tags[:place].count(child.tag) or "")
        if not _TOLD.fullmatch(name):
            yield from _settings(child, f"{name}.")
            yield from [(name, text)] if (text := (child.text or "").strip()) else ()


def _when(trigger: Element) -> str:
    day, _, time = _text(trigger, "StartBoundary").partition("T")
    time = re.sub(r"^(\d\d:\d\d)(?::00|(:\d\d))(?:\.\d+)?", r"\1\2", time)
    if trigger.tag == "CalendarTrigger":
        start = f"{_days(trigger)} at {time}"
    elif trigger.tag == "TimeTrigger":
        start = f"at {day} {time}"
    else:
        start = _EVENTS.get(trigger.tag, trigger.tag)
    for word, name in ((", then every", "Interval"), (" for", "Duration")):
        if written := _text(trigger, f"Repetition/{name}"):
            start += f"{word} {exactly(_seconds(written)) if _seconds(written) else written}"
    return start


def _days(trigger: Element) -> str:
    def listed(name: str) -> str:
        return ",".join(
            (each.text or "").strip().lower() or each.tag[:3] for each in trigger.iterfind(f"*/{name}/*")
        )

    months = f"of {listed('Months')}" if 0 < len(trigger.findall("*/Months/*")) < 12 else "of each month"
    if trigger.find("ScheduleByMonth") is not None:
        return f"day {listed('DaysOfMonth')} {months}"
    if trigger.find("ScheduleByMonthDayOfWeek") is not None:
        return f"{listed('DaysOfWeek')} in week {listed('Weeks')} {months}"
    if trigger.find("ScheduleByWeek") is not None:
        weeks = _text(trigger, "*/WeeksInterval") or "1"
        return f"{'weekly' if weeks == '1' else f'every {weeks} weeks'} on {listed('DaysOfWeek')}"
    days = _text(trigger, "*/DaysInterval") or "1"
    return "daily" if days == "1" else f"every {days} days"


def _seconds(duration: str) -> int:
    """0 for none, and for months and years."""
    parts = _DURATION.fullmatch(duration)
    counts = zip(parts.groups("0") if parts else (), (_DAY, 3600, 60, 1), strict=False)
    return sum(int(count) * unit for count, unit in counts)


def _runs_per_day(trigger: Element) -> int:
    """At most. One that is repeated for a time also runs at its end."""
    every, length = (_seconds(_text(trigger, f"Repetition/{name}")) for name in ("Interval", "Duration"))
    return min(math.ceil(_DAY / every), (length or _DAY) // every + 1) if every else 1
