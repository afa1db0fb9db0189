"""The word for each change of a package, and their tally."""

from collections import Counter

from fleetdeploy.model.change import Change
from fleetdeploy.model.result import Report
from fleetdeploy.text import counted

WORST_FIRST = (
    "source", "commit", "hash", "downgraded", "changed", "major", "removed", "added", "minor", "patch",
    "other",
)  # fmt: skip


def class_of(change: Change) -> str:
    words: list[str] = [
        move.level if move.what == "upgraded" and move.level else move.what for move in change.moves
    ]
    return min(words or ["other"], key=WORST_FIRST.index)


def tally(report: Report) -> str:
    """Of a `deps diff`."""
    (result,) = report.agents
    counts, parts = Counter(map(class_of, result.changes)), []
    if counts:
        kinds = ", ".join(f"{counts[word]:,} {word}" for word in WORST_FIRST if word in counts)
        failing = sum(map(report.fails, result.changes))
        parts.append(f"{counted(len(result.changes), 'change')} ({kinds}), {failing:,} failing")
    elif not result.unknown:
        parts.append(f"no change in {counted(report.sources, 'lock')}")
    if result.unknown:
        parts.append(f"{counted(len({gap.source for gap in result.unknown}), 'path')} UNKNOWN")
    if result.not_covered:
        parts.append(f"{counted(len(result.not_covered), 'changed path')} not covered")
    return "; ".join(parts)
