"""What one cron takes without a word, and then doesn't run as another would."""

import posixpath
import re

from fleetdeploy.formats.crontab import essence

_SEVEN = re.compile(r"(?:^|[,-])0*7(?:$|[,/-])")
_DEBIANS_NAMES = re.compile(r"[A-Za-z0-9_-]+")
_SKIPPED_ELSEWHERE = re.compile(r"#.*|.*\.rpm(?:save|orig|new)", re.DOTALL)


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
