"""Every other login, through the user's own `ssh`: one master for each, and one client for each command."""

import atexit
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from fleetdeploy import shell
from fleetdeploy.regex import regex
from fleetdeploy.remote.local import Program
from fleetdeploy.remote.ssh.attempt import Attempt, ConnectError, DroppedError, RefusedError
from fleetdeploy.remote.ssh.prompts import NEW_HOST, SECONDS_TO_SIGN_IN, Prompts
from fleetdeploy.remote.ssh.settings import Hop, last_words
from fleetdeploy.text import from_bytes, to_bytes

FUNCTIONS = shell.source("remote/ssh/ssh.sh")
_MASTER = """-NTx -oControlMaster=yes -oControlPersist=no -oClearAllForwardings=yes -oPermitLocalCommand=no
-oRemoteCommand=none -oUpdateHostKeys=no -oNumberOfPasswordPrompts=1 -oLogLevel=DEBUG1"""
_ASKPASS = {"SSH_ASKPASS": str(Path(__file__).with_name("askpass.sh")), "SSH_ASKPASS_REQUIRE": "force"}
# Debug lines hold the ProxyCommand with its arguments, which may be secret.
_UNQUOTED = regex(r"(?m)^(?:debug\d|OpenSSH_|@|Disconnected from|Connection .* UNKNOWN).*\n")
_FOR_A_KEY = regex("Enter (passphrase for .*|PIN for '.*'):")
_PASSWORD = regex(r"\(?(\S+?)(?:'s password|\) Password):")
_UNANSWERED = "with no terminal or no answer; use ssh-add, SSH_ASKPASS or a ControlMaster"
_LIFELINE, _ = os.pipe()  # it closes when this process ends, however it does


class Master:
    confirms_start, errors = False, (EOFError, OSError)
    keeps_shells = False  # each would cost a process and three open files

    def __init__(self, hop: Hop, gateway: "Master | None", socket: str = "") -> None:
        """With a `socket`, it is a master of the user's own, which we never end."""
        self.hop, self._gateway, self._socket = hop, gateway, socket
        self.process: subprocess.Popen[bytes] | None = None
        # What a person did for it, if anything. Such a master lasts as long as the command.
        self.needs = "what opened its ControlMaster" if socket else None

    def log_in(self, attempt: Attempt, prompts: Prompts, may_ask: bool) -> None:
        self._end()
        self._key, self._password_of, self._login = "", "", ExitStack()
        is_short = re.fullmatch(r"[\w./-]{1,50}", tempfile.gettempdir())  # a socket's path has 100 bytes
        folder = self._folder = Path(tempfile.mkdtemp("", "fleetdeploy-", None if is_short else "/tmp"))
        self._socket, variables = str(folder / "socket"), os.environ | _ASKPASS | {"FD_FOLDER": str(folder)}
        os.mkfifo(folder / "answer")
        command = shell.program(FUNCTIONS, "fd_keep", "ssh", *self._options(), "--", self.hop.name)
        with self._login, open(folder / "answer", "r+b", 0) as answers, open(folder / "said", "wb") as said:
            # In a session of its own it has no terminal, so its prompts come to us, and Ctrl-C spares it.
            self.process = subprocess.Popen(
                command, stdin=_LIFELINE, stdout=said, stderr=said, env=variables, start_new_session=True
            )
            atexit.register(self._end)
            while not (attempt.given_up.wait(0.02) or self.is_open()):
                has_ended = self.process.poll() is not None
                prompts.is_pin_wrong |= "PKCS#11 login failed" in self._read("log")
                if has_ended:
                    raise self._failure()
                prompts.show(self.hop, attempt, self._read("said").rpartition("\n")[0])
                if prompt := self._read("prompt"):
                    (folder / "prompt").unlink()
                    answers.write(to_bytes(self._answer(attempt, prompts, may_ask, prompt)))
        attempt.check()
        prompts.show(self.hop, attempt, self._read("said"))
        if re.search(r"Server accepts key: .*-SK\b", self._read("log")):
            self.needs = "a touch of its FIDO key"
        (folder / "answer").unlink()

    def _options(self) -> list[str]:
        hop, options = self.hop, [*_MASTER.split(), "-S", self._socket, "-E", str(self._folder / "log")]
        options += ["-oForkAfterAuthentication=no"] if hop.get("forkafterauthentication") else []
        if self._gateway:
            options.append(f"-oProxyCommand={shell.words(self._gateway.client('-W[%h]:%p'))}")
        # ssh lets a revoked key pass under `StrictHostKeyChecking no`, unless it is in such a list.
        revoked = [f"{words[2]} {words[3]}\n" for words in hop.known.values() if words[0] == "@revoked"]
        if revoked and not hop.get("revokedhostkeys"):
            (self._folder / "revoked").write_text("".join(revoked))
            options.append(f"-oRevokedHostKeys={self._folder}/revoked")
        return [*options, f"-oServerAliveInterval={hop.keepalive}", *hop.options]

    def _answer(self, attempt: Attempt, prompts: Prompts, may_ask: bool, prompt: str) -> str:
        """A line for askpass.sh. It raises ConnectError rather than send the server an empty password."""
        log = self._read("log")  # a server could word its own prompt like one for a key
        key = None if "method: keyboard-interactive" in log else _FOR_A_KEY.match(prompt)
        # ssh asks again by its next method, and so does one in a ProxyCommand.
        of = (account := _PASSWORD.match(prompt)) and f"{account[1]} {'Authenticating to' in log}"
        if of == self._password_of or (key and "login failed" in log):
            raise self._refusal()
        typed = prompts.ask(attempt, prompt, bool(key), self._login) if may_ask or key else None
        self._key = f"{'wrong' if typed else 'no'} {key[1]}" if key else self._key
        if NEW_HOST.search(prompt):
            typed = typed or "no"
        elif typed is None and not (key and "PIN" not in key[1]):
            why = "; ".join(filter(None, [self._key, f"it asks `{prompt.strip()}`"]))
            raise RefusedError(f"Permission denied: {why}, {_UNANSWERED}")
        elif not key:
            self.needs, self._password_of = "a password or a code", of or self._password_of
        attempt.allow(SECONDS_TO_SIGN_IN if self.needs else self.hop.timeout)
        return f"{typed or ''}\n"

    def _refusal(self) -> RefusedError:
        why = "wrong password or code" if self.needs else self._key
        return RefusedError(f"Permission denied: {why}; try again, or load a key with ssh-add")

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return from_bytes((self._folder / name).read_bytes()).replace("\r", "")
        return ""

    def _failure(self) -> ConnectError:
        hop, log = self.hop, self._read("log")
        told = re.sub(r'(key|"): ', r"\1, ", _UNQUOTED.sub("", log))  # or it would be masked as a secret
        if "Host key verification failed" in told and not re.search("(?i)revoked|KnownHostsC|differs", told):
            key = re.findall(r"Server host (?:key|certificate): (\S+ [^\s,]+)", log)[:1]
            flaw = re.findall(r"(?i)certificate (?:invalid|contains|signed).*", told)[:1]
            recorded_at = re.findall(r"Offending \S+ key in (.*)", told) or [""]
            return hop.key_refusal(", ".join(key + flaw), recorded_at[-1])
        said = last_words(self._read("said")) if self._gateway or hop.get("proxycommand") else ""
        what = last_words(told) + f"; the proxy said: {said}" * bool(said)
        if "Permission denied (" in told:
            return self._refusal() if self.needs or self._key else hop.failure(what, RefusedError)
        is_dropped = not said and (self._key or "kex_exchange_identification" in told)
        return hop.failure(what, DroppedError if is_dropped else ConnectError)

    def client(self, *options: str) -> list[str]:
        """Should the master be gone, `false` keeps it from logging in by itself."""
        return ["ssh", "-F", os.devnull, "-oProxyCommand=false", "-S", self._socket, *options, "master"]

    def start(self, command: str) -> Program:
        quoted = ['"' + re.sub(r'[\\"]', r"\\\g<0>", each) + '"' for each in self.hop.values["setenv"]]
        options = [f"-oSetEnv={' '.join(quoted)}"] if quoted else []
        options.append("-TA" if self.hop.get("forwardagent") else "-T")
        return Program([*self.client(*options), command], os.environ)

    def is_open(self) -> bool:
        return os.path.exists(self._socket) and (not self.process or self.process.poll() is None)

    def answers(self) -> bool:
        with suppress(OSError, subprocess.TimeoutExpired):
            return not subprocess.run(self.client("-Ocheck"), capture_output=True, timeout=5).returncode
        return False

    def close(self) -> None:
        if not (self.needs and self.is_open()):
            self._end()
            if self._gateway:
                self._gateway.close()

    def _end(self) -> None:
        atexit.unregister(self._end)
        if self.process and self._folder.exists():
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(self.process.pid, number)
                    self.process.wait(0.5)
            shutil.rmtree(self._folder, ignore_errors=True)
