"""Markdown, JUnit, events and the HTML file as text. slow_browser.py has the page in a browser."""

import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.registry import KINDS
from fleetdeploy.model.finding import Finding
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report.markdown import prose
from fleetdeploy.report.registry import FORMATS, Reports
from fleetdeploy.results.result import CheckResult, Refusal, Report, StepResult
from tests.report.fleets import (
    HOSTILE,
    START,
    added,
    agent,
    drifted,
    edited,
    everything,
    patched,
    phase,
    removed,
)

MONITORED = [
    "timestamp",
    "agent_id",
    "platform",
    "dimension",
    "severity",
    "correlation_id",
    "root_cause_cluster",
]

# What the Jenkins xUnit plugin's junit-10.xsd lets each element have.
JUNIT_ATTRIBUTES = {
    "testsuites": {"name", "time", "tests", "failures", "errors"},
    "testsuite": {"name", "tests", "failures", "errors", "skipped", "time", "timestamp"},
    "testcase": {"name", "classname", "time"},
    "property": {"name", "value"},
    **{tag: {"type", "message"} for tag in ("failure", "error", "skipped")},
    **{tag: set() for tag in ("properties", "system-out", "system-err")},
}

ONE_FAULT_EACH = {
    "change": phase(agent("a", removed("a", "f"))),
    "step": phase(agent("a", steps=[StepResult("step 1", "run", "failed")])),
    "lost step": phase(agent("a", after_success=[StepResult("after_success 1", "run", "unknown")])),
    "check": phase(agent("a", checks=[CheckResult("c", "after", False)])),
    "required": phase(
        agent("a", checks=[CheckResult("c", "before", False), CheckResult("c", "after", True)])
    ),
    "unrun check": phase(agent("a", checks=[CheckResult("c", "after", None)])),
    "excused": phase(agent("a", checks=[CheckResult("c", "after", False, excused=True)])),
    "refusal": phase(agent("a", refusals=[Refusal("older", "why")])),
    "gap": phase(agent("a", unknown=[Gap("a", "cron", "denied")])),
    "lint": phase(lint="failed", findings=[Finding("f", 1, 1, "rule", "error", "what")]),
    "command": Report("wrap", "sh -c 'a: b'", [agent("a")], command_status=2),
    "interrupted": phase(agent("a"), interrupted=True),
    "let pass": phase(agent("a", added("a", "f")), fail_on="losses"),
    "whole": phase(
        agent("a"), all_phases=Report("rollout", "", [agent("a", unknown=[Gap("a", "agent", "gone")])])
    ),
    "empty": phase(),
}


def written(name, *reports):
    text = FORMATS[name].write(Reports(reports), False)
    text.encode()
    return text


def events(*reports):
    return [json.loads(line) for line in written("jsonl", *reports).splitlines()]


@pytest.mark.parametrize("report", ONE_FAULT_EACH.values(), ids=ONE_FAULT_EACH)
def test_every_format_gives_the_reports_verdict(report):
    suites = ElementTree.fromstring(written("junit", report))
    severities = {event["severity"] for event in events(report)}
    markdown = written("markdown", report)

    for verdict, count, heading in (("failed", "failures", "Failed"), ("unknown", "errors", "Could not")):
        assert (suites.get(count) != "0") == (f"#### {heading}" in markdown) == (report.verdict == verdict)
    assert ("error" in severities) == (report.verdict == "failed")
    assert "warning" in severities or report.verdict != "unknown"
    told = "undeclared" if report is ONE_FAULT_EACH["let pass"] else report.verdict
    assert markdown.lower().startswith(f"**fleetdeploy: {told}")
    assert f'class="verdict {told}"' in written("html", report)


def test_junit_keeps_to_the_schema_whatever_the_hosts_say():
    report = replace(everything(HOSTILE), started=START, ended=START + 1234.5)

    root = ElementTree.fromstring(written("junit", report))

    assert all(set(element.attrib) <= JUNIT_ATTRIBUTES[element.tag] for element in root.iter())
    assert [root[0].get(name) for name in ("failures", "errors", "skipped", "time")] == [
        "4",
        "1",
        "2",
        "1234.500",
    ]
    assert "\\x00\\x1b[2J" in root.find(".//failure").text


def test_junit_calls_nothing_passed_that_was_not_looked_at():
    cases = ElementTree.fromstring(written("junit", everything())).iter("testcase")
    outcomes = {(case.get("classname"), case.get("name")): [each.tag for each in case] for case in cases}

    assert {name: tags for (owner, name), tags in outcomes.items() if owner.endswith("dark")} == {
        "agent": ["error"]
    }
    assert outcomes["phase text.idle", "agent"] == ["skipped"]
    assert outcomes["phase text.calm", "cron"] == []


def test_markdown_holds_host_text_only_as_text():
    html = MarkdownIt("commonmark").enable("table").render(written("markdown", everything(HOSTILE)))
    prose = re.sub(r"(?s)<code.*?</code>", "", html)

    assert not re.search("<(?!/?(p|strong|h4|pre|code|t(able|head|body|r|h|d))[ >])", html)
    assert not re.search(r"@all|#1|\]\(", prose)
    assert html.count("<td>") == 6 * (html.count("<tr>") - html.count("<table>"))


def test_markdown_keeps_a_quoted_command_in_one_piece():
    assert (
        prose("run `fleetdeploy phase NAME --apply`, or `@all")
        == "run `fleetdeploy phase NAME --apply`, or `` `@all ``"
    )


def test_markdown_fits_a_comment_and_still_tells_what_is_unknown():
    flood = agent("a", *(removed("a", f"{'é' * 100}{number}") for number in range(1500)))
    noisy = [StepResult(f"step {n}", "run", "failed", output="x" * 900 + "\n" * 30) for n in range(30)]
    reports = [phase(flood, agent("b", steps=noisy), agent("c", unknown=[Gap("c", "agent", "no route")]))]

    text = written("markdown", *[phase(agent("a"))] * 20, *reports)

    assert len(text.encode()) < 65_536
    assert "FAILED on a and b; UNKNOWN on c" in text[:200]
    assert "| c | agent |  | no route | unknown |" in text
    assert "rows did not fit" in text


def test_an_event_has_the_monitored_fields_and_what_identifies_it():
    (event,) = events(phase(agent("a", removed("a", "f"), platform="hermes"), run="r", ended=START))

    assert list(event)[:7] == MONITORED
    assert re.fullmatch("[0-9a-f]{16}", event.pop("root_cause_cluster"))
    assert list(event.values()) == [
        *("2027-01-15T08:00:00Z", "a", "hermes", "file", "error", "r"),
        *("change", "f", "files", "removed", "unexpected"),
    ]
    assert {each["dimension"] for each in events(everything(HOSTILE))} == {"cron", "file", "check", "step"}


def test_the_same_finding_has_one_cluster_and_another_finding_another():
    def findings(name, port):
        job = {"schedule": "@daily", "command": f"/home/{name}/bin/run"}
        return agent(
            name,
            Change(name, "cron", "removed", job["command"], "crontab", job, None),
            edited(name, "conf", digest=name, **({"size": 9} if name == "al" else {})),
            edited(name, "conf", mode="0600"),
            removed(name, "conf"),
            removed(name, "other"),
            checks=[
                CheckResult("fresh", "after", False, f"{port}h old"),
                CheckResult("fresh", "before", True),
            ],
            steps=[StepResult("step 1", f"run {name}", "failed", "exit status 1")],
            unknown=[
                Gap(name, "agent", f"{name}@{name}.example:{port}: connection refused; is sshd running?"),
                Gap(name, "agent", f"{name}.example: no answer in {port} s"),
                Gap(name, "file", f"/home/{name}/x: permission denied", "files", "x"),
            ],
        )

    found = events(phase(findings("al", 22), findings("alice", 2222)))
    one, other = (
        [each["root_cause_cluster"] for each in found if each["agent_id"] == n] for n in ("al", "alice")
    )

    assert one == other
    assert len(set(one)) == len(one) == 11


def test_the_pages_grid_can_have_a_column_for_every_kind():
    columns = json.dumps([*KINDS, "check", "step"], separators=(",", ":"))
    page = written("html", phase(agent("a")))
    assert f'"columns":{columns}' in page
    assert '"kinds":["cron","file","service","dependency","config"]' in page


def test_the_page_loads_nothing_and_host_text_adds_no_element():
    def elements(text):
        found, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.append((tag, attributes))
        parser.feed(written("html", everything(text)))
        return found

    hostile = elements(HOSTILE)

    assert hostile == elements("text")
    assert {value for _, each in hostile for name, value in each if name in ("src", "href")} == {
        "data:,",
        "#search",
    }
    assert not re.search(r"innerHTML|insertAdjacentHTML|url\(|https?:", written("html", everything()))


def test_drift_shows_what_is_new_and_what_is_resolved_fails_nothing():
    report = drifted()
    recovered = replace(report, agents=report.agents[1:2])

    assert {(each["key"], each["severity"], each["novelty"]) for each in events(report)} >= {
        ("stray", "error", "new"),
        ("old", "error", "open"),
        ("memory/0.md", "warning", "new"),
    }
    assert [(each["severity"], each["novelty"]) for each in events(recovered)] == [("info", "resolved")] * 3
    assert not re.search("<(failure|error)", written("junit", recovered))
    assert written("markdown", recovered).count("| resolved |") == 3
    assert "UNEXPECTED (new)" in written("markdown", report)
    assert "unexpected (open) removed old" in written("junit", report)


def test_an_agent_that_was_only_checked_before_the_run_stopped_is_not_called_clean():
    waiting = agent("a", compared=False, checks=[CheckResult("up", "before", True)])

    assert json.loads(Reports([phase(waiting)]).json())["agents"][0]["verdict"] is None


def test_a_patch_is_told_once_and_cannot_leave_its_block():
    report = patched(HOSTILE)

    (block,) = (each for each in MarkdownIt().parse(written("markdown", report)) if each.info == "diff")
    painted = FORMATS["text"].write(Reports([report]), True)

    assert [line[:3] for line in block.content.splitlines()] == ["---", "+++", "@@ ", "-ol", "+</", "\\ N"]
    assert painted.count("\x1b[31m      -old\x1b[0m") == 1
    assert "no patch on c: it has no copy" in painted
    assert not re.search("\x1b\\[2J|\r|\u202e", painted)
    assert written("html", report).count('"-old"') == 1
