"""Prunes old snapshots, and then the objects that nothing names."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from fleetdeploy.store.disk import StoreError, explained, locked
from fleetdeploy.store.shelf import BASELINES, LAST_LOOKS, Shelf
from fleetdeploy.store.store import Store

_SECONDS_BETWEEN_SWEEPS = 86400
_ADDRESS = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Pruned:
    snapshots: int = 0
    objects: int = 0


def prune(store: Store, keep: int, days: float) -> Pruned:
    """Keeps the newest `keep`, those younger than `days`, those with a name, and an unfinished run's."""
    stamp, manifests = store.folder / "running" / "swept", store.manifests()
    with explained("prune", store.folder):
        is_due = not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _SECONDS_BETWEEN_SWEEPS
    oldest = (datetime.now(UTC) - timedelta(days=days)).strftime("%Y%m%dT%H%M%SZ")
    old = [each for each in list(manifests)[:-keep] if each[: len(oldest)] <= oldest]
    if not (old or is_due):
        return Pruned()
    # Another command may have stored objects that it has yet to name.
    with store.writers.if_alone() as is_alone, locked(store.folder), explained("prune", store.folder):
        if not is_alone:
            return Pruned()
        ends = _last_lines(store)
        unfinished = tuple(run for run, line in ends.items() if _is_unfinished(line))
        gone = [
            each
            for each in old
            if not (each.startswith(unfinished) or store.manifest(manifests[each]).get("name"))
        ]
        for snapshot in gone:
            manifests[snapshot].unlink(missing_ok=True)
        swept = _sweep(store, ends, oldest) if gone or is_due else 0
        stamp.touch()
    return Pruned(len(gone), swept)


def _last_lines(store: Store) -> dict[str, dict[str, Any]]:
    lines = (line for line in store.events(b'"run-') if line.get("event") in ("run-started", "run-ended"))
    return {str(line.get("run")): line for line in lines}


def _is_unfinished(line: dict[str, Any]) -> bool:
    can_be_resumed = line.get("command") in ("phase", "resume")
    return can_be_resumed and (line["event"] == "run-started" or bool(line.get("unfinished")))


def _sweep(store: Store, ends: dict[str, dict[str, Any]], oldest: str) -> int:
    manifests = store.manifests()
    try:
        needed = {address for document in _documents(store) for address in _addresses(document)}
    except StoreError:
        return 0  # what a damaged file names may be all that can be saved
    runs = {snapshot.rpartition("-")[0] for snapshot in manifests}
    needed |= {str(line.get("report")) for run, line in ends.items() if run in runs or run > oldest}
    objects = [*store.folder.glob("objects/*.json.gz"), *store.folder.glob("objects/.writing-*")]
    unneeded = [path for path in objects if path.name.partition(".")[0] not in needed]
    for path in unneeded:
        path.unlink(missing_ok=True)
    return len(unneeded)


def _documents(store: Store) -> Iterator[Any]:
    yield from map(store.manifest, store.manifests().values())
    for shelf in (Shelf(store, BASELINES), Shelf(store, LAST_LOOKS)):
        yield from map(shelf.get, shelf)


def _addresses(document: Any) -> Iterator[str]:
    if isinstance(document, str) and _ADDRESS.fullmatch(document):
        yield document
    elif isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            yield from _addresses(part)
