"""Which differences `restore` is asked to undo on one agent, and the steps that do it."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import field, replace

from fleetdeploy import shell
from fleetdeploy.deploy.contents import Contents, NoCopy
from fleetdeploy.deploy.session import Session
from fleetdeploy.diff import rules
from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift.accepting import as_meant
from fleetdeploy.drift.causes import causes_of, targets_of
from fleetdeploy.drift.coverage import watched_then
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.attributes_back import AttributesBack
from fleetdeploy.hoststate.entries import PathState
from fleetdeploy.hoststate.files_back import FilesBack, ModesBack
from fleetdeploy.hoststate.jobs import jobs_back
from fleetdeploy.hoststate.kept import KeptCopies, SoundCopy
from fleetdeploy.hoststate.watched import entries_at, lost_folders
from fleetdeploy.kinds.change import Change, without_a_folder
from fleetdeploy.kinds.cron.job_copies import has_text
from fleetdeploy.kinds.cron.spools import user_of
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.file import presence
from fleetdeploy.kinds.file.compare import FileCoverage
from fleetdeploy.kinds.file.roots import OF_THE_SYSTEM
from fleetdeploy.kinds.needs import is_only_about_needs
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.kinds.service.compare import is_a_restart
from fleetdeploy.kinds.service.managers.base import Verb
from fleetdeploy.kinds.service.managers.registry import MANAGERS
from fleetdeploy.kinds.windows import READ_ONLY, WINDOWS
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.file_records import PRESENCE, FileRecords, Version, version_of
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.snapshot import CRONTAB, FILES, AgentState, of_kind
from fleetdeploy.model.stream import Data
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.steps.base import Action
from fleetdeploy.steps.service import ReloadUnits, ServiceStep
from fleetdeploy.text import joined

_FUNCTIONS = shell.source("drift/restore_steps.sh")
_EVERYTHING = ("*", "**")
_DOWN = ("inactive", "failed")


@frozen
class Selection:
    patterns: Sequence[str]
    kind: str | None
    source: str | None
    sudo: bool = False  # it goes back as root
    for_files: Mapping[str, str] = field(default_factory=dict)  # the patterns, as they are meant there

    def pattern_for(self, change: Change, home: str) -> str | None:
        """The closest that takes it, by its key or by the file that it is read from."""
        if self.kind not in (None, change.kind) or not rules.covers(
            Rule(change.kind, source=self.source), change, home
        ):
            return None
        files = [replace(change, kind="file", key=key) for key in change.origins]
        names = [change, *files, *([replace(change, key=CRONTAB)] if change.source == CRONTAB else [])]
        meant = (
            (self.for_files.get(pattern, pattern) if each.is_path else pattern, each)
            for pattern in self.patterns
            for each in names
        )
        taking = (
            pattern for pattern, each in meant if rules.covers(Rule(each.kind, match=pattern), each, home)
        )
        return min(taking, key=lambda pattern: pattern in _EVERYTHING, default=None)

    def names_a_record_of(self, state: AgentState) -> bool:
        records = (
            Change(
                state.name,
                each.kind,
                "removed",
                key,
                each.source,
                fields,
                None,
                origins=(each.origin or key,),
            )
            for each in state.sections.values()
            for key, fields in lines_of(each.records)
        )
        return any(self.pattern_for(each, state.home or "/") for each in records)


class RestoreSteps:
    """Making it raises HostStateError."""

    def __init__(
        self,
        session: Session,
        agent: Agent,
        run: str,
        wanted: AgentState,
        now: AgentState,
        selection: Selection,
    ) -> None:
        self._session, self._agent, self._run, self._wanted, self._now = session, agent, run, wanted, now
        self._sudo = "root" if selection.sudo else None
        meant = {each: as_meant(each, (wanted, now), selection.kind) for each in selection.patterns}
        selection = replace(selection, for_files=meant)
        self.notes: list[str] = []
        self.unmet: list[tuple[Change, str]] = []  # each with why; it may still follow from another
        # Never widened as for `drift`: what the snapshot didn't watch was not absent then.
        found = judge(wanted, now, agent.declared)
        self.unknown = found.unknown
        self.changes = self._chosen(
            [*found.changes, *self._rewritten(found.changes), *self._unreadable_jobs()], selection
        )
        self._links = [
            each for each in found.changes if each.record.get("type") == "symlink" and not each.fields
        ]
        self._spare_targets()
        self._spare_folders_in_use()
        self._keys = {each.key for each in self.changes if each.is_path}
        self._restored: set[str] = set()  # the keys of the files that go back
        files = self._file_steps()
        self.actions = [*self._services(going=True), *files, *self._job_steps(), *self._services(going=False)]

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Whatever was asked for may change, also where no step does that itself."""
        others = [each for each in self.changes if not each.is_path]
        rules = [
            Rule(each.kind, match=each.key, source=each.source, reason="restored", loss=True)
            for each in others
        ]
        # To enable a service brings back its links, such as those in /etc/rc2.d.
        for link in self._links if any(map(_verbs, others)) else ():
            pattern = escape_path(paths.path_of(link.key, self._agent.home))
            rules += (
                []
                if link.harm
                else [Rule(link.kind, ("added" if link.before else "removed",), pattern, reason="restored")]
            )
        return tuple(rules)

    def expect_the_best(self) -> None:
        """For a plan. A port may come back with its service, or a job work again with its script."""
        if hoped := [each for each, _ in self.unmet if self.actions and _may_follow(each)]:
            self.unmet = [each for each in self.unmet if each[0] not in hoped]
            keys = joined([f"the {kind_named(each.kind).noun} {each.key}" for each in hoped], 5)
            self.notes.append(self._agent.redactor.mask(f"only what these steps do can mend {keys}"))

    def _chosen(self, changes: list[Change], selection: Selection) -> list[Change]:
        home, chosen, owned, newly = self._agent.home, list[Change](), list[str](), list[str]()
        for change in changes:
            pattern = selection.pattern_for(change, home)
            is_named = pattern and rules.names_outright(Rule(match=pattern), change, home)
            if not pattern or is_a_restart(change) or change.is_event or (change.tolerated and not is_named):
                continue
            seen = self._now.sections.get((change.kind, change.source))
            if seen and not (change.before or watched_then(self._wanted, seen, change.key, change.record)):
                newly.append(change.key)
            elif change.status == "review" and pattern in _EVERYTHING:
                owned.append(change.key)
            else:
                chosen.append(change)
        if owned:
            self.notes.append(f"left, as the agent owns them and `*` doesn't name them: {joined(owned, 5)}")
        if newly:
            self.notes.append(f"left, as they were not watched then: {joined(newly, 5)}")
        return [*chosen, *self._needed(chosen, {each.key: each for each in changes if each.is_path})]

    def _spare_targets(self) -> None:
        """A new file stays if a link that stays leads to it, as to a renewed certificate."""
        chosen, home = {each.key: each for each in self.changes if each.is_path}, self._agent.home
        has_new = any(not each.before for each in chosen.values())
        links = FileRecords.of(self._now.files.records).links() if self._now.files and has_new else []
        for link in (each for each in links if each not in chosen):
            for key in (paths.key_of(path, home) for path in targets_of(link, self._now)):
                if (change := chosen.get(key)) and not change.before and change in self.changes:
                    self.changes.remove(change)
                    self.unmet.append((change, f"it is new, and {link} leads to it; restore that link too"))

    def _spare_folders_in_use(self) -> None:
        """A new folder goes whole, with what is ignored in it, unless something watched is to stay there."""
        chosen = {each.key for each in self.changes if each.is_path}
        new = {each.key for each in self.changes if each.is_path and each.is_folder and not each.before}
        records, home = self._now.files.records if self._now.files and new else {}, self._agent.home
        staying = (paths.path_of(key, home) for key in records if key not in chosen)
        if held := new & {paths.key_of(folder, home) for path in staying for folder in paths.ancestors(path)}:
            self.changes = [each for each in self.changes if not (each.is_path and each.key in held)]
            self.notes.append(f"left, for what stays in them: {joined(sorted(held), 5)}")

    def _needed(self, chosen: Sequence[Change], files: Mapping[str, Change]) -> list[Change]:
        """A lost service needs its file, a job its script, a link its target, and each its folders."""
        home, lost = self._agent.home, [each for each in chosen if each.before]
        keys = {key for each in lost if each.source in MANAGERS and not each.after for key in each.origins}
        keys = {key for key in keys & files.keys() if not files[key].after} | {
            c.key for c in lost if c.is_path
        }
        keys |= {each.key for each in causes_of(chosen, files.values(), self._wanted)}
        above = {
            paths.key_of(folder, home) for key in keys for folder in paths.ancestors(paths.path_of(key, home))
        }
        keys |= {key for key in above & files.keys() if not files[key].after or "type" in files[key].fields}
        return [files[key] for key in sorted(keys - {each.key for each in chosen if each.is_path})]

    def _rewritten(self, changes: Sequence[Change]) -> Iterator[Change]:
        """A runtime's config is told by its keys alone, and goes back as a file."""
        told = {each.key for each in changes if each.is_path}
        for key in sorted(
            {key for each in of_kind("config", changes) if not each.tolerated for key in each.origins} - told
        ):
            was, now = (
                next(iter(state.lines_at("file", FILES, key)), None) for state in (self._wanted, self._now)
            )
            if was and now and was.get("digest") != now.get("digest"):
                yield Change(self._agent.name, "file", "changed", key, FILES, was, now, ("digest",))

    def _unreadable_jobs(self) -> Iterator[Change]:
        """A store that can't be read may have lost them all."""
        for section in self._wanted.sections_of("cron"):
            if (
                section.runtime
                and (section.origin or "").endswith(".json")
                and self._now.is_hidden("cron", section.source)
            ):
                for key, job in lines_of(section.records):
                    origins = (section.origin or "",)
                    yield Change(
                        self._agent.name, "cron", "removed", key, section.source, job, None, origins=origins
                    )

    def _file_steps(self) -> list[tuple[str, Action]]:
        agent, coverage = self._agent, FileCoverage(self._now)
        changes = [each for each in self.changes if each.is_path]
        unsaved = [
            each for each in changes if any(PRESENCE in side for side in (each.before or {}, each.record))
        ]
        unsaved += [each for each in without_a_folder(changes) if each not in unsaved]
        shut = [each for each in changes if coverage.is_unreadable(each.key) and each not in unsaved]
        shut += [each for each in unsaved if "access lost" in each.losses and each.fields == ("mode",)]
        self.unmet += [(each, _why_no_copy(each)) for each in unsaved if each not in shut]
        modes = {each.key: each.before for each in shut if each.before and each.fields == ("mode",)}
        self.unmet += [
            (each, "it can't be read, so it can't be saved first") for each in shut if each.key not in modes
        ]
        changes = [each for each in changes if each not in shut and each not in unsaved]
        needed = [v for each in changes if (v := version_of(each.key, each.before)) and not self._is_there(v)]
        sources = Contents(self._session.fleet, agent).locate(needed)
        entries: dict[str, PathState | None] = {}
        records, contents, sudo = {}, dict[str, SoundCopy | Data](), {}
        closed = self._closed_folders(changes)
        for change in changes:
            places = self._places(change)
            if folder := next((closed[path] for path, _, _ in places if path in closed), None):
                self.unmet.append((change, _why_closed(folder)))
                continue
            lacking = [source for _, _, v in places if v and isinstance(source := sources.get(v), NoCopy)]
            if lacking or not places:
                self.unmet.append((change, lacking[0].reason if lacking else self._why_not_a_file(change)))
                continue
            records[change.key] = change.before
            for path, held, version in places:
                entries[path], sudo[path] = held, self._actor(change)
                if version and isinstance(source := sources.get(version), SoundCopy | Data):
                    contents[path] = source
        lost = lost_folders(self._wanted, unsaved, [path for path, held in entries.items() if held])
        scope = self._wanted.files and self._wanted.files.scope
        for change in unsaved:
            if scope and (path := scope.real_path(change.key)) in lost:
                entries[path], sudo[path] = lost[path], self._actor(change)
                self.unmet = [each for each in self.unmet if each[0] is not change]
                self.notes.append(f"{change.key} is made anew, with only the watched files in it")
        files = FilesBack(
            agent, self._session.folders[agent.name], self._run, records, entries, contents, sudo, self.notes
        )
        steps: list[tuple[str, Action]] = (
            [("the mode of what can't be read", ModesBack(modes))] if modes else []
        )
        steps += [(files.label, files)] if records else []
        users = {key: agent.watch.named.sudo_for(paths.path_of(key, agent.home)) for key in records}
        marked = {key: agent.connection.acting_as(user).sudo for key, user in users.items()}
        steps += [(each.label, each) for each in AttributesBack.of(self._wanted, self._now, marked)]
        self._restored = set(records)
        return steps + [(f"reload {each.manager}", each) for each, _ in ReloadUnits.after(entries, self._now)]

    def _actor(self, change: Change) -> str:
        named = self._agent.watch.named.sudo_for(paths.path_of(change.key, self._agent.home))
        return self._agent.connection.acting_as(self._sudo or named).sudo

    def _closed_folders(self, changes: Sequence[Change]) -> dict[str, str]:
        """By path, the folder that the login would have to write in, and can't. Raises HostStateError."""
        places = [(each, path) for each in changes for path, _, _ in self._places(each)]
        going_back = {path for _, path in places}
        folders = {
            path: folder
            for change, path in places
            if not (self._actor(change) or (change.is_folder and change.fields))
            and (folder := posixpath.dirname(path)) not in going_back
        }
        closed, home = self._closed(folders.values()), self._agent.home
        direct = {path: paths.key_of(folder, home) for path, folder in folders.items() if folder in closed}
        return {p: direct[each] for p in going_back for each in (p, *paths.ancestors(p)) if each in direct}

    def _closed(self, folders: Collection[str]) -> list[str]:
        if not folders:
            return []
        calls = _FUNCTIONS + shell.calls("fd_closed", sorted({*folders}))
        frames = self._agent.connection.run_script(shell.framed("closed", calls))
        if frames.problem:
            raise HostStateError(frames.problem)
        return frames["closed"].text.split("\0")

    def _writable(self, jobs: Sequence[Change]) -> list[Change]:
        """The others are unmet: those of a system crontab, unless we act as someone who may write it."""
        agent, folders = self._agent, {}
        for job in () if agent.connection.acting_as(self._sudo).sudo else jobs:
            place = job.kind, job.source
            section = self._wanted.sections.get(place) or self._now.sections[place]
            if section.origin and not (section.runtime or job.source == CRONTAB or user_of(job.source)):
                folders[job.source] = posixpath.dirname(paths.path_of(section.origin, agent.home))
        closed = self._closed(folders.values())
        shut = {source: folder for source, folder in folders.items() if folder in closed}
        self.unmet += [(job, _why_closed(shut[job.source])) for job in jobs if job.source in shut]
        return [job for job in jobs if job.source not in shut]

    def _places(self, change: Change) -> list[tuple[str, PathState | None, Version | None]]:
        if self._link_moved_above(change):
            return []
        places = list(entries_at(self._wanted, change.key))
        if "target" not in (change.before or {}):
            return places
        # If it is the link that went or turned, nothing says that the file behind it has changed.
        is_the_links = change.after is None or not {"type", "target"}.isdisjoint(change.fields)
        if self._leads_into_the_system(change):
            return places[:1] if is_the_links else []
        return [each for each in places if not (is_the_links and each[2])]

    def _leads_into_the_system(self, change: Change) -> bool:
        """As a virtualenv's `python` does. An old copy must never replace what a package has put there."""
        scope = self._wanted.files and self._wanted.files.scope
        if not (scope and "target" in (change.before or {})):
            return False
        real = scope.real_path(change.key, follow=True)
        is_local = any(paths.is_within(real, each) for each in ("/usr/local", "/usr/home", self._agent.home))
        return not is_local and any(paths.is_within(real, each) for each in OF_THE_SYSTEM)

    def _link_moved_above(self, change: Change) -> bool:
        """And stays so. The key then stands for another file than it did."""
        then, now = (state.files and state.files.scope for state in (self._wanted, self._now))
        if not (then and now):
            return True
        if then.real_path(change.key) == now.real_path(change.key):
            return False
        above = {
            paths.key_of(each, now.home) for each in paths.ancestors(paths.path_of(change.key, now.home))
        }
        return above.isdisjoint(self._keys)

    def _why_not_a_file(self, change: Change) -> str:
        if self._link_moved_above(change):
            return "a link above it leads elsewhere now; restore that link"
        if self._leads_into_the_system(change):
            return "it is a link, and what changed is the system's own file behind it; reinstall that package"
        if (change.before or {}).get("digest") == "":
            return (
                "some of its keys were accepted and some not, so no copy is the baseline's; edit it by hand"
            )
        return "it is no plain file, folder or link, or the snapshot couldn't read it"

    def _is_there(self, version: Version) -> bool:
        """Then only its mode or owner goes back."""
        now = next(iter(self._now.lines_at("file", FILES, version.key)), {})
        was = self._wanted.lines_at("file", FILES, version.key)[0]
        return version == version_of(version.key, now) and (now.get("type"), now.get("target")) == (
            was["type"],
            was.get("target"),
        )

    def _job_steps(self) -> list[tuple[str, Action]]:
        open_changes = [each for each in self.changes if not each.is_path]
        jobs = [each for each in of_kind("cron", open_changes) if has_text(each.record)]
        self.unmet += [
            (each, self._why_not(each)) for each in open_changes if each not in jobs and self._is_left(each)
        ]
        jobs = self._writable([each for each in jobs if self._restored.isdisjoint(each.origins)])
        kept = KeptCopies(self._agent, self._session.folders[self._agent.name])
        actions, unmet = jobs_back(self._agent, kept, self._wanted, self._now, jobs)
        self.unmet += unmet
        self.notes += self._twins(jobs)
        return [(each.label, each) for each in actions]

    def _twins(self, jobs: Sequence[Change]) -> Iterator[str]:
        """A job with no name goes by its command, so its edit reads as one job gone and another come."""
        taken = {each.identity for each in jobs}
        for lost in (each for each in jobs if not each.after and "schedule" in each.record):
            section = self._now.sections.get((lost.kind, lost.source))
            for key, job in lines_of(section.records) if section else ():
                identity = lost.kind, lost.source, key
                is_new = identity not in taken and not self._wanted.lines_at(*identity)
                if is_new and job.get("schedule") == lost.record["schedule"]:
                    yield f"{key} is new, and runs when {lost.key} does; if it is its edit, restore it too"

    def _is_left(self, change: Change) -> bool:
        """Whether neither a file nor a service's step undoes it."""
        has_its_file = not self._restored.isdisjoint(change.origins)
        return not has_its_file and (not _verbs(change) or change.after is None or bool(change.origins))

    def _why_not(self, change: Change) -> str:
        if change.source == WINDOWS:
            return READ_ONLY
        listed = self._wanted.files.records if self._wanted.files else {}
        if any(key in listed for key in change.origins):
            # An account is spread over several sources, and half of it would do harm.
            origins = (key for each in self.changes if each.key == change.key for key in each.origins)
            files = [escape_path(key) for key in dict.fromkeys(origins) if key in listed]
            command = shell.words(["fleetdeploy", "restore", *files, "--limit", self._agent.name, "--apply"])
            return f"it goes back only with all else in its file{'s' * (len(files) > 1)}: `{command}`"
        if change.origins:
            return f"it is read from {change.origins[0]}; add that to `watch.files` for next time"
        noun = kind_named(change.kind).noun
        return f"`restore` has no way to do that for this {noun}; mend it by hand, or `accept` it"

    def _services(self, *, going: bool) -> Iterator[tuple[str, Action]]:
        """Those that are `going` stop while they still have their files."""
        for change in self.changes:
            has_a_file = change.after is not None or not self._restored.isdisjoint(change.origins)
            for verb in _verbs(change) if has_a_file else ():
                if (verb in ("stop", "disable")) == going:
                    step = ServiceStep.model_construct(name=change.key, action=verb, manager=change.source)
                    yield f"{verb} {change.key}", step


def _why_no_copy(change: Change) -> str:
    if PRESENCE not in (change.before or {}) and PRESENCE not in change.record:
        return "it was in a folder that has no copy"
    return presence.NO_COPY + "; rebuild it" * change.is_an_environment


def _why_closed(folder: str) -> str:
    return f"the login can't write in {folder}; add --sudo"


def _may_follow(change: Change) -> bool:
    """Whether it tells of a state that has its cause elsewhere, and not of something that is stored."""
    if is_only_about_needs(change) or set(change.fields) == {"problem"}:
        return True
    is_stored = change.is_path or change.moves or change.origins
    return not (is_stored or kind_named(change.kind).can_be_restored(change)) and change.source != WINDOWS


def _verbs(change: Change) -> list[Verb]:
    """What gives a service, or a timer that is watched as a job, the state that it had."""
    if change.source not in MANAGERS:
        return []
    was, now = change.before or {}, change.after or {}
    verbs: list[Verb] = []
    if "active" not in change.record:  # a timer
        is_switched = (was.get("enabled") == "enabled") != (now.get("enabled") == "enabled")
        return ["start" if was.get("enabled") == "enabled" else "stop"] if is_switched else []
    if (was.get("enabled") == "enabled") != (now.get("enabled") == "enabled"):
        verbs.append("enable" if was.get("enabled") == "enabled" else "disable")
    if was.get("active") == "active" != now.get("active"):
        verbs.append("restart" if now.get("active") == "paused" else "start")
    elif was.get("active", "inactive") in _DOWN and now.get("active", "inactive") not in _DOWN:
        verbs.append("stop")
    return [verb for verb in verbs if verb in MANAGERS[change.source].verbs]
