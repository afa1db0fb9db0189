"""Dependency locks, package by package: those that are named, and those among the watched files."""

import posixpath
from collections import defaultdict

from fleetdeploy.collectors.base import READ_FUNCTION, Look, is_absent, read_call, read_problem
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.frames import Frames
from fleetdeploy.formats.locks import is_lock_name, read_lock
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.package import Package
from fleetdeploy.model.snapshot import FILES, Fields, Section

KIND = "dependency"


def _lock_paths(look: Look) -> list[str]:
    files = look.state.files
    found = [
        paths.path_of(key, look.home)
        for key, (fields,) in (files.records.items() if files else ())
        if "digest" in fields and is_lock_name(posixpath.basename(key))
    ]
    return sorted({*look.watch.locks, *found})


def script(look: Look) -> str:
    calls = [read_call(f"lock {path}", path) for path in _lock_paths(look)]
    return READ_FUNCTION + "".join(calls) if calls else ""


def parse(look: Look, frames: Frames) -> None:
    for path in _lock_paths(look):
        key, frame = paths.key_of(path, look.home), frames[f"lock {path}"]
        if problem := read_problem(frame):
            look.unknown(KIND, problem, key)
            continue
        try:
            packages = [] if is_absent(frame) else read_lock(path, frame.output)
        except FormatError as error:
            look.unknown(
                KIND,
                f"{key}: {error}" + ("" if path in look.watch.locks else "; if it is no lock, `ignore` it"),
                key,
            )
            continue
        found_in = None if path in look.watch.locks else ("file", FILES)
        records = _records(packages, look.redactor)
        look.state.add(Section(KIND, key, records, is_absent(frame), origin=key, found_in=found_in))


def _records(packages: list[Package], redactor: Redactor) -> dict[str, list[Fields]]:
    by_name = defaultdict(list)
    for package in packages:
        by_name[redactor.mask(package.name)].append(package)
    return {name: [_fields(copies, redactor)] for name, copies in by_name.items()}


def _fields(copies: list[Package], redactor: Redactor) -> Fields:
    values: dict[str, set[str | None]] = {
        "versions": {copy.version for copy in copies},
        "requirements": {copy.requirement for copy in copies},
        "sources": {copy.source for copy in copies},
        "commits": {copy.commit for copy in copies},
        "extras": {extra for copy in copies for extra in copy.extras},
        "markers": {copy.marker for copy in copies},
    }
    written = {name: sorted(filter(None, texts)) for name, texts in values.items()}
    shown = {name: [redactor.mask(text) for text in texts] for name, texts in written.items()}
    fields: dict[str, object] = {name: texts for name, texts in shown.items() if texts or name == "versions"}
    if shown != written:
        fields["_digest"] = redactor.digest(repr(written))
    if hashes := {f"{copy.version} {text[-20:]}" for copy in copies for text in copy.hashes}:
        fields["_hashes"] = sorted(hashes)
    return fields
