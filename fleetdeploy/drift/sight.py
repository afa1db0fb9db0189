"""A baseline and today's look may not cover the same things, as `watch` changes and sources fail."""

from dataclasses import replace

from fleetdeploy.diff.compare import ONLY_EARLIER
from fleetdeploy.diff.dependencies import with_moved_locks
from fleetdeploy.diff.files import FileSight
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import AgentState, Fields, Gap, Section
from fleetdeploy.report.drift import NOT_WATCHED_NOW
from fleetdeploy.store.objects import LOST_OBJECT
from fleetdeploy.text import joined


def watches(section: Section, key: str, fields: Fields) -> bool:
    return (section.only is None or key in section.only) and (
        section.scope is None or section.scope.covers(key, fields.get("type") == "directory")
    )


def watched_then(baseline: AgentState, seen: Section, key: str, fields: Fields) -> bool:
    """Whether the baseline would hold this record of today's look, had it been there."""
    if old := baseline.sections.get((seen.kind, seen.source)):
        return watches(old, key, fields)
    if seen.found_in in baseline.sections and not baseline.is_hidden(seen.kind, seen.source):
        return watches(baseline.sections[seen.found_in], seen.source, {})
    return (seen.kind, seen.source) in baseline.not_running


def widened(baseline: AgentState, now: AgentState) -> AgentState:
    """The baseline, as if it had looked at just what `now` did and found nothing more.

    What was out of its sight then shows as added, until someone accepts it, and is never just left out.
    """
    baseline = with_moved_locks(baseline, now)
    lost = [gap for gap in baseline.unknown if LOST_OBJECT in gap.reason]
    sections = dict(baseline.sections)
    for identity, seen in now.sections.items():
        if old := sections.get(identity):
            unseen = beyond(old, seen)
            sections[identity] = replace(
                old,
                records={key: old.records[key] for key in old.records if key not in unseen}
                if unseen
                else old.records,
                scope=seen.scope,
                only=seen.only,
                places=dict.fromkeys(old.places, True),
                lacks_code=old.lacks_code and seen.lacks_code,
            )
        elif not any(gap.hides(*identity) for gap in lost):
            sections[identity] = replace(seen, records={})
    idle = [identity for identity in baseline.not_running if identity not in sections]
    return replace(baseline, sections=sections, unknown=lost, not_running=idle)


def to_keep(original: AgentState, advanced: AgentState, now: AgentState) -> AgentState:
    """Once widened and advanced, a baseline forgets neither what is unwatched nor what is newly so."""
    sections = dict(advanced.sections)
    for identity in sections.keys() & now.sections.keys():
        section, old, seen = sections[identity], original.sections.get(identity), now.sections[identity]
        added = (key for key in seen.records if key not in section.records)
        if not all(watched_then(original, seen, key, seen.records[key][0]) for key in added):
            section = replace(section, scope=old.scope if old else None)
            section = replace(section, only=old.only if old else tuple(section.records))
        if old and (unseen := beyond(old, seen)):
            section = replace(section, records={**unseen, **section.records})
        if old and section.scope and (dropped := dropped_trees(old, section)):
            section = replace(section, scope=replace(section.scope, asked=(*section.scope.asked, *dropped)))
        sections[identity] = section
    return replace(advanced, sections=sections)


def with_unwatched(not_covered: list[Gap], baseline: AgentState, now: AgentState) -> list[Gap]:
    """A comparison's gaps, and what the baseline has that is no longer asked for. It stays there."""
    sources = [
        replace(gap, reason=f"the baseline has it, {NOT_WATCHED_NOW}") if gap.reason == ONLY_EARLIER else gap
        for gap in not_covered
    ]
    return sources + [
        Gap(
            now.name, old.kind, f"the baseline has {joined(sorted(unseen), 3)}, {NOT_WATCHED_NOW}", old.source
        )
        for identity, old in baseline.sections.items()
        if identity in now.sections and (unseen := beyond(old, now.sections[identity]))
    ]


def with_unseen(now: AgentState, earlier: AgentState) -> AgentState:
    """For a new baseline. What can't be seen today stays as it was accepted, so its loss will still show."""
    sections, sight = dict(now.sections), FileSight(now)
    for identity, old in earlier.sections.items():
        is_hidden = now.is_hidden(*identity) or (old.found_in and now.is_hidden(*old.found_in))
        if identity not in sections and (is_hidden or (old.origin and sight.is_unreadable(old.origin))):
            sections[identity] = old
    if now.files and earlier.files and now.unknown:
        records = dict(now.files.records)
        for key in filter(sight.is_unreadable, earlier.files.records):
            was = earlier.files.records[key][0]
            seen = records.get(key, [was])[0]
            records[key] = [{**was, **seen} if was["type"] == seen["type"] else seen]
        sections[now.files.kind, now.files.source] = replace(now.files, records=records)
    return replace(now, sections=sections)


def dropped_trees(old: Section, seen: Section | None) -> list[str]:
    """The files and folders that `watch.files` named for `old`, and that `seen` doesn't walk."""
    trees = (*seen.scope.trees, *seen.scope.asked) if seen and seen.scope else ()
    roots = old.scope.asked if old.scope else ()
    return [root for root in roots if not any(paths.is_within(root, tree) for tree in trees)]


def beyond(old: Section, seen: Section) -> dict[str, list[Fields]]:
    """The records of which `seen` can say nothing, as it doesn't watch them."""
    return {
        key: old.records[key]
        for key in old.records
        if key not in seen.records and not watches(seen, key, old.records[key][0])
    }
