"""Real sockets in test hosts. These share the machine's network, so each test has an address of its own."""

import secrets
import socket
import subprocess

import pytest

from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Rule
from fleetdeploy.model.snapshot import AgentState, Section
from fleetdeploy.model.watch import Watch
from fleetdeploy.remote.frames import Frame, Frames
from tests.hosts.host import wait_until
from tests.kinds.machine import Machine, losses, told, unexpected

# It opens the sockets in NAME.conf, such as `tcp 127.1.2.3 80`, and leaves its id in NAME.pid.
SERVER = """import os, socket, sys, time
held = []
for line in open(sys.argv[1] + ".conf"):
    what, address, port = line.split()
    if what == "wait":
        time.sleep(int(port))
        continue
    held.append(socket.socket(type=socket.SOCK_STREAM if what == "tcp" else socket.SOCK_DGRAM))
    held[-1].bind((address, int(port)))
    what == "tcp" and held[-1].listen()
print(os.getpid(), file=open(sys.argv[1] + ".new", "w"), flush=True)
os.rename(sys.argv[1] + ".new", sys.argv[1] + ".pid")
time.sleep(600)
"""


@pytest.fixture
def address():
    return f"127.{secrets.randbelow(200) + 10}.{secrets.randbelow(250)}.{secrets.randbelow(200) + 1}"


def start(host, name, *sockets, user="root", prefix="", arguments=""):
    host.write("/tmp/server.py", SERVER, user="root")
    host.write(f"/tmp/{name}.conf", "".join(f"{each}\n" for each in sockets), user=user)
    host.run(f"cd /tmp; {prefix} python3 -IS server.py {name} {arguments} >/dev/null 2>&1 &", user=user)
    wait_until(lambda: host.path(f"/tmp/{name}.pid").exists())


def stop(host, name):
    pid = host.run(f"cat /tmp/{name}.pid; rm /tmp/{name}.pid", user="root").strip()
    host.run(f"kill {pid}; while [ -e /proc/{pid}/exe ]; do sleep .01; done", user="root")


@pytest.mark.parametrize("awk", ["awk", "busybox"])
def test_what_is_listed(lab, address, awk):
    host = lab.host("a")
    if awk == "busybox":
        host.run("for name in awk ls; do ln -s $(command -v busybox) /usr/local/bin/$name; done", user="root")
    passing = [f"tcp {address} 0", f"udp {address} 0", f"udp {address} 68"]
    start(host, "web", f"tcp {address} 80", f"udp {address} 53", f"tcp {address} 40000", *passing)
    start(host, "named", f"tcp {address} 40001", user="deploy", arguments="--port=40001")
    start(host, "set", f"udp {address} 40003", prefix="PORT=40003")

    with socket.create_server((address, 8099)):  # another host's
        found = Machine(host, ports=True).records("port")

    assert found.pop(f"tcp/{host.port}")["process"] == "sshd"
    assert sorted(found) == ["tcp/40000", "tcp/40001", "tcp/80", "udp/40003", "udp/53"]
    assert (
        found["tcp/40001"].items() >= {"addresses": [address], "process": "python3", "user": "deploy"}.items()
    )
    # Another user's process is out of a login's sight, and its port is not.
    assert address in Machine(host, "deploy", ports=True).records("port")["udp/53"]["addresses"]


def test_a_services_ports_open_and_close_with_it(lab, address):
    host = lab.host("a")
    machine = Machine(host, processes={"web": "server.py web"}, ports=True)
    declared = {"expect": (Rule("service", match="web"),)}

    chance = f"tcp {address} 0"

    def start_both():
        start(host, "web", f"tcp {address} 80", chance)
        start(host, "other", f"tcp {address} 81")

    def restart(*sockets):
        return lambda: (stop(host, "web"), start(host, "web", chance, *sockets))

    assert unexpected(machine.changes(start_both, **declared)) == ["tcp/81"]
    moved = machine.changes(restart(f"tcp {beside(address)} 80"), **declared)
    assert told(moved) == [("tcp/80", f"{address} -> {beside(address)}")]
    assert losses(moved) == [("tcp/80", "address lost")]
    assert unexpected(machine.changes(restart(f"tcp {address} 82"), **declared)) == ["tcp/80", "tcp/82"]
    stopped = machine.changes(lambda: (stop(host, "web"), stop(host, "other")), **declared)
    assert unexpected(stopped) == ["tcp/81"]
    assert [key for key, _ in losses(stopped)] == ["tcp/81", "tcp/82", "tcp/high:web", "web"]


def beside(address):
    first, _, last = address.rpartition(".")
    return f"{first}.{int(last) + 1}"


def test_a_forwarding_is_no_port(lab, address):
    host = lab.host("a")
    host.configure_sshd("GatewayPorts clientspecified")
    forward = ["-o", "ExitOnForwardFailure=yes", "-R", f"{address}:8123:127.0.0.1:{host.port}"]
    command = ["ssh", "-F", lab.ssh_config, *forward, "root@a", "echo up; cat"]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"up\n"
        assert "tcp/8123" not in Machine(host, ports=True).records("port")


@pytest.mark.rare_host
def test_a_phase_waits_for_a_service_to_listen(lab, project, address):
    host = project.ssh(lab, lab.systemd_host("a"), user="root")
    host.write("/opt/server.py", SERVER, user="root")
    host.write("/opt/web.conf", f"wait - 1\ntcp {address} 8080\n", user="root")
    unit = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/usr/bin/python3 /opt/server.py /opt/web\n"
    host.add_unit("web.service", unit, user="root")

    def ports(action, *before, status=0):
        project.phase(
            *before,
            {"service": {"name": "web", "action": action}},
            top="watch: {ports: true, files: [/opt/web.conf]}",
        )
        return [each[1:] for each in project.apply(status=status).changes() if each[0] == "port"]

    assert ports("start") == [("added", "tcp/8080", "expected")]
    project.run("baseline")
    assert ports("restart") == []
    moving = {"copy": {"dest": "/opt/web.conf", "content": f"tcp {beside(address)} 8080\n"}}
    assert ports("restart", moving, status=1) == [("changed", "tcp/8080", "unexpected")]
    project.run("rollback", "--apply")
    project.run("drift")
    host.run("systemctl stop web", user="root")
    assert "can't be put back" not in project.run("restore", "*").stdout
    assert ("port", "added", "tcp/8080", "expected") in project.report("restore", "*", "--apply").changes()
    assert ports("stop") == [("removed", "tcp/8080", "expected")]
    project.run("drift")


def state_of(**replies):
    scan = Scan("/", Watch(), Redactor(), AgentState("a"))
    scan.state.add(Section("service", "systemd", {"containerd": [{"active": "active"}]}))
    frames = {f"port {name}": Frame(text.encode(), "", 0) for name, text in replies.items()}
    kind_named("port").collectors[0].parse(scan, Frames(frames))
    return scan.state


def test_bsds_netstat():
    state = state_of(
        netstat="""Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.0.2.1.22           192.0.2.9.50111        ESTABLISHED
tcp46      0      0  *.22                   *.*                    LISTEN
tcp4       0      0  127.0.0.1.27017        *.*                    LISTEN
tcp4       0      0  127.0.0.1.6010         *.*                    LISTEN
tcp4       0      0  127.0.0.1.55012        *.*                    LISTEN
udp4       0      0  *.514                  *.*
udp4       0      0  *.23456                *.*
udp4       0      0  *.*                    *.*
"""
    )

    assert {key: each["addresses"] for key, (each,) in state.sections["port", "ports"].records.items()} == {
        "tcp/22": ["::"],
        "tcp/27017": ["127.0.0.1"],
        "udp/514": ["0.0.0.0"],
    }


def test_a_services_chance_port_goes_by_its_name_and_another_users_by_its_unit():
    state = state_of(
        sockets="""socket tcp 0100007F:8001 0 7 root
socket tcp 00000000000000000000000001000000:1538 104 8 postgres
holds 9 7
process 9 1 containerd
cgroup 9 0::/system.slice/containerd.service
process 1 0 systemd
hidden 104 postgres
""",
        kernel="6.1.0\n32768\t60999\n",
        units="tcp LISTEN 0 5 [::1]:5432 [::]:* uid:104 ino:8 sk:1 cgroup:/system.slice/db@15.service <->",
    )

    records = state.sections["port", "ports"].records
    assert records["tcp/high:containerd"][0]["numbers"] == [32769]
    assert records["tcp/5432"] == [{"addresses": ["::1"], "user": "postgres", "services": ["db@15"]}]


@pytest.mark.parametrize(
    "replies",
    [{"netstat": "?"}, {"sockets": "socket tcp x"}, {"sockets": "", "kernel": "4.4.0-1-Microsoft\n"}],
)
def test_what_tells_nothing_is_unknown(replies):
    assert [gap.kind for gap in state_of(**replies).unknown] == ["port"]
