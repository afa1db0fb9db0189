"""One spelling for where a package comes from, whichever format says it."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import unquote

from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_COMMIT = regex(r"[0-9a-fA-F]{7,64}")
_FORGES = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}
_SHORTHAND = regex(r"(?:ssh://)?(github|gitlab|bitbucket):(?!\d+/)")
_SCP_STYLE = regex(r"(?:ssh://)?([\w.-]+@[\w.-]+):(?!\d+/)/?")
# npm writes ssh for a forge's repository however it was asked for; the others write https.
_FORGE_ADDRESS = regex(r"(?:(?:ssh|git|https)://)(?:git@)?(github\.com|gitlab\.com|bitbucket\.org)/")
# A colon that starts no port starts a password.
_PASSWORD = regex(r"(https?://[^/:@\s\[]*:)(?!\d*(?:[/?#]|$))([^@\s]*@)")
# A forge's host serves anyone's code, so there the repository belongs to the place.
_PLACE = regex(r"://(?:[^/]*@)?([^/?#]+(?:/repos/[^/]+/[^/]+(?=/(?:zip|tar)ball/))?)")
_SUBDIRECTORY = regex(r"(?:^|[#&])(?:subdirectory|path|cwd|workspace)[=:]([^&#]*)")


def with_password_escaped(url: str) -> str:
    """Else a cut at its `/`, `?` or `#` would leave the start of it where no mask looks."""
    escapes = str.maketrans({"/": "%2F", "?": "%3F", "#": "%23"})
    return _PASSWORD.sub(lambda found: found[1] + found[2].translate(escapes), url) if "@" in url else url


def places(urls: Iterable[str | None]) -> tuple[str, ...]:
    found = (_PLACE.search(with_password_escaped(url)) for url in urls if url)
    return tuple(sorted({place[1].lower() for place in found if place}))


def file_name(location: str) -> str:
    """Empty for a URL with no path, whose last part may be a login."""
    path = re.sub(r"^[^/]*//[^/]*", "", re.split(r"[#?]", with_password_escaped(location))[0])
    return unquote(path.rpartition("/")[2])


def from_registry(package: Package, url: str | None) -> Package:
    return replace(package, source=url.rstrip("/")) if url else package


def from_repository(package: Package, url: str, revision: str | None) -> Package:
    """A branch or tag is no commit: it is kept as the requirement `@NAME`."""
    address = re.split(r"[#?]", with_password_escaped(url).removeprefix("git+"))[0]
    address = address.rstrip("/").removesuffix(".git")
    if short := _SHORTHAND.match(address):
        address = f"https://{_FORGES[short[1]]}/{address[short.end() :]}"
    elif scp := _SCP_STYLE.match(address):
        address = f"ssh://{scp[1]}/{address[scp.end() :]}"
    if forge := _FORGE_ADDRESS.match(address):
        address = f"https://{forge[1]}/{address[forge.end() :]}"
    if revision and _COMMIT.fullmatch(revision):
        return replace(package, origin="git", source=address, commit=revision.lower())
    return replace(package, origin="git", source=address, requirement=f"@{revision}" if revision else None)


def from_location(package: Package, location: str) -> Package:
    """An archive's URL, or a local file or folder."""
    if "://" in location and not location.startswith("file:"):
        return replace(package, origin="url", source=with_password_escaped(location).partition("#")[0])
    path = re.sub(r"^file:(?://)?", "", location).partition("#")[0]
    return replace(package, origin="path", source=posixpath.normpath(path))


def within(package: Package, subdirectory: str | None) -> Package:
    """One commit or archive may hold several projects of the same name and version."""
    inside = posixpath.normpath(subdirectory or ".").strip("/")
    return (
        package if inside in ("", ".") else replace(package, source=f"{package.source}#subdirectory={inside}")
    )


def subdirectory_of(url: str) -> str | None:
    """From the fragment, where pip, pnpm and Yarn write it. A query may hold a token."""
    found = _SUBDIRECTORY.search(with_password_escaped(url).partition("#")[2])
    return unquote(found[1]) if found else None
