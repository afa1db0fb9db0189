"""A rule's match in a text, and its way to a finding that is safe to print."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from fleetdeploy.lint.comments import TAG, blank_comments, with_usual_tags
from fleetdeploy.lint.places import BINARY, Place, place_of
from fleetdeploy.lint.sources import as_text, strings_of
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model.finding import Finding, LintSource, Severity
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.watch import BUILT_IN_SECRET

_EXCERPT_MARGIN = 100
_NEARBY = 300
_SHORTEST_RANDOM_SECRET = 20
_LONGEST_MASKED_LINE = 20_000


class Origin(NamedTuple):
    """Where a passage of a large file starts."""

    line: int  # in the text
    line_in_file: int
    column_in_file: int


@dataclass(eq=False)
class Text:
    """A source as lint reads it. A step's text also knows where in the inventory it was written."""

    source: LintSource
    within: "Text | None" = None
    span: tuple[int, int] = (0, 0)
    is_private: bool = False
    is_found: bool = False  # in a folder or by name, and shipped by no phase
    place: Place | None = None  # if only its secrets count
    # Of a large file, the text is its start, which is this long, and then some passages.
    head: int | None = None
    origins: list[Origin] = field(default_factory=list)

    @classmethod
    def found(cls, source: LintSource, place: Place | None = None) -> "Text":
        place = place or place_of(source)
        if place is BINARY:
            return cls(strings_of(source), is_private=True, is_found=True, place=place)
        return cls(source, is_found=True, place=place)

    @cached_property
    def may_be_quoted(self) -> bool:
        name = "/" + self.source.path.rpartition("/")[2].removesuffix(".j2")
        return not (self.is_private or PathPatterns(BUILT_IN_SECRET, "/").hits(name, is_folder=False))

    @cached_property
    def _tags(self) -> list[re.Match[str]]:
        return list(TAG.finditer(with_usual_tags(self.text)))

    def tag_at(self, offset: int) -> re.Match[str] | None:
        """The Jinja tag or raw block that holds this character, if any."""
        index = bisect_right(self._tags, offset, key=lambda tag: tag.start()) - 1
        return self._tags[index] if index >= 0 and offset < self._tags[index].end() else None

    def is_in_a_tag(self, offset: int) -> bool:
        tag = self.tag_at(offset)
        return tag is not None and tag["raw"] is None

    @cached_property
    def text(self) -> str:
        return as_text(self.source.content)

    @cached_property
    def code(self) -> str:
        """The text with spaces in place of its comments. Nothing is sure to be one in a passage."""
        start = self.text[: self.head]
        return blank_comments(self.source, start) + self.text[len(start) :]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(line_end.end() for line_end in re.finditer("\n", self.text))]

    def offset(self, line: int, column: int = 1) -> int:
        line = max(min(line, len(self._line_starts)), 1)
        return min(self._line_starts[line - 1] + column - 1, len(self.text))

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def position_in_file(self, offset: int) -> tuple[int, int]:
        line, column = self.position(offset)
        if not (index := bisect_right(self.origins, line, key=lambda origin: origin.line)):
            return line, column
        origin = self.origins[index - 1]
        shift = origin.column_in_file - 1 if line == origin.line else 0
        return origin.line_in_file + line - origin.line, column + shift


@dataclass(frozen=True)
class Hit:
    text: Text
    start: int
    end: int
    rule: str
    message: str
    severity: Severity = "error"
    kind: str = ""  # of a literal: path, user, host or secret
    owners: tuple[str, ...] = ()  # the agents whose value it is,
    variable: str | None = None  # and the variable that holds it
    stands_for: tuple[str, ...] = ()  # other rules that matched the same literal

    @classmethod
    def on_line(cls, text: Text, line: int, rule: str, message: str) -> "Hit":
        start = text.offset(line)
        content = text.lines[text.position(start)[0] - 1]
        indent = len(content) - len(content.lstrip())
        return cls(text, start + indent, start + max(indent, len(content.rstrip())), rule, message)

    @property
    def literal(self) -> str:
        return self.text.text[self.start : self.end]

    @property
    def before(self) -> str:
        return self.text.text[max(self.start - _NEARBY, 0) : self.start]

    @property
    def after(self) -> str:
        return self.text.text[self.end : self.end + _NEARBY]

    def overlaps(self, other: "Hit") -> bool:
        return self.text is other.text and self.start < other.end and other.start < self.end

    def in_file(self) -> "Hit":
        """The same hit in the file that a person edits. YAML's quoting and folding move a step's text."""
        file, (start, end) = self.text.within, self.text.span
        if file is None:
            return self
        matches = re.finditer(re.escape(self.literal), file.text[start:end])
        places = [start + match.start() for match in matches]
        earlier = self.text.text.count(self.literal, 0, self.start)
        if earlier < len(places):
            return replace(self, text=file, start=places[earlier], end=places[earlier] + len(self.literal))
        return replace(self, text=file, start=start, end=start + 1)


def as_findings(hits: Iterable[Hit], secrets: Iterable[Hit], redactor: Redactor) -> list[Finding]:
    """`secrets` are never shown, even those that were suppressed."""
    hidden_from: dict[tuple[Text, int], int] = {}
    secret_rules = set()
    for secret in (hit.in_file() for hit in secrets):
        secret_rules.add(secret.rule)
        line, column = secret.text.position(secret.start)
        hidden_from[secret.text, line] = min(column - 1, hidden_from.get((secret.text, line), column))
    findings = set()
    for hit in (hit.in_file() for hit in hits):
        line, column = hit.text.position(hit.start)
        content = hit.text.lines[line - 1]
        end = min(column - 1 + hit.end - hit.start, len(content))
        message = redactor.mask_message(hit.message)
        row, start = hit.text.position_in_file(hit.start)
        finding = Finding(
            hit.text.source.path, row, start, hit.rule, hit.severity, message, start - column + end + 1
        )
        if hit.text.may_be_quoted:
            cut = hidden_from.get((hit.text, line))
            shown = content if cut is None else content[:cut] + MASK
            finding = _with_excerpt(finding, shown, column - 1, end, redactor)
        if hit.rule in secret_rules:
            finding = replace(finding, check_digits=_check_digits(hit.literal))
        findings.add(finding)
    return sorted(findings)


def _check_digits(secret: str) -> str:
    """Enough to tell that it was replaced, and too few to confirm a guess. A short one may be a password."""
    digest = hashlib.sha256("".join(secret.split()).encode(errors="replace")).hexdigest()
    return digest[: 4 if len(secret) >= _SHORTEST_RANDOM_SECRET else 2]


def _with_excerpt(finding: Finding, line: str, start: int, end: int, redactor: Redactor) -> Finding:
    if len(line) > _LONGEST_MASKED_LINE:
        return finding
    masked = redactor.mask(line)
    if masked != line:
        start, end = (min(len(redactor.mask(line[:place])), len(masked)) for place in (start, end))
        start = min(start, max(len(masked) - len(MASK), 0))
    left, right = max(start - _EXCERPT_MARGIN, 0), min(end, start + _EXCERPT_MARGIN) + _EXCERPT_MARGIN
    return replace(finding, excerpt=masked[left:right], marked=(start - left, min(end, right) - left))
