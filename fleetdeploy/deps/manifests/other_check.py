"""Cargo, Go, Bundler and Composer: that a manifest with dependencies has a lock."""

import posixpath
import re
from collections.abc import Iterator

from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.folders import above, is_within, matches, resolve
from fleetdeploy.deps.manifests.tree import Tree
from fleetdeploy.text import decode_file

_CARGO = "Cargo.toml"
_CARGO_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")
_GEM = re.compile(r"\s*gem(?:spec)?\b")


def check_others(tree: Tree) -> None:
    _check_cargo(tree)
    for path in tree.named("go.mod"):
        folder, lock = posixpath.dirname(path), tree.lock(path)
        # A module that a folder replaces has no checksum.
        fetched = [package for package in lock.packages if package.origin != "path"] if lock else []
        has_sums = tree.present(folder, ["go.sum"]) or any(
            tree.present(root, ["go.work.sum"]) for root in (folder, *above(folder))
        )
        if fetched and not has_sums:
            tree.no_lock(path, fetched[0].line or 1, "go mod tidy")
    for path in tree.named("Gemfile"):
        with tree.reading(path):
            lines = decode_file(tree.content(path), "replace").split("\n")
            first = next((number for number, line in enumerate(lines, 1) if _GEM.match(line)), None)
            if first and f"{path}.lock" not in tree.paths:
                tree.no_lock(path, first, "bundle lock")
    for path in tree.named("composer.json"):
        with tree.reading(path):
            _check_composer(tree, path)


def _check_composer(tree: Tree, path: str) -> None:
    folder, file_name = posixpath.split(path)
    top = tree.document(folder, file_name)
    entries = [*top.at("require").entries(), *top.at("require-dev").entries()]
    lines = [entry.line for name, entry in entries if "/" in name]  # `php` and `ext-json` are the platform
    if lines and not tree.present(folder, ["composer.lock"]):
        tree.no_lock(path, min(lines), "composer update")


def _check_cargo(tree: Tree) -> None:
    crates: dict[str, list[Node]] = {}
    local: dict[str, list[str]] = {}
    for path in tree.named(_CARGO):
        folder = posixpath.dirname(path)
        top = tree.document(folder, _CARGO)
        with tree.reading(path):
            crates[folder] = list(_crate_dependencies(top))
            shared = [entry for _, entry in top.at("workspace", "dependencies").entries()]
            tables = [entry for entry in (*crates[folder], *shared) if entry.is_table]
            local[folder] = [resolve(folder, entry.at("path").text()) for entry in tables]
    pending = [folder for folder in crates if _has_cargo_lock(tree, folder)]
    locked: set[str] = set()
    while pending:  # a path dependency is locked by whoever depends on it
        if (folder := pending.pop()) not in locked:
            locked.add(folder)
            pending += local.get(folder, ())
    for folder, dependencies in crates.items():
        if dependencies and folder not in locked:
            tree.no_lock(posixpath.join(folder, _CARGO), dependencies[0].line, "cargo generate-lockfile")


def _crate_dependencies(top: Node) -> Iterator[Node]:
    for holder in (top, *(target for _, target in top.at("target").entries())):
        for section in _CARGO_SECTIONS:
            yield from (entry for _, entry in holder.at(section).entries())


def _has_cargo_lock(tree: Tree, folder: str) -> bool:
    roots = [folder, *above(folder)]
    with tree.reading(posixpath.join(folder, _CARGO)):
        if stated := tree.document(folder, _CARGO).at("package", "workspace").text():
            roots = [resolve(folder, stated)]
    for root in roots:
        with tree.reading(posixpath.join(root, _CARGO)):
            workspace = tree.document(root, _CARGO).at("workspace")
            members = workspace.at("members").texts()
            is_excluded = any(
                is_within(folder, resolve(root, one)) for one in workspace.at("exclude").texts()
            )
            is_named = folder in (root, *(resolve(root, member) for member in members))
            is_member = is_named or (matches(folder, root, members) and not is_excluded)
            if is_member and tree.present(root, ["Cargo.lock"]):
                return True
    return False
