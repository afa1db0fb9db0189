"""The agent as a step sees it, in a real run or a dry one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from functools import lru_cache
from typing import Protocol

from fleetdeploy import shell
from fleetdeploy.errors import FleetError
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.file import listing, other_names
from fleetdeploy.kinds.file.files import REAL_PATHS_FUNCTION, parse_real_paths
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.scan import READ_FUNCTION, read_call
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Effect
from fleetdeploy.model.footprint import KeyEdit
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, AgentState
from fleetdeploy.model.stream import Data, whole
from fleetdeploy.model.watch import Watch
from fleetdeploy.remote.commands import Finished, ShellCommand
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frames
from fleetdeploy.steps.presumed import OUTDATED


class StepFailedError(FleetError):
    """The step was refused, or did not succeed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output  # of its command, not yet masked


class OutdatedError(StepFailedError):
    """A path is no longer as the snapshot saw it, so nothing was done."""


class StepUnknownError(FleetError):
    """We lost sight of the step, so it may or may not have happened."""


class StoppedPartwayError(StepUnknownError):
    """We ended its command, as after Ctrl-C."""


class StepUndecidedError(StepUnknownError):
    """Nothing can ever tell how its command ended, so a person must decide."""


def demand_success(finished: Finished, seconds: float) -> None:
    if finished.timed_out:
        raise StepFailedError(f"timed out after {seconds:g} s, and was stopped", finished.output)
    if finished.status:
        raise StepFailedError(f"exit status {finished.status}", finished.output)


class JournaledWriter(Protocol):
    """A step's only way to change the agent: under the lock, and after the journal says so.

    `user` is whom it acts as through sudo, or "" for the login. Paths are real ones.
    """

    stamp: str  # starts the names of staged files, so that whoever resumes the run can sweep them up

    @property
    def has_acted(self) -> bool:
        """In an earlier try."""

    def first_seen(self, text: str) -> str:
        """What the step's first try gave. It is in the journal ahead of the next write."""

    def start(self, user: str, command: ShellCommand) -> Finished | None:
        """As `run`, for a command that may take the link with it. None if its end was not seen."""

    def rejoin(self) -> None:
        """After a boot: proves that the lock is still ours."""

    def save(self, user: str, entries: Sequence[str], trees: Sequence[str]) -> None: ...

    def save_crontab(self, old: str, new: str) -> None: ...

    def note_keys(self, edit: KeyEdit) -> None:
        """So that a rollback can take back these keys alone. It follows `save`."""

    def note_jobs(self, jobs: Sequence[str]) -> None:
        """Those of a runtime that a rollback is to put back."""

    def set_aside_text(self, user: str, key: str, name: str, text: str) -> None:
        """What is about to be replaced and is no file of its own, as a file of that name."""

    def has_saved(self, path: str, entry: Entry) -> bool:
        """Whether the backup has this very content for the path."""

    def copied_sums(self) -> Mapping[str, str] | None:
        """The SHA-256 of the one-name files that the backup has just copied; None once a step has acted."""

    def unsaved_attributes(self, root: str) -> list[str]:
        """The files there whose ACLs or extended attributes the backup lacks."""

    def hold(self, user: str, name: str, folders: Sequence[str]) -> None:
        """Before a swap makes its holding folders."""

    def put_away(self, name: str, *, is_empty: bool) -> None:
        """After it: keeps what they hold, and removes them."""

    def will_act(self, user: str) -> None:
        """`write` and `run` say so themselves. This is for a step whose files another's script carries."""

    def write(self, user: str, body: str, payload: Data, wait: float, first: str) -> Frames: ...

    def run(self, user: str, command: ShellCommand, *, is_local: bool) -> Finished: ...

    def run_another(self, user: str, command: ShellCommand) -> Finished:
        """For a step that looks before each command, once `await_commands` has returned."""

    def await_commands(self, seconds: float) -> None:
        """Those that an earlier try left running."""


class Shipped(Protocol):
    """The files that earlier runs wrote."""

    managed: dict[str, str]  # by key

    def holds_what_we_wrote(self, key: str, sha256: str) -> bool: ...


class Restarts(Protocol):
    """The restarts that wait for files to change."""

    def is_due(self, service: str) -> bool: ...

    def clear(self, service: str) -> None: ...


@mutable
class DryRunState:
    """What a dry run's earlier steps would have left, for its later steps to see."""

    entries: dict[str, Entry | None] = field(default_factory=dict)
    contents: dict[str, Data] = field(default_factory=dict)
    crontab: str | None = None
    ran_command: bool = False  # from here on, the agent may be in any state
    is_review: bool = False  # of a phase that is done, so no command is asked about
    has_edits: bool = False  # an earlier step would act

    @property
    def is_untouched(self) -> bool:
        return not (self.has_edits or self.ran_command)


_patterns = lru_cache(PathPatterns)


@mutable
class Target:
    """Each try at a step has its own."""

    machine: Connection
    watch: Watch
    redactor: Redactor
    before: AgentState  # as the run found it
    restarts: Restarts
    writer: JournaledWriter | None  # None on a dry run
    dry_run_state: DryRunState
    shipped: Shipped
    agent_owned: Sequence[str]
    agents_sudo: str  # whom its snapshots are taken as
    promised: Sequence[Effect]  # by the run's earlier steps
    controller: Connection = field(kw_only=True)
    look: Callable[[], AgentState] = field(kw_only=True)  # takes a snapshot
    # What `inspect` has learned.
    links: dict[str, str] = field(default_factory=dict)  # the folders that lead elsewhere
    hard_linked: set[str] = field(default_factory=set)
    mounted: set[str] = field(default_factory=set)
    presuming: str = ""  # in its place: the code by which the next change tests what the step has presumed

    @property
    def dry_run(self) -> bool:
        return self.writer is None

    @property
    def has_acted(self) -> bool:
        """An earlier try has begun the work, so whether it is needed is no longer the question."""
        return bool(self.writer and self.writer.has_acted)

    @property
    def home(self) -> str:
        return self.machine.home

    def act_as(self, user: str) -> None:
        """The login is "". The crontab and the user's services are its own, whatever `sudo` says."""
        self.machine = self.machine.acting_as(user)

    def key(self, path: str) -> str:
        return paths.key_of(path, self.home)

    def real(self, path: str) -> str:
        return paths.through_links(path, self.links)

    def real_path(self, effect: Effect) -> str | None:
        return self.real(paths.path_of(effect.key, self.home)) if effect.source == FILES else None

    def is_secret_file(self, path: str) -> bool:
        return _patterns(self.watch.secret, self.home).matches(path)

    def query(self, body: str) -> Frames:
        """Runs a script that changes nothing."""
        frames = self.machine.run_script(body)
        if frames.problem:
            raise StepUnknownError(frames.problem)
        return frames

    def inspect(self, wanted: Sequence[str], *, for_writing: bool = False) -> dict[str, Entry]:
        """The entries that exist, by path. Links are not followed."""
        folders = shell.words({self.home, *paths.all_ancestors(wanted)})
        script = listing.FUNCTIONS + listing.paths_call("inspect", wanted)
        script += other_names.linked_call(wanted) + other_names.MOUNTS_CALL if for_writing else ""
        frames = self.query(f"{script}{REAL_PATHS_FUNCTION}fd_frame real fd_real {folders}")
        planned = self.dry_run_state.entries
        self.links |= parse_real_paths(frames["real"].text)
        self.hard_linked |= other_names.parse_linked(frames) - planned.keys()
        self.mounted |= other_names.parse_mounted(frames, map(self.real, wanted))
        found = listing.parse_paths("inspect", wanted, frames)
        for path, reason in found.unreadable.items():
            if path not in found.entries:
                raise StepFailedError(f"could not look at {self.key(path)}: {reason}")
        entries = {}
        for path in wanted:
            gone = any(above in planned for above in paths.ancestors(path)) if planned else False
            if entry := planned.get(path, None if gone else found.entries.get(path)):
                entries[path] = entry
        return entries

    def mounts_within(self, real_path: str) -> list[str]:
        """A folder that is moved takes these along, and what is in them is not the folder's."""
        points = other_names.parse_mount_points(self.query(other_names.MOUNTS_CALL))
        return [point for point in points if paths.is_within(point, real_path)]

    def resolve_links(self, links: Sequence[str]) -> dict[str, str]:
        """Where each link finally leads."""
        frames = self.query(f"{REAL_PATHS_FUNCTION}fd_frame real fd_real {shell.words(links)}")
        real = parse_real_paths(frames["real"].text)
        if broken := next((link for link in links if link not in real), None):
            raise StepFailedError(
                f"{self.key(broken)} is a symlink that can't be followed; use `replace: true`"
            )
        return real

    def read_files(self, wanted: Sequence[str]) -> dict[str, bytes]:
        """The content of those files that can be read."""
        planned = self.dry_run_state.contents
        contents = {path: whole(planned[path]) for path in wanted if path in planned}
        if calls := "".join(read_call(f"read {path}", path) for path in wanted if path not in contents):
            frames = self.query(READ_FUNCTION + calls).starting("read ")
            contents |= {path: frame.output for path, frame in frames.items() if not frame.status}
        return contents

    def plan_entry(self, path: str, entry: Entry | None) -> None:
        """Lets a dry run's later steps see this entry at `path`, and nothing below it."""
        if self.dry_run:
            planned = self.dry_run_state.entries
            if entry is None:
                for below in [known for known in planned if paths.is_under(known, path)]:
                    del planned[below]
            planned[path] = entry

    def will_write(self, entries: Sequence[str] = (), trees: Sequence[str] = ()) -> None:
        """Saves what is there for a rollback, by where it really is."""
        if self.writer and (entries or trees):
            self.writer.save(self.machine.sudo, [*map(self.real, entries)], [*map(self.real, trees)])

    def change(self, body: str, doing: str, payload: Data = b"", *, wait: float = 0, first: str = "") -> str:
        """Runs `body` as a function, and returns what that printed. A dry run sends nothing.

        The login runs `first` to prepare for it.
        """
        if self.writer is None:
            return ""
        presuming, self.presuming = self.presuming, ""
        script = shell.framed("change", presuming + body)
        frames = self.writer.write(self.machine.sudo, script, payload, wait, first)
        if presuming and frames["change"].status == OUTDATED:
            raise OutdatedError(f"could not {doing}: it has just changed")
        if "change" not in frames:
            raise StepUnknownError(f"{frames.problem}, while trying to {doing}")
        if frames["change"].status:
            raise StepFailedError(f"could not {doing}: {frames['change'].failure}")
        return frames["change"].text.strip()

    def run(self, command: ShellCommand, *, is_local: bool = False) -> str:
        """Runs a step's one command at most once, however often the step is tried. Returns its output."""
        if self.writer is None:
            return ""
        if is_local:
            self.act_as("")
        finished = self.writer.run(self.machine.sudo, command, is_local=is_local)
        demand_success(finished, command.seconds)
        return finished.output
