"""Tells new findings from those that are still open and those that are resolved."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TypeVar

from fleetdeploy.model import paths
from fleetdeploy.model.change import Change
from fleetdeploy.model.result import AgentResult, CheckResult
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap

Finding = Change | CheckResult | Gap
F = TypeVar("F", Change, CheckResult, Gap)

_INCIDENTAL = ("_line", "_started", "_last_status", "_variables", "moved_past")


def findings(result: AgentResult) -> Iterator[Finding]:
    yield from (change for change in result.changes if change.status != "expected")
    yield from (check for check in result.checks if check.verdict != "clean")
    yield from result.unknown


def mark(result: AgentResult, earlier: AgentResult | None) -> AgentResult:
    """Marks the result's findings, and returns all that are open, also those that can't be seen today."""
    was = list(findings(earlier)) if earlier else []
    known, present = {_state(each) for each in was}, {_identity(each) for each in findings(result)}
    open_now = {id(each) for each in findings(result)}

    def marked(each: F) -> F:
        return (
            replace(each, novelty="open" if _state(each) in known else "new")
            if id(each) in open_now
            else each
        )

    result.changes, result.checks = (
        [marked(each) for each in result.changes],
        [marked(each) for each in result.checks],
    )
    result.unknown = [marked(each) for each in result.unknown]
    gone = [each for each in was if _identity(each) not in present]
    result.resolved = [replace(each, novelty="resolved") for each in gone if not _is_hidden(each, result)]
    still = [*findings(result), *(each for each in gone if _is_hidden(each, result))]
    return AgentResult(
        result.name,
        changes=[each for each in still if isinstance(each, Change)],
        checks=[each for each in still if isinstance(each, CheckResult)],
        unknown=[each for each in still if isinstance(each, Gap)],
    )


def as_shown(change: Change) -> Hashable:
    """Equal for the same change to the same value."""
    told = [
        fields and {name: value for name, value in fields.items() if name not in _INCIDENTAL}
        for fields in (change.before, change.after)
    ]
    return _identity(change), json.dumps(told, sort_keys=True)


def _identity(finding: Finding) -> Hashable:
    if isinstance(finding, CheckResult):
        return "check", finding.name
    return type(finding).__name__, finding.kind, finding.source, finding.key


def _state(finding: Finding) -> Hashable:
    """A further edit is news, except to an agent's notes. A check's figures and an error's words aren't."""
    if isinstance(finding, CheckResult):
        return _identity(finding), finding.passed
    if isinstance(finding, Gap) or (finding.status == "review" and not finding.is_skill):
        return _identity(finding)
    if finding.kind == "service":  # or a crash loop would be news at every look
        return (
            _identity(finding),
            finding.fields,
            *(finding.record.get(name) for name in ("enabled", "definition")),
        )
    return as_shown(finding)


def _is_hidden(finding: Finding, result: AgentResult) -> bool:
    if isinstance(finding, Gap) and finding.kind == WHOLE_AGENT:
        return False
    if any(gap.kind == WHOLE_AGENT for gap in result.unknown):
        return True
    return isinstance(finding, Change) and any(
        gap.hides(finding.kind, finding.source)
        or (gap.kind == finding.kind and paths.is_within(finding.key, gap.key or "\0"))
        for gap in result.unknown
    )
