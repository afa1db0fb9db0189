"""The versions of tools: what version managers install, pre-commit's hooks, and an INI inventory's."""

import re

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import plain_yaml, shape
from fleetdeploy.formats.locks.infrastructure import pins
from fleetdeploy.model.package import Package


def read_version(text: str) -> list[Package]:
    """The likes of `.ruby-version`, whose name says the tool's."""
    return [package for words in _lines(text) for package in _tool("tool", words)]


def read_versions(text: str) -> list[Package]:
    return [package for name, *versions in _lines(text) for package in _tool(name, versions)]


def _lines(text: str) -> list[list[str]]:
    return [words for line in text.split("\n") if (words := line.partition("#")[0].split())]


def _tool(name: str, versions: list[str]) -> list[Package]:
    found = [package for each in versions for package in pins.pinned(name, each.removeprefix("ruby-"))]
    if not found or not all(package.version for package in found):
        raise FormatError("a line names no version of a tool")
    return found


def read_hooks(text: str) -> list[Package]:
    top = shape.table(next(iter(plain_yaml.documents(text)), {}), "the top level")
    comments, uses = pins.commented_versions(text), []
    for entry in shape.tables(top, "repos"):
        if revision := shape.optional(entry, "rev", str):
            found = list(pins.repository(shape.required(entry, "repo", str), revision, comments))
            if not found:
                raise FormatError("a `repo` is no address")
            uses += [("", package) for package in found]
    return pins.packages_of(uses)


def read_inventory(text: str) -> list[Package]:
    """A variable belongs to its host, or else to its group."""
    uses, group = [], ""
    for words in _lines(text):
        line = " ".join(words)
        if title := re.fullmatch(r"\[([\w.-]+)(?::\w+)?\]", line):
            group = title[1]
        elif not line.startswith(";"):
            for found in re.finditer(rf"""(?<!\S)({pins.VARIABLE}) ?= ?["']?({pins.VERSION})""", line):
                user = words[0] if found.start() and re.fullmatch(r"[\w.-]+", words[0]) else group
                uses += [(user, package) for package in pins.pinned(found[1], found[2])]
    return pins.packages_of(uses)
