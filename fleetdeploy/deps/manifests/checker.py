"""What the checks of all ecosystems share: a dependency, the `Checker`, and folders in the tree."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeVar

from fleetdeploy.deps.manifests.document import Node, parse
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock
from fleetdeploy.formats.locks.shape import lock_text
from fleetdeploy.frozen import frozen
from fleetdeploy.model.finding import Finding, Severity
from fleetdeploy.model.package import Lockfile, Origin, Package
from fleetdeploy.regex import regex
from fleetdeploy.text import joined, printable

_Parsed = TypeVar("_Parsed")
_BRACES = regex(r"\{([^{}]*)\}")
_MOST_EXPANSIONS = 1000
OTHER_RANGE = "has another range than"  # of a lock that is stale, though its version fits


class Range(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def is_bounded(self) -> bool: ...

    def allows(self, version: str) -> bool: ...


@frozen
class Dependency:
    name: str
    path: str
    line: int
    versions: Range | None = None  # None where a tag or a location stands for them
    origin: Origin = "registry"
    commit: str | None = None  # perhaps abbreviated
    group: str | None = None  # the extra or group; None for what every install needs
    marker: str | None = None
    pythons: Range | None = None  # Poetry's other way to write a marker
    extras: frozenset[str] = frozenset()

    def is_met_by(self, package: Package) -> bool:
        if self.origin == "git" and package.origin == "registry":
            return False
        if self.commit and package.commit:
            return package.commit.startswith(self.commit) or self.commit.startswith(package.commit)
        return not (self.versions and package.version) or self.versions.allows(package.version)

    def shortfall(self, locked: Sequence[Package], lock_path: str) -> str | None:
        """What is wrong, given the lock's packages of this name. It never repeats a location."""
        if any(map(self.is_met_by, locked)):
            return None
        if not locked:
            return f"`{self.name}` is not in {lock_path}"
        if self.origin == "git":
            wanted = f"commit {self.commit[:12]}" if self.commit else "a git repository"
            return f"`{self.name}` must come from {wanted}, but {lock_path} has it from elsewhere"
        versions = joined(sorted({package.version for package in locked if package.version}))
        wanted = self.versions.text if self.versions else "*"
        return f"`{self.name}` must be {wanted}, but {lock_path} has {versions}"


class Checker:
    """Parses each file once, and gathers the findings."""

    def __init__(self, tree: FileTree) -> None:
        self.paths = frozenset(tree.paths)
        self.findings: set[Finding] = set()
        self._tree = tree
        self._unread: dict[str, str] = {}
        self._unread_reported: set[str] = set()
        self._documents: dict[str, Node] = {}
        self._locks: dict[str, Lockfile | None] = {}
        self._parsed: dict[object, Any] = {}

    def named(self, *file_names: str) -> list[str]:
        return sorted(path for path in self.paths if posixpath.basename(path) in file_names)

    def present(self, folder: str, file_names: Iterable[str]) -> list[str]:
        return [path for name in file_names if (path := posixpath.join(folder, name)) in self.paths]

    def _read(self, path: str) -> bytes | None:
        try:
            return self._tree.read(path)
        except FormatError:
            return None

    def included(self, path: str) -> bytes | None:
        """A file that another names, which may be any text at all."""
        return self._read(path) if path.isprintable() and "://" not in path else None

    def content(self, path: str) -> bytes:
        data = self._read(path)
        if data is None:
            raise FormatError("can't be read")
        return data

    def text(self, path: str) -> str:
        return lock_text(self.content(path))

    def once(self, path: str, parse: Callable[[str], _Parsed]) -> _Parsed:
        """For a file that many manifests are held against."""
        if (path, parse) not in self._parsed:
            self._parsed[path, parse] = parse(self.text(path))
        parsed: _Parsed = self._parsed[path, parse]
        return parsed

    def document(self, *parts: str) -> Node:
        """Empty for a file that is missing or, with a finding, unreadable."""
        path = posixpath.join(*parts)
        if path not in self._documents:
            self._documents[path] = Node(None, (), {})
            if path in self.paths:
                with self.reading(path):
                    self._documents[path] = parse(path, self.content(path))
        return self._documents[path]

    def lock(self, path: str) -> Lockfile | None:
        """None, with a finding, unless all of it could be read."""
        if path not in self._locks:
            self._locks[path] = None
            with self.reading(path, "mend it, restore it from git or generate it again"):
                lock = read_lock(path, self.content(path), self.included)
                for missing in lock.unread:
                    self._unread.setdefault(_shown(missing), path)
                if lock.format == "requirements.txt":  # what it only constrains, it doesn't install
                    lock = replace(lock, packages=tuple(one for one in lock.packages if not one.optional))
                self._locks[path] = None if lock.unread else lock
        return self._locks[path]

    @contextmanager
    def reading(self, path: str, mend: str = "mend the file") -> Iterator[None]:
        """Turns a FormatError into a finding, and carries on after the block."""
        try:
            yield
        except FormatError as error:
            self.report(path, error.line or 1, "unreadable", f"{error.what}; {mend}")

    def unread_include(self, path: str, line: int, location: str) -> None:
        shown = _shown(location)
        self._unread_reported.add(shown)
        message = f"includes {shown}, which can't be read; add the file to the repository or correct the path"
        self.report(path, line, "unreadable", message)

    def report_other_unread_includes(self) -> None:
        """Those that only a lock's reader came upon, which doesn't tell their line."""
        for location in self._unread.keys() - self._unread_reported:
            self.unread_include(self._unread[location], 1, location)

    def no_lock(self, path: str, line: int, command: str) -> None:
        message = f"has dependencies but no lock; run `{command}` and commit the lock"
        message += "; if it is no project, leave it out with --exclude" if "/" in path else ""
        self.report(path, line, "no-lock", message)

    def stale(self, dependency: Dependency, locked: Sequence[Package], lock_path: str, mend: str) -> None:
        if shortfall := dependency.shortfall(locked, lock_path):
            self.report(dependency.path, dependency.line, "stale-lock", f"{shortfall}; {mend}")

    def differs(self, dependency: Dependency, what: str, mend: str) -> None:
        self.report(dependency.path, dependency.line, "stale-lock", f"`{dependency.name}` {what}; {mend}")

    def left_over(self, path: str, name: str, lock_path: str, mend: str) -> None:
        self.report(path, 1, "stale-lock", f"`{name}` is no longer asked for, but {lock_path} has it; {mend}")

    def warn_if_unbounded(self, dependencies: Iterable[Dependency], mend: str) -> None:
        """For a manifest with no lock, where any install may take a new major version."""
        for one in dependencies:
            if one.versions and not one.versions.is_bounded:
                message = f"`{one.name}` has no upper bound ({one.versions.text}); {mend}"
                self.report(one.path, one.line, "no-upper-bound", message, "warning")

    def nearest(self, folder: str, file_names: Iterable[str]) -> str | None:
        """The first of these names in the folder, or else in the nearest above it that has one."""
        found = (path for each in (folder, *above(folder)) for path in self.present(each, file_names))
        return next(map(posixpath.basename, found), None)

    def has_error(self, path: str) -> bool:
        return any(finding.path == path and finding.severity == "error" for finding in self.findings)

    def report(self, path: str, line: int, rule: str, message: str, severity: Severity = "error") -> None:
        self.findings.add(Finding(path, line, 1, rule, severity, printable(message)))


def _shown(location: str) -> str:
    return "a URL" if any(mark in location for mark in ":@?") else location


def by_name(packages: Iterable[Package]) -> dict[str, list[Package]]:
    named: dict[str, list[Package]] = {}
    for package in packages:
        named.setdefault(package.name, []).append(package)
    return named


def resolve(folder: str, relative: str) -> str:
    """The top of the tree is the empty string."""
    path = posixpath.normpath(posixpath.join(folder, relative))
    return "" if path == "." else path


def above(folder: str) -> Iterator[str]:
    """The nearest first."""
    while folder.strip("/"):
        folder = posixpath.dirname(folder)
        yield folder


def is_within(folder: str, root: str) -> bool:
    return root == folder or root in above(folder)


def matches(folder: str, root: str, globs: Iterable[str]) -> bool:
    """Whether globs relative to `root` pick the folder. One that starts with `!` takes it out again."""
    picked = False
    for glob in globs:
        if any(_matches(folder, resolve(root, plain)) for plain in _expanded(glob.lstrip("!"))):
            picked = not glob.startswith("!")
    return picked


def _expanded(glob: str) -> Iterator[str]:
    pending = [glob]
    for _ in range(_MOST_EXPANSIONS):
        if not pending:
            return
        glob = pending.pop()
        if braces := _BRACES.search(glob):
            pending += [glob[: braces.start()] + word + glob[braces.end() :] for word in braces[1].split(",")]
        else:
            yield glob


def _matches(folder: str, glob: str) -> bool:
    names = folder.split("/")
    reached = {0}
    for part in glob.split("/"):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached
