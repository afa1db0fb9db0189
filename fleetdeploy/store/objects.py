"""JSON objects, each named by its hash, and agents' states made of them."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from fleetdeploy.model import stored
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.store import codec
from fleetdeploy.store.disk import SharedLock, write_atomically

_RECENT_OBJECTS = 16


class Objects:
    def __init__(self, folder: Path, users: SharedLock) -> None:
        self._folder, self._users = folder, users
        # Two snapshots of an agent mostly share their sections.
        self._recent = lru_cache(maxsize=_RECENT_OBJECTS)(self.get)

    def put(self, content: object) -> str:
        return self._put(stored.compact(content).encode())

    def _put(self, data: bytes, *, is_a_part: bool = False) -> str:
        """The folder is synced once, for the object that names the parts."""
        address = hashlib.sha256(data).hexdigest()
        self._users.join()
        # Reading it back means that a damaged copy is mended, and not built upon.
        if self._bytes(address) != data:
            packed = gzip.compress(data, compresslevel=1, mtime=0)
            write_atomically(self.path(address), packed, syncs_folder=not is_a_part)
        return address

    def get(self, address: str) -> dict[str, Any]:
        """Raises ValueError if it is missing or damaged."""
        data = self._bytes(address) if re.fullmatch("[0-9a-f]{64}", address) else None
        if data is None or hashlib.sha256(data).hexdigest() != address:
            raise ValueError(f"the stored object {self.path(address)} is missing or damaged")
        content: dict[str, Any] = json.loads(data)
        return content

    def _bytes(self, address: str) -> bytes | None:
        try:
            return gzip.decompress(self.path(address).read_bytes())
        except (OSError, EOFError, zlib.error):
            return None

    def path(self, address: str) -> Path:
        return self._folder / f"{address}.json.gz"

    def put_agent(self, state: AgentState) -> dict[str, Any]:
        """Stores the agent's sections, and returns its entry for a manifest."""
        content = codec.encode_agent(
            state, lambda part: self._put(stored.compact_plain(part), is_a_part=True)
        )
        # Without its clock, an unchanged agent is the same object each time.
        clock = content.pop("clock")
        return {"object": self.put(content)} | ({"clock": clock} if clock else {})

    def get_agent(self, name: str, entry: dict[str, Any], kind: str | None = None) -> AgentState:
        """With a `kind`, only those sections are read."""
        try:
            content = self.get(entry["object"])
        except ValueError as error:
            return AgentState(name, unknown=[Gap(name, WHOLE_AGENT, str(error), cause="damaged")])
        sections = [each for each in content["sections"] if kind in (None, each["kind"])]
        return codec.decode_agent(
            name, content | {"sections": sections, "clock": entry.get("clock")}, self._recent
        )


class StoredAgents(Mapping[str, AgentState]):
    """Each is read when it is asked for, so that a diff holds one at a time."""

    def __init__(self, objects: Objects, entries: dict[str, Any]) -> None:
        self._objects, self._entries = objects, entries

    def __getitem__(self, name: str) -> AgentState:
        return self._objects.get_agent(name, self._entries[name])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def is_entry(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("object"), str)
