"""The caps on one rendering. Lint renders strangers' branches, and Jinja's sandbox limits nothing.

Memory is counted here and not by the system: a limit on the process would also hit the other threads and
the commands of lookups.
"""

import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field
from typing import Any, TypeVar

from fleetdeploy.errors import FleetError
from fleetdeploy.frozen import mutable

T = TypeVar("T")

MAX_BYTES = 16 << 20  # of a template, of its output, and of any one value
MAX_BYTES_IN_ALL = 256 << 20
MAX_ROUNDS = 1_000_000
MAX_SECONDS = 10.0
MAX_DIGITS = 4000

_BYTES_OF_AN_ITEM, _BYTES_OF_AN_ENTRY = 8, 160
_BITS_OF_A_DIGIT = 3.33


class OverLimitError(FleetError):
    """A rendering asked for more than it may have."""


@mutable
class _Used:
    bytes: int = 0
    rounds: int = 0
    # By id: each list or mapping that a template wrote out and that no other holds, with its size.
    free: dict[int, tuple[object, int]] = field(default_factory=dict)


_used: ContextVar[_Used | None] = ContextVar("used", default=None)


@contextmanager
def limited() -> Iterator[None]:
    """The variables that a template uses are rendered inside it, and count towards the same caps."""
    if _used.get():
        yield
        return
    token = _used.set(_Used())
    # Only the main thread takes signals. It renders everything offline before any other does.
    is_timed = threading.current_thread() is threading.main_thread()
    try:
        if is_timed:
            if signal.getsignal(signal.SIGPROF) is not _out_of_time:
                signal.signal(signal.SIGPROF, _out_of_time)
            # It repeats, as Jinja swallows errors while it folds constants.
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS, 0.1)
        yield
    finally:
        _used.reset(token)
        if is_timed:
            signal.setitimer(signal.ITIMER_PROF, 0)


def _out_of_time(*_: object) -> None:
    if _used.get():
        raise OverLimitError(f"rendering takes more than {MAX_SECONDS:g} s")


def spend(*, size: int = 0, rounds: int = 0) -> None:
    used = _used.get() or _Used()
    used.bytes += size
    used.rounds += rounds
    if used.rounds > MAX_ROUNDS:
        raise OverLimitError(f"rendering takes more than {MAX_ROUNDS:,} loop rounds and calls")
    if used.bytes > MAX_BYTES_IN_ALL:
        raise OverLimitError(f"rendering builds more than {MAX_BYTES_IN_ALL >> 20} MB of values")


def fitting(size: int) -> int:
    if size > MAX_BYTES:
        raise OverLimitError(f"rendering makes a text or a list of more than {MAX_BYTES >> 20} MB")
    return size


def _demand_few_digits(bits: float) -> None:
    if bits > MAX_DIGITS * _BITS_OF_A_DIGIT:
        raise OverLimitError(f"rendering makes a number of more than {MAX_DIGITS:,} digits")


def _size(value: object, is_kept: bool = False) -> int:
    """As if written out: a list that holds another twice is twice as large."""
    total, waiting, free = 0, [value], (_used.get() or _Used()).free
    while waiting:
        item = waiting.pop()
        if isinstance(item, str | bytes):
            total += len(item)
        elif isinstance(item, int):
            _demand_few_digits(item.bit_length())
            total += item.bit_length() // 3
        elif isinstance(item, list | tuple | set | dict | range | MappingView) and isinstance(item, Iterable):
            if free and total and is_kept:
                free.clear() if isinstance(item, MappingView) else free.pop(id(item), None)
            total = fitting(total + _BYTES_OF_AN_ITEM * len(item))
            waiting += [*item, *item.values()] if isinstance(item, dict) else item
    return fitting(total)


def demand_fitting(value: object) -> None:
    _size(value)


def measured(value: T) -> T:
    spend(size=_size(value, is_kept=True))
    return value


def written_out(value: T) -> T:
    """It may grow until another holds it, as that one's size would then change unseen."""
    size = _size(value, is_kept=True)
    spend(size=size + _BYTES_OF_AN_ENTRY)
    (_used.get() or _Used()).free[id(value)] = value, size
    return value


def may_grow(value: object) -> bool:
    return id(value) in (_used.get() or _Used()).free


def grow(value: object, added: object) -> None:
    size, free = _size(added, is_kept=True), (_used.get() or _Used()).free
    if id(value) not in free:
        raise OverLimitError("rendering changes a list or mapping that is part of itself or of another")
    spend(size=size)
    free[id(value)] = value, fitting(free[id(value)][1] + size)


def settled(value: T) -> T:
    """A variable's value is shared between templates, so none may change it."""
    measured([value])
    return value


def measured_items(items: Iterable[T]) -> Iterator[T]:
    total = 0
    for item in items:
        size = _size([item], is_kept=True)
        total = fitting(total + size)
        spend(size=size)
        yield item


def concatenated(pieces: Iterable[object]) -> str:
    kept, total = [], 0
    for piece in map(str, pieces):
        total = fitting(total + len(piece))
        kept.append(piece)
    spend(size=total)
    return "".join(kept)


def _reach(values: Iterable[object]) -> int:
    """The most that one of these can add, as a width or as text."""
    return max((abs(each) if isinstance(each, int) else _size(each) for each in values), default=0)


def _length(value: object) -> int:
    return len(value) if isinstance(value, Sized) else 1


def _formatted(form: object, values: Sequence[Any]) -> int:
    text = form.decode("latin-1") if isinstance(form, bytes) else str(form)
    fields = re.findall(r"%(?:\([^%]*\))?([-+ #.*\d]*)|\{[^{}:]*:?([^}]*)", text)
    specs = " ".join(map("".join, fields))
    values = [each for value in values for each in _members(value)]
    # A width may be one of the values.
    widest = _reach(values) if re.search("[*{]", specs) else max(map(_size, values), default=0)
    return len(fields) * widest + sum(int(width[:12]) for width in re.findall(r"[1-9]\d*", specs))


def _members(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value]


def _for_each(piece: str) -> Callable[[Any, Sequence[Any]], int]:
    def growth(subject: Any, rest: Sequence[Any]) -> int:
        count = len(subject) if isinstance(subject, bytes) else str(subject).count(piece)
        return (1 + count) * _reach(rest)

    return growth


def _replaced(subject: Any, rest: Sequence[Any]) -> int:
    is_text = len(rest) > 1 and isinstance(rest[0], str) and not isinstance(subject, bytes)
    return str(subject).count(rest[0]) * _size(rest[1]) if is_text else _times_text(subject, rest)


def _times_text(subject: Any, rest: Sequence[Any]) -> int:
    return _length(subject) * max((_size(each) for each in rest if not isinstance(each, int)), default=0)


# Filters and methods whose result can be far larger than their arguments, each with a guess at its size.
_GROWTH: Mapping[str, Callable[[Any, Sequence[Any]], int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill", "to_bytes", "batch"), lambda _, rest: _reach(rest)),
    **dict.fromkeys(("wordwrap", "urlize", "translate", "join"), _times_text),
    **dict.fromkeys(("format", "format_map", "%"), _formatted),
    **dict.fromkeys(
        ("tojson", "to_json", "to_nice_json"), lambda subject, rest: _size(subject) * _reach(rest)
    ),
    "indent": _for_each("\n"),
    "expandtabs": _for_each("\t"),
    "replace": _replaced,
    "round": lambda _, rest: _reach(rest) * (MAX_BYTES // MAX_DIGITS),
    # It copies all that it has so far, for each list that it adds.
    "sum": lambda subject, rest: _length(subject) ** 2 * any(isinstance(each, list | tuple) for each in rest),
}


def check_growth(name: str, subject: Any, rest: Sequence[Any]) -> None:
    """Refuses a call before it takes the memory. `name` is a filter's, a method's or an operator."""
    if isinstance(subject, int | float) and name in ("%", "*", "**") and isinstance(rest[0], int | float):
        if name == "**" and isinstance(subject, int) and abs(subject) > 1:
            _demand_few_digits((subject.bit_length() - 1) * rest[0])
    elif name == "*":
        times, repeated = (subject, rest[0]) if isinstance(subject, int) else (rest[0], subject)
        fitting(_size(repeated) * times if isinstance(times, int) else 0)
    elif name in _GROWTH:
        fitting(_GROWTH[name](subject, rest))
