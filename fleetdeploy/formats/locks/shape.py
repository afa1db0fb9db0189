"""Typed access to parsed JSON and TOML. Errors name the format's own keys, never the file's."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fleetdeploy.errors import FormatError

Table = Mapping[str, Any]
_Value = TypeVar("_Value")
_KIND_NAMES: dict[type, str] = {str: "text", int: "a whole number", list: "a list", dict: "a mapping"}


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
