"""The connections of one command, one to each agent."""

import math
import os
import posixpath
import resource
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

from fleetdeploy.errors import UnreachableError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.inventory.inventory import AgentEntry
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.shared_crontabs import SharedCrontabs
from fleetdeploy.inventory.views import AgentView, FleetView, placeholder_home
from fleetdeploy.kinds.registry import all_kinds, kind_named
from fleetdeploy.kinds.scan import Stamps
from fleetdeploy.masking import Redactor, Remembered
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.progress import Progress, Terminal
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.model.watch import Watch
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.container import Container, ContainerTransport
from fleetdeploy.remote.local import LocalTransport
from fleetdeploy.remote.trace import Trace
from fleetdeploy.remote.transport import Transport
from fleetdeploy.render.lookups import Fetch, refusing
from fleetdeploy.snapshot.collect import collect, runtime_of
from fleetdeploy.snapshot.lookups import Lookups, conceal_named_variables
from fleetdeploy.snapshot.parallel import for_each
from fleetdeploy.store.stamps import StampCache
from fleetdeploy.text import counted, to_bytes

if TYPE_CHECKING:
    from fleetdeploy.remote.ssh.client import SshClient
    from fleetdeploy.remote.ssh.settings import Destination
    from fleetdeploy.remote.ssh.transport import SshTransport

# Around a snapshot, so that the secrets that it meets stay masked once they are rotated.
Recalling = Callable[[Redactor], AbstractContextManager[None]]
Observer = Callable[["Agent", AgentState], None]

_OPEN_FILES_A_JOB = 8


@frozen
class Settings:
    jobs: int
    silence: float
    state_folder: Path
    agent_key: Callable[[str], bytes]
    remembered: Remembered
    progress: Progress
    stamps: StampCache
    recalling: Recalling
    terminal: Terminal
    ssh: Callable[[], "SshClient"]
    cancel: threading.Event
    sudo_password: str | None = field(default=None, repr=False)
    on_snapshot: Observer | None = None


@mutable
class Agent:
    """An agent, its connection, and the inventory as rendered for it."""

    entry: AgentEntry
    connection: Connection
    stamps: StampCache
    recalling: Recalling
    on_snapshot: Observer | None = None
    unreachable: str | None = "not connected"
    home: str = ""
    watch: Watch = field(default_factory=Watch)
    declared: Declared = field(default_factory=Declared)
    redactor: Redactor = field(default_factory=Redactor)
    unwatched: list[str] = field(default_factory=list)
    crontab_file: str | None = None
    _was_seen: bool = False

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def records(self) -> str:
        """The folder on the agent that holds its lock, journals and backups."""
        name = quote(to_bytes(self.name), safe="").replace(".", "%2E")
        home = self.connection.login_home if self.connection.is_home_closed else self.home
        written = self.entry.options.state_dir
        folder = paths.absolute(written, self.home) if written else paths.absolute(".fleetdeploy", home)
        return f"{folder}/agents/{name}"

    def snapshot(self, *, cleanup: bool = False, trusts_for: float = math.inf) -> AgentState:
        """All files are read again if the last time was more than `trusts_for` seconds ago."""
        if self.unreachable:
            return AgentState(
                self.name, unknown=[Gap(self.name, WHOLE_AGENT, self.redactor.mask(self.unreachable))]
            )
        if self._was_seen:
            self.connection.end_shell()
        self._was_seen = True
        earlier, read_at = self.stamps.load(self.redactor.key_id, trusts_for)
        stamps = Stamps(earlier)
        with self.recalling(self.redactor):
            state = collect(self.name, self.connection, self.watch, self.redactor, stamps, cleanup=cleanup)
        if state.files and stamps.now != stamps.earlier:
            self.stamps.save(self.redactor.key_id, stamps.now, read_at)
        state.system, state.login_ids = self.connection.system, self.connection.login_ids
        state.not_covered += [Gap(self.name, "step", self.redactor.mask(what)) for what in self.unwatched]
        if self.on_snapshot:
            self.on_snapshot(self, state)
        return state

    def platform(self) -> str | None:
        """For a command that takes no snapshot, which would tell it."""
        has_runtime = self.watch.runtimes and not self.unreachable
        runtime = runtime_of(self.name, self.connection, self.watch, self.redactor) if has_runtime else None
        return runtime or self.connection.system


class Fleet:
    def __init__(self, view: FleetView, agents: Sequence[AgentEntry], settings: Settings) -> None:
        self.view, self.settings, self.progress = view, settings, settings.progress
        view.inventory.require_contactable(agents)
        _allow_open_files(_OPEN_FILES_A_JOB * settings.jobs + 2 * len(agents) + 100)
        self.cancel, self.has_local_agent = settings.cancel, any(agent.is_local for agent in agents)
        self._lookups = Lookups(view.inventory.folder, self.cancel)
        conceal_named_variables(view.inventory)
        self.agents = {
            agent.name: Agent(
                agent, self.new_connection(agent), settings.stamps, settings.recalling, settings.on_snapshot
            )
            for agent in agents
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for agent in self.agents.values():
            agent.connection.close()

    @cached_property
    def controller(self) -> Connection:
        """For `local` commands, which run in the inventory's folder."""
        folder = str(self.view.inventory.folder)
        trace = Trace(mask=Redactor(known_values=self.view.secret_values).mask_output, home=folder)
        return Connection(
            LocalTransport(dict(os.environ)), folder, self.settings.silence, self.cancel, trace=trace
        )

    def for_each(self, agents: Sequence[Agent], work: Callable[[Agent], None]) -> None:
        for_each(agents, work, self.settings.jobs, self.cancel)

    def connect(self) -> None:
        agents = list(self.agents.values())
        self.progress.stage(f"connecting to {counted(len(agents), 'agent')}")
        if remote := [self._destination(agent.entry) for agent in agents if not agent.entry.is_local]:
            self.settings.ssh().prepare(remote, self.cancel)
        self.for_each(agents, self._open)

    def render(self, agents: Sequence[Agent], keys: Mapping[str, bytes] = {}) -> None:
        """Renders each `watch` with the home that the agent gave. `keys` are those of a recorded run."""
        mistakes = self.view.inventory.mistakes()
        for agent in agents:
            self._render(agent, keys.get(agent.name) or self.settings.agent_key(agent.name), mistakes)
        mistakes.raise_if_any()

    def snapshot(
        self,
        agents: Sequence[Agent],
        then: Callable[[AgentState], None],
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        def work(agent: Agent) -> None:
            self.progress.working(agent.name, "taking a snapshot")
            then(agent.snapshot())
            self.progress.finished(agent.name)

        for_each(agents, work, self.settings.jobs, self.cancel, meanwhile)

    @property
    def fetch(self) -> Fetch:
        """A value that an agent recorded could be a lookup, be part of one, or choose between two."""
        if not self.view.recorded:
            return self._lookups.fetch
        again = " ".join(f"--var {name}=..." for name in self.view.recorded)
        return refusing(
            "no lookup is made with --var values that an agent recorded", f"give them again: {again}"
        )

    def agent_view(self, agent: Agent, mistakes: Mistakes) -> AgentView:
        return AgentView(self.view, agent.entry, agent.home, mistakes, self.fetch)

    def _open(self, agent: Agent) -> None:
        self.progress.working(agent.name, "connecting")
        try:
            agent.connection.open()
            agent.unreachable = None
        except UnreachableError as error:
            agent.unreachable = str(error)
        agent.home = agent.connection.home or placeholder_home(agent.entry)
        self.progress.finished(
            agent.name, "unreachable" if agent.unreachable and not self.cancel.is_set() else None
        )

    @cached_property
    def _crontabs(self) -> SharedCrontabs:
        """The hosts tell who shares a login. If one can't, as --limit left it out, ssh_config does."""
        told = {name: agent.connection.login_identity for name, agent in self.agents.items()}
        inventory, configured = self.view.inventory, dict[str, Hashable]()
        remote = [agent for agent in inventory.agents.values() if not agent.is_local]
        steps = (step for phase in inventory.phases.values() for step in phase.steps + phase.after_success)
        has_jobs = any(step.type == "cron" for step in steps)
        if has_jobs and len(remote) > 1 and not all(told.get(agent.name) for agent in remote):
            transports = {agent.name: self._ssh(agent) for agent in remote}

            def ask(agent: AgentEntry) -> None:
                configured[agent.name] = None
                with suppress(UnreachableError):
                    configured[agent.name] = transports[agent.name].configured_login(self.cancel)

            for_each(remote, ask, self.settings.jobs, self.cancel)
        return SharedCrontabs(self.view, told, configured)

    @cached_property
    def _logins(self) -> dict[Hashable, dict[str, str]]:
        """The agents by their logins' names, for each machine as it tells itself and as it is written."""
        logins: dict[Hashable, dict[str, str]] = {}
        for name, entry in self.view.inventory.agents.items():
            connection = self.agents[name].connection if name in self.agents else None
            login = (connection and connection.login_name) or entry.options.user
            for machine in _machines(entry, connection) if login and not entry.options.crontab else ():
                logins.setdefault(machine, {})[str(login)] = name
        return logins

    def _neighbours(self, agent: Agent) -> dict[str, str]:
        found = (self._logins.get(each, {}) for each in _machines(agent.entry, agent.connection))
        own = agent.connection.login_name
        return {login: name for each in found for login, name in each.items() if login != own}

    def _render(self, agent: Agent, key: bytes, mistakes: Mistakes) -> None:
        view = self.agent_view(agent, mistakes)
        agent.redactor = Redactor(key, view.secret_values(), self.settings.remembered)
        agent.crontab_file = view.crontab_file()
        agent.watch, agent.declared, agent.unwatched = view.watch(), view.declared(), view.unwatched
        users = self._crontabs.users(agent.entry, agent.home, agent.connection.login_home)
        users = replace(users, login=agent.connection.login_name, neighbours=self._neighbours(agent))
        agent.watch = replace(agent.watch, crontab_users=users)
        ours = [posixpath.dirname(agent.records)] if agent.entry.options.state_dir else []
        state_folder = os.path.abspath(self.settings.state_folder)
        if agent.entry.is_local and any(paths.is_under(state_folder, root) for root in agent.watch.files):
            ours.append(state_folder)
        agent.watch = replace(agent.watch, ignore=(*agent.watch.ignore, *map(escape_path, ours)))

    def new_connection(self, agent: AgentEntry, *, as_before: bool = False) -> Connection:
        """It shares no connection with any other. `as_before`: nothing can have changed our SSH settings."""
        transport, password = self._host(agent, as_before), self.settings.sudo_password
        if inside := agent.options.container:
            transport = ContainerTransport(transport, Container(**inside.model_dump()), password)
        trace = Trace(agent.name, partial(self._mask, agent.name))
        advice = " (this is Ansible's `become`; to stay the login, write `sudo: false`)" * bool(
            agent.ansible.become
        )
        return Connection(
            transport,
            agent.home,
            self.settings.silence,
            self.cancel,
            agent.options.sudo,
            password,
            trace,
            advice,
        )

    def _mask(self, name: str, text: str) -> str:
        """An agent's own redactor knows the inventory's secrets only once it is rendered."""
        return self.agents[name].redactor.knowing(self.view.secret_values).mask_output(text)

    def _host(self, agent: AgentEntry, as_before: bool) -> Transport:
        if agent.is_local:
            environment = {
                name: value for name, value in os.environ.items() if name != "FLEETDEPLOY_DIGEST_KEY"
            }
            return LocalTransport(environment)
        return self._ssh(agent, as_before)

    def _ssh(self, agent: AgentEntry, as_before: bool = False) -> "SshTransport":
        from fleetdeploy.remote.ssh.transport import SshTransport

        to = self._destination(agent)
        return SshTransport(to, self.settings.ssh(), self.settings.terminal, as_before=as_before)

    def _destination(self, agent: AgentEntry) -> "Destination":
        from fleetdeploy.remote.ssh.settings import Destination

        own, config = agent.options, self.view.inventory.ssh_config
        return Destination(
            config, own.host or agent.name, own.port, own.user, agent.ansible.ssh_arguments, own.transport
        )


def _allow_open_files(count: int) -> None:
    """The usual limit is 1,024, and on macOS 256. Any program may raise its own, up to the hard one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def _machines(entry: AgentEntry, connection: Connection | None) -> list[Hashable]:
    options, identity = entry.options, connection and connection.login_identity
    written = [] if options.container or entry.is_local else [(options.host or entry.name, options.port)]
    return [*written, *([identity.partition(" ")[2]] if identity else [])]


def watch_as_then(agent: Agent, recorded: Watch) -> None:
    """An inventory that has changed since must not narrow the diff."""
    secret = tuple(dict.fromkeys([*recorded.secret, *agent.watch.secret]))
    now = agent.watch
    agent.watch = replace(
        recorded, secret=secret, processes=now.processes, crontab_users=now.crontab_users, extra=now.extra
    )


def once_settled(agent: Agent, before: AgentState, state: AgentState, cancel: threading.Event) -> AgentState:
    """Looks again, at growing intervals, while some kind expects more."""
    started, pause = time.monotonic(), 0.5
    while (
        left := max(kind.patience(before, state) for kind in all_kinds()) + started - time.monotonic()
    ) > 0:
        if cancel.wait(min(pause, left)):
            break
        state, pause = agent.snapshot(), 2 * pause
    return state


def snapshot_again(agent: Agent, before: AgentState, cancel: threading.Event) -> AgentState:
    """Even after Ctrl-C, the user should learn what the steps did."""
    state = once_settled(agent, before, agent.snapshot(cleanup=cancel.is_set()), cancel)
    if cancel.is_set() and state.unknown:
        state = agent.snapshot(cleanup=True)
    for identity in state.sections.keys() & before.sections.keys():
        section = state.sections[identity]
        state.add(kind_named(section.kind).as_masked_in(before.sections[identity], section))
    return state
