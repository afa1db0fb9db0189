"""A plan for people. Agents with the same plan share one copy of it, and the rarest plan comes first."""

from collections import defaultdict

from fleetdeploy.model.paths import without_home
from fleetdeploy.model.result import AgentResult, Report, StepResult
from fleetdeploy.report.layout import MOST_NAMES, Page

_DIFF_LINES = 200


def add_plan(page: Page, report: Report) -> None:
    batches = defaultdict(list)
    plans: dict[str, list[AgentResult]] = defaultdict(list)
    for agent in report.agents:
        if agent.batch:
            batches[f"batch {agent.batch}{' (canary)' if agent.canary else ''}"].append(agent.name)
        if agent.steps or agent.after_success:
            # In a large fleet, a home of its own doesn't earn an agent a copy.
            home = agent.home if len(report.agents) > MOST_NAMES else None
            plans[without_home(repr([agent.steps, agent.after_success]), home)].append(agent)
    for batch, names in batches.items():
        page.line(f"  {batch}: {', '.join(names)}")
    for note in report.notes if batches else ():
        page.line(f"  {note}", "yellow")
    for first, *others in sorted(plans.values(), key=len):
        names, steps = [each.name for each in (first, *others)], first.steps + first.after_success
        who = ", ".join(names) if len(names) <= MOST_NAMES else page.who(names)
        is_exact = all(each.steps + each.after_success == steps for each in others)
        page.gap()
        page.line(who if is_exact else f"{who}, as on {first.name} but each with its own home")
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
