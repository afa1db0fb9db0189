"""The settings of uv and PDM that change what a project asks for: workspaces, sources and overrides."""

import posixpath
from dataclasses import replace

from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.folders import above, matches
from fleetdeploy.deps.manifests.python_manifest import (
    listed,
    range_at,
    with_source,
)
from fleetdeploy.deps.manifests.python_range import pep440_range, poetry_range
from fleetdeploy.deps.manifests.tree import Tree

PYPROJECT = "pyproject.toml"


def workspace_root(tree: Tree, folder: str) -> str:
    """The folder itself, unless it is a member of a workspace."""
    for root in above(folder):
        with tree.reading(posixpath.join(root, PYPROJECT)):
            for tool in ("uv", "pdm"):
                workspace = tree.document(root, PYPROJECT).at("tool", tool, "workspace")
                excluded = [f"!{glob}" for glob in workspace.at("exclude").texts()]
                if matches(folder, root, [*workspace.at("members").texts(), *excluded]):
                    return root
    return folder


def with_uv_source(tree: Tree, dependency: Dependency, *folders: str) -> Dependency:
    for folder in folders:
        for name, source in tree.document(folder, PYPROJECT).at("tool", "uv", "sources").entries():
            if canonicalize_name(name) != dependency.name:
                continue
            if source.is_table and not any(source.at(key).exists for key in ("marker", "extra", "group")):
                return with_source(dependency, source)
            # It comes from different places under different conditions.
            choices = [source] if source.is_table else source.items()
            is_indexed = all(choice.at("index").exists for choice in choices)
            return dependency if is_indexed else replace(dependency, versions=None)
    return dependency


def overridden(dependencies: list[Dependency], path: str, top: Node, lock_name: str) -> list[Dependency]:
    """An override takes the place of every requirement on its name."""
    overrides: list[Dependency] = []
    if lock_name == "uv.lock":
        overrides = list(listed(path, top.at("tool", "uv", "override-dependencies")))
        excluded = {one.name for one in listed(path, top.at("tool", "uv", "exclude-dependencies"))}
    elif lock_name == "pdm.lock":
        resolution = top.at("tool", "pdm", "resolution")
        excluded = set(map(canonicalize_name, resolution.at("excludes").texts()))
        for name, node in resolution.at("overrides").entries():
            parse = poetry_range if node.text()[:1].isdigit() else pep440_range
            versions = None if "://" in node.text() else range_at(node, parse)
            overrides.append(Dependency(canonicalize_name(name), path, node.line, versions))
    else:
        return dependencies
    return [
        replace(override, group=wanted.group, marker=override.marker or wanted.marker)
        for wanted in dependencies
        if wanted.name not in excluded
        for override in [one for one in overrides if one.name == wanted.name] or [wanted]
    ]
