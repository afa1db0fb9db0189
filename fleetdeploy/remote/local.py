"""An agent on this machine."""

import contextlib
import os
import select
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence

from fleetdeploy.errors import UnreachableError
from fleetdeploy.model.stream import Data
from fleetdeploy.remote.process_groups import end_group
from fleetdeploy.remote.transport import MAX_REPLY_BYTES, POLL_SECONDS, Deadline, Exchange, Reply

_CHUNK = 1 << 16


class LocalTransport:
    login_needs = None

    def __init__(self, environment: dict[str, str] | None = None, most_bytes: int = MAX_REPLY_BYTES) -> None:
        """A command that prints over `most_bytes` is stopped. Of its errors, that much of the end is kept."""
        self._environment, self._most_bytes = environment, most_bytes

    def connect(self, cancel: threading.Event) -> None:
        """There is nothing to connect to."""

    def execute(self, command: str, stdin: Data, deadline: Deadline) -> Reply:
        try:
            return self.run(["/bin/sh", "-c", command], stdin, deadline)
        except OSError as error:
            raise UnreachableError(f"cannot start a local shell: {error.strerror}") from error

    def run(
        self,
        words: Sequence[str],
        stdin: Data,
        deadline: Deadline,
        started: Callable[[int], None] = lambda process: None,
    ) -> Reply:
        """Raises OSError if the program can't be started."""
        if deadline.cancel.is_set():
            raise UnreachableError("interrupted")
        program = Program(words, self._environment)
        exchange, problem = Exchange(deadline), None
        exchange.feed(stdin)
        with contextlib.closing(program):
            started(program.pid)
            while not (program.has_ended or (problem := deadline.problem())):
                exchange.advance(program)
                del exchange.stderr[: -self._most_bytes]
                if len(exchange.stdout) > self._most_bytes:
                    problem = f"it printed more than {self._most_bytes:,} bytes"
                    break
        if program.status and program.status < 0 and not problem:
            problem = f"the shell was killed by signal {-program.status}"
        return Reply(
            bytes(exchange.stdout), bytes(exchange.stderr), None if problem else program.status, problem
        )

    def close(self) -> None:
        """Nothing stays open between commands."""

    end_shell = close


class Program:
    """The Channel to a program on this machine. Closing it ends one that still runs, with its children."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str] | None) -> None:
        pipe = subprocess.PIPE
        # Its own session, so that Ctrl-C reaches us alone and we decide what stops.
        self._process = process = subprocess.Popen(
            arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        self._input, *outputs = filter(None, (process.stdin, process.stdout, process.stderr))
        self._outputs = [each.fileno() for each in outputs]
        self._open = set(self._outputs)
        self.pid, self.has_ended = process.pid, False
        self.status: int | None = None
        os.set_blocking(self._input.fileno(), False)

    def pump(self, unsent: memoryview) -> tuple[int, bytes, bytes]:
        if not (self._open or unsent):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(POLL_SECONDS)
        self.status, poll = self._process.poll(), select.poll()
        for descriptor in self._open:
            poll.register(descriptor, select.POLLIN)
        if unsent:
            poll.register(self._input, select.POLLOUT)
        ready = dict(poll.poll(POLL_SECONDS * 1000)) if self._open or unsent else {}
        # Once it has exited, only something that it left in the background can hold the pipes.
        self.has_ended = self.status is not None and not ready
        chunks = {each: os.read(each, _CHUNK) for each in self._open & ready.keys()}
        self._open -= {each for each, chunk in chunks.items() if not chunk}
        output, errors = (chunks.get(each, b"") for each in self._outputs)
        return self._send(unsent) if unsent else 0, output, errors

    def _send(self, unsent: memoryview) -> int:
        try:
            return os.write(self._input.fileno(), unsent[:_CHUNK])
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            return len(unsent)

    def end_input(self, *, is_all: bool) -> None:
        if is_all:
            self._input.close()

    def close(self) -> None:
        with self._process:
            if not self.has_ended:
                end_group(self._process)
