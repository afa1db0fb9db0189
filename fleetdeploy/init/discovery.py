"""Names and sizes in a home, for choosing what to watch. Every walk is cut short, and nothing is hashed."""

import posixpath
import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import field

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError
from fleetdeploy.frozen import mutable
from fleetdeploy.init.names import NEVER_ENTERED, never_entered
from fleetdeploy.kinds.file import listing
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.model import paths
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frame, Frames

MOST_IN_A_FOLDER = 5_000
_MOST_IN_ALL, _WIDEST, _DEEPEST, _FOLDERS_AT_ONCE = 60_000, 300, 2, 16

_PRUNED = [word for name in NEVER_ENTERED for word in ("-o", "-name", name)][1:]
_FUNCTIONS = listing.FUNCTIONS + shell.source("init/discovery.sh")


@mutable
class Outline:
    in_home: dict[str, Entry]
    owned: dict[str, Entry]  # folders outside the home
    virtualenvs: list[str]  # hidden ones
    unit_commands: list[str]  # not masked: only the paths in them that exist are ever kept


@mutable
class Tree:
    """What is below one folder, by absolute path."""

    entries: dict[str, Entry] = field(default_factory=dict)
    unmeasured: set[str] = field(default_factory=set)  # folders that are too large to list


class FileDiscovery:
    """Its methods raise CannotLookError."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._home = connection, connection.home

    def outline(self) -> Outline:
        frames = self._ask(shell.call("fd_outline", self._home))
        in_home = _entries(frames["home"], self._home)
        if not in_home and frames["home"].status:
            raise CannotLookError(f"the home can't be listed: {frames['home'].failure}")
        return Outline(
            in_home,
            _entries(frames["owned"], "/"),
            list(_entries(frames["virtualenvs"], "/")),
            [_unit_command(unit) for unit in frames["units"].text.split("\n\n")],
        )

    def places(self, wanted: Iterable[str]) -> dict[str, Entry]:
        """Those that exist, through links."""
        frames = self._ask(shell.call("fd_frame", "places", "fd_places", *sorted(wanted)))
        return _entries(frames["places"], "/")

    def trees(self, roots: Sequence[str]) -> dict[str, Tree]:
        """A folder that is too large is taken apart, as most of its bulk is usually in one place."""
        trees = {root: Tree() for root in roots}
        waiting, seen = deque((root, root, 0) for root in roots), 0
        while waiting and seen < _MOST_IN_ALL:
            batch = [waiting.popleft() for _ in range(min(len(waiting), _FOLDERS_AT_ONCE))]
            frames = self._ask("".join(_measuring(n, folder) for n, (_, folder, _) in enumerate(batch)))
            for number, (root, folder, depth) in enumerate(batch):
                size, _, rest = frames[str(number)].output.partition(b"\n")
                entries = _entries(Frame(rest, "", 0), folder)
                seen += len(entries)
                if size == b"large" and (depth == _DEEPEST or not 0 < len(entries) <= _WIDEST):
                    trees[root].unmeasured.add(folder)
                    continue
                trees[root].entries |= entries
                if size == b"large":
                    below = (path for path, entry in entries.items() if entry.type == "directory")
                    waiting += [(root, path, depth + 1) for path in below if not never_entered(path)]
        for root, folder, _ in waiting:
            trees[root].unmeasured.add(folder)
        return trees

    def scripts(self, wanted: Iterable[str]) -> dict[str, str]:
        """The shell scripts among them. They are not masked: only the paths in them that exist are kept."""
        calls = shell.framed("scripts", shell.calls("fd_read_scripts", sorted(wanted)))
        lines = self._ask(shell.source("kinds/cron/scripts.sh") + calls)["scripts"].text.split("\n")
        texts: dict[str, str] = {}
        for path, _, line in (each.partition("\t") for each in lines):
            texts[path] = f"{texts.get(path, '')}{line}\n"
        return texts

    def git_ignores(self, folders: Sequence[str]) -> dict[str, list[str]]:
        """The patterns in the `.gitignore` of each."""
        frames = self._ask(
            "".join(shell.call("fd_frame", str(n), "fd_git_ignores", each) for n, each in enumerate(folders))
        )
        texts = (frames[str(number)].text.removeprefix("\ufeff") for number in range(len(folders)))
        return {
            folder: [line.rstrip() for line in text.splitlines() if line.strip() and line[0] != "#"]
            for folder, text in zip(folders, texts, strict=True)
        }

    def times(self, wanted: Iterable[str]) -> dict[str, int]:
        """When each was last written."""
        calls = shell.framed("times", shell.calls("fd_stamps", sorted(wanted)))
        text = self._ask(shell.source("kinds/needs.sh") + calls)["times"].text
        return {path: int(time) for time, path in re.findall(r"(?m)^\d+\.\d+\.(\d{1,12}) (.*)$", text)}

    def _ask(self, body: str) -> Frames:
        frames = self._connection.run_script(_FUNCTIONS + body)
        if frames.problem:
            raise CannotLookError(frames.problem)
        return frames


def _measuring(number: int, folder: str) -> str:
    return shell.call("fd_frame", str(number), "fd_measure", folder, str(MOST_IN_A_FOLDER), *_PRUNED)


def _unit_command(lines: str) -> str:
    settings = re.findall(r"(?m)^(\w+) *= *[-@:+!]*(.*)$", lines.replace("%h", "~"))
    folders = [f"cd {value}" for name, value in settings if name == "WorkingDirectory"]
    return " ; ".join([*folders, *(value for name, value in settings if name != "WorkingDirectory")])


def _entries(frame: Frame, folder: str) -> dict[str, Entry]:
    """What can't be read is missing here. The snapshot that follows tells of it."""
    try:
        found = listing.entries_in(frame.text)
        return {paths.normal(posixpath.join(folder, name)): entry for name, entry in found}
    except ValueError:
        raise CannotLookError("`stat` printed something that we can't read") from None
