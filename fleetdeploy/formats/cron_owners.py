"""Whose a named job is, where several agents keep their jobs in one crontab."""

import re

from fleetdeploy.formats.cron_commands import exported_home, uses_home
from fleetdeploy.formats.crontab import Job
from fleetdeploy.model import paths
from fleetdeploy.model.crontab_users import CrontabUsers

_WITH_OWNER = re.compile(r"(?P<name>.+) \(agent (?P<agent>\S+)\)")


def with_owner(name: str, agent: str) -> str:
    return f"{name} (agent {agent})"


def without_owner(name: str) -> str:
    return found["name"] if (found := _WITH_OWNER.fullmatch(name)) else name


def owner_of(job: Job, users: CrontabUsers) -> str | None:
    """The agent that its marks name, or else that its command points to. None if that could be several.

    For an agent of which only the home is known, it is that home.
    """
    if job.is_marked and (found := _WITH_OWNER.fullmatch(job.name or "")):
        return found["agent"]
    suspects = homes = users.homes
    # We export any other home than cron's, so a job of ours that uses one tells which it was written for.
    if job.is_marked and uses_home(job.command):
        home = exported_home(job.command) or users.cron_home
        suspects = {agent: each for agent, each in homes.items() if each == home}
        if not suspects and (users.home != users.cron_home or paths.is_under(home, users.cron_home)):
            return home
        suspects = suspects or homes
    if len(suspects) == 1:
        return next(iter(suspects))
    named = [agent for agent in suspects if _mentions(job.command, agent)]
    deepest = max((home for home in suspects.values() if _mentions(job.command, home)), key=len, default=None)
    housed = [agent for agent, home in suspects.items() if home == deepest]
    return next((agents[0] for agents in (named, housed) if len(agents) == 1), None)


def name_for(job: Job, users: CrontabUsers, names: set[str]) -> str | None:
    """As this agent knows it among these names: only its own has the bare name."""
    if job.name is None:
        return None
    owner, bare = owner_of(job, users), without_owner(job.name)
    if owner not in (None, users.agent):
        return with_owner(bare, str(owner)) if job.name == bare else job.name
    is_displaced = job.name == bare and with_owner(bare, users.agent) in names
    return with_owner(bare, "unknown") if is_displaced else bare


def _mentions(command: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", command))
