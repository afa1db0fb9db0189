"""Installs the last commit as users would: outside the checkout, and not as root. For `make test-install`."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fleetdeploy import __version__

ROOT = Path(__file__).parents[2]
PYTHONS = os.environ.get("PYTHONS", "python3").split()
NOBODYS_ID = 61234  # with no account, as in many containers


class User:
    def __init__(self, home, cache):
        self.home = home
        theirs = ("PYTHON", "FLEETDEPLOY", "XDG_", "VIRTUAL_ENV", "USER", "LOGNAME")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        self.environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(cache), "PATH": "/usr/bin:/bin"}
        self._identity = (
            {"user": NOBODYS_ID, "group": NOBODYS_ID, "extra_groups": []} if not os.geteuid() else {}
        )

    def run(self, *command, status=0, folder=""):
        ended = subprocess.run(
            command,
            cwd=self.home / folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **self._identity,
        )
        assert ended.returncode == status, f"{command}\n{ended.stdout}\n{ended.stderr}"
        return ended


def handed_over(folder):
    if not os.geteuid():
        subprocess.run(["chown", "-R", f"{NOBODYS_ID}:{NOBODYS_ID}", folder], check=True)
    return folder


def python(number):
    name = PYTHONS[number % len(PYTHONS)]
    return shutil.which(name) or pytest.fail(f"there is no {name}; name the interpreters in PYTHONS")


@pytest.fixture(scope="module")
def shop():
    """Holds the installers, a clone, and the wheel that was built from the clone's sdist."""
    with tempfile.TemporaryDirectory(prefix="fleetdeploy-install-") as name:
        folder = Path(name)
        subprocess.run(["git", "clone", "--quiet", "--no-local", ROOT, folder / "clone"], check=True)
        builder = User(handed_over(folder), folder / "cache")
        builder.run(python(0), "-m", "venv", "tools")
        builder.run("tools/bin/pip", "install", "pipx", "uv")
        builder.run("tools/bin/uv", "build", "--python", python(0), "--out-dir", "dist", "clone")
        yield folder


@pytest.fixture
def user(shop):
    with tempfile.TemporaryDirectory(dir=shop) as home:
        yield User(handed_over(Path(home)), shop / "cache")


def source(shop, kind):
    return next(shop.glob("dist/*.whl")) if kind == "wheel" else f"git+{(shop / 'clone').as_uri()}"


def install(shop, user, installer, what, interpreter):
    """Returns the command, and the Python that it runs on."""
    tools, on_path = shop / "tools/bin", user.home / ".local/bin/fleetdeploy"
    if installer == "pip":
        user.run(interpreter, "-m", "venv", "venv")
        user.run("venv/bin/pip", "install", what)
        return user.home / "venv/bin/fleetdeploy", user.home / "venv/bin/python"
    if installer == "pipx":
        user.run(tools / "pipx", "install", "--python", interpreter, what)
    else:
        user.run(tools / "uv", "tool", "install", "--python", interpreter, what)
    return on_path, on_path.resolve().with_name("python")


def use(user, command, interpreter, *lint_options):
    assert user.run(command, "--version").stdout == f"fleetdeploy {__version__}\n"
    for name in ("inventory", "output"):
        printed = user.run(interpreter, "-m", "fleetdeploy", "schema", name).stdout
        assert json.loads(printed)["title"] == f"fleetdeploy {name}"
    user.run(command, "demo", "--dir", "fleet")
    phase = ("phase", "knowledge-base", "--apply", "--report", "run.html", "--format", "json", *lint_options)
    report = json.loads(user.run(command, *phase, folder="fleet").stdout)
    assert {change["status"] for change in report["changes"]} == {"expected"}
    assert "</script>" in (user.home / "fleet/run.html").read_text()
    assert "home" in user.run(command, "lint", "--explain", "home-path").stdout


@pytest.mark.parametrize(
    ("installer", "kind", "number"),
    [
        *(("pip", "wheel", 0), ("pipx", "wheel", 1), ("uv", "wheel", 2)),
        *(("pip", "git", 2), ("pipx", "git", 0), ("uv", "git", 1)),
    ],
)
def test_each_way_to_install(shop, user, installer, kind, number):
    command, interpreter = install(shop, user, installer, source(shop, kind), python(number))

    use(user, command, interpreter)

    assert "id_ed25519" in user.run(command, "lint", status=1, folder="fleet").stdout


def test_the_lowest_versions_and_no_semgrep(shop, user):
    """One install tries both, since semgrep would raise several of the lower bounds."""
    uv, command = shop / "tools/bin/uv", user.home / "venv/bin/fleetdeploy"
    elsewhere = ("--python-platform", "x86_64-apple-darwin", "--no-header", "--no-annotate")
    lowest = ("--resolution", "lowest-direct", "--extra", "notify", "--python", python(0))
    user.run(uv, "pip", "compile", *elsewhere, *lowest, "-o", "pins.txt", shop / "clone/pyproject.toml")
    assert "semgrep" not in (user.home / "pins.txt").read_text()
    user.run(uv, "venv", "--python", python(0), "venv")
    user.run(uv, "pip", "install", "--python", "venv", "--no-deps", "-r", "pins.txt", source(shop, "wheel"))

    use(user, command, command.with_name("python"), "--no-lint")

    lint = user.run(command, "lint", status=3, folder="fleet")
    assert (lint.stdout, "semgrep is not installed" in lint.stderr) == ("", True)
    assert "--no-lint" in user.run(command, "phase", "sync", "--apply", status=3, folder="fleet").stderr
