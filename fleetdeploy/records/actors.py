"""Who backs up and restores each path: whoever wrote it, through sudo if that step had it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fleetdeploy import shell
from fleetdeploy.model import paths

ROOT = "root"


def strongest(users: Iterable[str]) -> str:
    return max(users, key=lambda user: (user == ROOT, bool(user)), default="")


def actor_of(path: str, sudo: Mapping[str, str]) -> str:
    """`sudo` has users by path. A path that it lacks goes by the nearest folder above, or to the login."""
    return next((sudo[each] for each in (path, *paths.ancestors(path)) if each in sudo), "") if sudo else ""


def by_actor(named: Iterable[str], sudo: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in named:
        groups[actor_of(path, sudo)].append(path)
    return groups


def copies_in(folder: str, run: str, user: str) -> str:
    """How that user's script, which starts in the run's folder, reaches a folder of copies in it."""
    return folder if user in ("", ROOT) else f"./{paths.key_of(folder, run)}"


def letting_in(run: str, user: str, copies: Iterable[str]) -> str:
    """The login first makes the folders for the copies, so that it can always delete them.

    Those above the run's stay private, so for anyone but root the only way in is to start there.
    """
    folders = sorted({f"{run}/backup", *map(posixpath.dirname, copies)})
    lines = [f"(umask 077; mkdir -p {shell.quote(folder)}) || return" for folder in folders]
    lines.append(f"cd {shell.quote(run)} || return")
    if user != ROOT:
        lines.append("chmod a+x . && find . -type d -path './[bd]*' -exec chmod a+rwx {} + || return")
    return "\n".join(lines)
