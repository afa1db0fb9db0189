"""One agent as `compare` knows it."""

from collections.abc import Iterable, Iterator
from dataclasses import field
from functools import cached_property

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import format_of, read_config
from fleetdeploy.formats.configs.tree import as_text, flatten
from fleetdeploy.frozen import mutable
from fleetdeploy.inventory.views import AgentView, FleetView, ReadyStep
from fleetdeploy.kinds.aspects import Holding
from fleetdeploy.kinds.cron.crontabs import command_digest
from fleetdeploy.kinds.file.discretion import Discretion
from fleetdeploy.kinds.scan import READ_FUNCTION, read_call, read_problem
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, AgentState, Fields, Gap, Section
from fleetdeploy.snapshot.discretion import discretion_for
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.steps.cron import CronStep

_FILES_AT_ONCE = 100
_WHO = {"agent.user": "id -un", "login group": "id -gn", "host name": "uname -n"}


@mutable
class Peer:
    agent: Agent
    state: AgentState
    fleet: Fleet
    values: dict[str, str] = field(default_factory=dict, repr=False)  # by their expression
    # What the phases would make of its files and jobs, by kind and key.
    promised: dict[tuple[str, str], Fields] = field(default_factory=dict)
    # Never shown or stored.
    contents: dict[str, bytes] = field(default_factory=dict, repr=False)
    _settings: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.agent.name

    def holding(self, section: Section, key: str) -> Holding:
        records, promised = section.records.get(key, []), self.promised.get((section.kind, key))
        return Holding(self, section.source, key, records, promised)

    @cached_property
    def _owned(self) -> PathPatterns:
        return self.state.owned_paths(self.agent.declared.agent_owned)

    @cached_property
    def discretion(self) -> Discretion:
        return discretion_for(self.fleet, self.agent, [self.state], self.contents)

    def owns(self, key: str, is_folder: bool = False) -> bool:
        return self._owned.matches(paths.path_of(key, self.agent.home), is_folder)

    def is_secret_file(self, key: str) -> bool:
        home = self.agent.home
        return PathPatterns(self.agent.watch.secret, home).matches(paths.path_of(key, home))

    def ask_who(self) -> None:
        script = "\n".join(f"fd_frame '{name}' {call}" for name, call in _WHO.items())
        frames = self.agent.connection.acting_as("").run_script(script)
        self.values = {name: frames[name].text.strip() for name in _WHO if not frames[name].status}

    def learn(self) -> None:
        """Adds what the inventory says of it."""
        agent, view = self.agent, self.fleet.view
        values = dict(view.scope(agent.entry, agent.home).texts())
        values = {name: values[name] for name in ("agent.name", *values)} | self.values
        # A record's key is relative to the home.
        under = {name: value for name, value in values.items() if paths.is_under(value, agent.home)}
        values |= {f"~{name}": paths.key_of(value, agent.home) for name, value in under.items()}
        self.values = {name: value for name, value in values.items() if value.strip()}
        for step in self._steps(view):
            for path, sha256 in step.action.footprint(agent.home).files.items():
                digest = agent.redactor.digest(sha256)
                self.promised["file", paths.key_of(path, agent.home)] = {"digest": digest}
            if isinstance(job := step.step, CronStep) and job.state == "present" and job.command:
                digest = command_digest(job.command, agent.redactor)
                self.promised["cron", job.name] = {"schedule": job.schedule, "_digest": digest}

    def _steps(self, view: FleetView) -> Iterator[ReadyStep]:
        """One that needs a --var or a lookup promises nothing here."""
        agent = self.agent
        rendered = AgentView(view, agent.entry, agent.home, view.inventory.mistakes())
        for phase in view.inventory.phases.values():
            if self.name in view.chosen(phase.options.agents):
                yield from rendered.steps(phase.steps, "step")

    def read(self, keys: Iterable[str]) -> None:
        waiting = sorted(set(keys))
        for start in range(0, len(waiting), _FILES_AT_ONCE):
            batch = waiting[start : start + _FILES_AT_ONCE]
            calls = (read_call(str(n), paths.path_of(key, self.agent.home)) for n, key in enumerate(batch))
            frames = self.agent.connection.run_script(READ_FUNCTION + "".join(calls))
            for number, key in enumerate(batch):
                frame = frames[str(number)]
                if (problem := read_problem(frame)) or frame.status:
                    reason = self.agent.redactor.mask_reason(f"{key}: {problem or 'it vanished'}", key)
                    self.state.unknown.append(Gap(self.name, "file", reason, FILES, key))
                else:
                    self.contents[key] = frame.output

    def setting(self, file: str, name: str) -> str | None:
        """A config value as it is written, which its record may mask. None if the file wasn't read."""
        if file not in self._settings:
            path = paths.path_of(file, self.agent.home)
            named = (config.format for config in self.agent.watch.configs if config.path == path)
            content, written_as = self.contents.get(file, b""), next(named, format_of(path) or "json")
            try:
                leaves = flatten(read_config(content, written_as))
            except FormatError:
                leaves = []
            self._settings[file] = {".".join(route): as_text(value) for route, value in leaves}
        return self._settings[file].get(name)
