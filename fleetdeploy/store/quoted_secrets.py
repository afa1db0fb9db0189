"""Digests of the agent's secrets that a look met elsewhere, as in a cron line.

Once such a secret is rotated, no file tells it any more, and the line may still hold it.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from fleetdeploy.masking import Redactor, Remembered
from fleetdeploy.store.disk import StoreError, write_atomically


@contextlib.contextmanager
def recalling_quoted(state_folder: Path, redactor: Redactor, *, writes: bool) -> Iterator[None]:
    """Around a look. A full disk must not cost the user its result."""
    path, digests = state_folder / "masked" / f"{redactor.key_id}.json", {}
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
        stored = json.loads(path.read_bytes())
        digests = {int(length): frozenset(map(str, each)) for length, each in stored.items()}
    before = Remembered(redactor.key, digests)
    redactor.recall_quoted(before)
    yield
    if writes and (after := before.adding(redactor.quoted)) != before:
        stored = {length: sorted(each) for length, each in after.digests.items()}
        with contextlib.suppress(StoreError):
            write_atomically(path, json.dumps(stored).encode())
