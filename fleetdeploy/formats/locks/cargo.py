"""Cargo.lock, versions 1 to 4."""

from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, shape, sources
from fleetdeploy.formats.locks.graph import lost_tail
from fleetdeploy.formats.locks.shape import Table, mapping, optional, required, tables, texts
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_NAME = regex(r"[\w-]+")
_Needers = dict[tuple[str, ...], set[str]]


def read(text: str) -> list[Package]:
    lock = shape.parse_toml(text)
    if optional(lock, "version", int) not in (None, 1, 2, 3, 4):
        raise shape.unknown_version("versions 1 to 4")
    entries = tables(lock, "package")
    projects = [entry for entry in (mapping(lock, "root"), *entries) if entry and "source" not in entry]
    if not entries and not projects:
        raise FormatError("lists no package, not even its own project; the file may be truncated")
    packages = [_package(entry, mapping(lock, "metadata")) for entry in entries]
    needed = {wanted.partition(" ")[0] for entry in entries for wanted in texts(entry, "dependencies")}
    asking, needing = _needers(projects), _needers(entries)
    found = [
        replace(
            package,
            direct=bool(_among(asking, package)) if asking else None,
            projects=_among(asking, package),
            parents=_among(needing, package),
        )
        for package in packages
        if package.origin != "path" or package.name in needed
    ]
    return shape.whole(found, lost_tail([package.name for package in packages], needed))


def _needers(entries: list[Table]) -> _Needers:
    """A dependency is `NAME`, with ` VERSION` and ` (SOURCE)` where two have that name."""
    needers: _Needers = {}
    for entry in entries:
        for wanted in texts(entry, "dependencies"):
            name = shape.checked_name(required(entry, "name", str), _NAME)
            needers.setdefault(tuple(wanted.split()[:2]), set()).add(name)
    return needers


def _among(needers: _Needers, package: Package) -> tuple[str, ...]:
    forms = (package.name,), (package.name, package.version or "")
    return tuple(sorted({name for form in forms for name in needers.get(form, ())}))


def _package(entry: Table, metadata: Table) -> Package:
    name, version = shape.checked_name(required(entry, "name", str), _NAME), required(entry, "version", str)
    source = optional(entry, "source", str)
    if source is None:
        return Package(name, version, origin="path")
    old_checksum = str(metadata.get(f"checksum {name} {version} ({source})", "")).removeprefix("<none>")
    checksum = optional(entry, "checksum", str) or old_checksum
    package = Package(name, version, hashes=hashes.of_archive("sha256", checksum))
    kind, _, location = source.partition("+")
    if kind == "git":
        return sources.from_repository(package, location, location.partition("#")[2])
    if kind == "path":
        return sources.from_location(package, location)
    return sources.from_registry(package, location or source)
