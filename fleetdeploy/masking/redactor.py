"""Masks text and makes keyed digests."""

import hmac
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fleetdeploy.masking import looked_up
from fleetdeploy.masking.names import is_secret
from fleetdeploy.masking.remembered import Remembered
from fleetdeploy.masking.spellings import spellings_of, within_base64
from fleetdeploy.masking.suspects import Span, dumped_variables, suspect_spans
from fleetdeploy.text import to_bytes

MASK = "***"

_KEY_LINE = r"-----{} [A-Z ]{{0,40}}PRIVATE KEY[A-Z ]{{0,10}}-----"
_PRIVATE_KEY = re.compile(rf"(?s)({_KEY_LINE.format('BEGIN')})(.*?)({_KEY_LINE.format('END')}|\Z)")


@lru_cache(maxsize=256)
def _texts_of(values: frozenset[str]) -> frozenset[str]:
    return frozenset(spellings_of(values) | within_base64(values))


class Redactor:
    def __init__(
        self, key: bytes = b"", known_values: Iterable[str] = (), remembered: Remembered | None = None
    ) -> None:
        self.key, self._values, self._remembered = key, frozenset(known_values), remembered or Remembered()

    @property
    def spellings(self) -> set[str]:
        return spellings_of(self._values | looked_up.values())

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
        return _blank(text, [*self._known(text), *self._remembered.spans(text), *suspect_spans(text)])

    def mask_known(self, text: str) -> str:
        """For our own sentences, in which a name before a colon is no sign of a secret."""
        return _blank(text, self._known(text))

    def _known(self, text: str) -> Iterator[Span]:
        for values in (self._values, looked_up.values()):
            for secret in (each for each in _texts_of(values) if each in text):
                start = text.find(secret)
                while start >= 0:
                    yield start, start + len(secret)
                    start = text.find(secret, start + len(secret))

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
