"""Brings into a run's backup the watched files that its commands have changed.

Their content was kept before the run, and the rest is in its first snapshot, so only what changed has a cost.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from fleetdeploy.hoststate.backup import SIDECARS, Backup, covers
from fleetdeploy.hoststate.copies import ROOT, by_actor, strongest
from fleetdeploy.hoststate.entries import BackupManifest, PathState
from fleetdeploy.hoststate.kept import KeptCopies
from fleetdeploy.kinds.change import Change
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE, Version, version_of
from fleetdeploy.model.snapshot import FILES, AgentState, Gap, Section
from fleetdeploy.snapshot.fleet import Agent

KEPT = "kept"  # in the journal: the run kept the watched files before its first step


def entries_at(state: AgentState, key: str) -> Iterator[tuple[str, PathState | None, Version | None]]:
    """What a snapshot saw at a key, by real path. A watched link also tells what it leads to."""
    assert state.files
    assert state.files.scope
    scope, fields = state.files.scope, state.files.records.get(key, [None])[0]
    if fields is None:
        yield from [] if _is_in_an_unentered(key, state.files) else [(scope.real_path(key), None, None)]
        return
    if PRESENCE in fields:
        return
    if "target" in fields:
        yield scope.real_path(key), PathState("symlink", target=fields["target"]), None
    kind, version = fields.get("leads_to", fields["type"]), version_of(key, fields)
    if (kind == "directory" or version) and {"mode", "uid", "gid"} <= fields.keys():
        held = PathState(kind, fields["mode"], fields["uid"], fields["gid"], fields.get("digest"))
        yield scope.real_path(key, follow=True), held, version


def lost_folders(
    state: AgentState, changes: Iterable[Change], going_back: Iterable[str]
) -> dict[str, PathState]:
    """Those above `going_back` that were watched only for their presence, with the rights that they had."""
    scope, above = (
        state.files and state.files.scope,
        {each for p in going_back for each in paths.ancestors(p)},
    )
    return {
        path: PathState("directory", was["mode"], was["uid"], was["gid"], None)
        for change in changes
        if scope and change.is_path and not change.after and PRESENCE in (was := change.before or {})
        if was["type"] == "directory" and {"mode", "uid", "gid"} <= was.keys()
        if (path := scope.real_path(change.key)) in above
    }


def _is_in_an_unentered(key: str, files: Section) -> bool:
    """What a virtualenv held was there all along, and shows only once that has ceased to be one."""
    assert files.scope
    path = paths.path_of(key, files.scope.home)
    for above in (paths.key_of(each, files.scope.home) for each in (path, *paths.ancestors(path))):
        if above in files.records or files.scope.names(above):
            return PRESENCE in files.records.get(above, [{}])[0]
    return False


def adopt(
    backup: Backup,
    agent: Agent,
    before: AgentState,
    changes: Collection[Change],
    gaps: Collection[Gap],
    *,
    dry_run: bool = False,
) -> bool:
    """`changes` and `gaps` are those of a later snapshot. Tells whether all of it can still be read.

    Raises HostStateError.
    """
    journal, home, steps = backup.journal, agent.home, backup.journal.steps.values()
    commands = [step.sudo for step in steps if step.is_command and step.has_acted]
    if not commands or not journal.log.get(KEPT, bool):
        return True
    user = ROOT if ROOT in commands else agent.connection.sudo
    unreadable = {paths.path_of(gap.key, home) for gap in gaps if gap.source == FILES and gap.key}
    entries: dict[str, PathState | None] = {}
    versions: dict[str, Version] = {}
    is_readable = True
    for key, is_new in _blamed(before, changes, gaps).items():
        is_shut = user != ROOT and paths.path_of(key, home) in unreadable
        for path, held, version in _as_it_was(backup, before, key, is_new=is_new):
            # A rollback can open again only what is the login's own.
            is_out_of_reach = is_shut and not (held and (held.uid,) == agent.connection.login_ids[:1])
            if not (is_out_of_reach or covers(backup.asked, path)):
                entries[path], is_readable = held, is_readable and not is_shut
                versions |= {path: version} if version else {}
    lost = lost_folders(before, changes, [path for path, held in entries.items() if held])
    entries |= {path: held for path, held in lost.items() if not covers(backup.asked, path)}
    if entries:
        _take_from_kept(backup, agent, entries, versions, user, dry_run=dry_run)
    return is_readable


def _take_from_kept(
    backup: Backup,
    agent: Agent,
    entries: Mapping[str, PathState | None],
    versions: Mapping[str, Version],
    user: str,
    *,
    dry_run: bool,
) -> None:
    kept = KeptCopies(agent, backup.journal.folder)
    found, damaged = kept.locate(versions.values())
    copies = {path: found[version] for path, version in versions.items() if version in found}
    sudo = {path: strongest([user, copies[path].user if path in copies else ""]) for path in entries}
    uncopied = {
        path: "its copy is damaged" if version in damaged else "no copy of it was kept"
        for path, version in versions.items()
        if path not in copies
    }
    part = BackupManifest(dict(entries), is_observed=True, uncopied=uncopied)
    records = backup.journal.folder.path
    backup.adopt(
        part, sudo, {path: f"{records}/{each.path}" for path, each in copies.items()} if dry_run else None
    )
    for actor, own in () if dry_run else by_actor(copies, sudo).items():
        kept.link(
            actor, [(copies[path].path, backup.copy_of(path).removeprefix(f"{records}/")) for path in own]
        )


def _blamed(before: AgentState, changes: Iterable[Change], gaps: Collection[Gap]) -> dict[str, bool]:
    """The keys of the files that changed or that a change was read from, and whether they are new."""
    keys: dict[str, bool] = {}
    stores = {each.origin for each in before.sections_of("cron") if each.runtime}  # their jobs go back singly
    for change in changes:
        if change.tolerated or (change.status == "review" and change.change == "added"):
            continue
        if change.is_path and PRESENCE not in (change.before or change.record):
            keys[_database_of(change.key, before)] = False
        is_new = change.change == "added" and change.origins == (change.source,)
        is_new = is_new and (change.kind, change.source) not in before.sections
        keys |= {key: is_new for key in change.origins if key not in stores}
    for gap in gaps:
        if (section := before.sections.get((gap.kind, gap.source or ""))) and section.origin:
            keys[section.origin] = False
    return keys


def _database_of(key: str, before: AgentState) -> str:
    """A sidecar goes back only as part of its database."""
    names = [key.removesuffix(ending) for ending in SIDECARS if key.endswith(ending)]
    return next((name for name in names if before.files and name in before.files.records), key)


def _as_it_was(
    backup: Backup, before: AgentState, key: str, *, is_new: bool
) -> Iterator[tuple[str, PathState | None, Version | None]]:
    """Nothing if that isn't known."""
    path, files = paths.path_of(key, before.home or "/"), before.files
    is_listed = files and key in files.records and PRESENCE not in files.records[key][0]
    if files and files.scope and (is_listed or files.scope.covers(key)):
        for real, held, version in entries_at(before, key):
            is_saved = real == backup.in_case.get(path) and real in backup.saved.entries
            yield (real, backup.saved.entries[real], None) if is_saved else (real, held, version)
    elif (real := backup.in_case.get(path, "")) in backup.saved.entries:
        yield real, backup.saved.entries[real], None
    elif is_new:
        yield path, None, None
