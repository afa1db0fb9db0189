"""Owners' names. A walk gives only numbers, so one entry is listed by name for each."""

import contextlib
from collections.abc import Iterable

from fleetdeploy import shell
from fleetdeploy.kinds.file import listing
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.file.stamping import mode_of
from fleetdeploy.kinds.scan import Stamps
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.remote.frames import Frames

_IN_STAMPS = "owners"
MOST_EXAMPLES = 200


class Owners:
    """The entries that served last time are asked for at once, which mostly saves a round trip."""

    def __init__(self, stamps: Stamps) -> None:
        self._stamps = stamps
        self.users: dict[str, str] = {}
        self.groups: dict[str, str] = {}
        self.examples: dict[str, str] = {}  # an absolute path for each `UID:GID`

    def call(self) -> str:
        examples = [listing.PREFIX + path[1:] for path in self._stamps.recall(_IN_STAMPS) or ()]
        return f"fd_frame owners fd_from_root stat $fd_stat {shell.words(examples)}\n" if examples else ""

    def read(self, frames: Frames) -> None:
        with contextlib.suppress(ValueError):
            for _, entry in listing.entries_in(frames["owners"].text):
                self.learn(entry)

    def keep(self, named: Iterable[Fields]) -> None:
        """The `named` entries are listed with their owners' names anyway."""
        told = {f"{each['uid']}:{each['gid']}" for each in named if "uid" in each}
        examples = sorted(path for ids, path in self.examples.items() if ids not in told)
        self._stamps.note(_IN_STAMPS, examples[:MOST_EXAMPLES])

    def learn(self, entry: Entry) -> None:
        self.users[str(entry.uid)], self.groups[str(entry.gid)] = entry.owner, entry.group

    def names(self, ids: str) -> str | None:
        """`OWNER:GROUP` for `UID:GID`, if both are known."""
        uid, gid = ids.split(":")
        return f"{self.users[uid]}:{self.groups[gid]}" if uid in self.users and gid in self.groups else None

    def know(self, mode_and_ids: str) -> bool:
        return self.names(mode_and_ids.partition(":")[2]) is not None

    def row(self, mode_and_ids: str) -> str:
        raw_mode, uid, gid = mode_and_ids.split(":")
        mode = mode_of(raw_mode)
        names = f"{self.users.get(uid, uid)}:{self.groups.get(gid, gid)}"
        return f"{listing.type_of(mode)}:{mode & 0o7777:04o}:{names}:{uid}:{gid}"
