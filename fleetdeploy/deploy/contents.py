"""Finds the content of a file as a snapshot saw it: in the file, in a copy, or in what a phase ships."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.copies import Copies
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.kept import KeptCopies, SoundCopy, why_left_out
from fleetdeploy.hoststate.room import KEPT_DAYS, NoRoom
from fleetdeploy.inventory.entries import StepEntry
from fleetdeploy.inventory.views import AgentView
from fleetdeploy.kinds.change import Change, without_a_folder
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.kinds.scan import READ_FUNCTION, read_call
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import Version, version_of
from fleetdeploy.model.snapshot import FILES, AgentState
from fleetdeploy.model.stream import Data, whole
from fleetdeploy.render.lookups import Fetch, placeholder
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.steps.placing import Placement, ShippedFile
from fleetdeploy.steps.swap import grouped

__all__ = ["Contents", "NoCopy", "Version", "restorable"]


@frozen
class NoCopy:
    reason: str  # and how to have one next time


class Contents:
    """Whatever it returns has been held against its digest. It writes nothing, and raises HostStateError."""

    def __init__(self, fleet: Fleet, agent: Agent) -> None:
        self._fleet, self._agent = fleet, agent
        self._folder = AgentFolder(agent.connection, agent.records)
        self._kept = KeptCopies(agent, self._folder)

    def read(self, wanted: Iterable[Version]) -> dict[Version, bytes | NoCopy]:
        wanted = list(wanted)
        contents = self._live(wanted)
        sources = self.locate(each for each in wanted if each.digest not in contents)
        contents |= self._copied([each for each in sources.values() if isinstance(each, SoundCopy)])
        gone = NoCopy("its copy went while it was read; try again")
        others = {
            each: source if isinstance(source, NoCopy) else whole(source)
            for each, source in sources.items()
            if not isinstance(source, SoundCopy)
        }
        return {each: contents.get(each.digest, others.get(each, gone)) for each in wanted}

    def locate(self, wanted: Iterable[Version]) -> dict[Version, SoundCopy | Data | NoCopy]:
        """Without reading any copy, and without a look at the file itself."""
        wanted = list(wanted)
        copies, damaged = self._kept.locate(each for each in wanted if each.size)
        known = {self._digest(b""): b""} | self._shipped([v for v in wanted if v.size and v not in copies])
        return {
            each: copies.get(each) or known.get(each.digest, self._no_copy(each, each in damaged))
            for each in wanted
        }

    def _no_copy(self, version: Version, is_damaged: bool) -> NoCopy:
        limits = self._kept.limits
        if is_damaged:
            return NoCopy("its copy on the agent is damaged or forged, and is not used")
        if version.size > limits.max_file:
            return NoCopy(f"it has no copy, as it is {why_left_out(NoRoom.TOO_LARGE, limits)}; raise that")
        if not self._agent.watch.keep:
            return NoCopy(
                "it has no copy; add `keep: true` under `watch`, and `drift` keeps each version from then on"
            )
        when = f"before `keep` was on, over {KEPT_DAYS} days ago, or beyond `keep.max_total`"
        return NoCopy(f"its copy is missing, as of a version from {when}; the next one will have one")

    def _live(self, wanted: Collection[Version]) -> dict[str, bytes]:
        """By digest, as are the next two."""
        agent, outputs = self._agent, list[bytes]()
        files = {paths.path_of(each.key, agent.home) for each in wanted}
        largest = f"fd_read_limit={max((each.size for each in wanted), default=0) + 1}\n"
        for user, own in grouped(sorted(files), self._reader).items():
            script = READ_FUNCTION + largest + "".join(read_call(f"read {path}", path) for path in own)
            frames = self._folder.run_as(user, script).starting("read ")
            outputs += (frame.output for frame in frames.values() if not frame.status)
        return {self._digest(output): output for output in outputs}

    def _reader(self, path: str) -> str:
        return self._agent.connection.acting_as(self._agent.watch.named.sudo_for(path)).sudo

    def _copied(self, copies: Collection[SoundCopy]) -> dict[str, bytes]:
        outputs = list[bytes]()
        for user, own in grouped(copies, lambda each: each.user).items():
            calls = "".join(shell.call("fd_frame", f"read {each.path}", "cat", each.path) for each in own)
            frames = Copies(self._folder, self._folder.path, user).query(calls)
            outputs += (frame.output for frame in frames.starting("read ").values())
        return {self._digest(output): output for output in outputs}

    def _shipped(self, wanted: Collection[Version]) -> dict[str, Data]:
        """A lookup is made only for a step that writes one of these, and doesn't match without."""
        view, agent, contents = self._fleet.view, self._agent, dict[str, Data]()
        phases = view.inventory.all_phases.values() if wanted else ()
        own = (each for each in phases if agent.name in view.chosen(each.options.agents))
        by_path: Mapping[str, list[Version]] = grouped(
            wanted, lambda each: paths.path_of(each.key, agent.home)
        )
        for entry in (entry for phase in own for entry in phase.steps + phase.after_success):
            for fetch in (placeholder, self._fleet.fetch):
                files = [each for each in self._files_of(entry, fetch) if each.path in by_path]
                contents |= {agent.redactor.digest(each.sha256): each.data for each in files}
                if all(version.digest in contents for each in files for version in by_path[each.path]):
                    break
        return contents

    def _files_of(self, entry: StepEntry, fetch: Fetch) -> list[ShippedFile]:
        """A step that can't be rendered has none."""
        view, agent = self._fleet.view, self._agent
        steps = AgentView(view, agent.entry, agent.home, view.inventory.mistakes(), fetch).steps(
            [entry], "step"
        )
        return [file for each in steps if isinstance(each.action, Placement) for file in each.action.files]

    def _digest(self, content: bytes) -> str:
        return self._agent.redactor.digest(hashlib.sha256(content).hexdigest())


def restorable(
    fleet: Fleet, agent: Agent, changes: Sequence[Change], then: AgentState, now: AgentState
) -> tuple[str, ...]:
    """The keys of those that `restore` could put back as they were `then`. Raises HostStateError."""
    if agent.redactor.key != fleet.settings.agent_key(agent.name):
        return ()  # it takes no snapshot of another controller's
    needs: dict[str, Version | None] = {}
    useless = {each.key for each in without_a_folder(changes)}
    for change in (each for each in changes if kind_named(each.kind).can_be_restored(each)):
        named = kind_named(change.kind).as_restored(change)
        was, found = (
            version_of(named.key, next(iter(each.lines_at("file", FILES, named.key)), None))
            for each in (then, now)
        )
        if change.key not in useless and (was or change.is_path or not named.is_path):
            needs[change.key] = was if named.is_path and was != found else None
    wanted = [each for each in needs.values() if each]
    sources = Contents(fleet, agent).locate(wanted) if wanted else {}
    return tuple(key for key, each in needs.items() if not (each and isinstance(sources[each], NoCopy)))
