"""Keeps a run from locking us out. An open connection outlives most lockouts.

So a new login, and sudo if it worked, must succeed before a verdict, and an undo may wait on the agent.
"""

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator

from fleetdeploy import shell
from fleetdeploy.deploy import reverting
from fleetdeploy.deploy.first_backup import SUDO_FILES, real_paths
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.errors import HostStateError, UnreachableError
from fleetdeploy.formats.quantities import spoken
from fleetdeploy.hoststate.backup import Backup
from fleetdeploy.hoststate.copies import ROOT
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.hoststate.revert import Revert
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.remote.connection import Connection
from fleetdeploy.results.result import CheckResult
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.text import joined

# Long enough for sshd to restart, and too few to get this machine banned.
_PAUSES = (1, 2)
_ADMIN_GROUPS = ("sudo", "wheel", "admin")
_SECONDS_FOR_THE_REVERT = 90
_SECONDS_FOR_A_BROKEN_SHELL = 12
_MOST_SECONDS_BETWEEN_LOGINS = 30

# sshd starts every command through the login's shell, which reads these, also on a connection that is open.
_SHELL_STARTUP = ("bashrc", "zshenv", "cshrc", "/config.fish")

_RIGHTS = shell.source("deploy/login.sh") + shell.call("fd_frame", "rights", "fd_rights")


class NewLogin:
    def __init__(
        self, fleet: Fleet, agent: Agent, sudo: Iterable[str | None] = (), *, follows_commands: bool = True
    ) -> None:
        """`sudo` has the users whom fleetdeploy has become there, besides the agent's own."""
        self._fleet, self._agent = fleet, agent
        # A command, or a step on this machine, may have edited our own ssh_config.
        self._as_before = not (follows_commands or fleet.has_local_agent)
        users = (agent.connection.acting_as(user) for user in (None, *sudo))
        self._users = sorted(
            {connection.sudo for connection in users if connection.sudo and not connection.sudo_refusal()}
        )
        self.rights: list[str] = []  # that the login had before

    @property
    def is_moot(self) -> bool:
        return self._agent.entry.is_local and not self._users

    @property
    def why_not_tried(self) -> str | None:
        needs = self._agent.connection.login_needs
        return f"a new login was not tried, as it needs {needs}" if needs else None

    def learn_rights(self) -> None:
        """Before a command, which may take away a sudo that fleetdeploy itself doesn't use."""
        if not self._agent.entry.is_local:
            self.rights = _rights_on(self._agent.connection)

    def failure(self) -> str | None:
        """Tries a few times. Why it doesn't work, if so."""
        failure = self.attempt()
        for pause in _PAUSES:
            if not failure or not self.is_connected() or self._fleet.cancel.wait(pause):
                break
            failure = self.attempt()
        return failure

    def attempt(self) -> str | None:
        try:
            with self.opened() as connection:
                refusals = (connection.acting_as(user).sudo_refusal() for user in self._users)
                if refusal := next(filter(None, refusals), None):
                    return refusal
                lost = [*{*self.rights} - {*_rights_on(connection)}] if self.rights else []
        except UnreachableError as error:
            return str(error)
        if groups := sorted(each for each in lost if each in _ADMIN_GROUPS):
            return f"the login has left the group {joined(groups)}"
        return "sudo no longer lets the login in as it did" if lost else None

    @contextlib.contextmanager
    def opened(self) -> Iterator[Connection]:
        """Raises UnreachableError."""
        connection = self._fleet.new_connection(self._agent.entry, as_before=self._as_before)
        try:
            connection.open()
            yield connection.acting_as("")
        finally:
            connection.close()

    def is_connected(self) -> bool:
        return not self._agent.connection.acting_as("").run_script("").problem

    def has_lost_sudo(self) -> bool:
        """Also on the connection that is open."""
        return any(self._agent.connection.acting_as(user).run_script("").problem for user in self._users)

    def failed_check(self, failure: str) -> CheckResult:
        return CheckResult("new login", "after", False, self._agent.redactor.mask(failure))


def _rights_on(connection: Connection) -> list[str]:
    lines = connection.acting_as("").run_script(_RIGHTS)["rights"].text.split("\n")
    return [line for line in lines if line in (*_ADMIN_GROUPS, "sudo sh")]


class LockoutGuard:
    """Its methods raise HostStateError."""

    def __init__(self, session: Session, work: AgentWork, journal: RunJournal) -> None:
        self._session, self._work, self._journal = session, work, journal
        self._fleet, self._agent, self._result = session.fleet, work.agent, work.result
        self._seconds = work.phase.options.revert_after
        self._sudo = [ready.sudo for ready in work.all_steps]
        self._revert: Revert | None = None
        self._login: NewLogin | None = None
        self.has_failed = False  # the rollout must stop
        self.has_reverted = False

    def prepare(self) -> None:
        """Before the first step, while the login is as it was."""
        if self._login or not self._work.phase.options.login_check:
            return
        users = [*self._sudo, *([ROOT] if self._work.sudoes_in_a_command else [])]
        login = NewLogin(self._fleet, self._agent, users, follows_commands=self._work.has_commands)
        journal = self._journal.log
        if login.is_moot and not self._seconds:
            return
        if why := login.why_not_tried:
            self._result.notes += [why] * (why not in self._result.notes)
            return
        if not self._journal.steps and any(each.runs_command for each in self._work.footprints):
            login.learn_rights()
            journal.put("rights", login.rights or None)
        login.rights = journal.get("rights", list[str]) or []
        self._login = login

    @contextlib.contextmanager
    def armed(self, backup: Backup, before: AgentState) -> Iterator[None]:
        """Around some steps. While a new login works, the agent is told so, and keeps waiting."""
        self.arm(backup, before)
        has_ended = threading.Event()
        if self._revert and self._seconds:
            threading.Thread(target=self._keep_waiting, args=(self._revert, has_ended), daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()
            if self._revert and self._seconds:
                self._session.stay_locked.add(self._agent.name)
                doing = f"the agent undoes the run by itself {spoken(self._seconds)} after our last login"
                self._result.notes.append(f"{doing}, unless `resume` or `rollback` comes first")

    def can_go_on(self) -> bool:
        """After the connection was lost: whether a new login has come in time."""
        if not (self._login and self._revert and self._seconds) or self._fleet.cancel.is_set():
            return False
        return not (self._journal.folder.is_lost or self._await_login(self._login))

    def prove(self, *, is_cut_short: bool) -> None:
        """After the steps. If one `is_cut_short`, a new login is no reason to call the revert off."""
        login, revert = self._login, self._revert
        if not login or self._fleet.cancel.is_set():
            return
        if not any(step.has_acted for step in self._journal.steps.values()):
            self._settle(revert, is_due=False)
            return
        self._fleet.progress.working(self._agent.name, "trying a new login")
        failure = login.failure()
        first_failure = failure
        if failure and not login.is_connected():
            failure = self._await_login(login) if revert and revert.acts_alone else failure
            if failure:
                self.has_failed = not self._fleet.cancel.is_set()
                if not is_cut_short and self.has_failed:
                    reason = self._agent.redactor.mask(
                        f"the connection is lost, and a new login fails: {failure}"
                    )
                    self._result.add_unknown(reason)
                return
        if self._fleet.cancel.is_set():
            return
        is_due = bool(revert and (login.has_lost_sudo() if failure else is_cut_short and self._seconds))
        self._settle(revert, is_due=is_due)
        if self.has_reverted and not failure:
            failure = f"{first_failure or 'none confirmed the run in time'}; the agent undid it by itself"
        if failure:
            self.has_failed = True
            self._journal.log.put("locked out", True)
            self._result.checks.append(login.failed_check(failure))

    def arm(self, backup: Backup, before: AgentState) -> None:
        """Also unasked, for what would keep even the open connection from undoing the run."""
        if self._revert or not self._login:
            return
        footprints, agent = self._work.footprints, self._agent.entry
        named = [
            [*real_paths(each, before, trees=False), *real_paths(each, before, trees=True)]
            for each in footprints
        ]
        is_over_ssh = not (agent.is_local or agent.options.container)
        startup = [
            path
            for each, written in zip(footprints, named, strict=True)
            for as_written, path in zip(each.paths, written, strict=True)
            if is_over_ssh and as_written.endswith(_SHELL_STARTUP)
        ]
        may_break_sudo = self._work.sudoes_in_a_command or any(
            self._agent.connection.acting_as(user).sudo == ROOT
            and (
                each.runs_command
                or any(paths.is_within(path, root) for path in written for root in SUDO_FILES)
            )
            for user, each, written in zip(self._sudo, footprints, named, strict=True)
        )
        roots = [*startup, *(SUDO_FILES if may_break_sudo else ())]
        if not (self._seconds or roots):
            return
        plan = reverting.Reverting(self._journal, backup, self._work, before)
        if parts := plan.everything() if self._seconds else plan.only(roots):
            revert = Revert(self._journal, self._seconds or None, tries_shell=bool(startup))
            revert.arm(parts, self._session.owner)
            self._revert = revert

    def _keep_waiting(self, revert: Revert, has_ended: threading.Event) -> None:
        assert self._login
        while not has_ended.wait(self._pause):
            with contextlib.suppress(UnreachableError), self._login.opened() as connection:
                connection.run_script(revert.beat)

    @property
    def _pause(self) -> float:
        return min(self._seconds / 3 or 2, _MOST_SECONDS_BETWEEN_LOGINS)

    def _await_login(self, login: NewLogin) -> str | None:
        """Until the agent has had time to undo the run. Why there is none even then, if so."""
        self._fleet.progress.working(self._agent.name, "waiting for a new login to work", notable=True)
        patience = self._seconds + _SECONDS_FOR_THE_REVERT if self._seconds else _SECONDS_FOR_A_BROKEN_SHELL
        give_up = time.monotonic() + patience
        while (failure := login.attempt()) and time.monotonic() < give_up:
            if self._fleet.cancel.wait(self._pause):
                break
        return failure

    def _settle(self, revert: Revert | None, *, is_due: bool) -> None:
        if not revert:
            return
        has_reverted = revert.set_off() if is_due else not revert.call_off()
        self._revert = None
        if has_reverted:
            self.has_reverted, folder = True, self._journal.folder
            folder.lock(self._session.owner)
            if not folder.is_ours:
                folder.is_lost = True
                raise HostStateError(
                    "the agent undid the run by itself, and another controller has locked it since"
                )
            self._journal.reload()
