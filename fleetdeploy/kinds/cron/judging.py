"""What a verdict makes of jobs: promises, the file behind a crontab, other agents' jobs, and a last run."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fleetdeploy.formats.cron_commands import meaning
from fleetdeploy.kinds import needs
from fleetdeploy.kinds.base import Case
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.cron import daemon
from fleetdeploy.kinds.cron.spools import user_of
from fleetdeploy.kinds.differences import lines_of
from fleetdeploy.kinds.promises import Promises
from fleetdeploy.model import paths
from fleetdeploy.model.declared import Declared, Effect
from fleetdeploy.model.snapshot import CRONTAB, AgentState, Fields
from fleetdeploy.text import counted, joined


class JobPromises(Promises):
    """A job also goes by its digest: a secret learned since the first snapshot may be masked in its key."""

    def add(self, effect: Effect) -> None:
        for place in filter(None, (effect.key, effect.only.get("_digest"))):
            self.put(effect, place)

    def places(self, change: Change) -> Iterable[str]:
        return change.key, change.record.get("_digest", "")

    def explains(self, effect: Effect, change: Change) -> bool:
        if change.harm == "can never run" and needs.OBSTACLE in change.record:
            return False  # the step promised a job, and not just its text
        is_merged_duplicate = change.after is None and self.shortfall(effect) is None
        return is_merged_duplicate or super().explains(effect, change)

    def mismatch(self, name: str, found: object, wanted: object) -> str:
        if name == "_digest":
            return "its command is not what the step wrote"
        if name == "_parts":
            return "it is not what the step set"
        return super().mismatch(name, found, wanted)


def guarding_crontab(change: Change, declared: Declared, home: str) -> Change:
    """A broad rule for files doesn't excuse lost jobs just because a file stands for the crontab."""
    is_in_a_job_store = "_id" in change.record and "_files" not in change.record
    if change.kind != "cron" or not (change.source == CRONTAB or is_in_a_job_store):
        return change
    named = {effect.key for effect in declared.effects if effect.kind == "file"}
    # A runtime's store changes at every run, so to tolerate that says nothing of its jobs.
    written = (*declared.expect, *(() if is_in_a_job_store else declared.tolerate))
    named |= {paths.key_of(paths.absolute(rule.match, home), home) for rule in written if rule.match}
    return replace(change, origins=tuple(named.intersection(change.origins)))


def with_stand_in_crontab(changes: list[Change], after: AgentState, declared: Declared) -> list[Change]:
    """A file that stands for the crontab changes with its jobs, and it is they that are judged."""
    section = after.sections.get(("cron", CRONTAB))
    jobs = [change for change in changes if (change.kind, change.source) == ("cron", CRONTAB)]
    jobs = [change for change in jobs if not needs.is_only_about_needs(change)]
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


def with_jobs_of_others(changes: list[Change], after: AgentState, declared: Declared) -> list[Change]:
    """In a shared crontab, each agent answers for its own jobs, and for what its commands do to the rest."""
    section = after.sections.get(("cron", CRONTAB))
    lines = section.records.items() if section else ()
    theirs = [(key, job) for key, jobs in lines for job in jobs if "_agent" in job]

    def judged(change: Change) -> Change:
        if (change.kind, change.source, change.status) != ("cron", CRONTAB, "unexpected"):
            return change
        key, job, state = change.key, change.record, "present" if change.after else "absent"
        if change.after is None and job.get("_named") is False:
            key, job = next((each for each in theirs if _runs_the_same(job, each[1])), (key, job))
            state = "present"
        ran_commands = declared.run and declared.run.has_commands
        may_be_ours = ran_commands and change.before and (key, state) not in declared.jobs_beside
        if "_agent" not in job or may_be_ours:
            return change
        marked = {"_agent": job["_agent"]}
        change = change if change.after else replace(change, before={**change.record, **marked})
        return replace(change, status="expected", reason=f"agent {job['_agent']}'s job", tolerated=True)

    return list(map(judged, changes))


def with_jobs_of_neighbours(changes: list[Change], declared: Declared) -> list[Change]:
    """Another user who is an agent too answers for that crontab, unless a command has just run here."""

    def judged(change: Change) -> Change:
        agent = change.kind == "cron" and user_of(change.source) and change.record.get("_agent")
        may_be_ours = declared.run and declared.run.has_commands and change.is_loss
        if not agent or change.status != "unexpected" or may_be_ours:
            return change
        return replace(change, status="expected", reason=f"agent {agent}'s job", tolerated=True)

    return list(map(judged, changes))


def idle_notes(changes: Sequence[Change], case: Case) -> Iterator[str]:
    """Of what can't run and is no finding, as it couldn't before either or is new."""
    told = {change.identity for change in changes if change.is_loss}
    is_down = daemon.state_of(case.after) in (daemon.STOPPED, daemon.NOT_STARTED)
    sources = {each.source for each in changes if each.kind == "cron"}
    changed = [section for section in case.after.sections_of("cron") if section.source in sources]
    is_about_jobs = any(map(daemon.runs, changed))
    if is_down and is_about_jobs and daemon.count_jobs(case.after) and not any(map(daemon.has_died, changes)):
        yield "no cron daemon is running, so no crontab's job runs"
    for source in (section.source for section in changed if section.records):
        gateways = case.after.lines_at("service", source, "gateway")
        if any(each.get("active") in ("inactive", "failed") for each in gateways):
            yield f"the gateway of {source} is not running, so none of its jobs runs"
    idle = [
        job[needs.OBSTACLE]
        for section in case.after.sections_of("cron")
        for key, job in lines_of(section.records)
        if needs.OBSTACLE in job and not section.is_unasked and ("cron", section.source, key) not in told
        if "_agent" not in job
    ]
    if idle:
        yield f"{counted(len(idle), 'job')} can't run: {joined(list(dict.fromkeys(idle)), 3)}"


def is_anothers(change: Change) -> bool:
    return change.tolerated and "_agent" in change.record


def _runs_the_same(unnamed: Fields, named: Fields) -> bool:
    """Then the other agent's step has taken it over."""
    start = str(named.get("_start"))
    accounts = {posixpath.basename(start): start}  # a snapshot doesn't hold the login's name
    one, other = (meaning(str(job.get("command")), start, accounts=accounts) for job in (unnamed, named))
    return one == other


def with_finished_jobs(changes: list[Change], after: AgentState) -> list[Change]:
    """A job that has had its last run removes or disables itself."""
    return [
        replace(change, status="expected", reason="it had its last run", tolerated=True, had_last_run=True)
        if change.status == "unexpected" and _has_finished(change, after)
        else change
        for change in changes
    ]


def _has_finished(change: Change, after: AgentState) -> bool:
    was, now, section = change.before or {}, change.after, after.sections.get((change.kind, change.source))
    if change.kind != "cron" or section is None or section.absent or after.clock is None:
        return False
    is_due = was.get("enabled") == "enabled" and was.get("_ends", float("inf")) <= after.clock
    if now is None:
        return is_due or "_has_ended" in was
    return is_due and "_has_ended" in now and change.fields == ("enabled",)


def sets_a_reminder(change: Change) -> bool:
    """A runtime's job that sends a prompt once, and runs no script, is new or has another time."""
    job = change.after or {}
    is_once = "at" in job or job.get("times") == 1
    is_a_prompt = "_id" in job and "prompt_length" in job and "script" not in job
    is_set = change.before is None or ("at" in change.before and change.fields == ("at",))
    return is_once and is_a_prompt and is_set
