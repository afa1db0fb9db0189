"""Steps that run once for a whole run."""

import threading
from collections import defaultdict
from collections.abc import Callable

from fleetdeploy.model.result import StepResult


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
