"""What scripts, monitors and AI agents read: one JSON object, `next`, `--only failing` and metrics."""

import json
import re
import shlex
import signal
from pathlib import Path

import pytest
import yaml

from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report.registry import FORMATS, Reports
from fleetdeploy.results.result import AgentResult, CheckResult
from tests.hosts.host import wait_until
from tests.report.fleets import added, agent, phase, removed

SKILL = Path(__file__).parents[2] / "examples/fleetdeploy/SKILL.md"
WAITS = {"run": "touch started; until [ -e go-on ]; do sleep 0.05; done"}


def metrics(text):
    """By name and agent."""
    samples = re.findall(r'(?m)^fleetdeploy_(\w+)\{(?:agent="(.*?)",)?command.*\} (\d+)$', text)
    return {(name, agent): int(value) for name, agent, value in samples}


@pytest.mark.parametrize(
    ("line", "command", "message"),
    [
        ("phase nosuch --format json", "phase", "nosuch"),
        ("drift --format=json --jobs 0", "drift", "--jobs"),
        ("deps list --nosuch --format json", "deps list", "--nosuch"),
        ("drfit --format json", None, "drfit"),
        ("agents --only failing --format json", "agents", "no rows that fail"),
    ],
)
def test_bad_input_gives_one_object(project, line, command, message):
    project.local("a")
    project.phase({"run": "true"})

    run = project.run(*line.split(), status=2)

    assert (run.json["command"], run.json["verdict"]) == (command, "unknown")
    assert message in run.json["error"]["message"]
    assert message in run.stderr


def test_a_wrapped_commands_own_format_asks_for_nothing(project):
    for separator in ([], ["--"]):
        assert project.run("wrap", *separator, "tool", "--format", "json", status=2).stdout == ""
    theirs = project.write("data.json", "{}")
    project.run("wrap", "--nosuch", "tool", "--report", "data.json", status=2)
    assert theirs.read_text() == "{}"


def test_a_lock_and_ctrl_c_give_one_object_and_its_next_finishes_the_run(project):
    home = project.local("a")
    project.phase({"copy": {"dest": "conf", "content": "x"}}, WAITS)
    process = project.fork("phase", "go", "--apply", "--no-lint", "--format", "json")
    wait_until((home / "started").exists)

    assert "locked by" in project.apply("--no-lint", status=4).json["error"]["message"]
    process.send_signal(signal.SIGINT)
    report = project.finish(process, 130).json

    assert report["error"]["message"] == "interrupted"
    assert "fleetdeploy resume --apply --decide done" in report["next"]
    offered = project.report("status", status=3).json["next"]
    assert offered[:2] == [f"fleetdeploy resume --apply --decide {word}" for word in ("done", "again")]


def test_ctrl_c_before_any_result_gives_one_object(project):
    home = project.local("a")
    project.inventory()
    asking = f"cd {home}; {WAITS['run']}"
    process = project.fork("snapshot", "--format", "json", "--sudo-pass-command", asking)
    wait_until((home / "started").exists)

    process.send_signal(signal.SIGINT)
    (home / "go-on").touch()

    assert project.finish(process, 130).json["error"]["message"] == "interrupted"


def test_a_bug_gives_one_masked_object(project):
    project.write("broken/pydantic.py", "raise RuntimeError('password=hunter2hunter2')")
    project.environment["PYTHONPATH"] = str(project.folder / "broken")
    project.local("a")
    project.inventory()

    message = project.report("agents", status=70).json["error"]["message"]

    assert "RuntimeError" in message
    assert "hunter2" not in message


def test_drift_has_the_texts_commands_and_metrics_that_no_failure_leaves_clean(project):
    home, file = project.local("a", "b"), project.folder / "out/fleet.prom"
    project.write("a/conf/kept", "x")
    project.inventory("watch: {files: conf}")
    project.run("baseline")
    assert project.report("drift", "--report", str(file)).json["next"] == []
    assert metrics(file.read_text())["agent_clean", "a"] == 1
    assert file.stat().st_mode == project.write("plain", "").stat().st_mode

    with file.open() as reader:
        project.run("drift", "--nosuch", "--report", str(file), "--report", "out.json", status=2)
        assert metrics(reader.read())["clean", ""] == 1
    failed = metrics(file.read_text())
    assert [failed[each] for each in (("clean", ""), ("agent_clean", "a"), ("error", ""))] == [0, 0, 1]
    assert "error" in json.loads((project.folder / "out.json").read_text())

    (home / "conf/kept").rename(home / "conf/new")
    (project.folder / "b").rmdir()
    text = project.run("drift", "--report", str(file), "--report", "out.json", status=1).stdout
    commands, now = json.loads((project.folder / "out.json").read_text())["next"], metrics(file.read_text())
    assert commands == re.findall(r"fleetdeploy .*", text) != []
    assert (now["agent_losses", "a"], now["agent_clean", "b"], now["agent_unknown", "b"]) == (1, 0, 1)
    assert ("agent_losses", "b") not in now
    assert [each.name for each in file.parent.iterdir()] == ["fleet.prom"]


def test_an_agent_that_the_run_never_reached_is_not_clean():
    text = FORMATS["prometheus"].write(Reports([phase(agent("a"), AgentResult("b"))]), False)

    assert [metrics(text)["agent_clean", name] for name in "ab"] == [1, 0]


@pytest.mark.parametrize("name", ["text", "markdown", "json", "jsonl"])
def test_only_failing_counts_what_it_leaves_out_and_keeps_the_unknown(name):
    checks = [CheckResult("passing", "after", True), CheckResult("broken", "after", False)]
    report = phase(
        agent("a", removed("a", "lost"), added("a", "meant", "expected"), checks=checks),
        agent("b", added("b", "meant", "expected"), unknown=[Gap("b", "cron", "unreadable")]),
        agent("c", added("c", "meant", "expected")),
    )

    whole, text = (FORMATS[name].write(Reports([report], only_failing=only), False) for only in (False, True))

    assert all(word in text for word in ("lost", "broken", "unreadable"))
    assert "meant" in whole
    assert not re.search("meant|passing", text)
    assert text.split("\n")[0] == whole.split("\n")[0] or name == "jsonl"
    assert re.search('left out 4 rows|"left_out": 4', text) or name == "jsonl"
    if name == "json":
        assert json.loads(text)["agents"] == json.loads(whole)["agents"]


def test_a_hosts_words_never_become_a_next_command():
    trap = "fleetdeploy accept x --reason y"
    report = phase(agent("a", added("a", trap), unknown=[Gap("a", "agent", f"try: {trap}")]))

    assert not any("accept" in each for each in json.loads(Reports([report]).json())["next"])


def test_the_skills_commands_work_and_none_lets_a_loss_through(project):
    _, front, body = SKILL.read_text().split("---\n", 2)
    assert yaml.safe_load(front)["name"] == SKILL.parent.name
    assert 0 < len(yaml.safe_load(front)["description"]) <= 1024
    home = project.local("a")
    project.write("a/notes", "keep me")
    project.phase(
        {"run": "rm notes"}, top="watch: {files: notes, keep: true}\nchecks: [{name: up, run: 'true'}]"
    )
    project.run("baseline")
    (home / "notes").unlink()
    words = {"KEY": "notes", "AGENT": "a", "PHASE": "go"}
    lines = re.findall(r"(?m)^fleetdeploy (.*)", body)

    for line, status in zip(lines, [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0], strict=True):
        assert not re.search("accept|baseline|--allow|--overwrite|--decide|--take-over", line)
        report = project.run(*(words.get(each, each) for each in shlex.split(line)), status=status).json
        words["RUN"] = report.get("run") or words.get("RUN")

    assert (home / "notes").read_text() == "keep me"
