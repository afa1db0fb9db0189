"""One run's record on one agent: its journal, and its entry in the ledger."""

import hashlib
import posixpath
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.model.result import AgentResult, StepResult
from fleetdeploy.records import soundness
from fleetdeploy.records.actors import by_actor
from fleetdeploy.records.entries import Holdings, Progress, Roster, Run
from fleetdeploy.records.folder import AgentFolder
from fleetdeploy.records.log import Log, RecordError
from fleetdeploy.steps.upload import STAGED_PREFIX
from fleetdeploy.text import to_bytes

_KEPT_OUTPUT = 4000


class RunRecord:
    """Its methods raise RecordError."""

    def __init__(self, folder: AgentFolder, run_id: str, *, is_new: bool = False) -> None:
        self.folder, self.id, self.path = folder, run_id, f"{folder.path}/runs/{run_id}"
        self.stamp = hashlib.sha256(to_bytes(self.path)).hexdigest()[:8]
        if is_new:
            folder.journals[run_id] = Log(f"{self.path}/journal.jsonl")
        elif run_id not in folder.journals:
            self.reload()

    def reload(self) -> None:
        (content,) = self.folder.read(f"runs/{self.id}/journal.jsonl")
        self.folder.journals[self.id] = Log(f"{self.path}/journal.jsonl", content, soundness.check)

    @property
    def journal(self) -> Log:
        return self.folder.journals[self.id]

    @property
    def run(self) -> Run:
        return self.folder.ledger.runs[self.id]

    @property
    def roster(self) -> Roster:
        if roster := self.journal.get("roster", Roster):
            return roster
        raise RecordError(f"its record of run {self.id} is gone; an agent keeps only its latest runs")

    def announce(self, run: Run, roster: Roster) -> None:
        """A new run takes the place of any that was left open."""
        ledger = self.folder.ledger
        for earlier in [each for each in ledger.runs.values() if each.is_open]:
            ledger.close(earlier.id)
        self.journal.put("roster", roster)
        ledger.add(run)

    @property
    def begun(self) -> dict[str, Progress]:
        """The steps, in the order in which they began."""
        return self.journal.starting("began ", Progress)

    def progress(self, step: str) -> Progress | None:
        return self.journal.get(f"began {step}", Progress)

    def outcome(self, step: str) -> StepResult | None:
        return self.journal.get(f"ended {step}", StepResult)

    def end_step(self, step: str, result: StepResult) -> None:
        output = "" if result.verdict == "clean" else result.output[-_KEPT_OUTPUT:]
        self.journal.put(f"ended {step}", replace(result, output=output))

    @property
    def verdict(self) -> AgentResult | None:
        """The agent's result, once its second snapshot has been judged."""
        return self.journal.get("verdict", AgentResult)

    def keep_verdict(self, result: AgentResult) -> None:
        self.journal.put("verdict", replace(result, steps=[], after_success=[], is_unfinished=False))

    def forget_backup(self) -> None:
        """No step was tried, so a later attempt starts from a snapshot and a backup of its own."""
        for number in self.journal.starting("saved ", Holdings):
            self.journal.put(f"saved {number}", None)

    def sweep(self, also_beside: list[str]) -> None:
        """Removes the files that an interrupted step had staged."""
        written = [*also_beside, *(path for step in self.begun.values() for path in step.wrote)]
        parts = self.journal.starting("saved ", Holdings).values()
        sudo = {path: user for part in parts for path, user in part.sudo.items()}
        for user, own in by_actor(written, sudo).items():
            folders = sorted({posixpath.dirname(path) for path in own})
            pattern = f"/{STAGED_PREFIX}{self.stamp}*"
            self.folder.flush_as(
                user, "\n".join(f"rm -f {shell.quote(folder)}{pattern}" for folder in folders)
            )
