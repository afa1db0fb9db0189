"""agent-value: one agent's value, written out in something that others get too."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from fleetdeploy.inventory.views import FleetView, placeholder_home
from fleetdeploy.lint.hits import Hit
from fleetdeploy.lint.rendered import RenderedFiles, Shipped
from fleetdeploy.text import from_bytes, joined

RULE = "agent-value"

_SHORTEST = 5
_LONGEST_WORD = 11  # a longer run of letters is hardly an accident
_COMMON = re.compile(
    r"localhost|127\.0\.0\.1|0\.0\.0\.0|[\d.:]{,6}|v?\d+\.\d+\.\d+"
    r"|\d+ ?[A-Za-z]{1,3}|(?i:utf-?8|en_US.*|python3?[\d.]*)"
    r"|[\d*][\d*/,-]*(?: [\w*/,-]+){4}|@[a-z]+"  # schedules
    r"|/(?:dev|bin|sbin|usr/s?bin|usr/local/s?bin)/[\w.-]+"
    r"|/(?:home|data|var/(?:log|lib|tmp|run)|usr/(?:local|bin))/?"
    r"|admin|agent|debian|default|deploy|false|local|master|nobody|primary|server|ubuntu|worker"
)
# Pointing at another machine is what a host's name is for.
_ADDRESSES = ("agent.host", "agent.name", "agent.user")
# Neither side continues a word, a host name or, on the left, a path. `-i/config/key` does start one.
_BEFORE = r"(?:(?<![\w.~})\]-])|(?<=\s-[A-Za-z])(?=/)|(?<=:-|[%#]\}))"
_AFTER = r"(?:(?<=/)|(?![\w-]|\.\w))"
# As in `"$HOME"/config`, `*/config` and `https://config`; and the container's side of a volume.
_MID_PATH = re.compile(r"""(?:[\w})]["'`]|[/*]|(?:^|\s)["']?[/.~$][^\s:=]*:)\Z""")


def values_of(fleet: FleetView, name: str) -> dict[str, str]:
    """Each text that the agent's templates can see, and the first variable that holds it."""
    agent = fleet.inventory.agents[name]
    values: dict[str, str] = {}
    for variable, value in fleet.scope(agent, placeholder_home(agent)).texts():
        values.setdefault(value, variable)
    return values


def receivers(shipped: Shipped, hit: Hit) -> list[str]:
    """Who gets this literal: in a template, a branch may keep it from some."""
    if not shipped.is_template or hit.text.is_in_a_tag(hit.start):
        return list(shipped.agents)
    whole = hit.rule == RULE
    return [
        agent
        for agent, contents in shipped.agents.items()
        if not contents or any(_holds(content, hit.literal, whole) for content in contents)
    ]


@lru_cache(maxsize=4096)
def _holds(content: bytes, literal: str, whole: bool) -> bool:
    before, after = (_BEFORE, _AFTER) if whole else ("", "")
    return bool(re.search(before + re.escape(literal) + after, from_bytes(content)))


def check(rendered: RenderedFiles) -> Iterator[Hit]:
    owned = owned_values(rendered.fleet)
    if not owned:
        return
    pattern = pattern_of(owned)
    for shipped in rendered.everything:
        text = shipped.text
        for match in pattern.finditer(text.text):
            if text.code[match.start()] == match[0][0] and not is_mid_path(match):
                hit = Hit(text, match.start(), match.end(), RULE, "")
                yield from _judged(rendered, shipped, hit, owned[match[0]])


def pattern_of(values: Iterable[str]) -> re.Pattern[str]:
    """Matches each where it stands alone."""
    longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.compile(f"{_BEFORE}(?:{longest_first}){_AFTER}")


def is_mid_path(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - 200, 0) : match.start()]
    return match[0][0] == "/" and bool(_MID_PATH.search(before))


def is_telling(value: str) -> bool:
    """Whether a text that holds it is likely to mean it."""
    return len(value) >= _SHORTEST and value == value.strip() and not _COMMON.fullmatch(value)


def is_a_word(value: str) -> bool:
    return value.isalpha() and len(value) <= _LONGEST_WORD


def owned_values(fleet: FleetView) -> dict[str, dict[str, str]]:
    """For each value that not all agents have: who has it, and in which variable."""
    owners: dict[str, dict[str, str]] = defaultdict(dict)
    for name in fleet.inventory.agents:
        for value, variable in values_of(fleet, name).items():
            owners[value][name] = variable
    return {
        value: owned
        for value, owned in owners.items()
        if len(owned) < len(fleet.inventory.agents) and is_telling(value)
    }


def _judged(rendered: RenderedFiles, shipped: Shipped, hit: Hit, owned: dict[str, str]) -> Iterator[Hit]:
    owner = next((agent for agent in owned if agent in shipped.agents), next(iter(owned)))
    variable, gets_it = owned[owner], owner in shipped.agents
    is_word = is_a_word(hit.literal)
    is_a_test = shipped.is_template and hit.text.is_in_a_tag(hit.start)  # agent.name == "sophia"
    others = [agent for agent in receivers(shipped, hit) if agent not in owned]
    if not others or ((is_word or variable in _ADDRESSES) and (is_a_test or not gets_it)):
        return
    is_secret = hit.literal in rendered.fleet.secret_values
    owners = tuple(agent for agent in owned if owned[agent] == variable)
    whose = f"{owner}'s `{variable.removeprefix('agent.')}`"
    if len(owners) > 1:
        whose = f"the `{variable.removeprefix('agent.')}` of {joined(owners)}"
    goes = f"this {'file' if shipped.path else 'step'} {'also ' if gets_it else ''}goes to {joined(others)}"
    advice = f"write `{{{{ {variable} }}}}`"
    if variable == "agent.host":
        advice += f", or `{{{{ fleet[{owner!r}].host }}}}` if they should all reach {owner}"
    hit = replace(hit, message=f"{'this' if is_secret else f'`{hit.literal}`'} is {whose}; {goes}; {advice}")
    # A plain word may be a coincidence, so it neither fails nor is rewritten.
    if is_word and not is_secret:
        yield replace(hit, severity="warning")
    else:
        yield replace(hit, kind="secret" if is_secret else "", owners=owners, variable=variable)
