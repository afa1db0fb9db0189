"""The ordinary login: a key, and a host key that is plainly in known_hosts. It uses only public API."""

import logging
import os
import socket
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import fabric
import paramiko

from fleetdeploy.remote.ssh.attempt import Attempt, ConnectError, NeedsSshError, RefusedError
from fleetdeploy.remote.ssh.prompts import Prompts
from fleetdeploy.remote.ssh.settings import Hop
from fleetdeploy.text import from_bytes, to_bytes

# Paramiko logs a traceback for every failed connection, which by default would land on stderr.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

LINK_ERRORS = (paramiko.SSHException, EOFError, OSError)
_ONLY_FOR_SSH = """ProxyCommand CertificateFile PKCS11Provider ForwardAgent KnownHostsCommand RevokedHostKeys
CheckHostIP NoHostAuthenticationForLocalhost BindAddress BindInterface RefuseConnection GSSAPIKeyExchange
Compression"""
_USUAL = {
    **dict.fromkeys(_ONLY_FOR_SSH.split(), ("",)),
    "AddressFamily": ("any",), "RekeyLimit": ("0 0",), "RequiredRSASize": ("", "1024"),
    "PubkeyAuthentication": ("true", "yes"), "StrictHostKeyChecking": ("ask", "true", "accept-new"),
    "IdentityAgent": ("", "SSH_AUTH_SOCK"), "PreferredAuthentications": ("", "publickey"),
}  # fmt: skip
_LISTS = {"kex": "kexalgorithms", "ciphers": "ciphers", "digests": "macs", "key_types": "hostkeyalgorithms"}
_WINDOW_BYTES = 16 << 20  # what a server may send before it waits for us


def obstacle(route: list[Hop]) -> str | None:
    for hop in route:
        if unusual := [key for key, usual in _USUAL.items() if hop.get(key).partition(",")[0] not in usual]:
            return f"ssh_config sets {unusual[0]}"
        if not hop.known or any(words[0].startswith("@") for words in hop.known.values()):
            return f"the host key of {hop.name} is not plainly in known_hosts"
    return None


@cache
def _private_key(path: Path) -> list[paramiko.PKey]:
    with suppress(Exception):  # missing, locked, damaged or of another type
        return [] if path.stat().st_mode & 0o077 else [paramiko.PKey.from_path(path)]
    return []


def _keys(hop: Hop, agent: paramiko.Agent) -> list[paramiko.PKey]:
    """In ssh's order: configured keys that ssh-agent holds, its other keys, and then files."""
    files = [hop.expanded(each).removesuffix(".pub") for each in hop.values["identityfile"]]
    public = b"".join(Path(f"{each}.pub").read_bytes() for each in files if os.path.isfile(f"{each}.pub"))
    held = () if hop.values["identityagent"] == ["none"] else agent.get_keys()
    keys: list[paramiko.PKey] = [key for key in held if key.get_base64().encode() in public]
    keys += [] if hop.get("identitiesonly") else held
    is_certified = any(os.path.exists(f"{each}-cert.pub") for each in files)
    keys += [key for file in files if not is_certified for key in _private_key(Path(file))]
    accepted = set(hop.get("pubkeyacceptedalgorithms").replace("rsa-sha2-512", "ssh-rsa").split(","))
    is_plain = all("@" not in key.get_name() and key.get_name() in accepted for key in keys)
    if is_certified or not (keys and is_plain):
        raise NeedsSshError("it has a certificate or a FIDO key, or no key that is unlocked")
    return list(dict.fromkeys(keys))[:3]  # few, as ssh offers them again if they are refused


class _Socket(socket.socket):
    """Until a command runs, sshd holds small packets back for our ACK, which Linux delays by 40 ms."""

    acks_at_once = hasattr(socket, "TCP_QUICKACK")

    def send(self, *arguments: Any) -> int:
        sent = super().send(*arguments)
        if self.acks_at_once:  # each send ends that mode
            with suppress(OSError):
                self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return sent


class FabricLink(paramiko.MissingHostKeyPolicy):
    """It is also its connection's host key policy and `auth_strategy`."""

    needs, confirms_start, errors = None, True, LINK_ERRORS
    keeps_shells = True

    def __init__(self, hop: Hop, gateway: "FabricLink | None") -> None:
        self.hop, self._gateway, self._spare, self._opens_ahead = hop, gateway, list[paramiko.Channel](), True
        self._socket: _Socket | None = None
        ours = {"transport_factory": self._transport, "auth_strategy": self}
        # Without these, Fabric executes ~/.fabric.py and applies its own reading of ssh_config.
        config, via = fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()), gateway and gateway.fabric
        self.fabric: Any = fabric.Connection(hop.host, hop.user, hop.port, config, via, connect_kwargs=ours)
        self.fabric.client.set_missing_host_key_policy(self)

    def log_in(self, attempt: Attempt, prompts: Prompts, may_ask: bool) -> None:
        hop = self.hop
        # As text, even an address would import the IDNA codec.
        to: Any = hop.host.encode() if hop.host.isascii() else hop.host, hop.port
        self._attempt, self._show = attempt, partial(prompts.show, hop, attempt)
        try:
            with closing(paramiko.Agent()) as agent:
                self._keys = _keys(hop, agent)
                if not self._gateway:
                    seconds = hop.timeout / len(socket.getaddrinfo(to[0], hop.port, type=socket.SOCK_STREAM))
                    connected = _Socket(fileno=socket.create_connection(to, seconds).detach())
                    self._socket = self.fabric.connect_kwargs["sock"] = connected
                    self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or replies wait
                attempt.check()
                self.fabric.open()
                self.open_ahead()  # once that is answered, MaxStartups no longer counts this login
        except (TimeoutError, ConnectionRefusedError) as error:
            raise self.hop.failure(error.strerror or "timed out") from error
        except ConnectError:
            raise
        except Exception as error:  # Paramiko passes on whatever a malformed packet made its parsers raise
            raise NeedsSshError(f"Paramiko failed ({error})") from error

    def _transport(self, stream: Any, **_: object) -> paramiko.Transport:
        """It negotiates only what ssh_config allows, and only a type of host key that is known."""
        hop, transport = self.hop, paramiko.Transport(stream, default_window_size=_WINDOW_BYTES)
        stream.settimeout(1)  # how often an idle connection's thread wakes; there may be hundreds
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = 3600  # we watch
        transport.set_keepalive(hop.keepalive)
        known, ours = {words[1] for words in hop.known.values()}, transport.get_security_options()
        for name, keyword in _LISTS.items():
            allowed = [each for each in hop.get(keyword).split(",") if each in getattr(ours, name)]
            setattr(ours, name, sorted(allowed, key=lambda each: "-gcm@" not in each))  # no MAC in Python
        ours.key_types = [each for each in ours.key_types if ("ssh-rsa" if "rsa" in each else each) in known]
        self._attempt.meanwhile = lambda: self._show(from_bytes(transport.get_banner() or b""))
        return transport

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        """Paramiko is told of no keys, so it asks about each one, before any authentication."""
        if [key.get_name(), key.get_base64()] not in (words[1:3] for words in self.hop.known.values()):
            raise self.hop.key_refusal(f"{key.get_name()} {key.fingerprint}", [*self.hop.known][-1])

    def authenticate(self, transport: paramiko.Transport) -> None:
        for key in self._keys:
            self._attempt.allow(max(self.hop.timeout, 60 * isinstance(key, paramiko.AgentKey)))  # it may ask
            with suppress(paramiko.AuthenticationException):
                transport.auth_publickey(self.hop.user, key)
            self._attempt.meanwhile()
            if transport.is_authenticated():
                return
        raise RefusedError("a key was not enough for the server")

    def start(self, command: str) -> "_Channel":
        channel = self._spare.pop() if self._spare else self._new_channel()
        channel.exec_command(to_bytes(command))
        if self._socket:
            self._socket.acks_at_once = False
        return _Channel(channel, self)

    def open_ahead(self) -> None:
        """While a command runs, so that the next one saves a round trip. `MaxSessions 1` refuses it."""
        with suppress(*LINK_ERRORS):
            self._spare += [self._new_channel()] if self._opens_ahead and not self._spare else []
        self._opens_ahead = bool(self._spare)

    def _new_channel(self) -> paramiko.Channel:
        if not self.is_open():  # or Fabric would log in again
            raise EOFError
        channel: paramiko.Channel = self.fabric.create_session()
        channel.update_environment(dict(each.partition("=")[::2] for each in self.hop.values["setenv"]))
        return channel

    def is_open(self) -> bool:
        return bool(self.fabric.is_connected)

    def answers(self) -> bool:
        with suppress(*LINK_ERRORS):
            self.fabric.transport.global_request("keepalive@openssh.com")
        return self.is_open()

    def close(self) -> None:
        """From the socket up: once that is shut, nothing that is tunnelled through it can block."""
        if self._gateway:
            self._gateway.close()
        elif self._socket:
            with suppress(OSError), self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(*LINK_ERRORS):
            self.fabric.client.close()


class _Channel:
    def __init__(self, channel: paramiko.Channel, link: FabricLink) -> None:
        self._channel, self._link, self.has_ended, self.close = channel, link, False, channel.close
        self.status: int | None = None
        self._stays, self._has_spoken, self._errors = False, False, b""
        channel.settimeout(0.05)

    def pump(self, unsent: memoryview) -> tuple[int, bytes, bytes]:
        channel, sent, output, errors = self._channel, 0, b"", b""
        self.has_ended = bool(channel.closed or (channel.eof_received and channel.exit_status_ready()))
        self.status = channel.exit_status if channel.exit_status >= 0 else None
        with suppress(*LINK_ERRORS):
            sent = channel.send(bytes(unsent[: 1 << 15])) if unsent else 0
        with suppress(TimeoutError):
            if (not unsent and self._is_nearly_over()) or channel.recv_ready():
                output = channel.recv(_WINDOW_BYTES)
        errors = channel.recv_stderr(_WINDOW_BYTES) if channel.recv_stderr_ready() else b""
        errors, self._errors = self._errors + errors, b""
        return sent, output, errors

    def _is_nearly_over(self) -> bool:
        """Until then, packets gather in Paramiko and don't wake us. A shell that stays says so on stderr."""
        if not self._stays:
            return self._channel.status_event.wait(0.05)
        if not self._has_spoken:
            with suppress(TimeoutError):
                self._errors, self._has_spoken = self._channel.recv_stderr(_WINDOW_BYTES), True
        return self._has_spoken

    def end_input(self, *, is_all: bool) -> None:
        self._stays, self._has_spoken = not is_all, False
        if is_all:
            self._channel.shutdown_write()
        self._link.open_ahead()
