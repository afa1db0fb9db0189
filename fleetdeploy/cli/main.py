"""The command line, and the one handler that turns every failure into a message and an exit code."""

import contextlib
import gc
import io
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from fleetdeploy import __version__
from fleetdeploy.cli import adoption, baselines, completion, rollouts, signals
from fleetdeploy.cli.deps import deps
from fleetdeploy.cli.options import fleet_options, invocation, shared_options
from fleetdeploy.cli.streams import complain
from fleetdeploy.errors import Exit, FleetError, InputError, Interrupted


class _Commands(click.Group):
    """Its help goes by what the user wants to do."""

    SECTIONS = (
        ("Start", "demo init agents schema completion"),
        ("Look", "snapshot show diff compare check"),
        ("Deploy", "phase wrap status log resume rollback"),
        ("Keep watch", "baseline drift accept"),
        ("In git and CI", "lint deps"),
    )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in self.SECTIONS:
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(10), self.commands[name].get_short_help_str(100)) for name in names.split()]
                )


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="fleetdeploy %(version)s")
def cli() -> None:
    """Roll changes out over SSH, and stop on any change that nobody declared.

    \b
    Examples:
      fleetdeploy demo                  see it work, on a scratch fleet
      fleetdeploy init myhost           write a first inventory
      fleetdeploy phase sync            what would the phase change?
      fleetdeploy phase sync --apply    roll it out, canary first

    \b
    Exit codes:
      0 clean   1 findings   2 bad input   3 could not look   4 locked
      70 our bug   130, 143 interrupted
    """


@cli.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder. Default: a temporary one.",
)
def demo(folder: Path | None) -> Exit:
    """Roll the example out on five local agents in a scratch folder.

    It connects to nothing, and leaves your own crontab and services alone.

    \b
    Examples:
      fleetdeploy demo
      fleetdeploy demo --dir scratch
    """
    from fleetdeploy.demo.tour import tour
    from fleetdeploy.lint import semgrep

    return tour(folder, can_lint=semgrep.is_usable())


@cli.command()
@shared_options
def agents(**shared: Any) -> Exit:
    """List the agents, contacting none.

    \b
    Examples:
      fleetdeploy agents
      fleetdeploy agents --limit 'workers,!bob' --format json
    """
    from fleetdeploy.cli.commands.agents import agents

    return agents(invocation(shared))


@cli.command()
@click.option("--name", metavar="NAME", help="A name to use in place of the snapshot's id.")
@fleet_options
def snapshot(name: str | None, **shared: Any) -> Exit:
    """Store what is on the agents now. It changes nothing there.

    \b
    Examples:
      fleetdeploy snapshot --name before-upgrade
      fleetdeploy snapshot --limit workers
    """
    from fleetdeploy.cli.commands.snapshots import snapshot

    return snapshot(invocation(shared), name)


@cli.command()
@click.argument("reference", metavar="[SNAPSHOT]", default="latest")
@shared_options
def show(reference: str, **shared: Any) -> Exit:
    """Print a stored snapshot, by name or id; by default the latest.

    \b
    Examples:
      fleetdeploy show before-upgrade --limit bob
      fleetdeploy show --format json
    """
    from fleetdeploy.cli.commands.snapshots import show

    return show(invocation(shared), reference)


@cli.command()
@click.argument("first", metavar="[A", required=False)
@click.argument("second", metavar="[B]]", required=False)
@fleet_options
def diff(first: str | None, second: str | None, **shared: Any) -> Exit:
    """Show what changed between snapshots, or since one.

    \b
    Examples:
      fleetdeploy diff                   the last two snapshots
      fleetdeploy diff before-upgrade    that one against the fleet now
      fleetdeploy diff monday friday
    """
    from fleetdeploy.cli.commands.snapshots import diff

    return diff(invocation(shared), first, second)


@cli.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--fail-on",
    type=click.Choice(["unexpected", "losses", "never"]),
    default="losses",
    help="Which undeclared changes fail. Default: losses (removed, disabled, stopped, changed type).",
)
@click.option(
    "--expect", multiple=True, metavar="RULE", help="A change to allow, written as in a phase's `expect`."
)
@fleet_options
def wrap(command: tuple[str, ...], fail_on: Any, expect: tuple[str, ...], **shared: Any) -> Exit:
    """Run another tool's deploy between two snapshots.

    \b
    Examples:
      fleetdeploy wrap -- ansible-playbook site.yml
      fleetdeploy wrap --fail-on unexpected --expect '{kind: file, match: "app/**"}' -- ./deploy.sh
    """
    from fleetdeploy.cli.commands.wrap import wrap

    return wrap(invocation(shared), command, fail_on, expect)


@cli.command()
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=click.Path(path_type=Path))
@click.option("--fix", is_flag=True, help="Put variables in place of the literals that the inventory knows.")
@click.option("--diff", is_flag=True, help="Show what --fix would do, and change nothing.")
@click.option("--explain", metavar="RULE", help="Print why a rule exists and how to satisfy it.")
@click.option(
    "--rules",
    "rule_folders",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Also run the semgrep rules in DIR. Repeatable.",
)
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Default: .fleetdeploy-lint-baseline.json beside the inventory, or here.",
)
@click.option("--write-baseline", is_flag=True, help="Accept today's findings, so that only new ones fail.")
@shared_options
def lint(explain: str | None, **options: Any) -> Exit:
    """Reject literals that fit only one agent. It contacts none, and runs nothing of yours.

    With no PATH it checks the inventory and all that it ships, or with no inventory the working
    folder. It also has the formats markdown, sarif and github.

    \b
    Examples:
      fleetdeploy lint
      fleetdeploy lint --fix --diff
      fleetdeploy lint scripts/ --format github --report lint.sarif
      fleetdeploy lint --explain home-path
    """
    from fleetdeploy.cli.commands.lint import LintOptions, lint
    from fleetdeploy.lint.explanations import explanation

    if explain is not None:
        click.echo(explanation(explain), nl=False)
        return Exit.CLEAN
    own = {name: options.pop(name) for name in LintOptions.__annotations__}
    return lint(invocation(options), LintOptions(**own))


for command in (deps, *adoption.COMMANDS, *rollouts.COMMANDS, *baselines.COMMANDS):
    cli.add_command(command)
completion.teach(cli)


def main() -> None:
    # Imports and snapshots make many objects and few cycles: at the default, a sixth of a run is collection.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signals.install()
    code = Exit.INTERRUPTED
    with contextlib.suppress(Interrupted):
        code = _run()
    _drop_unwritable_progress()
    gc.freeze()  # spares the last collection, of everything
    sys.exit(signals.exit_code() or code)


def _drop_unwritable_progress() -> None:
    """As after `2>&1 | head`. Python would try again as it exits, and replace the verdict with 120."""
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _run() -> Exit:
    try:
        return Exit(cli.main(prog_name="fleetdeploy", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return Exit.BAD_INPUT
    except FleetError as error:
        for problem in error.problems if isinstance(error, InputError) else [error]:
            complain(f"error: {problem}")
        return error.exit_code
    except Interrupted as interruption:
        complain(str(interruption))
        return interruption.exit_code
    except Exception as error:
        _report_bug(error)
        return Exit.BUG


def _report_bug(error: Exception) -> None:
    from fleetdeploy.masking import Redactor

    complain(
        f"error: a bug in fleetdeploy {__version__}, so nothing can be called clean; please report this:"
    )
    complain(Redactor().mask(f"  {type(error).__name__}: {error}"[:500]))
    for frame in traceback.extract_tb(error.__traceback__)[-6:]:
        complain(f"  in {frame.name}, {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}")
