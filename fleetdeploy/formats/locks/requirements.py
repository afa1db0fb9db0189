"""pip's requirements files, with the files that they include."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import field, replace
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import annotations, hashes, python, sources
from fleetdeploy.formats.locks.shape import Include, lock_text
from fleetdeploy.frozen import mutable
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_HASH = regex(r"md5:[0-9a-f]{32}|sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")

_COMMENT = regex(r"(?:^|\s)#.*")
_FIRST_OPTION = regex(r"(?:^|\s)-")
_SHORT_OPTIONS = {
    "-C": "--config-settings",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
    "-r": "--requirement",
}
_VALUE_OPTIONS = {
    *_SHORT_OPTIONS.values(),
    *("--all-releases", "--extra-index-url", "--global-option", "--hash", "--install-option"),
    *("--no-binary", "--only-binary", "--only-final", "--trusted-host", "--use-feature"),
}
_FLAGS = {"--no-index", "--no-require-hashes", "--pre", "--prefer-binary", "--require-hashes"}

Option = tuple[str, str]

_NAME = python.NAME.pattern
_NAMED_URL = regex(rf"(?P<name>{_NAME})\s*(?P<extras>\[[^\]]*\])?\s*@\s*(?P<location>\S.*)")
_VARIABLE_VERSION = regex(rf"(?P<name>{_NAME}\s*(?:\[[^\]]*\])?)\s*(?P<range>[<>=!~]+\s*\$\{{\w+\}})")
_URL = regex(r"[a-z][a-z0-9+.-]*://|file:|(?:git|hg|svn|bzr)\+\S+[:/]", re.IGNORECASE)
_PATH = regex(r"[./~\\]|\$\{|[A-Za-z]:[/\\]|[\w.-]+[/\\]")
_ARCHIVE = regex(r"\.(?:whl|zip|tgz|tar(?:\.(?:gz|bz2|xz))?)$")
_RELEASE = regex(rf"(?P<name>{_NAME})-(?P<version>\d[\w.+!]*)(?:(?:-[\w.]+){{3,4}}\.whl|\.tar\.gz|\.zip)")
_EGG = regex(rf"[#&]egg=(?P<name>{_NAME})(?P<extras>\[[^\]]*\])?")
_VCS = regex(r"(?:git|hg|svn|bzr)(?:\+|://)")
_REVISION = regex(r"(?P<repository>(?>[^/]*//)?+[^/]*/[^#?]*)@(?P<revision>[^@#?]+)(?:[#?].*)?")
_URL_HASH = regex(r"[#&](md5|sha\d+)=([0-9a-fA-F]+)(?:&|$)")
_UNNAMED = "(unnamed)"


def read(text: str, path: str, include: Include | None) -> tuple[list[Package], tuple[str, ...]]:
    """The packages, and the included files that could not be read."""
    files = _Files(include, seen={(posixpath.normpath(path), False)})
    files.add(text, path, constrains=False)
    index = _index(files.options)
    pins: dict[str, list[Package]] = {}
    for pin in (*files.required, *files.constraints):
        if not _is_open(pin):
            pins.setdefault(pin.name, []).append(pin)
    limits = [limit for limit in files.constraints if _is_open(limit)]
    packages = [
        package
        for wanted in files.required
        for package in _constrained(wanted, pins.get(wanted.name, []), limits)
    ]
    # Another constraint still decides the version of what the listed packages draw in.
    names = {package.name for package in packages}
    packages += [replace(other, optional=True) for other in files.constraints if other.name not in names]
    packages = [replace(package, source=package.source or index) for package in packages]
    return annotations.with_unlisted_project(packages), tuple(dict.fromkeys(files.unread))


@mutable
class _Files:
    include: Include | None
    seen: set[tuple[str, bool]]
    required: list[Package] = field(default_factory=list)
    constraints: list[Package] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def add(self, text: str, path: str, *, constrains: bool, included: bool = False) -> None:
        packages = self.constraints if constrains else self.required
        via = annotations.read(text)
        for number, line in logical_lines(text):
            try:
                written, options = split_options(line)
                entries = _entries(written, options, None if included else number)
                packages += [annotations.applied(each, via, number) for each in entries]
                for name, value in () if written else options:
                    self.options.append((name, value))
                    if name in ("--requirement", "--constraint"):
                        # To pip, even a constraints file requires what it includes with -r.
                        self._follow(value, path, name == "--constraint")
            except FormatError as error:
                raise FormatError(error.what, number) from None

    def _follow(self, location: str, parent: str, constrains: bool) -> None:
        scheme, is_url, address = location.partition("://")
        if is_url:
            self.unread.append(f"{scheme}://{re.split('[?#]', address.rpartition('@')[2])[0]}")
            return
        path = posixpath.normpath(posixpath.join(posixpath.dirname(parent), location.replace("\\", "/")))
        if (path, constrains) in self.seen:
            return
        self.seen.add((path, constrains))
        data = self.include(path) if self.include else None
        if data is None:
            self.unread.append(path)
            return
        try:
            self.add(lock_text(data), path, constrains=constrains, included=True)
        except FormatError as error:
            raise FormatError(f"in the file included here, {error}") from None


def _entries(written: str, options: list[Option], line: int | None) -> Iterator[Package]:
    digests = sorted({value.lower() for name, value in options if name == "--hash"})
    if not all(map(_HASH.fullmatch, digests)):
        raise FormatError("a hash is malformed; the file may be truncated")
    packages = [requirement(written)] if written else []
    packages += [requirement(value, editable=True) for name, value in options if name == "--editable"]
    for package in packages:
        yield replace(package, hashes=tuple(("", digest) for digest in digests) or package.hashes, line=line)


def _is_open(package: Package) -> bool:
    return package.version is None and package.origin == "registry"


def _constrained(wanted: Package, pins: list[Package], limits: list[Package]) -> list[Package]:
    """A range takes the version that another line or a constraint gives its name, or else their ranges."""
    if not _is_open(wanted):
        return [wanted]
    ranges = [each.requirement for each in limits if each.name == wanted.name and not each.marker]
    narrowed = ",".join(dict.fromkeys(filter(None, [wanted.requirement, *ranges])))
    return [
        replace(pin, extras=wanted.extras, marker=_both(wanted.marker, pin.marker), line=wanted.line)
        for pin in pins
    ] or [replace(wanted, requirement=narrowed or None)]


def _both(first: str | None, second: str | None) -> str | None:
    return f"({first}) and ({second})" if first and second and first != second else first or second


def _index(options: list[Option]) -> str | None:
    """Where pip looks for every package of the file, wherever in it the options stand."""
    main = [value.rstrip("/") for name, value in options if name == "--index-url"][-1:]
    others = {
        f"{name} {value}".rstrip(" /")
        for name, value in options
        if name in ("--extra-index-url", "--find-links", "--no-index")
    }
    return " ".join([*main, *sorted(others)]) or None


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """As pip does, joins continued lines first and drops comments second."""
    pending: list[str] = []
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        is_comment = line.lstrip().startswith("#")
        if line.endswith("\\") and not is_comment:
            pending.append(line[:-1])
            continue
        if whole := _COMMENT.sub("", "".join(pending) + ("" if is_comment else line)).strip():
            yield number - len(pending), whole
        pending = []
    if pending:
        raise FormatError("ends in a line continuation; the file may be truncated", len(lines))


def split_options(line: str) -> tuple[str, list[Option]]:
    first = _FIRST_OPTION.search(line)
    if not first:
        return line, []
    try:
        # Backslashes are Windows paths far more often than escapes.
        words = shlex.split(line[first.start() :].replace("\\", "\\\\"))
    except ValueError:
        raise FormatError("a quote is not closed") from None
    return line[: first.start()].strip(), list(_options(words))


def _options(words: list[str]) -> Iterator[Option]:
    remaining = iter(words)
    for word in remaining:
        if word[:2] in _SHORT_OPTIONS:
            name, value = _SHORT_OPTIONS[word[:2]], word[2:]
        else:
            name, _, value = word.partition("=")
        if name not in _VALUE_OPTIONS and name not in _FLAGS:
            raise FormatError("not an option that a requirements file may hold")
        if name in _VALUE_OPTIONS and not (value := value or next(remaining, "")):
            raise FormatError(f"{name} lacks its value; the file may be truncated")
        if name == "--editable":  # `-e name @ URL ; marker` spans words
            rest = list(remaining)
            end = next((at for at, later in enumerate(rest) if later.startswith("-")), len(rest))
            yield name, " ".join([value, *rest[:end]])
            yield from _options(rest[end:])
        else:
            yield name, value


def requirement(written: str, *, editable: bool = False) -> Package:
    """As pip takes it: a PEP 508 specifier, a URL or a path."""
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
