"""Keys that the schema knows and this version can't act on. Ignoring one would be a false "clean"."""

from collections.abc import Iterable, Iterator

from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.inventory import Agent, Inventory, Phase
from fleetdeploy.inventory.mistakes import Mistakes


def note_unsupported(
    inventory: Inventory, agents: Iterable[Agent], phases: Iterable[Phase], mistakes: Mistakes
) -> None:
    routes = [route for agent in agents for route in _of_agent(agent)]
    routes += [route for phase in phases for route in _of_phase(phase)]
    for route in routes:
        note(route, mistakes)


def note_checks(inventory: Inventory, mistakes: Mistakes) -> None:
    """For the commands that would run them."""
    if inventory.options.checks:
        note(("checks",), mistakes)


def note(route: Route, mistakes: Mistakes) -> None:
    mistakes.add(route, "this version of fleetdeploy can't act on this, and won't pretend to", "remove it")


def _of_agent(agent: Agent) -> Iterator[Route]:
    if agent.options.container:
        yield "agents", agent.name, "container"


def _of_phase(phase: Phase) -> Iterator[Route]:
    for key in ("requires", "checks"):
        if getattr(phase.options, key):
            yield *phase.route, key
    if phase.options.on_failure == "rollback":
        yield *phase.route, "on_failure"
