"""Chooses each agent's engine, and logs in hop by hop. All the agents of one command share it."""

import hashlib
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from fleetdeploy.remote.ssh.attempt import Attempt, ConnectError, DroppedError, NeedsSshError, RefusedError
from fleetdeploy.remote.ssh.prompts import Prompts
from fleetdeploy.remote.ssh.settings import Destination, Hop, ask_ahead, find_route
from fleetdeploy.remote.ssh.through_openssh import Master
from fleetdeploy.remote.transport import Reply

if TYPE_CHECKING:
    from fleetdeploy.remote.ssh.through_fabric import FabricLink

Link = Union["FabricLink", Master]
_log = logging.getLogger(__name__)


class _Login:
    """An engine's tries at one login go alone until one has worked, so that no mistake is made many times."""

    def __init__(self) -> None:
        self.alone, self.has_worked, self.is_refused = threading.Lock(), False, False
        self.failure: ConnectError | None = None  # also that of those who waited, and of all if `is_refused`
        self.attended: Link | None = None  # a person helped it along, and is not asked again


class SshClient:
    def __init__(self, cache: Path) -> None:
        """If the folder `cache` can be made, it remembers the logins for which a key was not enough."""
        self._cache, self._prompts, self._reached = cache, Prompts(), set[str]()
        self._logins, self._servers = defaultdict[object, _Login](_Login), dict[object, threading.Semaphore]()
        self._routes: dict[Destination, list[Hop]] = {}  # the last of each, if it worked
        self._answers: dict[Destination, Reply] = {}  # of `ssh -G`, for each one's next login

    def prepare(self, wanted: Sequence[Destination], cancel: threading.Event) -> None:
        """Importing Fabric is slow, and so it goes beside `ssh -G`."""
        importing = partial(import_module, "fleetdeploy.remote.ssh.through_fabric")
        self._answers = ask_ahead(wanted, importing, cancel)

    def connect(self, to: Destination, attempt: Attempt, *, as_before: bool = False) -> Link:
        """`as_before`: ssh_config and known_hosts need not be read again."""
        earlier, answer = self._routes.pop(to, None), self._answers.pop(to, None)
        route = earlier if earlier and as_before else find_route(to, attempt, answer)
        link = self._connect(to, route, attempt)
        self._routes[to] = route
        return link

    def _connect(self, to: Destination, route: list[Hop], attempt: Attempt) -> Link:
        theirs = None
        from fleetdeploy.remote.ssh.through_fabric import FabricLink, obstacle  # see `prepare`

        for hop in reversed(route[: -1 if attempt.is_trial else None] if to.engine != "fabric" else []):
            master = Master(hop, None, hop.get("controlpath"))
            if hop.identity not in self._reached and master.is_open() and master.answers():
                theirs, route = master, route[route.index(hop) + 1 :]
                break
        digest = hashlib.sha256(ascii([hop.identity for hop in route]).encode()).hexdigest()
        mark = self._cache / f"ssh-{digest[:32]}"
        reasons = {
            "`transport` says so": to.engine == "openssh",
            "a ControlMaster is running": theirs or attempt.is_trial,
            "a key was not enough last time": to.engine == "ssh" and os.path.isfile(mark),
        }
        try:
            if reason := next(filter(reasons.get, reasons), None) or obstacle(route):
                raise NeedsSshError(reason)
            link = self._follow(route, None, FabricLink, attempt)
            _log.info("%s: through Fabric, as it has a key and a known host key", to.host)
        except NeedsSshError as why:
            if to.engine == "fabric":
                raise ConnectError(f"Fabric can't log in, as {why}; leave out `transport: fabric`") from why
            _log.info("%s: through ssh, as %s", to.host, why)
            link = self._follow(route, theirs, Master, attempt)
            if isinstance(why, RefusedError):
                with suppress(OSError):
                    self._cache.mkdir(mode=0o700, exist_ok=True)
                    mark.touch(0o600)
        return link

    def _follow(self, route: list[Hop], gateway: Any, engine: type[Link], attempt: Attempt) -> Link:
        """Each link closes the one that it goes through."""
        link: Link = gateway
        for hop in route:
            attempt.where = str(hop) if hop is route[-1] else f"jump host {hop} of {route[-1]}"
            attempt.closers.append((new := engine(hop, gateway)).close)
            try:
                gateway = link = self._in_turn(new, self._logins[hop.identity, engine], attempt)
            finally:
                if link is not new:
                    new.close()
        return link

    def _in_turn(self, link: Link, login: _Login, attempt: Attempt) -> Link:
        earlier = login.failure
        with ExitStack() as alone:
            alone.enter_context(attempt.holding(login.alone))
            if login.failure and (login.is_refused or login.failure is not earlier):
                raise login.failure
            if (master := login.attended) and master.is_open():
                return master
            if master:
                raise ConnectError(f"the connection was lost, and a new one needs {master.needs}; try again")
            if login.has_worked:
                alone.close()
            try:
                self._log_in(link, attempt)
            except ConnectError as error:
                if not (login.has_worked or attempt.is_trial):
                    login.failure = attempt.failure if attempt.given_up.is_set() else error
                    login.is_refused = bool(link.needs) or isinstance(error, RefusedError)
                elif isinstance(error, RefusedError):
                    raise link.hop.failure("Permission denied, to the key that worked before") from error
                raise
            self._reached.add(link.hop.identity)
            login.has_worked, login.attended = True, link if link.needs else None
            return link

    def _log_in(self, link: Link, attempt: Attempt) -> None:
        server = link.hop.get("proxycommand") or (link.hop.host, link.hop.port)
        may_ask = not (attempt.is_trial or link.hop.identity in self._reached)
        for tries_left in (2, 1, 0):
            # sshd's MaxStartups starts to drop handshakes at ten, and other clients count too.
            with attempt.holding(self._servers.setdefault(server, threading.Semaphore(8))):
                attempt.allow(link.hop.timeout)
                with suppress(*[DroppedError] if tries_left else []):
                    link.log_in(attempt, self._prompts, may_ask)
                    return
                attempt.given_up.wait(0.3)
