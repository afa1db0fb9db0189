"""Holds a package.json against what its lock says that it asked for."""

import posixpath
from collections.abc import Collection, Sequence

from fleetdeploy.deps.manifests.folders import resolve
from fleetdeploy.deps.manifests.node_manifest import Declaration
from fleetdeploy.deps.manifests.node_workspace import PACKAGE_JSON, manager_of
from fleetdeploy.deps.manifests.tree import Tree
from fleetdeploy.formats.locks import bun, plain_yaml
from fleetdeploy.formats.locks.shape import Table, lock_text, mapping, named_tables, parse_json, table

_SECTIONS = ("dependencies", "optionalDependencies", "devDependencies")


def hold_against_record(
    tree: Tree, lock_path: str, folders: dict[str, list[Declaration]], overridden: Collection[str]
) -> None:
    root, manager = posixpath.dirname(lock_path), manager_of(lock_path)
    with tree.reading(lock_path):
        text = lock_text(tree.content(lock_path))
        if manager == "yarn" and "\n__metadata:" not in f"\n{text}":
            _hold_classic(tree, lock_path, folders.get(root), overridden)
            return
        for relative, record in _records(manager, text).items():
            if (folder := resolve(root, relative)) in folders and tree.document(folder, PACKAGE_JSON).exists:
                _hold(tree, lock_path, folder, folders[folder], record, overridden)


def _records(manager: str, text: str) -> dict[str, Table]:
    """Each project's sections as they were when it was locked, by folder."""
    if manager == "npm":
        entries = named_tables(parse_json(text), "packages")
        return {folder: entry for folder, entry in entries.items() if "node_modules/" not in folder}
    if manager == "bun":
        return named_tables(bun.parse(text), "workspaces")
    lock = table(plain_yaml.documents(text)[-1], "a document")
    if manager == "pnpm":
        return named_tables(lock, "importers") or {".": lock}
    resolved = {str(entry.get("resolution")): entry for entry in named_tables({"all": lock}, "all").values()}
    return {
        name.partition("@workspace:")[2]: entry for name, entry in resolved.items() if "@workspace:" in name
    }


def _hold(
    tree: Tree,
    lock_path: str,
    folder: str,
    declared: Sequence[Declaration],
    record: Table,
    overridden: Collection[str],
) -> None:
    manager = manager_of(lock_path)
    mend, path = f"run `{manager} install`", posixpath.join(folder, PACKAGE_JSON)
    locked = {
        name: str(wanted.get("specifier", "") if isinstance(wanted, dict) else wanted)
        for section in _SECTIONS
        for name, wanted in mapping(record, section).items()
    }
    for name in locked.keys() - _names(tree, folder):
        if not locked[name].startswith("runtime:"):  # pnpm's entry for `devEngines`
            tree.left_over(path, name, lock_path, mend)
    for_development = mapping(record, "devDependencies").keys() - mapping(record, "dependencies").keys()
    for_development -= {one.name for one in declared if one.group}
    lock = tree.lock(lock_path)
    present = {package.name for package in lock.packages} if lock else set()
    for one in declared:
        origin, what = one.dependency().origin, None
        if one.name in overridden or origin == "path":
            continue
        if one.name in for_development:
            what = f"is in {lock_path} for development only"
        elif one.name not in locked and one.name in present and manager in ("pnpm", "yarn"):
            what = f"is in {lock_path} only for another package"  # these two link only what is recorded
        elif (
            origin == "git"
            and "#" in locked.get(one.name, "")
            and _revision(one.specifier) != _revision(locked[one.name])
        ):
            what = f"is in {lock_path} at another branch, tag or commit"
        if what:
            tree.report(one.path, one.line, "stale-lock", f"`{one.name}` {what}; {mend}")


def _hold_classic(
    tree: Tree, lock_path: str, declared: Sequence[Declaration] | None, overridden: Collection[str]
) -> None:
    """Yarn 1 omits the project, so what no package needs, it or a member of its workspace asked for."""
    root, lock = posixpath.dirname(lock_path), tree.lock(lock_path)
    top = tree.document(root, PACKAGE_JSON)
    if lock and declared is not None and top.exists and not top.at("workspaces").exists:
        roots = {one.name for one in lock.packages if one.direct and one.origin == "registry"}
        for name in roots - {one.dependency().name for one in declared} - {*overridden, *_names(tree, root)}:
            tree.left_over(posixpath.join(root, PACKAGE_JSON), name, lock_path, "run `yarn install`")


def _names(tree: Tree, folder: str) -> set[str]:
    top = tree.document(folder, PACKAGE_JSON)
    sections = (top.at(section) for section in (*_SECTIONS, "peerDependencies"))
    return {name for section in sections if section.is_table for name, _ in section.entries()}


def _revision(specifier: str) -> str:
    return specifier.partition("#")[2].rpartition("=")[2]
