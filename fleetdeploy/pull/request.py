"""What the user asked `pull` for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import field

from fleetdeploy.errors import InputError, Problem, did_you_mean
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.snapshot.workspace import Workspace


@mutable
class Wanted:
    """Of one agent."""

    paths: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    all_jobs: bool = False


@frozen
class PullRequest:
    paths: Sequence[str] = ()  # each AGENT:PATH
    jobs_of: Sequence[str] = ()  # each AGENT or AGENT:JOB, or "" for the agents of the paths
    phase: str | None = None
    apply: bool = False
    overwrite: bool = False
    allow_suspects: bool = False
    no_lint: bool = False

    def by_agent(self, workspace: Workspace) -> dict[str, Wanted]:
        wanted: dict[str, Wanted] = defaultdict(Wanted)
        known, takes_jobs = workspace.view.inventory.agents, "" in self.jobs_of
        for text in self.paths:
            name, colon, path = text.partition(":")
            if not path and (colon or not takes_jobs):
                hint = f"write AGENT:PATH, as in {name if name in known else next(iter(known))}:bin/sync.sh"
                raise InputError(Problem(f"`{text}` lacks an agent or a path", hint=hint))
            wanted[name].paths += [path] if path else []
            wanted[name].all_jobs = takes_jobs
        for text in filter(None, self.jobs_of):
            name, _, job = text.partition(":")
            wanted[name].jobs += [job] if job else []
            wanted[name].all_jobs |= not job
        if not wanted:
            raise InputError(Problem("name what to pull", hint="write AGENT:PATH, or --cron AGENT"))
        for name in wanted:
            if name not in known:
                hint = did_you_mean(name, known) or "`fleetdeploy agents` lists them"
                raise InputError(Problem(f"there is no agent `{name}`", hint=hint))
            if known[name] not in workspace.agents:
                raise InputError(Problem(f"it leaves out {name}", "--limit", "pull needs none"))
        return dict(wanted)
