"""Finds what is surely a comment. Anything doubtful counts as code."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import accumulate

from fleetdeploy.lint.comment_syntax import PYTHON, SHELL, syntax_of
from fleetdeploy.lint.jinja_tags import TAG
from fleetdeploy.model.finding import LintSource

_Span = tuple[int, int]

# Stand-ins for Jinja's tags, which mean nothing in any language. `as_text` leaves no NUL in the text.
_EXPRESSION, _STATEMENT = "\1", "\0"
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def blank_comments(source: LintSource, text: str) -> str:
    """`text` with spaces in place of its comments."""
    is_template = source.is_command or source.path.endswith(".j2")
    host_text, jinja_comments = _without_jinja(text) if is_template else (text, [])
    syntax = SHELL if source.is_command else syntax_of(source.path, text)
    host_comments = _comments(syntax, host_text) if syntax else ()
    docstrings = sorted(_docstrings(text)) if syntax is PYTHON and not is_template else ()
    return _blanked(_blanked(_blanked(text, host_comments), jinja_comments), docstrings)


def _without_jinja(text: str) -> tuple[str, list[_Span]]:
    comments: list[_Span] = []

    def stand_in(tag: re.Match[str]) -> str:
        if tag["raw"] is not None:
            return (_EXPRESSION * (tag.start("raw") - tag.start()) + tag["raw"]).ljust(
                len(tag[0]), _EXPRESSION
            )
        if tag["closed"]:
            comments.append(tag.span())
        return (_STATEMENT if tag[0].startswith("{%") else _EXPRESSION) * len(tag[0])

    return TAG.sub(stand_in, text), comments


def _comments(syntax: re.Pattern[str], text: str) -> Iterator[_Span]:
    for token in syntax.finditer(text):
        if token["comment"] and not _may_be_quoted(text, token):
            # Jinja runs its tags inside the file's own comments, and after `{% if %}` the mark may be gone.
            certain = token[0].partition(_STATEMENT)[0]
            for part in re.finditer(f"[^{_EXPRESSION}]+", certain):
                yield token.start() + part.start(), token.start() + part.end()


def _may_be_quoted(text: str, comment: re.Match[str]) -> bool:
    """Whether the comment could be the second half of a string whose nesting we misjudged."""
    unpaired = [quote for quote in "\"'`" if re.sub(r"\w'\w", "", comment[0]).count(quote) % 2]
    if not unpaired:
        return False
    before = text[text.rfind("\n", 0, comment.start()) + 1 : comment.start()]
    return any(before.count(quote) % 2 for quote in unpaired)


def _docstrings(text: str) -> Iterator[_Span]:
    if "__doc__" in text:  # the program reads them, as docopt does for its defaults
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    lines = text.split("\n")
    line_starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def offset(line: int, byte_column: int) -> int:
        return line_starts[line - 1] + len(lines[line - 1].encode()[:byte_column].decode())

    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            first = node.body[0]
            if first.end_lineno and first.end_col_offset:
                yield offset(first.lineno, first.col_offset), offset(first.end_lineno, first.end_col_offset)


def _blanked(text: str, spans: Iterable[_Span]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])
