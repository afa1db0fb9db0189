"""agent-value: one agent's value, written out in something that others get too."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fleetdeploy.inventory.agent_view import placeholder_home
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.jinja_tags import tag_at
from fleetdeploy.lint.shipment import Shipment, Shipped
from fleetdeploy.text import joined, to_bytes

RULE = "agent-value"

_SHORTEST = 5
_LONGEST_WORD = 11  # a longer run of letters is hardly an accident
_COMMON = re.compile(
    r"localhost|127\.0\.0\.1|0\.0\.0\.0|[\d.:]{,6}|v?\d+\.\d+\.\d+"
    r"|\d+ ?[A-Za-z]{1,3}|(?i:utf-?8|en_US.*|python3?[\d.]*)"
    r"|[\d*][\d*/,-]*(?: [\w*/,-]+){4}|@[a-z]+"  # schedules
    r"|/(?:dev|bin|sbin|usr/s?bin|usr/local/s?bin)/[\w.-]+|/(?:home|data|var/(?:log|lib|tmp|run)|usr/(?:local|bin))/?"
    r"|admin|agent|debian|default|deploy|false|local|master|nobody|primary|server|ubuntu|worker"
)
# Pointing at another machine is what a host's name is for.
_ADDRESSES = ("agent.host", "agent.name", "agent.user")
# Neither side continues a word, a host name or, on the left, a path. `-i/config/key` does start one.
_BEFORE = r"(?:(?<![\w.~})\]-])|(?<=\s-[A-Za-z])(?=/)|(?<=:-|[%#]\}))"
_AFTER = r"(?![\w-]|\.\w)"


@dataclass(frozen=True)
class _Owned:
    agent: str
    variable: str


def values_of(fleet: FleetView, name: str) -> dict[str, str]:
    """Each text that the agent's templates can see, and the first variable that holds it."""
    agent = fleet.inventory.agents[name]
    values: dict[str, str] = {}
    for variable, value in fleet.scope(agent, placeholder_home(agent)).texts():
        values.setdefault(value, variable)
    return values


def receivers(shipped: Shipped, hit: Hit) -> list[str]:
    """Who gets this literal: in a template, a branch may keep it from some."""
    tag = tag_at(hit.text.text, hit.start) if shipped.is_template else None
    if not shipped.path or not shipped.is_template or (tag and tag["raw"] is None):
        return list(shipped.agents)
    literal = to_bytes(hit.literal)
    return [
        agent for agent, contents in shipped.agents.items() if any(literal in content for content in contents)
    ]


def check(shipment: Shipment) -> Iterator[Hit]:
    owned = _owned_values(shipment.fleet)
    if not owned:
        return
    longest_first = "|".join(map(re.escape, sorted(owned, key=len, reverse=True)))
    pattern = re.compile(f"{_BEFORE}(?:{longest_first}){_AFTER}")
    for shipped in shipment.everything:
        text = shipped.text
        for match in pattern.finditer(text.text):
            if text.code[match.start()] == match[0][0] and not _continues_a_path(text.text, match):
                yield from _judged(
                    shipment.fleet, shipped, Hit(text, *match.span(), RULE, ""), owned[match[0]]
                )


def _continues_a_path(text: str, match: re.Match[str]) -> bool:
    """As in `"$HOME"/config` and `https://config`."""
    return match[0].startswith("/") and bool(
        re.search(r"""(?:[\w})]["']|/)\Z""", text[max(match.start() - 2, 0) : match.start()])
    )


def _owned_values(fleet: FleetView) -> dict[str, _Owned]:
    owners = defaultdict(list)
    for name in fleet.inventory.agents:
        for value, variable in values_of(fleet, name).items():
            owners[value].append(_Owned(name, variable))
    return {
        value: owned[0]
        for value, owned in owners.items()
        if len(owned) == 1
        and len(value) >= _SHORTEST
        and value == value.strip()
        and not _COMMON.fullmatch(value)
    }


def _judged(fleet: FleetView, shipped: Shipped, hit: Hit, owned: _Owned) -> Iterator[Hit]:
    is_word = hit.literal.isalpha() and len(hit.literal) <= _LONGEST_WORD
    is_address = owned.variable in _ADDRESSES
    tag = tag_at(hit.text.text, hit.start) if shipped.is_template else None
    is_a_test = tag is not None and tag["raw"] is None and (is_word or is_address)  # agent.name == "sophia"
    others = [agent for agent in receivers(shipped, hit) if agent != owned.agent]
    if not others or is_a_test or (owned.agent not in shipped.agents and (is_address or is_word)):
        return
    is_secret = hit.literal in fleet.secret_values
    name = owned.variable.removeprefix("agent.")
    goes = (
        f"this {'file' if shipped.path else 'step'} {'also ' if owned.agent in shipped.agents else ''}goes to"
    )
    advice = f"write `{{{{ {owned.variable} }}}}`"
    if owned.variable == "agent.host":
        advice += f", or `{{{{ fleet[{owned.agent!r}].host }}}}` if they should all reach {owned.agent}"
    subject = "this" if is_secret else f"`{hit.literal}`"
    message = f"{subject} is {owned.agent}'s `{name}`; {goes} {joined(others)}; {advice}"
    # A plain word may be a coincidence, so it neither fails nor is rewritten.
    if is_word and not is_secret:
        yield Hit(hit.text, hit.start, hit.end, RULE, message, "warning")
    else:
        kind = "secret" if is_secret else ""
        yield Hit(hit.text, hit.start, hit.end, RULE, message, "error", kind, owned.agent, owned.variable)
