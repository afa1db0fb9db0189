"""The calendar events and time spans of systemd's timers, in the normal form that `systemctl show` prints."""

import calendar
import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_EVENT = regex(r"(?:([A-Za-z,.]+) )?\S+?-(\S+?)([-~])(\S+) (\S+?):(\S+?):(\S+)(?: \S+)?")
_SECONDS = {
    "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800, "month": 2629800,
    "y": 31557600,
}  # fmt: skip
_FIRST_DAY, _CYCLE_DAYS = date(2028, 1, 1), 28 * 365 + 7  # dates and weekdays meet alike every 28 years


@frozen
class _Event:
    weekdays: frozenset[int]
    months: frozenset[int]
    days: frozenset[int]
    from_the_end: bool
    times: frozenset[tuple[int, int, int]]

    def falls_on(self, day: date) -> bool:
        number = calendar.monthrange(day.year, day.month)[1] + 1 - day.day if self.from_the_end else day.day
        return day.weekday() in self.weekdays and day.month in self.months and number in self.days


def span_seconds(span: str) -> float:
    """Raises ValueError unless it reads like `1h 30min`."""
    pieces = [re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})?", piece) for piece in span.split()]
    if not pieces or not all(pieces):
        raise ValueError(f"`{span}` is no time span")
    return sum(float(piece[1]) * _SECONDS[piece[2] or "s"] for piece in pieces if piece)


@cache
def runs_on_busiest_day(events: tuple[str, ...]) -> int | None:
    """None if an event can't be read, as with fractions of a second. Years and zones are ignored."""
    try:
        read = [_event(text) for text in events]
    except ValueError:
        return None
    if len(read) == 1:
        return len(read[0].times)
    days = (_FIRST_DAY + timedelta(number) for number in range(_CYCLE_DAYS))
    meetings = {tuple(event for event in read if event.falls_on(day)) for day in days}
    return max(len({time for event in meeting for time in event.times}) for meeting in meetings)


@cache
def never_falls(text: str) -> bool:
    """Whether an event's date doesn't exist, as 31 February. One that can't be read may well fire."""
    try:
        event = _event(text)
    except ValueError:
        return False
    return not any(event.falls_on(_FIRST_DAY + timedelta(number)) for number in range(_CYCLE_DAYS))


def _event(text: str) -> _Event:
    if not (found := _EVENT.fullmatch(text)):
        raise ValueError(f"`{text}` is no calendar event")
    weekdays, months, separator, days, hours, minutes, seconds = found.groups()
    numbered = re.sub(r"[A-Za-z]+", lambda name: str(_WEEKDAYS.index(name[0])), weekdays or "*")
    times = (
        (hour, minute, second)
        for hour in _numbers(hours, 0, 23)
        for minute in _numbers(minutes, 0, 59)
        for second in _numbers(seconds, 0, 59)
    )
    from_the_end = separator == "~"
    return _Event(
        _numbers(numbered, 0, 6),
        _numbers(months, 1, 12),
        _numbers(days, 1, 31, from_the_end),
        from_the_end,
        frozenset(times),
    )


@cache
def _numbers(field: str, least: int, most: int, counts_down: bool = False) -> frozenset[int]:
    return frozenset(number for term in field.split(",") for number in _term(term, least, most, counts_down))


def _term(term: str, least: int, most: int, counts_down: bool) -> Iterable[int]:
    span, _, step = term.partition("/")
    first, _, last = span.replace("*", f"{least}..{most}").partition("..")
    if step and not last and counts_down:
        return range(int(first), 0, -int(step))
    return range(int(first), min(most, int(last or (most if step else first))) + 1, int(step or 1))
