"""What happens on the agent in the middle of a look."""

import hashlib
import json
import math
import os
import time

import pytest

from fleetdeploy.kinds.file import stamping, walk
from fleetdeploy.kinds.file.files import Files
from fleetdeploy.kinds.scan import Scan, Stamps
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.store.stamps import StampCache
from tests.diff.states import Home


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(stamping, "_SECONDS_OF_A_TICK", -60)  # every stamp is old enough
    return Home(tmp_path)


def listed(home, stamps, before_reading=":"):
    """The command runs once, between the walk and the reading of what it found."""
    scan = Scan(str(home.folder), home.watch, Redactor(b"key"), AgentState("a"))
    files, done = Files(scan, stamps), home.folder / "done"
    meddle = f"[ -e {done} ] || (cd {home.folder}; touch done; {before_reading})"
    while script := files.script(scan):
        for place in ('  fd_read_all "$@"', "fd_list_plain 'unsettled 0'"):
            script = script.replace(place, f"{meddle}\n{place}")
        files.parse(scan, home.connection.run_script(script))
    assert done.exists() or before_reading == ":"
    done.unlink(missing_ok=True)
    assert scan.state.unknown == []
    return dict(scan.state.files.records)


@pytest.mark.parametrize("is_later", [False, True], ids=["first look", "later look"])
@pytest.mark.parametrize("swap", ["mv w x; mv v w; mv x v", "mv w/sub x; mv v/sub w/sub; mv x v/sub"])
def test_a_swapped_folder_leaves_no_file_with_anothers_digest(home, is_later, swap):
    home.sh("mkdir -p one/sub two/sub; echo 1 >one/sub/f; echo 2 >two/sub/f; ln -s one w; ln -s two v")
    truth, stamps = listed(home, Stamps()), Stamps(home.other_stamps if is_later else {})

    listed(home, stamps, swap)
    home.sh(swap)

    assert listed(home, Stamps(stamps.now)) == truth


def test_odd_names_and_hard_links_are_known_by_their_stamps(home):
    (home.folder / "w").mkdir()
    for name in ("-n", "a\nb", "end\n", "back\\slash", "q'\"", "a:b", " ", os.fsdecode(b"\xff")):
        (home.folder / "w" / name).write_bytes(os.fsencode(name))
    home.sh("ln w/-n w/twin")
    first, later = Stamps(), Stamps(home.other_stamps)

    assert listed(home, first) == listed(home, later) == listed(home, Stamps(later.now))
    (name,) = home.other_stamps
    assert json.loads(first.now[name]) == json.loads(later.now[name])


@pytest.mark.parametrize("perl", [None, "exit 1", "cat >/dev/null", "echo =QUJD; kill -9 $$"])
@pytest.mark.parametrize("openssl", [None, "exit 1", "printf 00; kill -9 $$", "head -c 32 /dev/zero"])
def test_each_file_gets_its_own_digest_whatever_the_tools_do(tmp_path, monkeypatch, openssl, perl):
    (tmp_path / "w").mkdir()
    names = ("plain", "a\nb", "a\\nb", "a\\n\nb", "a\n\nb", "*star", "=QUJD", "a\n=QUJD", "-n")
    for name in names:
        (tmp_path / "w" / name).write_text(name)
    for tool, code in {"openssl": openssl, "perl": perl}.items():
        if code:
            (tmp_path / tool).write_text(f"#!/bin/sh\n{code}\n")
            (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    files = listed(Home(tmp_path), Stamps())

    expected = [Redactor(b"key").digest(hashlib.sha256(name.encode()).hexdigest()) for name in names]
    assert [files[f"w/{name}"][0]["digest"] for name in names] == expected


@pytest.mark.parametrize("count", [1, 2, 3, 1500])
@pytest.mark.parametrize("setting", ["PERL_UNICODE=", "PERL_UNICODE=SDA", "PERLIO=:crlf"])
def test_perl_reads_what_the_other_tools_do_and_spares_every_later_reading(home, monkeypatch, count, setting):
    (home.folder / "w/sub").mkdir(parents=True)
    for number in range(count):
        (home.folder / f"w/sub/{'é' * 40}\r{number}").write_text(str(number))
    home.sh("mkfifo w/pipe; ln -s sub w/link; echo >'w/a\nb'")
    monkeypatch.setenv(*setting.split("="))
    home, with_perl, without = Home(home.folder), Stamps(), Stamps()
    files = listed(home, with_perl)
    monkeypatch.setattr(walk, "FUNCTIONS", walk.FUNCTIONS.replace("fd_has perl", "false"))

    assert files == listed(home, without)
    (name,) = home.other_stamps
    assert json.loads(with_perl.now[name]) == json.loads(without.now[name])
    assert len(json.loads(with_perl.now[name])[0]) > count


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to give files away")
def test_an_owner_keeps_its_name_when_the_file_that_stood_for_it_vanishes(home):
    home.sh("mkdir w; touch w/a w/b; chown nobody w/a w/b")
    stamps = Stamps()
    listed(home, stamps)
    first, other = os.listdir(home.folder / "w")
    del stamps.now["owners"]

    files = listed(home, Stamps(stamps.now), f"rm w/{first}")

    assert (f"w/{first}" in files, files[f"w/{other}"][0]["owner"]) == (False, "nobody")


def test_what_a_rehash_found_is_kept_though_its_command_stores_nothing(tmp_path):
    usual, rehashing = (
        StampCache(tmp_path, reads=True, writes=True),
        StampCache(tmp_path, reads=False, writes=False),
    )
    usual.save("known", {"stamp": "stale"}, 1)

    for key_id in ("known", "unknown"):
        rehashing.save(key_id, {"stamp": "true"}, 1)

    assert [usual.load(key_id, math.inf)[0] for key_id in ("known", "unknown")] == [{"stamp": "true"}, {}]


def test_stamps_are_trusted_only_for_so_long_since_all_was_read(tmp_path):
    cache, now = StampCache(tmp_path, reads=True, writes=True), int(time.time())

    for read_at, trusted in ((now - 3600, {"a": "b"}), (now - 90_000, {})):
        cache.save("key", {"a": "b"}, read_at)
        assert cache.load("key", 86400)[0] == trusted
        assert cache.load("key", math.inf) == ({"a": "b"}, read_at)
