"""What a job or a service needs in order to run, and whether it is still there.

A record's `_needs` says of each thing that could be told whether it is in order, and its `obstacle` says in
words what is not. Only a need that was met, and no longer is, is a loss.

A job's `_uses` has what its scripts name, each with its fault or "". That is less sure, so it is told only
as such a loss.
"""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.formats.job_scripts import Need
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.fields import ASIDE, LOCAL, VOLATILE, Field
from fleetdeploy.kinds.last_runs import LAST_RUN
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

OBSTACLE = "obstacle"

_FUNCTIONS = shell.source("kinds/needs.sh")
_LISTED = regex(
    r"(?m)^(\S)([-rwxsStT]{9})(\S?) +(\d{1,10}) +(\d{1,10}) +(\d{1,10}) +"
    r"(?:\d+, *)?(?:0x)?[\da-f]+ +\S+ +\S+ +\S+ (.*)$"
)
_READ, _WRITE, _RUN = 4, 2, 1


def _phrase(before: Fields, after: Fields) -> str:
    if OBSTACLE in after:
        return str(after[OBSTACLE])
    return f"mended (was: {before[OBSTACLE]})" if OBSTACLE in before else "what it runs is there"


FIELDS = {
    OBSTACLE: Field(str, LOCAL | ASIDE | VOLATILE, phrase=_phrase, since=2),
    "_needs": Field(dict[str, bool], ASIDE | VOLATILE, since=2),
    "_uses": Field(dict[str, str], ASIDE | VOLATILE, since=2),
}


@frozen
class User:
    uid: int | None  # None if it isn't known
    home: str | None = None
    groups: Collection[int] | None = None


@frozen
class Mode:
    """One line of `ls -ln`."""

    type: str
    bits: int
    has_acl: bool
    links: int
    uid: int
    gid: int

    def denies(self, user: User, bit: int) -> bool:
        """For certain."""
        if not user.uid or (self.has_acl and user.uid != self.uid):
            return bit == _RUN and self.type != "d" and not self.bits & 0o111
        shifts = (3, 0) if user.groups is None else (3,) if self.gid in user.groups else (0,)
        return not any(self.bits >> shift & bit for shift in ((6,) if user.uid == self.uid else shifts))


def modes_in(listing: str, names: Collection[str] | None = None) -> dict[str, Mode]:
    modes = {}
    for kind, letters, more, links, uid, gid, name in _LISTED.findall(listing):
        bits = sum(0o400 >> at for at, letter in enumerate(letters) if letter not in "-ST")
        bits |= sum(0o4000 >> at for at, letter in enumerate(letters[2::3]) if letter in "sStT")
        name = name.partition(" -> ")[0] if kind == "l" else name
        if names is None or name in names:
            # On macOS, the sign of attributes hides that of an ACL.
            modes[name] = Mode(kind, bits, more in ("+", "@"), int(links), int(uid), int(gid))
    return modes


class Survey:
    """One question to the agent about some paths. It takes a few processes, however many they are."""

    def __init__(self, name: str, wanted: Iterable[str], sought: Iterable[str] = ()) -> None:
        """Of those that are only `sought`, it tells just whether they are there."""
        self._name, self._wanted = name, sorted(set(wanted))
        self._all = sorted({*self._wanted, *sought})
        self._listed = {*self._wanted, *(each for path in self._wanted for each in paths.ancestors(path))}
        self.presence: dict[str, str] = {}
        self.modes: dict[str, Mode] = {}
        self.stamps: dict[str, str] = {}

    def script(self, *, with_stamps: bool = False) -> str:
        asked = {"presence": self._all, "modes": sorted(self._listed), "stamps": self._wanted * with_stamps}
        frames = (
            shell.framed(f"{self._name}_{what}", shell.calls(f"fd_{what}", each), "fd_inline")
            for what, each in asked.items()
            if each
        )
        return _FUNCTIONS + "".join(frames) if self._all else ""

    def learn(self, frames: Frames) -> None:
        self.presence = dict(zip(self._all, frames[f"{self._name}_presence"].text, strict=False))
        self.modes = modes_in(frames[f"{self._name}_modes"].text, self._listed)
        lines = (line.partition(" ") for line in frames[f"{self._name}_stamps"].text.split("\n"))
        self.stamps = {path: stamp for stamp, _, path in lines}

    def faults(self, wanted: Iterable[Need], user: User, home: str) -> dict[str, str | None]:
        """By path, what is wrong with it, or None. What can't be told is left out."""
        found: dict[str, str | None] = {}
        for need in wanted:
            if (fault := self._fault(need, user)) is not None and not found.get(need.path):
                found[need.path] = f"{paths.key_of(need.path, home)} {fault}" if fault else None
        return found

    def _fault(self, need: Need, user: User) -> str | None:
        presence, mode = self.presence.get(need.path), self.modes.get(need.path)
        if presence == "n":
            return self._fault_of_new(need.path, user) if need.use == "write" else "does not exist"
        if any(each.denies(user, _RUN) for each in map(self.modes.get, paths.ancestors(need.path)) if each):
            return "is in a folder that its user can't enter"
        if mode is None:
            return "" if presence == "y" else None
        if need.use == "enter":
            return "can't be entered" if mode.type != "d" or mode.denies(user, _RUN) else ""
        if need.use == "execute":
            return "is not executable" if mode.type == "d" or mode.denies(user, _RUN) else ""
        if need.use == "write":
            return "can't be written by its user" if mode.type == "d" or mode.denies(user, _WRITE) else ""
        return "can't be read by its user" if mode.denies(user, _READ) else ""

    def _fault_of_new(self, path: str, user: User) -> str:
        """The shell makes a missing log. A missing folder is a need of its own."""
        folder = self.modes.get(posixpath.dirname(path))
        return "can't be made by its user" if folder and folder.denies(user, _WRITE) else ""


def noting(record: Fields, faults: Mapping[str, str | None]) -> Fields:
    """With these among its needs. An empty fault is one that only a comparison will tell."""
    if not faults:
        return record
    met = {**record.get("_needs", {}), **{name: fault is None for name, fault in faults.items()}}
    told = [why for name, why in faults.items() if not any(map(faults.get, paths.ancestors(name)))]
    obstacle = "; ".join(filter(None, [record.get(OBSTACLE), *told]))
    return {**record, "_needs": met, **({OBSTACLE: obstacle} if obstacle else {})}


def met_in(record: Fields | None) -> dict[str, bool]:
    uses = {path: not fault for path, fault in (record or {}).get("_uses", {}).items()}
    return {**uses, **(record or {}).get("_needs", {})}


def lost(before: Fields | None, after: Fields | None) -> list[str]:
    was, now = met_in(before), met_in(after)
    return [name for name, is_met in now.items() if was.get(name) and not is_met]


def have_moved(before: Fields, after: Fields) -> bool:
    """Whether one was lost or is newly met. A baseline must learn of both, or it would miss a loss."""
    was, now = met_in(before), met_in(after)
    return any(is_met != was.get(name, False) for name, is_met in now.items())


def to_the_point(change: Change) -> Change:
    """With what its scripts have lost as an obstacle, and less one that has nothing to do with the change."""
    now, gone = change.after or {}, lost(change.before, change.after)
    topmost = (path for path in gone if {*gone}.isdisjoint(paths.ancestors(path)))
    if faults := [now["_uses"][path] for path in topmost if path not in now.get("_needs", ())]:
        return replace(change, after={**now, OBSTACLE: "; ".join(filter(None, [now.get(OBSTACLE), *faults]))})
    if OBSTACLE in change.fields or change.harm == "can never run":
        return change
    before, after = (
        each and {name: each[name] for name in each if name != OBSTACLE}
        for each in (change.before, change.after)
    )
    return replace(change, before=before, after=after)


def is_only_about_needs(change: Change) -> bool:
    """Or about how its last run went. Either way, its text stands."""
    return bool(change.fields) and {OBSTACLE, LAST_RUN}.issuperset(change.fields)
