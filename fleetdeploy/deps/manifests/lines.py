"""The line of every value in valid JSON or TOML, which their parsers don't tell."""

import re
from collections import deque
from collections.abc import Iterator

from fleetdeploy.formats.yaml import Route

_TOKEN = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}'
    r"|'''.*?'{3,5}"
    r"""|"(?:\\.|[^"\\])*"|'[^']*'|\#[^\n]*|[\w+-]+|[^ \t\r]""",
    re.DOTALL,
)
_END = ""


def value_lines(text: str, *, is_toml: bool) -> dict[Route, int]:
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
