"""Lint: semgrep's matches, less those in comments, placed where the user wrote them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from fleetdeploy.lint.comments import blank_comments
from fleetdeploy.lint.content import as_text, is_binary
from fleetdeploy.lint.semgrep import Match, Target, search
from fleetdeploy.model.finding import Finding, LintSource
from fleetdeploy.text import printable


def scan(sources: Sequence[LintSource]) -> list[Finding]:
    """Every finding, sorted. Raises CannotLookError unless all text was examined."""
    readable = [source for source in sources if source.is_command or not is_binary(source.content)]
    if not readable:
        return []
    targets = [Target(source.path, as_text(source.content)) for source in readable]
    findings: set[Finding] = set()
    for source, target, matches in zip(readable, targets, search(targets), strict=True):
        if matches:
            findings.update(_findings(source, target.text, matches))
    return sorted(findings)


def _findings(source: LintSource, text: str, matches: list[Match]) -> Iterator[Finding]:
    code = blank_comments(source, text)
    line_starts = [0, *(line_end.end() for line_end in re.finditer("\n", text))]
    for offset, match in _at_characters(text, _one_per_literal(matches)):
        if code[offset] != text[offset]:
            continue
        line = bisect_right(line_starts, offset) - 1
        column = offset - line_starts[line]
        # A command's later lines are taken to be indented like its first, as in a YAML block.
        yield Finding(
            source.path,
            source.line + line,
            source.column + column,
            match.rule,
            match.severity,
            printable(match.message),
        )


def _one_per_literal(matches: list[Match]) -> list[Match]:
    kept: list[Match] = []
    for match in sorted(matches, key=lambda match: match.start):
        if not kept or kept[-1].end <= match.start:
            kept.append(match)
        elif match.precedence > kept[-1].precedence:
            kept[-1] = match
    return kept


def _at_characters(text: str, ordered: list[Match]) -> Iterator[tuple[int, Match]]:
    """semgrep counts bytes."""
    encoded = text.encode()
    characters = counted_bytes = 0
    for match in ordered:
        characters += len(encoded[counted_bytes : match.start].decode())
        counted_bytes = match.start
        yield characters, match
