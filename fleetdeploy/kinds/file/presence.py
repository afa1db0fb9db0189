"""Records that say only that something is there: of `watch.presence`, and of what a walk doesn't enter."""

from collections.abc import Iterable, Sequence
from dataclasses import field

from fleetdeploy import shell
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.file import databases, expanding, listing
from fleetdeploy.kinds.file.listing import PREFIX, Entry
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.globs import Presence
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

FUNCTIONS = expanding.FUNCTIONS + shell.source("kinds/file/presence.sh")
NO_COPY = "only its presence is watched, so it has no copy"

_KEPT = ("type", "leads_to", "mode", "owner", "group", "uid", "gid")
_LONGEST_EMPTY = 1  # `echo >` leaves a line end
_HEADER = regex(rb"\n?==> (.*) <==\n")


@mutable
class Asides:
    """By each path below the folder that was listed."""

    records: dict[str, Fields] = field(default_factory=dict)
    linked: dict[str, str] = field(default_factory=dict)  # the links to folders, with their real paths
    shut: list[str] = field(default_factory=list)  # absolute


def call(patterns: Iterable[str]) -> str:
    calls = expanding.expand_calls(
        "fd_gather", (each.rstrip("/") for each in patterns if not each.startswith("!"))
    )
    return shell.call("fd_frame", "presence", "fd_presence", calls) if calls else ""


def parse(frame: Frame, patterns: Sequence[str], home: str) -> tuple[dict[str, Fields], dict[str, str]]:
    """The records, and what can't be read, by absolute path."""
    wanted = Presence(patterns, home)
    try:
        found = parted(frame.output)[1]
        failures = [reason for _, reason in listing.failures_in(frame, ())]
    except ValueError:
        found, failures = Asides(), ["`stat` printed something that we can't read"]
    records = {
        f"/{path}": fields
        for path, fields in found.records.items()
        if wanted.hits(f"/{path}", "directory" in (fields["type"], fields.get("leads_to")))
        and ".fleetdeploy" not in path.split("/")
    }
    shut = (path for path in found.shut if not wanted.takes_out(path or "/", True))
    unreadable = {path or "/": expanding.SHUT for path in shut if expanding.may_lead_to(wanted, path, home)}
    for pattern in (each for each in patterns if failures and not each.startswith("!")):
        while not (start := expanding.plain_path(pattern or "/")):
            pattern = pattern.rpartition("/")[0]
        unreadable |= {} if start in records and start in patterns else {start: failures[0]}
    return records, unreadable


def parted(output: bytes) -> tuple[bytes, Asides]:
    """A walk's own records, and what stood between them. Raises ValueError."""
    parts, found = output.split(b"\0"), Asides()
    entries: dict[str, dict[str, Entry]] = {"stat": {}, "followed": {}}
    folders, heads = {}, dict[str, bytes]()
    for what, _, text in (from_bytes(part).partition(" ") for part in parts[1::2]):
        if what in entries:
            entries[what].update(listing.entries_in(text))
        elif what == "linked":
            link, _, real = text.removeprefix(PREFIX).partition("//\n")
            found.linked[link] = real
        elif what == "heads":
            pieces = _HEADER.split(bytes.fromhex(text))
            heads.update(zip(map(from_bytes, pieces[1::2]), pieces[2::2], strict=True))
        elif what == "shut":
            found.shut.append(text)
        elif what in ("empty", "filled"):
            folders[text.removeprefix(PREFIX)] = what
    for path, entry in entries["stat"].items():
        behind = entries["followed"].get(path) if entry.type == "symlink" else entry
        if behind is None or behind.type == "symlink":
            found.records[path] = {"type": "symlink", "leads_to": "nothing", PRESENCE: "unknown"}
            continue
        fields = {name: getattr(behind, name) for name in (*_KEPT[2:], "size", "type")}
        fields |= {"type": "symlink", "leads_to": behind.type} if entry.type == "symlink" else {}
        record = found.records[path] = reduced(fields, folders.get(path, "unknown"))
        if (head := heads.get(PREFIX + path)) is not None and record[PRESENCE] == "filled":
            found.records[path] = {**record, **databases.told_by(head, behind.size)}
    return b"".join(parts[0::2]), found


def reduced(fields: Fields, of_a_folder: str = "unknown") -> Fields:
    """A full record, as its presence alone."""
    kind = fields.get("leads_to", fields["type"])
    holds = "empty" if kind == "file" and fields.get("size", 0) <= _LONGEST_EMPTY else "filled"
    kept = {name: fields[name] for name in _KEPT if name in fields}
    return {**kept, PRESENCE: of_a_folder if kind == "directory" else holds}
