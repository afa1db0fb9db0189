"""Scripts that follow one another in one session."""

import threading

import pytest

from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.ssh import transport
from tests.hosts.host import wait_until


@pytest.fixture
def connection(ssh, web, monkeypatch):
    monkeypatch.setattr(transport, "_SECONDS_A_SHELL_WAITS", 600)
    monkeypatch.setattr(transport, "_SECONDS_FOR_A_SHELL_TO_BEGIN", 600)
    return Connection(ssh.transport("web"), None, 60, threading.Event())


def told(connection, text, first=":", *, shares_shell=True):
    frames = connection.run_script(f'{first}\nfd_tell it "{text}"', shares_shell=shares_shell)
    assert frames.problem is None
    return frames["it"].text


def test_they_share_a_shell_and_none_of_its_state(connection, web):
    connection.open()
    shell, home = told(connection, "$$ $PWD").split()

    told(connection, "", "cd /; umask 777; export LEFT=over")

    assert told(connection, "$$ $PWD ${LEFT-none}") == f"{shell} {home} none"
    assert told(connection, "$(umask)") != "0777"
    assert web.log().count("Starting session: ") == 1


def test_any_other_script_ends_it_and_so_does_asking(connection, web):
    connection.open()
    shells = [told(connection, "$$"), told(connection, "$$", shares_shell=False), told(connection, "$$")]
    connection.end_shell()

    assert len({*shells}) == 3
    wait_until(lambda: not {*shells} & {*web.run("ls /proc").split()})


def test_a_script_that_exits_or_is_no_script_fails_and_the_next_one_runs(connection):
    connection.open()

    assert "cut off (exit status 7" in connection.run_script("fd_tell a; exit 7", shares_shell=True).problem
    assert "(exit status 2" in connection.run_script("fi", shares_shell=True).problem
    assert told(connection, "again") == "again"


def test_one_that_has_waited_long_is_not_trusted(connection, monkeypatch):
    connection.open()
    shell = told(connection, "$$")
    monkeypatch.setattr(transport, "_SECONDS_A_SHELL_WAITS", 0)

    assert told(connection, "$$") != shell


def test_a_forced_command_that_holds_the_output_back_still_works(connection, web, monkeypatch):
    monkeypatch.setattr(transport, "_SECONDS_FOR_A_SHELL_TO_BEGIN", 0.1)
    web.configure_sshd('ForceCommand sh -c "$SSH_ORIGINAL_COMMAND" | dd obs=1M 2>/dev/null')
    connection.open()

    assert told(connection, "whole") == "whole"
