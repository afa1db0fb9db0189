"""What every workflow starts from: one command's inventory, state folder and connections."""

from __future__ import annotations

import contextlib
import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.frozen import mutable
from fleetdeploy.masking import Redactor
from fleetdeploy.model.progress import Progress, Terminal, timed
from fleetdeploy.resources import INVENTORY_NAME, nearest_inventory
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.store import Store, agent_key
from fleetdeploy.text import counted

# Imported where they are used: lint runs at every commit, often with no inventory to read.
if TYPE_CHECKING:
    from fleetdeploy.inventory.inventory import AgentEntry, Phase
    from fleetdeploy.inventory.views import FleetView
    from fleetdeploy.model.snapshot import AgentState
    from fleetdeploy.remote.ssh.client import SshClient
    from fleetdeploy.results.result import Report
    from fleetdeploy.snapshot.fleet import Agent, Fleet, Settings

_log = logging.getLogger(__name__)


class PatchFetcher(Protocol):
    def saw(self, agent: Agent, state: AgentState) -> None: ...

    def fetch(self, fleet: Fleet, reports: Sequence[Report]) -> None: ...


@mutable
class Workspace:
    """The options that commands share, and what they lead to. Nothing is read until it is needed."""

    command: str
    progress: Callable[[], contextlib.AbstractContextManager[Progress]]  # opens the display
    named_inventory: Path | None = None
    limit: Sequence[str] = ()
    assignments: Sequence[str] = ()  # each --var, as NAME=VALUE
    state_dir: Path | None = None
    jobs: int = 1
    silence: float = 0
    ask_sudo_pass: bool = False
    sudo_pass_command: str | None = field(default=None, repr=False)
    rehash: bool = False
    recorded: Sequence[str] = ()  # the names of the --var values that came from an agent
    patches: PatchFetcher | None = None  # with --patch
    _sudo_password: str | None = field(default=None, repr=False)

    @cached_property
    def inventory_path(self) -> Path | None:
        return self.named_inventory or nearest_inventory()

    @cached_property
    @timed("reading the inventory")
    def view(self) -> FleetView:
        from fleetdeploy.inventory.load import load_inventory
        from fleetdeploy.inventory.views import FleetView

        if self.inventory_path is None:
            hint = "name one with -i, or write one with `fleetdeploy init HOST...`"
            raise InputError(Problem(f"there is no {INVENTORY_NAME} here or above", hint=hint))
        return FleetView(
            load_inventory(self.inventory_path, self.assignments, may_be_partial=self.command == "lint"),
            self.recorded,
        )

    @property
    def agents(self) -> list[AgentEntry]:
        """Those that --limit leaves."""
        return self.view.limited(self.limit)

    def names_if_known(self) -> list[str]:
        """For a command that has failed, so it reads nothing."""
        with contextlib.suppress(InputError):
            return [agent.name for agent in self.agents] if "view" in vars(self) else []
        return []

    @cached_property
    def store(self) -> Store:
        return Store(self.state_dir or self.view.inventory.folder / ".fleetdeploy", _log.warning)

    @cached_property
    def redactor(self) -> Redactor:
        """For the command's own arguments. Lint has another, which knows nothing of this machine."""
        from fleetdeploy.snapshot.lookups import conceal_named_variables

        conceal_named_variables(self.view.inventory)
        return Redactor(known_values=self.view.secret_values, remembered=self.store.remembered())

    @property
    def masked_variables(self) -> dict[str, str]:
        return {
            name: self.redactor.mask_value(name, value)
            for name, value in self.view.inventory.extra_variables.items()
        }

    def assuming(self, assignments: Sequence[str]) -> Workspace:
        """With a recorded run's --var values beneath those given now."""
        names = [*self.recorded, *(text.partition("=")[0] for text in assignments)]
        return replace(self, assignments=[*assignments, *self.assignments], recorded=names) if names else self

    @timed("checking and rendering the inventory")
    def check_offline(self, agents: Sequence[AgentEntry], phases: Sequence[Phase] = ()) -> None:
        """Raises every mistake that can be found without contacting these agents."""
        from fleetdeploy.inventory.views import render_offline

        inventory = self.view.inventory
        mistakes = inventory.mistakes()
        if (
            inventory.ssh_config
            and not inventory.ssh_config.exists()
            and not all(agent.is_local for agent in agents)
        ):
            mistakes.add(("ssh_config",), "there is no such file", "the path is relative to the inventory")
        render_offline(self.view, phases, agents, mistakes)
        mistakes.raise_if_any(self.redactor)

    @contextlib.contextmanager
    def connected(
        self,
        agents: Sequence[AgentEntry],
        progress: Progress,
        meanwhile: Callable[[], None] = lambda: None,
        *,
        stores: bool = True,
        renders: bool = True,
    ) -> Iterator[Fleet]:
        """Nothing is asked until `meanwhile` has succeeded; if it raises, connecting stops.

        A command that stores nothing leaves no state folder behind.
        """
        from fleetdeploy.snapshot.fleet import Fleet
        from fleetdeploy.snapshot.parallel import beside

        may_ask, fleets = threading.Event(), []

        def ask(prompt: str, echo: bool) -> str | None:
            may_ask.wait()
            return progress.ask(prompt, echo)

        def connect() -> None:
            fleets.append(stack.enter_context(Fleet(self.view, agents, settings)))
            fleets[0].connect()

        def then_allow_questions() -> None:
            meanwhile()
            may_ask.set()

        settings = self._fleet_settings(progress, Terminal(progress.stage, ask), stores)
        with contextlib.ExitStack() as stack:
            beside(connect, then_allow_questions, settings.cancel)
            (fleet,) = fleets
            fleet.render(list(fleet.agents.values()) if renders else [])
            yield fleet

    @contextlib.contextmanager
    def for_snapshots(
        self, agents: Sequence[AgentEntry], *, stores: bool = True, renders: bool = True
    ) -> Iterator[Fleet]:
        """`connected`, for a workflow whose one stage is to take snapshots."""
        with (
            self.progress() as progress,
            self.connected(agents, progress, stores=stores, renders=renders) as fleet,
        ):
            progress.stage(f"taking a snapshot of {counted(len(agents), 'agent')}")
            yield fleet

    def fetch_patches(self, fleet: Fleet, reports: Sequence[Report]) -> None:
        """A workflow calls it last before it disconnects."""
        if self.patches:
            self.patches.fetch(fleet, reports)

    @cached_property
    def _ssh(self) -> SshClient:
        """One for the command, however often it connects, so that nothing is asked twice."""
        from fleetdeploy.remote.ssh.client import SshClient

        return SshClient(self.store.cache)

    def _fleet_settings(self, progress: Progress, terminal: Terminal, stores: bool) -> Settings:
        from fleetdeploy.snapshot.fleet import Settings
        from fleetdeploy.snapshot.sudo_password import password_from
        from fleetdeploy.store.stamps import StampCache
        from fleetdeploy.store.store import recalling_quoted

        if self.sudo_pass_command is not None and self._sudo_password is None:
            self._sudo_password = password_from(self.sudo_pass_command)
        if self.ask_sudo_pass and self._sudo_password is None:
            self._sudo_password = progress.ask("sudo password: ")
            if not self._sudo_password:
                hint = "it is typed at a terminal; without one, use --sudo-pass-command"
                raise InputError(Problem("no password was given", "--ask-sudo-pass", hint))
        if stores:
            self.store.create()
        return Settings(
            jobs=self.jobs,
            silence=self.silence,
            state_folder=self.store.folder,
            agent_key=partial(agent_key, self.store.key() or secrets.token_bytes(32)),
            remembered=self.store.remembered(),
            progress=progress,
            stamps=StampCache(self.store.cache, reads=not self.rehash, writes=stores),
            recalling=partial(recalling_quoted, self.store.folder, writes=stores),
            terminal=terminal,
            ssh=lambda: self._ssh,
            cancel=threading.Event(),
            sudo_password=self._sudo_password,
            on_snapshot=self.patches.saw if self.patches else None,
        )

    @timed("pruning the state folder")
    def prune(self) -> None:
        """Drops the snapshots that `retention` no longer keeps. A failure is only a warning."""
        from fleetdeploy.store import retention

        options = self.view.inventory.options.retention
        try:
            retention.prune(self.store, options.keep, options.days)
        except StoreError as error:
            _log.warning("old snapshots were not pruned: %s", error)
