"""Puts saved paths and the crontab back. Nothing of the backup leaves the agent."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fleetdeploy import shell
from fleetdeploy.model.change import ChangeType
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.result import Edit
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.records import databases
from fleetdeploy.records.backup import SECONDS_FOR_A_LARGE_COPY, Backup, copy_script
from fleetdeploy.records.entries import Held
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.restorable import Limits, Now, look_now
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
fd_beside() {{ fd_staged=${{1%/*}}/$fd_name; [ -d "${{1%/*}}/" ] || mkdir -p "${{1%/*}}"; }}
fd_put_file() {{
  fd_beside "$1" && (umask 077; cp -p "$fd_backup$1" "$fd_staged") && fd_own "$fd_staged" "$2" "$3" &&
    fd_rename "$fd_staged" "$1" || {{ rm -f "$fd_staged"; return 1; }}
}}
fd_put_link() {{
  fd_beside "$1" && ln -s -- "$2" "$fd_staged" &&
    fd_rename "$fd_staged" "$1" || {{ rm -f "$fd_staged"; return 1; }}
}}
"""


@dataclass(frozen=True)
class Restore:
    record: RunRecord
    backup: Backup
    limits: Limits
    paths: Collection[str]
    in_doubt: Collection[str]
    displaced: str  # the folder for copies of what is in doubt

    def footprint(self, home: str) -> Footprint:
        return Footprint()

    def apply(self, target: Target) -> None:
        try:
            now = look_now(self.record, self.backup, target.redactor)
        except RecordError as error:
            raise StepUnknownError(str(error)) from error
        due = [path for path in now.differing if path in self.paths]
        live = [path for path in due if now.databases.get(path, databases.IDLE) != databases.IDLE]
        stuck = [path for path in live if not (self.limits.may_overwrite(path) and self._is_saved_file(path))]
        due = [path for path in due if path not in stuck]
        if due:
            settings = f"fd_backup={shell.quote(self.backup.files)} fd_name={staging_name(target.stamp)}"
            body = "\n".join(self._lines(due, now, [path for path in live if path in due]))
            script = f"{settings}{_FUNCTIONS}{databases.COPY_FUNCTION}fd_change() {{\n{body}\n}}"
            target.change(script, "restore the backup", wait=SECONDS_FOR_A_LARGE_COPY)
        for path in due:
            target.edits.append(self._edit(target, path, now.held.get(path)))
            if not target.dry_run and (path in live or path in self.backup.saved.databases):
                self.record.journal.put(f"restored {path}", "by SQLite")
        if stuck and not target.dry_run:
            names = joined([target.key(path) for path in stuck])
            raise StepFailedError(
                f"{names}: a SQLite database in use; stop what uses it, and roll back again"
            )

    def _is_saved_file(self, path: str) -> bool:
        was = self.backup.saved.entries.get(path)
        return was is not None and was.type == "file"

    def _lines(self, due: list[str], now: Now, live: list[str]) -> Iterator[str]:
        saved, displaced = self.backup.saved.entries, shell.quote(self.displaced)
        files = [path for path in due if path != CRONTAB and path not in live]
        kept = [path for path in files if path in self.in_doubt and _is(now.held.get(path), "file")]
        yield from copy_script(kept, self.displaced)
        for path in reversed(files):
            yield from _clearing(path, now.held.get(path), saved.get(path))
        for path in files:
            yield from _placing(path, saved.get(path))
        # Last, as a folder may be read-only.
        for path in reversed(files):
            if (was := saved.get(path)) and was.type == "directory":
                yield f"fd_own {shell.quote(path)} {was.uid}:{was.gid} {shell.quote(was.mode)} || return"
        for path in live:
            yield f"mkdir -p {shell.quote(self.displaced + posixpath.dirname(path))} || return"
            yield f"fd_copy_database {shell.words([path, self.displaced + path])} || return"
            yield f"fd_copy_database {shell.words([self.backup.files + path, path])} || return"
        if CRONTAB in due:
            if CRONTAB in self.in_doubt and CRONTAB in now.held:
                yield f"mkdir -p {displaced} && crontab -l >{displaced}/crontab || return"
            yield f"crontab - <{shell.quote(self.backup.crontab)}" if saved.get(CRONTAB) else "crontab -r"

    def _edit(self, target: Target, path: str, current: Held | None) -> Edit:
        was = self.backup.saved.entries.get(path)
        change: ChangeType = "removed" if was is None else "added" if current is None else "changed"
        is_kept = path in self.in_doubt and current is not None and current.digest is not None
        summary = f"what it replaces is kept in {target.key(self.displaced)}" if is_kept else ""
        return Edit("cron" if path == CRONTAB else "file", change, target.key(path), summary)


def _is(held: Held | None, kind: str) -> bool:
    return held is not None and held.type == kind


def _clearing(path: str, current: Held | None, was: Held | None) -> Iterator[str]:
    """A folder that someone else has put things in stays, unless it is in the way."""
    if _is(current, "directory") and not _is(was, "directory"):
        yield f"rmdir {shell.quote(path)} " + ("|| return" if was else "2>/dev/null || true")
    elif current and not _is(current, "directory") and (was is None or was.type == "directory"):
        yield f"rm -f {shell.quote(path)} || return"


def _placing(path: str, was: Held | None) -> Iterator[str]:
    if was and was.type == "directory":
        yield f"(umask 077; mkdir -p {shell.quote(path)}) || return"
    elif was and was.type == "symlink":
        yield f"fd_put_link {shell.words([path, was.target or ''])} || return"
    elif was:
        yield f"fd_put_file {shell.words([path, f'{was.uid}:{was.gid}', was.mode])} || return"
