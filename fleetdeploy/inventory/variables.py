"""The variables that one agent's templates see, and the inventory's strings rendered with them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from fleetdeploy.errors import Problem
from fleetdeploy.formats.yaml import Route, Unquoted
from fleetdeploy.inventory.ansible_variables import AnsibleValues
from fleetdeploy.inventory.entries import strings
from fleetdeploy.inventory.inventory import AgentEntry, Inventory
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.masking import is_secret, is_secret_name, looked_up
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import compile_pattern, escape_path
from fleetdeploy.render.lookups import NOT_HERE, PLACEHOLDER, Fetch, lookup_function, placeholder
from fleetdeploy.render.renderer import (
    FailedLookupError,
    RefusedError,
    RenderError,
    TooMuchError,
    is_template,
)
from fleetdeploy.render.values import InHostvars, Lazy, LazyMapping, is_unset, plain, refused, typed, unset

AGENT_FACTS = ("name", "host", "port", "user", "home", "groups")


class Scope:
    def __init__(
        self,
        inventory: Inventory,
        agent: AgentEntry,
        home: str | None,
        fleet: "FleetVariables",
        fetch: Fetch,
    ) -> None:
        self.renderer, self.agent, self._fetch = inventory.renderer, agent.name, fetch
        levels = inventory.levels(agent)
        self._written = {name: value for _, level in levels for name, value in level.vars.items()}
        self._written |= inventory.extra_variables
        self._values: dict[str, Any] = {}
        self._under_way: set[str] = set()
        own = {name: Lazy(partial(self._value, name)) for name in self._written}
        self._facts = cache(partial(_facts, agent, home))
        self._ansible = AnsibleValues(self.renderer, lambda: self.variables)
        written = agent.ansible.variables
        theirs = {name: Lazy(partial(self._ansibles_value, name, written)) for name in written}
        built_in = _ansibles_own(inventory, agent, fleet)
        every = {name: built_in[name] for name in inventory.ansible_built_ins} | theirs | own
        self.variables: dict[str, Any] = {"lookup": lookup_function(fetch), **every}
        self.variables |= {"agent": Lazy(self._facts), "fleet": fleet.by_agent}
        self._named = theirs | own
        self.as_in_hostvars = InHostvars({name: each for name, each in every.items() if name != "hostvars"})

    @cached_property
    def as_seen_by_others(self) -> LazyMapping:
        return LazyMapping({**self._named, **self._facts(), "vars": LazyMapping(self._named)})

    def _ansibles_value(self, name: str, written: Mapping[str, Any]) -> Any:
        value = self._ansible.value((name,), written[name])
        self._conceal(name, value)
        return value

    def _conceal(self, name: str, value: Any) -> None:
        # What a placeholder stood for offline, or the `default()` beside it, is known only now.
        if self._fetch not in (placeholder, NOT_HERE):
            looked_up.conceal(*_secrets_in(value, name if is_secret_name(name) else None))

    def _value(self, name: str) -> Any:
        if name not in self._values:
            if name in self._under_way:
                return unset(f"the variable `{name}` refers to itself through `fleet`")
            self._under_way.add(name)
            try:
                self._values[name] = self._rendered(self._written[name])
            except (FailedLookupError, TooMuchError):
                raise
            except RenderError as error:
                problem = Problem(f"in variable `{name}`, {error.what}", hint=error.hint)
                self._values[name] = (refused if isinstance(error, RefusedError) else unset)(str(problem))
            finally:
                self._under_way.remove(name)
            self._conceal(name, self._values[name])
            if self._values[name] is None:
                why = f'the variable `{name}` is empty; give it a value, or "" for no text'
                self._values[name] = unset(why)
        return self._values[name]

    def _rendered(self, written: Any) -> Any:
        if isinstance(written, dict):
            return {str(key): self._rendered(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self._rendered(item) for item in written]
        if isinstance(written, str) and is_template(written):
            return self.renderer.value(written, self.variables)
        return typed(written) if isinstance(written, Unquoted) else written

    def texts(self) -> Iterator[tuple[str, str]]:
        """Every text or number that a template could print, after the expression that prints it.

        Ansible's are left out: an inventory of its has hundreds, which say nothing about what we ship.
        """
        for name in self._written:
            yield from _leaves(name, self._value(name))
        yield from _leaves("agent", {name: self._facts()[name] for name in ("home", "name", "user", "host")})

    def secret_values(self) -> set[str]:
        """The values of variables whose names say that they are secret, to mask wherever they turn up."""
        found: set[str] = set()
        for name, written in self._written.items():
            if any(is_secret_name(str(part)) for route, _ in strings(written, (name,)) for part in route):
                found.update(_secrets_in(self._value(name), name if is_secret_name(name) else None))
        return {value for value in found if PLACEHOLDER not in value}


def _leaves(expression: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(expression + (f".{key}" if str(key).isidentifier() else f"[{key!r}]"), item)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield expression, str(value)


def _secrets_in(value: Any, secret_name: str | None) -> Iterator[str]:
    if is_unset(value):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, str(key) if is_secret_name(str(key)) else secret_name)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, secret_name)
    elif secret_name and value is not None and is_secret(secret_name, str(value)):
        yield str(value)


def _facts(agent: AgentEntry, home: str | None) -> dict[str, Any]:
    options = agent.options
    facts: dict[str, Any] = {"name": agent.name, "host": options.host or agent.name}
    facts["groups"] = list(options.groups)
    for name, value in {"port": options.port, "user": options.user, "home": home}.items():
        lacking = f"{agent.name} has no `{name}` in the inventory; declare it there"
        facts[name] = unset(lacking) if value is None else value
    return facts


def _ansibles_own(inventory: Inventory, agent: AgentEntry, fleet: "FleetVariables") -> dict[str, Any]:
    name = agent.ansible_name
    return {
        "ansible_managed": _managed(inventory.ansible.managed),
        "ansible_host": agent.options.host or name,
        "inventory_hostname": name,
        "inventory_hostname_short": name if re.fullmatch(r"[\d.]+", name) else name.partition(".")[0],
        "group_names": Lazy(partial(fleet.groups_of, name)),
        "groups": Lazy(lambda: fleet.groups),
        "hostvars": fleet.by_host,
    }


def _managed(text: str) -> Any:
    if "{" in text or "%" in text:
        return refused("ansible.cfg's `ansible_managed` has parts that Ansible fills in; set it under `vars`")
    return text


class FleetVariables:
    """What templates see as `fleet`, `hostvars` and `groups`. It knows only the declared homes."""

    def __init__(self, inventory: Inventory, fetch: Fetch) -> None:
        self._inventory, agents = inventory, inventory.agents

        @cache
        def scope(name: str) -> Scope:
            return Scope(inventory, agents[name], agents[name].home, self, fetch)

        def part(name: str, attribute: str) -> Lazy:
            return Lazy(lambda: getattr(scope(name), attribute))

        self.by_agent = LazyMapping({name: part(name, "as_seen_by_others") for name in agents})
        self.by_host = LazyMapping(
            {agents[name].ansible_name: part(name, "as_in_hostvars") for name in agents}
        )

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Ansible's members in its order, then those that our inventory adds."""
        inventory = self._inventory
        groups = {name: dict.fromkeys(hosts) for name, hosts in inventory.ansible.members.items()}
        ungrouped = [name for name, agent in inventory.agents.items() if not agent.options.groups]
        for group, names in {"all": inventory.agents, "ungrouped": ungrouped, **inventory.groups}.items():
            hosts = dict.fromkeys(inventory.agents[name].ansible_name for name in names)
            groups.setdefault(group, {}).update(hosts)
        return {name: list(hosts) for name, hosts in groups.items()}

    def groups_of(self, host: str) -> list[str]:
        return sorted(name for name, hosts in self.groups.items() if host in hosts and name != "all")


class AgentTexts:
    def __init__(self, scope: Scope, home: str, mistakes: Mistakes) -> None:
        self._scope, self.home, self._mistakes = scope, home, mistakes

    def rendered(self, written: Any) -> Any:
        if isinstance(written, dict):
            return {key: self.rendered(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self.rendered(item) for item in written]
        scope = self._scope
        return scope.renderer.text(written, scope.variables) if isinstance(written, str) else written

    def typed(self, written: Any) -> Any:
        """As `rendered`, but one expression keeps its type, and a scalar stays Unquoted."""
        if isinstance(written, dict):
            return {key: self.typed(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self.typed(item) for item in written]
        if not (isinstance(written, str) and is_template(written)):
            return written
        return plain(self._scope.renderer.value(written, self._scope.variables))

    def each(self, written: Sequence[str], route: Route, read: Callable[[str], str]) -> Iterator[str]:
        for index, source in enumerate(written):
            text = None
            with self._mistakes.catching((*route, index) if len(written) > 1 else route, self._scope.agent):
                text = read(source)
            if text is not None:
                yield text

    def filled(self, source: str) -> str:
        text: str = self.rendered(source)
        if not text.strip() or "\0" in text:
            raise ValueError("this renders as empty text, or holds a NUL")
        return text

    def path(self, source: str) -> str:
        return paths.absolute(paths.checked(self.filled(source)), self.home)

    def pattern(self, source: str) -> str:
        text = self.filled(source)
        # A home such as /srv/[old] is a path, even where it stands in a pattern.
        if text.lstrip("!").startswith(self.home):
            text = text.replace(self.home, escape_path(self.home), 1)
        try:
            compile_pattern(text, self.home)
        except ValueError as error:
            raise ValueError(f"`{text}` is not a valid pattern: {error}") from error
        return text
