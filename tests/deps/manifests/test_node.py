import pytest

from tests.deps.manifests.trees import errors, findings, npm_lock, package_json

LOCK = {"package-lock.json": npm_lock(ms="2.1.3")}
STALE = ["package.json:3 stale-lock"]


@pytest.mark.parametrize(
    ("dependencies", "expected"),
    [
        ({"ms": "^2"}, []),
        ({"ms": "^1"}, STALE),
        ({"ms": "latest"}, []),
        ({"gone": "latest"}, STALE),
        ({"alias": "npm:ms@^2"}, []),
        ({"alias": "npm:ms@^1"}, STALE),
        ({"near": "link:../near"}, []),
        ({"ms": "git+https://me:hunter2@git.example/ms.git#main"}, STALE),
        ({"ms": "catalog:"}, STALE),
        ({"ms": 2}, ["package.json:3 unreadable"]),
    ],
)
def test_specifiers(dependencies, expected):
    files = {"package.json": package_json(dependencies), **LOCK}
    assert errors(files) == expected
    assert "hunter2" not in repr(findings(files))


def test_overrides():
    assert errors({"package.json": package_json({"ms": "^1"}, overrides={"ms": "2.1.3"}), **LOCK}) == []
    assert errors({"package.json": package_json({"ms": "^1"}, resolutions={"ms": "2.1.3"}), **LOCK}) == STALE
    assert errors({"package.json": package_json({}, overrides={"ms": "1"}), **LOCK}) == [
        "package.json:4 stale-lock"
    ]


def test_a_reference_in_an_override_excuses_nothing():
    assert errors({"package.json": package_json({"ms": "^1"}, overrides={"ms": "$ms"}), **LOCK}) == STALE


def test_workspaces():
    files = {
        "package.json": package_json({}, workspaces=["{apps,libs}/**", "!libs/old"]),
        "apps/web/package.json": package_json({"ms": "^2", "ui": "*"}),
        "libs/x/ui/package.json": package_json({"ms": "^1"}, name="ui"),
        "libs/old/package.json": package_json({"ms": "^2"}),
        **LOCK,
    }
    assert errors(files) == ["libs/old/package.json:3 no-lock", "libs/x/ui/package.json:3 stale-lock"]


def test_a_catalog_s_range_is_reported_where_it_is_written():
    files = {
        "package.json": package_json({"ms": "catalog:old"}),
        "pnpm-workspace.yaml": "catalogs:\n  old:\n    ms: ^1\n",
        **LOCK,
    }
    assert errors(files) == ["pnpm-workspace.yaml:3 stale-lock"]
