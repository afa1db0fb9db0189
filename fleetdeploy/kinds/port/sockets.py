"""Reads what ports.sh prints: the listening sockets, and the processes that hold them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from ipaddress import IPv6Address, ip_address

from fleetdeploy.errors import CannotLookError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

MANAGERS = ("systemd", "init", "launchd")  # they may hold a socket for a service that isn't running yet
SSH_SERVERS = ("sshd", "dropbear")

_FIRST_NAMESPACE = "pid:[4026531836]"  # the same on every Linux
_NETSTAT_ROW = regex(r"(?m)^(tcp|udp)(\d*) +\d+ +\d+ +(\S+)\.(\d{1,5}) +\*\.\* *(LISTEN)? *$")
_UNIT = regex(r"/([^/\s]+)\.(?:service|socket)\b")


@mutable
class Process:
    name: str = ""
    parent: "Process | None" = None
    command: str = ""
    unit: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    named_ports: set[int] = field(default_factory=set)

    def lineage(self) -> Iterator["Process"]:
        """Itself and its ancestors. Ids that were reused while they were read could make a ring."""
        process: Process | None = self
        for _ in range(64):
            if process:
                yield process
                process = process.parent


@mutable
class Socket:
    protocol: str
    address: str
    port: int
    user: str | None = None
    holders: list[Process] = field(default_factory=list)  # the eldest first
    unit: str | None = None  # where only that is known of them


@frozen
class Listening:
    sockets: list[Socket]
    chosen_by_kernel: range  # the ports that it gives to whoever asks for any
    has_parity: bool = False  # and to TCP listeners only every second one, from the second


def read(frames: Frames, system: str | None) -> Listening:
    """Raises CannotLookError."""
    frame = frames["port netstat" if "port netstat" in frames else "port sockets"]
    if frame.status:
        raise CannotLookError(frame.failure)
    if "port netstat" in frames:
        if not re.search(
            r"(?m)^Proto +Recv-Q +Send-Q +Local Address +Foreign Address +\(state\)", frame.text
        ):
            raise CannotLookError("what `netstat` prints can't be understood")
        return Listening(list(_of_bsd(frame.text)), range(49152 if system == "darwin" else 10000, 65536))
    release, _, limits = frames["port kernel"].text.partition("\n")
    if release.endswith("-Microsoft"):
        raise CannotLookError("WSL 1 doesn't list its sockets")
    try:
        low, high = map(int, limits.split() or (32768, 60999))
        version = tuple(map(int, re.findall(r"\d+", release)[:2]))
        return Listening(list(_of_linux(frames)), range(low, high + 1), has_parity=version >= (4, 6))
    except (ValueError, LookupError):
        raise CannotLookError("the list of sockets can't be understood") from None


def is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def _of_bsd(text: str) -> Iterator[Socket]:
    for protocol, family, address, port, state in _NETSTAT_ROW.findall(text):
        if state or protocol == "udp":
            everywhere = "::" if "6" in family else "0.0.0.0"
            yield Socket(protocol, everywhere if address == "*" else address.partition("%")[0], int(port))


def _of_linux(frames: Frames) -> Iterator[Socket]:
    rows = defaultdict(list)
    for what, _, rest in (line.partition(" ") for line in frames["port sockets"].text.split("\n")):
        rows[what].append(rest.partition(" ")[::2])
    processes, holders = _processes(rows), defaultdict(list)
    for pid, inode in rows["holds"]:
        holders[inode].append(processes[pid])
    units = dict(re.findall(r" ino:(\d+) .*? cgroup:(\S+)", frames["port units"].text))
    # What a login's own sshd holds is a forwarding.
    hidden = {
        uid for uid, name in rows["hidden"] if uid == "0" or not name.startswith((*SSH_SERVERS, "(sd-pam)"))
    }
    sees_the_kernel = frames["port namespace"].text.strip() in (_FIRST_NAMESPACE, "")
    for protocol, rest in rows["socket"]:
        local, uid, inode, user = rest.split(" ", 3)
        # Root's may have been handed on. One that nobody here can hold is of a host that shares our network.
        may_be_hidden = uid in hidden or "port hidepid" in frames or (uid == "0" and hidden)
        address, port = _address(local.partition(":")[0]), local.partition(":")[2]
        may_be_the_kernels = sees_the_kernel and (uid == "0" or not is_loopback(address))
        if holders[inode] or may_be_hidden or may_be_the_kernels:
            eldest_first = sorted(holders[inode], key=lambda each: len(list(each.lineage())))
            yield Socket(
                protocol,
                address,
                int(port, 16),
                user or None,
                eldest_first,
                _unit(units.get(inode, "")),
            )


def _processes(rows: dict[str, list[tuple[str, str]]]) -> dict[str, Process]:
    processes: dict[str, Process] = defaultdict(Process)
    for pid, rest in rows["process"]:
        parent, _, processes[pid].name = rest.partition(" ")
        processes[pid].parent = processes[parent] if parent != "0" else None
    for pid, command in rows["command"]:
        processes[pid].command = command.strip()
    for pid, group in rows["cgroup"]:
        processes[pid].unit = _unit(group) or processes[pid].unit
    for pid, variable in rows["variable"]:
        processes[pid].variables.update([variable.partition("=")[::2]])
    for pid, port in rows["names"]:
        processes[pid].named_ports.add(int(port))
    return processes


def _unit(group: str) -> str | None:
    """The innermost. A user's manager is itself a service, and holds all that its user starts."""
    units = [name for name in _UNIT.findall(group) if not name.startswith("user@")]
    return units[-1] if units else None


def _address(hexadecimal: str) -> str:
    packed = bytes.fromhex(hexadecimal)
    address = ip_address(b"".join(packed[at : at + 4][::-1] for at in range(0, len(packed), 4)))
    return str(address.ipv4_mapped or address if isinstance(address, IPv6Address) else address)
