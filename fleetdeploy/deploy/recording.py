"""What a run leaves in the state folder: its two snapshots and its lines in the journal."""

from collections.abc import Callable
from typing import Any

from fleetdeploy.deploy.controller import operator
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.records.log import encoded
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.store import Store, new_id


class Recording:
    def __init__(self, store: Store, report: Report) -> None:
        """A report that already names a run adds to that one."""
        self._store, self._report = store, report
        self.run_id = report.run = report.run or new_id()
        self._entries: dict[str, dict[str, Any]] = {
            when: store.entries_of(f"{report.run}-{when}") if report.command == "resume" else {}
            for when in ("before", "after")
        }
        self._record(
            "run-started",
            by=operator(),
            agents=[agent.name for agent in report.agents if not agent.protected],
        )

    def add(self, when: str, state: AgentState | None) -> None:
        if state:
            self._guarded(lambda: self._entries[when].update({state.name: self._store.put_agent(state)}))

    def commit(self, when: str) -> None:
        """Makes the agents added so far a snapshot, which is then safe from a kill."""
        order = [agent.name for agent in self._report.agents]
        known = self._entries[when]
        if entries := {name: known[name] for name in [*order, *known] if name in known}:
            snapshot_id = f"{self._report.run}-{when}"
            if self._guarded(lambda: self._store.put_snapshot(snapshot_id, None, entries)):
                setattr(self._report, when, snapshot_id)

    def finish(self) -> None:
        report = self._report
        agents = {agent.name: self._summary(agent) for agent in report.agents if not agent.protected}
        outcome: dict[str, Any] = {
            "verdict": report.verdict,
            "interrupted": report.interrupted,
            "agents": agents,
        }
        outcome |= {"before": report.before, "after": report.after}
        self._guarded(
            lambda: self._record("run-ended", report=self._store.put_object(encoded(report)), **outcome)
        )

    def _summary(self, agent: AgentResult) -> dict[str, Any]:
        steps = [
            {"step": step.name, "label": step.label, "status": step.status}
            for step in agent.steps + agent.after_success
        ]
        return {"touched": agent.touched, "verdict": self._report.verdict_of(agent), "steps": steps}

    def _record(self, event: str, **details: Any) -> None:
        report = self._report
        about = {
            "command": report.command,
            "subject": report.subject,
            "lint": report.lint,
            "vars": report.variables,
        }
        self._store.record({"event": event, "run": report.run, **about, **details})

    def _guarded(self, write: Callable[[], None]) -> bool:
        """Once an agent is touched, a full disk here must not cost the user the report."""
        try:
            write()
        except StoreError as error:
            touched = [agent for agent in self._report.agents if agent.touched]
            if not touched:
                raise
            if not any("is not fully recorded" in gap.reason for gap in touched[-1].unknown):
                touched[-1].unknown.append(
                    Gap(touched[-1].name, WHOLE_AGENT, f"the run is not fully recorded: {error}")
                )
            return False
        return True
