"""Reads the shell scripts that jobs run, for what they use. Nothing of them is kept but paths."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import field

from fleetdeploy import shell
from fleetdeploy.formats.job_scripts import Need
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.cron.crontabs import KIND
from fleetdeploy.kinds.needs import Survey, User
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.remote.frames import Frames

_FRAME = "jobs_scripts"
_IN_STAMPS = "what jobs' scripts name"
_LINES = "script "  # in `Scan.searched`, before the path of each that was asked for
_FUNCTIONS = shell.source("kinds/cron/scripts.sh")


@mutable
class Named:
    """The paths to ask the agent about."""

    scripts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)  # each ends in a slash

    @property
    def _parts(self) -> tuple[set[str], ...]:
        return self.scripts, self.files, self.folders

    def add(self, scripts: Iterable[str], uses: Iterable[Need]) -> None:
        self.scripts.update(scripts)
        for need in uses:
            (self.folders if need.path.endswith("/") else self.files).add(need.path)

    def covers(self, other: "Named") -> bool:
        return all(ours >= theirs for ours, theirs in zip(self._parts, other._parts, strict=True))

    def remember(self, scan: Scan) -> None:
        if any(self._parts):
            scan.stamps.note(_IN_STAMPS, list(map(sorted, self._parts)))

    def with_remembered(self, scan: Scan) -> "Named":
        earlier = scan.stamps.recall(_IN_STAMPS) or [()] * len(self._parts)
        return Named(*(ours.union(theirs) for ours, theirs in zip(self._parts, earlier, strict=True)))


def reading(scan: Scan, scripts: Collection[str]) -> str:
    is_secret = PathPatterns(scan.watch.secret, scan.home).hits
    unread = [each for each in sorted(scripts) if _LINES + each not in scan.searched]
    calls = shell.calls(
        "fd_read_scripts", (each for each in unread if not is_secret(each.rstrip("/"), False))
    )
    return _FUNCTIONS + shell.framed(_FRAME, calls, "fd_inline") if calls else ""


def learn(scan: Scan, scripts: Collection[str], frames: Frames) -> None:
    if _FRAME in frames and frames[_FRAME].status:
        scan.not_covered(KIND, f"what jobs' scripts use: {frames[_FRAME].failure}", "scripts")
    lines = defaultdict(list)
    for path, _, line in (each.partition("\t") for each in frames[_FRAME].text.split("\n") if each):
        lines[path].append(line)
    for path in {*scripts, *lines}:
        scan.searched.setdefault(_LINES + path, [scan.redactor.mask("\n".join(lines[path]))])


def texts(scan: Scan) -> dict[str, str]:
    """Masked, so that no secret is taken for a path."""
    return {
        name.removeprefix(_LINES): each[0] for name, each in scan.searched.items() if name.startswith(_LINES)
    }


def faults(survey: Survey, uses: Collection[Need], user: User, home: str) -> dict[str, str]:
    """By path, what is wrong with it, or "". What can't be told is left out."""
    found = {}
    for need in uses:
        if need.path.endswith("/") and (presence := survey.presence.get(need.path)) in ("y", "n"):
            folder = need.path.rstrip("/")
            found[folder] = "" if presence == "y" else f"{paths.key_of(folder, home)} does not exist"
    files = survey.faults((need for need in uses if not need.path.endswith("/")), user, home)
    return found | {path: fault or "" for path, fault in files.items()}
