"""Updates a baseline with what finished runs declared, by their records on the agent, whoever ran them."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from typing import Any

from fleetdeploy.diff.compare import compare
from fleetdeploy.diff.verdict import judge
from fleetdeploy.drift.baselines import Baseline, BaselineUpdate, KnownRuns, apply_changes, lasting, take_back
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.hoststate.ledger import KEPT_BACKUPS, Ledger
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron.judging import is_anothers
from fleetdeploy.kinds.fields import OF_A_CHANGE, VOLATILE
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.kinds.service.compare import is_only_restarted
from fleetdeploy.model.declared import ChangeType, Declared, Effect
from fleetdeploy.model.snapshot import AgentState, Fields
from fleetdeploy.regex import regex
from fleetdeploy.report.headline import run_name
from fleetdeploy.results.result import NEVER_RESUMED, RESTORE
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.text import joined

_DIGEST = regex(r"[0-9a-f]{32}")
_OPPOSITES: dict[ChangeType, ChangeType] = {"added": "removed", "removed": "added", "changed": "changed"}


def known_runs(ledger: Ledger) -> KnownRuns:
    """For a baseline that is being set, and so holds all that has been run."""
    touched = [run for run in ledger.runs.values() if run.has_touched]
    in_force = [run.id for run in touched if run.state != "rolled back"]
    return KnownRuns({run.id: run.state for run in touched}, in_force[-KEPT_BACKUPS:])


def unaccounted(baseline: Baseline, ledger: Ledger) -> list[Run]:
    return [
        run
        for run in ledger.runs.values()
        if run.state in ("done", "rolled back") and baseline.runs.seen.get(run.id) != run.state
    ]


def update_baseline(baseline: Baseline, agent: Agent, folder: AgentFolder, now: AgentState) -> list[str]:
    """The baseline must be widened to `now`. Returns what there is to say. Raises HostStateError."""
    notes, state, known = [], baseline.state, baseline.runs

    @cache
    def translation(key: str) -> Mapping[str, str]:
        return {} if key == agent.redactor.key.hex() else _translation(agent, bytes.fromhex(key), now)

    runs = unaccounted(baseline, folder.ledger)
    # Rollbacks go newest first, as they were made.
    rollbacks = [run for run in reversed(runs) if run.state != "done"]
    for run in rollbacks + [run for run in runs if run.state == "done"]:
        record, about = (
            RunJournal(folder, run.id),
            f"run {run.id} of {run_name(run.phase)}, by {run.owner.by}",
        )
        changes, effects = _declared_by(record, translation(run.key))
        # It may have gone by another inventory's `watch`. A phase counts whole, as `git pull` may bring it.
        if run.phase.startswith(NEVER_RESUMED):
            changes = [each for each in changes if _is_watched(each, now)]
        if run.state == "rolled back":
            if run.id in {*known.updates, *known.included}:
                notes.append(f"the baseline takes back {about}")
            _take_back(baseline, run, changes, effects, now)
        elif record.verdict is None:
            notes.append(f"the baseline can't be updated for {about}, as its record has been pruned")
        else:
            # The mended phase finds the work of its failed runs done, and so declares none of it itself.
            attempts = [
                _failed_run(RunJournal(folder, each.id), translation(each.key))
                for each in _failed_before(run, folder.ledger)
                if each.id not in known.seen
            ]
            notes += _update_for_attempts(baseline, attempts, changes, now)
            done = apply_changes(state, [each for each in changes if each.is_declared], now)
            # What a step vouches for is accepted whatever was there, also if it had nothing to do.
            vouched = [
                each for each in effects if not _is_an_action(each) or each.step.startswith("after_success")
            ]
            done += _vouch(state, [*(each for tried in attempts for each in tried.effects), *vouched], now)
            if run.phase.startswith(RESTORE):  # a service that is back runs as another process
                done += _take_restarts(state, {(each.source, each.key) for each in changes}, now)
            known.updates[run.id] = done
            if keys := _edited_keys(done):
                notes.append(f"baseline updated for {about}: {joined(keys, 5)}")
        known.seen[run.id] = run.state
    if agent.watch.crontab_users.others:  # their own baselines answer for their jobs
        apply_changes(state, filter(is_anothers, judge(state, now, Declared()).changes), now)
    known.seen = {run: seen for run, seen in known.seen.items() if run in folder.ledger.runs}
    known.updates = dict(list(known.updates.items())[-KEPT_BACKUPS:])
    return notes


def _is_watched(change: Change, now: AgentState) -> bool:
    section = now.sections.get((change.kind, change.source))
    return section is None or change.key in section.records or section.watches(change.key, change.record)


@frozen
class _FailedRun:
    """What the steps of a failed run did as declared."""

    run: Run
    changes: list[Change]
    effects: list[Effect]


def _failed_before(run: Run, ledger: Ledger) -> list[Run]:
    """Its phase's runs since the last clean one that have not been rolled back, oldest first."""
    earlier = list(takewhile(lambda each: each.id != run.id, ledger.runs.values()))
    own = (each for each in reversed(earlier) if each.phase == run.phase and each.has_touched)
    since_clean = takewhile(lambda each: each.state != "done", own)
    return [each for each in since_clean if each.state != "rolled back"][::-1]


def _failed_run(record: RunJournal, translation: Mapping[str, str]) -> _FailedRun:
    changes, effects = _declared_by(record, translation)
    acted = {name for name, step in record.begun.items() if step.has_acted}
    # A verdict tells better what it did to a service than a promise, which a later restart fits as well.
    effects = [
        each for each in effects if each.step in acted and not (_is_an_action(each) and record.verdict)
    ]
    return _FailedRun(record.run, [each for each in changes if each.is_declared], effects)


def _edited_keys(updates: Sequence[BaselineUpdate]) -> list[str]:
    """Less those that only shifted."""

    def unplaced(lines: list[Fields]) -> list[Fields]:
        return [{**fields, "_line": 0} for fields in lines]

    edited = (each for each in updates if unplaced(each.old) != unplaced(each.new))
    return list(dict.fromkeys(each.key for each in edited))


def _is_an_action(effect: Effect) -> bool:
    return kind_named(effect.kind).promises.are_of_actions


def _update_for_attempts(
    baseline: Baseline, attempts: Sequence[_FailedRun], mending: Sequence[Change], now: AgentState
) -> Iterator[str]:
    """With what still holds, or was carried on by a later run. Each by itself, for its own rollback."""
    for number, tried in enumerate(attempts, 1):
        later = [*(each for other in attempts[number:] for each in other.changes), *mending]
        held = [each for each in tried.changes if _held(each, later, now)]
        done = apply_changes(baseline.state, held, now) + _vouch(baseline.state, tried.effects, now)
        baseline.runs.updates[tried.run.id], baseline.runs.seen[tried.run.id] = done, tried.run.state
        if keys := _edited_keys(done):
            yield f"baseline updated for run {tried.run.id}, which failed and was mended: {joined(keys, 5)}"


def _held(change: Change, later: Sequence[Change], now: AgentState) -> bool:
    """Until the next run that changed the record, or else until now."""
    if following := next((each for each in later if each.identity == change.identity), None):
        lines = [following.before] if following.before else []
    else:
        lines = now.lines_at(*change.identity)
    if change.after is None:
        return lasting(change.kind, [change.record])[0] not in lasting(change.kind, lines)
    kind = kind_named(change.kind)
    names = set(change.fields or kind.without(VOLATILE, change.after)).difference(kind.having(OF_A_CHANGE))
    return any(all(line.get(name) == change.after.get(name) for name in names) for line in lines)


def _vouch(state: AgentState, effects: Sequence[Effect], now: AgentState) -> list[BaselineUpdate]:
    left = judge(state, now, Declared(tuple(effects), all_steps_ran=False)).changes
    return apply_changes(state, [each for each in left if each.is_declared], now)


def _take_back(
    baseline: Baseline, run: Run, changes: Sequence[Change], effects: Sequence[Effect], now: AgentState
) -> None:
    state, known = baseline.state, baseline.runs
    if run.id in known.included:
        known.included.remove(run.id)
        undone = [
            each for each in changes if each.status in ("expected", "unexpected") and not each.tolerated
        ]
        apply_changes(state, [_reversed(each) for each in undone if _is_back(each, now)], now)
    take_back(state, known.updates.pop(run.id, []))
    restarted = {(each.source, each.key) for each in changes} | {(each.source, each.key) for each in effects}
    _take_restarts(state, restarted, now)


def _take_restarts(
    state: AgentState, services: Container[tuple[str, str]], now: AgentState
) -> list[BaselineUpdate]:
    restarts = filter(is_only_restarted, compare(state, now).changes)
    return apply_changes(state, [each for each in restarts if (each.source, each.key) in services], now)


def _reversed(change: Change) -> Change:
    return replace(change, change=_OPPOSITES[change.change], before=change.after, after=change.before)


def _is_back(change: Change, now: AgentState) -> bool:
    """A rollback leaves what no backup held."""
    lines = now.lines_at(*change.identity)
    if change.after is None or change.before is None:
        return bool(lines) == (change.after is None)
    return not any(all(line.get(name) == change.after.get(name) for name in change.fields) for line in lines)


def _declared_by(record: RunJournal, translation: Mapping[str, str]) -> tuple[list[Change], list[Effect]]:
    verdict, in_ours = record.verdict, partial(_translated, translation=translation)
    changes = [
        replace(each, before=in_ours(each.before), after=in_ours(each.after))
        for each in (verdict.changes if verdict else ())
    ]
    promised = (effect for step in record.steps.values() for effect in step.effects)
    effects = [replace(each, want=in_ours(each.want), only=in_ours(each.only)) for each in promised]
    return changes, effects


def _translation(agent: Agent, key: bytes, now: AgentState) -> dict[str, str]:
    """From another controller's digests to ours, for what the agent holds now.

    A snapshot under their key is paired with one under ours, and trusted where ours has not moved in between.
    """
    theirs = replace(agent, redactor=agent.redactor.keyed(key)).snapshot()
    again = agent.snapshot()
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
