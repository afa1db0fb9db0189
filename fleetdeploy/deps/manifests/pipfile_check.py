"""Holds a Pipfile against its Pipfile.lock."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable
from typing import Any

from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.python_locks import Scope, hold
from fleetdeploy.deps.manifests.python_manifest import pipfile_categories, pipfile_dependencies
from fleetdeploy.deps.manifests.python_record import hold_extras, hold_production
from fleetdeploy.deps.manifests.requirement_files import ADD_A_CEILING
from fleetdeploy.deps.manifests.tree import Tree, by_name
from fleetdeploy.formats.locks.shape import lock_text, mapping, parse_json

_LOCKED_AS = {"packages": "default", "dev-packages": "develop"}


def check_pipfile(tree: Tree, path: str) -> None:
    top = tree.document(*posixpath.split(path))
    dependencies = list(pipfile_dependencies(path, top))
    for dependency in dependencies:
        tree.warn_if_unbounded(dependency, ADD_A_CEILING)
    lock_path = f"{path}.lock"
    if lock_path not in tree.paths:
        if dependencies:
            tree.no_lock(path, dependencies[0].line, "pipenv lock")
    elif lock := tree.lock(lock_path):
        named = [dependency for dependency in dependencies if dependency.origin != "path"]
        scope = Scope(lock_path, "run `pipenv lock`")
        hold(tree, named, scope, lock.packages)
        hold_production(tree, named, scope, lock)
        locked = by_name(lock.packages).items()
        extras = {name: {extra for one in copies for extra in one.extras} for name, copies in locked}
        hold_extras(tree, named, scope, extras)
        if not tree.has_error(path):
            _hold_hash(tree, path, top, scope)


def _hold_hash(tree: Tree, path: str, top: Node, scope: Scope) -> None:
    """The lock doesn't say what was asked for, so only its hash of the Pipfile shows a removal."""
    with tree.reading(scope.path):
        meta = mapping(parse_json(lock_text(tree.content(scope.path))), "_meta")
        recorded = str(mapping(meta, "hash").get("sha256"))
        sources, mend = top.at("source").value, scope.mend
        if sources is None:
            # Pipenv then hashes its default, which the lock has, and pip.conf's indexes, which it lacks.
            sources, mend = meta.get("sources"), f"{mend}, and if this stays, add a `[[source]]`"
        # Newer releases normalise the packages' names first.
        hashes = (_hash(top, sources, spelling) for spelling in (str, canonicalize_name))
        if re.fullmatch(r"[0-9a-f]{64}", recorded) and recorded not in hashes:
            tree.report(path, 1, "stale-lock", f"has changed since {scope.path} was made; {mend}")


def _hash(top: Node, sources: object, spelling: Callable[[str], str]) -> str:
    content: dict[str, Any] = {
        "_meta": {"sources": sources, "requires": top.at("requires").value or {}},
        "default": {},
        "develop": {},
    }
    for category, table in pipfile_categories(top):
        if category not in _LOCKED_AS.values():
            packages = {spelling(name): entry.value for name, entry in table.entries()}
            content[_LOCKED_AS.get(category, category)] = packages
    written = json.dumps(content, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(written.encode()).hexdigest()
