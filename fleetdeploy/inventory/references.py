"""Checks between the parts of an inventory. They read the raw data, so that one mistake hides no other."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from fleetdeploy.errors import did_you_mean
from fleetdeploy.formats.options import as_list
from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.selection import NAMES_NO_AGENT, select
from fleetdeploy.render.renderer import Renderer, RenderError


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any, route: Route) -> Iterator[tuple[Route, dict[str, Any]]]:
    """The mappings of a list, or the one that stands for it."""
    for index, item in enumerate(as_list(value)):
        if isinstance(item, dict):
            yield ((*route, index) if isinstance(value, list) else route), item


def strings(value: Any, route: Route = ()) -> Iterator[tuple[Route, str]]:
    if isinstance(value, str):
        yield route, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*route, key))


def _groups_of(agent: Any) -> list[str]:
    return [name for name in as_list(mapping(agent).get("groups")) if isinstance(name, str)]


def group_members(data: dict[str, Any], imported: Sequence[str] = ()) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {name: [] for name in (*mapping(data.get("groups")), *imported)}
    for name, agent in mapping(data.get("agents")).items():
        for group in dict.fromkeys(_groups_of(agent)):
            groups.setdefault(group, []).append(name)
    return groups


def check_references(
    data: dict[str, Any],
    renderer: Renderer,
    overridden: set[str],
    mistakes: Mistakes,
    imported: Sequence[str] | None,
) -> None:
    """`imported` are Ansible's groups; None if it has some that were not listed."""
    agents, groups = mapping(data.get("agents")), group_members(data, imported or ())
    is_whole = imported is not None
    _check_agents(agents, groups.keys() - (imported or ()), mistakes)
    if is_whole:
        _check_group_names(agents, mapping(data.get("groups")), groups, mistakes)
    _check_phase_names(data, mistakes)
    _check_rules(data, mistakes)
    _check_requirements(data, mistakes)
    if is_whole and data.get("agents") in (None, {}):
        mistakes.add(("agents",), "there are none", "add one, as in `agents: {NAME: {host: HOST}}`")
    for route, expressions in _selections(data) if agents and is_whole else ():
        with mistakes.catching(route):
            select(expressions, agents, groups)
    for route, text in strings(data):
        with mistakes.catching(route):
            renderer.names_in(text)
    for name, agent in agents.items():
        _check_cycles(data, name, agent, renderer, overridden, mistakes)


def _check_agents(agents: dict[str, Any], own_groups: set[str], mistakes: Mistakes) -> None:
    for name, agent in agents.items():
        if name in own_groups:
            mistakes.add(
                ("agents", name), "a group has this name too", "rename one, so that --limit is clear"
            )
        home = mapping(agent).get("home")
        is_here = mapping(agent).get("transport") == "local" and not mapping(agent).get("container")
        if isinstance(home, str) and not is_here and not home.startswith("/"):
            mistakes.add(
                ("agents", name, "home"), "this must be an absolute path", "or leave it out to ask the host"
            )
        if isinstance(home, str) and "{{" in home:
            mistakes.add(("agents", name, "home"), "this can't hold a template", "write the path out")


def _check_group_names(
    agents: dict[str, Any], declared: dict[str, Any], groups: Mapping[str, list[str]], mistakes: Mistakes
) -> None:
    """Naming a group creates it, so a slip would quietly leave an agent unprotected."""
    empty = [name for name in declared if not groups[name]]
    for name, agent in agents.items():
        for group in _groups_of(agent):
            if group not in declared and (near := get_close_matches(group, empty, 1, 0.85)):
                what = f"`{group}` is not under `groups`, while `{near[0]}` is and has no agents"
                mistakes.add(
                    ("agents", name, "groups"), what, f"did you mean `{near[0]}`? If not, declare both"
                )


def _check_phase_names(data: dict[str, Any], mistakes: Mistakes) -> None:
    seen = set()
    for route, phase in items(data.get("phases"), ("phases",)):
        name = phase.get("name")
        if isinstance(name, str):
            if name in seen:
                mistakes.add((*route, "name"), f"another phase is already called `{name}`", "rename one")
            seen.add(name)


def _check_rules(data: dict[str, Any], mistakes: Mistakes) -> None:
    tolerate = list(items(data.get("tolerate"), ("tolerate",)))
    phases = [*items(data.get("phases"), ("phases",)), *items(data.get("checks"), ("checks",))]
    expect = [rule for route, phase in phases for rule in items(phase.get("expect"), (*route, "expect"))]
    for route, rule in tolerate + expect:
        check_empty_parts(rule, route, mistakes)
    for route, rule in tolerate:
        if "required" in rule:
            mistakes.add(
                (*route, "required"), "a tolerated change can't be required", "use a phase's `expect`"
            )


def check_empty_parts(rule: Mapping[str, Any], route: Route, mistakes: Mistakes) -> None:
    """Elsewhere an empty key is the same as none. In a rule, that would let more pass than was meant."""
    for key in ("kind", "change", "match", "source", "to"):
        if key in rule and not rule[key]:
            mistakes.add(
                (*route, key), "this is empty, so it would match anything", "fill it in, or remove it"
            )
    if "agents" in rule and not rule["agents"]:
        mistakes.add((*route, "agents"), NAMES_NO_AGENT)


def _check_requirements(data: dict[str, Any], mistakes: Mistakes) -> None:
    for route, phase in items(data.get("phases"), ("phases",)):
        checks = [*items(data.get("checks"), ()), *items(phase.get("checks"), ())]
        names = {str(check.get("name")).strip() for _, check in checks}
        for at, name in strings(phase.get("requires"), (*route, "requires")):
            if name not in names:
                mistakes.add(
                    at, f"there is no check `{name}`", did_you_mean(name, names) or "add it under `checks`"
                )


def _selections(data: dict[str, Any]) -> Iterator[tuple[Route, list[str]]]:
    holders = list(items(data.get("tolerate"), ("tolerate",)))
    for route, phase in [*items(data.get("phases"), ("phases",)), *items(data.get("checks"), ("checks",))]:
        holders.append((route, phase))
        for part in ("expect", "checks", "steps", "after_success", "recover"):
            for at, item in items(phase.get(part), (*route, part)):
                holders.append((at, item))
                holders += [
                    ((*at, key), inner)
                    for key, inner in item.items()
                    if isinstance(inner, dict) and key != "env"
                ]
    for route, holder in holders:
        if "agents" in holder:
            yield (*route, "agents"), [text for _, text in strings(holder["agents"])]


def _check_cycles(
    data: dict[str, Any], name: str, agent: Any, renderer: Renderer, overridden: set[str], mistakes: Mistakes
) -> None:
    declared = mapping(data.get("groups"))
    levels: list[tuple[Route, Any]] = [((), data)]
    levels += [(("groups", group), declared.get(group)) for group in _groups_of(agent)]
    levels.append((("agents", name), agent))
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
        return
    except CycleError as error:
        cycle = error.args[1][::-1]
        what = f"these variables refer to one another in a cycle: {' -> '.join(cycle)}"
        mistakes.add(
            variables[cycle[0]][0], what, "a later level replaces a variable and can't extend it", name
        )
