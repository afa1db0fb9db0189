"""Compiles and runs templates with Jinja, and says where and why one fails."""

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import (
    BaseLoader,
    Environment,
    TemplateNotFound,
    TemplateSyntaxError,
    Undefined,
    UndefinedError,
    meta,
    nodes,
)

from fleetdeploy.errors import did_you_mean
from fleetdeploy.regex import regex
from fleetdeploy.render.ansible_sandbox import AnsibleSandbox, rendered, with_backslashes_kept
from fleetdeploy.render.limits import MAX_BYTES, OverLimitError, limited, settled
from fleetdeploy.render.renderer import RefusedError, RenderError, Style, TooMuchError, UndefinedNameError
from fleetdeploy.render.sandbox import Sandbox
from fleetdeploy.render.syntax import HEADER, HeaderError, Syntax, syntax_of
from fleetdeploy.render.undefined import RefusedValueError
from fleetdeploy.render.values import plain, printed
from fleetdeploy.text import decode_file

_ONE_EXPRESSION = regex(r"\{\{(?![-+])((?:(?!\{\{|\}\}).)*)(?<!-)\}\}", re.DOTALL)
_FILTERS_HINT = "see docs/reference/ansible.md for those that there are"
_RAW_HINT = "to keep `{{`, `{%` or `{#` as text, put it between {% raw %} and {% endraw %}"


class _Loader(BaseLoader):
    def __init__(self, folder: Path, drafts: Mapping[Path, bytes]) -> None:
        self._folder, self._drafts = folder, drafts
        self.read: dict[Path, bytes] = {}

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        text = self.text(template)
        if HEADER.match(text) and not isinstance(environment, AnsibleSandbox):
            raise RenderError(
                f"`{template}` has a `#jinja2:` header", "move it to the template that includes it"
            )
        return text, str(self._folder / template), lambda: True

    def text(self, template: str) -> str:
        path = self._folder / template
        if path not in self.read:
            if not path.is_file():
                raise TemplateNotFound(template)
            if path.stat().st_size > MAX_BYTES:
                raise OverLimitError(f"the template `{template}` is larger than {MAX_BYTES >> 20} MB")
            draft = self._drafts.get(path.resolve()) if self._drafts else None
            self.read[path] = path.read_bytes() if draft is None else draft
        text = decode_file(self.read[path], "surrogateescape")
        if "\0" in text:
            what = f"`{template}` holds NUL bytes, as UTF-16 without a byte order mark does"
            raise RenderError(what, "save it as UTF-8, or ship it with `copy`")
        return text


class Engine:
    """`Renderer` says what its methods do."""

    def __init__(self, templates: Path, drafts: Mapping[Path, bytes], style: Callable[[], Style]) -> None:
        self._style = style
        self._sandboxes: dict[Syntax, AnsibleSandbox] = {}
        self._files: dict[tuple[str, str], Callable[..., Any]] = {}
        self._ansible_values: dict[str, Callable[..., Any]] = {}
        self._templates, self._loader = templates, _Loader(templates, drafts)
        self._jinja = Sandbox(self._loader)
        self._too_much: dict[str, TooMuchError] = {}
        self._compiled: dict[tuple[str, bool], Callable[..., Any]] = {}

    @property
    def files_read(self) -> Mapping[Path, bytes]:
        return self._loader.read

    def included_by(self, path: Path) -> set[Path]:
        found: set[Path] = set()
        waiting = [path]
        while waiting:
            parent = waiting.pop()
            for by, names in self._jinja.includes.items():
                if self._templates / by == parent:
                    waiting += (new := {self._templates / name for name in names} - found)
                    found |= new
        return found

    def references(self, source: str) -> tuple[list[tuple[str, int]], set[str]]:
        with self._explained(source):
            tree = self._parsed(source, self._sandbox(self.syntax(source)))
            undeclared = meta.find_undeclared_variables(tree)
        names = list(tree.find_all(nodes.Name))
        used = [(node.name, node.lineno) for node in names if node.ctx == "load" and node.name in undeclared]
        for node in tree.find_all(nodes.Getattr):
            if isinstance(node.node, nodes.Name) and node.node.name == "agent":
                used.append((f"agent.{node.attr}", node.lineno))
        return used, {node.name for node in names if node.ctx != "load"}

    def names_in(self, source: str) -> set[str]:
        with self._explained(source):
            return meta.find_undeclared_variables(self._jinja.parse(source))

    def text(self, source: str, variables: Mapping[str, Any]) -> str:
        with self._explained(source):
            if (source, False) not in self._compiled:
                self._compiled[source, False] = self._jinja.from_string(source).render
            return str(self._compiled[source, False](variables))

    def value(self, source: str, variables: Mapping[str, Any]) -> Any:
        expression = _ONE_EXPRESSION.fullmatch(source)
        if not expression:
            return self.text(source, variables)
        with self._explained(source):
            if (source, True) not in self._compiled:
                self._compiled[source, True] = self._jinja.compile_expression(expression[1], False)
            value = settled(self._compiled[source, True](variables))
            if isinstance(value, Undefined):
                return printed(value)
            return value if isinstance(value, str | Mapping) else plain(value)

    def ansible_value(self, source: str, variables: Mapping[str, Any]) -> Any:
        with self._explained(source):
            if source not in self._ansible_values:
                self._ansible_values[source] = self._compile(with_backslashes_kept(source), syntax_of(source))
            return settled(self._ansible_values[source](variables, is_typed=True))

    def file(self, name: str, variables: Mapping[str, Any], source: str | None = None) -> str:
        with self._explained(name if source is None else source):
            key = name, source or ""
            if key not in self._files:
                text, path = (
                    self._loader.text(name) if source is None else source,
                    str(self._templates / name),
                )
                try:
                    self._files[key] = self._compile(text, self.syntax(text), name, path)
                except HeaderError as error:
                    error.filename = path
                    raise
            return str(self._files[key](variables))

    def syntax(self, source: str) -> Syntax | None:
        style = self._style()
        if HEADER.match(source) or style.is_always_ansibles:
            return syntax_of(source)
        if style.telling_names.isdisjoint(re.findall(r"\w+", source)):
            return None
        try:
            tree = self._sandbox(Syntax()).parse(source)
            is_told = not style.telling_names.isdisjoint(meta.find_undeclared_variables(tree))
        except TemplateSyntaxError:  # it is told when the file is compiled
            is_told = True
        return Syntax() if is_told else None

    def _sandbox(self, syntax: Syntax | None) -> Sandbox:
        if syntax and syntax not in self._sandboxes:
            sandbox = AnsibleSandbox(self._loader, self._templates, syntax)
            sandbox.includes = self._jinja.includes
            self._sandboxes[syntax] = sandbox
        return self._sandboxes[syntax] if syntax else self._jinja

    def _parsed(
        self, source: str, jinja: Sandbox, name: str | None = None, path: str | None = None
    ) -> nodes.Template:
        """Without its header, whose line still counts."""
        header = HEADER.match(source)
        try:
            tree = jinja.parse(source[header.end() :] if header else source, name, path)
        except TemplateSyntaxError as error:
            error.lineno += bool(header)
            raise
        for node in tree.find_all(nodes.Node) if header else ():
            node.lineno = node.lineno and node.lineno + 1
        return tree

    def _compile(
        self, source: str, syntax: Syntax | None, name: str | None = None, path: str | None = None
    ) -> Callable[..., Any]:
        jinja = self._sandbox(syntax)
        code = jinja.compile(self._parsed(source, jinja, name, path), name, path)
        template = jinja.template_class.from_code(jinja, code, jinja.make_globals(None))
        return partial(rendered, template, source.replace("\r\n", "\n")) if syntax else template.render

    @contextmanager
    def _explained(self, subject: str) -> Iterator[None]:
        # Or each agent in turn would run up to the caps again.
        if subject in self._too_much:
            raise self._too_much[subject]
        try:
            with limited():
                yield
        except TemplateSyntaxError as error:
            path = next((path for path in self._loader.read if str(path) == error.filename), None)
            if unknown := re.fullmatch(r"No (filter|test) named '(.*)'\.", error.message or ""):
                known = filter(
                    str.isidentifier, self._jinja.tests if unknown[1] == "test" else self._jinja.filters
                )
                hint = did_you_mean(unknown[2], list(known)) or _FILTERS_HINT
                raise RenderError(
                    f"there is no {unknown[1]} `{unknown[2]}`", hint, path, error.lineno
                ) from error
            if isinstance(error, HeaderError):
                raise RenderError(str(error.message), error.hint, path, 1) from error
            raise RenderError(f"template syntax: {error.message}", _RAW_HINT, path, error.lineno) from error
        # A template is a small program, and can raise whatever Python can.
        except Exception as error:
            located = self._located(error)
            if isinstance(located, TooMuchError):
                self._too_much[subject] = located
            raise located from error

    def _located(self, error: Exception) -> RenderError:
        what, hint = str(error) or type(error).__name__, None
        if isinstance(error, RenderError):
            what, hint = error.what, error.hint
        elif isinstance(error, TemplateNotFound):
            what, hint = f"there is no template `{error.name}`", "paths start at the templates folder"
        elif isinstance(error, RecursionError):
            what = "templates or variables include one another without end"
        kind = type(error) if isinstance(error, RenderError) else RenderError
        if isinstance(error, UndefinedError):
            kind = RefusedError if isinstance(error, RefusedValueError) else UndefinedNameError
        if isinstance(error, OverLimitError):
            kind, hint = TooMuchError, "make a file that large beforehand, and ship it with `copy`"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename) in self._loader.read:
                return kind(what, hint, Path(frame.filename), frame.lineno or 0)
        return kind(what, hint)
