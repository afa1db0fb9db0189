"""What a command found, ready for any reporter. All its text is already masked."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Literal

from fleetdeploy.errors import Interrupted
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.change import Change, FailOn
from fleetdeploy.model import stored
from fleetdeploy.model.declared import ChangeType
from fleetdeploy.model.finding import Finding
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap, Novelty
from fleetdeploy.signals import SIGNALS

Verdict = Literal["clean", "failed", "unknown"]
StepStatus = Literal["unchanged", "changed", "failed", "unknown", "not run"]
Command = Literal[
    "diff",
    "plan",
    "phase",
    "resume",
    "rollback",
    "restore",
    "rollout",
    "wrap",
    "exec",
    "check",
    "deps diff",
    "drift",
    "baseline",
    "accept",
]
When = Literal["before", "after", "now"]

# no match: the check found nothing to test, and may pass only for that reason.
# left out: a `same` fails only until the agents that the run leaves out get the change.
Caveat = Literal["", "no match", "left out"]

SET_ASIDE_DAYS = 90
UNDECLARED = "undeclared"
REPLACED = "the run was given up there, or a later one has taken its place"  # why `resume` can't go on
# These start the names of the phases that commands make. No phase of the user's has a `:`.
RESTORE, EXEC, WRAP = "restore:", "exec:", "wrap:"
NEVER_RESUMED = RESTORE, EXEC, WRAP


def worst(verdicts: list[Verdict]) -> Verdict:
    return "failed" if "failed" in verdicts else "unknown" if "unknown" in verdicts else "clean"


@frozen
class Edit:
    """One thing that a step does, by its own account. Only a Change is observed."""

    kind: str
    change: ChangeType
    key: str
    summary: str = ""
    diff: tuple[str, ...] = ()


@frozen
class StepResult:
    name: str  # "step 2", "after_success 1"
    label: str
    status: StepStatus
    detail: str = ""
    output: str = ""
    edits: tuple[Edit, ...] = ()
    # Its command's outcome is lost, so only --decide can go on from it.
    is_undecided: bool = field(default=False, metadata=stored.OMIT_DEFAULT)
    is_notable: bool = field(default=False, metadata=stored.OMIT_DEFAULT)  # its detail is worth a note

    @property
    def verdict(self) -> Verdict:
        return "failed" if self.status == "failed" else "unknown" if self.status == "unknown" else "clean"


@frozen
class CheckResult:
    name: str
    when: When
    passed: bool | None  # None: it could not run
    detail: str = ""
    output: str = ""  # the end of what a `run` check printed, if it did not pass
    optional: bool = False
    excused: bool = False  # it is shown and doesn't count: it is optional, or the run didn't cause it
    can_recover: bool = False
    is_across: bool = False  # it compares agents
    broken_by: str | None = None  # the earlier run since which it fails
    detail_before: str = ""  # how it failed before that run, if it did
    novelty: Novelty | None = None
    caveat: Caveat = field(default="", metadata=stored.OMIT_DEFAULT)

    @property
    def verdict(self) -> Verdict:
        return "clean" if self.passed or self.excused else "unknown" if self.passed is None else "failed"


@frozen
class Refusal:
    """Why something was left as it is."""

    rule: Literal["edited", "older", "backup", "record"]
    reason: str
    override: str = ""  # the option that would lift it
    diff: tuple[str, ...] = ()
    # The other commands that would lift it, each after its label.
    ways_on: tuple[tuple[str, str], ...] = field(default=(), metadata=stored.OMIT_DEFAULT)


@frozen
class SetAside:
    """Something that a step or a rollback displaced, and that the run had neither saved nor written."""

    key: str
    path: str  # of its copy on the agent


@mutable
class AgentResult:
    """In a run, `touched`, `is_unfinished` and `is_undecided` follow from its state: see deploy/states.py."""

    name: str
    home: str | None = None
    batch: int | None = None
    canary: bool = False
    touched: bool = False
    compared: bool = False
    protected: bool = False  # held back, as --limit did not name it
    changes: list[Change] = field(default_factory=list)
    unknown: list[Gap] = field(default_factory=list)
    not_covered: list[Gap] = field(default_factory=list)
    steps: list[StepResult] = field(default_factory=list)
    after_success: list[StepResult] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolved: list[Change | CheckResult | Gap] = field(default_factory=list)  # since the last `drift`
    is_unfinished: bool = False  # `resume` can go on with it
    is_undecided: bool = False  # but only with --decide
    platform: str | None = None  # its runtime, else its operating system
    started: float | None = None  # in epoch seconds, by the controller's clock
    ended: float | None = None
    # The keys of what outlasted a rollback, and that `restore` could put back.
    restorable: tuple[str, ...] = field(default=(), metadata=stored.OMIT_DEFAULT)

    @property
    def all_steps(self) -> list[StepResult]:
        return self.steps + self.after_success

    def add_unknown(self, reason: str) -> None:
        """Nothing can be said of the whole agent. The reason must be masked."""
        self.unknown.append(Gap(self.name, WHOLE_AGENT, reason))


@mutable
class Report:
    """The outcome of one diff, plan, run, rollback, wrapped command or round of checks."""

    command: Command
    subject: str  # the phase's name, the wrapped command, or the two snapshots
    agents: list[AgentResult] = field(default_factory=list)
    fail_on: FailOn = "unexpected"
    run: str | None = None
    before: str | None = None  # the stored snapshots
    after: str | None = None
    lint: Literal["passed", "failed", "skipped"] | None = None
    findings: list[Finding] = field(default_factory=list)
    variables: Mapping[str, str] = field(default_factory=dict)
    sources: int = 0  # the locks that `deps diff` compared
    has_expect: bool = False
    notes: list[str] = field(default_factory=list)  # what to warn of
    command_status: int | None = None
    interrupted: bool = False
    not_started: list[str] = field(default_factory=list)  # the phases that were to follow
    planned: Literal["phase", "resume", "rollback", "restore"] = "phase"  # what a plan is for
    applying: str = "--apply"  # the options that would carry a plan out
    would_release: bool = False  # a plan gives a run up or frees a lock, though it names no agent
    undoes: str | None = None  # the run that a rollback is of
    rollback: "Report | None" = None  # the one that `on_failure` led to
    # After the last phase of --all: from before the first one to now.
    all_phases: "Report | None" = field(default=None, metadata=stored.named("whole"))
    started: float | None = None  # of a run, in epoch seconds
    ended: float | None = None

    @property
    def parts(self) -> list["Report"]:
        return [part for part in (self, self.rollback, self.all_phases) if part]

    @property
    def is_phase_run(self) -> bool:
        is_in_batches = self.command == "wrap" and any(agent.batch for agent in self.agents)
        return is_in_batches or self.command in ("phase", "resume", "restore", "exec")

    @property
    def is_of_a_command(self) -> bool:
        return self.command in ("wrap", "exec")

    @property
    def is_of_a_phase(self) -> bool:
        return self.command in ("phase", "resume", "restore", "plan")

    @property
    def outcome(self) -> str:
        return outcome_of([self])

    def without_content(self) -> "Report":
        """For the state folder and notifications, which get no line of an agent's files."""
        agents = [
            replace(each, refusals=[replace(one, diff=()) for one in each.refusals]) for each in self.agents
        ]
        return replace(self, agents=agents)

    @contextlib.contextmanager
    def noting_interruption(self) -> Iterator[None]:
        """Ctrl-C ends the block, and the user still gets the report."""
        try:
            with SIGNALS.interruptible():
                yield
        except Interrupted:
            self.interrupted = True

    def fails(self, change: Change) -> bool:
        if self.command == "deps diff":
            return change.status != "expected" and not change.passes
        if self.command == "drift":
            return change.status != "expected"
        return not change.tolerated if self.command == "diff" else change.fails(self.fail_on)

    def verdict_of(self, agent: AgentResult) -> Verdict:
        verdicts = [step.verdict for step in agent.all_steps]
        verdicts += [check.verdict for check in agent.checks]
        if agent.refusals or any(map(self.fails, agent.changes)):
            verdicts.append("failed")
        if agent.unknown:
            verdicts.append("unknown")
        return worst(verdicts)

    @property
    def verdict(self) -> Verdict:
        verdicts = [self.verdict_of(agent) for agent in self.agents]
        verdicts += [self.all_phases.verdict] if self.all_phases else []
        if self.lint == "failed" or (self.command_status and not self.interrupted):
            verdicts.append("failed")
        if self.interrupted:
            verdicts.append("unknown")
        return worst(verdicts)

    @property
    def missed_after_success(self) -> list[AgentResult]:
        """The agents on which a step of `after_success` was never started."""
        return [
            agent for agent in self.agents if any(step.status == "not run" for step in agent.after_success)
        ]


def overall_verdict(reports: Sequence[Report]) -> Verdict:
    return worst([report.verdict for report in reports])


def outcome_on(report: Report, agent: AgentResult) -> str:
    """The verdict for people. A run that let undeclared changes pass is `clean` only to programs."""
    verdict, is_run = report.verdict_of(agent), report.is_phase_run or report.command == "wrap"
    is_let_pass = is_run and any(change.status in ("unexpected", "missing") for change in agent.changes)
    return UNDECLARED if verdict == "clean" and is_let_pass else verdict


def outcome_of(reports: Sequence[Report]) -> str:
    verdict = overall_verdict(reports)
    outcomes = (outcome_on(report, agent) for report in reports for agent in report.agents)
    return UNDECLARED if verdict == "clean" and UNDECLARED in outcomes else verdict
