"""One run on one agent: its journal, its entry in the ledger, and its first snapshot."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.hoststate import validation
from fleetdeploy.hoststate.entries import BackupManifest, BegunStep, Displaced, Run, RunOptions
from fleetdeploy.hoststate.folder import AgentFolder, reserving
from fleetdeploy.hoststate.ledger import KeyValueLog
from fleetdeploy.kinds.change import Change
from fleetdeploy.masking import Redactor
from fleetdeploy.model import stored
from fleetdeploy.model.declared import Acting, Effect
from fleetdeploy.model.snapshot import CRONTAB, AgentState, of_kind
from fleetdeploy.model.watch import Watch
from fleetdeploy.results import released
from fleetdeploy.results.result import AgentResult, SetAside, StepResult
from fleetdeploy.store import codec
from fleetdeploy.text import to_bytes

_KEPT_OUTPUT = 4000


class RunJournal:
    """Its methods raise HostStateError."""

    def __init__(self, folder: AgentFolder, run_id: str, *, is_new: bool = False) -> None:
        self.folder, self.id, self.path = folder, run_id, f"{folder.path}/runs/{run_id}"
        self.stamp = hashlib.sha256(to_bytes(self.path)).hexdigest()[:8]
        self.copied: dict[str, str] = {}  # the SHA-256 of what this process has saved, by path; never stored
        if is_new:
            folder.journals[run_id] = KeyValueLog(f"{self.path}/journal.jsonl")
        elif run_id not in folder.journals:
            self.reload()

    def reload(self) -> None:
        (content,) = self.folder.read(f"runs/{self.id}/journal.jsonl")
        self.folder.journals[self.id] = KeyValueLog(f"{self.path}/journal.jsonl", content, validation.check)

    @property
    def log(self) -> KeyValueLog:
        return self.folder.journals[self.id]

    @property
    def run(self) -> Run:
        return self.folder.ledger.runs[self.id]

    @property
    def options(self) -> RunOptions:
        if options := self.log.get("roster", RunOptions):
            return options
        raise HostStateError(f"its record of run {self.id} is gone; an agent keeps only its latest runs")

    def announce(self, run: Run, options: RunOptions) -> None:
        """A new run takes the place of any that was left open."""
        ledger = self.folder.ledger
        for earlier in [each for each in ledger.runs.values() if each.is_open]:
            ledger.close(earlier.id)
        self.log.put("roster", options)
        ledger.add(run)

    @property
    def begun(self) -> dict[str, BegunStep]:
        """The steps, in the order in which they began."""
        return self.log.starting("began ", BegunStep)

    @property
    def steps(self) -> dict[str, BegunStep]:
        """Those of the phase, and not of its rollbacks."""
        of_the_phase = ("step ", "after_success ")
        return {name: step for name, step in self.begun.items() if name.startswith(of_the_phase)}

    @property
    def unended_commands(self) -> dict[str, BegunStep]:
        """Those that were started, and whose outcome no controller has recorded."""
        started = {name: step for name, step in self.begun.items() if step.is_command and step.has_acted}
        return {name: step for name, step in started.items() if not self.outcome(name)}

    @property
    def may_be_outlasted(self) -> bool:
        """Whether a command was cut short, so that what it began may go on after the last snapshot."""
        return bool(self.log.get("cut short", bool) or self.unended_commands.keys() & self.steps.keys())

    def note_cut_short(self) -> None:
        """Of a command that has an outcome all the same."""
        self.log.put("cut short", True)

    @property
    def crontab(self) -> str:
        """CRONTAB, or the real path of the file that stands for it."""
        return self.log.get("crontab", str) or CRONTAB

    @property
    def was_locked_out(self) -> bool:
        return self.run.has_reverted or bool(self.log.get("locked out", bool))

    @property
    def intended(self) -> set[tuple[str, str | None]]:
        """Each path with the digests and link targets that the steps set out to give it."""
        intended: set[tuple[str, str | None]] = set()
        for step in self.steps.values():
            intended |= {(self.crontab, digest) for digest in step.crontabs}
            for edit in step.key_edits:  # unless it has someone else's keys that the backup lacks
                if (edit.path, edit.before) in intended or edit.before == self._saved_digest(edit.path):
                    intended.add((edit.path, edit.after))
            for effect in of_kind("file", step.effects):
                want = effect.want or {}
                if content := want.get("digest") or want.get("target"):
                    written = step.wrote if effect.follow else [effect.real_path or ""]
                    intended |= {(path, content) for path in written}
        return intended

    def _saved_digest(self, path: str) -> str | None:
        parts = self.log.starting("saved ", BackupManifest).values()
        was = next((part.entries[path] for part in parts if path in part.entries), None)
        return (
            was.digest if was else Redactor(bytes.fromhex(self.run.key)).digest(hashlib.sha256().hexdigest())
        )

    def progress(self, step: str) -> BegunStep | None:
        return self.log.get(f"began {step}", BegunStep)

    def outcome(self, step: str) -> StepResult | None:
        outcome = self.log.get(f"ended {step}", StepResult)
        return outcome and released.marked_step(outcome)

    def end_step(self, step: str, result: StepResult) -> None:
        output = "" if result.verdict == "clean" else result.output[-_KEPT_OUTPUT:]
        self.log.put(f"ended {step}", replace(result, output=output))
        if (progress := self.progress(step)) and progress.is_command:
            # It may hold secrets, and the journal now has the masked end of it.
            self.folder.spent.append(f"{self.claim(step, progress.attempt)}/output")

    def claim(self, step: str, attempt: int) -> str:
        """The folder of a step's command."""
        return f"{self.path}/commands/{quote(step.replace(' ', '-'), safe='')[:200]}.{attempt}"

    @property
    def verdict(self) -> AgentResult | None:
        """The agent's result, once its second snapshot has been judged."""
        if verdict := self.log.get("verdict", AgentResult):
            released.mark(verdict)
            # No command is ever offered on an agent's word.
            verdict.refusals = [replace(each, ways_on=()) for each in verdict.refusals]
        return verdict

    @property
    def final_verdict(self) -> AgentResult | None:
        """The verdict, if it tells all that the run changed."""
        return None if self.may_be_outlasted else self.verdict

    def keep_verdict(self, result: AgentResult) -> None:
        verdict = replace(result, steps=[], after_success=[], set_aside=[], is_unfinished=False)
        self.log.put("verdict", verdict)

    def forget_backup(self) -> None:
        """No step was tried, so a later attempt starts from a snapshot and a backup of its own."""
        for number in self.log.starting("saved ", BackupManifest):
            self.log.put(f"saved {number}", None)

    def set_aside(self, since: int = 0) -> list[SetAside]:
        parts = list(self.log.starting("aside ", Displaced).values())
        return [each for part in parts[since:] for each in part.copies]

    def take_set_aside(self) -> list[SetAside]:
        """Those that no report has named yet."""
        untold = self.set_aside(self.log.get("told", int) or 0)
        self.log.put("told", self.log.count("aside ") or None)
        return untold


def acting(journal: RunJournal) -> Acting:
    """An edit to a file that we wrote is refused before the run, so what a step replaced there was ours."""
    first = {key for key, earlier in journal.log.starting("managed ", str).items() if not earlier}
    has_commands = any(step.is_command for step in journal.begun.values())
    managed = frozenset(journal.folder.ledger.managed) - first
    return Acting(has_commands, managed, tuple(journal.options.overwrite))


def remember_managed_files(
    journal: RunJournal,
    redactor: Redactor,
    effects: Sequence[Effect],
    steps: Sequence[StepResult],
    changes: Sequence[Change] = (),
    after: AgentState | None = None,
) -> None:
    ledger, succeeded = journal.folder.ledger, {step.name for step in steps if step.verdict == "clean"}
    records = after.files.records if after and after.files else {}
    undeclared = {change.key for change in changes if change.is_path and change.status != "expected"}
    digests: dict[str, str | None] = {}
    for effect in of_kind("file", effects):
        wanted = (effect.want or {}).get("digest")
        if effect.step in succeeded and effect.want is None:
            gone = [key for key in [*ledger.managed, *digests] if f"{key}/".startswith(f"{effect.key}/")]
            digests |= dict.fromkeys(gone)
        elif wanted:
            now = records.get(effect.key, [{}])[0].get("digest")
            if now == wanted or effect.step in succeeded:
                digests[effect.key] = wanted if effect.key in undeclared or not now else now
    # What a `run` step was declared to do to a file is ours too.
    shared = {effect.source for effect in of_kind("config", effects)}
    for change in changes:
        is_ours = change.is_path and change.status == "expected" and not change.tolerated
        if change.key in shared:  # setting one key doesn't make someone's earlier edit ours
            was = f"{redactor.key_id}:{(change.before or {}).get('digest')}"
            is_ours = is_ours and (change.key in digests or ledger.managed.get(change.key) == was)
        if is_ours and (change.key in ledger.managed or change.key in digests):
            digests[change.key] = (change.after or {}).get("digest")
    for key, digest in digests.items():
        entry = ledger.managed_entry(digest, redactor) if digest else None
        if entry != ledger.managed.get(key):
            if journal.log.get(f"managed {key}", str) is None:
                journal.log.put(f"managed {key}", ledger.managed.get(key, ""))
            ledger.manage(key, entry)


def forget_managed_files(journal: RunJournal, now: AgentState, redactor: Redactor) -> None:
    """After a rollback. A file that still holds what we last wrote keeps its entry."""
    ledger, records = journal.folder.ledger, now.files.records if now.files else {}
    for key, earlier in journal.log.starting("managed ", str).items():
        if ledger.managed.get(key) != f"{redactor.key_id}:{records.get(key, [{}])[0].get('digest')}":
            ledger.manage(key, earlier or None)


_LARGEST_SNAPSHOT = 512 << 20
_MOST_VALUES = 20_000_000  # each takes far more memory than its text


class FirstSnapshotUpload:
    """The run has started on the agent once this is there. No backup may be recorded before that."""

    def __init__(self, journal: RunJournal, state: AgentState, watch: Watch) -> None:
        sections: list[dict[str, Any]] = []

        def put(section: dict[str, Any]) -> str:
            sections.append(section)
            return str(len(sections) - 1)

        # A process's pattern may hold a secret.
        watched = stored.encode(replace(watch, processes={}, extra={}))
        content = {"agent": codec.encode_agent(state, put), "watch": watched, "sections": sections}
        self._journal, self._data = (
            journal,
            gzip.compress(stored.compact_plain(content), compresslevel=1, mtime=0),
        )
        self.is_due = True

    def send(self, then: str = "", *, wait: float = 0) -> str:
        """Runs `then` in the same script, and returns what that printed. Raises HostStateError."""
        journal, sha256 = self._journal, hashlib.sha256(self._data).hexdigest()
        upload = shell.steps(shell.words(["fd_upload", f"{journal.path}/before", "json.gz", sha256]))
        printed = journal.folder.flush(upload + reserving() + then, self._data, wait=wait)
        journal.folder.ledger.update(journal.id, state="started")
        self.is_due = False
        return printed


def first_snapshot(journal: RunJournal, agent: str) -> tuple[AgentState, Watch]:
    """The snapshot from before the run, and what it watched. Raises HostStateError."""
    (data,) = journal.folder.read(f"runs/{journal.id}/before.json.gz")
    what = f"the first snapshot of run {journal.id}"
    try:
        text = zlib.decompressobj(wbits=31).decompress(data, _LARGEST_SNAPSHOT)
        if len(text) == _LARGEST_SNAPSHOT or sum(map(text.count, b",[{")) > _MOST_VALUES:
            raise HostStateError(f"{what} is too large to read")
        content = json.loads(text)
        state = codec.decode_agent(agent, content["agent"], lambda at: content["sections"][int(at)])
        watch = stored.decode(content["watch"], Watch)
        validation.check_state(state)
        validation.check_watch(watch)
        return state, watch
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error) as error:
        raise HostStateError(f"{what} is {'damaged' if data else 'gone'}") from error
