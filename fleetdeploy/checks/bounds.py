"""A number against `min` and `max`."""

from collections.abc import Callable

from fleetdeploy.checks.base import Outcome


def plain(number: float) -> str:
    return f"{number:,.15g}"


def check_order(least: float | None, most: float | None) -> None:
    if least is not None and most is not None and least > most:
        raise ValueError("the minimum is above the maximum, so this could never pass")


def within(
    number: float, told: str, least: float | None, most: float | None, show: Callable[[float], str] = plain
) -> Outcome:
    """`told` says the number in words, such as "48 runs a day"."""
    at_least = "" if least is None else f", at least {show(least)}"
    at_most = "" if most is None else f", at most {show(most)}"
    if least is not None and number < least:
        return Outcome(False, told + at_least)
    if most is not None and number > most:
        return Outcome(False, told + at_most)
    return Outcome(True, told + at_least + at_most)
