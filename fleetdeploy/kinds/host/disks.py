"""How full the disks are, by `df`, and when that is news."""

from collections.abc import Iterator

from fleetdeploy.formats.quantities import spoken_size
from fleetdeploy.frozen import frozen
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

NEARLY_FULL = "nearly full"

# In percent. Below the first, a record has no figure, and so is the same in every snapshot.
_FILLING, _NEARLY_FULL = 90, 95
_LEAST_GROWTH = 3
_LARGEST = 200 << 20  # in KB: a twentieth of a larger disk is still plenty

_ROW = regex(
    r"(?m)^(.*?) +[\d-]+ +(?P<used>\d+|-) +(?P<free>-?\d+|-) +(?:-?\d+%|-)"
    r"(?: +(?P<inodes_used>\d+|-) +(?P<inodes_free>\d+|-) +(?:\d+%|-))? +(?P<at>/.*)$"
)
_IMAGE = regex(r"/dev/(?:loop\d+|root|sr\d+)|composefs|squashfuse|snapfuse")


@frozen
class _Use:
    used: int = 0
    free: int = 0

    @classmethod
    def of(cls, used: str | None, free: str | None) -> "_Use":
        """Some file systems have no count of inodes, and BSD's free space goes below nothing."""
        return cls(int(used), max(int(free), 0)) if used and free and "-" not in (used, free) else cls()

    def percent(self, largest: int | None = None) -> int:
        """Rounded up, as by `df`."""
        total = min(self.used + self.free, largest or self.used + self.free)
        return 100 - 100 * self.free // total if self.used else 0


def read(space: str, inodes: str) -> Iterator[tuple[str, Fields]]:
    """Each mount point, with its record."""
    counts = {row["at"]: _Use.of(row["used"], row["free"]) for row in _ROW.finditer(inodes)}
    for row in _ROW.finditer(space):
        blocks = _Use.of(row["used"], row["free"])
        files = counts.get(row["at"]) or _Use.of(row["inodes_used"], row["inodes_free"])
        level = max(blocks.percent(_LARGEST), files.percent())
        is_an_image = _IMAGE.fullmatch(row[1]) and not (blocks.free or files.free)  # and so always full
        if level < _FILLING or is_an_image:
            yield row["at"], {"room": "enough"}
        elif files.percent() > blocks.percent(_LARGEST):
            yield row["at"], _record(level, f"{files.percent()}% of its inodes used, {files.free:,} free")
        else:
            yield (
                row["at"],
                _record(level, f"{blocks.percent()}% used, {spoken_size(blocks.free << 10)} free"),
            )


def _record(level: int, use: str) -> Fields:
    return {"room": NEARLY_FULL if level >= _NEARLY_FULL else "enough", "use": use, "_level": level}


def is_filled(before: Fields, after: Fields) -> bool:
    """A step over the line is not enough, as anything may write that much at any time."""
    now = after.get("_level", 0)
    return bool(now >= _NEARLY_FULL and now - before.get("_level", 0) >= _LEAST_GROWTH - (now == 100))


def is_cleared(before: Fields, after: Fields) -> bool:
    """From so full that to fill it again would be no news."""
    return "_level" not in after and before.get("_level", 0) > _NEARLY_FULL - _LEAST_GROWTH


def at_its_peak(last: Fields, now: Fields) -> Fields:
    """One that was nearly full stays so until it is well below the line."""
    is_held = last.get("room") == NEARLY_FULL and 0 < now.get("_level", 0) < last.get("_level", 0)
    return {**now, "room": NEARLY_FULL, "_level": last["_level"]} if is_held else now
