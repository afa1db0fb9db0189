"""The `# via` comments with which pip-compile and uv say who needs each pin."""

from dataclasses import replace

from fleetdeploy.formats.locks import python
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_VIA = regex(r"(?:^|\s)#\s*via(?:\s+|$)(.*)")
_FURTHER = regex(r"\s+#\s{2,}(\S.*)")
_PARENT = regex(rf"({python.NAME.pattern})(?:\[.*)?")
# Their pins are left out as unsafe, so they are parents that the file doesn't list.
_UNLISTED = {"pip", "setuptools", "distribute"}


def read(text: str) -> dict[int, list[str]]:
    """By the line on which a requirement starts. Empty for a file that no compiler wrote."""
    found: dict[int, list[str]] = {}
    start, goes_on, is_open = 0, False, False
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip()[:1] not in ("", "#") and not goes_on:
            start = number
        goes_on = line.endswith("\\")
        if via := _VIA.search(line):
            found[start], is_open = [each.strip() for each in via[1].split(",") if each.strip()], True
        elif is_open and (further := _FURTHER.fullmatch(line)):
            found[start].append(further[1].strip())
        else:
            is_open = False
    return {line: reasons for line, reasons in found.items() if reasons and all(map(_is_a_reason, reasons))}


def _is_a_reason(text: str) -> bool:
    return bool(_PARENT.fullmatch(text)) or _is_the_project(text) or text.startswith("-")


def _is_the_project(text: str) -> bool:
    """`-r requirements.in`, or `app (pyproject.toml)`. A constraint asks for nothing."""
    return text.startswith("-r ") or (text.endswith(")") and not text.startswith("-"))


def applied(package: Package, via: dict[int, list[str]], line: int) -> Package:
    """Older releases of pip-compile write no comment for what the project asks for."""
    if not via:
        return package
    reasons = via.get(line, [])
    parents = {python.normalised(named[1]) for each in reasons if (named := _PARENT.fullmatch(each))}
    is_direct = not reasons or any(map(_is_the_project, reasons))
    return replace(package, direct=is_direct, parents=tuple(sorted(parents)))


def with_unlisted_project(packages: list[Package]) -> list[Package]:
    """`uv export` names the project as it does any parent, and gives it no pin."""
    listed = {package.name for package in packages} | _UNLISTED
    return [each if listed.issuperset(each.parents) else replace(each, direct=True) for each in packages]
