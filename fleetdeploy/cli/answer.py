"""A program that asked for JSON or metrics gets one answer, however the command ends."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from itertools import pairwise, takewhile
from pathlib import Path

from fleetdeploy.cli.streams import complain, write_out
from fleetdeploy.frozen import mutable
from fleetdeploy.report.failure import Failure
from fleetdeploy.signals import SIGNALS
from fleetdeploy.text import without_ci_commands

METRICS = ".prom"
_OPENINGS = (b'{\n "format": ', b"# HELP fleetdeploy_")


@mutable
class Answer:
    command: str | None = None
    format_name: str = "text"
    report_paths: Sequence[Path] = ()
    agents: Callable[[], Iterable[str]] = field(default=lambda: ())  # those that the command is for
    is_guessed: bool = True
    is_given: bool = False

    def guess(self, command: str | None, arguments: Iterable[str]) -> None:
        """For a command line that turns out not to parse. What follows `--` is another program's."""
        words = [part for word in takewhile("--".__ne__, arguments) for part in _split(word)]
        pairs = list(pairwise(words))
        self.command = command
        self.format_name = dict(pairs).get("--format", "text")
        self.report_paths = [Path(value) for option, value in pairs if option == "--report"]

    @contextlib.contextmanager
    def giving(self) -> Iterator[None]:
        """Meanwhile a first signal waits, or it would leave half an object."""
        self.is_given = True
        with SIGNALS.held():
            yield

    def give_failure(self, failure: Failure) -> None:
        """Files too, as the last run's would go on saying that all is clean."""
        if self.is_given:
            return
        with self.giving():
            text = failure.json(self.command)
            for path in filter(self._may_replace, self.report_paths):
                if path.suffix.lower() == METRICS:
                    write_report(path, self._metrics(path))
                elif path.suffix.lower() == ".json":
                    write_report(path, text)
            if self.format_name == "json":
                write_out(without_ci_commands(text, "\\u{:04x}"))

    def _may_replace(self, path: Path) -> bool:
        """A guess may have taken the file of a wrapped command's own --report for ours."""
        try:
            return (
                not self.is_guessed
                or (path.is_file() and path.read_bytes().startswith(_OPENINGS))
                or not path.exists()
            )
        except OSError:
            return False

    def _metrics(self, path: Path) -> str:
        from fleetdeploy.report.prometheus import failure_metrics

        earlier = ""
        with contextlib.suppress(OSError):
            earlier = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        return failure_metrics(self.command or "", path.stem, earlier, self.agents())


ANSWER = Answer()


def _split(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def write_report(path: Path, text: str) -> bool:
    """Tells whether it could."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == METRICS and (path.is_file() or not path.exists()):
            _swap_in(Path(os.path.realpath(path)), text)
        else:
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        complain(f"error: --report {path}: cannot write it: {error.strerror}")
        return False
    return True


def _swap_in(path: Path, text: str) -> None:
    """An exporter reads *.prom at any moment, and as another user, so the mode is not a temporary file's."""
    new = path.with_name(f".writing-{secrets.token_hex(8)}")
    try:
        with new.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, new)
        with contextlib.suppress(OSError):
            os.chown(new, -1, path.stat().st_gid)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
