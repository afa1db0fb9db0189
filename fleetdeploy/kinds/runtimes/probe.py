"""Questions to an agent, asked as if the answers were at hand.

Where a runtime keeps things is learnt step by step. A question that has no answer yet is noted and reads as
"nothing there"; the discovery is then made again with the answers, until it asks nothing new.
"""

import re
from typing import Any

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError, FormatError
from fleetdeploy.formats.configs import read_config
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.scan import ABSENT_ERRORS, READ_FUNCTION, is_absent, read_problem, reason_in
from fleetdeploy.model import paths
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame, Frames
from fleetdeploy.text import from_bytes

Row = dict[str, str | None]

_FUNCTIONS = (
    READ_FUNCTION + shell.source("kinds/runtimes/probe.sh") + shell.source("kinds/runtimes/sqlite.sh")
)
_HEADER = regex(r"(?s)\n?==> (?:/dev/null|\.//\./(.*?)) <==\n")
_NOT_YET = Frame(b"", ABSENT_ERRORS[0], 1)


@frozen
class Folder:
    real_path: str
    names: list[str]


@frozen
class LoginFacts:
    clock: int | None
    user: str
    uid: str
    home: str
    command: str  # the runtime's, on the login's PATH
    variables: dict[str, str]


def literal(path: str) -> str:
    """A path as the start of a pattern for `Probe.glob`."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


class Probe:
    """Each question raises CannotLookError if the agent couldn't tell."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._answers: dict[str, Frame] = {}
        self._parsed: dict[tuple[str, str], Any] = {}
        self._open: dict[str, None] = {}

    def script(self) -> str:
        calls = [f"fd_frame 'runtime {number}' {command}\n" for number, command in enumerate(self._open)]
        return _FUNCTIONS + "".join(calls) if calls else ""

    def learn(self, frames: Frames) -> None:
        self._answers |= {command: frames[f"runtime {number}"] for number, command in enumerate(self._open)}
        self._open = {}

    def text(self, path: str) -> str:
        frame = self._about(path, "fd_read")
        return frame.output.decode(errors="replace") if frame else ""

    def tree(self, path: str, format_name: str = "json") -> Any:
        """None if there is no such file."""
        frame = self._about(path, "fd_read")
        if frame and (path, format_name) not in self._parsed:
            try:
                self._parsed[path, format_name] = read_config(frame.output, format_name)
            except FormatError as error:
                raise self.failure(path, str(error)) from None
        return self._parsed.get((path, format_name))

    def folder(self, path: str) -> Folder | None:
        frame = self._about(path, "fd_folder")
        real_path, *names = frame.text.removesuffix("\0").split("\0") if frame else [""]
        return Folder(real_path, sorted(names)) if frame else None

    def names(self, path: str) -> list[str]:
        folder = self.folder(path)
        return folder.names if folder else []

    def glob(self, *patterns: str) -> list[str]:
        """Where the matches really are. It is for trying places, as it passes over what it can't read."""
        return list(dict.fromkeys(filter(None, self._ask("fd_glob", *patterns).text.split("\0"))))

    def existing(self, *wanted: str) -> set[str]:
        return set(self._ask("fd_existing", *wanted).text.split("\0"))

    def heads(self, folder: str, name: str, depth: int) -> dict[str, str]:
        """The start of each file of this name, by its path below the folder. Links are followed."""
        frame = self._ask("fd_heads", folder, name, str(depth))
        errors = frame.errors.splitlines()
        if frame.status and not (errors and all(_is_harmless(line) for line in errors)):
            raise self.failure(folder, frame.failure)
        parts = _HEADER.split(frame.text)[1:]
        found = sorted(zip(parts[0::2], parts[1::2], strict=True), key=str)
        return {path: text for path, text in found if path}

    def login(self, command: str, *variables: str) -> LoginFacts:
        told = [*self._ask("fd_login", command, *variables).text.split("\0"), *[""] * 5]
        clock, user, uid, home, found = told[:5]
        values = {name: value for name, value in zip(variables, told[5:], strict=False) if value}
        now = int(clock) if re.fullmatch(r"[0-9]{1,12}", clock) else None
        return LoginFacts(now, user, uid, home, found, values)

    def is_running(self, pid: object, started: object) -> bool:
        """`started`, in Linux's ticks since boot, tells a process from a later one with its id."""
        if not isinstance(pid, int) or pid <= 0:
            return False
        frame = self._ask("fd_process", str(pid))
        if frame.status and frame is not _NOT_YET:
            raise CannotLookError(frame.failure)
        status = frame.text.rpartition(") ")[2].split()
        if len(status) < 20:
            return bool(status)
        return status[0] != "Z" and (not isinstance(started, int) or status[19] == str(started))

    def state_of(self, pid: object) -> str:
        """Of a process that `is_running`, as a service's. Only Linux tells that a signal has stopped it."""
        return (
            "paused" if self._ask("fd_process", str(pid)).text.rpartition(") ")[2][:2] == "T " else "active"
        )

    def rows(self, database: str, table: str, columns: list[str], where: str, node: str) -> list[Row]:
        """`node` is where to find that program, if not on PATH."""
        # Each row comes as one line of hex, which every reader prints alike.
        cells = (f"""(case when "{name}" is null then '-' else hex("{name}") end)""" for name in columns)
        query = "select 'row:' || " + " || ',' || ".join(cells) + f" from {table} where {where}"
        frame = self._about(database, "fd_sql", query, node)
        lines = re.findall(r"(?m)^row:([^\r\n]*)", frame.text) if frame else []
        try:
            return [dict(zip(columns, map(_cell, line.split(",")), strict=True)) for line in lines]
        except ValueError:
            raise self.failure(database, "the query's answer is malformed") from None

    def failure(self, path: str, reason: str) -> CannotLookError:
        return CannotLookError(f"{paths.key_of(path, self._home)}: {reason.replace(f'{path}: ', '')}")

    def _about(self, path: str, function: str, *more: str) -> Frame | None:
        frame = self._ask(function, path, *more)
        if problem := read_problem(frame):
            raise self.failure(path, problem)
        return None if is_absent(frame) else frame

    def _ask(self, *words: str) -> Frame:
        command = shell.words(words)
        if "\0" in command:
            raise CannotLookError("a path in its settings holds a NUL")
        if command not in self._answers:
            self._open[command] = None
        return self._answers.get(command, _NOT_YET)


def _cell(printed: str) -> str | None:
    return None if printed == "-" else from_bytes(bytes.fromhex(printed))


def _is_harmless(error: str) -> bool:
    """A link that leads nowhere, or back up the tree, hides nothing."""
    return (
        reason_in(error).endswith((*ABSENT_ERRORS, "symbolic links")) or "File system loop detected" in error
    )
