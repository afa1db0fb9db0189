"""Edits YAML at the places that ruamel.yaml tells. To dump it again would change lines all over."""

import re
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.editing import flow
from fleetdeploy.formats.configs.editing.keys import ABSENT
from fleetdeploy.formats.configs.tree import Verbatim
from fleetdeploy.formats.yaml import Route, composed, quoted
from fleetdeploy.regex import regex

_KEYWORD = regex(r"(?i)null|true|false|yes|no|on|off|y|n")
_PLAIN = regex(r"[A-Za-z_/][\w./@+-]*(?:[ :][\w./@+-]+)*", re.ASCII)
_COLON = regex(r"\s*:")
_ALIAS = regex(r"\*[^\s,\]}]+")
_ANCHOR = regex(r"[ \t]+&\S+")
_COMMENT = regex(r"[ \t]+#[^\r\n]*")
_SHARED = "the key comes through an alias or a `<<`; set it where that leads"


def put(text: str, route: Route, value: Any) -> str:
    roots = composed(text)
    if not roots:
        return text + "".join(f"{line}\n" for line in _block({route[0]: value}, 2))
    parent: Any = roots[0]
    holder = None
    for name in route[:-1]:
        holder, parent = (None, parent.value[name]) if isinstance(name, int) else _entry(parent, name)
        if parent is None or (holder and _is_alias(holder, parent)):
            raise FormatError(_SHARED)
    key, node = _entry(parent, route[-1])
    spans = [(each.start_mark.index, _end(text, item, each)) for each, item in parent.value]
    step = _step(roots[0])
    if key and node:
        index = [each for each, _ in parent.value].index(key)
        if value is not ABSENT:
            return _replaced(text, key, node, value, step, is_in_flow=parent.flow_style)
        if parent.flow_style:
            return flow.without_entry(text, spans, index)
        return _without(text, spans, index, holder, is_root=len(route) == 1)
    if value is ABSENT:
        raise FormatError(_SHARED)
    if parent.flow_style:
        return flow.with_entry(text, parent.end_mark.index - 1, spans, _inline({route[-1]: value})[1:-1])
    end, indent = _line_end(text, spans[-1][1]), " " * parent.value[-1][0].start_mark.column
    return text[:end] + "".join(f"{indent}{line}\n" for line in _block({route[-1]: value}, step)) + text[end:]


def _entry(mapping: Node, name: str | int) -> tuple[Any, Any]:
    found = [(key, item) for key, item in mapping.value if key.value == name]
    if len(found) > 1:
        raise FormatError("the key is there twice", found[1][0].start_mark.line + 1)
    return found[0] if found else (None, None)


def _is_alias(key: Node, node: Node) -> bool:
    """An alias is the very node that has the anchor."""
    return bool(node.start_mark.index < key.start_mark.index)


def _is_block(node: Any) -> bool:
    return not isinstance(node, ScalarNode) and not node.flow_style


def _after_colon(text: str, key: Node) -> int:
    colon = _COLON.match(text, key.end_mark.index)
    return colon.end() if colon else int(key.end_mark.index)


def _end(text: str, node: Node, key: Node | None) -> int:
    """A block's own end is at the next token, beyond the comments that are about that."""
    if key and _is_alias(key, node) and (alias := _ALIAS.search(text, key.end_mark.index)):
        return alias.end()
    if isinstance(node, MappingNode) and _is_block(node):
        return _end(text, node.value[-1][1], node.value[-1][0])
    if _is_block(node):
        if node.value[-1].start_mark.index > node.start_mark.index:
            return _end(text, node.value[-1], None)
        aliases = re.compile(rf"(?m)^[ \t]*- +{_ALIAS.pattern}")
        return max(each.end() for each in aliases.finditer(text, 0, node.end_mark.index))
    if key and isinstance(node, ScalarNode) and not (node.value or node.style):
        return _after_colon(text, key)
    end: int = node.end_mark.index
    while text[end - 1].isspace():
        end -= 1
    return end


def _line_end(text: str, offset: int) -> int:
    return text.find("\n", offset) + 1 or len(text)


def _step(root: Node) -> int:
    nested = (item for _, item in root.value if isinstance(item, MappingNode) and _is_block(item))
    return next((item.value[0][0].start_mark.column - root.start_mark.column for item in nested), 2) or 2


def _replaced(text: str, key: Node, node: Any, value: Any, step: int, *, is_in_flow: bool) -> str:
    start, end, is_own = _after_colon(text, key), _end(text, node, key), not _is_alias(key, node)
    start = anchor.end() if (anchor := _ANCHOR.match(text, start)) and anchor.end() <= end else start
    was_block = is_own and (_is_block(node) or getattr(node, "style", None) in ("|", ">"))
    stays_inline = isinstance(value, list) and not isinstance(node, ScalarNode) and not was_block
    is_block = value and isinstance(value, dict | list) and not (is_in_flow or stays_inline)
    if not (is_block or was_block):
        old = text[start:end]
        gap = old[: len(old) - len(old.lstrip(" \t"))] or " "
        return text[:start] + gap + _inline(value, getattr(node, "style", "")) + text[end:]
    comment = _COMMENT.search(text, start if was_block else end, _line_end(text, start if was_block else end))
    head = f"{text[:start]}{'' if is_block else f' {_inline(value)}'}{comment[0] if comment else ''}\n"
    is_flush = was_block and isinstance(value, list) and node.start_mark.column == key.start_mark.column
    indent = " " * (key.start_mark.column + (0 if is_flush else step))
    lines = _block(value, step) if is_block else []
    return head + "".join(f"{indent}{line}\n" for line in lines) + text[_line_end(text, end) :]


def _without(text: str, spans: list[flow.Span], index: int, holder: Node | None, *, is_root: bool) -> str:
    start, end = spans[index]
    if flow.indent_before(text, start) is None or (len(spans) == 1 and not (holder or is_root)):
        # The first key of a list's item shares the dash's line.
        rest = text[_line_end(text, end) :]
        return text[:start] + (rest.lstrip(" ") if len(spans) > 1 else "{}\n" + rest)
    text = text[: flow.line_start(text, start)] + text[_line_end(text, end) :]
    if len(spans) > 1 or not holder:
        return text
    colon = _after_colon(text, holder)
    colon = anchor.end() if (anchor := _ANCHOR.match(text, colon)) else colon
    return f"{text[:colon]} {{}}{text[colon:]}"


def _block(value: dict[Any, Any] | list[Any], step: int) -> list[str]:
    lines = []
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        inner = _block(item, step) if isinstance(item, dict | list) else []
        if isinstance(value, list):
            lines += [("  " if at else "- ") + line for at, line in enumerate(inner or [_inline(item)])]
        elif inner:
            lines += [f"{_inline(name)}:", *(" " * step + line for line in inner)]
        else:
            lines.append(f"{_inline(name)}: {_inline(item)}")
    return lines


def _inline(value: Any, style: str | None = None) -> str:
    """`style` is the quote that the old value had. What it writes means the same in YAML 1.1 and 1.2."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    is_plain = style not in ("'", '"') and _PLAIN.fullmatch(value) and not _KEYWORD.fullmatch(value)
    if is_plain or isinstance(value, Verbatim):
        return str(value)
    return "'" + value.replace("'", "''") + "'" if style == "'" and value.isprintable() else quoted(value)
