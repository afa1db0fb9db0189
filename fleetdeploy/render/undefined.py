"""The undefined value that not even `default()` may replace."""

from typing import Any

from jinja2 import StrictUndefined, UndefinedError

from fleetdeploy.render.values import plain


class RefusedValueError(UndefinedError):
    """A template used a value that exists, and that we can't or won't give it."""


class Refused(StrictUndefined):
    __slots__ = ()
    __repr__ = StrictUndefined._fail_with_undefined_error


def unless_refused(value: Any) -> Any:
    return plain(value) if isinstance(value, Refused) else value
