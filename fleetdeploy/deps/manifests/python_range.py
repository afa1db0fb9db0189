"""Python's version ranges: PEP 440, and Poetry's carets, tildes and alternatives."""

import re
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

_POETRY_CLAUSE = re.compile(r"(\^|~=?|[<>!]=|[<>]|={0,3})(.*)")


@dataclass(frozen=True)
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
