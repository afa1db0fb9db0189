"""Dependency locks, package by package. A new format is one module and one line of `_FORMATS`."""

import posixpath
import re
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import infrastructure
from fleetdeploy.formats.locks.shape import CutShortError, Include, lock_text
from fleetdeploy.frozen import frozen
from fleetdeploy.model.package import Ecosystem, Lockfile, Package
from fleetdeploy.regex import regex
from fleetdeploy.text import joined, unseen_cause


@frozen
class _Format:
    name: str
    ecosystem: Ecosystem
    reader: str  # a module with `read(text)`, imported when it is first needed
    other_names: str = "(?!)"

    @property
    def names(self) -> str:
        return f"(?:{re.escape(self.name)}|{self.other_names})"


# `system-requirements.txt` and `requirements-notes.txt` are more likely prose than pins.
_REQUIREMENTS = _Format(
    "requirements.txt",
    "python",
    "requirements",
    r"(?!.*[-_.](?:analysis|draft|gathering|notes?|overview|readme|specs?|specification|summary)[-_.])"
    r"(?:(?:base|build|ci|dev|docs?|lint|optional|pip|prod|tests?)[-_.])?"
    r"requirements(?:[-_.][\w.-]+)?\.(?:txt|lock)|constraints\.txt",
)
_FORMATS = (
    _Format("uv.lock", "python", "uv"),
    _Format("poetry.lock", "python", "poetry"),
    _Format("Pipfile.lock", "python", "pipfile"),
    _Format("pdm.lock", "python", "pdm"),
    _Format("pylock.toml", "python", "pylock", r"pylock\.[^.]+\.toml"),
    _Format("package-lock.json", "npm", "npm", r"npm-shrinkwrap\.json"),
    _Format("yarn.lock", "npm", "yarn"),
    _Format("pnpm-lock.yaml", "npm", "pnpm"),
    _Format("bun.lock", "npm", "bun"),
    _Format("Cargo.lock", "cargo", "cargo"),
    _Format("go.mod", "go", "go"),
    _Format("Gemfile.lock", "ruby", "gemfile", r"gems\.locked"),
    _Format("composer.lock", "composer", "composer"),
    _REQUIREMENTS,
)
_ENDINGS = (".locked", *{posixpath.splitext(known.name)[1] for known in _FORMATS})
_ANY_NAME = regex("|".join(known.names for known in _FORMATS))
# Replies arrive together, so without it each agent would be the first to read its lock.
_READING = threading.Lock()


def is_lock_name(file_name: str) -> bool:
    """Whether a file that nobody named as a lock is one by convention."""
    return bool(_ANY_NAME.fullmatch(file_name))


def is_lock_path(path: str) -> bool:
    """As `is_lock_name`, and also the likes of `requirements/prod.txt`."""
    folder, name = posixpath.split(path)
    if posixpath.basename(folder) == "requirements" and name.lower() not in ("readme.txt", "license.txt"):
        return is_lock_name(name) or (name.endswith(".txt") and is_lock_name(f"requirements-{name}"))
    return is_lock_name(name)


def lock_paths(candidates: Iterable[str]) -> list[str]:
    """Quickly, among very many."""
    endings = (path for path in candidates if path.endswith(_ENDINGS))
    likely = (path for path in endings if is_lock_name(path.rpartition("/")[2]) or "requirements/" in path)
    return [path for path in likely if is_lock_path(path)]


def read_lock(path: str, data: bytes, include: Include | None = None) -> Lockfile:
    """The distinct packages of a lock, without the project that it belongs to.

    `include` is given the normalised path of each file that a requirements file includes.
    """
    known = _format_of(path)
    if known is _REQUIREMENTS:
        return _read(known, data, path, include)
    with _READING:
        return _read_once(known, data)


@lru_cache(maxsize=8)
def _read_once(known: _Format | infrastructure.Format, data: bytes) -> Lockfile:
    """A fleet's agents mostly have the same locks, before a phase and after."""
    return _read(known, data, "", None)


def _read(
    known: _Format | infrastructure.Format, data: bytes, path: str, include: Include | None
) -> Lockfile:
    text = lock_text(data)
    try:
        if isinstance(known, infrastructure.Format):
            return Lockfile(known.name, known.ecosystem, _distinct(known.read(text)))
        reader = import_module(f"{__name__}.{known.reader}")
        if known is _REQUIREMENTS:
            packages, unread = reader.read(text, path, include)
        else:
            packages, unread = reader.read(text), ()
        platforms = reader.platforms(text) if hasattr(reader, "platforms") else ()
        return Lockfile(known.name, known.ecosystem, _distinct(packages), unread, platforms)
    except CutShortError as cut:
        cut.lock = Lockfile(known.name, known.ecosystem, _distinct(cut.packages))
        raise
    except infrastructure.UnrelatedFileError:
        raise
    except FormatError as error:
        raise FormatError(error.what + unseen_cause(text, error.line), error.line) from None
    except RecursionError:
        raise FormatError("nested too deeply") from None


def _format_of(path: str) -> _Format | infrastructure.Format:
    file_name = posixpath.basename(path)
    for known in _FORMATS:
        if re.search(rf"{known.names}\Z", file_name):
            return known
    if file_name.endswith((".txt", ".in")):
        return _REQUIREMENTS
    if pinning := infrastructure.format_of(path):
        return pinning
    supported = [*(known.name for known in _FORMATS), "pip's other *.txt and *.in", *infrastructure.NAMES]
    raise FormatError(f"not a supported lock file; supported are {joined(supported, len(supported))}")


def _distinct(packages: Iterable[Package]) -> tuple[Package, ...]:
    """One entry for the copies of a package, which is needed as much as the most needed of them."""
    copies: dict[tuple[object, ...], list[Package]] = {}
    for package in packages:
        release = (package.name, package.version, package.requirement, package.source, package.commit)
        files = (package.hashes, package.downloads, package.replaces)
        copies.setdefault((*release, package.extras, package.marker, *files), []).append(package)
    return tuple(same[0] if len(same) == 1 else _merged(same) for same in copies.values())


def _merged(copies: list[Package]) -> Package:
    most_needed = min(copies, key=lambda copy: (bool(copy.dev), copy.optional))
    return replace(
        most_needed,
        direct=any(copy.direct for copy in copies) or most_needed.direct,
        projects=tuple(sorted({name for copy in copies for name in copy.projects})),
        parents=tuple(sorted({name for copy in copies for name in copy.parents})),
        asked_as=tuple(sorted({text for copy in copies for text in copy.asked_as})),
    )
