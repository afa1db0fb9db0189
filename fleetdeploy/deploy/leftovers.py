"""What earlier runs changed undeclared or broke, and nobody has undone, declared or mended since.

The next run finds that damage done already. Without this, it would pass the canary and repeat it everywhere.
A phase learns of earlier runs from the agent's ledger, and a wrap from the state folder.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from fleetdeploy.deploy.history import report_in_store
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.diff.compare import compare
from fleetdeploy.diff.verdict import judge
from fleetdeploy.errors import FleetError, HostStateError
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.entries import Run
from fleetdeploy.hoststate.journal import RunJournal, acting, first_snapshot
from fleetdeploy.hoststate.ledger import Ledger
from fleetdeploy.kinds.change import Change, FailOn
from fleetdeploy.kinds.fields import VOLATILE
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.kinds.service.compare import is_a_restart
from fleetdeploy.model.declared import Declared, Effect
from fleetdeploy.model.file_records import PRESENCE
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState, Fields, Gap
from fleetdeploy.results.result import AgentResult, CheckResult, Report, When
from fleetdeploy.snapshot.fleet import Agent, Fleet, snapshot_again
from fleetdeploy.store.store import Store
from fleetdeploy.text import joined

MOST_KEYS_NOT_RESTORED = 20  # that a ledger lists for one run
_AFTER_ROLLBACK = "checked after rollback"
_LEFT_BY = "left by run "


def add_leftovers(
    fleet: Fleet, journal: RunJournal, work: AgentWork, after: AgentState, declared: Declared
) -> None:
    """The work's result has just been judged on `after` and `declared`. Raises HostStateError."""
    agent, result, fail_on = work.agent, work.result, work.phase.options.fail_on
    for run in _unsettled(journal.folder.ledger, journal.run.phase, fleet.view.inventory.all_phases):
        if run.id == journal.id:
            continue
        try:
            earlier = RunJournal(journal.folder, run.id)
            if run.phase != journal.run.phase and not _is_renamed(earlier, journal):
                continue
            found = list(_still_there(earlier, agent, after, declared, fleet.cancel))
        # A journal may hold anything.
        except (HostStateError, AttributeError, LookupError, TypeError) as error:
            what = f"what run {run.id} left can't be told: {error}"
            raise HostStateError(f"{what}; --allow-leftovers goes on without that") from error
        found = [change for change in found if not any(_settles(each, change) for each in declared.effects)]
        _report_leftovers(result, run.id, found, fail_on, f"`fleetdeploy rollback {run.id} --apply`")


def _report_leftovers(
    result: AgentResult, run: str, found: Sequence[Change], fail_on: FailOn, cure: str
) -> None:
    told = {change.identity for change in result.changes}
    told_lost = {change.identity for change in result.changes if change.is_loss}
    left = [
        change
        for change in found
        if change.fails(fail_on) and change.identity not in (told_lost if change.is_loss else told)
    ]
    if left:
        result.changes += [replace(change, reason=_LEFT_BY + run) for change in left]
        some = joined([f"{change.key} {change.change}" for change in left], 3)
        result.notes.append(
            f"run {run} left {some}, and was never undone: {cure}, or go on with --allow-leftovers"
        )


def own_changes(verdict: AgentResult) -> list[Change]:
    """A verdict also lists what earlier runs left."""
    return [each for each in verdict.changes if not (each.reason or "").startswith(_LEFT_BY)]


def _unsettled(ledger: Ledger, phase: str, phases: Container[str]) -> list[Run]:
    """Oldest first. A phase that has left the inventory since it failed may be this one, renamed."""
    since_clean = takewhile(lambda run: run.state != "done", reversed(ledger.runs.values()))
    ids = {run.id for run in since_clean if run.phase not in phases and run.has_touched and not run.is_undone}
    ids |= {run.id for run in ledger.unsettled(phase)}
    return [run for run in ledger.runs.values() if run.id in ids]


def _is_renamed(earlier: RunJournal, journal: RunJournal) -> bool:
    """Whether this run repeats one of the earlier one's commands, or half of its steps."""
    labels, steps = {step.label for step in journal.steps.values()}, earlier.steps.values()
    repeated = [step for step in steps if step.label in labels]
    return any(step.is_command for step in repeated) or 2 * len(repeated) >= len(steps) > 0


def _settles(effect: Effect, change: Change) -> bool:
    """To write a file again brings back neither what it replaced nor a mode that the step doesn't set."""
    is_damaged = change.is_path and change.after and change.is_loss
    if is_damaged and (change.harm or ("mode" in change.fields and "mode" not in (effect.want or {}))):
        return False
    return (effect.kind, effect.key) == (change.kind, change.key)


def _still_there(
    journal: RunJournal, agent: Agent, after: AgentState, declared: Declared, cancel: threading.Event
) -> Iterator[Change]:
    steps, verdict = journal.begun.values(), journal.final_verdict
    own = own_changes(verdict) if verdict else []
    suspects = {each.identity for each in own if each.status == "unexpected"} if verdict else None
    # If its end was never seen, anything may be its commands' work.
    if not (suspects if verdict else any(step.is_command and step.has_acted for step in steps)):
        return
    before, _ = first_snapshot(journal, agent.name)
    if journal.run.key != agent.redactor.key.hex():
        agent = replace(agent, redactor=agent.redactor.keyed(bytes.fromhex(journal.run.key)))
        after = snapshot_again(agent, before, cancel)
    declared = replace(
        declared,
        effects=tuple(effect for step in steps for effect in step.effects),
        expect=(*declared.expect, *(rule for step in steps for rule in step.side_effects)),
        run=acting(journal),
    )
    changes = _changes(agent, before, after, declared)
    later = (RunJournal(journal.folder, run.id).verdict for run in journal.folder.ledger.after(journal.id))
    since = [change for each in later if each for change in each.changes if change.status == "expected"]
    meant = {(change.identity, is_loss) for change in since for is_loss in (False, change.is_loss)}
    for change in changes:
        if (
            (suspects is None or change.identity in suspects)
            and (change.identity, change.is_loss) not in meant
            and not is_a_restart(change)
            and not came_back(journal.run, change)
        ):
            yield change


def _changes(agent: Agent, before: AgentState, after: AgentState, declared: Declared) -> list[Change]:
    """Masked, and with no event and none reported missing."""
    judged = AgentResult(agent.name)
    judge(before, after, replace(declared, all_steps_ran=False)).report_to(judged, agent.redactor)
    return [change for change in judged.changes if not change.is_event]


def unless_anothers(
    changes: Sequence[Change], verdict: AgentResult | None, before: AgentState, now: AgentState
) -> Iterator[Change]:
    """A rollback's changes. One that it can't undo passes if neither the run nor the rollback made it.

    `now` is the agent as the rollback found it.
    """
    unexpected = (each for each in changes if each.status == "unexpected")
    suspects = [each for each in unexpected if kind_named(each.kind).is_shared or PRESENCE in each.record]
    others = set()
    if suspects and verdict:
        found = {each.identity for each in compare(before, now).changes}
        others = (found & {each.identity for each in suspects}) - {each.identity for each in verdict.changes}
    for change in changes:
        lasts = kind_named(change.kind).outlasts_a_rollback(change)
        if change.status == "unexpected" and (lasts or change.identity in others):
            reason = "it can't be undone" if lasts else "not the run's doing"
            change = replace(change, status="expected", reason=reason, tolerated=True)
        yield change


def unless_put_back(changes: Sequence[Change], journal: RunJournal) -> Iterator[Change]:
    """A rollback's changes. An earlier run's work that has been undone since must not be asked for again."""
    verdict, ledger = journal.final_verdict, journal.folder.ledger
    earlier = list(verdict.changes if verdict else ())
    own = {each.identity for each in (own_changes(verdict) if verdict else ())}
    if verdict and any(each.status == "unexpected" for each in changes):
        for run in takewhile(lambda run: run.id != journal.id, ledger.runs.values()):
            with contextlib.suppress(HostStateError):
                told = RunJournal(journal.folder, run.id).verdict if run.state == "rolled back" else None
                earlier += told.changes if told else ()
    by_identity = defaultdict(list)
    for each in (each for each in earlier if each.identity not in own):
        by_identity[each.identity].append(each)
    for change in changes:
        is_undoing = any(_is_reverse(change, each) for each in by_identity[change.identity])
        if change.status == "unexpected" and is_undoing:
            change = replace(
                change, status="expected", reason="an earlier run's, undone since", tolerated=True
            )
        yield change


def _is_reverse(change: Change, other: Change) -> bool:
    def lasting(fields: Fields | None) -> Fields | None:
        return fields and {**kind_named(change.kind).without(VOLATILE, fields), "_line": 0}

    return (lasting(change.before), lasting(change.after)) == (lasting(other.after), lasting(other.before))


def came_back(run: Run, change: Change) -> bool:
    """What its rollback restored, and differs again, is no longer the run's doing."""
    is_list_complete = run.state == "rolled back" and len(run.not_restored) < MOST_KEYS_NOT_RESTORED
    return is_list_complete and change.key not in run.not_restored


@frozen
class EarlierChecks:
    """What an earlier run knows of one agent's checks."""

    run: str
    checks: Sequence[CheckResult] | None  # None: its journal is damaged
    is_clean: bool = False
    has_acted: bool = True
    allowed_leftovers: bool = False

    def result(self, name: str, when: When) -> CheckResult | None:
        """The last, if it ran twice."""
        matching = [each for each in self.checks or () if (each.name, each.when) == (name, when)]
        return matching[-1] if matching else None


def blame_earlier_runs(checks: Sequence[CheckResult], runs: Iterable[EarlierChecks]) -> list[CheckResult]:
    """Says which run broke each check that fails before this one. `runs` are newest first."""
    results, pasts = list(checks), iter(runs)
    open_places = {at for at, each in enumerate(checks) if each.passed is False and not each.optional}
    while open_places and (past := next(pasts, None)):
        for at in sorted(open_places):
            if result := _blame(checks[at], past):
                results[at] = result
                open_places.remove(at)
    return results


def _blame(check: CheckResult, past: EarlierChecks) -> CheckResult | None:
    """None if the answer lies further back."""
    if past.checks is None:
        return replace(check, broken_by=past.run)
    before, after = past.result(check.name, "before"), past.result(check.name, "after")
    if before is None:
        return check if past.is_clean and (past.allowed_leftovers or not past.checks) else None
    if after and after.passed:
        return check
    # Each run hands the blame on, as an agent keeps only its latest journals.
    if before.broken_by and not past.allowed_leftovers:
        return replace(check, broken_by=before.broken_by, detail_before=before.detail_before)
    if past.is_clean:
        return check
    if before.passed is not False:
        return replace(check, broken_by=past.run) if past.has_acted else check
    # Only a check across agents can fail worse than it did.
    is_worse = after.verdict != "clean" if after else past.has_acted
    if check.is_across and is_worse and check.detail != before.detail:
        return replace(check, broken_by=past.run, detail_before=before.detail)
    return check if past.allowed_leftovers else None


def blame_from_ledger(journal: RunJournal, checks: Sequence[CheckResult]) -> list[CheckResult]:
    """Whatever their phase, and whoever ran them. Raises HostStateError."""
    return [
        replace(each, broken_by=None) if each.broken_by and _was_mended(journal, each) else each
        for each in blame_earlier_runs(checks, _runs_before(journal))
    ]


def note_rollback(journal: RunJournal, checks: Sequence[CheckResult]) -> None:
    journal.log.put(_AFTER_ROLLBACK, AgentResult("", checks=[each for each in checks if each.passed]))


def count_broken_checks(result: AgentResult, *, can_roll_back: bool = True) -> None:
    """Takes the excuse from each check that an earlier run broke and this one has not mended."""
    broken = {each.name: each for each in result.checks if each.when == "before" and each.broken_by}
    for at, check in enumerate(result.checks):
        before = broken.get(check.name)
        if not before or (check.when, check.passed, check.excused) != ("after", False, True):
            continue
        if check.is_across and (check.caveat == "left out" or check.detail == before.detail_before):
            continue
        run = before.broken_by
        result.checks[at] = replace(check, excused=False, detail=f"{check.detail} (since run {run})")
        undoing = f"or `fleetdeploy rollback {run} --apply`, " if can_roll_back else ""
        result.notes.append(
            f"run {run} broke the check {check.name}: mend it, {undoing}or go on with --allow-leftovers"
        )


def _runs_before(journal: RunJournal) -> Iterator[EarlierChecks]:
    for run in reversed(list(journal.folder.ledger.runs.values())):
        if run.id == journal.id or not run.has_touched:
            continue
        try:
            yield _past(RunJournal(journal.folder, run.id))
        except HostStateError as error:
            if error.is_disconnected:
                raise
            yield EarlierChecks(run.id, [] if run.state == "done" else None, run.state == "done")


def _past(journal: RunJournal) -> EarlierChecks:
    told = journal.verdict or journal.log.get("checked", AgentResult)
    undone = journal.log.get(_AFTER_ROLLBACK, AgentResult)
    acted = [name for name, step in journal.begun.items() if step.has_acted]
    is_clean = journal.run.state == "done"
    # `after_success` comes after the verdict, and may have broken what passed then.
    is_stale = not is_clean and any(name.startswith("after_success ") for name in acted)
    checks = [each for each in (told.checks if told else ()) if each.when == "before" or not is_stale]
    checks += undone.checks if undone else []
    allowed_leftovers = bool(told) and journal.options.allow_leftovers
    return EarlierChecks(journal.id, checks, is_clean, bool(acted), allowed_leftovers)


def _was_mended(journal: RunJournal, check: CheckResult) -> bool:
    """By the rollback of the run that broke it, which later runs that hand the blame on know nothing of."""
    if check.broken_by not in journal.folder.ledger.runs:
        return False
    try:
        undone = RunJournal(journal.folder, str(check.broken_by)).log.get(_AFTER_ROLLBACK, AgentResult)
    except HostStateError:
        return False
    return bool(undone and any(each.name == check.name for each in undone.checks))


class EarlierWraps:
    """Those of the same command."""

    def __init__(self, store: Store, report: Report) -> None:
        """Make it before this wrap is in the journal."""
        self._store, self._fail_on = store, report.fail_on
        self._unsettled: dict[str, list[str]] = {}  # by agent: the runs since its last clean one
        self._reports: dict[str, Report | None] = {}
        for event in store.journal.events(b'"run-'):
            if (event.get("command"), event.get("subject")) != ("wrap", report.subject):
                continue
            agents = event.get("agents")
            for name in agents if isinstance(agents, list) else ():
                self._unsettled.setdefault(str(name), []).append(str(event.get("run")))
            for name, outcome in agents.items() if isinstance(agents, dict) else ():
                if isinstance(outcome, dict) and outcome.get("verdict") == "clean":
                    self._unsettled.pop(name, None)

    def add_leftovers(self, agent: Agent, after: AgentState, declared: Declared, result: AgentResult) -> None:
        """`result` has just been judged and checked."""
        try:
            runs = list(self._runs(agent.name))
            for run, told in runs:
                found = self._left_by(run, told, agent, after, declared)
                _report_leftovers(result, run, found, self._fail_on, "put that back")
        except FleetError as error:
            what = f"what an earlier wrap left can't be told: {error}; --allow-leftovers goes on without that"
            result.add_unknown(what)
            return
        pasts = (EarlierChecks(run, told.checks) for run, told in reversed(runs) if told)
        before = [each for each in result.checks if each.when == "before"]
        result.checks[: len(before)] = blame_earlier_runs(before, pasts)
        count_broken_checks(result, can_roll_back=False)

    @cached_property
    def _snapshots(self) -> set[str]:
        return set(self._store.snapshot_ids())

    def _runs(self, agent: str) -> Iterator[tuple[str, AgentResult | None]]:
        """One with no first snapshot never started its command, or has been pruned."""
        for run in self._unsettled.get(agent, ()):
            if f"{run}-before" in self._snapshots:
                if run not in self._reports:
                    self._reports[run] = report_in_store(self._store, run)
                report = self._reports[run]
                results = report.agents if report else []
                yield run, next((each for each in results if each.name == agent), None)

    def _left_by(
        self, run: str, told: AgentResult | None, agent: Agent, after: AgentState, declared: Declared
    ) -> list[Change]:
        # Where it was not seen to the end, anything may be its work.
        unseen = told.unknown if told and told.compared else [Gap(agent.name, WHOLE_AGENT, "")]
        suspects = {
            each.identity for each in (own_changes(told) if told else ()) if each.status == "unexpected"
        }
        if not (suspects or unseen):
            return []
        before = self._store.load(f"{run}-before", [agent.name]).agents.get(agent.name)
        found = [
            change
            for change in (_changes(agent, before, after, declared) if before else ())
            if change.identity in suspects or any(gap.hides(change.kind, change.source) for gap in unseen)
        ]
        return [each for each in found if not is_a_restart(each)]
