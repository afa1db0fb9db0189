"""composer.lock, which has no format version."""

import re
from dataclasses import replace

from fleetdeploy.formats.locks import hashes, shape, sources
from fleetdeploy.formats.locks.graph import with_parents
from fleetdeploy.formats.locks.shape import Table, mapping, optional, required, tables
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_NAME = regex(r"[\w./-]+")


def read(text: str) -> list[Package]:
    lock = _without_nulls(shape.parse_json(text))
    found = [
        (package, entry.get("require"))
        for section in ("packages", "packages-dev")
        for entry in map(_without_nulls, tables(lock, section))
        for package in _builds(entry, dev=section == "packages-dev")
    ]
    # PHP writes an empty mapping as a list.
    needs = [
        (each.name, name.lower()) for each, wanted in found if isinstance(wanted, dict) for name in wanted
    ]
    return shape.whole(
        with_parents((package for package, _ in found), needs), shape.missing(lock, "packages")
    )


def _without_nulls(entry: Table) -> Table:
    return {key: value for key, value in entry.items() if value is not None}


def _builds(entry: Table, *, dev: bool) -> list[Package]:
    """Composer installs the archive or a checkout, so where the two name different revisions, both count."""
    source, dist = _without_nulls(mapping(entry, "source")), _without_nulls(mapping(entry, "dist"))
    revisions = dict.fromkeys(filter(None, (optional(each, "reference", str) for each in (source, dist))))
    package = _package(entry, dist, dev=dev)
    return [_located(package, entry, source, dist, revision) for revision in list(revisions) or [""]]


def _package(entry: Table, dist: Table, *, dev: bool) -> Package:
    licence, successor = entry.get("license"), entry.get("abandoned")
    notice = f"abandoned for {successor}" if isinstance(successor, str) else "abandoned"
    return Package(
        shape.checked_name(required(entry, "name", str), _NAME).lower(),
        required(entry, "version", str),
        hashes=hashes.of_archive("sha1", optional(dist, "shasum", str)),
        downloads=sources.places([optional(dist, "url", str)]),
        dev=dev,
        license=" OR ".join(map(str, licence if isinstance(licence, list) else [licence or ""])) or None,
        has_install_script=entry.get("type") == "composer-plugin",
        deprecated=notice if successor else None,
    )


def _located(package: Package, entry: Table, source: Table, dist: Table, revision: str) -> Package:
    # Only a registry asks to be told of downloads. It serves a tag, which can move to another commit.
    if registry := optional(entry, "notification-url", str):
        return sources.from_registry(
            replace(package, commit=revision or None), re.sub(r"/downloads/?$", "", registry)
        )
    if dist.get("type") != "path" and (repository := optional(source, "url", str)):
        return sources.from_repository(package, repository, revision)
    location = optional(dist, "url", str)
    return sources.from_location(package, location) if location else package
