"""Reads installed packages from their metadata. Nothing of the environment's is run."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.model.package import Lock, Package

_IN_NODE_MODULES = re.compile(r"(?:^|/)node_modules/((?:@[^/]+/)?[^./@][^/]*)/package\.json\Z")
# pnpm keeps every real folder in .pnpm; npm nests them. Anything deeper is a package's own fixture.
_INSTALL_PATH = re.compile(
    r"(?:\.pnpm/[^/]+/node_modules/)?(?:(?:@[^/]+/)?[^/]+/node_modules/)*(?:@[^/]+/)?[^/]+/package\.json"
)


def python_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def read_virtualenv(files: Mapping[str, str]) -> Lock:
    """`files` are the starts of METADATA, PKG-INFO and direct_url.json files, by path."""
    packages = []
    for path, text in files.items():
        if path.endswith(("METADATA", "PKG-INFO", ".egg-info")):
            headers = dict(
                reversed(re.findall(r"(?mi)^(name|version): *(\S+)", re.split(r"\r?\n\r?\n", text)[0]))
            )
            headers = {name.lower(): value for name, value in headers.items()}
            if len(headers) < 2:
                raise FormatError(f"{path} names no package and version")
            package = Package(python_name(headers["name"]), headers["version"])
            direct_url = files.get(posixpath.join(posixpath.dirname(path), "direct_url.json"))
            packages.append(_from_url(package, _json(path, direct_url)) if direct_url else package)
    return Lock("virtualenv", "python", tuple(packages))


def _from_url(package: Package, told: dict[str, Any]) -> Package:
    url, repository = str(told.get("url", "")), told.get("vcs_info")
    if isinstance(repository, dict):
        return replace(
            package,
            origin="git",
            source=url.removesuffix(".git"),
            commit=str(repository.get("commit_id", "")),
        )
    return replace(package, origin="path" if url.startswith("file:") else "url", source=url)


def read_node_modules(files: Mapping[str, str]) -> Lock:
    """`files` are package.json files, by their path below node_modules."""
    packages = []
    for path, text in files.items():
        place = _IN_NODE_MODULES.search(f"node_modules/{path}")
        if place and _INSTALL_PATH.fullmatch(path):
            told = _json(path, text)
            packages.append(
                Package(str(told.get("name") or place[1]), str(told.get("version") or "") or None)
            )
    return Lock("node_modules", "npm", tuple(dict.fromkeys(packages)))


def _json(path: str, text: str) -> dict[str, Any]:
    try:
        told = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        told = None
    if not isinstance(told, dict):
        raise FormatError(f"{path} is damaged")
    return told


def read_system(manager: str, text: str) -> Lock:
    packages = tuple(_apk(text) if manager == "apk" else _columns(text))
    if not packages:
        raise FormatError(f"{manager} lists no packages")
    return Lock(manager, "system", packages)


def _columns(text: str) -> Iterator[Package]:
    for line in text.splitlines():
        fields = line.split("\t")
        if len(fields) != 3:
            raise FormatError("the list of packages is malformed")
        # dpkg remembers what was removed, and what is only half there.
        if fields[0] in ("installed", "triggers-awaited", "triggers-pending"):
            yield Package(fields[1], fields[2].removeprefix("(none):"))


def _apk(text: str) -> Iterator[Package]:
    for block in text.split("\n\n"):
        fields = dict(re.findall(r"(?m)^([PV]):(.+)", block))
        if len(fields) == 2:
            yield Package(fields["P"], fields["V"])
