"""Reports for people: one fact a line, and then what to do next."""

from collections import defaultdict
from collections.abc import Sequence

from fleetdeploy.model.outcomes import outcome_of
from fleetdeploy.model.result import Report, StepResult
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report.changes import add_changes
from fleetdeploy.report.checks import add_checks, add_notes, add_refusals, add_set_aside
from fleetdeploy.report.findings import add_findings
from fleetdeploy.report.gaps import add_not_covered, add_unknown
from fleetdeploy.report.headline import headline
from fleetdeploy.report.layout import VERDICT_COLOURS, Page
from fleetdeploy.report.next_steps import next_steps
from fleetdeploy.report.plan import add_plan
from fleetdeploy.text import joined

_OUTPUT_LINES = 15


def reports_text(reports: Sequence[Report], colour: bool, columns: int | None = None) -> str:
    page = Page(colour=colour, columns=columns)
    for report in reports:
        for part in report.parts:
            _add_report(page, part, is_last=report is reports[-1] and part is report.parts[-1])
        page.gap()
        for label, text in next_steps(report, is_last=report is reports[-1]):
            page.line(f"{label:<14}{text}" if label else text, whole=True)
    return page.text()


def _add_report(page: Page, report: Report, *, is_last: bool) -> None:
    page.fleet = [agent.name for agent in report.agents]
    page.gap()
    page.line(headline(report), VERDICT_COLOURS[outcome_of([report])])
    page.gap()
    add_findings(page, report.findings if is_last else (), indent="  ")
    add_refusals(page, report)
    if report.command == "plan":
        add_plan(page, report)
    else:
        _add_step_failures(page, report)
    if report.command == "rollback":
        _add_what_was_undone(page, report)
    seen_again = [each for agent in report.agents for each in agent.resolved if isinstance(each, Gap)]
    add_unknown(page, [gap for agent in report.agents for gap in agent.unknown] + seen_again)
    add_checks(page, report)
    add_changes(page, report)
    add_set_aside(page, report)
    add_notes(page, report)
    page.legend()
    if is_last:
        add_not_covered(page, [gap for agent in report.agents for gap in agent.not_covered])


def _add_what_was_undone(page: Page, report: Report) -> None:
    agents = defaultdict(list)
    for agent in report.agents:
        done = [step for step in agent.steps if step.status == "changed"]
        restored = [edit for step in done if step.name == "restore" for edit in step.edits]
        parts = [f"restored {joined([edit.key for edit in restored], 5)}"] if restored else []
        parts += [step.label for step in done if step.name != "restore"]
        for part in parts:
            agents[part].append(agent.name)
    for part, names in agents.items():
        page.line(f"  {page.who(names, spell_out=False)}  {part}", "dim")


def _add_step_failures(page: Page, report: Report) -> None:
    agents: dict[StepResult, list[str]] = defaultdict(list)
    for agent in report.agents:
        for step in agent.steps + agent.after_success:
            if step.verdict != "clean":
                agents[step].append(agent.name)
    for step, names in sorted(agents.items(), key=lambda item: len(item[1])):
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
