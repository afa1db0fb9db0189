"""Looks whether what each job runs is still there, and whether a runtime can read its own jobs."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TypeGuard

from fleetdeploy import shell
from fleetdeploy.formats.crontab import split_at_input
from fleetdeploy.formats.job_scripts import Need, needs_of
from fleetdeploy.formats.script_uses import Uses
from fleetdeploy.kinds import needs
from fleetdeploy.kinds.cron import accounts, daemon, scripts, spools
from fleetdeploy.kinds.cron.crontabs import KIND
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.needs import Survey, User
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.kinds.service.code import needs_in
from fleetdeploy.masking import MASK
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import CRONTAB, Fields, Section
from fleetdeploy.remote.frames import Frames

_NAME = "jobs_needs"
# Wider than any cron's own, as a program counts only once it has gone from all of them.
_USUAL_PATH = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin:/usr/local/sbin"
_GATEWAYS_OWN = "gateway_state.json"  # its owner is the user that Hermes last ran as

_Pairs = tuple[tuple[str, str], ...]
_needs_of = lru_cache(maxsize=1024)(needs_of)


def script(scan: Scan) -> str:
    if _NAME in scan.finished:
        return ""
    asked = _to_ask(scan)
    return _survey(scan, asked).script() + scripts.reading(scan, asked.scripts)


def parse(scan: Scan, frames: Frames) -> None:
    asked = _to_ask(scan)
    survey = _survey(scan, asked)
    survey.learn(frames)
    scripts.learn(scan, asked.scripts, frames)
    named, uses = _uses(scan)
    if not asked.covers(named):
        return
    scan.finished.add(_NAME)
    named.remember(scan)

    def judged(section: Section, job: Fields) -> Fields:
        user = _runtimes_user(scan, survey, section) if section.runtime else _user(scan, section, job)
        record = needs.noting(job, _faults(scan, survey, section, job, user))
        told = scripts.faults(survey, uses.get(id(job), ()), user, scan.home)
        return {**record, "_uses": told} if told else record

    for section in scan.state.sections_of(KIND):
        records = {key: [judged(section, job) for job in lines] for key, lines in section.records.items()}
        scan.state.add(replace(section, records=records))


def _to_ask(scan: Scan) -> scripts.Named:
    """Also what the scripts named last time, which as a rule saves a round trip."""
    return _uses(scan)[0].with_remembered(scan)


def _uses(scan: Scan) -> tuple[scripts.Named, dict[int, list[Need]]]:
    """As far as the scripts have been read: all that the jobs name, and what each uses, by its `id`."""
    named, uses, texts = scripts.Named(), {}, tuple(scripts.texts(scan).items())
    for section in scan.state.sections_of(KIND):
        for _, job in lines_of(section.records):
            values = tuple(
                (name, _variable(section, job, name, "") or "") for name in job.get("_variables", ())
            )
            search = tuple(_search_path(section, job))
            read, uses[id(job)] = _uses_of(*_start(scan, section, job), values, search, texts)
            named.add(read, uses[id(job)])
    return named, uses


@lru_cache(maxsize=256)
def _uses_of(
    command: str, home: str | None, folder: str | None, values: _Pairs, search: tuple[str, ...], texts: _Pairs
) -> tuple[set[str], list[Need]]:
    """The scripts that it runs, and what it uses. A fleet's agents mostly have the same jobs."""
    reader = Uses(dict(texts), search)
    return reader.scripts, reader.of(command, home, folder, dict(values))


def _start(scan: Scan, section: Section, job: Fields) -> tuple[str, str | None, str | None]:
    """The shell text that a job runs, its home, and the folder that it starts in."""
    if not _is_live(job):
        return "", None, None
    if section.runtime:
        key = job.get("_script")
        return shell.quote(paths.path_of(key, scan.home)) if _is_plain(key) else "", scan.home, None
    if "_line" in job:
        home = _home(scan, section, job)
        return split_at_input(job["command"])[0].replace("\\%", "%"), home, home
    folder = next((need.path for need in needs_in(job) if need.use == "enter"), None)
    return job["command"] if "_runs" in job else "", scan.home if "-user" in section.source else None, folder


def _survey(scan: Scan, named: scripts.Named) -> Survey:
    wanted, sought = set(named.files), set(named.folders)
    for section in scan.state.sections_of(KIND):
        for job in (job for lines in section.records.values() for job in lines):
            for need in _needs(scan, section, job):
                (sought if need.use == "seek" else wanted).update(_places(section, job, need))
        wanted.update(_runtimes_own(scan, section) if section.records else ())
    return Survey(_NAME, wanted, sought)


def _faults(scan: Scan, survey: Survey, section: Section, job: Fields, user: User) -> dict[str, str | None]:
    wanted = list(_needs(scan, section, job))
    faults = survey.faults((each for each in wanted if each.use != "seek"), user, scan.home)
    for need in (each for each in wanted if each.use == "seek"):
        found = {survey.presence.get(path) for path in _places(section, job, need)}
        # One that was never found may be a function, or in a PATH that we don't know.
        faults |= {need.path: None} if "y" in found else {need.path: ""} if found == {"n"} else {}
    return faults


def _needs(scan: Scan, section: Section, job: Fields) -> Iterator[Need]:
    if not _is_live(job):
        return
    if section.runtime:
        keys = (section.origin if "_files" not in job and not section.absent else None, job.get("_script"))
        yield from (Need(paths.path_of(key, scan.home), "read") for key in keys if _is_plain(key))
    elif "_line" in job:
        yield from _needs_of(job["command"], _home(scan, section, job))
    else:
        yield from needs_in(job)


def _is_live(job: Fields) -> bool:
    return job.get("enabled") != "disabled" and "problem" not in job


def _home(scan: Scan, section: Section, job: Fields) -> str | None:
    home = _variable(section, job, "HOME", _user(scan, section, job).home)
    return home if home and home.startswith("/") else None


def _is_plain(text: object) -> TypeGuard[str]:
    return isinstance(text, str) and text.isprintable() and MASK not in text


def _variable(section: Section, job: Fields, name: str, default: str | None) -> str | None:
    """Its value above the job's line, or None if that is not known. cron expands nothing in it."""
    if (digest := job.get("_variables", {}).get(name)) is None:
        return default
    values = (each.get("value") for each in section.records.get(name, ()) if each["_digest"] == digest)
    return next(filter(_is_plain, values), None)


def _places(section: Section, job: Fields, need: Need) -> list[str]:
    if need.use != "seek":
        return [need.path]
    return [posixpath.join(each, need.path) for each in _search_path(section, job)]


def _search_path(section: Section, job: Fields) -> list[str]:
    return [
        each for each in (_variable(section, job, "PATH", _USUAL_PATH) or "").split(":") if each[:1] == "/"
    ]


def _user(scan: Scan, section: Section, job: Fields) -> User:
    ids = scan.connection.login_ids if scan.connection else ()
    users = scan.watch.crontab_users
    if section.source == CRONTAB or (job.get("user") == users.login and daemon.runs(section)):
        return User(ids[0] if ids else None, users.cron_home if users.agent else scan.home, ids[1:])
    name = spools.user_of(section.source) or (daemon.runs(section) and job.get("user"))
    return accounts.user_named(scan, name) if name else User(None)


def _runtimes_own(scan: Scan, section: Section) -> list[str]:
    homes = (each.home for each in scan.state.profiles if each.source == section.source)
    return [path for home in homes for path in (f"{home}/{_GATEWAYS_OWN}", home)]


def _runtimes_user(scan: Scan, survey: Survey, section: Section) -> User:
    modes = filter(None, map(survey.modes.get, _runtimes_own(scan, section)))
    uid = next((each.uid for each in modes), None)
    ids = scan.connection.login_ids if scan.connection else ()
    return User(uid, groups=ids[1:] if ids[:1] == (uid,) else None)
