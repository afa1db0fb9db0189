"""YAML whose scalars are all text. What pnpm and yarn emit is read here, fast; the rest by ruamel."""

import re
import warnings
from typing import Any

from fleetdeploy.errors import FormatError

_QUOTED = r"""'(?>[^']|'')*+'|"[^"\\]*+\""""
_START = r"""(?:[^\s\-?:,\[\]{}#&*!|>'"%@`]|-(?=\w))"""
_PLAIN = rf"{_START}(?>[^\s:]++|:(?=\S)| ++(?=[^\s#:]))*+"
_FLOW_PLAIN = rf"{_START}(?>[^\s:,\[\]{{}}]++|:(?=[^\s,\[\]{{}}])| ++(?=[^\s#:,\[\]{{}}]))*+"
_ENTRY = re.compile(rf"( *+)(?:(- )?({_QUOTED}|{_PLAIN}):|-)(?: ++({_QUOTED}|{_PLAIN}|[\[{{|].*))? *")
_FLOW_TOKEN = re.compile(rf" *+(?:([\[\]{{}},]|:(?= ))|({_QUOTED}|{_FLOW_PLAIN}))")
_LONG_KEY = re.compile(r'\n\? ("[^"\n]*")\n:(?=\n)')
_ODD_CHARACTER = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class OutsideSubsetError(Exception):
    """The text may be valid YAML, but is not what the fast reader knows."""


def documents(text: str) -> list[Any]:
    try:
        return subset_documents(text)
    except OutsideSubsetError:
        return any_documents(text)


def any_documents(text: str) -> list[Any]:
    from ruamel.yaml import YAML  # slow to import

    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the file
            found = [document for document in YAML(typ="base", pure=True).load_all(text) if document]
    except Exception as error:  # ruamel lets assertion, type and value errors through as well as its own
        mark = getattr(error, "problem_mark", None)
        raise FormatError("not valid YAML, or truncated", mark.line + 1 if mark else None) from None
    _require_text_keys(found, set())
    return found


def _require_text_keys(value: object, seen: set[int]) -> None:
    if isinstance(value, dict | list) and id(value) not in seen:  # aliases repeat a value
        seen.add(id(value))
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise FormatError("a key is not text")
        for child in value.values() if isinstance(value, dict) else value:
            _require_text_keys(child, seen)


def subset_documents(text: str) -> list[Any]:
    if _ODD_CHARACTER.search(text):
        raise OutsideSubsetError
    parts = ("\n" + _LONG_KEY.sub(r"\n\1:", text)).replace("\n---\n", "\n\0").split("\0")
    return [document for part in parts if (document := _document(part.split("\n")))]


def _document(lines: list[str]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    stack: list[tuple[int, Any]] = [(0, root)]
    open_key: str | None = None  # the previous line's, if its value may follow indented
    at = 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if not (entry := _ENTRY.fullmatch(line)):
            if line.lstrip(" ")[:1] not in ("", "#"):
                raise OutsideSubsetError
            continue
        spaces, dash, key, written = entry.groups()
        parent = _parent(stack, len(spaces), open_key, is_item=bool(dash or not key))
        if dash:  # an item that is a mapping
            parent.append({})
            stack.append((len(spaces) + 2, parent := parent[-1]))
        if written == "|-":
            value, at = _literal(lines, at, stack[-1][0])
        else:
            value = _value(written) if written else ""
        if key:
            _put(parent, _scalar(key), value)
        elif written:
            parent.append(value)
        else:
            raise OutsideSubsetError
        open_key = None if written else _scalar(key)
    return root


def _parent(stack: list[tuple[int, Any]], indent: int, open_key: str | None, *, is_item: bool) -> Any:
    """The collection that a line so indented belongs to, which it leaves on top of `stack`."""
    if open_key is not None and indent > stack[-1][0]:
        child: Any = [] if is_item else {}
        stack[-1][1][open_key] = child
        stack.append((indent, child))
    while indent < stack[-1][0]:
        stack.pop()
    level, parent = stack[-1]
    if indent != level or isinstance(parent, list) != is_item:
        raise OutsideSubsetError
    return parent


def _put(parent: dict[str, Any], key: str, value: object) -> None:
    if key in parent:
        raise OutsideSubsetError
    parent[key] = value


def _literal(lines: list[str], start: int, indent: int) -> tuple[Any, int]:
    """A block of text, as in a notice of deprecation, and the line after it."""
    margin, end = " " * (indent + 2), start
    while end < len(lines) and (not lines[end] or lines[end].startswith(margin)):
        end += 1
    text = "\n".join(line[len(margin) :] for line in lines[start:end]).rstrip("\n")
    if text[:1] in ("", " ", "\n"):
        raise OutsideSubsetError
    return text, end


def _scalar(written: str) -> str:
    if written[0] == "'":
        return written[1:-1].replace("''", "'")
    return written[1:-1] if written[0] == '"' else written


def _value(written: str) -> Any:
    if written[0] not in "[{|":
        return _scalar(written)
    tokens: list[tuple[str | None, str]] = []
    at, written = 0, written.rstrip(" ")
    while token := _FLOW_TOKEN.match(written, at):
        tokens.append((token[1], token[2]))
        at = token.end()
    tokens = [("end", ""), *reversed(tokens)]
    value = _flow(tokens)
    if at != len(written) or len(tokens) != 1:
        raise OutsideSubsetError
    return value


def _flow(tokens: list[tuple[str | None, str]]) -> Any:
    """Takes one value off the end of `tokens`, each a sign or else a scalar."""
    sign, scalar = tokens.pop()
    if sign is None:
        return _scalar(scalar)
    if sign not in ("[", "{"):
        raise OutsideSubsetError
    items: Any = [] if sign == "[" else {}
    while tokens[-1][0] != ("]" if sign == "[" else "}"):
        if items and tokens.pop()[0] != ",":
            raise OutsideSubsetError
        item = _flow(tokens)
        if sign == "[":
            items.append(item)
        elif isinstance(item, str) and tokens.pop()[0] == ":":
            _put(items, item, _flow(tokens))
        else:
            raise OutsideSubsetError
    tokens.pop()
    return items
