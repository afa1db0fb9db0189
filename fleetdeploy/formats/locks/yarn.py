"""yarn.lock: the YAML of Yarn 2 and later ("berry"), and Yarn 1's, which only looks like YAML."""

import re
from collections.abc import Iterator
from dataclasses import field, replace
from urllib.parse import unquote

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, node, plain_yaml, shape
from fleetdeploy.formats.locks.graph import Edge, Graph, lost_tail
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, optional, required, table
from fleetdeploy.frozen import mutable
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_NEWEST = 10
_BUILTIN_PATCHES = regex(r"(?:(?:~|optional!)?builtin<[^>]*>&?)+")

_WORD = r'"(?>[^"\\]|\\.)*+"|[^\s",]++'
_HEADING = regex(rf"(?:(?:{_WORD}), *)*(?:{_WORD})")
_FIELD = regex(rf'({_WORD}) +("(?>[^"\\]|\\.)*+"|[^"]+)')
_SECTIONS = {"dependencies": False, "optionalDependencies": True}


def read(text: str) -> list[Package]:
    is_berry = re.search(r'^"?__metadata"?:', text, re.MULTILINE)
    return _read_berry(text) if is_berry else _read_classic(text)


def _read_berry(text: str) -> list[Package]:
    metadata, entries = _parse_berry(text)
    cache_key = optional(metadata, "cacheKey", str) or "0"
    keys: dict[str, list[str]] = {}  # by descriptor, and by name for what `resolutions` redirects
    for key in entries:
        for descriptor in key.split(","):
            keys[descriptor.strip().partition("::")[0]] = [key]
            keys.setdefault(node.split_name(descriptor.strip())[0], []).append(key)
    needed = {name for entry in entries.values() for name in mapping(entry, "dependencies")}
    lack = lost_tail(list(entries), (f"{name}@" for name in needed - keys.keys()))
    resolved = {required(entry, "resolution", str): key for key, entry in entries.items()}
    graph = Graph()
    for key, entry in entries.items():
        graph.edges[key] = list(_edges(entry, keys))
        name, reference = node.split_name(entry["resolution"])
        if reference.startswith("workspace:"):
            graph.production.append((key, False))
            graph.add_roots(graph.edges[key], reference.removeprefix("workspace:"))
        original = _unpatched(reference)
        if original in resolved:
            # Either descriptor may stand for both, and Yarn's own patches are not the project's.
            graph.edges[key].append((resolved[original], False))
            if _BUILTIN_PATCHES.fullmatch(reference.partition("#")[2].partition("::")[0]):
                continue
        if reference != "workspace:.":
            graph.packages[key] = _berry_package(name, reference, entry, cache_key)
    for key, entry in entries.items():
        if base := resolved.get(_unpatched(node.split_name(entry["resolution"])[1])):
            graph.edges[base].append((key, False))
    # A workspace's development dependencies are listed among its others.
    found = graph.classified(tells_dev=False) if graph.production else graph.classified_without_roots()
    return shape.whole(found, lack)


def _parse_berry(text: str) -> tuple[Table, dict[str, Table]]:
    found = plain_yaml.documents(text)
    lock = table(found[0] if len(found) == 1 else None, "the top level")
    metadata = required(lock, "__metadata", dict)
    if required(metadata, "version", str) not in map(str, range(1, _NEWEST + 1)):
        raise shape.unknown_version(f"`__metadata.version` up to {_NEWEST}")
    entries = named_tables({"packages": lock}, "packages")
    del entries["__metadata"]
    if not entries:
        raise FormatError("lists no package, not even its own project; the file may be truncated")
    return metadata, entries


def _edges(entry: Table, keys: dict[str, list[str]]) -> Iterator[Edge]:
    meta = named_tables(entry, "dependenciesMeta")
    for name, wanted in mapping(entry, "dependencies").items():
        found = keys.get(f"{name}@{wanted}") or keys.get(f"{name}@npm:{wanted}") or keys.get(name, [])
        yield from ((key, meta.get(name, {}).get("optional") == "true") for key in found)


def _unpatched(reference: str) -> str:
    """The resolution that a patch applies to."""
    return unquote(reference[6:].partition("#")[0]) if reference.startswith("patch:") else ""


def _berry_package(name: str, reference: str, entry: Table, cache_key: str) -> Package:
    # The checksum is of Yarn's own zip file, which differs with the cache's key and with a patch.
    prefix, _, digest = (optional(entry, "checksum", str) or "").rpartition("/")
    algorithm = f"yarn-{prefix or cache_key}"
    digests = hashes.of_archive(algorithm, digest)
    if _unpatched(reference):
        # A package for some platforms only may have no checksum. Its patch still has a short one.
        short = re.search(r"(?:::|&)hash=([0-9a-f]+)", reference.partition("#")[2])
        digests = hashes.of_patch(algorithm, digest) or hashes.of_patch("yarn", short[1] if short else None)
    while original := _unpatched(reference):
        reference = node.split_name(original)[1]
    location, _, parameters = reference.partition("::")
    if location.startswith("npm:"):
        archive = re.search(r"__archiveUrl=([^&]+)", parameters)
        location = unquote(archive[1]) if archive else ""
    version = required(entry, "version", str).removesuffix("0.0.0-use.local")
    package = node.package(name, version, location, digests)
    platforms = re.findall(r"\w+=[\w-]+", optional(entry, "conditions", str) or "")
    return replace(package, optional="conditions" in entry, platforms=tuple(platforms))


@mutable
class _Entry:
    line: int
    patterns: list[str]
    fields: dict[str, str] = field(default_factory=dict)
    needs: list[tuple[str, bool]] = field(default_factory=list)


def _read_classic(text: str) -> list[Package]:
    header = re.search(r"^# yarn lockfile v(\d+)", text, re.MULTILINE)
    if header and header[1] != "1":
        raise shape.unknown_version("`yarn lockfile v1` and Yarn 2 and later")
    entries = _classic_entries(text)
    if not entries and not text.endswith("# yarn lockfile v1\n\n\n"):  # exactly what an empty project has
        raise FormatError("lists no package; the file may be truncated")
    if re.fullmatch(r"  integrity \S*[^=]", text.rpartition("\n")[2]):
        raise FormatError("ends within a hash; the file may be truncated")
    places = {pattern: at for at, entry in enumerate(entries) for pattern in entry.patterns}
    needed = {pattern for entry in entries for pattern, _ in entry.needs}
    lack = lost_tail([entry.patterns[0] for entry in entries], needed - places.keys())
    graph = Graph({at: _classic_package(entry) for at, entry in enumerate(entries)})
    for at, entry in enumerate(entries):
        graph.edges[at] = [(places.get(pattern), skippable) for pattern, skippable in entry.needs]
    roots = (places[pattern] for pattern in places.keys() - needed)
    return shape.whole(graph.classified_without_roots(roots), lack)


def _classic_entries(text: str) -> list[_Entry]:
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


def _classic_package(entry: _Entry) -> Package:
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
    return replace(package, line=entry.line, asked_as=tuple(entry.patterns))
