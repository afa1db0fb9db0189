"""Edits an INI file line by line, by the rules of its reader."""

import re
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import read_config
from fleetdeploy.formats.configs.editing.keys import ABSENT
from fleetdeploy.formats.configs.tree import OTHER_LINES
from fleetdeploy.formats.yaml import Route
from fleetdeploy.frozen import mutable
from fleetdeploy.regex import regex
from fleetdeploy.text import to_bytes, unquoted

_HEADER = regex(r"\s*\[([^\]]+)\]\s*(?:[#;].*)?\s*")
_COMMENT = regex(r"""(?:"[^"\n]*"|'[^'\n]*'|[^"'\n])+?([ \t]+[#;].*)""")
_SIGN = regex(r"[ \t]*[=:][ \t]*")


@mutable
class _Entry:
    section: str | None
    key: str | None  # None for a section's header
    start: int
    end: int
    indent: str


def fitted(value: str, old: Any) -> str:
    """The reader takes quotes and a comment for part of the value, and they are to stay."""
    comment = _COMMENT.fullmatch(old) if isinstance(old, str) else None
    value = "\n".join(line.strip() for line in value.strip().split("\n"))
    was = old.removesuffix(comment[1]) if comment else old
    if isinstance(was, str) and unquoted(was) != was and not re.search(r"[\"'\\\n]", value):
        value = was[0] + value + was[0]
    return value + comment[1] if comment and value and not _COMMENT.fullmatch(value) else value


def put(text: str, route: Route, value: Any) -> str:
    lines = re.findall(r"[^\n]*\n", text)
    entries = _entries(lines)
    keys = [each for each in entries if each.key]
    if 2 * sum(each.key == OTHER_LINES for each in keys) > len(keys):
        raise FormatError("most of its lines are not `key = value`; ship it with `template`")
    if isinstance(value, dict):
        for key, item in value.items():
            text = put(text, (*route, key), item)
        return text
    section, key = (None, *route)[-2:]
    own = [each for each in keys if (each.section, each.key) == (section, key)]
    if isinstance(value, list) and len(own) < 2 and any(each.end - each.start > 1 for each in keys):
        raise FormatError(
            "a list would repeat the key, and this file has values of several lines; give it as such text"
        )
    if value is ABSENT and not own:
        own = [each for each in entries if each.section == key]
    siblings = [each for each in entries if each.section == section]
    models = (each for each in (*own, *siblings[::-1], *keys) if each.key not in (None, OTHER_LINES))
    indent, sign = next(
        ((each.indent, found) for each in models if (found := _sign(lines, each))), ("", " = ")
    )
    new = "".join(
        f"{indent}{key}{sign}{item}".rstrip().replace("\n", f"\n{indent}    ") + "\n"
        for item in ([] if value is ABSENT else value if isinstance(value, list) else [value])
    )
    for each in reversed(own):
        lines[each.start : each.end] = [new] if each is own[0] else []
    if not own and (siblings or section is None):
        lines.insert(siblings[-1].end if siblings else 0 if entries else len(lines), new)
    elif not own:
        lines.append(("\n" if lines and lines[-1].strip() else "") + f"[{section}]\n{new}")
    return "".join(lines)


def _sign(lines: list[str], entry: _Entry) -> str:
    sign = _SIGN.match(lines[entry.start], len(entry.indent) + len(entry.key or ""))
    return "" if not sign else " = " if sign[0] == " =" else sign[0]


def _entries(lines: list[str]) -> list[_Entry]:
    entries: list[_Entry] = []
    section = None
    for number, line in enumerate(lines):
        indent = line[: len(line) - len(line.lstrip())]
        if line.lstrip()[:1] in ("", "#", ";"):
            continue
        if entries and entries[-1].key and len(indent) > len(entries[-1].indent):
            entries[-1].end = number + 1
        elif header := _HEADER.fullmatch(line):
            section = header[1].strip()
            entries.append(_Entry(section, None, number, number + 1, indent))
        else:
            key = next(iter(read_config(to_bytes(line), "ini")), OTHER_LINES)
            entries.append(_Entry(section, key, number, number + 1, indent))
    return entries
