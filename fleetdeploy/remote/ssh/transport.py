"""An agent reached over SSH: one link, made again when it has died, and its commands.

A session costs the agent a login shell and us a round trip, so scripts that follow at once share one.
"""

import secrets
import time
from collections.abc import Hashable
from concurrent.futures import wait
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from math import inf
from threading import Event

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.frozen import frozen
from fleetdeploy.model.progress import Terminal
from fleetdeploy.model.stream import Data, whole
from fleetdeploy.regex import regex
from fleetdeploy.remote import windows
from fleetdeploy.remote.ssh.attempt import Attempt
from fleetdeploy.remote.ssh.client import Link, SshClient
from fleetdeploy.remote.ssh.settings import Destination, Hop
from fleetdeploy.remote.ssh.through_openssh import FUNCTIONS, Master
from fleetdeploy.remote.transport import (
    POLL_SECONDS,
    SHARED_SHELL,
    Channel,
    Deadline,
    Exchange,
    Reply,
    in_background,
)
from fleetdeploy.text import printable, to_bytes

# It does nothing until it is fed, and marks its end, as to `ssh` a lost link is just like `exit 255`.
# On TERM both shells wait for the command, as dropbear closes the output of one that is cleaning up.
_MARKING = 'trap : TERM; echo $2 begun $$; read -r _ && (trap exit TERM; eval "$1"); echo $2 ended $?'
_MARKED = regex(rb"(fd-[0-9a-f]{16} (begun|paused|ended) (\d+)\n)")
# After longer, only a new session proves that the link lives before a script is trusted to it.
_SECONDS_A_SHELL_WAITS = 3
# A forced command, as one that audits, may hold all back until the input ends. No shell can stay there.
_SECONDS_FOR_A_SHELL_TO_BEGIN = 1


@frozen
class _Shell:
    """One that has run a script, and waits for another."""

    link: Link
    channel: Channel
    mark: str
    process: str
    since: float


class SshTransport:
    def __init__(
        self, to: Destination, client: SshClient, terminal: Terminal, *, as_before: bool = False
    ) -> None:
        self._connect = partial(client.connect, to, as_before=as_before)
        self._to, self._terminal, self._closed = to, terminal, Event()
        self._link: Link | None = None
        self._shell: _Shell | None = None

    @property
    def login_needs(self) -> str | None:
        if isinstance(link := self._link, Master) and link.needs and not link.process:
            with suppress(UnreachableError):  # a key may be enough, and then new logins pass the master over
                self._log_in(is_trial=True).close()
                link.needs = None
        return link.needs if link else None

    def configured_login(self, cancel: Event) -> Hashable:
        """Equal for aliases of one login, by ssh_config alone. Raises UnreachableError."""
        attempt = Attempt(self._to.host, self._terminal)
        hop = attempt.run(lambda: Hop(self._to, attempt), cancel)
        return hop.host, hop.port, hop.user, hop.get("proxyjump"), hop.get("proxycommand")

    def connect(self, cancel: Event) -> None:
        if not (self._link and self._link.is_open()):
            self._link = self._log_in(cancel, instead_of=self._link)

    def execute(self, command: str, stdin: Data, deadline: Deadline) -> Reply:
        link, closed = None if deadline.cancel.is_set() else self._link, self._closed
        sent: _Command | None = None
        if waiting := self._take_shell(link if command == SHARED_SHELL else None):
            sent = _Command(waiting.link, command, stdin, deadline, waiting=waiting)
        elif link and link.is_open():
            sent = _send(link, command, stdin, deadline, link.hop.timeout)
        if not sent or (sent.is_unsent and not (closed.is_set() or deadline.cancel.is_set())):
            link = self._link = self._log_in(deadline.cancel, instead_of=link)
            sent = _send(link, command, stdin, replace(deadline), inf)  # the clocks start anew
        if sent.is_unsent:
            why = f"{sent.link.hop}: {sent.link.hop.failure(f'cannot open a session: {sent.problem}')}"
            raise UnreachableError("interrupted" if deadline.cancel.is_set() else printable(why))
        if sent.is_abandoned:
            self._stop(sent)
        else:
            self._shell = sent.shell
        return Reply(sent.output, bytes(sent.stderr), sent.status, sent.problem)

    def end_shell(self) -> None:
        self._take_shell(None)

    def _take_shell(self, on: Link | None) -> _Shell | None:
        """It is ended unless it can serve on that link."""
        waiting, self._shell = self._shell, None
        if not waiting:
            return None
        is_recent = time.monotonic() - waiting.since < _SECONDS_A_SHELL_WAITS
        with suppress(*waiting.link.errors):
            may_serve = waiting.link is on and is_recent and on.is_open()
            if may_serve and waiting.channel.pump(memoryview(b"\n"))[:2] == (1, b""):  # it lives, in silence
                return waiting
            waiting.channel.close()
        return None

    def close(self) -> None:
        self._closed.set()
        link, self._link, self._closed = self._link, None, Event()
        if link:
            link.close()

    def _log_in(self, *cancel: Event, instead_of: Link | None = None, is_trial: bool = False) -> Link:
        """A link that was only slow is kept if there is no other to be had."""
        attempt = Attempt(self._to.host, self._terminal, is_trial=is_trial)
        link = attempt.run(lambda: self._connect(attempt), self._closed, *cancel)
        if instead_of:
            instead_of.close()
        return link

    def _stop(self, sent: "_Command") -> None:
        """Signals the command from a second session, and drops a link that doesn't answer."""
        wait([sent.conversation], 0 if sent.process else 0.5)  # its first mark may be on the way
        script = to_bytes(FUNCTIONS + shell.call("fd_stop_session", sent.process)) if sent.process else b""
        stopping = _Command(sent.link, "sh", script, Deadline(5, 5))
        if stopping.is_abandoned and stopping.is_unsent:
            sent.link.close()
        elif script and stopping.is_unsent:  # as under `MaxSessions 1`
            with suppress(UnreachableError), closing(self._log_in()) as other:
                _Command(other, "sh", script, Deadline(5, 5))
        wait([sent.conversation], 0.5)  # closing at once could kill it by SIGPIPE while it cleans up
        sent.is_over = True


def _send(link: Link, line: str, stdin: Data, deadline: Deadline, to_begin: float) -> "_Command":
    """MaxSessions counts a session that has only just ended, and those of all who share a master."""
    tries_left = inf if link.needs else 3
    while (sent := _Command(link, line, stdin, deadline, to_begin)).is_unsent and not sent.is_abandoned:
        if not (tries_left := tries_left - 1) or not link.is_open() or deadline.problem():
            break
        time.sleep(POLL_SECONDS)
    return sent


class _Command(Exchange):
    """It runs at once. If it `is_unsent`, it was certainly not started."""

    def __init__(
        self,
        link: Link,
        line: str,
        stdin: Data,
        limit: Deadline,
        to_begin: float = inf,
        waiting: _Shell | None = None,
    ) -> None:
        super().__init__(limit)
        self._mark = mark = waiting.mark if waiting else f"fd-{secrets.token_hex(8)}"
        self.link, self.process = link, waiting.process if waiting else ""
        self._is_fed, self.is_abandoned, self.is_over = False, False, False
        give_up, problem = time.monotonic() + to_begin, None
        self.shell: _Shell | None = None  # if it stays
        self._marks_seen: list[bytes] = []
        self._stays = line == SHARED_SHELL and link.keeps_shells
        stdin = (
            b"(" + whole(stdin) + f"); echo {mark} paused $?; echo >&2\n".encode() if self._stays else stdin
        )
        line = line if line == windows.QUESTION else f"exec sh -c '{_MARKING}' sh {shell.quote(line)} {mark}"
        self.conversation = in_background(lambda: self._converse(line, stdin, waiting))  # any of it may block
        while not (problem or wait([self.conversation], POLL_SECONDS).done):
            problem = "no answer" if time.monotonic() > give_up and not self._is_fed else limit.problem()
        self.is_abandoned = bool(problem)  # set before `_is_fed` is read, as the thread does the reverse
        self.problem, self.status = (problem, None) if problem else self.conversation.result()
        self.is_unsent = self.is_over = bool(self.problem and not self._is_fed)

    @property
    def output(self) -> bytes:
        """Without our marks."""
        output = bytes(self.stdout)
        for mark in self._marks_seen:
            output = output.replace(mark, b"")
        return output

    def _converse(self, line: str, stdin: Data, waiting: _Shell | None) -> tuple[str | None, int | None]:
        status, linger = None, inf  # a process left in the background may hold the output open for ever
        channel: Channel | None = None
        must_begin = time.monotonic() + min(_SECONDS_FOR_A_SHELL_TO_BEGIN, self.deadline.silence / 2)
        with suppress(*self.link.errors), ExitStack() as stack:
            channel = stack.enter_context(closing(waiting.channel if waiting else self.link.start(line)))
            while not (channel.has_ended or self.is_over or time.monotonic() > linger):
                if not self._is_fed and (self.process or self.link.confirms_start):
                    self._is_fed = True
                    self.feed(b"" if self.is_abandoned else b"\n" + stdin, is_all=not self._stays)
                if self._stays and not self.process and time.monotonic() > must_begin:
                    self._stays = self.link.keeps_shells = False
                    self.end_input()
                searched = max(len(self.stdout) - 40, 0)
                self.advance(channel)
                for marked, word, number in _MARKED.findall(self.stdout, searched):
                    if not marked.startswith(self._mark.encode()):
                        continue
                    self._marks_seen.append(marked)
                    if word == b"paused" and self._stays and not self.is_abandoned:
                        self.shell = _Shell(self.link, channel, self._mark, self.process, time.monotonic())
                        stack.pop_all()
                        return None, int(number)
                    if word == b"begun":
                        self.process = self.process or number.decode()
                    elif status is None:
                        status, linger = int(number), time.monotonic() + 0.5
        if channel and status is None and not self.process and channel.status != 255:
            status = channel.status  # the login ran something else, and its output tells what
        if status is not None or not self.link.answers():
            return "the connection was lost" if status is None else None, status
        return "the shell was killed by a signal" if self.process else "the server refused it", None
