"""What knowing the inventory adds to the semgrep rules' hits, and takes away."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fleetdeploy.lint.checks import agent_values
from fleetdeploy.lint.checks.registry import CHECKS
from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.shipment import Shipment, Shipped
from fleetdeploy.text import joined


def judged(shipment: Shipment, literals: Sequence[Hit]) -> list[Hit]:
    found = [hit for check in CHECKS for hit in check(shipment)]
    # Whose value it is, and which variable holds it, says more than that it looks personal.
    better = defaultdict(list)
    for hit in found:
        if hit.variable:
            better[hit.text].append(hit)
    shipped = {each.text: each for each in shipment.everything}
    return found + [
        hit
        for hit in literals
        if not any(
            hit.overlaps(other) and (hit.kind != "secret" or other.kind == "secret")
            for other in better[hit.text]
        )
        and not (hit.text in shipped and _is_excused(shipment, shipped[hit.text], hit))
    ]


def _is_excused(shipment: Shipment, shipped: Shipped, hit: Hit) -> bool:
    if not shipped.path:
        # Addresses, names and tokens are what an inventory is for.
        return hit.kind != "path" or len(shipped.agents) == 1
    receivers = agent_values.receivers(shipped, hit)
    if hit.kind == "secret" or len(receivers) != 1:
        return False
    own_values = agent_values.values_of(shipment.fleet, receivers[0])
    return any(
        re.search(rf"(?<![\w-]){re.escape(value)}(?![\w-])", hit.literal)
        for value in own_values
        if re.search(r"\w\w", value)
    )


def not_covered(shipment: Shipment) -> Iterator[str]:
    """Lint asks no host and no ssh_config."""
    agents = shipment.fleet.inventory.agents.values()
    if source := shipment.fleet.inventory.options.ansible_inventory:
        yield f"the agents in {source}, as listing them may run a script"
    if homeless := [agent.name for agent in agents if agent.home is None]:
        yield f"values built on the home of {joined(homeless)}, as the inventory declares none"
