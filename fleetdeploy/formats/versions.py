"""Orders versions, and tells how far apart two are, by each ecosystem's rules."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from fleetdeploy.formats import tags
from fleetdeploy.regex import regex

Level = Literal["major", "minor", "patch"]

_SEMVER = regex(
    r"v?(?P<release>\d{1,30}(?:\.\d{1,30})*)(?:[-.]?(?P<pre>[0-9A-Za-z][0-9A-Za-z.-]*))?(?:\+.*)?"
)
_DEBIAN = regex(r"(?:(?P<epoch>\d{1,9}):)?(?P<upstream>\d.*?)(?:-(?P<revision>[^-]*))?")
_COMPOSER_STAGES = {"dev": 0, "alpha": 1, "a": 1, "beta": 2, "b": 2, "rc": 3, "patch": 5, "pl": 5, "p": 5}
_DEBIAN_PARTS = 40
_RPM = regex(r"(?:(?P<epoch>\d{1,9}):)?(?P<upstream>[^-]+)(?:-(?P<revision>[^-]*))?")
_APK = regex(
    r"(?P<numbers>\d+(?:\.\d+)*)(?P<letter>[a-z]\d*)?(?P<suffixes>(?:_[a-z]+\d*)*)"
    r"(?:~(?P<commit>[0-9a-f]+))?(?:-r(?P<revision>\d+))?"
)
# What may come next in a version of apk's, from the oldest to the newest. "" is its end.
_APK_PARTS = ("_alpha", "_beta", "_pre", "_rc", "", "-r", "~", "count", "_cvs", "_svn", "_git", "_hg", "_p")
_APK_RANKS = {part: rank for rank, part in enumerate((*_APK_PARTS, "letter", "."))}


class Parsed(NamedTuple):
    order: Any
    release: tuple[int, ...]  # the epoch, then at least three numbers


def scheme(ecosystem: str, lock_format: str | None) -> str:
    """What the functions here take as the ecosystem: each manager of system packages has its own order."""
    return lock_format if lock_format in ("rpm", "apk") else ecosystem


def of_a_runtime(*texts: str) -> str:
    """Hermes's versions are Python's. So are OpenClaw's, whose 2026.7.1-2 is a fix that follows 2026.7.1."""
    return "python" if all(parse("python", text) for text in texts) else "npm"


@lru_cache(maxsize=65536)
def parse(ecosystem: str, text: str) -> Parsed | None:
    """None for what is no version there, such as a branch."""
    if ecosystem == "python":
        try:
            version = Version(text)
        except (InvalidVersion, ValueError):
            return None
        return Parsed(version, _padded(version.epoch, version.release))
    if ecosystem in tags.ECOSYSTEMS:
        return Parsed(*tag) if (tag := tags.parse(text)) else None
    if system := {"system": _debian, "rpm": _rpm, "apk": _apk}.get(ecosystem):
        return system(text)
    match = _SEMVER.fullmatch(text)
    if not match:
        return None
    release = _padded(0, tuple(map(int, match["release"].split("."))))
    trimmed = tuple(map(int, re.sub(r"(\.0+)+$", "", match["release"]).split(".")))
    return Parsed((trimmed, *_stage(ecosystem, match["pre"])), release)


def _padded(epoch: int, release: tuple[int, ...]) -> tuple[int, ...]:
    return (epoch, *release, 0, 0)[: max(len(release), 3) + 1]


def _stage(ecosystem: str, pre: str | None) -> tuple[int, list[tuple[int, int, str]]]:
    """A pre-release comes before its release. Composer's patches come after."""
    if pre is None:
        return 4, []
    parts = pre.split(".") if ecosystem in ("npm", "cargo", "go") else re.findall(r"\d+|[a-z]+", pre.lower())
    stage = _COMPOSER_STAGES.get(parts[0], 0) if ecosystem == "composer" else 0
    return stage, [(0, int(part[:30]), "") if part.isdecimal() else (1, 0, part) for part in parts]


def _debian(text: str) -> Parsed | None:
    """Digits by value, `~` before everything."""
    return _with_epoch(_DEBIAN.fullmatch(text), _debian_key)


def _rpm(text: str) -> Parsed | None:
    return _with_epoch(_RPM.fullmatch(text), _rpm_key)


def _with_epoch(match: re.Match[str] | None, key: Callable[[str], Any]) -> Parsed | None:
    if not match:
        return None
    epoch = int(match["epoch"] or 0)
    order = (epoch, key(match["upstream"]), key(match["revision"] or ""))
    return Parsed(order, _padded(epoch, _leading_numbers(match["upstream"])))


def _leading_numbers(text: str) -> tuple[int, ...]:
    numbers = re.match(r"\d{1,30}(?:\.\d{1,30})*", text)
    return tuple(map(int, numbers[0].split("."))) if numbers else (0,)


def _rpm_key(text: str) -> list[tuple[int, int, str]]:
    """From the oldest: `~`, the end, `^`, letters, digits. Other signs only part them."""
    return [
        (4, int(part[:30]), "") if part.isdecimal() else ({"~": 0, "": 1, "^": 2}.get(part, 3), 0, part)
        for part in (*re.findall(r"[0-9]+|[A-Za-z]+|[~^]", text), "")
    ]


def _apk(text: str) -> Parsed | None:
    match = _APK.fullmatch(text)
    if not match:
        return None
    first, *numbers = match["numbers"].split(".")
    parts = [(".", int(first[:30]), "")]
    # A number that starts with 0 is compared as text.
    parts += [(".", 0, each) if each[0] == "0" else (".", int(each[:30]), "") for each in numbers]
    if letter := match["letter"]:
        parts += [("letter", 0, letter[0]), *([(".", int(letter[1:31]), "")] if letter[1:] else [])]
    for suffix, count in re.findall(r"(_[a-z]+)(\d*)", match["suffixes"]):
        parts += [(suffix, 0, ""), *([("count", int(count[:30]), "")] if count else [])]
    parts += [("~", 0, match["commit"])] if match["commit"] else []
    parts += [("-r", int(match["revision"][:30]), "")] if match["revision"] else []
    if any(part[0] not in _APK_RANKS for part in parts):
        return None
    order = [(_APK_RANKS[what], number, word) for what, number, word in (*parts, ("", 0, ""))]
    return Parsed(order, _padded(0, _leading_numbers(text)))


def _debian_key(text: str) -> list[tuple[list[int], int]]:
    parts = [
        (
            [-1 if each == "~" else ord(each) + (0 if each.isalpha() else 256) for each in letters] + [0],
            int(digits[:30] or 0),
        )
        for letters, digits in re.findall(r"(\D*)(\d*)", text)
    ]
    return parts + [([0], 0)] * (_DEBIAN_PARTS - len(parts))


def identity(ecosystem: str, text: str) -> Any:
    """Equal for two spellings of one version. Build metadata has no order, but tells builds apart."""
    parsed = parse(ecosystem, text)
    return parsed.order if parsed and ecosystem == "python" else text.removeprefix("v")


def sort_key(ecosystem: str, text: str) -> tuple[bool, Any, str]:
    parsed = parse(ecosystem, text)
    return parsed is None, parsed.order if parsed else 0, text


def _is_a_date(number: int) -> bool:
    """A year, alone or with its month and day. Two digits can't be told from a count."""
    return bool(re.fullmatch(r"(?:199\d|20\d\d)(?:[01]\d(?:[0-3]\d)?)?", str(number)))


def level(old: Parsed, new: Parsed) -> Level:
    pairs = enumerate(zip_longest(old.release, new.release, fillvalue=0))
    first = next((index for index, (one, other) in pairs if one != other), 3)
    if first == 1 and all(_is_a_date(each.release[1]) for each in (old, new)):
        return "minor"
    return "major" if first <= 1 else "minor" if first == 2 else "patch"
