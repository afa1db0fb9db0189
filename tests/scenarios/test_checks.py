"""Checks around a phase, and the `check` command. tests/checks has each kind."""

HEALTHY = "checks: [{name: healthy, file: ok}]"


def checks(run):
    return [(each["agent"], each["name"], each["when"], each["passed"]) for each in run.json["checks"]]


def test_a_newly_failing_check_stops_the_rollout_and_an_old_failure_does_not(project):
    project.local("a", "b")
    project.write("a/ok", "")
    project.phase({"run": "rm -f ok"}, top=HEALTHY)

    run = project.apply(status=1)

    assert (checks(run), run.touched) == (
        [("a", "healthy", "before", True), ("a", "healthy", "after", False)],
        ["a"],
    )
    assert project.apply(status=1).touched == ["a"]
    project.apply("--allow-leftovers")
    assert "a,b  check  healthy  already failing" in project.run("phase", "go", "--apply").stdout
    project.phase({"run": "touch ok"}, top=HEALTHY)
    assert "a,b  check  healthy  passes now" in project.run("phase", "go", "--apply").stdout
    project.run("wrap", "--", "rm", "b/ok", status=1)


def test_a_required_check_must_pass_everywhere_first_and_a_phases_own_after(project):
    project.local("a", "b")
    project.write("a/ok", "")
    project.phase({"run": "true"}, top=HEALTHY, requires="healthy")
    assert project.apply(status=1).touched == []

    project.phase({"run": "true"}, checks={"name": "own", "file": "ok"})
    assert checks(project.apply(status=1)) == [("a", "own", "after", True), ("b", "own", "after", False)]

    project.phase({"run": "true"}, top=HEALTHY, requires="helthy")
    assert "did you mean `healthy`?" in project.apply(status=2).stderr


def test_optional_unknown_and_narrowed_checks(project):
    project.local("a")
    project.write("a/ok", "")
    top = """
    watch: {files: [probe.out]}
    checks:
      - {name: nice, file: ok, optional: true}
      - {name: nightly, run: "false", during: drift}
      - {name: writes, run: test -e probe.out || date >probe.out}
      - {name: typo, runs_per_day: {match: hartbeat, max: 1}}
      - {name: tool, run: ./tool}
    """
    project.phase({"run": "rm ok"}, top=top)
    run = project.apply(status=3)
    assert (
        [name for _, name, when, passed in checks(run) if when == "after" and not passed],
        run.changes(),
    ) == (["nice", "tool"], [])

    project.phase({"copy": {"dest": "tool", "content": "#!/bin/sh\n", "mode": "0755"}}, top=top)
    assert "typo  passes: no job matches `hartbeat`" in project.run("phase", "go", "--apply").stdout


def test_check_apply_recovers_once_as_a_diffed_run_and_reports_both(project, lab, host):
    project.ssh(lab, lab.busybox_host("b")).run("touch ok")
    project.inventory("""
    watch: {files: [ok, stray]}
    checks:
      - {name: healthy, file: ok, recover: {run: "echo >>tries; . ./cure"}, expect: {kind: file, match: ok}}
      - {name: for-a-person, run: test ! -e broken}
    """)
    assert "fleetdeploy check --apply" in project.run("check", status=1).stdout
    assert not host.path(".fleetdeploy").exists()

    host.write("cure", "true")
    project.run("check", "--apply", status=1)
    host.write("cure", "touch ok stray")
    assert ("file", "added", "stray", "unexpected") in project.report("check", "--apply", status=1).changes()
    host.run("rm ok")
    run = project.report("check", "--apply")

    assert [each for each in checks(run) if each[1] == "healthy"] == [
        ("a", "healthy", "now", False),
        ("b", "healthy", "now", True),
        ("a", "healthy", "after", True),
    ]
    host.run("touch broken")
    project.run("check", "--apply", status=1)
    project.run("check", "healthy")
    assert host.run("cat tries") == "\n\n\n"
