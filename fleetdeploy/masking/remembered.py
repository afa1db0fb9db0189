"""Knows a secret again by its keyed digest, after it has left the inventory."""

import hmac
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fleetdeploy.masking.suspects import Span
from fleetdeploy.text import to_bytes

_WORD_EDGE = re.compile(r"(?<![^\W_])|(?![^\W_])")


@dataclass(frozen=True)
class Remembered:
    """A rotated password, or one given with --var, stays in the crontab that a run wrote it to."""

    key: bytes = b""
    digests: Mapping[int, frozenset[str]] = field(default_factory=dict)  # by the secret's length

    def adding(self, secrets: Iterable[str]) -> "Remembered":
        digests = dict(self.digests)
        for secret in secrets:
            digests[len(secret)] = digests.get(len(secret), frozenset()) | {self._digest(secret)}
        return Remembered(self.key, digests)

    def without(self, secrets: Iterable[str]) -> "Remembered":
        """Those that are known by value need not be sought by digest, which is slow."""
        known = {self._digest(secret) for secret in secrets} if self.digests else set()
        left = {length: digests - known for length, digests in self.digests.items()}
        return Remembered(self.key, {length: digests for length, digests in left.items() if digests})

    def spans(self, text: str) -> Iterator[Span]:
        """Tries each stretch of a known length that starts or ends where a word does."""
        edges = [edge.start() for edge in _WORD_EDGE.finditer(text)] if self.digests else []
        for length, digests in self.digests.items():
            for start in {*edges, *(edge - length for edge in edges if edge >= length)}:
                stretch = text[start : start + length]
                if len(stretch) == length and "\n" not in stretch and self._digest(stretch) in digests:
                    yield start, start + length

    def _digest(self, text: str) -> str:
        return hmac.digest(self.key, to_bytes(f"secret {text}"), "sha256")[:16].hex()
