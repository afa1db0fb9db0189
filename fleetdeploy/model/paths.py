"""Paths on an agent. A record's key is relative to the home when under it, else absolute."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from fleetdeploy.regex import regex

_HOME_PREFIX = regex(r"(?:~|\$HOME|\$\{HOME\})(?=/|$)")


def after_home(path: str) -> str | None:
    """What follows a leading `~` or `$HOME`, if the path has one."""
    prefix = _HOME_PREFIX.match(path)
    return path[prefix.end() :].lstrip("/") if prefix else None


def absolute(path: str, home: str) -> str:
    rest = after_home(path)
    return normal(posixpath.join(home, path if rest is None else rest))


def normal(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


def is_under(path: str, folder: str) -> bool:
    """Whether an absolute path is strictly below a folder."""
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def is_within(path: str, folder: str) -> bool:
    return path == folder or is_under(path, folder)


def overlap(some: Iterable[str], others: Iterable[str]) -> bool:
    """Whether one of these is, holds or lies in one of those."""
    ours, theirs = set(some), set(others)
    pairs = (ours, theirs), (theirs, ours)
    return any(not roots.isdisjoint([path, *ancestors(path)]) for own, roots in pairs for path in own)


def key_of(path: str, home: str) -> str:
    if path == home:
        return "."
    return path.removeprefix(home.rstrip("/") + "/")


def path_of(key: str, home: str) -> str:
    """The inverse of `key_of`. Unlike a user's path, a key may really start with `~`."""
    if key == "." or key.startswith("/"):
        return home if key == "." else key
    return f"{home}/{key}" if home and home[-1] != "/" else home + key


def config_key(written: str, home: str) -> str:
    """A user's `path:dotted.key`, with the path spelt as in a record's key."""
    rest = after_home(written)
    return written.removeprefix(home.rstrip("/") + "/").removeprefix("./") if rest is None else rest


def parent(path: str) -> str:
    """Of a normal, absolute path. `posixpath` takes five times as long, and this is asked of every file."""
    return path.rpartition("/")[0] or "/"


def name(path: str) -> str:
    return path.rpartition("/")[2]


def ancestors(path: str) -> Iterator[str]:
    """The folders above an absolute path, nearest first."""
    return iter(_lineage(path[: path.rfind("/") + 1]) if path.strip("/") else ())


@lru_cache(maxsize=4096)
def _lineage(folder: str) -> tuple[str, ...]:
    lineage = [posixpath.dirname(folder)]
    while (above := posixpath.dirname(lineage[-1])) != lineage[-1]:
        lineage.append(above)
    return tuple(lineage)


def all_ancestors(some: Iterable[str]) -> set[str]:
    folders = {path[: path.rfind("/") + 1] for path in some if path.strip("/")}
    return {above for folder in folders for above in _lineage(folder)}


def through_links(path: str, links: Mapping[str, str]) -> str:
    """Where an entry really is, given where some of the folders above it lead."""
    for folder in ancestors(path) if links else ():
        if folder in links:
            return links[folder].rstrip("/") + path[len(folder) :]
    return path


def checked(path: str) -> str:
    """Refuses what a shell would expand. We would take it as a name, find nothing, and call that clean."""
    if "*" in path:
        raise ValueError(f"`{path}` is taken as a path and not as a glob; name a file or a folder")
    if re.match(r"~[\w.-]+/", path):
        raise ValueError(f"`{path}` starts in another user's home; write the absolute path")
    return path


def without_home(text: str, home: str | None) -> str:
    """With `~` for the home, so that what was rendered for several agents reads the same."""
    text = text.replace("${HOME}/", "~/").replace("$HOME/", "~/")
    if not home or home == "/" or home not in text:
        return text
    return re.sub(rf"(?<![\w/.-]){re.escape(home)}(?![\w.-])", "~", text)
