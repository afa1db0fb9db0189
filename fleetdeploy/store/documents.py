"""The state folder's JSON files, each of which names its format."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fleetdeploy.errors import Problem
from fleetdeploy.store.disk import StoreError, explained

FORMAT = 1


def read_document(path: Path) -> dict[str, Any] | None:
    """None if there is no such file."""
    with explained("read", path):
        try:
            document = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError) as error:
            raise damaged(path) from error
    if not (isinstance(document, dict) and isinstance(document.get("format"), int)):
        raise damaged(path)
    if document["format"] != FORMAT:
        raise too_new(path)
    return document


def damaged(path: Path, hint: str = "delete it; the others don't need it") -> StoreError:
    return StoreError(Problem("this file is damaged", str(path), hint))


def too_new(path: Path) -> StoreError:
    what = "it has a format that this version can't read, so it was left as it is"
    return StoreError(Problem(what, str(path), "upgrade fleetdeploy, or use another --state-dir"))


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
