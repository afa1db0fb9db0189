"""GitHub Actions' workflow commands."""

from fleetdeploy.text import printable


def annotation(level: str, message: str, **place: object) -> str:
    properties = ",".join(f"{name}={_escaped(str(value), '%,:')}" for name, value in place.items() if value)
    return f"::{level}{' ' if properties else ''}{properties}::{_escaped(message, '%')}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in special else each for each in printable(text))
