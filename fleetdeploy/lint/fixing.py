"""--fix: a variable in place of each known literal, but only where its owner still gets the same bytes."""

import codecs
import difflib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleetdeploy.errors import FormatError, InputError, Problem
from fleetdeploy.formats.yaml import Substitution, with_key, with_value
from fleetdeploy.git import git
from fleetdeploy.inventory.entries import StepEntry, strings
from fleetdeploy.lint.checks import agent_values
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.rendered import RenderedFiles, Shipped
from fleetdeploy.model.finding import Fix
from fleetdeploy.render.renderer import RenderError
from fleetdeploy.render.syntax import readable_syntax_of
from fleetdeploy.text import decode_file, joined, to_bytes

# A final `{` would join the `{{` that follows it.
_MISREAD = re.compile(r"(?P<whole>\{\{[^\n]*?\}\}(?!\})|\{%[^\n]*?%\})|\{\{|\{%|(?<!\$)\{#|\{\Z")


class _UnfixableError(Exception):
    """Its message says why, to follow "not fixed: "."""


class Fixer:
    """Works everything out in memory. Only `write` touches a file."""

    def __init__(self, rendered: RenderedFiles, hits: Sequence[Hit]) -> None:
        self._rendered, self._inventory = rendered, rendered.fleet.inventory
        self._redactor = rendered.redactor
        self._document = self._inventory.document
        self._writes: list[tuple[Path, Path, bytes]] = []  # from, to, and the new content
        self._read: dict[Path, bytes] = {}  # what each of those held when it was linted
        self.fixes: list[Fix] = []
        self.mended: set[Hit] = set()
        self._left: dict[Hit, str] = {}  # and why
        by_text: dict[Text, list[Hit]] = defaultdict(list)
        for hit in hits:
            by_text[hit.text].append(hit)
        # The steps' own texts go first, as turning a `copy` into a `template` changes its route.
        for shipped in [*rendered.commands, *rendered.files.values()]:
            found = {self._with_variable(shipped, hit): hit for hit in by_text[shipped.text]}
            if any(hit.variable for hit in found):
                self._try(shipped, list(found))
                self.mended.update(hit for part, hit in found.items() if part in self.mended)
                self._left |= {hit: self._left[part] for part, hit in found.items() if part in self._left}
        if self._document.text != self._inventory.document.text:
            path = rendered.inventory_text.source.path
            diff = self._diff(rendered.inventory_text, path, self._document.text)
            self.fixes.append(Fix(path, "its steps are edited to match", diff=diff))
        self._explain([hit for hit in hits if hit not in self.mended])

    def _with_variable(self, shipped: Shipped, hit: Hit) -> Hit:
        """A value that all of a file's agents have is no `agent-value`, but a variable holds it too."""
        if hit.variable or hit.kind in ("", "secret") or not shipped.agents:
            return hit
        first, *others = (agent_values.values_of(self._rendered.fleet, name) for name in shipped.agents)
        shared = [
            value
            for value, variable in first.items()
            if all(other.get(value) == variable for other in others)
            and (value == hit.literal or agent_values.is_telling(value))
        ]
        match = agent_values.pattern_of(shared).match(hit.text.text, hit.start) if shared else None
        if not match or match.end() > hit.end:
            return hit
        return replace(hit, end=match.end(), owners=tuple(shipped.agents), variable=first[match[0]])

    def _explain(self, left: Sequence[Hit]) -> None:
        lines: dict[tuple[str, str], set[int]] = defaultdict(set)
        for hit in left:
            located = hit.in_file()
            why = self._left.get(hit) or _why_no_variable(hit)
            lines[located.text.source.path, why].add(located.text.position_in_file(located.start)[0])
        for (path, why), numbers in lines.items():
            where = f"line{'s' * (len(numbers) > 1)} {joined([str(number) for number in sorted(numbers)])}"
            self.fixes.append(Fix(path, f"{where}: {why}", possible=False))

    def write(self) -> None:
        """New files, then the inventory, then the old files go: stopping anywhere loses nothing."""
        try:
            self._require_unedited()
            for old, new, content in self._writes:
                _replace(new, content, like=old)
            if self._document.text != self._inventory.document.text:
                path = self._inventory.path.resolve()
                _replace(path, encoded_like(self._document.text, path.read_bytes()), like=path)
            for old, new, _ in self._writes:
                if old != new:
                    old.unlink()
        except OSError as error:
            raise InputError(Problem(f"cannot write the fix: {error.strerror}", error.filename)) from error

    def _require_unedited(self) -> None:
        """A scan takes seconds, and an editor may have saved in that time."""
        edited = [path for path, content in self._read.items() if path.read_bytes() != content]
        edited += [new for old, new, _ in self._writes if old != new and os.path.lexists(new)]
        path, text = self._inventory.path, self._inventory.document.text
        if self._document.text != text and decode_file(path.read_bytes(), "replace") != text:
            edited.append(path)
        if edited:
            what = "it changed during the lint, so nothing was fixed"
            raise InputError(Problem(what, str(edited[0]), "try again"))

    def _try(self, shipped: Shipped, hits: list[Hit]) -> None:
        document = self._document
        try:
            if shipped.text in self._rendered.large:
                raise _UnfixableError("it is too large to become a template")
            if any(hit.rule == "template-copied" for hit in hits):
                raise _UnfixableError("it already holds Jinja; make its step a `template` first")
            doubts = {hit: _doubt(shipped, hit) for hit in hits if hit.variable}
            sure = sorted((hit for hit, doubt in doubts.items() if not doubt), key=lambda hit: hit.start)
            self._left |= {hit: doubt for hit, doubt in doubts.items() if doubt}
            if sure:
                self._fix(shipped, sure)
                self.mended.update(sure)
        except (_UnfixableError, FormatError) as error:
            self._document, why = document, self._redactor.mask_message(str(error))
            self._left = {hit: why for hit in hits if hit.variable} | self._left

    def _fix(self, shipped: Shipped, hits: list[Hit]) -> None:
        old, shown, content = shipped.text.text, shipped.text.source.path, shipped.text.source.content
        # Rendering drops a BOM and CRs, so only a file that is rendered already may have them.
        if (saved_like(old, content) if shipped.is_template and shipped.path else to_bytes(old)) != content:
            raise _UnfixableError(
                "a template would not keep its bytes; save it as UTF-8 with LF line ends and no BOM"
            )
        new = rewritten(old, hits, is_template=shipped.is_template)
        self._verify(shipped, hits, new)
        what = f"now uses {joined(list(dict.fromkeys(f'`{hit.variable}`' for hit in hits)))}"
        if shipped.path is None:
            substitutions = [
                Substitution(hit.literal, old.count(hit.literal, 0, hit.start), f"{{{{ {hit.variable} }}}}")
                for hit in hits
            ]
            self._require_utf_8_inventory()
            self._document = with_value(self._document, shipped.route, new, substitutions)
            self.fixes.append(Fix(f"{shown}:{self._document.place(shipped.route).line}", what))
            return
        entries = self._steps_that_copy(shipped.path)
        if shipped.is_template and entries:
            raise _UnfixableError("one step renders it and another copies it")
        self._read[shipped.path] = content
        if shipped.is_template:
            self._writes.append((shipped.path.resolve(), shipped.path.resolve(), saved_like(new, content)))
            self.fixes.append(Fix(shown, what, diff=self._diff(shipped.text, shown, new)))
        else:
            self._writes.append((shipped.path, self._make_template(shipped.path, entries), to_bytes(new)))
            diff = self._diff(shipped.text, f"{shown}.j2", new)
            self.fixes.append(Fix(shown, f"is now {shown}.j2, and {what}", diff=diff))

    def _require_utf_8_inventory(self) -> None:
        # It was read as YAML, which has a NUL only in a wider encoding. `write` reports an OSError.
        with suppress(OSError):
            if b"\0" in self._inventory.path.read_bytes():
                raise _UnfixableError("the inventory would not keep its bytes; save it as UTF-8")

    def _verify(self, shipped: Shipped, hits: list[Hit], new: str) -> None:
        owners = [agent for agent in hits[0].owners if all(agent in hit.owners for hit in hits)]
        if not owners:
            everyone = list(dict.fromkeys(hit.owners[0] for hit in hits))
            raise _UnfixableError(f"it holds values of {joined(everyone)}, so it is no one agent's copy")
        old, render = shipped.text.text, partial(self._rendered.render, file=shipped.path)
        for agent in dict.fromkeys([*owners, *shipped.agents]):
            try:
                output = render(new, agent)
                if agent in owners and output != (render(old, agent) if shipped.is_template else old):
                    raise _UnfixableError(f"{agent} would no longer get the same bytes")
            except RenderError as error:
                raise _UnfixableError(f"it would not render for {agent}: {error.what}") from error

    def _steps_that_copy(self, path: Path) -> list[StepEntry]:
        """Those that reach some agent with it, and those that name it and reach none."""
        entries = {
            agent_step.ready.entry.route: agent_step.ready.entry
            for agent_step in self._rendered.agent_steps
            if any(file.source and file.source.resolve() == path.resolve() for file in agent_step.files)
        }
        for phase in self._inventory.phases.values():
            entries |= {
                entry.route: entry for entry in phase.steps + phase.after_success if self._names(entry, path)
            }
        return [entry for entry in entries.values() if entry.type == "copy"]

    def _names(self, entry: StepEntry, path: Path) -> bool:
        src, folder = entry.options.get("src"), self._inventory.templates
        return isinstance(src, str) and os.path.normpath(folder / src) == os.path.normpath(path)

    def _make_template(self, path: Path, entries: list[StepEntry]) -> Path:
        renamed = path.with_name(f"{path.name}.j2")
        if not all(self._names(entry, path) for entry in entries):
            raise _UnfixableError(
                "it is copied with its folder, or by a name that varies; give it a `template` step"
            )
        if os.path.lexists(renamed) or path.suffix == ".j2":
            raise _UnfixableError("its .j2 name is taken")
        if path.is_symlink() or not path.resolve().is_relative_to(self._inventory.templates.resolve()):
            raise _UnfixableError(
                "it is a link, or outside the templates folder, so others may rely on its name"
            )
        in_inventory = (text for _, text in strings(self._inventory.document.data))
        by_folder = f"{self._inventory.templates.name}/{os.path.relpath(path, self._inventory.templates)}"
        if any(by_folder in text for text in in_inventory):
            raise _UnfixableError("a command in the inventory uses it by this name")
        if _is_ignored_by_git(path) and not _is_ignored_by_git(renamed):
            raise _UnfixableError("git ignores it, and would not ignore its .j2 name")
        for entry in entries:
            self._require_utf_8_inventory()
            src = entry.options["src"]
            renaming = Substitution(src, 0, f"{src}.j2")
            self._document = with_value(self._document, entry.routes["src"], f"{src}.j2", [renaming])
            self._document = with_key(self._document, entry.route, "template")
        return renamed

    def _diff(self, old: Text, new_path: str, new: str) -> tuple[str, ...]:
        if not old.may_be_quoted:
            return ("(content not shown: it is secret)",)
        old_lines, new_lines = (self._redactor.mask(text).splitlines() for text in (old.text, new))
        return tuple(difflib.unified_diff(old_lines, new_lines, old.source.path, new_path, n=1, lineterm=""))


def _why_no_variable(hit: Hit) -> str:
    if hit.rule == agent_values.RULE:
        return "a plain word may be a coincidence, so write the variable yourself if it is meant"
    if hit.text.is_found:
        return "no phase ships it as text"
    if hit.kind == "secret":
        return "move a secret yourself, into a variable or a file on the agent"
    if hit.kind:
        key = {"home-path": "`home`", "user-name": "`user`"}.get(hit.rule, "`vars`")
        return (
            f"the inventory gives no agent that value; declare it under {key}, or write the variable yourself"
        )
    return f"`{hit.rule}` has no automatic fix"


def _doubt(shipped: Shipped, hit: Hit) -> str | None:
    """Why only a person can say which variable belongs in the literal's place."""
    if shipped.is_template and hit.text.is_in_a_tag(hit.start):
        return "the literal is inside a Jinja tag"
    if shipped.agents.keys().isdisjoint(hit.owners):
        return f"it doesn't go to {hit.owners[0]}, so it may mean that agent's on purpose"
    if hit.variable == "agent.host" or follows_a_host(hit.text.text, hit.start):
        return "the literal may be about another machine"
    return None


def follows_a_host(text: str, start: int) -> bool:
    """As the path in `backup:/home/ann` does."""
    word = re.split(r"\s", text[max(start - 200, 0) : start])[-1]
    return word.endswith(":") and "=" not in word and '":' not in word


def _is_ignored_by_git(path: Path) -> bool:
    return git(path.parent, "check-ignore", "--quiet", "--", f"./{path.name}") is not None


def encoded_like(text: str, original: bytes) -> bytes:
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8")


def saved_like(text: str, original: bytes) -> bytes:
    return encoded_like(text.replace("\n", "\r\n") if b"\r\n" in original else text, original)


def _replace(path: Path, content: bytes, like: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fleetdeploy-") as folder:
        staged = Path(folder, path.name)
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(like, staged)
        staged.replace(path)


def rewritten(text: str, hits: Sequence[Hit], *, is_template: bool) -> str:
    """The text as a template, with variables in place of the literals."""
    keep = str if is_template else escaped
    pieces, position, spelt = [], 0, readable_syntax_of(text).swapped
    for hit in sorted(hits, key=lambda hit: hit.start):
        expression = f"{{{{ {hit.variable} }}}}"
        if is_template and hit.text.tag_at(hit.start):
            expression = f"{{% endraw %}}{expression}{{% raw %}}"
        pieces += [keep(text[position : hit.start]), spelt(expression)]
        position = hit.end
    return "".join(pieces) + keep(text[position:])


def escaped(text: str) -> str:
    """A template that renders as this text."""

    def one(match: re.Match[str]) -> str:
        if match["whole"] and "endraw" not in match[0]:
            return f"{{% raw %}}{match[0]}{{% endraw %}}"
        return f"{{{{ '{match[0][:2]}' }}}}{escaped(match[0][2:])}"

    return _MISREAD.sub(one, text)
