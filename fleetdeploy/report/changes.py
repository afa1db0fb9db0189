"""The table of changes: the worst first, and what many agents share told once."""

from collections import defaultdict
from typing import NamedTuple

from fleetdeploy.model.change import Change
from fleetdeploy.model.result import Report
from fleetdeploy.model.snapshot import KINDS
from fleetdeploy.report import describe
from fleetdeploy.report.layout import Page

_MOST_ROUTINE_LINES = 40


class _Standing(NamedTuple):
    rank: int
    word: str
    colour: str | None
    is_routine: bool = False


def _standing(report: Report, change: Change) -> _Standing:
    if change.tolerated:
        return _Standing(4, "tolerated", "dim", is_routine=True)
    if change.status == "expected":
        return _Standing(3, "expected", None, is_routine=True)
    if change.status == "review":
        return _Standing(2, "review", "yellow")
    if report.command == "diff":
        return _Standing(0, "", "red" if change.is_loss else None)
    if report.command == "rollback":
        return _Standing(0, "STILL DIFFERS", "red")
    if report.fails(change):
        return _Standing(0, change.status.upper(), "red")
    return _Standing(1, change.status, "yellow")


def add_changes(page: Page, report: Report) -> None:
    groups = defaultdict(list)
    for agent in report.agents:
        for change in agent.changes:
            standing = _standing(report, change)
            # Each agent's rendering of a template differs, and nobody needs to read how.
            detail = change.source if standing.is_routine else describe.summary(change)
            groups[standing, change.kind, change.change, change.key, detail].append(change)
    lines = sorted(((standing, changes) for (standing, *_), changes in groups.items()), key=_order)
    routine = [line for line in lines if line[0].is_routine]
    left_out = routine[_MOST_ROUTINE_LINES:]
    shown = lines[: len(lines) - len(left_out)]
    page.table([_row(page, *line) for line in shown], [standing.colour for standing, _ in shown])
    if left_out:
        count = sum(len(changes) for _, changes in left_out)
        page.line(f"  and {count:,} more that pass; see --format json", "dim")


def _order(line: tuple[_Standing, list[Change]]) -> tuple[int, bool, bool, int]:
    standing, (change, *_) = line
    is_swap = any(move.swaps_content for move in change.moves)
    return standing.rank, not is_swap, not change.is_loss, (*KINDS, change.kind).index(change.kind)


def _row(page: Page, standing: _Standing, changes: list[Change]) -> list[str]:
    agents = list(dict.fromkeys(change.agent for change in changes))
    summaries = {describe.summary(change) for change in changes}
    summary = summaries.pop() if len(summaries) == 1 else "(differs by agent)"
    if len(changes) > len(agents):
        summary += f"  ({len(changes)} in all)"
    first, who = changes[0], page.who(agents, spell_out=not standing.is_routine)
    return [who, first.kind, first.change, first.key, summary, standing.word]
