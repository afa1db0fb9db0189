"""Runs the rules that know the inventory, and weighs semgrep's hits against what it says."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace

from fleetdeploy.lint.checks import agent_values, rendering, syntax
from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.rendered import RenderedFiles, Shipped
from fleetdeploy.text import joined

CHECKS: tuple[Callable[[RenderedFiles], Iterable[Hit]], ...] = (
    agent_values.check,
    rendering.check_templates,
    syntax.check_outputs,
    syntax.check_copies,
    syntax.check_crontabs,
    rendering.check_destinations,
)


def start_checks(rendered: RenderedFiles) -> Future[list[Hit]]:
    """They run while semgrep does, in a thread that an interruption doesn't wait for."""
    checked: Future[list[Hit]] = Future()

    def run() -> None:
        try:
            checked.set_result([hit for check in CHECKS for hit in check(rendered)])
        except Exception as error:
            checked.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return checked


def sought(rendered: RenderedFiles) -> Callable[[str], Iterator[tuple[int, int]]]:
    """Finds, in a piece of a large file, what these checks would look at."""
    values = list(agent_values.owned_values(rendered.fleet))
    variables = rendered.fleet.inventory.variable_names

    def spans(piece: str) -> Iterator[tuple[int, int]]:
        if held := [value for value in values if value in piece]:
            yield from (match.span() for match in agent_values.pattern_of(held).finditer(piece))
        yield from (tag.span() for tag in syntax.our_tags(piece, variables))

    return spans


def judged(rendered: RenderedFiles, literals: Sequence[Hit], checked: Sequence[Hit]) -> list[Hit]:
    shipped = {each.text: each for each in rendered.everything}
    by_text = defaultdict(list)
    for hit in literals:
        if not (hit.text in shipped and _is_excused(rendered, shipped[hit.text], hit)):
            by_text[hit.text].append(hit)
    found, replaced = [], set()
    for hit in checked:
        same = [each for each in by_text[hit.text] if hit.rule == agent_values.RULE and hit.overlaps(each)]
        if hit.variable:
            # Whose value it is, and which variable holds it, says more than that it looks personal.
            weaker = [other for other in same if other.kind != "secret" or hit.kind == "secret"]
            replaced.update(weaker)
            found.append(replace(hit, stands_for=tuple(other.rule for other in weaker)))
        elif not same:
            found.append(hit)
    return found + [hit for hits in by_text.values() for hit in hits if hit not in replaced]


def _is_excused(rendered: RenderedFiles, shipped: Shipped, hit: Hit) -> bool:
    if not shipped.path:
        # Addresses, names, tokens and destinations are what an inventory is for.
        is_destination = shipped.route[-1] in ("dest", "path", "remove")
        return hit.kind != "path" or is_destination or len(agent_values.receivers(shipped, hit)) == 1
    receivers = agent_values.receivers(shipped, hit)
    if hit.kind == "secret" or len(receivers) != 1:
        return False
    own_values = agent_values.values_of(rendered.fleet, receivers[0])
    words = (re.escape(value) for value in own_values if re.search(r"\w\w", value))
    return any(re.search(rf"(?<![\w-]){word}(?![\w-])", hit.literal) for word in words)


def not_covered(rendered: RenderedFiles) -> Iterator[str]:
    """Lint asks no host and no ssh_config."""
    agents = rendered.fleet.inventory.agents.values()
    if rendered.fleet.inventory.is_partial:
        source = rendered.fleet.inventory.options.ansible_inventory
        yield f"the agents in {source}, as listing them may run a script"
    if homeless := [agent.name for agent in agents if agent.home is None]:
        yield f"values built on the home of {joined(homeless)}, as the inventory declares none"
