"""bun.lock, the text format: JSON with comments and trailing commas."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node, shape, sources
from fleetdeploy.formats.locks.graph import Edge, Graph
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, optional, required, texts
from fleetdeploy.model.package import THE_PROJECT, Package
from fleetdeploy.regex import regex

_STRING = r'("(?>[^"\\\n]|\\.)*+"?)'
_COMMENT = regex(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = regex(rf"{_STRING}|,(?=\s*[\]}}])")
_FOLDER = regex(r"(?:@[^/]+/)?[^/]+")
_SECTIONS = ("dependencies", "optionalDependencies", "peerDependencies")


def parse(text: str) -> Table:
    return shape.parse_json(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))


def read(text: str) -> list[Package]:
    lock = parse(text)
    if required(lock, "lockfileVersion", int) not in (0, 1, 2, 3):
        raise shape.unknown_version("`lockfileVersion` 0 to 3")
    required(lock, "workspaces", dict)
    entries, workspaces = mapping(lock, "packages"), named_tables(lock, "workspaces")
    patches, graph = mapping(lock, "patchedDependencies"), Graph()
    for key, entry in entries.items():
        if not (isinstance(entry, list) and entry and isinstance(entry[0], str)):
            raise FormatError("an entry of `packages` is not a list that starts with a name")
        details = next((item for item in entry if isinstance(item, dict)), {})
        package = _with_patch(_package(entry, workspaces), patches.get(entry[0]))
        if not entry[0].endswith("@root:"):
            package = node.described(package, details)
            graph.packages[key] = replace(package, optional=node.is_for_some_platforms(details))
        graph.edges[key] = list(_edges(key, details, _SECTIONS, entries))
    for folder, project in workspaces.items():
        key = optional(project, "name", str) or "" if folder else ""
        graph.production.append((key, False))
        graph.add_roots(list(_edges(key, project, _SECTIONS, entries)), folder or THE_PROJECT)
        development = list(_edges(key, project, ("devDependencies",), entries))
        graph.add_roots(development, folder or THE_PROJECT, dev=True)
    return graph.classified()


def _edges(key: str, details: Table, sections: tuple[str, ...], entries: Table) -> Iterator[Edge]:
    """A key is a path of nested packages, and the nearest copy wins, as in `node_modules`."""
    parents, optional_peers = _FOLDER.findall(key), texts(details, "optionalPeers")
    for section in sections:
        for name in mapping(details, section):
            nearest_first = ("/".join([*parents[:end], name]) for end in range(len(parents), -1, -1))
            is_optional_peer = section == "peerDependencies" and name in optional_peers
            # An optional peer is used if something else brings it, and is no reason to install it.
            if not is_optional_peer:
                yield (
                    next((at for at in nearest_first if at in entries), None),
                    section == "optionalDependencies",
                )


def _with_patch(package: Package, path: object) -> Package:
    """The lock names a patch's file, and has no hash of what is in it."""
    if not isinstance(path, str):
        return package
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()
    return replace(package, hashes=(*package.hashes, *hashes.of_patch("bun-path", digest)))


def _package(entry: list[object], workspaces: dict[str, Table]) -> Package:
    resolution, *rest = (item for item in entry if isinstance(item, str))
    name, reference = node.split_name(resolution)
    integrity = rest[-1] if rest and re.match(r"sha\d+-\S+=*$", rest[-1]) else None
    digests = hashes.from_integrity(integrity)
    if not node.VERSION.fullmatch(reference):
        version = optional(workspaces.get(reference.removeprefix("workspace:"), {}), "version", str)
        return node.package(name, version, reference, digests)
    location = rest[0] if rest and "://" in rest[0] else None
    if location and not location.partition("?")[0].endswith(".tgz") and "/download/" not in location:
        return sources.from_registry(node.package(name, reference, None, digests), location)
    return node.package(name, reference, location, digests)
