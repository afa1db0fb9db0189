"""Each takes a shipment and yields hits."""

from collections.abc import Callable, Iterable

from fleetdeploy.lint.checks import agent_values, collisions, crontabs, rendering, syntax, verbatim
from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.shipment import Shipment

CHECKS: tuple[Callable[[Shipment], Iterable[Hit]], ...] = (
    agent_values.check,
    rendering.check,
    syntax.check,
    verbatim.check,
    crontabs.check,
    collisions.check,
)
