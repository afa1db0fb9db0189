"""Masks text and makes keyed digests."""

import hmac
import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from fleetdeploy.masking.names import is_secret
from fleetdeploy.masking.remembered import Remembered
from fleetdeploy.masking.suspects import Span, dumped_variables, suspect_spans
from fleetdeploy.text import to_bytes

MASK = "***"
_SHORTEST_KNOWN_VALUE = 4

_KEY_LINE = r"-----{} [A-Z ]{{0,40}}PRIVATE KEY[A-Z ]{{0,10}}-----"
_PRIVATE_KEY = re.compile(rf"(?s)({_KEY_LINE.format('BEGIN')})(.*?)({_KEY_LINE.format('END')}|\Z)")


def _spellings(line: str) -> set[str]:
    """As it is, and as a URL, JSON and the shell quote it."""
    in_json = json.dumps(line, ensure_ascii=False)[1:-1]
    return {
        line,
        quote(to_bytes(line), safe=""),
        quote(to_bytes(line)),
        in_json,
        line.replace("'", "'\"'\"'"),
    }


class Redactor:
    def __init__(
        self, key: bytes = b"", known_values: Iterable[str] = (), remembered: Remembered | None = None
    ) -> None:
        self.key, self._values, self._remembered = key, frozenset(known_values), remembered or Remembered()
        lines = {line.strip() for value in self._values for line in value.splitlines()}
        self.spellings = {
            each for line in lines if len(line) >= _SHORTEST_KNOWN_VALUE for each in _spellings(line)
        }
        longest_first = sorted(self.spellings, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, longest_first))) if longest_first else None

    def knowing(self, values: Iterable[str]) -> "Redactor":
        return Redactor(self.key, self._values.union(values), self._remembered)

    def keyed(self, key: bytes) -> "Redactor":
        return Redactor(key, self._values, self._remembered)

    def digest(self, text: str) -> str:
        return hmac.digest(self.key, to_bytes(text), "sha256")[:16].hex()

    @property
    def key_id(self) -> str:
        """Tells whether two snapshots' digests can be compared."""
        return self.digest("key id")[:12]

    def mask(self, text: str) -> str:
        """The text with each credential replaced by `***`. It keeps its number of lines."""
        text = _PRIVATE_KEY.sub(lambda key: key[1] + re.sub(r"[^\r\n]+", MASK, key[2]) + key[3], text)
        known = [match.span() for match in self._known.finditer(text)] if self._known else []
        return _blank(text, [*known, *self._remembered.spans(text), *suspect_spans(text)])

    def mask_output(self, text: str) -> str:
        """As `mask`, for what a command printed."""
        masked = self.mask(text)
        return _blank(masked, dumped_variables(masked))

    def mask_value(self, name: str, value: str) -> str:
        return MASK if is_secret(name, value) else self.mask(value)


def _blank(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
