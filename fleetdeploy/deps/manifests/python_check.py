"""Checks each Python manifest against as much of it as its lock promises to hold."""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.checker import Checker, Dependency, by_name, resolve
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.python_manifest import (
    PYPROJECT,
    can_apply,
    overridden,
    pipfile_categories,
    pipfile_dependencies,
    pyproject_dependencies,
    range_at,
    with_uv_source,
    workspace_root,
)
from fleetdeploy.deps.manifests.ranges import pep440_range, poetry_range
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import is_lock_name, read_lock
from fleetdeploy.formats.locks.requirements import logical_lines, split_options
from fleetdeploy.formats.locks.shape import Table, mapping, optional, parse_json, parse_toml, tables, texts
from fleetdeploy.frozen import frozen
from fleetdeploy.model.package import Lockfile, Package
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file

# Of setup.py and setup.cfg, which is all that can be told without running a build.
_INSTALL_REQUIRES = regex(
    r"(?m)^[^#\n]*\binstall_requires[\"']?\s*[=:](?![ \t]*(?:\[\s*\]|\(\s*\)|None|\n\S|\n*\Z|\n\n))"
)

_LOCKED_AS = {"packages": "default", "dev-packages": "develop"}

_UNIVERSAL_LOCKS = {"uv.lock": "uv lock", "poetry.lock": "poetry lock", "pdm.lock": "pdm lock"}
_TOOL_LOCKS = (*_UNIVERSAL_LOCKS, "Pipfile.lock")
_PYLOCK = regex(r"pylock(?:\.[^.]+)?\.toml")
_MAIN_WORDS = {"requirements", "pylock", "txt", "toml", "lock", "base", "main", "prod", "production"}
_COMMAND = regex(r"^#\s+((?:pip-compile|uv pip compile|uv export)\b.*)", re.MULTILINE)

_ADD_A_CEILING = "add one, such as `<` the next major version"


@frozen
class LockScope:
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


def check_python(checker: Checker) -> None:
    compiled = [*_check_requirement_files(checker), *sorted(filter(_is_pylock, checker.paths))]
    installers = _installers(checker, compiled)
    for path in checker.named(PYPROJECT):
        with checker.reading(path):
            _check_pyproject(checker, path, compiled, installers)
    for path in checker.named("Pipfile"):
        with checker.reading(path):
            _check_pipfile(checker, path)
    locked = {*installers, *map(_project_folder, compiled)}
    for path in checker.named("setup.py", "setup.cfg", PYPROJECT):
        with checker.reading(path):
            _check_unlisted(checker, path, locked)


def _check_unlisted(checker: Checker, path: str, locked: set[str]) -> None:
    """Dependencies that only a build would list still need a lock."""
    folder, name = posixpath.split(path)
    places = {folder, workspace_root(checker, folder)}
    if folder in locked or any(checker.present(place, _TOOL_LOCKS) for place in places):
        return
    top = checker.document(folder, PYPROJECT)
    if checker.has_error(posixpath.join(folder, PYPROJECT)):
        return
    if name == PYPROJECT:
        dynamic = top.at("project", "dynamic")
        if "dependencies" in dynamic.texts() and not checker.present(folder, ("setup.py", "setup.cfg")):
            checker.no_lock(path, dynamic.line, _lock_command(checker, path))
    elif found := _INSTALL_REQUIRES.search(text := checker.text(path)):
        checker.no_lock(path, text.count("\n", 0, found.start()) + 1, f"pip-compile {path}")


def _check_pyproject(
    checker: Checker, path: str, compiled: list[str], installers: dict[str, list[str]]
) -> None:
    folder, top = posixpath.dirname(path), checker.document(path)
    root = workspace_root(checker, folder)
    own_name = canonicalize_name(top.at("project", "name").text())
    declared = [one for one in pyproject_dependencies(path, top) if one.name != own_name]
    universal = checker.present(root, _UNIVERSAL_LOCKS) or checker.present(folder, _UNIVERSAL_LOCKS)
    is_project = declared or top.at("project").exists or top.at("tool", "poetry").exists
    for lock_path in universal if is_project else ():
        _check_requested(checker, path, declared, _universal_scope(checker, lock_path))
    if not declared:
        return
    for lock_path in universal:
        _check_universal(checker, declared, _universal_scope(checker, lock_path))
    beside = [file for file in compiled if _project_folder(file) == folder]
    sourced = [with_uv_source(checker, one, folder, root) for one in declared]
    if universal or _check_compiled(checker, sourced, beside):
        return
    for lock_path in installers.get(folder, ()):
        # Whoever depends on a project by its path locks only what every install of it needs.
        if posixpath.basename(lock_path) in _UNIVERSAL_LOCKS:
            scope = replace(_universal_scope(checker, lock_path), groups=frozenset())
            _check_universal(checker, declared, scope)
        elif lock := checker.lock(lock_path):
            scope = LockScope(lock_path, f"lock {lock_path} again", groups=frozenset())
            _check_locked(checker, declared, scope, lock.packages)
    if folder not in installers:
        checker.no_lock(path, declared[0].line, _lock_command(checker, path))
        checker.warn_if_unbounded(sourced, _ADD_A_CEILING)


def _lock_command(checker: Checker, path: str) -> str:
    """Of the tool that the project is set up for, or else the one that locks a project above it."""
    folder = posixpath.dirname(path)
    top = checker.document(folder, PYPROJECT)
    backend = str(top.at("build-system", "build-backend").value)
    own = [name for name in ("uv", "poetry", "pdm") if top.at("tool", name).exists]
    own += [name for name in ("poetry", "pdm") if backend.startswith(name)]
    if own:
        return f"{own[0]} lock"
    if nearest := checker.nearest(folder, _UNIVERSAL_LOCKS):
        return _UNIVERSAL_LOCKS[nearest]
    is_compiled = top.at("tool", "pip-tools").exists or checker.nearest(folder, ["requirements.in"])
    return f"pip-compile {path}" if is_compiled else "uv lock"


def _installers(checker: Checker, compiled: list[str]) -> dict[str, list[str]]:
    """For each folder, the locks that install the project in it by its path."""
    installers: dict[str, list[str]] = {}
    for path in (*compiled, *checker.named(*_TOOL_LOCKS)):
        lock = checker.lock(path)
        for package in lock.packages if lock else ():
            if package.origin == "path" and package.source:
                relative = re.sub(r"^file:(?:/*\$\{PROJECT_ROOT\}/)?|#.*", "", package.source)
                installers.setdefault(resolve(_project_folder(path), relative), []).append(path)
    return installers


def _check_universal(checker: Checker, declared: Sequence[Dependency], scope: LockScope) -> None:
    if not (lock := checker.lock(scope.path)):
        return
    root, lock_name = posixpath.split(scope.path)
    folder = posixpath.dirname(declared[0].path)
    top = checker.document(root, PYPROJECT)
    root_name = top.at("project", "name").text() or top.at("tool", "poetry", "name").text()
    dependencies = [one for one in declared if one.name != canonicalize_name(root_name)]
    if lock_name == "uv.lock":
        dependencies = [with_uv_source(checker, one, folder, root) for one in dependencies]
    dependencies = overridden(dependencies, posixpath.join(root, PYPROJECT), top, lock_name)
    if not scope.every_platform:
        _check_locked(checker, dependencies, scope, lock.packages)
        return
    by_poetry = top.at("tool", "poetry", "dependencies", "python")
    pythons = range_at(by_poetry if by_poetry.exists else top.at("project", "requires-python"), poetry_range)
    limits = top.at("tool", "uv", "environments")
    environments = [limits.text()] if isinstance(limits.value, str) else limits.texts()
    locked = by_name(lock.packages)
    for dependency in filter(scope.covers, dependencies):
        candidates = locked.get(dependency.name, [])
        if dependency.shortfall(candidates, scope.path) and can_apply(dependency, pythons, environments):
            checker.stale(dependency, candidates, scope.path, scope.mend)


def _check_compiled(checker: Checker, declared: Sequence[Dependency], files: Sequence[str]) -> bool:
    """False if none of the files is a lock of this project."""
    optional_groups = checker.document(declared[0].path).at("project", "optional-dependencies")
    extras: set[str] = {canonicalize_name(name) for name, _ in optional_groups.entries()}
    groups = {one.group for one in declared if one.group} - extras
    scopes = [_compiled_scope(checker, file, extras, groups) for file in files]
    locks = {file: lock.packages for file in files if (lock := checker.lock(file))}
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
        _check_locked(checker, declared, scope, [*locks[scope.path], *inherited])
    return any(scope.main or (scope.groups and not needed) for scope in scopes)


def _check_pipfile(checker: Checker, path: str) -> None:
    top = checker.document(path)
    dependencies = list(pipfile_dependencies(path, top))
    lock_path = f"{path}.lock"
    if lock_path not in checker.paths:
        if dependencies:
            checker.no_lock(path, dependencies[0].line, "pipenv lock")
            checker.warn_if_unbounded(dependencies, _ADD_A_CEILING)
    elif lock := checker.lock(lock_path):
        named = [dependency for dependency in dependencies if dependency.origin != "path"]
        scope = LockScope(lock_path, "run `pipenv lock`")
        _check_locked(checker, named, scope, lock.packages)
        _check_production(checker, named, scope, lock)
        locked = by_name(lock.packages).items()
        extras = {name: {extra for one in copies for extra in one.extras} for name, copies in locked}
        _check_extras(checker, named, scope, extras)
        if not checker.has_error(path):
            _check_hash(checker, path, top, scope)


def _check_hash(checker: Checker, path: str, top: Node, scope: LockScope) -> None:
    """The lock doesn't say what was asked for, so only its hash of the Pipfile shows a removal."""
    with checker.reading(scope.path):
        meta = mapping(parse_json(checker.text(scope.path)), "_meta")
        recorded = str(mapping(meta, "hash").get("sha256"))
        sources, mend = top.at("source").value, scope.mend
        if sources is None:
            # Pipenv then hashes its default, which the lock has, and pip.conf's indexes, which it lacks.
            sources, mend = meta.get("sources"), f"{mend}, and if this stays, add a `[[source]]`"
        # Newer releases normalise the packages' names first.
        hashes = (_hash(top, sources, spelling) for spelling in (str, canonicalize_name))
        if re.fullmatch(r"[0-9a-f]{64}", recorded) and recorded not in hashes:
            checker.report(path, 1, "stale-lock", f"has changed since {scope.path} was made; {mend}")


def _hash(top: Node, sources: object, spelling: Callable[[str], str]) -> str:
    meta = {"sources": sources, "requires": top.at("requires").value or {}}
    content: dict[str, Any] = {"_meta": meta, "default": {}, "develop": {}}
    for category, table in pipfile_categories(top):
        if category not in _LOCKED_AS.values():
            packages = {spelling(name): entry.value for name, entry in table.entries()}
            content[_LOCKED_AS.get(category, category)] = packages
    written = json.dumps(content, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(written.encode()).hexdigest()


def _is_requirements_lock(path: str) -> bool:
    folder, name = posixpath.split(path)
    if not name.endswith((".txt", ".lock")) or "constraints" in name:
        return False
    if posixpath.basename(folder) == "requirements":
        return is_lock_name(f"requirements-{name}") and name.lower() not in ("readme.txt", "license.txt")
    return "requirements" in name and is_lock_name(name)


def _is_pylock(path: str) -> bool:
    return bool(_PYLOCK.fullmatch(posixpath.basename(path)))


def _project_folder(path: str) -> str:
    """Files in `requirements/` belong to the project above."""
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder


def _universal_scope(checker: Checker, path: str) -> LockScope:
    name = posixpath.basename(path)
    scope = LockScope(path, f"run `{_UNIVERSAL_LOCKS[name]}`", every_platform=True)
    if name != "pdm.lock" or not checker.lock(path):
        return scope
    with checker.reading(path):  # PDM locks the groups and platforms that it is asked to
        metadata = checker.document(path).at("metadata")
        groups = frozenset(map(canonicalize_name, metadata.at("groups").texts()))
        is_targeted = any(target.at("platform").exists for target in metadata.at("targets").items())
        has_main = not groups or "default" in groups
        return replace(scope, main=has_main, groups=groups or None, every_platform=not is_targeted)
    return scope


def _compiled_scope(checker: Checker, path: str, extras: set[str], groups: set[str]) -> LockScope:
    """Goes by the command in the file's header, and without one by the words of its name."""
    header = _COMMAND.search(decode_file(checker.included(path) or b"", "replace"))
    command = header[1] if header else ""
    if not command or re.search(r"\.in\b", command):
        words = set(re.split(r"[-_.]", posixpath.basename(path).lower()))
        named = frozenset(group for group in extras | groups if set(group.split("-")) <= words)
        return LockScope(path, f"compile {path} again, or pin it there", words <= _MAIN_WORDS, named)
    chosen = _option_values(command, "extra|group|only-group")
    is_export, is_partial = command.startswith("uv export"), "--only-" in command.replace("--only-binary", "")
    chosen |= extras if "--all-extras" in command else set()
    chosen |= groups if "--all-groups" in command else set()
    drops_dev = "--no-dev" in command or "--no-default-groups" in command
    if "--only-dev" in command or (is_export and not is_partial and not drops_dev):
        chosen |= groups & {"dev"}
    chosen -= _option_values(command, "no-extra|no-group")
    main = not is_partial if is_export else bool(re.search(r"pyproject\.toml(?!:)", command))
    mend = f"run the command at the top of {path} again"
    if "--package" in command:  # made for another member of the workspace, perhaps
        return LockScope(path, mend, False, frozenset())
    return LockScope(path, mend, main or not (is_export or chosen), frozenset(chosen))


def _check_locked(
    checker: Checker, dependencies: Sequence[Dependency], scope: LockScope, packages: Sequence[Package]
) -> None:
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
        checker.stale(dependency, candidates, scope.path, scope.mend)


def _option_values(command: str, options: str) -> set[str]:
    values = re.findall(rf"--(?:{options})[= ](\S+)", command)
    return {canonicalize_name(name.rpartition(":")[2]) for value in values for name in value.split(",")}


def _check_requested(checker: Checker, path: str, declared: Sequence[Dependency], scope: LockScope) -> None:
    """The project's own lock says what was asked for: it must be nothing more, with the same extras."""
    if not (lock := checker.lock(scope.path)):
        return
    top = checker.document(path)
    is_dynamic = any(key.endswith("dependencies") for key in top.at("project", "dynamic").texts())
    is_root = posixpath.dirname(path) == posixpath.dirname(scope.path)
    with checker.reading(scope.path):
        entries = tables(parse_toml(checker.text(scope.path)), "package")
        if lock.format == "uv.lock":
            if not is_dynamic and (requested := _uv_requested(entries, path, scope.path)) is not None:
                _check_uv(checker, path, declared, scope, requested)
            return
        if lock.format == "poetry.lock":
            _check_poetry_extras(checker, declared, scope, entries)
        else:
            _check_extras(checker, declared, scope, _extras_by_name(entries))
    is_whole = lock.format == "poetry.lock" or not (is_dynamic or top.at("tool", "pdm", "workspace").exists)
    if is_root and is_whole:
        # These omit the project, so what no package needs, it must have asked for.
        roots = {one.name for one in lock.packages if one.direct and one.origin == "registry"}
        for name in roots - {one.name for one in declared}:
            checker.left_over(path, name, scope.path, scope.mend)
        _check_production(checker, declared, scope, lock)


def _check_production(
    checker: Checker, declared: Sequence[Dependency], scope: LockScope, lock: Lockfile
) -> None:
    locked = by_name(lock.packages)
    for one in filter(scope.covers, declared):
        copies = locked.get(one.name, [])
        is_always_needed = one.group is None and not (one.marker or one.pythons)
        if is_always_needed and copies and all(each.dev for each in copies):
            checker.differs(one, f"is in {scope.path} for development only", scope.mend)


def _check_extras(
    checker: Checker, declared: Sequence[Dependency], scope: LockScope, locked: dict[str, set[str]]
) -> None:
    for one in filter(scope.covers, declared):
        if one.name in locked and not one.marker and (lacking := one.extras - locked[one.name]):
            checker.differs(one, f"is in {scope.path} without its extra `{min(lacking)}`", scope.mend)


def _extras_by_name(entries: Sequence[Table]) -> dict[str, set[str]]:
    extras: dict[str, set[str]] = {}
    for entry in entries:
        extras.setdefault(_name(entry), set()).update(map(canonicalize_name, texts(entry, "extras")))
    return extras


def _check_poetry_extras(
    checker: Checker, declared: Sequence[Dependency], scope: LockScope, entries: Sequence[Table]
) -> None:
    """Poetry lists all that each extra would bring, and locks it only if the extra is asked for."""
    written_by = re.match(rb"#.* by Poetry (\d{1,4})\.(\d{1,4})", checker.content(scope.path))
    if not written_by or (int(written_by[1]), int(written_by[2])) < (2, 1):
        return  # that list had no markers yet, and one may explain any absence
    names, met = set(map(_name, entries)), {}
    for entry in entries:
        offered = mapping(entry, "extras")
        unmet = {
            canonicalize_name(extra)
            for extra in offered
            for wanted in texts(offered, extra)
            if ";" not in wanted and canonicalize_name(re.split(r"[^\w.-]", wanted)[0]) not in names
        }
        met[_name(entry)] = {extra for one in declared for extra in one.extras} - unmet
    _check_extras(checker, declared, scope, met)


def _uv_requested(entries: Sequence[Table], path: str, lock_path: str) -> Table | None:
    for entry in entries:
        source = mapping(entry, "source")
        folder = optional(source, "editable", str) or optional(source, "virtual", str)
        if folder and resolve(posixpath.dirname(lock_path), folder) == posixpath.dirname(path):
            return optional(entry, "metadata", dict)
    return None


def _check_uv(
    checker: Checker, path: str, declared: Sequence[Dependency], scope: LockScope, requested: Table
) -> None:
    top = checker.document(path)
    groups = mapping(requested, "requires-dev")
    published = tables(requested, "requires-dist")
    asked = [*published, *(entry for group in groups for entry in tables(groups, group))]
    locked = _extras_by_name(asked)
    locked.pop(canonicalize_name(top.at("project", "name").text()), None)
    for name in locked.keys() - {one.name for one in declared}:
        checker.left_over(path, name, scope.path, scope.mend)
    _check_extras(checker, declared, scope, locked)
    lock = checker.lock(scope.path)
    present = by_name(lock.packages if lock else ())
    for_all = {_name(entry) for entry in published if "extra ==" not in str(entry.get("marker"))}
    for one in declared:
        wanted = {extra for other in declared if other.name == one.name for extra in other.extras}
        if unwanted := locked.get(one.name, set()) - wanted:
            what = f"is in {scope.path} with the extra `{min(unwanted)}`, no longer asked for"
            checker.differs(one, what, scope.mend)
        if one.group is None and not one.marker and one.name in present and one.name not in for_all:
            checker.differs(one, f"is in {scope.path}, but not as a dependency of every install", scope.mend)
        if _has_moved(top.at("tool", "uv", "sources"), one.name, asked):
            checker.differs(one, f"is in {scope.path} at another branch, tag or revision", scope.mend)


def _has_moved(sources: Node, name: str, asked: Sequence[Table]) -> bool:
    wanted = {
        source.at(key).text()
        for written, source in sources.entries()
        if canonicalize_name(written) == name and source.is_table
        for key in ("branch", "tag", "rev")
        if source.at(key).exists
    }
    urls = [url for entry in asked if _name(entry) == name and (url := optional(entry, "git", str))]
    queries = (url.partition("?")[2].partition("#")[0].replace("+", "%2B") for url in urls)
    return bool(urls) and not wanted <= {value for query in queries for _, value in parse_qsl(query)}


def _name(entry: Table) -> str:
    return canonicalize_name(optional(entry, "name", str) or "")


def _check_requirement_files(checker: Checker) -> list[str]:
    """Of pip's files, a `.in` is a manifest and a `.txt` serves as a lock. Returns those that do."""
    paths = sorted(checker.paths)
    inputs = [path for path in paths if _is_input(checker, path)]
    contents = {path: _with_includes(checker, path) for path in inputs}
    locked = {file for path in inputs if _outputs(checker, path) for file in contents[path]}
    for path, files in contents.items():
        _check_input(checker, path, files, is_included=path in locked)
    outputs = {output for path in inputs for output in _outputs(checker, path)}
    locks = sorted(outputs | {path for path in paths if _is_requirements_lock(path)} - {*inputs})
    for path in locks:
        _check_pins(checker, path)
    return locks


def _is_input(checker: Checker, path: str) -> bool:
    if path.endswith(".in"):
        return _is_requirements_lock(f"{path.removesuffix('.in')}.txt")
    return _is_requirements_lock(path) and bool(_outputs(checker, path))


def _outputs(checker: Checker, path: str) -> list[str]:
    stem = path.rpartition(".")[0]
    names = (f"{stem}{ending}" for ending in (".txt", ".lock", ".lock.txt", "-lock.txt"))
    if path.endswith(".lock"):
        return []
    return [name for name in names if name != path and name in checker.paths]


def _check_input(checker: Checker, path: str, files: dict[str, list[Package]], *, is_included: bool) -> None:
    dependencies: list[Dependency] = []
    for file, packages in files.items():
        with checker.reading(file):
            dependencies += [_wanted(file, package) for package in packages if package.origin != "path"]
    outputs = _outputs(checker, path)
    if dependencies and not outputs and not is_included:
        line = dependencies[0].line if dependencies[0].path == path else 1
        checker.no_lock(path, line, _compile_command(checker, path, f"{path.rpartition('.')[0]}.txt"))
        own = (one for one in dependencies if one.path == path or one.path.endswith(".in"))
        checker.warn_if_unbounded(own, _ADD_A_CEILING)
    for output in outputs:
        if lock := checker.lock(output):
            scope = LockScope(output, f"run `{_compile_command(checker, path, output)}`")
            _check_locked(checker, dependencies, scope, lock.packages)


def _compile_command(checker: Checker, path: str, output: str) -> str:
    header = _COMMAND.search(decode_file(checker.included(output) or b"", "replace"))
    is_uvs = header[1].startswith("uv") if header else checker.nearest(posixpath.dirname(path), ["uv.lock"])
    return f"{'uv pip compile' if is_uvs else 'pip-compile'} {path} -o {output}"


def _wanted(path: str, package: Package) -> Dependency:
    line = package.line or 1
    if package.origin != "registry":
        # Compiling puts the real name in the place of one guessed from an address.
        is_named = package.origin == "git" and package.commit
        origin = package.origin if is_named else "url"
        return Dependency(package.name, path, line, None, origin, package.commit, marker=package.marker)
    written = f"=={package.version}" if package.version else package.requirement or ""
    try:
        versions = None if "${" in written else pep440_range(written)
    except ValueError:
        raise FormatError("not a valid version range", line) from None
    return Dependency(package.name, path, line, versions, marker=package.marker)


def _check_pins(checker: Checker, path: str) -> None:
    if not (lock := checker.lock(path)):
        _with_includes(checker, path)  # tells at which line an include fails
        return
    loose = {package.name for package in lock.packages if not _is_pinned(package)}
    for other in checker.present(_project_folder(path), (*_TOOL_LOCKS, "pylock.toml")):
        if real_lock := checker.lock(other):
            loose -= {package.name for package in real_lock.packages}
    for file, packages in _with_includes(checker, path).items() if loose else ():
        for package in packages:
            if package.name in loose and not _is_pinned(package):
                checker.report(file, package.line or 1, "unpinned", _how_to_pin(package))


def _is_pinned(package: Package) -> bool:
    if package.origin == "git":
        return bool(package.commit)
    if package.origin == "url":
        names_a_commit = re.search(r"\b[0-9a-f]{40}\b|#sha\d+=", package.source or "")
        return bool(package.version or package.hashes or package.commit or names_a_commit)
    return package.origin == "path" or package.version is not None


def _how_to_pin(package: Package) -> str:
    if package.origin == "git":
        return f"`{package.name}` names no commit; end its URL in `@` and the full commit hash"
    if package.origin == "url":
        return f"`{package.name}` comes from a URL whose content may change; add `--hash` or name a release"
    return f"`{package.name}` is not pinned; write `{package.name}==VERSION`, or lock it with pip-compile"


def _with_includes(checker: Checker, path: str) -> dict[str, list[Package]]:
    """What each file asks for itself, so that a finding gets the right file and line."""
    files: dict[str, list[Package]] = {}
    pending = [path]
    while pending:
        if (file := pending.pop()) not in files:
            files[file] = []
            with checker.reading(file):
                files[file] = list(read_lock("requirements.txt", checker.content(file), None).packages)
                pending += _required_files(checker, file)
    return files


def _required_files(checker: Checker, path: str) -> Iterator[str]:
    for number, line in logical_lines(checker.text(path)):
        for option, location in split_options(line)[1]:
            if option in ("--requirement", "--constraint"):
                target = resolve(posixpath.dirname(path), location.replace("\\", "/"))
                if "://" in location or checker.included(target) is None:
                    checker.unread_include(path, number, target)
                elif option == "--requirement":
                    yield target
