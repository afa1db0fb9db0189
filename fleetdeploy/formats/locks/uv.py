"""uv.lock, format version 1 in any revision: revisions only add fields."""

import re
import tomllib
from collections.abc import Iterator

from packaging.utils import InvalidName, canonicalize_name

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.shape import Table, optional, required, table, tables
from fleetdeploy.model.package import Package

FILE_NAME = re.compile(r"uv\.lock")

_SOURCE_KINDS = ("registry", "git", "url", "path", "directory", "editable", "virtual")


def read(text: str) -> list[Package]:
    lock = _parse(text)
    if required(lock, "version", int) != 1:
        raise FormatError("unknown format version; only version 1 of uv.lock is supported")
    entries = tables(lock, "package")
    if not entries:
        raise FormatError("lists no package, not even its own project; the file may be truncated")
    packages = [_package(entry) for entry in entries]
    # TOML has no end mark, so a cut between packages shows only in what the rest refers to.
    if not set(_referred_to(lock, entries)) <= {package.name for package in packages}:
        raise FormatError("refers to a package that it does not list; the file may be truncated")
    return [package for package in packages if package.source != "."]


def _parse(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        line = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        raise FormatError("not valid TOML, or truncated", int(line[1]) if line else None) from None


def _package(entry: Table) -> Package:
    source = required(entry, "source", dict)
    kind = next((kind for kind in _SOURCE_KINDS if kind in source), None)
    if kind is None:
        raise FormatError("a package has an unknown kind of `source`")
    location, commit = required(source, kind, str), ""
    if kind == "git":
        location, _, commit = location.partition("#")
    if subdirectory := optional(source, "subdirectory", str):
        location += f"#subdirectory={subdirectory}"
    artifacts = [optional(entry, "sdist", dict) or {}, *tables(entry, "wheels")]
    return Package(
        _name(required(entry, "name", str)),
        # A local project with a dynamic version is locked without one.
        required(entry, "version", str) if kind == "registry" else optional(entry, "version", str),
        source=location,
        commit=commit or None,
        hashes=tuple(sorted({digest for file in artifacts if (digest := optional(file, "hash", str))})),
    )


def _referred_to(lock: Table, entries: list[Table]) -> Iterator[str]:
    for member in optional(table(lock.get("manifest", {}), "`manifest`"), "members", list) or ():
        yield _name(str(member))
    for entry in entries:
        dependencies = tables(entry, "dependencies")
        for key in ("optional-dependencies", "dev-dependencies"):
            groups = optional(entry, key, dict) or {}
            for group in groups.values():
                dependencies += tables({key: group}, key)
        yield from (_name(required(dependency, "name", str)) for dependency in dependencies)


def _name(written: str) -> str:
    try:
        return canonicalize_name(written, validate=True)
    except InvalidName:
        raise FormatError("a package has an invalid name") from None
