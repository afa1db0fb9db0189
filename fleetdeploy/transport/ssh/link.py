"""An open connection to an agent."""

import functools
import math
import time

import paramiko

from fleetdeploy.text import to_bytes
from fleetdeploy.transport.ssh.attempt import Resources
from fleetdeploy.transport.ssh.handshake import Hop
from fleetdeploy.transport.ssh.key_agent import forward, forwarded_agent_path


class Link:
    def __init__(self, hop: Hop, resources: Resources) -> None:
        self.settings, self.protocol, self._resources = hop.settings, hop.protocol, resources
        # Like ssh, keep the user's keys from a host whose own key has changed.
        self._forwarded_agent = forwarded_agent_path(hop.settings) if hop.verified else None
        # Paramiko renews keys by volume only. A new connection keeps the time in RekeyLimit.
        rekey_seconds = int((hop.settings.get("rekeylimit") or "0 0").split()[-1])
        self._expires = time.monotonic() + (rekey_seconds or math.inf)

    def is_usable(self) -> bool:
        return self.protocol.is_active() and time.monotonic() < self._expires

    def open_channel(self) -> paramiko.Channel:
        """Takes a round trip and starts nothing, so it also proves that the link is alive."""
        channel = self.protocol.open_session()
        if path := self._forwarded_agent:
            serve = functools.partial(forward, path=path, session_proof=self.protocol.session_proof)
            channel.request_forward_agent(serve)
        for assignment in self.settings.every("setenv"):
            name, _, value = to_bytes(assignment).partition(b"=")
            channel.set_environment_variable(name, value)
        return channel

    def close(self) -> None:
        self._resources.close()
