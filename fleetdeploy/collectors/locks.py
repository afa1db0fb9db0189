"""Dependency locks, package by package: those that are named, and those among the watched files."""

from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.collectors.base import READ_FUNCTION, Look, is_absent, read_call, read_problem
from fleetdeploy.collectors.packages import section_of
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.frames import Frames
from fleetdeploy.formats.locks import lock_paths, read_lock
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import FILES, Section

KIND = "dependency"


def _unfinished(look: Look) -> list[str]:
    if KIND not in look.searched:
        records = look.state.files.records if look.state.files else {}
        look.searched[KIND] = [key for key in lock_paths(records) if "digest" in records[key][0]]
    found = [paths.path_of(key, look.home) for key in look.searched[KIND]]
    keys = {path: paths.key_of(path, look.home) for path in sorted({*look.watch.locks, *found})}
    return [
        path
        for path, key in keys.items()
        if (KIND, key) not in look.state.sections and not look.state.is_hidden(KIND, key)
    ]


def _reading(wanted: Sequence[str]) -> str:
    return READ_FUNCTION + "".join(read_call(f"lock {path}", path) for path in wanted) if wanted else ""


class _Named:
    """The locks that `watch` names need not wait for the files to be listed."""

    KIND = KIND

    def script(self, look: Look) -> str:
        return _reading(look.watch.locks)

    def parse(self, look: Look, frames: Frames) -> None:
        look.fetched.update(frames.starting("lock "))


NAMED = _Named()


def script(look: Look) -> str:
    """Asked again until every lock is read with its includes."""
    wanted = dict.fromkeys([*_unfinished(look), *look.wanted])
    return _reading([path for path in wanted if path not in look.fetched])


def parse(look: Look, frames: Frames) -> None:
    NAMED.parse(look, frames)
    add_fetched(look)


def add_fetched(look: Look) -> None:
    for path in (path for path in _unfinished(look) if path in look.fetched):
        key = paths.key_of(path, look.home)
        try:
            section = _section(look, path, key)
        except FormatError as error:
            advice = "" if path in look.watch.locks else "; if it is no lock, `ignore` it"
            look.unknown(KIND, f"{key}: {error}{advice}", key)
            continue
        if section:
            look.state.add(
                replace(section, origin=key, found_in=None if path in look.watch.locks else ("file", FILES))
            )


def _section(look: Look, path: str, key: str) -> Section | None:
    """None while one of its includes has yet to be fetched."""
    included = []

    def read(file: str) -> bytes | None:
        included.append(file)
        frame = look.fetched.get(file)
        if frame and (problem := read_problem(frame)):
            raise FormatError(problem)
        return None if frame is None or is_absent(frame) else frame.output

    content = read(path)
    if content is None:
        return Section(KIND, key, {}, absent=True)
    lock = read_lock(path, content, read)
    if missing := [file for file in included if file not in look.fetched]:
        look.wanted.extend(missing)
        return None
    for file in lock.unread:
        look.not_covered(KIND, f"{key} includes {paths.key_of(file, look.home)}, which is not there", key)
    includes = tuple(paths.key_of(file, look.home) for file in included[1:])
    return replace(section_of(lock, key, look.redactor), includes=includes)
