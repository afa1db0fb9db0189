import subprocess

import pytest

from fleetdeploy.model.patterns import PathPatterns, escape_path, text_matches

TREE = [
    "a.log",
    "keep.log",
    "app/a.log",
    "app/cache/x",
    "app/src/cache",
    "app/src/m.py",
    "kb/d/e/f",
    "kb/top",
    "cache/y",
]


@pytest.mark.parametrize(
    "patterns",
    [
        ["*.log", "!keep.log"],
        ["cache/"],
        ["cache"],
        ["app/cache"],
        ["kb/**"],
        ["kb/*"],
        ["**/src/*.py"],
        ["kb/**/f"],
        ["*", "!*/", "!*.py"],
        ["app/", "!app/a.log"],
        ["kb/**", "!kb/**/", "!kb/**/f"],
        ["[ak]*.lo?"],
        ["kb/**/"],
    ],
)
def test_patterns_agree_with_git(patterns, tmp_path):
    for name in TREE:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listing = ["git", "ls-files", "--others", *(f"--exclude={pattern}" for pattern in patterns)]
    kept_by_git = subprocess.check_output(listing, cwd=tmp_path, text=True).split()

    ours = PathPatterns(patterns, "/srv/[me]")

    assert sorted(name for name in TREE if not ours.matches(f"/srv/[me]/{name}")) == kept_by_git


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("data", "/opt/data/file", False),
        ("/opt/data/", "/opt/data/file", True),
        ("/etc/**", "/opt/data/etc/file", False),
        ("/etc/**", "/etc/file", True),
        ("~/notes", "/opt/data/notes", True),
        ("./notes", "/opt/data/deep/notes", False),
        ("*.log", "/opt/data/x.log\n", False),
        ("*.log", "/opt/data/a\nb/x.log", True),
    ],
)
def test_patterns_start_at_the_home(pattern, path, matches):
    assert PathPatterns([pattern], "/opt/data").matches(path) is matches


@pytest.mark.parametrize("name", ["[x]", "*", "!a", "#a", "a ", "a\\b"])
def test_an_escaped_name_matches_itself_alone(name):
    patterns = PathPatterns([escape_path(name)], "/h")

    assert [patterns.matches(f"/h/{each}") for each in (name, "x", "a")] == [True, False, False]


def test_in_text_only_the_star_is_special():
    assert text_matches("[ -x a ]? *", "[ -x a ]? b/c\nd")
    assert not text_matches("jo?", "job")
