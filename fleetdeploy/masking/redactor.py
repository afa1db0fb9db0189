"""Masks text and makes keyed digests."""

import copy
import hashlib
import hmac
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from functools import cache, lru_cache
from itertools import chain

from fleetdeploy.frozen import mutable
from fleetdeploy.masking import looked_up
from fleetdeploy.masking.known import SHORTEST_SECRET, Remembered, spellings_of, within_base64
from fleetdeploy.masking.suspects import (
    Span,
    assigned_values,
    bare_passwords,
    directive_spans,
    dumped_variables,
    suspect_spans,
)
from fleetdeploy.masking.values import FileSecrets, file_secrets, is_secret
from fleetdeploy.regex import regex
from fleetdeploy.text import to_bytes

MASK = "***"

_SHORTEST_PRIVATE = 6
_MOST_FILE_SECRETS = 10_000
_MOST_SOUGHT_ONE_BY_ONE = 200
_WORD = regex(r".{,7}|[A-Za-z_-]{,19}|[A-Z_]+")  # as in POSTGRES_PASSWORD=postgres, or a variable's name

_BLOCK = hashlib.sha256().block_size
_QUOTED = regex(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_KEY_LINE = r"-----{} [A-Z ]{{0,40}}PRIVATE KEY[A-Z ]{{0,10}}-----"
_PRIVATE_KEY = regex(rf"(?s)({_KEY_LINE.format('BEGIN')})(.*?)({_KEY_LINE.format('END')}|\Z)")


# A word stands alone if it is no part of a longer name or of a path.
_STARTS_ALONE, _ENDS_ALONE = regex(r"(?<![\w./-])|(?<=\s-[A-Za-z])"), regex(r"(?![\w/-]|\.\w)")


@lru_cache(maxsize=256)
def _texts_of(values: frozenset[str]) -> Mapping[str, list[str]]:
    """By how they start, so that a short text is not searched for thousands."""
    by_start = defaultdict(list)
    for text in spellings_of(values) | within_base64(values):
        by_start[text[:SHORTEST_SECRET]].append(text)
    return dict(by_start)


@mutable
class _Learned:
    """From the agent's own files, and shared by all its redactors."""

    secrets: frozenset[str] = frozenset()
    private: frozenset[str] = frozenset()
    earlier: Remembered = field(default_factory=Remembered)  # private too, to an interrupted run
    in_files: FileSecrets = field(default_factory=FileSecrets)
    quoted: frozenset[str] = frozenset()  # those of its secrets that were met in a line of text
    once_quoted: Remembered = field(default_factory=Remembered)  # likewise, by earlier commands
    files: dict[str, str] = field(default_factory=dict)
    keys: dict[tuple[str, str], list[tuple[str, ...]]] = field(default_factory=dict)


def keyed_digest(key: bytes, text: str) -> str:
    return hmac.digest(key, to_bytes(text), "sha256")[:16].hex()


@cache
def _key_id(key: bytes) -> str:
    return keyed_digest(key, "key id")[:12]


class Redactor:
    def __init__(
        self, key: bytes = b"", known_values: Iterable[str] = (), remembered: Remembered | None = None
    ) -> None:
        self.key, self._values, self._remembered = key, frozenset(known_values), remembered or Remembered()
        self._learned, self._is_for_names = _Learned(), False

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
        """One that masks alike before and after a snapshot of the agent."""
        return Redactor(self.key, self._values, self._remembered).for_names()

    def for_names(self) -> "Redactor":
        """For what snapshots are compared by. Its `mask` doesn't depend on what the secret files hold."""
        other = copy.copy(self)
        other._is_for_names = True
        return other

    def learn(self, secrets: Iterable[str] = (), *, private: Iterable[str] = ()) -> None:
        """What is only `private` may be an ordinary word, so it is left in the names of jobs and the like."""
        secrets = set(secrets)
        self._learned.secrets |= {each for each in secrets if not _WORD.fullmatch(each)}
        self._learned.private |= {each for each in (*secrets, *private) if len(each) >= _SHORTEST_PRIVATE}

    def learn_file(self, in_files: FileSecrets) -> None:
        if len(self._learned.in_files) < _MOST_FILE_SECRETS:
            self._learned.in_files |= in_files

    @property
    def files_learned(self) -> dict[str, str]:
        """The secret files that were read, each with its digest if that is known."""
        return self._learned.files

    @property
    def keys_learned(self) -> dict[tuple[str, str], list[tuple[str, ...]]]:
        """By a secret file's path and digest, those of its keys that have a value."""
        return self._learned.keys

    def learned_digests(self) -> dict[int, frozenset[str]]:
        """For `recall`. They stand only for what the agent holds or is about to, so it may keep them."""
        return dict(Remembered(self.key).adding(self._learned_lines()).digests)

    def _learned_lines(self) -> set[str]:
        in_files = self._learned.in_files
        texts = self._learned.private | in_files.anywhere | in_files.words | in_files.private
        lines = (line.strip() for text in texts for line in text.splitlines())
        return {line for line in lines if len(line) >= _SHORTEST_PRIVATE}

    def recall(self, digests: Mapping[int, frozenset[str]]) -> None:
        self._learned.earlier = Remembered(self.key, digests)

    @property
    def quoted(self) -> frozenset[str]:
        return self._learned.quoted

    def recall_quoted(self, quoted: Remembered) -> None:
        self._learned.once_quoted = quoted

    def digest(self, text: str) -> str:
        return keyed_digest(self.key, text)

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
        return _key_id(self.key)

    def mask(self, text: str) -> str:
        """The text with each credential replaced by `***`. It keeps its number of lines."""
        return self._mask(text, self._learned.secrets) if self._is_for_names else self._mask_text(text)

    def mask_content(self, text: str) -> str:
        """As `mask`, for a file's lines."""
        return self._mask_content(text, self._learned.in_files)

    def known_in(self, text: str) -> set[str]:
        """What it holds that is a secret for sure, and doesn't only look like one."""
        spans = chain(
            _spans(text, self._values, looked_up.values(), self._learned.secrets),
            self._remembered.spans(text),
            self._retired_spans(text),
            _file_spans(text, self._learned.in_files),
            (key.span(2) for key in _PRIVATE_KEY.finditer(text) if key[3]),
        )
        return {text[start:end] for start, end in spans}

    def mask_output(self, text: str) -> str:
        """As `mask`, for what a command printed. What `set -x` shows being assigned, it then shows in use."""
        assigned = file_secrets(each for each in assigned_values(text) if is_secret(*each))
        masked = self._mask_content(
            text, self._learned.in_files | assigned if assigned else self._learned.in_files
        )
        return _blank(masked, dumped_variables(masked))

    def mask_message(self, text: str) -> str:
        """For a mistake's message. Only what it quotes is suspect: `vars.token: ...` is a place."""
        text = _QUOTED.sub(lambda quoted: self.mask(quoted[0]), text)
        return _blank(text, _spans(text, self._values, looked_up.values()))

    def mask_reason(self, text: str, subject: str | None) -> str:
        """For `SUBJECT: why`. A file may be called `secrets.yaml`, and why it can't be read is no secret."""
        if subject and text.startswith(f"{subject}: "):
            return f"{self.for_names().mask(subject)}: {self._mask_text(text[len(subject) + 2 :])}"
        return self._mask_text(text)

    def mask_value(self, name: str, value: str) -> str:
        return MASK if is_secret(name, value) else self._mask_text(value)

    def _mask_text(self, text: str) -> str:
        def more(each: str) -> Iterable[Span]:
            in_files = self._learned.in_files
            spans = [*_file_spans(each, in_files), *_spans(each, self._learned.secrets)]
            self._learned.quoted |= {each[start:end] for start, end in spans}
            return chain(spans, bare_passwords(each), self._retired_spans(each))

        return self._mask(text, frozenset(), more)

    def _retired_spans(self, text: str) -> Iterator[Span]:
        """A word that is still in a secret file is masked only where it stands alone."""
        spans = self._learned.once_quoted.spans(text)
        return ((start, end) for start, end in spans if text[start:end] not in self._learned.in_files.words)

    def _mask_content(self, text: str, in_files: FileSecrets) -> str:
        earlier = self._learned.earlier
        earlier = earlier.without(self._learned_lines()) if earlier.digests else earlier

        def more(each: str) -> Iterable[Span]:
            return chain(
                earlier.spans(each),
                self._retired_spans(each),
                _file_spans(each, in_files),
                bare_passwords(each),
                _spans(each, in_files.private),
                directive_spans(each),
            )

        return self._mask(text, self._learned.private, more)

    def _mask(
        self, text: str, learned: frozenset[str], more: Callable[[str], Iterable[Span]] = lambda _: ()
    ) -> str:
        if not text:
            return text
        text = _PRIVATE_KEY.sub(lambda key: key[1] + re.sub(r"[^\r\n]+", MASK, key[2]) + key[3], text)
        known = _spans(text, self._values, looked_up.values(), learned)
        return _blank(text, [*known, *self._remembered.spans(text), *suspect_spans(text), *more(text)])


def _file_spans(text: str, in_files: FileSecrets) -> Iterator[Span]:
    yield from _spans(text, in_files.anywhere)
    for start, end in _spans(text, in_files.words):
        is_spelt_otherwise = text[start:end] not in in_files.words
        if is_spelt_otherwise or (_STARTS_ALONE.match(text, start) and _ENDS_ALONE.match(text, end)):
            yield start, end


def _spans(text: str, *groups: frozenset[str]) -> Iterator[Span]:
    for by_start in map(_texts_of, groups):
        starts: Iterable[str] = by_start
        if len(text) < len(by_start) or len(by_start) > _MOST_SOUGHT_ONE_BY_ONE:
            starts = by_start.keys() & (text[at : at + SHORTEST_SECRET] for at in range(len(text)))
        for secret in (each for start in starts for each in by_start[start]):
            at = text.find(secret)
            while at >= 0:
                yield at, at + len(secret)
                at = text.find(secret, at + len(secret))


def _blank(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
