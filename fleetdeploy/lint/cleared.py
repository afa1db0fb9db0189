"""Remembers the files in which the bundled rules found nothing, as semgrep takes a millisecond for each."""

import contextlib
import hashlib
from collections.abc import Sequence

from fleetdeploy import __version__
from fleetdeploy.lint import semgrep
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.rules import literal_hits
from fleetdeploy.resources import bundled
from fleetdeploy.store.disk import StoreError, write_atomically
from fleetdeploy.store.store import Store
from fleetdeploy.text import to_bytes

_FEWEST_TEXTS = 200  # below that, semgrep's start is most of its time
_MOST_MARKS = 100_000
_MARK_BYTES = 16


def remembered_hits(texts: Sequence[Text], store: Store | None) -> list[Hit]:
    """As `literal_hits`. Without a state folder, or with a damaged note in it, all are examined."""
    if not store or len(texts) < _FEWEST_TEXTS:
        return literal_hits(texts)
    path, stored = store.cache / "lint", b""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
    known = dict.fromkeys(stored[at : at + _MARK_BYTES] for at in range(0, len(stored), _MARK_BYTES))
    marks = _marks(texts, store)
    due = [text for text in texts if marks.get(text) not in known]
    hits = literal_hits(due)
    if due and (store.folder / "format").exists():
        # A first run makes the state folder and its key meanwhile.
        marks, found = marks or _marks(texts, store), {hit.text for hit in hits}
        clear = dict.fromkeys(mark for text, mark in marks.items() if text not in found)
        with contextlib.suppress(StoreError):
            write_atomically(path, b"".join([*(clear | known)][:_MOST_MARKS]))
    return hits


def _marks(texts: Sequence[Text], store: Store) -> dict[Text, bytes]:
    """Keyed, as a file may be a guessable secret. Its name says which comments it has."""
    if not (key := store.key()) or not (version := semgrep.version()):
        return {}
    rules = [file.read_bytes() for file in sorted(bundled("lint_rules").glob("*.yaml"))]
    key = hashlib.sha256(b"\0".join([key, __version__.encode(), version, *rules])).digest()

    def mark(text: Text) -> bytes:
        about = to_bytes(f"{text.source.path}\0{text.source.is_command}\0{bool(text.place)}\0{text.head}\0")
        content = text.source.content if text.head is None else text.text.encode()
        return hashlib.blake2b(about + content, key=key, digest_size=_MARK_BYTES).digest()

    return {text: mark(text) for text in texts}
