"""The yarn.lock of Yarn 1, which only looks like YAML."""

import re
from dataclasses import dataclass, field, replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node
from fleetdeploy.formats.locks.graph import Graph, refuse_lost_tail
from fleetdeploy.formats.locks.shape import required, unknown_version
from fleetdeploy.model.package import Package

_WORD = r'"(?>[^"\\]|\\.)*+"|[^\s",]++'
_HEADING = re.compile(rf"(?:(?:{_WORD}), *)*(?:{_WORD})")
_FIELD = re.compile(rf'({_WORD}) +("(?>[^"\\]|\\.)*+"|[^"]+)')
_SECTIONS = {"dependencies": False, "optionalDependencies": True}


@dataclass
class _Entry:
    line: int
    patterns: list[str]
    fields: dict[str, str] = field(default_factory=dict)
    needs: list[tuple[str, bool]] = field(default_factory=list)


def read(text: str) -> list[Package]:
    header = re.search(r"^# yarn lockfile v(\d+)", text, re.MULTILINE)
    if header and header[1] != "1":
        raise unknown_version("`yarn lockfile v1` and Yarn 2 and later")
    entries = _entries(text)
    if not entries and not text.endswith("# yarn lockfile v1\n\n\n"):  # exactly what an empty project has
        raise FormatError("lists no package; the file may be truncated")
    if re.fullmatch(r"  integrity \S*[^=]", text.rpartition("\n")[2]):
        raise FormatError("ends within a hash; the file may be truncated")
    places = {pattern: at for at, entry in enumerate(entries) for pattern in entry.patterns}
    needed = {pattern for entry in entries for pattern, _ in entry.needs}
    refuse_lost_tail([entry.patterns[0] for entry in entries], needed - places.keys())
    graph = Graph({at: _package(entry) for at, entry in enumerate(entries)})
    for at, entry in enumerate(entries):
        graph.edges[at] = [(places.get(pattern), skippable) for pattern, skippable in entry.needs]
    return graph.classified_without_roots(places[pattern] for pattern in places.keys() - needed)


def _entries(text: str) -> list[_Entry]:
    entries: list[_Entry] = []
    section = None
    for number, line in enumerate(text.split("\n"), 1):
        content = line.strip()
        if not content or content.startswith("#"):
            continue
        indent = len(line) - len(line.lstrip())
        pair = _FIELD.fullmatch(content)
        if indent == 0 and content.endswith(":") and _HEADING.fullmatch(content[:-1]):
            entries.append(_Entry(number, [word.strip('"') for word in re.findall(_WORD, content[:-1])]))
            section = None
        elif entries and indent == 2 and pair:
            entries[-1].fields[pair[1].strip('"')] = pair[2].strip('"')
            section = None
        elif entries and indent == 2 and content.endswith(":"):
            section = content[:-1].strip('"')
        elif section and indent == 4 and pair:
            if section in _SECTIONS:
                pattern = "@".join(word.strip('"') for word in pair.groups())
                entries[-1].needs.append((pattern, _SECTIONS[section]))
        else:
            raise FormatError("not a line of a yarn.lock; the file may be truncated", number)
    return entries


def _package(entry: _Entry) -> Package:
    name, wanted = node.split_name(entry.patterns[0])
    if wanted.startswith("npm:") and (real := node.split_name(wanted[4:])[0])[:1] not in "^~<>=*":
        name = name if re.fullmatch(r"\d[\d.x]*", real) else real
    is_local = wanted.startswith(("file:", "link:", ".", "/"))
    location = entry.fields.get("resolved") or (wanted if is_local else None)
    version = required(entry.fields, "version", str)
    package = node.package(name, version, location, hashes.from_integrity(entry.fields.get("integrity")))
    # Before `integrity`, an archive's SHA-1 stood only after its address.
    if package.origin != "git" and (sha1 := re.search(r"#([0-9a-f]{40})$", location or "")):
        package = replace(package, hashes=package.hashes or hashes.of_archive("sha1", sha1[1]))
    return replace(package, line=entry.line)
