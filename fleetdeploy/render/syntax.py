"""How an Ansible template is spelt: Ansible's settings, or those of its `#jinja2:` header."""

import ast
import re
from dataclasses import fields, replace
from typing import Any

from jinja2 import TemplateSyntaxError

from fleetdeploy.errors import did_you_mean
from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

HEADER = regex(r"#jinja2:([^\r\n]*)(?:\r\n?|\n|\Z)")
_SETTING = regex(r"""\s*(\w+)\s*:\s*("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+)\s*(?:,|\Z)""")


class HeaderError(TemplateSyntaxError):
    hint = "write it like `#jinja2: trim_blocks: False, variable_start_string: '[%'`"


@frozen
class Syntax:
    """Its fields are Jinja's own settings."""

    block_start_string: str = "{%"
    block_end_string: str = "%}"
    variable_start_string: str = "{{"
    variable_end_string: str = "}}"
    comment_start_string: str = "{#"
    comment_end_string: str = "#}"
    line_statement_prefix: str | None = None
    line_comment_prefix: str | None = None
    trim_blocks: bool = True
    lstrip_blocks: bool = False
    newline_sequence: str = "\n"
    keep_trailing_newline: bool = False

    @property
    def _delimiters(self) -> list[str]:
        return [getattr(self, each.name) for each in fields(self) if each.name.endswith("_string")]

    def swapped(self, text: str) -> str:
        """Its delimiters and the usual ones in each other's place, for code that knows only those."""
        pairs = [
            pair for pair in zip(self._delimiters, Syntax()._delimiters, strict=True) if len(set(pair)) > 1
        ]
        other = dict(pairs) | {usual: own for own, usual in pairs}
        pattern = "|".join(map(re.escape, sorted(other, key=len, reverse=True)))
        return re.sub(pattern, lambda found: other[found[0]], text) if other else text


def syntax_of(source: str) -> Syntax:
    """Raises HeaderError."""
    header, syntax, position = HEADER.match(source), Syntax(), 0
    while header and (not position or header[1][position:].strip()):
        if not (setting := _SETTING.match(header[1], position)):
            raise HeaderError("the `#jinja2:` header can't be read", 1)
        syntax, position = replace(syntax, **{setting[1]: _value(setting[1], setting[2])}), setting.end()
    if len(set(syntax._delimiters[0::2])) < 3:
        raise HeaderError("the `#jinja2:` header makes two kinds of tag start alike", 1)
    return syntax


def readable_syntax_of(source: str) -> Syntax:
    """For code that leaves a bad header to the renderer."""
    try:
        return syntax_of(source)
    except HeaderError:
        return Syntax()


def _value(name: str, written: str) -> Any:
    usual = vars(Syntax())
    if name not in usual:
        raise HeaderError(f"`#jinja2:` has no setting `{name}`; {did_you_mean(name, usual, listed=12)}", 1)
    try:
        value = ast.literal_eval(written)
    except (ValueError, SyntaxError):
        value = ...
    if isinstance(usual[name], bool) and value is not ...:
        return bool(value)  # before 2.19 Ansible took `"True"`, and also `"False"`, for true
    is_text = (
        isinstance(value, str) and value and (name != "newline_sequence" or value in ("\n", "\r\n", "\r"))
    )
    if not (is_text or value is usual[name] is None):
        raise HeaderError(f"the `#jinja2:` header gives `{name}` a value that it can't have", 1)
    return value
