"""Reports for people: one fact a line, and then what to do next. What several agents share is told once."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import TypeVar

from fleetdeploy.model.patch import Patch
from fleetdeploy.model.paths import without_home
from fleetdeploy.model.snapshot import CRONTAB, Gap, of_kind
from fleetdeploy.report.badges import RESOLVED, Badge, latest_checks, with_novelty
from fleetdeploy.report.describe import summary
from fleetdeploy.report.facts import odd_ones_out
from fleetdeploy.report.failing import left_out_line, shown_rows
from fleetdeploy.report.folding import folded
from fleetdeploy.report.headline import headline
from fleetdeploy.report.layout import MOST_NAMES, VERDICT_COLOURS, WIDEST_IN_A_PIPE, Page, width
from fleetdeploy.report.next_steps import next_steps
from fleetdeploy.report.patches import PatchWriter, add_diff
from fleetdeploy.report.rows import MOST_VARIANTS, Row, rows_of
from fleetdeploy.report.sections import add_findings, add_not_covered, add_unknown
from fleetdeploy.results.patched import patch_of
from fleetdeploy.results.result import SET_ASIDE_DAYS, AgentResult, CheckResult, Report, StepResult
from fleetdeploy.text import joined

T = TypeVar("T")

_OUTPUT_LINES, _PLANNED_DIFF_LINES, _REFUSED_DIFF_LINES = 15, 200, 40
_MOST_ROUTINE_LINES, _MOST_SET_ASIDE = 40, 10
_WIDEST_NAMES, _WIDEST_NAMES_OF_A_CHECK = 18, 12
_UNDOING = ("restore", "service")  # a rollback's own tasks, which are no steps of the user's
_PAST = {
    "start": "started", "stop": "stopped", "restart": "restarted", "reload": "reloaded",
    "enable": "enabled", "disable": "disabled", "run": "ran",
}  # fmt: skip


def reports_text(
    reports: Sequence[Report], colour: bool, columns: int | None = None, *, only_failing: bool = False
) -> str:
    page = Page(colour=colour, columns=columns)
    for report in reports:
        parts = [each for each in report.parts if not _only_repeats(each, report)]
        for part in parts:
            is_last = report is reports[-1] and part is parts[-1]
            _add_report(page, part, only_failing, is_last=is_last)
        page.gap()
        for label, text in next_steps(report, is_last=report is reports[-1]):
            page.line(f"{label:<14}{text}" if label else text, whole=True)
    return page.text()


def _only_repeats(part: Report, report: Report) -> bool:
    """The whole rollout, if that was one phase."""

    def told(each: Report) -> set[object]:
        rows = (change for agent in each.agents for change in agent.changes)
        return {(row.agent, row.identity, row.change, row.status, summary(row)) for row in rows}

    return part is report.all_phases and part.verdict == "clean" and told(part) == told(report)


def _add_report(page: Page, whole: Report, only_failing: bool, *, is_last: bool) -> None:
    report, left_out = shown_rows(whole, only_failing)
    page.fleet = [agent.name for agent in report.agents]
    page.gap()
    page.line(headline(whole), VERDICT_COLOURS[whole.outcome])
    page.gap()
    add_findings(page, report.findings if is_last else (), indent="  ")
    _add_refusals(page, report)
    if report.command == "plan":
        _add_plan(page, report)
    else:
        _add_outputs(page, report)
        _add_step_failures(page, report)
    if report.command == "rollback":
        _add_what_was_undone(page, report)
    seen_again = [each for agent in report.agents for each in agent.resolved if isinstance(each, Gap)]
    add_unknown(page, [gap for agent in report.agents for gap in agent.unknown] + seen_again)
    _add_checks(page, report)
    _add_changes(page, report, whole)
    if left_out:
        page.line(f"  {left_out_line(left_out)}", "dim")
    _add_set_aside(page, report)
    _add_notes(page, report)
    page.legend()
    if is_last:
        add_not_covered(page, [gap for agent in report.agents for gap in agent.not_covered])


def _agents_by(report: Report, told_of: Callable[[AgentResult], Iterable[T]]) -> dict[T, list[str]]:
    """Each thing that there is to tell, with the agents of which it holds."""
    names = defaultdict(list)
    for agent in report.agents:
        for each in told_of(agent):
            names[each].append(agent.name)
    return names


def _add_refusals(page: Page, report: Report) -> None:
    for refusal, names in _agents_by(report, lambda agent: agent.refusals).items():
        page.line(f"  {page.who(names)}  REFUSED  {refusal.reason}", "red")
        if any(line.startswith("-") for line in refusal.diff):
            page.line("      (- is on the agent now, + is what the phase would write)", "dim")
        add_diff(page, refusal.diff, _REFUSED_DIFF_LINES)
    page.gap()


def _add_plan(page: Page, report: Report) -> None:
    """Agents with the same plan share one copy of it, and the rarest plan comes first."""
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
    patches = PatchWriter(page, report)
    for first, *others in sorted(plans.values(), key=len):
        names, steps = [each.name for each in (first, *others)], first.all_steps
        who = ", ".join(names) if len(names) <= MOST_NAMES else page.who(names)
        is_exact = all(each.all_steps == steps for each in others)
        page.gap()
        page.line(who if is_exact else f"{who}, as on {first.name} but each with its own home")
        for step in steps:
            _add_planned_step(page, step, partial(patches.add_planned, first.name))


def _add_planned_step(page: Page, step: StepResult, add_patch: Callable[[str, Patch], None]) -> None:
    if not step.edits or step.verdict != "clean":
        openings = {"failed": "would FAIL: ", "unknown": "UNKNOWN: ", "not run": "not planned"}
        outcome = openings.get(step.status, "")
        colour = "dim" if step.status == "unchanged" else "red" if step.status == "failed" else "yellow"
        page.line(f"  {step.name}  {step.label}  {outcome + step.detail or 'no change'}", colour)
    for edit in step.edits:
        first, *rest = edit.key.split("\n") if edit.kind == "run" else [edit.key]
        verb = "run" if edit.kind == "run" else f"{edit.kind}  {edit.change}"
        name = "" if step.name in _UNDOING else f"{step.name}  "
        page.line(f"  {name}{verb}  {first}" + (f"  ({edit.summary})" if edit.summary else ""))
        for line in rest:
            page.line(f"      | {line.expandtabs()}")
        if patch := patch_of(edit):
            add_patch(edit.key, patch)
        else:
            add_diff(page, edit.diff, _PLANNED_DIFF_LINES)


def _add_outputs(page: Page, report: Report) -> None:
    """What `exec` was run for. Agents that printed the same share one copy, and the commonest comes first."""

    def printed(agent: AgentResult) -> list[str]:
        return [step.output for step in agent.steps if report.command == "exec" and step.status == "changed"]

    for output, names in sorted(_agents_by(report, printed).items(), key=lambda item: -len(item[1])):
        page.line(f"  {', '.join(names)}" + ("" if output else "  (no output)"), whole=True)
        for line in output.replace("\r\n", "\n").expandtabs().split("\n") if output else ():
            page.line(f"      | {line}", whole=True)
    page.gap()


def _add_step_failures(page: Page, report: Report) -> None:
    def failures(agent: AgentResult) -> list[StepResult]:
        return [step for step in agent.all_steps if step.verdict != "clean"]

    def not_run(agent: AgentResult) -> list[str]:
        steps = [step.name for step in agent.steps if step.status == "not run"]
        return [joined(steps)] if steps else []

    for step, names in sorted(_agents_by(report, failures).items(), key=lambda item: len(item[1])):
        outcome, colour = f"{step.status.upper()}: {step.detail}", VERDICT_COLOURS[step.verdict]
        page.line(f"  {page.who(names)}  {step.name} ({step.label})  {outcome}", colour)
        lines = step.output.replace("\r\n", "\n").expandtabs().split("\n") if step.output else []
        if len(lines) > _OUTPUT_LINES:
            page.line(f"      | ({len(lines) - _OUTPUT_LINES} earlier lines are in --format json)", "dim")
        for line in lines[-_OUTPUT_LINES:]:
            page.line(f"      | {line[:500]}")
    for steps, names in _agents_by(report, not_run).items():
        page.line(f"  {page.who(names)}  {steps} did not run")


def _add_what_was_undone(page: Page, report: Report) -> None:
    def undone(agent: AgentResult) -> list[str]:
        done = [step for step in agent.steps if step.status == "changed"]
        edits = [edit for step in done if step.name == "restore" for edit in step.edits]
        by_verb = defaultdict(list)
        for edit in sorted(edits, key=lambda each: each.change == "removed"):
            is_job = of_kind("cron", [edit]) and edit.key != CRONTAB  # its key may well look like a file's
            key = f"the job `{edit.key}`" if is_job else edit.key
            by_verb["removed" if edit.change == "removed" else "restored"].append(key)
        labels = [step.label.partition(" ") for step in done if step.name != "restore"]
        parts = [f"{verb} {joined(keys, 5)}" for verb, keys in by_verb.items()]
        return parts + [f"{_PAST.get(verb, verb)} {rest}" for verb, _, rest in labels]

    for part, names in _agents_by(report, undone).items():
        page.line(f"  {page.who(names, spell_out=False)}  {part}", "dim")


def _add_checks(page: Page, report: Report) -> None:
    told, rows = list(_told_once(report)), []
    told.sort(key=lambda each: (each[0].rank, each[1].novelty == "open", len(each[2])))
    for badge, check, names in told:
        result = with_novelty(badge.word, check.novelty) + (f": {check.detail}" if check.detail else "")
        rows.append([page.who(names, spell_out=not check.passed), "check", check.name, result])
    page.gap()
    lines = page.aligned(rows, [_WIDEST_NAMES_OF_A_CHECK] if page.columns else repeat(WIDEST_IN_A_PIPE))
    for line, (badge, check, _) in zip(lines, told, strict=True):
        page.line(line, badge.colour)
        for said in check.output.expandtabs().split("\n")[-5:] if check.output and not check.passed else ():
            page.line(f"      | {said[:500]}")
    page.gap()


def _told_once(report: Report) -> Iterator[tuple[Badge, CheckResult, list[str]]]:
    alike: dict[tuple[Badge, str, str | None], dict[tuple[str, ...], list[tuple[str, CheckResult]]]] = (
        defaultdict(dict)
    )
    for agent in report.agents:
        for badge, check in latest_checks(agent):
            if report.command == "check" or badge == RESOLVED or not badge.is_routine:
                brief = replace(check, detail="", output="") if badge.rank > 2 else check
                said = tuple(without_home(text, agent.home) for text in (brief.detail, brief.output))
                alike[badge, check.name, check.novelty].setdefault(said, []).append((agent.name, brief))
    for (badge, *_), variants in alike.items():
        groups = sorted(variants.values(), key=len, reverse=True)
        if len(groups) > MOST_VARIANTS + 1:
            has_norm = 2 * len(groups[0]) > sum(map(len, groups))
            (name, check), *rest = (each for group in groups[has_norm:] for each in group)
            example = replace(check, detail=f"{check.detail}  (on {name}; differs by agent)")
            groups = [*groups[:has_norm], [(name, example), *rest]]
        for group in groups:
            yield badge, group[0][1], [name for name, _ in group]


def _add_changes(page: Page, report: Report, whole: Report) -> None:
    """The worst first, and among those the rarest."""
    unfolded = rows_of(report)
    rows = folded(unfolded)
    left_out = [row for row in rows if row.badge.is_routine][_MOST_ROUTINE_LINES:]
    left_out = [row for row in left_out if not any(map(patch_of, row.changes))]
    hidden = set(map(id, left_out))
    shown = [row for row in rows if id(row) not in hidden]
    odd, patches = odd_ones_out(whole, unfolded), PatchWriter(page, report)
    for row, line in zip(shown, _change_lines(page, shown), strict=True):
        while odd and len(row.agents) > MOST_NAMES:
            agents, what = odd.pop(0)
            page.line(f"  {page.who(agents)}  {what}", "yellow")
        page.line(line, row.badge.colour)
        patches.add_below(row)
    if left_out:
        count = sum(len(row.changes) for row in left_out)
        page.line(f"  and {count:,} more that pass; see --format json", "dim")
    if any(row.is_folded and not row.badge.is_routine for row in shown):
        page.line("  (** stands for many; --report FILE.html or --format json lists each)", "dim")


def _result(row: Row) -> str:
    return with_novelty(row.badge.word, row.first.novelty)


def _change_lines(page: Page, rows: Sequence[Row]) -> list[str]:
    """If six columns don't fit the screen, the key and its summary share one."""
    starts = [
        [page.who(row.agents, spell_out=not row.badge.is_routine), row.first.kind, row.first.change]
        for row in rows
    ]
    pairs = list(zip(starts, rows, strict=True))
    cells = [[*start, row.key, row.summary, _result(row)] for start, row in pairs]
    if not page.columns:
        return page.aligned(cells, repeat(WIDEST_IN_A_PIPE))
    roomy = page.aligned(cells)
    if all(width(line) <= page.columns for line in roomy):
        return roomy
    others = zip(*([*start, _result(row)] for start, row in pairs), strict=True)
    left = page.columns - 2 - sum(min(max(map(width, column)), _WIDEST_NAMES) + 2 for column in others)
    return page.aligned(
        [[*start, f"{row.key}  {row.summary}".rstrip(), _result(row)] for start, row in pairs],
        [_WIDEST_NAMES, page.columns, page.columns, left],
    )


def _add_set_aside(page: Page, report: Report) -> None:
    page.gap()
    for agent in report.agents:
        who, rest = page.who([agent.name]), agent.set_aside[_MOST_SET_ASIDE:]
        for each in agent.set_aside[:_MOST_SET_ASIDE]:
            page.line(f"  {who}  set aside  {each.key}  as {each.path}", "yellow", whole=True)
        if rest:
            where = posixpath.commonprefix([each.path for each in rest]).rpartition("/")[0]
            more = f"{len(rest):,} more below {where}; see --format json"
            page.line(f"  {who}  set aside  {more}", "yellow", whole=True)
    if any(agent.set_aside for agent in report.agents):
        kept = f"the agent keeps it for {SET_ASIDE_DAYS} days"
        page.line(f"  (what was there; {kept})", "dim")


def _add_notes(page: Page, report: Report) -> None:
    def notes(agent: AgentResult) -> list[str]:
        # A plan has it on the step's line.
        steps = [step for step in agent.all_steps if step.is_notable and report.command != "plan"]
        return [*agent.notes, *(step.detail for step in steps)]

    page.gap()
    for note, names in _agents_by(report, notes).items():
        page.line(f"  {page.who(names)}  {note}", "yellow")
    page.gap()
