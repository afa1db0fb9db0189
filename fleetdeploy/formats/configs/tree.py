"""A config's tree as a flat list of values, each with the route that leads to it."""

import math
import re
from collections.abc import Iterator
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.regex import regex
from fleetdeploy.text import without_half_pairs

# Lines that are no assignment still count, as one value. They may be a secret that was pasted in.
OTHER_LINES = "(other lines)"
WHOLE_FILE = "(value)"

_MOST_VALUES = 50_000
_DEEPEST = 100
_IDENTITIES = ("id", "name")
# It becomes part of a key, which is shown, so it must not look like a token.
_PLAIN_NAME = regex(r"(?!.*[^\W_]{20})(?:[A-Z_]{1,60}|[A-Za-z][a-z0-9_.:/-]{0,60})")

Route = tuple[str, ...]


class Verbatim(str):
    """Text that means something else than the same text in quotes, as YAML's `no` may."""


def is_name(key: str, value: str) -> bool:
    """Whether this is a key at all: a line of base64 ends in `=` too."""
    is_padding = value in ("", "=") and re.search(r"[A-Z]{2}.*[a-z]|[a-z].*[A-Z]{2}|[+/]|[a-z]\d+[A-Z]", key)
    return bool(re.fullmatch(r"[\w@/][\w .:/@\[\]-]{0,119}", key)) and not is_padding


def flatten(tree: Any) -> list[tuple[Route, Any]]:
    """Each value is a scalar, a list of scalars, or an empty mapping."""
    leaves = []
    for route, value in _leaves(tree, ()):
        leaves.append((route or (WHOLE_FILE,), value))
        if len(leaves) > _MOST_VALUES:
            raise FormatError(f"it holds more than {_MOST_VALUES:,} values, which is too many for a config")
    return leaves


def _leaves(node: Any, route: Route) -> Iterator[tuple[Route, Any]]:
    if len(route) > _DEEPEST:
        raise FormatError("this is nested too deeply")
    if isinstance(node, dict):
        yield from [(route, {})] if route and not node else []
        for key, item in node.items():
            yield from _leaves(item, (*route, without_half_pairs(str(key))))
    elif not isinstance(node, list):
        yield route, _scalar(node)
    elif not any(isinstance(item, dict | list) for item in node):
        yield route, [_scalar(item) for item in node]
    elif names := _identities(node):
        # The list's own value is its order, so that an insertion is not taken for an edit of what follows.
        yield route, names
        for name, item in zip(names, node, strict=True):
            yield from _leaves(item, (*route, name))
    else:
        for index, item in enumerate(node):
            yield from _leaves(item, (*route, str(index)))


def _identities(items: list[Any]) -> list[str] | None:
    for field in _IDENTITIES:
        names = [item.get(field) if isinstance(item, dict) else None for item in items]
        words = [name for name in names if isinstance(name, str) and _PLAIN_NAME.fullmatch(name)]
        if len(set(words)) == len(items):
            return words
    return None


def _scalar(value: Any) -> Any:
    if isinstance(value, float):
        if not math.isfinite(value):
            return Verbatim(value)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, int) and value.bit_length() > 1000:
        return Verbatim(hex(value))
    if isinstance(value, str):
        return type(value)(without_half_pairs(value))
    return value if value is None or isinstance(value, int) else Verbatim(value)


def canonical(value: Any) -> str:
    """Equal for equal values, and only for those."""
    if isinstance(value, list):
        return f"[{','.join(map(canonical, value))}]"
    return f"verbatim {value!a}" if isinstance(value, Verbatim) else ascii(value)


def as_text(value: Any) -> str:
    """A value as a format without types would spell it."""
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    if value is None or value == {}:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def dig(tree: Any, *route: str) -> Any:
    """The value at the end of these keys, or None if the tree has another shape."""
    for key in route:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def table(tree: Any, *route: str) -> dict[str, Any]:
    found = dig(tree, *route)
    return found if isinstance(found, dict) else {}


def words(tree: Any, *route: str) -> list[str]:
    """One text may stand for a list of one."""
    found = dig(tree, *route)
    return [
        without_half_pairs(item)
        for item in (found if isinstance(found, list) else [found])
        if isinstance(item, str)
    ]


def text(tree: Any, *route: str) -> str:
    found = dig(tree, *route)
    return "" if isinstance(found, dict | list) else as_text(_scalar(found)).strip()
