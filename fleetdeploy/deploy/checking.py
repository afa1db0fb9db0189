"""Checks around a run, and which of their failures count."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fleetdeploy.capture.fleet import Member
from fleetdeploy.checks.base import Subject
from fleetdeploy.checks.runner import run_checks
from fleetdeploy.inventory.agent_view import AgentView, ReadyCheck
from fleetdeploy.inventory.inventory import Inventory
from fleetdeploy.model.result import CheckResult, When
from fleetdeploy.model.snapshot import AgentState


def check_now(
    member: Member,
    checks: Sequence[ReadyCheck],
    state: AgentState | None,
    when: When,
    cancel: threading.Event,
) -> list[CheckResult]:
    """`state` is a snapshot that was just taken, if there is one."""
    if not checks:
        return []
    if member.unreachable:
        return [
            CheckResult(ready.check.name, when, None, "the agent is unknown", excused=True)
            for ready in checks
        ]
    taken = [state] if state else []
    subject = Subject(
        member.link, member.watch, member.redactor, lambda: taken.pop() if taken else member.look(), cancel
    )
    results = run_checks([ready.check for ready in checks], subject, when)
    return [replace(result, excused=result.optional and not result.passed) for result in results]


@dataclass(frozen=True)
class PhaseChecks:
    shared: list[ReadyCheck]  # they run before and after
    own: list[ReadyCheck] = field(default_factory=list)  # they must pass after
    required: frozenset[str] = frozenset()  # the names of those that must pass both times

    @classmethod
    def of_the_fleet(cls, inventory: Inventory, view: AgentView) -> "PhaseChecks":
        return cls(view.checks([entry for entry in inventory.checks if entry.runs_during("phase")]))

    @property
    def may_change_the_agent(self) -> bool:
        kinds = (kind for ready in self._early(only_required=False) for _, kind in ready.check.links)
        return any(kind.RUNS_A_COMMAND for kind in kinds)

    def before(
        self, member: Member, state: AgentState, cancel: threading.Event, *, only_required: bool = False
    ) -> list[CheckResult]:
        checks = self._early(only_required=only_required)
        results = check_now(member, checks, state, "before", cancel)
        return [
            replace(result, excused=not result.passed and ready.entry.name not in self.required)
            for ready, result in zip(checks, results, strict=True)
        ]

    def after(
        self, member: Member, state: AgentState, earlier: Sequence[CheckResult], cancel: threading.Event
    ) -> list[CheckResult]:
        """The phase may be the cure of what failed before it, and is not to blame if it isn't."""
        checks = [*self.shared, *self.own]
        names = [result.name for result in earlier if result.when == "before"]
        failed = {
            result.name for result in earlier if result.passed is False and names.count(result.name) == 1
        }
        results = check_now(member, checks, state, "after", cancel)
        return [
            replace(result, excused=False)
            if ready.entry.name in self.required
            else replace(result, excused=True)
            if index < len(self.shared) and result.passed is False and result.name in failed
            else result
            for index, (ready, result) in enumerate(zip(checks, results, strict=True))
        ]

    def _early(self, *, only_required: bool) -> list[ReadyCheck]:
        required = [ready for ready in self.shared + self.own if ready.entry.name in self.required]
        return required if only_required else self.shared + [ready for ready in self.own if ready in required]
