"""Takes changes into a baseline, exactly as the last `drift` showed them."""

from dataclasses import replace

from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift.advancing import advance, widened
from fleetdeploy.drift.baselines import Baselines, LastLook
from fleetdeploy.drift.novelty import as_shown
from fleetdeploy.model.change import Change
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.snapshot import KINDS


def accept(baselines: Baselines, agent: str, wanted: list[Rule], reason: str) -> list[Change]:
    """Also what follows from a file: its new folders, and the keys, jobs and packages read from it."""
    baseline, look = baselines.get(agent), baselines.last_look(agent)
    if not (baseline and look and baseline.state.key_id == look.state.key_id):
        return []
    state, shown = widened(baseline.state, look.state), {as_shown(change) for change in look.findings.changes}
    # Unlike in `expect`, a pattern with no kind is for every kind: the user has just read the list.
    by_kind = tuple(
        replace(rule, kind=kind) for rule in wanted for kind in KINDS if rule.kind in (None, kind)
    )
    judged = judge(state, look.state, Declared(expect=by_kind)).changes
    taken = [change for change in judged if change.status == "expected" and as_shown(change) in shown]
    if taken:
        advance(state, taken, look.state)
        baseline.state = state
        baselines.put(baseline)
        gone = {as_shown(change) for change in taken}
        still = [change for change in look.findings.changes if as_shown(change) not in gone]
        baselines.put_last_look(LastLook(look.state, replace(look.findings, changes=still)))
    return [replace(change, reason=reason, tolerated=False) for change in taken]
