"""The time on a log's line, in the styles of ISO 8601, syslog and web servers."""

import re
from datetime import UTC, datetime, timedelta

from fleetdeploy.regex import regex

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d)(?:[.,]\d+)?(?: ?(?P<zone>Z\b|UTC|GMT|[+-]\d\d:?\d\d|[+-]\d\d(?!\d)))?"
_STYLES = [
    regex(style, re.ASCII)
    for style in (
        rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[T ]{_CLOCK}",
        rf"(?P<day>\d\d)[/ -]{_MONTH}[/ -](?P<year>\d{{4}})[: ]{_CLOCK}",
        rf"{_MONTH} +(?P<day>\d\d?) {_CLOCK}",
    )
]
# A time further along is more likely part of the message.
_FURTHEST_START = 80


def line_time(line: str, now: datetime) -> datetime | None:
    """`now` is the writer's, and gives the zone and the year to a line that has none."""
    opening = line[: _FURTHEST_START + 50]
    found = [match for style in _STYLES if (match := style.search(opening))]
    first = min(found, key=re.Match.start, default=None)
    if first is None or first.start() > _FURTHEST_START:
        return None
    month = _MONTHS.index(first["month"]) + 1 if first["month"] in _MONTHS else int(first["month"])
    zone = "Z" if first["zone"] in ("UTC", "GMT") else first["zone"] or ""
    written_year = first.groupdict().get("year")
    for year in [written_year] if written_year else [now.year + 1, now.year, now.year - 1]:
        try:
            time = datetime.fromisoformat(f"{year}-{month:02}-{first['day']:0>2}T{first['clock']}{zone}")
        except ValueError:
            continue
        time = time if time.tzinfo else time.replace(tzinfo=now.tzinfo or UTC)
        if written_year or time - now < timedelta(days=2):
            return time
    return None
