"""The options that `template` and `copy` share."""

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from fleetdeploy.errors import did_you_mean
from fleetdeploy.formats.options import Line, Text
from fleetdeploy.model import paths
from fleetdeploy.steps.base import Sources, Step


def _octal(mode: str) -> str:
    digits = re.fullmatch(r"(?:0o|0)?([0-7]{3,4})", mode.strip())
    if not digits:
        raise ValueError("a mode is three or four octal digits, such as 0644")
    return digits[1].zfill(4)


def _account(name: str) -> str:
    if len(name) > 256:
        raise ValueError("this is too long for a name or a number")
    if ":" in name:
        raise ValueError("give the user under `owner` and the group under `group`")
    return name


def _takes_staged_file(command: str) -> str:
    if "%s" not in command:
        raise ValueError("write %s where the staged file's path goes, as in `sh -n %s`")
    return command


Mode = Annotated[str, AfterValidator(_octal)]


class FileStep(Step):
    dest: Text
    mode: Mode | None = None
    owner: Annotated[Line, AfterValidator(_account)] | None = None
    group: Annotated[Line, AfterValidator(_account)] | None = None
    # pydantic's own `validate` is in the way.
    validator: Annotated[str, AfterValidator(_takes_staged_file)] | None = Field(None, alias="validate")
    if_absent: bool = False
    follow: bool = False
    replace: bool = False

    @model_validator(mode="after")
    def _one_way_with_links(self) -> Self:
        if self.follow and self.replace:
            raise ValueError("`follow` and `replace` exclude each other; keep one")
        return self

    @property
    def subject(self) -> str:
        return self.dest


def destination(dest: str, file_name: str, home: str) -> str:
    """A `dest` that ends in `/` is the folder for a file of that name."""
    paths.checked(dest.replace("*", ""))  # a file may be named with a star
    return paths.absolute(posixpath.join(dest, file_name) if dest.endswith("/") else dest, home)


def source_path(src: str, sources: Sources) -> Path:
    path = sources.templates / src
    if not path.exists():
        beside = [str(Path(src).with_name(other.name)) for other in path.parent.glob("*") if Path(src).name]
        hint = did_you_mean(src, beside, listed=0) or "`src` is relative to that folder"
        raise ValueError(f"there is no `{src}` in {os.path.relpath(sources.templates)}/; {hint}")
    return path
