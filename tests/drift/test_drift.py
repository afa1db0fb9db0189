import fcntl
import gzip
import json
import re
import shutil
import subprocess

import pytest

from tests.hosts.host import wait_until
from tests.project import COMMAND
from tests.recovery.support import WAITS, clone, kill_at, under_way
from tests.test_docs import ROOT, blocks

WATCH = "watch: {files: [bin, w], agent_owned: [w/], configs: [bin/app.json]}"


def write(dest, content="new\n", **options):
    return {"copy": {"dest": dest, "content": content, **options}}


def drifted(project, *arguments):
    """What is flagged, with no word on whether it is new."""
    process = project.report("drift", *arguments, status=1)
    return [(key, status) for key, status in process.changes("key", "status")]


@pytest.fixture
def home(project):
    home = project.local("a")
    project.write("a/bin/sync", "1\n")
    project.write("a/crontab", "MAILTO=x@mail.example\n0 7 * * * digest\n")
    project.inventory(WATCH)
    project.run("baseline")
    return home


@pytest.mark.first_case
def test_a_stray_edit_is_new_then_open_then_accepted_or_resolved(project, any_host):
    any_host.run("mkdir bin; echo 1 >bin/sync; echo '0 7 * * * digest' | crontab -")
    project.inventory(WATCH)
    assert "no baseline" in project.run("drift", status=3).stdout
    project.run("baseline")
    assert (project.run("drift", "--quiet").stdout, any_host.path(".fleetdeploy").exists()) == ("", False)
    any_host.run("echo 2 >bin/sync; crontab -r")

    assert project.report("drift", status=1).changes("key", "novelty") == [
        ("bin/sync", "new"),
        ("digest", "new"),
    ]
    told = project.run("drift", "--quiet", status=1).stdout
    assert told.startswith("drift: FOUND on a; 2 still open")
    any_host.run("echo 3 >bin/sync")
    assert project.report("drift", status=1).changes("key", "novelty") == [
        ("bin/sync", "new"),
        ("digest", "open"),
    ]

    project.run("accept", "bin/sync", "--reason", "a hotfix")
    any_host.run("echo '0 7 * * * digest' | crontab -")
    assert [each["key"] for each in project.report("drift").json["resolved"]] == ["digest"]
    assert project.report("drift").json["resolved"] == []
    assert re.search(r"accept a hotfix", project.run("log").stdout)


def test_an_agent_that_leaves_the_inventory_is_unknown_until_it_is_back_or_accepted(project, home):
    project.local("b")
    project.inventory(WATCH)
    project.run("baseline")
    both, project.agents = project.agents, {"b": project.agents["b"]}
    project.inventory(WATCH)

    told = project.run("drift", "--quiet", status=3).stdout
    assert told.startswith("drift: UNKNOWN on a; clean on 1 other; 1 new")
    assert "`fleetdeploy accept a --reason WHY`" in told
    assert [each["novelty"] for each in project.report("drift", status=3).json["unknown"]] == ["open"]
    project.run("drift", "--limit", "b")
    project.run("accept", "*", "--reason", "r", status=2)

    only_b, project.agents = project.agents, both
    project.inventory(WATCH)
    assert [each["agent"] for each in project.report("drift").json["resolved"]] == ["a"]

    project.agents = only_b
    project.inventory(WATCH)
    assert "a no longer watched; sold" in project.run("accept", "a", "--reason", "sold").stdout
    assert project.run("drift", "--quiet").stdout == ""


def test_two_inventories_may_share_a_state_folder(project, home):
    (project.folder / "inventory.yaml").rename(project.folder / "first.yaml")
    project.run("drift", "-i", "first.yaml")
    project.agents.clear()
    project.local("b")
    project.inventory(WATCH)
    project.run("baseline")

    for inventory in ("inventory.yaml", "first.yaml"):
        assert project.run("drift", "--quiet", "-i", inventory).stdout == ""
    project.run("accept", "a", "--reason", "not ours to drop", status=2)


def test_accept_takes_only_what_the_last_drift_showed(project, home):
    project.write("a/bin/sync", "2\n")
    assert "showed no change" in project.run("accept", "*", "--reason", "r", status=2).stderr
    project.run("drift", status=1)
    project.write("a/bin/sync", "3\n")
    project.write("a/bin/unseen", "")

    assert project.report("accept", "*", "--reason", "r").changes("key") == [("bin/sync",)]

    assert drifted(project) == [("bin/sync", "unexpected"), ("bin/unseen", "unexpected")]


def test_accept_takes_a_pattern_a_kind_or_an_agent_and_what_follows_from_a_file(project, home):
    project.local("b")
    project.inventory(WATCH)
    project.run("baseline", "--limit", "b")
    project.write("a/crontab", "MAILTO=y@mail.example\n0 8 * * * digest\n@daily more\n@daily more\n")
    for name in "ab":
        project.write(f"{name}/bin/deep/er/file", "")
        project.write(f"{name}/bin/app.json", '{"port": 1}')
    project.run("drift", status=1)

    project.run("accept", "*", "--kind", "cron", "--reason", "r")
    project.run("accept", "app.json", "bin/deep/**", "--limit", "a", "--reason", "r")
    assert {agent for (agent,) in project.report("drift", status=1).changes("agent")} == {"b"}
    project.run(*re.search(r"fleetdeploy (accept .*)", project.run("drift", status=1).stdout)[1].split())
    project.run("drift")


def test_a_phase_updates_the_baseline_by_its_own_changes_and_a_rollback_takes_that_back(project, home):
    project.write("a/bin/stray", "")
    project.write("a/bin/sync", "1\n", 0o777)
    project.phase(
        write("bin/sync"),
        write("lib/new"),
        {"cron": {"name": "job", "schedule": "@daily", "command": "job"}},
        {"run": "sed -i s/x@/y@/ crontab"},
        expect={"kind": "cron", "match": "MAILTO"},
        top=WATCH,
    )
    project.apply()
    (home / ".fleetdeploy").rename(home / "records")  # so that it is not `drift` that updates the baseline

    run = project.report("drift", status=1)
    assert [(each["key"], each.get("fields")) for each in run.json["changes"]] == [
        ("bin/stray", None),
        ("bin/sync", ["mode"]),
    ]
    (home / "records").rename(home / ".fleetdeploy")
    project.run("rollback", "--apply")
    assert project.report("drift", status=1).json["changes"][1]["fields"] == ["mode"]
    assert drifted(project) == [("bin/stray", "unexpected"), ("bin/sync", "unexpected")]


def test_no_run_launders_a_stray_edit(project, home):
    project.write("a/bin/sync", "stray\n")
    project.phase({"run": "echo more >>bin/sync"}, expect={"kind": "file", "match": "bin/sync"}, top=WATCH)
    project.apply()
    assert drifted(project) == [("bin/sync", "unexpected")]

    project.phase(write("bin/sync"), top=WATCH)
    project.apply()
    project.run("drift")
    project.run("rollback", "--apply")
    assert drifted(project) == [("bin/sync", "unexpected")]


def test_a_failed_run_moves_nothing_until_it_is_repeated_with_success(project, home):
    project.phase(write("bin/new"), {"run": "test -e mended"}, top=WATCH)
    project.apply(status=1)
    assert drifted(project) == [("bin/new", "unexpected")]
    project.write("a/mended", "")
    project.apply()
    project.run("drift")


def test_rolling_back_a_run_from_before_the_baseline_is_no_drift(project, home):
    project.phase(
        write("bin/sync"),
        write("bin/new"),
        {"cron": {"name": "j", "schedule": "@daily", "command": "j"}},
        top=WATCH,
    )
    project.apply()
    project.run("baseline")
    project.run("rollback", "--apply")
    project.run("drift")


@pytest.mark.parametrize("shares_key", [True, False])
def test_a_teammates_run_is_unknown_while_it_lasts_and_then_updates_the_baseline(project, host, shares_key):
    project.environment["FLEETDEPLOY_DIGEST_KEY"] = "the-key-of-the-whole-team"
    host.run("mkdir bin; echo 1 >bin/sync")
    project.phase(
        write("bin/sync"),
        write("bin/app.json", '{"token": "t0ps3cret"}'),
        {"cron": {"name": "job", "schedule": "@daily", "command": "job"}},
        {"run": "echo made >bin/made"},
        WAITS,
        expect={"kind": "file", "match": "bin/made"},
        top=WATCH,
    )
    project.run("baseline")
    teammate = clone(project)
    teammate.environment |= {"FLEETDEPLOY_DIGEST_KEY": "the-key-of-the-whole-team"} if shares_key else {}
    with under_way(teammate, host.path("began")) as process:
        assert "in the middle of `phase go`" in project.run("drift", status=3).stdout
        project.run("baseline", status=3)
        host.run("touch go")
        teammate.finish(process, 0)

    assert "baseline updated for run" in project.run("drift").stdout
    assert not re.search("the-key|t0ps3cret", project.stored_text())
    assert not (project.folder / ".fleetdeploy/digest.key").exists()
    host.run("echo 1 >bin/sync")
    assert drifted(project) == [("bin/sync", "unexpected")]


def test_what_was_not_watched_at_the_baseline_is_never_left_out(project, home):
    project.write("a/etc/conf", "")
    project.write("a/jobs", "@daily other\n")
    project.inventory("watch: {files: [etc], cron: [user, {file: jobs}]}")

    run = project.report("drift", status=1)

    assert run.changes("key") == [("etc",), ("etc/conf",), ("other",)]
    assert {each["reason"] for each in run.json["changes"]} == {
        "it was not watched when the baseline was set"
    }
    assert "takes in 3 changes" in project.run("baseline").stdout
    project.run("drift")


def test_skills_head_the_review_list_and_log_tells_a_paths_story(project, home):
    project.write("a/w/memory.md", "1")
    project.run("drift", status=1)
    skill = project.write("a/w/skills/deploy/SKILL.md", "1")
    project.write("a/w/memory.md", "22")
    told = project.run("drift", status=1).stdout
    assert told.index("w/skills") < told.index("w/memory.md")
    skill.write_text("22")
    run = project.report("drift", status=1)
    assert [key for key, novelty in run.changes("key", "novelty") if novelty == "new"] == [
        "w/skills/deploy/SKILL.md"
    ]
    assert {status for (status,) in run.changes("status")} == {"review"}
    skill.unlink()
    project.run("snapshot")

    story = project.report("log", "--path", "SKILL.md").json["history"]

    assert [(each["change"], (each["after"] or {}).get("size")) for each in story] == [
        ("added", 1),
        ("changed", 2),
        ("removed", None),
    ]
    assert re.search(r"a +present +bin/sync", project.run("log", "--path", "bin/*").stdout)


def test_checks_tolerated_changes_the_stamp_and_no_overlap(project, lab, home):
    project.inventory(f"""
    {WATCH}
    tolerate: {{kind: file, match: bin/cert}}
    checks: [{{name: up, file: ok}}, {{name: deploy-only, run: "false", during: phase}}]
    phases: [{{name: go, steps: [run: "true"], checks: [{{name: own, run: "false"}}]}}]
    """)
    project.write("a/bin/cert", "")
    stamp = project.folder / ".fleetdeploy/drift.stamp"

    run = project.report("drift", status=1)

    assert (run.changes(), [(each["name"], each["novelty"]) for each in run.json["checks"]]) == (
        [],
        [("up", "new")],
    )
    assert stamp.read_text().endswith(" failed\n")
    stamp.unlink()
    with (project.folder / ".fleetdeploy/running/drift").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        project.run("drift", status=4)
        project.run("accept", "*", "--reason", "r", status=4)
    assert "FOUND" in project.run("drift", "--stamp", "no/such/folder", status=1).stdout
    home.rename(home.with_name("away"))
    assert project.report("drift", status=3).json["resolved"] == []
    assert not stamp.exists()
    home.with_name("away").rename(home)
    assert project.report("drift", status=1).json["checks"][0]["novelty"] == "open"


def test_a_run_of_ours_that_takes_a_teammates_into_the_baseline_says_so(project, host):
    host.run("mkdir -p bin; echo old >bin/report")
    project.phase({"remove": "bin/report"}, top=WATCH)
    project.run("baseline")
    clone(project).apply("--no-lint")

    told = project.run("exec", "--", "true").stdout

    assert re.search("baseline updated for run .* of phase go, by .*: bin/report", told)
    assert "baseline updated" not in project.run("drift").stdout


LOCK = '{"lockfileVersion": 3, "packages": {"node_modules/left": {"version": "1.0.0"}}}'


def another_inventory(project):
    """For the same agent, and with a state folder of its own."""
    home = project.local("a")
    project.write("a/ours/f", "ours")
    project.write("a/theirs/f", "theirs")
    project.phase(
        {"copy": {"dest": "theirs/new", "content": "new"}}, top="watch: {keep: true, files: theirs}"
    )
    (project.folder / "inventory.yaml").rename(project.folder / "other.yaml")
    project.inventory("watch: {keep: true, files: ours}")
    other = "-i", "other.yaml", "--state-dir", "other-state"
    project.run("baseline", *other)
    project.run("baseline")
    return home, other


def test_what_another_inventory_restores_stays_out_of_the_baseline(project):
    home, other = another_inventory(project)
    (home / "theirs/f").unlink()
    project.run("restore", "theirs/f", "--apply", *other)

    assert "theirs" not in project.run("drift").stdout


def test_what_is_not_watched_is_not_restored_and_can_be_dropped(project):
    home, other = another_inventory(project)
    project.run("phase", "go", "--apply", "--no-lint", *other)
    assert "to `accept`" in project.run("drift").stdout
    project.write("a/theirs/new", "edited")
    project.write("a/ours/f", "edited")

    project.run("restore", "*", "--apply")
    project.run("accept", "theirs", "--reason", "not ours")

    assert [(home / name).read_text() for name in ("ours/f", "theirs/new")] == ["ours", "edited"]
    assert "theirs" not in project.run("drift").stdout


def test_an_ignored_folder_is_dropped_with_the_packages_read_from_it(project):
    project.local("a")
    project.write("a/app/old/package-lock.json", LOCK)
    project.inventory("watch: {files: app}")
    project.run("baseline")
    project.inventory("watch: {files: app, ignore: old}")
    assert "not watched" in project.run("drift").stdout

    project.run("accept", "app/old", "--reason", "retired")

    assert "not watched" not in project.run("drift").stdout


def test_another_digest_key_or_a_damaged_baseline_is_unknown_until_a_new_one_is_set(project, home):
    project.environment["FLEETDEPLOY_DIGEST_KEY"] = "another-key-altogether"
    assert "another digest key" in project.run("drift", status=3).stdout
    project.run("baseline")
    path = project.folder / ".fleetdeploy/baseline/a.json"
    agent = project.folder / f".fleetdeploy/objects/{json.loads(path.read_text())['state']['object']}.json.gz"
    for section in json.loads(gzip.decompress(agent.read_bytes()))["sections"]:
        agent.with_name(f"{section['object']}.json.gz").write_text("")
    assert project.report("drift", status=3).changes() == []
    agent.write_text("")
    assert "missing or damaged" in project.run("drift", status=3).stdout
    path.write_text("{")
    assert "damaged" in project.run("drift", status=3).stdout
    project.run("baseline")
    project.run("drift")


def test_retention_keeps_what_a_baseline_a_name_or_an_unfinished_run_needs(project, home):
    project.phase(WAITS, top=f"{WATCH}\nretention: {{keep: 2, days: 0}}")
    project.write("a/bin/sync", "named")
    project.run("snapshot", "--name", "kept")
    with under_way(project, home / "began"):
        pass
    project.write("a/go", "")
    for number in range(4):
        project.write("a/bin/sync", f"version {number}")
        project.run("snapshot")
    state = project.folder / ".fleetdeploy"

    assert len(list(state.glob("snapshots/*"))) == 4
    assert len(list(state.glob("snapshots/*-before.json"))) == 1
    assert project.stored_text().count('"bin/sync":') == 4  # the baseline's, the named one's and the last two
    project.run("resume", "--abandon", "--apply")
    project.write("a/bin/sync", "1\n")
    project.run("drift")
    project.run("show", "kept")


def test_the_state_folder_lives_in_git_as_the_docs_say(project):
    home, recipe = project.local("a"), blocks(ROOT / "docs/reference/drift.md", "sh")[-1]
    project.inventory(WATCH)
    project.environment |= {
        "FLEETDEPLOY_DIGEST_KEY": "the-key-of-the-whole-team",
        "STATE_REPOSITORY": str(project.folder / "state.git"),
        "PATH": f"{COMMAND.parent}:{project.environment['PATH']}",
    } | {
        f"GIT_{who}_{what}": "ci@mail.example"
        for who in ("AUTHOR", "COMMITTER")
        for what in ("NAME", "EMAIL")
    }
    subprocess.run(["git", "init", "--quiet", "--bare", "state.git"], cwd=project.folder, check=True)

    def runner(script):
        shutil.rmtree(project.folder / "state", ignore_errors=True)
        return subprocess.run(
            ["sh", "-c", script], cwd=project.folder, env=project.environment, capture_output=True, text=True
        )

    assert runner(recipe.replace("fleetdeploy drift", "fleetdeploy baseline")).returncode == 0
    (home / "bin").mkdir()
    assert [runner(recipe).stdout.splitlines()[0] for _ in range(2)] == [
        "drift: FOUND on a; 1 new",
        "drift: FOUND on a; 1 still open",
    ]


def test_a_source_that_is_no_longer_watched_is_told_and_its_change_shows_later(project, home):
    project.write("a/jobs", "0 1 * * * tidy\n")
    project.inventory("watch: {cron: [user, {file: jobs}]}")
    project.run("baseline")
    project.write("a/jobs", "")
    project.inventory()

    assert "fleetdeploy accept jobs --reason WHY" in project.run("drift", "--quiet", status=3).stdout
    project.inventory("watch: {cron: [user, {file: jobs}]}")
    assert drifted(project) == [("tidy", "unexpected")]

    project.inventory()
    project.run("drift", status=3)
    project.run("accept", "*", "--reason", "a glob drops nothing", status=2)
    project.run("accept", "jobs", "--reason", "retired")
    project.run("drift")


def test_a_folder_that_is_no_longer_watched_is_unknown_but_one_that_is_ignored_is_not(project, home):
    project.inventory("watch: {files: [bin], ignore: [sync]}")
    project.run("drift")

    project.phase(write("bin/new"))
    project.apply("--no-lint")
    assert "fleetdeploy accept bin --reason WHY" in project.run("drift", status=3).stdout
    project.run("accept", "bin", "--reason", "retired")
    project.run("drift")


def test_a_folder_that_only_a_step_named_may_be_left_behind(project, home):
    project.write("templates/app/main", "")
    for release in "12":
        project.phase({"copy": {"src": "app", "dest": f"release-{release}"}}, top=WATCH)
        project.apply("--no-lint")
        project.run("drift")


def test_what_the_failed_runs_of_a_mended_phase_declared_updates_the_baseline_and_nothing_else(project, home):
    first = [
        write("bin/kb/map", if_absent=True),
        {"cron": {"name": "job", "schedule": "@daily", "command": "job"}},
        write("bin/dropped"),
        {"run": "echo more >>bin/sync; touch bin/stray"},
    ]
    options = {"top": WATCH, "expect": {"kind": "file", "match": "bin/sync"}}
    project.phase(*first, {"run": "false"}, **options)
    failed = project.apply("--no-lint", status=1).json["run"]
    (home / "bin/dropped").unlink()
    project.phase(write("bin/second"), WAITS, **options)
    kill_at(project, home / "began")
    project.write("a/go", "")
    wait_until(lambda: len(list(home.glob(".fleetdeploy/**/status"))) == 3)
    project.run("resume", "--abandon", "--apply")
    project.phase(first[0], first[-1], **options)
    project.apply("--no-lint", "--allow-leftovers")

    assert drifted(project) == [("bin/stray", "unexpected")]

    project.run("rollback", failed, "--apply", "--overwrite", "bin/sync", status=1)
    assert not (home / "bin/kb").exists()
    assert "bin/kb/map" not in dict(drifted(project))


def test_a_baseline_under_another_digest_key_still_lists_what_it_takes_in(project, home):
    project.write("a/crontab", "MAILTO=x@mail.example\n")
    project.environment["FLEETDEPLOY_DIGEST_KEY"] = "another-key-altogether"

    printed = project.run("baseline").stdout

    assert re.search("cron +removed +digest", printed)
    assert "edits of files could not be told" in printed
    assert "bin/sync" not in printed
