"""What a value from the inventory is in a config of some format."""

import math
import re
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import read_config
from fleetdeploy.formats.configs.editing import env_text, ini_text
from fleetdeploy.formats.configs.editing.keys import ABSENT
from fleetdeploy.formats.configs.tree import Verbatim, as_text
from fleetdeploy.formats.yaml import Unquoted
from fleetdeploy.regex import regex

_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_NUMBER = regex(r"[-+]?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def fitted(value: Any, old: Any, format_name: str) -> Any:
    """As the format's reader will give it back. `old` is what it replaces. Raises FormatError."""
    if format_name in ("ini", "env"):
        return _as_text(value, old, format_name)
    if isinstance(value, dict):
        olds = old if isinstance(old, dict) else {}
        return {str(key): fitted(item, olds.get(key, ABSENT), format_name) for key, item in value.items()}
    if isinstance(value, list):
        return [fitted(item, ABSENT, format_name) for item in value]
    if value is None and format_name == "toml":
        raise FormatError("TOML has no null; use `unset`")
    if isinstance(value, Unquoted):
        return _meant(value, old, format_name)
    if isinstance(value, float) and format_name == "yaml":
        return _meant(repr(value), ABSENT, format_name)
    return str(value) if isinstance(value, str) else value


def _meant(text: str, old: Any, format_name: str) -> Any:
    """By YAML 1.2. Where the spelling leaves a doubt, as `no` and `1.10` do, the old value's type decides."""
    number, text = _NUMBER.fullmatch(text), str(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if number and number[1] and type(old) is str and repr(float(text)) != text:
        return text
    if format_name == "yaml":
        typed = read_config(f"value: {text}".encode(), "yaml")["value"] if _is_a_word(text) else text
        return typed if isinstance(typed, Verbatim | int | float) else text
    if number and math.isfinite(float(text)):
        return float(text) if number[1] or number[2] else int(text)
    return _FLAGS.get(text.lower(), text) if isinstance(old, bool) else text


def _is_a_word(text: str) -> bool:
    return bool(re.fullmatch(r"[-+.]?\w(?:[\w.:+-]*\w)?", text))


def _as_text(value: Any, old: Any, format_name: str) -> Any:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise FormatError(f"a value of an {format_name} file is text; it can't hold keys")
    if format_name == "env":
        return env_text.fitted(as_text(value), old)
    texts = [as_text(item) for item in items]
    return texts or ABSENT if len(texts) != 1 else ini_text.fitted(texts[0], old)
