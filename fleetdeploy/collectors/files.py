"""Type, mode, owner, size, content digest and link target of the watched files."""

import posixpath
from collections.abc import Iterable

from fleetdeploy import shell
from fleetdeploy.collectors import listing
from fleetdeploy.collectors.base import Look
from fleetdeploy.collectors.listing import Entry, Listing
from fleetdeploy.collectors.pruning import prune_expression
from fleetdeploy.formats.frames import Frames
from fleetdeploy.masking import Redactor
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import FILES, Fields, FileScope, Section

KIND = "file"

# Prints each path that leads somewhere else, and where to.
REAL_PATHS_FUNCTION = r"""
fd_real() {
  for fd_path do
    if [ -d "$fd_path" ]; then cd -P "$fd_path" 2>/dev/null && fd_to=$PWD || continue
    elif [ -L "$fd_path" ]; then fd_to=$(fd_resolve "$fd_path" 2>/dev/null) || continue
    else continue; fi
    [ "$fd_to" = "$fd_path" ] || printf '%s\0%s\0' "$fd_path" "$fd_to"
  done
}
"""


def parse_real_paths(text: str) -> dict[str, str]:
    fields = text.split("\0")
    return dict(zip(fields[0::2], fields[1::2], strict=False))


class _Roots:
    """Where the walks start."""

    def __init__(self, look: Look) -> None:
        named = look.watch.named
        self.ignored = PathPatterns(look.watch.ignore, look.home)
        self.watched = watched = [
            root for root in look.watch.files if not self.ignored.hits(root, True, anchored_only=True)
        ]
        self.trees = _distinct([*watched, *named.trees])
        self.followed = _distinct([*watched, *named.followed])
        self.exact = _distinct([*self.trees, *self.followed, *named.paths])


def _distinct(items: Iterable[str]) -> list[str]:
    return sorted(set(items))


def script(look: Look) -> str:
    roots = _Roots(look)
    if not (look.watch.files or roots.exact):
        return ""
    calls = [listing.FUNCTIONS, REAL_PATHS_FUNCTION, listing.paths_call("exact", roots.exact)]
    calls.append(listing.paths_call("followed", roots.followed, follow=True))
    for root in roots.trees:
        walk = listing.tree_call(f"tree {root}", root, prune_expression(roots.ignored, root))
        calls.append(walk if root in roots.followed else f"[ -L {shell.quote(root)} ] || {walk}")
    folders = _distinct([*roots.followed, *map(posixpath.dirname, roots.exact)])
    return "".join(calls) + f"fd_frame real fd_real {shell.words(folders)}\n"


def parse(look: Look, frames: Frames) -> None:
    roots = _Roots(look)
    found = listing.parse_paths("exact", roots.exact, frames)
    followed = listing.parse_paths("followed", roots.followed, frames)
    for root in roots.trees:
        if tree := listing.parse_tree(f"tree {root}", frames):
            _add_tree(found, root, tree, roots.ignored)
    found.unreadable |= followed.unreadable
    records = {}
    for path, entry in found.entries.items():
        fields = entry_fields(entry, look.redactor)
        if entry.type == "symlink" and path in roots.followed and path not in followed.unreadable:
            fields = {**_led_to(followed.entries.get(path), look.redactor), **fields}
        records[paths.key_of(path, look.home)] = [fields]
    for path, reason in sorted(found.unreadable.items()):
        key = paths.key_of(path, look.home)
        look.unknown(KIND, f"{key}: {reason}", FILES, key)
    # A misspelt root watches nothing, and nothing would say so.
    for root in look.watch.files:
        if root not in found.entries and root not in found.unreadable:
            why = "does not exist" if root in roots.watched else "is both watched and ignored"
            look.not_covered(KIND, f"{paths.key_of(root, look.home)} {why}", FILES)
    links = parse_real_paths(frames["real"].text)
    scope = FileScope(look.home, tuple(roots.trees), tuple(roots.exact), look.watch.ignore, links)
    look.state.add(Section(KIND, FILES, records, scope=scope))


def _add_tree(found: Listing, root: str, tree: Listing, ignored: PathPatterns) -> None:
    prefix = root.rstrip("/") + "/"
    skipped: set[str] = set()
    # `find` gives a folder before what is in it.
    for relative, entry in tree.entries.items():
        if relative.rpartition("/")[0] in skipped or ignored.hits(
            prefix + relative, entry.type == "directory"
        ):
            skipped.add(relative)
        else:
            found.entries[prefix + relative] = entry
    for relative, reason in tree.unreadable.items():
        if relative not in skipped:
            found.unreadable[prefix + relative if relative else root] = reason


def _led_to(entry: Entry | None, redactor: Redactor) -> Fields:
    if entry is None or entry.type == "symlink":
        return {"leads_to": "nothing"}
    return {**entry_fields(entry, redactor), "leads_to": entry.type}


def entry_fields(entry: Entry, redactor: Redactor) -> Fields:
    if entry.type == "symlink":
        return {"type": entry.type} | ({} if entry.target is None else {"target": entry.target})
    fields = {
        "type": entry.type,
        "mode": entry.mode,
        "owner": entry.owner,
        "group": entry.group,
        "uid": entry.uid,
        "gid": entry.gid,
    }
    if entry.type == "file":
        fields["size"] = entry.size
    if entry.sha256:
        # Keyed for every file: we can't know which ones hold a guessable secret.
        fields["digest"] = redactor.digest(entry.sha256)
    return fields
