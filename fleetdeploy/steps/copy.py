"""`copy`: a file or a folder's content as it is, or text given in the step."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from fleetdeploy.formats.options import Text
from fleetdeploy.model import paths
from fleetdeploy.model.watch import Named
from fleetdeploy.regex import regex
from fleetdeploy.render.values import is_on
from fleetdeploy.steps.base import Action, Option, Sources
from fleetdeploy.steps.placing import FileStep, Placement, ShippedFile, destination, source_path
from fleetdeploy.steps.remove import check_no_part_is_lost
from fleetdeploy.steps.stale import FolderPlacement
from fleetdeploy.text import to_bytes

_ONLY_FOR_A_FOLDER = "`delete` is for a `src` that is a folder"
_OF_THE_SYSTEM = regex(
    r"/(?:boot|dev|etc|home|opt|proc|root|run|srv|sys|tmp|var|Users|(?:usr/)?(?:s?bin|lib\d*)|usr)"
)


def _special(source: Path) -> ValueError:
    return ValueError(f"{os.path.relpath(source)} is neither a file, a folder nor a link; remove it")


class CopyStep(FileStep):
    LINTED = ("content", "dest")

    src: Text | None = None
    content: str | None = None
    delete: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.src is None) == (self.content is None):
            raise ValueError("give either `src` or `content`")
        if self.src is None and self.dest.endswith("/"):
            raise ValueError("with `content`, `dest` must end in the file's name")
        if self.delete and self.src is None:
            raise ValueError(_ONLY_FOR_A_FOLDER)
        return self

    def check_rendering(self, written: Mapping[str, Any]) -> None:
        for name in ("src", "dest") if self.delete else ():
            check_no_part_is_lost(written[name], getattr(self, name))

    @classmethod
    def names(cls, option: Option, sources: Sources) -> Named:
        dest, src = option("dest") or "", option("src")
        trees: tuple[str, ...] = ()
        if src and (sources.templates / src).is_dir():
            root = paths.absolute(dest, sources.home)
            above = root.rstrip("/")
            named = (
                root,
                *(f"{above}/{each.below}" for each in sources.copied.members(sources.templates / src)),
            )
            # Copying into the home or /etc is no request to watch all of it.
            is_wide = root.count("/") == 1 and not is_on(option("delete"))
            trees = () if paths.is_within(sources.home, root) or is_wide else (root,)
        else:
            named = (destination(dest, posixpath.basename(src or ""), sources.home),)
        return Named(paths=named, trees=trees, followed=named if is_on(option("follow")) else ())

    def prepare(self, sources: Sources) -> Action:
        root = paths.absolute(self.dest, sources.home)
        if self.src is None:
            return Placement(self, [ShippedFile(root, to_bytes(self.content or ""))])
        source = source_path(self.src, sources)
        if self.delete and not source.is_dir():
            raise ValueError(_ONLY_FOR_A_FOLDER)
        if self.delete and (paths.is_within(sources.home, root) or _OF_THE_SYSTEM.fullmatch(root)):
            raise ValueError(f"`delete` would clear all of `{self.dest}`; copy into a folder of its own")
        if not source.is_dir():
            path = destination(self.dest, source.name, sources.home)
            if not source.is_file():
                raise _special(source)
            executable = bool(source.stat().st_mode & 0o100)
            return Placement(self, [ShippedFile(path, sources.read(source), executable, source)])
        placement = (
            Placement(self, [])
            if root == sources.home
            else FolderPlacement(self, [], [root], deletes=self.delete)
        )
        for member in sources.copied.members(source):
            path = f"{root.rstrip('/')}/{member.below}"
            if member.type == "file":
                content = sources.read(member.source)
                placement.files.append(ShippedFile(path, content, member.executable, member.source))
            elif member.type == "folder":
                placement.folders.append(path)
            elif member.type == "link":
                placement.links[path] = member.target
            else:
                raise _special(member.source)
        return placement
