"""The table of changes: the worst first, and among those the rarest."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat

from fleetdeploy.model.paths import without_home
from fleetdeploy.model.result import Report
from fleetdeploy.report.folding import folded
from fleetdeploy.report.layout import MOST_NAMES, WIDEST_IN_A_PIPE, Page, width
from fleetdeploy.report.rows import Row, rows_of
from fleetdeploy.report.standing import RESOLVED, with_novelty
from fleetdeploy.text import counted

_MOST_ROUTINE_LINES = 40
_WIDEST_NAMES = 18


def add_changes(page: Page, report: Report) -> None:
    unfolded = rows_of(report)
    rows = folded(unfolded)
    left_out = [row for row in rows if row.standing.is_routine][_MOST_ROUTINE_LINES:]
    shown = rows[: len(rows) - len(left_out)]
    odd = odd_ones_out(report, unfolded)
    for row, line in zip(shown, _lines(page, shown), strict=True):
        while odd and len(row.agents) > MOST_NAMES:
            agents, what = odd.pop(0)
            page.line(f"  {page.who(agents)}  {what}", "yellow")
        page.line(line, row.standing.colour)
    if left_out:
        count = sum(len(row.changes) for row in left_out)
        page.line(f"  and {count:,} more that pass; see --format json", "dim")
    if any(row.is_folded and not row.standing.is_routine for row in shown):
        page.line("  (** stands for many; --report FILE.html or --format json lists each)", "dim")


def odd_ones_out(report: Report, rows: Sequence[Row]) -> list[tuple[tuple[str, ...], str]]:
    """The few agents on which nothing happened to a record that changed on all the others."""
    seen = [agent for agent in report.agents if agent.compared and not agent.unknown]
    common = [
        row for row in rows if len(row.agents) > max(MOST_NAMES, 0.8 * len(seen)) and row.standing != RESOLVED
    ]
    changed = {
        agent.name: {(change.kind, without_home(change.key, agent.home)) for change in agent.changes}
        for agent in (seen if common else ())
    }
    homes = {agent.name: agent.home for agent in report.agents}
    lacking = defaultdict(list)
    for row in common:
        record = row.first.kind, without_home(row.first.key, homes.get(row.first.agent))
        if odd := tuple(name for name, records in changed.items() if record not in records):
            lacking[odd].append(row)
    return [(odd, _what_is_lacking(each)) for odd, each in lacking.items()][:MOST_NAMES]


def _what_is_lacking(rows: Sequence[Row]) -> str:
    more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
    others = counted(len(rows[0].agents), "other")
    return f"unlike {others}, no change to {rows[0].first.kind} {rows[0].key}{more}"


def _result(row: Row) -> str:
    return with_novelty(row.standing.word, row.first.novelty)


def _lines(page: Page, rows: Sequence[Row]) -> list[str]:
    """If six columns don't fit the screen, the key and its summary share one."""
    starts = [
        [page.who(row.agents, spell_out=not row.standing.is_routine), row.first.kind, row.first.change]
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
