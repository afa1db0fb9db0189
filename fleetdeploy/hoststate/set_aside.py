"""Keeps what a step or a rollback has displaced, unless the backup has the same."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from itertools import takewhile

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import mutable
from fleetdeploy.hoststate.backup import Backup, held_of
from fleetdeploy.hoststate.copies import SECONDS_FOR_A_LARGE_COPY, Copies, Copy, by_actor
from fleetdeploy.hoststate.entries import Displaced
from fleetdeploy.hoststate.folder import AgentFolder
from fleetdeploy.hoststate.journal import RunJournal
from fleetdeploy.kinds.file import listing, other_names
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.results.result import SetAside
from fleetdeploy.steps import swap
from fleetdeploy.text import to_bytes

_FUNCTIONS = shell.source("hoststate/set_aside.sh")

# Something that works inside a folder may go on writing there after it was moved.
_ROUNDS = 3


@mutable
class _Held:
    """What is in some holding folders, by its path there."""

    files: dict[str, Entry] = field(default_factory=dict)  # links too
    others: list[str] = field(default_factory=list)  # FIFOs and the like, which hold nothing
    folders: list[str] = field(default_factory=list)
    hard_linked: set[str] = field(default_factory=set)
    writers: str = ""


class SetAsideFiles:
    """Its methods raise HostStateError."""

    def __init__(self, backup: Backup) -> None:
        self._journal, self._backup = backup.journal, backup

    def expect(self, name: str, displaced: Displaced) -> None:
        """Before the folders are made, so that whoever comes after a crash finds them."""
        self._journal.log.put(f"holding {name}", displaced)

    def forget(self, name: str) -> None:
        self._journal.log.put(f"holding {name}", None)

    def put_away(self, name: str) -> None:
        """What can't be stored stays in its holding folder, and is named there."""
        displaced = self._journal.log.get(f"holding {name}", Displaced)
        assert displaced
        stuck: dict[str, str] = {}
        for _ in range(_ROUNDS):
            held = self._list(displaced)
            if not held.folders:
                self.forget(name)
                return
            stuck = {}
            for part in swap.HELD:
                stuck |= self._keep(displaced.sudo, held, _originals(displaced, part, held))
            if self._clear(displaced, held, stuck):
                self.forget(name)
                return
            if stuck:
                break
        self.name([self._told(original, path) for path, original in stuck.items()])

    def sweep(self, beside: Sequence[str]) -> None:
        """Clears up after an interrupted step: its holding folders, and files staged beside these paths."""
        journal = self._journal
        written = [*beside, *(path for step in journal.begun.values() for path in step.wrote)]
        for user, own in by_actor(written, self._backup.saved.sudo).items():
            prefix, folders = swap.STAGED_PREFIX + journal.stamp, sorted({*map(posixpath.dirname, own)})
            journal.folder.flush_as(user, _FUNCTIONS + shell.call("fd_remove_staged", prefix, *folders))
        for name in journal.log.starting("holding ", Displaced):
            self.put_away(name)

    def copy(self, user: str, files: Mapping[str, Entry]) -> None:
        """Of files that are about to be overwritten or deleted where they are."""
        folder = self.next_folder()
        copies = [Copy(path, folder + path, entry.sha256 or "", entry.size) for path, entry in files.items()]
        stored = self._backup.copies(user).store(copies)
        self.name([self._told(each.source, each.path) for each in copies if stored[each.source]])

    def write(self, user: str, key: str, name: str, text: str) -> None:
        store, folder = self._backup.copies(user), self.next_folder()
        writing = f"{shell.emit(to_bytes(text))} >{shell.quote(store.spelt(f'{folder}/{name}'))}"
        store.write(shell.steps(writing) + store.syncing([f"{folder}/{name}"]), [folder])
        self.name([SetAside(key, f"{folder}/{name}")])

    def next_folder(self) -> str:
        """For the copies of the next call of `name`."""
        return f"{self._journal.folder.path}/set-aside/{self._journal.id}.{self._next_number()}"

    def name(self, copies: Sequence[SetAside]) -> None:
        if copies:
            self._journal.log.put(f"aside {self._next_number()}", Displaced(copies=tuple(copies)))

    def _next_number(self) -> int:
        return self._journal.log.count("aside ") + 1

    def _told(self, original: str, path: str) -> SetAside:
        return SetAside(paths.key_of(original, self._journal.folder.connection.home), path)

    def _list(self, displaced: Displaced) -> _Held:
        roots, held = list(displaced.folders), _Held()
        batches = list(shell.chunks(listing.PREFIX + root[1:] for root in roots))
        script = f"{listing.FUNCTIONS}{swap.FUNCTIONS}fd_frame writers fd_writers\n"
        # Until it is removed, a staged file may be a second name of the one that was put.
        script += "".join(f"rm -rf {batch}\n" for batch in shell.batches(f"{root}/new" for root in roots))
        script += "".join(f"fd_list 'held {at}' / '' {shell.words(b)}\n" for at, b in enumerate(batches))
        script += other_names.linked_call(roots, below=True)
        frames = self._journal.folder.run_as(displaced.sudo, script, wait=SECONDS_FOR_A_LARGE_COPY)
        for at in range(len(batches)):
            found = listing.parse_tree(f"held {at}", frames)
            if found is None or "" in found.unreadable:
                why = found.unreadable[""] if found else "no answer"
                raise HostStateError(f"cannot list {roots[0]}: {why}")
            for path, entry in found.entries.items():
                if entry.type in ("file", "symlink"):
                    held.files[f"/{path}"] = entry
                else:
                    (held.folders if entry.type == "directory" else held.others).append(f"/{path}")
        held.hard_linked, held.writers = other_names.parse_linked(frames), frames["writers"].text
        return held

    def _keep(self, user: str, held: _Held, originals: Mapping[str, str]) -> dict[str, str]:
        """Returns those that have no copy, and need one."""
        written = self._journal.intended if originals else set()
        foreign: list[str] = []
        own: list[str] = []
        for path, original in originals.items():
            entry = held.files[path]
            now = held_of(entry, self._backup.redactor)
            if _is_being_written(held, path, original):
                foreign.append(path)
            elif not self._backup.holds(original, entry):
                (own if (original, now.digest or now.target) in written else foreign).append(path)
        store, folder = self._backup.copies(user), self.next_folder()
        places = {path: folder + originals[path] for path in foreign}
        movable = [path for path in foreign if path not in held.hard_linked]
        # These can't be copied: links, what can't be read, and what is still being written.
        live = [p for p in movable if not held.files[p].sha256 or _is_being_written(held, p, originals[p])]
        kept = self._move(store, {path: places[path] for path in live})
        kept |= self._store(store, held, {path: places[path] for path in foreign if path not in kept})
        kept |= self._move(store, {path: places[path] for path in movable if path not in kept})
        self.name([self._told(originals[path], places[path]) for path in foreign if path in kept])
        # The repository has these too, so a full disk gets their room back.
        replaced = f"{self._journal.path}/replaced/{posixpath.basename(folder)}"
        self._store(store, held, {path: replaced + originals[path] for path in own})
        return {path: originals[path] for path in foreign if path not in kept}

    def _store(self, store: Copies, held: _Held, places: Mapping[str, str]) -> set[str]:
        entries = {path: held.files[path] for path in places}
        copies = [Copy(path, places[path], e.sha256, e.size) for path, e in entries.items() if e.sha256]
        with self._unless_out_of_sight():
            return {path for path, sha256 in store.store(copies).items() if sha256}
        return set()

    def _move(self, store: Copies, places: Mapping[str, str]) -> set[str]:
        if not places:
            return set()
        calls = "".join(
            shell.call("fd_move_aside", str(number), path, store.spelt(place))
            for number, (path, place) in enumerate(places.items())
        )
        with self._unless_out_of_sight():
            folders = map(posixpath.dirname, places.values())
            printed = store.write(_FUNCTIONS + calls + store.syncing(places.values()), folders)
            numbers = set(re.findall(r"(?m)^moved (\d+)$", printed))
            return {path for number, path in enumerate(places) if str(number) in numbers}
        return set()

    @contextlib.contextmanager
    def _unless_out_of_sight(self) -> Iterator[None]:
        try:
            yield
        except HostStateError as error:
            if self._journal.folder.is_out_of_reach(error):
                raise

    def _clear(self, displaced: Displaced, held: _Held, stuck: Mapping[str, str]) -> bool:
        """Removes what was listed, and nothing that has come since. Tells whether that was all."""
        files = [path for path in (*held.files, *held.others) if path not in stuck]
        lines = [f"rm -f {batch}" for batch in shell.batches(files)]
        lines += (f"rmdir {batch}" for batch in shell.batches(sorted(held.folders, reverse=True)))
        lines.append(shell.call("fd_tell_left", *displaced.folders))
        script = _FUNCTIONS + "{ " + "\n".join(lines) + "} 2>/dev/null"
        return not self._journal.folder.flush_as(displaced.sudo, script, wait=SECONDS_FOR_A_LARGE_COPY)


def sweep_after_others(folder: AgentFolder, redactor: Redactor) -> list[SetAside]:
    """Clears up after the runs that were cut short and never taken up again. Raises HostStateError."""
    found = []
    for run in takewhile(lambda run: run.state != "done", reversed(folder.ledger.runs.values())):
        if run.state in ("started", "abandoned", "rolling back"):
            journal = RunJournal(folder, run.id)
            SetAsideFiles(Backup(journal, redactor.keyed(bytes.fromhex(run.key)))).sweep([])
            found += journal.take_set_aside()
    return found


def _originals(displaced: Displaced, part: str, held: _Held) -> dict[str, str]:
    """Where each file in that part of the holding folders came from."""
    parents = {f"{root}/{part}": parent.rstrip("/") for root, parent in displaced.folders.items()}
    return {
        path: parents[above] + path[len(above) :]
        for path in held.files
        if (above := next((each for each in paths.ancestors(path) if each in parents), None))
    }


def _is_being_written(held: _Held, path: str, original: str) -> bool:
    return f" -> {path}\n" in held.writers or f" -> {original} (deleted)\n" in held.writers
