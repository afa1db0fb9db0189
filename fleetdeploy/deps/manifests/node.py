"""What each package.json declares, with its workspace's catalogs and overrides, against its lock."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from fleetdeploy.deps.manifests.checker import (
    Checker,
    Dependency,
    above,
    by_name,
    is_within,
    matches,
    resolve,
)
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.ranges import npm_range
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import bun, plain_yaml
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, parse_json, table
from fleetdeploy.frozen import frozen
from fleetdeploy.model.package import THE_PROJECT, Package
from fleetdeploy.regex import regex

_NAME = r"(?:@[^/@:\s]+/)?[^/@:\s]+"
_ALIAS = regex(rf"npm:({_NAME})(?:@(.*))?")
_LOCAL = regex(r"(?:workspace|file|link|portal|exec):|\.|/|~/")
_GIT = regex(r"git[+:@]|(?:github|gitlab|bitbucket|gist|ssh):|[\w.-]+/[\w.-]+(?:#|$)|.*\.git(?:#|$)")
_OVERRIDDEN = regex(r"(?:^|[/>])((?:@[\w.-]+/)?[\w.-]+)(?:@[^/]*)?$")
SECTIONS = {"dependencies": None, "optionalDependencies": None, "devDependencies": "dev"}

PACKAGE_JSON, PNPM_WORKSPACE, YARN_SETTINGS = "package.json", "pnpm-workspace.yaml", ".yarnrc.yml"
MANAGERS = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}


@frozen
class Declaration:
    """A name and its specifier as written, which may hold a credential."""

    name: str
    specifier: str
    path: str
    line: int
    group: str | None = None
    is_everywhere: bool = True  # an override may hold only under one parent, or for some versions

    def dependency(self) -> Dependency:
        name, specifier = self.name, self.specifier.strip()
        if specifier.startswith("npm:") and npm_range(specifier[4:]):
            specifier = specifier[4:]
        elif alias := _ALIAS.fullmatch(specifier):
            name, specifier = alias[1], alias[2] or ""
        dependency = Dependency(name, self.path, self.line, npm_range(specifier), group=self.group)
        if _LOCAL.match(specifier):
            return replace(dependency, origin="path")
        if _GIT.match(specifier):
            commit = re.search(r"#(?:commit=)?([0-9a-f]{7,40})$", specifier)
            return replace(dependency, origin="git", commit=commit[1] if commit else None)
        return replace(dependency, origin="url") if "://" in specifier else dependency


def declarations(path: str, top: Node) -> Iterator[Declaration]:
    for section, group in SECTIONS.items():
        for name, specifier in top.at(section).entries():
            if name.startswith("//"):  # JSON's stand-in for a comment
                continue
            if not re.fullmatch(_NAME, name):
                raise FormatError("not a valid package name", specifier.line)
            yield Declaration(name, specifier.text(), path, specifier.line, group)


def overrides(path: str, table: Node, *, is_nested: bool = False) -> Iterator[Declaration]:
    for selector, value in table.entries():
        if value.is_table:
            yield from overrides(path, value, is_nested=True)
            value = value.at(".")
        target = _OVERRIDDEN.search(selector)
        # `$name` stands for the project's own range, which is checked anyway.
        if target and isinstance(value.value, str) and not value.value.startswith("$"):
            is_everywhere = not is_nested and selector.removeprefix("**/") == target[1]
            yield Declaration(target[1], value.value, path, value.line, is_everywhere=is_everywhere)


def _locks_in(checker: Checker, folder: str) -> list[str]:
    """One for each package manager: the one that it prefers."""
    preferred: dict[str, str] = {}
    for path in checker.present(folder, MANAGERS):
        preferred.setdefault(_manager_of(path), path)
    return list(preferred.values())


def _manager_of(lock_path: str) -> str:
    return MANAGERS[posixpath.basename(lock_path)]


def _workspace_root(checker: Checker, folder: str) -> str:
    """The folder itself, unless it is a member of a workspace. Yarn's workspaces nest."""
    for root in above(folder):
        if matches(folder, root, _member_globs(checker, root)):
            if _locks_in(checker, root):
                return root
            folder = root
    return folder


def _member_globs(checker: Checker, root: str) -> list[str]:
    globs: list[str] = []
    if checker.present(root, [PNPM_WORKSPACE]):
        with checker.reading(posixpath.join(root, PNPM_WORKSPACE)):
            # To pnpm an exclusion holds wherever it stands.
            listed = checker.document(root, PNPM_WORKSPACE).at("packages").texts()
            globs = sorted(listed, key=lambda glob: glob[:1] == "!")
    if not globs and [_manager_of(path) for path in _locks_in(checker, root)] != ["pnpm"]:
        with checker.reading(posixpath.join(root, PACKAGE_JSON)):
            workspaces = checker.document(root, PACKAGE_JSON).at("workspaces")
            globs = (workspaces.at("packages") if workspaces.is_table else workspaces).texts()
    return globs


def _from_catalog(checker: Checker, root: str, declaration: Declaration) -> Declaration | None:
    """Follows a `catalog:` specifier to where the range is written. None if there is no such entry."""
    if not declaration.specifier.startswith("catalog:"):
        return declaration
    catalog = declaration.specifier.removeprefix("catalog:").strip() or "default"
    for file_name in (PNPM_WORKSPACE, YARN_SETTINGS, PACKAGE_JSON):
        path, top = posixpath.join(root, file_name), checker.document(root, file_name)
        with checker.reading(path):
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


def _overrides_of(checker: Checker, root: str, manager: str) -> list[Declaration]:
    overriding, resolving = (PACKAGE_JSON, "overrides"), (PACKAGE_JSON, "resolutions")
    tables = {
        "npm": [overriding],
        "yarn": [resolving],
        "bun": [overriding, resolving],
        "pnpm": [(PNPM_WORKSPACE, "overrides"), (PACKAGE_JSON, "pnpm.overrides"), resolving],
    }
    found: list[Declaration] = []
    for file_name, keys in tables[manager]:
        path = posixpath.join(root, file_name)
        with checker.reading(path):
            written = overrides(path, checker.document(root, file_name).at(*keys.split(".")))
            found += [_from_catalog(checker, root, override) or override for override in written]
    return found


@frozen
class _Project:
    folder: str
    root: str
    name: str
    version: str
    declared: list[Declaration]


def check_node(checker: Checker) -> None:
    for path in checker.named(PNPM_WORKSPACE):  # damage counts even where no member leads to it
        checker.document(path)
    projects = {project.folder: project for project in _projects(checker)}
    served: dict[str, dict[str, list[Declaration]]] = {}
    for project in projects.values():
        for lock_path in _locks_in(checker, project.folder) or _locks_in(checker, project.root):
            served.setdefault(lock_path, {})[project.folder] = project.declared
    locked = {folder for folders in served.values() for folder in folders}
    for lock_path, folders in served.items():
        _add_local_packages(lock_path, folders, projects, locked)
        _check_lock(checker, lock_path, folders, projects)
    locked.update(folder for folders in served.values() for folder in folders)
    for project in projects.values():
        if project.declared and project.folder not in locked:
            path = posixpath.join(project.folder, PACKAGE_JSON)
            line = min((one.line for one in project.declared if one.path == path), default=1)
            checker.no_lock(path, line, f"{_likely_manager(checker, project.root)} install")
            wanted = (one.dependency() for one in project.declared)
            others = (one for one in wanted if not _is_sibling(one, project.root, projects))
            checker.warn_if_unbounded(others, "use a range such as `^VERSION`")


def _projects(checker: Checker) -> Iterator[_Project]:
    for path in checker.named(PACKAGE_JSON):
        folder = posixpath.dirname(path)
        top, root = checker.document(folder, PACKAGE_JSON), _workspace_root(checker, folder)
        with checker.reading(path):
            declared: list[Declaration] = []
            for written in declarations(path, top):
                if declaration := _from_catalog(checker, root, written):
                    declared.append(declaration)
                else:
                    message = f"`{written.name}` is not in the catalog that it names; add it there"
                    checker.report(path, written.line, "stale-lock", message)
            yield _Project(folder, root, str(top.at("name").value), str(top.at("version").value), declared)


def _likely_manager(checker: Checker, root: str) -> str:
    """The one that the project names or is set up for, or else that of the nearest project above it."""
    signs = MANAGERS | {PNPM_WORKSPACE: "pnpm", YARN_SETTINGS: "yarn"}
    for folder in (root, *above(root)):
        stated = checker.document(folder, PACKAGE_JSON).at("packageManager").value
        if named := re.match(r"npm|pnpm|yarn|bun", str(stated)):
            return named[0]
        for path in checker.present(folder, signs):
            return signs[posixpath.basename(path)]
    return "npm"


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
            if _manager_of(lock_path) != "npm" or is_within(target, posixpath.dirname(lock_path)):
                folders[target] = [one for one in projects[target].declared if one.group is None]
                pending.append(target)


def _check_lock(
    checker: Checker, lock_path: str, folders: dict[str, list[Declaration]], projects: dict[str, _Project]
) -> None:
    if lock_path.endswith(".lockb"):
        mend = "run `bun install --save-text-lockfile`, and delete this file"
        checker.report(lock_path, 1, "unreadable", f"bun's binary lock can't be checked; {mend}")
        return
    if not (lock := checker.lock(lock_path)):
        return
    root, manager = posixpath.dirname(lock_path), _manager_of(lock_path)
    # pnpm's links have no version, so they would meet any range.
    listed = [one for one in lock.packages if manager != "pnpm" or one.version or one.origin != "path"]
    locked, mend = by_name(listed), f"run `{manager} install`"
    overrides = _overrides_of(checker, projects[root].root if root in projects else root, manager)
    _check_requested(checker, lock_path, folders, {override.name for override in overrides})
    for folder, declared in folders.items():
        project = posixpath.relpath(f"/{folder}", f"/{root}")
        for declaration in declared:
            # A name may stand in two sections, and the package managers differ on which one wins.
            choices = [one for one in (*declared, *overrides) if one.name == declaration.name]
            if not any(
                choice.specifier == "-"
                or _is_sibling(choice.dependency(), root, projects)
                or _is_met(choice, locked, project)
                for choice in choices
            ):
                candidates = _candidates(declaration, locked, project)
                checker.stale(declaration.dependency(), candidates, lock_path, mend)
    for override in overrides:
        dependency = override.dependency()
        is_first = override is next(one for one in overrides if one.name == override.name)
        is_plain = dependency.versions and dependency.name == override.name
        if override.is_everywhere and is_first and is_plain and override.name in locked:
            checker.stale(dependency, locked[override.name], lock_path, mend)


def _is_met(declaration: Declaration, locked: dict[str, list[Package]], project: str) -> bool:
    dependency = declaration.dependency()
    # Some locks don't list a link, and `jsr:` packages are locked under another name.
    if dependency.origin == "path" or declaration.specifier.startswith("jsr:"):
        return True
    return any(map(dependency.is_met_by, _candidates(declaration, locked, project)))


def _candidates(declaration: Declaration, locked: dict[str, list[Package]], project: str) -> list[Package]:
    dependency = declaration.dependency()
    named = locked.get(dependency.name, [])
    if dependency.origin != "registry":  # locked under its own name, which may be another
        tail = declaration.specifier.partition("#")[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        others = (one for packages in locked.values() for one in packages if one.origin != "registry")
        return named + [one for one in others if f"/{tail}" in (one.source or "")]
    # A copy that only some other package needs doesn't serve the project.
    own = [package for package in named if project in package.projects]
    return own or [package for package in named if project == THE_PROJECT and package.direct] or named


def _check_requested(
    checker: Checker, lock_path: str, folders: dict[str, list[Declaration]], overridden: Collection[str]
) -> None:
    """Compares each package.json with what its lock says that it asked for."""
    root, manager = posixpath.dirname(lock_path), _manager_of(lock_path)
    with checker.reading(lock_path):
        text = checker.text(lock_path)
        if manager == "yarn" and "\n__metadata:" not in f"\n{text}":
            _check_yarn_classic(checker, lock_path, folders.get(root), overridden)
            return
        for relative, requested in _requested_by_folder(manager, text).items():
            folder = resolve(root, relative)
            if folder in folders and checker.document(folder, PACKAGE_JSON).exists:
                compared = [one for one in folders[folder] if one.name not in overridden]
                _check_project_requested(checker, lock_path, folder, compared, requested)


def _requested_by_folder(manager: str, text: str) -> dict[str, Table]:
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


def _check_project_requested(
    checker: Checker, lock_path: str, folder: str, declared: Sequence[Declaration], requested: Table
) -> None:
    manager = _manager_of(lock_path)
    mend, path = f"run `{manager} install`", posixpath.join(folder, PACKAGE_JSON)
    locked = {
        name: str(wanted.get("specifier", "") if isinstance(wanted, dict) else wanted)
        for section in SECTIONS
        for name, wanted in mapping(requested, section).items()
    }
    for name in locked.keys() - _names(checker, folder):
        if not locked[name].startswith("runtime:"):  # pnpm's entry for `devEngines`
            checker.left_over(path, name, lock_path, mend)
    for_development = mapping(requested, "devDependencies").keys() - mapping(requested, "dependencies").keys()
    for_development -= {one.name for one in declared if one.group}
    lock = checker.lock(lock_path)
    present = {package.name for package in lock.packages} if lock else set()
    for one in declared:
        origin, recorded, what = one.dependency().origin, locked.get(one.name, ""), None
        if origin == "path":
            continue
        if one.name in for_development:
            what = f"is in {lock_path} for development only"
        elif one.name not in locked and one.name in present and manager in ("pnpm", "yarn"):
            what = f"is in {lock_path} only for another package"  # these two link only what is recorded
        elif origin == "git" and "#" in recorded and _revision(one.specifier) != _revision(recorded):
            what = f"is in {lock_path} at another branch, tag or commit"
        if what:
            checker.report(one.path, one.line, "stale-lock", f"`{one.name}` {what}; {mend}")


def _check_yarn_classic(
    checker: Checker, lock_path: str, declared: Sequence[Declaration] | None, overridden: Collection[str]
) -> None:
    """Yarn 1 omits the project, so what no package needs, it or a member of its workspace asked for."""
    root, lock = posixpath.dirname(lock_path), checker.lock(lock_path)
    top = checker.document(root, PACKAGE_JSON)
    if lock and declared is not None and top.exists and not top.at("workspaces").exists:
        roots = {one.name for one in lock.packages if one.direct and one.origin == "registry"}
        asked = {*(one.dependency().name for one in declared), *overridden, *_names(checker, root)}
        for name in roots - asked:
            checker.left_over(posixpath.join(root, PACKAGE_JSON), name, lock_path, "run `yarn install`")


def _names(checker: Checker, folder: str) -> set[str]:
    top = checker.document(folder, PACKAGE_JSON)
    sections = (top.at(section) for section in (*SECTIONS, "peerDependencies"))
    return {name for section in sections if section.is_table for name, _ in section.entries()}


def _revision(specifier: str) -> str:
    return specifier.partition("#")[2].rpartition("=")[2]
