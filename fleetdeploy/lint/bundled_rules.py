"""The bundled semgrep rules' matches, less those in comments."""

from collections.abc import Iterator, Sequence

from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.semgrep import Match, Target, search


def literal_hits(texts: Sequence[Text]) -> list[Hit]:
    """Raises CannotLookError unless all text was examined."""
    if not texts:
        return []
    matches = search([Target(text.source.path, text.text) for text in texts])
    hits = (
        hit
        for text, found in zip(texts, matches, strict=True)
        for hit in as_hits(text, _one_per_literal(found))
    )
    return [hit for hit in hits if hit.text.code[hit.start : hit.start + 1] == hit.literal[:1]]


def _one_per_literal(matches: list[Match]) -> list[Match]:
    kept: list[Match] = []
    for match in sorted(matches, key=lambda match: match.start):
        if not kept or kept[-1].end <= match.start:
            kept.append(match)
        elif match.precedence > kept[-1].precedence:
            kept[-1] = match
    return kept


def as_hits(text: Text, ordered: Sequence[Match]) -> Iterator[Hit]:
    """semgrep counts bytes."""
    encoded = text.text.encode() if ordered else b""
    start = counted_bytes = 0
    for match in ordered:
        start += len(encoded[counted_bytes : match.start].decode(errors="ignore"))
        counted_bytes = match.start
        end = start + len(encoded[match.start : match.end].decode(errors="ignore"))
        yield Hit(text, start, end, match.rule, match.message, match.severity, match.kind)
