"""Reads the files that `pull` was asked for."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError, InputError, Problem
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.file import listing
from fleetdeploy.kinds.file.files import REAL_PATHS_FUNCTION, parse_real_paths
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.file.pruning import prune_expression
from fleetdeploy.kinds.scan import READ_FUNCTION, read_call
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.remote.frames import Frames
from fleetdeploy.snapshot.fleet import Agent

MOST_FILES, MOST_BYTES = 1000, 8 << 20


@mutable
class Found:
    path: str
    entry: Entry
    is_named: bool  # and not only in a folder that was
    real: str = ""  # where it leads, through every link
    content: bytes | None = None  # None if it is no file, or must not be read


class Reader:
    def __init__(self, agent: Agent, user_for: Callable[[str], str | None]) -> None:
        """`user_for` says who reads a path, as `Connection.acting_as` takes it."""
        self._agent, self._user_for = agent, user_for

    def listed(self, named: Sequence[str], followed: Sequence[str]) -> list[Found]:
        """These, with all that is in the folders. Of `followed`, what a link leads to."""
        ignored, found = PathPatterns(self._agent.watch.ignore, self._agent.home), {}
        for path in named:
            entry = self._entry(path, follow=path in followed)
            found[path] = Found(path, entry, True)
            if entry.type != "directory":
                continue
            script = listing.FUNCTIONS + listing.tree_call("tree", path, prune_expression(ignored, path))
            tree = listing.parse_tree("tree", self._ask(self._user_for(path), script)) or listing.Listing()
            for below, why in tree.unreadable.items():
                if not ignored.matches_below(path, posixpath.join(path, below), True):
                    raise self._unreadable(posixpath.join(path, below), why)
            for below, entry in sorted(tree.entries.items()):
                inner = paths.normal(f"{path}/{below}")
                if paths.is_under(inner, path) and not ignored.matches_below(
                    path, inner, entry.type == "directory"
                ):
                    is_followed = entry.type == "symlink" and inner in followed
                    found.setdefault(
                        inner, Found(inner, self._entry(inner, follow=True) if is_followed else entry, False)
                    )
        if len(found) > MOST_FILES:
            what = f"that is {len(found):,} files and folders, and pull takes {MOST_FILES:,} at a time"
            raise InputError(Problem(what, self._agent.name, "name less, or add to `watch.ignore`"))
        real = self.real_paths(list(found))
        for each in found.values():
            each.real = real[each.path]
        return list(found.values())

    def real_paths(self, wanted: Sequence[str]) -> dict[str, str]:
        real = {path: path for path in wanted}
        for user, own in self._by_user(wanted).items():
            asked = {each for path in own for each in (path, *paths.ancestors(path))}
            frames = self._ask(
                user, f"{REAL_PATHS_FUNCTION}fd_frame real fd_real {shell.words(sorted(asked))}"
            )
            links = parse_real_paths(frames["real"].text)
            real |= {path: links.get(path) or paths.through_links(path, links) for path in own}
        return real

    def read(self, files: Sequence[Found]) -> None:
        by_path = {each.path: each for each in files}
        for user, own in self._by_user(list(by_path)).items():
            frames = self._ask(user, READ_FUNCTION + "".join(read_call(f"read {path}", path) for path in own))
            for path in own:
                frame = frames[f"read {path}"]
                if frame.status:
                    raise self._unreadable(path, frame.failure)
                if hashlib.sha256(frame.output).hexdigest() != by_path[path].entry.sha256:
                    raise CannotLookError(f"{self._name(path)} changed while it was read; try again")
                by_path[path].content = frame.output

    def _entry(self, path: str, *, follow: bool) -> Entry:
        script = listing.FUNCTIONS + listing.paths_call("named", [path], follow=follow)
        found = listing.parse_paths("named", [path], self._ask(self._user_for(path), script))
        if path in found.unreadable:
            raise self._unreadable(path, found.unreadable[path])
        if path not in found.entries:
            hint = "a path starts at the agent's home, and a job takes --cron; pull removes nothing"
            raise InputError(Problem("there is no such file", self._name(path), hint))
        return found.entries[path]

    def _by_user(self, wanted: Sequence[str]) -> dict[str | None, list[str]]:
        by_user = defaultdict(list)
        for path in wanted:
            by_user[self._user_for(path)].append(path)
        return by_user

    def _ask(self, user: str | None, script: str) -> Frames:
        frames = self._agent.connection.acting_as(user).run_script(script)
        if frames.problem:
            raise CannotLookError(f"{self._agent.name}: {self._agent.redactor.mask(frames.problem)}")
        return frames

    def _name(self, path: str) -> str:
        return f"{self._agent.name}:{paths.key_of(paths.normal(path), self._agent.home)}"

    def _unreadable(self, path: str, why: str) -> CannotLookError:
        advice = "" if self._agent.connection.sudo else "; the agent may need `sudo: true`"
        return CannotLookError(f"{self._name(path)} can't be read: {why}{advice}")
