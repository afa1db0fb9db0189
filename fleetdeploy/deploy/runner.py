"""Takes one agent through a list of steps."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from functools import partial
from itertools import takewhile

from fleetdeploy.deploy.undo import UndoTask
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.backup import Backup
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.hoststate.restarts import PendingRestarts
from fleetdeploy.hoststate.step_journal import Decision, StepJournal, first_record
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.host.kind import rules_for_a_reboot
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.results.result import Edit, StepResult, StepStatus
from fleetdeploy.snapshot.collect import learn_secrets
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.steps.base import NOT_DUE, Printed, Remark, Told
from fleetdeploy.steps.placing import Placement
from fleetdeploy.steps.target import (
    DryRunState,
    StepFailedError,
    StepUndecidedError,
    StepUnknownError,
    StoppedPartwayError,
    Target,
)

Task = ReadyStep | UndoTask


def not_run(agent: Agent, task: Task) -> StepResult:
    first, _, rest = agent.redactor.mask(task.label).strip().partition("\n")
    return StepResult(task.name, f"{first} ..." if rest else first, "not run")


class OnceOnly:
    """The first agent to reach a `once` step runs it. The others wait, and share its outcome."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self.outcomes: dict[str, tuple[str, StepResult]] = {}  # by step: who ran it, and how it went

    def run(self, step: str, agent: str, work: Callable[[], StepResult]) -> StepResult:
        with self._guard:
            lock = self._locks[step]
        with lock:
            if step not in self.outcomes:
                if (result := work()).detail == NOT_DUE:  # another agent may owe it
                    return result
                self.outcomes[step] = (agent, result)
        runner, result = self.outcomes[step]
        if runner == agent:
            return result
        if result.verdict == "clean":
            return StepResult(result.name, result.label, "unchanged", f"runs once, with {runner}")
        return replace(result, detail=f"ran once, with {runner}: {result.detail}", output="", edits=())


@frozen
class StepContext:
    """What an agent's steps run in. Without a backup they are a dry run."""

    before: AgentState
    restarts: PendingRestarts
    journal: RunJournal | None = None  # steps that it shows to have ended are not run again
    backup: Backup | None = None
    once: OnceOnly = field(default_factory=OnceOnly)
    dry_run_state: DryRunState | None = None
    decision: Decision | None = None
    is_rollback: bool = False  # it tries failed tasks again, and does what it can after one


@mutable
class _Attempt:
    """One try at a task. What the task yields comes back here, in a run as in a plan."""

    task: Task
    target: Target
    writer: StepJournal | None
    effects: list[Effect] = field(default_factory=list)
    side_effects: list[Rule] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    output: str = ""
    remark: Remark = field(default_factory=lambda: Remark(""))

    def take(self, told: Told) -> None:
        match told:
            case Effect():
                told = replace(told, step=self.task.key, real_path=self.target.real_path(told))
                self.effects.append(told)
            case Rule():
                self.side_effects.append(told)
            case Edit():
                self.edits.append(told)
            case Printed():
                self.output = told.text
            case Remark():
                self.remark = told
        if self.writer and isinstance(told, Effect | Rule):
            self.writer.declare(told)


class StepRunner:
    def __init__(self, fleet: Fleet, agent: Agent, context: StepContext) -> None:
        self._fleet, self._agent, self._context = fleet, agent, context
        self._journal, self._is_real = context.journal, context.backup is not None
        self._dry_run_state = context.dry_run_state or DryRunState()
        self.effects: list[Effect] = []
        self.side_effects: list[Rule] = []

    def run(self, tasks: Sequence[Task], results: list[StepResult]) -> bool:
        """Fills `results` with one for each task, and tells whether they all succeeded."""
        results[:] = [not_run(self._agent, task) for task in tasks]
        # A plan goes on past a refusal, to show them all.
        stops_at = ("unknown", "failed") if self._is_real and not self._context.is_rollback else ("unknown",)
        ahead: dict[str, StepResult] = {}  # by key: those that were done along with an earlier task
        alone_until = 0
        for index, task in enumerate(tasks):
            if not ahead and self._fleet.cancel.is_set():
                break
            if not ahead and index >= alone_until:
                group = list(takewhile(partial(self._may_join, task), tasks[index:]))
                ahead = self._together(group) if len(group) > 1 else {}
                alone_until = index + len(group)
            result = ahead.pop(task.key, None)
            results[index] = result or self._recall(task) or self._alone(task)
            if results[index].status in stops_at and not ahead:
                break
        return all(result.status in ("changed", "unchanged") for result in results)

    def _recall(self, task: Task) -> StepResult | None:
        """Takes over what earlier tries declared. Returns their result, if the task is not to run again."""
        if not self._journal:
            return None
        begun, outcome = self._journal.progress(task.key), self._journal.outcome(task.key)
        self.effects += begun.effects if begun else ()
        self.side_effects += begun.side_effects if begun else ()
        if outcome is None and not self._is_real and begun and begun.is_command and begun.has_acted:
            return StepResult(task.name, begun.label, "changed", "has begun already, and is not run again")
        if outcome is None or (outcome.status == "failed" and self._context.is_rollback):
            return None
        if outcome.verdict == "clean" and (not self._is_real or self._context.is_rollback):
            return StepResult(outcome.name, outcome.label, "unchanged", "already done")
        return outcome

    def _alone(self, task: Task) -> StepResult:
        def work() -> StepResult:
            attempt = self._begin(task)
            error = _drive((attempt, told) for told in task.action.apply(attempt.target))
            return self._result(attempt, error)

        agent, label = self._agent.name, not_run(self._agent, task).label
        self._fleet.progress.working(agent, f"{task.name}: {label}", notable=self._is_real)
        if not task.once:
            return self._end(task, work())
        result = self._context.once.run(task.name, agent, work)
        if result.verdict == "clean" and (owed := task.action.footprint(self._agent.home).restarts):
            self._context.restarts.clear(owed)
        return self._end(task, result)

    def _may_join(self, first: Task, task: Task) -> bool:
        has_begun = self._journal and self._journal.progress(task.key)
        is_plain = isinstance(task.action, Placement) and task.action.is_plain
        return is_plain and task.sudo == first.sudo and not has_begun

    def _together(self, tasks: Sequence[Task]) -> dict[str, StepResult]:
        """Nothing if one of them fails: going one by one then tells which."""
        doing = f"{tasks[0].name} to {tasks[-1].name}: files"
        self._fleet.progress.working(self._agent.name, doing, notable=self._is_real)
        attempts = [self._begin(task) for task in tasks]
        actions = [task.action for task in tasks if isinstance(task.action, Placement)]
        steps = list(zip(actions, (each.target for each in attempts), strict=True))
        error = _drive((attempts[index], told) for index, told in Placement.apply_as_one(steps))
        if isinstance(error, StepFailedError):
            return {}
        return {each.task.key: self._end(each.task, self._result(each, error)) for each in attempts}

    def _begin(self, task: Task) -> _Attempt:
        agent, context, writer = self._agent, self._context, None
        if self._journal and context.backup:
            label, footprint = not_run(agent, task).label, task.action.footprint(agent.home)
            fresh = first_record(label, footprint, agent.redactor)
            writer = StepJournal(context.backup, task.key, fresh, context.decision, self._fleet.controller)
            if self._journal.outcome(task.key):
                writer.start_over()
        machine, state = agent.connection.acting_as(task.sudo), self._dry_run_state
        target = Target(
            machine,
            agent.watch,
            agent.redactor,
            context.before,
            context.restarts,
            writer,
            state,
            context.restarts.ledger,
            agent.declared.agent_owned,
            agent.connection.sudo,
            self.effects,
            controller=self._fleet.controller,
            look=agent.snapshot,
        )
        return _Attempt(task, target, writer)

    def _result(self, attempt: _Attempt, error: StepFailedError | StepUnknownError | None) -> StepResult:
        agent, redactor, writer = self._agent, self._agent.redactor, attempt.writer
        user, output, detail = attempt.target.machine.sudo, attempt.output, str(error or attempt.remark.text)
        has_acted = attempt.edits or (writer and writer.earlier.has_acted)
        status: StepStatus = "changed" if has_acted else "unchanged"
        if isinstance(error, StepUnknownError):
            status = "unknown"
        elif error and self._dry_run_state.ran_command:
            status, detail = "changed", f"would fail, unless an earlier `run` sees to it: {detail}"
        elif error:
            status, output = "failed", error.output
        self._dry_run_state.has_edits |= status == "changed"
        # Whoever decides what became of a command has seen that the machine rebooted under it.
        if writer and writer.has_lost_outcome:
            for rule in rules_for_a_reboot(self._context.before, f"it cut {attempt.task.name} short"):
                attempt.take(rule)
        if writer:
            writer.note(user)
        self.effects += attempt.effects
        self.side_effects += attempt.side_effects
        # It may have written a secret: for its own output, or for that of a step that then replaces it.
        if output or (writer and writer.progress.is_command and redactor.files_learned):
            learn_secrets(agent.name, agent.connection, agent.watch, redactor, user)
        is_half_done = isinstance(error, StoppedPartwayError) and bool(writer and writer.progress.has_acted)
        return replace(
            not_run(agent, attempt.task),
            status=status,
            detail=redactor.mask(detail),
            output=redactor.mask_output(output),
            edits=tuple(attempt.edits),
            is_undecided=isinstance(error, StepUndecidedError) or is_half_done,
            is_notable=attempt.remark.is_notable and not error,
        )

    def _end(self, task: Task, result: StepResult) -> StepResult:
        if self._journal and self._is_real and result.status != "unknown":
            self._journal.end_step(task.key, result)
        return result


def _drive(work: Iterable[tuple[_Attempt, Told]]) -> StepFailedError | StepUnknownError | None:
    """A step goes on only once what it has yielded is taken. Returns what stopped it, if anything."""
    try:
        for attempt, told in work:
            attempt.take(told)
    except (StepFailedError, StepUnknownError) as error:
        return error
    # The user needs the diff most when we have gone wrong halfway through an agent.
    except Exception as error:
        return StepUnknownError(f"a bug in fleetdeploy; please report it: {error!r}")
    return None
