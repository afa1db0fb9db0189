"""pnpm-lock.yaml, versions 5 to 9, with one document or several."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node, plain_yaml, shape, sources
from fleetdeploy.formats.locks.graph import Edge, Graph, lost_tail
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, optional, required, table, tables
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_SPLIT = ("7", "9")  # the versions that have `snapshots` apart from `packages`
_TOOL_SECTIONS = ("configDependencies", "packageManagerDependencies")
_DEPENDENCY_SECTIONS = ("dependencies", "optionalDependencies", "devDependencies")
_PROJECT_KEYS = ("importers", "specifiers", *_DEPENDENCY_SECTIONS)
_WHOLE_KEY = regex(r"[/@]|[a-z][\w.-]*@")
_PATCH = regex(r"[^(]*\(patch_hash=([0-9a-z]+)\)")
_PREFIXED_VERSION = regex(r"(?!file:)(?P<prefix>[A-Za-z][\w.-]*:)(?P<version>\d+\.\d+\.\d[\w.+-]*)")
_OLD_KEY = regex(r"[^/]*/(?P<name>(?:@[^/]+/)?[^/@]+)[/@](?P<version>\d[^_(/]*)(?:[_(].*)?")


def read(text: str) -> list[Package]:
    locks = [table(document, "a document") for document in plain_yaml.documents(text)]
    if all(map(_is_for_tools, locks)):
        raise FormatError("describes no project; the file may be truncated")
    graphs, lacks = zip(*map(_graph, locks), strict=True)
    found = [(*graph.classified(), *_links(lock)) for lock, graph in zip(locks, graphs, strict=True)]
    return shape.whole([package for packages in found for package in packages], *lacks)


def releases(text: str) -> set[tuple[str, str | None]]:
    """What the projects lead to in pnpm's record of an install, which may lack some and keep others."""
    locks = (table(document, "a document") for document in plain_yaml.documents(text))
    graphs = (_graph(lock)[0] for lock in locks)
    return {(package.name, package.version) for graph in graphs for package in graph.needed()}


def _is_for_tools(lock: Table) -> bool:
    """pnpm keeps its own release and its plugins in a document before the project's."""
    root = named_tables(lock, "importers").get(".")
    return bool(root and root.keys() <= set(_TOOL_SECTIONS))


def _graph(lock: Table) -> tuple[Graph, str | None]:
    """With what it lacks, if it looks cut short."""
    major = required(lock, "lockfileVersion", str).partition(".")[0]
    if major not in ("5", "6", "7", "9"):
        raise shape.unknown_version("`lockfileVersion` 5 to 9")
    entries = named_tables(lock, "packages")
    # Version 6 says nothing of a project without dependencies.
    is_empty_project = major == "6" and "excludeLinksFromLockfile" in mapping(lock, "settings")
    if not (entries or is_empty_project or any(key in lock for key in _PROJECT_KEYS)):
        raise FormatError("`importers` is missing; the file may be truncated")
    is_split = major in _SPLIT
    snapshots = named_tables(lock, "snapshots") if is_split else entries
    key_form = "{}@{}" if is_split else "/{}@{}" if major == "6" else "/{}/{}"
    graph = Graph({key: _package(key, entry, major) for key, entry in entries.items()})
    for key, snapshot in snapshots.items():
        graph.edges[key] = [
            *_edges(snapshot, "dependencies", key_form, snapshots),
            *_edges(snapshot, "optionalDependencies", key_form, snapshots),
        ]
    for folder, project in _projects(lock).items():
        for section in (*_DEPENDENCY_SECTIONS, *_TOOL_SECTIONS):
            edges = list(_edges(project, section, key_form, snapshots))
            graph.add_roots(edges, folder, dev=section not in ("dependencies", "optionalDependencies"))
    referred_to = {*graph.direct, *(target for edges in graph.edges.values() for target, _ in edges)}
    unused = entries.keys() - snapshots.keys() - {key.partition("(")[0] for key in snapshots}
    lack = lost_tail(list(snapshots), [*map(str, referred_to), *unused])
    if mapping(lock, "specifiers") and not any(key in lock for key in _DEPENDENCY_SECTIONS):
        lack = "`dependencies` is missing"
    if any("resolution" not in entry for entry in entries.values()):
        lack = "a package has no `resolution`"
    if is_split:
        found = {key: _of_snapshot(key, graph) for key in (*snapshots, *sorted(unused))}
        graph.packages = {key: package or _package(key, {}, major) for key, package in found.items()}
        lack = lack if all(found.values()) else "a snapshot has no package"
    old_patches = named_tables(lock, "patchedDependencies") if major == "5" else {}
    graph.packages = {
        key: _with_patch(str(key), package, old_patches) for key, package in graph.packages.items()
    }
    return graph, lack


def _with_patch(key: str, package: Package, old_patches: dict[str, Table]) -> Package:
    """Version 5 doesn't spell a patch's hash out in the key."""
    keyed = _PATCH.match(key)
    old = old_patches.get(f"{package.name}@{package.version}", {})
    patch = keyed[1] if keyed else optional(old, "hash", str)
    return replace(package, hashes=(*package.hashes, *hashes.of_patch("pnpm", patch))) if patch else package


def _links(lock: Table) -> Iterator[Package]:
    """The folders that are linked in and are no part of the workspace. `packages` omits them."""
    projects = _projects(lock)
    members = tuple(f"{folder}/" for folder in projects)
    for folder, project in projects.items():
        for section in _DEPENDENCY_SECTIONS:
            for name, wanted in _wanted(project, section):
                if wanted.startswith("link:"):
                    path = posixpath.normpath(posixpath.join(folder, wanted.removeprefix("link:")))
                    if not f"{path}/".startswith(members):
                        link = node.package(name, None, f"link:{path}")
                        yield replace(link, direct=True, projects=(folder,), dev=section == "devDependencies")


def _projects(lock: Table) -> dict[str, Table]:
    return named_tables(lock, "importers") if "importers" in lock else {".": lock}


def _of_snapshot(key: str, graph: Graph) -> Package | None:
    """A snapshot is a package with one choice of peers, which its key adds in brackets."""
    return graph.packages.get(key) or graph.packages.get(key.partition("(")[0])


def _wanted(parent: Table, section: str) -> Iterator[tuple[str, str]]:
    for name, wanted in mapping(parent, section).items():
        if not isinstance(wanted, str):
            wanted = required(table(wanted, f"an entry of `{section}`"), "version", str)
        yield name, wanted


def _edges(parent: Table, section: str, key_form: str, keys: Mapping[str, Table]) -> Iterator[Edge]:
    skippable = section not in ("dependencies", "devDependencies")
    for name, wanted in _wanted(parent, section):
        key = key_form.format(name, wanted)
        if not wanted.startswith("link:"):
            # An alias, and before version 9 a repository or a path, gives the whole key.
            is_whole = key not in keys and (wanted in keys or bool(_WHOLE_KEY.match(wanted)))
            yield wanted if is_whole else key, skippable


def _package(key: str, entry: Table, major: str) -> Package:
    is_split = major in _SPLIT
    name, version = _release(key, entry, is_split)
    resolution = mapping(entry, "resolution")
    location = optional(resolution, "tarball", str) or optional(resolution, "directory", str)
    digests = hashes.from_integrity(optional(resolution, "integrity", str))
    package = node.package(name, version, location, digests)
    if repository := optional(resolution, "repo", str):
        package = sources.from_repository(package, repository, optional(resolution, "commit", str))
    elif "variants" in resolution or "url" in resolution:
        package = _with_binaries(package, resolution)
    elif not location:
        # A named registry is known only by its prefix, as the address is in pnpm's settings.
        named = _PREFIXED_VERSION.fullmatch(node.split_name(key)[1])
        package = sources.from_registry(
            package, optional(resolution, "registry", str) or (named["prefix"] if named else None)
        )
    package = sources.within(package, optional(resolution, "path", str))
    dev = {"true": True, "false": False}.get(optional(entry, "dev", str) or "")
    # A runtime, such as Node itself, is downloaded only where it is lacking.
    skippable = node.is_for_some_platforms(entry) or entry.get("optional") == "true" or "@runtime:" in key
    has_script = None if is_split else entry.get("requiresBuild") == "true"
    return replace(node.described(package, entry), dev=dev, optional=skippable, has_install_script=has_script)


def _with_binaries(package: Package, resolution: Table) -> Package:
    """A runtime or a tool has an archive for each platform."""
    archives = [mapping(variant, "resolution") for variant in tables(resolution, "variants")] or [resolution]
    urls = [optional(archive, "url", str) or optional(archive, "tarball", str) or "" for archive in archives]
    digests = {
        (sources.file_name(url), digest)
        for url, archive in zip(urls, archives, strict=True)
        for _, digest in hashes.from_integrity(optional(archive, "integrity", str))
    }
    return replace(package, hashes=tuple(sorted(digests)), downloads=sources.places(urls))


def _release(key: str, entry: Table, is_split: bool) -> tuple[str, str | None]:
    name, version = optional(entry, "name", str), optional(entry, "version", str)
    keyed_name, rest = node.split_name(key)
    if not key.startswith("/") and (is_split or (not name and node.VERSION.fullmatch(rest))):
        rest = rest.partition("(")[0]
        rest = prefixed["version"] if (prefixed := _PREFIXED_VERSION.fullmatch(rest)) else rest
        return name or keyed_name, version or (rest if node.VERSION.fullmatch(rest) else None)
    if old := _OLD_KEY.fullmatch(key):
        return name or old["name"], version or old["version"]
    if not name and key.startswith("file:"):
        name = key.rpartition("/")[2].removeprefix("file:")
    return name or required(entry, "name", str), version
