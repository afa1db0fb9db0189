"""Turning bytes into text, and text from users or hosts into something safe to show."""

import codecs
import re
from collections.abc import Sequence

from fleetdeploy.regex import regex

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


# GitHub obeys a line that starts with `::name`. It, Azure and TeamCity obey `##name[` anywhere in a line.
_CI_LINE = regex(r"(?m)^([^\S\n]*:):(?=.*::)")
_CI_MARK = regex(r"#(?=#(?:vso|teamcity)?\[)", re.IGNORECASE)


def decode_file(data: bytes, errors: str = "strict") -> str:
    """A text file's content: UTF-8, unless a byte order mark says otherwise."""
    return data.decode(encoding_of(data), errors)


def encoding_of(start: bytes) -> str:
    return next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), "utf-8-sig")


def unseen_cause(text: str, line: int | None) -> str:
    """A remark on what may have broken a file's syntax without showing in an editor. It quotes nothing."""
    lines = text.split("\n")[:line]
    if any("\xa0" in each for each in lines[-3:]):
        return "; there is a no-break space on or just above this line"
    if "\0" in text:
        return "; it holds NUL bytes, as UTF-16 without a byte order mark does"
    if "\r" in text and "\n" not in text:
        return "; its lines end in CR alone"
    return ""


def from_bytes(data: bytes) -> str:
    """Text that `to_bytes` turns back into the same bytes, valid UTF-8 or not."""
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    """JSON from a host can spell half a surrogate pair, which stands for no bytes. It stays spelt out."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return without_half_pairs(text).encode("utf-8", "surrogateescape")


def without_half_pairs(text: str) -> str:
    return re.sub("[\ud800-\udc7f\udd00-\udfff]", lambda half: ascii(half[0])[1:-1], text)


def printable(text: str) -> str:
    """One line that can't move the cursor, reorder its neighbours or forge another line."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def without_ci_commands(text: str, spelling: str = "\\x{:02x}") -> str:
    """For whatever a CI runner reads. `spelling` is how the text's format escapes a character's number."""
    if "##" in text:
        text = _CI_MARK.sub(lambda _: spelling.format(ord("#")), text)
    if "::" in text:
        text = _CI_LINE.sub(lambda start: start[1] + spelling.format(ord(":")), text)
    return text


def log_line(text: str) -> str:
    return without_ci_commands(printable(text))


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def age(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(int(seconds // size), unit)
    return counted(int(seconds), "second")


def joined(names: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, with a count in place of a long tail."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else list(names)
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
