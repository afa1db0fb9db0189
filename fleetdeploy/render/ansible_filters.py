"""The filters and tests that Ansible adds to Jinja, less those that look at the controller or at a task."""

import hashlib
import itertools
import json
import math
import operator
import posixpath
import re
import urllib.parse
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

from jinja2 import Environment, TemplateRuntimeError, pass_environment

from fleetdeploy.render.limits import concatenated, fitting, measured_items
from fleetdeploy.render.undefined import unless_refused
from fleetdeploy.render.values import Moment, is_unset, plain
from fleetdeploy.text import to_bytes

# The first line, what starts each line, and the last line.
_COMMENTS = {
    "plain": ("", "# ", ""),
    "erlang": ("", "% ", ""),
    "c": ("", "// ", ""),
    "cblock": ("/*", " * ", " */"),
    "xml": ("<!--", " - ", "-->"),
}
_LIST_MERGES: dict[str, Callable[[list[Any], list[Any]], list[Any]]] = {
    "replace": lambda old, new: new,
    "keep": lambda old, new: old,
    "append": lambda old, new: old + new,
    "prepend": lambda old, new: new + old,
    "append_rp": lambda old, new: [each for each in old if each not in new] + new,
    "prepend_rp": lambda old, new: new + [each for each in old if each not in new],
}
_COMPARISONS = {"==": "eq", "=": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_URL_PARTS = ("fragment", "hostname", "netloc", "password", "path", "port", "query", "scheme", "username")
_FLAGS = dict.fromkeys(("y", "yes", "on", "1", "true", "t"), True) | dict.fromkeys(
    ("n", "no", "off", "0", "false", "f"), False
)
_UUID_NAMESPACE = "361e6d51-faec-444a-9079-341386da8e2e"


def _chosen(choices: Mapping[str, Any], name: Any, what: str) -> Any:
    if name not in choices:
        raise TemplateRuntimeError(f"there is no {what} `{name}`; write one of {', '.join(choices)}")
    return choices[name]


def _comment(text: str, style: str = "plain", *, newline: str = "\n", **options: Any) -> str:
    first, start, last = _chosen(_COMMENTS, style, "style of comment")
    start = options.get("decoration", start)
    first, last = options.get("beginning", first), options.get("end", last)
    above, below = (options.get(name, start.rstrip()) for name in ("prefix", "postfix"))
    *lines, last_line = measured_items(start + line for line in text.split(newline))
    times_above = int(options.get("prefix_count", 1)) if above else 0
    parts = itertools.chain(
        [first] if first else [],
        itertools.repeat("" if above == newline else above, times_above),
        (line.removesuffix(start) + start.rstrip() * line.endswith(start) for line in lines),
        [last_line],
        itertools.repeat(below, options.get("postfix_count", 1)),
        [last] if last else [],
    )
    return concatenated(newline + part for part in parts)[len(newline) :]


def _to_yaml(value: Any, *_: Any, default_flow_style: bool | None = None, **options: Any) -> str:
    import yaml

    # As in Ansible, libyaml if it is there. PyYAML's own emitter folds long lines differently.
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    # It takes no subclass of `str`.
    data = _with_texts(plain(value))
    return str(
        yaml.dump(data, None, dumper, allow_unicode=True, default_flow_style=default_flow_style, **options)
    )


def _with_texts(data: Any) -> Any:
    if isinstance(data, dict):
        return {_with_texts(key): _with_texts(item) for key, item in data.items()}
    if isinstance(data, list):
        return list(map(_with_texts, data))
    if isinstance(data, Moment):
        return _from_yaml(str(data))
    return "".join(data) if isinstance(data, str) and type(data) is not str else data


def _to_nice_yaml(value: Any, indent: int = 4, *_: Any, **options: Any) -> str:
    return _to_yaml(value, **{"indent": indent, "default_flow_style": False, **options})


def _from_yaml(text: Any) -> Any:
    import yaml

    try:
        return yaml.safe_load(text) if isinstance(text, str) else text
    except yaml.YAMLError:  # it quotes the text
        raise TemplateRuntimeError("`from_yaml` was given something that is not YAML") from None


def to_json(value: Any, **options: Any) -> str:
    return concatenated(json.JSONEncoder(**options).iterencode(plain(value)))


def _to_nice_json(value: Any, indent: int = 4, sort_keys: bool = True, **options: Any) -> str:
    return to_json(value, **options | {"indent": indent, "sort_keys": sort_keys, "separators": (",", ": ")})


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
    return none_val if value is None and none_val is not None else true_val if value else false_val


def _mandatory(value: Any, msg: str | None = None) -> Any:
    if is_unset(unless_refused(value)) and msg:
        raise TemplateRuntimeError(msg)
    return plain(value) if is_unset(value) else value


def _pattern(pattern: str, ignorecase: bool = False, multiline: bool = False) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE * bool(ignorecase) | re.MULTILINE * bool(multiline))


def _regex_replace(
    value: Any,
    pattern: str = "",
    replacement: str = "",
    ignorecase: bool = False,
    multiline: bool = False,
    count: int = 0,
    mandatory_count: int = 0,
) -> str:
    compiled, size, references = _pattern(pattern, ignorecase, multiline), 0, replacement.count("\\")
    for found in itertools.islice(compiled.finditer(str(value)), count or None):
        longest = max(found.end(group) - found.start(group) for group in range(compiled.groups + 1))
        size = fitting(size + len(replacement) + references * longest)
    text, times = compiled.subn(replacement, str(value), count)
    if mandatory_count and times != mandatory_count:
        raise TemplateRuntimeError(f"`regex_replace` matched {times} times, and not {mandatory_count}")
    return text


def _groups(found: re.Match[str], names: Iterable[int | str]) -> list[Any]:
    return list(measured_items(map(found.group, names)))


def _regex_search(value: Any, regex: str, *groups: str, **flags: bool) -> Any:
    names = [each[3:-1] if each.startswith("\\g<") else int(each.removeprefix("\\")) for each in groups]
    found = _pattern(regex, **flags).search(str(value))
    return found and (_groups(found, names) if names else found[0])


def _regex_findall(value: Any, regex: str, multiline: bool = False, ignorecase: bool = False) -> list[Any]:
    pattern = _pattern(regex, ignorecase, multiline)
    matches = (_groups(found, range(1, pattern.groups + 1) or [0]) for found in pattern.finditer(str(value)))
    texts = ([text or "" for text in each] for each in matches)
    return list(measured_items(each if len(each) > 1 else each[0] for each in texts))


def _regex_escape(value: Any, re_type: str = "python") -> str:
    ways = {"python": re.escape, "posix_basic": partial(re.sub, r"[\[\].^$*\\]", r"\\\g<0>")}
    return str(_chosen(ways, re_type, "type of regex")(str(value)))


def _flatten(items: Iterable[Any], levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    flat = []
    for item in items:
        if isinstance(item, list | tuple) and (levels is None or levels > 0):
            flat += _flatten(item, levels and levels - 1, skip_nulls)
        elif not (skip_nulls and item in (None, "None", "null")):
            flat.append(item)
    return flat


def _combine(*mappings: Any, recursive: bool = False, list_merge: str = "replace") -> Any:
    merge_lists = _chosen(_LIST_MERGES, list_merge, "`list_merge`")

    def merged(new: Mapping[Any, Any], old: Mapping[Any, Any]) -> dict[Any, Any]:
        if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
            raise TemplateRuntimeError("`combine` takes mappings")
        if list(old) == list(new) and list_merge != "replace" and old == new:
            return dict(new)
        result = {**old, **new}
        for key in old.keys() & new.keys():
            if recursive and isinstance(old[key], Mapping) and isinstance(new[key], Mapping):
                result[key] = merged(new[key], old[key])
            elif isinstance(old[key], list) and isinstance(new[key], list):
                result[key] = merge_lists(old[key], new[key])
        return result

    return reduce(merged, reversed(_flatten(mappings, 1) or [{}]))


def distinct(items: Iterable[Any]) -> list[Any]:
    items = list(items)
    try:
        return list(dict.fromkeys(items))
    except TypeError:
        return [each for at, each in enumerate(items) if each not in items[:at]]


def _difference(items: Iterable[Any], others: Any) -> list[Any]:
    return distinct(each for each in items if each not in others)


@pass_environment
def _extract(jinja: Environment, item: Any, container: Any, morekeys: Any = None) -> Any:
    more = [] if morekeys is None else morekeys if isinstance(morekeys, list) else [morekeys]
    return reduce(jinja.getitem, [item, *more], container)


def _subelements(items: Any, route: str | list[str], skip_missing: bool = False) -> Iterator[list[Any]]:
    for item in items.values() if isinstance(items, Mapping) else items:
        try:
            members = reduce(operator.getitem, route.split(".") if isinstance(route, str) else route, item)
        except KeyError as error:
            if not skip_missing:
                raise TemplateRuntimeError(f"`subelements` finds no {error} in an item") from None
        else:
            yield from ([item, member] for member in members)


def _urlsplit(url: str, query: str = "") -> Any:
    parts = {name: getattr(urllib.parse.urlsplit(url), name) for name in _URL_PARTS}
    return _chosen(parts, query, "part of a URL") if query else parts


def _hash(value: Any, hashtype: str = "sha1") -> str:
    return hashlib.new(hashtype, to_bytes(str(value))).hexdigest()


def _human_to_bytes(size: Any, default_unit: str = "") -> int:
    if not (found := re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:([BKMGTPEZY])B?|([bkmgtpezy])B?)?\s*", str(size))):
        raise TemplateRuntimeError("`human_to_bytes` takes a size such as 512M or 1.5 GB")
    unit = (found[2] or found[3] or default_unit or "B")[0].upper()
    return round(float(found[1]) * (1 << 10 * "BKMGTPEZY".index(unit)))


def _type_debug(value: Any) -> str:
    return "str" if isinstance(value, str) else type(value).__name__


def _loose(text: str) -> list[int | str]:
    parts = (part for part in re.split(r"(\d+|[a-z]+)|\.", text) if part)
    return [int(part) if part.isdecimal() else part for part in parts]


def _strict(text: str) -> tuple[Any, ...]:
    if not (found := re.fullmatch(r"(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?", text)):
        raise TemplateRuntimeError(f"`{text}` is no strict version")
    return *(int(each or 0) for each in found.group(1, 2, 3)), found[4] or "final", int(found[5] or 0)


def _semantic(text: str) -> tuple[Any, ...]:
    if not (found := re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?", text)):
        raise TemplateRuntimeError(f"`{text}` is no semantic version")
    early = [(0, int(each)) if each.isdecimal() else (1, each) for each in (found[4] or "").split(".")]
    return *map(int, found.group(1, 2, 3)), not found[4], early


def _version(
    value: Any, version: Any, operator: str = "eq", strict: bool = False, version_type: str = "loose"
) -> bool:
    from packaging.version import Version

    orders = {
        "loose": _loose,
        "strict": _strict,
        "semver": _semantic,
        "semantic": _semantic,
        "pep440": Version,
    }
    order = _chosen(orders, "strict" if strict else version_type, "`version_type`")
    name = _chosen(_COMPARISONS | {each: each for each in _COMPARISONS.values()}, operator, "comparison")
    if not (value and version):
        raise TemplateRuntimeError("an empty version can't be compared")
    ours, theirs = order(str(value)), order(str(version))
    try:
        return bool(getattr(ours, f"__{name}__")(theirs))
    except TypeError:
        raise TemplateRuntimeError(f"the versions `{value}` and `{version}` can't be compared") from None


def _regex(
    value: Any,
    pattern: str = "",
    ignorecase: bool = False,
    multiline: bool = False,
    match_type: str = "search",
) -> bool:
    ways = {"search": re.search, "match": re.match, "fullmatch": re.fullmatch}
    return bool(
        _chosen(ways, match_type, "`match_type`")(_pattern(pattern, ignorecase, multiline), str(value))
    )


def _truthy(value: Any, convert_bool: bool = False) -> bool:
    return _FLAGS.get(str(value).lower().strip(), bool(value)) if convert_bool else bool(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "comment": _comment,
    "to_yaml": _to_yaml,
    "to_nice_yaml": _to_nice_yaml,
    "from_yaml": _from_yaml,
    "to_nice_json": _to_nice_json,
    "from_json": lambda text: json.loads(text),
    "ternary": _ternary,
    "mandatory": _mandatory,
    "type_debug": _type_debug,
    "regex_replace": _regex_replace,
    "regex_search": _regex_search,
    "regex_findall": _regex_findall,
    "regex_escape": _regex_escape,
    "split": lambda text, *arguments, **options: text.split(*arguments, **options),
    "combine": _combine,
    "dict2items": lambda mapping, key_name="key", value_name="value": [
        {key_name: key, value_name: value} for key, value in mapping.items()
    ],
    "items2dict": lambda items, key_name="key", value_name="value": {
        item[key_name]: item[value_name] for item in items
    },
    "extract": _extract,
    "subelements": lambda *arguments, **options: list(measured_items(_subelements(*arguments, **options))),
    "flatten": _flatten,
    # Ansible's order is that of a set, which for texts differs from run to run.
    "union": lambda items, others: distinct([*items, *others]),
    "intersect": lambda items, others: distinct(each for each in items if each in others),
    "difference": _difference,
    "symmetric_difference": lambda items, others: _difference(items, others) + _difference(others, items),
    "zip": lambda *lists: list(measured_items(zip(*lists, strict=False))),
    "zip_longest": lambda *lists, fillvalue=None: list(
        measured_items(itertools.zip_longest(*lists, fillvalue=fillvalue))
    ),
    "product": lambda *lists: list(measured_items(itertools.product(*lists))),
    "path_join": lambda parts: parts if isinstance(parts, str) else posixpath.join(*parts),
    "splitext": posixpath.splitext,
    "normpath": lambda path: posixpath.normpath(path),
    "urlsplit": _urlsplit,
    "urldecode": urllib.parse.unquote_plus,
    "hash": _hash,
    "checksum": lambda value: _hash(value),
    "sha1": lambda value: _hash(value),
    "md5": lambda value: _hash(value, "md5"),
    "to_uuid": lambda text, namespace=_UUID_NAMESPACE: str(uuid.uuid5(uuid.UUID(namespace), str(text))),
    "human_to_bytes": _human_to_bytes,
    "pow": lambda base, exponent: math.pow(base, exponent),
    "log": lambda number, base=math.e: math.log10(number) if base == 10 else math.log(number, base),
    "root": lambda number, base=2: math.sqrt(number) if base == 2 else math.pow(number, 1 / base),
}

TESTS: dict[str, Callable[..., Any]] = {
    "version": _version,
    "version_compare": _version,
    "regex": _regex,
    "search": _regex,
    "match": partial(_regex, match_type="match"),
    "truthy": _truthy,
    "falsy": lambda value, convert_bool=False: not _truthy(value, convert_bool),
    "any": any,
    "all": all,
    "contains": operator.contains,
    **dict.fromkeys(("subset", "issubset"), lambda items, others: set(items) <= set(others)),
    **dict.fromkeys(("superset", "issuperset"), lambda items, others: set(items) >= set(others)),
}
