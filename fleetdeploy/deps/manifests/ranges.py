"""Version ranges: npm's, as node-semver reads them in loose mode; PEP 440; and other tools', by those two."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

_Prerelease = tuple[tuple[int, int, str], ...]
_Version = tuple[tuple[int, ...], _Prerelease]
_Bound = tuple[str, _Version]

_RELEASED: _Prerelease = ((2, 0, ""),)  # sorts after every prerelease
_EARLIEST: _Prerelease = ()
_PART = r"(\d{1,20}|[xX*])"
_PARTIAL = regex(
    rf"[v=]*{_PART}(?:\.{_PART}(?:\.{_PART}(?:(?:-|(?=[A-Za-z]))([\w.-]{{1,250}}))?)?)?(?:\+[\w.-]+)?",
    re.ASCII,
)
_COMPARATOR = regex(r"(~>?|\^|[<>]=?|=?)(.*)")
_COMPARE: dict[str, Callable[[_Version, _Version], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
}

_RELEASE = r"v?\d{1,20}(?:\.\d{1,20})*"
_RELEASE_CLAUSE = regex(rf"(~>?|\^|[<>!=]=|[<>=]|) *({_RELEASE}(?:\.[*xX])*)")
_POETRY_CLAUSE = regex(r"(\^|~=?|[<>!]=|[<>]|={0,3})(.*)")


@frozen
class NpmRange:
    text: str
    alternatives: tuple[tuple[_Bound, ...], ...]

    @property
    def is_bounded(self) -> bool:
        return all(any(sign[0] != ">" for sign, _ in bounds) for bounds in self.alternatives)

    def allows(self, version: str) -> bool:
        try:
            numbers, prerelease = _partial(version)
        except ValueError:
            return False
        # npm takes whatever is newest for `*`, a prerelease too.
        return any(not bounds or _within((numbers, prerelease), bounds) for bounds in self.alternatives)


def npm_range(text: str) -> NpmRange | None:
    """None for what is no range, such as a tag."""
    try:
        alternatives = tuple(tuple(_alternative(part)) for part in text.split("||"))
    except ValueError:
        return None
    return NpmRange(" ".join(text.split()) or "*", alternatives)


def _within(version: _Version, bounds: tuple[_Bound, ...]) -> bool:
    numbers, prerelease = version
    invited = prerelease == _RELEASED or any(
        limit[0] == numbers and limit[1] not in (_RELEASED, _EARLIEST) for _, limit in bounds
    )
    return invited and all(_COMPARE[sign](version, limit) for sign, limit in bounds)


def _alternative(text: str) -> Iterator[_Bound]:
    words = re.sub(r"(?<=[<>=~^]) ", "", " ".join(text.split())).split()
    if len(words) == 3 and words[1] == "-":
        words = [f">={words[0]}", f"<={words[2]}"]
    for word in words:
        sign, version = _COMPARATOR.findall(word)[0]
        yield from _bounds(sign or "=", *_partial(version))


def _partial(text: str) -> _Version:
    match = _PARTIAL.fullmatch(text)
    if not match:
        raise ValueError("not a version")
    numbers: list[int] = []
    for part in match.groups()[:3]:
        if not (part and part.isdigit()):
            return tuple(numbers), _RELEASED
        numbers.append(int(part))
    words = match[4].split(".") if match[4] else ()
    prerelease = tuple((0, int(word), "") if word.isdigit() else (1, 0, word) for word in words)
    return tuple(numbers), prerelease or _RELEASED


def _bounds(sign: str, numbers: tuple[int, ...], prerelease: _Prerelease) -> list[_Bound]:
    if not numbers:
        return [("<", (_padded(()), _EARLIEST))] if sign in ("<", ">") else []
    lowest = (_padded(numbers), prerelease)
    if sign == ">=" or (len(numbers) == 3 and sign in _COMPARE):
        return [(sign, lowest)]
    if sign == "<":
        return [("<", (lowest[0], _EARLIEST))]
    if sign == "^":
        numbers = numbers[: next((at + 1 for at, number in enumerate(numbers) if number), 3)]
    elif sign[0] == "~":
        numbers = numbers[:2]
    following = _padded((*numbers[:-1], numbers[-1] + 1))
    if sign == ">":
        return [(">=", (following, _RELEASED))]
    ceiling = ("<", (following, _EARLIEST))
    return [ceiling] if sign == "<=" else [(">=", lowest), ceiling]


def _padded(numbers: tuple[int, ...]) -> tuple[int, ...]:
    return (*numbers, 0, 0, 0)[:3]


def cargo_range(text: str) -> NpmRange | None:
    """A bare version is a caret's."""
    clauses = [clause.strip() for clause in text.split(",")]
    found = npm_range(" ".join(f"^{each}" if re.fullmatch(r"\d[^*xX]*", each) else each for each in clauses))
    return found and replace(found, text=text or "*")


@frozen
class ReleaseRange:
    """Of Bundler or Composer. It goes by a version's numbers alone, and lets a prerelease pass."""

    text: str
    alternatives: tuple[SpecifierSet, ...]
    is_bounded = True  # nothing warns of theirs

    def allows(self, version: str) -> bool:
        is_release = re.fullmatch(_RELEASE, version)
        return not is_release or any(clauses.contains(version) for clauses in self.alternatives)


def gem_range(clauses: Sequence[str]) -> ReleaseRange | None:
    return _release_range(", ".join(clauses), [clauses])


def composer_range(text: str) -> ReleaseRange | None:
    plain = re.sub(r"(?<=[<>=~^]) +|@\w+", "", text)
    return _release_range(text, [re.findall(r"[^ ,]+", part) for part in re.split(r"\|\|?", plain)])


def _release_range(text: str, alternatives: Iterable[Sequence[str]]) -> ReleaseRange | None:
    """None for what is not understood, such as a branch."""
    sets = []
    for clauses in alternatives:
        found = [_RELEASE_CLAUSE.fullmatch(clause.strip()) for clause in clauses]
        # `~> 1.2` and Composer's `~1.2` are PEP 440's `~=1.2`, which has no form for one number.
        written = (
            ("~=" if "." in each[2] else "^") + each[2] if each[1][:1] == "~" else each[1] + each[2]
            for each in found
            if each
        )
        try:
            sets.append(SpecifierSet(",".join(map(_as_pep440, written))))
        except ValueError:
            return None
        if not all(found):
            return None
    return ReleaseRange(text, tuple(sets))


@frozen
class PythonRange:
    text: str
    alternatives: tuple[SpecifierSet, ...]

    @property
    def is_bounded(self) -> bool:
        return all(
            any(clause.operator not in (">", ">=", "!=") for clause in clauses)
            for clauses in self.alternatives
        )

    def allows(self, version: str) -> bool:
        try:
            return any(clauses.contains(version, prereleases=True) for clauses in self.alternatives)
        except ValueError:
            return False


def pep440_range(text: str) -> PythonRange:
    """Raises ValueError for what is no range."""
    clauses = SpecifierSet("" if text.strip() == "*" else text)
    # `===` takes any text at all, which a message must not repeat.
    shown = re.sub(r"===[^,]*[:/@][^,]*", "===...", str(clauses))
    return PythonRange(shown or "*", (clauses,))


def poetry_range(text: str) -> PythonRange:
    """Raises ValueError for what is no range."""
    text = " ".join(text.split())
    alternatives = tuple(
        SpecifierSet(",".join(map(_as_pep440, re.findall(r"[^ ,]+", part))))
        for part in re.split(r"\|\|?", re.sub(r"(?<=[<>=~^]) ", "", text))
    )
    return PythonRange(text or "*", alternatives)


def _as_pep440(clause: str) -> str:
    sign, version = _POETRY_CLAUSE.findall(clause)[0]
    if version in ("*", "x", "X", "*.*"):
        return ""
    version = re.sub(r"(?:\.[xX*])+$", ".*", version)
    if not sign.strip("="):
        return f"=={version}"
    if sign == "!=":
        return f"!={version}"
    lowest = Version(version.removesuffix(".*"))
    if sign not in ("^", "~"):
        return f"{sign}{lowest.public}"
    release = lowest.release
    kept = 2 if sign == "~" else next((at + 1 for at, number in enumerate(release) if number), 3)
    *same, raised = release[:kept]
    return f">={lowest.public},<{lowest.epoch}!{'.'.join(map(str, [*same, raised + 1]))}"
