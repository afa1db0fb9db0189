"""Rules for what a host does by itself on an ordinary day. None lets a loss through that matters."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from fleetdeploy.init.survey import Survey
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.model.watch import SYSTEM_PACKAGES
from fleetdeploy.regex import regex
from fleetdeploy.results.proposal import Proposal, Written

_APTS = ("/usr/bin/unattended-upgrade", "/etc/apt/apt.conf.d/50unattended-upgrades")
_OTHER_UPGRADERS = ("/etc/dnf/automatic.conf", "/etc/yum/yum-cron.conf", "/etc/apk/autoupdate.conf")
_UPGRADING_JOB = regex(r"\b(?:unattended-upgrade|(?:apt|apt-get|apk|dnf|yum|zypper)\b[^;&|]*\bupgrade)")
_CERTBOT, _LOGROTATE = "/etc/letsencrypt", "/etc/logrotate.d"
PATHS = (*_APTS, *_OTHER_UPGRADERS, f"{_CERTBOT}/live", _LOGROTATE)

_KERNELS = "linux-*-*.*.*-*"  # as in linux-image-6.1.0-18-amd64, and not the linux-image-amd64 that brings it


def propose(proposal: Proposal, found: Survey, state: AgentState) -> None:
    if proposal.is_server and _upgrades_itself(found, state):
        for folder in _packaged_units(state):
            proposal.add("files", folder, "an upgrade then accounts for its own units")
        packages = {"kind": "dependency", "source": SYSTEM_PACKAGES}
        proposal.allow(
            "Unattended upgrades: newer packages and kernels, and restarts. A downgrade still shows.",
            {**packages, "move": "upgraded"},
            {**packages, "match": _KERNELS, "change": ["added", "removed"]},
            *_restarts(["*"]),
        )
    if proposal.is_server and f"{_CERTBOT}/live" in found.paths:
        proposal.allow(
            "Certificate renewal: new files, and links that turn to them. A dangling link still shows.",
            {"kind": "file", "match": f"{_CERTBOT}/archive/*/*.pem", "rotates": True},
            *(
                {"kind": "file", "match": f"{_CERTBOT}/{each}/*-certbot.pem", "change": ["added", "removed"]}
                for each in ("keys", "csr")
            ),
            *_restarts(found.restarted_for_certificates),
        )
    if state.profiles:
        proposal.allow(
            "Reminders that an AI agent sets, which run once. A new recurring job still shows.",
            {"kind": "cron", "move": "reminder"},
        )
    if _LOGROTATE in found.paths:
        proposal.add("ignore", "*.log-[0-9]*", "log rotation")
        for glob in _watched_logs(proposal, found):
            proposal.add("ignore", f"{glob}*", "log rotation")
        known = {key for section in state.sections_of("service") for key in section.records}
        proposal.allow(
            "Log rotation restarts these. One that stays down still shows.",
            *_restarts(name for name in found.restarted_for_logs if name in known),
        )


def allow_own_commits(proposal: Proposal, state: AgentState) -> None:
    """An AI agent's, and etckeeper's. The files of those checkouts are watched all the same."""
    has_an_agent = bool(state.profiles or proposal.watch.get("agent_owned"))
    for key, fields in (line for each in state.sections_of("checkout") for line in lines_of(each.records)):
        if "branch" in fields and (key == "/etc" or (has_an_agent and not key.startswith("/"))):
            rule = {"kind": "checkout", "match": key, "to": {"branch": fields["branch"]}, "loss": False}
            proposal.allow("Commits on its own branch. Its files are watched all the same.", rule)


def _upgrades_itself(found: Survey, state: AgentState) -> bool:
    jobs = (job for section in state.sections_of("cron") for _, job in lines_of(section.records))
    by_apt = not found.paths.isdisjoint(_APTS) if found.apt_upgrades is None else found.apt_upgrades
    by_job = any(_UPGRADING_JOB.search(str(job.get("command"))) for job in jobs)
    return by_apt or by_job or not found.paths.isdisjoint(_OTHER_UPGRADERS)


def _packaged_units(state: AgentState) -> list[str]:
    """Their folder, as systemd spells it."""
    services = (fields for each in state.sections_of("service") for _, fields in lines_of(each.records))
    folders = {posixpath.dirname(path) for fields in services for path in fields.get("_files", ())}
    return sorted(folders & {"/lib/systemd/system", "/usr/lib/systemd/system"})


def _restarts(names: Iterable[str]) -> Iterator[Written]:
    return ({"kind": "service", "match": name, "move": "restarted"} for name in names)


def _watched_logs(proposal: Proposal, found: Survey) -> Iterator[str]:
    """A script's line may start with a path too, so only what is named like a log, or lies among them."""
    roots = [paths.absolute(each, proposal.home or "/") for each in proposal.watch.get("files", ())]
    for glob in found.rotated_logs:
        is_a_log = re.search(r"/logs?/[^/]*$|[._-](?:log|out|err|txt)$", glob) and re.fullmatch(
            r"[\w./*-]+", glob
        )
        if is_a_log and any(paths.is_within(posixpath.dirname(glob), root) for root in roots):
            yield glob
