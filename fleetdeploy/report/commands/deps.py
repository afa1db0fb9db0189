"""What `deps list`, `deps diff` and `deps fleet` print."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.model.package import AgentVersions, Disagreement, Package
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.regex import regex
from fleetdeploy.report.failing import left_out_line, shown_rows
from fleetdeploy.report.github import annotation
from fleetdeploy.report.headline import WORST_FIRST, class_of, headline, package_tally
from fleetdeploy.report.json_report import dump, gaps_json, reports_json
from fleetdeploy.report.layout import VERDICT_COLOURS, Page
from fleetdeploy.report.markdown import Markdown
from fleetdeploy.report.sections import add_not_covered, add_unknown
from fleetdeploy.results.result import Report, Verdict
from fleetdeploy.text import counted, joined

if TYPE_CHECKING:
    from fleetdeploy.report import schema

_MOST_FILES = 8
# Where the platform starts in `@esbuild/linux-x64`, `lightningcss-darwin-arm64` or `windows_x86_64_msvc`.
_PLATFORM = regex(
    r"(?<=[-/_])(?:aix|android|darwin|freebsd|linux|linuxmusl|netbsd|openbsd|openharmony|sunos|wasm32|win32"
    r"|windows|aarch64|i686|x86_64)(?:[-_]|$)"
)


@frozen
class PackageList:
    packages: Sequence[Package]  # masked
    unread: Sequence[str]
    lack: str | None = None  # why it looks cut short

    def json(self) -> str:
        gaps = [Gap("", "dependency", "the include could not be read", key=file) for file in self.unread]
        gaps += [Gap("", "dependency", self.lack)] if self.lack else []
        packages = list(map(_package_json, self.packages))
        return dump({"command": "deps list", "packages": packages, "not_covered": gaps_json(gaps)})

    def text(self, colour: bool) -> str:
        page = Page(colour=colour)
        page.table(self._rows(), indent="")
        page.gap()
        page.line(counted(len(self.packages), "package"))
        for note in self._notes():
            page.line(f"not covered: {note}", "yellow")
        return page.text()

    def markdown(self) -> str:
        page = Markdown(counted(len(self.packages), "package"))
        page.notes(self._notes())
        page.table(["Package", "Version", "Use", "Source"], self._rows(), "packages")
        return page.text()

    def _notes(self) -> list[str]:
        return [
            *(f"the include {file} could not be read" for file in self.unread),
            *filter(None, [self.lack]),
        ]

    def _rows(self) -> list[list[str]]:
        return [
            [
                each.name,
                each.version or each.requirement or "unpinned",
                _use(each.direct, each.dev),
                "" if each.origin == "registry" else " ".join(filter(None, (each.source, each.commit))),
            ]
            for each in self.packages
        ]


def _use(is_direct: bool | None, is_dev: bool | None, via: Sequence[str] = ()) -> str:
    how = {True: "direct", False: "transitive", None: ""}[is_direct]
    return ", ".join(filter(None, [how, "dev" if is_dev else "", f"via {joined(via, 3)}" if via else ""]))


def _is_direct(change: Change) -> bool | None:
    """Of the copies that moved."""
    told = {move.direct for move in change.moves} or {change.record.get("direct")}
    return True if True in told else None if None in told else False


def _is_swap(change: Change) -> bool:
    return any(move.swaps_content for move in change.moves)


def _files(paths: Sequence[str]) -> str:
    folder = posixpath.commonprefix(list(paths)).rpartition("/")[0]
    if len(paths) == 1 or not folder:
        return joined(paths, _MOST_FILES)
    return f"{folder}/: {joined([path.removeprefix(f'{folder}/') for path in paths], _MOST_FILES)}"


def _package_json(each: Package) -> schema.PackageJson:
    return {
        "name": each.name,
        "version": each.version,
        "requirement": each.requirement,
        "origin": each.origin,
        "source": each.source,
        "commit": each.commit,
        "extras": each.extras,
        "marker": each.marker,
        "hashes": [{"artifact": artifact or None, "hash": text} for artifact, text in each.hashes],
        "downloads": each.downloads,
        "replaces": each.replaces,
        "direct": each.direct,
        "dev": each.dev,
        "optional": each.optional,
        "line": each.line,
    }


@frozen
class DependencyDiff:
    report: Report
    only_failing: bool = False

    @property
    def reports(self) -> list[Report]:
        return [self.report]

    def json(self) -> str:
        return reports_json(self.reports, only_failing=self.only_failing)

    def text(self, colour: bool) -> str:
        page, rows = Page(colour=colour), self._rows_across_files()
        page.line(headline(self.report), VERDICT_COLOURS[self.report.verdict])
        page.gap()
        for note in self._notes():
            page.line(f"  {note}", "yellow")
        page.gap()
        colours = ["red" if self.report.fails(change) else None for change, _ in rows]
        page.table([row for _, row in rows], colours)
        return page.text()

    def markdown(self) -> str:
        page = Markdown(f"Dependencies: {package_tally(self.report)}", f"({self.report.subject})")
        page.notes(self._notes())
        rows = [row for _, row in self._rows_across_files()]
        page.table(["Change", "Package", "Versions", "Use", "Lock", "Result"], rows, "changes")
        return page.text()

    def github(self) -> str:
        lines = [annotation("warning", note) for note in self._notes()]
        for change, (what, name, versions, *_) in self._rows():
            level, why = (
                ("error", f"; FAILS ({change.reason})") if self.report.fails(change) else ("notice", "")
            )
            lines.append(annotation(level, f"{name}: {versions}{why}", file=change.source, title=what))
        return "\n".join([*lines, f"deps diff: {package_tally(self.report)}", ""])

    def _changes(self) -> list[Change]:
        def order(change: Change) -> tuple[bool, int, bool, int, str, str]:
            nearness = (True, None, False).index(_is_direct(change))
            rank = WORST_FIRST.index(class_of(change))
            return (
                not _is_swap(change),
                nearness,
                not self.report.fails(change),
                rank,
                change.source,
                change.key,
            )

        rows, _ = shown_rows(self.report, self.only_failing)
        return sorted(rows.agents[0].changes, key=order)

    def _rows(self) -> list[tuple[Change, list[str]]]:
        """One for each change, or for a family of platform packages to which the same happened."""
        families = defaultdict(list)
        for change in self._changes():
            what, name, *rest = self._row(change)
            platform = None if _is_swap(change) else _PLATFORM.search(name)
            families[what, f"{name[: platform.start()]}*" if platform else name, *rest].append(change)
        return [
            (first, [what, f"{name} ({len(others) + 1} platforms)" if others else first.key, *rest])
            for (what, name, *rest), (first, *others) in families.items()
        ]

    def _rows_across_files(self) -> list[tuple[Change, list[str]]]:
        """The same change in several files is told once, less who uses it there if that differs."""
        alike = defaultdict(list)
        for change, row in self._rows():
            moves = tuple(dict.fromkeys(replace(move, projects=()) for move in change.moves))
            versions = kind_named(change.kind).summarize(replace(change, moves=moves))
            alike[row[0], row[1], versions, row[3], row[5]].append((change, row))
        folded = []
        for (what, name, versions, use, result), rows in alike.items():
            told = {row[2] for _, row in rows}
            files = _files([change.source for change, _ in rows])
            folded.append(
                (rows[0][0], [what, name, min(told) if len(told) == 1 else versions, use, files, result])
            )
        return folded

    def _row(self, change: Change) -> list[str]:
        passing = "allowed" if change.status == "expected" else "passes"
        result = f"FAILS ({change.reason})" if self.report.fails(change) else passing
        what, versions = class_of(change), kind_named(change.kind).summarize(change)
        what = f"{what} upgrade" if what in ("major", "minor", "patch") else what
        is_direct = _is_direct(change)
        via = [] if is_direct else sorted({name for move in change.moves for name in move.via})
        return [
            what,
            change.key,
            versions,
            _use(is_direct, change.record.get("dev"), via),
            change.source,
            result,
        ]

    def _notes(self) -> list[str]:
        (result,), (_, left_out) = self.report.agents, shown_rows(self.report, self.only_failing)
        return [
            *(f"UNKNOWN: {gap.reason}" for gap in result.unknown),
            *(f"not covered: {gap.reason}" for gap in result.not_covered),
            *self.report.notes,
            *([left_out_line(left_out)] if left_out else []),
        ]


@mutable
class FleetTable:
    agents: list[str]
    projects: int = 0
    disagreements: list[Disagreement] = field(default_factory=list)
    unknown: list[Gap] = field(default_factory=list)
    not_covered: list[Gap] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """With nothing compared, there is nothing to call clean."""
        if self.disagreements:
            return "failed"
        return "unknown" if self.unknown or not self.projects else "clean"

    def json(self) -> str:
        return dump(
            {
                "command": "deps fleet",
                "verdict": self.verdict,
                "disagreements": self.disagreements,
                "unknown": gaps_json(self.unknown),
                "not_covered": gaps_json(self.not_covered),
            }
        )

    def text(self, colour: bool) -> str:
        page = Page(colour=colour)
        page.line(f"deps fleet: {self._summary()}", VERDICT_COLOURS[self.verdict])
        add_unknown(page, self.unknown)
        if self.disagreements:
            header, rows = self._table(page.who)
            page.table([header, *rows], ["dim"])
        page.legend()
        add_not_covered(page, self.not_covered)
        return page.text()

    def markdown(self) -> str:
        page = Markdown(
            f"Fleet dependencies: {counted(len(self.disagreements), 'disagreement')}, {self.verdict}"
        )
        page.notes([f"UNKNOWN on {gap.agent or 'the repository'}: {gap.reason}" for gap in self.unknown])
        page.table(*self._table(joined), "packages")
        page.notes([f"not covered on {gap.agent}: {gap.reason}" for gap in self.not_covered])
        return page.text()

    def _summary(self) -> str:
        rows, parts = self.disagreements, []
        if odd := list(dict.fromkeys(each.agent for row in rows for each in row.agents if each.problems)):
            parts.append(f"{counted(len(rows), 'package')} in disagreement, on {joined(odd)}")
        if blind := list(dict.fromkeys(gap.agent or "the repository" for gap in self.unknown)):
            parts.append(f"UNKNOWN on {joined(blind)}")
        if not (parts or self.projects):
            return "UNKNOWN, as no agent has a watched lock or environment"
        agreed = f"{counted(len(self.agents), 'agent')} agree on {counted(self.projects, 'project')}"
        return "; ".join(parts) or agreed

    def _table(self, label: Callable[[Sequence[str]], str]) -> tuple[list[str], list[list[str]]]:
        """Agents that are alike in every row share a column."""
        rows, columns = self.disagreements, defaultdict(list)
        cells = [
            {each.agent: _cell(each) for each in sorted(row.agents, key=lambda each: bool(each.problems))}
            for row in rows
        ]
        for agent in self.agents:
            if any(agent in row for row in cells):
                columns[tuple(row.get(agent, "") for row in cells)].append(agent)
        header = ["project", "package", "repository", *map(label, columns.values())]
        body = [[*_opening(row), *(column[index] for column in columns)] for index, row in enumerate(rows)]
        return header, body


def _opening(row: Disagreement) -> list[str]:
    return [row.project, row.package, "" if row.repository is None else ", ".join(row.repository) or "none"]


def _cell(agent: AgentVersions) -> str:
    sides = {"locked": agent.locked, "installed": agent.installed}
    told = {side: ", ".join(versions) or "none" for side, versions in sides.items() if versions is not None}
    text = "; ".join(f"{side} {versions}" for side, versions in told.items())
    if len(distinct := set(told.values())) == 1:
        (text,) = distinct
    return f"{text} (!)" if agent.problems else text
