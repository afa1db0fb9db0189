"""What Python's lock formats have in common."""

import ast
import re
from collections.abc import Hashable, Iterable

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, shape, sources
from fleetdeploy.formats.locks.shape import Table, optional
from fleetdeploy.regex import regex

VERSION_CONTROL = ("git", "hg", "svn", "bzr")

NAME = regex(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?")


def normalised(name: str) -> str:
    """As `packaging` would, which is slow to import."""
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(written: str) -> str:
    return normalised(shape.checked_name(written, NAME))


def marker_of(written: str | None) -> str | None:
    if not written:
        return None
    from packaging.markers import Marker  # slow to import, and many locks have no marker

    try:
        return str(Marker(written))
    except (ValueError, SyntaxError):
        raise FormatError("an environment marker is not valid") from None


def marker_identity(marker: str) -> Hashable:
    """Equal for two markers that differ only in order, brackets and quotes."""
    # With these two operators out of the way, a marker is a Python expression.
    expression = marker.replace("===", " is not ").replace("~=", " is ").replace("\\", "\\\\")
    try:
        return _unordered(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return marker


def _unordered(node: ast.expr) -> tuple[str, frozenset[Hashable]]:
    if isinstance(node, ast.BoolOp):
        word, terms = type(node.op).__name__, set[Hashable]()
        parts = set(map(_unordered, node.values))
        for part in parts:
            terms |= part[1] if part[0] == word else {part}
        return parts.pop() if len(parts) == 1 else (word, frozenset(terms))
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
        return type(node.ops[0]).__name__, frozenset(map(ast.dump, [node.left, *node.comparators]))
    return ast.dump(node), frozenset()


def wheel_platforms(files: Iterable[str]) -> set[str]:
    """Such as `manylinux_x86_64`: without the least version of the system, which differs among wheels."""
    tags = (file[:-4].rpartition("-")[2] for file in files if file.endswith(".whl"))
    return {re.sub(r"(?<=linux|acosx)[\d_]*_", "_", each) for tag in tags for each in tag.split(".")}


def file_name(artifact: Table) -> str:
    for key in ("name", "file", "filename", "url", "path"):
        if location := optional(artifact, key, str):
            return sources.file_name(location)
    return ""


def file_hashes(artifacts: Iterable[Table]) -> hashes.Hashes:
    found = {
        (file_name(artifact), hashes.labelled(digest))
        for artifact in artifacts
        if (digest := optional(artifact, "hash", str))
    }
    return tuple(sorted(found))


def downloads(artifacts: Iterable[Table]) -> tuple[str, ...]:
    return sources.places(optional(artifact, "url", str) for artifact in artifacts)
