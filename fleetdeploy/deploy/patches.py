"""`--patch`: fetches both versions of each changed file, and masks and compares them.

Nothing here touches a Report, which is stored and sent. The patches join a copy of it when it is printed.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace

from fleetdeploy.deploy.contents import Contents, NoCopy, Version
from fleetdeploy.errors import FleetError, HostStateError, InputError, Interrupted
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal, first_snapshot
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.file import patching, presence, secret_files
from fleetdeploy.kinds.file.discretion import Discretion
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.patch import Patch
from fleetdeploy.model.snapshot import FILES, WHOLE_AGENT, AgentState, Fields, of_kind
from fleetdeploy.results.patched import with_patches
from fleetdeploy.results.result import Edit, Report
from fleetdeploy.signals import SIGNALS
from fleetdeploy.snapshot.discretion import discretion_for
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.text import joined

MOST_FILES, MOST_BYTES = 500, 16_000_000  # of one agent

_TOO_MANY = Patch(note=f"an agent gets {MOST_FILES} patches at most, of {MOST_BYTES // 10**6} MB in all")
_UNREADABLE = Patch(note="it could not be read, then or now; the agent may need sudo")


@frozen
class _Edited:
    """One file's content, before and after. None where there was no file."""

    key: str
    old: Version | None
    new: Version | None
    records: Sequence[Fields] = field(default=(), compare=False)

    @property
    def versions(self) -> list[Version]:
        return [each for each in (self.old, self.new) if each]


@mutable
class _Seen:
    """What this command's snapshots of one agent found."""

    redactor: Redactor  # it has learned the secrets that they met
    states: dict[bytes, list[AgentState]] = field(default_factory=dict)  # the first and last, by digest key

    def add(self, key: bytes, state: AgentState) -> None:
        self.states[key] = [*self.states.get(key, [])[:1], state]

    @property
    def all_states(self) -> list[AgentState]:
        return [state for states in self.states.values() for state in states]


class Patches:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: dict[str, _Seen] = {}
        self._found: dict[str, dict[_Edited, Patch]] = {}  # by agent
        self._failures: dict[str, str] = {}  # why an agent has no more of them

    def saw(self, agent: Agent, state: AgentState) -> None:
        self._seen.setdefault(agent.name, _Seen(agent.redactor)).add(agent.redactor.key, state)

    def fetch(self, fleet: Fleet, reports: Sequence[Report]) -> None:
        """On the command's own connections. What goes wrong here is only told in place of a patch."""
        wanted = {name: each for name, each in self._wanted(reports).items() if name in fleet.agents}
        agents = [fleet.agents[name] for name in wanted]

        def work(agent: Agent) -> None:
            fleet.progress.working(agent.name, "fetching what changed")
            try:
                self._fetch_from(fleet, agent, reports, wanted[agent.name])
                del self._failures[agent.name]
            except FleetError as error:
                self._failures[agent.name] = agent.redactor.mask(str(error))
            fleet.progress.finished(agent.name)

        try:
            fleet.render([agent for agent in agents if agent.name not in self._seen])
        except InputError as error:
            self._failures |= dict.fromkeys(wanted, self._cannot_ask(error))
            return
        self._failures |= dict.fromkeys(wanted, "the command was interrupted")
        # Once an agent was changed, Ctrl-C must not cost the user the report.
        has_acted = any(each.touched for report in reports for each in report.agents) and self._seen
        with contextlib.suppress(*[Interrupted] if has_acted else []), SIGNALS.interruptible():
            fleet.for_each(agents, work)

    def attached_to(self, reports: Sequence[Report]) -> list[Report]:
        """Copies for printing. A command that has not asked the agents yet does so now."""
        if not self._seen and (names := self._wanted(reports).keys() - {*self._found, *self._failures}):
            self._connect_and_fetch(reports, names)
        return [with_patches(report, self._patch_for) for report in reports]

    def _connect_and_fetch(self, reports: Sequence[Report], names: set[str]) -> None:
        workspace = self._workspace
        try:
            agents = [agent for agent in workspace.view.inventory.agents.values() if agent.name in names]
            if workspace.limit:
                agents = [agent for agent in workspace.agents if agent.name in names]
            workspace.check_offline(agents)
            with workspace.for_snapshots(agents, stores=False, renders=False) as fleet:
                self.fetch(fleet, reports)
        except FleetError as error:
            self._failures |= dict.fromkeys(names, self._cannot_ask(error))

    def _cannot_ask(self, error: FleetError) -> str:
        return f"the agents can't be asked: {Redactor().mask_message(str(error))}"

    def _wanted(self, reports: Sequence[Report]) -> dict[str, list[_Edited]]:
        """By agent. What nobody declared comes first, as there is a limit."""
        wanted: dict[str, list[_Edited]] = defaultdict(list)
        for part in (part for report in reports for part in report.parts):
            for result in part.agents:
                changes = sorted(result.changes, key=lambda change: change.status == "expected")
                edits = [edit for step in result.all_steps for edit in step.edits if part.command == "plan"]
                subjects: list[Change | Edit] = [*changes, *edits]
                if found := [each for one in subjects if (each := self._edited(result.name, one))]:
                    wanted[result.name] += found
        return wanted

    def _edited(self, agent: str, subject: Change | Edit) -> _Edited | None:
        if not of_kind(secret_files.KIND, [subject]):
            return None
        if isinstance(subject, Edit):
            # The step that writes a file has compared it already.
            state = self._seen[agent].all_states[0] if agent in self._seen else AgentState(agent)
            records = state.lines_at(subject.kind, FILES, subject.key) if subject.change == "removed" else []
            before, after = next(iter(records), None), None
        elif subject.status != "missing" and (subject.is_rewritten or {"type", "size"} & {*subject.fields}):
            before, after = subject.before, subject.after
        else:
            return None
        if any(PRESENCE in each for each in (before, after) if each):
            return None
        old, new = _version(subject.key, before), _version(subject.key, after)
        is_unread = any(each and not each.digest for each in (old, new))
        records = [each for each in (before, after) if each]
        return _Edited(subject.key, old, new, records) if old != new or is_unread else None

    def _patch_for(self, report: Report, agent: str, subject: Change | Edit) -> Patch | None:
        if isinstance(subject, Edit):
            if report.command != "plan" or not of_kind(secret_files.KIND, [subject]):
                return None
            if subject.diff:
                return patching.from_diff(subject.diff).of_file(subject.key, subject.change)
        if not (edited := self._edited(agent, subject)):
            is_lost = isinstance(subject, Change) and subject.is_loss and PRESENCE in (subject.before or {})
            return Patch(note=presence.NO_COPY) if is_lost else None
        patch = self._found.get(agent, {}).get(edited)
        if patch is None:
            return Patch(note=self._failures.get(agent, "the inventory or --limit leaves this agent out"))
        change = "added" if not edited.old else "changed" if edited.new else "removed"
        return patch.of_file(edited.key, change) if patch.hunks or patch.note else None

    def _fetch_from(
        self, fleet: Fleet, agent: Agent, reports: Sequence[Report], wanted: Sequence[_Edited]
    ) -> None:
        if agent.unreachable:
            raise HostStateError(f"the agent can't be asked for its copies: {agent.unreachable}")
        is_past = agent.name not in self._seen
        # Only a snapshot teaches us all of the agent's secrets.
        if is_past and (now := agent.snapshot()).is_hidden(WHOLE_AGENT, ""):
            raise HostStateError(f"the agent can't be asked for its copies: {now.unknown[0].reason}")
        seen = self._seen[agent.name]
        agent = replace(agent, redactor=seen.redactor)
        if is_past or reports[0].command == "diff":
            self._recall(agent, reports[0], seen)
        discretion = discretion_for(fleet, agent, seen.all_states, {each.key for each in wanted})
        results = (each for report in reports for part in report.parts for each in part.agents)
        for change in (change for each in results if each.name == agent.name for change in each.changes):
            if change.is_path and change.before and isinstance(change.before.get("target"), str):
                discretion.note_earlier_link(change.key, change.before)
        self._found[agent.name] = _AgentPatches(fleet, agent, seen, discretion).of(wanted)

    def _recall(self, agent: Agent, report: Report, seen: _Seen) -> None:
        """Adds the snapshots that the report is of. They may be under the key of someone else's run."""
        store, folder = self._workspace.store, AgentFolder(agent.connection, agent.records)
        states: list[AgentState] = []
        for snapshot_id in (each for each in (report.before, report.after) if each in store.manifests()):
            with contextlib.suppress(FleetError):
                states += store.load(str(snapshot_id), [agent.name]).agents.values()
        keys = {agent.redactor.key_id: agent.redactor.key}
        if report.run or any(state.key_id not in keys for state in states):
            folder.read_state()
            recorded = {bytes.fromhex(run.key) for run in folder.ledger.runs.values()}
            keys |= {Redactor(key).key_id: key for key in recorded}
        if (run := folder.ledger.runs.get(report.run or "")) and run.has_touched:
            journal, key = RunJournal(folder, run.id), bytes.fromhex(run.key)
            seen.states.setdefault(key, [])
            with contextlib.suppress(HostStateError):
                secrets = journal.log.get("secrets", dict[int, frozenset[str]])
                agent.redactor.keyed(key).recall(secrets or {})
                states = states or [first_snapshot(journal, agent.name)[0]]
        for state in (state for state in states if state.key_id):
            if state.key_id not in keys:
                raise HostStateError(
                    "its snapshot is under another digest key; use that FLEETDEPLOY_DIGEST_KEY"
                )
            seen.states.setdefault(keys[state.key_id], []).append(state)


class _AgentPatches:
    def __init__(self, fleet: Fleet, agent: Agent, seen: _Seen, discretion: Discretion) -> None:
        self._fleet, self._agent, self._seen = fleet, agent, seen
        self._discretion, self._redactor = discretion, discretion.redactor

    def of(self, wanted: Sequence[_Edited]) -> dict[_Edited, Patch]:
        secrets = self._secret_versions(wanted)
        patches, due = self._sort_out(wanted, secrets)
        if not due:
            return patches
        chosen = set(secret_files.worth_reading(map(self._path, secrets)))
        unlearned = [each for each in secrets if self._path(each) in chosen and not self._is_learned(each)]
        contents = self._read([*unlearned, *(version for each in due for version in each.versions)])
        unknown = self._learn(unlearned, due, contents)
        return patches | {each: self._patch(each, contents, unknown) for each in due}

    def _secret_versions(self, wanted: Sequence[_Edited]) -> list[Version]:
        """All that the secret files were, as a value that has left one may still stand in another file."""
        watch, home = self._agent.watch, self._agent.home
        listed = (
            _version(paths.key_of(path, home), fields)
            for state in self._seen.all_states
            for path, fields in (secret_files.listed(state.files, watch, home) if state.files else {}).items()
        )
        edited = (each for each in wanted if self._discretion.is_secret(each.key, each.records))
        versions = [*(version for each in edited for version in each.versions), *listed]
        return [each for each in dict.fromkeys(versions) if each and each.digest and each.size]

    def _sort_out(
        self, wanted: Sequence[_Edited], secrets: Sequence[Version]
    ) -> tuple[dict[_Edited, Patch], list[_Edited]]:
        """Those that can have no patch, and the rest."""
        patches, due, room = {}, list[_Edited](), MOST_BYTES
        copied = {each.digest: each.key for each in secrets}
        for each in dict.fromkeys(wanted):
            sizes = [version.size for version in each.versions]
            if self._discretion.is_secret(each.key, each.records):
                patches[each] = patching.SECRET
            elif originals := [copied[one.digest] for one in each.versions if one.digest in copied]:
                patches[each] = Patch(note=f"it is or was a copy of the secret file {originals[0]}")
            elif not all(version.digest for version in each.versions):
                patches[each] = _UNREADABLE
            elif max(sizes) > patching.MAX_BYTES:
                patches[each] = patching.too_large(patching.MAX_BYTES)
            elif len(due) == MOST_FILES or sum(sizes) > room:
                patches[each] = _TOO_MANY
            else:
                due.append(each)
                room -= sum(sizes)
        return patches, due

    def _path(self, version: Version) -> str:
        return paths.path_of(version.key, self._agent.home)

    def _is_learned(self, version: Version) -> bool:
        path, redactor = self._path(version), self._redactor
        is_read = redactor.files_learned.get(path) == version.digest
        return is_read or (path, version.digest) in redactor.keys_learned or version.size > patching.MAX_BYTES

    def _read(self, versions: Iterable[Version]) -> dict[Version, bytes | NoCopy]:
        """There is one key, unless someone else's run is involved, and then the later one is likelier."""
        found: dict[Version, bytes | NoCopy] = {}
        missing = list(dict.fromkeys(versions))
        for key in reversed(self._seen.states):
            found |= dict.fromkeys((each for each in missing if not each.size), b"")
            if missing := [each for each in missing if not isinstance(found.get(each), bytes)]:
                agent = replace(self._agent, redactor=self._redactor.keyed(key))
                for version, content in Contents(self._fleet, agent).read(missing).items():
                    if isinstance(content, bytes) or version not in found:
                        found[version] = content
        return found

    def _learn(
        self, secrets: Sequence[Version], due: Sequence[_Edited], contents: Mapping[Version, bytes | NoCopy]
    ) -> list[str]:
        """Returns the secret files of which a version is not to be had."""
        for version in secrets:
            if isinstance(content := contents[version], bytes):
                secret_files.learn(self._redactor, self._path(version), content)
                self._discretion.learn(version.key, [content])
        for each in due:
            self._discretion.learn(each.key, _at_hand(each, contents))
        return list(dict.fromkeys(each.key for each in secrets if isinstance(contents[each], NoCopy)))

    def _patch(
        self, edited: _Edited, contents: Mapping[Version, bytes | NoCopy], unknown: list[str]
    ) -> Patch:
        known = list(_at_hand(edited, contents))
        # Or the note would have the user keep copies, for a patch that there can never be.
        if any(patching.text_of(content) is None for content in known):
            return patching.BINARY
        old, new = (contents[each] if each else b"" for each in (edited.old, edited.new))
        if isinstance(old, NoCopy):
            return Patch(note=self._redactor.mask_message(f"for its earlier version, {old.reason}"))
        if isinstance(new, NoCopy):
            return Patch(note=self._redactor.mask_message(f"for its later version, {new.reason}"))
        mask = self._discretion.mask_for(edited.key, known)
        if not unknown:
            return patching.patch_between(old, new, mask)
        patch = patching.patch_between(old, new, lambda text: patching.without_opaque_words(mask(text)))
        why = f"more is masked, as there is no copy of what {joined(unknown, 3)} held"
        return patch.noting(why) if any(MASK in line for line in patch.hunks) else patch


def _at_hand(edited: _Edited, contents: Mapping[Version, bytes | NoCopy]) -> Iterator[bytes]:
    return (content for each in edited.versions if isinstance(content := contents[each], bytes))


def _version(key: str, fields: Fields | None) -> Version | None:
    """None for what is no file. A record from an agent's journal may hold anything."""
    if not fields or "file" not in (fields.get("type"), fields.get("leads_to")):
        return None
    digest, size = fields.get("digest"), fields.get("size")
    return (
        Version(key, digest, size)
        if isinstance(digest, str) and isinstance(size, int)
        else Version(key, "", 0)
    )
