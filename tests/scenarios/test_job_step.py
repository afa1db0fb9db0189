"""`job`, against stand-ins for the runtimes' commands."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.hosts.host import wait_until
from tests.runtimes import homes

TIDES = {"name": "tides", "schedule": "30 6 * * *", "prompt": '-CANARY it\'s\n$(high) "tide"'}


def with_program(home, path):
    home.write(path, f"#!{sys.executable} -IS\n" + Path(homes.__file__).with_name("stand_in.py").read_text())
    (home.folder / path).chmod(0o755)
    return home


def hermes_in(project):
    return with_program(homes.Hermes(project.local("a")), ".hermes/hermes-agent/venv/bin/hermes")


def jobs(home, runtime="hermes"):
    return json.loads((home.folder / f".{runtime}/cron/jobs.json").read_text())["jobs"]


def job(runtime="hermes", **options):
    return {"job": {"runtime": runtime, **options}}


def test_jobs_come_change_and_go_unseen_and_a_rollback_spares_others(project):
    home = hermes_in(project)
    home.write(f".hermes/cron/output/{home.jobs[1]['id']}/monday.md", "its answer")
    project.phase(
        job(**TIDES, enabled=False, model="m-7"),
        job(name="digest", schedule="@daily", prompt="CANARY anew"),
        job(name="pinned", state="absent"),
    )

    runs = [project.report("phase", "go"), project.apply("-vv"), project.report("phase", "go")]

    assert [run.steps() for run in runs] == [[("changed",)] * 3] * 2 + [[("unchanged",)] * 3]
    assert runs[1].changes("change", "key", "status") == [
        ("added", "tides", "expected"), ("changed", "digest", "expected"), ("removed", "pinned", "expected"),
    ]  # fmt: skip
    digest, tides = jobs(home)
    assert (digest["schedule"]["expr"], tides["prompt"], tides["enabled"]) == (
        "0 0 * * *",
        TIDES["prompt"],
        False,
    )
    journals = "".join(path.read_text() for path in home.folder.glob(".fleetdeploy/**/*.jsonl"))
    assert "CANARY" not in "".join([project.stored_text(), journals, *(r.stdout + r.stderr for r in runs)])

    home.write(".hermes/cron/jobs.json", {"jobs": [digest, tides, homes.hermes_job(3, "later")]})
    assert project.report("rollback", "--apply", status=1).changes("key") == [("later",)]
    assert {each["name"]: each["prompt"][-1] for each in jobs(home)} == {
        "digest": "1",
        "pinned": "2",
        "later": "3",
    }
    assert (home.folder / f".hermes/cron/output/{home.jobs[1]['id']}/monday.md").read_text() == "its answer"


def test_a_plan_tells_that_a_job_will_follow_the_default_that_an_earlier_step_sets(project):
    digest = hermes_in(project).jobs[0]
    same = job(name="digest", schedule=digest["schedule"]["expr"], prompt=digest["prompt"])

    def plan_after(**keys):
        project.phase({"config": {"path": ".hermes/config.yaml", "set": keys}}, same)
        return project.report("phase", "go").steps()

    assert plan_after(**{"voice.speed": 3}) == [("changed",), ("unchanged",)]
    assert plan_after(**{"model.default": "m-2"}) == [("changed",), ("changed",)]


def test_a_refusal_fails_the_step_and_quotes_no_prompt(project):
    home = hermes_in(project)
    home.write("refuse", "")
    project.phase(job(**TIDES))

    told = project.run("phase", "go", "--apply", status=1).stdout

    assert "did not add the job: Failed: unrecognized" in " ".join(told.split())
    assert not any(word in told for word in ("CANARY", "high"))


@pytest.mark.rare_host
def test_a_job_is_not_doubled_under_another_name(project):
    home = hermes_in(project)
    home.jobs[1]["name"] = home.jobs[1]["prompt"]
    home.save()
    project.phase(*(job(name=f"new{n}", schedule="5 7 * * *", prompt=f"CANARY do thing {n}") for n in (2, 1)))

    run = project.apply(status=1)

    assert "`digest` has the same prompt and schedule" in run.steps("detail")[1][0]
    assert [each["name"] for each in jobs(home)] == ["digest", "new2"]


def test_a_resumed_run_waits_for_the_command_that_it_left(project):
    home = hermes_in(project)
    home.write("hold", "")
    project.phase(job(**TIDES))
    controller = project.start("phase", "go", "--apply", "--no-lint")
    try:
        wait_until((home.folder / "calls").exists)
        controller.kill()
        controller.communicate()
        resuming = project.start("resume", "--apply", "--take-over")
        wait_until(lambda: "job tides" in resuming.stderr.readline() or resuming.poll() is not None)
    finally:
        home.remove("hold")

    project.finish(resuming, 0)
    assert (home.folder / "calls").read_text() == "create\n"
    assert [each["name"] for each in jobs(home)] == ["digest", "pinned", "tides"]


def test_openclaws_jobs_go_back_through_its_running_gateway(project):
    home = with_program(
        homes.OpenClaw(project.local("a"), "2026.5.28"), f"{homes.OpenClaw.CODE}/openclaw.mjs"
    )
    home.write(".openclaw/tmp/openclaw-0/gateway.a.lock", {"pid": os.getpid()})
    project.phase(
        job("openclaw", **TIDES),
        job("openclaw", name="digest", schedule="5 7 * * *", prompt="CANARY anew"),
        job("openclaw", name="sync", state="absent"),
    )

    project.apply()
    assert project.report("rollback", "--apply").changes() == []

    calls = (home.folder / "calls").read_text().split()
    assert (calls[:3], sorted(calls[3:])) == (["add", "edit", "rm"], ["cron.add", "cron.update", "rm"])


@pytest.mark.rare_host
def test_restore_goes_through_the_gateway_or_says_that_it_could_not(project):
    home = with_program(
        homes.OpenClaw(project.local("a"), "2026.5.28"), f"{homes.OpenClaw.CODE}/openclaw.mjs"
    )
    home.write(".openclaw/tmp/openclaw-0/gateway.a.lock", {"pid": os.getpid()})
    project.inventory("watch: {runtimes: openclaw, keep: true}")
    project.run("baseline")
    home.write(".openclaw/cron/jobs.json", {"version": 1, "jobs": []})

    assert "restart" not in project.run("restore", "digest", "--apply").stdout
    home.write("refuse", "")
    assert "restart it now" in " ".join(project.run("restore", "sync", "--apply").stdout.split())

    assert [each["name"] for each in jobs(home, "openclaw")] == ["digest", "sync"]
    project.run("drift")
