"""The state folder. docs/reference/store.md describes its format."""

import contextlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from fleetdeploy.errors import InputError, Problem, did_you_mean
from fleetdeploy.masking import Redactor, Remembered
from fleetdeploy.model.snapshot import Snapshot
from fleetdeploy.regex import regex
from fleetdeploy.store.disk import (
    SharedLock,
    StoreError,
    explained,
    held_file,
    is_held,
    locked,
    write_atomically,
)
from fleetdeploy.store.documents import FORMAT, Journal, damaged, read_document, timestamp, too_new
from fleetdeploy.store.objects import Objects, StoredAgents, is_entry
from fleetdeploy.text import to_bytes

KEY_VARIABLE = "FLEETDEPLOY_DIGEST_KEY"
LATEST = "latest"

_MANIFEST_NAME = regex(r"(?P<number>\d+)_(?P<id>[\w-]+)\.json")
_OUR_ENTRIES = (".gitignore", "lost+found", ".git", "agents")  # a local agent may keep its records here


def new_id() -> str:
    return f"{re.sub('[-:]', '', timestamp())}-{secrets.token_hex(2)}"


def agent_key(fleet_key: bytes, agent: str) -> bytes:
    return hmac.digest(fleet_key, to_bytes(f"agent {agent}"), "sha256")


class Store:
    def __init__(self, folder: Path, warn: Callable[[str], None] = lambda _: None) -> None:
        """`warn` is told of each damaged file that a command does without."""
        self.folder, self.cache, self._warn = folder, folder / "cache", warn
        self.users = SharedLock(folder / "running" / "users")
        self.objects, self.journal = (
            Objects(folder / "objects", self.users),
            Journal(folder / "journal.jsonl"),
        )
        marker = folder / "format"
        with explained("read the state folder", folder):
            version = marker.read_bytes().strip() if marker.exists() else None
        if version is not None and not version.isdigit():
            raise damaged(marker, f"if no later version has used the folder, write {FORMAT} in it")
        if version not in (None, b"%d" % FORMAT):
            raise too_new(folder)
        # A reader too must not have things pruned from under it. The folder may be read-only.
        if version:
            with contextlib.suppress(StoreError):
                self.users.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.users.leave()

    def create(self) -> None:
        """Makes the folder and the digest key, if need be."""
        with explained("create the state folder", self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.folder):
            if not (self.folder / "format").exists():
                if any(
                    path.name not in _OUR_ENTRIES and not path.name.startswith(".writing-")
                    for path in self.folder.iterdir()
                ):
                    what = "this folder holds other files, and the state folder ignores all of itself in git"
                    raise StoreError(
                        Problem(what, str(self.folder), "name an empty or a new one with --state-dir")
                    )
                self.folder.chmod(0o700)
                if not (self.folder / ".gitignore").exists():
                    write_atomically(self.folder / ".gitignore", b"*\n")
                write_atomically(self.folder / "format", b"%d\n" % FORMAT)
            if self.key() is None:
                write_atomically(self.folder / "digest.key", secrets.token_hex(32).encode() + b"\n")
        self.users.join()

    def key(self) -> bytes | None:
        """The fleet's digest key, if it has one yet."""
        path = self.folder / "digest.key"
        with explained("read", path):
            given = to_bytes(os.environ.get(KEY_VARIABLE, "").strip())
            return given or (path.read_bytes().strip() if path.exists() else None) or None

    def remembered(self) -> Remembered:
        path = self.folder / "masked.json"
        try:
            with explained("read", path):
                stored = json.loads(path.read_bytes()) if path.exists() else {}
            digests = {int(length): frozenset(each) for length, each in stored.items()}
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(
                path, "delete it; secrets that the inventory no longer has may then be shown"
            ) from error
        return Remembered(self.key() or b"", digests)

    def remember(self, values: Collection[str]) -> None:
        """Keeps keyed digests of the secrets that a run is about to send."""
        with locked(self.folder):
            before = self.remembered()
            if (after := before.adding(values)) != before:
                stored = {length: sorted(digests) for length, digests in after.digests.items()}
                write_atomically(self.folder / "masked.json", json.dumps(stored).encode())

    def put_snapshot(self, snapshot_id: str, name: str | None, entries: Mapping[str, dict[str, Any]]) -> None:
        """Written last, so that a snapshot is whole or not there. A run adds to its own, batch by batch."""
        manifest = {
            "format": FORMAT,
            "id": snapshot_id,
            "name": name,
            "taken": timestamp(),
            "agents": entries,
        }
        with locked(self.folder):
            known = self.manifests()
            number = 1 + max(map(self.number_of, known.values()), default=0)
            path = known.get(snapshot_id, self.folder / "snapshots" / f"{number:06}_{snapshot_id}.json")
            write_atomically(path, json.dumps(manifest, separators=(",", ":")).encode())

    def running(self, session: str) -> contextlib.AbstractContextManager[None]:
        """While this is held, `is_running` is true. A kill ends it too."""
        return held_file(self.folder / "running" / session)

    def is_running(self, session: str) -> bool:
        return is_held(self.folder / "running" / session)

    def entries_of(self, snapshot_id: str) -> dict[str, Any]:
        """What `put_snapshot` was given, or nothing if that snapshot is missing or damaged."""
        path = self.manifests().get(snapshot_id)
        manifest = self.manifest_if_whole(path) if path else None
        return dict(manifest["agents"]) if manifest else {}

    @staticmethod
    def number_of(manifest: Path) -> int:
        return int(manifest.name.partition("_")[0])

    def newest_number(self) -> int:
        return max(map(self.number_of, self.manifests().values()), default=0)

    def snapshot_ids(self) -> list[str]:
        """Oldest first, by the order of writing: a clock may jump."""
        return list(self.manifests())

    def find(self, reference: str) -> str:
        """The id of the snapshot with this id, else of the newest with this name."""
        manifests = self.manifests()
        if reference in manifests:
            return reference
        if reference == LATEST and manifests:
            return next(reversed(manifests))
        names = []
        for snapshot_id, path in reversed(manifests.items()):
            names.append((self.manifest_if_whole(path) or {}).get("name") or snapshot_id)
            if names[-1] == reference:
                return snapshot_id
        hint = did_you_mean(reference, names, listed=0) or f"the newest are {', '.join(names[:5])}"
        hint = hint if names else "take one with `fleetdeploy snapshot`"
        raise InputError(Problem(f"there is no snapshot `{reference}`", str(self.folder), hint))

    def agents_in(self, snapshot_id: str) -> list[str]:
        return list(self.manifest(self.manifests()[snapshot_id])["agents"])

    def load(self, snapshot_id: str, only: Collection[str]) -> Snapshot:
        path = self.manifests()[snapshot_id]
        manifest = self.manifest(path)
        wanted = set(only)
        agents = StoredAgents(
            self.objects, {name: entry for name, entry in manifest["agents"].items() if name in wanted}
        )
        return Snapshot(snapshot_id, manifest["name"], manifest["taken"], agents)

    def manifests(self) -> dict[str, Path]:
        folder = self.folder / "snapshots"
        with explained("read the state folder", folder):
            names = os.listdir(folder) if folder.exists() else []
        matches = sorted(
            filter(None, map(_MANIFEST_NAME.fullmatch, names)), key=lambda match: int(match["number"])
        )
        return {match["id"]: folder / match[0] for match in matches}

    def manifest(self, path: Path) -> dict[str, Any]:
        match manifest := read_document(path):
            case {"name": str() | None, "taken": str(), "agents": dict(agents)} if all(
                map(is_entry, agents.values())
            ):
                return dict(manifest or {})
        raise damaged(path)

    def manifest_if_whole(self, path: Path) -> dict[str, Any] | None:
        try:
            return self.manifest(path)
        except StoreError as error:
            self._warn(f"a snapshot was passed over: {error}")
            return None


@contextlib.contextmanager
def recalling_quoted(state_folder: Path, redactor: Redactor, *, writes: bool) -> Iterator[None]:
    """Around a snapshot. A full disk must not cost the user its result."""
    path, digests = state_folder / "masked" / f"{redactor.key_id}.json", {}
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
        stored = json.loads(path.read_bytes())
        digests = {int(length): frozenset(map(str, each)) for length, each in stored.items()}
    before = Remembered(redactor.key, digests)
    redactor.recall_quoted(before)
    yield
    if writes and (after := before.adding(redactor.quoted)) != before:
        stored = {length: sorted(each) for length, each in after.digests.items()}
        with contextlib.suppress(StoreError):
            write_atomically(path, json.dumps(stored).encode())
