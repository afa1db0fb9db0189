import re

from tests.recovery.support import clone, states

PHASES = """
watch: {files: [stray]}
phases:
  - {name: one, steps: [{run: echo >>ran}, {copy: {dest: conf, content: "{{ release | default(1) }}"}}]}
  - {name: two, steps: [{run: test ! -e broken}, {cron: {name: job, schedule: "@daily", command: job}}]}
  - {name: three, agents: b, steps: [{copy: {dest: conf, content: three}}]}
"""


def test_all_goes_on_from_the_first_unfinished_phase_and_ends_with_the_whole_diff(project):
    project.local("a", "b")
    project.inventory(PHASES)
    project.write("b/broken", "")
    project.run("phase", "--all", "--apply", status=1)
    assert list(states(project, status=1).values()) == ["done", "done", "done", "failed", "untouched"]
    (project.folder / "b/broken").rename(project.folder / "b/stray")

    project.environment["FLEETDEPLOY_DIGEST_KEY"] = "as a deputy would have another"

    run = project.report("phase", "--all", "--apply")

    assert [(each["phase"], each["name"]) for each in run.json["agents"]] == [("two", "b"), ("three", "b")]
    assert (project.folder / "b/ran").read_text() == "\n"
    assert sorted(
        (each["agent"], each["key"], each["status"]) for each in run.json["rollout"]["changes"]
    ) == [
        ("a", "conf", "expected"),
        ("a", "job", "expected"),
        ("b", "conf", "expected"),
        ("b", "job", "expected"),
        ("b", "stray", "unexpected"),
    ]
    assert "every phase is done" in project.run("phase", "--all", "--apply").stdout
    planned = project.report("phase", "--all", "--var", "release=2").json["runs"]
    assert [each["subject"] for each in planned] == ["one", "three"]


def test_status_tells_a_changed_plan_and_a_changed_agent_from_done(project, lab):
    host = project.ssh(lab, lab.host("a"), lab.busybox_host("b"))
    project.inventory(PHASES)
    project.run("phase", "--all", "--apply", "--var", "release=7")
    deputy = clone(project)
    assert set(states(deputy).values()) == {"done"}
    host.run("crontab -r")
    lapsed = project.run("phase", "--all", "--apply", "--var", "release=7", status=1).stdout
    assert re.search(r"a .* phase two was applied, but these are no longer as it left them: job", lapsed)
    deputy.inventory(PHASES.replace("content: three", "content: four"))

    told = deputy.run("status").stdout

    assert told.startswith("status: 1 of 3 phases done; changed since applied: two and three")
    assert re.search(r"two +changed +a .* no longer as it left them: job", told)
    assert re.search(r"three +changed +b .* its steps or templates have changed", told)
    assert not (deputy.folder / ".fleetdeploy").exists()
    host.stop()
    assert states(deputy, status=3)["one", "a"] == "unknown"


def test_log_names_only_the_agents_that_a_run_touched(project):
    project.local("alpha", "beta")
    project.phase({"run": "false"})
    project.apply(status=1)
    project.write("alpha/conf", "old")
    project.phase({"copy": {"dest": "conf", "content": "new"}})
    project.apply("--allow-leftovers")
    project.write("beta/conf", "edited")
    project.apply(status=1)

    refused, _, failed = project.run("log").stdout.splitlines()

    assert "no agent was touched" in refused
    assert ("alpha" in failed, "beta" in failed) == (True, False)


def test_log_lists_runs_and_shows_one_again_also_to_a_deputy(project, host):
    project.phase({"run": "touch stray"}, top="watch: {files: [stray]}")
    first = project.run("phase", "go", "--apply", status=1).stdout
    project.apply("--allow-leftovers")
    newest, oldest = project.report("log").json["runs"]
    deputy = clone(project)

    assert [(each["subject"], each["outcome"]) for each in (newest, oldest)] == [
        ("go", "clean"),
        ("go", "failed"),
    ]
    assert project.run("log", oldest["run"]).stdout == first
    assert deputy.report("log", "--from-agents").json["runs"] == [newest, oldest]
    assert deputy.report("log", oldest["run"]).changes() == [("file", "added", "stray", "unexpected")]
    assert "know no run" in deputy.run("log", "../../x", status=2).stderr


def test_the_rollback_of_a_command_advises_no_key_that_only_a_phase_has(project):
    project.local("a")
    project.write("a/app/conf", "old")
    project.inventory("watch: {files: app}")
    project.run("exec", "--", "echo new > app/conf")

    told = project.run("rollback", "--apply").stdout

    assert "did outside `watch` stays" in told
    assert "`undo`" not in told
