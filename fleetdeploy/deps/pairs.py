"""What `deps diff` compares beyond a snapshot: tools, a manifest's own pins, and an image's new name."""

import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from fleetdeploy.deps.trees import FileTree
from fleetdeploy.errors import FormatError
from fleetdeploy.formats import tags
from fleetdeploy.formats.locks import read_lock, shape
from fleetdeploy.kinds.change import Change
from fleetdeploy.model.package import THE_ARCHIVE, THE_PROJECT, Lockfile, Package
from fleetdeploy.regex import regex

_TOOLS = {
    "go.mod": {"go": r"^\s*go[ \t]+(\d[\w.]*)", "toolchain": r"^\s*toolchain[ \t]+go(\d[\w.]*)"},
    "Gemfile.lock": {
        "ruby": r"^RUBY VERSION\s+ruby (\d+(?:\.\w+)*?)(?:p-?\d+)?(?![\w.])",
        "bundler": r"^BUNDLED WITH\s+(\d[\w.]*)",
    },
}
_MANAGER = regex(r"([\w-]+)@(\d[\w.-]*)(?:\+(sha\d+)\.([0-9a-f]+))?")
_EXACT = regex(r"\s*\w[\w.-]*\s*(?:\[[^\]]*\])?\s*==\s*\d[\w.!+-]*\s*(?:;.*)?")


def with_tools(lock: Lockfile, content: bytes) -> Lockfile:
    """Snapshots have no such records, so the readers leave them out."""
    tools = [
        Package(name, found[1], direct=True)
        for name, pattern in _TOOLS.get(lock.format, {}).items()
        if (found := re.search(pattern, shape.lock_text(content), re.MULTILINE))
        and all(package.name != name for package in lock.packages)
    ]
    return replace(lock, packages=(*lock.packages, *tools))


def own_pins(path: str, before: FileTree, after: FileTree, *, is_locked: bool) -> list[Lockfile]:
    """Both sides of what a manifest pins and no lock holds, or nothing. Its damage is told elsewhere."""
    name = posixpath.basename(path)
    with suppress(FormatError, RecursionError):
        texts = [shape.lock_text(tree.read(path) or b"") for tree in (before, after)]
        if name == "package.json":
            sides = [_package_manager(text) for text in texts]
            return [Lockfile(name, "tool", side) for side in sides] if any(sides) else []
        if name == "pyproject.toml" and not is_locked:
            sides = [_requirements(text) for text in texts]
            pinned = {package.name for side in sides for package in side if package.version}
            kept = [tuple(package for package in side if package.name in pinned) for side in sides]
            return [Lockfile(name, "python", side) for side in kept] if pinned else []
    return []


def _package_manager(text: str) -> tuple[Package, ...]:
    written = shape.optional(shape.parse_json(text or "{}"), "packageManager", str)
    if found := _MANAGER.fullmatch(written or ""):
        hashes = ((THE_ARCHIVE, f"{found[3]}:{found[4]}"),) if found[3] else ()
        return (Package(found[1], found[2], hashes=hashes, direct=True),)
    return (Package("packageManager", None, written, direct=True),) if written else ()


def _lists(top: shape.Table) -> list[tuple[str, list[object]]]:
    project = shape.mapping(top, "project")
    groups = [
        (THE_PROJECT, project.get("dependencies")),
        *shape.mapping(project, "optional-dependencies").items(),
        *shape.mapping(top, "dependency-groups").items(),
    ]
    return [(group, lines) for group, lines in groups if isinstance(lines, list)]


def _requirements(text: str) -> tuple[Package, ...]:
    return tuple(
        replace(package, direct=True, projects=(group,))
        for group, lines in _lists(shape.parse_toml(text) if text.strip() else {})
        for line in lines
        if isinstance(line, str)
        for package in read_lock("requirements.txt", f"{line}\n".encode()).packages
    )


def drop_exact_pins(text: str, top: shape.Table) -> None:
    """Leaves of a pyproject.toml what `own_pins` doesn't tell."""
    _requirements(text)  # raises where that tells nothing
    for _, lines in _lists(top):
        lines[:] = [line for line in lines if not (isinstance(line, str) and _EXACT.fullmatch(line))]


def with_one_name(old: Lockfile, new: Lockfile) -> tuple[Lockfile, Lockfile]:
    """An image that gave way to another in one service takes its name. Each has its own as its source."""
    if new.ecosystem not in tags.ECOSYSTEMS:
        return old, new
    was, now = _names_by_user(old), _names_by_user(new)
    moved = {}
    for user in was.keys() & now.keys():
        gone, came = sorted(was[user] - now[user]), sorted(now[user] - was[user])
        is_service = new.ecosystem == "container" and user != THE_PROJECT and len(gone) == len(came) == 1
        for name in gone:
            alike = [each for each in came if posixpath.basename(each) == posixpath.basename(name)]
            if others := came if is_service else alike:
                moved[user, name] = others[0]
    names = set(moved.values())

    def named(lock: Lockfile, renamed: dict[tuple[str, str], str]) -> Lockfile:
        packages = []
        for package in lock.packages:
            for user in package.projects or (THE_PROJECT,):
                name = renamed.get((user, package.name), package.name)
                source = package.source or (package.name if name in names else None)
                packages.append(replace(package, name=name, source=source, projects=(user,)))
        return replace(lock, packages=tuple(packages))

    return (named(old, moved), named(new, {})) if moved else (old, new)


def _names_by_user(lock: Lockfile) -> dict[str, set[str]]:
    names = defaultdict(set)
    for package in lock.packages:
        for user in package.projects:
            names[user].add(package.name)
    return names


def with_pinning_told(change: Change) -> Change:
    """A tag that gains a commit or a digest had none to differ from."""
    moves = tuple(
        replace(
            move,
            what="changed",
            before=move.version,
            after=f"{move.version}@{move.after[:12]}",
            level="patch",
        )
        if move.what == "commit" and move.version and move.after and not move.before
        else move
        for move in change.moves
    )
    if moves == change.moves or any(move.what == "commit" for move in moves):
        return replace(change, moves=moves)
    fields = dict.fromkeys("versions" if name == "commit" else name for name in change.fields)
    return replace(change, moves=moves, fields=tuple(fields))
