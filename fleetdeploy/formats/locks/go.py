"""go.mod. Since Go 1.17 it lists every module that a build needs."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import shape, sources
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_DIRECTIVES = {
    "module",
    "go",
    "toolchain",
    "godebug",
    "require",
    "exclude",
    "replace",
    "retract",
    "tool",
    "ignore",
}
_TOKEN = regex(r'//.*|"(?>[^"\\]|\\.)*+"|`[^`]*`|=>|[()]|(?:(?!//|=>)[^\s()"`])+|\S')
_NAME = regex(r"[\w.~+/-]+")
_VERSION = regex(r"v\d+\.\d+\.\d+(?:[-+][\w.+-]+)?")
_INDIRECT = regex(r"//\s*indirect\s*(?:;|$)")
_BEFORE_1_17 = regex(r"1\.(?:\d|1[0-6])(?!\d)")
_MALFORMED = "not a line of a go.mod; the file may be truncated"


def read(text: str) -> list[Package]:
    packages: list[Package] = []
    replacements: dict[tuple[str, ...], list[str]] = {}
    has_module = is_complete = False
    for number, directive, words, comment in _statements(text):
        if directive == "require":
            is_cut = number == text.count("\n") + 1 and not _VERSION.fullmatch(words[-1])
            if len(words) != 2 or is_cut:
                raise FormatError(_MALFORMED, number)
            packages.append(replace(_module(*words), direct=not _INDIRECT.match(comment), line=number))
        elif directive == "replace":
            arrow = words.index("=>") if "=>" in words else 0
            if arrow not in (1, 2) or len(words) - arrow not in (2, 3):
                raise FormatError(_MALFORMED, number)
            replacements[tuple(words[:arrow])] = words[arrow + 1 :]
        elif directive == "go":
            is_complete = not _BEFORE_1_17.match(words[0])
        has_module |= directive == "module"
    if not packages and not (has_module and text.endswith("\n")):
        raise FormatError("names no module; the file may be truncated")
    if not is_complete:  # a replacement also holds for a module that only another one requires
        names = {package.name for package in packages}
        packages += [
            Package(shape.checked_name(name, _NAME), next(iter(version), None), direct=False, optional=True)
            for name, *version in replacements
            if name not in names
        ]
    return [_replaced(package, replacements) for package in packages]


def sums(text: str) -> dict[str, set[str]]:
    """The hashes in a go.sum, by `MODULE VERSION`."""
    found: dict[str, set[str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.split():
            if len(words) != 3 or not all(map(_NAME.fullmatch, words[:2])):
                raise FormatError("not a line of a go.sum", number)
            found.setdefault(f"{words[0]} {words[1]}", set()).add(words[2])
    return found


def _statements(text: str) -> Iterator[tuple[int, str, list[str], str]]:
    """Each line's number, directive, words and comment, with blocks unfolded."""
    block = None
    for number, line in enumerate(text.split("\n"), 1):
        tokens = _TOKEN.findall(line)
        comment = tokens.pop() if tokens and tokens[-1].startswith("//") else ""
        if not tokens:
            continue
        if block and tokens == [")"]:
            block = None
            continue
        directive, *words = [block, *tokens] if block else tokens
        if directive not in _DIRECTIVES or not words or {'"', "`"} & set(words):
            raise FormatError(_MALFORMED, number)
        if words == ["("] and not block:
            block = directive
        elif words != ["(", ")"]:
            yield number, directive, [word.strip('"`') for word in words], comment
    if block:
        raise FormatError("a block is not closed; the file may be truncated")


def _module(name: str, version: str) -> Package:
    if _VERSION.fullmatch(version):
        return Package(shape.checked_name(name, _NAME), version)
    return Package(shape.checked_name(name, _NAME), None, requirement=version)  # a query, such as a branch


def _replaced(package: Package, replacements: dict[tuple[str, ...], list[str]]) -> Package:
    target = replacements.get((package.name, package.version or "")) or replacements.get((package.name,))
    if not target:
        return package
    if len(target) == 2:
        module, replaces = _module(*target), package.name if target[0] != package.name else None
        return replace(
            package,
            name=module.name,
            version=module.version,
            requirement=module.requirement,
            replaces=replaces,
        )
    if not re.match(r"\.\.?(?:[/\\]|$)|[/\\]|[A-Za-z]:", target[0]):
        raise FormatError("a replacement lacks its version; the file may be truncated")
    return sources.from_location(replace(package, version=None, requirement=None), target[0])
