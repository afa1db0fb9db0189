"""Boils a copied file of any size down to its start and the passages that hold a literal."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from fleetdeploy.errors import CannotLookError
from fleetdeploy.lint.cleared import remembered_hits
from fleetdeploy.lint.hits import Origin, Text
from fleetdeploy.lint.prefilter import may_match
from fleetdeploy.lint.sources import MOST_BYTES, streamed_text
from fleetdeploy.model.finding import LintSource
from fleetdeploy.model.stream import Data, Stream, chunks_of
from fleetdeploy.store.store import Store
from fleetdeploy.text import printable

Span = tuple[int, int]

_PIECE = 32 << 10
_OVERLAP = 5 << 10  # more than a rule must see at once, as of a JWT
_PIECES_AT_ONCE = 200
_CONTEXT = 700  # more than a rule looks around its literal
_MOST_LINES = 100_000  # semgrep takes 140 bytes for each
_MOST_LITERALS = 10_000
# Rules pass over a whole Dockerfile, and a piece may happen to start like one.
_NO_START = "-\n"


@dataclass(frozen=True)
class _Piece:
    text: str
    own: range  # the rest overlaps its neighbours
    offset: int  # of its text, in the file
    line: int
    column: int


def boil_down(text: Text, data: Data, others: Callable[[str], Iterable[Span]], store: Store | None) -> None:
    """`others` finds what the rules that know the inventory look for."""
    stream = streamed_text(_all_of(data, text), is_binary=bool(text.place))
    start = ""
    while len(start) <= MOST_BYTES and (chunk := next(stream, None)) is not None:
        start += chunk
    text.head = covered = _length_of_head(start)
    kept = [start[:covered]]
    line = kept[0].count("\n") + 1
    pieces = (piece for piece in _pieces(chain([start], stream)) if piece.offset + len(piece.text) > covered)
    for count, (piece, literal) in enumerate(_literals(text, pieces, others, store)):
        if count == _MOST_LITERALS:
            name = printable(text.source.path)
            raise CannotLookError(f"there are too many literals to list in {name}; fix it or leave it out")
        left, right = _passage(piece.text, literal)
        if piece.offset + right <= covered:
            continue
        if piece.offset + left > covered:
            kept.append("\n\n")
            line += 2
            text.origins.append(Origin(line, *_position(piece, left)))
        kept.append(piece.text[max(left, covered - piece.offset) : right])
        line += kept[-1].count("\n")
        covered = piece.offset + right
    text.text = "".join(kept)


def _length_of_head(start: str) -> int:
    lines = start[:MOST_BYTES].split("\n", _MOST_LINES)
    return min(len(start), MOST_BYTES) - (len(lines[-1]) if len(lines) > 1 else 0)


def _all_of(data: Data, text: Text) -> Stream:
    def chunks() -> Iterator[bytes]:
        size = 0
        for chunk in chunks_of(data):
            size += len(chunk)
            yield chunk
        if size < len(data):
            raise CannotLookError(f"{printable(text.source.path)} can't be read to its end; try again")

    return Stream(len(data), chunks)


def _pieces(chunks: Iterable[str]) -> Iterator[_Piece]:
    held, offset, line, column, own_start = "", 0, 1, 1, 0
    for chunk in chunks:
        held, at = held + chunk, 0
        while len(held) - at > _PIECE + 2 * _OVERLAP:
            text = held[at : at + _PIECE + 2 * _OVERLAP]
            piece = _Piece(text, range(own_start, _PIECE + _OVERLAP), offset, line, column)
            yield piece
            line, column = _position(piece, _PIECE)
            at, offset, own_start = at + _PIECE, offset + _PIECE, _OVERLAP
        held = held[at:]
    yield _Piece(held, range(own_start, len(held)), offset, line, column)


def _position(piece: _Piece, at: int) -> tuple[int, int]:
    lines = piece.text.count("\n", 0, at)
    return piece.line + lines, at - piece.text.rfind("\n", 0, at) if lines else piece.column + at


def _literals(
    whole: Text, pieces: Iterable[_Piece], others: Callable[[str], Iterable[Span]], store: Store | None
) -> Iterator[tuple[_Piece, Span]]:
    """In the file's order."""
    found = ((piece, [] if whole.place else list(others(piece.text))) for piece in pieces)
    due = ((piece, spans) for piece, spans in found if spans or may_match(piece.text, bool(whole.place)))
    while batch := list(islice(due, _PIECES_AT_ONCE)):
        spans_of = {}
        for piece, spans in batch:
            source = LintSource(whole.source.path, (_NO_START + piece.text).encode())
            spans_of[Text(source, place=whole.place, head=0)] = spans
        for hit in remembered_hits(list(spans_of), store):
            spans_of[hit.text].append((hit.start - len(_NO_START), hit.end - len(_NO_START)))
        for piece, spans in batch:
            yield from ((piece, span) for span in sorted(spans) if span[0] in piece.own)


def _passage(text: str, literal: Span) -> Span:
    """Whole lines if they are short, or else whole words, as the end of a URL may look like a path."""
    left, right = max(literal[0] - _CONTEXT, 0), literal[1] + _CONTEXT
    before, after = text[max(left - _CONTEXT, 0) : left], text[right : right + _CONTEXT]
    to_the_left = re.search(r"\n[^\n]*\Z", before) or re.search(r"""[\s"'][^\s"']*\Z""", before)
    to_the_right = re.search(r"\n", after) or re.search(r"""[\s"']""", after)
    return (
        left - (len(to_the_left[0]) - 1 if to_the_left else len(before)),
        min(right + (to_the_right.end() if to_the_right else len(after)), len(text)),
    )
