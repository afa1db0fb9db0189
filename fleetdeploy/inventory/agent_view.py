"""The inventory rendered for one agent. Mistakes are noted, for the caller to raise together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.inventory.inventory import Agent, Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.schema import CronFile, RuleOptions
from fleetdeploy.inventory.step_entries import StepEntry
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.patterns import compile_pattern, escape_path
from fleetdeploy.model.watch import (
    BUILT_IN_IGNORE,
    BUILT_IN_SECRET,
    SYSTEM_PACKAGES,
    CronSource,
    Named,
    Watch,
)
from fleetdeploy.render.renderer import RenderError
from fleetdeploy.steps.base import Action, Sources, Step
from fleetdeploy.steps.registry import STEPS


@dataclass(frozen=True)
class ReadyStep:
    name: str  # "step 2"
    label: str
    entry: StepEntry
    step: Step
    action: Action


def placeholder_home(agent: Agent) -> str:
    return agent.home or f"/home-of/{agent.name}"


class AgentView:
    def __init__(self, fleet: FleetView, agent: Agent, home: str, mistakes: Mistakes) -> None:
        self._fleet, self._agent, self._home, self._mistakes = fleet, agent, home, mistakes
        self._inventory = inventory = fleet.inventory
        self._scope = fleet.scope(agent, home)
        render = partial(inventory.renderer.file, variables=self._scope.variables)
        self._sources = Sources(home, inventory.templates, render, fleet.read)
        self.unwatched: list[str] = []  # the steps whose subject could not be rendered

    def secret_values(self) -> set[str]:
        return {*self._fleet.secret_values, *self._scope.secret_values()}

    def watch(self) -> Watch:
        named = self._named_by_steps()
        levels = self._inventory.levels(self._agent)
        managers = [level.watch.services for _, level in levels if level.watch.services is not None]
        processes = {
            name: text
            for route, level in levels
            for name, pattern in level.watch.processes.items()
            for text in self._texts([pattern], (*route, "watch", "processes", name), self._filled)
        }
        return Watch(
            files=tuple(self._watched("files", self._path)),
            ignore=(*BUILT_IN_IGNORE, *self._watched("ignore", self._pattern)),
            secret=(*BUILT_IN_SECRET, *self._watched("secret", self._pattern)),
            cron=tuple(dict.fromkeys(self._cron_sources(named))),
            services=tuple(name for names in managers for name in names) if managers else None,
            processes=processes,
            locks=tuple(self._watched("locks", self._path)),
            environments=tuple(self._watched("environments", self._environment)),
            named=named,
        )

    def declared(self, expect: Sequence[RuleOptions] = (), route: Route = ()) -> Declared:
        return Declared(
            expect=self._rules(expect, route),
            tolerate=self._rules(self._inventory.options.tolerate, ("tolerate",)),
            agent_owned=tuple(self._watched("agent_owned", self._pattern)),
        )

    def steps(self, entries: Sequence[StepEntry], numbered_as: str) -> list[ReadyStep]:
        ready = []
        for number, entry in enumerate(entries, 1):
            if self._agent.name not in self._fleet.chosen(entry.agents):
                continue
            options = {}
            for name, written in entry.options.items():
                with self._mistakes.catching(entry.routes[name], self._agent.name):
                    options[name] = self._rendered(written)
            with self._mistakes.catching(entry.route, self._agent.name):
                if len(options) == len(entry.options):
                    step = STEPS[entry.kind].model_validate(options)
                    step.check_rendering(entry.options)
                    label = self._rendered(entry.title or "").strip() or f"{entry.kind} {step.subject}"
                    ready.append(
                        ReadyStep(f"{numbered_as} {number}", label, entry, step, step.prepare(self._sources))
                    )
        return ready

    def _rendered(self, written: Any) -> Any:
        if isinstance(written, dict):
            return {key: self._rendered(item) for key, item in written.items()}
        if isinstance(written, list):
            return [self._rendered(item) for item in written]
        return (
            self._inventory.renderer.text(written, self._scope.variables)
            if isinstance(written, str)
            else written
        )

    def _texts(self, written: Sequence[str], route: Route, read: Callable[[str], str]) -> Iterator[str]:
        for index, source in enumerate(written):
            text = None
            with self._mistakes.catching((*route, index) if len(written) > 1 else route, self._agent.name):
                text = read(source)
            if text is not None:
                yield text

    def _filled(self, source: str) -> str:
        text: str = self._rendered(source)
        if not text.strip() or "\0" in text:
            raise ValueError("this renders as empty text, or holds a NUL")
        return text

    def _path(self, source: str) -> str:
        return paths.absolute(paths.checked(self._filled(source)), self._home)

    def _environment(self, source: str) -> str:
        return SYSTEM_PACKAGES if source == SYSTEM_PACKAGES else self._path(source)

    def _pattern(self, source: str) -> str:
        text = self._filled(source)
        # A home such as /srv/[old] is a path, even where it stands in a pattern.
        if text.lstrip("!").startswith(self._home):
            text = text.replace(self._home, escape_path(self._home), 1)
        try:
            compile_pattern(text, self._home)
        except ValueError as error:
            raise ValueError(f"`{text}` is not a valid pattern: {error}") from error
        return text

    def _watched(self, key: str, read: Callable[[str], str]) -> Iterator[str]:
        for route, level in self._inventory.levels(self._agent):
            yield from self._texts(getattr(level.watch, key), (*route, "watch", key), read)

    def _cron_sources(self, named: Named) -> Iterator[CronSource]:
        levels = [(route, level.watch.cron) for route, level in self._inventory.levels(self._agent)]
        written = self._agent.options.crontab
        at = ("agents", self._agent.name, "crontab")
        stand_in = next(self._texts([written] if written else [], at, self._path), None)
        if named.crontab or any("user" in (sources or ()) for _, sources in levels):
            yield CronSource("user", stand_in)
        elif all(sources is None for _, sources in levels):
            yield CronSource("user", stand_in, named=False)
        for route, sources in levels:
            for source in sources or ():
                if source == "system":
                    yield CronSource("system")
                elif isinstance(source, CronFile):
                    for path in self._texts([source.file], (*route, "watch", "cron"), self._path):
                        yield CronSource("file", path, source.system)

    def _named_by_steps(self) -> Named:
        """From every phase, so that all snapshots of an agent cover the same things."""
        named = Named()
        for phase in self._inventory.phases.values():
            for entry in self._entries(phase):
                try:
                    named |= STEPS[entry.kind].names(partial(self._option, entry), self._sources)
                except (RenderError, ValueError, OSError) as error:
                    self.unwatched.append(f"what a `{entry.kind}` step of phase {phase.name} names: {error}")
        return named

    def _entries(self, phase: Phase) -> list[StepEntry]:
        name = self._agent.name
        if name not in self._fleet.chosen(phase.options.agents):
            return []
        return [
            entry for entry in phase.steps + phase.after_success if name in self._fleet.chosen(entry.agents)
        ]

    def _option(self, entry: StepEntry, name: str) -> str | None:
        written = entry.options.get(name)
        return None if written is None else self._filled(written)

    def _rules(self, written: Sequence[RuleOptions], route: Route) -> tuple[Rule, ...]:
        rules = []
        for index, rule in enumerate(written):
            with self._mistakes.catching((*route, index), self._agent.name):
                if self._agent.name in self._fleet.chosen(rule.agents):
                    rules.append(self._rule(rule))
        return tuple(rules)

    def _rule(self, rule: RuleOptions) -> Rule:
        match = rule.match and (self._pattern if rule.kind == "file" else self._filled)(rule.match)
        source = rule.source and self._filled(rule.source)
        to = self._rendered(rule.to)
        return Rule(
            rule.kind, tuple(rule.change), match, source, to, rule.required, self._rendered(rule.reason)
        )
