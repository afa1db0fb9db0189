"""Moves a baseline by single changes, so that all else in it stays as it was accepted."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fleetdeploy.diff.dependencies import with_moved_locks
from fleetdeploy.drift.baselines import Advance
from fleetdeploy.model.change import Change
from fleetdeploy.model.snapshot import AgentState, Fields, Section
from fleetdeploy.store.store import LOST_OBJECT

Records = dict[str, list[Fields]]

_ONLY_IN_CHANGES = ("diff", "moved_past")
# These move without anyone's editing the record, so they are no sign of a stray edit.
_INCIDENTAL = frozenset({"_line", "_variables", "_started", "_last_status", "invocation", "restarts"})


def widened(baseline: AgentState, now: AgentState) -> AgentState:
    """The baseline, as if it had looked at all that `now` did and found nothing more.

    What was out of its sight then shows as added, until someone accepts it, and is never just left out.
    """
    baseline = with_moved_locks(baseline, now)
    lost = [gap for gap in baseline.unknown if LOST_OBJECT in gap.reason]
    sections = dict(baseline.sections)
    for identity, seen in now.sections.items():
        old = sections.get(identity)
        if old is None and not any(gap.hides(*identity) for gap in lost):
            sections[identity] = replace(seen, records={})
        elif old and (old.scope, old.only) != (seen.scope, seen.only):
            sections[identity] = replace(old, records=_in_sight(old, seen), scope=seen.scope, only=seen.only)
    idle = [identity for identity in baseline.not_running if identity not in sections]
    return replace(baseline, sections=sections, unknown=lost, not_running=idle)


def was_out_of_sight(change: Change, baseline: AgentState) -> bool:
    section = baseline.sections.get((change.kind, change.source))
    if change.change != "added" or (change.kind, change.source) in baseline.not_running:
        return False
    if section is None:
        return change.kind != "dependency" or baseline.is_hidden(change.kind, change.source)
    if section.scope:
        return not section.scope.covers(change.key, change.is_folder)
    return section.only is not None and change.key not in section.only


def _in_sight(old: Section, seen: Section) -> Records:
    return {
        key: lines
        for key, lines in old.records.items()
        if (seen.only is None or key in seen.only)
        and (seen.scope is None or seen.scope.covers(key, lines[0].get("type") == "directory"))
    }


def advance(baseline: AgentState, changes: Iterable[Change], now: AgentState) -> list[Advance]:
    """Applies each change that starts from what the baseline holds. Returns what that did."""
    edited: dict[tuple[str, str], Records] = {}
    variables = set()
    for change in changes:
        identity = change.kind, change.source
        if identity in baseline.sections:
            if identity not in edited:
                edited[identity] = dict(baseline.sections[identity].records)
            _apply(change, edited[identity])
            variables |= {(identity, change.record["variable"])} if "variable" in change.record else set()
    for identity, name in variables:
        if identity in now.sections:
            _follow_variable(edited[identity], name, now.sections[identity])
    advances = []
    for identity, records in edited.items():
        old = baseline.sections[identity]
        advances += [
            Advance(*identity, key, old.records.get(key, []), records.get(key, []))
            for key in {**old.records, **records}
            if old.records.get(key) != records.get(key)
        ]
        current = now.sections.get(identity)
        baseline.add(replace(current, records=records) if current else replace(old, records=records))
    return advances


def take_back(baseline: AgentState, advances: Iterable[Advance]) -> None:
    """What has been accepted or credited since stays."""
    edited: dict[tuple[str, str], Records] = {}
    for each in reversed(list(advances)):
        identity = each.kind, each.source
        if identity in baseline.sections:
            if identity not in edited:
                edited[identity] = dict(baseline.sections[identity].records)
            if _lasting(edited[identity].get(each.key, [])) == _lasting(each.new):
                _set(edited[identity], each.key, each.old)
    for identity, records in edited.items():
        baseline.add(replace(baseline.sections[identity], records=records))


def _lasting(lines: list[Fields]) -> list[Fields]:
    return [{name: value for name, value in line.items() if name not in _INCIDENTAL} for line in lines]


def _apply(change: Change, records: Records) -> None:
    before = _as_stored(change, change.before)
    after = _as_stored(change, change.after)
    key, current = next(_counterparts(change, before or after or {}, records), (change.key, None))
    if before and after:
        moved = {name for name in {**before, **after} if before.get(name) != after.get(name)}
        # Someone edited it before this change did, and that edit may be in it still.
        if current is None or any(current.get(name) != before.get(name) for name in moved - _INCIDENTAL):
            return
        kept = {name: value for name, value in current.items() if name not in moved}
        after = kept | {name: value for name, value in after.items() if name in moved}
    if current is not None and (
        before or change.kind != "cron" or current.get("_named") or "variable" in current
    ):
        lines = list(records[key])
        lines.remove(current)
        _set(records, key, lines)
    if after:
        records[change.key] = [*records.get(change.key, []), after]


def _as_stored(change: Change, fields: Fields | None) -> Fields | None:
    added_by_the_diff = (*_ONLY_IN_CHANGES, *(["name"] if change.kind == "cron" else []))
    return fields and {name: value for name, value in fields.items() if name not in added_by_the_diff}


def _counterparts(change: Change, wanted: Fields, records: Records) -> Iterator[tuple[str, Fields]]:
    """The records that may be the changed one, the likeliest first. A job may have been renamed."""
    own = [(change.key, fields) for fields in records.get(change.key, [])]
    if change.kind == "cron":
        everyone = [*own, *((key, fields) for key, lines in records.items() for fields in lines)]
        yield from (each for each in (everyone if change.before else own) if _is_same_job(each[1], wanted))
    if len(own) == 1 and (change.kind != "cron" or change.change != "removed" or own[0][1].get("_named")):
        yield own[0]


def _is_same_job(one: Fields, other: Fields) -> bool:
    names = ("_id",) if "_id" in other else ("_digest", "schedule", "user", "variable")
    return all(one.get(name) == other.get(name) for name in names)


def _follow_variable(records: Records, name: str, now: Section) -> None:
    """A job remembers the variables above it, and would otherwise seem to have moved past this one."""
    jobs = [(key, job) for key, lines in now.records.items() for job in lines if "_variables" in job]

    def followed(key: str, fields: Fields) -> Fields:
        same = [job for _, job in jobs if _is_same_job(job, fields)] or [job for at, job in jobs if at == key]
        if not (same and "_variables" in fields):
            return fields
        others = {each: value for each, value in fields["_variables"].items() if each != name}
        own = {each: value for each, value in same[0]["_variables"].items() if each == name}
        return {**fields, "_variables": others | own}

    for key, lines in records.items():
        records[key] = [followed(key, fields) for fields in lines]


def _set(records: Records, key: str, lines: list[Fields]) -> None:
    if lines:
        records[key] = lines
    else:
        records.pop(key, None)
