"""The daemon that runs the crontabs. It is one record, so that its death is one finding."""

from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron.crontabs import KIND
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.kinds.service.compare import has_gone_down
from fleetdeploy.kinds.service.managers.replies import COMMON
from fleetdeploy.model.snapshot import AgentState, Section, of_kind
from fleetdeploy.remote.frames import Frames

SOURCE, KEY = "daemon", "cron daemon"
RUNNING, STOPPED, NOT_STARTED = "running", "stopped", "not started"  # the last: not since the boot

_SERVICES = ("cron", "crond", "cronie", "dcron", "busybox-crond")
_SCRIPT = COMMON + shell.source("kinds/cron/daemon.sh") + shell.call("fd_inline", KEY, "fd_cron_daemon")


def script(scan: Scan) -> str:
    """Who runs the jobs of a plain file is anyone's guess."""
    return _SCRIPT if any(each.what != "others" and not each.path for each in scan.watch.cron) else ""


def parse(scan: Scan, frames: Frames) -> None:
    if (word := frames[KEY].text.strip()) in (RUNNING, STOPPED, NOT_STARTED):
        scan.state.add(Section(KIND, SOURCE, {KEY: [{"daemon": word}]}, is_unasked=True))


def state_of(state: AgentState) -> str | None:
    return next((each.get("daemon") for each in state.lines_at(KIND, SOURCE, KEY)), None)


def runs(section: Section) -> bool:
    """Whether its jobs are the daemon's to run."""
    is_a_systems = (section.origin or "").removeprefix("/usr/local").startswith("/etc/cron")
    return is_a_systems or (not section.origin and section.source.partition(":")[0] == "crontab")


def count_jobs(state: AgentState) -> int:
    sections = filter(runs, state.sections_of(KIND))
    return sum("schedule" in job for each in sections for _, job in lines_of(each.records))


def has_died(change: Change) -> bool:
    return change.kind == KIND and "daemon" in change.fields and (change.before or {})["daemon"] == RUNNING


def following_its_service(changes: list[Change]) -> list[Change]:
    """To declare that the service stops is to declare this. A rule for services' churn is not."""
    own = (each for each in of_kind("service", changes) if each.key in _SERVICES and each.is_declared)
    cause = next((each for each in own if has_gone_down(each)), None)
    return [
        each.following(cause) if cause and has_died(each) and each.status == "unexpected" else each
        for each in changes
    ]


def judged(change: Change, after: AgentState) -> Change:
    return replace(change, harm="can never run") if has_died(change) and count_jobs(after) else change
