"""The connections of one command, one to each agent."""

import os
import posixpath
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

from fleetdeploy.capture.collect import collect, runtime_of
from fleetdeploy.capture.link import Link
from fleetdeploy.capture.lookups import Lookups, conceal_named_variables
from fleetdeploy.capture.parallel import for_each
from fleetdeploy.capture.stamps import StampCache
from fleetdeploy.collectors.base import Stamps
from fleetdeploy.errors import UnreachableError
from fleetdeploy.inventory.agent_view import AgentView, placeholder_home
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.inventory.inventory import Agent
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.shared_crontabs import SharedCrontabs
from fleetdeploy.masking import Redactor, Remembered
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.progress import Progress
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Gap
from fleetdeploy.model.watch import Watch
from fleetdeploy.render.lookups import Fetch, refusing
from fleetdeploy.text import counted, to_bytes
from fleetdeploy.transport.base import Transport
from fleetdeploy.transport.container import Container, ContainerTransport
from fleetdeploy.transport.local import LocalTransport

if TYPE_CHECKING:
    from fleetdeploy.transport.ssh import SshClient

# Around a look, so that the secrets that it meets stay masked once they are rotated.
Recalling = Callable[[Redactor], AbstractContextManager[None]]


@dataclass(frozen=True)
class Settings:
    jobs: int
    silence: float
    state_folder: Path
    agent_key: Callable[[str], bytes]
    remembered: Remembered
    progress: Progress
    stamps: StampCache
    recalling: Recalling
    ask: Callable[[str], str | None]  # for a key's passphrase
    cancel: threading.Event
    sudo_password: str | None = field(default=None, repr=False)


@dataclass
class Member:
    """An agent, its connection, and the inventory as rendered for it."""

    agent: Agent
    link: Link
    stamps: StampCache
    recalling: Recalling
    unreachable: str | None = "not connected"
    home: str = ""
    watch: Watch = field(default_factory=Watch)
    declared: Declared = field(default_factory=Declared)
    redactor: Redactor = field(default_factory=Redactor)
    unwatched: list[str] = field(default_factory=list)
    crontab_file: str | None = None

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def records(self) -> str:
        """The folder on the agent that holds its lock, journals and backups."""
        name = quote(to_bytes(self.name), safe="").replace(".", "%2E")
        home = self.link.login_home if self.link.is_home_closed else self.home
        written = self.agent.options.state_dir
        folder = paths.absolute(written, self.home) if written else paths.absolute(".fleetdeploy", home)
        return f"{folder}/agents/{name}"

    def look(self, *, cleanup: bool = False) -> AgentState:
        if self.unreachable:
            return AgentState(
                self.name, unknown=[Gap(self.name, WHOLE_AGENT, self.redactor.mask(self.unreachable))]
            )
        stamps = Stamps(self.stamps.load(self.redactor.key_id))
        with self.recalling(self.redactor):
            state = collect(self.name, self.link, self.watch, self.redactor, stamps, cleanup=cleanup)
        if state.files and stamps.now != stamps.earlier:
            self.stamps.save(self.redactor.key_id, stamps.now)
        state.system, state.login_ids = self.link.system, self.link.login_ids
        state.not_covered += [Gap(self.name, "step", self.redactor.mask(what)) for what in self.unwatched]
        return state

    def platform(self) -> str | None:
        """For a command that takes no snapshot, which would tell it."""
        has_runtime = self.watch.runtimes and not self.unreachable
        runtime = runtime_of(self.name, self.link, self.watch, self.redactor) if has_runtime else None
        return runtime or self.link.system


class Fleet:
    def __init__(self, view: FleetView, agents: Sequence[Agent], settings: Settings) -> None:
        self.view, self.settings, self.progress = view, settings, settings.progress
        view.inventory.require_contactable(agents)
        self.cancel = settings.cancel
        self._lookups = Lookups(view.inventory.folder, self.cancel)
        conceal_named_variables(view.inventory)
        self.members = {
            agent.name: Member(agent, self.new_link(agent), settings.stamps, settings.recalling)
            for agent in agents
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for member in self.members.values():
            member.link.close()

    @cached_property
    def controller(self) -> Link:
        """For `local` commands, which run in the inventory's folder."""
        folder = str(self.view.inventory.folder)
        return Link(LocalTransport(dict(os.environ)), folder, self.settings.silence, self.cancel)

    def for_each(self, members: Sequence[Member], work: Callable[[Member], None]) -> None:
        for_each(members, work, self.settings.jobs, self.cancel)

    def connect(self) -> None:
        members = list(self.members.values())
        self.progress.stage(f"connecting to {counted(len(members), 'agent')}")
        self.for_each(members, self._open)

    def render(self, members: Sequence[Member], keys: Mapping[str, bytes] = {}) -> None:
        """Renders each `watch` with the home that the agent gave. `keys` are those of a recorded run."""
        mistakes = self.view.inventory.mistakes()
        for member in members:
            self._render(member, keys.get(member.name) or self.settings.agent_key(member.name), mistakes)
        mistakes.raise_if_any()

    def look(self, members: Sequence[Member], then: Callable[[AgentState], None]) -> None:
        def work(member: Member) -> None:
            self.progress.working(member.name, "taking a snapshot")
            then(member.look())
            self.progress.finished(member.name)

        self.for_each(members, work)

    @property
    def fetch(self) -> Fetch:
        """A value that an agent recorded could be a lookup, be part of one, or choose between two."""
        if not self.view.recorded:
            return self._lookups.fetch
        again = " ".join(f"--var {name}=..." for name in self.view.recorded)
        return refusing(
            "no lookup is made with --var values that an agent recorded", f"give them again: {again}"
        )

    def agent_view(self, member: Member, mistakes: Mistakes) -> AgentView:
        return AgentView(self.view, member.agent, member.home, mistakes, self.fetch)

    def _open(self, member: Member) -> None:
        self.progress.working(member.name, "connecting")
        try:
            member.link.open()
            member.unreachable = None
        except UnreachableError as error:
            member.unreachable = str(error)
        member.home = member.link.home or placeholder_home(member.agent)
        self.progress.finished(
            member.name, "unreachable" if member.unreachable and not self.cancel.is_set() else None
        )

    @cached_property
    def _crontabs(self) -> SharedCrontabs:
        """The hosts tell who shares a login. If one can't, as --limit left it out, ssh_config does."""
        told = {name: member.link.login_identity for name, member in self.members.items()}
        inventory, configured = self.view.inventory, dict[str, Hashable]()
        remote = [agent for agent in inventory.agents.values() if not agent.is_local]
        steps = (step for phase in inventory.phases.values() for step in phase.steps + phase.after_success)
        has_jobs = any(step.kind == "cron" for step in steps)
        if has_jobs and len(remote) > 1 and not all(told.get(agent.name) for agent in remote):
            ssh = self._ssh

            def ask(agent: Agent) -> None:
                configured[agent.name] = ssh.login(*_destination(agent), self.cancel)

            for_each(remote, ask, self.settings.jobs, self.cancel)
        return SharedCrontabs(self.view, told, configured)

    def _render(self, member: Member, key: bytes, mistakes: Mistakes) -> None:
        view = self.agent_view(member, mistakes)
        member.redactor = Redactor(key, view.secret_values(), self.settings.remembered)
        member.crontab_file = view.crontab_file()
        member.watch, member.declared, member.unwatched = view.watch(), view.declared(), view.unwatched
        users = self._crontabs.users(member.agent, member.home, member.link.login_home)
        member.watch = replace(member.watch, crontab_users=replace(users, login=member.link.login_name))
        ours = [posixpath.dirname(member.records)] if member.agent.options.state_dir else []
        state_folder = os.path.abspath(self.settings.state_folder)
        if member.agent.is_local and any(paths.is_under(state_folder, root) for root in member.watch.files):
            ours.append(state_folder)
        member.watch = replace(member.watch, ignore=(*member.watch.ignore, *map(escape_path, ours)))

    def new_link(self, agent: Agent) -> Link:
        """It shares no connection with any other."""
        transport, password = self._host(agent), self.settings.sudo_password
        if inside := agent.options.container:
            transport = ContainerTransport(transport, Container(**inside.model_dump()), password)
        return Link(transport, agent.home, self.settings.silence, self.cancel, agent.options.sudo, password)

    def _host(self, agent: Agent) -> Transport:
        if agent.is_local:
            environment = {
                name: value for name, value in os.environ.items() if name != "FLEETDEPLOY_DIGEST_KEY"
            }
            return LocalTransport(environment)
        return self._ssh.transport(*_destination(agent))

    @cached_property
    def _ssh(self) -> "SshClient":
        from fleetdeploy.transport.ssh import SshClient  # Fabric takes 0.2 s to import

        return SshClient(self.view.inventory.ssh_config, self.settings.ask)


def _destination(agent: Agent) -> tuple[str, int | None, str | None, tuple[str, ...]]:
    options = agent.options
    return options.host or agent.name, options.port, options.user, agent.ansible.ssh_arguments
