"""`service`: it is running, and has started since the files that it depends on last changed."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from fleetdeploy import shell
from fleetdeploy.checks import probes
from fleetdeploy.checks.base import CheckType, Outcome, Subject, overall
from fleetdeploy.checks.values import RemotePath
from fleetdeploy.errors import CannotLookError, did_you_mean
from fleetdeploy.formats.options import Line, Many
from fleetdeploy.formats.quantities import spoken
from fleetdeploy.kinds.file.listing import PREFIX
from fleetdeploy.kinds.file.pruning import prune_expression
from fleetdeploy.kinds.service import processes, systemctl
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import Fields, Section
from fleetdeploy.model.watch import Named
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.text import joined

_SYSTEMD = ("systemd-user", "systemd")
_TICKS_A_SECOND = 100
_FUNCTIONS = systemctl.FUNCTIONS + processes.FUNCTION + shell.source("checks/service.sh")

_RECORD = regex(r"(\d{1,12}) [^|.]*(\.\d+)?[^|]*\|(.*)", re.DOTALL | re.ASCII)


class ServiceCheck(CheckType):
    SHORTHAND = "name"

    name: Line
    manager: Line | None = None
    started_after: Many[RemotePath] = []

    def names(self) -> Named:
        may_have_a_manager = self.manager != processes.SOURCE and re.fullmatch(r"[\w:.\\@-]+", self.name)
        return Named(services=(self.name,) if may_have_a_manager else ())

    def probe(self, subject: Subject) -> str:
        running = [source for source, record in self._found(subject) if record.get("active") == "active"]
        if not (running and self.started_after):
            return ""
        changes = (_changes_probe(str(n), path, subject) for n, path in enumerate(self.started_after))
        return "".join([_FUNCTIONS, *changes, *(_start_probe(source, self.name) for source in running)])

    def judge(self, subject: Subject, frames: Frames, seconds: float) -> Outcome:
        found = self._found(subject)
        if not found:
            return self._not_found(subject)
        outcomes = [self._outcome(source, record, subject, frames) for source, record in found]
        if len({outcome.passed for outcome in outcomes}) > 1:
            sources = joined([source for source, _ in found])
            return Outcome(None, f"{sources} each have a `{self.name}`, and they differ; add a `manager`")
        return overall(outcomes)

    def _sections(self, subject: Subject) -> list[Section]:
        sections = subject.snapshot().sections_of("service")
        return [each for each in sections if self.manager in (None, each.source)]

    def _found(self, subject: Subject) -> list[tuple[str, Fields]]:
        unit = systemctl.unit_key(self.name)
        return [
            (section.source, record)
            for section in self._sections(subject)
            for record in section.records.get(unit if section.source in _SYSTEMD else self.name, ())
        ]

    def _not_found(self, subject: Subject) -> Outcome:
        state, asked = subject.snapshot(), self._sections(subject)
        for gap in state.unknown + state.not_covered:
            may_be_ours = None in (gap.source, self.manager) or gap.source == self.manager
            if gap.concerns("service") and may_be_ours:
                return Outcome(None, f"could not ask {gap.source or 'for services'}: {gap.reason}")
        if not asked and self.manager:
            return Outcome(None, f"`{self.manager}` is not watched, or does not answer")
        if not asked:
            return Outcome(None, f"no service manager answers, and `watch.processes` lacks `{self.name}`")
        names = {key for section in asked for key in section.records}
        hint = did_you_mean(self.name, names, listed=0, nearness=0.8)
        sources = joined([section.source for section in asked])
        return Outcome(False, f"there is no `{self.name}` in {sources}" + (f"; {hint}" if hint else ""))

    def _outcome(self, source: str, record: Fields, subject: Subject, frames: Frames) -> Outcome:
        state = record.get("active")
        if state == systemctl.ON_DEMAND:
            return Outcome(None, f"`{self.name}` runs on demand, so it is neither up nor down")
        if state != "active":
            return Outcome(False, f"`{self.name}` is not running ({state or 'no state'})")
        if record.get("health") == "unhealthy":
            return Outcome(False, f"`{self.name}` is running, but {source} finds it unhealthy")
        if not self.started_after:
            return Outcome(True, f"`{self.name}` is running")
        started = _started(source, self.name, record, subject, frames)
        current = Outcome(True, f"`{self.name}` is running, and started after its files last changed")
        return overall([*self._newer_files(started, subject, frames), current])

    def _newer_files(self, started: float, subject: Subject, frames: Frames) -> Iterator[Outcome]:
        for number, path in enumerate(self.started_after):
            changes = _last_changes(str(number), path, subject, frames)
            if changes is None:
                yield Outcome(False, f"{subject.shown(path)} does not exist")
            elif changes and max(changes)[0] > started:
                time, key = max(changes)
                later = spoken(max(time - started, 1))
                yield Outcome(False, f"{key} changed {later} after `{self.name}` started")


def _start_probe(source: str, name: str) -> str:
    if source in _SYSTEMD:
        return shell.call("fd_probe", source, "fd_unit_start", source, systemctl.unit_name(name))
    return shell.call("fd_probe_processes") if source == processes.SOURCE else ""


def _started(source: str, name: str, record: Fields, subject: Subject, frames: Frames) -> float:
    """By the agent's clock, and the latest that it can have been."""
    if source in _SYSTEMD:
        return _of_unit(probes.succeeded(frames[source]).text)
    if source == processes.SOURCE:
        running = processes.running(frames["processes"], subject.watch.processes)[name]
        starts = _from_ages(frames) if "ages" in frames else _from_ticks(frames)
        if not running or not set(running) <= set(starts):
            raise CannotLookError(f"`{name}` ended while we looked")
        return min(starts[pid] for pid in running)
    if not isinstance(record.get("_started"), int | float):
        raise CannotLookError(f"{source} does not tell when `{name}` started")
    return float(record["_started"]) + 1


def _of_unit(shown: str) -> float:
    for name in ("ExecMainStartTimestamp", "ActiveEnterTimestamp"):
        if time := re.search(rf"(?m)^{name}=\w+ (\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d+)? UTC$", shown):
            return datetime.fromisoformat(f"{time[1]}Z").timestamp() + float(time[2] or 1)
    raise CannotLookError("systemd does not tell when it started")


def _ticks(stats: str) -> dict[str, int]:
    return {pid: int(start) for pid, start in re.findall(r"(?m)^(\d+) \(.*\)(?: \S+){19} (\d{1,20}) ", stats)}


def _from_ticks(frames: Frames) -> dict[str, float]:
    own_stat, _, dated = frames["present"].text.partition("\n")
    present = next(iter(_ticks(own_stat).values()), None)
    if present is None:
        raise CannotLookError("/proc does not tell when a process started")
    by_date = probes.read_clock(frames).timestamp() + 1
    # Not every /proc dates its entries so.
    now = next((time for time, _ in _changes(dated) if by_date - 10 < time < by_date), by_date)
    # `cat` fails on each process that has ended meanwhile, which is no matter.
    starts = _ticks(frames["starts"].text)
    return {pid: now - (present - start - 2) / _TICKS_A_SECOND for pid, start in starts.items()}


def _from_ages(frames: Frames) -> dict[str, float]:
    now = probes.read_clock(frames).timestamp() + 1
    row = r"(?m)^ *(\d+) +(?:(?:(\d{1,6})-)?(\d\d):)?(\d\d):(\d\d) *$"
    return {
        pid: now - ((int(days or 0) * 24 + int(hours or 0)) * 60 + int(minutes)) * 60 - int(seconds)
        for pid, days, hours, minutes, seconds in re.findall(row, probes.succeeded(frames["ages"]).text)
    }


def _changes_probe(name: str, path: str, subject: Subject) -> str:
    root = subject.path(path)
    prune = prune_expression(PathPatterns(subject.watch.ignore, subject.home), root)
    # What is pruned is listed too, as it explains why its folder's time moved.
    tests = ["(", "(", *prune, ")", "-prune", "-o", "-name", "*", ")"] if prune else []
    return shell.call("fd_probe_changes", name, root, *tests)


def _last_changes(name: str, path: str, subject: Subject, frames: Frames) -> list[tuple[float, str]] | None:
    """Each entry's time and key. None if nothing is at the path.

    It is the inode's change time: `cp -p`, `rsync -a` and `tar` all leave an old modification time.
    """
    if probes.read_status(frames[f"{name}-status"]) is None:
        return None
    root, ignored = subject.path(path), PathPatterns(subject.watch.ignore, subject.home)
    found: list[tuple[float, str]] = []
    folders: list[tuple[float, str]] = []
    explained: dict[str, float] = defaultdict(float)
    for frame, is_folder in ((name, False), (f"{name}-folders", True)):
        for time, entry in _changes(probes.succeeded(frames[frame]).text):
            is_below = entry.startswith(PREFIX) and entry != PREFIX
            whole = root if entry == PREFIX else paths.path_of(entry.removeprefix(PREFIX), root)
            is_ignored = is_below and ignored.matches_below(root, whole, is_folder)
            if is_below:
                # Beside an ignored file, such as a database, others come and go.
                folder = posixpath.dirname(whole)
                explained[folder] = max(explained[folder], math.inf if is_ignored and not is_folder else time)
            if not is_ignored:
                (folders if is_folder else found).append((time, whole))
    # A folder that changed after all that is in it has lost something.
    found += [(time, folder) for time, folder in folders if time > explained[folder]]
    return [(time, paths.key_of(path, subject.home)) for time, path in found]


def _changes(printed: str) -> Iterator[tuple[float, str]]:
    for text in filter(None, printed.split("//\n")):
        record = _RECORD.fullmatch(text)
        if not record:
            raise CannotLookError("`stat` printed something that we can't read")
        yield int(record[1]) + float(record[2] or 0), record[3]
