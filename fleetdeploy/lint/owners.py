"""Whose a home is, by what the rest of the repository says. It asks the disk, as the hook sees one file."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from fleetdeploy.lint.repositories import accounts_made, folders_above, near_the_top, text_of, top_of
from fleetdeploy.model.finding import LintSource

_MOST_WITNESSES = 1000
_READ_OF_EACH = 50_000
_OUTNUMBERED = 2

_HOME = re.compile(r"(?i)(?:\A~|(?:home|homes|Users)[/\\]+)([\w.-]+)|\A/(root)\b")
_HOMES = re.compile(r"[/\\](?:(?:home|Users)[/\\]+([\w.-]+)|(root)/)")
_MOUNTED_AT = re.compile(r"(?m)^ +- (?![^\n]*/home/[^\n]*:/)[^\n:]+:/home/([\w.-]+)")
_RECIPE = re.compile(r"(?i)(?:docker|container)file")
_COMES_WITH_A_PACKAGE = re.compile(
    r"(?i)licen[cs]e(?:\.\w+)?|copying|_meta\.json|\.clawd?hub|\.claude-plugin"
)
_CREDITS = re.compile(r"(?m)\A---\n(?:(?!---).*\n)*? *(?:author|license|homepage):")


def account_in(path: str) -> str:
    """In lower case, and empty if the path is in no home."""
    found = _HOME.search(path)
    return (found[1] or found[2]).lower() if found else ""


def is_an_images(source: LintSource, account: str) -> bool:
    """A Dockerfile makes or names the account, or Compose mounts something into its home."""
    return account in _accounts_of_images(top_of(source.path))


@lru_cache(maxsize=64)
def _accounts_of_images(top: Path) -> set[str]:
    found = set()
    for path in near_the_top(top):
        if _RECIPE.search(path.name):
            found |= accounts_made(text := text_of(path)) | _accounts_in(text)
        elif "compose" in path.name:
            found |= set(_MOUNTED_AT.findall(text_of(path)))
    return found - {"root"}


def is_installed(source: LintSource, account: str) -> bool:
    """The repository's own scripts make the account, so it is the same on every machine."""
    return account in _installed(top_of(source.path))


@lru_cache(maxsize=64)
def _installed(top: Path) -> set[str]:
    found = set()
    for text in (text_of(path) for path in near_the_top(top) if path.suffix == ".sh"):
        values = dict(re.findall(r"""(?m)^(\w+)=["']?(?:\$\{\w+:-)?([\w.-]+)""", text))
        found |= {values.get(word.strip("${}"), word) for word in accounts_made(text)}
    return found


def is_borrowed(source: LintSource) -> bool:
    """It lies in a skill or a package that someone published."""
    return any(map(_is_a_package, folders_above(source.path)[:-1]))


@lru_cache(maxsize=4096)
def _is_a_package(folder: Path) -> bool:
    has_papers = any(_COMES_WITH_A_PACKAGE.fullmatch(path.name) for path in folder.glob("*"))
    return has_papers or bool(_CREDITS.match(text_of(folder / "SKILL.md", 4000)))


def is_the_owners(source: LintSource, account: str) -> bool:
    """Another file names that home too, outside all skills and packages."""
    file = Path(os.path.abspath(source.path))
    return any(path != file and account in _named_by(path) for path in _witnesses(top_of(source.path)))


def is_outnumbered(source: LintSource, account: str) -> bool:
    """Outside skills and packages, over twice as many files name another home."""
    counts = _census(top_of(source.path))
    return max(counts.values(), default=0) > _OUTNUMBERED * max(counts[account], 1)


@lru_cache(maxsize=64)
def _census(top: Path) -> Counter[str]:
    return Counter(account for path in _witnesses(top) for account in _named_by(path))


@lru_cache(maxsize=64)
def _witnesses(top: Path) -> list[Path]:
    return list(islice(_own_files(top), _MOST_WITNESSES))


def _own_files(top: Path) -> Iterator[Path]:
    """The shallowest first, and in the same order on every disk."""
    folders = [top]
    for folder in folders:
        for path in sorted(folder.glob("*")):
            if os.path.islink(path) or path.name in (".git", ".fleetdeploy", "node_modules", "skills"):
                continue
            if not os.path.isdir(path):
                yield path
            elif not (os.path.exists(path / "SKILL.md") or _is_a_package(path)):
                folders.append(path)


@lru_cache(maxsize=4 * _MOST_WITNESSES)
def _named_by(file: Path) -> set[str]:
    return _accounts_in(text_of(file, _READ_OF_EACH))


def _accounts_in(text: str) -> set[str]:
    return {(name or root).lower() for name, root in _HOMES.findall(text)}
