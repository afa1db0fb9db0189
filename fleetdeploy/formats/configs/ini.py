"""INI and systemd's unit files. Unlike in configparser, a key may repeat, or come before any section."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from fleetdeploy.formats.configs.tree import OTHER_LINES, is_name

_HEADER = re.compile(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"([^=:]+?)\s*(?:=|:(?!//))\s*(.*)|([^=]+?)\s*=\s*(.*)", re.DOTALL)
_FLAG = re.compile(r"(?:skip|no|enable|disable)[-_][a-z_-]+")
_COMMENT_STARTS = ("#", ";")

_Entry = tuple[str | None, str, str]  # section, key, value


def read_ini(text: str) -> dict[str, Any]:
    return _tree(_entries(_joined_by_indent(text)))


def read_unit(text: str) -> dict[str, Any]:
    lines = (line.strip() for line in text.split("\n"))
    joined = re.sub(r" *\\\n", " ", "\n".join(line for line in lines if not line.startswith(_COMMENT_STARTS)))
    tree = _tree(_entries(filter(None, joined.split("\n"))))
    for section in tree.values():
        if isinstance(section, dict) and "Environment" in section:
            section["Environment"] = _variables(section["Environment"])
    return tree


def _joined_by_indent(text: str) -> Iterator[str]:
    """A line that is indented further than the key above it goes on with that key's value."""
    pending: list[str] = []
    key_indent = None
    for raw in re.split(r"\r\n?|\n", text):
        line, indent = raw.strip(), len(raw) - len(raw.lstrip())
        if not line or line.startswith(_COMMENT_STARTS):
            continue
        if key_indent is None or indent <= key_indent:
            yield from ["\n".join(pending)] if pending else []
            pending, key_indent = [], None if _HEADER.fullmatch(line) else indent
        pending.append(line)
    yield from ["\n".join(pending)] if pending else []


def _entries(lines: Iterable[str]) -> Iterator[_Entry]:
    section = None
    for line in lines:
        parts = _ASSIGNMENT.fullmatch(line)
        key, value = (parts[1] or parts[3], parts[2] or parts[4] or "") if parts else ("", "")
        if header := _HEADER.fullmatch(line):
            section = header[1].strip()
        elif is_name(key, value):
            yield section, key, value.strip()
        elif _FLAG.fullmatch(line):
            yield section, line, ""
        else:
            yield section, OTHER_LINES, line


def _tree(entries: Iterable[_Entry]) -> dict[str, Any]:
    sections: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for section, key, value in entries:
        sections[section][key].append(value)
    tables = {
        name: {key: values[0] if len(values) == 1 else values for key, values in keys.items()}
        for name, keys in sections.items()
    }
    top = tables.pop(None, {})
    return top | {f"[{name}]" if name in top else str(name): keys for name, keys in tables.items()}


def _variables(written: str | list[str]) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for line in [written] if isinstance(written, str) else written:
        if not line:
            variables = {"(reset)": True}
        try:
            words = shlex.split(line)
        except ValueError:
            variables.setdefault(OTHER_LINES, []).append(line)
            continue
        for word in words:
            name, is_assigned, value = word.partition("=")
            if is_assigned and is_name(name, value):
                variables[name] = value
            else:
                variables.setdefault(OTHER_LINES, []).append(word)
    return variables
