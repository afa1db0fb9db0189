"""What the rows found, as Markdown."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.timing import Samples

_HOLDS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge, "over": operator.gt}


@dataclass(frozen=True)
class Bound:
    relation: Literal["at most", "under", "at least", "over"]
    limit: float

    def holds(self, value: float) -> bool:
        return bool(_HOLDS[self.relation](value, self.limit))

    def verdict(self, value: float) -> str:
        return f"{self.relation} {self.limit:,g}: {'met' if self.holds(value) else '**missed**'}"


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    must: Bound | None = None
    aim: Bound | None = None

    def cells(self) -> list[str]:
        shown = f"{self.value:,.0f}" if self.value >= 100 or self.value % 1 == 0 else f"{self.value:.2f}"
        return [
            self.what,
            shown,
            *(each.verdict(self.value) if each else "" for each in (self.must, self.aim)),
        ]


@dataclass(frozen=True)
class Result:
    work: str
    figures: Sequence[Figure]
    times: Mapping[str, Samples] = field(default_factory=dict)

    @property
    def misses_a_must(self) -> bool:
        return any(figure.must and not figure.must.holds(figure.value) for figure in self.figures)


def markdown(results: Sequence[Result]) -> str:
    figures = [(each.work, [figure.cells() for figure in each.figures]) for each in results]
    times = [(each.work, [_time_cells(*entry) for entry in each.times.items()]) for each in results]
    return "\n".join(
        [
            _table(["Work", "Figure", "Measured", "Must", "Aim"], figures),
            _table(["Work", "Command", "Seconds", "Range", "Runs", "CPU seconds", "Peak MB"], times),
        ]
    )


def _time_cells(name: str, samples: Samples) -> list[str]:
    seconds = [sample.seconds for sample in samples.each]
    spread = f"{min(seconds):.3g} to {max(seconds):.3g}" if len(seconds) > 1 else ""
    figures = [f"{samples.seconds:.3g}", spread, str(len(seconds)), f"{samples.cpu:.3g}"]
    return [name, *figures, f"{samples.megabytes:.0f}"]


def _table(header: Sequence[str], groups: Iterable[tuple[str, list[list[str]]]]) -> str:
    rows = [["" if place else work, *cells] for work, group in groups for place, cells in enumerate(group)]
    lines = [f"| {' | '.join(cells)} |\n" for cells in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]]) if rows else ""
