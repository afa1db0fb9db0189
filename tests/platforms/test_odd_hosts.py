import re
import threading
from pathlib import Path

import pytest

from fleetdeploy.errors import UnreachableError
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.transport import Reply
from tests.hosts.containers import start_container
from tests.hosts.logins import add_logins, set_shell
from tests.hosts.requirements import unavailable
from tests.platforms.support import BEFORE, deploy_and_roll_back
from tests.recovery.support import WAITS, kill_at


@pytest.mark.parametrize(
    ("shell", "tmp"),
    [
        ("fish", "mount -n -t tmpfs -o ro tmpfs /tmp"),
        pytest.param(
            "tcsh",
            "mount -n -t tmpfs -o size=4k tmpfs /tmp; ! cat /dev/zero >/tmp/full",
            marks=pytest.mark.rare_host,
        ),
        pytest.param("sh", "mount -n -t tmpfs -o noexec tmpfs /tmp", marks=pytest.mark.rare_host),
    ],
    ids=["fish-and-read-only", "tcsh-and-full", "noexec"],
)
def test_any_login_shell_and_any_tmp(project, lab, shell, tmp):
    host = project.ssh(lab, add_logins(lab.host("a")))
    set_shell(host, f"/usr/bin/{shell}")
    host.run(tmp, user="root")
    host.run(BEFORE)
    job = {"cron": {"name": "tick", "schedule": "0 1 * * *", "command": "true"}}

    deploy_and_roll_back(project, host.path(""), job, {"run": "[ $SUDO_USER = deploy ]", "sudo": True})


def test_any_locale_and_time_zone(project, host):
    """German has other errors, months, order and decimals. The zone is 13:45 ahead."""
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        unavailable("this test needs the package locales")
    host.run("localedef -i de_DE -f ISO-8859-1 /run/de_DE", user="root")
    host.configure_sshd("SetEnv LOCPATH=/run LANG=de_DE LANGUAGE=de TZ=FAR-13:45")
    host.run("""mkdir app; touch app/a app/B app/größe; export TZ=FAR-13:45
        date -d '-2 hours' '+%F %T ERROR' >log; date '+%F %T ERROR' >>log
        sleep 600 >/dev/null 2>&1 &""")
    top = """
    watch: {files: [app, missing], processes: {idler: sleep 600}}
    checks:
      - {name: own-locale, run: {command: "date -d @0 '+%A %R'", contains: "Donnerstag 13:45"}}
      - {name: fresh, fresh: {path: log, within: 10m}}
      - {name: absent, file: {path: missing, absent: true}}
      - {name: recent, log: {path: log, contains: ERROR, within: 1h, min: 1, max: 1}}
      - {name: stale, service: {name: idler, started_after: app/Z}, optional: true}
    """
    job = {"cron": {"name": "tick", "schedule": "0 1 * * *", "command": "true"}}
    project.phase({"copy": {"dest": "app/Z", "content": "x"}}, job, {"run": "rm app/größe"}, top=top)

    run = project.apply("--no-lint", status=1)

    assert (run.changes("key", "status"), run.unknown) == (
        [("app/Z", "expected"), ("app/größe", "unexpected"), ("tick", "expected")],
        [],
    )
    *others, stale = (check for check in run.json["checks"] if check["when"] == "after")
    assert [check["passed"] for check in others] == [True] * 4
    assert re.fullmatch(r"app/Z changed (\dm)?(\d+s)? after `idler` started", stale["detail"])
    host.configure_sshd("SetEnv LANG=C TZ=UTC")
    project.run("diff", "latest")


@pytest.mark.rare_host
def test_no_init_no_ps_and_no_cron(project, lab):
    host = project.ssh(lab, lab.host("a"), user="root", container="box")
    root = start_container(host, "box")
    # BusyBox's own shell would find the tools that are removed here.
    host.run(
        """cd /run/containers/box/image; rm bin/ps bin/crontab bin/sh; cp /bin/dash bin/sh
        ldd bin/sh | grep -o '/[^ ]*' | xargs cp -L --parents -t .""",
        user="root",
    )
    top = "watch: {processes: {main: sleep 3000, worker: sleep 611}, cron: [system]}"
    project.phase(WAITS, {"run": "sleep 611 & echo $! >pid"}, top=top)
    kill_at(project, root / "root/began")
    # The step's supervisor becomes a zombie that nobody reaps, and must not be waited for.
    host.run(
        "docker exec -i box sh -c 'cd /root/.fleetdeploy/*/*/runs/*/commands/*; kill -9 $(cat supervisor)'",
        user="root",
    )
    (root / "root/go").touch()

    assert "can't be known" in project.run("resume", "--apply", status=3).stdout
    run = project.report("resume", "--apply", "--decide", "done", status=1)

    assert (run.changes("key"), run.unknown) == ([("worker",)], [])
    assert "Z" in host.run("ps -eo stat")
    project.run("snapshot", "--name", "up")
    host.run("docker exec -i box sh -c 'kill $(cat /root/pid)'", user="root")
    assert project.report("diff", "up", status=1).json["changes"][0]["after"]["active"] == "inactive"


class Windows:
    """What Windows' OpenSSH sends back, by its shells' documented behaviour, in German."""

    def __init__(self, echo):
        self.echo = echo

    def connect(self, cancel):
        pass

    def execute(self, command, stdin, deadline):
        if command == "echo %OS% $env:OS":
            return Reply(self.echo, b"", 0)
        return Reply(b"", b'Der Befehl "sh" ist entweder falsch geschrieben\r\n', 1)


@pytest.mark.parametrize(
    "echo", [b"Windows_NT $env:OS\r\n", b"%OS%\r\nWindows_NT\r\n"], ids=["cmd", "powershell"]
)
def test_native_windows_is_refused(echo):
    with pytest.raises(UnreachableError, match=r"native Windows.*WSL"):
        Connection(Windows(echo), None, 30, threading.Event()).open()


def test_the_sh_of_git_for_windows_is_refused_too(project, host):
    host.write("/usr/local/bin/uname", "#!/bin/sh\necho MINGW64_NT-10.0-22631\n", user="root")
    host.run("chmod +x /usr/local/bin/uname; mount -n -t tmpfs tmpfs /proc/sys", user="root")
    project.inventory()

    assert "WSL" in project.run("snapshot", status=3).stdout
