import fcntl
import os
import pty
import select
import termios

from tests.project import PATIENCE_SECONDS
from tests.recovery.support import tree

FILE_STEPS = (
    {"copy": {"dest": "app/new/conf", "content": "it's !$x\n"}},
    {"copy": {"dest": "app/old", "content": "second\n", "validate": "grep -q second %s"}},
    {"symlink": {"dest": "app/current", "target": "new"}},
    {"remove": "app/junk"},
)
BEFORE = "mkdir -p app/junk app/v1; echo first >app/old; touch 'app/junk/a b'; ln -s v1 app/current"


def owners(host, *paths):
    return host.run(f"cd {host.home}; stat -c %U:%G {' '.join(paths)}", user="root").split()


def typing(project, password, *arguments, status=0):
    """Runs the command with --ask-sudo-pass at a terminal. Also returns all that the terminal showed."""
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb"):
        process = project.start(
            *arguments, "--ask-sudo-pass", "--format", "json", stdin=theirs, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )  # fmt: skip
        shown = b""
        while b"password: " not in shown:
            assert select.select([terminal], [], [], PATIENCE_SECONDS)[0]
            shown += os.read(ours, 4096)
        terminal.write(f"{password}\n".encode())
        run = project.finish(process, status)
        while select.select([terminal], [], [], 0)[0]:
            shown += os.read(ours, 4096)
    return run, shown.decode()


def deploy_and_roll_back(project, home, *more_steps):
    """`home` has what BEFORE makes."""
    before = tree(home / "app")
    run = {"run": {"command": "echo ran >app/ran", "undo": "rm app/ran"}}
    checks = "checks: [{name: speaks, run: {command: echo hello, contains: hello}}]"
    expect = [{"kind": "file", "match": "app/ran"}, {"kind": "file", "match": "app/new"}]
    project.phase(*FILE_STEPS, run, *more_steps, top=f"watch: {{files: [app]}}\n{checks}", expect=expect)

    applied = project.apply("--no-lint")

    assert {"app/new/conf", "app/old", "app/current", "app/junk/a b", "app/ran"} <= {
        key for (key,) in applied.changes("key")
    }
    assert [check["passed"] for check in applied.json["checks"]] == [True, True]
    assert (home / "app/current/conf").read_text() == "it's !$x\n"
    assert project.report("rollback", "--apply").changes() == []
    assert tree(home / "app") == before
