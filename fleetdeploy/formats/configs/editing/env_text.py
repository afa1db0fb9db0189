"""Edits a .env file, in spellings that python-dotenv and a shell read alike."""

import io
import re
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.editing.keys import ABSENT
from fleetdeploy.formats.configs.tree import Verbatim
from fleetdeploy.formats.yaml import Route
from fleetdeploy.regex import regex

_ASSIGNMENT = regex(
    r"""(?s)(?P<blank>(?:\s*\n)?)(?P<name>[^=]*=[ \t]*?)
    (?:(?P<gap>[ \t]*)(?P<value>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s#][^\r\n]*?|(?<==)\#\S*))??
    (?P<rest>(?:[ \t]*(?<=["' \t])\#[^\r\n]*)?\s*)""",
    re.VERBOSE,
)
_BARE = regex(r"[\w@%+=:,./-]*")


def fitted(value: str, old: Any) -> str:
    """A `$` is meant as it is, and so takes single quotes."""
    if value == old:
        return value if type(old) is str else Verbatim(value)
    if re.search(r"[$`]", value) and not _fits_single_quotes(value):
        raise FormatError("programs differ on a value that has `$` or a backtick, and also `'` or `\\`")
    return Verbatim(value) if "$" in value else value


def put(text: str, route: Route, value: Any) -> str:
    from dotenv.parser import parse_stream

    (key,), pieces = route, []
    bindings = list(parse_stream(io.StringIO(text, newline="")))
    for binding in bindings:
        written = binding.original.string
        if binding.key == key and (parts := _ASSIGNMENT.fullmatch(written)):
            written = parts["blank"]
            if value is not ABSENT:
                spelt = _spelt(value, (parts["value"] or "")[:1], has_comment="#" in parts["rest"])
                written += parts["name"] + (parts["gap"] or "") + spelt + parts["rest"]
        pieces.append(written)
    assigned = [each for each in bindings if each.value is not None]
    if not any(each.key == key for each in assigned):
        is_exported = assigned and all(each.original.string.split()[0] == "export" for each in assigned)
        pieces.append(f"{'export ' if is_exported else ''}{key}={_spelt(value, '', has_comment=False)}\n")
    return "".join(pieces)


def _fits_single_quotes(value: str) -> bool:
    return not re.search(r"['\\]", value)


def _spelt(value: str, quote: str, *, has_comment: bool) -> str:
    if quote not in ("'", '"') and _BARE.fullmatch(value) and (value or not has_comment):
        return value
    may_be_single = _fits_single_quotes(value) and "$" not in value and (quote == "'" or "`" in value)
    if may_be_single or isinstance(value, Verbatim):
        return f"'{value}'"
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
