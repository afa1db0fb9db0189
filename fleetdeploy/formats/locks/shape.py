"""From bytes to typed values. Errors name the format's own keys, never the file's."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from fleetdeploy.errors import FormatError
from fleetdeploy.model.package import Lockfile, Package
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file

MAX_BYTES = 64 << 20

Include = Callable[[str], bytes | None]
Table = Mapping[str, Any]
_Value = TypeVar("_Value")
_KIND_NAMES: dict[type, str] = {str: "text", int: "a whole number", list: "a list", dict: "a mapping"}
_CONFLICT_MARK = regex(r"\n(?:<{7}|={7}|>{7}|\|{7})(?:\s|$)")


class CutShortError(FormatError):
    """It parses, and lacks something that a whole one has. `lock` holds what is there."""

    def __init__(self, what: str, packages: Iterable[Package]) -> None:
        super().__init__(what)
        self.packages = list(packages)
        self.lock: Lockfile | None = None


def whole(packages: list[Package], *lacks: str | None) -> list[Package]:
    """The packages, unless the file shows a sign of being cut short."""
    if lack := next(filter(None, lacks), None):
        what = f"{lack}; the file may be truncated"
        raise CutShortError(what, packages) if packages else FormatError(what)
    return packages


def missing(parent: Table, *keys: str) -> str | None:
    return next((f"`{key}` is missing" for key in keys if key not in parent), None)


def lock_text(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise FormatError(f"it is larger than {MAX_BYTES >> 20} MB, which is too much for a lock")
    # A comment in another encoding is harmless, and the readers refuse a damaged name.
    text = decode_file(data, "replace").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise FormatError("holds NUL bytes: damaged, or UTF-16 without a byte order mark")
    if conflict := _CONFLICT_MARK.search("\n" + text):
        raise FormatError("unresolved merge conflict", text.count("\n", 0, conflict.start()) + 1)
    return text


def parse_json(text: str) -> Table:
    try:
        return table(json.loads(text), "the top level")
    except ValueError as error:
        raise FormatError("not valid JSON, or truncated", getattr(error, "lineno", None)) from None


def parse_toml(text: str, invalid: str = "not valid TOML, or truncated") -> Table:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        line = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        raise FormatError(invalid, int(line[1]) if line else None) from None


def unknown_version(supported: str) -> FormatError:
    return FormatError(f"unknown format version; this reads {supported}")


def checked_name(name: str, valid: re.Pattern[str]) -> str:
    """Names are shown unmasked, so none may be a URL."""
    if not valid.fullmatch(name):
        raise FormatError("a package has an invalid name")
    return name


def table(value: object, what: str) -> Table:
    if not isinstance(value, dict):
        raise FormatError(f"{what} is not a mapping")
    return value


def optional(parent: Table, key: str, kind: type[_Value]) -> _Value | None:
    return required(parent, key, kind) if key in parent else None


def required(parent: Table, key: str, kind: type[_Value]) -> _Value:
    if key not in parent:
        raise FormatError(f"`{key}` is missing; the file may be truncated")
    value = parent[key]
    if isinstance(value, bool) or not isinstance(value, kind):
        raise FormatError(f"`{key}` is not {_KIND_NAMES[kind]}")
    return value


def tables(parent: Table, key: str) -> list[Table]:
    return [table(item, f"an entry of `{key}`") for item in optional(parent, key, list) or ()]


def mapping(parent: Table, key: str) -> Table:
    return optional(parent, key, dict) or {}


def named_tables(parent: Table, key: str) -> dict[str, Table]:
    return {name: table(value, f"an entry of `{key}`") for name, value in mapping(parent, key).items()}


def texts(parent: Table, key: str) -> list[str]:
    items: list[str] = optional(parent, key, list) or []
    if not all(isinstance(item, str) for item in items):
        raise FormatError(f"an entry of `{key}` is not text")
    return items
