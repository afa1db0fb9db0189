"""The options that commands share. Nothing heavy is imported here, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fleetdeploy.formats.durations import parse_seconds

if TYPE_CHECKING:
    from fleetdeploy.cli.invocation import Invocation

Command = TypeVar("Command", bound=Callable[..., Any])


def _seconds(context: click.Context, parameter: click.Parameter, text: str) -> float:
    try:
        return parse_seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def seconds_or_zero(context: click.Context, parameter: click.Parameter, text: str) -> float:
    return 0 if text in ("0", "0s") else _seconds(context, parameter, text)


class _OutputOption(click.Option):
    """Its help names the formats, or the extensions, of the command that it is shown for."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from fleetdeploy.report.registry import formats_of

        formats, record = formats_of(_command_name(ctx)), super().get_help_record(ctx)
        extensions = ", ".join(first for each in formats.values() for first in each.extensions[:1])
        return record and (record[0], record[1].format(formats=", ".join(formats), extensions=extensions))


def _command_name(context: click.Context) -> str:
    return context.command_path.partition(" ")[2]


_SHARED = (
    click.option(
        "-i",
        "--inventory",
        "inventory_path",
        type=click.Path(path_type=Path),
        envvar="FLEETDEPLOY_INVENTORY",
        metavar="FILE",
        help="Default: $FLEETDEPLOY_INVENTORY, else inventory.yaml here or above.",
    ),
    click.option(
        "--limit",
        multiple=True,
        metavar="AGENTS",
        help="Names, groups and globs, comma-separated; & intersects, ! excludes.",
    ),
    click.option(
        "--var",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Wins over the inventory. Repeatable.",
    ),
    click.option(
        "--state-dir",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Default: .fleetdeploy beside the inventory.",
    ),
    click.option(
        "--format",
        "format_name",
        default="text",
        metavar="FORMAT",
        cls=_OutputOption,
        help="One of {formats}. Default: text.",
    ),
    click.option(
        "--report",
        "report_paths",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        cls=_OutputOption,
        help="Also write the result to FILE, whose extension picks the format: {extensions}. Repeatable.",
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print nothing when all is clean."),
)
_CONNECTING = (
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        default=32,
        metavar="N",
        help="Agents at a time. Default: 32.",
    ),
    click.option(
        "--timeout",
        "silence",
        default="60s",
        callback=_seconds,
        metavar="TIME",
        help="Give up on an agent that says nothing for this long. Default: 60s.",
    ),
    click.option("--ask-sudo-pass", is_flag=True, help="Ask once for the password that sudo wants."),
    click.option(
        "--rehash", is_flag=True, help="Read every file, also those whose times and size have not moved."
    ),
)


def shared_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def fleet_options(command: Command) -> Command:
    """For commands that contact agents."""
    for option in reversed(_CONNECTING):
        command = option(command)
    return shared_options(command)


def invocation(shared: dict[str, Any]) -> "Invocation":
    from fleetdeploy.cli.invocation import Invocation

    return Invocation(**shared, command=_command_name(click.get_current_context()))
