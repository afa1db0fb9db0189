"""The dependencies that a package.json declares, and the overrides that change them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.npm_range import npm_range
from fleetdeploy.errors import FormatError

_NAME = r"(?:@[^/@:\s]+/)?[^/@:\s]+"
_ALIAS = re.compile(rf"npm:({_NAME})(?:@(.*))?")
_LOCAL = re.compile(r"(?:workspace|file|link|portal|exec):|\.|/|~/")
_GIT = re.compile(r"git[+:@]|(?:github|gitlab|bitbucket|gist|ssh):|[\w.-]+/[\w.-]+(?:#|$)|.*\.git(?:#|$)")
_OVERRIDDEN = re.compile(r"(?:^|[/>])((?:@[\w.-]+/)?[\w.-]+)(?:@[^/]*)?$")
_SECTIONS = {"dependencies": None, "optionalDependencies": None, "devDependencies": "dev"}


@dataclass(frozen=True)
class Declaration:
    """A name and its specifier as written, which may hold a credential."""

    name: str
    specifier: str
    path: str
    line: int
    group: str | None = None
    is_everywhere: bool = True  # an override may hold only under one parent, or for some versions

    def dependency(self) -> Dependency:
        name, specifier = self.name, self.specifier.strip()
        if specifier.startswith("npm:") and npm_range(specifier[4:]):
            specifier = specifier[4:]
        elif alias := _ALIAS.fullmatch(specifier):
            name, specifier = alias[1], alias[2] or ""
        dependency = Dependency(name, self.path, self.line, npm_range(specifier), group=self.group)
        if _LOCAL.match(specifier):
            return replace(dependency, origin="path")
        if _GIT.match(specifier):
            commit = re.search(r"#(?:commit=)?([0-9a-f]{7,40})$", specifier)
            return replace(dependency, origin="git", commit=commit[1] if commit else None)
        return replace(dependency, origin="url") if "://" in specifier else dependency


def declarations(path: str, top: Node) -> Iterator[Declaration]:
    for section, group in _SECTIONS.items():
        for name, specifier in top.at(section).entries():
            if name.startswith("//"):  # JSON's stand-in for a comment
                continue
            if not re.fullmatch(_NAME, name):
                raise FormatError("not a valid package name", specifier.line)
            yield Declaration(name, specifier.text(), path, specifier.line, group)


def overrides(path: str, table: Node, *, is_nested: bool = False) -> Iterator[Declaration]:
    for selector, value in table.entries():
        if value.is_table:
            yield from overrides(path, value, is_nested=True)
            value = value.at(".")
        target = _OVERRIDDEN.search(selector)
        # `$name` stands for the project's own range, which is checked anyway.
        if target and isinstance(value.value, str) and not value.value.startswith("$"):
            is_everywhere = not is_nested and selector.removeprefix("**/") == target[1]
            yield Declaration(target[1], value.value, path, value.line, is_everywhere=is_everywhere)
