"""package-lock.json and npm-shrinkwrap.json, versions 1 to 4."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetdeploy.formats.locks import hashes, node, shape
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, optional, required
from fleetdeploy.model.package import A_PATCH, THE_PROJECT, Package
from fleetdeploy.regex import regex

_ALIAS = regex(r"npm:(?P<name>.+)@(?P<version>[^@]+)")
_INSTALLED = regex(r"(?:.*/)?node_modules/(?P<name>.+)")
_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")


def read(text: str) -> Iterator[Package]:
    lock = shape.parse_json(text)
    version = required(lock, "lockfileVersion", int)
    if version not in (1, 2, 3, 4):
        raise shape.unknown_version("`lockfileVersion` 1 to 4")
    # Version 2 holds both layouts, and npm trusts `packages`.
    if "packages" not in lock and (version == 1 or "dependencies" in lock):
        return _from_tree(lock)
    required(lock, "packages", dict)
    return _from_folders(named_tables(lock, "packages"))


def _from_tree(lock: Table) -> Iterator[Package]:
    entries = dict(_unfolded(lock, ""))
    needers = _needers(entries, ("requires",))
    for folder, entry in entries.items():
        written = name = _name(folder, {})
        version = required(entry, "version", str)
        if alias := _ALIAS.fullmatch(version):
            name, version = alias["name"], alias["version"]
        is_on_top = folder == f"node_modules/{written}"
        yield replace(
            _package(name, version, _resolved(entry), entry),
            direct=None if is_on_top else False,
            asked_as=(written,) if is_on_top else (),
            parents=tuple(sorted({_name(each, {}) for each in needers[folder]})),
        )


def _unfolded(parent: Table, prefix: str) -> Iterator[tuple[str, Table]]:
    for name, entry in named_tables(parent, "dependencies").items():
        yield f"{prefix}node_modules/{name}", entry
        yield from _unfolded(entry, f"{prefix}node_modules/{name}/")


def _from_folders(entries: dict[str, Table]) -> Iterator[Package]:
    linked = {_resolved(entry) for entry in entries.values() if entry.get("link")}
    needers = _needers(entries, _SECTIONS)
    for folder, entry in entries.items():
        installed = _INSTALLED.fullmatch(folder)
        if not folder or (folder in linked and not installed):
            continue
        location = _resolved(entry) if installed else folder
        if entry.get("link"):
            if location == "":  # the root project, linked into itself
                continue
            entry = entries.get(required(entry, "resolved", str), {})
        projects = {each for each in needers[folder] if not _INSTALLED.fullmatch(each)}
        yield replace(
            _package(_name(folder, entry), optional(entry, "version", str), location, entry),
            direct=bool(projects) if "" in entries else None,
            projects=tuple(sorted(each or THE_PROJECT for each in projects)),
            parents=tuple(sorted({_name(each, entries[each]) for each in needers[folder] - projects})),
            has_install_script=bool(entry.get("hasInstallScript")),
        )


def _name(folder: str, entry: Table) -> str:
    installed = _INSTALLED.fullmatch(folder)
    return optional(entry, "name", str) or (installed["name"] if installed else folder.rpartition("/")[2])


def _needers(entries: dict[str, Table], sections: Sequence[str]) -> dict[str, set[str]]:
    """For each folder, those whose request Node answers with it."""
    needers = defaultdict(set)
    for asking, entry in entries.items():
        parts = asking.split("/") if asking else []
        places = ["/".join([*parts[:end], "node_modules/"]) for end in range(len(parts), -1, -1)]
        lists = (entry.get(section) for section in sections)
        for name in {name for listed in lists if isinstance(listed, dict) for name in listed}:
            if found := next((place + name for place in places if place + name in entries), None):
                needers[found].add(asking)
    return needers


def _resolved(entry: Table) -> str | None:
    # npm 5 and 6 write `false` for a bundled package.
    return None if entry.get("resolved") in (None, False) else required(entry, "resolved", str)


def _package(name: str, version: str | None, location: str | None, entry: Table) -> Package:
    if version and not node.VERSION.fullmatch(version):  # a repository, URL or path in the version's place
        version, location = None, version
    skippable = any(entry.get(flag) for flag in ("optional", "devOptional", "extraneous"))
    package = node.package(name, version, location, hashes.from_integrity(optional(entry, "integrity", str)))
    patches = hashes.from_integrity(optional(mapping(entry, "patched"), "integrity", str))
    return replace(
        node.described(package, entry),
        hashes=(*package.hashes, *((A_PATCH, digest) for _, digest in patches)),
        dev=bool(entry.get("dev")),
        optional=skippable or node.is_for_some_platforms(entry),
    )
