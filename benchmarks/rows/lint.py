"""`fleetdeploy lint` against a default `semgrep scan` with the same rules."""

import tempfile
from pathlib import Path

from benchmarks.results import Figure, Result
from benchmarks.rows.start_up import saying
from benchmarks.setting import Setting
from benchmarks.timing import race
from fleetdeploy.resources import bundled

_SCRIPT = (
    "#!/bin/sh\n# Job {number}.\nset -eu\n" + 'rsync -a "$HOME/notes/{number}/" backup.example:notes/\n' * 15
)
_INVENTORY = """
agents: {a: {home: /srv/a}, b: {home: /srv/b}}
phases: {name: p, steps: {copy: {src: jobs, dest: jobs}}}
"""


def lint(setting: Setting) -> Result:
    rules = [f"--config={rule}" for rule in bundled("lint_rules").glob("*.yaml")]
    semgrep = ["semgrep", "scan", "--error", "--metrics=off", "--disable-version-check", *rules]
    ours, one, count = ["fleetdeploy", "lint"], "templates/jobs/0.sh", setting.sizes.linted_files
    with tempfile.TemporaryDirectory() as scratch:
        bare, fleet = Path(scratch, "bare"), Path(scratch, "fleet")
        _write_jobs(bare, count)
        _write_jobs(fleet, count)
        (fleet / "inventory.yaml").write_text(_INVENTORY)
        cases = {
            "semgrep scan, one file": ([*semgrep, one], bare),
            "one file": ([*ours, one], bare),
            f"{count:,} files": (ours, bare),
            f"one file of an inventory that ships {count:,}": ([*ours, one], fleet),
            "that whole inventory": (ours, fleet),
        }
        times = race({name: saying("home-path", *case, 1) for name, case in cases.items()}, setting.rounds)
    (_, scan), *others = times.items()
    figures = [
        Figure(f"{name}: against semgrep on one", each.seconds / scan.seconds) for name, each in others
    ]
    return Result("Lint", figures, times)


def _write_jobs(folder: Path, count: int) -> None:
    """One file in fifty holds a literal."""
    (folder / "templates/jobs").mkdir(parents=True)
    for number in range(count):
        planted = "" if number % 50 else "cd /home/maria\n"
        (folder / f"templates/jobs/{number}.sh").write_text(_SCRIPT.format(number=number) + planted)
