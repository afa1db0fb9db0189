"""What a host does by itself, and the tools and certificates that it has."""

import contextlib
import re
import ssl
from collections.abc import Iterable

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError
from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex
from fleetdeploy.remote.connection import Connection

_FUNCTIONS = shell.source("init/survey.sh")
_RESTART = regex(
    r"systemctl\s+(?:-\S+\s+)*(?:try-|reload-or-)?restart\s+(?:-\S+\s+)*(\w[\w@.-]*)"
    r"|(?:service|invoke-rc\.d)\s+(?:-\S+\s+)*(\w[\w@.-]*)\s+restart"
)


@frozen
class Survey:
    paths: frozenset[str]  # of those that were asked about
    programs: frozenset[str]
    has_legacy_iptables: bool
    apt_upgrades: bool | None  # None: its settings don't say
    rotated_logs: tuple[str, ...]  # globs
    restarted_for_logs: tuple[str, ...]
    restarted_for_certificates: tuple[str, ...]
    authorized_keys: tuple[str, ...]
    certificates: dict[str, float]  # each with the seconds for which it was issued
    sound_configs: tuple[str, ...]  # of the programs that can test their own


def survey(connection: Connection, paths: Iterable[str]) -> Survey:
    """Raises CannotLookError."""
    frames = connection.run_script(_FUNCTIONS + shell.call("fd_survey", *paths))
    if frames.problem:
        raise CannotLookError(frames.problem)
    periods = re.findall(r'Unattended-Upgrade\s+"(\w+)"', frames["periodic"].text)
    headings = re.findall(r'(?m)^\s*("?/[^{\n]*)', frames["logs"].text)
    return Survey(
        frozenset(frames["paths"].text.splitlines()),
        frozenset(frames["programs"].text.split()),
        bool(frames["legacy"].output),
        any(each != "0" for each in periods) if periods else None,
        tuple(path for line in headings for path in re.findall(r'(?<![^\s"])/[^\s"]+', line)),
        _restarted(frames["logs"].text),
        _restarted(frames["hooks"].text),
        tuple(frames["keys"].text.splitlines()),
        _lifetimes(frames["certificates"].text),
        tuple(frames["tests"].text.split()),
    )


def _restarted(scripts: str) -> tuple[str, ...]:
    names = (first or second for first, second in _RESTART.findall(re.sub(r"(?m)^\s*#.*", "", scripts)))
    return tuple(sorted({name.removesuffix(".service") for name in names}))


def _lifetimes(text: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for path, start, end in re.findall(r"(?m)^(/.*)\nnotBefore=(.*)\nnotAfter=(.*)$", text):
        with contextlib.suppress(ValueError):
            found[path] = ssl.cert_time_to_seconds(end) - ssl.cert_time_to_seconds(start)
    return found
