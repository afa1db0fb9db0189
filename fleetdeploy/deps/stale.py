"""A manifest that changed, and whose lock did not follow. The lock alone would read "no change"."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from fleetdeploy.deps.manifests import bundler, cargo, composer, node, python_check
from fleetdeploy.deps.manifests.checker import OTHER_RANGE, Checker
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import is_lock_path
from fleetdeploy.formats.locks.shape import lock_text
from fleetdeploy.model.finding import Finding
from fleetdeploy.regex import regex

Check = Callable[[Checker], None]

_CHECKS: dict[str, Check] = {
    **dict.fromkeys((node.PACKAGE_JSON, node.PNPM_WORKSPACE), node.check_node),
    **dict.fromkeys(("pyproject.toml", "Pipfile"), python_check.check_python),
    **dict.fromkeys(bundler.GEMFILES, bundler.check_bundler),
    cargo.CARGO: cargo.check_cargo,
    composer.COMPOSER: composer.check_composer,
}
# The checks hold versions against the lock, and only in part where a package comes from.
_LOCATION = regex(
    r"""(?:://|\b(?:file|link|portal|github):|\b(?:path|index|registry|branch|tag|rev) ?= ?["'])[^\s"']*"""
)


def unfollowed(
    manifests: dict[str, list[str]], changed: Collection[str], before: FileTree, after: FileTree
) -> Iterator[tuple[str, str]]:
    """Of manifests with their locks, those that are unknown, and why. What was stale before is no news."""
    faults: dict[str, str] = {}
    unreadable: set[str] = set()
    for check in set(filter(None, map(_check_of, manifests))):
        findings = _findings(check, after)
        unreadable |= {each.path for each in findings if each.rule == "unreadable"}
        if found := {each for each in _faults(findings) if each[0] in manifests}:
            faults |= dict(sorted(found - _faults(_findings(check, before)), reverse=True))
    for path, locks in manifests.items():
        if path in faults:
            yield path, f"changed, and its lock did not follow: {faults[path]}"
        elif damaged := sorted(unreadable & {path, *(lock for lock in locks if lock not in changed)}):
            yield path, f"changed its dependencies, and {damaged[0]} can't be read"
        elif not any(lock in changed for lock in locks) and not _is_checked(path, locks, before, after):
            yield path, f"changed its dependencies, and {locks[0]} did not change"


def _check_of(path: str) -> Check | None:
    return python_check.check_python if path.endswith(".in") else _CHECKS.get(posixpath.basename(path))


def _findings(check: Check, tree: FileTree) -> set[Finding]:
    checker = Checker(tree)
    check(checker)
    return checker.findings


def _faults(findings: set[Finding]) -> set[tuple[str, str]]:
    return {
        (each.path, each.message.rsplit("; ", 1)[0])
        for each in findings
        if each.rule == "stale-lock" and each.severity == "error" and OTHER_RANGE not in each.message
    }


def _is_checked(path: str, locks: list[str], before: FileTree, after: FileTree) -> bool:
    """Whether finding no fault shows that the lock satisfies it."""
    if _check_of(path) is bundler.check_bundler:
        unchecked = bundler.unchecked_lines
    elif _check_of(path) and any(map(is_lock_path, locks)):
        unchecked = _locations
    else:
        return False
    with suppress(FormatError):
        was, now = (unchecked(tree.read(path) or b"") for tree in (before, after))
        return was == now
    return False


def _locations(content: bytes) -> set[str]:
    return set(_LOCATION.findall(lock_text(content)))
