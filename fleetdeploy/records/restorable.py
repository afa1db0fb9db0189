"""Decides which of a run's saved paths a rollback may put back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.records import databases
from fleetdeploy.records.backup import Backup
from fleetdeploy.records.entries import Held, Progress
from fleetdeploy.records.holdings import covers, find
from fleetdeploy.records.run_record import RunRecord


@dataclass(frozen=True)
class Limits:
    """What the user has said about paths. All are real ones."""

    owned: PathPatterns
    ignored: PathPatterns
    overwrite: Sequence[str]
    crontab: str  # CRONTAB, or the file that stands for it
    links: Mapping[str, str]  # patterns may know a path by a link to a folder above it

    def matches(self, patterns: PathPatterns, path: str, is_folder: bool) -> bool:
        aliases = [link + path[len(to) :] for link, to in self.links.items() if paths.is_within(path, to)]
        return any(patterns.matches(each, is_folder) for each in [path, *aliases])

    def may_overwrite(self, path: str) -> bool:
        return any(paths.is_within(path, allowed) for allowed in self.overwrite)


@dataclass
class Restorable:
    paths: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)  # with the reason
    in_doubt: set[str] = field(default_factory=set)  # may hold someone's edit, so a copy is kept


@dataclass(frozen=True)
class Now:
    held: dict[str, Held]  # also the folders above
    databases: dict[str, str]
    differing: list[str]  # from the backup


def look_now(record: RunRecord, backup: Backup, redactor: Redactor) -> Now:
    """Raises RecordError."""
    saved = backup.saved
    found = find(record.folder, backup.outside_trees(), saved.trees, saved.sudo)
    held, in_use = found.held(redactor), databases.databases_among(record.folder, found.entries, saved.sudo)
    restored = record.journal.starting("restored ", str)
    candidates = {*saved.entries, *(path for path in held if covers(saved, path))}
    differing = [
        path
        for path in sorted(candidates - databases.sidecars_of(in_use) - restored.keys())
        if held.get(path) != saved.entries.get(path) or in_use.get(path) == databases.UNSETTLED
    ]
    return Now(held, in_use, differing)


def restorable(now: Now, backup: Backup, steps: Sequence[Progress], limits: Limits) -> Restorable:
    result, left, saved = Restorable(), backup.left, backup.saved
    written = {path for step in steps for path in step.wrote}
    intended = set(_intended(steps, limits.crontab))
    ran_command = any(step.is_command and step.has_acted for step in steps)
    for path in now.differing:
        current = now.held.get(path)
        is_unsettled = now.databases.get(path) == databases.UNSETTLED or bool(left and path in left.unsettled)
        if left and left.entries.get(path) == saved.entries.get(path) and not is_unsettled:
            continue  # it was not the run that changed it
        is_gone = current is None
        if left:
            is_ours = current == left.entries.get(path)
        else:
            is_ours = is_gone or (path, current and (current.digest or current.target)) in intended
            is_ours |= bool(current and current.type == "directory" and saved.entries.get(path) is None)
        is_folder = bool(current and current.type == "directory")
        is_file = path not in (CRONTAB, limits.crontab)
        if limits.may_overwrite(path):
            result.in_doubt.add(path)
        elif is_file and limits.matches(limits.owned, path, is_folder):
            if not (is_ours and (is_gone or path in written)):
                continue
        elif is_unsettled and not is_gone:
            result.refused[path] = (
                "is a SQLite database that was in use, so later writes can't be told from the run's"
            )
            continue
        elif not left and not is_ours and ran_command:
            result.in_doubt.add(path)
        elif not (is_ours or is_gone):
            if not (is_file and path not in written and limits.matches(limits.ignored, path, is_folder)):
                result.refused[path] = "was edited since the run"
            continue
        result.paths.add(path)
    for path, above in cut_off(result.paths, now).items():
        result.paths.remove(path)
        result.refused.setdefault(above, "is no longer a folder")
    return result


def cut_off(due: Collection[str], now: Now) -> dict[str, str]:
    """The paths above which stands something that stays and is no folder. A write would go through a link."""
    return {
        path: above
        for path in due
        for above in (paths.ancestors(path) if path != CRONTAB else ())
        if above in now.held and now.held[above].type != "directory" and above not in due
    }


def _intended(steps: Sequence[Progress], crontab: str) -> Iterator[tuple[str, str | None]]:
    """What the steps of a run that never ended set out to write."""
    for step in steps:
        yield from ((crontab, digest) for digest in step.crontabs)
        for effect in step.effects:
            if effect.kind == "file" and effect.want:
                content = effect.want.get("digest") or effect.want.get("target")
                yield from (
                    (path, content) for path in (step.wrote if effect.follow else [effect.real_path or ""])
                )
