"""The kind `checkout`: the commit and the branch of each git working tree among the watched files."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fleetdeploy import shell
from fleetdeploy.formats.options import Options
from fleetdeploy.kinds.base import Case, Kind, Written, switch
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.differences import Difference, by_key
from fleetdeploy.kinds.fields import IN_RULES, UNLABELLED, Field
from fleetdeploy.kinds.losses import Loss, has_a_problem
from fleetdeploy.kinds.scan import Collector, Scan, Turn
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.snapshot import LISTING, AgentState, Fields, Section
from fleetdeploy.model.watch import Named
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.text import joined

KIND_NAME, SOURCE = "checkout", "checkouts"

_FUNCTIONS = shell.source("kinds/checkout.sh")
_ANSWER = regex(r"(?:([0-9a-f]{40}|[0-9a-f]{64})\s*|unborn)\n(?:refs/(?:heads/)?(.{1,255}))?")
_SHORT = 10


class CheckoutWatchOptions(Options):
    checkouts: bool | None = None


def _dot_git(key: str) -> str:
    return posixpath.normpath(posixpath.join(key, ".git"))


def _trees(scan: Scan) -> dict[str, str]:
    """The path of each one's `.git`, by its key. A worktree's and a submodule's is a file."""
    files = scan.state.files
    found = [key for key in files.records if ".git" in key] if files else []
    return {
        posixpath.dirname(key) or ".": paths.path_of(key, scan.home)
        for key in found
        if files and posixpath.basename(key) == ".git" and files.records[key][0].get(PRESENCE) != "empty"
    }


def script(scan: Scan) -> str:
    if KIND_NAME in scan.finished or scan.watch.extra.get("checkouts") == "off":
        return ""
    calls = [shell.call("fd_checkout", path) for path in _trees(scan).values()]
    scan.finished.update([] if calls else [KIND_NAME])
    return _FUNCTIONS + "".join(calls) if calls else ""


def parse(scan: Scan, frames: Frames) -> None:
    scan.finished.add(KIND_NAME)
    records: dict[str, list[Fields]] = {}
    unread: dict[str, list[str]] = {"reftable": [], "shut": []}
    for key, path in sorted(_trees(scan).items()):
        frame = frames[f"checkout {path}"]
        if found := _ANSWER.fullmatch(frame.text):
            told = {"commit": found[1], "branch": found[2] and scan.redactor.mask(found[2])}
            records[key] = [{name: value for name, value in told.items() if value}]
        elif frame.text in unread:
            unread[frame.text].append(key)
        elif not frame.status:
            records[key] = [{"problem": "git can't find its HEAD"}]
    if keys := unread["reftable"]:
        scan.not_covered(KIND_NAME, f"{joined(keys, 3)}, as a reftable is not read", SOURCE)
    for key in unread["shut"] if _is_asked(scan) else ():
        scan.unknown(KIND_NAME, f"{_dot_git(key)}: permission denied", SOURCE, key)
    if (keys := unread["shut"]) and not _is_asked(scan):
        scan.not_covered(KIND_NAME, f"{joined(keys, 3)}, as .git can't be read", SOURCE)
    _add(scan, records)


def _add(scan: Scan, records: dict[str, list[Fields]]) -> None:
    scan.state.add(Section(KIND_NAME, SOURCE, records, found_in=LISTING, is_unasked=not _is_asked(scan)))


def _is_asked(scan: Scan) -> bool:
    return scan.watch.extra.get("checkouts") == "on"


def _commits(before: Fields, after: Fields) -> str:
    return " -> ".join(each.get("commit", "no commit")[:_SHORT] for each in (before, after))


class CheckoutKind(Kind):
    name = noun = KIND_NAME
    usual_source, since, is_shared = SOURCE, 2, True
    collectors = (Collector(name, script, parse, Turn.FOLLOWING),)
    fields = {
        "commit": Field(str, IN_RULES, phrase=_commits),
        "branch": Field(str, IN_RULES, brings=["commit"]),  # none with a detached HEAD
        "problem": Field(str, UNLABELLED, implies=["commit", "branch"]),
    }

    def options(self) -> type[Options]:
        return CheckoutWatchOptions

    def watch(self, written: Written, named: Named) -> dict[str, Any]:
        return {"checkouts": {True: "on", False: "off", None: None}[switch(written, "checkouts")]}

    def collect(self, scan: Scan) -> None:
        """With none to ask about, a later one is still new."""
        is_missing = (self.name, SOURCE) not in scan.state.sections and KIND_NAME in scan.finished
        if is_missing and scan.state.files:
            _add(scan, {})

    def unreadable(self, state: AgentState) -> Callable[[str], bool]:
        return {gap.key for gap in state.unknown if gap.kind == self.name}.__contains__

    def compare(
        self, old: Section, new: Section, before: AgentState, after: AgentState
    ) -> Iterable[Difference]:
        """That a `.git` went is the file's finding."""
        for found in by_key(old.records, new.records, self.fields):
            looked = before.files and before.files.watches(
                _dot_git(found.key), {"type": "directory", PRESENCE: ""}
            )
            if found.after is not None and (found.before is not None or looked):
                yield found

    def losses(self, before: Fields, after: Fields, fields: Sequence[str]) -> Iterable[Loss]:
        return ["degraded"] if has_a_problem(after, fields) else []

    def after_rules(self, changes: list[Change], case: Case) -> list[Change]:
        """When all of its files' changes are declared, so is its new commit."""
        files = [each for each in changes if each.is_path and (each.is_loss or PRESENCE not in each.record)]

        def judged(change: Change) -> Change:
            root = paths.path_of(change.key, case.home)
            own = [each for each in files if paths.is_within(paths.path_of(each.key, case.home), root)]
            if not own or any(each.status == "unexpected" for each in own):
                return change
            return change.following(max(own, key=lambda each: (each.status == "review", each.is_declared)))

        return [
            judged(each)
            if (each.kind, each.status) == (self.name, "unexpected") and not each.is_loss
            else each
            for each in changes
        ]

    def comparable(self, section: Section) -> Iterable[str]:
        return () if section.is_unasked else section.records

    def describe(self, key: str, fields: Fields) -> str:
        where = f"on {fields['branch']}" if "branch" in fields else "detached"
        return str(fields.get("problem") or f"{fields.get('commit', 'no commit')[:_SHORT]}, {where}")


KIND = CheckoutKind()
