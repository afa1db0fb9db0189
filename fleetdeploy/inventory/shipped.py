"""What phases send to agents, for lint."""

import os
from collections.abc import Iterator, Sequence

from fleetdeploy.inventory.agent_view import AgentView, placeholder_home
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.inventory.inventory import Agent, Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.references import strings
from fleetdeploy.model.finding import LintSource
from fleetdeploy.render.values import is_on
from fleetdeploy.steps.registry import STEPS
from fleetdeploy.text import to_bytes


def render_offline(
    fleet: FleetView, phases: Sequence[Phase], agents: Sequence[Agent], mistakes: Mistakes
) -> None:
    """Renders all that these agents would get, contacting none. This also reads what ships."""
    for agent in agents:
        view = AgentView(fleet, agent, placeholder_home(agent), mistakes)
        view.watch()
        view.declared()
        for phase in phases:
            if agent.name in fleet.chosen(phase.options.agents):
                view.declared(phase.options.expect, (*phase.route, "expect"))
                view.steps(phase.steps + phase.after_success, "step")


def shipped_sources(fleet: FleetView, phases: Sequence[Phase]) -> list[LintSource]:
    """The files read by rendering so far, and the phases' commands."""
    files = {**fleet.inventory.renderer.files_read, **fleet.copied}
    sources = [LintSource(os.path.relpath(path), content) for path, content in files.items()]
    return sources + [source for phase in phases for source in _commands(fleet, phase)]


def _commands(fleet: FleetView, phase: Phase) -> Iterator[LintSource]:
    """A command for the controller, or for one agent alone, may well hold that machine's own paths."""
    inventory = fleet.inventory
    for entry in phase.steps + phase.after_success:
        reached = fleet.chosen(phase.options.agents) & fleet.chosen(entry.agents)
        if len(reached) < 2 or is_on(entry.options.get("local")):
            continue
        for name in STEPS[entry.kind].LINTED:
            for route, text in strings(entry.options.get(name), entry.routes.get(name, ())):
                place, path = inventory.document.place(route), os.path.relpath(inventory.path)
                yield LintSource(path, to_bytes(text), place.value_line, place.value_column, is_command=True)
