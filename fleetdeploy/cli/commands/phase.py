"""`phase`."""

from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.cli.commands.lint import gate
from fleetdeploy.cli.invocation import Invocation
from fleetdeploy.deploy.plan import plan
from fleetdeploy.deploy.rollout import roll_out
from fleetdeploy.deploy.work import Choice, prepare
from fleetdeploy.errors import Exit, InputError, Problem, did_you_mean
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.model.progress import Progress
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.text import joined


def phase(invocation: Invocation, names: Sequence[str], *, every: bool, apply: bool, no_lint: bool) -> Exit:
    view = invocation.view
    with invocation.progress() as progress:
        choices = _choose(invocation, _phases(invocation, names, every), progress)
        phases = [choice.phase for choice in choices]
        agents = [
            agent
            for name, agent in view.inventory.agents.items()
            if any(name in each.agents for each in choices)
        ]
        invocation.check_offline(agents, phases, runs_checks=True)
        blank = Report(
            "phase" if apply else "plan", "", lint="skipped", variables=invocation.masked_variables
        )
        if not no_lint:
            progress.stage("linting what ships")
            result = gate(invocation, phases)
            blank.findings, blank.lint = result.findings, "failed" if result.has_errors else "passed"
        if apply and blank.lint == "failed":
            subject = ", ".join(each.name for each in phases)
            reports = [replace(blank, subject=subject, agents=[AgentResult(agent.name) for agent in agents])]
        else:
            with invocation.connected(agents, progress, stores=apply) as fleet:
                prepared = prepare(fleet, choices, blank)
                reports = roll_out(fleet, invocation.store, prepared) if apply else plan(fleet, prepared)
    return invocation.finish(reports)


def _phases(invocation: Invocation, names: Sequence[str], every: bool) -> list[Phase]:
    inventory = invocation.view.inventory
    if not inventory.phases:
        raise InputError(Problem("there are no phases", inventory.shown_path, "add one under `phases`"))
    if every == bool(names):
        raise InputError(
            Problem("name phases, or give --all", hint=did_you_mean("", inventory.phases, listed=50))
        )
    return [inventory.phase(name) for name in dict.fromkeys(names or inventory.phases)]


def _choose(invocation: Invocation, phases: Sequence[Phase], progress: Progress) -> list[Choice]:
    view, limit = invocation.view, invocation.limit
    choices = []
    for each in phases:
        reached = [agent for agent in view.limited(limit) if agent.name in view.chosen(each.options.agents)]
        protected = [agent.name for agent in reached if view.is_held_back(agent, limit)]
        choices.append(
            Choice(each, [agent.name for agent in reached if agent.name not in protected], protected)
        )
    idle = [choice for choice in choices if not choice.agents]
    if len(idle) == len(choices):
        raise InputError(*(_why_idle(choice, bool(limit)) for choice in idle))
    for choice in idle:
        progress.stage(f"skipping: {_why_idle(choice, bool(limit))}")
    return [choice for choice in choices if choice.agents]


def _why_idle(choice: Choice, is_limited: bool) -> Problem:
    where = f"phase {choice.phase.name}"
    if choice.protected:
        what = f"it reaches only protected agents ({joined(choice.protected)})"
        return Problem(what, where, "name them or their protected group with --limit")
    return Problem("it reaches no agent", where, "check --limit" if is_limited else "check its `agents`")
