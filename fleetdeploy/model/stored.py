"""The one serialiser of what is kept in the state folder or on an agent, or is hashed into a kept digest.

A dataclass's field is stored under its own name, unless it says otherwise where it is defined:

    saved: bool = field(default=False, metadata=stored.named("whole"))  # renamed since it was released
    retries: int = field(default=0, metadata=stored.OMIT_DEFAULT)  # new, and old digests must stay the same

tests/model/stored_names.txt pins every stored name.
"""

import contextlib
import dataclasses
import json
import threading
from collections.abc import Callable, Mapping
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")

OMIT_DEFAULT = {"omit_default": True}  # the field is left out while it has its default

_BUILDING = threading.Lock()


def named(name: str) -> dict[str, Any]:
    """The metadata of a field that is stored under another name than Python's."""
    return {"alias": name}


def name_of(field: dataclasses.Field[Any]) -> str:
    return str(field.metadata.get("alias", field.name))


def fields(value: Any) -> dict[str, Any]:
    """A dataclass's values as they are, by their stored names."""
    names, read, omitted = _layout(value.__class__)
    held = dict(zip(names, read(value), strict=False))
    for name, default in omitted:
        if held[name] == default:
            del held[name]
    return held


def encode(value: Any) -> Any:
    """As plain JSON values. pydantic's own JSON refuses names that aren't UTF-8."""
    is_plain = value is None or isinstance(value, str | int)
    return value if is_plain else json.loads(json.dumps(value, default=_as_json))


def compact(value: Any) -> str:
    """As one line of JSON."""
    return _COMPACT.encode(value)


def compact_plain(value: object) -> bytes:
    """As `compact`, for many plain values, such as a listing. pydantic takes a third of the time."""
    from pydantic_core import PydanticSerializationError, to_json

    with contextlib.suppress(PydanticSerializationError):  # as for a name that isn't UTF-8
        if (data := to_json(value)).isascii():
            return data
    return compact(value).encode()


def decode(data: Any, shape: type[T], what: str = "it") -> T:
    """Raises a ValueError that says that `what` is damaged, and quotes none of it."""
    try:
        value: T = adapter(shape).validate_python(data)
    except ValueError as error:
        raise ValueError(f"{what} is damaged") from error
    return value


def adapter(shape: Any) -> "TypeAdapter[Any]":
    """Building one is slow, and every agent's thread wants the same one at the same moment."""
    with _BUILDING:
        return _build_adapter(shape)


@cache
def _build_adapter(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _as_json(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        return fields(value)
    return dict(value) if isinstance(value, Mapping) else sorted(value)


_COMPACT = json.JSONEncoder(separators=(",", ":"), default=_as_json)


@cache
def _layout(shape: Any) -> tuple[list[str], Callable[[Any], tuple[Any, ...]], list[tuple[str, object]]]:
    """The stored names, what reads their values, and the value at which each of some is left out."""
    own = dataclasses.fields(shape)
    omitted = [(name_of(field), _default(field)) for field in own if field.metadata.get("omit_default")]
    # With one name alone, it would give no tuple.
    return [*map(name_of, own)], attrgetter(*(field.name for field in own), "__class__"), omitted


def _default(field: dataclasses.Field[Any]) -> object:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
