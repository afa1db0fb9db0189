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
    only_for: str | None = None  # the one command that has it


FORMATS = {
    "text": Format((".txt", ".log"), lambda result, colour: result.text(colour)),
    "json": Format((".json",), lambda result, _: result.json()),
    "sarif": Format((".sarif",), lambda result, _: result.sarif(), only_for="lint"),
    "github": Format((), lambda result, _: result.github(), only_for="lint"),
}
