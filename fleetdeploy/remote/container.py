"""An agent inside a container, reached through `docker exec` or `podman exec` on its host."""

import contextlib
import re
import secrets
import threading
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.frozen import frozen
from fleetdeploy.model.stream import Data
from fleetdeploy.remote.sudo import Call, Sudo
from fleetdeploy.remote.transport import Deadline, Reply, Transport
from fleetdeploy.remote.windows import refuse_windows
from fleetdeploy.text import from_bytes, printable, to_bytes

_ENGINES = ("docker", "podman")
_SECONDS_TO_FIND = 30
_SECONDS_TO_STOP = 5
_SHORTEST_ID = 12
_NOT_FOUND = 127
_SIGNALS = range(129, 160)
_FUNCTIONS = shell.source("remote/container.sh")
_STATE = "fleetdeploy {{.Name}} {{.State.Status}}"


@frozen
class Container:
    name: str
    user: str | None = None
    engine: str | None = None  # by default, the first that has it
    sudo: str = ""  # who runs the engine, if not the login


class ContainerTransport:
    def __init__(self, host: Transport, container: Container, sudo_password: str | None = None) -> None:
        self._host, self._container, self._sudo = host, container, Sudo(host, sudo_password)
        self._engine: str | None = None

    @property
    def login_needs(self) -> str | None:
        return self._host.login_needs

    def connect(self, cancel: threading.Event) -> None:
        self._host.connect(cancel)
        self._engine = self._engine or self._find(cancel)

    def execute(self, command: str, stdin: Data, deadline: Deadline) -> Reply:
        if not self._engine:
            self.connect(deadline.cancel)
            deadline = replace(deadline)
        mark = secrets.token_hex(8)
        reply = self._exec(["fd_begin", mark, command], stdin, deadline)
        begun = re.search(rb"%s (\d{1,10})\n" % mark.encode(), reply.stderr)
        if begun:
            reply = replace(reply, stderr=reply.stderr[begun.end() :])
        if reply.problem:
            if begun and deadline.passed.is_set():
                self._stop(int(begun[1]))
            return reply
        if not (begun or reply.status == 0):
            self._find(deadline.cancel)
            # Docker tells of a missing program on standard output.
            said = reply.last_words or Reply(b"", reply.stdout, None).last_words
            raise self._unreachable(f"can't start `sh`: {said or f'exit status {reply.status}'}")
        if reply.status and reply.status in _SIGNALS:
            problem = f"the shell was killed by signal {reply.status - 128}, as when its container stops"
            return replace(reply, status=None, problem=problem)
        return reply

    def end_shell(self) -> None:
        """Each script has its own."""

    def close(self) -> None:
        self._host.close()

    def _find(self, cancel: threading.Event) -> str:
        """The engine that runs the container. Raises UnreachableError."""
        name, chosen = self._container.name, self._engine or self._container.engine
        engines, answers = [chosen] if chosen else _ENGINES, []
        for engine in engines:
            deadline = Deadline(_SECONDS_TO_FIND, _SECONDS_TO_FIND, cancel)
            guard = "fd_if_podman_is_used" if engine == "podman" and not chosen else "fd_on_host"
            inspect = [engine, "container", "inspect", "--format", _STATE, name]
            reply = self._on_host([guard, *inspect], b"", deadline)
            if reply.problem:
                raise self._unreachable(f"can't be found: {engine}: {reply.problem}")
            found = re.search(r"fleetdeploy /?(\S+) (\w+)", from_bytes(reply.stdout))
            # An engine takes a name such as `db` for the start of some other container's id.
            if found and (found[1] == name or len(name) >= _SHORTEST_ID):
                if found[2] != "running":
                    raise self._unreachable(f"is not running: {engine} says that it is {found[2]}")
                return engine
            if found or "no such" in reply.last_words.lower().replace("no such file", ""):
                answers.append(f"{engine} has none of that name")
            elif "permission denied" in reply.last_words.lower():
                answers.append(f"this login may not use {engine}; add `sudo: true` under `container`")
            elif reply.status != _NOT_FOUND:
                answers.append(f"{engine}: {reply.last_words}")
        refuse_windows(self._host, cancel)
        why = "; ".join(answers) or f"its host has no {' or '.join(engines)} in use"
        raise self._unreachable(f"can't be found: {why}")

    def _stop(self, process: int) -> None:
        """Neither engine passes a signal on."""
        with contextlib.suppress(UnreachableError):
            if process > 1:
                self._exec(["fd_end", str(process)], b"", Deadline(_SECONDS_TO_STOP, _SECONDS_TO_STOP))

    def _exec(self, words: list[str], stdin: Data, deadline: Deadline) -> Reply:
        assert self._engine
        user = ["--user", self._container.user] if self._container.user else []
        engine = [self._engine, "exec", "-i", *user, self._container.name]
        return self._on_host(["fd_on_host", *engine, *shell.program(_FUNCTIONS, *words)], stdin, deadline)

    def _on_host(self, words: list[str], stdin: Data, deadline: Deadline) -> Reply:
        call = Call(shell.words(shell.program(_FUNCTIONS, *words)), stdin)
        if self._container.sudo:
            call = self._sudo.call(self._container.sudo, call.command, stdin, deadline.cancel)
        # On stdin, as the login shell may quote in its own way.
        code = to_bytes(f"exec {call.command}")
        return self._host.execute(shell.reading(len(code)), code + call.stdin, deadline)

    def _unreachable(self, what: str) -> UnreachableError:
        return UnreachableError(printable(f"the container {self._container.name} {what}"))
