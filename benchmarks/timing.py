"""Times whole commands, in turns."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

BIN = Path(sys.executable).parent
_STOPWATCH = Path(__file__).with_name("stopwatch.py")
# These would slow a command, or lead it to the user's own files.
_LEFT_OUT = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "SSH_", "FLEETDEPLOY_", "ANSIBLE_", "XDG_")


class NotDoneError(Exception):
    """A command did not do the work, so its time means nothing."""


@dataclass(frozen=True)
class Sample:
    """`cpu` includes the command's children, as does `megabytes`, the peak of the largest process."""

    seconds: float
    cpu: float
    megabytes: float
    own_megabytes: float
    output: str = ""


Contender = Callable[[], Sample]


@dataclass(frozen=True)
class Samples:
    each: Sequence[Sample]

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.each)

    @property
    def cpu(self) -> float:
        return statistics.median(sample.cpu for sample in self.each)

    @property
    def megabytes(self) -> float:
        return max(sample.megabytes for sample in self.each)

    @property
    def own_megabytes(self) -> float:
        return max(sample.own_megabytes for sample in self.each)


def require(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise NotDoneError(f"{what}: expected {str(expected)[:300]}, found {str(found)[:300]}")


def timed(command: Sequence[object], folder: Path, *, status: int = 0, **variables: str) -> Sample:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
    environment |= {"HOME": str(folder.parent), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables}
    with tempfile.TemporaryDirectory() as scratch:
        figures, stdout, stderr = (Path(scratch, name) for name in ("figures", "stdout", "stderr"))
        with stdout.open("w") as output, stderr.open("w") as errors:
            ended = subprocess.run(
                [sys.executable, "-IS", _STOPWATCH, figures, *map(str, command)],
                cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=errors,
            )  # fmt: skip
        said, complained = stdout.read_text(errors="replace"), stderr.read_text(errors="replace")
        if ended.returncode != status or not figures.exists():
            name = " ".join(map(str, command))[:200]
            raise NotDoneError(f"`{name}` exited {ended.returncode}:\n{said[-2000:]}\n{complained[-2000:]}")
        seconds, cpu, largest, own = map(float, figures.read_text().split())
    return Sample(seconds, cpu, largest / 1024, own / 1024, said)


def race(contenders: Mapping[str, Contender], rounds: int, once: Collection[str] = ()) -> dict[str, Samples]:
    """They take turns, so that a busy moment hits all alike. Those in `once` are too slow to repeat."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name, contender in contenders.items():
            if number == 0 or name not in once:
                sample = contender()
                samples[name].append(replace(sample, output=""))
                print(f"  {name}: {sample.seconds:.2f} s, {sample.cpu:.2f} s CPU", file=sys.stderr)
    return {name: Samples(each) for name, each in samples.items()}
