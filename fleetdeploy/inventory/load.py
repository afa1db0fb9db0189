"""Finds, reads and validates the inventory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fleetdeploy.errors import FormatError, InputError, Problem
from fleetdeploy.formats.yaml import Document, Unquoted, read_yaml
from fleetdeploy.inventory import unsupported
from fleetdeploy.inventory.check_entries import read_checks
from fleetdeploy.inventory.inventory import Agent, Inventory, Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.references import check_references, group_members, items
from fleetdeploy.inventory.schema import AgentOptions, InventoryOptions, variable_name
from fleetdeploy.inventory.step_entries import read_steps
from fleetdeploy.model import paths
from fleetdeploy.render.renderer import Renderer


def load_inventory(path: Path, assignments: Sequence[str] = (), *, may_be_partial: bool = False) -> Inventory:
    """`assignments` are the NAME=VALUE texts of --var. A partial inventory lacks Ansible's agents."""
    path = Path(os.path.abspath(path))
    shown = os.path.relpath(path) if not os.path.relpath(path).startswith("../../") else str(path)
    extra_variables = dict(map(_assignment, assignments))
    document = _read(path, shown)
    data, mistakes = document.data, Mistakes(shown, document)
    for mistake in document.mistakes:
        mistakes.add_at(shown, mistake.line or 1, mistake.what)
    templates = data.get("templates") if isinstance(data.get("templates"), str) else "templates"
    renderer = Renderer(path.parent / os.path.expanduser(templates))
    with mistakes.catching(()):
        options = InventoryOptions.model_validate(data)
    steps = [
        (route, [read_steps(phase.get(key), (*route, key), mistakes) for key in ("steps", "after_success")])
        for route, phase in items(data.get("phases"), ("phases",))
    ]
    checks = read_checks(data.get("checks"), ("checks",), mistakes)
    own_checks = [
        read_checks(phase.get("checks"), (*route, "checks"), mistakes)
        for route, phase in items(data.get("phases"), ("phases",))
    ]
    check_references(data, renderer, set(extra_variables), mistakes)
    if data.get("ansible_inventory") and not may_be_partial:
        unsupported.note(("ansible_inventory",), mistakes)
    mistakes.raise_if_any()
    agents = {name: _agent(name, agent, path.parent) for name, agent in options.agents.items()}
    phases = {
        phase.name: Phase(route, phase, main, after_success, own)
        for phase, (route, (main, after_success)), own in zip(options.phases, steps, own_checks, strict=True)
    }
    return Inventory(
        path, shown, document, options, agents, group_members(data), phases, checks, extra_variables, renderer
    )


def _read(path: Path, shown: str) -> Document:
    try:
        document = read_yaml(path.read_bytes())
    except OSError as error:
        raise InputError(
            Problem(f"cannot read the inventory: {error.strerror}", shown, "check -i")
        ) from error
    except FormatError as error:
        raise InputError(Problem(error.what, f"{shown}:{error.line or 1}")) from error
    if not isinstance(document.data, dict):
        hint = "the least that works is `agents: {NAME: {host: HOST}}`"
        raise InputError(Problem("an inventory is a mapping with `agents` in it", f"{shown}:1", hint))
    return document


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(Problem("a value has no `=`", "--var", "write NAME=VALUE"))
    try:
        return variable_name(name), Unquoted(value)
    except ValueError as error:
        raise InputError(Problem(str(error), f"--var {name}")) from error


def _agent(name: str, options: AgentOptions, folder: Path) -> Agent:
    home = options.home
    if home and options.transport == "local":
        home = os.path.join(folder, os.path.expanduser(home))
    return Agent(str(name), options, paths.normal(home) if home else None)
