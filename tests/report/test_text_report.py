from fleetdeploy.model.change import Change
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.report.text_report import reports_text

FILE = {"type": "file", "mode": "0644", "size": 3}


def agent(name, *changes):
    found = [
        Change(name, "file", "added", key, "files", None, FILE, status=status) for key, status in changes
    ]
    return AgentResult(name, "/h", touched=True, compared=True, changes=found)


def lines(*agents):
    text = reports_text([Report("phase", "p", list(agents))], colour=False)
    return [" ".join(line.split()) for line in text.splitlines() if line]


def test_a_shared_change_is_told_once_after_the_unexpected_and_its_agents_are_named():
    names = [f"n{number}" for number in range(7)]
    agents = [
        agent(name, ("planned", "expected"), *[("stray", "unexpected")] * (name != "n0")) for name in names
    ]

    assert lines(*agents)[1:4] == [
        "6 agents file added stray 0644, 3 B UNEXPECTED",
        "7 agents file added planned 0644, 3 B expected",
        "6 agents: n1 n2 n3 n4 n5 n6",
    ]


def test_only_what_passes_is_ever_left_out():
    changes = [(f"{status}{number}", status) for status in ("expected", "unexpected") for number in range(50)]

    shown = lines(agent("a", *changes))

    assert sum(line.endswith(" UNEXPECTED") for line in shown) == 50
    assert "and 10 more that pass; see --format json" in shown
