"""One requirement as pip takes it: a PEP 508 specifier, a URL or a path."""

import re
from dataclasses import replace
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import hashes, python, sources
from fleetdeploy.model.package import Package

_NAME = python.NAME.pattern
_NAMED_URL = re.compile(rf"(?P<name>{_NAME})\s*(?P<extras>\[[^\]]*\])?\s*@\s*(?P<location>\S.*)")
_VARIABLE_VERSION = re.compile(rf"(?P<name>{_NAME}\s*(?:\[[^\]]*\])?)\s*(?P<range>[<>=!~]+\s*\$\{{\w+\}})")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|file:|(?:git|hg|svn|bzr)\+\S+[:/]", re.IGNORECASE)
_PATH = re.compile(r"[./~\\]|\$\{|[A-Za-z]:[/\\]|[\w.-]+[/\\]")
_ARCHIVE = re.compile(r"\.(?:whl|zip|tgz|tar(?:\.(?:gz|bz2|xz))?)$")
_RELEASE = re.compile(
    rf"(?P<name>{_NAME})-(?P<version>\d[\w.+!]*)(?:(?:-[\w.]+){{3,4}}\.whl|\.tar\.gz|\.zip)"
)
_EGG = re.compile(rf"[#&]egg=(?P<name>{_NAME})(?P<extras>\[[^\]]*\])?")
_VCS = re.compile(r"(?:git|hg|svn|bzr)(?:\+|://)")
_REVISION = re.compile(r"(?P<repository>(?>[^/]*//)?+[^/]*/[^#?]*)@(?P<revision>[^@#?]+)(?:[#?].*)?")
_URL_HASH = re.compile(r"[#&](md5|sha\d+)=([0-9a-fA-F]+)(?:&|$)")
_UNNAMED = "(unnamed)"


def requirement(written: str, *, editable: bool = False) -> Package:
    # A URL may hold a bare semicolon, so there only a spaced one starts a marker.
    separator = r"\s;|;\s" if "://" in written else ";"
    target, *marker = (part.strip() for part in re.split(separator, written, maxsplit=1))
    condition = f"; {_requoted(marker[0]) if editable else marker[0]}" if marker else ""
    if named := _NAMED_URL.fullmatch(target):
        if not (_URL.match(named["location"]) or _PATH.match(named["location"])):
            raise FormatError("`@` is followed by neither a URL nor a path")
        return _located(_specified(named["name"] + (named["extras"] or "") + condition), named["location"])
    if editable or _URL.match(target) or _PATH.match(target) or _ARCHIVE.search(target):
        return _unnamed(target, condition)
    if variable := _VARIABLE_VERSION.fullmatch(target):
        return replace(_specified(variable["name"] + condition), requirement=variable["range"])
    return _specified(written)


def _requoted(marker: str) -> str:
    """Puts back the quotes that splitting an option into words took from a marker's values."""
    return re.sub(r"""([=<>]\s*)([\w.*-]+)""", r'\1"\2"', marker)


def _specified(written: str) -> Package:
    try:
        parsed = Requirement(written)
        marker = str(parsed.marker) if parsed.marker else None
        pins = {pin.version for pin in parsed.specifier if pin.operator in ("==", "===")}
        wanted = str(parsed.specifier)
    except (ValueError, SyntaxError):  # older releases of packaging let a marker's bad escape through
        raise FormatError("not a valid requirement") from None
    if "" in pins:
        raise FormatError("a version is missing; the file may be truncated")
    exact = [pin for pin in pins if not pin.endswith(".*")]
    version = exact[0] if len(exact) == 1 else None
    return Package(
        canonicalize_name(parsed.name),
        version,
        requirement=None if version else wanted or None,
        source=parsed.url,
        extras=tuple(sorted({canonicalize_name(extra) for extra in parsed.extras})),
        marker=marker,
    )


def _unnamed(location: str, condition: str) -> Package:
    if egg := _EGG.search(location):
        return _located(_specified(egg["name"] + (egg["extras"] or "") + condition), location)
    extras = ""
    if location.endswith("]") and (start := location.rfind("[")) > 0:
        location, extras = location[:start], location[start:]
    release = _RELEASE.fullmatch(_file_name(location))
    name = canonicalize_name(release["name"]) if release else _label(location).removesuffix(".git")
    return _located(replace(_specified(f"placeholder{extras}{condition}"), name=name), location)


def _located(package: Package, location: str) -> Package:
    location = sources.with_password_escaped(location)
    inside = sources.subdirectory_of(location)
    if _VCS.match(location):
        pinned = _REVISION.fullmatch(location)
        repository, revision = (pinned["repository"], pinned["revision"]) if pinned else (location, None)
        return sources.within(sources.from_repository(package, repository, revision), inside)
    file = _file_name(location)
    release = _RELEASE.fullmatch(file)
    is_own_release = release and canonicalize_name(release["name"]) == package.name
    digest = _URL_HASH.search(location)
    return replace(
        sources.within(sources.from_location(package, location), inside),
        version=release["version"] if release and is_own_release else None,
        hashes=((file, hashes.labelled(f"{digest[1]}:{digest[2]}")),) if digest else (),
    )


def _label(location: str) -> str:
    """A path as written; of a URL only the file's name, as any other part may be a credential."""
    if not _URL.match(location) and not re.search(r"[@?]|://", location):
        return location
    name = _file_name(location)
    return name if re.fullmatch(r"[\w.+!-]+", name) else _UNNAMED


def _file_name(location: str) -> str:
    address = re.split(r"[#?]", location)[0]
    if "://" in address:
        host, _, address = address.partition("://")[2].partition("/")
        if ":" in host and "@" not in host and not host.rpartition(":")[2].isdigit():
            return ""  # an unescaped slash in a password: the rest of it looks like a path
    if repository := re.search(r"([^/]+\.git)(?:@|/?$)", address):
        return repository[1]
    if re.match(r"(?:git|hg|svn|bzr)\+", location):
        address = address.partition("@")[0]
    return unquote(re.split(r"[/\\]", address.rstrip("/"))[-1])
