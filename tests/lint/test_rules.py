"""Each rule's examples, through real semgrep: one finding on every failing line, none on a passing one."""

import pytest

from fleetdeploy.lint.scan import scan
from fleetdeploy.model.finding import LintSource
from fleetdeploy.resources import bundled

RULES = bundled("lint_rules")
each_rule = pytest.mark.parametrize("rule", sorted(file.stem for file in RULES.glob("*.yaml")))


@pytest.fixture(scope="module")
def findings():
    return scan([LintSource(file.name, file.read_bytes()) for file in RULES.glob("*.txt")])


@each_rule
def test_every_failing_line_has_one_finding(rule, findings):
    lines = (RULES / f"{rule}.fail.txt").read_bytes().splitlines()
    found = [(finding.line, finding.rule) for finding in findings if finding.path == f"{rule}.fail.txt"]
    assert lines
    assert found == [(number, rule) for number in range(1, len(lines) + 1)]


@each_rule
def test_no_passing_line_has_any(rule, findings):
    assert (RULES / f"{rule}.pass.txt").read_bytes()
    assert [finding for finding in findings if finding.path == f"{rule}.pass.txt"] == []


@each_rule
def test_it_is_explained(rule):
    assert (RULES / f"{rule}.md").read_text().startswith(f"# {rule}\n")
