"""A folder of JSON documents in the state folder, one for each name."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from fleetdeploy.store.disk import explained, write_atomically
from fleetdeploy.store.documents import FORMAT, read_document
from fleetdeploy.store.store import Store

BASELINES = "baseline"
LAST_LOOKS = "drift"
OUTBOX = "outbox"


class Shelf:
    def __init__(self, store: Store, name: str) -> None:
        self._folder = store.folder / name

    def path(self, name: str) -> Path:
        return self._folder / f"{quote(name, safe='')}.json"

    def __iter__(self) -> Iterator[str]:
        with explained("read", self._folder):
            return iter(sorted(unquote(path.stem) for path in self._folder.glob("*.json")))

    def __contains__(self, name: str) -> bool:
        return self.path(name).exists()

    def get(self, name: str) -> dict[str, Any] | None:
        return read_document(self.path(name))

    def put(self, name: str, document: dict[str, Any]) -> None:
        # Indented, as the folder may be kept in git.
        write_atomically(
            self.path(name), json.dumps({"format": FORMAT, **document}, indent=1).encode() + b"\n"
        )

    def remove(self, name: str) -> None:
        with explained("write", self._folder):
            self.path(name).unlink(missing_ok=True)
