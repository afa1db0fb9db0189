"""package-lock.json and npm-shrinkwrap.json, versions 1 to 3."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.shape import Table, optional, required, table
from fleetdeploy.model.package import Package

FILE_NAME = re.compile(r"package-lock\.json|npm-shrinkwrap\.json")

_NAME = re.compile(r"(?:@[^/@:\s\ufffd]+/)?[^/@:\ufffd]+")
_VERSION = re.compile(r"v?\d[\w.+-]*")
_ALIAS = re.compile(r"npm:(?P<name>.+)@(?P<version>[^@]+)")
_GIT = re.compile(r"git[+:@]|(?:github|gitlab|bitbucket|gist):")
_INSTALLED = re.compile(r"(?:.*/)?node_modules/(?P<name>.+)")


def read(text: str) -> Iterator[Package]:
    lock = _parse(text)
    version = required(lock, "lockfileVersion", int)
    if version not in (1, 2, 3):
        raise FormatError("unknown format version; `lockfileVersion` 1 to 3 are supported")
    # Version 2 holds both layouts, and npm trusts `packages`.
    if "packages" not in lock and (version == 1 or "dependencies" in lock):
        return _from_tree(lock)
    return _from_folders(required(lock, "packages", dict))


def _parse(text: str) -> Table:
    try:
        return table(json.loads(text), "the top level")
    except ValueError as error:
        raise FormatError("not valid JSON, or truncated", getattr(error, "lineno", None)) from None


def _from_tree(parent: Table) -> Iterator[Package]:
    for name, value in (optional(parent, "dependencies", dict) or {}).items():
        entry = table(value, "an entry of `dependencies`")
        version = required(entry, "version", str)
        if alias := _ALIAS.fullmatch(version):
            name, version = alias["name"], alias["version"]
        if _VERSION.fullmatch(version):
            yield _package(name, version, _resolved(entry), entry)
        else:  # a repository, URL or path stands in the version's place
            yield _package(name, None, version, entry)
        yield from _from_tree(entry)


def _from_folders(folders: Table) -> Iterator[Package]:
    entries = {folder: table(value, "an entry of `packages`") for folder, value in folders.items()}
    linked = {_resolved(entry) for entry in entries.values() if entry.get("link")}
    for folder, entry in entries.items():
        installed = _INSTALLED.fullmatch(folder)
        if not folder or (folder in linked and not installed):
            continue
        location = _resolved(entry) if installed else folder
        if entry.get("link"):
            if location == "":  # the root project, linked into itself
                continue
            entry = entries.get(required(entry, "resolved", str), {})
        name = optional(entry, "name", str) or (installed["name"] if installed else folder.rpartition("/")[2])
        version = optional(entry, "version", str)
        if version and not _VERSION.fullmatch(version):
            version, location = None, location or version
        yield _package(name, version or None, location, entry)


def _resolved(entry: Table) -> str | None:
    # npm 5 and 6 write `false` for a bundled package.
    return None if entry.get("resolved") in (None, False) else required(entry, "resolved", str)


def _package(name: str, version: str | None, location: str | None, entry: Table) -> Package:
    if not _NAME.fullmatch(name):
        raise FormatError("a package has an invalid name")
    commit = ""
    if location and _GIT.match(location):
        location, _, commit = location.partition("#")
    elif location and version:
        location = _registry_of(location, name, version) or location
    hashes = tuple(sorted((optional(entry, "integrity", str) or "").split()))
    return Package(name, version, source=location or None, commit=commit or None, hashes=hashes)


def _registry_of(tarball: str, name: str, version: str) -> str | None:
    """The registry's base, if this is where a registry keeps exactly that package and version."""
    address = tarball.partition("#")[0].partition("?")[0]
    for file in (name.rpartition("/")[2], name):
        for tail in (f"/{name}/-/{file}-{version}.tgz", f"/{name}/download/{file}-{version}.tgz"):
            if unquote(address).endswith(tail):
                return _without_tail(address, tail)
    # GitHub Packages ends the address in a digest.
    folder, tail = address.rpartition("/")[0], f"/download/{name}/{version}"
    return _without_tail(folder, tail) if unquote(folder).endswith(tail) else None


def _without_tail(address: str, tail: str) -> str:
    """Cuts by segment, as the tail may be percent-encoded and the base must stay as written."""
    slashes = [slash.start() for slash in re.finditer("/|%2[fF]", address)]
    return address[: slashes[-tail.count("/")]]
