"""A plan for people. Agents with the same plan share one copy of it."""

from collections import defaultdict

from fleetdeploy.model.result import Report, StepResult
from fleetdeploy.report.layout import Page

_DIFF_LINES = 200


def add_plan(page: Page, report: Report) -> None:
    batches = defaultdict(list)
    plans = defaultdict(list)
    for agent in report.agents:
        if agent.batch:
            batches[f"batch {agent.batch}{' (canary)' if agent.canary else ''}"].append(agent.name)
        if agent.steps or agent.after_success:
            plans[(*agent.steps, *agent.after_success)].append(agent.name)
    for batch, names in batches.items():
        page.line(f"  {batch}: {', '.join(names)}")
    for note in report.notes if batches else ():
        page.line(f"  {note}", "yellow")
    for steps, names in plans.items():
        page.gap()
        page.line(", ".join(names))
        for step in steps:
            _add_planned_step(page, step)


def _add_planned_step(page: Page, step: StepResult) -> None:
    if not step.edits or step.verdict != "clean":
        outcome = {"failed": "would FAIL: ", "unknown": "UNKNOWN: ", "not run": "not planned"}.get(
            step.status, ""
        )
        colour = "dim" if step.status == "unchanged" else "red" if step.status == "failed" else "yellow"
        page.line(f"  {step.name}  {step.label}  {outcome + step.detail or 'no change'}", colour)
    for edit in step.edits:
        first, *rest = edit.key.split("\n") if edit.kind == "run" else [edit.key]
        verb = "run" if edit.kind == "run" else f"{edit.kind}  {edit.change}"
        page.line(f"  {step.name}  {verb}  {first}" + (f"  ({edit.summary})" if edit.summary else ""))
        for line in rest:
            page.line(f"      | {line.expandtabs()}")
        for line in edit.diff[:_DIFF_LINES]:
            page.line(f"      {line.expandtabs()}", {"+": "green", "-": "red"}.get(line[0], "dim"))
        if len(edit.diff) > _DIFF_LINES:
            page.line(f"      ({len(edit.diff) - _DIFF_LINES:,} more lines are in --format json)", "dim")
