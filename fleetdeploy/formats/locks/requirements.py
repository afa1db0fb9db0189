"""pip's requirements files, with the files that they include."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.requirement_line import requirement
from fleetdeploy.formats.locks.requirement_options import Option, logical_lines, split_options
from fleetdeploy.formats.locks.shape import Include, lock_text
from fleetdeploy.model.package import Package

_HASH = re.compile(r"md5:[0-9a-f]{32}|sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")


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
    return [replace(package, source=package.source or index) for package in packages], tuple(
        dict.fromkeys(files.unread)
    )


@dataclass
class _Files:
    include: Include | None
    seen: set[tuple[str, bool]]
    required: list[Package] = field(default_factory=list)
    constraints: list[Package] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def add(self, text: str, path: str, *, constrains: bool, included: bool = False) -> None:
        packages = self.constraints if constrains else self.required
        for number, line in logical_lines(text):
            try:
                written, options = split_options(line)
                packages += _entries(written, options, None if included else number)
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
