"""The yarn.lock of Yarn 2 and later."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node, plain_yaml
from fleetdeploy.formats.locks.graph import Edge, Graph, refuse_lost_tail
from fleetdeploy.formats.locks.shape import (
    Table,
    mapping,
    named_tables,
    optional,
    required,
    table,
    unknown_version,
)
from fleetdeploy.model.package import Package

_NEWEST = 10
_BUILTIN_PATCHES = re.compile(r"(?:(?:~|optional!)?builtin<[^>]*>&?)+")


def read(text: str) -> list[Package]:
    metadata, entries = _parse(text)
    cache_key = optional(metadata, "cacheKey", str) or "0"
    keys: dict[str, list[str]] = {}  # by descriptor, and by name for what `resolutions` redirects
    for key in entries:
        for descriptor in key.split(","):
            keys[descriptor.strip().partition("::")[0]] = [key]
            keys.setdefault(node.split_name(descriptor.strip())[0], []).append(key)
    needed = {name for entry in entries.values() for name in mapping(entry, "dependencies")}
    refuse_lost_tail(list(entries), (f"{name}@" for name in needed - keys.keys()))
    resolved = {required(entry, "resolution", str): key for key, entry in entries.items()}
    graph = Graph()
    for key, entry in entries.items():
        graph.edges[key] = list(_edges(entry, keys))
        name, reference = node.split_name(entry["resolution"])
        if reference.startswith("workspace:"):
            graph.production.append((key, False))
            graph.add_roots(graph.edges[key])
        original = _unpatched(reference)
        if original in resolved:
            # Either descriptor may stand for both, and Yarn's own patches are not the project's.
            graph.edges[key].append((resolved[original], False))
            if _BUILTIN_PATCHES.fullmatch(reference.partition("#")[2].partition("::")[0]):
                continue
        if reference != "workspace:.":
            graph.packages[key] = _package(name, reference, entry, cache_key)
    for key, entry in entries.items():
        if base := resolved.get(_unpatched(node.split_name(entry["resolution"])[1])):
            graph.edges[base].append((key, False))
    # A workspace's development dependencies are listed among its others.
    return graph.classified(tells_dev=False) if graph.production else graph.classified_without_roots()


def _parse(text: str) -> tuple[Table, dict[str, Table]]:
    found = plain_yaml.documents(text)
    lock = table(found[0] if len(found) == 1 else None, "the top level")
    metadata = required(lock, "__metadata", dict)
    if required(metadata, "version", str) not in map(str, range(1, _NEWEST + 1)):
        raise unknown_version(f"`__metadata.version` up to {_NEWEST}")
    entries = named_tables({"packages": lock}, "packages")
    del entries["__metadata"]
    if not entries:
        raise FormatError("lists no package, not even its own project; the file may be truncated")
    return metadata, entries


def _edges(entry: Table, keys: dict[str, list[str]]) -> Iterator[Edge]:
    meta = named_tables(entry, "dependenciesMeta")
    for name, wanted in mapping(entry, "dependencies").items():
        found = keys.get(f"{name}@{wanted}") or keys.get(f"{name}@npm:{wanted}") or keys.get(name, [])
        yield from ((key, meta.get(name, {}).get("optional") == "true") for key in found)


def _unpatched(reference: str) -> str:
    """The resolution that a patch applies to."""
    return unquote(reference[6:].partition("#")[0]) if reference.startswith("patch:") else ""


def _package(name: str, reference: str, entry: Table, cache_key: str) -> Package:
    # The checksum is of Yarn's own zip file, which differs with the cache's key and with a patch.
    prefix, _, digest = (optional(entry, "checksum", str) or "").rpartition("/")
    algorithm = f"yarn-{prefix or cache_key}"
    digests = hashes.of_archive(algorithm, digest)
    if _unpatched(reference):
        # A package for some platforms only may have no checksum. Its patch still has a short one.
        short = re.search(r"(?:::|&)hash=([0-9a-f]+)", reference.partition("#")[2])
        digests = hashes.of_patch(algorithm, digest) or hashes.of_patch("yarn", short[1] if short else None)
    while original := _unpatched(reference):
        reference = node.split_name(original)[1]
    location, _, parameters = reference.partition("::")
    if location.startswith("npm:"):
        archive = re.search(r"__archiveUrl=([^&]+)", parameters)
        location = unquote(archive[1]) if archive else ""
    version = required(entry, "version", str).removesuffix("0.0.0-use.local")
    package = node.package(name, version, location, digests)
    return replace(package, optional="conditions" in entry)
