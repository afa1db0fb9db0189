"""What a phase's earlier runs did undeclared, and nobody has undone or declared since.

A second run finds that damage done already. Without this, it would pass the canary and repeat it everywhere.
"""

import threading
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.capture.fleet import Member
from fleetdeploy.deploy.looks import look_again
from fleetdeploy.diff.verdict import judge
from fleetdeploy.model.change import Change, FailOn
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.result import AgentResult
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.records.first_look import first_look
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.run_record import RunRecord
from fleetdeploy.text import joined


def add_leftovers(
    record: RunRecord,
    member: Member,
    after: AgentState,
    declared: Declared,
    result: AgentResult,
    fail_on: FailOn,
    cancel: threading.Event,
) -> None:
    """`result` is that of the run in `record`, just judged on `after` and `declared`. Raises RecordError."""
    told = {change.identity for change in result.changes}
    promised = {(effect.kind, effect.key) for effect in declared.effects}
    for run in record.folder.ledger.unsettled(record.run.phase):
        if run.id == record.id:
            continue
        try:
            found = list(_still_there(RunRecord(record.folder, run.id), member, after, declared, cancel))
        except (RecordError, AttributeError, LookupError, TypeError) as error:  # a record may hold anything
            what = f"what run {run.id} left can't be told: {error}"
            raise RecordError(f"{what}; --allow-leftovers goes on without that") from error
        left = [
            replace(change, reason=f"left by run {run.id}")
            for change in found
            if change.fails(fail_on)
            and change.identity not in told
            and (change.kind, change.key) not in promised
        ]
        if left:
            told |= {change.identity for change in left}
            result.changes += left
            result.notes.append(
                f"run {run.id} left {_some(left)}, and was never undone: "
                f"`fleetdeploy rollback {run.id} --apply`, or go on with --allow-leftovers"
            )


def _some(changes: list[Change]) -> str:
    return joined([f"{change.key} {change.change}" for change in changes], 3)


def _still_there(
    record: RunRecord, member: Member, after: AgentState, declared: Declared, cancel: threading.Event
) -> Iterator[Change]:
    steps, verdict = record.begun.values(), record.verdict
    suspects = {each.identity for each in verdict.changes if each.status == "unexpected"} if verdict else None
    # If it was never judged, anything may be its commands' work.
    if not (suspects if verdict else any(step.is_command and step.has_acted for step in steps)):
        return
    before, _ = first_look(record, member.name)
    if record.run.key != member.redactor.key.hex():
        member = replace(member, redactor=member.redactor.keyed(bytes.fromhex(record.run.key)))
        after = look_again(member, before, cancel)
    declared = replace(
        declared,
        effects=tuple(effect for step in steps for effect in step.effects),
        expect=(*declared.expect, *(rule for step in steps for rule in step.side_effects)),
        all_steps_ran=False,
        ran_commands=any(step.is_command for step in steps),
    )
    judged = AgentResult(member.name)
    judge(before, after, declared).report_to(judged, member.redactor)
    later = (RunRecord(record.folder, run.id).verdict for run in record.folder.ledger.after(record.id))
    meant = {
        change.identity for each in later if each for change in each.changes if change.status == "expected"
    }
    for change in judged.changes:
        if (
            (suspects is None or change.identity in suspects)
            and change.identity not in meant
            and not _is_past(change)
        ):
            yield change


def _is_past(change: Change) -> bool:
    """A restart or a crash that is over leaves nothing to undo."""
    return (
        change.kind == "service"
        and change.change == "changed"
        and set(change.fields) <= {"invocation", "restarts"}
    )
