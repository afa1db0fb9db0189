"""What some phases send, and to whom: rendered offline, for every agent."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.entries import StepEntry, strings
from fleetdeploy.inventory.inventory import Phase
from fleetdeploy.inventory.views import AgentView, FleetView, ReadyStep, placeholder_home
from fleetdeploy.lint.hits import Text
from fleetdeploy.lint.inventories import is_inventory
from fleetdeploy.lint.places import BINARY, VARIABLES
from fleetdeploy.lint.sources import MOST_BYTES, is_binary, is_unsigned_binary
from fleetdeploy.masking import Redactor
from fleetdeploy.model.finding import LintSource
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.stream import Data, start_of
from fleetdeploy.model.watch import Watch
from fleetdeploy.render.renderer import RenderError, is_template
from fleetdeploy.render.values import is_on
from fleetdeploy.steps.placing import Placement, ShippedFile
from fleetdeploy.steps.registry import step_class
from fleetdeploy.text import to_bytes


@dataclass
class Shipped:
    """A file, or a step's own text."""

    text: Text
    is_template: bool
    agents: dict[str, list[bytes]] = field(default_factory=dict)  # each recipient, and what it got of this
    path: Path | None = None  # of a file
    route: Route = ()  # of a step's text


@dataclass(frozen=True)
class AgentStep:
    """One step, as one agent gets it."""

    agent: str
    home: str
    watch: Watch
    phase: Phase
    ready: ReadyStep

    @property
    def files(self) -> list[ShippedFile]:
        return self.ready.action.files if isinstance(self.ready.action, Placement) else []


class RenderedFiles:
    def __init__(self, fleet: FleetView, phases: Sequence[Phase], agents: Sequence[str]) -> None:
        self.fleet, inventory = fleet, fleet.inventory
        source = LintSource(os.path.relpath(inventory.path), to_bytes(inventory.document.text))
        self.inventory_text = Text(source)
        self.mistakes = inventory.mistakes()
        self._folders, self._patterns = cache(Path.resolve), cache(PathPatterns)  # asked for each delivery
        self.resolved, self._relative = cache(self._resolve), cache(os.path.relpath)
        self._is_ours = cache(self._is_within_ours)
        self.agent_steps = [each for agent in agents for each in self._agent_steps(agent, phases)]
        self.files: dict[Path, Shipped] = {}
        self._templates = dict(inventory.renderer.files_read)
        for phase in phases:
            for entry in phase.steps + phase.after_success:
                self._read_source(entry)
        self.binaries: dict[Path, Text] = {}  # those of no known format, which may hold a secret
        self.large: dict[Text, Data] = {}  # whose texts hold only their start so far
        for path, data in [*self._templates.items(), *fleet.copied.contents.items()]:
            content = data if isinstance(data, bytes) else start_of(data, MOST_BYTES)
            if is_binary(content):
                continue
            if path not in self._templates and is_unsigned_binary(content):
                found = Text.found(LintSource(os.path.relpath(path), content), BINARY)
                text = self.binaries.setdefault(path.resolve(), found)
            else:
                text = self.files.setdefault(self.resolved(path), self._shipped_file(path, content)).text
            if len(text.source.content) < len(data):
                self.large[text] = data
        for agent_step in self.agent_steps:
            self._note_recipient(agent_step)
        in_steps = (value for agent_step in self.agent_steps for value in agent_step.ready.step.secret_values)
        self.redactor = Redactor(known_values=[*fleet.secret_values, *in_steps])
        self.commands = [each for phase in phases for each in self._commands(phase)]

    @property
    def everything(self) -> list[Shipped]:
        return [*self.files.values(), *self.commands]

    def source_of(self, file: ShippedFile) -> Shipped | None:
        return self.files.get(self.resolved(file.source)) if file.source else None

    def render(self, source: str, name: str, file: Path | None = None) -> str:
        """As that agent would get it, as a step's text or as that file. Raises RenderError."""
        agent = self.fleet.inventory.agents[name]
        variables = self.fleet.scope(agent, placeholder_home(agent)).variables
        inventory = self.fleet.inventory
        if file:
            return inventory.renderer.file(os.path.relpath(file, inventory.templates), variables, source)
        return inventory.renderer.text(source, variables)

    def _agent_steps(self, name: str, phases: Sequence[Phase]) -> Iterator[AgentStep]:
        agent = self.fleet.inventory.agents[name]
        view = AgentView(self.fleet, agent, placeholder_home(agent), self.mistakes)
        watch = view.watch()
        view.declared()
        for phase in phases:
            if name in self.fleet.chosen(phase.options.agents):
                view.declared(phase.options.expect, (*phase.route, "expect"))
                steps = view.steps(phase.steps, "step") + view.steps(phase.after_success, "after_success")
                for ready in steps:
                    yield AgentStep(name, placeholder_home(agent), watch, phase, ready)

    def _read_source(self, entry: StepEntry) -> None:
        """A step that rendered for nobody still has a file to check."""
        src = entry.options.get("src")
        if src is None or is_template(src):
            return
        path = self.fleet.inventory.templates / src
        with self.mistakes.catching(entry.route):
            if entry.type == "template" and path.is_file():
                self._templates.setdefault(path, path.read_bytes())
            elif entry.type == "copy" and path.is_file():
                self.fleet.read(path)
            elif entry.type == "copy" and path.is_dir():
                for member in self.fleet.copied.members(path):
                    if member.type == "file":
                        self.fleet.read(member.source)

    def _resolve(self, path: Path) -> Path:
        """Thousands of files may share a folder."""
        if path.name == ".." or path.is_symlink():
            return path.resolve()
        folder = self._folders(parent := path.parent)
        return path if folder == parent else folder / path.name

    def _is_within_ours(self, folder: str) -> bool:
        """A stranger's inventory can name any file on this machine, and the report may be public."""
        return any(map(Path(folder).is_relative_to, [Path.cwd(), self.fleet.inventory.folder.resolve()]))

    def _shipped_file(self, path: Path, content: bytes) -> Shipped:
        folder, name = os.path.split(path)
        shown = f"{self._relative(folder or '.')}/{name}".removeprefix("./")
        is_outside = not self._is_ours(os.path.dirname(self.resolved(path)))
        text = Text(LintSource(shown, content), is_private=is_outside)
        return Shipped(text, path in self._templates, path=path)

    def _note_recipient(self, agent_step: AgentStep) -> None:
        renderer = self.fleet.inventory.renderer
        secret = self._patterns(agent_step.watch.secret, agent_step.home)
        is_copied = agent_step.ready.entry.type == "copy"
        for file in agent_step.files:
            included = renderer.included_by(file.source) if file.source and not is_copied else ()
            for path in [file.source, *included] if file.source else ():
                if shipped := self.files.get(self.resolved(path)):
                    content = shipped.text.source.content if is_copied else file.content
                    shipped.agents.setdefault(agent_step.agent, []).append(content)
                    shipped.text.is_private |= secret.matches(file.path)

    def _commands(self, phase: Phase) -> Iterator[Shipped]:
        for entry in phase.steps + phase.after_success:
            reached = self.fleet.chosen(phase.options.agents) & self.fleet.chosen(entry.agents)
            agents = [name for name in self.fleet.inventory.agents if name in reached]
            # A command for the controller may well hold that machine's own paths.
            if not is_on(entry.options.get("local")):
                for route, text in self._texts_of(entry):
                    outputs = {name: self._outputs(text, name) for name in agents}
                    yield Shipped(text, is_template=True, agents=outputs, route=route)

    def _outputs(self, text: Text, name: str) -> list[bytes]:
        """Only a branch can keep a literal from an agent, so other texts need no rendering."""
        with contextlib.suppress(RenderError):
            if "{%" in text.text:
                return [to_bytes(self.render(text.text, name))]
        return []

    def _texts_of(self, entry: StepEntry) -> Iterator[tuple[Route, Text]]:
        document, file = self.fleet.inventory.document, self.inventory_text
        for name in step_class(entry.type).LINTED:
            for route, value in strings(entry.options.get(name), entry.routes.get(name, ())):
                # Lint reads CRLF as one character.
                start, end = (at - document.text.count("\r\n", 0, at) for at in document.place(route).span)
                source = LintSource(file.source.path, to_bytes(value), is_command=True)
                yield route, Text(source, within=file, span=(start, end))


def all_shipped(rendered: RenderedFiles) -> list[Text]:
    return [
        rendered.inventory_text,
        *(each.text for each in rendered.everything),
        *rendered.binaries.values(),
    ]


def among(rendered: RenderedFiles, sources: Sequence[LintSource], named: Sequence[Path]) -> list[Text]:
    """These files; the inventory, as it holds the per-agent values, stands for what it ships."""
    inventory = rendered.fleet.inventory
    left_alone = [inventory.ssh_config] if inventory.ssh_config else []
    if inventory.options.ansible_inventory:
        hosts = inventory.folder / inventory.options.ansible_inventory
        left_alone += [hosts, hosts.parent / "host_vars", hosts.parent / "group_vars"]
    # A folder walk skips some folders, and they may ship.
    roots = [one.resolve() for one in named]
    texts = [each.text for path, each in rendered.files.items() if any(map(path.is_relative_to, roots))]
    for source in sources:
        path = Path(source.path).resolve()
        if path == inventory.path.resolve():
            texts += all_shipped(rendered)
        elif path in rendered.files:
            texts.append(rendered.files[path].text)
        elif path in rendered.binaries:
            texts.append(rendered.binaries[path])
        elif not is_inventory(source):
            holds_values = any(path.is_relative_to(each.resolve()) for each in left_alone)
            texts.append(Text.found(source, VARIABLES if holds_values else None))
    # A template fails where the file that it includes does.
    for shipped in rendered.files.values():
        if shipped.path and shipped.is_template and shipped.text in texts:
            included = (path.resolve() for path in inventory.renderer.included_by(shipped.path))
            texts += [rendered.files[path].text for path in included if path in rendered.files]
    return list(dict.fromkeys(texts))
