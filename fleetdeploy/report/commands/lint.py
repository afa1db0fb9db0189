"""What `lint` and `deps check` print."""

from dataclasses import replace
from typing import Literal

from fleetdeploy.frozen import frozen
from fleetdeploy.model.finding import LintResult
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report.failing import left_out_line
from fleetdeploy.report.github import annotation, findings_sarif, from_the_top
from fleetdeploy.report.json_report import dump, finding_json, gaps_json
from fleetdeploy.report.layout import Page
from fleetdeploy.report.markdown import Markdown
from fleetdeploy.report.sections import add_findings
from fleetdeploy.results.result import Verdict
from fleetdeploy.text import counted

_MOST_WARNINGS = 10


@frozen
class Explanation:
    rule: str
    page: str

    def text(self, colour: bool) -> str:
        return self.page

    def json(self) -> str:
        return dump({"command": "lint --explain", "rule": self.rule, "text": self.page})

    def markdown(self) -> str:
        return self.page

    sarif = github = markdown


@frozen
class LintReport:
    result: LintResult
    is_preview: bool = False
    title: Literal["lint", "deps check"] = "lint"
    only_failing: bool = False

    @property
    def _shown(self) -> LintResult:
        errors = [each for each in self.result.findings if each.severity == "error"]
        return replace(self.result, findings=errors) if self.only_failing else self.result

    @property
    def _left_out(self) -> int:
        return len(self.result.findings) - len(self._shown.findings)

    @property
    def verdict(self) -> Verdict:
        return "failed" if self.result.has_errors else "clean"

    def text(self, colour: bool) -> str:
        page, result = Page(colour=colour), self._shown
        # A project that pins with `>=` has a warning on every line.
        left_out = set([each for each in result.findings if each.severity == "warning"][_MOST_WARNINGS:])
        add_findings(page, [finding for finding in result.findings if finding not in left_out])
        if left_out:
            page.line(f"{counted(len(left_out), 'more warning')}; see --format json", "dim")
        for fix in result.fixes:
            outcome = "not fixed" if not fix.possible else "would fix" if self.is_preview else "fixed"
            page.line(f"{outcome}: {fix.path}{' ' if fix.possible else ': '}{fix.what}")
            for line in fix.diff if self.is_preview else ():
                page.line(line.expandtabs(), {"+": "green", "-": "red"}.get(line[0]), whole=True)
        page.gap()
        for note in result.not_covered:
            page.line(f"not covered: {note}", "dim")
        page.line(self._summary(), "red" if result.has_errors else "green")
        if fixable := sum(finding.is_fixable for finding in result.findings):
            page.line(f"{counted(fixable, 'finding')} may be mended by --fix; --diff previews it")
        return page.text()

    def _summary(self) -> str:
        severities = [finding.severity for finding in self.result.findings]
        counts = [
            counted(severities.count(word), word) for word in ("error", "warning") if word in severities
        ]
        baselined = f", {self.result.baselined:,} in the baseline" if self.result.baselined else ""
        checked = counted(self.result.checked, "file")
        left_out = f"; {left_out_line(self._left_out)}" if self._left_out else ""
        if not (self.result.checked or counts):
            return f"{self.title}: found no file to check"
        return f"{self.title}: {', '.join(counts) or 'clean'}; {checked} checked{baselined}{left_out}"

    def json(self) -> str:
        result, kind = self._shown, "lint" if self.title == "lint" else "dependency"
        return dump(
            {
                "command": self.title,
                "verdict": self.verdict,
                "findings": list(map(finding_json, result.findings)),
                "checked": result.checked,
                "baselined": result.baselined,
                "not_covered": gaps_json(Gap("", kind, note) for note in result.not_covered),
                "fixes": [
                    {
                        "path": fix.path,
                        "what": fix.what,
                        "possible": fix.possible,
                        "diff": fix.diff,
                        "applied": fix.possible and not self.is_preview,
                    }
                    for fix in result.fixes
                ],
            },
            self._left_out if self.only_failing else None,
        )

    def markdown(self) -> str:
        page = Markdown(self._summary())
        findings = sorted(self._shown.findings, key=lambda each: each.severity)
        rows = [[each.severity, f"{each.path}:{each.line}", each.rule, each.message] for each in findings]
        page.table(["Severity", "Where", "Rule", "What"], rows, "findings")
        page.notes([f"not covered: {note}" for note in self.result.not_covered])
        return page.text()

    def github(self) -> str:
        lines = []
        for each in self._shown.findings:
            path = from_the_top(each.path)
            span = {"line": each.line, "col": each.column, "endColumn": each.end_column}
            lines.append(annotation(each.severity, each.message, file=path, **span, title=each.rule))
        lines += [annotation("notice", f"not covered: {note}") for note in self.result.not_covered]
        return "\n".join([*lines, self._summary(), ""])

    def sarif(self) -> str:
        return findings_sarif(self.result, self.title)
