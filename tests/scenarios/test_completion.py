"""Shell completion."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from click.shell_completion import BashComplete

from fleetdeploy.cli.group import cli
from tests.project import COMMAND, PATIENCE_SECONDS

INVENTORY = """
ansible_inventory: hosts.sh
groups: {production: {protected: true}}
agents: {bob: {groups: workers}, wendy: , "w$(date)": }
checks: [{name: memory-pulled}, {name: two words}]
phases: {name: sync}
"""


@pytest.fixture
def folder(project, monkeypatch):
    project.write("hosts.sh", "#!/bin/sh\ntouch ran\n", 0o755)
    project.inventory(INVENTORY)
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("FLEETDEPLOY_INVENTORY", raising=False)
    return project.folder


def completed(line):
    *words, typed = line.split(" ")
    return [item.value for item in BashComplete(cli, {}, "fleetdeploy", "_").get_completions(words, typed)]


def test_names_come_from_the_inventory_and_nothing_is_run(folder):
    (folder / "other.yaml").write_text("phases: [{name: other}]")
    expected = {
        "compa": ["compare"],
        "phase ": ["sync"],
        "phase -i other.yaml ": ["other"],
        "check ": ["memory-pulled"],
        "compare ": ["production", "workers"],
        "snapshot --limit ": ["bob", "wendy", "production", "workers"],
        "deps fleet --limit bob,w": ["bob,wendy", "bob,workers"],
    }

    assert {line: completed(line) for line in expected} == expected
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    "content", [b"agents: [", b"\xff\xfe\x00", b"", b"[a]", b"phases: [[1], {name: [x]}]", None]
)
def test_a_broken_inventory_completes_nothing(folder, content):
    (folder / "inventory.yaml").unlink()
    os.mkfifo("inventory.yaml") if content is None else (folder / "inventory.yaml").write_bytes(content)

    assert completed("phase ") == []


SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(fleetdeploy completion bash)"'),
    "zsh": (["-f", "-i"], 'autoload compinit; compinit -uD; eval "$(fleetdeploy completion zsh)"'),
}


@pytest.fixture
def environment(project):
    return project.environment | {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}", "TERM": "dumb"}


def require(shell):
    if shell != "bash" and not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_in_a_real_shell(environment, folder, shell):
    require(shell)
    options, setup = SHELLS[shell]
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(["setsid", "-wc", shell, *options], env=environment, **terminal)
    # Ctrl-A goes to the start of the completed line, to print it rather than run it.
    os.write(ours, f"{setup}\nfleetdeploy phase sy\t--limit bob,wo\t\x01printf '<%s>' \n".encode())
    screen = b""
    try:
        while not re.search(rb"<fleetdeploy>.*\n", screen):
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], screen
            screen += os.read(ours, 4096)
            os.write(ours, b"\n" if b"<fleetdeploy>" in screen else b"")
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)

    assert b"<fleetdeploy><phase><sync><--limit><bob,workers>" in screen


def test_in_real_fish(environment, folder):
    require("fish")
    script = 'fleetdeploy completion fish | source; complete -C "fleetdeploy phase sync --limit bob,wo"'

    assert subprocess.check_output(["fish", "--no-config", "-c", script], env=environment) == b"bob,workers\n"
