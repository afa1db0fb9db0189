"""Compares jobs, and finds those left doubled or unable to run. A key may repeat, and a name may change."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from fleetdeploy.formats.crontab import essence, never_fires
from fleetdeploy.formats.timer_schedules import never_falls
from fleetdeploy.kinds import last_runs, needs
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron.refusals import ITS_CRONTAB
from fleetdeploy.kinds.cron.spools import user_of
from fleetdeploy.kinds.differences import Difference, Likeness, changed_fields, lines_of, pair_off
from fleetdeploy.masking import MASK
from fleetdeploy.model.paths import without_home
from fleetdeploy.model.snapshot import CRONTAB, AgentState, Fields, Records
from fleetdeploy.regex import regex


def _text(fields: Fields) -> str:
    """The digest sees through masking; it is missing only between snapshots with different keys."""
    return str(
        fields.get("_digest")
        or essence(fields.get("command") or fields.get("value") or fields.get("invalid", ""))
    )


def _meaning(fields: Fields) -> Hashable:
    return _text(fields), *(fields.get(name) for name in ("schedule", "user", "variable", "problem"))


# From the surest way to tell that two lines are the same job, to the least.
_LINE_LIKENESSES: tuple[Likeness, ...] = (
    lambda key, fields: (key, _meaning(fields), tuple(sorted(fields.get("_variables", {}).items()))),
    lambda key, fields: (key, _meaning(fields)),
    lambda key, fields: _meaning(fields),
    lambda key, fields: (key, "schedule" in fields, _text(fields)),
    lambda key, fields: (key, "schedule" in fields),
)


def compare_crontabs(before: Records, after: Records) -> Iterator[Difference]:
    old, new = lines_of(before), lines_of(after)
    # A snapshot that didn't ask whether cron refuses a job can't show that it began to.
    if unvetted := {key for key, fields in old if "_is_refused" not in fields}:
        new = [(key, _unvetted(fields) if key in unvetted else fields) for key, fields in new]
    if unvetted := {key for key, fields in new if "_is_refused" not in fields}:
        old = [(key, _unvetted(fields) if key in unvetted else fields) for key, fields in old]
    pairs, unpaired = pair_off(old, new, _LINE_LIKENESSES)
    edited = {(each.before or each.after or {}).get("variable") for each in unpaired}
    edited |= {a["variable"] for (_, a), (_, b) in pairs if "variable" in a and _meaning(a) != _meaning(b)}
    for (_, was), (key, now) in pairs:
        fields = _edited_fields(was, now)
        if gone := [name for name in needs.lost(was, now) if "/" not in name and name != ITS_CRONTAB]:
            now = {**now, needs.OBSTACLE: f"{gone[0]} is no longer in its PATH"}
        # A job that moved past MAILTO or PATH runs differently, though no line was edited.
        if moved := sorted(
            set(changed_fields(was.get("_variables", {}), now.get("_variables", {}))) - edited
        ):
            yield Difference(key, was, {**now, "moved_past": moved}, (*fields, "moved_past"))
        elif fields or needs.have_moved(was, now):
            yield Difference(key, was, now, fields or (needs.OBSTACLE,))
    yield from unpaired


def _unvetted(fields: Fields) -> Fields:
    if not fields.get("_is_refused"):
        return fields
    return {name: value for name, value in fields.items() if name not in ("problem", "_is_refused")}


def _is_defining(field: str) -> bool:
    return not field.startswith("_") and field not in (needs.OBSTACLE, last_runs.LAST_RUN)


def _edited_fields(was: Fields, now: Fields) -> tuple[str, ...]:
    if _meaning(was) == _meaning(now):
        return ()
    text_field = next(name for name in ("command", "value", "invalid") if name in now)
    others = [name for name in changed_fields(was, now) if name != text_field and _is_defining(name)]
    return (*others, *([text_field] if _text(was) != _text(now) else []))


def _definition(fields: Fields) -> Fields:
    """Where there is a digest, it stands for the value that is shown, which may be masked."""
    shown = {name: value for name, value in fields.items() if _is_defining(name)}
    length = shown.pop("prompt_length", None)
    return shown | fields.get("_parts", {"prompt": length})


# A runtime's job is the same job under a new id, or under a new name.
_JOB_LIKENESSES: tuple[Likeness, ...] = (
    lambda key, fields: fields["_id"],
    lambda key, fields: (key if fields["_named"] else None, repr(sorted(_definition(fields).items()))),
    lambda key, fields: fields.get("_parts", {}).get("declarationKey") or key,
    lambda key, fields: fields.get("_parts", {}).get("name") or key,
)


def compare_job_stores(before: Records, after: Records) -> Iterator[Difference]:
    pairs, unpaired = pair_off(lines_of(before), lines_of(after), _JOB_LIKENESSES)
    for (old_key, was), (key, now) in pairs:
        fields = changed_fields(_definition(was), _definition(now))
        if "_store" in was and "_store" in now and was["_store"] != now["_store"]:
            fields += ("store",)
        if "name" in fields and was["_named"] and now["_named"]:
            was, now = {**was, "name": old_key}, {**now, "name": key}
        fields = last_runs.with_outcome(fields, was, now)
        if fields := fields or (needs.OBSTACLE,) * needs.have_moved(was, now):
            # A name that quoted the earlier prompt may not look it.
            yield Difference(key if was["_named"] or "name" in fields else old_key, was, now, fields)
    yield from unpaired


# A package manager names its spare copies so that cron skips them.
_SPARE_COPY = regex(r"\.(?:dpkg-\w+|ucf-\w+|rpm(?:new|save|orig)|apk-new)$")
_TIMING = ("schedule", "every", "at", "event", "timezone")

Twins = dict[Hashable, Counter[str | None]]  # how many jobs have each likeness, by user


def with_job_faults(changes: list[Change], before: AgentState, after: AgentState) -> list[Change]:
    """It goes by what every snapshot holds, so an old baseline is judged like a new one."""
    if not any(change.kind == "cron" and change.after for change in changes):
        return changes
    home, earlier, later = after.home, _twins(before), _twins(after)

    def marked(change: Change) -> Change:
        was, now = change.before, change.after
        if change.kind != "cron" or now is None or _SPARE_COPY.search(change.source):
            return change
        if _was_killed(was, now) or _lost_a_need(was, now):
            return replace(change, harm="can never run")
        user = _user(change.source, now)
        for likeness in _likenesses(change.source, change.key, now, home):
            if _count(later, likeness, user) > max(1, _count(earlier, likeness, user)):
                return replace(change, harm="doubled")
        return change

    return list(map(marked, changes))


def _was_killed(was: Fields | None, now: Fields) -> bool:
    if was is None:
        return _is_dead(now)
    # A timer's period counts from its last run, so something must set it going.
    has_no_start = "every" in now and "first" in was and not {"first", "schedule"} & now.keys()
    return (_is_dead(now) or has_no_start) and not _is_dead(was)


def _lost_a_need(was: Fields | None, now: Fields) -> bool:
    """A new job may wait for its script. One that had its script is lost if it now names a missing one."""
    has = now.get("_needs", {})
    if was is None:
        return has.get(ITS_CRONTAB) is False
    had = {name: is_met for name, is_met in was.get("_needs", {}).items() if "/" in name}
    lacks_another = any("/" in name and name not in had and not is_met for name, is_met in has.items())
    is_edited = _text(was) != _text(now) or was.get("_variables") != now.get("_variables")
    return bool(needs.lost(was, now) or (is_edited and had and all(had.values()) and lacks_another))


def _is_dead(job: Fields) -> bool:
    if job.get("problem") or "invalid" in job:
        return True
    schedule = job.get("schedule") or ""
    if "_files" in job:  # a timer
        return "every" not in job and (schedule == "never" or all(map(never_falls, schedule.split("; "))))
    # Where the user was forgotten, the command stands in its column.
    return (job.get("user") or "").startswith(("/", "~", ".", "$")) or never_fires(schedule)


def _twins(state: AgentState) -> Twins:
    twins: Twins = defaultdict(Counter)
    for section in state.sections_of("cron"):
        for key, jobs in section.records.items():
            for job in jobs:
                for likeness in _likenesses(section.source, key, job, state.home):
                    twins[likeness][_user(section.source, job)] += 1
    return twins


def _user(source: str, job: Fields) -> str | None:
    """For a job in another user's crontab, that source."""
    return source if user_of(source) else job.get("user")


def _count(twins: Twins, likeness: Hashable, user: str | None) -> int:
    """The login's own crontab names no user, and may double any job but those in another user's."""
    by_user = twins.get(likeness, Counter())
    if user is None:
        return sum(count for each, count in by_user.items() if not user_of(each or ""))
    name = user_of(user) or user
    return by_user[name] + by_user[f"{CRONTAB}:{name}"] + (by_user[None] if name == user else 0)


def _likenesses(source: str, key: str, job: Fields, home: str | None) -> Iterator[Hashable]:
    """Two jobs are one if they run at the same times, and have one name or do the same work."""
    timing = tuple(job.get(name) for name in _TIMING)
    if not any(timing) or job.get("enabled") == "disabled" or job.get("problem"):
        return
    if job.get("_named"):
        yield timing, source, key, job.get("agent")
    if "_id" in job:
        parts = job.get("_parts", {})
        if work := [parts[name] for name in ("prompt", "script") if name in parts]:
            yield timing, source, *work, parts.get("deliver"), job.get("agent")
    elif "_files" in job or MASK in job.get("command", MASK):
        if "_digest" in job:
            yield timing, job["_digest"]
    else:
        yield timing, without_home(essence(job["command"]), home)
