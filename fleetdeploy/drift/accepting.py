"""Takes changes into a baseline, exactly as the last `drift` showed them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from fleetdeploy.diff.compare import compare
from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift import coverage
from fleetdeploy.drift.baselines import Baseline, Baselines, LastDrift, apply_changes
from fleetdeploy.drift.causes import causes_of
from fleetdeploy.drift.novelty import as_shown
from fleetdeploy.kinds.change import Change, without_losses
from fleetdeploy.kinds.registry import KINDS, kind_named
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.results.result import AgentResult
from fleetdeploy.text import counted, joined


def unread_note(baselines: Baselines, agent: str) -> str | None:
    last = baselines.last_drift(agent)
    keys = [each.key for each in last.findings.changes if _is_unread(each, last)] if last else []
    if not keys:
        return None
    return f"a quiet `drift` has since found a loss ({joined(keys, 5)}); see it with `fleetdeploy drift`"


def _is_unread(change: Change, last: LastDrift) -> bool:
    return change.is_loss and change.identity in last.unread


def accept(
    baselines: Baselines, agent: str, wanted: list[Rule], reason: str, *, takes_losses: bool = True
) -> AgentResult | None:
    """Also what follows from a file: its new folders, and the keys, jobs and packages read from it."""
    baseline, last = baselines.get(agent), baselines.last_drift(agent)
    if not (baseline and last and baseline.state.key_id == last.state.key_id):
        return None
    state = coverage.widened(baseline.state, last.state)
    offered = last.findings.changes if takes_losses else without_losses(last.findings.changes)
    shown = {
        as_shown(change)
        for change in offered
        if not (_is_unread(change, last) or change.identity in last.outdated)
    }
    states = state, last.state
    by_kind = tuple(
        _for_kind(rule, kind, states) for rule in wanted for kind in KINDS if rule.kind in (None, kind)
    )
    judged = judge(state, last.state, Declared(expect=by_kind)).changes
    taken = [each for each in judged if each.is_declared and as_shown(each) in shown]
    if not taken:
        return None
    # A link that dangles is itself unchanged, so it is the going of its target that is accepted.
    dangling = [each for each in taken if each.harm == "left dangling"]
    targets = [each for each in causes_of(dangling, judged, state) if each.change == "removed"]
    still = _take(baselines, baseline, last, [*taken, *targets])
    lost = [change.key for change in still if change.is_loss]
    among = f"; lost among them: {joined(lost, 5)}" if lost else ""
    return AgentResult(
        agent,
        last.state.home,
        compared=True,
        changes=[replace(change, reason=reason) for change in taken],
        notes=[f"still open: {counted(len(still), 'other change')}{among}"] if still else [],
    )


def _take(baselines: Baselines, baseline: Baseline, last: LastDrift, taken: list[Change]) -> list[Change]:
    """Returns the changes that are still open, less those that a `restore` or a run has overtaken."""
    state = coverage.widened(baseline.state, last.state)
    apply_changes(state, taken, last.state)
    baseline.state = coverage.to_keep(baseline.state, state, last.state)
    baselines.put(baseline)
    gone = {as_shown(change) for change in taken}
    still = [change for change in last.findings.changes if as_shown(change) not in gone]
    baselines.put_last_drift(replace(last, findings=replace(last.findings, changes=still)))
    return [change for change in still if change.identity not in last.outdated]


def _for_kind(rule: Rule, kind: str, states: Sequence[AgentState]) -> Rule:
    """The user has just read the list, so a pattern is for every kind, and for the losses of its own."""
    is_for_files = "*" in (rule.match or "") and rule.match != "*" and not (rule.kind or rule.source)
    are_paths = kind_named(kind).keys.are_paths
    match = as_meant(rule.match, states, rule.kind) if rule.match and are_paths else rule.match
    return replace(rule, kind=kind, match=match, loss=are_paths or not is_for_files)


def as_meant(pattern: str, states: Sequence[AgentState], kind: str | None) -> str:
    """For files. A file's very key, such as `pages/[id].js`, is no glob.

    And the name of a service or a job, such as `nginx`, doesn't stand for every folder that is called so.
    """
    others = (each for state in states for each in state.sections.values() if each is not state.files)
    if not kind and re.fullmatch(r"\w[\w.@+-]*", pattern) and any(pattern in each.records for each in others):
        return f"./{pattern}"
    is_a_key = pattern != "*" and any(
        each.files and pattern.rstrip("/") in each.files.records for each in states
    )
    return escape_path(pattern) if is_a_key else pattern


def accept_unwatched(
    baselines: Baselines, agent: str, names: Collection[str], taken: AgentResult | None
) -> AgentResult | None:
    """Drops these from the baseline, by name and never by glob, and adds that to what was `taken`."""
    baseline, last = baselines.get(agent), baselines.last_drift(agent)
    if not (baseline and last):
        return taken
    state, now = baseline.state, last.state
    shown = {gap.place for gap in last.findings.unknown}
    not_covered = compare(coverage.widened(state, now), now).not_covered
    gaps = [
        gap
        for gap in coverage.unwatched(not_covered, state, now)
        if coverage.name_of(gap) in names and gap.place in shown
    ]
    for gap in gaps:
        coverage.forget(state, gap, now)
    dropped = [coverage.name_of(gap) for gap in gaps]
    for name in names:
        if (rest := coverage.without_unwatched(state, now, name, not_covered)).sections != state.sections:
            state, dropped = rest, [*dropped, name]
    if not dropped:
        return taken
    baseline.state = state
    baselines.put(baseline)
    taken = taken or AgentResult(agent, now.home, compared=True)
    taken.notes.append(f"no longer watched, so dropped from the baseline: {joined(dropped, 5)}")
    return taken


def accept_departure(baselines: Baselines, agent: str) -> AgentResult:
    baselines.forget(agent)
    return AgentResult(agent, compared=True, notes=["it has left the inventory, and its baseline is dropped"])
