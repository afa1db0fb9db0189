"""`deps check`: a folder's manifests, and environments, against their locks."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fleetdeploy.deps import trees
from fleetdeploy.deps.agreement import disagreements, locks_for
from fleetdeploy.deps.manifests.bundler import GEMFILES, check_bundler
from fleetdeploy.deps.manifests.cargo import CARGO, check_cargo
from fleetdeploy.deps.manifests.checker import Checker, above, is_within
from fleetdeploy.deps.manifests.composer import COMPOSER, check_composer
from fleetdeploy.deps.manifests.go import GO_SUMS, check_go
from fleetdeploy.deps.manifests.node import MANAGERS, PACKAGE_JSON, PNPM_WORKSPACE, YARN_SETTINGS, check_node
from fleetdeploy.deps.manifests.python_check import check_python
from fleetdeploy.deps.states import installed_in, locks_in, state_of
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.errors import InputError, Problem
from fleetdeploy.formats.locks import is_lock_name, is_lock_path
from fleetdeploy.model.finding import Finding, LintResult
from fleetdeploy.regex import regex
from fleetdeploy.text import joined

_NAMES = {
    *("pyproject.toml", "Pipfile", "setup.py", "setup.cfg", CARGO, COMPOSER, *GEMFILES, "go.work", *GO_SUMS),
    *(PACKAGE_JSON, PNPM_WORKSPACE, YARN_SETTINGS, *MANAGERS),
}
# Folders of input for tests, of files that a generator copies, and of other people's code.
_NO_PROJECT = regex(
    r"(?i)(?:^|/)(?:(?:[^/]*[-_.])?(?:fixtures?|templates?|scaffold(?:s|ing)?|skeletons?|boilerplates?)_*"
    r"|(?:template|fixture)-[^/]*|test[-_]?(?:data|cases|files|projects|resources|assets)|__mocks__|stubs"
    r"|(?:tests?|specs?|__tests__)/(?!e2e/)[^/]+|blueprints|vendor|third[-_]party|[^/]*\{\{[^/]*)/"
)


def check_folder(folder: Path, exclude: Sequence[str], environments: Sequence[Path]) -> LintResult:
    own = trees.folder(folder, is_manifest_name).without(exclude)
    top, inside, tree = _within_repository(folder, own)
    findings, samples = without_samples(
        [each for each in check(tree) if _concerns(inside, each)], tree, inside
    )
    findings += [finding for each in environments for finding in _against_lock(each, top, tree)]
    shown = [replace(finding, path=os.path.relpath(top / finding.path)) for finding in findings]
    checked = [path for path in own.paths if is_lock_path(path) or not path.endswith(".txt")]
    left = joined([os.path.relpath(top / each) for each in samples])
    notes = (
        [f"fixtures, scaffolds or vendored code in {left}; to check such a folder, name it"]
        if samples
        else []
    )
    return LintResult(sorted(shown), checked=len(checked), not_covered=notes)


def without_samples(
    findings: Sequence[Finding], tree: FileTree, inside: str
) -> tuple[list[Finding], list[str]]:
    """Less those about what is no project, and the folders that had such. The folder asked about is one."""
    prefix = "" if inside == "." else f"{inside}/"
    locked = {posixpath.dirname(path) for path in tree.paths if is_lock_path(path)}
    kept, samples = [], set()
    for finding in findings:
        found = finding.path.startswith(prefix) and _NO_PROJECT.search(finding.path.removeprefix(prefix))
        sample = prefix + found.string[: found.end() - 1] if found else ""
        # With no lock of its own, only a member of a real workspace can be stale.
        has_own_lock = any(is_within(each, sample) for each in locked.intersection(above(finding.path)))
        if sample and (finding.rule != "stale-lock" or has_own_lock):
            samples.add(sample)
        else:
            kept.append(finding)
    return kept, sorted(samples)


def _within_repository(folder: Path, own: trees.FileTree) -> tuple[Path, str, trees.FileTree]:
    """The top, the folder's path below it, and all files: the lock of a workspace's member lies above it."""
    top = (trees.repository_root(folder) or folder).resolve()
    inside = os.path.relpath(folder.resolve(), top)
    if inside != "." and own.paths:
        whole, paths = trees.folder(top, is_manifest_name), [f"{inside}/{path}" for path in own.paths]
        if paths[0] in whole.paths:  # else git ignores the folder
            outside = [path for path in whole.paths if not path.startswith(f"{inside}/")]
            return top, inside, replace(whole, paths=[*paths, *outside])
    return folder, ".", own


def _concerns(folder: str, finding: Finding) -> bool:
    """A file in a folder above may be its lock, or hold its catalog or overrides."""
    if folder == "." or finding.path.startswith(f"{folder}/"):
        return True
    is_above = folder.startswith(posixpath.join(posixpath.dirname(finding.path), ""))
    return is_above and finding.rule in ("unreadable", "stale-lock")


def _against_lock(environment: Path, folder: Path, tree: trees.FileTree) -> list[Finding]:
    # It may itself be a link to a cache, and still belongs to the folder that holds the link.
    place = environment.absolute().parent.resolve() / environment.name
    source = Path(os.path.relpath(place, folder.resolve())).as_posix()
    installed = replace(installed_in(environment), source=source)
    state = state_of(tree, [path for path in tree.paths if is_lock_path(path)])
    locks = locks_for(installed, locks_in(state))
    if not locks:
        why = f"; {state.unknown[0].reason}" if state.unknown else ""
        what = f"no readable lock stands beside or above it{why}"
        raise InputError(Problem(what, f"--installed {environment}", "name the project's folder as DIR"))
    findings = []
    for name, problem in disagreements(locks, installed):
        locked, has = (
            ", ".join(each.records[name][0]["versions"]) if name in each.records else ""
            for each in (locks[0], installed)
        )
        versions = f"locked: {locked or 'none'}; in {environment}: {has or 'none'}"
        message = f"`{name}` {problem} ({versions}); install from the lock again"
        findings.append(Finding(locks[0].source, 1, 1, "not-as-locked", "error", message))
    return findings


def is_manifest_name(path: str) -> bool:
    """Whether `check` needs to know of such a file: a manifest, a lock or a workspace's settings.

    Any `.in` or `.txt` may be one, as `requirements/dev.txt` is. `check` reads only those that are.
    """
    file_name = posixpath.basename(path)
    return file_name in _NAMES or is_lock_name(file_name) or file_name.endswith((".in", ".txt"))


def check(tree: FileTree) -> list[Finding]:
    """The files that requirements include are read too, and need not be among the tree's paths."""
    checker = Checker(tree)
    check_python(checker)
    check_node(checker)
    check_cargo(checker)
    check_go(checker)
    check_bundler(checker)
    check_composer(checker)
    for path in tree.paths:  # a damaged lock counts even where no manifest leads to it
        if is_lock_name(posixpath.basename(path)):
            checker.lock(path)
    checker.report_other_unread_includes()
    return sorted(checker.findings)
