"""Puts saved paths and the crontab back. Nothing of the backup leaves the agent."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from fleetdeploy import shell
from fleetdeploy.model.change import ChangeType
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.result import Edit
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.records import actors, databases
from fleetdeploy.records.backup import SECONDS_FOR_A_LARGE_COPY, Backup, copy_script
from fleetdeploy.records.entries import Held
from fleetdeploy.records.holdings import find
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.restorable import Limits, Now, Restorable, cut_off, look_now
from fleetdeploy.records.run_record import RunRecord
from fleetdeploy.steps.target import StepFailedError, StepUnknownError, Target
from fleetdeploy.steps.upload import RENAME_FUNCTION, staging_name
from fleetdeploy.text import joined

# fd_own PATH UID:GID MODE. Only root may chown, and anyone else needs to only if it differs.
_FUNCTIONS = f"""{RENAME_FUNCTION}
fd_own() {{
  [ -n "$(find "$1" -prune -user "${{2%:*}}" -group "${{2#*:}}" 2>/dev/null)" ] || chown "$2" "$1" || return
  chmod "0$3" "$1"
}}
fd_beside() {{ fd_staged=${{1%/*}}/$fd_name; fd_make_folder "${{1%/*}}"; }}
fd_put_file() {{
  fd_beside "$1" && (umask 077; cp -p "$fd_backup$1" "$fd_staged") && fd_own "$fd_staged" "$2" "$3" &&
    fd_rename "$fd_staged" "$1" || {{ rm -f "$fd_staged"; return 1; }}
}}
fd_put_link() {{
  fd_beside "$1" && ln -s -- "$2" "$fd_staged" && fd_hand_over "$fd_staged" &&
    fd_rename "$fd_staged" "$1" || {{ rm -f "$fd_staged"; return 1; }}
}}
"""


@dataclass(frozen=True)
class Restore:
    record: RunRecord
    backup: Backup
    limits: Limits
    paths: Collection[str]  # those of `allowed` whose turn it is
    allowed: Restorable
    displaced: str  # the folder for copies of what is in doubt

    def footprint(self, home: str) -> Footprint:
        return Footprint()

    def apply(self, target: Target) -> None:
        try:
            self._apply(target, look_now(self.record, self.backup, target.redactor))
        except RecordError as error:
            raise StepUnknownError(str(error)) from error

    def _apply(self, target: Target, now: Now) -> None:
        wanted = {path for path in now.differing if path in self.paths}
        # What stands in the way of a path goes back with it, even if its own turn is later.
        wanted |= self.allowed.paths.intersection(cut_off(wanted, now).values())
        stuck = dict.fromkeys(cut_off(wanted, now), "lies beyond what is no longer a folder")
        live = {path for path in wanted if now.databases.get(path, databases.IDLE) != databases.IDLE}
        for path in sorted(live):
            if not (self.limits.may_overwrite(path) and self._is_saved_file(path)):
                stuck[path] = "a SQLite database in use; stop what uses it, and roll back again"
        due = sorted(wanted - stuck.keys())
        if due and not target.dry_run:
            self._put_back(target, due, now, sorted(live - stuck.keys()))
            for path in (live | self.backup.saved.databases.keys()).intersection(due):
                self.record.journal.put(f"restored {path}", "by SQLite")
            differing = self._still_differing(due, target)
            due = [path for path in due if path not in differing]
            stuck |= {
                path: "not as it was saved; the backup is damaged, or something keeps writing there"
                for path, held in differing.items()
                if path in self.backup.saved.entries and not _is(held, "directory")
            }
        target.edits += [self._edit(target, path, now.held.get(path)) for path in due]
        if stuck and not target.dry_run:
            why = next(iter(stuck.values()))
            raise StepFailedError(
                f"{joined([target.key(path) for path in stuck if stuck[path] == why], 5)}: {why}"
            )

    def _put_back(self, target: Target, due: list[str], now: Now, live: list[str]) -> None:
        kept = [path for path in due if path in self.allowed.in_doubt and _is(now.held.get(path), "file")]
        for user, lines in groupby(self._lines(due, now, live, kept), lambda line: self._actor(line[0])):
            backup = shell.quote(self._reaching(self.backup.files, user))
            settings = f"fd_backup={backup} fd_name={staging_name(target.stamp)}"
            body = "\n".join(line for _, line in lines)
            change = f"fd_change() {{ fd_failed=0\n{body}\nreturn $fd_failed\n}}"
            script = settings + _FUNCTIONS + databases.COPY_FUNCTION + change
            first = actors.letting_in(self.record.path, user, (self.displaced + each for each in kept + live))
            target.machine = target.machine.acting_as(user)
            target.change(script, "restore all of the backup", wait=SECONDS_FOR_A_LARGE_COPY, first=first)

    def _still_differing(self, due: list[str], target: Target) -> dict[str, Held | None]:
        """A saved path need not be watched, so the third snapshot may not look at it."""
        by_sqlite = self.record.journal.starting("restored ", str)
        copied = [
            path
            for path in due
            if path != CRONTAB
            and path not in by_sqlite
            and not self.limits.matches(self.limits.ignored, path, False)
        ]
        held = (
            find(self.record.folder, copied, [], self.backup.saved.sudo).held(target.redactor)
            if copied
            else {}
        )
        return {
            path: held.get(path) for path in copied if held.get(path) != self.backup.saved.entries.get(path)
        }

    def _is_saved_file(self, path: str) -> bool:
        was = self.backup.saved.entries.get(path)
        return was is not None and was.type == "file"

    def _actor(self, path: str) -> str:
        return actors.actor_of(path, self.backup.saved.sudo)

    def _reaching(self, folder: str, user: str) -> str:
        return actors.copies_in(folder, self.record.path, user)

    def _lines(self, due: list[str], now: Now, live: list[str], kept: list[str]) -> Iterator[tuple[str, str]]:
        """Each with the path that it is for."""
        saved, displaced = self.backup.saved.entries, shell.quote(self.displaced)
        files = [path for path in due if path != CRONTAB and path not in live]
        for user, own in actors.by_actor(sorted({*kept} - {*live}), self.backup.saved.sudo).items():
            yield from ((own[0], line) for line in copy_script(own, self._reaching(self.displaced, user)))
        for path in reversed(files):
            yield from ((path, line) for line in _clearing(path, now.held.get(path), saved.get(path)))
        for path in files:
            yield from ((path, line) for line in _placing(path, saved.get(path)))
        # Last, as a folder may be read-only.
        for path in reversed(files):
            if (was := saved.get(path)) and was.type == "directory":
                yield (
                    path,
                    f"fd_own {shell.quote(path)} {was.uid}:{was.gid} {shell.quote(was.mode)} || fd_failed=1",
                )
        for path in live:
            aside, copy = (
                self._reaching(each, self._actor(path)) for each in (self.displaced, self.backup.files)
            )
            yield path, f"mkdir -p {shell.quote(aside + posixpath.dirname(path))} || return"
            yield path, f"fd_copy_database {shell.words([path, aside + path])} || return"
            yield path, f"fd_copy_database {shell.words([copy + path, path])} || return"
        if CRONTAB in due:
            if CRONTAB in self.allowed.in_doubt and CRONTAB in now.held:
                yield CRONTAB, f"mkdir -p {displaced} && crontab -l >{displaced}/crontab || return"
            copy = shell.quote(self.backup.crontab)
            yield CRONTAB, (f"crontab - <{copy}" if saved.get(CRONTAB) else "crontab -r") + " || fd_failed=1"

    def _edit(self, target: Target, path: str, current: Held | None) -> Edit:
        was = self.backup.saved.entries.get(path)
        change: ChangeType = "removed" if was is None else "added" if current is None else "changed"
        is_kept = path in self.allowed.in_doubt and current is not None and current.digest is not None
        summary = f"what it replaces is kept in {target.key(self.displaced)}" if is_kept else ""
        return Edit("cron" if path == CRONTAB else "file", change, target.key(path), summary)


def _is(held: Held | None, kind: str) -> bool:
    return held is not None and held.type == kind


def _clearing(path: str, current: Held | None, was: Held | None) -> Iterator[str]:
    """A folder that someone else has put things in stays, unless it is in the way."""
    if _is(current, "directory") and not _is(was, "directory"):
        yield f"rmdir {shell.quote(path)} " + ("|| fd_failed=1" if was else "2>/dev/null || true")
    elif current and not _is(current, "directory") and (was is None or was.type == "directory"):
        # If it is a link that stays, what belongs in the folder would go through it.
        yield f"rm -f {shell.quote(path)} || " + ("return" if was else "fd_failed=1")


def _placing(path: str, was: Held | None) -> Iterator[str]:
    if was and was.type == "directory":
        yield f"(umask 077; mkdir -p {shell.quote(path)}) || return"
    elif was and was.type == "symlink":
        yield f"fd_put_link {shell.words([path, was.target or ''])} || fd_failed=1"
    elif was:
        yield f"fd_put_file {shell.words([path, f'{was.uid}:{was.gid}', was.mode])} || fd_failed=1"
