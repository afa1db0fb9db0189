"""When a path first appeared, and each time that it changed, as far as any look has seen."""

import contextlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from fleetdeploy.diff.compare import compare
from fleetdeploy.diff.files import FileSight
from fleetdeploy.model import paths
from fleetdeploy.model.change import Change
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, KEYED_FIELDS, AgentState, Fields
from fleetdeploy.model.standing import Sighting
from fleetdeploy.store.disk import append_line, explained
from fleetdeploy.store.store import FORMAT, Store, timestamp

_FILE = "history.jsonl"
_TOLD = ("type", "mode", "owner", "group", "size", "digest", "target")


@dataclass(frozen=True)
class _Seen:
    order: tuple[int, int]
    time: str
    by: str
    key_id: str | None
    fields: Fields | None
    was_absent: bool = False


def note(store: Store, earlier: AgentState | None, now: AgentState) -> None:
    """`drift` stores few snapshots, and those are pruned; what it saw change is kept for good."""
    if not (earlier and earlier.key_id == now.key_id) or earlier.files == now.files:
        return
    about = {"format": FORMAT, "timestamp": timestamp(), "follows": store.newest_number(), "agent": now.name}
    lines = [
        json.dumps(
            about
            | {
                "home": now.home,
                "key_id": now.key_id,
                "key": change.key,
                "change": change.change,
                "after": _told(change.after),
            }
        )
        for change in compare(_files_of(earlier), _files_of(now)).changes
    ]
    if lines:
        append_line(store.folder / _FILE, "\n".join(lines).encode())


def sightings(store: Store, pattern: str, agents: Collection[str] | None) -> list[Sighting]:
    """Oldest first, for each agent and path. Raises ValueError for a bad pattern."""
    seen: dict[tuple[str, str], list[_Seen]] = {}

    @cache
    def patterns(home: str) -> PathPatterns:
        return PathPatterns([pattern], home)

    def matches(home: str, key: str, fields: Fields | None) -> bool:
        return patterns(home).matches(
            paths.path_of(key, home), bool(fields and fields.get("type") == "directory")
        )

    patterns("/")
    for number, line in enumerate(_lines(store), 1):
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            if (agents is None or line["agent"] in agents) and matches(
                line["home"], line["key"], line["after"]
            ):
                entry = _Seen(
                    (int(line["follows"]), number),
                    line["timestamp"],
                    "drift",
                    line["key_id"],
                    line["after"],
                    line["change"] == "added",
                )
                seen.setdefault((line["agent"], line["key"]), []).append(entry)
    looks = list(_snapshots(store, agents))
    for _, state in looks:
        for key, (fields, *_) in state.files.records.items() if state.files else ():
            if (state.name, key) not in seen and matches(state.home or "/", key, fields):
                seen[state.name, key] = []
    for look, state in looks:
        sight, records = FileSight(state), state.files.records if state.files else {}
        for (agent, key), entries in seen.items():
            if agent == state.name and (
                key in records or (sight.covers(key) and not sight.is_unreadable(key))
            ):
                entries.append(
                    _Seen(look.order, look.time, look.by, state.key_id, _told(records.get(key, [None])[0]))
                )
    return [each for (agent, key), entries in sorted(seen.items()) for each in _story(agent, key, entries)]


def _story(agent: str, key: str, entries: list[_Seen]) -> Iterator[Sighting]:
    last = None
    for now in sorted(entries, key=lambda each: each.order):
        was, is_ = last.fields if last else None, now.fields
        names = [name for name in _TOLD if last and (last.key_id == now.key_id or name not in KEYED_FIELDS)]
        fields = tuple(name for name in names if was and is_ and was.get(name) != is_.get(name))
        if fields or bool(was) != bool(is_):
            change = Change(
                agent,
                "file",
                "changed" if fields else "added" if is_ else "removed",
                key,
                FILES,
                was,
                is_,
                fields,
            )
            yield Sighting(now.time, now.by, change, was_there_already=last is None and not now.was_absent)
        last = now


def _snapshots(store: Store, agents: Collection[str] | None) -> Iterator[tuple[_Seen, AgentState]]:
    """Equal listings are read once."""
    states: dict[str, AgentState] = {}
    for snapshot, path in store.manifests().items():
        manifest = store.manifest(path)
        for name, entry in manifest["agents"].items():
            if agents is None or name in agents:
                identity = f"{name} {entry['object']}"
                if identity not in states:
                    states[identity] = store.get_agent(name, entry, kind="file")
                look = _Seen(
                    (store.number_of(path), 0), manifest["taken"], manifest["name"] or snapshot, None, None
                )
                yield look, states[identity]


def _lines(store: Store) -> Iterator[dict[str, Any]]:
    path = store.folder / _FILE
    with explained("read", path):
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError):
                yield json.loads(line)


def _files_of(state: AgentState) -> AgentState:
    return replace(
        state, sections={identity: each for identity, each in state.sections.items() if each.kind == "file"}
    )


def _told(fields: Fields | None) -> Fields | None:
    return fields and {name: fields[name] for name in _TOLD if name in fields}
