"""The state folder's journal: JSON lines that are only ever appended."""

import contextlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetdeploy.store.disk import append_line, explained
from fleetdeploy.store.documents import FORMAT, timestamp


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def record(self, *events: Mapping[str, Any]) -> None:
        lines = (json.dumps({"format": FORMAT, "timestamp": timestamp(), **event}) for event in events)
        append_line(self._path, "\n".join(lines).encode())

    def events(self, containing: bytes = b"") -> list[dict[str, Any]]:
        """The journal, without any line that a kill cut short. `containing` spares parsing other lines."""
        path, events = self._path, []
        with explained("read", path), path.open("rb") if path.exists() else io.BytesIO() as journal:
            for line in (line for line in journal if containing in line):
                with contextlib.suppress(ValueError, RecursionError):
                    events.append(json.loads(line))
        return [event for event in events if isinstance(event, dict)]
