"""Edits a mapping between braces, as JSON, JSON5 and YAML write it."""

from collections.abc import Sequence

from fleetdeploy.regex import regex

Span = tuple[int, int]

_COMMENT = r"(?://|#)[^\r\n]*|/\*(?:[^*]|\*(?!/))*\*/"
_COMMA = regex(rf"(?>\s|{_COMMENT})*+,")
_REST_OF_THE_LINE = regex(rf"(?>[ \t]|{_COMMENT})*+\r?\n")


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def indent_before(text: str, offset: int) -> str | None:
    """None unless it is the first thing on its line."""
    before = text[line_start(text, offset) : offset]
    return None if before.strip() else before


def with_entry(text: str, closing: int, entries: Sequence[Span], entry: str) -> str:
    """At the end. It gets a line of its own if the last entry has one, and a comma if that has."""
    if not entries:
        return text[:closing] + entry + text[closing:]
    start, end = entries[-1]
    comma, indent = _COMMA.match(text, end), indent_before(text, start)
    rest = _REST_OF_THE_LINE.match(text, comma.end() if comma else end)
    if indent is None or not rest:
        return f"{text[:end]}, {entry}{text[end:]}"
    before, after = ("", ",") if comma else (",", "")
    return f"{text[:end]}{before}{text[end : rest.end()]}{indent}{entry}{after}\n{text[rest.end() :]}"


def without_entry(text: str, entries: Sequence[Span], index: int) -> str:
    """A comment on the entry's own line goes with it."""
    start, end = entries[index]
    comma = _COMMA.match(text, end)
    end = comma.end() if comma else end
    rest = _REST_OF_THE_LINE.match(text, end)
    if rest and indent_before(text, start) is not None:
        start, end = line_start(text, start), rest.end()
    elif comma and not rest:
        end = len(text) - len(text[end:].lstrip(" "))
    elif index:
        start = len(text[:start].rstrip(" "))
    head = text[:start]
    if not comma and index and (earlier := _COMMA.match(text, entries[index - 1][1])):
        head = head[: earlier.end() - 1] + head[earlier.end() :]
    return head + text[end:]
