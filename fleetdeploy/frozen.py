"""Dataclasses: `@frozen` for one that is never changed, which mypy holds, and `@mutable` for any other.

`dataclass` compiles up to six methods for each class, which would be a fifth of every command's start-up.
These compile one, and only once the class is used.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import Field, dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field, Field))
def frozen(cls: type[T]) -> type[T]:
    return _completed(cls, has_hash=True)


@dataclass_transform(field_specifiers=(field, Field))
def mutable(cls: type[T]) -> type[T]:
    return _completed(cls, has_hash=False)


def _completed(cls: type[T], *, has_hash: bool) -> type[T]:
    cls.__doc__ = cls.__doc__ or " "  # or `dataclass` works out a signature for it
    made: Any = dataclass(cls, init=False, repr=False, eq=False)

    def first_init(self: object, *values: object, **named: object) -> None:
        made.__init__ = _init_of(made)
        made.__init__(self, *values, **named)

    compared = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if other.__class__ is self.__class__ else NotImplemented

    methods: dict[str, Callable[..., Any] | None] = {
        "__init__": first_init,
        "__eq__": equals,
        "__hash__": (lambda self: hash(compared(self))) if has_hash else None,
        "__repr__": _shown,
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _init_of(cls: Any) -> Any:
    """That of a twin with the same fields."""
    twin: dict[str, Any] = {each.name: copy(each) for each in fields(cls)}
    twin |= {"__annotations__": dict.fromkeys(twin, object), "__doc__": " ", "__qualname__": cls.__qualname__}
    twin |= {"__post_init__": None} if hasattr(cls, "__post_init__") else {}
    return vars(dataclass(type(cls.__name__, (), twin), repr=False, eq=False))["__init__"]


def _shown(self: Any) -> str:
    values = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{self.__class__.__qualname__}({', '.join(values)})"
