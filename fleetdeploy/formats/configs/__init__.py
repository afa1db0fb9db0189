"""Config files as trees of mappings, lists and scalars. No error quotes the file, which may be secret."""

import plistlib
import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.env import read_env
from fleetdeploy.formats.configs.ini import read_ini, read_unit
from fleetdeploy.formats.configs.json import read_json
from fleetdeploy.formats.configs.yaml import read_yaml
from fleetdeploy.text import decode_file, unseen_cause

MAX_BYTES = 8 << 20


def _read_toml(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        line = re.search(r"at line (\d+), column \d+\)$", str(error))
        raise FormatError("this is not valid TOML", line and int(line[1])) from None


def _read_plist(data: bytes) -> Any:
    try:
        return plistlib.loads(data)
    except Exception:  # plistlib lets the errors of expat, struct and its own stack through
        raise FormatError("this is not a valid property list") from None


_READERS: dict[str, Callable[[str], Any]] = {
    "json": read_json,
    "json5": read_json,
    "yaml": read_yaml,
    "toml": _read_toml,
    "ini": read_ini,
    "env": read_env,
    "unit": read_unit,
}
FORMATS = (*_READERS, "plist")

_BY_NAME = {
    "json": r".*\.json[5c]?",
    "yaml": r".*\.ya?ml",
    "toml": r".*\.toml",
    "unit": r".*\.(?:service|timer|socket|path|mount|target|slice|container)(?:\.d/[^/]*\.conf)?",
    "env": r".*(?:\.env|/\.env\.[^/]*|/environment\.d/[^/]*\.conf)|/etc/environment|/etc/default/[^/]*",
    "ini": r".*\.(?:ini|cfg|cnf|conf|gitconfig|npmrc|pypirc)",
    "plist": r".*\.plist",
}


def format_of(path: str) -> str | None:
    whole = posixpath.join("/", path).lower()
    return next((name for name, pattern in _BY_NAME.items() if re.fullmatch(pattern, whole, re.DOTALL)), None)


def read_config(data: bytes, format_name: str) -> Any:
    """Raises FormatError. A file that is empty has no keys, whatever its format."""
    if len(data) > MAX_BYTES:
        raise FormatError(f"it is larger than {MAX_BYTES >> 20} MB, which is too much for a config")
    if not data.strip():
        return {}
    if format_name == "plist":
        return _read_plist(data)
    try:
        text = decode_file(data, "surrogateescape")
        return _READERS[format_name](text)
    except FormatError as error:
        raise FormatError(error.what + unseen_cause(text, error.line), error.line) from None
    except UnicodeDecodeError:
        raise FormatError("this is not the text that its byte order mark says it is") from None
    except RecursionError:
        raise FormatError("this is nested too deeply") from None
