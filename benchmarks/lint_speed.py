"""Times `fleetdeploy lint` against a default `semgrep scan` with the same rules."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleetdeploy.resources import bundled

ROUNDS = 7
FILES = 1000
BIN = Path(sys.executable).parent
SCRIPT = (
    "#!/bin/sh\n# Job {number}.\nset -eu\n" + 'rsync -a "$HOME/notes/{number}/" backup.example:notes/\n' * 15
)
INVENTORY = """
agents: {a: {home: /srv/a}, b: {home: /srv/b}}
phases: {name: p, steps: {copy: {src: jobs, dest: jobs}}}
"""


def timed(command: list[str], folder: Path, expected: str) -> float:
    started = time.perf_counter()
    environment = os.environ | {"HOME": str(folder.parent), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if expected not in result.stdout:
        sys.exit(f"{command} did not find the planted path:\n{result.stdout}{result.stderr}")
    return seconds


def write_jobs(folder: Path) -> None:
    """One file in fifty holds a literal."""
    (folder / "templates/jobs").mkdir(parents=True)
    for number in range(FILES):
        planted = "" if number % 50 else "cd /home/maria\n"
        (folder / f"templates/jobs/{number}.sh").write_text(SCRIPT.format(number=number) + planted)


def main() -> None:
    rules = [f"--config={rule}" for rule in bundled("lint_rules").glob("*.yaml")]
    semgrep = ["semgrep", "scan", "--metrics=off", "--disable-version-check", *rules]
    lint, one = ["fleetdeploy", "lint"], "templates/jobs/0.sh"
    with tempfile.TemporaryDirectory() as scratch:
        bare, fleet = Path(scratch, "bare"), Path(scratch, "fleet")
        write_jobs(bare)
        write_jobs(fleet)
        (fleet / "inventory.yaml").write_text(INVENTORY)
        cases = {
            "semgrep scan, one file": ([*semgrep, one], bare),
            "lint, one file": ([*lint, one], bare),
            f"lint, {FILES} files": (lint, bare),
            f"lint, one file of an inventory that ships {FILES}": ([*lint, one], fleet),
            f"lint, an inventory that ships {FILES}": (lint, fleet),
        }
        rounds = [{name: timed(*case, "home-path") for name, case in cases.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in cases}
    for name, seconds in medians.items():
        print(f"{name:50} {seconds:5.2f} s  {seconds / medians['semgrep scan, one file']:.2f}")


if __name__ == "__main__":
    main()
