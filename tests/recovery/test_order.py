"""Runs that are rolled back in another order than newest first."""

import pytest

DAMAGE = "rm -f d/gone; echo new > d/edited; echo new > d/added; echo '0 1 * * * new' > crontab"
AS_IT_WAS = {"crontab": "0 2 * * * old\n", "d/gone": "old\n", "d/edited": "old\n"}


def held(home):
    paths = (home / "crontab", *home.glob("d/*"))
    return {str(path.relative_to(home)): path.read_text() for path in paths}


@pytest.fixture
def home(project):
    home = project.local("a")
    for name, text in AS_IT_WAS.items():
        project.write(f"a/{name}", text)
    return home


@pytest.mark.parametrize("rolls_back_the_second", [False, True])
def test_the_first_of_two_failed_runs_may_go_first(project, home, rolls_back_the_second):
    project.phase({"run": DAMAGE}, top="watch: {files: d}")
    first, second = (project.apply(status=1).json["run"] for _ in range(2))

    for run in (first, second)[: 1 + rolls_back_the_second]:
        project.run("rollback", run, "--apply")
    project.phase({"run": "true"}, top="watch: {files: d}")

    assert project.apply().changes() == []
    assert held(home) == AS_IT_WAS


def test_a_rollback_does_not_ask_for_what_an_earlier_runs_rollback_took_away(project, home):
    phases = [f"{{name: {name}, steps: {{copy: {{dest: d/{name}, content: x}}}}}}" for name in ("one", "two")]
    project.inventory(f"watch: {{files: d}}\nphases: [{', '.join(phases)}]")
    one, two = (project.report("phase", name, "--apply", "--no-lint").json["run"] for name in ("one", "two"))

    project.run("rollback", one, "--apply", status=1)  # d/two still differs
    project.run("rollback", two, "--apply")

    assert held(home) == AS_IT_WAS
