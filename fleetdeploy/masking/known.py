"""Finds a known secret again: in the ways that a template or a command may write it, or by its digest."""

import base64
import hmac
import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from functools import lru_cache
from urllib.parse import quote, quote_plus

from fleetdeploy.frozen import frozen
from fleetdeploy.masking.suspects import Span
from fleetdeploy.regex import regex
from fleetdeploy.text import to_bytes

SHORTEST_SECRET = 4
# The base64 of a shorter one has too few characters that are its alone.
_SHORTEST_WITHIN_BASE64 = 8

_WORD_EDGE = regex(r"(?<![^\W_])|(?![^\W_])")


def spellings_of(values: Iterable[str]) -> set[str]:
    """None holds a line end, as masking keeps a text's lines."""
    return {each for value in values for each in _of_value(value)}


@lru_cache(maxsize=4096)
def _of_value(value: str) -> frozenset[str]:
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= SHORTEST_SECRET]
    found = {each for line in lines for each in _quoted(line)}
    # `echo` adds a newline to what it gives `base64`.
    for data in map(to_bytes, [value, *lines] if lines else ()):
        found |= {base64.b64encode(data + end).decode() for end in (b"", b"\n")}
    return frozenset(found)


def _quoted(line: str) -> set[str]:
    """For URLs, JSON, Python, the shell, YAML, HTML, cron, systemd and Compose."""
    data, in_shell = to_bytes(line), line.replace("'", "'\"'\"'")
    return {
        line,
        quote(data, safe=""),
        quote(data),
        quote_plus(data),
        json.dumps(line, ensure_ascii=False)[1:-1],
        json.dumps(line)[1:-1],
        repr(line)[1:-1],
        in_shell,
        line.replace("'", "'\\''"),
        line.replace("'", "''"),
        html.escape(line),
        html.escape(line, quote=False),
        # As `set -x` prints it in bash, which spells out what its locale can't show, and in BusyBox.
        re.sub(
            rb"[^ -~]", lambda byte: b"\\%03o" % byte[0][0], re.sub(rb"['\\]", rb"\\\g<0>", data)
        ).decode(),
        re.sub("'+", lambda quotes: f"'\"{quotes[0]}\"'", line),
        re.sub(r"[^\w@%+=:./-]", r"\\\g<0>", line),
        line.replace("%", "\\%"),
        in_shell.replace("%", "\\%"),
        line.replace("%", "%%"),
        line.replace("$", "$$"),
    }


def within_base64(values: Iterable[str]) -> set[str]:
    """What each becomes inside a longer encoded text, such as `user:password`, at each of three offsets."""
    found = set()
    texts = {text for value in values for text in (value, *value.splitlines())}
    for data in (to_bytes(text) for text in texts if len(text) >= _SHORTEST_WITHIN_BASE64):
        for offset in range(3):
            encoded = base64.b64encode(bytes(offset) + data).decode()
            found.add(encoded[-(-offset * 4 // 3) : (offset + len(data)) * 4 // 3])
    return found


@frozen
class Remembered:
    """Keyed digests of secrets that have left the inventory. A rotated password may stay in a crontab."""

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
