import json
from dataclasses import replace

import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock
from fleetdeploy.model.package import THE_ARCHIVE, Package

REGISTRY = "https://registry.example/a%2Fb"


def read(version, **sections):
    text = json.dumps({"lockfileVersion": version, **sections})
    packages = read_lock("package-lock.json", text.encode()).packages
    return [replace(package, direct=None, dev=None) for package in packages]


def test_version_1_is_a_tree():
    nested = {"ms": {"version": "1.0.0", "resolved": False}}
    dependencies = {
        "ms": {"version": "2.1.3", "integrity": "sha512-uw== sha1-qg=="},
        "nick": {"version": "npm:@team/real@1.0.0", "dependencies": nested},
        "tool": {"version": "git+https://token@git.example/tool.git#abc1234"},
    }
    assert read(1, dependencies=dependencies) == [
        Package("ms", "2.1.3", hashes=((THE_ARCHIVE, "sha1:aa"), (THE_ARCHIVE, "sha512:bb"))),
        Package("@team/real", "1.0.0"),
        Package("ms", "1.0.0"),
        Package("tool", None, origin="git", source="https://token@git.example/tool", commit="abc1234"),
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_later_versions_list_folders(version):
    packages = {
        "": {"name": "app", "version": "1.0.0"},
        "libs/ui": {"version": "0.3.0"},
        "node_modules/@app/ui": {"link": True, "resolved": "libs/ui"},
        "node_modules/nick": {"name": "real", "version": "1.0.0"},
        "node_modules/nick/node_modules/@team/deep": {"version": "2.0.0"},
        "libs/ui/node_modules/@team/deep": {"version": "2.0.0"},
    }
    assert read(version, packages=packages, dependencies={"stale": {"version": "1.0.0"}}) == [
        Package("@app/ui", "0.3.0", origin="path", source="libs/ui"),
        Package("real", "1.0.0"),
        Package("@team/deep", "2.0.0"),
    ]


@pytest.mark.parametrize(
    ("tail", "is_registry"),
    [
        ("/@team/kit/-/kit-1.0.0.tgz", True),
        ("/@team%2fkit/-/kit-1.0.0.tgz#abc", True),
        ("/@team/kit/-/@team/kit-1.0.0.tgz", True),
        ("/download/@team/kit/1.0.0/abc123", True),
        ("/@team/other/-/other-1.0.0.tgz", False),
        ("/@team/kit/-/kit-0.9.0.tgz", False),
    ],
)
def test_the_source_is_the_registry_only_for_the_packages_own_tarball(tail, is_registry):
    (kit,) = read(3, packages={"node_modules/@team/kit": {"version": "1.0.0", "resolved": REGISTRY + tail}})
    assert kit.source == (REGISTRY if is_registry else REGISTRY + tail)


def test_a_project_may_have_no_dependencies():
    assert read(1) == read(3, packages={"": {}}) == []


@pytest.mark.parametrize(
    ("version", "sections", "reason"),
    [
        (5, {"packages": {}}, "unknown format version"),
        (True, {}, "not a whole number"),
        (3, {}, "`packages` is missing"),
        (3, {"packages": []}, "not a mapping"),
        (3, {"packages": {"node_modules/a": "1.0.0"}}, "not a mapping"),
        (1, {"dependencies": {"https://me:pw@x.example": {"version": "1.0.0"}}}, "invalid name"),
    ],
)
def test_a_wrong_shape_is_refused(version, sections, reason):
    with pytest.raises(FormatError, match=reason):
        read(version, **sections)


@pytest.mark.parametrize(
    "location",
    [
        "github:team/kit#{}",
        "git+ssh://git@github.com/team/kit.git#{}",
        "git+ssh://git@github.com:team/kit#{}",
        "https://github.com/team/kit.git#commit={}",
        "https://codeload.github.com/team/kit/tar.gz/{}",
    ],
)
def test_a_repository_has_one_spelling(location):
    (kit,) = read(3, packages={"node_modules/kit": {"resolved": location.format("a" * 40)}})
    assert (kit.origin, kit.source, kit.commit) == ("git", "https://github.com/team/kit", "a" * 40)
