"""Commands that do next to nothing."""

import sys
import tempfile
from pathlib import Path

from benchmarks.hosts import PACKAGES, lock_file
from benchmarks.results import Bound, Figure, Result
from benchmarks.setting import Setting
from benchmarks.timing import Contender, Sample, race, require, timed

_RUNS_IN_A_ROUND = 5


def start_up(setting: Setting) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        for release, name in enumerate(("old", "new")):
            (folder / name).mkdir(parents=True)
            (folder / name / "uv.lock").write_text(lock_file(release))
        deps_diff = ["fleetdeploy", "deps", "diff", "old/uv.lock", "new/uv.lock"]
        contenders = {
            "python -c pass": saying("", [sys.executable, "-c", "pass"], folder),
            "--help": saying("Usage:", ["fleetdeploy", "--help"], folder),
            "deps diff": saying("package-0", deps_diff, folder, status=1),
        }
        times = race(contenders, setting.rounds * _RUNS_IN_A_ROUND)
    bare, helping, diffing = (each.seconds for each in times.values())
    figures = [
        Figure("`--help`: times a bare Python", helping / bare, Bound("at most", 8)),
        Figure(
            f"`deps diff` of {PACKAGES} packages: times a bare Python", diffing / bare, Bound("at most", 20)
        ),
    ]
    return Result("Start-up", figures, times)


def saying(words: str, command: list[str], folder: Path, status: int = 0) -> Contender:
    def run() -> Sample:
        sample = timed(command, folder, status=status)
        require(words in sample.output, True, f"`{' '.join(command[:3])}` says `{words}`")
        return sample

    return run
