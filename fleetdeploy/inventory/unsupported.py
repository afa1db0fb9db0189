"""Keys that the schema knows and this version can't act on. Ignoring one would be a false "clean"."""

from collections.abc import Iterable, Iterator

from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.inventory import Agent, Inventory
from fleetdeploy.inventory.mistakes import Mistakes


def note_unsupported(inventory: Inventory, agents: Iterable[Agent], mistakes: Mistakes) -> None:
    for route in (route for agent in agents for route in _of_agent(agent)):
        note(route, mistakes)


def note(route: Route, mistakes: Mistakes) -> None:
    mistakes.add(route, "this version of fleetdeploy can't act on this, and won't pretend to", "remove it")


def _of_agent(agent: Agent) -> Iterator[Route]:
    if agent.options.container:
        yield "agents", agent.name, "container"
