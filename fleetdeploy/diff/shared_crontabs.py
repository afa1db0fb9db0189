"""In a crontab that agents share, each answers for its own jobs, and for what its commands do to the rest."""

import posixpath
from dataclasses import replace

from fleetdeploy.formats.cron_commands import meaning
from fleetdeploy.model.change import Change
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.snapshot import CRONTAB, AgentState, Fields


def with_jobs_of_others(changes: list[Change], after: AgentState, declared: Declared) -> list[Change]:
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


def is_anothers(change: Change) -> bool:
    return change.tolerated and "_agent" in change.record


def _runs_the_same(unnamed: Fields, named: Fields) -> bool:
    """Then the other agent's step has taken it over."""
    start = str(named.get("_start"))
    accounts = {posixpath.basename(start): start}  # a snapshot doesn't hold the login's name
    one, other = (meaning(str(job.get("command")), start, accounts=accounts) for job in (unnamed, named))
    return one == other
