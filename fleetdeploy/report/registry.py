"""The output formats, and what can be printed in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from fleetdeploy.model.result import Report
from fleetdeploy.report.json_report import reports_json
from fleetdeploy.report.text_report import reports_text


class Printable(Protocol):
    def text(self, colour: bool) -> str: ...

    def json(self) -> str: ...


@dataclass(frozen=True)
class Reports:
    reports: Sequence[Report]

    def text(self, colour: bool) -> str:
        return reports_text(self.reports, colour)

    def json(self) -> str:
        return reports_json(self.reports)


@dataclass(frozen=True)
class Format:
    extensions: tuple[str, ...]
    write: Callable[[Any, bool], str]  # the flag asks for colour
    only_for: tuple[str, ...] = ()  # the commands that have it, if not all


_WITH_FINDINGS = ("lint", "deps check")

FORMATS = {
    "text": Format((".txt", ".log"), lambda result, colour: result.text(colour)),
    "json": Format((".json",), lambda result, _: result.json()),
    "markdown": Format(
        (".md",),
        lambda result, _: result.markdown(),
        (*_WITH_FINDINGS, "deps list", "deps diff", "deps fleet"),
    ),
    "sarif": Format((".sarif",), lambda result, _: result.sarif(), _WITH_FINDINGS),
    "github": Format((), lambda result, _: result.github(), (*_WITH_FINDINGS, "deps diff")),
}
