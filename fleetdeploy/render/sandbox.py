"""Jinja as templates see it: its names, its filters, and what it refuses."""

import base64
import json
import posixpath
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from jinja2 import (
    BaseLoader,
    StrictUndefined,
)
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context

from fleetdeploy import shell
from fleetdeploy.errors import did_you_mean
from fleetdeploy.masking import looked_up
from fleetdeploy.render.metering import MeteredSandbox
from fleetdeploy.render.values import forced, is_on, plain, printed, unset
from fleetdeploy.text import from_bytes, to_bytes

_SHELL_LENGTH, _SHELL_LENGTH_STAND_IN = "${#", "$\ue07b#"


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), indent=indent, ensure_ascii=False)


_FILTERS: dict[str, Callable[..., Any]] = {
    "basename": lambda path: posixpath.basename(printed(path)),
    "dirname": lambda path: posixpath.dirname(printed(path)),
    "quote": lambda value: shell.quote(printed(value)),
    "bool": is_on,
    "tojson": _to_json,
    "to_json": _to_json,
    "b64encode": lambda value: base64.b64encode(to_bytes(printed(value))).decode(),
    "b64decode": lambda value: from_bytes(base64.b64decode(printed(value) + "==")),
}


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


class Sandbox(MeteredSandbox):
    context_class = _LazyContext

    def __init__(self, loader: BaseLoader) -> None:
        super().__init__(
            loader=loader,
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            finalize=printed,
            extensions=[_ShellLength],
        )
        self.includes: dict[str, set[str]] = {}  # by the template that has them
        # What is linted and planned must be what ships, so nothing may be random.
        del self.globals["lipsum"], self.filters["random"]
        self.filters = {name: _following_secrets(each) for name, each in (self.filters | _FILTERS).items()}
        self.meter()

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
