"""Holds each package.json against the lock that serves it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.folders import is_within, resolve
from fleetdeploy.deps.manifests.node_manifest import Declaration, declarations
from fleetdeploy.deps.manifests.node_record import hold_against_record
from fleetdeploy.deps.manifests.node_workspace import (
    PACKAGE_JSON,
    PNPM_WORKSPACE,
    from_catalog,
    locks_in,
    manager_of,
    overrides_of,
    workspace_root,
)
from fleetdeploy.deps.manifests.tree import Tree, by_name
from fleetdeploy.model.package import Package


@dataclass(frozen=True)
class _Project:
    folder: str
    root: str
    name: str
    version: str
    declared: list[Declaration]


def check_node(tree: Tree) -> None:
    for path in tree.named(PNPM_WORKSPACE):  # damage counts even where no member leads to it
        tree.document(*posixpath.split(path))
    projects = {project.folder: project for project in _projects(tree)}
    served: dict[str, dict[str, list[Declaration]]] = {}
    for project in projects.values():
        for declaration in project.declared:
            if not _is_sibling(declaration.dependency(), project.root, projects):
                tree.warn_if_unbounded(declaration.dependency(), "use a range such as `^VERSION`")
        for lock_path in locks_in(tree, project.folder) or locks_in(tree, project.root):
            served.setdefault(lock_path, {})[project.folder] = project.declared
    locked = {folder for folders in served.values() for folder in folders}
    for lock_path, folders in served.items():
        _add_local_packages(lock_path, folders, projects, locked)
        _hold(tree, lock_path, folders, projects)
    locked.update(folder for folders in served.values() for folder in folders)
    for project in projects.values():
        if project.declared and project.folder not in locked:
            path = posixpath.join(project.folder, PACKAGE_JSON)
            line = min((one.line for one in project.declared if one.path == path), default=1)
            tree.no_lock(path, line, f"{_likely_manager(tree, project.root)} install")


def _projects(tree: Tree) -> Iterator[_Project]:
    for path in tree.named(PACKAGE_JSON):
        folder = posixpath.dirname(path)
        top, root = tree.document(folder, PACKAGE_JSON), workspace_root(tree, folder)
        with tree.reading(path):
            declared: list[Declaration] = []
            for written in declarations(path, top):
                if declaration := from_catalog(tree, root, written):
                    declared.append(declaration)
                else:
                    message = f"`{written.name}` is not in the catalog that it names; add it there"
                    tree.report(path, written.line, "stale-lock", message)
            yield _Project(folder, root, str(top.at("name").value), str(top.at("version").value), declared)


def _likely_manager(tree: Tree, root: str) -> str:
    named = re.match(r"npm|pnpm|yarn|bun", str(tree.document(root, PACKAGE_JSON).at("packageManager").value))
    return named[0] if named else "pnpm" if tree.present(root, [PNPM_WORKSPACE]) else "npm"


def _is_sibling(dependency: Dependency, root: str, projects: dict[str, _Project]) -> bool:
    """Whether a member of the same workspace is what it asks for."""
    versions = dependency.versions
    return any(
        versions is not None and (versions.text == "*" or versions.allows(project.version))
        for project in projects.values()
        if project.name == dependency.name and project.root == root
    )


def _add_local_packages(
    lock_path: str, folders: dict[str, list[Declaration]], projects: dict[str, _Project], locked: set[str]
) -> None:
    """A lock also holds what a `file:` dependency needs, except npm's for a folder outside its own."""
    pending = list(folders)
    while pending:
        folder = pending.pop()
        for declaration in folders[folder]:
            local = re.fullmatch(r"(?:file:|portal:|(?=\.))(.+)", declaration.specifier)
            target = resolve(folder, local[1]) if local else folder
            if target in folders or target in locked or target not in projects:
                continue
            if manager_of(lock_path) != "npm" or is_within(target, posixpath.dirname(lock_path)):
                folders[target] = [one for one in projects[target].declared if one.group is None]
                pending.append(target)


def _hold(
    tree: Tree, lock_path: str, folders: dict[str, list[Declaration]], projects: dict[str, _Project]
) -> None:
    if lock_path.endswith(".lockb"):
        mend = "run `bun install --save-text-lockfile`, and delete this file"
        tree.report(lock_path, 1, "unreadable", f"bun's binary lock can't be checked; {mend}")
        return
    if not (lock := tree.lock(lock_path)):
        return
    root, manager = posixpath.dirname(lock_path), manager_of(lock_path)
    # pnpm's links have no version, so they would meet any range.
    listed = [one for one in lock.packages if manager != "pnpm" or one.version or one.origin != "path"]
    locked, mend = by_name(listed), f"run `{manager} install`"
    overrides = overrides_of(tree, projects[root].root if root in projects else root, manager)
    hold_against_record(tree, lock_path, folders, {override.name for override in overrides})
    for folder, declared in folders.items():
        for declaration in declared:
            # A name may stand in two sections, and the package managers differ on which one wins.
            choices = [one for one in (*declared, *overrides) if one.name == declaration.name]
            if not any(
                choice.specifier == "-"
                or _is_sibling(choice.dependency(), root, projects)
                or _is_met(choice, locked, is_root=folder == root)
                for choice in choices
            ):
                dependency = declaration.dependency()
                candidates = _candidates(declaration, locked, is_root=folder == root)
                tree.stale(dependency, candidates, lock_path, mend)
    for override in overrides:
        dependency = override.dependency()
        is_first = override is next(one for one in overrides if one.name == override.name)
        is_plain = dependency.versions and dependency.name == override.name
        if override.is_everywhere and is_first and is_plain and override.name in locked:
            tree.stale(dependency, locked[override.name], lock_path, mend)


def _is_met(declaration: Declaration, locked: dict[str, list[Package]], *, is_root: bool) -> bool:
    dependency = declaration.dependency()
    # Some locks don't list a link, and `jsr:` packages are locked under another name.
    if dependency.origin == "path" or declaration.specifier.startswith("jsr:"):
        return True
    return any(map(dependency.is_met_by, _candidates(declaration, locked, is_root=is_root)))


def _candidates(
    declaration: Declaration, locked: dict[str, list[Package]], *, is_root: bool
) -> list[Package]:
    dependency = declaration.dependency()
    named = locked.get(dependency.name, [])
    if dependency.origin != "registry":  # locked under its own name, which may be another
        tail = declaration.specifier.partition("#")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        others = (package for packages in locked.values() for package in packages)
        return named + [
            one for one in others if one.origin != "registry" and f"/{tail}" in (one.source or "")
        ]
    # A copy that only some other package needs doesn't serve the project.
    return [package for package in named if is_root and package.direct] or named
