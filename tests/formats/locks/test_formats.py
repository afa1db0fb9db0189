"""Most samples lock one project: it needs `kit`, which needs `tool` from git and on Windows `win`,
and its developers need `lint`."""

import json

import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock
from fleetdeploy.model.package import THE_ARCHIVE, Package

COMMIT = "0123456789" * 4
INDEX, REGISTRY = "https://me:hunter2@index.example/simple", "https://me:hunter2@registry.example"
SDIST, TARBALL = ("kit-1.0.0.tar.gz", "sha256:aa"), (THE_ARCHIVE, "sha512:aa")
PNPM = "v9.pnpm-lock.yaml"
TOOLS = """\
---
lockfileVersion: '9.0'
importers:
  .:
    packageManagerDependencies:
      pnpm: {specifier: 11.0.0, version: 11.0.0}
packages:
  pnpm@11.0.0:
    resolution: {integrity: sha512-qg==}
snapshots:
  pnpm@11.0.0: {}
---
"""


def read(name, text):
    return {package.name: package for package in read_lock(name, text.encode()).packages}


@pytest.mark.parametrize(
    ("name", "source", "digest", "direct", "dev", "conditional"),
    [
        ("uv.lock", INDEX, SDIST, "kit lint", "lint", "win"),
        ("poetry.lock", INDEX, SDIST, "kit lint", "lint", "win"),
        ("pdm.lock", None, SDIST, "kit lint", "lint", "win"),
        ("pylock.toml", INDEX, SDIST, "", "lint", "lint win"),
        ("Pipfile.lock", INDEX, ("", "sha256:aa"), "", "lint", "win"),
        ("package-lock.json", REGISTRY, TARBALL, "kit lint", "lint", "win"),
        ("classic.yarn.lock", REGISTRY, TARBALL, "kit lint", "", "win"),
        ("berry.yarn.lock", REGISTRY, (THE_ARCHIVE, "yarn-10c0:aa"), "kit lint", "", "win"),
        ("v5.pnpm-lock.yaml", REGISTRY, TARBALL, "kit lint", "lint", "win"),
        (PNPM, REGISTRY, TARBALL, "kit lint", "lint", "win"),
        ("bun.lock", REGISTRY, TARBALL, "kit lint", "lint", "win"),
        ("Cargo.lock", REGISTRY, (THE_ARCHIVE, "sha256:aa"), "kit lint", "", ""),
        ("Gemfile.lock", REGISTRY, ("kit-1.0.0.gem", "sha256:aa"), "kit lint", "", "win"),
        ("composer.lock", REGISTRY, (THE_ARCHIVE, "sha1:aa"), "", "lint", ""),
    ],
)
def test_every_format_tells_the_same_story(samples, name, source, digest, direct, dev, conditional):
    packages = sorted(read_lock(name, samples[name].encode()).packages, key=lambda package: package.name)
    assert [package.name for package in packages] == ["kit", "lint", "tool", "win"]
    kit, lint, tool, win = packages
    assert (kit.version, lint.version, win.version) == ("1.0.0", "3.0.0", "4.0.0")
    assert (kit.origin, kit.source, kit.hashes) == ("registry", source, (digest,))
    assert (tool.origin, tool.source, tool.commit) == ("git", "https://git.example/tool", COMMIT)
    assert [package.name for package in packages if package.direct] == direct.split()
    assert [package.name for package in packages if package.dev] == dev.split()
    assert [package.name for package in packages if package.optional or package.marker] == conditional.split()


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("uv.lock", "version = 1"),
        ("poetry.lock", 'lock-version = "2'),
        ("pdm.lock", 'lock_version = "4'),
        ("pylock.toml", 'lock-version = "1'),
        ("Pipfile.lock", 'spec": 6'),
        ("classic.yarn.lock", "lockfile v1"),
        ("berry.yarn.lock", "version: 8"),
        (PNPM, "Version: '9"),
        ("bun.lock", 'Version": 1'),
        ("Cargo.lock", "version = 4"),
    ],
)
def test_an_unknown_version_is_named(samples, name, version):
    with pytest.raises(FormatError, match="unknown format version"):
        read(name, samples[name].replace(version, version + "9"))


@pytest.mark.parametrize(
    ("name", "cut_before"),
    [
        ("uv.lock", '[[package]]\nname = "win"'),
        ("poetry.lock", "[metadata]"),
        ("pdm.lock", '[[package]]\nname = "tool"'),
        ("pdm.lock", "[[package]]"),
        ("pylock.toml", '[[packages]]\nname = "win"'),
        ("classic.yarn.lock", "win@^4"),
        ("classic.yarn.lock", "=="),
        ("berry.yarn.lock", '"win@npm'),
        ("v5.pnpm-lock.yaml", "  /win"),
        (PNPM, "importers"),
        (PNPM, "snapshots"),
        (PNPM, "  lint@3.0.0: {}"),
        ("Cargo.lock", '[[package]]\nname = "win"'),
        ("Gemfile.lock", "    win (4"),
        ("go.mod", "\tgo.example/local v"),
    ],
)
def test_a_cut_between_entries_is_noticed(samples, name, cut_before):
    with pytest.raises(FormatError, match="truncated"):
        read(name, samples[name].partition(cut_before)[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("yarn.lock", "# yarn lockfile v1\n\n\n"),
        ("pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  .: {}\n"),
        ("go.mod", "module go.example/app\n"),
        ("poetry.lock", 'package = []\n[metadata]\ncontent-hash = "aa"\n'),
    ],
)
def test_a_project_may_need_nothing(name, text):
    assert read(name, text) == {}


def test_go_applies_replacements(samples):
    assert list(read("go.mod", samples["go.mod"]).values()) == [
        Package("go.example/kit", "v1.0.0", direct=True, line=5),
        Package("go.example/fork/v2", "v2.0.0", replaces="go.example/old", direct=False, line=8),
        Package("go.example/local", None, origin="path", source="../local", direct=True, line=9),
    ]


def test_pnpm_lists_its_own_release_as_a_tool(samples):
    packages = read(PNPM, TOOLS + samples[PNPM])
    assert packages.pop("pnpm").dev
    assert packages == read(PNPM, samples[PNPM])
    with pytest.raises(FormatError, match="truncated"):
        read(PNPM, TOOLS)


def test_pnpm_6_has_peers_in_brackets(samples):
    old = samples["v5.pnpm-lock.yaml"]
    new = old.replace("5.4", "'6.0'").replace("_tool@2.0.0", "(tool@2.0.0)")
    for name in ("kit", "lint", "win"):
        new = new.replace(f" /{name}/", f" /{name}@")
    assert read(PNPM, new) == read(PNPM, old)


def test_a_reformatted_pnpm_lock_reads_the_same(samples):
    assert read(PNPM, samples[PNPM].replace("{integrity", "\n      {\n        integrity")) == read(
        PNPM, samples[PNPM]
    )


def test_older_poetry_tells_of_platforms_only_on_its_edges(samples):
    lines = [
        line for line in samples["poetry.lock"].split("\n") if not line.startswith(("groups", "markers"))
    ]
    packages = read("poetry.lock", "\n".join(lines))
    assert [name for name, package in packages.items() if package.optional] == ["win"]


def test_what_only_a_projects_extra_needs_is_optional(samples):
    text = samples["uv.lock"].replace("package.dev-dependencies", "package.optional-dependencies")
    lint = read("uv.lock", text)["lint"]
    assert (lint.direct, lint.dev, lint.optional) == (True, False, True)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("uv.lock", 'version = 1\n[[package]]\nsource = { registry = "i" }'),
        ("pylock.toml", 'lock-version = "1.0"\n[[packages]]'),
    ],
)
def test_the_hosts_of_files_are_kept(name, start):
    lock = start + '\nname = "kit"\nversion = "1"\nwheels = [{ url = "https://me:a/b@Files.example/k.whl" }]'

    assert read(name, lock)["kit"].downloads == ("files.example",)


def test_composer_keeps_the_repository_of_an_archive():
    dist = {"url": "https://api.forge.example/repos/team/kit/zipball/abc"}
    lock = json.dumps({"packages": [{"name": "team/kit", "version": "1", "dist": dist}]})

    assert read("composer.lock", lock)["team/kit"].downloads == ("api.forge.example/repos/team/kit",)


def test_pnpm_keeps_a_patch():
    lock = (
        "lockfileVersion: '9.0'\npackages:\n  kit@1.0.0:\n    resolution: {}\n"
        "snapshots:\n  kit@1.0.0(patch_hash=ab12): {}\n"
    )

    assert read("pnpm-lock.yaml", lock)["kit"].hashes == (("patch", "pnpm:ab12"),)


def test_pdm_may_record_its_inputs_in_place_of_their_hash(samples):
    lock = samples["pdm.lock"].replace('content_hash = "sha256:aa"', "[metadata.lock_inputs]")

    assert read("pdm.lock", lock) == read("pdm.lock", samples["pdm.lock"])
