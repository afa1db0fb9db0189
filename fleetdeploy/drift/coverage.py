"""A baseline and today's snapshot may not cover the same things, as `watch` changes and sources fail.

What is newly watched shows as added. What `watch` no longer names stays in the baseline, and is unknown until
someone accepts that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.diff.compare import aligned
from fleetdeploy.kinds.file.compare import FileCoverage
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, AgentState, Fields, FileScope, Gap, Section
from fleetdeploy.results.result import AgentResult
from fleetdeploy.text import joined


def watched_then(baseline: AgentState, seen: Section, key: str, fields: Fields) -> bool:
    """Whether the baseline would hold this record of today's snapshot, had it been there."""
    if old := baseline.sections.get((seen.kind, seen.source)):
        return old.watches(key, fields)
    if seen.found_in in baseline.sections and not baseline.is_hidden(seen.kind, seen.source):
        return baseline.sections[seen.found_in].watches(seen.source, {})
    return (seen.kind, seen.source) in baseline.not_running


def widened(baseline: AgentState, now: AgentState) -> AgentState:
    """The baseline, as if it had looked at just what `now` did and found nothing more.

    What it did not cover then shows as added, until someone accepts it, and is never just left out.
    """
    baseline = aligned(baseline, now)
    lost = [gap for gap in baseline.unknown if gap.cause == "damaged"]
    sections = dict(baseline.sections)
    for identity, seen in now.sections.items():
        if old := sections.get(identity):
            records = old.records
            if unseen := beyond(old, seen):
                records = {key: records[key] for key in records if key not in unseen}
            sections[identity] = replace(
                old,
                records=records,
                scope=seen.scope,
                only=seen.only,
                places=dict.fromkeys(old.places, True),
                lacks_code=old.lacks_code and seen.lacks_code,
            )
        elif not any(gap.hides(*identity) for gap in lost):
            sections[identity] = replace(seen, records={})
    idle = [identity for identity in baseline.not_running if identity not in sections]
    return replace(baseline, sections=sections, unknown=lost, not_running=idle)


def to_keep(original: AgentState, updated: AgentState, now: AgentState) -> AgentState:
    """Once widened and updated, a baseline forgets neither what is unwatched nor what is newly so."""
    sections = dict(updated.sections)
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
    return replace(updated, sections=sections)


def with_unseen(now: AgentState, earlier: AgentState) -> AgentState:
    """For a new baseline. What can't be seen today stays as it was accepted, so its loss will still show."""
    sections, coverage = dict(now.sections), FileCoverage(now)
    for identity, old in earlier.sections.items():
        is_hidden = now.is_hidden(*identity) or (old.found_in and now.is_hidden(*old.found_in))
        if identity not in sections and (is_hidden or (old.origin and coverage.is_unreadable(old.origin))):
            sections[identity] = old
    if now.files and earlier.files and now.unknown:
        records = dict(now.files.records)
        for key in filter(coverage.is_unreadable, earlier.files.records):
            was = earlier.files.records[key][0]
            seen = records.get(key, [was])[0]
            records[key] = [{**was, **seen} if was["type"] == seen["type"] else seen]
        sections[now.files.kind, now.files.source] = replace(now.files, records=records)
    return replace(now, sections=sections)


def dropped_trees(old: Section, seen: Section | None) -> list[str]:
    """The files and folders that `watch` named for `old`, also by a glob, and that `seen` doesn't look at."""
    was, now = old.scope, seen.scope if seen else None
    if not was:
        return []
    roots = list(was.asked)
    retired = [
        each for each in (*was.globs, *was.spared) if not (now and each in (*now.globs, *now.presence))
    ]
    if patterns := [each for each in retired if not each.startswith("!")]:
        named = PathPatterns(patterns, was.home)
        roots += (path for key in old.records if named.hits(path := paths.path_of(key, was.home), True))

    def is_kept(root: str, now: FileScope) -> bool:
        is_walked = any(paths.is_within(root, tree) for tree in (*now.trees, *now.asked))
        return is_walked or now.is_matched(root) or now.notices(paths.key_of(root, now.home), True)

    return [root for root in dict.fromkeys(roots) if not (now and is_kept(root, now))]


def beyond(old: Section, seen: Section) -> dict[str, list[Fields]]:
    """The records of which `seen` can say nothing, as it doesn't watch them."""
    missing = (key for key in old.records if key not in seen.records)
    return {key: old.records[key] for key in missing if not seen.watches(key, old.records[key][0])}


def without_unwatched(
    baseline: AgentState, now: AgentState, name: str | None = None, not_covered: Sequence[Gap] = ()
) -> AgentState:
    """Less the records of which `now` can say nothing: all, or those at or below `name`.

    With a comparison's `not_covered`, whole sources go too.
    """

    def is_meant(key: str) -> bool:
        return name is None or paths.is_within(key, name)

    sections = dict(baseline.sections)
    for identity in sections.keys() & now.sections.keys():
        old = sections[identity]
        if gone := set(filter(is_meant, beyond(old, now.sections[identity]))):
            sections[identity] = replace(
                old, records={k: old.records[k] for k in old.records if k not in gone}
            )
    for gap in not_covered:
        if _is_only_in_baseline(gap, baseline, now) and is_meant(str(gap.source)):
            sections.pop((gap.kind, str(gap.source)), None)
    return replace(baseline, sections=sections)


def explain(result: AgentResult, baseline: AgentState, now: AgentState) -> None:
    """Adds to the comparison of `widened` with `now` where their coverage differs."""
    for gap in unwatched(result.not_covered, baseline, now):
        command = f"fleetdeploy accept {shell.quote(name_of(gap))} --reason WHY"
        what = f"{gap.key}: " if gap.key else ""
        reason = f"{what}the baseline has it, and nothing watches it now; if that is meant, run `{command}`"
        result.unknown.append(replace(gap, reason=reason))
    result.not_covered = [
        replace(gap, reason="the baseline has it, not watched now", cause="unwatched")
        if _is_only_in_baseline(gap, baseline, now)
        else gap
        for gap in result.not_covered
    ]
    for identity, old in baseline.sections.items():
        if identity in now.sections and (unseen := beyond(old, now.sections[identity])):
            reason = f"the baseline has {joined(sorted(unseen), 3)}, not watched now"
            result.not_covered.append(Gap(now.name, old.kind, reason, old.source, cause="unwatched"))
    newly = []
    for index, change in enumerate(result.changes):
        seen = now.sections.get((change.kind, change.source))
        if change.change != "added" or change.status == "expected" or seen is None:
            continue
        if not watched_then(baseline, seen, change.key, change.record):
            result.changes[index] = replace(change, reason="it was not watched when the baseline was set")
            newly.append(change.key)
    if newly:
        result.notes.append(f"newly watched, so added whether old or new: {joined(newly, 5)}")


def _is_only_in_baseline(gap: Gap, baseline: AgentState, now: AgentState) -> bool:
    """Whether the comparison made this gap, for a source that today's snapshot says nothing of."""
    identity = gap.kind, gap.source
    return identity in baseline.sections and identity not in now.sections and gap not in now.not_covered


def name_of(gap: Gap) -> str:
    """What `accept` is given for something that is `unwatched`."""
    return str(gap.key or gap.source)


def unwatched(not_covered: list[Gap], baseline: AgentState, now: AgentState) -> Iterator[Gap]:
    """The sources and trees that `watch` no longer names. `not_covered` are those of the comparison."""
    for gap in not_covered:
        old = baseline.sections.get((gap.kind, gap.source or ""))
        # A file that was found in a folder goes with that folder, or was put under `ignore` on purpose.
        is_a_source = old and old.records and FILES not in (old.source, *(old.found_in or ()))
        is_a_source = is_a_source and old and not old.is_unasked
        if old and is_a_source and old.only is None and _is_only_in_baseline(gap, baseline, now):
            yield gap
    if (old := baseline.files) and old.scope:
        for root in dropped_trees(old, now.files):
            if (key := paths.key_of(root, old.scope.home)) in old.records and not _is_seen(key, now):
                yield Gap(now.name, "file", "", FILES, key)


def _is_seen(key: str, now: AgentState) -> bool:
    """A plain file that a step names."""
    return bool(now.files and now.files.records.get(key, [{"type": "directory"}])[0]["type"] != "directory")


def forget(state: AgentState, gap: Gap, now: AgentState) -> None:
    """Drops from a baseline something that is `unwatched`."""
    old = state.sections[gap.kind, str(gap.source)]
    if not (gap.key and old.scope):
        del state.sections[old.kind, old.source]
        return
    home = old.scope.home
    root, unseen = paths.path_of(gap.key, home), beyond(old, now.files) if now.files else old.records
    gone = {key for key in unseen if paths.is_within(paths.path_of(key, home), root)}
    records = {key: old.records[key] for key in old.records if key not in gone}
    trees = tuple(each for each in old.scope.trees if each != root)
    scope = replace(old.scope, trees=trees, asked=tuple(each for each in old.scope.asked if each != root))
    state.add(replace(old, records=records, scope=scope))
