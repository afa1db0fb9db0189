"""The entry point, and the one handler that turns every failure into a message and an exit code."""

import atexit
import contextlib
import gc
import io
import os
import sys
import traceback
from pathlib import Path

import click

from fleetdeploy import __version__
from fleetdeploy.cli.answer import ANSWER
from fleetdeploy.cli.group import cli
from fleetdeploy.cli.streams import complain, drop_unwritable_progress
from fleetdeploy.errors import Exit, FleetError, InputError, Interrupted, Problem
from fleetdeploy.report.failure import Failure
from fleetdeploy.signals import SIGNALS


def main() -> None:
    # Imports and snapshots make many objects and few cycles: at the default, a sixth of a run is collection.
    gc.set_threshold(500_000)
    status: list[Exit] = []
    atexit.register(_leave, status)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    ANSWER.guess(_command_in(sys.argv[1:]), sys.argv[1:])
    SIGNALS.install()
    outcome: Exit | Failure | None = None
    with contextlib.suppress(Interrupted):
        outcome = _run()
    if outcome is None:
        outcome = _interruption(Interrupted(SIGNALS.first or Exit.INTERRUPTED))
    if isinstance(outcome, Failure):
        with contextlib.suppress(Interrupted):
            ANSWER.give_failure(outcome)
        outcome = outcome.code
    drop_unwritable_progress()
    status.append(SIGNALS.first or outcome)
    sys.exit(status[0])


def _leave(status: list[Exit]) -> None:
    """As the last handler, this spares Python freeing every object. If output is stuck, Python tells."""
    with contextlib.suppress(OSError, ValueError, AttributeError, IndexError):
        sys.stdout.flush()
        os._exit(status[0])


def _command_in(arguments: list[str]) -> str | None:
    command: click.Command = cli
    names = []
    for word in arguments:
        if isinstance(command, click.Group) and word in command.commands:
            command = command.commands[word]
            names.append(word)
    return " ".join(names) or None


def _run() -> Exit | Failure:
    try:
        return Exit(cli.main(prog_name="fleetdeploy", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return Failure(Exit.BAD_INPUT, [Problem(error.format_message())])
    except FleetError as error:
        problems = error.problems if isinstance(error, InputError) else [Problem(str(error))]
        for problem in problems:
            complain(f"error: {problem}")
        return Failure(error.exit_code, problems)
    except Interrupted as interruption:
        complain(str(interruption))
        return _interruption(interruption)
    except MemoryError:
        problem = Problem(
            "this machine ran out of memory", hint="lower --jobs, and ship a large file with `copy`"
        )
        complain(f"error: {problem}")
        return Failure(Exit.UNKNOWN, [problem])
    except Exception as error:
        return _report_bug(error)


def _interruption(interruption: Interrupted) -> Failure:
    return Failure(interruption.exit_code, [Problem(str(interruption))])


def _report_bug(error: Exception) -> Failure:
    from fleetdeploy.masking import Redactor

    plea = f"a bug in fleetdeploy {__version__}, so nothing can be called clean; please report this:"
    what = Redactor().mask(f"{type(error).__name__}: {error}"[:500])
    complain(f"error: {plea}")
    complain(f"  {what}")
    for frame in traceback.extract_tb(error.__traceback__)[-6:]:
        complain(f"  in {frame.name}, {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}")
    return Failure(Exit.BUG, [Problem(f"{plea} {what}")])
