"""Credits a baseline with what finished runs declared, by their records on the agent, whoever ran them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fleetdeploy.capture.fleet import Member
from fleetdeploy.deploy.service_states import is_only_restarted
from fleetdeploy.diff.compare import compare
from fleetdeploy.diff.shared_crontabs import is_anothers
from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift.advancing import advance, take_back
from fleetdeploy.drift.baselines import Baseline, Credits
from fleetdeploy.model.change import Change, ChangeType
from fleetdeploy.model.declared import Declared, Effect
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.records.entries import Run
from fleetdeploy.records.folder import AgentFolder
from fleetdeploy.records.ledger import KEPT_BACKUPS, Ledger
from fleetdeploy.records.run_record import RunRecord
from fleetdeploy.text import joined

_DIGEST = re.compile(r"[0-9a-f]{32}")
_OPPOSITES: dict[ChangeType, ChangeType] = {"added": "removed", "removed": "added", "changed": "changed"}


def as_of(ledger: Ledger) -> Credits:
    """For a baseline that is being set, and so holds all that has been run."""
    touched = [run for run in ledger.runs.values() if run.has_touched]
    in_force = [run.id for run in touched if run.state != "rolled back"]
    return Credits({run.id: run.state for run in touched}, in_force[-KEPT_BACKUPS:])


def unaccounted(baseline: Baseline, ledger: Ledger) -> list[Run]:
    return [
        run
        for run in ledger.runs.values()
        if run.state in ("done", "rolled back") and baseline.credits.seen.get(run.id) != run.state
    ]


def credit(baseline: Baseline, member: Member, folder: AgentFolder, now: AgentState) -> list[str]:
    """The baseline must be widened to `now`. Returns what there is to say. Raises RecordError."""
    notes, state, book = [], baseline.state, baseline.credits
    translations: dict[str, Mapping[str, str]] = {member.redactor.key.hex(): {}}
    runs = unaccounted(baseline, folder.ledger)
    # Rollbacks go newest first, as they were made.
    for run in [
        *(run for run in reversed(runs) if run.state != "done"),
        *(run for run in runs if run.state == "done"),
    ]:
        record, about = RunRecord(folder, run.id), f"run {run.id} of phase {run.phase}, by {run.owner.by}"
        if run.key not in translations:
            translations[run.key] = _translation(member, bytes.fromhex(run.key), now)
        changes, effects = _declared_by(record, translations[run.key])
        if run.state == "rolled back":
            notes += (
                [f"the baseline takes back {about}"] if run.id in {*book.advances, *book.included} else []
            )
            _take_back(baseline, run, changes, effects, now)
        elif record.verdict is None:
            notes.append(f"{about} can't be credited, as its record has been pruned")
        else:
            done = advance(state, [each for each in changes if each.is_declared], now)
            # What a step vouches for is accepted whatever was there, also if it had nothing to do.
            vouched = [
                each for each in effects if each.kind != "service" or each.step.startswith("after_success")
            ]
            left = judge(state, now, Declared(tuple(vouched), all_steps_ran=False)).changes
            done += advance(state, [each for each in left if each.is_declared], now)
            book.advances[run.id] = done
            if keys := list(dict.fromkeys(each.key for each in done)):
                notes.append(f"credited to {about}: {joined(keys, 5)}")
        book.seen[run.id] = run.state
    if member.watch.crontab_users.others:  # their own baselines answer for their jobs
        advance(state, filter(is_anothers, judge(state, now, Declared()).changes), now)
    book.seen = {run: seen for run, seen in book.seen.items() if run in folder.ledger.runs}
    book.advances = dict(list(book.advances.items())[-KEPT_BACKUPS:])
    return notes


def _take_back(
    baseline: Baseline, run: Run, changes: Sequence[Change], effects: Sequence[Effect], now: AgentState
) -> None:
    state, book = baseline.state, baseline.credits
    if run.id in book.included:
        book.included.remove(run.id)
        undone = [
            each for each in changes if each.status in ("expected", "unexpected") and not each.tolerated
        ]
        advance(state, [_reversed(each) for each in undone if _is_back(each, now)], now)
    take_back(state, book.advances.pop(run.id, []))
    restarted = {(each.source, each.key) for each in changes} | {(each.source, each.key) for each in effects}
    left = compare(state, now).changes
    advance(
        state,
        [each for each in left if is_only_restarted(each) and (each.source, each.key) in restarted],
        now,
    )


def _reversed(change: Change) -> Change:
    return replace(change, change=_OPPOSITES[change.change], before=change.after, after=change.before)


def _is_back(change: Change, now: AgentState) -> bool:
    """A rollback leaves what no backup held."""
    section = now.sections.get((change.kind, change.source))
    lines = section.records.get(change.key, []) if section else []
    if change.after is None or change.before is None:
        return bool(lines) == (change.after is None)
    return not any(all(line.get(name) == change.after.get(name) for name in change.fields) for line in lines)


def _declared_by(record: RunRecord, translation: Mapping[str, str]) -> tuple[list[Change], list[Effect]]:
    verdict = record.verdict
    changes = [
        replace(
            each, before=_translated(each.before, translation), after=_translated(each.after, translation)
        )
        for each in (verdict.changes if verdict else ())
    ]
    effects = [
        replace(
            effect, want=_translated(effect.want, translation), only=_translated(effect.only, translation)
        )
        for name, step in record.begun.items()
        for effect in step.effects
        if name.startswith(("step ", "after_success "))
    ]
    return changes, effects


def _translation(member: Member, key: bytes, now: AgentState) -> dict[str, str]:
    """From another controller's digests to ours, for what the agent holds now.

    A look under their key is paired with one under ours, and trusted where ours has not moved in between.
    """
    theirs = replace(member, redactor=member.redactor.keyed(key)).look()
    again = member.look()
    return {
        old: new
        for identity, section in theirs.sections.items()
        if identity in now.sections and identity in again.sections
        for name, lines in section.records.items()
        if now.sections[identity].records.get(name) == again.sections[identity].records.get(name)
        for old, new in _pairs(lines, now.sections[identity].records.get(name))
    }


def _pairs(theirs: Any, ours: Any) -> Iterator[tuple[str, str]]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for name in theirs.keys() & ours.keys():
            yield from _pairs(theirs[name], ours[name])
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for pair in zip(theirs, ours, strict=True):
            yield from _pairs(*pair)
    elif isinstance(theirs, str) and isinstance(ours, str) and _DIGEST.fullmatch(theirs):
        yield theirs, ours


def _translated(value: Any, translation: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _translated(each, translation) for name, each in value.items()}
    if isinstance(value, list):
        return [_translated(each, translation) for each in value]
    return translation.get(value, value) if isinstance(value, str) else value
