"""Shell completion of the inventory's names. It only reads that file: no host, no template, no Ansible."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from fleetdeploy.cli.streams import write_out
from fleetdeploy.errors import Exit
from fleetdeploy.regex import regex
from fleetdeploy.resources import nearest_inventory

VARIABLE = "_FLEETDEPLOY_COMPLETE"

# bash puts a completion on the line unquoted, and the inventory may be a stranger's.
_HARMLESS = regex(r"\w[\w.@+/-]*")

Names = Callable[[dict[str, Any]], Iterator[Any]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> Exit:
    """Print the script that completes commands, agents, groups, checks and phases.

    \b
    Examples:
      eval "$(fleetdeploy completion bash)"   # in ~/.bashrc
      eval "$(fleetdeploy completion zsh)"    # in ~/.zshrc, after compinit
      fleetdeploy completion fish > ~/.config/fish/completions/fleetdeploy.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "fleetdeploy", VARIABLE).source()
    # click's script for fish would cut `bob,li` short at its comma.
    return write_out(script.replace('string split ","', 'string split -m1 ","') + "\n")


def teach(command: click.Command) -> None:
    """Gives each parameter that takes the inventory's names its completion, in every command."""
    arguments: dict[str | None, Names] = {"phase": _phases, "check": _checks, "compare": _groups}
    for parameter in command.params:
        if parameter.name == "limit":
            parameter.shell_complete = partial(_complete, _agents_and_groups)  # type: ignore[method-assign]
        elif isinstance(parameter, click.Argument) and command.name in arguments:
            parameter.shell_complete = partial(_complete, arguments[command.name])  # type: ignore[method-assign]
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        teach(inner)


def _complete(names_in: Names, context: click.Context, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from fleetdeploy.formats.yaml import read_yaml

    try:
        named = context.params.get("named_inventory")
        path = Path(os.path.expanduser(named)) if isinstance(named, Path) else nearest_inventory()
        names = list(names_in(_mapping(read_yaml(path.read_bytes()).data))) if path and path.is_file() else []
    except Exception:  # whatever is wrong, the middle of a command line is no place to tell it
        return []
    start = re.split(r"[,&!]", typed)[-1]
    before = typed.removesuffix(start)
    fitting = (name for name in names if isinstance(name, str) and name.startswith(start))
    return [CompletionItem(before + name) for name in dict.fromkeys(fitting) if _HARMLESS.fullmatch(name)]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _phases(data: dict[str, Any]) -> Iterator[Any]:
    return (_mapping(phase).get("name") for phase in _list(data.get("phases")))


def _checks(data: dict[str, Any]) -> Iterator[Any]:
    return (_mapping(check).get("name") for check in _list(data.get("checks")))


def _groups(data: dict[str, Any]) -> Iterator[Any]:
    yield from _mapping(data.get("groups"))
    for agent in _mapping(data.get("agents")).values():
        yield from _list(_mapping(agent).get("groups"))


def _agents_and_groups(data: dict[str, Any]) -> Iterator[Any]:
    yield from _mapping(data.get("agents"))
    yield from _groups(data)
