"""Every kind on real GNU and BusyBox hosts, and `service` on real systemd."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from fleetdeploy.model.watch import CronSource, Named, Watch
from tests.hosts.host import wait_until
from tests.hosts.systemd import USER_UNITS

ODD = "it's $(odd) -n\nname"


def test_run(checker):
    checker.expect(
        "run",
        ('test "$HOME" = "$PWD"', True, "exit status 0"),
        ("exit 3", False, "exit status 3"),
        ("no-such-tool", None, "the command is missing"),
        ("command -v no-such-tool", False, "exit status"),
        ({"command": "echo 12.5ms", "max": "10"}, False, "12.5, at most 10"),
    )


def test_fresh(host, checker):
    now = int(time.time())
    host.write(ODD, "")
    host.run(f"touch -d @{now - 5430} old; touch -d @{now + 7230} future; ln -s old link-to-old")

    checker.expect(
        "fresh",
        ({"path": ODD, "within": "1h"}, True, "old, at most 1h"),
        ({"path": "~/old", "within": "90m"}, False, "at most 1h30m"),
        ({"path": "old", "within": "1h 40m"}, True, "old is 1h3"),
        ({"path": "link-to-old", "within": "1h"}, False, "old, at most 1h"),
        ({"path": "future", "within": "1d"}, False, "in the future"),
        ({"path": "old/below", "within": "1d"}, False, "old/below does not exist"),
    )
    assert checker.scripts == 1


def test_file(host, checker):
    host.write("MEMORY.md", "first\r\nsearch before you act\r\nhunter2\r\n")
    host.write(".env", "COLOUR=green\n")
    host.path("wide.txt").write_bytes("café".encode("utf-16"))
    host.run("chmod 640 MEMORY.md; ln -s MEMORY.md link; ln -s nowhere dangling; mkfifo pipe")

    results = checker.expect(
        "file",
        (
            {"path": "MEMORY.md", "type": "file", "mode": "640", "max_size": "5 KB"},
            True,
            "39 B, at most 5,120 B",
        ),
        ({"path": "MEMORY.md", "contains": "first\nsearch", "matches": "act$"}, True, "MEMORY.md is a file"),
        ({"path": "MEMORY.md", "contains": "vital"}, False, "MEMORY.md lacks `vital`"),
        ({"path": "MEMORY.md", "not_contains": "first"}, False, "MEMORY.md holds `first`"),
        ({"path": "MEMORY.md", "min_size": "1kb", "mode": "0600"}, False, "1,024 B; MEMORY.md has mode 0640"),
        ({"path": "link", "type": "file"}, False, "link is a symlink, not a file"),
        ({"path": "link", "type": "link", "contains": "first", "min_size": "39"}, True, "link is 39 B"),
        ({"path": "wide.txt", "contains": "café"}, True, ""),
        ({"path": ".env", "contains": "COLOUR=hunter2"}, False, ".env lacks the text under `contains`"),
        ({"path": "pipe", "contains": "x"}, False, "pipe is a fifo, not a file"),
        ("dangling", False, "leads nowhere"),
        ({"path": "dangling", "absent": "true"}, False, "exists, as a symlink"),
        ({"path": "gone", "absent": "yes"}, True, "gone does not exist"),
        ("gone", False, "gone does not exist"),
    )
    assert "hunter2" not in repr(results)


def test_log(host, checker):
    def ago(minutes):
        return f"{datetime.now(UTC) - timedelta(minutes=minutes):%Y-%m-%dT%H:%M:%SZ}"

    host.write("app.log", f"{ago(90)} ERROR hunter2\n{ago(5)} ERROR b\r\n  ERROR below\n{ago(1)} INFO c")
    host.write("bare.log", "\x1b[31mERROR\x1b[0m: a\rERROR: b\n")
    host.run("gzip -c app.log >app.log.gz; cp bare.log idle.log; touch -d @1000000000 idle.log; : >empty.log")
    errors = {"path": "app.log", "contains": "ERROR"}

    results = checker.expect(
        "log",
        (errors, False, "app.log has 3 matching lines in the last 4 lines, at most 0"),
        (errors | {"lines": "1"}, True, "0 matching lines in the last 1 line"),
        (errors | {"within": "1h", "max": "2"}, True, "2 matching lines in the last 1h"),
        ({"path": "app.log", "matches": "(b|c)$", "min": "3"}, False, "2 matching lines"),
        (errors | {"path": "bare.log", "within": "1h"}, None, "no time that we can read"),
        ({"path": "bare.log", "matches": "^ERROR:"}, False, "2 matching lines"),
        (errors | {"path": "idle.log", "within": "1h"}, True, "0 matching lines"),
        (errors | {"path": "empty.log"}, True, "0 matching lines"),
        (errors | {"path": "app.log.gz"}, None, "must be plain text"),
        (errors | {"path": "."}, None, "is a directory"),
        (errors | {"path": "gone.log"}, False, "gone.log does not exist"),
    )
    assert "hunter2" not in repr(results)


def test_jobs(host, checker):
    crontab = """
        */30 * * * * ~/bin/beat heartbeat >>beat.log 2>&1
        0 */8 * * * cd bin && sh ./plain.sh
        0 7 * * * bin/plain.sh --digest
        5 7 * * * $HOME/bin/gone
    """
    host.run("mkdir bin; touch bin/beat bin/plain.sh; chmod +x bin/beat")
    host.run("crontab -", stdin=crontab.rstrip(" "))
    checker.watch = Watch(cron=(CronSource("user"),), services=())

    checker.expect(
        "job",
        ("*heartbeat*", True, "1 job, enabled"),
        ({"match": "cd bin*", "script": "true"}, True, "1 job, enabled"),
        ("*--digest", False, "runs bin/plain.sh, which is not executable"),
        ("*gone", False, "runs bin/gone, which does not exist"),
        ({"match": "*gone", "script": "false"}, True, ""),
    )
    checker.expect("runs_per_day", ({"match": "*heartbeat*", "max": "3"}, False, "48 runs a day, at most 3"))


def after_a_tick():
    """A process's start is known to a few hundredths of a second."""
    time.sleep(0.3)


def test_a_process_must_have_started_after_its_files(host, checker):
    host.run("mkdir -p app/__pycache__ v1 v2; touch app/main.py v1/conf v2/conf early late; ln -s v1 current")
    host.run("mkdir -p less/lib data cached; touch less/lib/a less/lib/b less/c data/x.db data/x.db-wal")
    host.run("setsid sleep 31415 >/dev/null 2>&1 &")
    wait_until(lambda: "sleep 31415" in host.run("cat /proc/[0-9]*/cmdline | tr '\\0' ' '"))
    after_a_tick()
    host.run("touch app/__pycache__/main.pyc; touch -d @1000000000 late; ln -sfn v2 current")
    host.run("rm less/lib/a data/x.db-wal; mkdir cached/__pycache__")
    checker.watch = Watch(processes={"bell": "sleep 31415", "down": "sleep 27182"}, services=())
    checker.watch = replace(checker.watch, ignore=(*checker.watch.ignore, "*.db*"))

    checker.expect(
        "service",
        ("bell", True, "`bell` is running"),
        ("down", False, "`down` is not running"),
        ("belll", False, "there is no `belll` in processes; did you mean `bell`?"),
        ({"name": "bell", "started_after": ["early", "app", "v2/conf"]}, True, "started after its files"),
        ({"name": "bell", "started_after": ["early", "late"]}, False, "late changed"),
        ({"name": "bell", "started_after": "current/conf"}, False, "current changed"),
        ({"name": "bell", "started_after": "less"}, False, "less/lib changed"),
        ({"name": "bell", "started_after": "less/lib"}, False, "less/lib changed"),
        ({"name": "bell", "started_after": ["data", "cached"]}, True, "started after its files"),
        ({"name": "bell", "started_after": "gone"}, False, "gone does not exist"),
    )
    host.write("app/new module.py", "")
    checker.expect("service", ({"name": "bell", "started_after": "app"}, False, "app/new module.py changed"))


def test_systemd_units_and_what_a_plain_login_cannot_read(shared_lab, connect):
    host = shared_lab.systemd_host("systemd")
    for name in ("web", "stopped"):
        host.add_unit(f"{name}.service", "[Service]\nExecStart=/bin/sleep 3000\n")
    host.add_unit("beat.service", "[Service]\nType=oneshot\nExecStart=/bin/true\n")
    host.write(f"{USER_UNITS}/beat.timer", "[Timer]\nOnCalendar=*:0/30\n")
    host.run("touch web.conf; systemctl --user daemon-reload; systemctl --user start web beat beat.timer")
    host.run("mkdir -p app/shut; touch app/shut/file secret.log; chmod 0 app/shut secret.log")
    checker = connect(host)
    checker.watch = replace(checker.watch, timers=True, named=Named(services=("web", "stopped", "gone")))
    current = {"name": "web.service", "started_after": "web.conf"}

    checker.expect(
        "service",
        (current, True, "started after its files"),
        ("stopped", False, "`stopped` is not running (inactive)"),
        ({"name": "gone", "manager": "systemd-user"}, False, "there is no `gone` in systemd-user"),
        ("gone", None, "could not ask systemd"),
        ({"name": "web", "started_after": "app"}, None, "Permission denied"),
    )
    beat = {"match": "beat", "source": "systemd-user"}
    checker.expect("runs_per_day", (beat | {"max": "48"}, True, "48 runs a day"))
    checker.expect(
        "job", (beat | {"script": "true"}, True, "1 job"), ("beat", None, "could not read systemd")
    )
    host.run("touch web.conf")
    checker.expect("service", (current, False, "web.conf changed"))
    unreadable = checker.run(
        {"file": {"path": "app/shut/file", "absent": "true"}},
        {"file": {"path": "secret.log", "not_contains": "x"}},
        {"fresh": {"path": "app/shut/file", "within": "1h"}},
        {"log": {"path": "secret.log", "contains": "x"}},
    )
    assert [(each.passed, "Permission denied" in each.detail) for each in unreadable] == [(None, True)] * 4
