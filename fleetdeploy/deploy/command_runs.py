"""`exec`, and `wrap` in batches: each is a phase of one step, which no inventory has."""

import re
import shlex
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from fleetdeploy.deploy.batch_command import BatchCommand, BatchRollout
from fleetdeploy.deploy.rollout import Rollout
from fleetdeploy.deploy.session import Hook, Session
from fleetdeploy.deploy.work import (
    Choice,
    PhaseWork,
    agent_work,
    arrange,
    only_protected,
    split_into_batches,
    split_protected,
)
from fleetdeploy.errors import FormatError, InputError, Problem
from fleetdeploy.formats.options import as_list, mapping
from fleetdeploy.formats.yaml import Document, read_yaml
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.entries import RunOptions
from fleetdeploy.inventory.entries import StepEntry
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.inventory.load import check_empty_parts
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.schema import PhaseOptions, RuleOptions, batch_size
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.change import FailOn
from fleetdeploy.masking import Redactor
from fleetdeploy.regex import regex
from fleetdeploy.results.result import EXEC, WRAP, Command, Report
from fleetdeploy.snapshot.workspace import Workspace
from fleetdeploy.steps.base import Action
from fleetdeploy.steps.run import RunStep
from fleetdeploy.text import to_bytes

AGENTS, AGENTS_VARIABLE = "{agents}", "FLEETDEPLOY_AGENTS"
_EACH = regex(r"--?[\w-]+=\{agent\}|\{agent\}")  # the argument is repeated for each agent
_LONGEST_NAME = 120


@frozen
class CommandRequest:
    command: Sequence[str]
    fail_on: FailOn
    expect: Sequence[str]  # rules, in YAML
    allow_leftovers: bool
    no_login_check: bool
    batches: str | None = None
    on_failure: Literal["stop", "rollback"] = "stop"
    stdout_is_taken: bool = False  # by a report that is for a program

    def subject(self, redactor: Redactor) -> str:
        """Each argument is masked alone as well: quoting hides the shape of a secret inside it."""
        return redactor.mask(shlex.join(map(redactor.mask, self.command)))

    def rules(self) -> tuple[list[RuleOptions], Mistakes]:
        """And where to note what goes wrong in rendering them. Raises InputError."""
        mistakes = Mistakes("--expect", Document())
        rules = [rule for text in self.expect for rule in _rules(text, mistakes)]
        mistakes.raise_if_any()
        return rules, mistakes

    def sizes(self, default: str) -> list[str]:
        try:
            return [batch_size(size) for size in (self.batches or default).split(",")]
        except ValueError as error:
            raise InputError(Problem(str(error), "--batches", "write it as 1,25%")) from error


def names_agents(word: str) -> bool:
    return AGENTS in word or bool(_EACH.fullmatch(word))


def exec_command(
    workspace: Workspace, request: CommandRequest, before_unlock: Hook, *, sudo: bool, timeout: float
) -> Report:
    """One word is text for the shell. Several are a program and its arguments."""
    words, redactor = request.command, workspace.redactor
    text = words[0] if len(words) == 1 else shlex.join(words)
    if not text.strip():
        raise InputError(Problem("the command is empty", hint="as in: fleetdeploy exec -- uptime"))
    subject = redactor.mask(text) if len(words) == 1 else request.subject(redactor)
    step = RunStep.model_construct(command=text, timeout=timeout, sudo="root" if sudo else None)
    name = EXEC + textwrap.shorten(subject, _LONGEST_NAME)
    job = _Job("exec", name, subject, request.sizes("1,100%"), step, step, Rollout)
    return _run(workspace, request, job, before_unlock)


def wrap_in_batches(workspace: Workspace, request: CommandRequest, before_unlock: Hook) -> Report:
    words, subject = request.command, request.subject(workspace.redactor)
    is_told = any(names_agents(word) or AGENTS_VARIABLE in word for word in words)
    names = split_protected(workspace, [agent.name for agent in workspace.agents])[0]
    sizes = request.sizes("1,100%" if is_told else "100%")
    if not is_told and len(split_into_batches(names, sizes)) > 1:
        hint = f"pass it {AGENTS}, as in: ansible-playbook site.yml -l {AGENTS}"
        raise InputError(Problem("the command isn't told which agents are in a batch", "--batches", hint))
    if any(AGENTS in word and word != AGENTS for word in words):
        for name in (name for name in names if not re.fullmatch(r"[\w.@+=/%-]+", name)):
            hint = f"make {AGENTS} an argument of its own, or read ${AGENTS_VARIABLE}"
            raise InputError(Problem("a shell could take this agent's name for code", name, hint))

    def call(batch: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        together, arguments = ",".join(batch), list[str]()
        for word in words:
            each = [word.replace("{agent}", name) for name in batch]
            arguments += each if _EACH.fullmatch(word) else [word.replace(AGENTS, together)]
        return arguments, {AGENTS_VARIABLE: together}

    action = BatchCommand(subject, call, stdout_is_taken=request.stdout_is_taken)
    # All share a name, so that what one left counts against the next, also with a flag more.
    step = RunStep.model_construct(command=subject, local=True)
    job = _Job("wrap", WRAP, subject, sizes, step, action, lambda *both: BatchRollout(*both, command=action))
    return _run(workspace, request, job, before_unlock)


@frozen
class _Job:
    command: Command
    phase: str
    subject: str
    batches: list[str]
    step: RunStep
    action: Action
    rollout: Callable[[Session, PhaseWork], Rollout]


def _run(workspace: Workspace, request: CommandRequest, job: _Job, before_unlock: Hook) -> Report:
    (rules, mistakes), inventory = request.rules(), workspace.view.inventory
    names, protected = split_protected(workspace, [agent.name for agent in workspace.agents])
    if not names:
        raise InputError(only_protected(job.command, protected))
    agents = [inventory.agents[name] for name in names]
    workspace.check_offline(agents)
    options = PhaseOptions.model_construct(
        name=job.phase,
        steps=[],
        batches=job.batches,
        fail_on=request.fail_on,
        on_failure=request.on_failure,
        login_check=not request.no_login_check,
        expect=rules,
    )
    choice, entry = (
        Choice(Phase((), options, [], [], []), names, protected),
        StepEntry((), "run", {}, {}, [], None),
    )
    steps = [ReadyStep("step 1", f"run {job.subject}", entry, job.step, job.action)]
    with workspace.progress() as progress, workspace.connected(agents, progress) as fleet:
        works = [
            replace(agent_work(fleet.view, agent, choice.phase, mistakes, fleet.fetch), steps=steps)
            for agent in fleet.agents.values()
        ]
        mistakes.raise_if_any()
        blank = Report(job.command, "", variables=workspace.masked_variables)
        run = RunOptions([], allow_older=True, allow_leftovers=request.allow_leftovers)
        phase = arrange(choice, works, blank, run)
        phase.report.subject, session = (
            job.subject,
            Session(fleet, workspace.store, job.command, before_unlock),
        )
        with session.locked(list(fleet.agents.values())):
            session.remember_secrets()
            session.reports.append(phase.report)
            with phase.report.noting_interruption():
                job.rollout(session, phase).run()
        workspace.fetch_patches(fleet, [phase.report])
    return phase.report


def _rules(text: str, mistakes: Mistakes) -> list[RuleOptions]:
    try:
        document = read_yaml(to_bytes(text))
    except FormatError as error:
        document = Document(mistakes=[error])
    for mistake in document.mistakes:
        mistakes.add((), mistake.what)
    rules = []
    for rule in as_list(document.data):
        check_empty_parts(mapping(rule), (), mistakes)
        with mistakes.catching(()):
            rules.append(RuleOptions.model_validate(rule))
    return rules
