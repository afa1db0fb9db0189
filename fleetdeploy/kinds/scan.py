"""What every collector is, and what it is told."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import field
from enum import IntEnum, auto
from typing import Any

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.masking import Redactor
from fleetdeploy.model import stored
from fleetdeploy.model.snapshot import AgentState, Gap
from fleetdeploy.model.watch import Watch
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frame, Frames

ABSENT_ERRORS = ("No such file or directory", "Not a directory")
MAX_READ_BYTES = 64 << 20

READ_FUNCTION = f"\nfd_read_limit={MAX_READ_BYTES + 1}" + shell.source("kinds/read.sh")


@frozen
class Stamps:
    """Notes that spare the next snapshot work, such as what files held, by their stamps. Each is one line."""

    earlier: Mapping[str, str] = field(default_factory=dict)
    now: dict[str, str] = field(default_factory=dict)

    def recall(self, name: str) -> Any:
        """What the last snapshot noted, or None."""
        return json.loads(self.earlier.get(name, "null"))

    def note(self, name: str, value: object) -> None:
        self.now[name] = stored.compact_plain(value).decode()

    def carry(self, *names: str) -> None:
        """These notes still hold."""
        self.now.update({name: self.earlier[name] for name in names if name in self.earlier})


@frozen
class Scan:
    """One snapshot of one agent, while it is taken. Collectors add what they see to `state`."""

    home: str
    watch: Watch
    redactor: Redactor
    state: AgentState
    connection: Connection | None = None
    cleanup: bool = False  # it goes on after Ctrl-C
    # For a collector that takes several scripts:
    fetched: dict[str, Frame] = field(default_factory=dict)
    wanted: list[str] = field(default_factory=list)
    searched: dict[str, list[str]] = field(default_factory=dict)  # what it found among the files
    finished: set[str] = field(default_factory=set)
    stamps: Stamps = field(default_factory=Stamps)
    secrets: set[str] = field(default_factory=set, repr=False)  # those that the agent's configs hold

    def run(
        self,
        script: str,
        sudo: str | None = None,
        wait: float = 0,
        subject: str = "",
        *,
        shares_shell: bool = False,
    ) -> Frames:
        """A round trip of its own. `sudo` is a user, "" for the login, or None for the agent's usual one."""
        assert self.connection
        connection = self.connection.acting_as(sudo, subject)
        return connection.run_script(script, wait=wait, cleanup=self.cleanup, shares_shell=shares_shell)

    def is_another(self, user: str | None) -> bool:
        """Whether that user may see more than the one who takes the snapshot."""
        return self.connection is not None and self.connection.acting_as(user).sudo != self.connection.sudo

    def knowing_redactor(self) -> Redactor:
        return self.redactor.knowing(self.secrets)

    def unknown(self, kind: str, reason: str, source: str | None = None, key: str | None = None) -> None:
        reason = self.redactor.mask_reason(reason, key or source)
        self.state.unknown.append(Gap(self.state.name, kind, reason, source, key))

    def not_covered(self, kind: str, reason: str, source: str) -> None:
        self.state.not_covered.append(
            Gap(self.state.name, kind, self.redactor.mask_reason(reason, source), source)
        )


class Turn(IntEnum):
    """When a collector's answer is parsed. Those before FOLLOWING share the first script."""

    SECRETS = auto()  # the others mask the secrets that it learns
    QUOTING = auto()  # it quotes commands and compares by digest, so it can mask what the secret files hold
    PLAIN = auto()
    FOLLOWING = auto()  # it fetches what the others found, and is asked until its script is empty


@frozen
class Collector:
    kind: str
    script: Callable[
        [Scan], str
    ]  # shell code that reports through `fd_frame`, or "" if there is nothing to ask
    parse: Callable[[Scan, Frames], None]  # called only if that code ran to its end
    turn: Turn = Turn.PLAIN
    # Frames named by one of these and a path hold a whole file. A step's sudo reads a denied one again.
    reads: tuple[str, ...] = ()
    wait: float = 0  # how many seconds more than usual its code may be silent


def read_call(frame_name: str, path: str) -> str:
    return shell.call("fd_frame", frame_name, "fd_read", path)


def reason_in(errors: str) -> str:
    """The system's words at the end of a tool's complaint. uutils adds their number."""
    return re.sub(r" \(os error \d+\)$", "", errors.rstrip().rpartition(": ")[2])


def is_absent(frame: Frame) -> bool:
    """Whether a read failed because the file doesn't exist, and not because a tool is missing."""
    return frame.status == 1 and reason_in(frame.errors).endswith(ABSENT_ERRORS)


def read_problem(frame: Frame) -> str | None:
    """Why `fd_read` gave neither the whole file nor proof that there is none."""
    if len(frame.output) > MAX_READ_BYTES:
        return f"the file is larger than {MAX_READ_BYTES >> 20} MB"
    return frame.failure if frame.status and not is_absent(frame) else None
