"""A verdict as people are told it. A run that let undeclared changes pass is `clean` only to programs."""

from collections.abc import Sequence

from fleetdeploy.model.result import AgentResult, Report, overall_verdict

UNDECLARED = "undeclared"


def outcome_on(report: Report, agent: AgentResult) -> str:
    verdict, is_run = report.verdict_of(agent), report.is_phase_run or report.command == "wrap"
    is_let_pass = is_run and any(change.status in ("unexpected", "missing") for change in agent.changes)
    return UNDECLARED if verdict == "clean" and is_let_pass else verdict


def outcome_of(reports: Sequence[Report]) -> str:
    verdict = overall_verdict(reports)
    outcomes = (outcome_on(report, agent) for report in reports for agent in report.agents)
    return UNDECLARED if verdict == "clean" and UNDECLARED in outcomes else verdict
