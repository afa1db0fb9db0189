"""The changes between two snapshots of one agent. What either could not see is never a change."""

from collections.abc import Iterator
from dataclasses import field, replace
from functools import cache

from fleetdeploy.diff.editions import brought_forward
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.base import Kind
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.differences import Difference
from fleetdeploy.kinds.fields import KEYED
from fleetdeploy.kinds.file.compare import FileCoverage, line_diff_notes, scope_notes, still_worth_saying
from fleetdeploy.kinds.registry import kind_named, rank
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import ChangeType
from fleetdeploy.model.snapshot import FILES, LISTING, WHOLE_AGENT, AgentState, Gap, Section
from fleetdeploy.results.result import AgentResult

ONLY_EARLIER = "only the earlier snapshot covers it"


@mutable
class Comparison:
    changes: list[Change] = field(default_factory=list)
    unknown: list[Gap] = field(default_factory=list)
    not_covered: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    home: str | None = None
    platform: str | None = None

    def report_to(self, result: AgentResult, redactor: Redactor) -> None:
        """Records are masked already. What a rule says comes from the inventory, and is masked here."""
        mask = cache(redactor.mask)

        def masked(change: Change) -> Change:
            key, reason = (
                change.key if change.record else mask(change.key),
                change.reason and mask(change.reason),
            )
            is_same = (key, reason) == (change.key, change.reason)
            return change if is_same else replace(change, key=key, reason=reason)

        result.changes = [*map(masked, self.changes)]
        result.unknown, result.not_covered, result.compared = self.unknown, self.not_covered, True
        result.notes = list(dict.fromkeys([*result.notes, *map(mask, self.notes)]))
        result.home, result.platform = result.home or self.home, self.platform


def compare(before: AgentState, after: AgentState, side: str = "in the earlier snapshot") -> Comparison:
    result = Comparison(unknown=list(after.unknown), not_covered=list(after.not_covered))
    result.home = after.home or before.home
    result.platform = after.runtime or before.runtime or after.system or before.system
    result.unknown += [
        replace(gap, reason=f"{side}, {gap.reason}") for gap in before.unknown if gap not in after.unknown
    ]
    if before.key_id and after.key_id and before.key_id != after.key_id:
        reason = "the snapshots have different digest keys, so file contents and secrets can't be compared"
        result.unknown.append(Gap(after.name, WHOLE_AGENT, f"{reason}; use one FLEETDEPLOY_DIGEST_KEY"))
        before, after = _without_digests(before), _without_digests(after)
    before = aligned(before, after)
    (before, new_here), (after, new_there) = brought_forward(before, after), brought_forward(after, before)
    result.not_covered += new_here + new_there
    earlier, later = FileCoverage(before), FileCoverage(after)
    for kind, source in sorted(
        before.sections.keys() | after.sections.keys(), key=lambda pair: (rank(pair[0]), pair[1])
    ):
        seen = before.sections.get((kind, source)) or after.sections[kind, source]
        old = _section_or_empty(before, seen, earlier)
        new = _section_or_empty(after, seen, later)
        if (kind, source) in before.not_running:
            old = replace(seen, records={})
        if old and new:
            differences = (
                () if old.records == new.records else kind_named(kind).compare(old, new, before, after)
            )
            result.changes += sorted(
                (_change(after.name, new, each) for each in differences), key=lambda c: c.key
            )
            result.not_covered += [Gap(after.name, kind, note, source) for note in _notes(old, new)]
            for place in old.silent_in(new):
                result.unknown.append(
                    Gap(after.name, kind, f"{place} answered earlier, but not now", source, place)
                )
        elif not _is_explained(after if old else before, seen, later if old else earlier):
            _note_one_sided(result, after, seen, is_gone=old is not None)
    result.not_covered += [
        Gap(after.name, LISTING[0], note, FILES) for note in line_diff_notes(result.changes)
    ]
    result.not_covered = still_worth_saying(result.not_covered, result.changes, before, after)
    for each in _kinds_in(before, after):
        result.changes = each.with_harms(result.changes, before, after)
    return result


def aligned(before: AgentState, after: AgentState) -> AgentState:
    """`before`, with each source that has moved under its new name."""
    for kind in _kinds_in(before, after):
        before = kind.aligned(before, after)
    return before


def _kinds_in(before: AgentState, after: AgentState) -> list[Kind]:
    """To load the others too would double the time of `deps diff`."""
    names = {kind for kind, _ in before.sections | after.sections}
    return list(map(kind_named, sorted(names, key=rank)))


def _section_or_empty(state: AgentState, seen: Section, coverage: FileCoverage) -> Section | None:
    """A source that is found by searching is empty if the search ran and didn't find it."""
    if section := state.sections.get((seen.kind, seen.source)):
        return section
    if state.is_hidden(seen.kind, seen.source) or seen.found_in not in state.sections:
        return None
    if seen.is_unasked and any(gap.hides(seen.kind, seen.source) for gap in state.not_covered):
        return None
    if seen.found_in == LISTING and (not coverage.covers(seen.source) or coverage.is_unreadable(seen.source)):
        return None
    return replace(seen, records={}, absent=True)


def _is_explained(state: AgentState, seen: Section, coverage: FileCoverage) -> bool:
    """Whether the snapshot that lacks a source already says why."""
    if state.is_hidden(seen.kind, seen.source) or (seen.found_in and state.is_hidden(*seen.found_in)):
        return True
    return seen.found_in == LISTING and coverage.is_unreadable(seen.source)


def _note_one_sided(result: Comparison, after: AgentState, seen: Section, *, is_gone: bool) -> None:
    silent = [gap for gap in after.not_covered if gap.hides(seen.kind, seen.source)]
    if seen.only is not None and not seen.records:
        return  # it was asked only for the services that steps name, and has none of them
    if (seen.kind, seen.source) in after.not_running:
        result.unknown.append(
            Gap(after.name, seen.kind, "it answered earlier, but is not running now", seen.source)
        )
    elif seen.is_unasked and ((silent and not seen.runtime) or not seen.records):
        return  # nobody asked for it, and it has been said why it wasn't seen
    elif is_gone and silent:
        result.not_covered.remove(silent[0])
        result.unknown.append(replace(silent[0], reason=f"it answered earlier, but now: {silent[0].reason}"))
    else:
        reason = ONLY_EARLIER if is_gone else "only the later snapshot covers it"
        result.not_covered.append(Gap(after.name, seen.kind, reason, seen.source))


def _notes(old: Section, new: Section) -> Iterator[str]:
    yield from scope_notes(old.scope, new.scope)
    if old.only is not None and new.only is not None:
        if alone := sorted(set(old.only) ^ set(new.only)):
            yield f"only one snapshot watches {', '.join(alone)}"
    elif old.only != new.only:
        yield "one snapshot watches only the units that steps name"


def _change(agent: str, section: Section, found: Difference) -> Change:
    old, new, origins = found.before, found.after, kind_named(section.kind).origins(section, found)
    change: ChangeType = "added" if old is None else "removed" if new is None else "changed"
    told = found.key, section.source, old, new, found.fields, origins
    return Change(agent, section.kind, change, *told, moves=found.moves, parts=found.parts)


def _without_digests(state: AgentState) -> AgentState:
    def stripped(section: Section) -> Section:
        kind = kind_named(section.kind)
        records = {
            key: [kind.without(KEYED, each) for each in lines] for key, lines in section.records.items()
        }
        return replace(section, records=records)

    return replace(state, sections={identity: stripped(each) for identity, each in state.sections.items()})
