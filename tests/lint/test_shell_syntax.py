import pytest

from fleetdeploy.lint.checks.syntax import SHELLS, surely_valid


@pytest.mark.parametrize("language", SHELLS)
def test_scripts_in_a_batch_are_judged_apart_and_none_runs(language, tmp_path):
    mark = tmp_path / "ran"
    valid = [f"touch {mark}", f"echo '%s \\' é; : $(touch {mark})\n", "", "exit 1\n" * 20_000]
    valid += [f"echo {number}" for number in range(60)]
    # Joined, each pair would parse.
    broken = ["echo 'open", f"'; touch {mark}", "if true; then", "fi"]
    assert surely_valid(language, [*broken, *valid]) == set(valid)
    assert not mark.exists()


@pytest.mark.parametrize("language", SHELLS)
@pytest.mark.parametrize(
    ("template", "good", "bad"),
    [
        ("if true; then\n{}\nfi\n", "bob", "done"),
        ("for each in a; do :; {}\n", "done", "gone"),
        ("cat <<END\n{}\n)\nEND\n", "bob", "END"),
        ("echo {}\n", "bob", "o'neil"),
    ],
)
def test_a_script_is_not_passed_for_its_likeness_to_a_valid_one(language, template, good, bad):
    assert surely_valid(language, [template.format(good), template.format(bad)]) == {template.format(good)}
