import subprocess
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetdeploy.collectors.packages import section_of
from fleetdeploy.diff.dependencies import compare_packages
from fleetdeploy.formats.installed import read_system
from fleetdeploy.masking import Redactor
from fleetdeploy.model.package import THE_ARCHIVE, Lock, Package
from tests.hosts.requirements import require_programs


def moves(before, after, ecosystem="npm"):
    def section(packages):
        listed = tuple(Package("p", each) if isinstance(each, str) else each for each in packages)
        return section_of(Lock("lock", ecosystem, listed), "lock", Redactor())

    return [
        move for difference in compare_packages(section(before), section(after)) for move in difference.moves
    ]


def test_versions_are_paired_along_their_release_lines():
    found = moves(["7.2.3", "9.0.0", "13.0.0"], ["7.2.3", "13.0.1", "2.0.0", "14.0.0"])

    assert [(move.what, move.before, move.after) for move in found] == [
        ("upgraded", "13.0.0", "13.0.1"),
        ("downgraded", "9.0.0", "2.0.0"),
        ("added", None, "14.0.0"),
    ]


@pytest.mark.parametrize(
    ("ecosystem", "ascending"),
    [
        ("python", "1.0.dev1 1.0a1 1.0rc1 1.0 1.0.post1 1.9 1.10 1!0.1"),
        ("npm", "1.0.0-1 1.0.0-alpha 1.0.0-alpha.2 1.0.0-alpha.10 1.0.0-beta 1.0.0 1.0.10"),
        (
            "go",
            "v0.0.0-20200101000000-abcdef v0.0.0-20210101000000-012345 v0.1.0 v2.0.0+incompatible",
        ),
        ("ruby", "1.0.0.beta2 1.0.0.beta10 1.0.0.rc1 1.0 1.0.0.1"),
        ("composer", "v1.0.0-alpha1 v1.0.0-beta1 1.0.0-RC1 v1.0.0 1.0.0-p1"),
        ("system", "1.0~rc1-1 1.0-1 1.0-1+deb12u1 1.0-2 1.0a-1 1.0.1-1 1:0.1-1"),
    ],
)
def test_each_ecosystems_order(ecosystem, ascending):
    for older, newer in pairwise(ascending.split()):
        assert [move.what for move in moves([older], [newer], ecosystem)] == ["upgraded"]
        assert [move.what for move in moves([newer], [older], ecosystem)] == ["downgraded"]


@given(*[st.from_regex(r"[1-3](\.[0-2]|~a|\+b|c){0,3}(-[1-2](~1)?)?", fullmatch=True)] * 2)
def test_system_versions_are_ordered_as_dpkg_does(one, other):
    require_programs("dpkg")
    is_older = subprocess.run(["dpkg", "--compare-versions", one, "lt", other]).returncode == 0

    assert ([move.what for move in moves([one], [other], "system")] == ["upgraded"]) == is_older


@pytest.mark.parametrize(
    ("before", "after", "level", "breaking"),
    [
        ("1.2.3", "2.0.0", "major", True),
        ("1.2.3", "1.3.0", "minor", False),
        ("0.2.3", "0.3.0", "minor", True),
        ("0.2.3", "0.2.4", "patch", False),
        ("1.0.0", "dev-main", None, True),
    ],
)
def test_how_far_a_version_moved(before, after, level, breaking):
    assert [(move.level, move.breaking) for move in moves([before], [after])] == [(level, breaking)]


def hashed(*pairs):
    return {"hashes": tuple((artifact, f"sha256:{value}") for artifact, value in pairs)}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (hashed(("a.whl", 1)), hashed(("a.whl", 1), ("b.whl", 2)), []),
        (hashed(("a.whl", 1), ("b.whl", 2)), hashed(("a.whl", 1), ("c.whl", 3)), []),
        (hashed(("", 1)), hashed(("", 1), ("", 2)), []),
        ({"hashes": ((THE_ARCHIVE, "sha1:1"),)}, hashed((THE_ARCHIVE, 2)), []),
        (hashed(("a.whl", 1), ("b.whl", 2)), hashed(("a.whl", 1), ("b.whl", 3)), ["hash"]),
        (hashed(("", 1), ("", 2)), hashed(("", 1), ("", 3)), ["hash"]),
        (hashed(("", 1)), {}, ["hash"]),
        ({}, {"source": "https://other.example"}, ["source"]),
        ({"source": "https://u:first@i.example"}, {"source": "https://u:second@i.example"}, ["source"]),
        ({"origin": "git", "commit": "abc1"}, {"origin": "git", "commit": "def2"}, ["commit"]),
    ],
)
def test_what_is_behind_one_version(before, after, expected):
    found = moves([Package("p", "1.0", **before)], [Package("p", "1.0.0", **after)], "python")

    assert [move.what for move in found] == expected


VERSIONS = st.lists(st.sampled_from(["1.0.0", "1.0.1", "1.1.0", "2.0.0", "next"]), unique=True)


@given(VERSIONS, VERSIONS)
def test_every_version_that_came_or_went_is_in_exactly_one_move(before, after):
    found = moves(before, after)

    assert sorted(move.before for move in found if move.before) == sorted(set(before) - set(after))
    assert sorted(move.after for move in found if move.after) == sorted(set(after) - set(before))


def test_system_lists():
    def listed(manager, text):
        return [(package.name, package.version) for package in read_system(manager, text).packages]

    assert listed("dpkg", "installed\ta:amd64\t1-1\nconfig-files\tb\t2\n") == [("a:amd64", "1-1")]
    assert listed("rpm", "installed\ta\t(none):1-1\ninstalled\tb\t2:1-1\n") == [("a", "1-1"), ("b", "2:1-1")]
    assert listed("apk", "P:musl\nV:1.2.4-r2\n\nP:b\nV:1-r0\n\n") == [("musl", "1.2.4-r2"), ("b", "1-r0")]
