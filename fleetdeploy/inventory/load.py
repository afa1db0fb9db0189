"""Finds, reads and validates the inventory."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from fleetdeploy.errors import FormatError, InputError, Problem, did_you_mean
from fleetdeploy.formats.ansible_files import looks_like_inventory
from fleetdeploy.formats.options import as_list, build_without_plugins, mapping
from fleetdeploy.formats.yaml import MAX_BYTES, Document, Route, Unquoted, read_yaml
from fleetdeploy.inventory.ansible import Imported, Lister, import_hosts, list_inventory
from fleetdeploy.inventory.entries import items, read_checks, read_steps, strings
from fleetdeploy.inventory.inventory import AgentEntry, FromAnsible, Inventory, Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.schema import AgentOptions, InventoryOptions, variable_name
from fleetdeploy.inventory.selection import NAMES_NO_AGENT, select
from fleetdeploy.model import paths
from fleetdeploy.render.renderer import Renderer, RenderError, Style
from fleetdeploy.resources import INVENTORY_NAME
from fleetdeploy.text import decode_file

Written = dict[str, Any]  # the inventory as YAML gave it, which may be wrong in any way


def load_inventory(
    path: Path,
    assignments: Sequence[str] = (),
    *,
    may_be_partial: bool = False,
    content: bytes | None = None,
    lister: Lister = list_inventory,
) -> Inventory:
    """`assignments` are the NAME=VALUE texts of --var. `content` stands for a file that isn't written yet.

    A partial inventory lacks Ansible's agents, as listing them may run a script.
    """
    path = Path(os.path.abspath(path))
    shown = os.path.relpath(path) if not os.path.relpath(path).startswith("../../") else str(path)
    extra_variables = dict(map(_assignment, assignments))
    document = _read(path, shown, content)
    data, mistakes = document.data, Mistakes(shown, document)
    for mistake in document.mistakes:
        mistakes.add_at(shown, mistake.line or 1, mistake.what)
    templates = data.get("templates") if isinstance(data.get("templates"), str) else "templates"
    renderer = Renderer(path.parent / os.path.expanduser(templates))
    build_without_plugins(InventoryOptions)
    with mistakes.catching(()):
        options = InventoryOptions.model_validate(data)
    source, imported = data.get("ansible_inventory"), None
    if isinstance(source, str) and source.strip() and not may_be_partial:
        with mistakes.catching(("ansible_inventory",)):
            own = mapping(data.get("agents"))
            imported = import_hosts(
                path.parent / os.path.expanduser(source), path.parent, own, renderer, lister
            )
            only_own = {name: agent for name, agent in own.items() if name not in imported.agents}
            data = data | {"agents": imported.agents | only_own}
    is_partial = bool(source) and not imported
    imported = imported or Imported()
    steps = [
        (route, [read_steps(phase.get(key), (*route, key), mistakes) for key in ("steps", "after_success")])
        for route, phase in items(data, "phases")
    ]
    checks = read_checks(data, (), mistakes)
    own_checks = [read_checks(phase, route, mistakes) for route, phase in items(data, "phases")]
    groups = _group_members(data, imported.groups)
    # These read the raw data, so that one mistake hides no other.
    _check_agents(data, groups.keys() - imported.groups, mistakes)
    if not is_partial:
        _check_group_names(data, groups, mistakes)
    _check_phase_names(data, mistakes)
    _check_rules(data, mistakes)
    _check_requirements(data, mistakes)
    if not is_partial:
        _check_selections(data, groups, mistakes)
    _check_templates(data, renderer, set(extra_variables), mistakes)
    mistakes.raise_if_any()
    if imported.agents:
        options = InventoryOptions.model_validate(data)
    agents = {
        name: _agent(name, agent, path.parent, imported.details.get(name, FromAnsible()))
        for name, agent in options.agents.items()
    }
    phases = {
        phase.name: Phase(route, phase, main, after_success, own)
        for phase, (route, (main, after_success)), own in zip(options.phases, steps, own_checks, strict=True)
    }
    inventory = Inventory(
        path,
        shown,
        document,
        options,
        agents,
        groups,
        phases,
        checks,
        extra_variables,
        renderer,
        is_partial,
        imported.fleet,
    )
    style = options.template_style
    renderer.style = Style(style == "ansible", frozenset() if style else inventory.ansible_names)
    return replace(inventory, agents={name: _with_sudo(agent, inventory) for name, agent in agents.items()})


def _read(path: Path, shown: str, content: bytes | None) -> Document:
    if content is None and is_ansibles(path):
        raise InputError(
            Problem("this is Ansible's inventory, and -i takes fleetdeploy's", shown, from_ansible(shown))
        )
    try:
        if content is None:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)  # it may be a link to a device
        document = read_yaml(content)
    except OSError as error:
        problem = Problem(f"cannot read the inventory: {error.strerror}", shown, "check -i")
        raise InputError(problem) from error
    except FormatError as error:
        raise InputError(Problem(error.what, f"{shown}:{error.line or 1}")) from error
    if not isinstance(document.data, dict):
        hint = "the least that works is `agents: {NAME: {host: HOST}}`"
        raise InputError(Problem("an inventory is a mapping with `agents` in it", f"{shown}:1", hint))
    return document


def is_ansibles(path: Path) -> bool:
    """Whether it seems to be an inventory of Ansible's, and none of ours."""
    if path.is_dir():
        is_ours = (path / INVENTORY_NAME).is_file() and not is_ansibles(path / INVENTORY_NAME)
        return not is_ours and any(
            each.name in ("group_vars", "host_vars") or (each.is_file() and is_ansibles(each))
            for each in path.glob("*")
        )
    if not (path.is_file() and os.access(path, os.R_OK)):  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        text = decode_file(file.read(MAX_BYTES), "replace")
    if re.search(r"""(?m)(?:^|[{,]) *["']?(?:agents|ansible_inventory|phases)["']?\s*:""", text):
        return False
    return path.suffix == ".ini" or path.name == "hosts" or looks_like_inventory(text)


def from_ansible(shown: str) -> str:
    return (
        f"run `fleetdeploy init --ansible {shlex.quote(shown)}`, or write `ansible_inventory: {shown}`"
        f" in {INVENTORY_NAME}; then leave -i out"
    )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(Problem("a value has no `=`", "--var", "write NAME=VALUE"))
    try:
        return variable_name(name), Unquoted(value)
    except ValueError as error:
        raise InputError(Problem(str(error), f"--var {name}")) from error


def _agent(name: str, options: AgentOptions, folder: Path, ansible: FromAnsible) -> AgentEntry:
    home = options.home
    if home and options.transport == "local" and not options.container:
        home = os.path.join(folder, os.path.expanduser(home))
    return AgentEntry(str(name), options, paths.normal(home) if home else None, ansible)


def _with_sudo(agent: AgentEntry, inventory: Inventory) -> AgentEntry:
    """The fleet's is for servers: it must not make us root on this machine, and few images have sudo."""
    fleet, *nearer = (level for _, level in inventory.levels(agent))
    is_ours = any("sudo" in level.model_fields_set for level in (fleet, *nearer))
    is_a_server = not (agent.is_local or agent.options.container)
    if is_ours or not is_a_server:
        agent = replace(agent, ansible=replace(agent.ansible, become="", become_trouble=""))
    sudo = (agent.ansible.become or fleet.sudo) if is_a_server else ""
    for level in nearer:
        if "sudo" in level.model_fields_set:
            sudo = level.sudo
    return replace(agent, options=agent.options.model_copy(update={"sudo": sudo}))


def _groups_of(agent: Any) -> list[str]:
    return [name for name in as_list(mapping(agent).get("groups")) if isinstance(name, str)]


def _group_members(data: Written, imported: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {name: [] for name in (*mapping(data.get("groups")), *imported)}
    for name, agent in mapping(data.get("agents")).items():
        for group in dict.fromkeys(_groups_of(agent)):
            groups.setdefault(group, []).append(name)
    return groups


def _check_agents(data: Written, own_groups: set[str], mistakes: Mistakes) -> None:
    for name, agent in mapping(data.get("agents")).items():
        at, home = ("agents", name), mapping(agent).get("home")
        if name in own_groups:
            mistakes.add(at, "a group has this name too", "rename one, so that --limit is clear")
        is_here = mapping(agent).get("transport") == "local" and not mapping(agent).get("container")
        if isinstance(home, str) and not is_here and not home.startswith("/"):
            mistakes.add((*at, "home"), "this must be an absolute path", "or leave it out to ask the host")
        if isinstance(home, str) and "{{" in home:
            mistakes.add((*at, "home"), "this can't hold a template", "write the path out")


def _check_group_names(data: Written, groups: Mapping[str, list[str]], mistakes: Mistakes) -> None:
    """Naming a group creates it, so a slip would quietly leave an agent unprotected."""
    declared = mapping(data.get("groups"))
    empty = [name for name in declared if not groups[name]]
    for name, agent in mapping(data.get("agents")).items():
        for group in _groups_of(agent):
            if group not in declared and (near := get_close_matches(group, empty, 1, 0.85)):
                what = f"`{group}` is not under `groups`, while `{near[0]}` is and has no agents"
                hint = f"did you mean `{near[0]}`? If not, declare both"
                mistakes.add(("agents", name, "groups"), what, hint)


def _check_phase_names(data: Written, mistakes: Mistakes) -> None:
    seen = set()
    for route, phase in items(data, "phases"):
        if isinstance(name := phase.get("name"), str):
            if name in seen:
                mistakes.add((*route, "name"), f"another phase is already called `{name}`", "rename one")
            seen.add(name)


def _check_rules(data: Written, mistakes: Mistakes) -> None:
    tolerate, phases = items(data, "tolerate"), items(data, "phases") + items(data, "checks")
    expect = [rule for route, phase in phases for rule in items(phase, "expect", route)]
    for at, rule in tolerate + expect:
        check_empty_parts(rule, at, mistakes)
    for at, rule in tolerate:
        if "required" in rule:
            mistakes.add((*at, "required"), "a tolerated change can't be required", "use a phase's `expect`")


def check_empty_parts(rule: Mapping[str, Any], at: Route, mistakes: Mistakes) -> None:
    """Elsewhere an empty key is the same as none. In a rule, that would let more pass than was meant."""
    for key in ("kind", "change", "match", "source", "to"):
        if key in rule and not rule[key]:
            mistakes.add((*at, key), "this is empty, so it would match anything", "fill it in, or remove it")
    if "agents" in rule and not rule["agents"]:
        mistakes.add((*at, "agents"), NAMES_NO_AGENT)


def _check_requirements(data: Written, mistakes: Mistakes) -> None:
    for route, phase in items(data, "phases"):
        checks = items(data, "checks") + items(phase, "checks")
        names = {str(check.get("name")).strip() for _, check in checks}
        for at, name in strings(phase.get("requires"), (*route, "requires")):
            if name not in names:
                hint = did_you_mean(name, names) or "add it under `checks`"
                mistakes.add(at, f"there is no check `{name}`", hint)


def _check_selections(data: Written, groups: Mapping[str, list[str]], mistakes: Mistakes) -> None:
    if data.get("agents") in (None, {}):
        mistakes.add(("agents",), "there are none", "add one, as in `agents: {NAME: {host: HOST}}`")
    agents, holders = mapping(data.get("agents")), items(data, "tolerate")
    for route, phase in items(data, "phases") + items(data, "checks"):
        holders.append((route, phase))
        for part in ("expect", "checks", "steps", "after_success", "recover"):
            for at, item in items(phase, part, route):
                holders.append((at, item))
                holders += [((*at, key), mapping(inner)) for key, inner in item.items() if key != "env"]
    for route, holder in holders:
        if agents and "agents" in holder:
            with mistakes.catching((*route, "agents")):
                select([text for _, text in strings(holder["agents"])], agents, groups)


def _check_templates(data: Written, renderer: Renderer, overridden: set[str], mistakes: Mistakes) -> None:
    for route, text in strings(data):
        with mistakes.catching(route):
            renderer.names_in(text)
    declared = mapping(data.get("groups"))
    for name, agent in mapping(data.get("agents")).items():
        groups = [(("groups", group), declared.get(group)) for group in _groups_of(agent)]
        levels: list[tuple[Route, Any]] = [((), data), *groups, (("agents", name), agent)]
        variables = {
            variable: ((*route, "vars", variable), value)
            for route, level in levels
            for variable, value in mapping(mapping(level).get("vars")).items()
            if variable not in overridden
        }
        try:
            uses = {
                variable: sorted({used for _, text in strings(value) for used in renderer.names_in(text)})
                for variable, (_, value) in variables.items()
            }
            TopologicalSorter(uses).prepare()
        except RenderError:
            continue
        except CycleError as error:
            cycle = error.args[1][::-1]
            what = f"these variables refer to one another in a cycle: {' -> '.join(cycle)}"
            hint = "a later level replaces a variable and can't extend it"
            mistakes.add(variables[cycle[0]][0], what, hint, name)
