"""What an agent remembers across runs."""

from dataclasses import replace
from typing import Any

from fleetdeploy import shell
from fleetdeploy.masking import Redactor
from fleetdeploy.records.entries import OwedRestart, Revision, Run
from fleetdeploy.records.log import Log, RecordError

KEPT_BACKUPS = 10
_KEPT_RUNS = 100


class Ledger:
    def __init__(self, log: Log) -> None:
        """Raises RecordError."""
        self.log = log
        self.runs = {run.id: run for run in log.starting("run ", Run).values()}  # oldest first
        self.owed = log.starting("owed ", OwedRestart)
        self.managed = log.starting("file ", str)  # by a file's key: `KEY_ID:DIGEST` of what we last left
        self.rollout_start = log.get("rollout", str)  # the first run of an unfinished `phase --all`
        try:
            self._keys = {name: bytes.fromhex(key) for name, key in log.starting("key ", str).items()}
        except ValueError as error:
            raise RecordError(f"{log.path} is damaged") from error

    def add(self, run: Run) -> None:
        self.runs[run.id] = run
        self.log.put(f"run {run.id}", run)

    def update(self, run_id: str, **changes: Any) -> None:
        self.add(replace(self.runs[run_id], **changes))

    def close(self, run_id: str) -> None:
        """Nobody will go on with this run here."""
        state = self.runs[run_id].state
        self.update(
            run_id, is_open=False, state={"waiting": "untouched", "started": "abandoned"}.get(state, state)
        )

    def latest(self, phase: str | None = None) -> Run | None:
        """The last run that touched the agent."""
        runs = (run for run in reversed(self.runs.values()) if run.has_touched)
        return next((run for run in runs if phase in (None, run.phase)), None)

    @property
    def open_run(self) -> Run | None:
        return next((run for run in reversed(self.runs.values()) if run.is_open), None)

    @property
    def last_revision(self) -> tuple[Run, Revision] | None:
        for run in reversed(self.runs.values()):
            if run.revision and run.has_touched and run.state != "rolled back":
                return run, run.revision
        return None

    def set_rollout_start(self, run_id: str | None) -> None:
        self.rollout_start = run_id
        self.log.put("rollout", run_id)

    def owe(self, service: str, restart: OwedRestart | None) -> None:
        self.log.put(f"owed {service}", restart)
        self.owed = self.log.starting("owed ", OwedRestart)

    def manage(self, key: str, entry: str | None) -> None:
        self.log.put(f"file {key}", entry)
        if entry:
            self.managed[key] = entry
        else:
            self.managed.pop(key, None)

    def managed_entry(self, digest: str, redactor: Redactor) -> str:
        """The key is kept too, as the next controller may have another."""
        self._keys[redactor.key_id] = redactor.key
        self.log.put(f"key {redactor.key_id}", redactor.key.hex())
        return f"{redactor.key_id}:{digest}"

    def holds_what_we_wrote(self, key: str, sha256: str) -> bool:
        key_id, _, digest = self.managed[key].partition(":")
        return Redactor(self._keys.get(key_id, b"")).digest(sha256) == digest

    def prune(self) -> str:
        """Forgets old runs, and returns shell code that removes their folders.

        It also removes commands' raw output, which may hold secrets. The journal has the masked end of it.
        """
        touched = [run.id for run in self.runs.values() if run.has_touched]
        needed = {run.id for run in self.runs.values() if run.is_open} | {*touched[-KEPT_BACKUPS:]}
        if self.rollout_start in touched:
            needed |= {*touched[touched.index(self.rollout_start) :]}
        latest = {self.runs[run_id].phase: run_id for run_id in touched}
        for run_id in self.runs.keys() - {*needed, *touched[-_KEPT_RUNS:], *latest.values()}:
            del self.runs[run_id]
            self.log.put(f"run {run_id}", None)
        return f"""rm -f "$fd_records"/runs/*/commands/*/output
for fd_run in "$fd_records"/runs/*; do
  case ${{fd_run##*/}} in {"|".join(map(shell.quote, ["*", *sorted(needed)]))}) ;; *) rm -rf "$fd_run";; esac
done"""
