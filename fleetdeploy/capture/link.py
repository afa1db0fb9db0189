"""One machine's connection, carrying framed scripts."""

import re
import threading

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.formats.frames import Frames, Script
from fleetdeploy.model import paths
from fleetdeploy.text import from_bytes
from fleetdeploy.transport.base import Deadline, Reply, Transport

_GREETING_SECONDS = 20
_WINDING_DOWN_SECONDS = 10
# A host that only trickles is given this many times the allowed silence.
_SILENCES_IN_ALL = 30

_GREETING = """
fd_home() {{
  [ -d "$1" ] || {{ echo "the home $1 is not a folder, or is out of this login's reach" >&2; return 1; }}
}}
fd_frame login printf %s "$HOME"
fd_frame system uname -s
fd_frame home fd_home {home}
"""


class Link:
    def __init__(
        self, transport: Transport, home: str | None, silence: float, cancel: threading.Event
    ) -> None:
        self._transport, self._silence, self._cancel = transport, silence, cancel
        self.home = self.login_home = home or ""
        self.system: str | None = None

    def open(self) -> None:
        """Connects and learns the home. Raises UnreachableError."""
        self._transport.connect(self._cancel)
        greeting = _GREETING.format(home=shell.quote(self.home) if self.home else '"$HOME"')
        seconds = min(self._silence, _GREETING_SECONDS)
        frames = self._run(Script(greeting), Deadline(seconds, seconds, self._cancel))
        if frames.problem:
            raise UnreachableError(frames.problem)
        system = frames["system"].text.strip().lower()
        self.system = system if re.fullmatch(r"[\w./-]{1,40}", system, re.ASCII) else None
        login_home = frames["login"].text
        if not (self.home or login_home.startswith("/")):
            raise UnreachableError("the login has no $HOME; give the agent a `home` in the inventory")
        if frames["home"].status:
            raise UnreachableError(f"{frames['home'].failure}; check the agent's `home`")
        self.login_home = paths.normal(login_home)
        self.home = self.home or self.login_home

    def ask(self, body: str, payload: bytes = b"", *, wait: float = 0, cleanup: bool = False) -> Frames:
        if cleanup and self._cancel.is_set():
            deadline = Deadline(_WINDING_DOWN_SECONDS, _WINDING_DOWN_SECONDS)
        else:
            cancel = threading.Event() if cleanup else self._cancel
            deadline = Deadline(self._silence * _SILENCES_IN_ALL + wait, self._silence + wait, cancel)
        return self._run(Script(body, payload), deadline)

    def close(self) -> None:
        self._transport.close()

    def _run(self, script: Script, deadline: Deadline) -> Frames:
        if deadline.cancel.is_set():
            return Frames(problem="interrupted")
        try:
            reply = self._transport.execute(script.command, script.stdin, deadline)
        except UnreachableError as error:
            return Frames(problem=str(error))
        return script.parse(reply.stdout, _why_incomplete(reply, script))


def _why_incomplete(reply: Reply, script: Script) -> str:
    if reply.problem:
        return reply.problem
    last_words = from_bytes(reply.stderr).strip().rpartition("\n")[2][:200]
    said = f": {last_words}" if last_words else ""
    if script.has_begun(reply.stdout):
        return f"the reply was cut off (exit status {reply.status}{said})"
    return (
        f"the login did not run our script (exit status {reply.status}{said}); it must be able to start `sh`"
    )
