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


def not_run(member: Member, ready: ReadyStep) -> StepResult:
    first, _, rest = member.redactor.mask(ready.label).strip().partition("\n")
    return StepResult(ready.name, f"{first} ..." if rest else first, "not run")


class StepRunner:
    def __init__(self, fleet: Fleet, member: Member, once: OnceOnly, plan: Pretended | None = None) -> None:
        """With `plan`, it is a dry run."""
        self._fleet, self._member, self._once = fleet, member, once
        self._dry_run, self._pretended = plan is not None, plan or Pretended()
        self.effects: list[Effect] = []
        self.side_effects: list[Rule] = []

    def run(self, steps: Sequence[ReadyStep], results: list[StepResult]) -> bool:
        """Fills `results` with one for each step, and tells whether they all succeeded."""
        results[:] = [not_run(self._member, ready) for ready in steps]
        agent = self._member.name
        # A plan goes on past a refusal, to show them all.
        last_straws = ("unknown",) if self._dry_run else ("unknown", "failed")
        for index, ready in enumerate(steps):
            if self._fleet.cancel.is_set():
                break
            blank = results[index]
            self._fleet.progress.working(agent, f"{blank.name}: {blank.label}", notable=not self._dry_run)
            work = partial(self._apply, ready, blank)
            results[index] = self._once.run(ready.name, agent, work) if ready.step.runs_once else work()
            if results[index].status in last_straws:
                break
        return all(result.status in ("changed", "unchanged") for result in results)

    def _apply(self, ready: ReadyStep, blank: StepResult) -> StepResult:
        member, redactor = self._member, self._member.redactor
        target = Target(
            member.link, self._fleet.controller(), member.watch, redactor, self._dry_run, self._pretended
        )
        status: StepStatus
        try:
            ready.action.apply(target)
            status, detail = "changed" if target.edits else "unchanged", ""
        except StepFailedError as error:
            status, detail = "failed", str(error)
            if self._pretended.ran_command:
                status, detail = "changed", f"would fail, unless an earlier `run` sees to it: {error}"
        except StepUnknownError as error:
            status, detail = "unknown", str(error)
        # The user needs the diff most when we have gone wrong halfway through an agent.
        except Exception as error:
            status, detail = "unknown", f"a bug in fleetdeploy; please report it: {error!r}"
        self.effects += [
            replace(effect, step=ready.name, real_path=target.real_path(effect)) for effect in target.effects
        ]
        self.side_effects += target.side_effects
        output, edits = redactor.mask_output(target.output), tuple(target.edits)
        return replace(blank, status=status, detail=redactor.mask(detail), output=output, edits=edits)
