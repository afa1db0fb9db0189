"""`deps list`, `deps diff`, `deps check` and `deps fleet`."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from fleetdeploy.cli.invocation import Invocation
from fleetdeploy.collectors.packages import section_of
from fleetdeploy.deps import changes, trees
from fleetdeploy.deps.policy import Policy
from fleetdeploy.deps.states import NO_AGENT, REDACTOR, installed_in, locks_in, state_of
from fleetdeploy.errors import Exit, FormatError, InputError, Problem
from fleetdeploy.formats.locks import is_lock_name, read_lock
from fleetdeploy.model.finding import Finding, LintResult
from fleetdeploy.model.package import Lock
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.result import Report, Verdict
from fleetdeploy.model.snapshot import AgentState, Gap
from fleetdeploy.report.dependencies import DependencyDiff, FleetTable, PackageList
from fleetdeploy.report.lint import LintReport
from fleetdeploy.text import counted


def list_packages(invocation: Invocation, file: Path) -> Exit:
    lock = _read(file)
    packages = [
        asdict(package)
        | {
            name: text and REDACTOR.mask(text)
            for name, text in (("source", package.source), ("requirement", package.requirement))
        }
        | {"hashes": [{"artifact": artifact or None, "hash": text} for artifact, text in package.hashes]}
        for package in sorted(lock.packages, key=lambda package: package.name)
    ]
    return invocation.emit(
        PackageList(packages, [REDACTOR.mask(each) for each in lock.unread]), "clean", is_the_point=True
    )


def _read(file: Path) -> Lock:
    read = partial(trees.read_file, Path())
    try:
        content = read(file.as_posix())
        if content is None:
            raise FormatError("there is no such file")
        return read_lock(file.as_posix(), content, read)
    except FormatError as error:
        raise InputError(Problem(error.what, f"{file}:{error.line}" if error.line else str(file))) from error


def diff(
    invocation: Invocation, sides: Sequence[Path], base: str | None, policy: Policy, exclude: Sequence[str]
) -> Exit:
    if len(sides) != (0 if base is not None else 2):
        raise InputError(
            Problem("give two files or folders, or --base REF", hint="see `fleetdeploy deps diff --help`")
        )
    if base is not None:
        report = _against_base(base, policy, exclude)
    elif sides[0].is_dir() and sides[1].is_dir():
        before, after = (
            trees.folder(side, is_lock_name, heeding_git=False).without(exclude) for side in sides
        )
        if not (before.paths or after.paths):
            raise InputError(
                Problem("neither folder holds a lock file", hint="check the paths and --exclude")
            )
        report = changes.between_trees(before, after, f"{sides[0]} -> {sides[1]}", policy)
    else:
        report = _between_files(sides[0], sides[1], policy)
    return invocation.emit(DependencyDiff(report), report.verdict)


def _against_base(reference: str, policy: Policy, exclude: Sequence[str]) -> Report:
    root = trees.repository_root(Path())
    if root is None:
        hint = "run it in a checkout that git trusts, or give two folders"
        raise InputError(Problem("git finds no repository here", "--base", hint))
    commit, before = trees.merge_base(root, reference, is_lock_name)
    after = trees.folder(root, is_lock_name)
    return changes.between_trees(
        before.without(exclude), after.without(exclude), f"{reference} ({commit[:8]}) -> working tree", policy
    )


def _between_files(first: Path, second: Path, policy: Policy) -> Report:
    locks, states = [_read(first), _read(second)], []
    if locks[0].ecosystem != locks[1].ecosystem:
        raise InputError(
            Problem(f"{first} and {second} are locks of different ecosystems", hint="check the paths")
        )
    for file, lock in zip((first, second), locks, strict=True):
        state = AgentState(NO_AGENT)
        state.add(section_of(lock, str(second), REDACTOR))
        for unread in map(REDACTOR.mask, lock.unread):
            state.unknown.append(
                Gap(
                    NO_AGENT,
                    "dependency",
                    f"{file} includes {unread}, which could not be read",
                    str(second),
                    unread,
                )
            )
        states.append(state)
    return changes.between(states[0], states[1], f"{first} -> {second}", policy)


def check(invocation: Invocation, folder: Path, exclude: Sequence[str], environments: Sequence[Path]) -> Exit:
    from fleetdeploy.deps.manifests import check as manifests

    tree = trees.folder(folder, lambda name: is_lock_name(name) or manifests.is_manifest_name(name)).without(
        exclude
    )

    def read(path: str) -> bytes | None:
        try:
            return tree.read(path)
        except FormatError:
            return None

    findings = manifests.check(tree.paths, read)
    findings += [finding for each in environments for finding in _against_lock(each, folder, tree)]
    shown = [replace(finding, path=os.path.relpath(folder / finding.path)) for finding in findings]
    result = LintResult(sorted(shown), checked=len(tree.paths))
    verdict: Verdict = "failed" if result.has_errors else "clean"
    return invocation.emit(LintReport(result, title="deps check"), verdict, is_the_point=bool(findings))


def _against_lock(environment: Path, folder: Path, tree: trees.Tree) -> list[Finding]:
    from fleetdeploy.deps.agreement import disagreements, locks_for

    installed = replace(
        installed_in(environment), source=Path(os.path.relpath(environment, folder)).as_posix()
    )
    state = state_of(tree, [path for path in tree.paths if is_lock_name(posixpath.basename(path))])
    locks = locks_for(installed, locks_in(state))
    if not locks:
        what = "no readable lock stands beside or above it" + "".join(
            f"; {gap.reason}" for gap in state.unknown[:1]
        )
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


def fleet(invocation: Invocation, exclude: Sequence[str]) -> Exit:
    from fleetdeploy.deps.fleet import join

    agents = invocation.view.limited(invocation.limit)
    invocation.check_offline(agents)
    inventory = invocation.view.inventory
    root = trees.repository_root(inventory.folder) or inventory.folder
    # A local agent's files are that agent's, even inside the repository.
    homes = [
        Path(agent.home).resolve() for agent in inventory.agents.values() if agent.is_local and agent.home
    ]
    inside = [
        f"/{escape_path(str(home.relative_to(root.resolve())))}"
        for home in homes
        if root.resolve() in home.parents
    ]
    tree = trees.folder(root, is_lock_name).without([*exclude, *inside])
    states: dict[str, AgentState] = {}
    with invocation.progress() as progress, invocation.connected(agents, progress, stores=False) as connected:
        progress.stage(f"looking at {counted(len(agents), 'agent')}")
        connected.look(
            list(connected.members.values()),
            lambda state: states.update({state.name: _dependencies_of(state)}),
        )
    table = FleetTable(join(state_of(tree, tree.paths), [states[agent.name] for agent in agents]))
    return invocation.emit(table, table.verdict)


def _dependencies_of(state: AgentState) -> AgentState:
    """Less the digests, which are keyed for each agent and so differ for equal values."""
    sections = {
        identity: replace(
            section,
            records={name: [{**fields, "_digest": None}] for name, (fields,) in section.records.items()},
        )
        for identity, section in state.sections.items()
        if section.kind == "dependency"
    }
    return replace(state, sections=sections)
