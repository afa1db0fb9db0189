"""`lint`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fleetdeploy.cli.invocation import Invocation
from fleetdeploy.errors import Exit
from fleetdeploy.inventory.shipped import render_offline, shipped_sources
from fleetdeploy.lint.scan import scan
from fleetdeploy.lint.sources import read_paths
from fleetdeploy.masking import Redactor
from fleetdeploy.model.finding import Finding, LintSource
from fleetdeploy.report.listings import LintResult


def lint(invocation: Invocation, paths: Sequence[Path]) -> Exit:
    inventory = invocation.inventory_path
    if paths or inventory is None:
        sources = read_paths(paths or [Path()])
        # Per-agent values belong in the inventory, so it stands for what it ships.
        others = [source for source in sources if not (inventory and _is_same_file(source.path, inventory))]
        if len(others) < len(sources):
            sources = list(
                {(each.path, each.line, each.column): each for each in others + _shipped(invocation)}.values()
            )
    else:
        sources = _shipped(invocation)
    findings = findings_in(sources)
    result = LintResult(findings, len({source.path for source in sources}))
    return invocation.emit(result, "failed" if has_errors(findings) else "clean")


def findings_in(sources: Sequence[LintSource]) -> list[Finding]:
    return [replace(finding, message=Redactor().mask(finding.message)) for finding in scan(sources)]


def has_errors(findings: Sequence[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def _is_same_file(path: str, other: Path) -> bool:
    return Path(path).resolve() == other.resolve()


def _shipped(invocation: Invocation) -> list[LintSource]:
    view = invocation.view
    phases, mistakes = list(view.inventory.phases.values()), view.inventory.mistakes()
    render_offline(view, phases, view.limited(invocation.limit), mistakes)
    mistakes.raise_if_any(invocation.redactor)
    return shipped_sources(view, phases)
