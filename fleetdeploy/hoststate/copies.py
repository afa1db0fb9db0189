"""The agent's one store of copies.

`copies/DIGEST` holds each content once. A backup, or what is set aside, is a hard link to it under the
original's path, so content that has no other name is needed no more. A copy is its taker's, with mode 0600.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import frozen
from fleetdeploy.hoststate.folder import SPACE, AgentFolder
from fleetdeploy.model import paths
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.steps.swap import grouped
from fleetdeploy.text import joined, to_bytes

SECONDS_FOR_A_LARGE_COPY = 1800
FILES_PER_SCRIPT = 5000
ROOT = "root"

_FUNCTIONS = SPACE + shell.source("hoststate/copies.sh")
_PLAIN_NAME = regex(r"[\w./@+-]+", re.ASCII)
_HASH = regex(r"(?m)^([0-9a-f]{64}) [ *]?(.*)$")


@frozen
class Copy:
    source: str
    path: str  # in the records, under the same name
    sha256: str  # as the source was listed
    size: int
    name: str = ""  # in the store, if that is known and the SHA-256 isn't


def hashing(files: Sequence[str]) -> str:
    """Prints a line for each that can be read."""
    odd = (shell.call("fd_sum_as", _label(path), path) for path in files if not _PLAIN_NAME.fullmatch(path))
    plain = shell.batches(filter(_PLAIN_NAME.fullmatch, files), wide=True)
    return "".join([*(f"fd_sum_all {batch}\n" for batch in plain), *odd])


def hashes_in(printed: str, files: Sequence[str]) -> list[str | None]:
    found = {label: sha256 for sha256, label in _HASH.findall(printed)}
    return [found.get(_label(path)) for path in files]


def _label(path: str) -> str:
    """What its line names it by. Tools respell odd names."""
    return path if _PLAIN_NAME.fullmatch(path) else quote(to_bytes(path), safe="")


def shortage(folder: AgentFolder, user: str, copies: Sequence[Copy]) -> str | None:
    """Why these would not fit, if so. It changes nothing. Raises HostStateError."""
    start = _FUNCTIONS + shell.settings(fd_copies=_store_of(folder, user))
    frames = folder.run_as(
        user, start + shell.framed("room", _demanding_room(folder, _named(folder, copies), 0))
    )
    return frames["room"].failure if frames["room"].status else None


class Copies:
    """The store as one user reaches it in one run. Its methods raise HostStateError.

    The records are closed to all but the login and root. Another user's script starts in the run's folder,
    and the login first opens the way from there. The login makes every folder, so it can delete any copy.
    """

    def __init__(self, folder: AgentFolder, run_folder: str, user: str) -> None:
        self._folder, self._run, self._user = folder, run_folder, user
        self._is_guest, self.path = user not in ("", ROOT), _store_of(folder, user)
        self._functions = _FUNCTIONS + shell.settings(fd_copies=self.spelt(self.path))

    def spelt(self, path: str) -> str:
        """A path in the records, for this user's script."""
        return f"./{posixpath.relpath(path, self._run)}" if self._is_guest else path

    def in_store(self, sha256: str) -> str:
        return self._content(self._folder.ledger.copy_name(sha256))

    def _content(self, name: str) -> str:
        return self.spelt(f"{self.path}/{name}")

    def letting_in(self, folders: Iterable[str] = ()) -> str:
        """What the login runs first, so that the user can write in these folders of the records."""
        folders, records = sorted({self.path, *folders}), self._folder.path
        lines = [f"(umask 077; mkdir -p {batch})" for batch in shell.batches(folders, wide=True)]
        if self._is_guest:
            above = {each for path in (*folders, self._run + "/x") for each in paths.ancestors(path)}
            lines.append(f"chmod go= {shell.quote(posixpath.dirname(records))}")
            ways = sorted(each for each in above if paths.is_within(each, records))
            lines += (f"chmod a+x {batch}" for batch in shell.batches(ways))
            lines += (f"chmod a+rwx {batch}" for batch in shell.batches(folders))
        return shell.steps(*lines, f"cd {shell.quote(self._run)}")

    def write(self, body: str, folders: Iterable[str] = ()) -> str:
        """Runs `body` as a function, in private and under the lock. Returns what it printed."""
        first = self.letting_in(folders)
        return self._folder.flush_as(self._user, body, wait=SECONDS_FOR_A_LARGE_COPY, first=first)

    def query(self, script: str) -> Frames:
        first = f"cd {shell.quote(self._run)} || return"
        return self._folder.query_as(self._user, script, first=first, wait=SECONDS_FOR_A_LARGE_COPY)

    def hashes(self, in_records: Sequence[str]) -> list[str | None]:
        files = [self.spelt(path) for path in in_records]
        frames = self.query(_FUNCTIONS + shell.framed("hashes", f"{hashing(files)}true"))
        return hashes_in(frames["hashes"].text, files)

    def store(self, copies: Sequence[Copy]) -> dict[str, str | None]:
        """Returns each source with its copy's SHA-256, or with None if it has gone. They are on disk."""
        stored: dict[str, str | None] = {}
        for start in range(0, len(copies), FILES_PER_SCRIPT):
            some = copies[start : start + FILES_PER_SCRIPT]
            folders = (posixpath.dirname(each.path) for each in some)
            stored |= self.stored(some, self.write(self.storing(some), folders))
        return stored

    def storing(self, copies: Sequence[Copy], *, other_bytes: int = 0, others: Sequence[str] = ()) -> str:
        """The first half of `store`, for a script that does more. It leaves room for `other_bytes`.

        The caller's function `fd_make_others` makes the `others`, which are synced and hashed with the rest.
        """
        copies = _named(self._folder, copies)
        firsts = {each.name: each for each in reversed(copies)}
        lines = [f"fd_unname {shell.words(self.spelt(each.path) for each in copies)}"]
        for folder, own in grouped(firsts.values(), lambda each: paths.parent(each.path)).items():
            pairs = (word for each in own for word in (each.name, each.source))
            copying = f"fd_copy_new {shell.quote(self.spelt(folder))}"
            lines += (f"{copying} {batch}" for batch in shell.batches(pairs, of=2))
        for some in (firsts.values(), [each for each in copies if firsts[each.name] is not each]):
            pairs = (word for each in some for word in (each.name, self.spelt(each.path)))
            lines += (f"fd_join {batch}" for batch in shell.batches(pairs, of=2))
        contents = [*map(self._content, firsts)]
        private = "".join(f"chmod 600 {each} 2>/dev/null\n" for each in shell.batches(contents, wide=True))
        room = _demanding_room(self._folder, [*firsts.values()], other_bytes)
        making = shell.steps("fd_make_others") if others else ""
        syncing = self.syncing([*(each.path for each in copies), *others])
        sums = hashing([*contents, *map(self.spelt, others)])
        return self._functions + room + shell.steps(*lines) + private + making + syncing + sums

    def stored(self, copies: Sequence[Copy], printed: str) -> dict[str, str | None]:
        """The second half. What changed meanwhile, or is damaged in the store, is copied anew."""
        copies, name_of = _named(self._folder, copies), self._folder.ledger.copy_name
        contents = [self._content(each.name) for each in copies]
        stored = dict(zip((each.source for each in copies), hashes_in(printed, contents), strict=True))
        if not (again := [each for each in copies if name_of(stored[each.source] or "") != each.name]):
            return stored
        files = [self.spelt(each.path) for each in again]
        calls = (
            shell.words(["fd_copy_again", str(at), each.source, files[at], each.name])
            for at, each in enumerate(again)
        )
        syncing = self.syncing(each.path for each in again)
        printed = self.write(self._functions + shell.steps(*calls) + syncing + hashing(files))
        vanished = set(printed.split("\n"))
        for at, (each, sha256) in enumerate(zip(again, hashes_in(printed, files), strict=True)):
            if not sha256 and f"gone {at}" not in vanished:
                raise HostStateError(f"the copy of {each.source} can't be read back")
            stored[each.source] = sha256
        return stored

    def syncing(self, in_records: Iterable[str]) -> str:
        """Puts these on the disk, with the folders that lead to them."""
        files, records = list(in_records), self._folder.path
        above = {each for each in paths.all_ancestors(files) if paths.is_within(each, records)}
        # A guest can't open the folders above, but any of its own tells `sync -f` the file system.
        if self._is_guest:
            return shell.steps(f"fd_sync -f {shell.quote(self.spelt(self.path))}")
        return shell.steps(shell.syncing([*files, *sorted(above)], [records]))


def _store_of(folder: AgentFolder, user: str) -> str:
    """Root can read the login's copies. Any other user has a folder of their own."""
    own = "" if user in ("", ROOT) else f"/as-{quote(to_bytes(user), safe='')}"
    return f"{folder.path}/copies{own}"


def _named(folder: AgentFolder, copies: Iterable[Copy]) -> list[Copy]:
    name_of = folder.ledger.copy_name
    return [each if each.name else replace(each, name=name_of(each.sha256)) for each in copies]


def _demanding_room(folder: AgentFolder, copies: Sequence[Copy], other_bytes: int) -> str:
    sizes = {each.name: -(-each.size // 1024) for each in copies}
    pairs = (word for name, size in sizes.items() for word in (name, str(size)))
    by_size = sorted(copies, key=lambda each: -each.size)
    largest = [paths.key_of(each.source, folder.connection.home) for each in by_size]
    return shell.settings(fd_needed=str(other_bytes // 1024)) + shell.steps(
        *(f"fd_count {batch}" for batch in shell.batches(pairs, of=2)),
        f"fd_has_room {shell.quote(joined(largest, 3) or 'a database')}",
    )


def strongest(users: Iterable[str]) -> str:
    return max(users, key=lambda user: (user == ROOT, bool(user)), default="")


def actor_of(path: str, sudo: Mapping[str, str]) -> str:
    """`sudo` has users by path. A path that it lacks goes by the nearest folder above, or to the login."""
    return next((sudo[each] for each in (path, *paths.ancestors(path)) if each in sudo), "") if sudo else ""


def by_actor(named: Iterable[str], sudo: Mapping[str, str]) -> dict[str, list[str]]:
    return grouped(named, lambda path: actor_of(path, sudo))
