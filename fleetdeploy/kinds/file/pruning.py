"""Turns ignore patterns into a `find` expression, so that the agent never walks or hashes them.

It may prune less than the patterns ignore, never more: the controller applies them again.
"""

import re
from fnmatch import fnmatchcase

from fleetdeploy.kinds.file.listing import PREFIX
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPattern, PathPatterns
from fleetdeploy.model.snapshot import FileScope
from fleetdeploy.regex import regex

# `?` and `[...]` match a byte on the agent and a character here.
_ONLY_STARS = regex(r"[^?\[\\]+")
_LITERAL = regex(r"[^?\[\\*]+")

_FOLDER = ["-type", "d"]

# Testing every folder would cost a process each. Where a virtualenv was made among the user's own
# files (`python -m venv .`), only its libraries go.
_VIRTUALENVS = [
    ["-type", "d", "-name", "*env*", "-exec", "test", "-f", "{}/pyvenv.cfg", ";"],
    ["-type", "d", "-name", "lib", "-exec", "test", "-f", "{}/../pyvenv.cfg", ";"],
]


def prune_expression(ignored: PathPatterns, root: str) -> list[str]:
    kept = [pattern.last_name for pattern in ignored.patterns if pattern.negated]
    # No pattern can take a virtualenv back, unless by a name that `find` reads as we do.
    more = _VIRTUALENVS if all(_ONLY_STARS.fullmatch(name) for name in kept) else []
    return [*(word for name in kept for word in ("!", "-name", widened(name))), *_any(ignored, root, more)]


def walk_pruning(scope: FileScope, root: str) -> list[str]:
    """Also what `presence` spares."""
    ignoring, spared = prune_expression(scope.ignored, root), PathPatterns(scope.spared, scope.home)
    names = [widened(pattern.last_name) for pattern in spared.patterns if pattern.negated]
    kept = [word for name in names for word in ("!", "-name", name, "!", "-path", f"*/{name}/*")]
    is_within_one = any(fnmatchcase(part, name) for name in names for part in root.split("/"))
    return (
        [*ignoring, "-o", *kept, *_any(spared, root, [])] if scope.spared and not is_within_one else ignoring
    )


def widened(glob: str) -> str:
    return re.sub(r"/\*\*/|\[.*\]|\\.|[?*]+", "*", glob)


def _any(patterns: PathPatterns, root: str, more: list[list[str]]) -> list[str]:
    tests = [test for pattern in patterns.patterns if not pattern.negated and (test := _test(pattern, root))]
    # Under one `-type d`, as `find` would otherwise hold each file's name against each folder's pattern.
    of_folders = [test[2:] for test in [*tests, *more] if test[:2] == _FOLDER]
    tests = [test for test in tests if test[:2] != _FOLDER]
    return _either([*tests, [*_FOLDER, *_either(of_folders)]] if of_folders else tests or [["-name", ".."]])


def _either(tests: list[list[str]]) -> list[str]:
    return ["(", *[word for test in tests for word in ("-o", *test)][1:], ")"]


def _test(pattern: PathPattern, root: str) -> list[str]:
    only_folders = _FOLDER if pattern.folders_only else []
    name = pattern.glob.removeprefix("**/")
    if "/" not in name and _ONLY_STARS.fullmatch(name):
        return [*only_folders, "-name", name]
    folder = re.sub(r"/\*\*?$", "", pattern.glob)
    if pattern.anchored and _LITERAL.fullmatch(folder) and paths.is_under(folder, root):
        path = PREFIX + paths.key_of(folder, root)
        if folder == pattern.glob:
            return [*only_folders, "-path", path]
        # In `-path`, a star also matches `/`.
        one_level = [] if pattern.glob.endswith("**") else ["!", "-path", f"{path}/*/*"]
        return [*only_folders, "-path", f"{path}/*", *one_level]
    prefix = root.rstrip("/") + "/"
    below = pattern.glob.removeprefix(prefix)
    if not (pattern.anchored and pattern.glob.startswith(prefix) and _ONLY_STARS.fullmatch(pattern.glob)):
        return []
    if below.startswith("**/") and "/" not in below[3:]:
        return [*only_folders, "-name", below[3:]]
    too_deep = PREFIX + "*/" * (below.count("/") + 1) + "*"
    return [] if "**" in below else [*only_folders, "-path", PREFIX + below, "!", "-path", too_deep]
