"""The entry point of `deps check`."""

import posixpath
from collections.abc import Callable, Sequence

from fleetdeploy.deps.manifests.node_check import check_node
from fleetdeploy.deps.manifests.node_workspace import MANAGERS, PACKAGE_JSON, PNPM_WORKSPACE, YARN_SETTINGS
from fleetdeploy.deps.manifests.other_check import check_others
from fleetdeploy.deps.manifests.python_check import check_python
from fleetdeploy.deps.manifests.tree import Tree
from fleetdeploy.formats.locks import is_lock_name
from fleetdeploy.model.finding import Finding

_NAMES = {
    *("pyproject.toml", "Pipfile", "Cargo.toml", "go.mod", "Gemfile", "composer.json", PACKAGE_JSON),
    *("setup.py", "setup.cfg"),
    *("go.sum", "go.work.sum", PNPM_WORKSPACE, YARN_SETTINGS, *MANAGERS),
}


def is_manifest_name(file_name: str) -> bool:
    """Whether `check` needs to know of such a file: a manifest, a lock or a workspace's settings.

    Any `.in` or `.txt` may be one, as `requirements/dev.txt` is. `check` reads only those that are.
    """
    return file_name in _NAMES or is_lock_name(file_name) or file_name.endswith((".in", ".txt"))


def check(paths: Sequence[str], read: Callable[[str], bytes | None]) -> list[Finding]:
    """`read` is also asked for the files that requirements include, which may not be in `paths`."""
    tree = Tree(paths, read)
    check_python(tree)
    check_node(tree)
    check_others(tree)
    for path in paths:  # a damaged lock counts even where no manifest leads to it
        if is_lock_name(posixpath.basename(path)):
            tree.lock(path)
    tree.report_other_unread_includes()
    return sorted(tree.findings)
