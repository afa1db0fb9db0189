"""Observed minus declared: each change's status, as a pure function of two snapshots and a declaration."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from fleetdeploy.diff import rules
from fleetdeploy.diff.compare import Comparison, compare
from fleetdeploy.diff.config_files import with_files_of_declared_keys, with_keys_of_declared_files
from fleetdeploy.diff.effects import Promises, is_plain_new_folder
from fleetdeploy.diff.excuses import Excuses
from fleetdeploy.diff.owned import with_replacements
from fleetdeploy.diff.runtimes import with_finished_jobs, with_gateways_of_declared_units
from fleetdeploy.diff.services import state_fields
from fleetdeploy.diff.shared_crontabs import with_jobs_of_others
from fleetdeploy.model import paths
from fleetdeploy.model.change import Change, ChangeType
from fleetdeploy.model.declared import Declared, Rule
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import CRONTAB, WHOLE_AGENT, AgentState, Gap


def judge(before: AgentState, after: AgentState, declared: Declared) -> Comparison:
    result = compare(before, after)
    home = after.home or before.home or "/"
    promises = Promises(declared.effects, before, after)
    owned = after.owned_paths([*before.agent_owned, *declared.agent_owned])
    changes = [_guarding_crontab(change, declared, home) for change in result.changes]
    if declared.run:
        changes = with_replacements(changes, before, owned, promises, declared.run)
    excuses = Excuses(declared, promises, changes, after, home)
    changes = list(map(excuses.declare, changes))
    changes = _with_reviews(changes, owned, home)
    changes = with_jobs_of_others(changes, after, declared)
    changes = _with_stand_in_crontab(changes, after, declared)
    changes = _with_new_folders(changes)
    changes = with_files_of_declared_keys(changes)
    changes = with_keys_of_declared_files(changes, before, after, excuses)
    changes = with_gateways_of_declared_units(with_finished_jobs(changes, after))
    result.changes = _with_origins(changes, excuses)
    if declared.all_steps_ran:
        for broken in promises.broken():
            if isinstance(broken, Gap):
                result.unknown.append(broken)
            elif not _is_overruled(broken, changes, declared, home):
                result.changes.append(broken)
        result.changes += _unmet(declared, changes, result, after.name, home)
    return result


def _guarding_crontab(change: Change, declared: Declared, home: str) -> Change:
    """A broad rule for files doesn't excuse lost jobs just because a file stands for the crontab."""
    is_in_a_job_store = "_id" in change.record and "_files" not in change.record
    if change.kind != "cron" or not (change.source == CRONTAB or is_in_a_job_store):
        return change
    named = {effect.key for effect in declared.effects if effect.kind == "file"}
    # A runtime's store changes at every run, so to tolerate that says nothing of its jobs.
    written = (*declared.expect, *(() if is_in_a_job_store else declared.tolerate))
    named |= {paths.key_of(paths.absolute(rule.match, home), home) for rule in written if rule.match}
    return replace(change, origins=tuple(named.intersection(change.origins)))


def _with_reviews(changes: list[Change], owned: PathPatterns, home: str) -> list[Change]:
    """In what an agent owns, edits and moves are for review. Losses are not."""
    open_files = {
        change.key: change
        for change in changes
        if change.kind == "file"
        and change.status == "unexpected"
        and owned.matches(paths.path_of(change.key, home), change.is_folder)
    }
    reasons = {key: "agent-owned" for key, change in open_files.items() if not change.is_loss}
    reasons |= _moves(open_files, changes)
    return [
        replace(change, status="review", reason=reasons[change.key])
        if change.kind == "file" and change.key in reasons
        else change
        for change in changes
    ]


def _moves(open_files: dict[str, Change], changes: list[Change]) -> dict[str, str]:
    """The removals whose content turns up again, each paired with one addition."""
    children = defaultdict(list)
    for change in changes:
        if change.kind == "file":
            children[posixpath.dirname(change.key)].append(change.key)

    def content(change: Change) -> Hashable:
        return tuple(change.record.get(name) for name in ("type", "digest", "target"))

    arrivals = defaultdict(list)
    for key, change in open_files.items():
        # An unreadable file has no digest to be known by.
        if change.change == "added" and (change.record["type"] != "file" or "digest" in change.record):
            arrivals[content(change)].append(key)
    moved: dict[str, str] = {}
    for key, change in sorted(open_files.items(), reverse=True):  # a folder after what was in it
        if change.change != "removed":
            continue
        if change.is_folder and children[key]:
            if all(child in moved for child in children[key]):
                moved[key] = "its content was moved"
        elif candidates := arrivals[content(change)]:
            moved[key] = f"moved to {candidates.pop()}"
    return moved


def _with_stand_in_crontab(changes: list[Change], after: AgentState, declared: Declared) -> list[Change]:
    """A file that stands for the crontab changes with its jobs, and it is they that are judged."""
    section = after.sections.get(("cron", CRONTAB))
    jobs = [change for change in changes if (change.kind, change.source) == ("cron", CRONTAB)]
    was_edited = jobs or any(effect.kind == "cron" for effect in declared.effects)
    if not (section and section.origin and was_edited) or any(job.status == "unexpected" for job in jobs):
        return changes
    tolerated = bool(jobs) and all(job.tolerated for job in jobs)
    return [
        replace(change, status="expected", reason="it holds the crontab", tolerated=tolerated)
        if (change.kind, change.key, change.status) == ("file", section.origin, "unexpected")
        and set(change.fields) <= {"digest", "size"}
        else change
        for change in changes
    ]


def _with_new_folders(changes: list[Change]) -> list[Change]:
    """A folder made for a declared file is declared with it."""
    needed: dict[str, Change] = {}
    for change in changes:
        if change.kind == "file" and change.change == "added" and change.status != "unexpected":
            folder = posixpath.dirname(change.key)
            while folder not in needed and folder.strip("/"):
                needed[folder], folder = change, posixpath.dirname(folder)
    return [
        _like(change, needed[change.key])
        if change.status == "unexpected" and is_plain_new_folder(change) and change.key in needed
        else change
        for change in changes
    ]


def _with_origins(changes: list[Change], excuses: Excuses) -> list[Change]:
    """When a file's change is declared, so are those of the packages, jobs and units read from it."""
    files = {change.key: change for change in changes if change.kind == "file"}
    judged = []
    for change in changes:
        edited = [files[key] for key in change.origins if key in files]
        # A declared chmod declares nothing about the content.
        rewritten = [
            file for file in edited if file.change != "changed" or {"digest", "target"} & set(file.fields)
        ]
        statuses = {
            "unexpected" if file.status == "expected" and not excuses.carries(file, change) else file.status
            for file in rewritten
        }
        # A unit's file accounts for its definition, and never for its crash.
        state = state_fields(change)
        if state and excuses.declare(replace(change, fields=state)).status == "unexpected":
            statuses.add("unexpected")
        # What was read from a file that moved is not lost.
        is_for_review = not change.is_loss or all(file.change == "removed" for file in rewritten)
        if change.status == "unexpected" and (
            statuses == {"expected"} or (statuses == {"review"} and is_for_review)
        ):
            change = _like(change, rewritten[0])
        judged.append(change)
    return judged


def _like(change: Change, cause: Change) -> Change:
    return replace(change, status=cause.status, reason=f"with {cause.key}", tolerated=cause.tolerated)


def _is_overruled(broken: Change, changes: list[Change], declared: Declared, home: str) -> bool:
    """A rule that names the record outright says that a later `run` edits what a step wrote."""
    exact = [rule for rule in declared.expect if rules.names_outright(rule, broken, home)]
    identity = (broken.kind, broken.source, broken.key)
    seen = [change for change in changes if (change.kind, change.source, change.key) == identity]
    # On a second run, the step and the command together leave it as they found it.
    if not seen and broken.before and broken.after and broken.kind != "service":
        seen = [broken]
    return any(rules.covers(rule, change, home) for rule in exact for change in seen)


def _unmet(
    declared: Declared, changes: list[Change], result: Comparison, agent: str, home: str
) -> Iterator[Change]:
    for rule in declared.expect:
        is_unseen = any(gap.kind in (WHOLE_AGENT, rule.kind or gap.kind) for gap in result.unknown)
        if rule.required and not is_unseen and not any(rules.covers(rule, each, home) for each in changes):
            yield _missing(rule, agent, home)


def _missing(rule: Rule, agent: str, home: str) -> Change:
    change: ChangeType = rule.changes[0] if rule.changes else "changed"
    key = paths.key_of(rule.match, home) if rule.kind == "file" and rule.match else rule.match or "*"
    reason = "`expect` requires it, but no such change was seen in what is watched"
    return Change(
        agent, rule.kind or "any", change, key, rule.source or "", None, None, status="missing", reason=reason
    )
