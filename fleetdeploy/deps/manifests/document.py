"""Typed access to a parsed manifest, in which every value knows its line."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass

from fleetdeploy.deps.manifests.lines import value_lines
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.yaml import Route, read_yaml
from fleetdeploy.text import decode_file


@dataclass(frozen=True)
class Node:
    """A value, or None for one that is missing. Asking for the wrong type raises FormatError."""

    value: object
    route: Route
    lines: Mapping[Route, int]

    @property
    def line(self) -> int:
        routes = (self.route[:end] for end in range(len(self.route), 0, -1))
        return next((self.lines[route] for route in routes if route in self.lines), 1)

    @property
    def exists(self) -> bool:
        return self.value is not None

    @property
    def is_table(self) -> bool:
        return isinstance(self.value, dict)

    def at(self, *keys: str) -> "Node":
        node = self
        for key in keys:
            node = Node(node._table().get(key), (*node.route, key), self.lines)
        return node

    def entries(self) -> list[tuple[str, "Node"]]:
        return [(key, self.at(key)) for key in self._table()]

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list | None):
            raise FormatError("a list is expected here", self.line)
        return [Node(item, (*self.route, at), self.lines) for at, item in enumerate(self.value or ())]

    def text(self) -> str:
        if not isinstance(self.value, str | None):
            raise FormatError("text is expected here", self.line)
        return self.value or ""

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def _table(self) -> Mapping[str, object]:
        # PHP writes an empty mapping as a list, and npm lets that pass too.
        if self.value is None or self.value == []:
            return {}
        if not isinstance(self.value, dict):
            raise FormatError("a mapping is expected here", self.line)
        return self.value


def parse(path: str, data: bytes) -> Node:
    if path.endswith((".yaml", ".yml")):
        document = read_yaml(data)
        if document.mistakes:
            raise FormatError("not valid YAML", document.mistakes[0].line)
        return Node(document.data, (), {route: place.line for route, place in document.places.items()})
    is_toml = not path.endswith(".json")
    try:
        text = decode_file(data)
        value = tomllib.loads(text) if is_toml else json.loads(text)
        lines = value_lines(text, is_toml=is_toml)
    except RecursionError:
        raise FormatError("nested too deeply") from None
    except ValueError as error:
        place = re.search(r"line (\d+),? column", str(error))
        line = int(place[1]) if place else None
        raise FormatError(f"not valid {'TOML' if is_toml else 'JSON'}", line) from None
    if not isinstance(value, dict):
        raise FormatError("the top level is not a mapping")
    return Node(value, (), lines)
