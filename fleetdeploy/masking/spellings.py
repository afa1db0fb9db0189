"""The ways in which a template or a command is likely to write a secret."""

import base64
import html
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus

from fleetdeploy.text import to_bytes

SHORTEST_SECRET = 4
# The base64 of a shorter one has too few characters that are its alone.
_SHORTEST_WITHIN_BASE64 = 8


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
