"""The test hosts are what other tests take them for."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hosts.host import wait_until
from tests.hosts.openssh import NOISE
from tests.hosts.requirements import unavailable

SERVICE = "[Service]\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=default.target\n"


def ssh(lab, name, command):
    arguments = ["ssh", "-F", lab.ssh_config, name, command]
    return subprocess.run(arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)


def test_hosts_share_nothing_with_each_other_or_the_machine(lab):
    first, second = lab.host("first"), lab.host("second")
    first.run("crontab -; sleep 617 &", stdin="0 7 * * * digest\n")
    first.run("touch /etc/cron.d/lab-job /tmp/lab-file; ! touch /usr/lab-file", user="root")

    assert ssh(lab, "first", "hostname; pwd; crontab -l").stdout == "first\n/home/deploy\n0 7 * * * digest\n"
    assert ssh(lab, "root@first", "pwd; ls /etc/cron.d").stdout == "/root\nlab-job\n"
    assert "no crontab" in ssh(lab, "second", "crontab -l").stderr
    assert "sleep 617" in first.run("ps -ef")
    assert "sleep 617" not in second.run("ps -ef")
    assert second.run("ls -A /tmp") == ""
    assert not Path("/etc/cron.d/lab-job").exists()


def test_a_noisy_login_prints_on_both_streams(lab):
    lab.host("web", noisy=True)
    reply = ssh(lab, "web", "true")
    assert (reply.stdout, reply.stderr) == (NOISE, NOISE)


@pytest.mark.parametrize("kind", ["host", "busybox_host", "systemd_host"])
def test_every_kind_can_fill_a_disk_change_its_key_and_stop(lab, kind):
    host = getattr(lab, kind)("web")
    host.run("crontab -", stdin="0 7 * * * digest\n")
    assert ssh(lab, "web", "pwd; crontab -l").stdout == f"{host.home}\n0 7 * * * digest\n"
    host.mount_tmpfs("small")
    assert "No space left" in ssh(lab, "web", "cat /dev/zero >small/file").stderr
    host.change_host_key()
    assert "HAS CHANGED" in ssh(lab, "web", "true").stderr
    host.stop()
    assert "Connection refused" in ssh(lab, "web", "true").stderr


@pytest.mark.parametrize(("user", "systemctl"), [("root", "systemctl"), ("deploy", "systemctl --user")])
def test_both_service_managers_run_ordinary_units(lab, user, systemctl):
    host = lab.systemd_host("web")
    host.add_unit("app.service", SERVICE, user=user)
    host.add_unit("mail-worker@.service", SERVICE, user=user)
    host.allow_units("mail-worker@1.service")
    host.run(f"{systemctl} enable --now app mail-worker@1 && {systemctl} restart app", user=user)

    wait_until(lambda: host.run("ps -eo args").count("/bin/sleep 600") == 2)
    assert (
        host.run(f"{systemctl} is-active app; {systemctl} is-enabled app", user=user) == "active\nenabled\n"
    )


def test_a_relay_cuts_the_reply(lab):
    lab.relay("flaky", lab.host("web"), cut_after=200_000)
    reply = ssh(lab, "flaky", "head -c 1000000 /dev/zero")
    assert reply.returncode == 255
    assert len(reply.stdout) < 200_000


def test_hosts_end_when_the_tests_are_killed(lab, tmp_path):
    lab.host("proof-that-hosts-can-be-had")
    program = (
        "import pathlib, sys; from tests.hosts.lab import Lab; lab = Lab(pathlib.Path(sys.argv[1]));"
        "print(lab.host('web').pid, flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path], cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
    ) as tests:  # fmt: skip
        process = Path(f"/proc/{int(tests.stdout.readline())}")
        assert process.exists()
        os.kill(tests.pid, signal.SIGKILL)
    wait_until(lambda: not process.exists())


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_host_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="need root"):
        unavailable("test hosts need root")
