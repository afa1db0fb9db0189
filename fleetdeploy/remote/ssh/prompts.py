"""What logins tell the user and ask of them, one at a time."""

import os
import re
import shutil
import threading
import time
from contextlib import ExitStack

from fleetdeploy.masking import Redactor
from fleetdeploy.regex import regex
from fleetdeploy.remote.ssh.attempt import Attempt, DroppedError
from fleetdeploy.remote.ssh.settings import Hop
from fleetdeploy.text import from_bytes

SECONDS_TO_SIGN_IN = 300  # by a link, a touch or a push to a phone
NEW_HOST = regex(r"\(yes/no|type 'yes'")


class Prompts:
    def __init__(self) -> None:
        self._turn, self._shown, self._for_keys = threading.RLock(), set[str](), dict[str, str | None]()
        self.is_pin_wrong = False  # a few more tries would lock the token

    def show(self, hop: Hop, attempt: Attempt, text: str) -> None:
        """All that a banner or a ProxyCommand has said so far. Many servers say the same."""
        if not text or hop.get("loglevel") in ("SILENT", "FATAL", "ERROR"):
            return
        for line in (Redactor().mask(text) if hop.get("proxycommand") else text).splitlines()[:50]:
            if line.strip() and line not in self._shown:
                self._shown.add(line)
                attempt.terminal.tell(f"{hop.name}: {line}")
                if re.search("https?://|^Confirm user presence", line) and os.isatty(2):
                    attempt.allow(SECONDS_TO_SIGN_IN)

    def ask(self, attempt: Attempt, prompt: str, is_for_key: bool, login: ExitStack) -> str | None:
        """Once for a key. Whoever asks keeps the turn for the rest of its `login`, which tests the answer."""
        give_up = time.monotonic() + 60  # half of sshd's LoginGraceTime
        with attempt.holding(self._turn):
            if is_for_key and prompt in self._for_keys:
                return None if self.is_pin_wrong and "PIN" in prompt else self._for_keys[prompt]
            if time.monotonic() > give_up:
                raise DroppedError("it waited too long for its turn to prompt; try again")
            login.enter_context(self._turn)
            typed = _ask(attempt, prompt)
            return self._for_keys.setdefault(prompt, typed) if is_for_key else typed


def _ask(attempt: Attempt, prompt: str) -> str | None:
    """At the terminal or through SSH_ASKPASS, chosen as ssh(1) describes."""
    required = os.environ.get("SSH_ASKPASS_REQUIRE", "").lower()
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    is_allowed = required == "force" or (has_display and required != "never")
    program = shutil.which(os.environ.get("SSH_ASKPASS") or "ssh-askpass") if is_allowed else None
    if not (program and required in ("force", "prefer")):
        typed = attempt.terminal.ask(f"[{attempt.where}] {prompt}", bool(NEW_HOST.search(prompt)))
        if typed is not None or not program:
            return typed
    reply = attempt.program(program, prompt, seconds=3600)
    return None if reply.status else from_bytes(reply.stdout).partition("\n")[0].rstrip("\r")
