"""Edits TOML with tomlkit."""

from itertools import takewhile
from operator import eq
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.editing.keys import ABSENT, at
from fleetdeploy.formats.yaml import Route
from fleetdeploy.regex import regex

_ABOVE_A_HEADER = regex(r"(?m)^\n((?>#.*\n)++)\Z")


def put(text: str, route: Route, value: Any) -> str:
    import tomlkit  # slow to import
    from tomlkit.exceptions import TOMLKitError

    try:
        document = tomlkit.parse(text)
        if document.as_string() != text:
            raise FormatError("editing it would move other lines; keep each table's parts together")
        parent = at(document, route[:-1])
        if value is ABSENT:
            del parent[route[-1]]
        else:
            parent[route[-1]] = value
        # A table that has no header of its own goes with its last key.
        is_gone = value is ABSENT and at(tomlkit.parse(document.as_string()).unwrap(), route[:-1]) is ABSENT
        if is_gone:
            del at(document, route[:-2])[route[-2]]
            at(document, route[:-2])[route[-2]] = {}
        return _with_comments_in_place(text, document.as_string())
    except (TOMLKitError, ValueError):
        raise FormatError("this TOML can't be edited at that key") from None


def _alike(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _with_comments_in_place(old: str, new: str) -> str:
    """tomlkit takes the comments above a header for the end of the table before it."""
    was, now = old.splitlines(keepends=True), new.splitlines(keepends=True)
    start = _alike(was, now)
    end = _alike(was[start:][::-1], now[start:][::-1])
    head, tail = "".join(was[:start]), "".join(was[len(was) - end :])
    gone, added = "".join(was[start : len(was) - end]), "".join(now[start : len(now) - end])
    if not tail.lstrip().startswith("["):
        return new
    if gone.lstrip().startswith("[") and (comments := _ABOVE_A_HEADER.search(gone)):
        return head + added + comments[1] + tail
    if not gone and (comments := _ABOVE_A_HEADER.search(head)):
        at_the_end = comments.start()
        return f"{head[:at_the_end]}{added.rstrip()}\n{head[at_the_end:]}{tail}"
    return new
