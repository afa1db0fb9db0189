"""Reports for people: one fact a line, and then what to do next."""

from collections import defaultdict
from collections.abc import Sequence

from fleetdeploy import shell
from fleetdeploy.model.result import Report, StepResult
from fleetdeploy.report.changes import add_changes
from fleetdeploy.report.gaps import add_not_covered, add_unknown
from fleetdeploy.report.headline import headline
from fleetdeploy.report.hints import expect_line
from fleetdeploy.report.layout import Page
from fleetdeploy.report.lint import add_findings
from fleetdeploy.report.plan import add_plan
from fleetdeploy.text import joined

VERDICT_COLOURS = {"clean": "green", "failed": "red", "unknown": "yellow"}

_OUTPUT_LINES = 15


def reports_text(reports: Sequence[Report], colour: bool) -> str:
    page = Page(colour=colour)
    for report in reports:
        page.gap()
        page.line(headline(report), VERDICT_COLOURS[report.verdict])
        page.gap()
        add_findings(page, report.findings if report is reports[-1] else (), indent="  ")
        if report.command == "plan":
            add_plan(page, report)
        else:
            _add_step_failures(page, report)
        add_unknown(page, [gap for agent in report.agents for gap in agent.unknown])
        add_changes(page, report)
        page.legend()
        if report is reports[-1]:
            add_not_covered(page, [gap for agent in report.agents for gap in agent.not_covered])
        _add_next_steps(page, report, is_last=report is reports[-1])
    return page.text()


def _add_step_failures(page: Page, report: Report) -> None:
    agents: dict[StepResult, list[str]] = defaultdict(list)
    for agent in report.agents:
        for step in agent.steps + agent.after_success:
            if step.verdict != "clean":
                agents[step].append(agent.name)
    for step, names in agents.items():
        outcome = f"{step.status.upper()}: {step.detail}"
        page.line(
            f"  {page.who(names)}  {step.name} ({step.label})  {outcome}", VERDICT_COLOURS[step.verdict]
        )
        lines = step.output.replace("\r\n", "\n").expandtabs().split("\n") if step.output else []
        if len(lines) > _OUTPUT_LINES:
            page.line(f"      | ({len(lines) - _OUTPUT_LINES} earlier lines are in --format json)", "dim")
        for line in lines[-_OUTPUT_LINES:]:
            page.line(f"      | {line[:500]}")
    skipped = defaultdict(list)
    for agent in report.agents:
        if steps := [step.name for step in agent.steps if step.status == "not run"]:
            skipped[joined(steps)].append(agent.name)
    for not_run, names in skipped.items():
        page.line(f"  {page.who(names)}  {not_run} did not run")


def _add_next_steps(page: Page, report: Report, *, is_last: bool) -> None:
    rows = []
    if missed := report.missed_after_success if report.command == "phase" else []:
        names = [agent.name + ("" if agent.touched else " (not touched)") for agent in missed]
        rows.append(["after_success", f"did not run on {', '.join(names)}"])
    if report.not_started:
        rows.append(["not started:", ", ".join(report.not_started)])
    if protected := [agent.name for agent in report.agents if agent.protected]:
        rows.append(
            [
                "protected:",
                f"name them or their group to reach them: --limit {shell.quote(','.join(protected))}",
            ]
        )
    if is_last and any(finding.rule == "agent-value" for finding in report.findings):
        rows.append(["mend it:", "fleetdeploy lint --fix"])
    if report.lint == "skipped":
        rows.append(["lint:", "skipped (--no-lint)"])
    if report.verdict != "clean" and report.run and report.before and report.after:
        rows.append(["see it again:", f"fleetdeploy diff {report.before} {report.after}"])
    if rules := expect_line(report):
        advice = (
            f"add to the phase's expect: {rules}"
            if report.has_expect
            else f"add to the phase:  expect: {rules}"
        )
        if report.command == "wrap":
            advice = f"add:  --expect {shell.quote(rules)}"
        rows.append(["meant it?", advice])
    if report.command == "plan" and is_last:
        rows.append(["", "nothing was changed; add --apply to roll it out"])
    page.gap()
    for label, text in rows:
        page.line(f"{label:<14}{text}" if label else text)
