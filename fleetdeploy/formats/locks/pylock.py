"""pylock.toml, `lock-version` 1 (PEP 751)."""

import re
from dataclasses import replace

from fleetdeploy.formats.locks import hashes, python, shape, sources
from fleetdeploy.formats.locks.graph import lost_tail, with_parents
from fleetdeploy.formats.locks.shape import Table, mapping, optional, required, tables, texts
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_INSTALLABLE = ("sdist", "wheels", "archive", "vcs", "directory")
_SELECTION = regex(r"\bin\s+(?:extras|dependency_groups)\b")
_GROUP = regex(r"""["']([^"']*)["']\s+in\s+dependency_groups""")


def read(text: str) -> list[Package]:
    lock = shape.parse_toml(text)
    if required(lock, "lock-version", str).partition(".")[0] != "1":
        raise shape.unknown_version("`lock-version` 1")
    required(lock, "packages", list)
    entries, default_groups = tables(lock, "packages"), set(texts(lock, "default-groups"))
    packages = [_with_marker(_package(entry), entry, default_groups) for entry in entries]
    needs = [
        (package.name, python.name_of(name))
        for package, entry in zip(packages, entries, strict=True)
        for wanted in tables(entry, "dependencies")
        if (name := optional(wanted, "name", str))
    ]
    is_bare = any(not any(map(entry.get, _INSTALLABLE)) for entry in entries)
    return shape.whole(
        with_parents((package for package in packages if package.source != "."), needs),
        "a package has nothing to install" if is_bare else None,
        lost_tail([package.name for package in packages], (name for _, name in needs)),
    )


def _package(entry: Table) -> Package:
    artifacts = [mapping(entry, "sdist"), mapping(entry, "archive"), *tables(entry, "wheels")]
    digests = {
        (python.file_name(artifact), hashes.labelled(f"{algorithm}:{digest}"))
        for artifact in artifacts
        for algorithm, digest in mapping(artifact, "hashes").items()
    }
    name = python.name_of(required(entry, "name", str))
    package = Package(name, optional(entry, "version", str), hashes=tuple(sorted(digests)))
    package = replace(package, downloads=python.downloads(artifacts))
    if vcs := mapping(entry, "vcs"):
        package = sources.from_repository(package, _location(vcs), required(vcs, "commit-id", str))
        return sources.within(package, optional(vcs, "subdirectory", str))
    if place := mapping(entry, "directory") or mapping(entry, "archive"):
        return sources.within(
            sources.from_location(package, _location(place)), optional(place, "subdirectory", str)
        )
    return sources.from_registry(package, optional(entry, "index", str))


def _location(place: Table) -> str:
    return optional(place, "url", str) or required(place, "path", str)


def _with_marker(package: Package, entry: Table, default_groups: set[str]) -> Package:
    """Conditions on extras and groups are not PEP 508, so they become `optional` and `dev` as well."""
    marker = optional(entry, "marker", str) or ""
    if not _SELECTION.search(marker):
        return replace(package, marker=python.marker_of(marker))
    groups = set(_GROUP.findall(marker))
    is_default = bool(groups & default_groups)
    dev = bool(groups) and not is_default and not re.search(r"\bin\s+extras\b", marker)
    if is_default and " or " not in marker:
        rest = " and ".join(term for term in marker.split(" and ") if not _GROUP.fullmatch(term.strip()))
        if len(groups) == 1 and not _SELECTION.search(rest):
            return replace(package, marker=python.marker_of(rest), dev=False)
    is_only_a_choice = is_default and " and " not in marker
    return replace(
        package, dev=dev, optional=not is_only_a_choice, marker=marker if " and " in marker else None
    )
