"""Typed access to a parsed manifest, in which every value knows its line."""

import json
import re
import tomllib
from collections import deque
from collections.abc import Iterator, Mapping

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.yaml import Route, read_yaml
from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file

_TOKEN = regex(
    r'"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r"""|"(?:\\.|[^"\\])*"|'[^']*'|\#[^\n]*|[\w+-]+|[^ \t\r]""",
    re.DOTALL,
)
_END = ""


@frozen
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
        lines = _value_lines(text, is_toml=is_toml)
    except RecursionError:
        raise FormatError("nested too deeply") from None
    except ValueError as error:
        place = re.search(r"line (\d+),? column", str(error))
        line = int(place[1]) if place else None
        raise FormatError(f"not valid {'TOML' if is_toml else 'JSON'}", line) from None
    if not isinstance(value, dict):
        raise FormatError("the top level is not a mapping")
    return Node(value, (), lines)


def _value_lines(text: str, *, is_toml: bool) -> dict[Route, int]:
    """The line of every value in valid JSON or TOML, which their parsers don't tell."""
    walker = _Walker(text)
    if is_toml:
        walker.tables()
    else:
        walker.value(())
    return walker.lines


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text):
        if token[0] != "#":
            yield token, line
        line += token.count("\n")


class _Walker:
    def __init__(self, text: str) -> None:
        self._rest = deque(_tokens(text))
        self.lines: dict[Route, int] = {}

    def tables(self) -> None:
        table: Route = ()
        while token := self._skip("\n", "]"):
            if token == "[":
                self._skip("[")
                table = self._key((), "]")
            else:
                self.value(self._key(table, "="))

    def value(self, route: Route) -> None:
        opening = self._skip("\n")
        self._note(route)
        self._take()
        if opening == "{":
            while self._skip("\n", ",") not in ("}", _END):
                self.value(self._key(route, ":", "="))
            self._take()
        elif opening == "[":
            index = 0
            while self._skip("\n", ",") not in ("]", _END):
                self.value((*route, index))
                index += 1
            self._take()
        else:
            while self._skip() not in ("\n", ",", "]", "}", _END):
                self._take()

    def _key(self, route: Route, *ends: str) -> Route:
        while self._skip(".", "\n") not in (*ends, _END):
            route = (*route, self._skip().strip("\"'"))
            self._note(route)
            self._take()
        self._take()
        return route

    def _note(self, route: Route) -> None:
        if self._rest:
            self.lines.setdefault(route, self._rest[0][1])

    def _skip(self, *unwanted: str) -> str:
        """The next other token, which stays in place."""
        while self._rest and self._rest[0][0] in unwanted:
            self._take()
        return self._rest[0][0] if self._rest else _END

    def _take(self) -> None:
        if self._rest:
            self._rest.popleft()
