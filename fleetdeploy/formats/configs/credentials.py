"""The values in a secret file of any format, each with its name. A file that doesn't parse still has some."""

import base64
import contextlib
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import format_of, read_config
from fleetdeploy.formats.configs.tree import OTHER_LINES, WHOLE_FILE, Route, as_text, flatten
from fleetdeploy.masking.suspects import directive_spans, suspect_spans
from fleetdeploy.masking.values import is_secret_name
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file, to_bytes, unquoted

Value = tuple[str, str]

# The names of values that have none of their own, by how sure we are.
_PASSWORD, _UNNAMED = "password", "value"
# `token.py` matches a pattern too, and most of its words are no secret.
_PROGRAM = regex(
    r".*(?:\.(?:py|[cm]?[jt]sx?|rb|php|go|rs|java|c|h|pl|lua|exs?"
    r"|md|rst|html?|css|vue)|/jobs\.json)"
)
_LITERAL = regex(r"""([\w-]{2,80}+)["'\]]{0,2}[ \t]{0,9}(?:=>?|:|,)[ \t]{0,9}(["'])(\S{1,999}?)\2""")
_ASSIGNMENT = regex(
    r"(?:(?:export|readonly|local|declare -\w+|set -\w+|setenv)[ \t]+(?P<set>\w+)[= \t]"
    r"""|(?:- )?["']?(?P<name>[A-Za-z_/][\w./:@-]{0,119}?)["']?[ \t]*(?:=(?!=*$)|:[ \t]))"""
    r"[ \t]*(?P<value>.*)"
)
_FIELD = r"(?:\\.|[^:\\])*"
_PGPASS = regex(rf"{_FIELD}:(?:\d+|\*):{_FIELD}:{_FIELD}:(.+)")
_LOGIN = regex(r"[^\s:]+:([^\s:/][^\s]*)")
_TREES = ("json", "yaml", "toml", "plist")
_MIXED = regex(r"(?=.*\d)(?=.*[A-Za-z])(?!.*\.[a-z]+(?::\d+)?$).{8,}")


def values_in(path: str, data: bytes) -> Iterator[Value]:
    """The surest come first."""
    text = decode_file(data, "replace")
    if "\0" in text:
        return
    is_script = text.startswith("#!") and format_of(path) != "env"
    if _PROGRAM.fullmatch(path):
        yield from ((name, value) for name, _, value in _LITERAL.findall(text) if is_secret_name(name))
        return
    values = list(_in_tree(path, text)) or list(_in_lines(path, text))
    for name, value in sorted(values, key=lambda each: not is_secret_name(each[0])):
        if is_secret_name(name) or not is_script:
            yield from _with_its_parts(name, value.strip())


def keys_with_values(path: str, data: bytes) -> list[Route] | None:
    """None for a program. A file that no longer parses has none, as whatever reads it will find."""
    text = decode_file(data, "replace")
    if _PROGRAM.fullmatch(path):
        return None
    format_name = "env" if _is_env(path) else _format(path, text)
    if format_name:
        with contextlib.suppress(FormatError):
            leaves = flatten(read_config(data, format_name))
            return sorted(
                route for route, value in leaves if as_text(value).strip() and route[-1] != OTHER_LINES
            )
    lines = [line for each in text.splitlines() if (line := each.strip())]
    if format_name in _TREES or "\0" in text or _is_one_value(path, lines):
        return []
    names = Counter(
        name
        for found in filter(None, map(_ASSIGNMENT.fullmatch, lines))
        if ":" not in (name := found["set"] or found["name"]) and unquoted(found["value"]).strip()
    )
    # Each section may have its own, as in ~/.aws/credentials.
    return sorted((name, str(n)) if n else (name,) for name, count in names.items() for n in range(count))


def _format(path: str, text: str) -> str | None:
    return format_of(path) or ("json" if text.lstrip().startswith("{") else None)


def _is_env(path: str) -> bool:
    return format_of(path) == "env" or posixpath.basename(path) == ".envrc"


def _is_one_value(path: str, lines: list[str]) -> bool:
    is_assignment = lines and re.match(r"[A-Z_]+=.|export \w+=|\w+(?: =|:) ", lines[0])
    return len(lines) == 1 and not (is_assignment or format_of(path))


def _in_tree(path: str, text: str) -> Iterator[Value]:
    if (format_name := _format(path, text)) in _TREES:
        with contextlib.suppress(FormatError):
            yield from _leaves(text, format_name)


def _leaves(text: str, format_name: str) -> Iterator[Value]:
    for route, value in flatten(read_config(to_bytes(text), format_name)):
        # As in `{name: DB_PASSWORD, value: ...}`.
        name = route[-2] if route[-1] == "value" and len(route) > 1 else route[-1]
        for each in () if name == OTHER_LINES else value if isinstance(value, list) else [value]:
            yield _PASSWORD if name == WHOLE_FILE else name, as_text(each)


def _in_lines(path: str, text: str) -> Iterator[Value]:
    """A .env file is read in each way, as dotenv, the shell and Docker disagree on quotes and comments."""
    lines = [line for each in text.splitlines() if (line := each.strip())]
    if _is_env(path):
        with contextlib.suppress(FormatError):
            yield from _leaves(text, "env")
    elif _is_one_value(path, lines):
        yield _PASSWORD, lines[0]
    if text.lstrip().startswith("<") or path.endswith("netrc"):
        yield from ((_PASSWORD, unquoted(text[start:end])) for start, end in directive_spans(text))
        yield from ((_PASSWORD, unquoted(each)) for each in re.findall(r'\bpassword\s+("[^"]*"|\S+)', text))
        return
    for line in lines:
        if not line.startswith(("#", ";", "-----")):
            yield from _in_line(line)


def _in_line(line: str) -> Iterator[Value]:
    if found := _ASSIGNMENT.fullmatch(line):
        name, value = found["set"] or found["name"], found["value"]
        yield name, unquoted(value.rstrip(",;"))
        with contextlib.suppress(ValueError):
            for place, word in enumerate(shlex.split(value)):
                further, is_assigned, its_value = word.partition("=")
                if is_assigned and place:
                    yield further, its_value.rstrip(";")
                elif not place and re.fullmatch(r"""(?>"[^"]*"|'[^']*'|\S)++(?:\s+(?:#|\w+=).*)?""", value):
                    yield name, word.rstrip(";")
    elif found := _PGPASS.fullmatch(line):
        yield _PASSWORD, re.sub(r"\\(.)", r"\1", found[1])
    elif len(words := line.split()) > 1:
        yield from ((_PASSWORD, unquoted(line[start:end])) for start, end in directive_spans(line))
        yield from ((_UNNAMED, unquoted(word)) for word in words[1:] if _MIXED.fullmatch(word))
    elif found := _LOGIN.fullmatch(line):
        yield _UNNAMED if ":" in found[1] else _PASSWORD, found[1]
    elif not line.startswith("["):
        yield _UNNAMED, line


def _with_its_parts(name: str, value: str) -> Iterator[Value]:
    """A program may print only the password of a URL, or decode what Kubernetes and Docker encode."""
    if "\n" in value:
        yield from ((_UNNAMED, line.strip()) for line in value.splitlines() if "-----" not in line)
        return
    yield name, value
    for part in (value[start:end] for start, end in suspect_spans(value)):
        yield from ((_PASSWORD, each) for each in (part, unquote(part)) if each != value)
    with contextlib.suppress(ValueError):
        if (
            is_secret_name(name)
            and (plain := base64.b64decode(value, validate=True).decode("ascii")).strip().isprintable()
        ):
            yield _UNNAMED, plain.strip().split(":", 1)[-1]
