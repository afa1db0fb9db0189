"""Has the agent expand globs. It may match more than their patterns, which the controller applies again."""

import re
from collections.abc import Iterable, Sequence

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model import globs, paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import Section
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

FUNCTIONS = shell.source("kinds/file/expanding.sh")
SHUT = "permission denied, so what a glob would match in it is not known"

# `?` and `[...]` match a byte on the agent and a character here, so they go as stars.
_TOKEN = regex(r"\\(.)|(\*|\?|\[[!^]?\]?[^\]]*\])|(.)", re.DOTALL)


@frozen
class Matches:
    folders: list[str]
    files: list[str]  # all that is no folder
    shut: list[str]  # the folders on the way that can't be read


def expand_calls(visit: str, patterns: Iterable[str]) -> str:
    levels = ("".join(f"{_words(name)}/" for name in each.split("/") if name) for each in patterns)
    return "".join(shell.call("fd_expand", visit, "/", each) for each in dict.fromkeys(levels))


def _words(name: str) -> str:
    """Unlike the shell's, our star also matches a dot that starts a name."""
    marked = "".join("\0" if wild else escaped + plain for escaped, wild, plain in _TOKEN.findall(name))
    pieces = [shell.quote(piece) if piece else "" for piece in re.split("\0+", marked)]
    word = "*".join(pieces)
    if not marked.startswith("\0"):
        return f'"$2"{word}'
    return f'"$2"{word} "$2".{word}' + (f' "$2"{word[1:]}' if marked.lstrip("\0").startswith(".") else "")


def script(name: str, written: Iterable[str], home: str, *, reading: str = "") -> str:
    """For those of the paths that are globs. `reading` starts the name of each file's own frame."""
    calls = [
        shell.settings(fd_glob=_frames_of(name, path), fd_reading=reading)
        + expand_calls("fd_tell_match", patterns)
        for path in written
        if (patterns := globs.patterns_of(path, home))
    ]
    return FUNCTIONS + "".join(calls) if calls else ""


def _frames_of(name: str, path: str) -> str:
    return f"glob {name} {path}//"


def matches(name: str, path: str, home: str, frames: Frames) -> Matches:
    patterns = PathPatterns(globs.patterns_of(path, home), home)
    found = Matches([], [], [])
    for each, frame in sorted(frames.starting(f"{_frames_of(name, path)} ").items()):
        if frame.text == "shut":
            found.shut.extend([each or "/"] if may_lead_to(patterns, each, home) else [])
        elif patterns.hits(each, True):
            (found.folders if frame.text == "folder" else found.files).append(each)
    return found


def may_lead_to(patterns: PathPatterns, folder: str, home: str) -> bool:
    depth = folder.count("/") + 1
    starts = ("/".join(each.glob.split("/")[:depth]) for each in patterns.patterns if not each.negated)
    return not folder or PathPatterns(starts, home).hits(folder, True)


def sources(scan: Scan, kind: str, path: str, frames: Frames, *, exists: bool) -> Sequence[str] | None:
    """For a kind that reads files: those that a glob matches, or None for a plain path.

    The glob gets a section with no records, which their sections are `found_in`. So one that went is removed.
    """
    if not globs.patterns_of(path, scan.home):
        return None
    key, found = paths.key_of(path, scan.home), matches(kind, path, scan.home, frames)
    if (exists or not (found.files or found.shut)) and not globs.has_star(path, scan.home):
        return None
    for folder in found.shut:
        scan.unknown(kind, f"{paths.key_of(folder, scan.home)}: {SHUT}", key)
    if not found.shut:
        scan.state.add(Section(kind, key, {}, absent=not found.files))
    if not (found.files or found.shut):
        scan.not_covered(kind, f"{key} matches no file", key)
    return found.files


def plain_path(pattern: str) -> str | None:
    """The one path that a pattern names, if it has no wildcard."""
    tokens = _TOKEN.findall(pattern)
    is_plain = pattern.startswith("/") and not any(wild for _, wild, _ in tokens)
    return "".join(escaped + plain for escaped, _, plain in tokens) if is_plain else None
