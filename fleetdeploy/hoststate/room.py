"""Decides which versions an agent keeps, within its limits. It touches nothing."""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from datetime import date, timedelta
from enum import Enum, auto

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model.file_records import versions_in
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.model.watch import Keep

# The folders under `kept/`. Any other version waits in one named for the day when it was replaced.
CURRENT, BASELINE = "now", "baseline"

KEPT_DAYS = 90
MOST_FILES = 20_000
_BLOCK = 4096
_MOST_BYTES_LEFT_FREE = 1 << 30


class NoRoom(Enum):
    TOO_LARGE = auto()
    OVER_THE_TOTAL = auto()
    TOO_MANY = auto()
    DISK = auto()


@frozen
class KeptFile:
    folder: str  # in the records
    name: str
    inode: int
    uid: int
    size: int

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def place(self) -> str:
        return self.folder.rpartition("/")[2]


@mutable
class Allotment:
    """`new` and `moves` give each copy's folder under `kept/`."""

    new: dict[str, str] = field(default_factory=dict)  # by name
    moves: dict[str, list[KeptFile]] = field(default_factory=lambda: defaultdict(list))
    dropped: list[KeptFile] = field(default_factory=list)
    left_out: dict[str, NoRoom] = field(default_factory=dict)  # by name


def spare_bytes(disk: int, free: int) -> int:
    """What copies may still take: a tenth of the disk stays free, or 1 GB. Below zero, old ones give way."""
    return min(free // 2, free - min(disk // 10, _MOST_BYTES_LEFT_FREE))


def allot(
    kept: Sequence[KeptFile],
    current: Mapping[str, int],
    baseline: Collection[str] | None,
    limits: Keep,
    spare: int,
    today: date,
) -> Allotment:
    """`current` has sizes by name, the most wanted first. With no `baseline`, what is kept for one stays."""
    by_name = {each.name: each for each in sorted(kept, key=lambda each: each.place)}
    result = Allotment(dropped=[each for each in kept if by_name[each.name] is not each])
    if baseline is None:
        baseline = {name for name, each in by_name.items() if each.place == BASELINE}
    sizes = {name: each.size for name, each in by_name.items() if name in baseline} | dict(current)
    total = blocks = count = 0
    for name, size in sizes.items():
        there, place = by_name.pop(name, None), BASELINE if name in baseline else CURRENT
        shortages = {
            NoRoom.TOO_LARGE: size > limits.max_file,
            NoRoom.OVER_THE_TOTAL: total + size > limits.max_total,
            NoRoom.TOO_MANY: count >= MOST_FILES,
            NoRoom.DISK: not there and _on_disk(size) > spare,
        }
        if why := next(filter(shortages.get, shortages), None):
            result.left_out[name] = why
            result.dropped += [there] if there else []
            continue
        total, blocks, count = total + size, blocks + _on_disk(size), count + 1
        if not there:
            result.new[name], spare = place, spare - _on_disk(size)
        elif there.place != place:
            result.moves[place].append(there)
    old = list(by_name.values())
    shared = {each.inode for each in kept if each.name in sizes}  # under another controller's digest
    taken = sum(_on_disk(each.size) + _BLOCK for each in old if each.inode not in shared)
    _allot_old(old, shared, min(limits.max_total - blocks, taken + spare), today, result)
    return result


def first_copy_bytes(state: AgentState) -> int:
    """What keeping this snapshot would take on a disk with room, under the default limits."""
    files = {each.digest: each.size for each in sorted(versions_in(state), key=lambda each: each.size)}
    sizes = {name: len(text) for name, text in state.job_texts.items()} | files
    return sum(_on_disk(sizes[name]) for name in allot([], sizes, (), Keep(), sys.maxsize, date.max).new)


def _allot_old(old: list[KeptFile], shared: set[int], room: int, today: date, result: Allotment) -> None:
    """The newest first. Each day's folder takes a block too."""

    def day_of(file: KeptFile) -> str:
        return today.isoformat() if file.place in (CURRENT, BASELINE) else file.place

    oldest, days = (today - timedelta(KEPT_DAYS)).isoformat(), set[str]()
    for file in sorted(old, key=lambda each: (day_of(each), -each.size), reverse=True):
        day = day_of(file)
        cost = _on_disk(file.size) * (file.inode not in shared) + _BLOCK * (day not in days)
        if day < oldest or cost > room:
            result.dropped.append(file)
            continue
        room -= cost
        days.add(day)
        if file.place != day:
            result.moves[day].append(file)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
