"""Markdown for a pull request's comment or a job's summary."""

import re
from collections.abc import Callable, Sequence

from fleetdeploy.text import counted, printable

# GitHub takes 65,536 characters in a comment.
_MOST_BYTES = 60_000
_MOST_OPEN_ROWS = 20
_LONGEST_CELL = 300


def inert(text: str) -> str:
    """Text that can start no markup, link, mention or reference."""
    text = printable(text)
    text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."
    if re.fullmatch(r"[A-Za-z0-9 .,;()/>+=-]*", text) and not re.search(r"(?i)www\.|gh-\d|^[->+=]", text):
        return text
    # In a table, GitHub splits at `|` even inside code, and then drops the backslash before it.
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    escaped = text.replace("\\", "\\\\").replace("|", "\\|") if "|" in text else text
    return f"{fence} {escaped} {fence}" if "`" in text else f"`{escaped}`"


class Markdown:
    def __init__(self, summary: str, detail: str = "") -> None:
        self._lines = [f"**{summary}**" + (f" {inert(detail)}" if detail else "")]

    def notes(self, texts: Sequence[str]) -> None:
        self.table(["Note"], [[text] for text in texts], "notes")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[str]], what: str) -> None:
        """The first rows stay open, the rest are folded, and what would pass the size limit is counted."""
        if not rows:
            return
        top = [_row(header), _row(["---"] * len(header), str)]
        room = _MOST_BYTES - len("\n".join([*self._lines, *top, *top]).encode())
        kept = []
        for row in map(_row, rows):
            room -= len(row.encode()) + 1
            if room < 0:
                break
            kept.append(row)
        self._lines += ["", *top, *kept[:_MOST_OPEN_ROWS]] if kept else []
        if folded := kept[_MOST_OPEN_ROWS:]:
            self._lines += [
                "",
                f"<details><summary>{len(folded):,} more {what}</summary>",
                "",
                *top,
                *folded,
                "",
                "</details>",
            ]
        if len(kept) < len(rows):
            self._lines += [
                "",
                f"{counted(len(rows) - len(kept), 'row')} did not fit; `--format json` has them all.",
            ]

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


def _row(cells: Sequence[str], escape: Callable[[str], str] = inert) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
