"""pnpm-lock.yaml, versions 5 to 9, with one document or several."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node, plain_yaml, sources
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
from fleetdeploy.model.package import A_PATCH, Package

_TOOL_SECTIONS = ("configDependencies", "packageManagerDependencies")
_PROJECT_KEYS = ("importers", "specifiers", "dependencies", "devDependencies", "optionalDependencies")
_WHOLE_KEY = re.compile(r"[/@]|[a-z][\w.-]*@")
_PATCH = re.compile(r"[^(]*\(patch_hash=([0-9a-z]+)\)")
_OLD_KEY = re.compile(r"[^/]*/(?P<name>(?:@[^/]+/)?[^/@]+)[/@](?P<version>\d[^_(/]*)(?:[_(].*)?")


def read(text: str) -> list[Package]:
    locks = [table(document, "a document") for document in plain_yaml.documents(text)]
    if all(map(_is_for_tools, locks)):
        raise FormatError("describes no project; the file may be truncated")
    return [package for lock in locks for package in _graph(lock, is_whole=True).classified()]


def releases(text: str) -> set[tuple[str, str | None]]:
    """What the projects lead to in pnpm's record of an install, which may lack some and keep others."""
    locks = (table(document, "a document") for document in plain_yaml.documents(text))
    graphs = (_graph(lock, is_whole=False) for lock in locks)
    return {(package.name, package.version) for graph in graphs for package in graph.needed()}


def _is_for_tools(lock: Table) -> bool:
    """pnpm keeps its own release and its plugins in a document before the project's."""
    root = named_tables(lock, "importers").get(".")
    return bool(root and root.keys() <= set(_TOOL_SECTIONS))


def _graph(lock: Table, *, is_whole: bool) -> Graph:
    major = required(lock, "lockfileVersion", str).partition(".")[0]
    if major not in ("5", "6", "7", "9"):
        raise unknown_version("`lockfileVersion` 5 to 9")
    entries = named_tables(lock, "packages")
    # Version 6 says nothing of a project without dependencies.
    is_empty_project = major == "6" and "excludeLinksFromLockfile" in mapping(lock, "settings")
    if not (entries or is_empty_project or any(key in lock for key in _PROJECT_KEYS)):
        raise FormatError("`importers` is missing; the file may be truncated")
    is_split = major in ("7", "9")
    snapshots = named_tables(lock, "snapshots") if is_split else entries
    key_form = "{}@{}" if is_split else "/{}@{}" if major == "6" else "/{}/{}"
    graph = Graph({key: _package(key, entry, is_split) for key, entry in entries.items()})
    for key, snapshot in snapshots.items():
        graph.edges[key] = [
            *_edges(snapshot, "dependencies", key_form, snapshots),
            *_edges(snapshot, "optionalDependencies", key_form, snapshots),
        ]
    for project in named_tables(lock, "importers").values() if "importers" in lock else [lock]:
        for section in ("dependencies", "optionalDependencies", "devDependencies", *_TOOL_SECTIONS):
            edges = list(_edges(project, section, key_form, snapshots))
            graph.add_roots(edges, dev=section not in ("dependencies", "optionalDependencies"))
    referred_to = graph.direct.union(target for edges in graph.edges.values() for target, _ in edges)
    unused = entries.keys() - snapshots.keys() - {key.partition("(")[0] for key in snapshots}
    if is_whole:
        refuse_lost_tail(list(snapshots), [*map(str, referred_to), *unused])
    if is_whole and mapping(lock, "specifiers") and not any(key in lock for key in _PROJECT_KEYS[2:]):
        raise FormatError("`dependencies` is missing; the file may be truncated")
    if is_split:
        graph.packages = {key: _of_snapshot(key, graph) for key in (*snapshots, *sorted(unused))}
    graph.packages = {key: _with_patch(str(key), package) for key, package in graph.packages.items()}
    return graph


def _with_patch(key: str, package: Package) -> Package:
    patch = _PATCH.match(key)
    return replace(package, hashes=(*package.hashes, (A_PATCH, f"pnpm:{patch[1]}"))) if patch else package


def _of_snapshot(key: str, graph: Graph) -> Package:
    """A snapshot is a package with one choice of peers, which its key adds in brackets."""
    if package := graph.packages.get(key) or graph.packages.get(key.partition("(")[0]):
        return package
    raise FormatError("a snapshot has no package; the file may be truncated")


def _edges(parent: Table, section: str, key_form: str, keys: Mapping[str, Table]) -> Iterator[Edge]:
    skippable = section not in ("dependencies", "devDependencies")
    for name, wanted in mapping(parent, section).items():
        if not isinstance(wanted, str):
            wanted = required(table(wanted, f"an entry of `{section}`"), "version", str)
        key = key_form.format(name, wanted)
        if not wanted.startswith("link:"):
            # An alias, and before version 9 a repository or a path, gives the whole key.
            is_whole = key not in keys and (wanted in keys or bool(_WHOLE_KEY.match(wanted)))
            yield wanted if is_whole else key, skippable


def _package(key: str, entry: Table, is_split: bool) -> Package:
    name, version = _release(key, entry, is_split)
    resolution = required(entry, "resolution", dict)
    location = optional(resolution, "tarball", str) or optional(resolution, "directory", str)
    digests = hashes.from_integrity(optional(resolution, "integrity", str))
    package = node.package(name, version, location, digests)
    if repository := optional(resolution, "repo", str):
        package = sources.from_repository(package, repository, optional(resolution, "commit", str))
    elif not location:
        package = sources.from_registry(package, optional(resolution, "registry", str))
    package = sources.within(package, optional(resolution, "path", str))
    dev = {"true": True, "false": False}.get(optional(entry, "dev", str) or "")
    # A runtime, such as Node itself, is downloaded only where it is lacking.
    skippable = node.is_for_some_platforms(entry) or entry.get("optional") == "true" or "@runtime:" in key
    return replace(package, dev=dev, optional=skippable) if skippable or dev is not None else package


def _release(key: str, entry: Table, is_split: bool) -> tuple[str, str | None]:
    name, version = optional(entry, "name", str), optional(entry, "version", str)
    keyed_name, rest = node.split_name(key)
    if not key.startswith("/") and (is_split or (not name and node.VERSION.fullmatch(rest))):
        rest = rest.partition("(")[0]
        return name or keyed_name, version or (rest if node.VERSION.fullmatch(rest) else None)
    if old := _OLD_KEY.fullmatch(key):
        return name or old["name"], version or old["version"]
    if not name and key.startswith("file:"):
        name = key.rpartition("/")[2].removeprefix("file:")
    return name or required(entry, "name", str), version
