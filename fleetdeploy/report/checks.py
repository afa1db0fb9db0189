"""Checks, refusals and notes for people. What several agents share is told once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.model.result import (
    DIFFERS_FOR_NOW,
    MATCHES_NOTHING,
    NO_SUCH_CONFIG,
    AgentResult,
    CheckResult,
    Refusal,
    Report,
)
from fleetdeploy.report.layout import Page

_MOST_LINES = 40

_Standing = tuple[int, str, str]  # its rank, its word and its colour


def add_checks(page: Page, report: Report) -> None:
    agents: dict[tuple[_Standing, CheckResult], list[str]] = defaultdict(list)
    for agent in report.agents:
        for standing, check in _worth_telling(agent, report.command == "check"):
            agents[standing, replace(check, detail="") if standing[0] > 2 else check].append(agent.name)
    page.gap()
    for ((_, word, colour), check), names in sorted(agents.items(), key=lambda item: item[0][0][0]):
        who = page.who(names, spell_out=not check.passed)
        page.line(
            f"  {who}  check  {check.name}  {word}" + (f": {check.detail}" if check.detail else ""), colour
        )
        for line in check.output.expandtabs().split("\n")[-5:] if check.output and not check.passed else ():
            page.line(f"      | {line[:500]}")
    page.gap()


def _worth_telling(agent: AgentResult, tells_passes: bool) -> Iterator[tuple[_Standing, CheckResult]]:
    checked_after = {check.name for check in agent.checks if check.when == "after"}
    failed_before = {check.name for check in agent.checks if check.when == "before" and check.passed is False}
    for check in agent.checks:
        if check.when == "before" and check.name in checked_after:
            continue
        if check.passed and check.name in failed_before:
            yield (3, "passes now", "green"), check
        elif check.passed and (MATCHES_NOTHING in check.detail or NO_SUCH_CONFIG in check.detail):
            yield (2, "passes", "yellow"), check
        elif check.passed:
            yield from [((4, "ok", "dim"), check)] if tells_passes else []
        elif check.passed is None:
            yield (1, "could not run" if check.excused else "UNKNOWN", "yellow"), check
        elif not check.excused:
            yield (
                (0, "FAILED, and the phase requires it" if check.when == "before" else "FAILED", "red"),
                check,
            )
        else:
            word = (
                "failed (optional)"
                if check.optional
                else "failed"
                if check.when == "now" or DIFFERS_FOR_NOW in check.detail
                else "already failing"
            )
            yield (2, word, "yellow"), check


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


def add_notes(page: Page, report: Report) -> None:
    agents = defaultdict(list)
    for agent in report.agents:
        # A step that did nothing for a reason of its own says so; in a plan, on the step's line.
        skipped = [
            step for step in agent.steps if "stays stopped" in step.detail and report.command != "plan"
        ]
        for note in [*agent.notes, *(step.detail for step in skipped)]:
            agents[note].append(agent.name)
    page.gap()
    for note, names in agents.items():
        page.line(f"  {page.who(names)}  {note}", "yellow")
    page.gap()
