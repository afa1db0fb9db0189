"""Lines for a terminal. Every text passes through `printable` here, once."""

import unicodedata
from collections.abc import Iterable, Sequence

from fleetdeploy.text import counted, printable

_MOST_NAMES = 5
_WIDEST_ALIGNED = 40
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "dim": 2}


def width(text: str) -> int:
    """How many columns it takes once it is printable."""
    marks = (character for character in printable(text) if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in marks)


class Page:
    def __init__(self, *, colour: bool) -> None:
        self._colour = colour
        self._lines: list[str] = []
        self._labels: dict[tuple[str, ...], str] = {}

    def line(self, text: str, colour: str | None = None) -> None:
        self._lines.append(self._painted(printable(text), colour))

    def who(self, agents: Sequence[str], *, spell_out: bool = True) -> str:
        """A few names, or a count that the next `legend` spells out."""
        if len(agents) <= _MOST_NAMES:
            return ",".join(agents)
        label = counted(len(agents), "agent")
        if not spell_out:
            return label
        rivals = sum(len(others) == len(agents) for others in self._labels)
        return self._labels.setdefault(tuple(agents), label + (f" ({rivals + 1})" if rivals else ""))

    def legend(self) -> None:
        self.gap()
        for agents, label in self._labels.items():
            self.line(f"  {label}: {' '.join(agents)}", "dim")
        self._labels.clear()
        self.gap()

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def table(
        self, rows: Sequence[Sequence[str]], colours: Iterable[str | None] = (), indent: str = "  "
    ) -> None:
        """A cell that is far longer than the others overflows its column rather than widening it."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [
            max((len(cell) for cell in column if len(cell) <= _WIDEST_ALIGNED), default=0)
            for column in zip(*cells, strict=True)
        ]
        row_colours = iter(colours)
        for row in cells:
            shown = [cell.ljust(room) for cell, room in zip(row, widths, strict=True) if cell or room]
            self._lines.append(indent + self._painted("  ".join(shown).rstrip(), next(row_colours, None)))

    def text(self) -> str:
        return "\n".join(self._lines).rstrip("\n") + "\n"

    def _painted(self, text: str, colour: str | None) -> str:
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if colour and self._colour else text
