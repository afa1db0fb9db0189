"""What an agent saves before a run's first step, and what the plan can tell of that."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from fleetdeploy import shell
from fleetdeploy.deploy.keeping import by_reason
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.backup import SIDECARS, Backup, could_be_one, covers, find, with_attributes
from fleetdeploy.hoststate.copies import ROOT, Copy, by_actor, shortage, strongest
from fleetdeploy.hoststate.folder import RELEASE_RESERVE, RESERVE_KILOBYTES, AgentFolder, reserving
from fleetdeploy.hoststate.jobs import JOBS_KEPT, ONLY_NAMED_JOBS
from fleetdeploy.hoststate.journal import FirstSnapshotUpload, RunJournal
from fleetdeploy.hoststate.kept import KeptCopies
from fleetdeploy.hoststate.watched import KEPT
from fleetdeploy.kinds.cron.job_copies import copy_name
from fleetdeploy.kinds.cron.spools import SPOOL, user_of
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.file.files import REAL_PATHS_FUNCTION, parse_real_paths
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE, Version, versions_in
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.snapshot import CRONTAB, AgentState
from fleetdeploy.results.result import EXEC, WRAP, Refusal
from fleetdeploy.snapshot.fleet import Agent

# What a command could lock us out by. They go back only if it did.
SUDO_FILES = (
    *("/etc/sudoers", "/etc/sudoers.d", "/usr/local/etc/sudoers", "/usr/local/etc/sudoers.d"),
    *("/etc/pam.d", "/etc/passwd", "/etc/shadow", "/etc/group", "/etc/gshadow"),
)
_SSHD_FILES = ("/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d", "/etc/ssh/authorized_keys")
_LOGINS_FILES = (".", ".ssh", ".ssh/authorized_keys", ".ssh/authorized_keys2")

# Of what is saved in case a command changes it, where a kept copy won't do.
_LARGEST_FILE = 16 << 20
_MOST_BYTES = 256 << 20
_MOST_FILES = 10_000
_DATABASES = (".db", ".sqlite", ".sqlite3")
_OF_PACKAGES = ("/usr/", "/lib/", "/run/")


@frozen
class _Wanted:
    """All are real paths."""

    entries: list[str]
    trees: list[str]
    sudo: dict[str, str]
    listed: dict[str, str]  # by each path as `backup` has it
    crontab_file: str | None
    logins_files: list[str]
    roots_files: list[str]
    lister: str  # who saves what commands may change


def real_paths(footprint: Footprint, before: AgentState, *, trees: bool) -> list[str]:
    scope, home = before.files.scope if before.files else None, before.home or "/"
    return [
        scope.real_path(paths.key_of(path, home), follow=footprint.follows_links and path in footprint.files)
        if scope
        else path
        for path in (footprint.trees if trees else [*footprint.files, *footprint.others])
    ]


def back_up(
    journal: RunJournal, work: AgentWork, before: AgentState, upload: FirstSnapshotUpload | None
) -> None:
    """Also sends the `upload`. Raises HostStateError."""
    agent, wanted = work.agent, _wanted(work, before)
    backup, entries = Backup(journal, agent.redactor, upload), wanted.entries
    if wanted.crontab_file:
        journal.log.put("crontab", wanted.crontab_file)
        entries.append(wanted.crontab_file)
    elif ("cron", CRONTAB) in before.sections:
        entries.append(CRONTAB)
    else:  # it is not watched, or there may be no cron at all
        with contextlib.suppress(HostStateError):
            backup.save([CRONTAB])
    backup.save(entries, wanted.trees, wanted.sudo, before=before if upload else None)
    work.result.notes += _absent(wanted, [path for path, was in backup.saved.entries.items() if was], agent)
    if upload and upload.is_due:
        upload.send()
    journal.folder.ledger.note_keeping(is_watched=bool(agent.watch.keep), has_kept=_has_commands(work))
    if _has_commands(work):
        _keep_watched(backup, work, before, wanted)
    if _has_commands(work) or work.phase.is_a_restore:
        _keep_jobs(journal, work, before)
    elif any(each.edits_jobs for each in work.footprints):
        _keep_jobs(journal, work, before)
        journal.log.put(ONLY_NAMED_JOBS, True)
    if (
        any(each.edits_jobs for each in work.footprints)
        and before.job_texts
        and not journal.log.get(JOBS_KEPT, bool)
    ):
        raise HostStateError("the runtimes' jobs could not be saved")
    with _if_possible(journal, work, "the files that let us log in"):
        own = [*wanted.logins_files, *wanted.roots_files]
        sudo = dict.fromkeys(own, agent.connection.acting_as(ROOT if wanted.roots_files else "").sudo)
        backup.save(wanted.logins_files, wanted.roots_files, sudo, for_lockout=True)
    # A rollback writes a few hundred bytes of journal for each saved path.
    if (kilobytes := len(backup.saved.entries) // 2) > RESERVE_KILOBYTES:
        journal.folder.flush(f"{RELEASE_RESERVE}\n{reserving(kilobytes)}")


def foresee(folder: AgentFolder, work: AgentWork, before: AgentState) -> None:
    """Tells in the plan what the backup would say. Raises HostStateError."""
    result, wanted = work.result, _wanted(work, before)
    try:
        found = find(folder, wanted.entries, wanted.trees, wanted.sudo).entries
        files = {path: entry for path, entry in found.items() if entry.type == "file"}
        copies = {path: Copy(path, "", entry.sha256 or "", entry.size) for path, entry in files.items()}
        shortages = (
            shortage(folder, user, [copies[path] for path in own])
            for user, own in by_actor(list(files), wanted.sudo).items()
        )
        problem = next(filter(None, shortages), None)
        result.notes += _absent(wanted, found, work.agent)
    except HostStateError as error:
        if error.is_disconnected:
            raise
        problem = str(error)
    if problem:
        reason = work.agent.redactor.mask(f"the backup would fail: {problem}")
        result.refusals.append(Refusal("backup", reason))
    if _has_commands(work):
        lacking = KeptCopies(work.agent, folder).keep(before, None, spares_baseline=True, dry_run=True)
        _note_unsaved(work, before, wanted, lacking, _special(work, before, lacking, set()))


def _wanted(work: AgentWork, before: AgentState) -> _Wanted:
    agent, footprints, options = work.agent, work.footprints, work.phase.options
    records = before.files.records if before.files else {}
    has_commands = _has_commands(work)
    users = [agent.connection.acting_as(ready.sudo).sudo for ready in work.all_steps]
    # What `backup` lists is there for commands to change.
    commanding = [user for user, each in zip(users, footprints, strict=True) if each.runs_command]
    lister = strongest([agent.connection.sudo, *commanding])
    logins, roots = _lockout_files(work, lister) if has_commands and options.login_check else ([], [])
    crontab = [agent.crontab_file] if agent.crontab_file else []
    real = _followed(agent, [*work.backup, *crontab, *logins, *roots], lister)
    sudo = {real[path]: lister for path in (*work.backup, *crontab)}
    entries, trees = [], []
    for user, each in zip(users, footprints, strict=True):
        written, cleared = (real_paths(each, before, trees=kind) for kind in (False, True))
        for path in (*written, *cleared):
            sudo[path] = strongest([user, sudo.get(path, ""), ROOT if lister == ROOT else ""])
        trees += cleared
        entries += [
            real_path
            for path, real_path in zip([*each.files, *each.others], written, strict=True)
            if has_commands
            or options.revert_after
            or path not in each.files
            or records.get(paths.key_of(path, agent.home), [{}])[0].get("digest")
            != agent.redactor.digest(each.files[path])
        ]
    listed = {path: real[path] for path in work.backup}
    crontab_file = real[crontab[0]] if crontab else None
    logins, roots = [real[path] for path in logins], [real[path] for path in roots]
    return _Wanted(entries, [*trees, *listed.values()], sudo, listed, crontab_file, logins, roots, lister)


def _lockout_files(work: AgentWork, lister: str) -> tuple[list[str], list[str]]:
    """The login's, and those that only root can change."""
    agent = work.agent
    is_over_ssh = not (agent.entry.is_local or agent.entry.options.container)
    names = _LOGINS_FILES if is_over_ssh else ()
    logins = [paths.absolute(name, agent.connection.login_home) for name in names]
    is_root = lister == ROOT or (is_over_ssh and agent.connection.is_root) or work.sudoes_in_a_command
    roots = [*SUDO_FILES, *(_SSHD_FILES if is_over_ssh else ())] if is_root else []
    return [path for path in logins if path != "/"], roots


def _has_commands(work: AgentWork) -> bool:
    return any(each.runs_command for each in work.footprints)


def _keep_watched(backup: Backup, work: AgentWork, before: AgentState, wanted: _Wanted) -> None:
    """A command may change any of it. What it did change joins the backup once a snapshot has shown that."""
    agent, journal, scope = work.agent, backup.journal, before.files and before.files.scope
    versions, marked = versions_in(before), set[str]()
    lacking = dict.fromkeys(versions, "it could not be copied")
    with _if_possible(journal, work, "the watched files"):
        kept = KeptCopies(agent, journal.folder)
        lacking = kept.keep(before, None, spares_baseline=bool(agent.watch.keep)) if scope else {}
        by_path = {scope.real_path(each.key, follow=True): each.key for each in versions if scope}
        marked = {by_path[path] for path in with_attributes(journal.folder, by_path, wanted.lister)}
    journal.log.put(KEPT, True)
    special = _special(work, before, lacking, marked)
    with _if_possible(journal, work, "some of the watched files"):
        real = {paths.path_of(key, agent.home): scope.real_path(key, follow=True) for key in special if scope}
        real |= _followed(agent, _unlisted_sources(agent, before), wanted.lister)
        real = {path: to for path, to in real.items() if not covers(backup.saved, to)}
        backup.save(real.values(), sudo=dict.fromkeys(real.values(), wanted.lister), in_case=real)
    saved = [key for key in special if paths.path_of(key, agent.home) in backup.in_case]
    _note_unsaved(work, before, wanted, lacking, saved)


def _special(
    work: AgentWork, before: AgentState, lacking: Collection[Version], marked: set[str]
) -> list[str]:
    """The keys of those that a kept copy doesn't do for.

    They are databases, those `marked` by their attributes, and what the agent owns and has no room to keep.
    """
    owned, records = (
        before.owned_paths(work.agent.declared.agent_owned),
        before.files.records if before.files else {},
    )

    def is_special(version: Version) -> bool:
        key = version.key
        is_database = key.endswith(_DATABASES) or any(key + ending in records for ending in SIDECARS)
        is_owned = version in lacking and owned.matches(paths.path_of(key, work.agent.home))
        return key in marked or is_owned or (is_database and could_be_one(version.size))

    chosen = sorted(filter(is_special, versions_in(before)), key=lambda each: each.size)[:_MOST_FILES]
    totals = accumulate(each.size for each in chosen)
    return [
        v.key
        for v, total in zip(chosen, totals, strict=True)
        if v.size <= _LARGEST_FILE and total <= _MOST_BYTES
    ]


def _unlisted_sources(agent: Agent, before: AgentState) -> list[str]:
    """The files that configs, locks, jobs and services were read from, and that `watch.files` leaves out."""
    keys: set[str] = set()
    for section in (each for each in before.sections.values() if not (each.scope or each.is_installed)):
        keys |= {*filter(None, [section.origin]), *section.includes}
        keys |= {key for _, fields in lines_of(section.records) for key in fields.get("_files", ())}
    listed = before.files.records if before.files else {}
    keys -= {key for key in keys if key in listed and PRESENCE not in listed[key][0]}
    found = (paths.path_of(key, agent.home) for key in keys if not key.endswith(_DATABASES))
    return sorted(path for path in found if not path.startswith(_OF_PACKAGES))


def _note_unsaved(
    work: AgentWork,
    before: AgentState,
    wanted: _Wanted,
    lacking: Mapping[Version, str],
    saved: Collection[str],
) -> None:
    if work.phase.name.startswith((WRAP, EXEC)):  # it has no plan, and afterwards the rollback tells
        return
    scope, entries, saved = before.files and before.files.scope, set(wanted.entries), set(saved)

    def is_saved(key: str) -> bool:
        path = scope.real_path(key, follow=True) if scope else key
        return key in saved or path in entries or any(paths.is_within(path, root) for root in wanted.trees)

    unsaved = {version: why for version, why in lacking.items() if not is_saved(version.key)}
    advice = "; list that under the phase's `backup`"
    work.result.notes += [
        f"if a command changes it, a rollback can't bring back {what}{advice}" for what in by_reason(unsaved)
    ]


def _keep_jobs(journal: RunJournal, work: AgentWork, before: AgentState) -> None:
    """A runtime's store is of no use to a rollback once the scheduler has written to it.

    Other users' jobs go back singly too.
    """
    sections, redactor = before.sections_of("cron"), work.agent.redactor
    stores = [each for each in sections if each.runtime or each.source == SPOOL or user_of(each.source)]
    names = {copy_name(key, job, redactor) for section in stores for key, job in lines_of(section.records)}
    with _if_possible(journal, work, "its runtimes' and other users' jobs"):
        texts = {name: text for name, text in before.job_texts.items() if name in names}
        KeptCopies(work.agent, journal.folder).write_jobs(f"runs/{journal.id}/jobs", texts)
        journal.log.put(JOBS_KEPT, bool(stores) or None)


def _absent(wanted: _Wanted, present: Collection[str], agent: Agent) -> list[str]:
    keys = [paths.key_of(path, agent.home) for path, real in wanted.listed.items() if real not in present]
    return [f"`backup` names {key}, and nothing is there" for key in keys]


@contextlib.contextmanager
def _if_possible(journal: RunJournal, work: AgentWork, what: str) -> Iterator[None]:
    try:
        yield
    except HostStateError as error:
        if error.is_disconnected or journal.folder.is_lost:
            raise
        work.result.notes.append(work.agent.redactor.mask(f"{what} are not in the backup: {error}"))


def _followed(agent: Agent, written: Sequence[str], sudo: str) -> dict[str, str]:
    if not written:
        return {}
    asked = {*written, *(folder for path in written for folder in paths.ancestors(path))}
    script = REAL_PATHS_FUNCTION + shell.call("fd_frame", "real", "fd_real", *asked)
    frames = agent.connection.acting_as(sudo).run_script(script)
    if frames.problem:
        raise HostStateError(frames.problem, is_disconnected=True)
    links = parse_real_paths(frames["real"].text)
    return {path: links.get(path) or paths.through_links(path, links) for path in written}
