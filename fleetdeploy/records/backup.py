"""Saves, on the agent, what a run is about to replace. The first copy of a path is the one that is kept."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fleetdeploy import shell
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import CRONTAB, AgentState
from fleetdeploy.records import actors, databases
from fleetdeploy.records.entries import Holdings
from fleetdeploy.records.first_look import FirstLookUpload
from fleetdeploy.records.folder import MOST_BYTES_BESIDE_A_PAYLOAD
from fleetdeploy.records.holdings import Found, covers, find, seen_in
from fleetdeploy.records.log import RecordError
from fleetdeploy.records.run_record import RunRecord

SECONDS_FOR_A_LARGE_COPY = 1800
_FILES_PER_COPY = 200


def copy_script(files: Iterable[str], into: str) -> Iterator[str]:
    """Copies files to their own paths below `into`."""
    by_folder = defaultdict(list)
    for path in files:
        by_folder[into + posixpath.dirname(path)].append(path)
    for folder, inside in by_folder.items():
        yield f"mkdir -p {shell.quote(folder)} || return"
        for start in range(0, len(inside), _FILES_PER_COPY):
            yield f"cp -pf {shell.words([*inside[start : start + _FILES_PER_COPY], folder])} || return"


class Backup:
    """Its methods raise RecordError. Paths are real ones, and CRONTAB stands for the user's own."""

    def __init__(self, record: RunRecord, redactor: Redactor, upload: FirstLookUpload | None = None) -> None:
        """The `upload` is sent along with the first copies, or else before anything is recorded."""
        self._record, self._redactor, self._upload = record, redactor, upload
        self.files, self.crontab = f"{record.path}/backup/files", f"{record.path}/backup/crontab"
        self.saved = Holdings()
        self._parts = 0
        for part in record.journal.starting("saved ", Holdings).values():
            self._add(part)

    def save(self, entries: Iterable[str], trees: Sequence[str] = (), sudo: Mapping[str, str] = {}) -> None:
        """`sudo` says who is to write each path, which then also holds for one that is saved already."""
        saved = self.saved
        sudo = self._new_actors(sudo)
        entries = [path for path in entries if not covers(saved, path)]
        trees = [root for root in trees if not any(paths.is_within(root, other) for other in saved.trees)]
        if not (entries or trees or sudo):
            return
        found = find(self._record.folder, entries, trees, {**saved.sudo, **sudo})
        held = found.held(self._redactor)
        named = {*entries, *trees}
        # The folders that will have to be made are saved as absent.
        above = {folder for path in named - {CRONTAB} for folder in paths.ancestors(path)} - {"/"}
        inside = {path for path in found.entries if any(paths.is_under(path, root) for root in trees)}
        new = [path for path in sorted(named | inside | (above - held.keys())) if not covers(saved, path)]
        for path in named - {CRONTAB}:
            user = actors.actor_of(path, {**saved.sudo, **sudo}) if path not in sudo else sudo[path]
            for folder in (folder for folder in paths.ancestors(path) if user and folder not in held):
                sudo |= {folder: actors.strongest([user, sudo.get(folder, "")])} if folder in above else {}
        users = {**saved.sudo, **sudo}
        in_use = databases.databases_among(
            self._record.folder, {p: found.entries[p] for p in new if p in found.entries}, users
        )
        sidecars = databases.sidecars_of(in_use)
        new = [path for path in new if path not in sidecars]
        copies: dict[str, str] = {}
        for user, own in actors.by_actor(new, users).items():
            live = [path for path in own if in_use.get(path, databases.IDLE) != databases.IDLE]
            copies |= self._copy(own, found, live, user)
        if self._upload and self._upload.is_due:
            self._upload.send()
        part = Holdings({path: held.get(path) for path in new}, trees, copies, sudo=sudo)
        self._record.journal.put(f"saved {self._parts}", part)
        self._add(part)

    def note_what_is_left(self, after: AgentState | None) -> None:
        """At the run's end, so that a rollback can tell later edits from the run's own.

        `after` is a snapshot that no step has followed, which may spare a look.
        """
        saved = self.saved
        if after and not (saved.trees or saved.sudo) and (seen := seen_in(after, saved.entries)):
            self._record.journal.put("left", Holdings(seen))
            return
        found = find(self._record.folder, self.outside_trees(), saved.trees, saved.sudo, cleanup=True)
        left = {path: held for path, held in found.held(self._redactor).items() if covers(saved, path)}
        in_use = databases.databases_among(self._record.folder, found.entries, saved.sudo, cleanup=True)
        unsettled = [path for path, use in in_use.items() if use == databases.UNSETTLED]
        self._record.journal.put("left", Holdings(dict(left), saved.trees, unsettled=unsettled))

    @property
    def left(self) -> Holdings | None:
        return self._record.journal.get("left", Holdings)

    def outside_trees(self) -> list[str]:
        trees = set(self.saved.trees)
        return [
            path for path in self.saved.entries if path == CRONTAB or trees.isdisjoint(paths.ancestors(path))
        ]

    def _new_actors(self, sudo: Mapping[str, str]) -> dict[str, str]:
        known = self.saved.sudo
        users = {path: actors.strongest([user, known.get(path, "")]) for path, user in sudo.items()}
        if not (known or any(users.values())):
            return {}
        return {path: user for path, user in users.items() if known.get(path) != user}

    def _copy(self, new: Sequence[str], found: Found, live: Sequence[str], user: str) -> dict[str, str]:
        """Returns the digests of the databases' copies."""
        run = self._record.path
        into = actors.copies_in(self.files, run, user)
        files = [path for path in new if path in found.entries and found.entries[path].type == "file"]
        lines = list(copy_script((path for path in files if path not in live), into))
        if CRONTAB in new and found.crontab_sha256:
            folder, copy = shell.quote(posixpath.dirname(self.crontab)), shell.quote(self.crontab)
            lines.append(f"mkdir -p {folder} && crontab -l >{copy} || return")
        for path in live:
            folder, copy = (shell.quote(into + each) for each in (posixpath.dirname(path), path))
            lines.append(
                f"mkdir -p {folder} && rm -f {copy} && fd_copy_database {shell.quote(path)} {copy} || return"
            )
            lines.append(f"$fd_sha <{copy}")
        if not lines:
            return {}
        script = (databases.COPY_FUNCTION if live else "") + "\n".join(lines)
        if self._upload and self._upload.is_due and not user and len(script) < MOST_BYTES_BESIDE_A_PAYLOAD:
            printed = self._upload.send(script, wait=SECONDS_FOR_A_LARGE_COPY)
        else:
            first = actors.letting_in(run, user, (self.files + path for path in files))
            printed = self._record.folder.flush_as(user, script, wait=SECONDS_FOR_A_LARGE_COPY, first=first)
        sums = printed.splitlines()
        if len(sums) != len(live):
            raise RecordError("a database's copy can't be read")
        return {path: self._redactor.digest(line[:64]) for path, line in zip(live, sums, strict=True)}

    def _add(self, part: Holdings) -> None:
        self.saved.entries.update(part.entries)
        self.saved.trees.extend(part.trees)
        self.saved.databases.update(part.databases)
        self.saved.sudo.update(part.sudo)
        self._parts += 1
