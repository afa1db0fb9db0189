"""Reads installed packages from their metadata. Nothing of the environment's is run."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import python, sources
from fleetdeploy.formats.locks.hashes import Hashes, labelled
from fleetdeploy.model.package import THE_ARCHIVE, Lockfile, Origin, Package
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file, to_bytes

_IN_NODE_MODULES = regex(r"(?:^|/)node_modules/((?:@[^/]+/)?[^./@][^/]*)/package\.json\Z")
# pnpm keeps every real folder in .pnpm; npm nests them. Anything deeper is a package's own fixture.
_INSTALL_PATH = regex(
    r"(?:\.pnpm/[^/]+/node_modules/)?(?:(?:@[^/]+/)?[^/]+/node_modules/)*(?:@[^/]+/)?[^/]+/package\.json"
)
_PNPM_RECORD, _PNPM_SETTINGS = ".pnpm/lock.yaml", ".modules.yaml"
# Of bun, Deno and Yarn. They too keep what is no longer used, and have no such record.
_OTHER_STORES = (".bun/", ".deno/", ".store/")


def read_virtualenv(files: Mapping[str, str]) -> Lockfile:
    """`files` are the starts of METADATA, PKG-INFO and direct_url.json files, by path."""
    packages = []
    for path, text in files.items():
        # pip renames what it is about to remove to `~...`, where an interruption leaves it.
        if path.endswith(("METADATA", "PKG-INFO", ".egg-info")) and "site-packages/~" not in path:
            headers = dict(
                reversed(re.findall(r"(?mi)^(name|version): *(\S+)", re.split(r"\r?\n\r?\n", text)[0]))
            )
            headers = {name.lower(): value for name, value in headers.items()}
            if len(headers) < 2:
                raise FormatError(f"{path} names no package and version")
            package = Package(python.normalised(headers["name"]), headers["version"])
            direct_url = files.get(posixpath.join(posixpath.dirname(path), "direct_url.json"))
            told = _json(path, direct_url) if direct_url else {}
            # conda's own packages name the folder in which they were built.
            is_condas = "pyvenv.cfg" not in files and str(told.get("url")).startswith("file:")
            is_elsewhere = told and (not is_condas or "editable" in str(told.get("dir_info")))
            packages.append(_from_url(package, told) if is_elsewhere else package)
    return Lockfile("virtualenv", "python", tuple(packages))


def read_requirements(files: Mapping[str, str]) -> dict[str, list[str]]:
    """What each package of a virtualenv asks for."""
    requires = {}
    for path, text in files.items():
        headers = re.split(r"\r?\n\r?\n", text, maxsplit=1)[0]
        if path.endswith("METADATA") and (name := re.search(r"(?mi)^name: *(\S+)", headers)):
            requires[python.normalised(name[1])] = re.findall(r"(?mi)^requires-dist: *(.*\S)", headers)
    return requires


def _from_url(package: Package, told: dict[str, Any]) -> Package:
    url, repository = str(told.get("url", "")), told.get("vcs_info")
    if isinstance(repository, dict):
        commit = str(repository.get("commit_id", ""))
        package = replace(package, origin="git", source=url.removesuffix(".git"), commit=commit)
    else:
        origin: Origin = "path" if url.startswith("file:") else "url"
        package = replace(
            package, origin=origin, source=url, hashes=_archive_hashes(told.get("archive_info"))
        )
    return sources.within(package, str(told.get("subdirectory") or ""))


def _archive_hashes(archive: object) -> Hashes:
    """`hash` is the older field, which pip still writes beside `hashes`."""
    if not isinstance(archive, dict):
        return ()
    digests = archive.get("hashes")
    written = [f"{name}={value}" for name, value in digests.items()] if isinstance(digests, dict) else []
    if not written and archive.get("hash"):
        written = [str(archive["hash"])]
    return tuple((THE_ARCHIVE, labelled(each)) for each in sorted(written))


def read_node_modules(files: Mapping[str, str]) -> Lockfile:
    """`files` are package.json files and pnpm's record of what it installed, by path below node_modules."""
    packages, in_use = [], _pnpm_releases(files)
    for path, text in files.items():
        if path.startswith(_OTHER_STORES):
            what = f"its packages are in {path.partition('/')[0]}, a layout that can't be read"
            raise FormatError(f"{what}; install with the hoisted linker, or watch only the lock")
        place = _IN_NODE_MODULES.search(f"node_modules/{path}")
        if place and _INSTALL_PATH.fullmatch(path):
            told = _json(path, text)
            package = Package(str(told.get("name") or place[1]), str(told.get("version") or "") or None)
            if in_use is None or not path.startswith(".pnpm/") or _is_in_use(path, files, in_use):
                packages.append(package)
    return Lockfile("node_modules", "npm", tuple(dict.fromkeys(packages)))


def _pnpm_releases(files: Mapping[str, str]) -> set[tuple[str, str | None]] | None:
    """pnpm keeps the folders of removed and replaced packages for a week. Its record tells them apart."""
    from fleetdeploy.formats.locks.pnpm import releases

    if _PNPM_RECORD not in files:
        # It deletes the record once nothing is installed.
        return set() if _PNPM_SETTINGS in files else None
    try:
        return releases(files[_PNPM_RECORD])
    except FormatError as error:
        raise FormatError(f"{_PNPM_RECORD}: {error}") from error


def _is_in_use(path: str, files: Mapping[str, str], releases: set[tuple[str, str | None]]) -> bool:
    """A bundled package goes with the one that holds it."""
    store, _, inside = path.removesuffix("/package.json").partition("/node_modules/")
    name = inside.partition("/node_modules/")[0]
    holder = f"{store}/node_modules/{name}/package.json"
    version = str(_json(holder, files.get(holder, "{}")).get("version", ""))
    if (name, version) in releases or (name, None) in releases:
        return True
    # A registry tidies the version that a package gives itself, as in `v1.0.0` or `1.0.0+build`.
    return (name, store.removeprefix(f".pnpm/{name.replace('/', '+')}@").partition("_")[0]) in releases


def _json(path: str, text: str) -> dict[str, Any]:
    try:
        told = json.loads(decode_file(to_bytes(text), "surrogateescape"))
    except (ValueError, RecursionError):
        told = None
    if not isinstance(told, dict):
        raise FormatError(f"{path} is damaged")
    return told


def read_system(manager: str, text: str, machine: str = "") -> Lockfile:
    packages = tuple(_apk(text) if manager == "apk" else _columns(text))
    if manager == "rpm":
        # A build for another architecture, such as glibc.i686, is a package of its own.
        native = re.compile(rf"\.(?:noarch|\(none\)|{re.escape(machine)})\Z")
        packages = tuple(replace(package, name=native.sub("", package.name)) for package in packages)
    if not packages:
        raise FormatError(f"{manager} lists no packages")
    return Lockfile(manager, "system", packages)


def _columns(text: str) -> Iterator[Package]:
    for line in text.splitlines():
        fields = line.split("\t")
        if len(fields) != 3:
            raise FormatError("the list of packages is malformed")
        status, _, wanted = fields[0].partition(" ")
        # dpkg also remembers what was removed.
        if status not in ("not-installed", "config-files"):
            is_whole = status in ("installed", "triggers-awaited", "triggers-pending")
            problem = None if is_whole else f"dpkg has left it {status}"
            yield Package(
                fields[1], fields[2].removeprefix("(none):"), problem=problem, is_held=wanted == "hold"
            )


def _apk(text: str) -> Iterator[Package]:
    for block in text.split("\n\n"):
        fields = dict(re.findall(r"(?m)^([PV]):(.+)", block))
        if len(fields) == 2:
            yield Package(fields["P"], fields["V"])
