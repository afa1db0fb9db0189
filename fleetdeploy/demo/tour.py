"""Runs the real commands on the scratch fleet, and checks that each ends as it should."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fleetdeploy import shell
from fleetdeploy.demo.scratch import build, stop_pulling
from fleetdeploy.errors import Exit


@dataclass(frozen=True)
class _Act:
    story: str
    command: str
    expected: Exit
    stage: Callable[[Path], None] | None = None


_ACTS = (
    _Act(
        "A script holds one agent's key path. Lint refuses it before any agent is touched.",
        "phase push-notes --apply",
        Exit.FINDINGS,
    ),
    _Act(
        "A good phase. Each change that it causes was declared, so it lands everywhere.",
        "phase sync --apply",
        Exit.CLEAN,
    ),
    _Act(
        "An installer exits 0, but drops a cron job. The diff names it, and the rollout stops at the canary.",
        "phase nightly-backup --apply",
        Exit.FINDINGS,
    ),
    _Act("A rollback brings the job back, and a third snapshot proves it.", "rollback --apply", Exit.CLEAN),
    _Act(
        "A worker inherits the coordinator's heartbeat. A check stops it, and the phase rolls itself back.",
        "phase tune-heartbeat --apply",
        Exit.FINDINGS,
    ),
    _Act(
        "One agent's sync fails in silence. Its stamp has stopped moving.",
        "check",
        Exit.FINDINGS,
        stop_pulling,
    ),
)

_TO_TRY = """
The scratch fleet is in {folder}
Try:

  cd {quoted}
  {program} lint --fix
  {program} status
  {program} log
  {program} show --limit sith
  {program} phase knowledge-base
  {program} phase knowledge-base --apply
  {program} snapshot --name calm
  rm agents/bob/workspace/MEMORY.md
  {program} diff calm

Delete the folder when you are done; nothing outside it was changed."""


def tour(folder: Path | None, *, can_lint: bool) -> Exit:
    folder = build(folder)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FLEETDEPLOY_")}
    print("Five agents, each a folder on this machine with a crontab file of its own.")
    if not can_lint:
        print("semgrep is missing here, so the act about lint is left out, and phases take --no-lint.")
    for number, act in enumerate(_ACTS if can_lint else map(_without_lint, _ACTS[1:]), 1):
        if act.stage:
            act.stage(folder)
        print(f"\n{number}. {act.story}\n\n$ fleetdeploy {act.command}", flush=True)
        command = [sys.executable, "-m", "fleetdeploy", *act.command.split()]
        # Progress would bury the reports, so it is kept for when something goes wrong.
        run = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        if run.returncode != act.expected:
            sys.stderr.write(run.stderr.decode(errors="replace"))
            print(
                f"error: that should have exited {act.expected:d}, not {run.returncode}; see {folder}",
                file=sys.stderr,
            )
            return Exit.UNKNOWN if run.returncode == Exit.UNKNOWN else Exit.BUG
        print(f"(exit status {run.returncode})")
    print(_TO_TRY.format(folder=folder, quoted=shell.quote(str(folder)), program=_program()))
    return Exit.CLEAN


def _without_lint(act: _Act) -> _Act:
    return replace(act, command=f"{act.command} --no-lint") if act.command.startswith("phase ") else act


def _program() -> str:
    """How to run us from another folder, also when our virtualenv is not activated."""
    script = Path(sys.executable).with_name("fleetdeploy")
    on_path = shutil.which("fleetdeploy")
    if on_path and (not script.exists() or os.path.samefile(on_path, script)):
        return "fleetdeploy"
    return shell.quote(str(script)) if script.exists() else f"{shell.quote(sys.executable)} -m fleetdeploy"
