"""Where a command's result goes, and the exit code that it calls for."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetdeploy.cli.answer import ANSWER, METRICS, write_report
from fleetdeploy.cli.streams import write_out
from fleetdeploy.errors import Exit, InputError, Problem, did_you_mean
from fleetdeploy.frozen import mutable
from fleetdeploy.model.progress import timed
from fleetdeploy.report.registry import FORMATS, Format, Printable, Reports, can_fail_by_row, formats_of
from fleetdeploy.results.result import Report, Verdict, outcome_of, overall_verdict
from fleetdeploy.snapshot.workspace import Workspace

if TYPE_CHECKING:
    from fleetdeploy.deploy.patches import Patches

_EXITS: dict[Verdict, Exit] = {"clean": Exit.CLEAN, "failed": Exit.FINDINGS, "unknown": Exit.UNKNOWN}


@mutable
class Output:
    command: str
    format_name: str
    report_paths: Sequence[Path]
    quiet: bool
    patches: "Patches | None" = None  # with --patch
    only_failing: bool = False

    def __post_init__(self) -> None:
        """A mistake in where the result goes must show before anything is touched."""
        self._formats = formats_of(self.command)
        if self.format_name not in self._formats:
            what = f"this command has no format `{self.format_name}`"
            raise InputError(Problem(what, "--format", did_you_mean(self.format_name, self._formats)))
        if self.only_failing and not can_fail_by_row(self.command):
            raise InputError(Problem("this command has no rows that fail", "--only", "leave it out"))
        for path in self.report_paths:
            self._format_of(path)
            is_in_place = path.exists() and path.suffix.lower() != METRICS
            if path.is_dir() or not os.access(path if is_in_place else _nearest_existing(path), os.W_OK):
                raise InputError(Problem("this file can't be written", f"--report {path}", "name another"))

    def _format_of(self, path: Path) -> Format:
        by_extension = {extension: each for each in self._formats.values() for extension in each.extensions}
        if path.suffix.lower() not in by_extension:
            hint = f"use one of {', '.join(by_extension)}"
            raise InputError(Problem("the extension names no format", f"--report {path}", hint))
        return by_extension[path.suffix.lower()]

    def finish_run(self, workspace: Workspace, reports: Sequence[Report]) -> Exit:
        """For commands that may have changed agents. The report comes first, whatever else then fails."""
        from fleetdeploy.notify.sending import tell_of_runs

        code = self.finish(reports)
        if not (runs := [report for report in reports if report.run and report.command != "plan"]):
            return code
        was_told = tell_of_runs(workspace, runs)
        workspace.prune()
        return code or (Exit.CLEAN if was_told else Exit.UNKNOWN)

    def finish(self, reports: Sequence[Report], *, is_complete: bool = True) -> Exit:
        """A command that failed to store or send something is not complete, and so at best unknown."""
        agents = (agent for report in reports for part in report.parts for agent in part.agents)
        is_news = outcome_of(reports) != "clean" or any(agent.set_aside for agent in agents)
        is_news |= any(report.command == "exec" for report in reports)
        code = self.emit(
            Reports(reports, is_complete=is_complete), overall_verdict(reports), is_the_point=is_news
        )
        return code or (Exit.CLEAN if is_complete else Exit.UNKNOWN)

    @timed("writing the result")
    def emit(self, result: Printable, verdict: Verdict, *, is_the_point: bool = False) -> Exit:
        """--quiet doesn't hide a listing that `is_the_point` of its command."""
        code, printed = _EXITS[verdict], ""
        shown: Any = result
        if self.patches and isinstance(result, Reports):
            shown = replace(result, reports=self.patches.attached_to(result.reports))
        if self.only_failing and hasattr(shown, "only_failing"):
            shown = replace(shown, only_failing=True)
        is_reports, is_terminal = isinstance(shown, Reports), sys.stdout.isatty()
        files = {
            path: self._format_of(path).write(replace(shown, name=path.stem) if is_reports else shown, False)
            for path in self.report_paths
        }
        if is_the_point or not self.quiet or verdict != "clean":
            colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
            if is_reports and is_terminal:
                shown = replace(shown, columns=max(shutil.get_terminal_size().columns, 40))
            printed = FORMATS[self.format_name].for_a_log(shown, colour)
        with ANSWER.giving():
            are_written = [write_report(path, text) for path, text in files.items()]
            delivery = write_out(printed)
        return code or delivery or (Exit.CLEAN if all(are_written) else Exit.UNKNOWN)


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in Path(os.path.realpath(path)).parents if folder.exists())
