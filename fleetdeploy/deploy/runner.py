"""Takes one agent through a list of steps."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from fleetdeploy.capture.collect import learn_secrets
from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.result import StepResult, StepStatus
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.records.backup import Backup
from fleetdeploy.records.keeper import Decision, StepKeeper
from fleetdeploy.records.run_record import RunRecord
from fleetdeploy.steps.base import Action
from fleetdeploy.steps.target import Pretended, Restarts, StepFailedError, StepUnknownError, Target


class Task(Protocol):
    """A phase's step, or a part of a rollback."""

    @property
    def key(self) -> str:
        """What the journal knows it by."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> str: ...

    @property
    def action(self) -> Action: ...

    @property
    def once(self) -> bool: ...

    @property
    def sudo(self) -> str | None:
        """None leaves it to the agent."""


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
                self.outcomes[step] = (agent, work())
        runner, result = self.outcomes[step]
        if runner == agent:
            return result
        if result.verdict == "clean":
            return StepResult(result.name, result.label, "unchanged", f"runs once, with {runner}")
        return StepResult(
            result.name, result.label, result.status, f"ran once, with {runner}: {result.detail}"
        )


def not_run(member: Member, task: Task) -> StepResult:
    first, _, rest = member.redactor.mask(task.label).strip().partition("\n")
    return StepResult(task.name, f"{first} ..." if rest else first, "not run")


@dataclass(frozen=True)
class Setting:
    """What an agent's steps run in. Without a backup they are a dry run."""

    before: AgentState
    restarts: Restarts
    record: RunRecord | None = None  # steps that it shows to have ended are not run again
    backup: Backup | None = None
    pretended: Pretended | None = None
    decision: Decision | None = None
    is_rollback: bool = False  # it tries failed tasks again, and does what it can after one


class StepRunner:
    def __init__(self, fleet: Fleet, member: Member, once: OnceOnly, setting: Setting) -> None:
        self._fleet, self._member, self._once, self._setting = fleet, member, once, setting
        self._pretended = setting.pretended or Pretended()
        self.effects: list[Effect] = []
        self.side_effects: list[Rule] = []

    def run(self, tasks: Sequence[Task], results: list[StepResult]) -> bool:
        """Fills `results` with one for each task, and tells whether they all succeeded."""
        results[:] = [not_run(self._member, task) for task in tasks]
        is_real = self._setting.backup is not None
        # A plan goes on past a refusal, to show them all.
        last_straws = ("unknown", "failed") if is_real and not self._setting.is_rollback else ("unknown",)
        for index, task in enumerate(tasks):
            if self._fleet.cancel.is_set():
                break
            results[index] = self._recalled(task) or self._attempt(task, results[index], is_real)
            progress = self._setting.record.progress(task.key) if self._setting.record and is_real else None
            self.effects += progress.effects if progress else ()
            self.side_effects += progress.side_effects if progress else ()
            if results[index].status in last_straws:
                break
        return all(result.status in ("changed", "unchanged") for result in results)

    def _recalled(self, task: Task) -> StepResult | None:
        outcome = self._setting.record.outcome(task.key) if self._setting.record else None
        if outcome is None or (outcome.status == "failed" and self._setting.is_rollback):
            return None
        if outcome.verdict == "clean" and (self._setting.backup is None or self._setting.is_rollback):
            return StepResult(outcome.name, outcome.label, "unchanged", "already done")
        return outcome

    def _attempt(self, task: Task, blank: StepResult, is_real: bool) -> StepResult:
        agent, record = self._member.name, self._setting.record
        self._fleet.progress.working(agent, f"{blank.name}: {blank.label}", notable=is_real)
        work = partial(self._apply, task, blank)
        result = self._once.run(task.name, agent, work) if task.once else work()
        if record and is_real and result.status != "unknown":
            record.end_step(task.key, result)
        return result

    def _apply(self, task: Task, blank: StepResult) -> StepResult:
        member, redactor, setting = self._member, self._member.redactor, self._setting
        keeper = self._keeper(task, blank)
        target = Target(
            member.link.acting_as(task.sudo),
            self._fleet.controller(),
            member.watch,
            redactor,
            setting.before,
            setting.restarts,
            keeper,
            self._pretended,
        )
        status: StepStatus
        try:
            task.action.apply(target)
            has_acted = target.edits or (keeper and keeper.earlier.has_acted)
            status, detail = "changed" if has_acted else "unchanged", target.remark
        except StepFailedError as error:
            status, detail = "failed", str(error)
            if self._pretended.ran_command:
                status, detail = "changed", f"would fail, unless an earlier `run` sees to it: {error}"
        except StepUnknownError as error:
            status, detail = "unknown", str(error)
        # The user needs the diff most when we have gone wrong halfway through an agent.
        except Exception as error:
            status, detail = "unknown", f"a bug in fleetdeploy; please report it: {error!r}"
        if keeper:
            keeper.note(target)
        else:
            self.effects += [replace(each, real_path=target.real_path(each)) for each in target.effects]
        if target.output:  # it may hold a secret that this very step has written
            learn_secrets(member.name, member.link, member.watch, redactor)
        output, edits = redactor.mask_output(target.output), tuple(target.edits)
        return replace(blank, status=status, detail=redactor.mask(detail), output=output, edits=edits)

    def _keeper(self, task: Task, blank: StepResult) -> StepKeeper | None:
        member, record, backup = self._member, self._setting.record, self._setting.backup
        if not (record and backup):
            return None
        footprint = task.action.footprint(member.home)
        keeper = StepKeeper(
            record, backup, task.key, blank.label, footprint, member.redactor, self._setting.decision
        )
        if record.outcome(task.key):
            keeper.start_over()
        return keeper
