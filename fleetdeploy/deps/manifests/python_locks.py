"""Which files lock a Python project, and how much of it each one promises to hold."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.tree import Tree, by_name
from fleetdeploy.formats.locks import is_lock_name
from fleetdeploy.model.package import Package
from fleetdeploy.text import decode_file

UNIVERSAL_LOCKS = {"uv.lock": "uv lock", "poetry.lock": "poetry lock", "pdm.lock": "pdm lock"}
_PYLOCK = re.compile(r"pylock(?:\.[^.]+)?\.toml")
_MAIN_WORDS = {"requirements", "pylock", "txt", "toml", "lock", "base", "main", "prod", "production"}
_COMMAND = re.compile(r"^#\s+((?:pip-compile|uv pip compile|uv export)\b.*)", re.MULTILINE)


@dataclass(frozen=True)
class Scope:
    """What a lock was made for."""

    path: str
    mend: str
    main: bool = True
    groups: frozenset[str] | None = None  # None for all of them
    every_platform: bool = False

    def covers(self, dependency: Dependency) -> bool:
        if dependency.group is None:
            return self.main
        return self.groups is None or dependency.group in self.groups


def is_requirements_lock(path: str) -> bool:
    folder, name = posixpath.split(path)
    if not name.endswith((".txt", ".lock")) or "constraints" in name:
        return False
    if posixpath.basename(folder) == "requirements":
        return is_lock_name(f"requirements-{name}") and name.lower() not in ("readme.txt", "license.txt")
    return "requirements" in name and is_lock_name(name)


def is_pylock(path: str) -> bool:
    return bool(_PYLOCK.fullmatch(posixpath.basename(path)))


def project_folder(path: str) -> str:
    """Files in `requirements/` belong to the project above."""
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder


def universal_scope(tree: Tree, path: str) -> Scope:
    folder, name = posixpath.split(path)
    scope = Scope(path, f"run `{UNIVERSAL_LOCKS[name]}`", every_platform=True)
    if name != "pdm.lock" or not tree.lock(path):
        return scope
    with tree.reading(path):  # PDM locks the groups and platforms that it is asked to
        metadata = tree.document(folder, name).at("metadata")
        groups = frozenset(map(canonicalize_name, metadata.at("groups").texts()))
        is_targeted = any(target.at("platform").exists for target in metadata.at("targets").items())
        return replace(
            scope,
            main=not groups or "default" in groups,
            groups=groups or None,
            every_platform=not is_targeted,
        )
    return scope


def compiled_scope(tree: Tree, path: str, extras: set[str], groups: set[str]) -> Scope:
    """Goes by the command in the file's header, and without one by the words of its name."""
    header = _COMMAND.search(decode_file(tree.included(path) or b"", "replace"))
    command = header[1] if header else ""
    if not command or re.search(r"\.in\b", command):
        name = posixpath.basename(path).lower()
        words = set(re.split(r"[-_.]", name))
        named = {group for group in extras | groups if set(group.split("-")) <= words}
        return Scope(path, f"compile {path} again, or pin it there", words <= _MAIN_WORDS, frozenset(named))
    chosen = _option_values(command, "extra|group|only-group")
    is_export, is_partial = command.startswith("uv export"), "--only-" in command.replace("--only-binary", "")
    chosen |= extras if "--all-extras" in command else set()
    chosen |= groups if "--all-groups" in command else set()
    if "--only-dev" in command or (is_export and not is_partial and not _drops_dev(command)):
        chosen |= groups & {"dev"}
    chosen -= _option_values(command, "no-extra|no-group")
    main = not is_partial if is_export else bool(re.search(r"pyproject\.toml(?!:)", command))
    mend = f"run the command at the top of {path} again"
    if "--package" in command:  # made for another member of the workspace, perhaps
        return Scope(path, mend, False, frozenset())
    return Scope(path, mend, main or not (is_export or chosen), frozenset(chosen))


def hold(tree: Tree, dependencies: Sequence[Dependency], scope: Scope, packages: Sequence[Package]) -> None:
    """Reports what a lock for one platform lacks. A condition may explain that."""
    locked = by_name(packages)
    has_nameless = any(package.origin != "registry" for package in packages)
    for dependency in filter(scope.covers, dependencies):
        candidates = locked.get(dependency.name, [])
        # A requirements file may list a path or a URL without the name of what is there.
        if not candidates and has_nameless and dependency.origin in ("path", "url"):
            continue
        if dependency.marker or dependency.pythons:
            alternatives = [other for other in dependencies if other.name == dependency.name]
            if not candidates or any(not one.shortfall(candidates, "") for one in alternatives):
                continue
        tree.stale(dependency, candidates, scope.path, scope.mend)


def _drops_dev(command: str) -> bool:
    return "--no-dev" in command or "--no-default-groups" in command


def _option_values(command: str, options: str) -> set[str]:
    values = re.findall(rf"--(?:{options})[= ](\S+)", command)
    return {canonicalize_name(name.rpartition(":")[2]) for value in values for name in value.split(",")}
