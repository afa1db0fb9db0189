"""What `deps fleet` prints."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from fleetdeploy.model.dependencies import AgentVersions, Disagreement, FleetDependencies
from fleetdeploy.model.result import Verdict
from fleetdeploy.report.gaps import add_not_covered, add_unknown
from fleetdeploy.report.json_report import dump, gap_json
from fleetdeploy.report.layout import VERDICT_COLOURS, Page
from fleetdeploy.report.markdown import Markdown
from fleetdeploy.text import counted, joined


@dataclass(frozen=True)
class FleetTable:
    result: FleetDependencies

    @property
    def verdict(self) -> Verdict:
        """With nothing compared, there is nothing to call clean."""
        result = self.result
        return (
            "failed"
            if result.disagreements
            else "unknown"
            if result.unknown or not result.projects
            else "clean"
        )

    def json(self) -> str:
        result = self.result
        gaps = {name: [gap_json(gap) for gap in getattr(result, name)] for name in ("unknown", "not_covered")}
        return dump(
            "deps fleet",
            {
                "verdict": self.verdict,
                "disagreements": [asdict(each) for each in result.disagreements],
                **gaps,
            },
        )

    def text(self, colour: bool) -> str:
        page = Page(colour=colour)
        page.line(f"deps fleet: {self._summary()}", VERDICT_COLOURS[self.verdict])
        add_unknown(page, self.result.unknown)
        if self.result.disagreements:
            header, rows = self._table(page.who)
            page.table([header, *rows], ["dim"])
        page.legend()
        add_not_covered(page, self.result.not_covered)
        return page.text()

    def markdown(self) -> str:
        page = Markdown(
            f"Fleet dependencies: {counted(len(self.result.disagreements), 'disagreement')}, {self.verdict}"
        )
        page.notes(
            [f"UNKNOWN on {gap.agent or 'the repository'}: {gap.reason}" for gap in self.result.unknown]
        )
        page.table(*self._table(joined), "packages")
        page.notes([f"not covered on {gap.agent}: {gap.reason}" for gap in self.result.not_covered])
        return page.text()

    def _summary(self) -> str:
        result = self.result
        odd = list(
            dict.fromkeys(each.agent for row in result.disagreements for each in row.agents if each.problems)
        )
        blind = list(dict.fromkeys(gap.agent or "the repository" for gap in result.unknown))
        parts = (
            [f"{counted(len(result.disagreements), 'package')} in disagreement, on {joined(odd)}"]
            if odd
            else []
        )
        parts += [f"UNKNOWN on {joined(blind)}"] if blind else []
        agreed = f"{counted(len(result.agents), 'agent')} agree on {counted(result.projects, 'project')}"
        return "; ".join(parts) or (
            agreed if result.projects else "UNKNOWN, as no agent has a watched lock or environment"
        )

    def _table(self, label: Callable[[Sequence[str]], str]) -> tuple[list[str], list[list[str]]]:
        """Agents that are alike in every row share a column."""
        rows, columns = self.result.disagreements, defaultdict(list)
        cells = [
            {each.agent: _cell(each) for each in sorted(row.agents, key=lambda each: bool(each.problems))}
            for row in rows
        ]
        for agent in self.result.agents:
            if any(agent in row for row in cells):
                columns[tuple(row.get(agent, "") for row in cells)].append(agent)
        header = ["project", "package", "repository", *map(label, columns.values())]
        return header, [
            [*_opening(row), *(column[index] for column in columns)] for index, row in enumerate(rows)
        ]


def _opening(row: Disagreement) -> list[str]:
    return [row.project, row.package, "" if row.repository is None else ", ".join(row.repository) or "none"]


def _cell(standing: AgentVersions) -> str:
    sides = {"locked": standing.locked, "installed": standing.installed}
    told = {side: ", ".join(versions) or "none" for side, versions in sides.items() if versions is not None}
    is_one = len(set(told.values())) == 1
    text = (
        next(iter(told.values()))
        if is_one
        else "; ".join(f"{side} {versions}" for side, versions in told.items())
    )
    return f"{text} (!)" if standing.problems else text
