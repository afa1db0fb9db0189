"""Finds a dotted key in a config's tree, and sets or removes it there."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.tree import canonical
from fleetdeploy.formats.yaml import Route
from fleetdeploy.regex import regex

ABSENT = Enum("_Absent", "ABSENT").ABSENT  # type: ignore[attr-defined]

_PART = regex(r'(?:"([^"]+)"|((?:\\.|[^.\\"])(?:\\.|[^.\\])*))(?:\.(?!\Z)|\Z)')


def parts_of(key: str) -> tuple[str, ...]:
    """`a."b.c"` and `a.b\\.c` both have two. Raises ValueError."""
    parts = list(_PART.finditer(key))
    if not parts or "".join(part[0] for part in parts) != key:
        raise ValueError(f'`{key}` is not a key; write it like a.b, or like a."b.c" if a name has a dot')
    return tuple(part[1] or re.sub(r"\\(.)", r"\1", part[2]) for part in parts)


def route_in(tree: dict[str, Any], parts: Sequence[str], format_name: str) -> Route:
    """A name with a dot is found as it is in the file. Raises FormatError if that leaves a doubt."""
    if format_name == "env":
        return (".".join(parts),)
    found = sorted(_readings(tree, parts), key=lambda each: len(each[1]))
    (route, rest), others = found[0], found[1:]
    if others and len(others[0][1]) == len(rest):
        raise FormatError(f"two keys are spelt `{'.'.join(parts)}`; rename one, as a name in it has a dot")
    if format_name != "ini" or not rest:
        return (*route, *rest)
    if route and not isinstance(at(tree, route), dict):  # `a.b` beside `a` is a key of its own
        route, rest = route[:-1], [str(route[-1]), *rest]
    has_no_sections = tree and not any(isinstance(value, dict) for value in tree.values())
    if not (route or has_no_sections or len(rest) == 1):
        return rest[0], ".".join(rest[1:])
    # Most programs would take a key in other capitals for the same one twice.
    name = ".".join(rest)
    return (*route, next((key for key in at(tree, route) if key.lower() == name.lower()), name))


def _readings(node: Any, parts: Sequence[str]) -> Iterator[tuple[Route, Sequence[str]]]:
    """Each way into the tree, with the parts that are left over."""
    yield (), parts
    for count in range(1, len(parts) + 1):
        if (key := _key_in(node, ".".join(parts[:count]))) is not None:
            yield from (((key, *route), rest) for route, rest in _readings(node[key], parts[count:]))


def _key_in(node: Any, name: str) -> str | int | None:
    """An item of a list goes by its `id` or `name`, or by its index."""
    if not isinstance(node, list):
        return name if isinstance(node, dict) and name in node else None
    for field in ("id", "name"):
        named = [n for n, item in enumerate(node) if isinstance(item, dict) and item.get(field) == name]
        if len(named) == 1:
            return named[0]
    return int(name) if re.fullmatch(r"[0-9]{1,9}", name) and int(name) < len(node) else None


def at(node: Any, route: Route) -> Any:
    for key in route:
        is_there = isinstance(node, list) if isinstance(key, int) else isinstance(node, dict) and key in node
        node = node[key] if is_there else ABSENT
    return node


def put(tree: dict[str, Any], route: Route, value: Any) -> None:
    """Missing parents are made. Raises FormatError where one would take the place of a value."""
    node: Any = tree
    if value is ABSENT:
        if at(tree, route) is not ABSENT:
            del at(tree, route[:-1])[route[-1]]
        return
    for depth, key in enumerate(route[:-1], 1):
        if at(node, (key,)) in (ABSENT, None, ""):
            node[key] = {}
        node, above = node[key], ".".join(map(str, route[:depth]))
        if isinstance(node, list) and isinstance(route[depth], str):
            raise FormatError(f"the list `{above}` has no item `{route[depth]}`; set the whole list")
        if not isinstance(node, dict | list):
            raise FormatError(f"`{above}` holds a value, not keys; set `{above}` itself, or unset it too")
    node[route[-1]] = value


def unshared(node: Any) -> Any:
    """A copy in which no two places are one object, as those of a YAML alias may be."""
    if isinstance(node, dict):
        return {key: unshared(item) for key, item in node.items()}
    return list(map(unshared, node)) if isinstance(node, list) else node


def leaves(node: dict[str, Any], route: Route = ()) -> dict[Route, Any]:
    """A list is one value, and so is an empty mapping."""
    found: dict[Route, Any] = {}
    for key, item in node.items():
        found |= leaves(item, (*route, key)) if item and isinstance(item, dict) else {(*route, key): item}
    return found


def fingerprint(node: Any) -> str:
    """Equal for equal trees, in whatever order their keys are. 1, 1.0, true and "1" all differ."""
    if isinstance(node, dict):
        return "{" + ",".join(sorted(f"{key!a}:{fingerprint(item)}" for key, item in node.items())) + "}"
    return f"[{','.join(map(fingerprint, node))}]" if isinstance(node, list) else canonical(node)
