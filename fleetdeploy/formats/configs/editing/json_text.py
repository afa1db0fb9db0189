"""Edits JSON and JSON5 in place, so that comments stay. The text is known to be valid."""

import json
import re
from collections.abc import Iterator
from dataclasses import field
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import read_config
from fleetdeploy.formats.configs.editing import flow
from fleetdeploy.formats.configs.editing.keys import ABSENT
from fleetdeploy.formats.yaml import Route
from fleetdeploy.frozen import mutable
from fleetdeploy.regex import regex
from fleetdeploy.text import to_bytes

_TOKEN = regex(
    r"""//[^\r\n]*|/\*.*?\*/|("(?>[^"\\]|\\.)*+"|'(?>[^'\\]|\\.)*+'|[{}\[\]]|[^\s,:{}\[\]/]+)""", re.DOTALL
)


@mutable
class _Node:
    key_start: int
    start: int
    end: int
    children: list[tuple[str | int, "_Node"]] = field(default_factory=list)


def put(text: str, route: Route, value: Any) -> str:
    text = text if text.strip() else "{}\n"
    tokens = (token for token in _TOKEN.finditer(text) if token[1])
    parent = root = _node(first := next(tokens), tokens, first.start())
    for key in route[:-1]:
        parent = dict(parent.children)[key]
    own = [index for index, (key, _) in enumerate(parent.children) if key == route[-1]]
    if len(own) > 1:
        raise FormatError("the key is there twice", text.count("\n", 0, parent.children[own[1]][1].start) + 1)
    entries = [(child.key_start, child.end) for _, child in parent.children]
    if value is ABSENT:
        return flow.without_entry(text, entries, own[0])
    step = flow.indent_before(text, root.children[0][1].key_start) if root.children else "  "
    if own:
        node = parent.children[own[0]][1]
        is_inline = node.children and "\n" not in text[node.start : node.end]
        indent = None if is_inline else flow.indent_before(text, node.key_start)
        return text[: node.start] + _spelt(value, indent, step) + text[node.end :]
    is_bare = root.children and text[(parent.children or root.children)[-1][1].key_start] not in "\"'"
    name = route[-1] if is_bare and re.fullmatch(r"[A-Za-z_]\w*", str(route[-1])) else _spelt(route[-1])
    outer = flow.indent_before(text, parent.key_start)
    if entries or step is None or outer is None:
        indent = flow.indent_before(text, entries[-1][0]) if entries else None
        return flow.with_entry(text, parent.end - 1, entries, f"{name}: {_spelt(value, indent, step)}")
    entry = f"\n{outer}{step}{name}: {_spelt(value, outer + step, step)}\n{outer}"
    return text[: parent.end - 1].rstrip() + entry + text[parent.end - 1 :]


def _node(first: re.Match[str], tokens: Iterator[re.Match[str]], key_start: int) -> _Node:
    node = _Node(key_start, *first.span())
    for token in tokens if first[0] in "{[" else ():
        if token[0] in "}]":
            node.end = token.end()
            break
        if first[0] == "[":
            node.children.append((len(node.children), _node(token, tokens, token.start())))
        else:
            (key,) = read_config(to_bytes(f"{{{token[0]}: 0}}"), "json")
            node.children.append((key, _node(next(tokens), tokens, token.start())))
    return node


def _spelt(value: Any, indent: str | None = None, step: str | None = None) -> str:
    if indent is None or step is None:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=step).replace("\n", f"\n{indent}")
