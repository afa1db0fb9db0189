"""Folders of the tree, in which the top is "", and the globs that pick a workspace's members."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_EXPANSIONS = 1000


def resolve(folder: str, relative: str) -> str:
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
