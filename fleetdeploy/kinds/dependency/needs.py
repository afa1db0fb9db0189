"""A runtime's own packages: to tell one that its new version dropped from one that it lost.

`_is_needed` marks those that the runtime asks for, itself, in any of its extras, or through another.
The runtime's own record has `_lacks`: those that it asks for, and that aren't installed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from fleetdeploy.formats.locks.python import normalised
from fleetdeploy.kinds.change import Change
from fleetdeploy.model.snapshot import AgentState, Fields, Section
from fleetdeploy.regex import regex

_OF_ANY_VIRTUALENV = ("pip", "setuptools", "wheel")  # uv makes one without them
_NAMED = regex(r"\s*([\w.-]+)\s*(?:\[([^\]]*)\])?")
_EXTRA = regex(r"""\bextra\s*==\s*["']([^"']+)""")


def python_needs(root: str, requires: Mapping[str, Sequence[str]], platform: Mapping[str, str]) -> set[str]:
    """`requires` has each installed package's requirements, as its metadata writes them."""
    extras = {normalised(extra) for line in requires.get(root, ()) for extra in _EXTRA.findall(line)}
    reached, due = set(), [(root, extra) for extra in ("", *extras)]
    while due:
        if (each := due.pop()) not in reached:
            reached.add(each)
            due += _asked(requires.get(each[0], ()), each[1], platform)
    return {name for name, _ in reached}


def _asked(lines: Sequence[str], extra: str, platform: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The packages, each with an extra or "", that one extra of a package asks for."""
    for line in lines:
        named, marker = _NAMED.match(line), line.partition(";")[2]
        is_its_own = extra in ([*map(normalised, _EXTRA.findall(marker))] or [""])
        if named and is_its_own and _holds(marker, {**platform, "extra": extra}):
            for each in ("", *re.findall(r"[\w.-]+", named[2] or "")):
                yield normalised(named[1]), normalised(each)


def _holds(marker: str, values: dict[str, str]) -> bool:
    if not _EXTRA.sub("", marker).strip(" \"'"):
        return True
    from packaging.markers import Marker  # slow to import

    with suppress(ValueError, LookupError):
        return Marker(marker).evaluate(values)
    return True


def with_needs(section: Section, root: str, needed: set[str]) -> Section:
    lacks = {"_lacks": sorted(needed - section.records.keys())}
    records: dict[str, list[Fields]] = {
        name: [{**fields, "_is_needed": name in needed, **(lacks if name == root else {})}]
        for name, (fields,) in section.records.items()
    }
    return replace(section, records=records)


def with_dropped_packages(changes: list[Change], after: AgentState) -> list[Change]:
    """It takes another version of something to ask for less. The upgrade itself is judged apart."""
    moved = {(each.kind, each.source) for each in changes if {"versions", "commits"} & {*each.fields}}

    def judged(change: Change) -> Change:
        if change.after or change.status != "unexpected" or "_is_needed" not in change.record:
            return change
        section = after.sections.get((change.kind, change.source))
        roots = [each for (each,) in section.records.values() if "_lacks" in each] if section else []
        has_moved = any(
            (change.kind, each) in moved for each in (change.source, change.source.rpartition(":")[0])
        )
        is_dropped = change.record["_is_needed"] and has_moved
        if (
            not roots
            or change.key in roots[0]["_lacks"]
            or not (is_dropped or change.key in _OF_ANY_VIRTUALENV)
        ):
            return change
        return replace(change, status="expected", reason="the runtime no longer needs it", tolerated=True)

    return list(map(judged, changes))
