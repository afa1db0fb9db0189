"""Edits a YAML file's text in place, so that its comments and layout stay as they are."""

import copy
import json
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.yaml import Document, Route, read_yaml
from fleetdeploy.text import to_bytes


class Swap(NamedTuple):
    old: str
    earlier: int  # how many occurrences to pass over
    new: str


def with_value(document: Document, route: Route, value: str, swaps: Sequence[Swap]) -> Document:
    """Sets a scalar. `swaps`, in order, are the substitutions that lead from the old value to the new.

    Raises FormatError if no edit changes that value and nothing else, as when an alias shares it.
    """
    expected = copy.deepcopy(document.data)
    _parent(expected, route)[route[-1]] = value
    start, end = document.places[route].span
    swapped = document.text[start:end]
    for old, earlier, new in reversed(swaps):
        *passed, rest = swapped.split(old, earlier)
        swapped = old.join([*passed, rest.replace(old, new, 1)])
    quoted = json.dumps(value, ensure_ascii=False) + ("\n" if swapped.endswith("\n") else "")
    return _first_that_reads_as(
        expected, (document.text[:start] + new + document.text[end:] for new in (swapped, quoted))
    )


def with_key(document: Document, route: Route, key: str) -> Document:
    expected = copy.deepcopy(document.data)
    parent = _parent(expected, route)
    parent[key] = parent.pop(route[-1])
    start = document.places[route].key_start
    edited = document.text[:start] + document.text[start:].replace(str(route[-1]), key, 1)
    return _first_that_reads_as(expected, iter([edited]))


def _parent(data: Any, route: Route) -> Any:
    return reduce(getitem, route[:-1], data)


def _first_that_reads_as(expected: Any, texts: Iterator[str]) -> Document:
    for text in texts:
        try:
            document = read_yaml(to_bytes(text))
        except FormatError:
            continue
        if document.data == expected and not document.mistakes:
            return document
    raise FormatError("its step can't be edited alone; an anchor may share it")
