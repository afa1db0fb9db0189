import re
import signal

import pytest

from tests.hosts.host import wait_until
from tests.recovery.support import WAITS, clone, kill_at, refused, states, under_way

AFTER = {"run": "echo >>after"}


@pytest.mark.first_case
def test_a_deputy_finishes_from_a_fresh_clone_against_the_original_snapshot(project, lab, any_host):
    project.ssh(lab, lab.host("b"))
    any_host.run("echo TOKEN=first-secret >.env; echo '0 7 * * * digest' | crontab -")
    project.phase(
        {"run": "echo >>first; [ {{ agent.name }} = a ] || touch go"},
        {"run": "[ {{ agent.name }} = b ] || echo TOKEN=other-secret >.env"},
        WAITS,
        {"copy": {"dest": "conf", "content": "{{ release }}"}},
        top="watch: {files: [.env]}\nvars: {release: '1'}",
    )
    kill_at(project, any_host.path("began"), "go", "--var", "release=2")
    deputy = clone(project)

    told = deputy.run("status", status=3).stdout
    assert re.search(r"go +in flight +a .* in step 3", told)
    assert "resume --apply --take-over" in told
    assert re.search(r"locked by \S+@\S+ for `phase go`, \d+ seconds? ago", deputy.apply(status=4).stderr)
    assert "--take-over" in deputy.run("resume", "--apply", status=4).stderr
    assert re.search(r"(?s)step 1 .* already done.*step 3 .* is not run again", deputy.run("resume").stdout)
    any_host.run("touch go")
    run = deputy.report("resume", "--apply", "--take-over", status=1)

    assert run.changes("key", "status") == [(".env", "unexpected"), ("conf", "expected")]
    assert (run.touched, any_host.run("cat first began conf")) == (["a"], "\n\n2")
    assert "-secret" not in run.stdout + deputy.stored_text()
    assert states(deputy, status=1) == {("go", "a"): "failed", ("go", "b"): "untouched"}
    assert re.search(r"(?s)unfinished .* --from-agents tells", project.run("log").stdout)
    clone(project, "third").run("rollback", "--apply")
    assert "other-secret" not in any_host.run("cat .env")


def test_the_first_controller_can_no_longer_write_when_it_wakes(project, host):
    project.phase(WAITS, AFTER, {"run": {"command": "echo >>local", "local": True}})
    with under_way(project, host.path("began")) as first:
        assert "still running" in project.run("resume", "--apply", status=4).stderr
        first.send_signal(signal.SIGSTOP)
        host.run("touch go")
        clone(project).run("resume", "--apply", "--take-over")
        first.send_signal(signal.SIGCONT)

        assert "another controller has taken the lock" in project.finish(first, 3).stdout

    assert (host.run("cat began after"), (project.folder / "local").exists()) == ("\n\n", False)
    assert states(project) == {("go", "a"): "done"}


@pytest.mark.parametrize("second_limit", ["all", "b,c"])
@pytest.mark.first_case
def test_of_two_racing_controllers_exactly_one_wins(project, lab, second_limit):
    host = lab.host("box")
    project.settings["ssh_config"] = str(lab.ssh_config)
    host.run("mkdir a b c")
    project.agents = {name: {"host": "box", "home": f"{host.home}/{name}"} for name in "abc"}
    project.phase({"run": "echo >>began; until [ -e ../go ]; do sleep 0.05; done"}, batches="100%")
    racers = [
        each.fork("phase", "go", "--apply", "--no-lint", "--limit", limit)
        for each, limit in ((project, "all"), (clone(project), second_limit))
    ]

    wait_until(lambda: any(racer.poll() is not None for racer in racers))
    loser, winner = sorted(racers, key=lambda racer: racer.returncode is None)
    host.run("touch go")

    assert "locked by" in project.finish(loser, 4).stderr
    project.finish(winner, 0)
    assert host.run("cat b/began c/began; find . -name lock") == "\n\n"


@pytest.mark.parametrize(
    ("number", "status", "decision", "began"),
    [(signal.SIGINT, 130, "done", 1), (signal.SIGTERM, 143, "a=again", 2)],
)
@pytest.mark.first_case
def test_an_interrupt_releases_the_lock_and_leaves_a_decision(project, host, number, status, decision, began):
    project.phase(WAITS, AFTER)
    with under_way(project, host.path("began")) as process:
        process.send_signal(number)
        project.finish(process, status)
    assert host.run("touch go; find . -name lock") == ""

    assert "--decide done" in project.run("resume", "--apply", status=3).stdout
    assert not host.path("after").exists()
    project.run("resume", "--apply", "--decide", decision)

    assert (host.run("cat began").count("\n"), host.run("cat after")) == (began, "\n")


def test_a_command_that_a_reboot_took_needs_a_decision(project, host):
    project.phase(WAITS, AFTER)
    kill_at(project, host.path("began"))
    host.run("cd .fleetdeploy/agents/a/runs/*/commands/*; kill -KILL $(cat supervisor ids)")

    run = project.report("resume", "--apply", status=3)

    assert (run.json["agents"][0]["needs_decision"], run.steps()) == (True, [("unknown",), ("not run",)])
    project.apply(status=4)


def test_a_local_command_is_never_repeated_unasked_and_takes_no_variable_from_an_agent(project, host):
    project.phase({"run": {"command": WAITS["run"] + " # {{ note }}", "local": True}}, AFTER)
    kill_at(project, project.folder / "began", "go", "--var", "note=x")
    project.write("go", "")

    assert "--var note=x" in clone(project).run("resume", "--apply", "--take-over", status=2).stderr
    project.run("resume", "--apply", status=3)
    project.run("resume", "--apply", "--decide", "done")

    assert ((project.folder / "began").read_text(), host.run("cat after")) == ("\n", "\n")


def test_a_changed_plan_is_refused_and_the_run_can_be_given_up(project):
    home = project.local("a")
    project.phase(WAITS, {"template": {"src": "conf", "dest": "conf"}})
    project.write("templates/conf", "{{ api_token }}")
    kill_at(project, home / "began", "go", "--var", "api_token=s3cr3t")
    project.write("a/go", "")

    assert "--var api_token=..." in project.run("resume", "--apply", status=2).stderr
    assert (
        "plan has changed for a"
        in project.run("resume", "--apply", "--var", "api_token=other", status=2).stderr
    )
    project.write("templates/conf", "{{ api_token }}!")
    project.run("resume", "--apply", "--var", "api_token=s3cr3t", status=2)
    project.run("resume", "--abandon", "--apply")

    assert (states(project, status=1), (home / "conf").exists()) == ({("go", "a"): "failed"}, False)
    project.apply("--var", "api_token=s3cr3t")


def test_a_local_agent_is_refused_on_another_machine(project):
    home = project.local("a")
    project.phase(WAITS)
    kill_at(project, home / "began")
    project.write("a/go", "")
    ledger = home / ".fleetdeploy/agents/a/ledger.jsonl"
    ledger.write_text(re.sub(r'"machine":"\w+"', '"machine":"another"', ledger.read_text()))

    for command in ("resume", "rollback"):
        assert "this is another" in project.run(command, "--apply", "--take-over", status=2).stderr


def test_a_once_step_and_after_success_are_not_repeated_and_later_batches_follow(project):
    project.local("a", "b", "c")
    project.phase(
        {"run": {"command": "echo >>../once", "once": True}},
        after_success=[AFTER, {"run": {"command": WAITS["run"], "agents": "b"}}],
        batches=1,
    )
    kill_at(project, project.folder / "b/began")
    project.write("b/go", "")

    run = project.report("resume", "--apply")

    assert run.touched == ["a", "b", "c"]
    assert [(project.folder / name).read_text() for name in ("once", "a/after", "b/after", "c/after")] == [
        "\n"
    ] * 4
    assert "no run is unfinished" in project.run("resume", "--apply").stdout


def test_records_that_cannot_be_used_make_the_agent_unknown(project, host):
    project.phase(AFTER)
    host.run("chmod 555 .")
    assert "state_dir" in project.apply(status=3).json["unknown"][0]["reason"]
    host.run("chmod 755 .")
    project.agents["a"]["state_dir"] = "/tmp/records"
    project.phase(AFTER, top="watch: {files: [/tmp]}")
    assert project.apply().changes() == []

    host.run("""printf '\\n["run x", {"id": "../.."}]\\n' >>/tmp/records/agents/a/ledger.jsonl""")
    assert "damaged" in project.apply(status=3).json["unknown"][0]["reason"]
    host.run("rm /tmp/records/agents/a/ledger.jsonl; echo 2 >/tmp/records/agents/a/format")
    assert "upgrade fleetdeploy" in project.apply(status=3).json["unknown"][0]["reason"]
    assert host.run("cat after") == "\n"


def test_resume_refuses_to_overwrite_an_edit_made_while_the_run_stood_still(project):
    home = project.local("a")
    project.write("a/conf", "0\n")
    project.phase(WAITS, {"copy": {"dest": "conf", "content": "{{ release }}\n"}})
    project.write("a/go", "")
    ended = project.apply("--var", "release=1").json["run"]
    for name in ("go", "began"):
        (home / name).unlink()
    kill_at(project, home / "began", "go", "--var", "release=2")
    project.write("a/go", "")
    project.write("a/conf", "hotfix\n")

    assert "the unfinished run is" in project.run("resume", ended, "--apply", status=2).stderr
    assert "is unfinished" in project.run("rollback", ended, "--apply", status=2).stderr
    assert "-hotfix" in project.run("resume", status=1).stdout
    assert refused(project.report("resume", "--apply", status=1)) == [("a", "edited", "--overwrite conf")]
    project.run("resume", "--apply", "--overwrite", "conf")
    assert (home / "conf").read_text() == "2\n"


def test_agents_that_are_protected_given_up_or_gone_are_never_passed_over_in_silence(project):
    home = project.local("a", "b", "c")
    project.agents["b"]["groups"] = ["production"]
    project.phase(WAITS, batches=2, top="groups: {production: {protected: true}}")
    with under_way(project, project.folder / "b/began", "go", "--limit", "a,b,c"):
        wait_until((home / "began").exists)
    for name in "abc":
        project.write(f"{name}/go", "")
    project.run("resume", "--abandon", "--apply", "--limit", "c")

    assert project.report("resume", "--apply", status=3).touched == ["a"]
    assert [each["agent"] for each in project.report("status", status=3).json["locks"]] == ["b"]
    project.run("resume", "--apply", "--limit", "b")
    assert not (project.folder / "c/began").exists()
    del project.agents["b"]
    project.phase(WAITS)
    assert project.report("rollback", "--apply", status=3).unknown == [("b", "agent")]
