"""Skills: folders that hold a `SKILL.md`, which names them."""

import posixpath
import re
from collections.abc import Iterator

from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.runtimes.discovery import Discovery
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

BUNDLED = "bundled"

_FILE, _DEPTH = "SKILL.md", 7
_FRONT_MATTER = regex(r"(?s)\ufeff?---\s*\n(.*?)(?:\n---|\Z)")


@frozen
class Skill:
    name: str
    version: str
    folder: str


def skills_in(discovery: Discovery, root: str) -> Iterator[Skill]:
    found = {f"{root}/{path}": start for path, start in discovery.probe.heads(root, _FILE, _DEPTH).items()}
    folders = set(map(posixpath.dirname, found))
    for path, start in found.items():
        folder = posixpath.dirname(path)
        # What a skill holds below itself is its material.
        if folders.isdisjoint(paths.ancestors(folder)):
            name = _told(start, "name") or posixpath.basename(folder)
            yield Skill(name, _told(start, "version"), folder)


def _told(start: str, field: str) -> str:
    front = _FRONT_MATTER.match(start)
    value = front and re.search(rf"""(?m)^{field}:[ \t]*["']?(\w[^"'#\r\n]{{0,80}})""", front[1])
    return value[1].strip() if value else ""


def record(discovery: Discovery, version: str, source: str, enabled: bool | None, file: str | None) -> Fields:
    """Of a skill or a plugin. When `file`'s change is declared or for review, so is the record's."""
    redactor = discovery.scan.redactor
    fields: dict[str, object] = {
        "versions": [redactor.mask(version)] if version else [],
        "sources": [redactor.mask(source)],
        "enabled": "disabled" if enabled is False else "enabled",
        "_files": [discovery.key(file)] if file else [],
    }
    return fields | ({} if fields["sources"] == [source] else {"_digest": redactor.digest(source)})
