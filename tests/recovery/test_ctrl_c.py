"""What follows a command that was cut short: its rollback, and the next run."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from tests.hosts.host import wait_until
from tests.recovery.support import WAITS, clone, set_aside, under_way

CRONTAB = "0 2 * * * backup\n"
WATCH = "watch: {files: app}"
NOTE = {"copy": {"dest": "note", "content": "new\n"}}


@pytest.fixture
def home(project):
    home = project.local("a")
    project.write("a/crontab", CRONTAB)
    project.write("a/app/conf", "old\n")
    project.inventory(WATCH)
    return home


def phases(project, **steps):
    listed = [{"name": name, "steps": each} for name, each in steps.items()]
    project.inventory(f"{WATCH}\nphases: {json.dumps(listed)}")


def interrupt(project, began, *command):
    process = project.fork(*command)
    wait_until(began.exists)
    process.send_signal(signal.SIGTERM)
    project.finish(process, 143)


def interrupt_phase(project, home):
    with under_way(project, home / "began") as process:
        process.send_signal(signal.SIGINT)
        run = project.finish(process, 130).json["run"]
    project.write("a/go", "")
    return run


def apply(project, *arguments, status=0):
    return project.report("phase", *arguments, "--apply", "--no-lint", status=status)


def follow(project, command):
    return project.run(*shlex.split(command)[1:])


def last_task_ends(project):
    project.write("a/crontab", "0 3 * * * /bin/true\n")
    project.write("a/app/conf", "late\n")
    project.write("a/app/new", "late\n")


@pytest.mark.parametrize("what", ["wrap", "killed tool", "phase"])
@pytest.mark.first_case
def test_a_rollback_puts_back_what_a_command_changed_after_the_last_snapshot(project, home, what):
    wrap = ("wrap", "--batches", "1", "--", "sh", "-c")
    if what == "wrap":
        interrupt(project, project.folder / "began", *wrap, "touch began; exec sleep 600")
    elif what == "killed tool":
        project.run(*wrap, "kill -KILL $$", status=1)
    else:
        phases(project, go=[WAITS])
        interrupt_phase(project, home)
    last_task_ends(project)

    plan = project.run("rollback").stdout
    undone = project.report("rollback", "--apply")

    assert all(key in plan for key in ("crontab", "app/conf", "app/new"))
    assert [(home / name).read_text() for name in ("crontab", "app/conf")] == [CRONTAB, "old\n"]
    assert not (home / "app/new").exists()
    assert set_aside(undone)["app/conf"] == ["late\n"]


@pytest.mark.rare_host
def test_so_it_does_with_a_logins_own_crontab(project, host):
    host.run("crontab -", stdin=CRONTAB)
    project.inventory()
    wrap = ("wrap", "--batches", "1", "--", "sh", "-c", "touch began; exec sleep 600")
    interrupt(project, project.folder / "began", *wrap)
    host.run("echo '0 3 * * * /bin/true' | crontab -")

    assert "cron  changed  crontab" in project.run("rollback").stdout
    assert set_aside(project.report("rollback", "--apply"), host) == {"crontab": ["0 3 * * * /bin/true\n"]}
    assert host.run("crontab -l") == CRONTAB


def test_what_the_last_task_of_an_interrupted_wrap_lost_fails_the_next(project, home):
    wrap = ("wrap", "--batches", "1", "--")
    interrupt(project, project.folder / "began", *wrap, "sh", "-c", "touch began; exec sleep 600")
    project.write("a/crontab", "")

    assert ("backup",) in project.report(*wrap, "true", status=1).changes("key")


def test_what_still_differs_comes_with_the_restore_that_puts_it_back(project, home):
    project.write("a/app/large", bytes(2 << 20))
    project.run("exec", "--", "touch app/made")
    last_task_ends(project)
    (home / "app/large").unlink()

    told = project.run("rollback", "--apply", status=1).stdout
    (command,) = (line.partition(":")[2] for line in told.splitlines() if line.startswith("put it back:"))

    assert "app/large" not in command
    assert "mend the rest:" in told
    # Under another digest key, `restore` can't use the run's snapshot.
    project.agents["a"]["home"] = str(home)
    project.inventory(WATCH)
    assert "fleetdeploy restore" not in clone(project).run("rollback", "--apply", status=1).stdout
    follow(project, command)
    assert [(home / name).read_text() for name in ("crontab", "app/conf")] == [CRONTAB, "old\n"]


def test_a_restore_that_refuses_some_says_that_it_restored_the_rest(project, home):
    project.write("a/app/large", bytes(2 << 20))
    project.run("baseline")
    project.write("a/crontab", "")
    (home / "app/large").unlink()

    headline = project.run("restore", "*", "--apply", status=1).stdout.partition("\n")[0]

    assert headline == "restore to baseline: REFUSED in part on a, and restored the rest"
    assert (home / "crontab").read_text() == CRONTAB


@pytest.mark.parametrize("command", ["cat app/conf", "touch app/new"], ids=["looks", "changes"])
def test_what_ctrl_c_offers_finishes_the_run_also_after_an_exec_on_an_agent_that_waits(
    project, home, command
):
    project.local("b")
    project.write("b/app/conf", "old\n")
    project.write("b/go", "")
    phases(project, go=[WAITS])
    with under_way(project, home / "began") as process:
        process.send_signal(signal.SIGINT)
        (deciding,) = (each for each in project.finish(process, 130).json["next"] if "resume" in each)
    project.run("exec", "--limit", "b", "--", command)

    if command.startswith("touch"):
        offered = project.run(*shlex.split(deciding)[1:], "--format=json", status=3).json["next"]
        first, second = (each for each in offered if "--limit" in each)
        follow(project, f"{first} --decide done")
        follow(project, second)
    else:
        follow(project, deciding)

    assert [(project.folder / f"{name}/began").read_text() for name in "ab"] == ["\n", "\n"]


@pytest.mark.parametrize(("way", "rows"), [(0, 1), (1, 2), (2, 2)], ids=["decide", "rollback", "abandon"])
@pytest.mark.first_case
def test_nothing_repeats_or_builds_on_a_command_that_left_no_result(project, home, way, rows):
    phases(project, go=[WAITS], other=[NOTE])
    run = interrupt_phase(project, home)

    refused = apply(project, "--all" if way else "other", status=1)

    assert (refused.touched, (home / "began").read_text()) == ([], "\n")
    assert refused.json["next"] == [
        f"fleetdeploy resume {run} --apply --decide done",
        f"fleetdeploy rollback {run} --apply",
        f"fleetdeploy resume {run} --abandon --apply",
    ]
    follow(project, refused.json["next"][way])
    apply(project, "--all")
    assert (home / "began").read_text() == "\n" * rows


@pytest.mark.rare_host
def test_a_guarded_command_may_be_run_again_but_not_passed_over(project, home):
    phases(project, go=[{"run": {"command": WAITS["run"], "unless": "false"}}], other=[NOTE])
    run = interrupt_phase(project, home)

    project.run("phase", "other", "--no-lint", status=1)
    project.run("exec", "--", "true", status=1)
    assert f"unfinished run {run}" in project.run("phase", "--all", "--no-lint").stdout
    apply(project, "--all")

    assert (home / "began").read_text() == "\n\n"


@pytest.mark.rare_host
def test_no_other_agent_repeats_a_once_command_that_left_no_result(project, home):
    project.local("b")
    project.phase({"run": {"command": WAITS["run"], "once": True}}, max_failures=1)
    interrupt_phase(project, home)
    project.write("b/go", "")
    project.agents = dict(reversed(project.agents.items()))
    project.phase({"run": {"command": WAITS["run"], "once": True}}, max_failures=1)

    assert apply(project, "go", status=1).touched == []


@pytest.mark.rare_host
def test_nothing_builds_on_an_undo_that_left_no_result(project, home):
    phases(project, go=[{"run": {"command": "true", "undo": WAITS["run"]}}])
    run = apply(project, "go").json["run"]
    interrupt(project, home / "began", "rollback", "--apply")

    (command,) = apply(project, "go", status=1).json["next"]

    assert command == f"fleetdeploy rollback {run} --apply --decide done"
    follow(project, command)
    apply(project, "go")


def test_a_run_that_stopped_between_commands_is_replaced_and_resume_agrees_with_status(project, home):
    phases(project, go=[NOTE, {"run": {"command": "true", "unless": WAITS["run"]}}], other=[NOTE])
    run = interrupt_phase(project, home)

    assert f"unfinished run {run}" in apply(project, "other").json["notes"][0]["note"]

    status, resume = project.run("status", status=1).stdout, project.run("resume", "--apply").stdout
    assert all(run in told and "given up halfway" in told for told in (status, resume))
    assert "no run is unfinished" not in resume


SIGNALS_AT = """
import pkgutil, signal, sys
from fleetdeploy.cli.main import main

owner, name = sys.argv.pop(1).rsplit(".", 1)
owner = pkgutil.resolve_name(f"fleetdeploy.{owner}")
real = getattr(owner, name)

def signalled(*arguments, **options):
    setattr(owner, name, real)
    signal.raise_signal(signal.SIGINT)
    return real(*arguments, **options)

setattr(owner, name, signalled)
main()
"""


def signalled_at(project, place, *command):
    pipe, arguments = subprocess.PIPE, [sys.executable, "-c", SIGNALS_AT, place, *command]
    options = {"cwd": project.folder, "env": project.environment, "stdout": pipe, "stderr": pipe}
    return project.finish(subprocess.Popen(arguments, text=True, **options), 130).json


@pytest.mark.parametrize(
    "place",
    [
        "deploy.agent_run:AgentRun.close",
        "deploy.history:Recording.finish",
        "drift.watching.update_baselines",
        "deploy.session:Session._release",
        "snapshot.workspace:Workspace.fetch_patches",
        "cli.output:Output.finish",
    ],
)
def test_a_signal_after_the_work_costs_no_report_no_record_and_no_unlocking(project, home, place):
    phases(project, go=NOTE)

    report = signalled_at(project, place, "phase", "go", "--apply", "--no-lint", "--format", "json")

    assert [each["key"] for each in report["changes"]] == ["note"]
    assert [each["outcome"] for each in project.report("log").json["runs"]] == ["clean"]
    apply(project, "go")


def test_a_signal_while_a_phase_is_recorded_starts_no_other(project, home):
    phases(project, one=NOTE, two={"run": "touch two"})
    command = ("phase", "--all", "--apply", "--no-lint", "--format", "json")

    report = signalled_at(project, "deploy.history:Recording.finish", *command)

    assert report["runs"][0]["not_started"] == ["two"]
    assert not (home / "two").exists()


def test_a_signal_while_a_rollback_is_recorded_keeps_its_report(project, home):
    phases(project, go=NOTE)
    apply(project, "go")
    command = ("rollback", "--apply", "--format", "json")

    assert signalled_at(project, "deploy.rollback:Rollback.finish", *command)["agents"][0]["name"] == "a"
    assert not (home / "note").exists()
