"""Takes changes into a baseline, exactly as the last `drift` showed them."""

from dataclasses import replace

from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift.advancing import advance
from fleetdeploy.drift.baselines import Baselines, LastLook
from fleetdeploy.drift.novelty import as_shown
from fleetdeploy.drift.sight import to_keep, widened
from fleetdeploy.model.change import Change
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.result import AgentResult
from fleetdeploy.model.snapshot import KINDS
from fleetdeploy.text import counted, joined


def unread_losses(
    earlier: LastLook | None, result: AgentResult, *, is_quiet: bool, follows_findings: bool
) -> frozenset[tuple[str, str, str]]:
    """For the look that `result` tells of. Whoever read an earlier report has not seen these."""
    was = earlier.unread if earlier else frozenset()
    if not is_quiet:
        return was - {change.identity for change in result.changes}
    new = {change.identity for change in result.changes if change.is_loss and change.novelty == "new"}
    return was | new if follows_findings else frozenset()


def unread_note(baselines: Baselines, agent: str) -> str | None:
    look = baselines.last_look(agent)
    keys = [each.key for each in look.findings.changes if _is_unread(each, look)] if look else []
    if not keys:
        return None
    return f"a quiet `drift` has since found a loss ({joined(keys, 5)}); see it with `fleetdeploy drift`"


def _is_unread(change: Change, look: LastLook) -> bool:
    return change.is_loss and change.identity in look.unread


def accept(
    baselines: Baselines, agent: str, wanted: list[Rule], reason: str, *, takes_losses: bool = True
) -> AgentResult | None:
    """Also what follows from a file: its new folders, and the keys, jobs and packages read from it."""
    baseline, look = baselines.get(agent), baselines.last_look(agent)
    if not (baseline and look and baseline.state.key_id == look.state.key_id):
        return None
    state = widened(baseline.state, look.state)
    shown = {
        as_shown(change)
        for change in look.findings.changes
        if not _is_unread(change, look) and (takes_losses or not change.is_loss)
    }
    by_kind = tuple(_for_kind(rule, kind) for rule in wanted for kind in KINDS if rule.kind in (None, kind))
    judged = judge(state, look.state, Declared(expect=by_kind)).changes
    taken = [each for each in judged if each.is_declared and as_shown(each) in shown]
    if not taken:
        return None
    advance(state, taken, look.state)
    baseline.state = to_keep(baseline.state, state, look.state)
    baselines.put(baseline)
    gone = {as_shown(change) for change in taken}
    still = [change for change in look.findings.changes if as_shown(change) not in gone]
    baselines.put_last_look(replace(look, findings=replace(look.findings, changes=still)))
    lost = [change.key for change in still if change.is_loss]
    among = f"; lost among them: {joined(lost, 5)}" if lost else ""
    return AgentResult(
        agent,
        look.state.home,
        compared=True,
        changes=[replace(change, reason=reason) for change in taken],
        notes=[f"still open: {counted(len(still), 'other change')}{among}"] if still else [],
    )


def _for_kind(rule: Rule, kind: str) -> Rule:
    """The user has just read the list, so a pattern is for every kind, and for the losses of its own."""
    is_for_files = "*" in (rule.match or "") and rule.match != "*" and not (rule.kind or rule.source)
    return replace(rule, kind=kind, loss=kind == "file" or not is_for_files)


def accept_departure(baselines: Baselines, agent: str) -> AgentResult:
    baselines.forget(agent)
    return AgentResult(agent, compared=True, notes=["it has left the inventory, and its baseline is dropped"])
