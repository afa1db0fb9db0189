"""Decides which of a run's saved paths a rollback may put back, and puts them back."""

import contextlib
import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from enum import Enum, auto
from itertools import groupby

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate.backup import DATABASES, IDLE, UNSETTLED, Backup, CurrentState, Found, covers, find
from fleetdeploy.hoststate.copies import SECONDS_FOR_A_LARGE_COPY, by_actor
from fleetdeploy.hoststate.crontabs import Crontabs
from fleetdeploy.hoststate.entries import PathState
from fleetdeploy.hoststate.revert import left_undone
from fleetdeploy.hoststate.set_aside import SetAsideFiles
from fleetdeploy.kinds.file import other_names
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.model import paths
from fleetdeploy.model.declared import ChangeType
from fleetdeploy.model.footprint import Footprint
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.results.result import Edit, SetAside
from fleetdeploy.steps import cron
from fleetdeploy.steps.swap import FUNCTIONS, FileSwap, Incoming, grouped
from fleetdeploy.steps.target import StepFailedError, StepUnknownError, Target
from fleetdeploy.text import joined


@frozen
class Limits:
    """What the user has said about paths. All are real ones."""

    owned: PathPatterns
    ignored: PathPatterns
    overwrite: Sequence[str]
    links: Mapping[str, str]  # patterns may know a path by a link to a folder above it

    def matches(self, patterns: PathPatterns, path: str, is_folder: bool) -> bool:
        aliases = [link + path[len(to) :] for link, to in self.links.items() if paths.is_within(path, to)]
        return any(patterns.matches(each, is_folder) for each in [path, *aliases])

    def may_overwrite(self, path: str) -> bool:
        return any(paths.is_within(path, allowed) for allowed in self.overwrite)


class Kept(Enum):
    """Why a path that differs from the backup stays as it is."""

    EDITED = auto()
    DATABASE = auto()
    NO_FOLDER = auto()
    DAMAGED = auto()
    UNCOPIED = auto()
    NOT_WRITTEN = auto()
    OWNED = auto()
    IGNORED = auto()
    REVERTED = auto()


@mutable
class Restorable:
    paths: set[str] = field(default_factory=set)
    kept: dict[Kept, list[str]] = field(default_factory=lambda: defaultdict(list))
    copies: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each that was found sound
    merges_crontab: bool = False  # only the run's lines are taken out of it


class Decider:
    def __init__(self, backup: Backup, limits: Limits, harmed: Collection[str]) -> None:
        """`harmed` are the paths whose change the run's verdict held against it."""
        journal = backup.journal
        steps, self._crontab = journal.steps.values(), journal.crontab
        self._backup, self._left, self._limits, self._harmed = backup, backup.left, limits, harmed
        self._written = {path for step in steps for path in step.wrote}
        self._written |= {self._crontab} if any(step.crontabs for step in steps) else set()
        self._above = {folder for path in self._written - {CRONTAB} for folder in paths.ancestors(path)}
        self._cleared = {path for step in steps for path in step.cleared}
        self._ran_command = any(step.is_command and step.has_acted for step in steps)
        self._intended, self._was_locked_out = journal.intended, journal.was_locked_out
        self._not_reverted = left_undone(journal)
        self._empty = backup.redactor.digest(hashlib.sha256().hexdigest())

    def decide(self, now: CurrentState, *, merges_crontab: bool) -> Restorable:
        """Raises HostStateError."""
        merges_crontab = merges_crontab and not self._is_later_work(self._crontab, now)
        result, saved = Restorable(merges_crontab=merges_crontab), self._backup.saved
        for path in (path for path in now.differing if self._changed_during_the_run(path, now)):
            if why := None if merges_crontab and path == self._crontab else self._why_kept(path, now):
                result.kept[why].append(path)
            else:
                result.paths.add(path)
        copied = [path for path in sorted(result.paths) if (was := saved.entries.get(path)) and was.digest]
        copied = [path for path in copied if not (merges_crontab and path == self._crontab)]
        result.copies = self._backup.sound_copies(copied)
        for path in (path for path in copied if path not in result.copies):
            if not (path in saved.uncopied and _has_same_content(saved.entries[path], now.held.get(path))):
                result.paths.remove(path)
                result.kept[Kept.UNCOPIED if path in saved.uncopied else Kept.DAMAGED].append(path)
        for path, above in cut_off(result.paths, now).items():
            result.paths.remove(path)
            if not any(above in each for each in result.kept.values()):
                result.kept[Kept.NO_FOLDER].append(above)
        return result

    def _changed_during_the_run(self, path: str, now: CurrentState) -> bool:
        backup, left = self._backup, self._left
        if not (self._is_a_steps(path) or covers(backup.asked, path) or self._was_locked_out):
            return False
        is_as_saved = left and left.entries.get(path) == backup.saved.entries.get(path)
        return not is_as_saved or self._is_unsettled(path, now)

    def _why_kept(self, path: str, now: CurrentState) -> Kept | None:
        current, limits = now.held.get(path), self._limits
        is_folder = bool(current and current.type == "directory")
        is_file, is_ours = path != self._crontab, self._is_as_left(path, current)
        if limits.may_overwrite(path):
            return None
        if not (self._ran_command or self._is_a_steps(path)):
            return Kept.NOT_WRITTEN
        is_owned = is_file and limits.matches(limits.owned, path, is_folder)
        if self._is_later_work(path, now) and not (is_owned and path not in self._written):
            return Kept.REVERTED
        if is_owned and not (self._was_lost(path, current) or (is_ours and self._is_a_steps(path))):
            return Kept.OWNED
        if current and self._is_unsettled(path, now):
            return Kept.DATABASE
        # In a run that never ended, an edit can't be told from a command's work.
        if is_owned or is_ours or current is None or (self._ran_command and not self._left):
            return None
        is_ignored = is_file and path not in self._written and limits.matches(limits.ignored, path, is_folder)
        return Kept.IGNORED if is_ignored else Kept.EDITED

    def _is_later_work(self, path: str, now: CurrentState) -> bool:
        """Whether the agent put the path back itself. A database is the run's only if its end was seen."""
        if self._not_reverted is None or path in self._backup.observed:
            return False
        if path not in now.held and not self._cleared.isdisjoint([path, *paths.ancestors(path)]):
            return False  # what a `copy` deletes is known too late for the agent's own undo
        is_database = path in now.databases or path in self._backup.saved.databases
        return not self._left if is_database else path not in self._not_reverted

    def _is_a_steps(self, path: str) -> bool:
        if self._backup.saved.entries.get(path) is None:
            return path in self._written or path in self._above
        return path in self._written or not self._cleared.isdisjoint([path, *paths.ancestors(path)])

    def _is_as_left(self, path: str, current: PathState | None) -> bool:
        if self._left:
            return current == self._left.entries.get(path)
        if current is None or (path, current.digest or current.target) in self._intended:
            return True
        return current.type == "directory" and self._backup.saved.entries.get(path) is None

    def _was_lost(self, path: str, current: PathState | None) -> bool:
        """Whether the run removed, emptied or replaced it."""
        was = self._backup.saved.entries.get(path)
        end = self._left.entries.get(path) if self._left else current
        if was is None:
            return False
        is_wiped = end is None or end.type != was.type or end.digest == self._empty
        return is_wiped or path in self._written or path in self._harmed

    def _is_unsettled(self, path: str, now: CurrentState) -> bool:
        was = bool(self._left and path in self._left.unsettled)
        return was or now.databases.get(path) == UNSETTLED


def cut_off(due: Collection[str], now: CurrentState) -> dict[str, str]:
    """The paths above which stands something that stays and is no folder. A write would go through a link."""
    return {
        path: above
        for path in due
        for above in (paths.ancestors(path) if path != CRONTAB else ())
        if above in now.held and now.held[above].type != "directory" and above not in due
    }


RESTORING = shell.source("hoststate/restore.sh")

_DOING = "put all of it back"
_NO_ROOM = ("No space left", "uota exceeded")  # the system's words, as the shell's tools give no numbers
_BLOCK = 4096
_SET_ASIDE = "what is there now is set aside"


def make_readable(backup: Backup, first: str) -> list[str]:
    """Gives back the modes that keep the login from reading its own saved paths, and returns those paths.

    The shell code `first` goes in the same script. Raises HostStateError.
    """
    saved, left = backup.saved, backup.left
    # A folder sorts before what it holds.
    own = sorted(
        p for p, was in saved.entries.items() if _is(was, "file", "directory") and not backup.actor(p)
    )
    script = f"{first}\n{RESTORING}"
    for number, path in enumerate(own):
        # Any mode but the one that the run left would pass for a later edit.
        if was := (left or saved).entries.get(path):
            kind, inode = "d" if was.type == "directory" else "f", str(saved.inodes.get(path, ""))
            arguments = str(number), path, kind, f"{was.uid}:{was.gid}", was.mode, inode
            script += shell.call("fd_make_readable", *arguments) if was.mode else ""
    numbers = re.findall(r"(?m)^readable (\d+)$", backup.journal.folder.flush(script))
    return [path for number, path in enumerate(own) if str(number) in numbers]


@frozen
class Restore:
    backup: Backup
    limits: Limits
    paths: Collection[str]  # those of `allowed` whose turn it is
    allowed: Restorable
    notes: list[str]  # for what it leaves
    is_a_rollback: bool = True

    def footprint(self, home: str) -> Footprint:
        return Footprint()

    def apply(self, target: Target) -> Iterator[Edit]:
        try:
            yield from _Restoring(self, target).run()
        except HostStateError as error:
            raise StepUnknownError(str(error)) from error


class _Restoring:
    def __init__(self, order: Restore, target: Target) -> None:
        self._order, self._target, self._now = order, target, order.backup.current_state()
        self._backup, self._saved = order.backup, order.backup.saved.entries
        self._journal, self._asides = order.backup.journal, SetAsideFiles(order.backup)
        self._stuck: dict[str, str] = {}
        self._failures: list[str] = []

    def run(self) -> Iterator[Edit]:
        order, target, now = self._order, self._target, self._now
        wanted = {path for path in now.differing if path in order.paths}
        # What stands in the way of a path goes back with it, even if its own turn is later.
        wanted |= order.allowed.paths.intersection(cut_off(wanted, now).values())
        self._stuck = dict.fromkeys(cut_off(wanted, now), "lies beyond what is no longer a folder")
        live = {path for path in wanted if now.databases.get(path, IDLE) != IDLE}
        for path in sorted(live):
            if not (order.limits.may_overwrite(path) and _is(self._saved.get(path), "file")):
                self._stuck[path] = "a SQLite database in use; stop what uses it, and try again"
        crontab = self._journal.crontab
        by_text = wanted & {crontab} if crontab == CRONTAB or order.allowed.merges_crontab else set()
        due, whole = self._less_crowded_folders(wanted - self._stuck.keys() - by_text)
        if due and not target.dry_run:
            due = self._put_back(due, whole, live.intersection(due))
        written = self._journal.intended
        yield from (self._edit(path, written, is_whole=path in whole) for path in due)
        if by_text:
            with self._noting_failure(crontab):
                yield from self._put_crontab_back(crontab)
        if self._stuck and not target.dry_run:
            reasons = grouped(self._stuck, self._stuck.__getitem__)
            told = (f"{joined([*map(target.key, own)], 5)}: {why}" for why, own in reasons.items())
            raise StepFailedError("; ".join(told))

    def _less_crowded_folders(self, wanted: set[str]) -> tuple[list[str], set[str]]:
        """A folder that the run made stays while it holds anything else, unless it is to go with that."""
        going = [p for p in wanted if _is(self._now.held.get(p), "directory") and not self._saved.get(p)]
        whole, in_the_way = set(), {}
        for path, inside in sorted(self._contents(going).items(), reverse=True):
            staying = [each for each in inside if each not in wanted]
            if staying and self._order.limits.may_overwrite(path) and not self._target.mounts_within(path):
                whole.add(path)
            elif staying:
                wanted = wanted - {path}
                in_the_way[path] = [each for each in staying if each not in in_the_way]
        for path, staying in in_the_way.items():
            # What is due later, or has been refused, speaks for itself.
            if others := [each for each in staying if each not in self._order.allowed.paths]:
                key, names = self._target.key(path), joined([*map(self._target.key, sorted(others))], 4)
                hint = (
                    f"; `--overwrite {shell.quote(key)}` sets that aside" if self._order.is_a_rollback else ""
                )
                self._order.notes.append(f"{key} stays, as it holds {names}{hint}")
        return sorted(wanted), whole

    def _contents(self, folders: Sequence[str]) -> dict[str, list[str]]:
        contents: dict[str, list[str]] = {}
        for _, own in self._by_actor(folders):
            calls = (
                f"fd_frame 'in {at}' exec find {batch} -mindepth 1 -maxdepth 1 -print0\n"
                for at, batch in enumerate(shell.batches(own))
            )
            frames = self._target.query("".join(calls))
            inside = (path for each in frames.starting("in ").values() for path in each.text.split("\0"))
            contents |= grouped(filter(None, inside), posixpath.dirname)
        return contents

    def _put_back(self, due: list[str], whole: set[str], live: set[str]) -> list[str]:
        """Returns those that are back."""
        now, saved = self._now.held, self._saved
        files = [path for path in due if path not in live and whole.isdisjoint(paths.ancestors(path))]
        no_folders = {path for path in files if path in now and not _is(now[path], "directory")}
        cleared = [
            path
            for path in files
            if path in whole or (path in no_folders and not _is(saved.get(path), "file", "symlink"))
        ]
        for user, own in self._by_actor(cleared):
            self._clear(user, own)
        folders = [path for path in files if _is(saved.get(path), "directory")]
        staying = {*folders, *whole}
        emptied = [p for p in reversed(files) if _is(now.get(p), "directory") and p not in staying]
        removing = [(path, shell.call("rmdir", path)) for path in emptied]
        self._each(removing + [(path, shell.call("fd_remake_folder", path)) for path in folders])
        placed = [path for path in files if _is(saved.get(path), "file", "symlink")]
        if self._failures:
            blocked = {path for path in self._still_differing(folders) if path in cleared}
            placed = [path for path in placed if blocked.isdisjoint(paths.ancestors(path))]
        as_they_are = [
            path for path in placed if _is(saved[path], "file") and path not in self._order.allowed.copies
        ]
        for user, own in self._by_actor(set(placed).difference(as_they_are)):
            self._place(user, sorted(own))
        self._own_files(as_they_are)
        self._own_folders(folders)
        for path in sorted(live):
            with self._noting_failure(path):
                self._put_database_back(path)
        return self._verified(due, live)

    def _clear(self, user: str, gone: list[str]) -> None:
        swap = FileSwap(self._target, gone, _DOING)
        parts = [
            swap.taking(some) for own in grouped(gone, paths.parent).values() for some in shell.chunks(own)
        ]
        if self._lacks_room(self._finish(swap, user, parts)):
            files = {path: entry for path, entry in self._listed(gone).items() if entry.type == "file"}
            with self._noting_failure(), self._as_step_failure():
                self._asides.copy(user, files)
                self._each([(path, shell.call("rm", "-f", path)) for path in files])

    def _place(self, user: str, placed: list[str]) -> None:
        """A folder at a time, and what fails then one by one, so that no file holds up another."""
        swap, files = FileSwap(self._target, placed, _DOING), self._incoming(user, placed)
        by_folder = grouped(files, lambda each: posixpath.dirname(each.path)).values()
        if not self._finish(swap, user, [self._staging(user, swap, own) for own in by_folder]):
            return
        self._failures.pop()
        differing = self._still_differing(placed)
        files = [each for each in files if each.path in differing]
        swap, parts = FileSwap(self._target, (each.path for each in files), _DOING), []
        for each in files:
            copy = self._backup.copies(user).spelt(self._backup.copy_of(each.path))
            parts.append(self._staging(user, swap, [each], borrow=True))
            parts.append(shell.call("fd_drop_borrowed", copy, each.path))
        failure = self._finish(swap, user, parts) if files else None
        if self._lacks_room(failure):
            self._overwrite(user, [each for each in files if each.mode], has_room=False)
        elif failure:
            self._salvage(user, [each for each in files if each.mode])

    def _staging(self, user: str, swap: FileSwap, files: Sequence[Incoming], *, borrow: bool = False) -> str:
        """Shell code that puts these back, all of one folder. Each copy is held against its hash first."""
        store, lines, sums = self._backup.copies(user), [], {each.path: each.sha256 for each in files}
        for batch in shell.chunks(each.path for each in files if each.mode):
            copies = [store.spelt(self._backup.copy_of(path)) for path in batch]
            staged = [*map(swap.new, batch)]
            copying = f"cp -p {shell.words([*copies, posixpath.dirname(staged[0])])}"
            if borrow:
                copying += f" || fd_borrow {shell.words([*copies, store.in_store(sums[batch[0]]), *staged])}"
            checking = ["fd_check_copies", "\n".join(sums[path] for path in batch), *staged]
            lines += [copying, f"chmod 600 {shell.words(staged)}", shell.words(checking)]
        saved = {each.path: self._saved[each.path] for each in files if not each.mode}
        links = "".join(swap.linking(path, (was and was.target) or "") for path, was in saved.items())
        return shell.steps(*lines) + links + swap.dressing(files) + swap.putting(files)

    def _salvage(self, user: str, files: Sequence[Incoming]) -> None:
        """One may change or delete a file, and not give a new one its owner. The content still comes back."""
        whole = [each for each in files if each.old and each.old.sha256 == each.sha256]
        self._each([(each.path, shell.call("fd_own", each.path, each.owner, each.mode)) for each in whole])
        owners = {path: f"{now.uid}:{now.gid}" for path, now in self._listed([f.path for f in files]).items()}
        why = "its content is as saved, but this login may not give it its owner and group"
        self._stuck |= {each.path: why for each in whole if owners.get(each.path) != each.owner}
        kept = [each for each in self._lacking_content(files) if owners.get(each.path) == each.owner]
        self._overwrite(user, kept, has_room=True)
        if not (lost := self._lacking_content(files)):
            return
        own = [replace(each, owner="", mode=f"0{each.mode[-3]}00", old=None, in_place=False) for each in lost]
        swap = FileSwap(self._target, (each.path for each in own), _DOING)
        self._finish(swap, user, [self._staging(user, swap, [each]) for each in own])
        lost = self._lacking_content(own)
        why = "back, but private to this login, which may not give it its owner and group"
        self._stuck |= {each.path: why for each in own if each not in lost}

    def _lacking_content(self, files: Sequence[Incoming]) -> list[Incoming]:
        sums = {path: now.sha256 for path, now in self._listed([each.path for each in files]).items()}
        return [each for each in files if sums.get(each.path) != each.sha256]

    def _overwrite(self, user: str, files: Sequence[Incoming], *, has_room: bool) -> None:
        """In place. With no room beside a file, one that is no larger can still take its blocks."""
        store, differing = self._backup.copies(user), self._still_differing([each.path for each in files])
        now = {path: entry for path, entry in self._listed(differing).items() if entry.type == "file"}
        calls = []
        for each in (each for each in files if each.path in now):
            copy = store.spelt(self._backup.copy_of(each.path))
            room = "" if has_room else str(-(-now[each.path].size // _BLOCK) * _BLOCK)
            arguments = each.path, each.owner, each.mode, copy, each.sha256, room, "shared" * each.in_place
            calls.append((each.path, shell.call("fd_write_over", *arguments)))
        with self._noting_failure(), self._as_step_failure():
            self._asides.copy(user, now)
            self._each(calls)

    def _incoming(self, user: str, placed: Sequence[str]) -> list[Incoming]:
        found, inodes = self._now.found, self._backup.saved.inodes
        mounted = other_names.parse_mounted(self._target.query(other_names.MOUNTS_CALL), placed)
        files = []
        for path in placed:
            was, file = self._saved[path], Incoming(path)
            assert was
            if was.type != "symlink":
                sha256 = self._order.allowed.copies.get(path, "")
                attributes = self._backup.attributes_of(path)
                spelt = self._backup.copies(user).spelt(attributes) if attributes else ""
                file = Incoming(path, was.mode, f"{was.uid}:{was.gid}", sha256, attributes=spelt)
            # A hard link that the run made may lead into a cache, which must not be written to.
            is_shared = path in mounted or (path in inodes and found.inodes.get(path) == inodes[path])
            in_place = is_shared and bool(file.mode) and _is(self._now.held.get(path), "file")
            files.append(replace(file, old=found.entries.get(path), in_place=in_place))
            if path in self._backup.saved.bare and path not in found.entries:
                self._order.notes.append(f"{self._target.key(path)} is back without its ACL or capabilities")
        return files

    def _own_files(self, files: Sequence[str]) -> None:
        """They have no copy, and need none, as only their mode or owner has changed."""
        saved = (
            (path, was)
            for path in files
            if (was := self._saved[path]) and _is(self._now.held.get(path), "file")
        )
        self._each(
            [(path, shell.call("fd_own", path, f"{was.uid}:{was.gid}", was.mode)) for path, was in saved]
        )

    def _own_folders(self, folders: Sequence[str]) -> None:
        """Last, as a folder may be read-only."""
        lines = []
        for user, own in by_actor(folders, self._backup.saved.sudo).items():
            if made := [path for path in own if not _is(self._now.held.get(path), "directory")]:
                lines.append((made[0], self._backup.restoring_attributes(made, user)))
        for path in reversed(folders):
            if was := self._saved[path]:
                lines.append((path, shell.call("fd_own_folder", path, f"{was.uid}:{was.gid}", was.mode)))
        self._each(lines)

    def _put_database_back(self, path: str) -> None:
        user, folder = self._backup.actor(path), self._asides.next_folder()
        store = self._backup.copies(user)
        aside, copy = store.spelt(folder + path), store.spelt(self._backup.copy_of(path))
        with self._as_step_failure():
            dumping = DATABASES + shell.steps(f"fd_dump {shell.words([path, aside])}")
            store.write(dumping + store.syncing([folder + path]), [posixpath.dirname(folder + path)])
        self._asides.name([SetAside(self._target.key(path), folder + path)])
        self._target.act_as(user)
        script = DATABASES + shell.call("fd_copy_database", copy, path)
        self._target.change(script, _DOING, wait=SECONDS_FOR_A_LARGE_COPY, first=store.letting_in())

    def _put_crontab_back(self, path: str) -> Iterator[Edit]:
        target, crontabs = self._target, Crontabs(self._backup)
        stand_in, users = None if path == CRONTAB else path, target.watch.crontab_users
        self._target.act_as(self._backup.actor(path))
        with cron.turn_at_crontab(users):
            for _ in range(cron.ATTEMPTS):
                old = cron.read_crontab(target, stand_in)
                new = crontabs.undone(old, users) if self._order.allowed.merges_crontab else None
                new = crontabs.saved if new is None else new
                if new is None:
                    raise StepFailedError("its copy in the backup is damaged")
                goes = not (new or self._saved.get(path))
                if new == old and goes == (path not in self._now.held):
                    return
                summary = _SET_ASIDE if target.dry_run and crontabs.drops_foreign_lines(old, new) else ""
                if cron.write_crontab(target, stand_in, old, None if goes else new):
                    change: ChangeType = "changed" if path in self._now.held else "added"
                    key = target.key(path)
                    yield Edit("file" if stand_in else "cron", "removed" if goes else change, key, summary)
                    return
        raise StepFailedError(cron.KEEPS_CHANGING)

    def _verified(self, due: list[str], live: set[str]) -> list[str]:
        """A saved path need not be watched, so the third snapshot may not look at it."""
        limits, by_sqlite = self._order.limits, live | self._backup.saved.databases.keys()
        differing = self._still_differing([path for path in due if path not in live])
        for path in by_sqlite.intersection(due) - self._stuck.keys():
            if path in live or self._is_its_dump(path):
                self._journal.log.put(f"restored {path}", "by SQLite")
                differing.discard(path)
        if not self._failures:  # what churns may have been written to already
            churning = (limits.ignored, limits.owned)
            differing = {p for p in differing if not any(limits.matches(each, p, False) for each in churning)}
        why = self._failures[0] if self._failures else "not as it was saved, as something keeps writing there"
        self._stuck |= dict.fromkeys(sorted(differing - self._stuck.keys()), why)
        return [path for path in due if path not in self._stuck]

    def _is_its_dump(self, path: str) -> bool:
        entry = self._listed([path]).get(path)
        return entry is not None and entry.sha256 == self._order.allowed.copies.get(path)

    def _still_differing(self, wanted: Sequence[str]) -> set[str]:
        held = Found(self._listed(wanted)).held(self._target.redactor)
        return {path for path in wanted if held.get(path) != self._saved.get(path)}

    def _listed(self, wanted: Collection[str]) -> dict[str, Entry]:
        entries = find(self._journal.folder, wanted, [], self._backup.saved.sudo).entries
        return {path: entries[path] for path in wanted if path in entries}

    def _by_actor(self, wanted: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
        for user, own in by_actor(wanted, self._backup.saved.sudo).items():
            self._target.act_as(user)
            yield user, own

    def _finish(self, swap: FileSwap, user: str, parts: Iterable[str]) -> str | None:
        """Tries every part, and returns why one failed."""
        body = RESTORING + swap.opening() + _trying_all(parts)
        before = len(self._failures)
        with self._noting_failure():
            swap.finish(body, wait=SECONDS_FOR_A_LARGE_COPY, first=self._backup.copies(user).letting_in())
        return next(iter(self._failures[before:]), None)

    def _each(self, commands: Sequence[tuple[str, str]]) -> None:
        """Each is for a path, and is run in order by whoever restores that."""
        for user, own in groupby(commands, lambda each: self._backup.actor(each[0])):
            script = FUNCTIONS + RESTORING + _trying_all(command for _, command in own)
            self._target.act_as(user)
            with self._noting_failure():
                first = self._backup.copies(user).letting_in()
                self._target.change(script, _DOING, wait=SECONDS_FOR_A_LARGE_COPY, first=first)

    def _lacks_room(self, failure: str | None) -> bool:
        return any(words in (failure or "") for words in _NO_ROOM)

    @contextlib.contextmanager
    def _noting_failure(self, path: str | None = None) -> Iterator[None]:
        try:
            yield
        except StepFailedError as error:
            self._failures.append(str(error))
            self._stuck |= {path: str(error)} if path else {}

    @contextlib.contextmanager
    def _as_step_failure(self) -> Iterator[None]:
        try:
            yield
        except HostStateError as error:
            if self._journal.folder.is_out_of_reach(error):
                raise
            raise StepFailedError(f"could not set aside what is there: {error}") from error

    def _edit(self, path: str, written: Collection[tuple[str, str | None]], *, is_whole: bool) -> Edit:
        was, current = self._saved.get(path), self._now.held.get(path)
        change: ChangeType = "removed" if was is None else "added" if current is None else "changed"
        content = current and (current.digest or current.target)
        saved = was and (was.digest or was.target)
        is_foreign = content and content != saved and (path, content) not in written
        summary = _SET_ASIDE if self._target.dry_run and (is_whole or is_foreign) else ""
        return Edit("file", change, self._target.key(path), summary)


def _trying_all(parts: Iterable[str]) -> str:
    """Each part is some lines of a function. The whole fails if one of them does."""
    tries = "".join(f"fd_part() {{ {part}}}; fd_part || fd_failed=1\n" for part in parts)
    return f"fd_failed=0\n{tries}return $fd_failed\n"


def _has_same_content(was: PathState | None, now: PathState | None) -> bool:
    return bool(was and now and was.digest == now.digest)


def _is(held: PathState | None, *kinds: str) -> bool:
    return held is not None and held.type in kinds
