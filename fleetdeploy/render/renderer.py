"""Renders strings and template files in a sandbox."""

import base64
import json
import posixpath
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from jinja2 import (
    BaseLoader,
    Environment,
    StrictUndefined,
    TemplateNotFound,
    TemplateSyntaxError,
    Undefined,
    meta,
    nodes,
)
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context

from fleetdeploy import shell
from fleetdeploy.errors import FleetError, did_you_mean
from fleetdeploy.masking import looked_up
from fleetdeploy.render.allowance import MAX_BYTES, OverLimitError, allowance, measured
from fleetdeploy.render.metering import MeteredSandbox
from fleetdeploy.render.values import forced, is_on, plain, printed, unset
from fleetdeploy.text import decode_file, from_bytes, to_bytes

_SHELL_LENGTH, _SHELL_LENGTH_STAND_IN = "${#", "$\ue07b#"
_ONE_EXPRESSION = re.compile(r"\{\{(?![-+])((?:(?!\{\{|\}\}).)*)(?<!-)\}\}", re.DOTALL)
_RAW_HINT = "to keep `{{`, `{%` or `{#` as text, put it between {% raw %} and {% endraw %}"


class RenderError(FleetError):
    """A template is wrong. `path` and `line` are set if the fault is in a template file."""

    def __init__(self, what: str, hint: str | None = None, path: Path | None = None, line: int = 0) -> None:
        self.what, self.hint, self.path, self.line = what, hint, path, line
        super().__init__(what)


class FailedLookupError(RenderError):
    """Unlike an undefined name, it is not for `default()` to hide."""


class TooMuchError(RenderError):
    """It is past a limit, which `default()` must not hide either."""


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


class _ShellLength(Extension):
    """Keeps the shell's `${#name}` from opening a comment, which would silently drop text."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return source.replace(_SHELL_LENGTH, _SHELL_LENGTH_STAND_IN)

    def filter_stream(self, stream: TokenStream) -> Iterable[Token]:
        for token in stream:
            if isinstance(token.value, str):
                yield token._replace(value=token.value.replace(_SHELL_LENGTH_STAND_IN, _SHELL_LENGTH))
            else:
                yield token


class _LazyContext(Context):
    def resolve_or_missing(self, key: str) -> Any:
        if key in self.vars or key in self.parent:
            return forced(super().resolve_or_missing(key))
        hint = did_you_mean(key, self.parent, listed=0) or "set it under `vars` or with --var"
        return unset(f"`{key}` is undefined; {hint}")


class _Sandbox(MeteredSandbox):
    context_class = _LazyContext
    includes: dict[str, set[str]]  # by the template that has them

    def join_path(self, template: str, parent: str) -> str:
        self.includes.setdefault(parent, set()).add(template)
        return template

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A key comes before a method, so that `config.items` is the user's own `items`.
        if isinstance(obj, Mapping) and (attribute in obj or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Mapping) and isinstance(argument, str) and argument not in obj:
            return unset("; ".join(filter(None, [f"there is no `{argument}`", did_you_mean(argument, obj)])))
        return super().getitem(obj, argument)

    def call(self, context: Context, obj: Any, /, *arguments: Any, **options: Any) -> Any:
        result = super().call(context, obj, *arguments, **options)
        looked_up.follow(getattr(obj, "__self__", None), result)
        return result


def _following_secrets(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def followed(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        # Jinja gives some filters its environment or context first.
        looked_up.follow(arguments[hasattr(function, "jinja_pass_arg")], result)
        return result

    return followed


class _Loader(BaseLoader):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.read: dict[Path, bytes] = {}

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        path = self._folder / template
        if path not in self.read:
            if not path.is_file():
                raise TemplateNotFound(template)
            if path.stat().st_size > MAX_BYTES:
                raise OverLimitError(f"the template `{template}` is larger than {MAX_BYTES >> 20} MB")
            self.read[path] = path.read_bytes()
        text = decode_file(self.read[path], "surrogateescape")
        if "\0" in text:
            what = f"`{template}` holds NUL bytes, as UTF-16 without a byte order mark does"
            raise RenderError(what, "save it as UTF-8, or ship it with `copy`")
        return text, str(path), lambda: True


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), indent=indent, ensure_ascii=False)


class Renderer:
    def __init__(self, templates: Path) -> None:
        self._loader = _Loader(templates)
        self._jinja = _Sandbox(
            loader=self._loader,
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            finalize=printed,
            extensions=[_ShellLength],
        )
        self._templates, self._jinja.includes = templates, {}
        # What is linted and planned must be what ships, so nothing may be random.
        del self._jinja.globals["lipsum"], self._jinja.filters["random"]
        self._jinja.filters |= {
            "basename": lambda path: posixpath.basename(printed(path)),
            "dirname": lambda path: posixpath.dirname(printed(path)),
            "quote": lambda value: shell.quote(printed(value)),
            "bool": is_on,
            "tojson": _to_json,
            "to_json": _to_json,
            "b64encode": lambda value: base64.b64encode(to_bytes(printed(value))).decode(),
            "b64decode": lambda value: from_bytes(base64.b64decode(printed(value) + "==")),
        }
        self._jinja.filters = {name: _following_secrets(each) for name, each in self._jinja.filters.items()}
        self._jinja.meter()
        self._too_much: dict[str, TooMuchError] = {}
        self._compiled: dict[tuple[str, bool], Callable[..., Any]] = {}

    @property
    def files_read(self) -> Mapping[Path, bytes]:
        """Every template file that was rendered or included so far."""
        return self._loader.read

    def included_by(self, path: Path) -> set[Path]:
        """The files that rendering this one has drawn in so far, at any depth."""
        found: set[Path] = set()
        waiting = [path]
        while waiting:
            parent = waiting.pop()
            names = (
                name
                for by, names in self._jinja.includes.items()
                if self._templates / by == parent
                for name in names
            )
            waiting += (new := {self._templates / name for name in names} - found)
            found |= new
        return found

    def references(self, source: str) -> tuple[list[tuple[str, int]], set[str]]:
        """The names that it reads, such as `port` and `agent.home`, with their lines; and those it sets."""
        with self._explained(source):
            tree = self._jinja.parse(source)
            undeclared = meta.find_undeclared_variables(tree)
        names = list(tree.find_all(nodes.Name))
        used = [(node.name, node.lineno) for node in names if node.ctx == "load" and node.name in undeclared]
        for node in tree.find_all(nodes.Getattr):
            if isinstance(node.node, nodes.Name) and node.node.name == "agent":
                used.append((f"agent.{node.attr}", node.lineno))
        return used, {node.name for node in names if node.ctx != "load"}

    def names_in(self, source: str) -> set[str]:
        """The variables that a string uses. Raises RenderError if its syntax is wrong."""
        with self._explained(source):
            return meta.find_undeclared_variables(self._jinja.parse(source)) if is_template(source) else set()

    def text(self, source: str, variables: Mapping[str, Any]) -> str:
        if not is_template(source):
            return str(source)
        with self._explained(source):
            if (source, False) not in self._compiled:
                self._compiled[source, False] = self._jinja.from_string(source).render
            return str(self._compiled[source, False](variables))

    def value(self, source: str, variables: Mapping[str, Any]) -> Any:
        """As `text`, but a string that is one expression keeps that expression's type."""
        expression = _ONE_EXPRESSION.fullmatch(source)
        if not expression:
            return self.text(source, variables)
        with self._explained(source):
            if (source, True) not in self._compiled:
                self._compiled[source, True] = self._jinja.compile_expression(expression[1], False)
            value = measured(self._compiled[source, True](variables))
            if isinstance(value, Undefined):
                return printed(value)
            return value if isinstance(value, str | Mapping) else plain(value)

    def file(self, name: str, variables: Mapping[str, Any]) -> str:
        with self._explained(name):
            return self._jinja.get_template(name).render(variables)

    @contextmanager
    def _explained(self, subject: str) -> Iterator[None]:
        # Or each agent in turn would use up a whole allowance.
        if subject in self._too_much:
            raise self._too_much[subject]
        try:
            with allowance():
                yield
        except TemplateSyntaxError as error:
            path = next((path for path in self._loader.read if str(path) == error.filename), None)
            unknown_filter = re.fullmatch(r"No filter named '(.*)'\.", error.message or "")
            if unknown_filter:
                hint = (
                    did_you_mean(unknown_filter[1], self._jinja.filters)
                    or "see docs/inventory.md for the filters"
                )
                raise RenderError(
                    f"there is no filter `{unknown_filter[1]}`", hint, path, error.lineno
                ) from error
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
        if isinstance(error, OverLimitError):
            kind, hint = TooMuchError, "make a file that large beforehand, and ship it with `copy`"
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if Path(frame.filename) in self._loader.read:
                return kind(what, hint, Path(frame.filename), frame.lineno or 0)
        return kind(what, hint)
