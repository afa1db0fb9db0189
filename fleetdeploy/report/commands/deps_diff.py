"""What `deps diff` prints."""

from dataclasses import dataclass

from fleetdeploy.model.change import Change
from fleetdeploy.model.result import Report
from fleetdeploy.report import describe
from fleetdeploy.report.annotations import annotation
from fleetdeploy.report.headline import headline
from fleetdeploy.report.json_report import reports_json
from fleetdeploy.report.layout import VERDICT_COLOURS, Page
from fleetdeploy.report.markdown import Markdown
from fleetdeploy.report.package_changes import WORST_FIRST, class_of, tally


@dataclass(frozen=True)
class DependencyDiff:
    report: Report

    @property
    def reports(self) -> list[Report]:
        return [self.report]

    def json(self) -> str:
        return reports_json(self.reports)

    def text(self, colour: bool) -> str:
        page, changes = Page(colour=colour), self._changes()
        page.line(headline(self.report), VERDICT_COLOURS[self.report.verdict])
        page.gap()
        for note in self._notes():
            page.line(f"  {note}", "yellow")
        page.gap()
        page.table(
            [self._row(change) for change in changes],
            ["red" if self.report.fails(change) else None for change in changes],
        )
        return page.text()

    def markdown(self) -> str:
        page = Markdown(f"Dependencies: {tally(self.report)}", f"({self.report.subject})")
        page.notes(self._notes())
        page.table(
            ["Change", "Package", "Versions", "Use", "Lock", "Result"],
            [self._row(each) for each in self._changes()],
            "changes",
        )
        return page.text()

    def github(self) -> str:
        lines = [annotation("warning", note) for note in self._notes()]
        for change in self._changes():
            what, name, versions, *_ = self._row(change)
            level = "error" if self.report.fails(change) else "notice"
            lines.append(annotation(level, f"{name}: {versions}", file=change.source, title=what))
        return "\n".join([*lines, f"deps diff: {tally(self.report)}", ""])

    def _changes(self) -> list[Change]:
        def order(change: Change) -> tuple[bool, bool, int, str, str]:
            is_swap = any(move.swaps_content for move in change.moves)
            return (
                not is_swap,
                not self.report.fails(change),
                WORST_FIRST.index(class_of(change)),
                change.source,
                change.key,
            )

        return sorted(self.report.agents[0].changes, key=order)

    def _row(self, change: Change) -> list[str]:
        result = (
            "FAILS" if self.report.fails(change) else "allowed" if change.status == "expected" else "passes"
        )
        what = class_of(change)
        what = f"{what} upgrade" if what in ("major", "minor", "patch") else what
        return [
            what,
            change.key,
            describe.package_change(change),
            describe.use(change.record),
            change.source,
            result,
        ]

    def _notes(self) -> list[str]:
        (result,) = self.report.agents
        return [
            *(f"UNKNOWN: {gap.reason}" for gap in result.unknown),
            *(f"not covered: {gap.reason}" for gap in result.not_covered),
            *self.report.notes,
        ]
