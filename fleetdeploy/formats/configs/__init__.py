"""Config files as trees of mappings, lists and scalars. No error quotes the file, which may be secret."""

import io
import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs.tree import OTHER_LINES, Verbatim, is_name
from fleetdeploy.formats.locks.shape import parse_toml
from fleetdeploy.formats.yaml import MAX_DEPTH, LimitError, composed
from fleetdeploy.masking import is_secret_name
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file, unseen_cause

_STANDARD = "tag:yaml.org,2002:"
_TYPED_IN_1_1 = regex(r"(?i:yes|no|on|off)|[-+]?\d[\d_]*(?::[0-5]?\d)+")

_HEADER = regex(r"\[([^\]]+)\]\s*(?:[#;].*)?")
_ASSIGNMENT = regex(r"([^=:]+?)\s*(?:=|:(?!//))\s*(.*)|([^=]+?)\s*=\s*(.*)", re.DOTALL)
_FLAG = regex(r"(?:skip|no|enable|disable)[-_][a-z_-]+")
_USUAL_VARIABLE = regex(r"(?:[A-Z]+\d?|[A-Z][A-Z\d]*_[A-Z\d_]+|[a-z]+_proxy)=[^=].*")
_COMMENT_STARTS = ("#", ";")

_Entry = tuple[str | None, str, str]  # section, key, value

MAX_BYTES = 8 << 20


def _read_json(text: str) -> Any:
    """Many programs allow comments and trailing commas in a `.json` file."""
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return _read_json5(text)


def _read_json5(text: str) -> Any:
    import pyjson5  # 30 ms to import

    try:
        return pyjson5.decode(text)
    except (pyjson5.Json5Exception, ValueError) as error:
        near = re.search(r"near (\d+)", str(getattr(error, "message", "")))
        line = text.count("\n", 0, int(near[1])) + 1 if near else None
        raise FormatError("this is neither valid JSON nor JSON5", line) from None


def _read_yaml(text: str) -> Any:
    """It may be of version 1.1 or 1.2, and may have tags of its own."""
    try:
        roots = composed(text)
    except LimitError:
        raise
    except FormatError as error:
        has_tab = error.line and "".join(text.split("\n")[error.line - 1 : error.line]).startswith("\t")
        cause = "; it is indented with a tab" if has_tab else ""
        raise FormatError(f"this is not valid YAML{cause}", error.line) from None
    documents = [_yaml_value(root, 0) for root in roots]
    return documents[0] if len(documents) == 1 else documents or {}


def _yaml_value(node: Node, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise FormatError("this is nested too deeply")
    tag = str(node.tag)
    if isinstance(node, ScalarNode):
        return _yaml_scalar(node, tag)
    if isinstance(node, SequenceNode):
        tree: Any = [_yaml_value(item, depth + 1) for item in node.value]
    else:
        tree = _yaml_mapping(node, depth + 1)
    return tree if tag.startswith(_STANDARD) else {tag: tree}


def _yaml_mapping(node: Node, depth: int) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    own = {}
    for key, item in node.value:
        if not isinstance(key, ScalarNode):
            raise FormatError("a key is a list or a mapping", key.start_mark.line + 1)
        sources = item.value if isinstance(item, SequenceNode) else [item]
        if str(key.tag).endswith(":merge") and all(isinstance(each, MappingNode) for each in sources):
            for source in sources:
                merged = _yaml_value(source, depth) | merged
        else:
            own[key.value] = _yaml_value(item, depth)
    return merged | own


def _yaml_scalar(node: ScalarNode, tag: str) -> Any:
    """Where the versions disagree, as on `no` and `0644`, the spelling is the value."""
    text, kind = str(node.value), tag.removeprefix(_STANDARD)
    if kind == "null":
        return None
    if kind == "str":
        return Verbatim(text) if not node.style and _TYPED_IN_1_1.fullmatch(text) else text
    if kind == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind in ("int", "float") and re.fullmatch(r"-?(?:0|[1-9]\d{0,99})(?:\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return Verbatim(text if tag.startswith(_STANDARD) else f"{tag} {text}")


def _read_ini(text: str) -> dict[str, Any]:
    """Unlike in configparser, a key may repeat, or come before any section."""
    return _sections(_entries(_joined_by_indent(text)))


def _read_unit(text: str) -> dict[str, Any]:
    lines = (line.strip() for line in text.split("\n"))
    joined = re.sub(r" *\\\n", " ", "\n".join(line for line in lines if not line.startswith(_COMMENT_STARTS)))
    tree = _sections(_entries(filter(None, joined.split("\n"))))
    for section in tree.values():
        if isinstance(section, dict) and "Environment" in section:
            section["Environment"] = _variables(section["Environment"])
    return tree


def _joined_by_indent(text: str) -> Iterator[str]:
    """A line that is indented further than the key above it goes on with that key's value."""
    pending: list[str] = []
    key_indent = None
    for raw in re.split(r"\r\n?|\n", text):
        line, indent = raw.strip(), len(raw) - len(raw.lstrip())
        if not line or line.startswith(_COMMENT_STARTS):
            continue
        if key_indent is None or indent <= key_indent:
            yield from ["\n".join(pending)] if pending else []
            pending, key_indent = [], None if _HEADER.fullmatch(line) else indent
        pending.append(line)
    yield from ["\n".join(pending)] if pending else []


def _entries(lines: Iterable[str]) -> Iterator[_Entry]:
    section, quote = None, ""  # which a secret has left open
    for line in lines:
        parts = _ASSIGNMENT.fullmatch(line)
        key, value = (parts[1] or parts[3], parts[2] or parts[4] or "") if parts else ("", "")
        if quote:
            yield section, OTHER_LINES, line
        elif header := _HEADER.fullmatch(line):
            section = header[1].strip()
        elif is_name(key, value):
            yield section, key, value.strip()
        elif _FLAG.fullmatch(line):
            yield section, line, ""
        else:
            yield section, OTHER_LINES, line
        if line.count(mark := quote or value[:1]) % 2 and mark in ('"', "'"):
            quote = mark if not quote and any(map(is_secret_name, re.split(r"\W+", line))) else ""


def _sections(entries: Iterable[_Entry]) -> dict[str, Any]:
    sections: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for section, key, value in entries:
        sections[section][key].append(value)
    tables = {
        name: {key: values[0] if len(values) == 1 else values for key, values in keys.items()}
        for name, keys in sections.items()
    }
    top = tables.pop(None, {})
    return top | {f"[{name}]" if name in top else str(name): keys for name, keys in tables.items()}


def _variables(written: str | list[str]) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for line in [written] if isinstance(written, str) else written:
        if not line:
            variables = {"(reset)": True}
        try:
            words = shlex.split(line)
        except ValueError:
            variables.setdefault(OTHER_LINES, []).append(line)
            continue
        may_be_rest = False  # of a secret that has a space and lacks its quotes
        for word in words:
            name, is_assigned, value = word.partition("=")
            is_doubted = value == "=" or (may_be_rest and not _USUAL_VARIABLE.fullmatch(word))
            may_be_rest = may_be_rest or (is_secret_name(name) and word in line.split())
            if is_assigned and is_name(name, value) and not is_doubted:
                variables[name] = value
            else:
                variables.setdefault(OTHER_LINES, []).append(word)
    return variables


def _read_env(text: str) -> dict[str, Any]:
    from dotenv.parser import parse_stream

    values: dict[str, Any] = {}
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string.strip()
        if line.key and line.value is not None and is_name(line.key, line.value):
            # '$HOME' stays as it is, where "$HOME" is expanded.
            is_literal = "$" in line.value and re.match(r"[^=]*=\s*'", written)
            values[line.key] = Verbatim(line.value) if is_literal else line.value
        elif line.key or line.error:
            values.setdefault(OTHER_LINES, []).append(written)
    return values


def _read_plist(data: bytes) -> Any:
    import plistlib

    try:
        return plistlib.loads(data)
    except Exception:  # plistlib lets the errors of expat, struct and its own stack through
        raise FormatError("this is not a valid property list") from None


_READERS: dict[str, Callable[[str], Any]] = {
    "json": _read_json,
    "json5": _read_json,
    "yaml": _read_yaml,
    "toml": lambda text: parse_toml(text, "this is not valid TOML"),
    "ini": _read_ini,
    "env": _read_env,
    "unit": _read_unit,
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
