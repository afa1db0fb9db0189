"""Orders versions, and tells how far apart two are, by each ecosystem's rules."""

import re
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from packaging.version import InvalidVersion, Version

Level = Literal["major", "minor", "patch"]

_SEMVER = re.compile(
    r"v?(?P<release>\d{1,30}(?:\.\d{1,30})*)(?:[-.]?(?P<pre>[0-9A-Za-z][0-9A-Za-z.-]*))?(?:\+.*)?"
)
_DEBIAN = re.compile(r"(?:(?P<epoch>\d{1,9}):)?(?P<upstream>\d.*?)(?:-(?P<revision>[^-]*))?")
_COMPOSER_STAGES = {"dev": 0, "alpha": 1, "a": 1, "beta": 2, "b": 2, "rc": 3, "patch": 5, "pl": 5, "p": 5}
_DEBIAN_PARTS = 40


class Parsed(NamedTuple):
    order: Any
    release: tuple[int, ...]  # the epoch, then at least three numbers


@lru_cache(maxsize=65536)
def parse(ecosystem: str, text: str) -> Parsed | None:
    """None for what is no version there, such as a branch."""
    if ecosystem == "python":
        try:
            version = Version(text)
        except (InvalidVersion, ValueError):
            return None
        return Parsed(version, _padded(version.epoch, version.release))
    if ecosystem == "system":
        return _debian(text)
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
    """dpkg's order, which also serves for rpm and apk: digits by value, `~` before everything."""
    match = _DEBIAN.fullmatch(re.sub(r"_(?=alpha|beta|pre|rc)", "~", text))
    if not match:
        return None
    epoch = int(match["epoch"] or 0)
    numbers = re.match(r"\d{1,30}(?:\.\d{1,30})*", match["upstream"])
    release = tuple(map(int, numbers[0].split("."))) if numbers else ()
    order = (epoch, _debian_key(match["upstream"]), _debian_key(match["revision"] or ""))
    return Parsed(order, _padded(epoch, release))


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


def level(old: Parsed, new: Parsed) -> Level:
    pairs = enumerate(zip_longest(old.release, new.release, fillvalue=0))
    first = next((index for index, (one, other) in pairs if one != other), 3)
    return "major" if first <= 1 else "minor" if first == 2 else "patch"
