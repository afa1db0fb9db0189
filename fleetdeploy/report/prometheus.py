"""Prometheus's text format. Only what was seen to be clean is 1, and what was not seen has no counts."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fleetdeploy.regex import regex
from fleetdeploy.text import printable

if TYPE_CHECKING:  # a command that failed to start writes its metrics too
    from fleetdeploy.results.result import AgentResult, Report

_HELP = {
    "clean": "1 if the command ended clean, else 0.",
    "error": "1 if the command ended with no result: bad input, a lock, a bug or a signal.",
    "report_timestamp_seconds": "When this was written.",
    "agent_clean": "1 if the agent was looked at and is clean, else 0.",
    "agent_failed": "1 if the agent has a finding that fails the command.",
    "agent_unknown": "1 if the agent, or a part of it, was not looked at.",
    "agent_failing_changes": "The changes that fail the command.",
    "agent_losses": "Those of them that are losses.",
    "agent_failing_checks": "The checks that fail the command.",
}
_AGENT = regex(r'(?m)^fleetdeploy_agent_clean\{agent="((?:[^"\\\n]|\\["\\])*)"')


class _Metrics:
    def __init__(self, command: str, name: str, *, is_clean: bool, is_error: bool) -> None:
        """`name` tells this file's series from those of others that one exporter reads."""
        self._labels = f'command="{_escaped(command)}"' + (f',report="{_escaped(name)}"' if name else "")
        self._lines: dict[str, list[str]] = defaultdict(list)
        self.add(None, clean=is_clean, error=is_error, report_timestamp_seconds=int(time.time()))

    def add(self, escaped_agent: str | None, **values: int) -> None:
        labels = self._labels if escaped_agent is None else f'agent="{escaped_agent}",{self._labels}'
        for name, value in values.items():
            self._lines[name].append(f"fleetdeploy_{name}{{{labels}}} {value:d}\n")

    def text(self) -> str:
        return "".join(
            f"# HELP fleetdeploy_{name} {_HELP[name]}\n# TYPE fleetdeploy_{name} gauge\n{''.join(lines)}"
            for name, lines in self._lines.items()
        )


def reports_metrics(reports: Sequence[Report], name: str = "", *, is_complete: bool = True) -> str:
    """An agent's series sum up all the phases. A rollback doesn't make the run that it undid clean."""
    is_clean = is_complete and all(report.verdict == "clean" for report in reports)
    metrics = _Metrics(reports[0].command, name, is_clean=is_clean, is_error=False)
    by_agent: dict[str, list[tuple[Report, AgentResult]]] = defaultdict(list)
    for part in (part for report in reports for part in report.parts if part is not report.rollback):
        for agent in part.agents:
            by_agent[agent.name] += [] if agent.protected else [(part, agent)]
    for agent_name, results in by_agent.items():
        if results:
            metrics.add(_escaped(agent_name), **_values(results))
    return metrics.text()


def _values(results: Sequence[tuple[Report, AgentResult]]) -> dict[str, int]:
    from fleetdeploy.model.snapshot import WHOLE_AGENT
    from fleetdeploy.report.badges import verdict_if_any

    verdicts = {verdict_if_any(report, agent) for report, agent in results}
    gaps = [gap for _, agent in results for gap in agent.unknown]
    checks = [check.verdict for _, agent in results for check in agent.checks]
    changes = [each for report, agent in results for each in agent.changes if report.fails(each)]
    values: dict[str, int] = {
        "agent_clean": verdicts == {"clean"},
        "agent_failed": "failed" in verdicts,
        "agent_unknown": bool(gaps or verdicts & {"unknown", None}) or "unknown" in checks,
    }
    is_seen = not any(gap.kind == WHOLE_AGENT for gap in gaps)
    if changes or (is_seen and any(agent.compared for _, agent in results)):
        values["agent_failing_changes"] = len(changes)
        values["agent_losses"] = sum(each.is_loss for each in changes)
    if "failed" in checks or (is_seen and checks):
        values["agent_failing_checks"] = checks.count("failed")
    return values


def failure_metrics(command: str, name: str, earlier: str, agents: Iterable[str]) -> str:
    """The agents of the `earlier` file stay, as an alert on a series that has gone is silent."""
    metrics = _Metrics(command, name, is_clean=False, is_error=True)
    for agent in dict.fromkeys([*_AGENT.findall(earlier), *map(_escaped, agents)]):
        metrics.add(agent, agent_clean=False, agent_unknown=True)
    return metrics.text()


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
