"""Makes records of the sockets that last, each with the services that it belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError
from fleetdeploy.kinds.port import sockets
from fleetdeploy.kinds.port.sockets import MANAGERS, SSH_SERVERS, Listening, Process, Socket, is_loopback
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model.patterns import text_matches
from fleetdeploy.model.snapshot import Fields, Section
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

KIND, SOURCE = "port", "ports"
EVERYWHERE = ("0.0.0.0", "::")

_FUNCTIONS = shell.source("kinds/port/ports.sh")
_X11, _DOCKERS_DNS = range(6010, 6100), "127.0.0.11"
_DHCP_CLIENTS = {("udp", 68), ("udp", 546)}
_WELL_KNOWN = {("udp", 51820), ("udp", 41641), ("tcp", 50051)}  # WireGuard, Tailscale, gRPC
_CLIENTS = regex(r"chrom(?:e|ium).*|headless_shell|firefox.*|mosh-server|sshd-session")
# These listen only where their configs say.
_SERVERS = regex(r"sshd|dropbear|nginx|apache2|httpd|haproxy|postgres|mysqld|mariadbd|redis-server")
_SUPERVISORS = regex(r"systemd|init|supervisord|supervise-daemo|runsv|s6-supervise|PM2 .*")
_RPC = ("rpcbind", "rpc.statd")  # each also takes some free UDP port below 1024
_STARTS_OTHERS = ("cron", "crond", "cronie", "atd", "ssh", "sshd")  # what runs in these units isn't theirs
# Where the kernel's range has been widened, servers live in it all the same.
_FIRST_HIGH = 32768


def script(scan: Scan) -> str:
    return f"{_FUNCTIONS}fd_ports\n" if scan.watch.extra.get(SOURCE) else ""


def parse(scan: Scan, frames: Frames) -> None:
    """It comes after the services'."""
    try:
        listening = sockets.read(frames, scan.connection.system if scan.connection else None)
    except CannotLookError as error:
        scan.unknown(KIND, str(error), SOURCE)
        return
    by_key = defaultdict(list)
    served = {each.port for each in listening.sockets if each.protocol == "tcp"}
    for socket in (each for each in listening.sockets if not _is_passing(each)):
        if _is_fixed(socket, listening, served):
            by_key[f"{socket.protocol}/{socket.port}"].append(socket)
        elif socket.protocol == "tcp" and (service := _main_process_of(scan, socket)):
            # Its number may be another after each start, but that it listens is worth knowing.
            by_key[f"tcp/high:{scan.redactor.mask(service)}"].append(socket)
    scan.state.add(Section(KIND, SOURCE, {key: [_record(scan, key, each)] for key, each in by_key.items()}))


def _is_passing(socket: Socket) -> bool:
    if socket.address == _DOCKERS_DNS or socket.address.startswith("fe80:"):  # each container's link has one
        return True
    if (socket.protocol, socket.port) in _DHCP_CLIENTS:
        return True
    if not socket.holders:
        return socket.port in _X11 and is_loopback(socket.address)
    holder = socket.holders[0]
    is_a_session = holder.name in SSH_SERVERS and (
        (holder.parent and holder.parent.name == holder.name)
        or re.match(r"sshd: [\w.-]+(?:@|$)", holder.command)
    )
    is_a_tunnel = holder.name == "ssh" and holder.unit in (None, *_STARTS_OTHERS)
    is_a_callers = holder.name in _RPC and socket.protocol == "udp" and socket.port != 111
    return bool(is_a_session or is_a_tunnel or is_a_callers or _CLIENTS.fullmatch(holder.name))


def _is_fixed(socket: Socket, listening: Listening, served: set[int]) -> bool:
    """Whether someone chose its number."""
    port, any_port = socket.port, listening.chosen_by_kernel
    if port not in any_port or (socket.protocol, port) in _WELL_KNOWN:
        return True
    if any(port in each.named_ports or each.name in MANAGERS for each in socket.holders):
        return True
    if socket.protocol == "udp":
        return port < _FIRST_HIGH and port in served
    if any(_SERVERS.fullmatch(each.name) for each in socket.holders):
        return True
    return port < _FIRST_HIGH or (listening.has_parity and (port - any_port.start) % 2 == 0)


def _main_process_of(scan: Scan, socket: Socket) -> str | None:
    """The running service whose own process holds it, as opposed to one that it started for a while."""
    if not socket.holders:
        return None
    holder = socket.holders[0]
    if not (holder.parent and _SUPERVISORS.fullmatch(holder.parent.name)):
        return next(_watched_as(scan, holder), None)
    running = {
        key
        for section in scan.state.sections_of("service")
        for key, lines in section.records.items()
        if lines[0].get("active") == "active" and key not in _STARTS_OTHERS
    }
    names = running.intersection(_services(scan, socket))
    return min(names, key=lambda name: (name == holder.unit, name), default=None)


def _watched_as(scan: Scan, process: Process) -> Iterator[str]:
    for name, pattern in scan.watch.processes.items():
        if text_matches(f"*{pattern}*", process.command):
            yield name


def _record(scan: Scan, key: str, same: Sequence[Socket]) -> Fields:
    mask, addresses = scan.redactor.mask, {each.address for each in same}
    # A time or name server binds to each address that the host has at the moment, beside the wildcard.
    for wildcard in addresses.intersection(EVERYWHERE):
        addresses = {each for each in addresses if (":" in each) != (":" in wildcard)} | {wildcard}
    holders = [each.holders[0] for each in same if each.holders]
    fields: dict[str, Any] = {
        "addresses": sorted(map(mask, addresses)),
        "numbers": sorted({each.port for each in same}) if "high" in key else None,
        "process": mask(min((each.name for each in holders), default="")),
        "user": mask(min((each.user for each in same if each.user), default="")),
        "services": sorted({mask(name) for each in same for name in _services(scan, each)}),
    }
    return {name: value for name, value in fields.items() if value}


def _services(scan: Scan, socket: Socket) -> Iterator[str]:
    """The services that it would go down with, such as an app of pm2's and pm2's own unit."""
    names = {socket.unit}
    runs = set()
    for holder in (each for each in socket.holders if each.name not in MANAGERS):
        names |= {holder.unit, holder.name, *holder.variables.values()}
        runs.add(holder.variables.get("INVOCATION_ID", "")[:12] or None)
        for process in holder.lineage():
            if process.name in ("runsv", "s6-supervise"):
                names.add(process.command.partition(" ")[2])
            names.update(_watched_as(scan, process))
    yield from filter(None, (socket.unit, *(each.unit for each in socket.holders)))
    for section in scan.state.sections_of("service"):
        for key, (fields, *_) in section.records.items():
            is_published = f"{socket.protocol}/{socket.port}" in fields.get("_ports", ())
            is_its_run = fields.get("invocation") and fields["invocation"] in runs
            if is_published or is_its_run or not names.isdisjoint([key, key.rpartition(":")[2]]):
                yield key
