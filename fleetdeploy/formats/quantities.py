"""Lengths of time and sizes, as people write them."""

import re

from fleetdeploy.regex import regex

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_READ = _SECONDS | {"w": 7 * 86400}
_PART = r"(\d{1,9}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?"

_SIZE = regex(r"(\d{1,15}(?:\.\d{1,9})?) ?(?:([kmgt])(?:i?b)?|b|bytes?)?")


def parse_seconds(text: object) -> float:
    """`90`, `10s`, `5 min` or `1h30m`. Raises ValueError."""
    written = " ".join(str(text).lower().split())
    if re.fullmatch(r"[\d.]+", written):
        written += "s"
    seconds = sum(float(number) * _READ[unit[0]] for number, unit in re.findall(_PART, written))
    if not re.fullmatch(f"(?:{_PART})+", written) or seconds <= 0:
        raise ValueError("this is not a length of time; write it like 30s, 5m or 1h30m")
    return float(seconds)


def exactly(seconds: float) -> str:
    """In the largest unit that loses nothing, such as `90m`."""
    whole = (each for each in reversed(_SECONDS.items()) if seconds and seconds % each[1] == 0)
    unit, length = next(whole, ("s", 1))
    return f"{seconds / length:.10g}{unit}"


def spoken(seconds: float) -> str:
    """The two largest units, such as `1h30m`."""
    parts: list[str] = []
    rest = int(seconds)
    for unit, length in reversed(_SECONDS.items()):
        number, rest = divmod(rest, length)
        if number or parts:
            parts.append(f"{number}{unit}" if number else "")
    return "".join(parts[:2]) or "0s"


def parse_bytes(text: object) -> int:
    """`512`, `5kb`, `5 KB` or `1.5GiB`. As in Ansible, a kilobyte is 1,024 bytes. Raises ValueError."""
    size = _SIZE.fullmatch(" ".join(str(text).lower().split()))
    if not size or ("." in size[1] and not size[2]):
        raise ValueError("this is not a size; write it like 512, 5KB or 1.5GB")
    return round(float(size[1]) * (1 << 10 * " kmgt".index(size[2] or " ")))


def spoken_size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if count >= 10 * scale:
            return f"{count / scale:.0f} {unit}"
    return f"{count} B"


def binary_size(count: int) -> str:
    """As `parse_bytes` would read it back."""
    units = (("GB", 30), ("MB", 20), ("KB", 10))
    return next(
        (f"{count >> bits}{unit}" for unit, bits in units if count and not count % (1 << bits)), f"{count}B"
    )
