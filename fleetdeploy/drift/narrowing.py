"""What a baseline holds and `watch` no longer names. Nobody looks at it, so it is unknown until accepted."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.diff.compare import ONLY_EARLIER, compare
from fleetdeploy.drift.baselines import Baselines
from fleetdeploy.drift.sight import beyond, dropped_trees, widened
from fleetdeploy.model import paths
from fleetdeploy.model.result import AgentResult
from fleetdeploy.model.snapshot import FILES, AgentState, Gap
from fleetdeploy.text import joined


def unknown(not_covered: list[Gap], baseline: AgentState, now: AgentState) -> list[Gap]:
    """`not_covered` are those of the comparison."""
    gaps = []
    for gap in _dropped(not_covered, baseline, now):
        command = f"fleetdeploy accept {shell.quote(_name(gap))} --reason WHY"
        what = f"{gap.key}: " if gap.key else ""
        reason = f"{what}the baseline has it, and nothing watches it now; if that is meant, run `{command}`"
        gaps.append(replace(gap, reason=reason))
    return gaps


def accept(
    baselines: Baselines, agent: str, names: Collection[str], taken: AgentResult | None
) -> AgentResult | None:
    """Drops these from the baseline, and adds that to what was `taken`. A glob never does it."""
    baseline, look = baselines.get(agent), baselines.last_look(agent)
    if not (baseline and look):
        return taken
    state, now = baseline.state, look.state
    shown = {(gap.kind, gap.source, gap.key) for gap in look.findings.unknown}
    gaps = [
        gap
        for gap in _dropped(compare(widened(state, now), now).not_covered, state, now)
        if _name(gap) in names and (gap.kind, gap.source, gap.key) in shown
    ]
    if not gaps:
        return taken
    for gap in gaps:
        _forget(state, gap, now)
    baselines.put(baseline)
    taken = taken or AgentResult(agent, now.home, compared=True)
    taken.notes.append(
        f"no longer watched, so dropped from the baseline: {joined(list(map(_name, gaps)), 5)}"
    )
    return taken


def _name(gap: Gap) -> str:
    return str(gap.key or gap.source)


def _dropped(not_covered: list[Gap], baseline: AgentState, now: AgentState) -> Iterator[Gap]:
    for gap in not_covered:
        old = baseline.sections.get((gap.kind, gap.source or ""))
        # A file that was found in a folder goes with that folder, or was put under `ignore` on purpose.
        is_a_source = old and old.records and FILES not in (old.source, *(old.found_in or ()))
        if gap.reason == ONLY_EARLIER and old and is_a_source and old.only is None:
            yield gap
    if (old := baseline.files) and old.scope:
        for root in dropped_trees(old, now.files):
            if (key := paths.key_of(root, old.scope.home)) in old.records and not _is_seen(key, now):
                yield Gap(now.name, "file", "", FILES, key)


def _is_seen(key: str, now: AgentState) -> bool:
    """A plain file that a step names."""
    return bool(now.files and now.files.records.get(key, [{"type": "directory"}])[0]["type"] != "directory")


def _forget(state: AgentState, gap: Gap, now: AgentState) -> None:
    old = state.sections[gap.kind, str(gap.source)]
    if not (gap.key and old.scope):
        del state.sections[old.kind, old.source]
        return
    home = old.scope.home
    root, unseen = paths.path_of(gap.key, home), beyond(old, now.files) if now.files else old.records
    gone = {key for key in unseen if paths.is_within(paths.path_of(key, home), root)}
    records = {key: old.records[key] for key in old.records if key not in gone}
    trees, asked = (
        tuple(each for each in roots if each != root) for roots in (old.scope.trees, old.scope.asked)
    )
    scope = replace(old.scope, trees=trees, asked=asked)
    state.add(replace(old, records=records, scope=scope))
