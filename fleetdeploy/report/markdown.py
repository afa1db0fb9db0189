"""Markdown for a pull request's comment or a job's summary."""

import re
from collections.abc import Callable, Sequence

from fleetdeploy.text import counted, printable

# GitHub takes 65,536 characters in a comment.
_MOST_BYTES = 60_000
_MOST_OPEN_ROWS = 20
_LONGEST_CELL = 300
_LONGEST_CODE = 2000


def inert(text: str, *, in_table: bool = True) -> str:
    """Text that can start no markup, link, mention or reference."""
    text = printable(text)
    text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."
    if re.fullmatch(r"[A-Za-z0-9 .,;()/>+=-]*", text) and not re.search(r"(?i)www\.|gh-\d|^[->+=]", text):
        return text
    # In a table, GitHub splits at `|` even inside code, and then drops the backslash before it.
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    escaped = text.replace("\\", "\\\\").replace("|", "\\|") if in_table and "|" in text else text
    return f"{fence} {escaped} {fence}" if "`" in text else f"`{escaped}`"


def prose(text: str) -> str:
    """A sentence, of which only the words that could start something are set as code."""
    text = text if len(text) <= 2 * _LONGEST_CELL else text[: 2 * _LONGEST_CELL] + "..."
    return " ".join(
        f"`{printable(code)}`{end}"
        if code
        else inert(word.removesuffix(":"), in_table=False) + ":" * word.endswith(":")
        for code, end, word in re.findall(r"`([^`]+)`([,.;:]?)(?![^ ])|([^ ]+)", text)
    )


class Markdown:
    def __init__(self, summary: str, detail: str = "") -> None:
        self._lines = [f"**{summary}**" + (f" {inert(detail)}" if detail else "")]

    def notes(self, texts: Sequence[str]) -> None:
        self.table(["Note"], [[text] for text in texts], "notes")

    def paragraph(self, markdown: str) -> None:
        self._lines += ["", markdown] if len(markdown.encode()) < self._room() else []

    def code(self, caption: str, lines: Sequence[str], language: str = "text") -> None:
        """`caption` is Markdown. A block that would take much of the room left is left out, and says so."""
        cut = "... (the rest is in --format json)"
        body = "\n".join(
            printable(line.expandtabs()[:_LONGEST_CODE]) + cut * (len(line) > _LONGEST_CODE) for line in lines
        )
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
        block = f"{caption}:\n\n{fence}{language}\n{body}\n{fence}"
        if lines:
            fits = 4 * len(block.encode()) < self._room()
            self.paragraph(block if fits else f"{caption}: too long for this page; see `--format json`.")

    def _room(self) -> int:
        return _MOST_BYTES - len("\n".join(self._lines).encode())

    def table(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        what: str,
        heading: str = "",
        share: float = 1,
    ) -> None:
        """The first rows stay open, the rest are folded, and those past its `share` of the room counted."""
        if not rows:
            return
        top = [_row(header), _row(["---"] * len(header), str)]
        self._lines += ["", f"#### {heading}"] if heading else []
        room = share * self._room() - len("\n".join([*top, *top]).encode())
        kept = []
        for row in map(_row, rows):
            room -= len(row.encode()) + 1
            if room < 0:
                break
            kept.append(row)
        self._lines += ["", *top, *kept[:_MOST_OPEN_ROWS]] if kept else []
        if folded := kept[_MOST_OPEN_ROWS:]:
            summary = f"<details><summary>{len(folded):,} more {what}</summary>"
            self._lines += ["", summary, "", *top, *folded, "", "</details>"]
        if cut := len(rows) - len(kept):
            self._lines += ["", f"{counted(cut, 'row')} did not fit; `--format json` has them all."]

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


def _row(cells: Sequence[str], escape: Callable[[str], str] = inert) -> str:
    return f"| {' | '.join(map(escape, cells))} |"
