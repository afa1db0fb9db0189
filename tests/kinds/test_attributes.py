"""ACLs and capabilities, as far as the agent can tell."""

import os
from dataclasses import replace

import pytest

from fleetdeploy.diff.compare import compare
from fleetdeploy.kinds.file import stamping
from fleetdeploy.kinds.scan import Stamps
from fleetdeploy.masking import Redactor
from fleetdeploy.snapshot.collect import collect
from tests.diff.states import Home

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to set a capability")

NAMES = ("plain", "a\nb", "back\\134slash", "x =ep", "\udcff")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(stamping, "_SECONDS_OF_A_TICK", -60)  # every stamp is old enough
    (tmp_path / "w/sub").mkdir(parents=True)
    for name in NAMES:
        (tmp_path / "w" / name).touch()
    home = Home(tmp_path)
    home.watch = replace(home.watch, cron=())
    home.sh('for f in w/*; do setfacl -m u:nobody:r "$f"; [ -d "$f" ] || setcap cap_kill+ep "$f"; done')
    return home


def look(home, stamps):
    return collect("a", home.connection, home.watch, Redactor(b"key"), stamps)


def with_tools(home, monkeypatch, **bodies):
    for name, body in bodies.items():
        (home.folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (home.folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home.folder}:{os.environ['PATH']}")
    other = Home(home.folder)
    other.watch = home.watch
    return other


def test_they_are_read_under_any_name_and_again_only_once_a_stamp_has_moved(home, monkeypatch):
    first = Stamps()
    before = look(home, first)
    for name in NAMES:
        (fields,) = before.files.records[f"w/{name}"]
        assert (fields["acl"], fields["capabilities"]) == ("user:nobody:r--,group::r--", "cap_kill=ep")
    spied = with_tools(
        home, monkeypatch, getfacl=f'echo "$@" >>{home.folder}/asked; exec /usr/bin/getfacl "$@"'
    )

    assert look(spied, Stamps(first.now)).files.records == before.files.records
    assert "w/" not in (home.folder / "asked").read_text()

    # A ctime is told in whole seconds, and here none has to pass.
    home.sh("setcap cap_setuid+ep w/plain; setfacl -x u:nobody w/sub; touch -d 2001-01-01 w/plain w/sub")
    changes = compare(before, look(home, Stamps(first.now))).changes
    assert [(each.key, each.fields, each.losses) for each in changes] == [
        ("w/plain", ("capabilities",), ("capability lost",)),
        ("w/sub", ("acl",), ()),
    ]


@pytest.mark.parametrize(
    ("command", "key", "field"),
    [
        ("setcap cap_kill+ep", "w/a/b/file", "capabilities"),
        ("setfacl -m u:nobody:r", "w/a/b/file", "acl"),
        ("setfacl -d -m u:nobody:r", "w/a/b", "acl"),
    ],
)
def test_the_only_one_in_a_folder_is_found(tmp_path, command, key, field):
    home = Home(tmp_path)
    home.watch = replace(home.watch, cron=())
    home.sh(f"mkdir -p w/a/b && touch w/a/b/file && {command} {key}")

    records = look(home, Stamps()).files.records

    assert [each for each, (fields,) in records.items() if field in fields] == [key]


def test_what_could_not_be_told_is_no_change(home, monkeypatch):
    told = home.snapshot()
    untold = with_tools(
        home, monkeypatch, getfacl="echo 'bad option' >&2; exit 2", getcap="kill -9 $$"
    ).snapshot()

    assert untold.files.scope.attributes == ()
    assert compare(told, untold).changes == compare(untold, told).changes == []
