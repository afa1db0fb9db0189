"""Checks, refusals and notes for people. What several agents share is told once."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

from fleetdeploy.model.paths import without_home
from fleetdeploy.model.result import SET_ASIDE_DAYS, CheckResult, Refusal, Report
from fleetdeploy.report.layout import WIDEST_IN_A_PIPE, Page
from fleetdeploy.report.rows import MOST_VARIANTS
from fleetdeploy.report.standing import RESOLVED, Standing, latest_checks, with_novelty

_MOST_LINES = 40
_MOST_SET_ASIDE = 10
_WIDEST_NAMES = 12


def add_checks(page: Page, report: Report) -> None:
    told = sorted(
        _told_once(report), key=lambda each: (each[0].rank, each[1].novelty == "open", len(each[2]))
    )
    rows = [
        [
            page.who(names, spell_out=not check.passed),
            "check",
            check.name,
            with_novelty(standing.word, check.novelty) + (f": {check.detail}" if check.detail else ""),
        ]
        for standing, check, names in told
    ]
    page.gap()
    lines = page.aligned(rows, [_WIDEST_NAMES] if page.columns else repeat(WIDEST_IN_A_PIPE))
    for line, (standing, check, _) in zip(lines, told, strict=True):
        page.line(line, standing.colour)
        for said in check.output.expandtabs().split("\n")[-5:] if check.output and not check.passed else ():
            page.line(f"      | {said[:500]}")
    page.gap()


def _told_once(report: Report) -> Iterator[tuple[Standing, CheckResult, list[str]]]:
    alike: dict[tuple[Standing, str, str | None], dict[tuple[str, ...], list[tuple[str, CheckResult]]]] = (
        defaultdict(dict)
    )
    for agent in report.agents:
        for standing, check in latest_checks(agent):
            if report.command == "check" or standing == RESOLVED or not standing.is_routine:
                brief = replace(check, detail="", output="") if standing.rank > 2 else check
                said = tuple(without_home(text, agent.home) for text in (brief.detail, brief.output))
                alike[standing, check.name, check.novelty].setdefault(said, []).append((agent.name, brief))
    for (standing, *_), variants in alike.items():
        groups = sorted(variants.values(), key=len, reverse=True)
        if len(groups) > MOST_VARIANTS + 1:
            has_norm = 2 * len(groups[0]) > sum(map(len, groups))
            (name, check), *rest = (each for group in groups[has_norm:] for each in group)
            example = replace(check, detail=f"{check.detail}  (on {name}; differs by agent)")
            groups = [*groups[:has_norm], [(name, example), *rest]]
        for group in groups:
            yield standing, group[0][1], [name for name, _ in group]


def add_refusals(page: Page, report: Report) -> None:
    agents: dict[Refusal, list[str]] = defaultdict(list)
    for agent in report.agents:
        for refusal in agent.refusals:
            agents[refusal].append(agent.name)
    for refusal, names in agents.items():
        page.line(f"  {page.who(names)}  REFUSED  {refusal.reason}", "red")
        if any(line.startswith("-") for line in refusal.diff):
            page.line("      (- is on the agent now, + is what the phase would write)", "dim")
        for line in refusal.diff[:_MOST_LINES]:
            page.line(f"      {line.expandtabs()}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
        if len(refusal.diff) > _MOST_LINES:
            page.line(f"      ({len(refusal.diff) - _MOST_LINES:,} more lines are in --format json)", "dim")
    page.gap()


def add_set_aside(page: Page, report: Report) -> None:
    page.gap()
    for agent in report.agents:
        who, rest = page.who([agent.name]), agent.set_aside[_MOST_SET_ASIDE:]
        for each in agent.set_aside[:_MOST_SET_ASIDE]:
            page.line(f"  {who}  set aside  {each.key}  as {each.path}", "yellow", whole=True)
        if rest:
            where = posixpath.commonprefix([each.path for each in rest]).rpartition("/")[0]
            page.line(
                f"  {who}  set aside  {len(rest):,} more below {where}; see --format json",
                "yellow",
                whole=True,
            )
    if any(agent.set_aside for agent in report.agents):
        page.line(
            f"  (what was there, and is in no backup; the agent keeps it for {SET_ASIDE_DAYS} days)",
            "dim",
        )


def add_notes(page: Page, report: Report) -> None:
    agents = defaultdict(list)
    for agent in report.agents:
        # A step that did nothing for a reason of its own says so; in a plan, on the step's line.
        skipped = [
            step for step in agent.steps if "stays stopped" in step.detail and report.command != "plan"
        ]
        owning = [step for step in agent.steps + agent.after_success if " now owns " in step.detail]
        for note in [*agent.notes, *(step.detail for step in skipped + owning)]:
            agents[note].append(agent.name)
    page.gap()
    for note, names in agents.items():
        page.line(f"  {page.who(names)}  {note}", "yellow")
    page.gap()
