"""Takes one agent through a list of steps."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fleetdeploy.capture.fleet import Fleet, Member
from fleetdeploy.inventory.agent_view import ReadyStep
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.result import StepResult, StepStatus
from fleetdeploy.steps.target import Pretended, StepFailedError, StepUnknownError, Target


class OnceOnly:
    """The first agent to reach a `once` step runs it. The others wait, and share its outcome."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._outcomes: dict[str, tuple[str, StepResult]] = {}

    def run(self, step: str, agent: str, work: Callable[[], StepResult]) -> StepResult:
        with self._guard:
            lock = self._locks[step]
        with lock:
            if step not in self._outcomes:
                self._outcomes[step] = (agent, work())
        runner, result = self._outcomes[step]
        if runner == agent:
            return result
        if result.verdict == "clean":
            return StepResult(result.name, result.label, "unchanged", f"runs once, with {runner}")
        return StepResult(
            result.name, result.label, result.status, f"ran once, with {runner}: {result.detail}"
        )


class StepRunner:
    def __init__(
        self, fleet: Fleet, member: Member, once: OnceOnly, pretended: Pretended | None = None
    ) -> None:
        """With `pretended`, it is a dry run."""
        self._fleet, self._member, self._once, self._pretended = fleet, member, once, pretended
        self.effects: list[Effect] = []
        self.side_effects: list[Rule] = []

    def run(self, steps: Sequence[ReadyStep], results: list[StepResult]) -> bool:
        """Appends a result for each step, and tells whether they all succeeded."""
        succeeded = True
        for ready in steps:
            label = self._label(ready)
            # A plan goes on past a refusal, to show them all.
            if self._fleet.cancel.is_set() or not (
                succeeded or (self._pretended and results[-1].status == "failed")
            ):
                results.append(StepResult(ready.name, label, "not run"))
                succeeded = False
                continue
            self._fleet.progress.working(
                self._member.name, f"{ready.name}: {label}", notable=not self._pretended
            )
            if ready.step.runs_once:
                results.append(self._once.run(ready.name, self._member.name, partial(self._apply, ready)))
            else:
                results.append(self._apply(ready))
            succeeded = succeeded and results[-1].verdict == "clean"
        return succeeded

    def _label(self, ready: ReadyStep) -> str:
        first, *rest = self._member.redactor.mask(ready.label).strip().splitlines()
        return f"{first} ..." if rest else first

    def _apply(self, ready: ReadyStep) -> StepResult:
        member, pretended = self._member, self._pretended
        target = Target(
            member.link,
            self._fleet.controller(),
            member.watch,
            member.redactor,
            bool(pretended),
            pretended or Pretended(),
        )
        status: StepStatus
        try:
            ready.action.apply(target)
            status, detail = "changed" if target.edits else "unchanged", ""
        except StepFailedError as error:
            status, detail = "failed", str(error)
            if pretended and pretended.ran_command:
                status, detail = "changed", f"would fail, unless an earlier `run` sees to it: {error}"
        except StepUnknownError as error:
            status, detail = "unknown", str(error)
        self.effects += [replace(effect, step=ready.name) for effect in target.effects]
        self.side_effects += target.side_effects
        mask = member.redactor.mask
        return StepResult(
            ready.name, self._label(ready), status, mask(detail), mask(target.output), tuple(target.edits)
        )
