"""What the locks of npm, yarn, pnpm and bun have in common."""

import re
from dataclasses import replace
from urllib.parse import unquote

from fleetdeploy.formats.locks import shape, sources
from fleetdeploy.formats.locks.hashes import Hashes
from fleetdeploy.formats.locks.shape import Table
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

VERSION = regex(r"v?\d[\w.+-]*")

_NAME_PART = r"[^/@:\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffd]+"
_NAME = regex(rf"(?:@{_NAME_PART}/)?{_NAME_PART}")
_GIT = regex(
    r"git[+:@]|ssh:|(?:github|gitlab|bitbucket|gist):|https?://[^#?]*(?:\.git(?:#|$)|#commit[=:])"
    r"|https?://[^#?]*(?<!\.tgz)(?<!\.gz)(?<!\.tar)#[0-9a-f]{40}$"
)
# Yarn and pnpm fetch a commit from these forges as an archive, where npm names the repository.
_FORGE_ARCHIVE = regex(
    r"https://(?:codeload\.(?=github))?(?P<repository>(?:github\.com|gitlab\.com|bitbucket\.org)/[^/]+/[^/]+)"
    r"/(?:tar\.gz/|get/|repository/archive\.tar\.gz\?ref=)(?P<commit>[0-9a-f]{40})(?:\.tar\.gz)?(?:#.*)?"
)


def package(name: str, version: str | None, location: str | None, hashes: Hashes = ()) -> Package:
    found = Package(shape.checked_name(name, _NAME), version or None, hashes=hashes)
    if not location:
        return found
    location = sources.with_password_escaped(location)
    if version and (registry := _registry_of(location, name, version)):
        return sources.from_registry(found, registry)
    if archive := _FORGE_ARCHIVE.fullmatch(location):
        return sources.from_repository(found, f"https://{archive['repository']}", archive["commit"])
    if _GIT.match(location):
        repository, _, fragment = location.partition("#")
        commit = re.search(r"(?:^|&)commit[=:](\w+)", fragment)
        found = sources.from_repository(
            found, repository, commit[1] if commit else fragment.partition("&")[0]
        )
        return sources.within(found, sources.subdirectory_of(location))
    return sources.from_location(found, re.sub(r"^(?:link|portal|workspace):", "", location))


def split_name(descriptor: str) -> tuple[str, str]:
    """`@scope/name@rest` as its name and the rest."""
    name, _, rest = descriptor[1:].partition("@")
    return descriptor[:1] + name, rest


def is_for_some_platforms(entry: Table) -> bool:
    return bool(entry.get("os") or entry.get("cpu") or entry.get("libc"))


def described(package: Package, entry: Table) -> Package:
    """With what the lock copied from its package.json, in any of the shapes that registries have held."""
    licence, notice = entry.get("license"), entry.get("deprecated")
    licences = [each.get("type") if isinstance(each, dict) else each for each in _listed(licence)]
    platforms = (f"{key}={each}" for key in ("os", "cpu", "libc") for each in _listed(entry.get(key)))
    return replace(
        package,
        platforms=tuple(platforms),
        license=" OR ".join(each for each in licences if isinstance(each, str)) or None,
        deprecated=str(notice) if notice and notice != "false" else None,
    )


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _registry_of(tarball: str, name: str, version: str) -> str | None:
    """The registry's base, if this is where a registry keeps exactly that package and version."""
    address = tarball.partition("#")[0].partition("?")[0]
    for file in (name.rpartition("/")[2], name):
        for tail in (f"/{name}/-/{file}-{version}.tgz", f"/{name}/download/{file}-{version}.tgz"):
            if unquote(address).endswith(tail):
                return _without_tail(address, tail)
    # GitHub Packages ends the address in a digest.
    folder, tail = address.rpartition("/")[0], f"/download/{name}/{version}"
    return _without_tail(folder, tail) if unquote(folder).endswith(tail) else None


def _without_tail(address: str, tail: str) -> str:
    """Cuts by segment, as the tail may be percent-encoded and the base must stay as written."""
    slashes = [slash.start() for slash in re.finditer("/|%2[fF]", address)]
    return address[: slashes[-tail.count("/")]]
