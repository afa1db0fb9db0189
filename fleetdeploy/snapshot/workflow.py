"""`snapshot`, `show` and `diff`: taking, loading and comparing stored snapshots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.inventory.views import AgentView, limited_names, placeholder_home
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.snapshot import FILES, WHOLE_AGENT, AgentState, Gap, Snapshot
from fleetdeploy.report.commands.snapshots import SnapshotListing, SnapshotSummary, Tally
from fleetdeploy.results.result import AgentResult, Report
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.store.store import LATEST, new_id

Keeper = Callable[[Agent, AgentState], list[str]]  # it returns notes on what has no copy


def take_snapshot(workspace: Workspace, name: str | None, keeper: Callable[[], Keeper]) -> SnapshotSummary:
    """`keeper` imports the code for `watch.keep`, which is slow, and so done while the agents work."""
    if name is not None and (name in ("", LATEST) or not name.isprintable()):
        raise InputError(Problem(f"a snapshot can't be called `{name}`", "--name", "choose another name"))
    agents = workspace.agents
    workspace.check_offline(agents)
    entries, tallies = {}, dict[str, Tally]()

    def keep(state: AgentState) -> None:
        entries[state.name] = workspace.store.objects.put_agent(state)
        agent = fleet.agents[state.name]
        notes = keeper()(agent, state) if agent.watch.keep else []
        state.not_covered += [Gap(state.name, "file", note, FILES) for note in notes]
        tallies[state.name] = Tally.of(state)
        agent.connection.close()

    with workspace.for_snapshots(agents) as fleet:
        reached = list(fleet.agents.values())
        fleet.snapshot(reached, keep, lambda: any(agent.watch.keep for agent in reached) and keeper())
    summary = SnapshotSummary(new_id(), name, {agent.name: tallies[agent.name] for agent in agents})
    workspace.store.put_snapshot(summary.id, name, {agent.name: entries[agent.name] for agent in agents})
    workspace.prune()
    return summary


def list_snapshot(workspace: Workspace, reference: str) -> SnapshotListing:
    (stored,) = _load(workspace, [workspace.store.find(reference)])
    return SnapshotListing(replace(stored, agents=dict(stored.agents)))


def diff_snapshots(workspace: Workspace, first: str | None, second: str | None) -> Report:
    store = workspace.store
    if first and not second:
        return _diff_with_fleet(workspace, store.find(first))
    ids = [store.find(first), store.find(second)] if first and second else store.snapshot_ids()[-2:]
    if len(ids) < 2:
        hint = "take one with `fleetdeploy snapshot`" + (", or run `fleetdeploy diff latest`" if ids else "")
        raise InputError(
            Problem(f"a diff needs two snapshots, and there {'is one' if ids else 'are none'}", hint=hint)
        )
    before, after = _load(workspace, ids)
    results = {name: _compared(workspace, before, after.agents[name]) for name in after.agents}
    return _reported(workspace, before, results, after.label, after.id)


def _load(workspace: Workspace, ids: Sequence[str]) -> list[Snapshot]:
    store = workspace.store
    names = dict.fromkeys(name for snapshot_id in ids for name in store.agents_in(snapshot_id))
    inventory = workspace.view.inventory if workspace.inventory_path and workspace.limit else None
    chosen = limited_names(workspace.limit, names, inventory)
    return [store.load(snapshot_id, chosen) for snapshot_id in ids]


def _diff_with_fleet(workspace: Workspace, snapshot_id: str) -> Report:
    (before,) = _load(workspace, [snapshot_id])
    wanted = workspace.view.inventory.agents
    agents = [agent for agent in wanted.values() if agent.name in before.agents]
    workspace.check_offline(agents)
    others = limited_names(
        workspace.limit, dict.fromkeys([*wanted, *before.agents]), workspace.view.inventory
    )
    results = {
        name: _compared(workspace, before, AgentState(name))
        for name in others
        if name in wanted and name not in before.agents
    }
    with workspace.for_snapshots(agents) as fleet:
        reached = list(fleet.agents.values())
        fleet.snapshot(
            reached, lambda state: results.update({state.name: _compared(workspace, before, state)})
        )
        report = _reported(workspace, before, results, "now", None)
        workspace.fetch_patches(fleet, [report])
    return report


def _compared(workspace: Workspace, before: Snapshot, after: AgentState) -> AgentResult:
    from fleetdeploy.diff.verdict import judge  # `snapshot` starts without it

    result = AgentResult(after.name)
    if after.name in before.agents:
        redactor = workspace.redactor if workspace.inventory_path else Redactor()
        judge(before.agents[after.name], after, _declared(workspace, after)).report_to(result, redactor)
    else:
        result.unknown = after.unknown
        result.not_covered.append(Gap(after.name, WHOLE_AGENT, f"it is not in snapshot {before.label}"))
    return result


def _reported(
    workspace: Workspace,
    before: Snapshot,
    results: Mapping[str, AgentResult],
    label: str,
    after_id: str | None,
) -> Report:
    report = Report("diff", f"{before.label} -> {label}", before=before.id, after=after_id)
    where = f"snapshot {label}" if after_id else "the inventory any more"
    for name in dict.fromkeys([*before.agents, *results]):
        gone = Gap(name, WHOLE_AGENT, f"it is not in {where}; leave it out with --limit")
        report.agents.append(results.get(name) or AgentResult(name, unknown=[gone]))
    if not any(result.compared or result.unknown for result in report.agents):
        raise InputError(Problem(f"snapshot {before.label} holds none of these agents", hint="check --limit"))
    return report


def _declared(workspace: Workspace, state: AgentState) -> Declared:
    """`tolerate` and `agent_owned`, as the inventory has them now."""
    agent = workspace.view.inventory.agents.get(state.name) if workspace.inventory_path else None
    if agent is None:
        return Declared()
    mistakes = workspace.view.inventory.mistakes()
    declared = AgentView(workspace.view, agent, state.home or placeholder_home(agent), mistakes).declared()
    mistakes.raise_if_any()
    return declared
