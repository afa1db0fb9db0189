"""Which lock serves a package.json, and the settings that its workspace adds."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.folders import above, matches
from fleetdeploy.deps.manifests.node_manifest import Declaration, overrides
from fleetdeploy.deps.manifests.tree import Tree

PACKAGE_JSON, PNPM_WORKSPACE, YARN_SETTINGS = "package.json", "pnpm-workspace.yaml", ".yarnrc.yml"
MANAGERS = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}


def locks_in(tree: Tree, folder: str) -> list[str]:
    """One for each package manager: the one that it prefers."""
    preferred: dict[str, str] = {}
    for path in tree.present(folder, MANAGERS):
        preferred.setdefault(manager_of(path), path)
    return list(preferred.values())


def manager_of(lock_path: str) -> str:
    return MANAGERS[posixpath.basename(lock_path)]


def workspace_root(tree: Tree, folder: str) -> str:
    """The folder itself, unless it is a member of a workspace. Yarn's workspaces nest."""
    for root in above(folder):
        if matches(folder, root, _member_globs(tree, root)):
            if locks_in(tree, root):
                return root
            folder = root
    return folder


def _member_globs(tree: Tree, root: str) -> list[str]:
    globs: list[str] = []
    if tree.present(root, [PNPM_WORKSPACE]):
        with tree.reading(posixpath.join(root, PNPM_WORKSPACE)):
            # To pnpm an exclusion holds wherever it stands.
            globs = sorted(
                tree.document(root, PNPM_WORKSPACE).at("packages").texts(), key=lambda glob: glob[:1] == "!"
            )
    if not globs and [manager_of(path) for path in locks_in(tree, root)] != ["pnpm"]:
        with tree.reading(posixpath.join(root, PACKAGE_JSON)):
            workspaces = tree.document(root, PACKAGE_JSON).at("workspaces")
            globs = (workspaces.at("packages") if workspaces.is_table else workspaces).texts()
    return globs


def from_catalog(tree: Tree, root: str, declaration: Declaration) -> Declaration | None:
    """Follows a `catalog:` specifier to where the range is written. None if there is no such entry."""
    if not declaration.specifier.startswith("catalog:"):
        return declaration
    catalog = declaration.specifier.removeprefix("catalog:").strip() or "default"
    for file_name in (PNPM_WORKSPACE, YARN_SETTINGS, PACKAGE_JSON):
        path, top = posixpath.join(root, file_name), tree.document(root, file_name)
        with tree.reading(path):
            for entry in _catalog_entries(top, catalog, declaration.name):
                if entry.exists:
                    return replace(declaration, specifier=entry.text(), path=path, line=entry.line)
    return None


def _catalog_entries(top: Node, catalog: str, name: str) -> Iterator[Node]:
    for holder in (top, top.at("workspaces")):
        if holder.is_table:
            yield holder.at("catalogs", catalog, name)
            if catalog == "default":
                yield holder.at("catalog", name)


def overrides_of(tree: Tree, root: str, manager: str) -> list[Declaration]:
    tables = {
        "npm": [(PACKAGE_JSON, "overrides")],
        "yarn": [(PACKAGE_JSON, "resolutions")],
        "bun": [(PACKAGE_JSON, "overrides"), (PACKAGE_JSON, "resolutions")],
        "pnpm": [
            (PNPM_WORKSPACE, "overrides"),
            (PACKAGE_JSON, "pnpm.overrides"),
            (PACKAGE_JSON, "resolutions"),
        ],
    }
    found: list[Declaration] = []
    for file_name, keys in tables[manager]:
        path = posixpath.join(root, file_name)
        with tree.reading(path):
            written = overrides(path, tree.document(root, file_name).at(*keys.split(".")))
            found += [from_catalog(tree, root, override) or override for override in written]
    return found
