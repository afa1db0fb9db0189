"""What taking one agent's files and taking its jobs share: its steps, its secrets, and the draft."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fleetdeploy import shell
from fleetdeploy.deploy.work import agent_work
from fleetdeploy.drift.baselines import Baselines
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.inventory.views import ReadyStep
from fleetdeploy.kinds.file import patching
from fleetdeploy.lint.fixing import escaped
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.pull.draft import Draft, RefusedError
from fleetdeploy.pull.merging import ConflictError, Texts, merged
from fleetdeploy.pull.request import PullRequest
from fleetdeploy.pull.values import FleetValues, OwnValues, literal_text
from fleetdeploy.regex import regex
from fleetdeploy.render.renderer import RenderError, is_template
from fleetdeploy.results.pulled import Pulled
from fleetdeploy.snapshot.collect import learn_secrets
from fleetdeploy.snapshot.fleet import Agent, Fleet
from fleetdeploy.store.disk import StoreError
from fleetdeploy.store.documents import DocumentFolder
from fleetdeploy.store.store import Store
from fleetdeploy.text import joined

_HARMLESS = regex(r""".{0,3}|"?\$(?:\d|[A-Za-z_]+|\{\w+\})"?;*""")
_A_HEADING = regex(r"\s*#+ *Basic [A-Z]?[a-z]+\s*")  # nginx.conf's "# Basic Settings" is no HTTP login
_MOST_MASKS = 3
_USE_A_VARIABLE = "give it a variable with a lookup, and pull will write that in its place"


@frozen
class OwnStep:
    phase: Phase
    ready: ReadyStep


@mutable
class Taken:
    pulled: Pulled
    # Whether the agent's steps, as the draft has them, would leave it as it is.
    holds: Callable[[Sequence[ReadyStep]], bool] = lambda _: True
    step: dict[str, Any] | None = None  # a new one
    mark: str | None = None  # for the next pull to know it by
    subject: str = ""  # its path, or its job's name
    unvouched: Sequence[str] = ()  # the keys of changes that came with it, and that no step declares


@mutable
class Taking:
    fleet: Fleet
    agent: Agent
    draft: Draft
    store: Store
    request: PullRequest
    taken: list[Taken] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Renders all its steps, which also teaches the redactor every secret that they ship."""
        view, agent = self.fleet.view, self.agent
        self.mistakes = view.inventory.mistakes()  # they matter only if a step that we need has one
        phases = (
            each for each in view.inventory.phases.values() if agent.name in view.chosen(each.options.agents)
        )
        self.works = {
            each.name: agent_work(view, agent, each, self.mistakes, self.fleet.fetch) for each in phases
        }
        self.steps = [OwnStep(work.phase, ready) for work in self.works.values() for ready in work.all_steps]
        self.scope = view.scope(agent.entry, agent.home, self.fleet.fetch)
        self._values = FleetValues(view, self.scope, agent.redactor)
        self._pulls = DocumentFolder(self.store.cache / "pulled")

    @property
    def new_phase(self) -> str:
        return self.request.phase or f"pulled-{self.agent.name}"

    @cached_property
    def folder(self) -> AgentFolder:
        folder = AgentFolder(self.agent.connection.acting_as(""), self.agent.records)
        folder.read_state()
        return folder

    @cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.store, self.draft.inventory.path)

    def to_accept(self) -> list[str]:
        """`accept` takes only what the last `drift` showed."""
        keys = {(each.pulled.kind, key) for each in self.taken for key in each.unvouched}
        last = self.baselines.last_drift(self.agent.name) if keys else None
        changes = last.findings.changes if last else []
        return list(dict.fromkeys(each.key for each in changes if (each.kind, each.key) in keys))

    def learn_secrets(self, roots: Sequence[str]) -> None:
        """Also from the secret files among what is pulled, which may not be watched."""
        agent = self.agent
        watch = replace(agent.watch, files=(*agent.watch.files, *roots))
        with agent.recalling(agent.redactor):
            learn_secrets(agent.name, agent.connection, watch, agent.redactor)

    @contextmanager
    def taking(self, kind: str, key: str, subject: str) -> Iterator[Taken]:
        taken = Taken(
            Pulled(self.agent.name, kind, self.agent.redactor.for_names().mask(key)), subject=subject
        )
        self.taken.append(taken)
        pulled = taken.pulled
        try:
            yield taken
        except ConflictError as error:
            pulled.status, pulled.reason = "conflict", str(error)
        except RenderError as error:
            pulled.status, pulled.reason = "conflict", f"with the edit, it would not render: {error.what}"
        except RefusedError as error:
            pulled.status, pulled.reason = "refused", str(error)
        pulled.reason = self.agent.redactor.mask_message(pulled.reason)

    def values_for(self, step: OwnStep | None = None) -> OwnValues:
        return self._values.shared_with(self.reached_by(step) if step else ())

    def reached_by(self, step: OwnStep) -> frozenset[str]:
        chosen = self.fleet.view.chosen
        return chosen(step.phase.options.agents) & chosen(step.ready.entry.agents)

    def adopt(self, taken: Taken, step: dict[str, Any], source: str | None = None) -> None:
        taken.step, taken.pulled.status, taken.pulled.phase = step, "adopted", self.new_phase
        taken.pulled.source = source or self.draft.inventory.shown_path

    def render_text(self, texts: Texts) -> str:
        (text,) = texts.values()
        return self.scope.renderer.text(text, self.scope.variables)

    def edit_option(self, step: OwnStep, name: str, wanted: str) -> None:
        """Makes an option of the step render as `wanted`."""
        old, key = step.ready.entry.options[name], Path(name)
        text = old if is_template(old) else escaped(old)
        new = merged({key: text}, self.render_text, wanted, self.values_for(step)).get(key, text)
        self.require_no_secret(old, new)
        self.draft.set_option(step.ready.entry, name, new)

    def require_no_secret(
        self, old: str, new: str, *, is_a_template: bool = True, is_text: bool = True
    ) -> None:
        """What the repository had already is not ours to refuse."""
        redactor = self.agent.redactor
        before, after = (literal_text(text) if is_a_template else text for text in (old, new))
        lines = after.split("\n")
        if known := redactor.known_in(after) - redactor.known_in(before):
            firsts = [secret.strip().partition("\n")[0] for secret in known]
            at = [number for number, line in enumerate(lines, 1) if any(each in line for each in firsts)]
            raise RefusedError(f"{_places(at, lines)} holds a secret; {_USE_A_VARIABLE}")
        if is_text and not self.request.allow_suspects:
            had, masked = set(before.split("\n")), redactor.mask_content(after).split("\n")
            pairs = enumerate(zip(lines, masked, strict=True), 1)
            if at := [
                number
                for number, (line, shown) in pairs
                if line != shown and line not in had and _seems_secret(line, shown)
            ]:
                advice = f"{_USE_A_VARIABLE}; if it is none, add --allow-suspects"
                raise RefusedError(f"{_places(at, lines)} seems to hold a secret; {advice}")

    def mark(self, *parts: str) -> str:
        return self.agent.redactor.digest(repr(parts))

    def was_pulled(self, mark: str) -> bool:
        """The repository then differs from what was last deployed, but has nothing that the agent lacked."""
        return mark in self._marks().values()

    def remember(self) -> None:
        marks = {self.mark(each.pulled.kind, each.subject): each.mark for each in self.taken if each.mark}
        # The repository is written by now. Without the marks, a second pull only asks for --overwrite.
        with suppress(OSError, StoreError):
            self._pulls.path(self.agent.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._pulls.put(self.agent.name, {"marks": self._marks() | marks})

    def _marks(self) -> dict[str, Any]:
        marks = (self._pulls.get(self.agent.name) or {}).get("marks")
        return marks if isinstance(marks, dict) else {}

    def was_deployed(self, step: OwnStep, key: str, fields: Callable[[Redactor], Fields]) -> bool | None:
        """Whether the phase's last run promised these fields of the record. None if that is not on record."""
        run = self.folder.ledger.in_force(step.phase.name)
        if run is None:
            return None
        wanted = fields(self.agent.redactor.keyed(bytes.fromhex(run.key)))
        effects = (
            effect for each in RunJournal(self.folder, run.id).steps.values() for effect in each.effects
        )
        if promises := [effect.want for effect in effects if effect.key == key and effect.want]:
            return all(promises[-1].get(name) == value for name, value in wanted.items())
        return None

    def is_as_deployed(self, step: OwnStep, key: str, fields: Callable[[Redactor], Fields]) -> bool:
        """The step's own `fields`. Once the run's journal is pruned, the whole phase must be as it was."""
        run = self.folder.ledger.in_force(step.phase.name)
        is_promised = self.was_deployed(step, key, fields)
        return (
            bool(run and self.works[step.phase.name].has_steps_of(run))
            if is_promised is None
            else is_promised
        )

    def newer_work(self, step: OwnStep, *, was_deployed: bool, file: str = "") -> ConflictError:
        """A phase refuses to replace a `file` that was edited, even once that edit is merged."""
        what = f"the repository has changed too since phase {step.phase.name} wrote it"
        if not was_deployed:
            what = f"phase {step.phase.name} has no record of writing it here"
        again = ["fleetdeploy", "phase", step.phase.name, "--apply", "--limit", self.agent.name]
        command = shell.words([*again, "--overwrite", file] if file else again)
        way = f"to keep both, copy the agent's edit into the repository by hand, and run `{command}`"
        way += "; to drop the repository's change, pull with --overwrite"
        return ConflictError(f"{what}, so pulling may undo newer work; {way}")


def diff_of(old: bytes, new: bytes, mask: patching.Mask) -> tuple[str, ...]:
    is_large = max(len(old), len(new)) > patching.MAX_BYTES
    return patching.as_diff(
        patching.too_large(patching.MAX_BYTES) if is_large else patching.patch_between(old, new, mask)
    )


def _seems_secret(line: str, masked: str) -> bool:
    """Masking also hides the `0` in `have_key=0`, and the `"$1"` in `key="$1"`."""
    if _A_HEADING.fullmatch(line):
        return False
    hidden = re.fullmatch("(.*?)".join(map(re.escape, masked.split(MASK, _MOST_MASKS))), line, re.DOTALL)
    return not hidden or not all(map(_HARMLESS.fullmatch, hidden.groups()))


def shown(path: Path) -> str:
    return os.path.relpath(path)


def _places(numbers: Sequence[int], lines: Sequence[str]) -> str:
    if len(lines) == 1 or not numbers:
        return "it"
    return f"line {numbers[0]}" if len(numbers) == 1 else f"each of lines {joined([*map(str, numbers)])}"
