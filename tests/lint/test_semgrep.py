import json
import os
import signal
import sys
import tempfile

import pytest

from fleetdeploy.errors import CannotLookError
from fleetdeploy.lint import semgrep
from fleetdeploy.model.finding import LintSource
from tests.lint.support import scan

GUILTY = [LintSource("sync.sh", b"cd /home/maria\n")]
END_MARK = {"check_id": "fleetdeploy-end-of-file", "path": "targets/0"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a script in semgrep's place beside the interpreter."""
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))

    def script(body):
        (tmp_path / "semgrep").write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "semgrep").chmod(0o755)

    return script


def answer(scanned=("targets/0",), results=(END_MARK,), errors=()):
    return f"echo '{json.dumps({'paths': {'scanned': scanned}, 'results': results, 'errors': errors})}'"


def test_the_surroundings_change_nothing_and_are_left_as_they_were(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".semgrepignore").write_text("*\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("HOME", "XDG_CONFIG_HOME", "PATH", "SEMGREP_RULES", "SEMGREP_BASELINE_COMMIT"):
        monkeypatch.setenv(name, str(tmp_path))
    assert len(scan(GUILTY)) == 1
    assert sorted(os.listdir(tmp_path)) == [".git", ".semgrepignore"]


def test_without_text_semgrep_is_not_started(install):
    install("exit 2")
    assert scan([]) == []


@pytest.mark.usefixtures("install")
def test_a_missing_semgrep_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CannotLookError, match=r"not installed.*pip install"):
        scan(GUILTY)


def test_missing_rules_are_no_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(semgrep, "bundled", lambda _: tmp_path)
    with pytest.raises(CannotLookError, match="rules are missing"):
        scan(GUILTY)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f"{answer()}; exit 7", "exit status 7"),
        ("kill -KILL $$", "killed by signal 9"),
        ("true", "can't be understood"),
        ("echo []", "can't be understood"),
        (answer(scanned=[]), "did not scan sync.sh"),
        (answer(results=[]), "did not scan sync.sh"),
        (answer(scanned=["targets/0", "other"]), "not given"),
        (answer(errors=[{"type": "Timeout", "path": "targets/0"}]), "error on sync.sh"),
        (answer(errors=[{"type": "Too many matches", "path": "targets/0"}]), "too many literals"),
    ],
    ids=range(9),
)
def test_a_doubtful_answer_is_no_pass(body, reason, install):
    install(body)
    with pytest.raises(CannotLookError, match=reason):
        scan(GUILTY)


def test_a_hung_semgrep_is_no_pass(install, monkeypatch):
    install("exec sleep 600")
    monkeypatch.setattr(semgrep, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(CannotLookError, match="did not finish"):
        scan(GUILTY)


def test_an_interruption_ends_semgrep(install, tmp_path):
    # The pipe fills until we read it, so the signal arrives only once we are waiting.
    install(f"echo $$ >'{tmp_path}/pid'; head -c 2000000 /dev/zero; kill -USR1 $PPID; exec sleep 600")
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            scan(GUILTY)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_semgrep_that_was_built_without_its_engine_is_missing(install):
    install("echo 'Failed to find semgrep-core in PATH or in the semgrep package.' >&2; exit 2")
    with pytest.raises(CannotLookError, match="without its engine"):
        scan(GUILTY)
    assert not semgrep.is_usable()
