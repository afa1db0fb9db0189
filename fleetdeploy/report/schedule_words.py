"""The common schedules in words. Any other is shown as it is written."""

import re

from fleetdeploy.checks.timetable import NICKNAMES
from fleetdeploy.text import counted

_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}


def in_words(schedule: str) -> str:
    if schedule == "@reboot":
        return "at every boot"
    if period := re.fullmatch(r"every (\d{1,9})([smhd])", schedule):
        return _every(int(period[1]), _UNITS[period[2]])
    daily = re.fullmatch(
        r"(\*|\*/\d\d?|\d\d?) (\*|\*/\d\d?|\d\d?) \* \* \*", NICKNAMES.get(schedule, schedule)
    )
    words = daily and _daily(daily[1], daily[2])
    return words or (schedule if schedule.startswith(("at ", "every ")) else f"on {schedule}")


def _daily(minute: str, hour: str) -> str | None:
    """A step that doesn't divide the hour or the day leaves uneven gaps."""
    if not minute.isdecimal():
        step = int(minute[2:] or 1)
        return _every(step, "minute") if hour == "*" and step and 60 % step == 0 else None
    if hour.isdecimal():
        return f"daily at {int(hour):02}:{int(minute):02}"
    step = int(hour[2:] or 1)
    past = f" at :{int(minute):02}" if int(minute) else ""
    return _every(step, "hour") + past if step and 24 % step == 0 else None


def _every(count: int, unit: str) -> str:
    return f"every {unit if count == 1 else counted(count, unit)}"
