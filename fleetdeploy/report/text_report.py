"""Reports for people: one fact a line, the worst first, and what many agents share told once."""

from collections import defaultdict
from collections.abc import Sequence

from fleetdeploy import shell
from fleetdeploy.model.change import Change
from fleetdeploy.model.finding import Finding
from fleetdeploy.model.result import Report, StepResult
from fleetdeploy.model.snapshot import KINDS, Gap
from fleetdeploy.report import describe
from fleetdeploy.report.headline import headline
from fleetdeploy.report.hints import expect_line
from fleetdeploy.report.layout import Page
from fleetdeploy.text import counted, joined

VERDICT_COLOURS = {"clean": "green", "failed": "red", "unknown": "yellow"}

_MOST_NAMES = 5
_MOST_EXPECTED_LINES = 40
_OUTPUT_LINES = 15
_DIFF_LINES = 200


def reports_text(reports: Sequence[Report], colour: bool) -> str:
    page = Page(colour=colour)
    for report in reports:
        page.gap()
        page.line(headline(report), VERDICT_COLOURS[report.verdict])
        page.gap()
        add_findings(page, report.findings if report is reports[-1] else (), indent="  ")
        if report.command == "plan":
            _add_plan(page, report)
        else:
            _add_step_failures(page, report)
        add_unknown(page, [gap for agent in report.agents for gap in agent.unknown])
        _add_changes(page, report)
        if report is reports[-1]:
            add_not_covered(page, [gap for agent in report.agents for gap in agent.not_covered])
        _add_next_steps(page, report, is_last=report is reports[-1])
    return page.text()


def who(agents: Sequence[str]) -> str:
    return ",".join(agents) if len(agents) <= _MOST_NAMES else counted(len(agents), "agent")


def _spelled_out(agents: Sequence[str]) -> str:
    """Where something is wrong, every agent's name must be there for `grep`."""
    return f"  [on {' '.join(agents)}]" if len(agents) > _MOST_NAMES else ""


def add_findings(page: Page, findings: Sequence[Finding], indent: str = "") -> None:
    for finding in findings:
        place = f"{finding.path}:{finding.line}:{finding.column}"
        page.line(f"{indent}{place}: {finding.severity}: {finding.message} [{finding.rule}]")
    page.gap()


def add_unknown(page: Page, gaps: Sequence[Gap]) -> None:
    page.gap()
    for (kind, reason), names in _agents_by_gap(gaps).items():
        page.line(f"  {who(names)}  {kind}  UNKNOWN  {reason}{_spelled_out(names)}", "yellow")
    page.gap()


def add_not_covered(page: Page, gaps: Sequence[Gap]) -> None:
    """These are in most reports, so they take one line for each set of agents."""
    notes = defaultdict(list)
    for (_, reason), names in _agents_by_gap(gaps).items():
        notes[who(names), tuple(names)].append(reason)
    page.gap()
    for (agents, _), reasons in notes.items():
        page.line(f"  not covered on {agents}: {'; '.join(reasons)}", "dim")
    page.gap()


def _agents_by_gap(gaps: Sequence[Gap]) -> dict[tuple[str, str], list[str]]:
    agents = defaultdict(list)
    for gap in gaps:
        needs_source = gap.source and gap.kind != "file" and not gap.reason.startswith(gap.source)
        agents[gap.kind, f"{gap.source}: {gap.reason}" if needs_source else gap.reason].append(gap.agent)
    return agents


def _add_step_failures(page: Page, report: Report) -> None:
    agents: dict[StepResult, list[str]] = defaultdict(list)
    for agent in report.agents:
        for step in agent.steps + agent.after_success:
            if step.verdict != "clean":
                agents[step].append(agent.name)
    for step, names in agents.items():
        outcome = f"{step.status.upper()}: {step.detail}{_spelled_out(names)}"
        page.line(f"  {who(names)}  {step.name} ({step.label})  {outcome}", VERDICT_COLOURS[step.verdict])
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
        page.line(f"  {who(names)}  {not_run} did not run")


def _status(report: Report, change: Change) -> tuple[int, str, str | None]:
    """Its rank, its word and its colour."""
    if change.tolerated:
        return 4, "tolerated", "dim"
    if change.status == "expected":
        return 3, "expected", None
    if change.status == "review":
        return 2, "review", "yellow"
    if report.command == "diff":
        return 0, "", "red" if change.is_loss else None
    if report.fails(change):
        return 0, change.status.upper(), "red"
    return 1, change.status, "yellow"


def _add_changes(page: Page, report: Report) -> None:
    groups: dict[tuple[tuple[int, str, str | None], str, str, str, str], list[Change]] = defaultdict(list)
    for agent in report.agents:
        for change in agent.changes:
            # Each agent's rendering of a template differs, and nobody needs to read how.
            detail = change.source if change.status == "expected" else describe.summary(change)
            groups[_status(report, change), change.kind, change.change, change.key, detail].append(change)
    order = sorted(
        groups, key=lambda group: (group[0][0], not groups[group][0].is_loss, _kind_rank(group[1]))
    )
    routine = [group for group in order if group[0][0] >= 3]
    left_out = set(routine[_MOST_EXPECTED_LINES:])
    rows, colours = [], []
    for group in order:
        (rank, word, colour), kind, change_type, key, _ = group
        if group not in left_out:
            names = list(dict.fromkeys(change.agent for change in groups[group]))
            summaries = {describe.summary(change) for change in groups[group]}
            summary = summaries.pop() if len(summaries) == 1 else "(differs by agent)"
            times = len(groups[group]) // len(names)
            summary += f"  ({times} times)" if times > 1 else ""
            rows.append(
                [
                    who(names),
                    kind,
                    change_type,
                    key,
                    summary,
                    word + (_spelled_out(names) if rank < 3 else ""),
                ]
            )
            colours.append(colour)
    page.table(rows, colours)
    if left_out:
        page.line(
            f"  and {sum(len(groups[group]) for group in left_out):,} more that pass; see --format json",
            "dim",
        )


def _kind_rank(kind: str) -> int:
    return KINDS.index(kind) if kind in KINDS else len(KINDS)


def _add_plan(page: Page, report: Report) -> None:
    batches = defaultdict(list)
    plans = defaultdict(list)
    for agent in report.agents:
        if agent.batch:
            batches[f"batch {agent.batch}{' (canary)' if agent.canary else ''}"].append(agent.name)
        if agent.steps or agent.after_success:
            plans[(*agent.steps, *agent.after_success)].append(agent.name)
    for batch, names in batches.items():
        page.line(f"  {batch}: {', '.join(names)}")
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
    if report.lint == "skipped":
        rows.append(["lint:", "skipped (--no-lint)"])
    if report.verdict != "clean" and report.run and report.before and report.after:
        rows.append(["see it again:", f"fleetdeploy diff {report.before} {report.after}"])
    if rules := expect_line(report):
        advice = (
            f"add to the phase:  expect: {rules}"
            if report.command == "phase"
            else f"add:  --expect {shell.quote(rules)}"
        )
        rows.append(["meant it?", advice])
    if report.command == "plan" and is_last:
        rows.append(["", "nothing was changed; add --apply to roll it out"])
    page.gap()
    for label, text in rows:
        page.line(f"{label:<14}{text}" if label else text)
