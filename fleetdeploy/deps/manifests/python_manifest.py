"""The dependencies that a pyproject.toml or a Pipfile declares."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleetdeploy.deps.manifests.dependency import Dependency
from fleetdeploy.deps.manifests.document import Node
from fleetdeploy.deps.manifests.python_range import PythonRange, pep440_range, poetry_range
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.pipfile import MARKER_KEYS

_COMMIT = re.compile(r"[0-9a-f]{40}")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_PIPFILE_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile")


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


def with_source(dependency: Dependency, source: Node) -> Dependency:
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
        with_source(dependency, details),
        marker=marker or None,
        extras=frozenset(map(canonicalize_name, details.at("extras").texts())),
        pythons=range_at(details.at("python"), poetry_range) if details.at("python").exists else None,
        group=dependency.group or ("(optional)" if details.at("optional").value else None),
    )
