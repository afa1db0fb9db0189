"""Words that puzzled readers, and advice that has to work when it is pasted."""

import json
import shlex

import pytest

from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.report.commands.compare import ComparisonReport
from fleetdeploy.report.commands.status import RunListing, StatusListing
from fleetdeploy.report.describe import summary
from fleetdeploy.report.next_steps import advice_on
from fleetdeploy.report.text_report import reports_text
from fleetdeploy.results.outlier import Lineup, Outlier, Side
from fleetdeploy.results.result import AgentResult, Edit, Refusal, Report, StepResult
from fleetdeploy.results.status import FleetStatus, PastRun, PhaseOnAgent
from tests.report.fleets import agent, edited, phase, removed

FIRST, SECOND = "20270101T090000Z-aaaa", "20270101T100000Z-bbbb"
UNDO = f"fleetdeploy rollback {SECOND} --apply"


def advice(report):
    return [row for row in advice_on([report]) if row[0] != "a LOSS:"]


def test_an_edit_that_keeps_the_size_says_so():
    assert summary(edited("a", "conf")) == "edited, still 3 B"


def test_after_an_automatic_rollback_only_the_other_agents_are_left_to_undo():
    failed, rollback = agent("b", removed("b", "f")), Report("rollback", "sync", [agent("b")])

    assert advice(phase(failed, run=SECOND, rollback=rollback)) == []
    assert advice(phase(agent("a"), failed, run=SECOND, rollback=rollback)) == [
        ("not undone:", "the run is still in force on a"),
        ("undo there:", UNDO),
    ]


def test_a_second_try_offers_to_undo_both():
    earlier = f"fleetdeploy rollback {FIRST} --apply"
    failed = agent("a", removed("a", "f"), notes=[f"run {FIRST} left f removed: `{earlier}`"])

    assert advice(phase(failed, run=SECOND)) == [("undo it:", UNDO), ("and then:", earlier)]


def test_a_rollout_that_an_unreachable_agent_stopped_says_how_to_leave_it_out():
    down = AgentResult("b", unknown=[Gap("b", WHOLE_AGENT, "refused")])

    assert advice(phase(AgentResult("a"), down)) == [("go on:", "without b, add:  --limit '!b'")]
    assert advice(phase(down)) == []


@pytest.mark.parametrize(("diff", "offered"), [(("@@ -1 +1 @@", "-a", "+b"), True), (("(secret)",), False)])
def test_a_refused_edit_can_be_kept(diff, offered):
    refusal = Refusal("edited", "a b was edited on the agent since then", "--overwrite 'a b'", diff)

    rows = advice(phase(AgentResult("bob", refusals=[refusal])))

    assert (("keep it:", "fleetdeploy pull 'bob:a b'") in rows) == offered


def test_the_rule_for_a_wrapped_loss_is_one_argument():
    ((_, text),) = advice_on([Report("wrap", "deploy", [agent("a", removed("a", "app/f"))])])

    assert shlex.split(text)[-2:] == ["--expect", "{kind: file, change: removed, match: app/f}"]


def test_a_rollback_tells_jobs_from_files_and_names_each_thing_once():
    edits = (Edit("cron", "added", "/bin/backup"), Edit("file", "removed", "conf"))
    steps = [
        StepResult("restore", "from the backup", "changed", edits=edits),
        StepResult("service", "start web", "changed", edits=(Edit("service", "changed", "web", "start"),)),
    ]
    done, plan = (
        reports_text([Report(command, "go", [agent("a", steps=steps)], planned="rollback")], colour=False)
        for command in ("rollback", "plan")
    )

    assert "  a  restored the job `/bin/backup`\n  a  removed conf\n  a  started web\n" in done
    assert "\n  service  changed  web  (start)\n" in plan


@pytest.mark.parametrize(
    ("states", "commands"),
    [
        (["failed", "failed", "changed"], [f"log {SECOND}", f"rollback {SECOND} --apply"]),
        (["changed", "untouched"], ["phase p0"]),
        (["done", "rolled back"], ["phase --all"]),
        (["done"], []),
    ],
)
def test_status_says_what_to_do_next(states, commands):
    phases = [PhaseOnAgent(f"p{n}", "a", state, run=SECOND if n else FIRST) for n, state in enumerate(states)]

    told = json.loads(StatusListing(FleetStatus(phases)).json())

    assert told["next"] == [f"fleetdeploy {command}" for command in commands]


@pytest.mark.parametrize(
    ("command", "subject", "title"),
    [
        ("restore", "restore:baseline", "restore to baseline"),
        ("rollback", "wrap:", "rollback of wrap"),
        ("phase", "exec:uptime", "exec uptime"),
    ],
)
def test_log_calls_a_run_as_its_report_does(command, subject, title):
    listing = RunListing([PastRun(FIRST, command, subject, "ana", "clean", ["a"])], [])

    assert f"  {title}  " in listing.text(colour=False)


@pytest.mark.parametrize(("odd", "told"), [("a", "a is the odd one out"), ("abc", "a, b and c each differ")])
def test_most_of_a_group_are_not_its_odd_ones(odd, told):
    outliers = [
        Outlier(
            "file",
            "files",
            name,
            "content",
            (Side(rest, "x"), Side((name,), "y")),
        )
        for name in odd
        for rest in [tuple("abc".replace(name, ""))]
    ]

    assert told in ComparisonReport([Lineup("all", [*"abc"], outliers)], [], [], []).text(colour=False)


def test_the_files_of_accounts_are_not_offered_for_the_repository():
    changes = [edited("a", key) for key in ("/etc/passwd", "/etc/group-", "/etc/motd")]

    assert ("keep it:", "fleetdeploy pull a:/etc/motd") in advice(Report("drift", "", [agent("a", *changes)]))


@pytest.mark.parametrize(("keys", "is_told"), [(["f"], False), (["f", "g"], True)])
def test_the_whole_rollout_is_told_unless_it_only_repeats_its_one_phase(keys, is_told):
    whole = Report("rollout", "", [agent("a", *(edited("a", key, "expected") for key in keys))])

    text = reports_text([phase(agent("a", edited("a", "f", "expected")), all_phases=whole)], False)

    assert ("the whole rollout" in text) == is_told
