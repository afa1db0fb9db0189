"""Each agent's baseline and last `drift` in the state folder, and how single changes update a baseline."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.fields import VOLATILE
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.model.file_records import FileRecords
from fleetdeploy.model.snapshot import LISTING, AgentState, Fields, Section
from fleetdeploy.model.stored import decode, encode, named
from fleetdeploy.results.result import AgentResult
from fleetdeploy.store.disk import StoreError, alone
from fleetdeploy.store.documents import BASELINES, LAST_DRIFTS, DocumentFolder, damaged
from fleetdeploy.store.store import Store


@frozen
class BaselineUpdate:
    """One key's records in a baseline, before and after it was updated for a run."""

    kind: str
    source: str
    key: str
    old: list[Fields]
    new: list[Fields]


@mutable
class KnownRuns:
    """The runs that a baseline has accounted for."""

    seen: dict[str, str] = field(default_factory=dict)  # by run: its state when it was last accounted for
    included: list[str] = field(default_factory=list)  # the runs that were in force when the baseline was set
    # By run, for its rollback.
    updates: dict[str, list[BaselineUpdate]] = field(default_factory=dict, metadata=named("advances"))


@mutable
class Baseline:
    state: AgentState
    set_at: str
    set_by: str
    runs: KnownRuns


@frozen
class LastDrift:
    """What the last `drift` saw of an agent."""

    state: AgentState
    findings: AgentResult  # those still open
    # The losses that only a quiet `drift` has found, since an earlier report that someone may be answering.
    unread: frozenset[tuple[str, str, str]] = frozenset()
    outdated: frozenset[tuple[str, str, str]] = frozenset()  # the findings that a run has overtaken since


class Baselines:
    def __init__(self, store: Store, inventory: Path) -> None:
        self._folder, self._objects = store.folder, store.objects
        self._inventory = os.path.relpath(inventory.resolve(), store.folder.resolve())
        self._baselines = DocumentFolder(store.folder / BASELINES)
        self._drifts = DocumentFolder(store.folder / LAST_DRIFTS)

    def __contains__(self, agent: str) -> bool:
        return agent in self._baselines

    def editing(self) -> contextlib.AbstractContextManager[bool]:
        return alone(self._folder / "running" / BASELINES, waits=True)

    def get(self, agent: str) -> Baseline | None:
        with self._reading(self._baselines, agent) as stored:
            if stored is None:
                return None
            return Baseline(
                self._objects.get_agent(agent, stored["state"]),
                stored["set_at"],
                stored["set_by"],
                decode(self._objects.get(stored["credits"]), KnownRuns),
            )

    def put(self, baseline: Baseline) -> None:
        state, runs = self._objects.put_agent(baseline.state), self._objects.put(encode(baseline.runs))
        stored = {"set_at": baseline.set_at, "set_by": baseline.set_by, "state": state, "credits": runs}
        self._baselines.put(baseline.state.name, stored)

    def version(self, agent: str) -> Any:
        """Differs once anyone has written that baseline."""
        return self._baselines.get(agent)

    def last_drift(self, agent: str) -> LastDrift | None:
        with self._reading(self._drifts, agent) as stored:
            if stored is None:
                return None
            return LastDrift(
                self._objects.get_agent(agent, stored["state"]),
                decode(self._objects.get(stored["findings"]), AgentResult),
                frozenset(map(tuple, stored.get("unread", ()))),
                frozenset(map(tuple, stored.get("outdated", ()))),
            )

    def put_last_drift(self, last: LastDrift) -> None:
        state, findings = self._objects.put_agent(last.state), self._objects.put(encode(last.findings))
        stored = {"state": state, "findings": findings, "inventory": self._inventory}
        self._drifts.put(
            last.state.name, {**stored, "unread": sorted(last.unread), "outdated": sorted(last.outdated)}
        )

    def departed(self, agents: Container[str]) -> list[str]:
        """Those that the inventory had and has lost. Another inventory may share the state folder."""
        return [name for name in self._baselines if name not in agents and not self._is_anothers(name)]

    def forget(self, agent: str) -> None:
        self._baselines.remove(agent)
        self._drifts.remove(agent)

    def _is_anothers(self, agent: str) -> bool:
        with contextlib.suppress(StoreError):
            return bool((self._drifts.get(agent) or {}).get("inventory", self._inventory) != self._inventory)
        return False

    @contextlib.contextmanager
    def _reading(self, shelf: DocumentFolder, agent: str) -> Iterator[Any]:
        try:
            yield shelf.get(agent)
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(shelf.path(agent)) from error


def lasting(kind: str, records: Iterable[Fields | None]) -> list[Fields | None]:
    """Less what moves without anyone's editing them."""
    return [fields and kind_named(kind).without(VOLATILE, fields) for fields in records]


def apply_changes(baseline: AgentState, changes: Iterable[Change], now: AgentState) -> list[BaselineUpdate]:
    """Applies each change that starts from what the baseline holds. Returns what that did."""
    by_source = defaultdict(list)
    # Additions go last, when it is plain whether they replace anything.
    for change in sorted(changes, key=lambda each: each.before is None):
        by_source[change.kind, change.source].append(change)
    updates = []
    for identity in (each for each in by_source if each in baseline.sections):
        old, current = baseline.sections[identity], now.sections.get(identity)
        records = dict(old.records)
        kind_named(old.kind).update(records, by_source[identity], current)
        updates += [
            BaselineUpdate(*identity, key, old.records.get(key, []), records.get(key, []))
            for key in {**old.records, **records}
            if old.records.get(key) != records.get(key)
        ]
        baseline.add(replace(current or old, records=records))
    edited = (baseline.sections[each] for each in dict.fromkeys((each.kind, each.source) for each in updates))
    return updates + [
        update for each in edited if each.stands_for_file for update in _follow_keys(baseline, each, now)
    ]


def _follow_keys(baseline: AgentState, section: Section, now: AgentState) -> list[BaselineUpdate]:
    """A file that is told by its keys moves with them, or `restore` would undo what was accepted.

    While only some of its new keys are accepted, no version of it is the baseline's.
    """
    key, files, current = (
        section.origin or "",
        baseline.files,
        now.sections.get((section.kind, section.source)),
    )
    old, seen = baseline.lines_at(*LISTING, key), now.lines_at(*LISTING, key)
    if not (files and old and seen and "digest" in seen[0]):
        return []
    digest = seen[0]["digest"] if current and current.records == section.records else ""
    new: list[Fields] = [{**old[0], "size": seen[0]["size"], "digest": digest}]
    baseline.add(replace(files, records=FileRecords.of(files.records).updated({key: new})))
    return [BaselineUpdate(*LISTING, key, old, new)]


def take_back(baseline: AgentState, updates: Iterable[BaselineUpdate]) -> None:
    """What has been accepted or updated since stays."""
    edited: dict[tuple[str, str], dict[str, list[Fields]]] = {}
    for each in reversed(list(updates)):
        identity = each.kind, each.source
        if identity in baseline.sections:
            if identity not in edited:
                edited[identity] = dict(baseline.sections[identity].records)
            if lasting(each.kind, edited[identity].get(each.key, [])) == lasting(each.kind, each.new):
                edited[identity][each.key] = each.old
    for identity, records in edited.items():
        kept = {key: lines for key, lines in records.items() if lines}
        baseline.add(replace(baseline.sections[identity], records=kept))
