"""Nix's flake.lock. An input is named by the way to it, as its node's name changes when others come."""

import re
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, shape, sources
from fleetdeploy.formats.locks.shape import Table, mapping, named_tables, optional, required
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_NAME = regex(r"[\w.+/-]+")
_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "sourcehut": "git.sr.ht"}
_RELEASE = regex(r"v\d+(?:\.\d+)+.*|\d+(?:\.\d+){2,}.*")
_YEAR_3000 = 32_503_680_000


def read(text: str) -> list[Package]:
    lock = shape.parse_json(text)
    if required(lock, "version", int) not in (5, 6, 7):
        raise shape.unknown_version("versions 5 to 7")
    nodes, root = named_tables(lock, "nodes"), required(lock, "root", str)
    packages, reached, due = [], {root}, deque([("", root)])
    while due:
        way, key = due.popleft()
        if key not in nodes:
            raise FormatError("an input is not among the `nodes`")
        if way:
            packages.append(_package(shape.checked_name(way, _NAME), nodes[key]))
        for name, target in sorted(mapping(nodes[key], "inputs").items()):
            if isinstance(target, str) and target not in reached:  # a list follows another input
                reached.add(target)
                due.append((f"{way}/{name}" if way else name, target))
    return packages


def _package(name: str, node: Table) -> Package:
    locked, original = required(node, "locked", dict), mapping(node, "original")
    ref = (optional(original, "ref", str) or "").removeprefix("refs/tags/").removeprefix("refs/heads/")
    version = _version(ref, optional(locked, "lastModified", int))
    content = hashes.from_integrity(optional(locked, "narHash", str))
    package = Package(name, version, hashes=content, direct=True)
    kind, revision = required(locked, "type", str), optional(locked, "rev", str)
    if kind in _FORGES:
        host = optional(locked, "host", str) or _FORGES[kind]
        url = f"https://{host}/{required(locked, 'owner', str)}/{required(locked, 'repo', str)}".lower()
        package = sources.from_repository(package, url, revision)
    elif kind in ("git", "hg"):
        package = sources.from_repository(package, required(locked, "url", str), revision)
    else:
        # A channel's archive has another address at each release.
        where = (optional(each, key, str) for each in (original, locked) for key in ("url", "path"))
        package = sources.from_location(replace(package, commit=revision), next(filter(None, where), "."))
    package = sources.within(package, optional(locked, "dir", str))
    return replace(package, requirement=f"@{ref}") if ref and ref not in (version or "") else package


def _version(ref: str, modified: int | None) -> str | None:
    """A release's tag; else when the commit was made, after a branch such as `nixos-24.11`."""
    if _RELEASE.fullmatch(ref) or not modified or not 0 < modified < _YEAR_3000:
        return ref or None
    moment = f"{datetime.fromtimestamp(modified, UTC):%Y-%m-%dT%H:%M:%S}"
    return f"{ref}+{moment}" if re.search(r"\d\.\d", ref) else moment
