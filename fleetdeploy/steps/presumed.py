"""What a fresh snapshot tells of some paths. The script that acts tests it, which spares a listing."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import field

from fleetdeploy import shell
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.snapshot import AgentState, Fields
from fleetdeploy.regex import regex

OUTDATED = 76  # the status of a script that has done nothing, as its test failed

PROOFS = shell.source("steps/proofs.sh")
_FUNCTIONS = PROOFS + shell.source("steps/presumed.sh")
_ODD_IN_A_MOUNT = regex(r"[ \t\n\\]")
_NEEDED = {"mode", "uid", "gid", "owner", "group"}


@mutable
class Presumed:
    """All are real paths, of plain files and folders."""

    entries: dict[str, Entry] = field(default_factory=dict)  # their SHA-256 is not known
    digests: dict[str, str] = field(default_factory=dict)  # the files' keyed ones
    absent: set[str] = field(default_factory=set)
    above: set[str] = field(default_factory=set)  # the folders that lead to these, and are there

    def tests(self, wanted: Iterable[str]) -> list[str]:
        """Commands that succeed if these are still so, but for their content."""
        alike, absent = defaultdict(list), set()
        for path in wanted:
            if entry := self.entries.get(path):
                alike[entry.type[0], entry.mode, str(entry.uid), str(entry.gid)].append(path)
            elif path in self.absent:
                while (parent := paths.parent(path)) in self.absent:
                    path = parent
                absent.add(path)
        above = paths.all_ancestors([*absent, *(path for own in alike.values() for path in own)])
        tests = [f"fd_are_folders {shell.words(sorted(above))}", f"fd_absent {shell.words(absent)}"]
        for traits, own in alike.items():
            tests += (f"fd_are {shell.words(traits)} {batch}" for batch in shell.batches(own, wide=True))
        return tests


def unmounted(files: Iterable[str]) -> list[str]:
    """Commands that succeed if no file of these names is mounted anywhere."""
    names = sorted({*map(paths.name, files)})
    endings = (_ODD_IN_A_MOUNT.sub(lambda odd: f"\\{ord(odd[0]):03o}", name) for name in names)
    options = (word for each in endings for word in ("-e", f"/{each} "))
    return [f"fd_are_unmounted {batch}" for batch in shell.batches(options, of=2, wide=True)]


def demanding(tests: Collection[str]) -> str:
    """The start of a function."""
    testing = f"fd_is_as_presumed() {{ {shell.steps(*tests)}}}\n"
    return f"{_FUNCTIONS}{testing}fd_is_as_presumed >/dev/null 2>&1 || return {OUTDATED}\n"


def presumed_from(state: AgentState, wanted: Collection[str]) -> Presumed | None:
    """None unless steps name them all, and the snapshot leaves no doubt about any."""
    if not (state.files and (scope := state.files.scope)):
        return None
    records, presumed = state.files.records, Presumed()
    named = {paths.through_links(path, scope.links): path for path in scope.exact}

    def fields_at(path: str) -> Fields:
        return records.get(paths.key_of(named.get(path, path), scope.home), [{}])[0]

    for path in wanted:
        if path not in named:
            return None
        if not (fields := fields_at(path)):
            presumed.absent.add(path)
        elif entry := _entry(fields):
            presumed.entries[path] = entry
            if entry.type == "file":
                presumed.digests[path] = fields["digest"]
        else:
            return None
    home = scope.real_path(".", follow=True)
    known = paths.all_ancestors([*presumed.entries, f"{home}/"])
    parents = {*map(paths.parent, presumed.absent)} - presumed.absent
    if presumed.absent and state.unknown:
        return None
    if any(each not in known and fields_at(each).get("type") != "directory" for each in parents):
        return None
    presumed.above = paths.all_ancestors(wanted) - presumed.absent
    return presumed


def _entry(fields: Fields) -> Entry | None:
    what = fields["type"]
    if PRESENCE in fields or not fields.keys() >= _NEEDED:
        return None
    if not (what == "directory" or (what == "file" and "digest" in fields)):
        return None
    size, ids, names = (
        fields.get("size", 0),
        (fields["uid"], fields["gid"]),
        (fields["owner"], fields["group"]),
    )
    return Entry(what, fields["mode"], size, *ids, *names)
