"""Turns an agent's text into a template's: variables for its own values, and the rest as it is."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property

from fleetdeploy.frozen import frozen
from fleetdeploy.inventory.variables import Scope
from fleetdeploy.inventory.views import FleetView, placeholder_home
from fleetdeploy.lint.checks import agent_values
from fleetdeploy.lint.comments import TAG
from fleetdeploy.lint.fixing import escaped, follows_a_host
from fleetdeploy.masking import Redactor
from fleetdeploy.regex import regex
from fleetdeploy.render.renderer import RenderError

# No text holds a NUL, so a pair of them can enclose an expression until the text around it is escaped.
_EDGE = "\0"
_SHORTEST_NAME = 3
# As an agent's name, these tell nothing: a script has them for other reasons.
_ROLES = regex(
    r"admin|agent|api|app|backup|box|build|cache|cron|data|deploy|dev|dns|docker|git|home|host|local|logs?|mail"
    r"|main|master|mysql|nas|nginx|node|postgres|prod|proxy|redis|root|server|sync|test|vpn|web|worker|www"
)
_STARTS_A_COMMAND = regex(r"(?:\A|[\n;|&(`])[ \t]*\Z")


def standing_for(tag: str) -> str:
    return _EDGE + tag + _EDGE


def as_template(marked: str, *, is_raw: bool = False) -> str:
    parts = marked.replace("\r", standing_for("{{ '\\r' }}")).split(_EDGE)
    parts[0::2] = parts[0::2] if is_raw else map(escaped, parts[0::2])
    parts[1::2] = [f"{{% endraw %}}{tag}{{% raw %}}" if is_raw else tag for tag in parts[1::2]]
    return "".join(parts)


def literal_text(template: str) -> str:
    """What it spells out, with the same lines. An expression becomes a reference, as the shell writes one."""

    def plain(tag: re.Match[str]) -> str:
        if tag["raw"] is not None:
            return tag["raw"]
        if escape := re.fullmatch(r"\{\{ '(.{1,2})' \}\}", tag[0]):
            return escape[1]
        return "${X}" * tag[0].startswith("{{") + "\n" * tag[0].count("\n")

    return TAG.sub(plain, template)


@frozen
class OwnValues:
    tags: Mapping[str, str] = field(default_factory=dict)  # by the value that each prints
    name: str | None = None  # the agent's, which also counts within a longer name, as in `web1.tar.gz`
    redactor: Redactor = field(default_factory=Redactor)

    def template(self, text: str) -> str:
        return as_template(self.marked(text))

    def printing(self, tags: Mapping[str, str]) -> "OwnValues":
        """With what the template itself prints."""
        telling = {
            value: tag for value, tag in tags.items() if agent_values.is_telling(value) and "\n" not in value
        }
        return replace(self, tags={**self.tags, **telling})

    def marked(self, text: str, near: Mapping[str, str] = {}, start: int = 0, end: int | None = None) -> str:
        """That part of the text. `near` are the tags that the edit removed, which count however short."""
        end = len(text) if end is None else end
        found = [(*match.span(), near[match[0]]) for match in _alone(near, text)]
        parts = []
        for first, last, tag in sorted([*found, *self._found(text)], key=lambda each: (each[0], -each[1])):
            if start <= first and last <= end:
                parts += [text[start:first], standing_for(tag) if tag else text[first:last]]
                start = last
        return "".join(parts) + text[start:end]

    def among(self, text: str) -> list[str]:
        return [text[start:end] for start, end, _ in self._found(text)]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return agent_values.pattern_of(self.tags)

    def _found(self, text: str) -> Iterator[tuple[int, int, str]]:
        for match in self._pattern.finditer(text) if self.tags else ():
            is_elsewhere = match[0][0] == "/" and follows_a_host(text, match.start())
            if not (is_elsewhere or agent_values.is_mid_path(match) or _is_a_command(match)):
                yield *match.span(), self.tags[match[0]]
        for match in _alone([self.name] if self.name else [], text):
            if not _is_a_command(match):
                yield *match.span(), "{{ agent.name }}"
        # A secret counts wherever it stands. One that no variable holds stays whole, to be refused.
        for secret in self.redactor.known_in(text):
            tag = self.tags.get(secret, "")
            yield from ((*match.span(), tag) for match in re.finditer(re.escape(secret), text))


def _alone(values: Collection[str], text: str) -> Iterator[re.Match[str]]:
    words = "|".join(map(re.escape, sorted(filter(str.strip, values), key=len, reverse=True)))
    return re.finditer(rf"(?<![^\W_])(?:{words})(?![^\W_])", text) if words else iter(())


def _is_a_command(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - 200, 0) : match.start()]
    has_arguments = match.string[match.end() : match.end() + 1] == " "
    return match[0].isalpha() and has_arguments and bool(_STARTS_A_COMMAND.search(before))


class FleetValues:
    """One agent's values, beside those of the others."""

    def __init__(self, fleet: FleetView, scope: Scope, redactor: Redactor) -> None:
        self._name, self._redactor, self._own = scope.agent, redactor, dict[str, str]()
        agents = fleet.inventory.agents
        self._fleet = {
            name: dict(fleet.scope(each, placeholder_home(each)).texts()) for name, each in agents.items()
        }
        self._holders = Counter(pair for texts in self._fleet.values() for pair in texts.items())
        for variable in self._fleet[self._name]:
            # A template must not come to need a --var. A lookup that fails leaves its value unknown.
            if re.split(r"[.\[]", variable)[0] not in fleet.inventory.extra_variables:
                with contextlib.suppress(RenderError):
                    self._own[variable] = scope.renderer.text(f"{{{{ {variable} }}}}", scope.variables)

    def shared_with(self, receivers: Collection[str]) -> OwnValues:
        """Only the variables that all of these have."""
        tags: dict[str, str] = {}
        for variable, value in self._own.items():
            if all(variable in self._fleet[name] for name in receivers) and self._counts(variable, value):
                tags.setdefault(value, f"{{{{ {variable} }}}}")
        is_telling = len(self._name) >= _SHORTEST_NAME and not (
            self._name.isdecimal() or _ROLES.fullmatch(self._name)
        )
        return OwnValues(tags, self._name if is_telling else None, self._redactor)

    def _counts(self, variable: str, value: str) -> bool:
        if value == self._name or "\n" in value:
            return False
        if self._redactor.known_in(value):
            return True
        is_its_own = self._holders[variable, value] < len(self._fleet)
        if value.isdecimal() and len(value) in (4, 5):  # a port
            return is_its_own
        return agent_values.is_telling(value) and (is_its_own or not agent_values.is_a_word(value))
