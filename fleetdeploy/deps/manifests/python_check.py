"""Holds each Python manifest against the lock that serves it."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.folders import resolve
from fleetdeploy.deps.manifests.markers import can_apply
from fleetdeploy.deps.manifests.pipfile_check import check_pipfile
from fleetdeploy.deps.manifests.python_locks import (
    UNIVERSAL_LOCKS,
    Scope,
    compiled_scope,
    hold,
    is_pylock,
    project_folder,
    universal_scope,
)
from fleetdeploy.deps.manifests.python_manifest import (
    pyproject_dependencies,
    range_at,
)
from fleetdeploy.deps.manifests.python_range import poetry_range
from fleetdeploy.deps.manifests.python_record import hold_against_record
from fleetdeploy.deps.manifests.python_workspace import PYPROJECT, overridden, with_uv_source, workspace_root
from fleetdeploy.deps.manifests.requirement_files import ADD_A_CEILING, check_requirement_files
from fleetdeploy.deps.manifests.tree import Tree, by_name
from fleetdeploy.formats.locks.shape import lock_text

# Of setup.py and setup.cfg, which is all that can be told without running a build.
_INSTALL_REQUIRES = re.compile(
    r"(?m)^[^#\n]*\binstall_requires[\"']?\s*[=:](?![ \t]*(?:\[\s*\]|\(\s*\)|None|\n\S|\n*\Z|\n\n))"
)


def check_python(tree: Tree) -> None:
    compiled = [*check_requirement_files(tree), *sorted(filter(is_pylock, tree.paths))]
    installers = _installers(tree, compiled)
    for path in tree.named(PYPROJECT):
        with tree.reading(path):
            _check_pyproject(tree, path, compiled, installers)
    for path in tree.named("Pipfile"):
        with tree.reading(path):
            check_pipfile(tree, path)
    locked = {*installers, *map(project_folder, compiled)}
    for path in (*tree.named("setup.py"), *tree.named("setup.cfg"), *tree.named(PYPROJECT)):
        with tree.reading(path):
            _check_unlisted(tree, path, locked)


def _check_unlisted(tree: Tree, path: str, locked: set[str]) -> None:
    """Dependencies that only a build would list still need a lock."""
    folder, name = posixpath.split(path)
    places = {folder, workspace_root(tree, folder)}
    if folder in locked or any(tree.present(place, (*UNIVERSAL_LOCKS, "Pipfile.lock")) for place in places):
        return
    top = tree.document(folder, PYPROJECT)
    if tree.has_error(posixpath.join(folder, PYPROJECT)):
        return
    if name == PYPROJECT:
        dynamic = top.at("project", "dynamic")
        if "dependencies" in dynamic.texts() and not tree.present(folder, ("setup.py", "setup.cfg")):
            tree.no_lock(path, dynamic.line, "uv lock")
    elif found := _INSTALL_REQUIRES.search(text := lock_text(tree.content(path))):
        tree.no_lock(path, text.count("\n", 0, found.start()) + 1, f"pip-compile {path}")


def _check_pyproject(tree: Tree, path: str, compiled: list[str], installers: dict[str, list[str]]) -> None:
    folder = posixpath.dirname(path)
    top = tree.document(folder, PYPROJECT)
    root = workspace_root(tree, folder)
    own_name = canonicalize_name(top.at("project", "name").text())
    declared = [one for one in pyproject_dependencies(path, top) if one.name != own_name]
    universal = tree.present(root, UNIVERSAL_LOCKS) or tree.present(folder, UNIVERSAL_LOCKS)
    for lock_path in (
        universal if declared or top.at("project").exists or top.at("tool", "poetry").exists else ()
    ):
        hold_against_record(tree, path, declared, universal_scope(tree, lock_path))
    if not declared:
        return
    for dependency in declared:
        if with_uv_source(tree, dependency, folder, root).versions:
            tree.warn_if_unbounded(dependency, ADD_A_CEILING)
    for lock_path in universal:
        _hold_universal(tree, declared, universal_scope(tree, lock_path))
    beside = [file for file in compiled if project_folder(file) == folder]
    if universal or _hold_compiled(
        tree, [with_uv_source(tree, one, folder, root) for one in declared], beside
    ):
        return
    for lock_path in installers.get(folder, ()):
        # Whoever depends on a project by its path locks only what every install of it needs.
        if posixpath.basename(lock_path) in UNIVERSAL_LOCKS:
            _hold_universal(tree, declared, replace(universal_scope(tree, lock_path), groups=frozenset()))
        elif lock := tree.lock(lock_path):
            hold(
                tree, declared, Scope(lock_path, f"lock {lock_path} again", groups=frozenset()), lock.packages
            )
    if folder not in installers:
        tool = next((name for name in ("poetry", "pdm") if top.at("tool", name).exists), "uv")
        tree.no_lock(path, declared[0].line, f"{tool} lock")


def _installers(tree: Tree, compiled: list[str]) -> dict[str, list[str]]:
    """For each folder, the locks that install the project in it by its path."""
    installers: dict[str, list[str]] = {}
    for path in (
        *compiled,
        *(path for name in (*UNIVERSAL_LOCKS, "Pipfile.lock") for path in tree.named(name)),
    ):
        lock = tree.lock(path)
        for package in lock.packages if lock else ():
            if package.origin == "path" and package.source:
                relative = re.sub(r"^file:(?:/*\$\{PROJECT_ROOT\}/)?|#.*", "", package.source)
                installers.setdefault(resolve(project_folder(path), relative), []).append(path)
    return installers


def _hold_universal(tree: Tree, declared: Sequence[Dependency], scope: Scope) -> None:
    if not (lock := tree.lock(scope.path)):
        return
    root, lock_name = posixpath.split(scope.path)
    folder = posixpath.dirname(declared[0].path)
    top = tree.document(root, PYPROJECT)
    root_name = top.at("project", "name").text() or top.at("tool", "poetry", "name").text()
    dependencies = [one for one in declared if one.name != canonicalize_name(root_name)]
    if lock_name == "uv.lock":
        dependencies = [with_uv_source(tree, one, folder, root) for one in dependencies]
    dependencies = overridden(dependencies, posixpath.join(root, PYPROJECT), top, lock_name)
    if not scope.every_platform:
        hold(tree, dependencies, scope, lock.packages)
        return
    poetry_pythons = top.at("tool", "poetry", "dependencies", "python")
    pythons = range_at(
        poetry_pythons if poetry_pythons.exists else top.at("project", "requires-python"), poetry_range
    )
    limits = top.at("tool", "uv", "environments")
    environments = [limits.text()] if isinstance(limits.value, str) else limits.texts()
    locked = by_name(lock.packages)
    for dependency in filter(scope.covers, dependencies):
        candidates = locked.get(dependency.name, [])
        if dependency.shortfall(candidates, scope.path) and can_apply(dependency, pythons, environments):
            tree.stale(dependency, candidates, scope.path, scope.mend)


def _hold_compiled(tree: Tree, declared: Sequence[Dependency], files: Sequence[str]) -> bool:
    """False if none of the files is a lock of this project."""
    top = tree.document(*posixpath.split(declared[0].path))
    extras: set[str] = {
        canonicalize_name(name) for name, _ in top.at("project", "optional-dependencies").entries()
    }
    groups = {one.group for one in declared if one.group} - extras
    scopes = [compiled_scope(tree, file, extras, groups) for file in files]
    locks = {file: lock.packages for file in files if (lock := tree.lock(file))}
    if len(locks) < len(files):
        return True
    needed = {one.name for one in declared if one.group is None}
    if not any(scope.main for scope in scopes):
        scopes = [
            replace(scope, main=any(package.name in needed for package in locks[scope.path]))
            for scope in scopes
        ]
    base = [package for scope in scopes if scope.main for package in locks[scope.path]]
    for scope in scopes:
        # A file for one group is often installed on top of the main one.
        own = by_name(locks[scope.path])
        inherited = [] if scope.main else [package for package in base if package.name not in own]
        hold(tree, declared, scope, [*locks[scope.path], *inherited])
    return any(scope.main or (scope.groups and not needed) for scope in scopes)
