"""YAML as written: every scalar stays text, and every value remembers its place, so that it can be edited."""

import copy
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.line_edits import lines_of
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file, to_bytes

MAX_BYTES = 4 << 20
MAX_DEPTH = 50
MAX_VALUES = 500_000  # after aliases are expanded
MAX_CHARACTERS = 32 << 20  # likewise

Route = tuple[str | int, ...]  # the keys and indexes that lead to a value

_STANDARD_TAG = regex(r"tag:yaml\.org,2002:(?:str|int|float|bool|null|map|seq|merge|timestamp|value)")


class LimitError(FormatError):
    """It may be well-formed, but is too much to read."""


class Unquoted(str):
    """A scalar written without quotes, which may be meant as a number or a flag."""


@frozen
class Place:
    line: int  # of the key, for a mapping's value
    key_start: int = 0  # offsets into the text
    span: tuple[int, int] = (0, 0)


@mutable
class Document:
    text: str = ""
    data: Any = None
    places: dict[Route, Place] = field(default_factory=dict)
    mistakes: list[FormatError] = field(default_factory=list)  # those that still leave it readable

    def place(self, route: Route) -> Place:
        """Where the value is; for one that is missing, where its parent is."""
        while route and route not in self.places:
            route = route[:-1]
        return self.places.get(route, Place(1))


def read_yaml(data: bytes) -> Document:
    if len(data) > MAX_BYTES:
        raise FormatError(f"this is larger than {MAX_BYTES >> 20} MB; move long texts to template files")
    try:
        text = decode_file(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError("this is not UTF-8; save the file as UTF-8", line) from error
    roots = composed(text)
    if len(roots) > 1:
        raise FormatError(
            "a second YAML document starts here; remove the `---`", roots[1].start_mark.line + 1
        )
    reader = _DocumentReader(text)
    if roots:
        reader.document.data = reader.value(roots[0], (), roots[0])
    return reader.document


class _CountingComposer(Composer):
    """Counts as it goes what aliases would expand to, so that a refusal comes before the cost."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # the warning would quote the file
        self._level = self._values = self._characters = 0
        self._sizes: dict[int, tuple[int, int]] = {}  # of the nodes that have an anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, values, characters = self.parser.peek_event(), self._values, self._characters
        line = event.start_mark.line + 1
        self._level += 1
        if self._level > MAX_DEPTH + 1:
            raise LimitError(f"this is nested more than {MAX_DEPTH} levels deep", line)
        node = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, AliasEvent):
            if id(node) not in self._sizes:
                raise LimitError("an alias holds itself", line)
            size = self._sizes[id(node)]
        else:
            is_key = isinstance(parent, MappingNode) and index is None and isinstance(node, ScalarNode)
            size = (0 if is_key else 1, len(node.value) if isinstance(node, ScalarNode) else 0)
        self._values += size[0]
        self._characters += size[1]
        if event.anchor and not isinstance(event, AliasEvent):
            self._sizes[id(node)] = (self._values - values, self._characters - characters)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            most = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB of text"
            raise LimitError(f"with its aliases expanded, this holds more than {most}", line)
        return node


def composed(text: str) -> list[Node]:
    """Raises FormatError unless it is well-formed. Any tags and any number of documents will do."""
    loader = YAML(typ="safe", pure=True)
    loader.Composer = _CountingComposer
    try:
        return [root for root in loader.compose_all(text) if not _is_null(root)]
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from error
    except YAMLError as error:
        raise FormatError(
            "this holds a control character that YAML forbids; save it as UTF-8 text"
        ) from error
    # ruamel.yaml lets these through, as for `%YAML 1.9` or the escape of a character that doesn't exist.
    except (AssertionError, ValueError, OverflowError) as error:
        raise FormatError("invalid YAML: a `%` directive or a `\\` escape is wrong") from error


def _syntax_error(error: MarkedYAMLError, text: str) -> FormatError:
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else None
    source = "".join(text.split("\n")[line - 1 : line]) if line else ""
    hint = "check the indentation, and quote a value that holds `: ` or starts with `*`, `@` or `{`"
    if "escape" in (error.problem or ""):
        hint = "in double quotes, write a backslash twice; or use single quotes"
    elif "\t" in source:
        hint = "indent with spaces, not tabs"
    elif "\xa0" in "".join(text.split("\n")[:line]):
        hint = "there is a no-break space on or above this line; retype it as a plain space"
    elif "{{" in source:
        hint = 'put quotes around a value that holds a template: "{{ name }}/x"'
    opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return FormatError(f"invalid YAML{opened}: {error.problem}; {hint}", line)


def _is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and str(node.tag).endswith(":null")


def _demand_shallow(node: Node, depth: int) -> None:
    """Aliases can nest it deeper than it is written."""
    if depth > MAX_DEPTH:
        raise LimitError(f"this is nested more than {MAX_DEPTH} levels deep", node.start_mark.line + 1)


class _DocumentReader:
    def __init__(self, text: str) -> None:
        self.document = Document(text)

    def value(self, node: Node, route: Route, introduced_by: Node) -> Any:
        _demand_shallow(node, len(route))
        style, key = getattr(node, "style", None), introduced_by.start_mark
        self.document.places[route] = Place(
            key.line + 1, key.index, (node.start_mark.index, node.end_mark.index)
        )
        if not _STANDARD_TAG.fullmatch(str(node.tag)):
            self._mistake(node, "YAML tags are not supported; put quotes around a value that starts with `!`")
        if isinstance(node, MappingNode):
            entries = self._entries(node, len(route))
            return {name: self.value(item, (*route, name), key) for name, (key, item) in entries.items()}
        if isinstance(node, SequenceNode):
            return [self.value(item, (*route, index), item) for index, item in enumerate(node.value)]
        if _is_null(node):
            return None
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", node.value):
            self._mistake(node, "this value holds a NUL or a lone surrogate, which no command or path can")
        return str(node.value) if style else Unquoted(node.value)

    def _entries(self, node: MappingNode, depth: int) -> dict[str, tuple[Node, Node]]:
        _demand_shallow(node, depth)
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                self._mistake(key, 'a value that starts with `{{` needs quotes: "{{ name }}"')
            elif str(key.tag).endswith(":merge"):
                for source in item.value if isinstance(item, SequenceNode) else [item]:
                    if isinstance(source, MappingNode):
                        merged = self._entries(source, depth + 1) | merged
                    else:
                        self._mistake(key, "`<<` takes a mapping, or a list of them")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                self._mistake(key, f"`{key.value}` is already given on line {first}; keep one")
            else:
                own[key.value] = (key, item)
        return merged | own

    def _mistake(self, node: Node, what: str) -> None:
        self.document.mistakes.append(FormatError(what, node.start_mark.line + 1))


class EditableYaml:
    """A document that keeps its comments and layout through edits to `data`."""

    def __init__(self, text: str) -> None:
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 1 << 16
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self.data = self._yaml.load(text)

    def text(self) -> str:
        output = io.StringIO()
        self._yaml.dump(self.data, output)
        return output.getvalue()


class Substitution(NamedTuple):
    old: str
    earlier: int  # how many occurrences to pass over
    new: str


def with_value(
    document: Document, route: Route, value: str, substitutions: Sequence[Substitution]
) -> Document:
    """Sets a scalar. `substitutions`, in order, lead from the old value to the new.

    Raises FormatError if no edit changes that value and nothing else, as when an alias shares it.
    """
    expected = copy.deepcopy(document.data)
    _parent(expected, route)[route[-1]] = value
    start, end = document.places[route].span
    swapped = document.text[start:end]
    for old, earlier, new in reversed(substitutions):
        *passed, rest = swapped.split(old, earlier)
        swapped = old.join([*passed, rest.replace(old, new, 1)])
    quoted = json.dumps(value, ensure_ascii=False) + ("\n" if swapped.endswith("\n") else "")
    return _first_that_reads_as(
        expected, (document.text[:start] + new + document.text[end:] for new in (swapped, quoted))
    )


def with_key(document: Document, route: Route, key: str) -> Document:
    expected = copy.deepcopy(document.data)
    parent = _parent(expected, route)
    parent[key] = parent.pop(route[-1])
    start = document.places[route].key_start
    edited = document.text[:start] + document.text[start:].replace(str(route[-1]), key, 1)
    return _first_that_reads_as(expected, iter([edited]))


def with_text(document: Document, route: Route, value: str) -> Document:
    """As `with_value`, for any new text. It keeps the scalar's style if that can hold it."""
    expected = copy.deepcopy(document.data)
    _parent(expected, route)[route[-1]] = value
    text, (start, end) = document.text, document.places[route].span
    anchor = re.match(r"(?:&\S+\s+)?", text[start:end])
    start += anchor.end() if anchor else 0
    old, spellings = text[start:end], [_flow(value)]
    if block := re.match(r"[|>][-+\d]*(?P<comment>[^\r\n]*)\r?\n\s*?(?P<indent> *)\S", old):
        lines = "".join(f"\n{block['indent']}{line}" if line else "\n" for line in lines_of(value))
        headers = (f"{style}{end}" for style in (old[0], "|") for end in ("", "-", "+"))
        spellings = [*(header + block["comment"] + lines for header in headers), *spellings]
    elif old.startswith("'"):
        spellings.insert(0, "'" + value.replace("'", "''") + "'")
    else:
        spellings.insert(0, quoted(value) if old.startswith('"') else value)
    rest = text[start + len(old.rstrip()) :]
    return _first_that_reads_as(expected, (text[:start] + _ended_like(text, new) + rest for new in spellings))


def with_entry(document: Document, route: Route, value: Any) -> Document:
    """Adds a key at the end of its mapping."""
    expected = copy.deepcopy(document.data)
    _parent(expected, route)[route[-1]] = value
    own = (document.places[*route[:-1], key].key_start for key in _parent(document.data, route))
    entry = {route[-1]: value}
    block = _block(entry) if route[:-1] else ["", *_block(entry)]
    return _first_that_reads_as(
        expected, _appended(document, route[:-1], _flow(entry)[1:-1], block, max(own, default=0))
    )


def with_item(document: Document, route: Route, item: Any) -> Document:
    """Adds it to a list, which may be missing, empty, or one value that stands for a list of one."""
    if route[-1] not in _parent(document.data, route):
        return with_entry(document, route, [item])
    expected, old = copy.deepcopy(document.data), _parent(document.data, route)[route[-1]]
    items = [] if old is None else old if isinstance(old, list) else [old]
    _parent(expected, route)[route[-1]] = [*items, item]
    text, place = document.text, document.places[route]
    start, end = place.span
    if old and isinstance(old, list):
        dash = re.compile(r"(?m)(?:^|(?<=\s))-\s").search(text, start, end)
        texts = _appended(document, route, _flow(item), _block([item]), dash.start() if dash else start)
    elif old:
        indent = " " * _column(text, start)
        listed = "- " + re.sub(r"\n(?=[^\r\n])", "\n  ", text[start:end].rstrip())
        listed += _ended_like(text, "".join(f"\n{indent}{line}" for line in _block([item])))
        both = (f"[{text[start:end]}, {_flow(item)}]{text[end:]}", listed + text[len(text[:end].rstrip()) :])
        texts = (text[:start] + new for new in both)
    else:
        key = re.compile(r"([^:]*:)[ \t]*(?:\[\s*\]|null|~)?([^\r\n]*)").match(text, place.key_start)
        assert key
        indent, before, after = " " * (_column(text, key.start()) + 2), text[: key.end(1)], text[key.end() :]
        lines = _ended_like(text, "".join(f"\n{indent}{line}" for line in _block([item])))
        rest = f" {key[2]}" if key[2].startswith("#") else key[2]
        texts = (before + new + after for new in (rest + lines, f" [{_flow(item)}]{rest}"))
    return _first_that_reads_as(expected, texts)


def _appended(document: Document, route: Route, flow: str, block: list[str], sibling: int) -> Iterator[str]:
    """Texts that may have it at that collection's end. `sibling` is where one of its entries starts."""
    text, (start, end) = document.text, document.places[route].span
    if re.match(r"(?:&\S+\s+)?[\[{]", text[start:end]):
        last = len(text[: end - 1].rstrip())
        for at in (last, end - 1):
            yield from (text[:at] + comma + flow + text[at:] for comma in (", ", " "))
        return
    # A block ends where the next token starts, and so takes in the comments that are about that.
    ends = [found.start() for found in re.compile(r"\r?\n|\Z").finditer(text, start, end)]
    content = [found.end() for found in re.compile(r"(?m)^[ \t]*[^\s#][^\r\n]*").finditer(text, 0, end)]
    places = [at for at in ends if at >= content[-1]]
    lines = "".join(f"\n{' ' * _column(text, sibling)}{line}" if line else "\n" for line in block)
    for at in places if route else [len(text[:end].rstrip()), *places]:
        yield text[:at] + _ended_like(text, lines) + text[at:]


def _column(text: str, offset: int) -> int:
    return offset - text.rfind("\n", 0, offset) - 1


def _ended_like(text: str, new: str) -> str:
    return new.replace("\n", "\r\n") if "\r\n" in text else new


def _block(value: Any) -> list[str]:
    """Only a list of mappings is spread over lines."""
    if isinstance(value, list):
        return [("  " if at else "- ") + line for item in value for at, line in enumerate(_block(item))]
    lines = []
    for key, item in value.items():
        if isinstance(item, list) and isinstance(item[0], dict):
            lines += [f"{key}:", *(f"  {line}" for line in _block(item))]
        else:
            lines.append(f"{key}: {_flow(item)}")
    return lines


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_keyword = re.fullmatch(r"(?i)null|true|false|yes|no|on|off|y|n|\.inf|\.nan", value)
    is_plain = re.fullmatch(r"(?:[A-Za-z/_]|\.[A-Za-z/])[A-Za-z0-9_./-]*", value) and not is_keyword
    return value if is_plain or isinstance(value, Unquoted) else quoted(value)


def quoted(value: str) -> str:
    spelt = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in spelt)


def _parent(data: Any, route: Route) -> Any:
    return reduce(getitem, route[:-1], data)


def _first_that_reads_as(expected: Any, texts: Iterator[str]) -> Document:
    for text in texts:
        try:
            document = read_yaml(to_bytes(text))
        except FormatError:
            continue
        if document.data == expected and not document.mistakes:
            return document
    raise FormatError("its step can't be edited alone; an anchor may share it")
