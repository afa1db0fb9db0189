"""Batches, verdicts and hooks, on local agents."""

import json
import re
import signal

import pytest

from tests.hosts.host import wait_until

NOTE = {"copy": {"content": "x", "dest": "note"}}
FIVE = ("a", "b", "c", "d", "e")


def fails_on(*names):
    return {"run": "echo broken >&2; exit 7", "agents": list(names)}


def test_batches_go_in_inventory_order_and_the_last_size_repeats(project):
    project.local(*FIVE)
    project.phase(NOTE, batches=[1, "50%"])

    assert [agent["batch"] for agent in project.apply().json["agents"]] == [1, 2, 2, 3, 3]


@pytest.mark.quick
def test_a_failed_canary_stops_whatever_max_failures_says(project):
    project.local(*FIVE)
    project.phase(fails_on("a"), NOTE, max_failures=3)

    run = project.run("phase", "go", "--apply", status=1)

    assert "FAILED: exit status 7" in run.stdout
    assert "| broken" in run.stdout
    assert not list(project.folder.glob("*/note"))


@pytest.mark.parametrize(("most", "touched"), [(0, "ab"), (1, "abcd"), (2, "abcde")])
@pytest.mark.first_case
def test_max_failures_counts_over_the_whole_run(project, most, touched):
    project.local(*FIVE)
    project.phase(NOTE, fails_on("b", "d"), batches=1, max_failures=most)

    assert project.apply(status=1).touched == list(touched)


def test_agents_still_queued_in_a_batch_are_spared(project):
    project.local(*FIVE)
    project.phase(NOTE, fails_on("b"))

    assert project.apply("--jobs", "1", status=1).touched == ["a", "b"]


def test_the_agents_of_a_batch_are_worked_at_once(project):
    project.local("a", "b", "c")
    meet = "touch ../{{ agent.name }}.here; until [ $(ls ../*.here | wc -l) = 3 ]; do sleep 0.05; done"
    project.phase({"run": {"command": meet, "timeout": 30}}, batches="100%")

    assert project.apply().steps() == [("changed",)] * 3


def test_what_happens_before_an_agents_turn_is_not_blamed_on_the_phase(project):
    project.local("a", "b")
    project.phase({"run": "touch ../b/stray", "agents": "a"}, top="watch: {files: stray}")

    assert project.apply().changes() == []


def test_protected_agents_are_reached_only_by_name(project):
    project.local("dev", groups=["web"])
    project.local("live", groups=["web", "production"])
    project.phase(NOTE, top="groups: {production: {protected: true}}")

    for limit in ([], ["--limit", "web"], ["--limit", "*"], ["--limit", "all"]):
        assert project.apply(*limit).touched == ["dev"]
    assert "protected" in project.run("phase", "go", "--apply", "--limit", "li*", status=2).stderr
    assert not (project.folder / "live/note").exists()
    for limit in ("live", "production", "web,&production"):
        assert project.apply("--limit", limit).touched == ["live"]


def test_a_template_that_fails_for_the_last_agent_touches_none(project):
    project.local("a", vars={"port": 1})
    project.local("b", "c")
    project.write("templates/conf.j2", "first\nport={{ port }}\n")
    project.phase(NOTE, {"template": {"src": "conf.j2", "dest": "conf"}})

    run = project.run("phase", "go", "--apply", status=2)

    assert re.search(r"templates/conf.j2:2: `port` is undefined.*\(for b and c\)", run.stderr)
    assert not (project.folder / "a/note").exists()


def test_lint_covers_includes_and_commands_and_skipping_it_is_recorded(project):
    project.local("a", "b")
    project.write("templates/main.j2", "{% include 'part.j2' %}")
    project.write("templates/part.j2", "cd /home/alice/work\n")
    project.phase(
        {"template": {"src": "main.j2", "dest": "main"}},
        {"run": "echo /config/.ssh/id_ed25519"},
        {"run": "echo /home/only-mine/x", "agents": "a"},
    )

    refused = project.apply(status=1)
    linted = project.report("lint", status=1)
    project.apply("--no-lint", "--var", "release=1.4", "--var", "api_token=hunter2222")

    assert [finding["path"] for finding in refused.json["findings"]] == [
        "inventory.yaml",
        "templates/part.j2",
    ]
    assert (refused.touched, linted.json["findings"]) == ([], refused.json["findings"])
    journal = [
        json.loads(line) for line in (project.folder / ".fleetdeploy/journal.jsonl").read_text().splitlines()
    ]
    assert [(event["event"], event["lint"]) for event in journal if "run" in event] == [
        ("run-started", "skipped"),
        ("run-ended", "skipped"),
    ]
    assert journal[0]["vars"] == {"release": "1.4", "api_token": "***"}


def test_once_and_local(project):
    project.local(*FIVE)
    project.phase(
        {"run": {"command": "sleep 0.2; echo ran >> ../migrations", "once": True}},
        {"run": {"command": "test -e migrations && echo {{ agent.name }} >> drained", "local": True}},
        batches=3,
    )

    project.apply()

    assert (project.folder / "migrations").read_text() == "ran\n"
    assert sorted((project.folder / "drained").read_text().split()) == list(FIVE)


def test_a_failed_once_step_fails_all_who_waited_for_it(project):
    project.local("a", "b")
    project.phase({"run": {"command": "false", "once": True}}, NOTE, batches="100%")

    assert project.apply(status=1).steps() == [("failed",), ("not run",)] * 2


def test_after_success_runs_on_clean_agents_and_the_rest_are_named(project):
    project.local("a", "b", "c")
    enable = {"run": {"command": "echo {{ agent.name }} >> enabled", "local": True}}
    project.phase(
        NOTE,
        {"run": "touch stray", "agents": "b"},
        after_success=enable,
        batches=1,
        top="watch: {files: stray}",
    )

    run = project.run("phase", "go", "--apply", "--report", "run.json", status=1)

    assert (project.folder / "enabled").read_text() == "a\n"
    assert "did not run on b, c (not touched)" in run.stdout
    assert json.loads((project.folder / "run.json").read_text())["runs"][0]["after_success_not_run"] == [
        "b",
        "c",
    ]


def test_a_failed_after_success_stops_the_rollout(project):
    project.local("a", "b")
    project.phase(NOTE, after_success={"run": "false"})

    assert project.apply(status=1).touched == ["a"]


@pytest.mark.parametrize(
    ("fail_on", "command", "status"),
    [
        ("unexpected", "echo x >> app/f", 1),
        ("losses", "echo x >> app/f", 0),
        ("losses", "rm app/f", 1),
        ("never", "rm app/f", 0),
    ],
)
def test_fail_on_decides_what_fails_and_hides_nothing(project, fail_on, command, status):
    project.local("a")
    project.write("a/app/f", "")
    project.phase({"run": command}, fail_on=fail_on, top="watch: {files: app}")

    assert project.apply(status=status).changes("key", "status") == [("app/f", "unexpected")]


@pytest.mark.quick
def test_a_declared_change_that_did_not_land_fails(project):
    project.local("a")
    project.phase(
        NOTE,
        {"cron": {"name": "beat", "schedule": "@daily", "command": "true"}},
        {"run": "rm note crontab"},
        expect={"kind": "file", "match": "kb/**", "required": True},
    )

    assert project.apply(status=1).changes("key", "status") == [
        ("beat", "missing"),
        ("kb/**", "missing"),
        ("note", "missing"),
    ]


def test_agent_owned_and_tolerated_changes_pass_a_phase(project):
    project.local("a")
    project.write("a/w/memory/one.md", "1")
    project.write("a/w/certs/pem", "1")
    rules = """
        watch: {files: w, agent_owned: "{{ agent.home }}/w/memory/"}
        tolerate: [{kind: file, match: "w/certs/**", reason: renewed}]
    """
    project.phase({"run": "mv w/memory/one.md w/memory/two.md; echo 2 > w/certs/pem"}, top=rules)

    run = project.apply()
    diff = project.report("diff", status=1)

    reviews = [("w/memory/one.md", "review"), ("w/memory/two.md", "review")]
    assert run.changes("key", "status") == [("w/certs/pem", "expected"), *reviews]
    assert (diff.changes("key", "status"), len(diff.json["tolerated"])) == (reviews, 1)


def test_the_hint_allows_awkward_changes_on_every_agent(project):
    project.local("a", "b")
    project.write(
        "mess.sh",
        """mkdir -p 'new [1]/deep'; touch 'new [1]/deep/f' '#top' '{{ x }} "q"' '!bang ' "$(printf 'a\\nb\\377')"
        echo "@daily $HOME/bin/job --password hunter2222 '{{' [x]" > crontab""",
    )
    top = "watch: {files: '~'}"
    project.phase({"run": "sh ../mess.sh"}, top=top)
    hint = project.apply(status=1).json["runs"][0]["expect"]
    project.inventory(f"{top}\nphases:\n- name: go\n  steps: {{run: sh ../mess.sh}}\n  expect: {hint}")

    run = project.apply("--limit", "b")

    assert len(run.changes()) == 9
    assert "hunter2222" not in hint


def test_phases_run_in_order_until_one_fails(project):
    project.local("a")
    project.inventory("""
        phases:
          - {name: one, steps: {copy: {content: "1", dest: file}}}
          - {name: two, steps: [{copy: {content: "2", dest: file}}, {run: "false"}]}
          - {name: three, steps: {remove: file}}
    """)

    plan = project.report("phase", "--all")
    run = project.report("phase", "--all", "--apply", status=1)

    assert [edit["change"] for (edits,) in plan.steps("edits") for edit in edits] == [
        "added",
        "changed",
        "changed",
        "removed",
    ]
    assert run.changes("phase", "change") == [("one", "added"), ("two", "changed")]
    assert run.json["runs"][-1]["not_started"] == ["three"]


def test_a_step_that_needs_a_var_does_not_stop_other_commands(project):
    project.local("a")
    project.phase({"copy": {"content": "{{ release }}", "dest": "version"}}, {"remove": "old/{{ release }}"})
    project.apply("--var", "release=1.10")

    run = project.run("snapshot")

    assert (project.folder / "a/version").read_text() == "1.10"
    assert "1 file" in run.stdout
    assert "not covered: what a `remove` step of phase go names" in run.stdout


@pytest.mark.parametrize(
    "path", ["{{ empty }}/", "~", "..", "{{ empty }}", "app/{{ empty }}", "*.bak", "~root/x"]
)
def test_remove_refuses_what_cannot_be_meant(project, path):
    home = project.local("a")
    project.phase({"remove": path}, top="vars: {empty: ''}")

    project.run("phase", "go", status=2)

    assert home.exists()


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.first_case
def test_a_signal_stops_the_command_and_still_reports_the_diff(project, lab, signal_number, status):
    host, spared = lab.host("a"), lab.host("b")
    project.ssh(lab, host, spared)
    project.phase({"run": "touch started; sleep 701"}, NOTE, top="watch: {files: started}")
    process = project.start("phase", "go", "--apply", "--format", "json")
    wait_until(lambda: "sleep 701" in host.run("ps -A -o args"))

    process.send_signal(signal_number)

    run = project.finish(process, status)
    assert (run.touched, run.steps(), run.changes("key")) == (
        ["a"],
        [("unknown",), ("not run",)],
        [("started",)],
    )
    wait_until(lambda: "sleep" not in host.run("ps -A -o args"))
    assert project.report("diff", status=1).changes("key") == [("started",)]


def test_a_signal_ends_a_snapshot_that_waits_on_a_hung_host(project, lab):
    project.ssh(lab, lab.silent_host("mute"))
    lab.configure("mute", ConnectTimeout=600)
    project.inventory()
    process = project.start("snapshot")
    assert "connecting" in process.stderr.readline()

    process.send_signal(signal.SIGINT)

    assert project.finish(process, 130).stdout == ""
    assert not (project.folder / ".fleetdeploy/snapshots").exists()


def test_a_state_folder_that_breaks_mid_run_costs_no_report(project):
    project.local("a", "b")
    project.phase(
        {"run": "touch made; rm -r ../.fleetdeploy"}, expect={"kind": "file"}, top="watch: {files: made}"
    )

    run = project.apply(status=3)

    assert (run.touched, run.changes("key")) == (["a"], [("made",)])


def test_an_agent_with_no_step_is_never_the_canary(project):
    project.local("idle", "b", "c")
    project.phase(fails_on("b", "c"), NOTE | {"agents": "c"})

    assert "the canary doesn't try step 2" in project.run("phase", "go").stdout
    assert project.apply(status=1).touched == ["b"]


def test_remove_refuses_the_home_behind_a_link(project):
    project.local("a", home="link")
    (project.folder / "link").symlink_to("a")
    project.phase({"remove": str(project.folder / "a")})

    project.apply(status=1)

    assert (project.folder / "a").exists()


def test_a_promise_is_about_where_a_link_led_at_the_time(project):
    home = project.local("a")
    project.write("a/r/1/cache", "")
    project.write("a/r/2/cache", "")
    (home / "current").symlink_to("r/1")
    repoint = {"symlink": {"dest": "current", "target": "r/2"}}
    project.phase({"remove": "current/cache"}, repoint, {"run": "rm r/2/cache"}, top="watch: {files: r}")

    statuses = dict(project.apply(status=1).changes("key", "status"))

    assert (statuses["r/1/cache"], statuses["r/2/cache"]) == ("expected", "unexpected")


def test_a_jobs_name_may_be_another_jobs_command(project):
    project.local("a")
    project.write("a/crontab", "@weekly backup\n")
    project.phase({"cron": {"name": "backup", "schedule": "@daily", "command": "backup --all"}})

    assert project.apply().changes() == [("cron", "added", "backup", "expected")]


def test_a_broad_file_rule_excuses_no_job_lost_from_a_crontab_file(project):
    project.local("a")
    project.write("a/crontab", "@weekly backup\n")
    project.phase({"run": ": > crontab"}, expect={"kind": "file"}, top="watch: {files: '~'}")

    run = project.run("phase", "go", "--apply", status=1)

    assert "declare {kind: cron, change: removed, match: backup}" in run.stdout


def test_the_hint_for_a_folders_mode_allows_nothing_inside_it(project):
    project.local("a", "b")
    project.write("a/w/f", "")
    project.write("b/w/f", "")
    project.phase({"run": "chmod 700 w"}, top="watch: {files: w}")
    hint = project.apply(status=1).json["runs"][0]["expect"]
    project.inventory(
        f"watch: {{files: w}}\nphases: {{name: go, steps: {{run: chmod 700 w; date > w/f}}, expect: {hint}}}"
    )

    assert project.apply("--limit", "b", status=1).changes("key", "status") == [
        ("w", "expected"),
        ("w/f", "unexpected"),
    ]


def test_a_first_snapshot_that_cannot_be_stored_stops_the_run_before_any_step(project):
    homes = [project.local("a", "b"), project.folder / "b"]
    project.phase({"copy": {"dest": "conf", "content": "new"}}, batches=["100%"])
    project.run("snapshot")
    objects = project.folder / ".fleetdeploy/objects"
    objects.rename(project.folder / "objects")
    objects.touch()

    assert "cannot write" in project.run("phase", "go", "--apply", "--no-lint", status=2).stderr

    assert not any((home / "conf").exists() for home in homes)
    objects.unlink()
    assert "0 of 1 phase done\n" in project.run("status").stdout
    assert project.apply("--no-lint").touched == ["a", "b"]


@pytest.mark.parametrize("damage", ["true >crontab", "rm w/kept", "echo off >rule"])
@pytest.mark.first_case
def test_what_after_success_breaks_stops_the_rollout_also_when_it_is_run_again(project, damage):
    project.local("a", "b")
    for name in "ab":
        for path, content in (("crontab", "@daily digest\n"), ("w/kept", "1"), ("rule", "on\n")):
            project.write(f"{name}/{path}", content)
    top = "watch: {files: [w]}\nchecks: [{name: rule, file: {path: rule, contains: 'on'}}]"
    project.phase({"run": "true"}, after_success=[{"run": f"touch w/harmless; ({damage}) || true"}], top=top)

    assert [project.apply("--no-lint", status=1).touched for _ in range(2)] == [["a"], ["a"]]
