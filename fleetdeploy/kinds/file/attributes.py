"""ACLs and capabilities. A record has those that its file has; the scope says which could be told."""

import re
from collections.abc import Iterator, Sequence

from fleetdeploy import shell
from fleetdeploy.kinds.file import listing
from fleetdeploy.kinds.file.listing import PREFIX
from fleetdeploy.kinds.scan import Stamps
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.text import from_bytes, to_bytes

NAMES = ("acl", "capabilities")
FUNCTIONS = shell.source("kinds/file/attributes.sh")
TOOLS_CALL = 'fd_tell "attribute tools" "${fd_acl:+acl} ${fd_capabilities:+capabilities}"\n'

_IN_STAMPS = "attributes"
_IN_THE_MODE = ("user::", "mask::", "other::", "#")
_CLAUSE = r"[\w,]*(?:[=+-][eip]*)+"
_CAPABILITIES = regex(rf" (?=(?:= )?({_CLAUSE}(?: {_CLAUSE})*)\n\Z)")


class Attributes:
    """What one listing learns of them. Their change moves the ctime, so a stamp vouches for them too."""

    def __init__(self, stamps: Stamps) -> None:
        cached = stamps.recall(_IN_STAMPS) or {}
        self._stamps, self._earlier_tools = stamps, list[str](cached.get("tools", ()))
        self._failed = set[str](cached.get("failed", ()))
        self.tools: list[str] = []

    def learn_tools(self, frames: Frames) -> None:
        self.tools = [name for name in NAMES if name in frames["attribute tools"].text.split()]
        if not self.are_in_stamps:
            self._failed.clear()

    @property
    def are_in_stamps(self) -> bool:
        return self.tools == self._earlier_tools

    @property
    def told(self) -> tuple[str, ...]:
        return tuple(name for name in self.tools if name not in self._failed)

    def added(self, fields: Fields, found: Fields | None) -> Fields:
        """`getfacl` follows a link, and only a watched one tells what it leads to."""
        return {**fields, **found} if found and "mode" in fields else fields

    def keep(self) -> None:
        self._stamps.note(_IN_STAMPS, {"tools": self.tools, "failed": sorted(self._failed)})

    def read(self, name: str, frames: Frames) -> dict[str, Fields]:
        """By each path below the folder."""
        found: dict[str, Fields] = {}
        for field in self.tools:
            frame = frames[f"{name} {field}"]
            # A file that it complains of is gone, or unknown, or on a file system that has none.
            if frame.status not in (0, 1) or ((frame.status or frame.errors) and PREFIX not in frame.errors):
                self._failed.add(field)
            for path, value in (_acls if field == "acl" else _capabilities)(frame.text):
                found[path] = {**found.get(path, {}), field: value}
        return found

    def read_paths(self, name: str, absolute_paths: Sequence[str], frames: Frames) -> dict[str, Fields]:
        batches = (self.read(f"{name} {at}", frames) for at, _ in listing.prefixed_batches(absolute_paths))
        return {f"/{path}": fields for batch in batches for path, fields in batch.items()}


def paths_call(name: str, absolute_paths: Sequence[str]) -> str:
    return "".join(
        shell.call("fd_attributes_of", f"{name} {start}", *batch)
        for start, batch in listing.prefixed_batches(absolute_paths)
    )


def _acls(text: str) -> Iterator[tuple[str, str]]:
    """Less what the mode tells already, so that a chmod is one change."""
    for block in f"\n{text}".split(f"\n# file: {PREFIX}")[1:]:
        name, *lines = block.split("\n")
        entries = [line for line in lines if line and not line.startswith(_IN_THE_MODE)]
        if not any(line.startswith("mask::") for line in lines):
            entries = [each for each in entries if not each.startswith("group::")]
        if entries:
            yield from_bytes(re.sub(rb"\\([0-3][0-7]{2}|\\)", _unescaped, to_bytes(name))), ",".join(entries)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[1] if escape[1] == b"\\" else bytes([int(escape[1], 8)])


def _capabilities(text: str) -> Iterator[tuple[str, str]]:
    """Nothing marks the end of the name, so each place where it may end is given.

    Before libcap 2.41, `cap_kill=ep` was `= cap_kill+ep`.
    """
    for line in text.split(PREFIX)[1:]:
        for found in _CAPABILITIES.finditer(line):
            yield line[: found.start()], re.sub(r"^([\w,]*)\+", r"\1=", found[1])


def has_lost_capabilities(before: Fields, after: Fields) -> bool:
    now = _granted(after.get("capabilities", ""))
    return any({(name, flag), ("", flag)}.isdisjoint(now) for name, flag in _granted(before["capabilities"]))


def _granted(text: str) -> set[tuple[str, str]]:
    """Each capability with each of its flags. An empty name stands for all of them."""
    clauses = re.findall(r"(?:^| )([\w,]*)[=+]([eip]+)", text)
    return {(name, flag) for names, flags in clauses for name in names.split(",") for flag in flags}


def acl_shuts_out(before: Fields, after: Fields) -> bool:
    """Whether a user or a group that the ACL names could read, run or enter it, and no longer can."""
    if not all(re.fullmatch("[0-7]+", str(each.get("mode"))) for each in (before, after)):
        return False
    was, now = _named_rights(before), _named_rights(after)
    anyone = int(after["mode"], 8) & 0o7
    return any(rights & ~now.get(who, anyone) & 0o5 for who, rights in was.items())


def _named_rights(fields: Fields) -> dict[str, int]:
    mask = int(fields["mode"], 8) >> 3
    entries = re.findall(r"(?:^|,)((?:user|group):[^:,]+):([r-])[w-]([x-])", fields.get("acl", ""))
    return {who: (4 * (read == "r") + (run == "x")) & mask for who, read, run in entries}
