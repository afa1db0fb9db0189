"""Each command writes each format."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.report.test_formats import MONITORED

REPORTS = [word for extension in ("md", "xml", "html", "jsonl") for word in ("--report", f"out.{extension}")]


def reported(project, *arguments, status=0, after=()):
    project.run(*arguments, *REPORTS, *after, status=status)
    md, xml, html, jsonl = ((project.folder / name).read_text() for name in REPORTS[1::2])
    assert "pl4nted" not in md + xml + html + jsonl
    assert ElementTree.fromstring(xml).get("tests") != "0"
    data = json.loads(re.search(r'id="data">(.*?)</script>', html)[1])
    assert (
        md.lower().startswith(f"**fleetdeploy: {data['parts'][data['first']]['verdict']}")
        or "deps" in arguments
    )
    return [json.loads(line) for line in jsonl.splitlines()], data["parts"]


@pytest.mark.installed
def test_a_failed_phase_in_every_format_and_in_the_journal(project, lab):
    hosts = [lab.host(name) for name in ("one", "two")]
    project.ssh(lab, *hosts, watch={"services": []})
    for host in hosts:
        host.run('echo "@daily $HOME/digest --token=pl4nted-value" | crontab -')
    project.phase({"run": "crontab -r"}, batches="100%")

    events, (part,) = reported(project, "phase", "go", "--apply", "--no-lint", status=1)

    lost = [event for event in events if event["severity"] == "error"]
    assert [(each["agent_id"], each["platform"], each["dimension"]) for each in lost] == [
        ("one", "linux", "cron"),
        ("two", "linux", "cron"),
    ]
    assert lost[0]["root_cause_cluster"] == lost[1]["root_cause_cluster"]
    assert all(part["started"] < each["started"] < each["ended"] < part["ended"] for each in part["agents"])
    journal = list(map(json.loads, (project.folder / ".fleetdeploy/journal.jsonl").read_text().splitlines()))
    assert journal[1:-1] == [{"format": 1} | event for event in events]
    assert all(line.keys() >= set(MONITORED) for line in journal)
    assert {line["correlation_id"] for line in journal} == {journal[0]["run"]}


def test_the_other_commands(project):
    project.local("a")
    project.write("a/app/old", "")
    project.phase({"remove": "app/old"}, top="watch: {files: app}\nchecks: [{name: well, run: 'true'}]")

    def keys(*arguments, **options):
        return [(each["event"], each["key"]) for each in reported(project, *arguments, **options)[0]]

    assert keys("phase", "go", "--no-lint") == [("planned-step", "step 1")]
    run = project.apply("--no-lint").json["run"]
    assert ("change", "app/old") in keys("log", run)
    assert keys("diff", status=1) == [("change", "app/old")]
    assert ("step", "restore") in keys("rollback", "--apply")
    assert keys("resume", "--apply") == []
    assert ("command", "false") in keys("wrap", after=["--", "false"], status=1)
    (checked,), _ = reported(project, "check")
    assert (checked["platform"], checked["status"], bool(checked["correlation_id"])) == (
        "linux",
        "passed",
        True,
    )
    assert keys("baseline") == []
    project.write("a/app/stray", "")
    assert ("change", "app/stray") in keys("drift", status=1)
    assert keys("accept", "app/stray", "--reason", "fine: really") == [("change", "app/stray")]
    project.write("1/requirements.txt", "rich==1.0\n")
    project.write("2/requirements.txt", "rich==2.0\n")
    assert keys("deps", "diff", "1", "2", status=1) == [("change", "rich")]
    for command in ("log", "snapshot"):
        assert "text" in project.run(command, "--format", "html", status=2).stderr
