"""Among the files that would be watched in full, those that programs rewrite as they work."""

import contextlib
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from fleetdeploy.formats.script_uses import Uses
from fleetdeploy.init import names
from fleetdeploy.init.discovery import FileDiscovery
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.file.natures import may_be_state
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.regex import regex

_DATA = regex(r".*\.(?:json|jsonl|ndjson|[ct]sv|txt|xml|rss|ics|pickle|pkl|dat|state|cache)", re.DOTALL)
_SEARCH = ("/usr/local/bin", "/usr/local/sbin")
_DEEPEST_SCRIPT, _MOST_ASKED = 3, 400
_OF_ONE_DEPLOY, _LATELY = 600, 8 * 86400  # seconds


def is_state(path: str, entry: Entry) -> bool:
    return entry.type == "file" and may_be_state(path, entry.mode)


def written_by(commands: Collection[tuple[str, str | None]], discovery: FileDiscovery) -> set[str]:
    """By the shell scripts that the commands run. Each comes with its home, if that is known."""
    texts: dict[str, str] = {}
    for depth in range(_DEEPEST_SCRIPT + 1):
        readers = [Uses(texts, _SEARCH) for _ in commands]
        for reader, (command, home) in zip(readers, commands, strict=True):
            reader.of(command, home, home, {})
        unread = {path for reader in readers for path in reader.scripts} - texts.keys()
        if not unread or depth == _DEEPEST_SCRIPT:
            break
        texts |= dict.fromkeys(unread, "") | discovery.scripts(unread)
    return {path for reader in readers for path in reader.written}


def ignored_by_git(kept: Mapping[str, Entry], discovery: FileDiscovery) -> Iterator[str]:
    """Files, and folders that hold nothing else. git is not run, as a checkout can make it run anything."""
    checkouts = {posixpath.dirname(path) for path in kept if path.endswith("/.gitignore")}
    ignored: set[str] = set()
    for folder, lines in discovery.git_ignores(sorted(checkouts)[:_MOST_ASKED]).items() if checkouts else ():
        inside = [path for path in kept if paths.is_under(path, folder)]
        with contextlib.suppress(ValueError):
            patterns = PathPatterns([re.sub(r"^(!?)/", r"\1./", line) for line in lines], folder)
            ignored.update(path for path in inside if patterns.matches(path, kept[path].type == "directory"))
    others = [path for path in kept if kept[path].type != "directory" and not is_state(path, kept[path])]
    mixed = paths.all_ancestors(each for each in others if not each.endswith(("/.gitignore", "/.gitkeep")))
    # What lies among ignored code was built with it, and changes only with a deploy.
    built = ignored & paths.all_ancestors(path for path in others if names.is_code(path, kept[path]))
    return (path for path in sorted(ignored - mixed - {*others}) if built.isdisjoint(paths.ancestors(path)))


def written_since(
    scripts: Mapping[str, str], kept: Mapping[str, Entry], now: float | None, discovery: FileDiscovery
) -> Iterator[str]:
    """Data in a job's folder that is fresh, and newer than the script. `scripts` has each one's folder."""
    data = [path for path in kept if _DATA.fullmatch(path) and is_state(path, kept[path])]
    near = [(path, each) for path in data for each in scripts if paths.is_under(path, scripts[each])][
        :_MOST_ASKED
    ]
    times = discovery.times({path for pair in near for path in pair}) if near and now else {}
    for path, script in near:
        if (
            now
            and {path, script} <= times.keys()
            and times[path] > max(times[script] + _OF_ONE_DEPLOY, now - _LATELY)
        ):
            yield path
