"""Jinja as templates see it: its names, its filters, and what it refuses."""

import base64
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import wraps
from typing import Any, ClassVar

from jinja2 import BaseLoader, Environment, StrictUndefined, nodes, pass_context
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, modifies_known_mutable
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from fleetdeploy import shell
from fleetdeploy.errors import did_you_mean
from fleetdeploy.masking import looked_up
from fleetdeploy.render import ansible_filters
from fleetdeploy.render.limits import (
    check_growth,
    concatenated,
    demand_fitting,
    measured,
    measured_items,
    spend,
    written_out,
)
from fleetdeploy.render.undefined import unless_refused
from fleetdeploy.render.values import (
    InHostvars,
    as_a_fact,
    forced,
    is_on,
    plain,
    printed,
    refused,
    unset,
)
from fleetdeploy.text import from_bytes, to_bytes

_SHELL_LENGTH, _SHELL_LENGTH_STAND_IN = "${#", "$\ue07b#"
# No template can spell these filters' names.
_MEASURED, _WRITTEN, _ROUNDS, _JOINED = "(measured)", "(written)", "(rounds)", "(joined)"
_CHANGEABLE: tuple[object, ...] = ([], {})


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
        if why := as_a_fact(key):
            return refused(why) if getattr(self.environment, "is_ansibles", False) else unset(why)
        hint = did_you_mean(key, self.parent, listed=0) or "set it under `vars` or with --var"
        return unset(f"`{key}` is undefined; {hint}")


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """It is the one value that can grow after it was measured."""
        return "<Namespace>"


class _Counting(NodeTransformer):
    """Sends through a filter what the sandbox has no hook for: loops, `~`, literals and slices."""

    def __init__(self, tree: nodes.Node) -> None:
        called = (call.node for call in tree.find_all(nodes.Call))
        methods = (each.attr for each in called if isinstance(each, nodes.Getattr))
        self.has_changes = any(modifies_known_mutable(kind, name) for name in methods for kind in _CHANGEABLE)

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through(_ROUNDS, node.iter, sum(1 for _ in node.find_all(nodes.Output)))
        elif isinstance(node, nodes.Concat):
            return _through(_JOINED, nodes.List(node.nodes, lineno=node.lineno))
        is_literal = isinstance(node, nodes.List | nodes.Dict | nodes.Tuple)
        is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        is_new = (is_literal or is_slice) and getattr(node, "ctx", "load") == "load"
        may_grow = self.has_changes and isinstance(node, nodes.List | nodes.Dict)
        return _through(_WRITTEN if may_grow else _MEASURED, node) if is_new else node


def _through(name: str, node: nodes.Node, *constants: object) -> nodes.Filter:
    arguments = [nodes.Const(each, lineno=node.lineno) for each in constants]
    return nodes.Filter(node, name, arguments, [], None, None, lineno=node.lineno)


def _rounds(items: Iterable[Any], outputs: int) -> Iterable[Any]:
    items = items if isinstance(items, Sized) else list(items)
    spend(rounds=len(items), size=8 * outputs * len(items))
    return items


@pass_context  # or it would run once, while compiling
def _written(_: Context, value: Any) -> Any:
    return written_out(value)


def _unless_refused(function: Any) -> Callable[..., Any]:
    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        unless_refused(arguments[0])
        return function(*arguments, **options)

    return checked


def with_full_names(functions: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: each for name, each in functions.items() for prefix in ("", "ansible.builtin.")}


class Sandbox(ImmutableSandboxedEnvironment):
    """Every operator, filter and call counts towards the limits, and what it makes of a secret is one too."""

    context_class = _LazyContext
    intercepted_binops = frozenset({"+", "*", "**", "%"})
    concat = staticmethod(concatenated)
    own_filters: ClassVar[Mapping[str, Callable[..., Any] | None]] = {}  # None keeps Jinja's

    def __init__(self, loader: BaseLoader, **settings: Any) -> None:
        settings = {"keep_trailing_newline": True, "finalize": printed, **settings}
        super().__init__(loader=loader, undefined=StrictUndefined, extensions=[_ShellLength], **settings)
        self.includes: dict[str, set[str]] = {}  # by the template that has them
        # What is linted and planned must be what ships, so nothing may be random.
        del self.globals["lipsum"], self.filters["random"]
        self.globals["namespace"] = _Namespace
        added = {**ansible_filters.FILTERS, **_FILTERS, **self.own_filters}
        filters = self.filters | {name: each for name, each in added.items() if each}
        filters |= {name: _unless_refused(filters[name]) for name in ("default", "d")}
        self.filters = with_full_names({name: _guarded(name, each) for name, each in filters.items()})
        self.filters |= {_MEASURED: measured, _WRITTEN: _written, _ROUNDS: _rounds, _JOINED: concatenated}
        tests: dict[str, Any] = self.tests | ansible_filters.TESTS
        self.tests = with_full_names({name: _unless_refused(each) for name, each in tests.items()})

    def compile(self, source: Any, name: Any = None, filename: Any = None, *more: Any, **options: Any) -> Any:
        tree = self.parse(source, name, filename) if isinstance(source, str) else source
        counting = _Counting(tree).visit(tree).set_environment(self)
        return super().compile(counting, name, filename, *more, **options)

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
            if isinstance(obj, InHostvars) and (why := as_a_fact(argument)):
                return refused(why)
            return unset("; ".join(filter(None, [f"there is no `{argument}`", did_you_mean(argument, obj)])))
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        check_growth(operator, left, [right])
        return measured(super().call_binop(context, operator, left, right))

    def call(self, context: Context, obj: Any, /, *arguments: Any, **options: Any) -> Any:
        spend(rounds=1)
        # The sandbox wraps `str.format`.
        method = getattr(obj, "__wrapped__", obj)
        subject = getattr(method, "__self__", None)
        # A macro can hand its arguments on as one list.
        rest = [*arguments, *(each for name, each in options.items() if not name.endswith("_vars"))]
        if obj is not _Namespace:
            measured(rest)
        if isinstance(subject, str | bytes) and method.__name__ == "join":
            arguments = _listed(arguments)
            check_growth("join", arguments[0] if arguments else (), [subject])
        elif isinstance(subject, str | bytes | int):
            check_growth(method.__name__, subject, rest)
        result = measured(super().call(context, obj, *arguments, **options))
        looked_up.follow(subject, result)
        return result


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*given: Any, **options: Any) -> Any:
        arguments = _listed(given) if name in ("join", "sum") else given
        # Jinja gives some filters its environment or context first.
        subject, *rest = arguments[isinstance(given[0], Environment | Context | nodes.EvalContext) :]
        check_growth(name, subject, [*rest, *options.values()])
        if name in ansible_filters.FILTERS:  # some join their arguments
            arguments = _listed(arguments)
            demand_fitting(arguments)
            if name not in ("mandatory", "ternary") and isinstance(subject, StrictUndefined):
                return subject
        result = function(*arguments, **options)
        looked_up.follow(subject, result)
        if result is subject:
            return result
        return measured_items(result) if is_generator(result) else measured(result)

    return guarded


def is_generator(value: object) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, Sized)


def _listed(values: Iterable[Any]) -> tuple[Any, ...]:
    """A generator has no size to go by."""
    return tuple(list(each) if is_generator(each) else each for each in values)
