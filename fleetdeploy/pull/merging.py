"""Carries an edit of a rendering back into its templates.

The templates are rendered once more with a mark before each stretch of text. That tells where each character
came from, also through loops and includes. The result is only a proposal: the caller renders it again.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from fleetdeploy.formats.line_diff import LineMatcher
from fleetdeploy.frozen import frozen
from fleetdeploy.lint.comments import TAG
from fleetdeploy.pull.values import OwnValues, as_template, standing_for
from fleetdeploy.regex import regex
from fleetdeploy.render.syntax import Syntax

Texts = Mapping[Path, str]

_MARK = regex("\ue0f0([0-9]+)\ue0f1")
_TOKEN = r"\d+|[^\W\d_]+|.|\n"
_OPENS, _CLOSES = regex(r"\{%[-+]?\s*(?:if|for)\b"), regex(r"\{%[-+]?\s*end(?:if|for)\b")
_ALIKE = 0.5
_LOOK_AHEAD = 30


class ConflictError(Exception):
    """Its message says why the edit can't be taken, and quotes only the template."""


@frozen
class _Piece:
    """The text between two tags, less the white space that they trim."""

    file: Path
    start: int
    text: str
    before: str  # the tags on either side
    after: str
    after_start: int
    depth: int  # of loops and conditions
    is_raw: bool


class _Span(NamedTuple):
    """A stretch of the rendering: a piece's text, or else what the tag after it printed."""

    start: int
    end: int
    piece: int
    is_text: bool


class _Edit(NamedTuple):
    """Of the rendering. Its text is as `standing_for` marks it."""

    start: int
    end: int
    text: str


class _Splice(NamedTuple):
    """Of a piece's text. With no text, it removes the expression after the piece."""

    piece: int
    start: int
    end: int
    text: str | None


def merged(
    texts: Texts, render: Callable[[Texts], str], wanted: str, own: OwnValues, syntax: Syntax | None = None
) -> dict[Path, str]:
    """The templates that change. Raises ConflictError, and whatever `render` does.

    `syntax` is for Ansible's, and says what white space goes with a tag.
    """
    pieces = [piece for file, text in texts.items() for piece in _pieces(file, text, syntax)]
    # What a tag would strip goes too, as a mark before it would keep it.
    marks = [
        (piece, piece.start, piece.after_start, f"\ue0f0{at}\ue0f1{piece.text}")
        for at, piece in enumerate(pieces)
    ]
    rendering = _Rendering(pieces, render({**texts, **_replaced(texts, marks)}))
    if rendering.text != render(texts):
        raise ConflictError("the template filters its own text, so the edit can't be placed in it")
    by_piece = defaultdict(list)
    for splice in _chosen(rendering, _Differ(rendering, wanted, own).edits(), texts):
        by_piece[splice.piece].append(splice)
    return _replaced(
        texts, [each for at, own_splices in by_piece.items() for each in _spliced(pieces[at], own_splices)]
    )


def _pieces(file: Path, text: str, syntax: Syntax | None) -> Iterator[_Piece]:
    tags: list[tuple[int, int, bool]] = []  # each with whether raw text comes before it
    for tag in TAG.finditer(text):
        if tag["raw"] is None:
            tags.append((*tag.span(), False))
        else:
            tags += [(tag.start(), tag.start("raw"), False), (tag.end("raw"), tag.end(), True)]
    start, before, depth = 0, "", 0
    for tag_start, tag_end, is_raw in [*tags, (len(text), len(text), False)]:
        between, after = text[start:tag_start], text[tag_start:tag_end]
        kept = between.lstrip() if _trims_after(before) else between
        if syntax and syntax.trim_blocks and not is_raw and before[-2:] in ("%}", "#}") and before[-3] != "+":
            kept = kept.removeprefix("\n")
        start += len(between) - len(kept)
        if syntax and syntax.lstrip_blocks and after[:2] in ("{%", "{#") and after[2] != "+":
            indent = text[text.rfind("\n", 0, tag_start) + 1 : tag_start]
            kept = kept.removesuffix(indent) if indent.isspace() else kept
        kept = kept.rstrip() if _trims_before(after) else kept
        yield _Piece(file, start, kept, before, after, tag_start, depth, is_raw)
        depth += bool(_OPENS.match(after)) - bool(_CLOSES.match(after))
        start, before = tag_end, after


def _trims_after(tag: str) -> bool:
    return tag[-3:-2] == "-"


def _trims_before(tag: str) -> bool:
    return tag[2:3] == "-"


def _replaced(texts: Texts, changes: Sequence[tuple[_Piece, int, int, str]]) -> dict[Path, str]:
    parts: dict[Path, list[str]] = defaultdict(list)
    done: dict[Path, int] = defaultdict(int)
    for piece, start, end, new in sorted(changes, key=lambda change: change[1:3]):
        parts[piece.file] += [texts[piece.file][done[piece.file] : start], new]
        done[piece.file] = end
    return {file: "".join(own) + texts[file][done[file] :] for file, own in parts.items()}


def _spliced(piece: _Piece, splices: Sequence[_Splice]) -> Iterator[tuple[_Piece, int, int, str]]:
    text = piece.text
    for splice in sorted(splices, key=lambda each: (each.start, each.end), reverse=True):
        if splice.text is None:
            yield piece, piece.after_start, piece.after_start + len(piece.after), ""
        else:
            text = text[: splice.start] + splice.text + text[splice.end :]
    # White space beside a tag that trims must be printed.
    edges = [r"\A\s+"] * _trims_after(piece.before) + [r"\s+\Z"] * _trims_before(piece.after)
    for edge in edges:
        text = re.sub(edge, lambda space: standing_for(f"{{{{ {space[0]!r} }}}}"), text)
    yield piece, piece.start, piece.start + len(piece.text), as_template(text, is_raw=piece.is_raw)


class _Rendering:
    def __init__(self, pieces: Sequence[_Piece], marked: str) -> None:
        self.pieces, self.spans = pieces, list[_Span]()
        first, *rest = _MARK.split(marked)
        self.text, position = first + "".join(rest[1::2]), len(first)
        for number, output in zip(map(int, rest[0::2]), rest[1::2], strict=True):
            if first or number >= len(pieces) or not output.startswith(pieces[number].text):
                raise ConflictError("the template filters its own text, so the edit can't be placed in it")
            middle, end = position + len(pieces[number].text), position + len(output)
            self.spans.append(_Span(position, middle, number, True))
            self.spans += [_Span(middle, end, number, False)] if end > middle else []
            position = end
        self.times = Counter(span.piece for span in self.spans if span.is_text)

    def touching(self, start: int, end: int) -> list[_Span]:
        first = bisect_left(self.spans, start, key=lambda span: span.end)
        return self.spans[first : bisect_right(self.spans, end, key=lambda span: span.start)]

    def values_in(self, start: int, end: int) -> list[_Span]:
        spans = self.touching(start, end)
        return [span for span in spans if not span.is_text and span.start < end and start < span.end]

    def value(self, span: _Span) -> str:
        return self.text[span.start : span.end]

    def tag(self, span: _Span) -> str:
        return self.pieces[span.piece].after

    def conflict(self, span: _Span) -> ConflictError:
        tag = " ".join(self.tag(span).split())
        return ConflictError(f"the edit changes what `{tag}` prints; set that variable for this agent first")


class _Differ:
    """Finds the edits. What an expression printed stays whole, moves or goes; it never becomes text."""

    def __init__(self, rendering: _Rendering, wanted: str, own: OwnValues) -> None:
        self._rendering = rendering
        self._old, self._new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (rendering.text, wanted))
        self._starts = [0, *accumulate(map(len, self._old))]
        printed = (span for span in rendering.values_in(0, len(rendering.text)))
        everywhere = [span for span in printed if not rendering.pieces[span.piece].depth]
        self._own = own.printing(self._expressions(everywhere))
        opcodes = LineMatcher(self._old, self._new).get_opcodes()
        self._hunks = [(range(*each[1:3]), range(*each[3:5])) for each in opcodes if each[0] != "equal"]

    def edits(self) -> list[_Edit]:
        self._require_same_values()
        return [edit for old, new in self._hunks for edit in self._of_hunk(old, new)]

    def _values(self, lines: range) -> list[_Span]:
        return self._rendering.values_in(self._starts[lines.start], self._starts[lines.stop]) if lines else []

    def _expressions(self, spans: Sequence[_Span]) -> dict[str, str]:
        tags = {self._rendering.value(span): self._rendering.tag(span) for span in spans}
        return {
            value: f"{{{{ {tag[2:-2].strip('-+').strip()} }}}}"
            for value, tag in tags.items()
            if tag.startswith("{{")
        }

    @cached_property
    def _gone(self) -> dict[int, list[_Span]]:
        """The changed lines that hold values."""
        lines = (at for old, _ in self._hunks for at in old)
        return {at: spans for at in lines if (spans := self._values(range(at, at + 1)))}

    def _around(self, line: int) -> list[str]:
        """The line's text between its values."""
        edges = [edge for span in self._gone[line] for edge in (span.start, span.end)]
        edges = [self._starts[line], *edges, self._starts[line + 1]]
        return [self._rendering.text[start:end] for start, end in zip(edges[0::2], edges[1::2], strict=True)]

    def _require_same_values(self) -> None:
        """Wherever in the file the line with the other value now stands."""
        added = [self._new[at] for _, new in self._hunks for at in new]
        for line, spans in self._gone.items():
            around = [text.strip() for text in self._around(line)]
            values = [self._rendering.value(span) for span in spans]
            if not re.search(r"\w", "".join(around)):
                continue
            alike = [new for new in added if _has_in_order(new.strip(), around)]
            for span, value in zip(spans, values, strict=True):
                if alike and not any(value.strip() in _tokens(new, [value.strip()]) for new in alike):
                    raise self._rendering.conflict(span)

    @cached_property
    def _moved(self) -> dict[str, str]:
        """Each changed line that holds values, with its expressions in their place."""
        lines = {}
        for line, spans in self._gone.items():
            tags = [self._expressions([span]).get(self._rendering.value(span)) for span in spans]
            if all(tags) and not any("\n" in self._rendering.value(span) for span in spans):
                marked = [*(standing_for(tag) for tag in tags if tag), ""]
                lines[self._old[line]] = "".join(map(str.__add__, self._around(line), marked))
        return lines

    def _of_hunk(self, old: range, new: range) -> Iterator[_Edit]:
        for gone, added, is_pair in self._paired(old, new):
            start, end = self._starts[gone.start], self._starts[gone.stop]
            lines = [self._new[at] for at in added]
            if lines == self._old[gone.start : gone.stop]:
                continue
            parts = [
                each
                for each in self._rendering.touching(start, end)
                if max(each.start, start) < min(each.end, end)
            ]
            if is_pair and len(parts) > 1:
                yield from self._of_line(start, end, lines[0], self._values(gone))
                continue
            unmoved = (at for at in gone if self._old[at] not in self._new_lines)
            self._require_kept([span for at in unmoved for span in self._gone.get(at, ())], "".join(lines))
            texts = [self._moved.get(line) or self._own.marked(line, self._near(old, line)) for line in lines]
            if len(gone) == len(added):  # each stays on its own side of a tag
                yield from map(_Edit, self._starts[gone.start :], self._starts[gone.start + 1 :], texts)
            else:
                yield _Edit(start, end, "".join(texts))

    @cached_property
    def _new_lines(self) -> set[str]:
        return {self._new[at] for _, new in self._hunks for at in new}

    def _near(self, old: range, line: str) -> dict[str, str]:
        """A line that is split, joined or moved takes its values along."""
        alike = (at for at in self._gone if at in old or _likeness(self._old[at], line) >= _ALIKE)
        return self._expressions([span for at in alike for span in self._gone[at]])

    def _require_kept(self, spans: Sequence[_Span], text: str) -> None:
        for span in spans if text.strip() else ():
            value = self._rendering.value(span)
            if value not in _tokens(text, [value]):
                raise self._rendering.conflict(span)

    def _paired(self, old: range, new: range) -> Iterator[tuple[range, range, bool]]:
        """Each line with the one that it became, and between those the lines that have no match."""
        old_from, new_from = old.start, new.start
        for at in old:
            candidates = range(new_from, min(new.stop, new_from + at - old_from + _LOOK_AHEAD))
            best = max(candidates, key=lambda other: _likeness(self._old[at], self._new[other]), default=None)
            if best is None or (likeness := _likeness(self._old[at], self._new[best])) < _ALIKE:
                continue
            rivals = range(at + 1, min(old.stop, at + _LOOK_AHEAD))
            if all(_likeness(self._old[rival], self._new[best]) <= likeness for rival in rivals):
                yield range(old_from, at), range(new_from, best), False
                yield range(at, at + 1), range(best, best + 1), True
                old_from, new_from = at + 1, best + 1
        yield range(old_from, old.stop), range(new_from, new.stop), False

    def _of_line(self, start: int, end: int, line: str, spans: Sequence[_Span]) -> Iterator[_Edit]:
        text, old, position = self._rendering.text, [], start
        for span in spans:
            old += [*_tokens(text[position : span.start]), text[max(span.start, start) : min(span.end, end)]]
            position = span.end
        old += _tokens(text[position:end])
        new = _tokens(line, [*map(self._rendering.value, spans), *self._own.among(line)])
        starts, expressions = list(accumulate(map(len, old), initial=start)), self._expressions(spans)
        offsets = [0, *accumulate(map(len, new))]
        for operation, old_from, old_to, new_from, new_to in SequenceMatcher(
            None, old, new, False
        ).get_opcodes():
            if operation != "equal":
                lost = self._rendering.values_in(starts[old_from], starts[old_to])
                # Other words in the line may be its value now.
                is_only_shorter = not Counter(new) - Counter(old)
                self._require_kept(lost, "" if is_only_shorter else line)
                added = self._own.marked(line, expressions, offsets[new_from], offsets[new_to])
                yield _Edit(starts[old_from], starts[old_to], added)


def _has_in_order(line: str, parts: Sequence[str]) -> bool:
    position = len(parts[0])
    for part in parts[1:-1]:
        if (found := line.find(part, position)) < 0:
            return False
        position = found + len(part)
    return line.startswith(parts[0]) and line[position:].endswith(parts[-1])


def _tokens(text: str, values: Sequence[str] = ()) -> list[str]:
    """Each of the values is one, unless it is only a part of a number or a word."""
    whole = (
        _not_in_a_run(value[0], "<") + re.escape(value) + _not_in_a_run(value[-1], "")
        for value in sorted(filter(None, values), key=len, reverse=True)
    )
    return re.findall("|".join([*whole, _TOKEN]), text)


def _not_in_a_run(edge: str, direction: str) -> str:
    return (
        rf"(?{direction}!\d)" if edge.isdecimal() else rf"(?{direction}![^\W\d_])" if edge.isalpha() else ""
    )


def _likeness(old: str, new: str) -> float:
    if old == new:
        return 2
    ours, theirs = (set(re.findall(r"\w+|\S", line)) for line in (old, new))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def _chosen(rendering: _Rendering, edits: Sequence[_Edit], texts: Texts) -> set[_Splice]:
    """For each edit, the way of making it that a person would choose."""
    ways = [list(_ways(rendering, edit)) for edit in edits]
    proposed = Counter(splice for own in ways for splice in {each for way in own for each in way})

    def rank(way: Sequence[_Splice]) -> tuple[int, ...]:
        # Text in a loop can change only if every round changed alike.
        is_uneven = any(proposed[each] < rendering.times[each.piece] for each in way)
        placed = [(each, rendering.pieces[each.piece]) for each in way]
        return (
            is_uneven,
            -max(rendering.times[each.piece] for each in way),
            sum(_leaves_its_line(*each) for each in placed),
            sum(_is_trimmed(*each) for each in placed),
            sum(_shares_a_line(splice, piece, texts[piece.file]) for splice, piece in placed),
            len(way),
            min(piece.depth for _, piece in placed),
        )

    chosen: set[_Splice] = set()
    for edit, own in zip(edits, ways, strict=True):
        if not own:
            raise rendering.conflict(rendering.values_in(edit.start, edit.end)[0])
        best = min(own, key=rank)
        if rank(best)[0]:
            raise ConflictError(
                "the edit is to some rounds of a loop, and not to all; change what it loops over"
            )
        chosen.update(best)
    return chosen


def _ways(rendering: _Rendering, edit: _Edit) -> Iterator[list[_Splice]]:
    """Whole lines may as well take the line end before them, as `{%-` does."""
    edits, (start, end, text) = [edit], edit
    old = rendering.text[start:end]
    if rendering.text[start - 1 : start] == "\n" and all(each.endswith("\n") for each in (old, text) if each):
        edits.append(_Edit(start - 1, end - 1, text and "\n" + text[:-1]))
    for start, end, text in edits:
        spans = rendering.touching(start, end)
        values = rendering.values_in(start, end)
        if any(
            each.start < start or end < each.end or not rendering.tag(each).startswith("{{")
            for each in values
        ):
            continue
        stretches = [
            _Splice(span.piece, max(start, span.start) - span.start, min(end, span.end) - span.start, "")
            for span in spans
            if span.is_text
        ]
        removals = [each for each in stretches if each.start < each.end]
        removals += [_Splice(span.piece, 0, 0, None) for span in values]
        if not text:
            yield removals
        # What replaces a text stays where that was, inside or outside a condition.
        places = [each for each in stretches if each.start < each.end] or stretches
        for place in places if text else ():
            yield [*(each for each in removals if each is not place), place._replace(text=text)]


def _leaves_its_line(splice: _Splice, piece: _Piece) -> bool:
    """Whether it would put the start of a line behind the text before that, ahead of a tag."""
    is_a_part = bool(splice.text) and "\n" not in str(splice.text) and not piece.after.startswith("{{")
    return is_a_part and splice.start == len(piece.text) and piece.text.endswith("\n")


def _is_trimmed(splice: _Splice, piece: _Piece) -> bool:
    if splice.text is None:
        return False
    text = piece.text[: splice.start] + splice.text + piece.text[splice.end :]
    return (_trims_after(piece.before) and text[:1].isspace()) or (
        _trims_before(piece.after) and text[-1:].isspace()
    )


def _shares_a_line(splice: _Splice, piece: _Piece, source: str) -> bool:
    """Whether it would put new lines right behind a tag."""
    at, text = piece.start + splice.start, splice.text or ""
    return text.endswith("\n") and not text.startswith("\n") and source[at - 1 : at] not in ("", "\n")
