"""The folder of an agent's records: its lock, its ledger, and the one way to write there."""

import json
import posixpath
from collections.abc import Callable
from functools import partial

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError, UnreachableError
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate import validation
from fleetdeploy.hoststate.entries import Owner
from fleetdeploy.hoststate.ledger import KeyValueLog, Ledger, pruning
from fleetdeploy.kinds.scan import READ_FUNCTION, read_call, read_problem
from fleetdeploy.model import stored
from fleetdeploy.model.stream import Data
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frame, Frames

FORMAT = 1
LOST = "another controller has taken the lock"
RESERVE_KILOBYTES = 1024

FUNCTIONS = shell.source("hoststate/folder.sh")
LOCKING = shell.source("hoststate/lock.sh")
SPACE = shell.source("hoststate/space.sh")
RELEASE_RESERVE = "fd_spend_reserve"

_UNDER_SUDO = "fd_leave() { :; }\n"  # the login has left already
_SECONDS_FOR_A_LAST_WRITE = 60
_STILL_WRITING = 75  # a status of `fd_take_over`
_LOCK_LOST = "fd-lock-lost"  # a line among the errors of `fd_enter`
# The system's own words, in the C locale. The shell's tools give no error numbers.
_NOT_WRITABLE = ("Permission denied", "Read-only", "Not a directory")


@frozen
class LockHolder:
    owner: Owner
    age: int  # in seconds, by the agent's clock


def signature(owner: Owner) -> str:
    """The OWNER of lock.sh."""
    return json.dumps(stored.encode(owner))


def _parse_holder(frame: Frame, folder: str) -> LockHolder | None:
    if not frame.output and not frame.status:
        return None
    try:
        now, since, owner = frame.text.split("\n", 2)
        return LockHolder(stored.decode(json.loads(owner), Owner), max(0, int(now) - int(since)))
    except (ValueError, RecursionError) as error:
        advice = "if no run is under way, remove that folder"
        raise HostStateError(f"the lock {folder}/lock names no owner; {advice}") from error


def reserving(kilobytes: int = RESERVE_KILOBYTES, *, parts: int = 8) -> str:
    return SPACE + shell.call("fd_reserve", str(kilobytes), str(parts))


class AgentFolder:
    """Its methods raise HostStateError."""

    def __init__(self, connection: Connection, path: str) -> None:
        self.connection, self.path = connection, path
        self.ledger = Ledger(KeyValueLog(f"{path}/ledger.jsonl"))
        self.holder: LockHolder | None = None
        self.may_hold_lock = False
        self.is_lost = False
        self.journals: dict[str, KeyValueLog] = {}  # by run
        self.spent: list[str] = []  # files to remove once the pending lines are written
        self._session = ""

    @property
    def is_ours(self) -> bool:
        return self.holder is not None and self.holder.owner.session == self._session

    def read_state(self, locking: str = "", wait: float = 0) -> None:
        """Reads the lock and the ledger, after `locking`."""
        reads = "".join(read_call(name, f"{self.path}/{name}") for name in ("format", "ledger.jsonl"))
        holder = shell.call("fd_frame", "holder", "fd_holder")
        script = LOCKING + locking + holder + READ_FUNCTION + reads
        frames = _whole(self._ask(script, wait=wait, shares_shell=True))
        if "lock" in frames and frames["lock"].status:
            # If we took it and a write is still under way, it must stay, for the next attempt to wait on.
            self.may_hold_lock = False
            raise HostStateError(f"cannot lock it: {self._why_not_locked(frames['lock'])}")
        if _content(frames, "format").strip() not in (b"", b"%d" % FORMAT):
            self.may_hold_lock = False
            raise HostStateError(
                f"{self.path} has a format that this version can't read; upgrade fleetdeploy"
            )
        log = KeyValueLog(self.ledger.log.path, _content(frames, "ledger.jsonl"), validation.check)
        self.ledger = Ledger(log)
        self.holder = _parse_holder(frames["holder"], self.path)
        self.journals.clear()
        self.spent = []

    def lock(self, owner: Owner, taking_from: Owner | None = None) -> None:
        """Afterwards `holder` says who has it. If that is us, nobody else is writing."""
        self._session, self.may_hold_lock, self.is_lost = owner.session, True, False
        wait = _SECONDS_FOR_A_LAST_WRITE if taking_from else 0
        if taking_from:
            locking = shell.call("fd_take_over", signature(owner), taking_from.session, str(wait))
        else:
            locking = shell.call("fd_acquire", signature(owner), str(FORMAT))
        self.read_state(f"fd_frame lock {locking}", wait)
        self.may_hold_lock = self.is_ours

    def unlock(self) -> None:
        """If the agent can't be told, the lock stays, and so does `may_hold_lock`."""
        # Unless locking went well, the ledger here is not the agent's.
        tidying = pruning(self.ledger, self.path) + self.ledger.log.compact_script() if self.is_ours else ""
        # Whatever filled the disk may go on, and would take the room that the reserve has left.
        tidying += reserving(parts=2) if self.is_ours and self.ledger.latest() else ""
        releasing = LOCKING + shell.framed("released", f"{tidying}fd_release")
        frames = self.write(releasing, cleanup=True, shares_shell=True)
        if not frames.problem and "released" not in frames:
            # A full disk takes no more lines, but must not keep the lock as well.
            frames = self._ask(LOCKING + shell.framed("released", "fd_release"), cleanup=True)
        if not frames["released"].status or self.is_lost:
            self.may_hold_lock, self.holder = False, None

    def read(self, *names: str, cleanup: bool = False) -> list[bytes]:
        """A file that doesn't exist is empty."""
        calls = "".join(read_call(name, f"{self.path}/{name}") for name in names)
        frames = self._ask(READ_FUNCTION + calls, cleanup=cleanup)
        return [_content(frames, name) for name in names]

    def query(self, body: str) -> str:
        """What some shell code prints. It must change nothing."""
        return _printed(self._ask(shell.framed("body", body)))

    def run_as(self, user: str, script: str, *, wait: float = 0, cleanup: bool = False) -> Frames:
        """A script that has no use for the records or the lock."""
        return _whole(self.connection.acting_as(user).run_script(script, wait=wait, cleanup=cleanup))

    def query_as(
        self, user: str, body: str, payload: Data = b"", *, first: str = "", wait: float = 0
    ) -> Frames:
        """As `write_as`, for a script that needs no lock."""
        return _whole(self._as(user, body, payload, first, partial(self._ask, wait=wait)))

    def write_as(
        self, user: str, body: str, payload: Data = b"", *, wait: float = 0, first: str = ""
    ) -> Frames:
        """Like `write`, with `body` alone run through sudo, after `first`: the records stay the login's.

        Such a body can't come back under the lock, so one that has a payload may only stage it.
        """
        return self._as(user, body, payload, first, partial(self.write, wait=wait))

    def _as(
        self, user: str, body: str, payload: Data, first: str, send: Callable[[str, Data], Frames]
    ) -> Frames:
        connection, inner = self.connection.acting_as(user), None
        if connection.sudo:
            try:
                settings = shell.settings(fd_records=self.path) + _UNDER_SUDO
                inner = connection.through_sudo(settings + body, payload)
            except UnreachableError as error:
                return Frames(problem=str(error))
            body = shell.framed("sudo", f"fd_leave; {inner.command}" if payload else inner.command)
            first, payload = first or "cd /", inner.call.stdin
        if first:
            body = f"fd_prepare() {{ {first}\n}}\nif fd_is_prepared; then :\n{body}\nfi"
        frames = send(body, payload)
        if not (inner and "sudo" in frames):
            return frames
        own = inner.script.parse(frames["sudo"].output, f"sudo: {frames['sudo'].failure}")
        return Frames(frames.by_name | own.by_name, frames.problem or own.problem)

    def write(
        self,
        body: str,
        payload: Data = b"",
        *,
        wait: float = 0,
        cleanup: bool = False,
        shares_shell: bool = False,
    ) -> Frames:
        """Appends what the logs have pending and then runs `body`, if the lock is still ours.

        It never raises: where `body` gave no frame, `refusal` or the reply's `problem` says why.
        A body that may take long calls `fd_leave`, and `fd_enter` again before it changes anything.
        """
        logs = [*self.journals.values(), self.ledger.log]
        due = [log.path for log in logs if log.pending_bytes]
        folders = {*map(posixpath.dirname, due), *([f"{self.path}/runs"] if due[:-1] else [])}
        tidying = f"rm -f {shell.words(self.spent)}; true" if self.spent else ""
        appending = shell.steps(*(log.appending_pending() for log in logs if log.pending_bytes))
        syncing = shell.syncing([*due, *sorted(folders)], [self.path])
        script = f"""fd_append() {{ {appending}{syncing}\n{tidying}\n}}
fd_frame noted fd_with_reserve fd_note
if [ $fd_status = 0 ]; then :\n{body}\nfi
fd_leave"""
        frames = self._ask(script, payload, wait=wait, cleanup=cleanup, shares_shell=shares_shell)
        self.is_lost |= any(_LOCK_LOST in frame.errors.split("\n") for frame in frames.by_name.values())
        if not frames["noted"].status:
            self.spent = []
            for log in logs:
                log.appended()
        return frames

    def refusal(self, frames: Frames) -> str | None:
        """Why a write's body was certainly not run."""
        if self.is_lost:
            return LOST
        for name in ("noted", "start"):
            if name in frames and (frames[name].status or name == "start"):
                return f"the run can't be recorded in {self.path}: {frames[name].failure}"
        return None

    def is_out_of_reach(self, error: HostStateError) -> bool:
        """Whether nothing more can be done here, and so what failed may or may not have happened."""
        return error.is_disconnected or self.is_lost

    def flush(self, body: str = ":", payload: Data = b"", *, wait: float = 0, cleanup: bool = False) -> str:
        """Writes the logs, and runs `body` as a function in private. Returns what that printed."""
        frames = self.write(_in_private(body), payload, wait=wait, cleanup=cleanup, shares_shell=body == ":")
        return _printed(frames, self.refusal(frames))

    def flush_as(self, user: str, body: str, *, wait: float = 0, first: str = "") -> str:
        frames = self.write_as(user, _in_private(body), wait=wait, first=first)
        return _printed(frames, self.refusal(frames))

    def _ask(
        self,
        body: str,
        payload: Data = b"",
        *,
        wait: float = 0,
        cleanup: bool = False,
        shares_shell: bool = False,
    ) -> Frames:
        script = shell.settings(fd_records=self.path, fd_session=self._session) + FUNCTIONS + body
        login = self.connection.acting_as("")
        return login.run_script(script, payload, wait=wait, cleanup=cleanup, shares_shell=shares_shell)

    def _why_not_locked(self, frame: Frame) -> str:
        """Another `state_dir` would have none of the backups, so that is no cure for a full disk."""
        if frame.status == _STILL_WRITING:
            return "a write of the first controller is still under way; try again later"
        if any(words in frame.failure for words in _NOT_WRITABLE):
            return f"{frame.failure}; give the agent a `state_dir` that its login can write to"
        return f"{frame.failure}; if the disk that holds {self.path} is full, free some space"


def _content(frames: Frames, name: str) -> bytes:
    if problem := read_problem(frames[name]):
        raise HostStateError(f"cannot read its records: {problem}")
    return frames[name].output


def _printed(frames: Frames, refusal: str | None = None) -> str:
    if frames["body"].status:
        raise HostStateError(refusal or frames["body"].failure, is_disconnected=bool(frames.problem))
    return frames["body"].text


def _in_private(body: str) -> str:
    return shell.framed("body", f"umask 077\n{body}")


def _whole(frames: Frames) -> Frames:
    if frames.problem:
        raise HostStateError(frames.problem, is_disconnected=True)
    return frames
