"""Bundler's Gemfile.lock."""

import re
from collections.abc import Iterator
from dataclasses import field, replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, shape, sources
from fleetdeploy.formats.locks.graph import Graph, with_parents
from fleetdeploy.frozen import mutable
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_SOURCES = ("GEM", "GIT", "PATH", "PLUGIN SOURCE")
_NAME = r"(?P<name>[\w.-]+)"
_RELEASE = rf"{_NAME} \((?P<version>\d[\w.]*)(?:-(?P<platform>[\w.-]+))?\)"
_SPEC = regex(rf" {{4}}{_RELEASE}")
_NEED = regex(rf"(?: {{2}}| {{6}}){_NAME}(?: \([^()]*\))?!?")
_SETTING = regex(r"  (\w+):(?: (.*))?")
_CHECKSUM = regex(rf"  {_RELEASE}(?: (?P<digests>\S+))?")
_ADDRESS = regex(rf"  {_RELEASE} (?P<address>[0-9a-f]{{8,64}})(?: (?P<digests>\S+))?")

_Lines = list[tuple[int, str]]


@mutable
class _Gem:
    package: Package
    needs: dict[str | None, set[str]] = field(default_factory=dict)  # by platform


def read(text: str) -> list[Package]:
    sections = list(_sections(text))
    by_title = dict(sections)
    gems = [gem for title, lines in sections if title in _SOURCES for gem in _gems(title, lines)]
    checksums = _checksums(by_title.get("CHECKSUMS", []))
    for gem_line in by_title.get("CONTENT ADDRESSES", []):
        built = _match(_ADDRESS, *gem_line)
        checksums.setdefault((built["name"], built["version"]), []).extend(_addressed(built))
    graph = Graph()
    graph.add_roots([(_match(_NEED, *line)["name"], False) for line in by_title.get("DEPENDENCIES", [])])
    for at, gem in enumerate(gems):
        name, needs = gem.package.name, gem.needs.values()
        graph.edges.setdefault(name, []).append((at, False))
        graph.edges[at] = [(need, not all(need in each for each in needs)) for need in set().union(*needs)]
        if gem.package.source == ".":
            graph.add_roots(graph.edges[at])
        else:
            digests = tuple(sorted(checksums.get((name, gem.package.version), ())))
            built_for = tuple(sorted(platform or "ruby" for platform in gem.needs))
            graph.packages[at] = replace(
                gem.package, hashes=digests, optional=None not in gem.needs, platforms=built_for
            )
    # The groups are in the Gemfile alone.
    found = (replace(each, direct=each.name in graph.direct) for each in graph.classified(tells_dev=False))
    pairs = ((gem.name, need) for at, gem in graph.packages.items() for need, _ in graph.edges[at])
    # It follows every source, so it also shows that no gem is cut off.
    return shape.whole(with_parents(found, pairs), shape.missing(by_title, "DEPENDENCIES"))


def platforms(text: str) -> tuple[str, ...]:
    return tuple(sorted(line.strip() for _, line in dict(list(_sections(text))).get("PLATFORMS", [])))


def _sections(text: str) -> Iterator[tuple[str, _Lines]]:
    """Each title with a list that fills until the next title."""
    lines: _Lines | None = None
    for number, line in enumerate(map(str.rstrip, text.split("\n")), 1):
        if re.fullmatch(r"[A-Z][A-Z ]*", line):
            lines = []
            yield line, lines
        elif line.startswith(" ") and lines is not None:
            lines.append((number, line))
        elif line and not line.startswith("#"):
            raise _malformed(number)


def _gems(title: str, lines: _Lines) -> list[_Gem]:
    settings: dict[str, list[str]] = {}
    gems: dict[tuple[str, str], _Gem] = {}
    needs: set[str] | None = None
    for number, line in lines:
        if setting := _SETTING.fullmatch(line):
            settings.setdefault(setting[1], []).append(setting[2] or "")
        elif spec := _SPEC.fullmatch(line):
            package = _from_source(Package(spec["name"], spec["version"], line=number), title, settings)
            gem = gems.setdefault((spec["name"], spec["version"]), _Gem(package))
            needs = gem.needs.setdefault(spec["platform"], set())
        elif needs is not None and line.startswith(" " * 6):
            needs.add(_match(_NEED, number, line)["name"])
        else:
            raise _malformed(number)
    return list(gems.values())


def _from_source(package: Package, title: str, settings: dict[str, list[str]]) -> Package:
    remote = " ".join(url.rstrip("/") for url in settings.get("remote", ()))
    if title == "GIT":
        return sources.from_repository(package, remote, settings.get("revision", [""])[0])
    return (
        sources.from_registry(package, remote) if title == "GEM" else sources.from_location(package, remote)
    )


def _checksums(lines: _Lines) -> dict[tuple[str, str | None], list[tuple[str, str]]]:
    found: dict[tuple[str, str | None], list[tuple[str, str]]] = {}
    for line in lines:
        gem = _match(_CHECKSUM, *line)
        file = "-".join(filter(None, gem.group("name", "version", "platform"))) + ".gem"
        for digest in filter(None, (gem["digests"] or "").split(",")):
            found.setdefault((gem["name"], gem["version"]), []).append((file, hashes.labelled(digest)))
    return found


def _addressed(gem: re.Match[str]) -> list[tuple[str, str]]:
    """Such a file is named after its content. Filed by platform, another in its place is another hash."""
    build = "-".join(filter(None, gem.group("name", "version", "platform"))) + ", by content"
    digests = (gem["digests"] or f"address:{gem['address']}").split(",")
    return [(build, hashes.labelled(digest)) for digest in digests]


def _match(pattern: re.Pattern[str], number: int, line: str) -> re.Match[str]:
    if found := pattern.fullmatch(line):
        return found
    raise _malformed(number)


def _malformed(number: int) -> FormatError:
    return FormatError("not a line of a Gemfile.lock; the file may be truncated", number)
