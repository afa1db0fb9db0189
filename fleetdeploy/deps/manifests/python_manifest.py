"""What a pyproject.toml or a Pipfile declares, and the workspaces, sources and overrides that change it."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.checker import Checker, Dependency, Range, above, matches
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.ranges import PythonRange, pep440_range, poetry_range
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.pipfile import MARKER_KEYS
from fleetdeploy.regex import regex

_COMMIT = regex(r"[0-9a-f]{40}")
_EGG = regex(r"[#&]egg=([\w.-]+)")
_PIPFILE_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile")

PYPROJECT = "pyproject.toml"

_SYSTEMS = (("linux", "Linux", "posix"), ("darwin", "Darwin", "posix"), ("win32", "Windows", "nt"))
_MACHINES = ("x86_64", "aarch64", "arm64", "AMD64")
_IMPLEMENTATIONS = ("CPython", "PyPy")
_PYTHONS = tuple(f"3.{minor}.{patch}" for minor in range(6, 21) for patch in (0, 99))


def pyproject_dependencies(path: str, top: Node) -> Iterator[Dependency]:
    yield from listed(path, top.at("project", "dependencies"))
    yield from listed(path, top.at("tool", "uv", "dev-dependencies"), "dev")
    for groups in (
        top.at("project", "optional-dependencies"),
        top.at("dependency-groups"),
        top.at("tool", "pdm", "dev-dependencies"),
    ):
        for group, requirements in groups.entries():
            yield from listed(path, requirements, canonicalize_name(group))
    yield from _poetry_dependencies(path, top)


def pipfile_categories(top: Node) -> list[tuple[str, Node]]:
    return [(name, table) for name, table in top.entries() if name not in _PIPFILE_SETTINGS]


def pipfile_dependencies(path: str, top: Node) -> Iterator[Dependency]:
    for category, table in pipfile_categories(top):
        yield from _tabled(path, table, None if category == "packages" else category, pep440_range)


def listed(path: str, requirements: Node, group: str | None = None) -> Iterator[Dependency]:
    for item in requirements.items():
        if item.is_table:  # `include-group`: that group is checked where it is defined
            continue
        written = item.text().strip()
        if written.startswith("-e "):  # PDM's editables, which need no name
            written = written[3:].strip()
            if egg := _EGG.search(written):
                written = f"{egg[1]} @ {written.rpartition(' @ ')[2]}"
            elif " @ " not in written:
                continue
        try:
            yield _specified(Requirement(written), Dependency("", path, item.line, group=group))
        except (ValueError, SyntaxError, RecursionError):
            raise FormatError("not a valid requirement", item.line) from None


def _with_source(dependency: Dependency, source: Node) -> Dependency:
    """Applies a table that may name a repository, a URL or a path in place of an index."""
    if source.at("git").exists:
        revision = source.at("rev").text() or source.at("ref").text()
        commit = revision if _COMMIT.fullmatch(revision) else None
        return replace(dependency, versions=None, origin="git", commit=commit)
    if any(source.at(key).exists for key in ("path", "file", "workspace")):
        return replace(dependency, versions=None, origin="path")
    if any(source.at(key).exists for key in ("url", "hg", "svn", "bzr")):
        return replace(dependency, versions=None, origin="url")
    return dependency


def range_at(node: Node, parse: Callable[[str], PythonRange]) -> PythonRange:
    try:
        return parse(node.text())
    except ValueError:
        raise FormatError("not a valid version range", node.line) from None


def _specified(requirement: Requirement, place: Dependency) -> Dependency:
    marker = str(requirement.marker) if requirement.marker else None
    extras = frozenset(map(canonicalize_name, requirement.extras))
    dependency = replace(place, name=canonicalize_name(requirement.name), marker=marker, extras=extras)
    if not requirement.url:
        return replace(dependency, versions=pep440_range(str(requirement.specifier)))
    if requirement.url.startswith("git+"):
        commit = re.search(rf"@({_COMMIT.pattern})(?:#|$)", requirement.url)
        return replace(dependency, origin="git", commit=commit[1] if commit else None)
    return replace(dependency, origin="url" if requirement.url.startswith("http") else "path")


def _poetry_dependencies(path: str, top: Node) -> Iterator[Dependency]:
    poetry = top.at("tool", "poetry")
    # Beside `project.dependencies`, Poetry's table only adds detail to what is declared there.
    declared = {dependency.name for dependency in listed(path, top.at("project", "dependencies"))}
    for dependency in _tabled(path, poetry.at("dependencies"), None, poetry_range):
        is_vague = dependency.versions is not None and dependency.versions.text == "*"
        if not declared or (dependency.name in declared and not is_vague):
            yield dependency
    yield from _tabled(path, poetry.at("dev-dependencies"), "dev", poetry_range)
    for group, table in poetry.at("group").entries():
        yield from _tabled(path, table.at("dependencies"), canonicalize_name(group), poetry_range)


def _tabled(
    path: str, table: Node, group: str | None, parse: Callable[[str], PythonRange]
) -> Iterator[Dependency]:
    for written, entry in table.entries():
        try:
            name = canonicalize_name(written.partition("[")[0], validate=True)
        except ValueError:
            raise FormatError("not a valid package name", entry.line) from None
        if name == "python":
            continue
        for choice in entry.items() if isinstance(entry.value, list) else [entry]:
            versions = range_at(choice.at("version") if choice.is_table else choice, parse)
            dependency = Dependency(name, path, choice.line, versions, group=group)
            yield _detailed(dependency, choice) if choice.is_table else dependency


def _detailed(dependency: Dependency, details: Node) -> Dependency:
    conditions = [details.at("markers").text()]
    if platform := details.at("platform").text():
        conditions.append(f"sys_platform == {platform!r}")
    conditions += [f"{key} {value.text()}" for key, value in details.entries() if key.startswith(MARKER_KEYS)]
    marker = " and ".join(f"({condition})" for condition in conditions if condition)
    try:
        marker = marker and str(Marker(marker))
    except (ValueError, SyntaxError, RecursionError):
        raise FormatError("not a valid marker", details.line) from None
    return replace(
        _with_source(dependency, details),
        marker=marker or None,
        extras=frozenset(map(canonicalize_name, details.at("extras").texts())),
        pythons=range_at(details.at("python"), poetry_range) if details.at("python").exists else None,
        group=dependency.group or ("(optional)" if details.at("optional").value else None),
    )


def workspace_root(checker: Checker, folder: str) -> str:
    """The folder itself, unless it is a member of a workspace."""
    for root in above(folder):
        with checker.reading(posixpath.join(root, PYPROJECT)):
            for tool in ("uv", "pdm"):
                workspace = checker.document(root, PYPROJECT).at("tool", tool, "workspace")
                excluded = [f"!{glob}" for glob in workspace.at("exclude").texts()]
                if matches(folder, root, [*workspace.at("members").texts(), *excluded]):
                    return root
    return folder


def with_uv_source(checker: Checker, dependency: Dependency, *folders: str) -> Dependency:
    for folder in folders:
        for name, source in checker.document(folder, PYPROJECT).at("tool", "uv", "sources").entries():
            if canonicalize_name(name) != dependency.name:
                continue
            if source.is_table and not any(source.at(key).exists for key in ("marker", "extra", "group")):
                return _with_source(dependency, source)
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


def can_apply(dependency: Dependency, pythons: Range, environments: Sequence[str]) -> bool:
    """Lock tools leave out a dependency whose condition can never hold.

    This tries the common platforms, within the project's Python versions and any of `environments`.
    """
    if not (dependency.marker or dependency.pythons):
        return True
    versions = [
        version
        for version in (*_PYTHONS, *re.findall(r"\d+\.\d+\.\d+", pythons.text))
        if pythons.allows(version) and (not dependency.pythons or dependency.pythons.allows(version))
    ]
    if not dependency.marker:
        return bool(versions)
    try:
        marker, limits = Marker(dependency.marker), [Marker(limit) for limit in environments]
        platforms = product(versions, _SYSTEMS, _MACHINES, _IMPLEMENTATIONS)
        for version, system, machine, implementation in platforms:
            platform = {
                **dict(zip(("sys_platform", "platform_system", "os_name"), system, strict=True)),
                "platform_machine": machine,
                "platform_python_implementation": implementation,
                "implementation_name": implementation.lower(),
                "python_full_version": version,
                "python_version": version.rpartition(".")[0],
                "extra": dependency.group or "",
            }
            if marker.evaluate(platform) and (not limits or any(one.evaluate(platform) for one in limits)):
                return True
    except (ValueError, KeyError, SyntaxError, RecursionError):
        return True  # a condition that can't be judged is no excuse
    return False
