"""Keeps each version of an agent's watched files and jobs there, and finds one again.

`kept/PLACE/NAME` is a hard link into the store of copies, named by the keyed digest that snapshots have. No
lock is taken, as a killed `drift` must not leave one: every write is a link or a rename, and a copy is held
against its digest before it is used.
"""

import contextlib
import io
import json
import posixpath
import re
import secrets
import sys
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from datetime import UTC, date, datetime

from fleetdeploy import shell
from fleetdeploy.errors import HostStateError
from fleetdeploy.formats.quantities import binary_size
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.hoststate import room
from fleetdeploy.hoststate.copies import FILES_PER_SCRIPT, ROOT, SECONDS_FOR_A_LARGE_COPY, Copies
from fleetdeploy.hoststate.folder import FORMAT, LOCKING, SPACE, AgentFolder
from fleetdeploy.hoststate.room import Allotment, KeptFile, NoRoom
from fleetdeploy.kinds.cron.job_copies import copy_names
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import Version, versions_in
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.model.watch import Keep
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames
from fleetdeploy.snapshot.fleet import Agent
from fleetdeploy.steps.swap import grouped

_FUNCTIONS = SPACE + shell.source("hoststate/kept.sh")
_FOLDER = regex(r"(kept/(?:now|baseline|[0-9-]{10})|copies(?:/as-[\w.%@-]+)?):")
_STAGING = regex(r"(?m)^(kept/new\.([0-9-]{10})\.[0-9a-f]+):$")
_FILE = regex(r" *(\d+) -\S+ +\d+ +(\d+) +\d+ +(\d+) .* ([0-9a-f]{32})")
_SUM = regex(r"(?m)^\\?([0-9a-f]{64})\b")
_FEWEST_FOR_AN_ARCHIVE = 20


@frozen
class SoundCopy:
    path: str  # in the records
    sha256: str
    user: str  # who can read it


@mutable
class _Survey:
    files: list[KeptFile] = field(default_factory=list)
    edited: set[str] = field(default_factory=set)  # the paths of those that were written to
    abandoned: list[str] = field(default_factory=list)  # the staging folders of earlier days
    spare: int = sys.maxsize


def _today() -> date:
    return datetime.now(UTC).date()


def why_left_out(why: NoRoom, limits: Keep) -> str:
    return {
        NoRoom.TOO_LARGE: f"over `keep.max_file`, {binary_size(limits.max_file)}",
        NoRoom.OVER_THE_TOTAL: f"beyond `keep.max_total`, {binary_size(limits.max_total)}",
        NoRoom.TOO_MANY: f"beyond the {room.MOST_FILES:,} files that are kept",
        NoRoom.DISK: "too little of the disk is free",
    }[why]


class KeptCopies:
    """Its methods raise HostStateError. To write, the folder's ledger must have been read."""

    def __init__(self, agent: Agent, folder: AgentFolder) -> None:
        self._agent, self._folder, self._user = agent, folder, agent.connection.sudo
        self.limits = agent.watch.keep or Keep()

    def keep(
        self,
        state: AgentState,
        baseline: AgentState | None,
        *,
        spares_baseline: bool = False,
        proves_all: bool = False,
        dry_run: bool = False,
    ) -> dict[Version, str]:
        """Copies what `state` has and the agent lacks. Returns the files that have no copy, each with why.

        With `spares_baseline`, what is kept for a baseline stays, as the caller doesn't know which it is.
        """
        owned, home = state.owned_paths(self._agent.declared.agent_owned), self._agent.home
        versions = sorted(
            versions_in(state), key=lambda each: (not owned.matches(paths.path_of(each.key, home)), each.size)
        )
        jobs = {name: _job_line(text) for name, text in state.job_texts.items()}
        current = {name: len(line) for name, line in jobs.items()} | {v.digest: v.size for v in versions}
        survey = self._survey()
        useless = self._useless(survey, versions) | self._damaged(survey, versions, proves_all=proves_all)
        wanted = None if spares_baseline else self._names_in(baseline)
        usable = [each for each in survey.files if each not in useless]
        plan = room.allot(usable, current, wanted, self.limits, survey.spare, _today())
        lacking = {
            v: why_left_out(plan.left_out[v.digest], self.limits)
            for v in versions
            if v.digest in plan.left_out
        }
        if dry_run:
            return lacking
        plan.dropped += useless
        self._tidy(plan, survey.abandoned)
        for place, names in grouped(jobs.keys() & plan.new.keys(), plan.new.__getitem__).items():
            self.write_jobs(f"kept/{place}", {name: state.job_texts[name] for name in names})
        due = [each for each in versions if each.digest in plan.new]
        for user in self._readers(due):
            due = self._copy(state, due, plan.new, user)
        return lacking | dict.fromkeys(due, "it changed, or could not be read, while it was copied")

    def locate(self, wanted: Iterable[Version]) -> tuple[dict[Version, SoundCopy], set[Version]]:
        """Those that have a sound copy, kept or in any backup, and those whose kept copy is damaged."""
        due, found, damaged = list(wanted), dict[Version, SoundCopy](), set[Version]()
        kept = grouped(self._survey().files, lambda each: each.name) if due else {}
        for user in self._readers(due):
            sums = self._sums(user, [file for each in due for file in kept.get(each.digest, ())])
            read = {posixpath.basename(path) for path in sums}
            damaged |= {each for each in due if each.digest in read}
            sound = self._by_digest(sums, user)
            if sizes := {each.size for each in due if each.digest not in sound}:
                alike = [each for each in self._in_store(user) if each.size in sizes]
                sound |= self._by_digest(self._sums(user, alike), user)
            found |= {each: sound[each.digest] for each in due if each.digest in sound}
            due[:] = [each for each in due if each not in found]
        return found, damaged - found.keys()

    def link(self, user: str, links: Sequence[tuple[str, str]], then: str = "") -> None:
        """Gives each file a second name, both in the records, on the disk. `then` runs once they all have."""
        store = self._store(user)
        first = store.letting_in(f"{self._folder.path}/{posixpath.dirname(new)}" for _, new in links)
        then += (
            shell.steps("fd_sync -f .")
            if len(links) > _FEWEST_FOR_AN_ARCHIVE or user not in ("", ROOT)
            else ""
        )
        if len(links) > _FEWEST_FOR_AN_ARCHIVE:
            body = shell.framed("linked", shell.steps("fd_link_archive") + then)
            if not self._ask(user, body, _archive_of(links), first)["linked"].status:
                return
        elif user in ("", ROOT):
            then += store.syncing(f"{self._folder.path}/{new}" for _, new in links)
        words = (name for pair in links for name in pair)
        calls = shell.steps(*(f"fd_link_each {batch}" for batch in shell.batches(words, of=2)))
        self._do(user, f"umask 077\n{calls}{then}", first=first)

    def write_jobs(self, folder: str, texts: Mapping[str, str]) -> None:
        """`folder` is in the records, and `texts` are by their copies' names."""
        if texts:
            payload = "".join(f"{name} {_job_line(text)}" for name, text in texts.items()).encode()
            store, whole = self._store(self._user), f"{self._folder.path}/{folder}"
            body = shell.steps(f"fd_write_jobs {shell.quote(folder)}")
            body += store.syncing(f"{whole}/{name}" for name in texts)
            self._do(self._user, body, payload, self._making_records() + store.letting_in([whole]))

    def read_jobs(self, names: Collection[str]) -> dict[str, list[str]]:
        """All that pose as a copy of each, kept or of a run. The caller holds them against the job."""
        texts: dict[str, list[str]] = defaultdict(list)
        for line in self._look(self._user, shell.calls("fd_print_jobs", names)).split("\n") if names else ():
            name, _, written = line.partition(" ")
            try:
                texts[name].append(str(json.loads(written)))
            except (ValueError, RecursionError):
                texts[name].append("")
        return texts

    def _names_in(self, baseline: AgentState | None) -> set[str]:
        if baseline is None:
            return set()
        return {each.digest for each in versions_in(baseline)} | copy_names(baseline, self._agent.redactor)

    def _readers(self, versions: Sequence[Version]) -> Iterator[str]:
        """The usual user, and then those of the steps that name the files which are still in the list."""
        yield from [self._user] if versions else []
        yield from sorted({self._step_user(each) for each in versions} - {self._user})

    def _step_user(self, version: Version) -> str:
        user = self._agent.watch.named.sudo_for(paths.path_of(version.key, self._agent.home))
        return self._agent.connection.acting_as(user).sudo

    def _useless(self, survey: _Survey, versions: Sequence[Version]) -> set[KeptFile]:
        """The copies that are plainly damaged, or that took a sudo which the agent no longer has."""
        by_name, login = {each.digest: each for each in versions}, self._agent.connection.login_ids[:1]

        def is_useless(file: KeptFile, version: Version | None) -> bool:
            is_foreign = version and login and file.uid != login[0] != 0 and not self._step_user(version)
            return bool(is_foreign or (version and (file.size != version.size or file.path in survey.edited)))

        return {each for each in survey.files if is_useless(each, by_name.get(each.name))}

    def _damaged(self, survey: _Survey, versions: Sequence[Version], *, proves_all: bool) -> set[KeptFile]:
        """While the original is there to replace them: all, or those of a version that has come back."""
        names = {each.digest for each in versions}
        due = [
            each for each in survey.files if each.name in names and (proves_all or each.place != room.CURRENT)
        ]
        sums = self._sums(self._user, due)
        return {each for each in due if each.path in sums and self._digest(sums[each.path]) != each.name}

    def _survey(self) -> _Survey:
        script = (
            shell.settings(fd_records=self._folder.path)
            + _FUNCTIONS
            + shell.call("fd_frame", "survey", "fd_survey")
        )
        frame = self._folder.run_as("", script)["survey"]
        if frame.status:
            raise HostStateError(f"cannot list the kept copies: {frame.failure}")
        survey = _Survey(_listed(frame.text), {*re.findall(r"(?m)^kept/.*[^:\n]$", frame.text)})
        survey.abandoned = [path for path, day in _STAGING.findall(frame.text) if day < _today().isoformat()]
        if disk := re.match(r"disk (\d+) (\d+)\n", frame.text):
            survey.spare = room.spare_bytes(int(disk[1]) * 1024, int(disk[2]) * 1024)
        return survey

    def _tidy(self, plan: Allotment, abandoned: Sequence[str]) -> None:
        """The login owns the folders, so it can move and remove anyone's copy."""
        lines = [f"rm -rf {batch}" for batch in shell.batches([*(e.path for e in plan.dropped), *abandoned])]
        for place, files in plan.moves.items():
            lines.append(f"mkdir -p kept/{place}")
            lines += (f"mv -f {batch} kept/{place}/" for batch in shell.batches(each.path for each in files))
        if lines:
            body = f"umask 077\n{shell.steps(*lines)}fd_forget"
            self._do("", body, first=f"cd {shell.quote(self._folder.path)}")

    def _copy(
        self, state: AgentState, due: list[Version], places: Mapping[str, str], user: str
    ) -> list[Version]:
        """Returns those that still have no copy, in the same list."""
        assert state.files
        assert state.files.scope
        own = (each for each in due if user in (self._user, self._step_user(each)))
        firsts = {each.digest: each for each in own}.values()
        files = sorted((state.files.scope.real_path(v.key, follow=True) for v in firsts), key=posixpath.split)
        done: set[str] = set()
        for start in range(0, len(files), FILES_PER_SCRIPT):
            done |= self._copy_some(files[start : start + FILES_PER_SCRIPT], places, user)
        due[:] = [each for each in due if each.digest not in done]
        return due

    def _copy_some(self, files: Sequence[str], places: Mapping[str, str], user: str) -> set[str]:
        records, store = self._folder.path, self._store(user)
        staging, batches = f"kept/new.{_today()}.{secrets.token_hex(4)}", list(shell.chunks(files))
        folders = {"kept", staging, *(staging + posixpath.dirname(path) for path in files)}
        blocks, store_folder = str(self.limits.max_file // 512 + 1), posixpath.relpath(store.path, records)
        script = shell.settings(fd_staging=staging) + shell.call("fd_frame", "stored", "ls", store_folder)
        for number, batch in enumerate(batches):
            script += shell.call("fd_frame", f"sums {number}", "fd_stage_copies", blocks, *batch)
        first = self._making_records() + store.letting_in(f"{records}/{each}" for each in folders)
        frames = self._ask(user, script, first=first)
        if "stored" not in frames:
            raise HostStateError(frames["start"].failure)
        staged: dict[str, str] = {}  # by sum
        for number, batch in enumerate(batches):
            if len(sums := _SUM.findall(frames[f"sums {number}"].text)) == len(batch):
                staged |= {sha256: staging + path for sha256, path in zip(sums, batch, strict=True)}
        digests = {sha256: digest for sha256 in staged if (digest := self._digest(sha256)) in places}
        self._folder.ledger.names_copies_by(self._agent.redactor.key)
        names = {sha256: f"{store_folder}/{self._folder.ledger.copy_name(sha256)}" for sha256 in digests}
        there = {f"{store_folder}/{name}" for name in frames["stored"].text.split()}.intersection(
            names.values()
        )
        stored = self._hashes(user, sorted(there))
        links = []
        for sha256, digest in digests.items():
            is_stored, kept = stored.get(names[sha256]) == sha256, f"kept/{places[digest]}/{digest}"
            links += (
                [(names[sha256], kept)]
                if is_stored
                else [(staged[sha256], to) for to in (kept, names[sha256])]
            )
        try:
            self._record_the_key()
            self.link(user, links, f"rm -rf {staging}\n")
        except HostStateError:
            with contextlib.suppress(HostStateError):
                self._look("", f"rm -rf {staging}")
            raise
        return set(digests.values())

    def _record_the_key(self) -> None:
        """That of the store's names, if it is new. Under the lock it goes out with the next write."""
        log = self._folder.ledger.log
        if log.pending_bytes and not self._folder.is_ours:
            self._do("", f"umask 077\n{log.appending_pending()}")
            log.appended()

    def _making_records(self) -> str:
        return LOCKING + shell.steps(f"(umask 077; fd_make_records {FORMAT})")

    def _store(self, user: str) -> Copies:
        return Copies(self._folder, self._folder.path, user)

    def _digest(self, sha256: str) -> str:
        return self._agent.redactor.digest(sha256)

    def _in_store(self, user: str) -> list[KeptFile]:
        folder = posixpath.relpath(self._store(user).path, self._folder.path)
        return _listed(self._look("", f"fd_list_copies {shell.quote(folder)} 2>/dev/null; true"))

    def _sums(self, user: str, files: Iterable[KeptFile]) -> dict[str, str]:
        return self._hashes(user, sorted({each.path for each in files}))

    def _hashes(self, user: str, in_records: Sequence[str]) -> dict[str, str]:
        """Of those that can be read."""
        whole = [f"{self._folder.path}/{path}" for path in in_records]
        sums = self._store(user).hashes(whole) if whole else []
        return {path: sha256 for path, sha256 in zip(in_records, sums, strict=True) if sha256}

    def _by_digest(self, sums: Mapping[str, str], user: str) -> dict[str, SoundCopy]:
        return {self._digest(sha256): SoundCopy(path, sha256, user) for path, sha256 in sums.items()}

    def _look(self, user: str, body: str) -> str:
        """What it prints in the records. Nothing if there are none."""
        first = f"cd {shell.quote(self._folder.path)}"
        return self._ask(user, shell.framed("body", body), first=first)["body"].text

    def _do(self, user: str, body: str, payload: bytes = b"", first: str = "") -> None:
        frames = self._ask(user, shell.framed("body", body), payload, first)
        if frames["body"].status:
            raise HostStateError(frames["start" if "start" in frames else "body"].failure)

    def _ask(self, user: str, script: str, payload: bytes = b"", first: str = "") -> Frames:
        return self._folder.query_as(
            user, _FUNCTIONS + script, payload, first=first, wait=SECONDS_FOR_A_LARGE_COPY
        )


def _job_line(text: str) -> str:
    return json.dumps(text) + "\n"


def _listed(printed: str) -> list[KeptFile]:
    files, folder = [], None
    for line in printed.split("\n"):
        if line.endswith(":"):
            folder = _FOLDER.fullmatch(line)
        elif folder and (file := _FILE.fullmatch(line)):
            files.append(KeptFile(folder[1], file[4], int(file[1]), int(file[2]), int(file[3])))
    return files


def _archive_of(links: Sequence[tuple[str, str]]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(
        fileobj=packed, mode="w:gz", format=tarfile.GNU_FORMAT, encoding="utf-8", compresslevel=1
    ) as archive:
        for old, new in links:
            link = tarfile.TarInfo(new)
            link.type, link.linkname, link.mode = tarfile.LNKTYPE, old, 0o600
            archive.addfile(link)
    return packed.getvalue()
