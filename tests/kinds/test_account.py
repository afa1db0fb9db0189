"""Accounts, as the real useradd and its kin change them."""

import json
import re

import pytest

from fleetdeploy.model import stored
from fleetdeploy.model.declared import Rule
from tests.kinds.machine import Machine, losses, told, unexpected

HASH = "$6$saltsalt$" + "Qx7" * 28
SET_UP = f"""pwconv; grpconv; touch /etc/subuid /etc/subgid; groupadd ops; groupadd web
useradd -s /bin/sh -G ops -p '{HASH}' ann"""
FILES = tuple(
    f"/etc/{name}{end}"
    for name in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")
    for end in ("", "-")
)


@pytest.fixture
def server(lab):
    host = lab.host("a")
    host.run(SET_UP, user="root")
    return host


def test_restore_names_every_file_that_an_account_is_in(project, lab, server):
    project.ssh(lab, server, user="root")
    project.inventory(f"watch: {{accounts: true, keep: true, files: [{', '.join(FILES)}]}}")
    project.run("baseline")
    server.run("useradd eve", user="root")

    told = " ".join(project.run("restore", "eve", status=1).stdout.split())
    (command,) = set(re.findall(r"`fleetdeploy (restore [^`]*)`", told))
    project.run(*command.split())

    assert server.run(f"grep -l eve {' '.join(FILES[::2])} || true", user="root") == ""


def test_losses(server):
    machine = Machine(server, accounts=True)
    server.run("cp /bin/sh /opt/own-sh", user="root")
    for command, lost in [
        ("usermod -aG web -c Ann -s /opt/own-sh ann", []),
        (f"usermod -p '{HASH}x' ann", []),
        ("rm /opt/own-sh", [("ann", "no login shell")]),
        ("usermod -s /bin/sh ann", []),
        ("usermod -s /usr/sbin/nologin ann", [("ann", "no login shell")]),
        ("usermod -L ann", [("ann", "locked")]),
        ("usermod -U ann", []),
        ("usermod -e 1970-01-02 ann", [("ann", "locked")]),
        ("usermod -G web ann", [("ann", "left a group")]),
        ("usermod -p '' ann", [("ann", "no password")]),
        ("usermod -u 4300 ann", [("ann", "renumbered")]),
        ("sed -i s/^ann:x:4300/ann:x:0/ /etc/passwd", [("ann", "made root")]),
        ("echo toor::0:0 >>/etc/passwd", [("toor", "made root")]),
        ("echo ldap:x:77:far,away >>/etc/group", []),
        ("sed -i s/far,// /etc/group", [("ldap", "left a group")]),
        ("groupdel ops", [("ops", "removed")]),
    ]:
        changes = machine.changes(command, ["account"])
        assert (bool(changes), losses(changes)) == (True, lost), command


def test_a_password_is_known_by_a_digest_and_only_to_root(server):
    root, login = Machine(server, accounts=True), Machine(server, "deploy", accounts=True)

    assert told(root.changes(f"usermod -p '{HASH}y' ann", ["account"])) == [("ann", "password changed")]
    assert "saltsalt" not in json.dumps(stored.encode(root.snapshot().sections_of("account")))
    seen = login.snapshot()
    assert [(gap.kind, gap.source) for gap in seen.not_covered] == [("account", "passwords")]
    assert seen.lines_at("account", "users", "ann")[0]["groups"] == ["ops"]


def test_a_declared_account_explains_its_lines_and_no_others(server):
    machine = Machine(server, files=FILES, accounts=True)

    def left(command, *names):
        """The backup of a file that has other edits may be left too."""
        found = unexpected(
            machine.changes(command, expect=tuple(Rule("account", match=each) for each in names))
        )
        return [key for key in found if not (key.endswith("-") and key[:-1] in found)]

    assert left("useradd -G ops bob; usermod -p x1 bob", "bob") == []
    assert left("usermod -aG web bob", "bob") == []
    assert left("userdel bob", "bob") == []
    assert left("useradd cy; echo '+::::::' >>/etc/passwd", "cy") == ["/etc/passwd"]
    assert left("useradd di; echo di:x:0:0::/:/bin/sh >>/etc/passwd", "di") == ["/etc/passwd"]
    assert left("useradd ed; chmod 644 /etc/shadow-", "ed") == ["/etc/shadow-"]
    assert left("useradd flo; echo nobody2:1:9 >>/etc/subuid", "flo") == ["/etc/subuid"]
    assert left("useradd gus; chmod 600 /etc/group", "gus") == ["/etc/group"]
    assert left("useradd hal; sed -i '/^ops:/s/::/:hal:/' /etc/gshadow", "hal") == [
        "/etc/gshadow",
        "group:ops",
    ]
    assert left("useradd ida; usermod -aG web ann", "ida")[-1] == "ann"


def test_one_accept_takes_a_user_and_its_files(server, lab, project):
    project.ssh(lab, server, user="root")
    project.inventory(f"watch: {{services: [], accounts: true, files: {list(FILES)}}}")
    project.run("baseline")
    server.run(f"useradd -G ops -p '{HASH}' bob", user="root")

    found = project.run("drift", "--patch", "-vv", status=1)
    project.run("accept", "bob", "--reason", "hired")

    assert re.search("account +added +bob +uid", found.stdout)
    assert "saltsalt" not in found.stdout + found.stderr + project.stored_text()
    assert project.report("drift").changes() == []
