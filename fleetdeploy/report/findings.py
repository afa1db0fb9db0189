"""Lint's findings for people, each with the line that it is about."""

from collections.abc import Sequence

from fleetdeploy.model.finding import Finding
from fleetdeploy.report.layout import Page, width


def add_findings(page: Page, findings: Sequence[Finding], indent: str = "") -> None:
    for finding in findings:
        place = f"{_inert(finding.path)}:{finding.line}:{finding.column}"
        colour = "red" if finding.severity == "error" else "yellow"
        page.line(f"{indent}{place}: {finding.severity}: {finding.message} [{finding.rule}]", colour)
        if finding.excerpt:
            excerpt, (start, end) = finding.excerpt.replace("\t", " "), finding.marked
            page.line(f"{indent}{finding.line:>6} | {excerpt}")
            page.line(
                f"{indent}{'':>6} | {' ' * width(excerpt[:start])}{'^' * max(width(excerpt[start:end]), 1)}",
                colour,
            )
    page.gap()


def _inert(path: str) -> str:
    """In a CI log, a line that starts with `::` or `##` is a command."""
    return f"./{path}" if path.lstrip().startswith((":", "#")) else path
