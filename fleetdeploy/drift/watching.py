"""Takes snapshots and holds them against their baselines."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from fleetdeploy import shell
from fleetdeploy.deploy.keeping import keep_watched
from fleetdeploy.deploy.session import Session
from fleetdeploy.diff.compare import aligned
from fleetdeploy.diff.editions import brought_forward
from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift import coverage, history, runs
from fleetdeploy.drift.baselines import Baseline, Baselines, LastDrift, apply_changes, lasting
from fleetdeploy.drift.causes import causes_of
from fleetdeploy.errors import HostStateError, InputError, Interrupted
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.file.rescoping import newly_told
from fleetdeploy.kinds.registry import all_kinds, kind_named
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.report.headline import run_name
from fleetdeploy.results.result import AgentResult
from fleetdeploy.signals import SIGNALS
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.documents import BASELINES, timestamp
from fleetdeploy.text import age

NO_BASELINE = "it has no baseline; set one with `fleetdeploy baseline`"
_SECONDS_OF_TRUST = 86400  # a write through mmap may move no stamp


def update_baselines(session: Session) -> None:
    """After a run of ours, while the agents are still locked."""
    if (session.store.folder / BASELINES).exists() and not session.fleet.cancel.is_set():
        agents = [agent for name, agent in session.fleet.agents.items() if session.folders[name].is_ours]
        # If it is cut short, the next `drift` does it.
        with contextlib.suppress(InputError, Interrupted), SIGNALS.interruptible():
            Watcher(session).update_for_runs(agents)


class Watcher:
    def __init__(self, session: Session) -> None:
        self.session, self.baselines = session, Baselines(session.store, session.fleet.view.inventory.path)
        self.has_updated = False

    def compare(self, agent: Agent, result: AgentResult) -> AgentState | None:
        """Fills in the result. Returns what it saw, unless the agent is unknown as a whole."""
        with _noting_errors(agent, result):
            if agent.name not in self.baselines:
                raise HostStateError(NO_BASELINE)
            now = self._settled_snapshot(agent)
            baseline = self._hold_against_baseline(agent, now, result)
            result.notes += keep_watched(
                agent, self.session.folders[agent.name], now, baseline, only_news=True
            )
            return now
        return None

    def set_baseline(self, agent: Agent, result: AgentResult) -> AgentState | None:
        """The result lists what this accepts that the old baseline would have flagged."""
        with _noting_errors(agent, result):
            now, folder = self._settled_snapshot(agent), self.session.folders[agent.name]
            earlier, state = LastDrift(AgentState(agent.name), AgentResult(agent.name)), now
            notes: list[str] = []
            # This is how a bad baseline is mended.
            with contextlib.suppress(StoreError):
                earlier = self.baselines.last_drift(agent.name) or earlier
            with contextlib.suppress(StoreError, HostStateError):
                if (old := self.baselines.get(agent.name)) and _whole(old.state).key_id != now.key_id:
                    judged = judge(coverage.widened(old.state, now), now, agent.declared)
                    judged.report_to(result, agent.redactor)
                    notes = ["the last baseline had another digest key, so edits of files could not be told"]
                else:
                    state = coverage.with_unseen(now, self._hold_against_baseline(agent, now, result))
            result.changes = [change for change in result.changes if change.status != "expected"]
            result.unknown, result.not_covered, result.notes = list(now.unknown), list(now.not_covered), notes
            unseen = {gap.place for gap in now.unknown}
            gaps = [gap for gap in earlier.findings.unknown if gap.place in unseen]
            still_open = replace(earlier.findings, changes=[], unknown=gaps)
            with self.baselines.editing():
                history.note(self.session.store, earlier.state, now, "baseline")
                known = runs.known_runs(folder.ledger)
                self.baselines.put(Baseline(state, timestamp(), self.session.owner.by, known))
                self.baselines.put_last_drift(LastDrift(now, still_open))
            result.compared = True
            result.notes += keep_watched(agent, folder, now, state, proves_all=True)
            return now
        return None

    def baseline_of(self, agent: Agent, now: AgentState) -> AgentState:
        """Up to date with the agent's runs. Raises HostStateError."""
        return coverage.without_unwatched(self._up_to_date(agent, now)[0].state, now)

    def departures(self) -> Iterator[AgentResult]:
        """A host that an inventory script has dropped must not fall silent."""
        for name in self.baselines.departed(self.session.fleet.view.inventory.agents):
            command = f"fleetdeploy accept {shell.quote(name)} --reason WHY"
            reason = f"it has a baseline, and has left the inventory; if that is meant, run `{command}`"
            yield AgentResult(name, unknown=[Gap(name, WHOLE_AGENT, reason)])

    def update_for_runs(self, agents: Sequence[Agent]) -> None:
        """After runs of our own, under their locks. If this fails, the next `drift` does it."""

        def work(agent: Agent) -> None:
            with contextlib.suppress(HostStateError, StoreError):
                baseline = self.baselines.get(agent.name)
                folder = self.session.folders[agent.name]
                if baseline and (due := runs.unaccounted(baseline, folder.ledger)):
                    now = _whole(agent.snapshot())
                    self._mark_outdated(agent, baseline.state, now)
                    baseline, _, notes = self._up_to_date(agent, now)
                    # No `drift` will tell of what others' runs have changed, as it is in the baseline now.
                    others = [run.id for run in due if not self.session.is_own(run.owner)]
                    self._tell(agent, [note for note in notes if any(run in note for run in others)])
                    keep_watched(agent, folder, now, baseline.state)

        fleet = self.session.fleet
        if agents := [each for each in agents if each.name in self.baselines and not each.unreachable]:
            fleet.render(agents)  # a recorded run has a key and a `watch` of its own
            fleet.for_each(agents, work)

    def _tell(self, agent: Agent, notes: Sequence[str]) -> None:
        results = (each for report in reversed(self.session.reports) for each in report.agents)
        if result := next((each for each in results if each.name == agent.name), None):
            result.notes += notes

    def _mark_outdated(self, agent: Agent, baseline: AgentState, now: AgentState) -> None:
        """Or `accept` would take in the very edit that a `restore` has undone."""

        def seen(state: AgentState, change: Change) -> object:
            return lasting(change.kind, state.lines_at(*change.identity))

        with self.baselines.editing():
            if (last := self.baselines.last_drift(now.name)) and last.state.key_id == now.key_id:
                moved = {c.identity for c in last.findings.changes if seen(last.state, c) != seen(now, c)}
                if (rest := {c.identity for c in last.findings.changes} - moved) and not now.unknown:
                    # A job's own line stays as it is when its script is put back.
                    found = judge(coverage.widened(baseline, now), now, agent.declared).changes
                    moved |= rest - {c.identity for c in found}
                if not moved <= last.outdated:
                    self.baselines.put_last_drift(replace(last, outdated=last.outdated | moved))

    def _settled_snapshot(self, agent: Agent) -> AgentState:
        if agent.unreachable:
            raise HostStateError(agent.unreachable)
        folder = self.session.folders[agent.name]
        before = _runs_if_at_rest(folder)
        now = _whole(agent.snapshot(trusts_for=_SECONDS_OF_TRUST))
        if _runs_if_at_rest(folder) != before:
            raise HostStateError("a run came and went while its snapshot was taken")
        last = cache(lambda: self._last_seen(agent))
        for kind in all_kinds():
            kind.steady(now, last)
        return now

    def _last_seen(self, agent: Agent) -> AgentState | None:
        with contextlib.suppress(StoreError):
            last = self.baselines.last_drift(agent.name)
            return last.state if last else None
        return None

    def _hold_against_baseline(self, agent: Agent, now: AgentState, result: AgentResult) -> AgentState:
        """Returns the baseline, which has taken in what is tolerated."""
        baseline, version, result.notes = self._up_to_date(agent, now)
        original = baseline.state
        widened = coverage.widened(original, now)
        judged = judge(widened, now, agent.declared)
        judged.report_to(result, agent.redactor)
        coverage.explain(result, original, now)
        result.changes.sort(key=lambda change: not change.is_skill)
        tolerated = self._to_take_in(judged.changes, agent, widened)
        if apply_changes(widened, [kind_named(each.kind).as_tolerated(each) for each in tolerated], now):
            baseline.state = coverage.to_keep(original, widened, now)
            self._store(baseline, version)
        return baseline.state

    def _to_take_in(self, changes: Sequence[Change], agent: Agent, baseline: AgentState) -> list[Change]:
        """What is tolerated, or what came after the baseline could go without a word."""
        lost = [each for each in changes if each.is_loss and each.status != "expected"]
        held = {each.identity for each in causes_of(lost, changes, baseline)}  # they are the way back
        tolerated = [each for each in changes if each.tolerated and each.identity not in held]
        # A job that was seen to be gone before its time did not have its last run.
        last = self.baselines.last_drift(agent.name) if any(each.had_last_run for each in tolerated) else None
        known = {each.identity for each in last.findings.changes} if last else set()
        return [each for each in tolerated if not (each.had_last_run and each.identity in known)]

    def _up_to_date(self, agent: Agent, now: AgentState) -> tuple[Baseline, object, list[str]]:
        """The baseline, its version, and what there is to say of the upgrade and the runs that moved it."""
        version, baseline = self.baselines.version(agent.name), self.baselines.get(agent.name)
        if baseline is None:
            raise HostStateError(NO_BASELINE)
        folder = self.session.folders[agent.name]
        if _whole(baseline.state).key_id != now.key_id:
            hint = "use that key; or get `drift` clean with it, and then set a new baseline"
            raise HostStateError(f"its baseline was set under another digest key; {hint}")
        has_runs = runs.unaccounted(baseline, folder.ledger)
        if not has_runs and baseline.state.edition >= now.edition and not newly_told(baseline.state, now):
            return baseline, version, []
        original, newer = brought_forward(aligned(baseline.state, now), now)
        baseline.state, notes = original, [f"{gap.kind} {gap.source}: {gap.reason}" for gap in newer]
        if has_runs:
            baseline.state = coverage.widened(original, now)
            notes += runs.update_baseline(baseline, agent, folder, now)
            baseline.state = coverage.to_keep(original, baseline.state, now)
        version = self._store(baseline, version)
        if notes:
            self.has_updated = True
        return baseline, version, notes

    def _store(self, baseline: Baseline, version: object) -> object:
        """Unless someone else has meanwhile. If it can't be kept, the next `drift` updates it again."""
        with contextlib.suppress(StoreError), self.baselines.editing():
            if self.baselines.version(baseline.state.name) == version:
                self.baselines.put(baseline)
                return self.baselines.version(baseline.state.name)
        return version


def _whole(state: AgentState) -> AgentState:
    if state.is_hidden(WHOLE_AGENT, ""):
        raise HostStateError(next(gap.reason for gap in state.unknown if gap.kind == WHOLE_AGENT))
    return state


def _runs_if_at_rest(folder: AgentFolder) -> list[tuple[str, str]]:
    folder.read_state()
    if holder := folder.holder:
        doing = f"`{holder.owner.doing}`, by {holder.owner.by}"
        raise HostStateError(f"it is in the middle of {doing}, for {age(holder.age)}")
    if (run := folder.ledger.latest()) and run.state == "started":
        hint = "see `fleetdeploy status`"
        raise HostStateError(f"run {run.id} of {run_name(run.phase)} is unfinished there; {hint}")
    return [(run.id, run.state) for run in folder.ledger.runs.values()]


@contextlib.contextmanager
def _noting_errors(agent: Agent, result: AgentResult) -> Iterator[None]:
    try:
        yield
    except (HostStateError, StoreError) as error:
        result.unknown.append(Gap(agent.name, WHOLE_AGENT, agent.redactor.mask(str(error))))
