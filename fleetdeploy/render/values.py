"""The values that templates see, and how they print. Plain ones need no import of Jinja."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

_FACT = regex(
    r"ansible_(?:facts|local|os_family|distribution\w*|lsb|system|kernel\w*|architecture|machine\w*|hostname"
    r"|nodename|fqdn|domain|dns|default_ipv[46]|all_ipv[46]_addresses|interfaces|lo|e(?:th|n[opsx])\d\w*"
    r"|mem\w+|swap\w+|processor\w*|devices|mounts|date_time|env|user_\w+|pkg_mgr|service_mgr|selinux"
    r"|apparmor|fips|virtualization_\w+|python|python_version|product_\w+)"
)


@frozen
class Lazy:
    """A value that is worked out only if a template uses it."""

    compute: Callable[[], Any]


def forced(value: Any) -> Any:
    return value.compute() if isinstance(value, Lazy) else value


class LazyMapping(Mapping[str, Any]):
    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Any:
        return forced(self._entries[name])

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class InHostvars(LazyMapping):
    """One host's in `hostvars`, where Ansible also keeps its facts."""


def as_a_fact(name: str) -> str | None:
    """What to tell of a name that is undefined, if Ansible would have asked the host for it."""
    hint = "set it under `vars`, for the fleet, a group or the agent"
    why = f"`{name}` is a fact that Ansible gathers, and fleetdeploy doesn't; {hint}"
    return why if _FACT.fullmatch(name) else None


def unset(reason: str) -> Any:
    """A value that `default()` replaces, and that is this error anywhere else."""
    from jinja2 import StrictUndefined

    return StrictUndefined(hint=reason)


def refused(reason: str) -> Any:
    """As `unset`, but Ansible would have a value for it, so `default()` and `is defined` fail too."""
    from fleetdeploy.render.undefined import Refused, RefusedValueError

    return Refused(hint=reason, exc=RefusedValueError)


def is_unset(value: Any) -> bool:
    return hasattr(type(value), "_fail_with_undefined_error")


class _SpelledFlag(str):
    """`True`, `no` or `off`: it prints as written, and tests as the flag that it spells."""

    def __bool__(self) -> bool:
        return is_on(str(self))


class Moment(str):
    """A date or a time that Ansible's YAML has without quotes, as `to_yaml` then writes it."""


def is_on(value: Any) -> bool:
    """Whether it spells "yes", in any of the ways that a flag in the inventory may."""
    return value is not None and printed(value).lower() in ("true", "yes", "on", "1", "y", "t")


def typed(text: str) -> Any:
    """An unquoted scalar as a number or flag, if that prints back as the same text."""
    if text in ("true", "false"):
        return text == "true"
    if text.lower() in ("true", "false", "no", "off"):
        return _SpelledFlag(text)
    if re.fullmatch(r"-?[0-9]{1,18}", text) and str(int(text)) == text:
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and str(float(text)) == text:
        return float(text)
    return str(text)


def plain(value: Any) -> Any:
    """The value as JSON data, refusing what Jinja would print as `[Undefined]` or `<method ...>`."""
    value = forced(value)
    if is_unset(value):
        value._fail_with_undefined_error()
    if isinstance(value, _SpelledFlag):
        return bool(value) if value.lower() in ("true", "false") else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    from jinja2 import TemplateRuntimeError

    advice = "call it with `()`" if callable(value) else "add `| list` or `| join`"
    raise TemplateRuntimeError(f"a {type(value).__name__} can't be printed; {advice}")


def printed(value: Any) -> str:
    if isinstance(value, str):
        # This raises for a lone surrogate, while we can still say where it is.
        value.encode("utf-8", "surrogateescape")
        return value
    from jinja2 import TemplateRuntimeError, Undefined

    if type(value) is Undefined:  # `a if condition`, with no `else`
        return ""
    data = plain(value)
    if data is None:
        raise TemplateRuntimeError('a value is empty (null); give it one, or write "" for no text')
    return json.dumps(data, ensure_ascii=False)
