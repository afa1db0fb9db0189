"""Masks text and makes keyed digests."""

import copy
import hashlib
import hmac
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from fleetdeploy.masking import looked_up
from fleetdeploy.masking.names import is_secret
from fleetdeploy.masking.remembered import Remembered
from fleetdeploy.masking.spellings import spellings_of, within_base64
from fleetdeploy.masking.suspects import Span, dumped_variables, suspect_spans
from fleetdeploy.text import to_bytes

MASK = "***"

_SHORTEST_PRIVATE = 6
_WORD = re.compile(r".{,7}|[A-Za-z_-]{,19}|[A-Z_]+")  # as in POSTGRES_PASSWORD=postgres, or a variable's name

_BLOCK = hashlib.sha256().block_size
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_KEY_LINE = r"-----{} [A-Z ]{{0,40}}PRIVATE KEY[A-Z ]{{0,10}}-----"
_PRIVATE_KEY = re.compile(rf"(?s)({_KEY_LINE.format('BEGIN')})(.*?)({_KEY_LINE.format('END')}|\Z)")


@lru_cache(maxsize=256)
def _texts_of(values: frozenset[str]) -> frozenset[str]:
    return frozenset(spellings_of(values) | within_base64(values))


@dataclass
class _Learned:
    """From the agent's own files, and shared by all its redactors."""

    secrets: frozenset[str] = frozenset()
    private: frozenset[str] = frozenset()
    earlier: Remembered = field(default_factory=Remembered)  # private too, to an interrupted run


class Redactor:
    def __init__(
        self, key: bytes = b"", known_values: Iterable[str] = (), remembered: Remembered | None = None
    ) -> None:
        self.key, self._values, self._remembered = key, frozenset(known_values), remembered or Remembered()
        self._learned = _Learned()

    @property
    def spellings(self) -> set[str]:
        """Of the secrets that the controller has, and may send."""
        return spellings_of(self._values | looked_up.values())

    def knowing(self, values: Iterable[str]) -> "Redactor":
        other = copy.copy(self)
        other._values = self._values.union(values)
        return other

    def keyed(self, key: bytes) -> "Redactor":
        other = copy.copy(self)
        other.key = key
        return other

    def unlearned(self) -> "Redactor":
        """One that masks alike before and after a look at the agent."""
        return Redactor(self.key, self._values, self._remembered)

    def learn(self, secrets: Iterable[str] = (), *, private: Iterable[str] = ()) -> None:
        """What is only `private` may be an ordinary word, so it is left in the names of jobs and the like."""
        secrets = set(secrets)
        self._learned.secrets |= {each for each in secrets if not _WORD.fullmatch(each)}
        self._learned.private |= {each for each in (*secrets, *private) if len(each) >= _SHORTEST_PRIVATE}

    def learned_digests(self) -> dict[int, frozenset[str]]:
        """For `recall`. They stand only for what the agent itself holds, so it may keep them."""
        lines = {line.strip() for text in self._learned.private for line in text.splitlines()}
        return dict(
            Remembered(self.key).adding(each for each in lines if len(each) >= _SHORTEST_PRIVATE).digests
        )

    def recall(self, digests: Mapping[int, frozenset[str]]) -> None:
        self._learned.earlier = Remembered(self.key, digests)

    def digest(self, text: str) -> str:
        return hmac.digest(self.key, to_bytes(text), "sha256")[:16].hex()

    def digests(self, texts: Iterable[str]) -> Iterator[str]:
        """As `digest`, for very many ASCII texts: spelt out, HMAC takes half the time."""
        block = (self.key if len(self.key) <= _BLOCK else hashlib.sha256(self.key).digest()).ljust(
            _BLOCK, b"\0"
        )
        first, second = (hashlib.sha256(bytes(byte ^ pad for byte in block)) for pad in b"\x36\x5c")
        for text in texts:
            inner, outer = first.copy(), second.copy()
            inner.update(text.encode())
            outer.update(inner.digest())
            yield outer.hexdigest()[:32]

    @property
    def key_id(self) -> str:
        """Tells whether two snapshots' digests can be compared."""
        return self.digest("key id")[:12]

    def mask(self, text: str) -> str:
        """The text with each credential replaced by `***`. It keeps its number of lines."""
        return self._mask(text, self._learned.secrets)

    def mask_content(self, text: str) -> str:
        """As `mask`, for a file's lines."""
        return self._mask(_blank(text, self._learned.earlier.spans(text)), self._learned.private)

    def mask_output(self, text: str) -> str:
        """As `mask`, for what a command printed."""
        masked = self.mask_content(text)
        return _blank(masked, dumped_variables(masked))

    def mask_message(self, text: str) -> str:
        """For a mistake's message. Only what it quotes is suspect: `vars.token: ...` is a place."""
        text = _QUOTED.sub(lambda quoted: self.mask(quoted[0]), text)
        return _blank(text, _spans(text, self._values, looked_up.values()))

    def mask_reason(self, text: str, subject: str | None) -> str:
        """For `SUBJECT: why`. A file may be called `secrets.yaml`, and why it can't be read is no secret."""
        if subject and text.startswith(f"{subject}: "):
            return f"{self.mask(subject)}: {self.mask(text[len(subject) + 2 :])}"
        return self.mask(text)

    def mask_value(self, name: str, value: str) -> str:
        return MASK if is_secret(name, value) else self.mask(value)

    def _mask(self, text: str, learned: frozenset[str]) -> str:
        if not text:
            return text
        text = _PRIVATE_KEY.sub(lambda key: key[1] + re.sub(r"[^\r\n]+", MASK, key[2]) + key[3], text)
        known = _spans(text, self._values, looked_up.values(), learned)
        return _blank(text, [*known, *self._remembered.spans(text), *suspect_spans(text)])


def _spans(text: str, *groups: frozenset[str]) -> Iterator[Span]:
    for secret in (each for values in groups for each in _texts_of(values) if each in text):
        start = text.find(secret)
        while start >= 0:
            yield start, start + len(secret)
            start = text.find(secret, start + len(secret))


def _blank(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
