"""A phase made ready for its agents: every step rendered, before any of them is touched."""

import itertools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

from fleetdeploy.deploy.checks import PhaseChecks
from fleetdeploy.errors import InputError, Problem
from fleetdeploy.formats.cron_commands import with_owner
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate import entries
from fleetdeploy.hoststate.copies import ROOT
from fleetdeploy.hoststate.restarts import command_name
from fleetdeploy.inventory.inventory import Inventory, Phase
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.views import AgentView, FleetView, ReadyStep
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.file import secret_files
from fleetdeploy.masking import Redactor
from fleetdeploy.model import stored
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.footprint import REBOOT, Footprint
from fleetdeploy.model.progress import Progress
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.regex import regex
from fleetdeploy.render.lookups import Fetch, placeholder
from fleetdeploy.results.result import AgentResult, Refusal, Report
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.cron import CronStep
from fleetdeploy.steps.gates import Spent, WhenChanged
from fleetdeploy.steps.placing import Placement
from fleetdeploy.steps.run import RunStep
from fleetdeploy.steps.swap import grouped
from fleetdeploy.text import joined

_SUDO = regex(r"(?<![\w./-])sudo\s")


@frozen
class Choice:
    """A phase, and whom it goes to after --limit."""

    phase: Phase
    agents: list[str]
    protected: list[str]


@frozen
class AgentWork:
    agent: Agent
    phase: Phase
    steps: list[ReadyStep]
    after_success: list[ReadyStep]
    declared: Declared
    checks: PhaseChecks
    backup: list[str]
    result: AgentResult
    unmet: Sequence[tuple[Change, str]] = ()  # what a restore has no step for, each with why
    is_refresh: bool = False  # see remaining.py
    objections: Sequence[Refusal] = ()  # to starting at all
    triggers_ahead: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the phases that follow

    def refreshing(self) -> "AgentWork":
        steps, after_success = (
            [
                replace(each, action=Spent(each.action), is_spent=True) if each.step.always_acts else each
                for each in own
            ]
            for own in (self.steps, self.after_success)
        )
        expect = tuple(replace(rule, required=False) for rule in self.declared.expect)
        declared = replace(self.declared, expect=expect)
        return replace(self, steps=steps, after_success=after_success, declared=declared, is_refresh=True)

    @property
    def has_commands(self) -> bool:
        return any(each.runs_command for each in self.footprints)

    def refuse_unmet(self) -> None:
        """Last, so that it holds up no step. One that the steps have changed all the same is not named."""
        result, mask = self.result, self.agent.redactor.mask
        changed = {change.identity for change in result.changes}
        left = grouped((each for each in self.unmet if each[0].identity not in changed), lambda each: each[1])
        for why, own in left.items():
            keys = joined(list(dict.fromkeys(change.key for change, _ in own)), 5)
            result.refusals.append(Refusal("backup", mask(f"{keys} can't be put back: {why}")))

    @property
    def all_steps(self) -> list[ReadyStep]:
        return self.steps + self.after_success

    @cached_property
    def footprints(self) -> list[Footprint]:
        return [ready.action.footprint(self.agent.home) for ready in self.all_steps]

    @property
    def sudoes_in_a_command(self) -> bool:
        """Whether a command calls sudo itself, and we may too."""
        runs = (ready.step for ready in self.all_steps)
        calls = any(isinstance(run, RunStep) and not run.local and _SUDO.search(run.command) for run in runs)
        return calls and not self.agent.connection.acting_as(ROOT).sudo_refusal()

    @property
    def triggers(self) -> dict[str, tuple[str, ...]]:
        """The files whose change calls for each restart."""
        triggers: dict[str, tuple[str, ...]] = {}
        for index, footprint in enumerate(self.footprints):
            if footprint.restarts:
                written = [path for earlier in self.footprints[:index] for path in earlier.paths]
                own = written if footprint.triggers is None else footprint.triggers
                triggers[footprint.restarts] = tuple(sorted({*triggers.get(footprint.restarts, ()), *own}))
        return triggers

    def steps_digest(self, key: bytes) -> str:
        """Stands for what the steps would do. A later release must get the same for the same steps."""
        steps = []
        for ready, footprint in zip(self.all_steps, self.footprints, strict=True):
            options = json.dumps(ready.step.model_dump(exclude_defaults=True), sort_keys=True)
            # The agent has the key, and must not be able to guess at the controller's own secrets.
            options = self.agent.redactor.unlearned().mask(options) if footprint.runs_locally else options
            steps.append([ready.name, ready.entry.type, options, footprint.files, footprint.others])
        return Redactor(key).digest(json.dumps(steps, sort_keys=True))

    def has_steps_of(self, run: entries.Run) -> bool:
        return run.steps_digest == self.steps_digest(bytes.fromhex(run.key))

    def plan_digest(self, key: bytes) -> str:
        """Also stands for how the outcome is judged."""
        options = self.phase.options.model_dump(
            include={"fail_on", "on_failure", "allow_unknown", "requires"}, exclude_defaults=True
        )
        expect = [
            {name: value for name, value in stored.fields(rule).items() if value}
            for rule in self.declared.expect
        ]
        checks = [ready.check.model_dump(exclude_defaults=True) for ready in self.checks.own]
        parts = [self.steps_digest(key), options, expect, checks, self.backup]
        return Redactor(key).digest(json.dumps(parts, sort_keys=True, default=str))


Rendered = list[list[AgentWork]]  # by phase, then by agent


@frozen
class PhaseWork:
    phase: Phase
    agents: dict[str, AgentWork]
    options: entries.RunOptions
    report: Report

    def blocking(self, gaps: Sequence[Gap]) -> list[Gap]:
        return [gap for gap in gaps if gap.kind not in self.phase.options.allow_unknown]

    def jobs_of_others(self, work: AgentWork) -> frozenset[tuple[str, str]]:
        """The cron jobs that other agents of its batch are changing in a crontab that they share with it."""
        others = (self.agents.get(name) for name in work.agent.watch.crontab_users.others)
        return frozenset(
            (with_owner(ready.step.name, other.agent.name), ready.step.state)
            for other in others
            if other and other.result.batch == work.result.batch
            for ready in other.all_steps
            if isinstance(ready.step, CronStep)
        )


def choose(workspace: Workspace, phases: Sequence[Phase], progress: Progress) -> list[Choice]:
    choices, problems = [], []
    for phase in phases:
        meant, where = workspace.view.chosen(phase.options.agents), f"phase {phase.name}"
        reached = [each.name for each in workspace.agents if each.name in meant]
        names, protected = split_protected(workspace, reached)
        if names:
            choices.append(Choice(phase, names, protected))
        elif protected:
            problems.append(only_protected(where, protected))
        else:
            hint = "check --limit" if workspace.limit else "check its `agents`"
            problems.append(Problem("it reaches no agent", where, hint))
    if not choices:
        raise InputError(*problems)
    for problem in problems:
        progress.stage(f"skipping: {problem}")
    return choices


def split_protected(workspace: Workspace, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that the command may change, and those that it may not, as --limit doesn't name them."""
    view = workspace.view
    protected = [name for name in names if view.is_held_back(view.inventory.agents[name], workspace.limit)]
    return [name for name in names if name not in protected], protected


def only_protected(where: str, protected: list[str]) -> Problem:
    what = f"it reaches only protected agents ({joined(protected)})"
    return Problem(what, where, "name them or their protected group with --limit")


def split_into_batches(names: Sequence[str], sizes: Sequence[str]) -> list[list[str]]:
    """The last size repeats. A share is of all the agents, rounded down, and at least one."""
    counts = [
        max(1, len(names) * int(size[:-1]) // 100) if size.endswith("%") else int(size) for size in sizes
    ]
    batches: list[list[str]] = []
    remaining = iter(names)
    while batch := list(itertools.islice(remaining, counts[min(len(batches), len(counts) - 1)])):
        batches.append(batch)
    return batches


def render(fleet: Fleet, choices: Sequence[Choice]) -> Rendered:
    """Raises InputError with every mistake, for every phase and agent."""
    view, mistakes = fleet.view, fleet.view.inventory.mistakes()
    rendered = [
        [agent_work(view, fleet.agents[name], choice.phase, mistakes, fleet.fetch) for name in choice.agents]
        for choice in choices
    ]
    mistakes.raise_if_any()
    return rendered


def arrange(choice: Choice, agents: Sequence[AgentWork], blank: Report, run: entries.RunOptions) -> PhaseWork:
    """Puts the agents in batches, unless the `run` has begun and so has its own."""
    options = choice.phase.options
    agents = [work.refreshing() if work.agent.name in run.refreshed else work for work in agents]
    # An agent that no step applies to would be a canary that proves nothing.
    by_name = {work.agent.name: work for work in sorted(agents, key=lambda work: not work.steps)}
    if not run.batches:
        split = split_into_batches(list(by_name), options.batches)
        run = replace(run, batches=split, fail_on=options.fail_on)
    batches = [[by_name[name] for name in batch if name in by_name] for batch in run.batches]
    for number, batch in enumerate(batches, 1):
        for work in batch:
            work.result.batch, work.result.canary = number, number == 1 and len(batches) > 1
    agents = [work for batch in batches for work in batch]
    tried = {ready.name for work in batches[0] for ready in work.steps}
    untried = list({ready.name: None for work in agents for ready in work.steps if ready.name not in tried})
    report = replace(
        blank,
        subject=options.name,
        agents=[work.result for work in agents]
        + [AgentResult(name, protected=True) for name in choice.protected],
        fail_on=options.fail_on,
        has_expect=bool(options.expect),
        notes=[*blank.notes, *([f"the canary doesn't try {joined(untried)}"] if untried else [])],
    )
    return PhaseWork(choice.phase, {work.agent.name: work for work in agents}, run, report)


def agent_work(
    fleet: FleetView, agent: Agent, phase: Phase, mistakes: Mistakes, fetch: Fetch = placeholder
) -> AgentWork:
    view = AgentView(fleet, agent.entry, agent.home, mistakes, fetch)
    steps, after_success = view.steps(phase.steps, "step"), view.steps(phase.after_success, "after_success")
    steps, after_success = _gated(phase, steps, after_success)
    for ready in steps + after_success if phase.options.revert_after else ():
        if REBOOT in ready.action.footprint(agent.home).verbs:
            what = "a reboot would end the undo that `revert_after` leaves waiting on the agent"
            mistakes.add(ready.entry.route, what, "reboot in a phase of its own")
    secrets = [value for ready in steps + after_success for value in ready.step.secret_values]
    agent.redactor = agent.redactor.knowing(secrets)
    placements = [ready.action for ready in steps + after_success if isinstance(ready.action, Placement)]
    files = {name: file.data for each in placements for file in each.files for name in file.names(agent.home)}
    secret_files.learn_shipped(agent.watch, agent.home, agent.redactor, files)
    declared = view.declared(phase.options.expect, (*phase.route, "expect"))
    checks = _checks(fleet.inventory, view, phase)
    result = AgentResult(agent.name, agent.home)
    return AgentWork(agent, phase, steps, after_success, declared, checks, view.backup(phase), result)


def _gated(phase: Phase, *lists: list[ReadyStep]) -> list[list[ReadyStep]]:
    seen = Counter[str]()

    def gated(ready: ReadyStep) -> ReadyStep:
        if not (isinstance(ready.step, RunStep) and ready.step.when_changed):
            return ready
        seen[written := str(ready.entry.options["command"])] += 1
        return replace(
            ready, action=WhenChanged(ready.step, command_name(phase.name, written, seen[written]))
        )

    return [list(map(gated, each)) for each in lists]


def _checks(inventory: Inventory, view: AgentView, phase: Phase) -> PhaseChecks:
    required = frozenset(phase.options.requires)
    shared = [entry for entry in inventory.checks if entry.runs_during("phase") or entry.name in required]
    if phase.recovers:
        cured = view.checks([phase.recovers])
        return PhaseChecks(view.checks([entry for entry in shared if entry is not phase.recovers]), cured)
    return PhaseChecks(view.checks(shared), view.checks(phase.checks), required)
