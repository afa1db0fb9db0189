"""The hosts on the way to an agent. `ssh -G` reads ssh_config."""

import os
import pwd
import re
import shlex
import signal
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from urllib.parse import unquote

from fleetdeploy import shell
from fleetdeploy.errors import UnreachableError
from fleetdeploy.frozen import frozen
from fleetdeploy.masking import Redactor
from fleetdeploy.regex import regex
from fleetdeploy.remote.local import LocalTransport
from fleetdeploy.remote.ssh.attempt import Attempt, ConnectError
from fleetdeploy.remote.ssh.known_hosts import lines_for
from fleetdeploy.remote.transport import Deadline, Reply
from fleetdeploy.text import from_bytes

_JUMP = regex(r"(?:(?P<user>.+)@)?(?:\[(?P<address>[^\]]+)\]|(?P<host>[^:/]+))(?::(?P<port>\d+))?/?")
# Names reach a shell through the tokens of ProxyCommand and `Match exec`.
_HOST = regex(r"""(?!-)[^\s\x00-\x1f'`"$\\;&<>|(){},]+""")
_USER = regex(r"""(?!-)(?!.*\s-)[^\x00-\x1f'`";&<>|(){}]+(?<!\\)""")
_MOST_ASKED_AHEAD = 32
_ASKING = r"""over=; trap over=1 USR1
ask() { [ -z "$over" ] || exit; "$@" </dev/null; printf '\0%s\0' $?; }
"""
_HINTS = {
    "Too many authentication failures": "name the right key with IdentityFile, and set `IdentitiesOnly yes`",
    "Connection refused|timed out|No route": "check that the host is up and that sshd listens on that port",
    "Could not resolve": "check its spelling, or give it a HostName in ssh_config",
    "forwarding": "check that the host is up, and that the jump host has AllowTcpForwarding",
    "revoked by": "give the host a new key",
    "Permission denied": "check the user and the key, load a locked key with ssh-add, or compare with {}",
    "": "compare with {}",
}


@frozen
class Destination:
    ssh_config: Path | None
    host: str
    port: int | None = None
    user: str | None = None
    arguments: tuple[str, ...] = ()  # any others for `ssh`, which yield to the above
    engine: str = "ssh"  # the agent's `transport`

    @property
    def is_valid(self) -> bool:
        return bool(_HOST.fullmatch(self.host) and _USER.fullmatch(self.user or "me"))

    @property
    def options(self) -> list[str]:
        given = {"-F": self.ssh_config, "-p": self.port, "-l": self.user}
        flags = (word for flag, value in given.items() if value for word in (flag, str(value)))
        return [*flags, *self.arguments]

    @property
    def question(self) -> list[str]:
        return ["ssh", "-G", "-T", *self.options, "--", self.host]


class Hop:
    """One host's settings. The keys of `values` are in lower case."""

    def __init__(self, to: Destination, attempt: Attempt, answer: Reply | None = None) -> None:
        if not to.is_valid:
            raise ConnectError("this is no valid host or user; correct it in the inventory or ssh_config")
        reply = answer or attempt.program(*to.question)
        self.name, self.options, self.values = to.host, to.options, defaultdict[str, list[str]](list)
        for keyword, _, value in (line.partition(" ") for line in from_bytes(reply.stdout).splitlines()):
            self.values[keyword.lower()] += [value.replace("%n", to.host)] * (keyword != "host")
        if reply.status or not self.get("hostname"):
            raise ConnectError(f"ssh rejects its configuration: {last_words(from_bytes(reply.stderr))}")
        self.identity = repr(self.values)  # equal for two aliases of one login
        self.host, self.user, self.port = self.get("hostname"), self.get("user"), int(self.get("port"))
        self.timeout = int(self.get("connecttimeout") or 0) or 10
        self.keepalive = int(self.get("serveraliveinterval")) or 30
        self.known_as = self.get("hostkeyalias") or f"[{self.host}]:{self.port}"
        self.known_as = self.host if self.known_as == f"[{self.host}]:22" else self.known_as
        self.known: dict[str, list[str]] = {}  # the words of its lines in known_hosts, by FILE:LINE

    def __str__(self) -> str:
        address = f"{self.user}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"
        return address if self.name == self.host else f"{self.name} ({address})"

    def get(self, keyword: str) -> str:
        """Empty for what is not set, or is switched off."""
        values = self.values[keyword.lower()]
        return next((each for each in values if each not in ("none", "no", "false")), "")

    def expanded(self, text: str) -> str:
        home = pwd.getpwuid(os.getuid()).pw_dir  # ssh ignores $HOME
        tokens = {"%h": self.host, "%p": str(self.port), "%r": self.user, "%d": home, "~": home}
        return re.sub(r"%[hprd]|^~(?=/)", lambda token: tokens[token[0]], text)

    def read_known_hosts(self) -> None:
        # `ssh -G` prints a list of files without its quotes, so a space may be part of a name.
        listed = f"{self.get('userknownhostsfile')} {self.get('globalknownhostsfile')}".strip()
        for file in filter(os.path.exists, map(self.expanded, re.split(" (?=[/~])", listed))):
            try:
                text = from_bytes(Path(file).read_bytes()) if os.path.getsize(file) else ""
            except OSError as error:
                raise ConnectError(f"cannot read {file}; mend that, as it may hold the host's key") from error
            self.known |= {f"{file}:{number}": words for number, words in lines_for(self.known_as, text)}

    def to_paste(self, *options: str) -> str:
        return f"`{shlex.join(['ssh', *map(Redactor().mask, self.options), *options, self.name, 'true'])}`"

    def failure(self, what: str, kind: type[ConnectError] = ConnectError) -> ConnectError:
        hint = next(hint for words, hint in _HINTS.items() if re.search(words, what))
        return kind(f"{what}; {hint.format(self.to_paste('-v'))}")

    def key_refusal(self, key: str, recorded_at: str) -> ConnectError:
        accept = self.to_paste("-o", "StrictHostKeyChecking ask", "-oBatchMode=no", "-Snone")
        if not recorded_at:
            return ConnectError(f"unknown host key {key}; if that is the host's, run {accept} and answer yes")
        forget = shlex.join(["ssh-keygen", "-R", self.known_as, "-f", recorded_at.rpartition(":")[0]])
        return ConnectError(
            f"the host key has changed to {key}, from the one at {recorded_at}; someone may be intercepting"
            f" the connection. If the host's key was really replaced, run `{forget}` and then {accept}"
        )


def ask_ahead(
    wanted: Sequence[Destination], meanwhile: Callable[[], object], cancel: Event
) -> dict[Destination, Reply]:
    """The answers that one shell gets, in turn, until `meanwhile` is done. Threads would only hold that up.

    None is cut short, as a `Match exec` may be renewing a certificate. One that fails is left to `Hop`.
    """
    asked = [each for each in wanted[:_MOST_ASKED_AHEAD] if each.is_valid]
    script = _ASKING + "".join(shell.call("ask", *each.question) for each in asked)

    def started(process: int) -> None:
        meanwhile()
        os.kill(process, signal.SIGUSR1)

    with suppress(OSError, UnreachableError):
        reply = LocalTransport().run(["/bin/sh", "-c", script], b"", Deadline(30, 30, cancel), started)
        parts = reply.stdout.split(b"\0")
        answers = zip(asked, parts[::2], parts[1::2], strict=False)
        return {to: Reply(output, b"", 0) for to, output, status in answers if status == b"0"}
    return {}


def find_route(to: Destination, attempt: Attempt, answer: Reply | None = None) -> list[Hop]:
    """Each jump host, nearest first, and then the agent."""
    route = [Hop(to, attempt, answer)]
    while jumps := route[0].expanded(route[0].get("proxyjump")):
        # As in ssh, the last hop is reached through the others, so only the first uses a proxy of its own.
        earlier, _, last = jumps.rpartition(",")
        jump = _JUMP.fullmatch(unquote(last.removeprefix("ssh://")) if last.startswith("ssh://") else last)
        if not jump or len(route) > 16:
            raise ConnectError("ProxyJump goes round in a circle or can't be read; correct it in ssh_config")
        host, via = jump["address"] or jump["host"], (f"-oProxyJump={earlier}",) * bool(earlier)
        attempt.where = f"jump host {host} of {route[-1]}"
        way = Destination(to.ssh_config, host, int(jump["port"] or 0), jump["user"], via)
        route.insert(0, Hop(way, attempt))
    for hop in route:
        hop.read_known_hosts()
    return route


def last_words(errors: str) -> str:
    return " / ".join(re.findall(r"\S.*\S", Redactor().mask(errors))[-3:])[-400:]
