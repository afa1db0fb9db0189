"""The values in Ansible's inventories and files of variables, and what such a file looks like."""

import ast
import contextlib
import re
import shlex
import warnings
from collections.abc import Iterator
from typing import Any

from fleetdeploy.regex import regex

VAULT, UNSAFE = "__ansible_vault", "__ansible_unsafe"  # as `ansible-inventory` marks those values

_SIGNS = regex(
    r"""\A(?:\#!|\$ANSIBLE_VAULT;)
    | ^\[[\w:.-]+\][ \t]*(?:[\#;].*)?$ | ^[^\s\#]+[ \t]+ansible_\w+=
    | ^plugin:[ ] | ^[\w"'.-]+:.*\n(?:[ \t]*(?:\#.*)?\n|[ ].*\n)*?[ ]{1,4}(?:hosts|children):
    | \A\s*\{\s*"\w+"\s*:\s*\{\s*"(?:hosts|children|vars|hostvars)"
    """,
    re.MULTILINE | re.VERBOSE,
)


def looks_like_inventory(text: str) -> bool:
    return bool(_SIGNS.search(re.sub(r"\r\n?", "\n", text[:20_000])))


def is_encrypted(text: str) -> bool:
    return text.lstrip().startswith("$ANSIBLE_VAULT;")


def assignments(text: str) -> Iterator[tuple[str, Any]]:
    """Whatever Ansible may take for a variable and its value, at any level, in YAML, JSON or INI."""
    import yaml

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    Loader.add_constructor("!vault", lambda _, node: {VAULT: node.value})
    Loader.add_constructor(
        "!unsafe", lambda _, node: {UNSAFE: node.value} if isinstance(node.value, str) else None
    )
    try:
        data = yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError):
        data = None
    if not isinstance(data, dict):
        yield from _in_ini(text)
    waiting, seen = [data], set()
    for item in waiting:
        if isinstance(item, dict) and id(item) not in seen:
            seen.add(id(item))
            yield from item.items()
            waiting += item.values()


def _in_ini(text: str) -> Iterator[tuple[str, Any]]:
    for line in text.splitlines():
        words = [line]
        with contextlib.suppress(ValueError):
            words += shlex.split(line, comments=True)
        for name, _, value in (word.partition("=") for word in words if "=" in word):
            yield name.strip(), value.strip()
            with contextlib.suppress(ValueError, SyntaxError, TypeError):
                yield name.strip(), _literal(value.strip())


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Python's would quote the value
        return ast.literal_eval(text)
