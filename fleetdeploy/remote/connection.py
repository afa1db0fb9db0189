"""One machine's connection, carrying framed scripts."""

import copy
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Self

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.frozen import frozen
from fleetdeploy.model import paths
from fleetdeploy.model.stream import Data, Stream
from fleetdeploy.regex import regex
from fleetdeploy.remote import windows
from fleetdeploy.remote.frames import Frames, Script
from fleetdeploy.remote.sudo import Call, Sudo
from fleetdeploy.remote.trace import Trace
from fleetdeploy.remote.transport import Deadline, Reply, Transport

_GREETING_SECONDS = 20
_WINDING_DOWN_SECONDS = 10
# A host that only trickles is given this many times the allowed silence.
_SILENCES_IN_ALL = 30
_SLOWEST_UPLOAD = 20_000  # bytes a second
_TURNS_A_CORE = 2
_SECONDS_FOR_A_TURN = 2  # an agent that hangs must not hold up its neighbours

# What `id` prints. An id may have no name, and a name may have spaces.
_ACCOUNT = regex(r"uid=(\d{1,10})(?:\((.*?)\))? gid=(\d{1,10})(?:.*? groups=(.*))?", re.ASCII)

_GREETING = shell.source("remote/greeting.sh")


@frozen
class SudoScript:
    """For another script to start, with `call.stdin` as its payload."""

    script: Script
    call: Call

    @property
    def command(self) -> str:
        return f"{self.call.command} <&4"


class _NotRun(Frames):
    """The login answered, but not as `sh` would."""


class Connection:
    """Its scripts run as the user `sudo`, or as the login if that is empty."""

    def __init__(
        self,
        transport: Transport,
        home: str | None,
        silence: float,
        cancel: threading.Event,
        sudo: str = "",
        sudo_password: str | None = None,
        trace: Trace | None = None,
        sudo_advice: str = "",
    ) -> None:
        self._trace = trace or Trace(home=home or "")
        self._transport, self._silence, self._cancel = transport, silence, cancel
        self._sudo, self.sudo = Sudo(transport, sudo_password, {sudo: sudo_advice}), sudo
        self._login_names: set[str] = set()
        self._login_settings = self._known_tools = ""
        self.home = self.login_home = home or ""
        self.is_home_closed = False  # the login can keep no records there
        self.system: str | None = None
        self.login_name = ""
        self.login_ids: tuple[int, ...] = ()  # its user's, and then its groups'
        self.login_identity: str | None = None  # equal for one user who sees one machine's files; Linux only
        self.has_builtin_printf = self.has_perl = False
        self._turns: threading.Semaphore | None = None

    def open(self) -> None:
        """Connects and learns the home. Raises UnreachableError."""
        started, has_failed = time.monotonic(), True
        try:
            self._transport.connect(self._cancel)
            has_failed = False
        finally:
            self._trace.connected(time.monotonic() - started, has_failed=has_failed)
        home = shell.call("fd_inline", "home", "fd_home", self.home)
        seconds = min(self._silence, _GREETING_SECONDS)
        greeting = Script(_GREETING + shell.call("fd_greet") + home, shares_shell=True)
        frames = self._run(greeting, Deadline(seconds, seconds, self._cancel), is_greeting=True)
        if frames.problem:
            if isinstance(frames, _NotRun):
                windows.refuse_windows(self._transport, self._cancel)
            raise UnreachableError(frames.problem)
        self._learn(frames)
        self.is_home_closed = bool(frames["home"].status or frames["home"].output)
        if frames["home"].status and self.sudo:
            frames = self.run_script(_GREETING + home)
        if frames["home"].status:
            raise UnreachableError(frames.problem or f"{frames['home'].failure}; check the agent's `home`")
        self.home = self._trace.home = self.home or self.login_home

    @property
    def is_root(self) -> bool:
        return "root" in self._login_names

    @property
    def cancel(self) -> threading.Event:
        return self._cancel

    @property
    def login_needs(self) -> str | None:
        return self._transport.login_needs

    def acting_as(self, user: str | None, subject: str = "") -> Self:
        """The same connection, as that user. "" is the login, and None leaves it as it is."""
        other = copy.copy(self)
        other.sudo = self.sudo if user is None else "" if user in self._login_names else user
        other._trace = replace(self._trace, subject=subject) if subject else self._trace
        return other

    def run_script(
        self,
        body: str,
        payload: Data = b"",
        *,
        wait: float = 0,
        cleanup: bool = False,
        shares_shell: bool = False,
    ) -> Frames:
        if not self.sudo:
            script = Script(body, payload, before=self._known_tools, shares_shell=shares_shell)
            return self._run(script, self._deadline(wait, cleanup))
        try:
            inner = self.through_sudo(body, payload, is_trial=self._sudo.is_untried(self.sudo))
        except UnreachableError as error:
            return Frames(problem=str(error))
        outer = Script(f"cd /; exec {inner.command}", inner.call.stdin)
        frames = self._run(outer, self._deadline(wait, cleanup), inner.script)
        if frames.problem or not (declined := frames.for_the_login):
            return frames
        ends = [end for name in declined for end in frames.end_after(name)]
        own = self._run(Script(body, only=[*declined, *ends]), self._deadline(wait, cleanup))
        answers = {name: replace(own[name], is_the_logins=True) for name in declined if name in own}
        merged = (frames.by_name | answers).items()  # in the order in which they were asked for
        kept = {name: frame for name, frame in merged if name in answers or name not in declined}
        return Frames(problem=own.problem) if own.problem else Frames(kept)

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Around hard work. Agents on one machine would only slow each other, and all answer at the end."""
        turns = self._turns
        has_turn = turns and turns.acquire(timeout=_SECONDS_FOR_A_TURN)
        try:
            yield
        finally:
            if turns and has_turn:
                turns.release()

    def through_sudo(self, body: str, payload: Data = b"", *, is_trial: bool = False) -> SudoScript:
        """Raises UnreachableError if sudo refuses."""
        settings = f"fd_sudo={shell.quote(self.sudo)} fd_agents_home={shell.quote(self.home)}\n"
        script = Script(settings + body, payload, before=self._login_settings)
        call = self._sudo.call(self.sudo, script.command, script.stdin, self._cancel, is_trial=is_trial)
        self._trace.nested = self.sudo, script
        return SudoScript(script, call)

    def sudo_refusal(self) -> str | None:
        try:
            if self.sudo:
                self._sudo.call(self.sudo, "sh", b"", self._cancel)
        except UnreachableError as error:
            return str(error)
        return None

    def end_shell(self) -> None:
        """One that waits keeps the home busy, and has the login's profile as it was."""
        self._transport.end_shell()

    def close(self) -> None:
        self._transport.close()

    def _learn(self, frames: Frames) -> None:
        system = frames["system"].text.strip().lower()
        if system.startswith(windows.EMULATIONS):
            raise UnreachableError(windows.REFUSAL)
        self.system = system if re.fullmatch(r"[\w./-]{1,40}", system, re.ASCII) else None
        self.has_perl = "perl" in frames
        self.has_builtin_printf = frames["printf"].text.strip() == "printf"
        self._known_tools = "" if frames["stat"].status else "fd_stat_takes_c=yes"
        login_home = frames["login"].text
        if not (self.home or login_home.startswith("/")):
            raise UnreachableError("the login has no $HOME; give the agent a `home` in the inventory")
        self.login_home = paths.normal(login_home)
        account = _ACCOUNT.match(frames["account"].text)
        uid, name, gid, groups = account.groups("") if account else ("",) * 4
        if account:
            others = re.findall(r"(?:^|,)(\d{1,10})", groups)
            self.login_ids = (int(uid), *dict.fromkeys(map(int, [gid, *others])))
            self.login_identity = None if frames["machine"].status else f"{uid} {frames['machine'].text}"
        last_core = re.search(r"\d{1,4}$", frames["cores"].text, re.ASCII)  # as in `0-3`
        if last_core and not frames["machine"].status:
            self._turns = _turns_on(frames["machine"].text.partition("\n")[0], int(last_core[0]) + 1)
        path, locale = frames["path"].text, frames["locale"].text
        self.login_name = name = name or uid
        self._login_names = {name, "root"} if uid == "0" else {name}
        self.sudo = self.acting_as(self.sudo).sudo
        # sudo's own PATH comes first, so that root's tools are not the login's.
        folders = "".join(f":{folder}" for folder in path.split(":") if folder.startswith("/"))
        self._login_settings = (
            f'export HOME={shell.quote(login_home)} PATH="$PATH"{shell.quote(folders)}; '
            f"LC_ALL={shell.quote(locale)}"
        )

    def _deadline(self, wait: float, cleanup: bool) -> Deadline:
        if cleanup and self._cancel.is_set():
            return Deadline(_WINDING_DOWN_SECONDS, _WINDING_DOWN_SECONDS)
        cancel = threading.Event() if cleanup else self._cancel
        return Deadline(self._silence * _SILENCES_IN_ALL + wait, self._silence + wait, cancel)

    def _run(
        self, script: Script, deadline: Deadline, inner: Script | None = None, *, is_greeting: bool = False
    ) -> Frames:
        """With an `inner` script, the frames are that one's."""
        started = time.monotonic()
        if isinstance(script.stdin, Stream):
            deadline.total += len(script.stdin) // _SLOWEST_UPLOAD
        if deadline.cancel.is_set():
            reply = Reply(b"", b"", None, "interrupted")
        else:
            try:
                reply = self._transport.execute(script.command, script.stdin, deadline)
            except UnreachableError as error:
                reply = Reply(b"", b"", None, str(error))
        seconds, frames = time.monotonic() - started, _parse(reply, inner or script, bool(inner))
        if inner and self._sudo.is_untried(self.sudo):
            if inner.has_begun(reply.stdout):
                self._sudo.learn(self.sudo, None)
            elif reply.status:
                frames = Frames(problem=self._sudo.learn(self.sudo, reply))
        self._trace.ran(script, reply, frames, seconds, is_greeting)
        return replace(frames, is_interrupted=True) if frames.problem and deadline.cancel.is_set() else frames


@cache
def _turns_on(boot_id: str, cores: int) -> threading.Semaphore:
    return threading.Semaphore(_TURNS_A_CORE * cores)


def _parse(reply: Reply, script: Script, is_through_sudo: bool) -> Frames:
    ending = f"(exit status {reply.status}{': ' if reply.last_words else ''}{reply.last_words})"
    if reply.problem or script.has_begun(reply.stdout):
        return script.parse(reply.stdout, reply.problem or f"the reply was cut off {ending}")
    if is_through_sudo:
        return Frames(problem=f"sudo did not run our script {ending}")
    return _NotRun(problem=f"the login did not run our script {ending}; it must be able to start `sh`")
