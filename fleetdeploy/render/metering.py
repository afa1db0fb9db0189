"""A Jinja sandbox in which every loop, call and new value draws on the rendering's allowance."""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import wraps
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from fleetdeploy.render.allowance import concatenated, foresee, measured, measured_items, spend

# No template can spell these filters' names.
_MEASURED, _ROUNDS, _JOINED = "(measured)", "(rounds)", "(joined)"


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """It is the one value that can grow after it was measured."""
        return "<Namespace>"


def _through(name: str, node: nodes.Node, *constants: object) -> nodes.Filter:
    arguments = [nodes.Const(each, lineno=node.lineno) for each in constants]
    return nodes.Filter(node, name, arguments, [], None, None, lineno=node.lineno)


class _Meters(NodeTransformer):
    """Adds what the sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **options: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through(_ROUNDS, node.iter, sum(1 for _ in node.find_all(nodes.Output)))
        elif isinstance(node, nodes.Concat):
            return _through(_JOINED, nodes.List(node.nodes, lineno=node.lineno))
        elif isinstance(node, nodes.List | nodes.Dict | nodes.Tuple | nodes.Getitem):
            is_slice = not isinstance(node, nodes.Getitem) or isinstance(node.arg, nodes.Slice)
            if is_slice and getattr(node, "ctx", "load") == "load":
                return _through(_MEASURED, node)
        return node


def _rounds(items: Iterable[Any], outputs: int) -> Iterable[Any]:
    items = items if isinstance(items, Sized) else list(items)
    spend(rounds=len(items), size=8 * outputs * len(items))
    return items


def _settled(values: Iterable[Any]) -> list[Any]:
    """A generator has no size to go by."""
    return [
        list(each) if isinstance(each, Iterator) and not isinstance(each, Sized) else each for each in values
    ]


def metered_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    # Jinja gives some filters its environment or context first.
    first = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def metered(*given: Any, **options: Any) -> Any:
        arguments = _settled(given) if name in ("join", "sum") else given
        foresee(name, arguments[first], [*arguments[first + 1 :], *options.values()])
        result = function(*arguments, **options)
        if result is arguments[first]:
            return result
        is_lazy = isinstance(result, Iterator) and not isinstance(result, Sized)
        return measured_items(result) if is_lazy else measured(result)

    return metered


class MeteredSandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})
    concat = staticmethod(concatenated)

    def meter(self) -> None:
        """Call it once the filters are complete."""
        self.globals["namespace"] = _Namespace
        self.filters = {name: metered_filter(name, each) for name, each in self.filters.items()}
        self.filters |= {
            _MEASURED: measured,
            _ROUNDS: _rounds,
            _JOINED: lambda pieces: concatenated(map(str, pieces)),
        }

    def _generate(self, source: nodes.Template, *arguments: Any, **options: Any) -> str:
        metered = _Meters().visit(source).set_environment(self)
        return super()._generate(metered, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        foresee(operator, left, [right])
        return measured(super().call_binop(context, operator, left, right))

    def call(self, context: Context, obj: Any, /, *arguments: Any, **options: Any) -> Any:
        spend(rounds=1)
        # The sandbox wraps `str.format`.
        method = getattr(obj, "__wrapped__", obj)
        subject = getattr(method, "__self__", None)
        # A macro can hand its arguments on as one list.
        rest = measured([*arguments, *(each for name, each in options.items() if not name.endswith("_vars"))])
        if isinstance(subject, str | bytes) and method.__name__ == "join":
            arguments = tuple(_settled(arguments))
            foresee("join", arguments[0] if arguments else (), [subject])
        elif isinstance(subject, str | bytes | int):
            foresee(method.__name__, subject, rest)
        return measured(super().call(context, obj, *arguments, **options))
