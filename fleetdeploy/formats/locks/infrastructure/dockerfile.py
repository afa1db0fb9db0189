"""A Dockerfile's images, as a build with no arguments would pull them, and the versions that it sets."""

import re
from collections.abc import Iterator

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.infrastructure import pins
from fleetdeploy.formats.locks.infrastructure.pins import Use
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_ASSIGNMENT = regex(r"""(?<!\S)(\w+)=("[^"]*"|'[^']*'|\S*)""")
_HEREDOC = regex(r"""(?<!\S)\d?<<-?["']?([A-Za-z_]\w*)""")
_OTHER_IMAGE = regex(r"(?:--|--mount=(?:\S*,)?)from=([^\s,]+)")


def read(text: str) -> list[Package]:
    uses = list(_images(text))
    uses += pins.annotated(text, uses)
    return pins.packages_of([*uses, *_versions(text, uses)])


def _images(text: str) -> Iterator[Use]:
    if syntax := re.match(r"(?:#.*\n)*?# ?syntax ?= ?(\S+)", text):
        yield from (("syntax", package) for package in pins.image(syntax[1]))
    arguments: dict[str, str] = {}
    stages, stage = {"scratch"}, ""
    for number, instruction, rest in _instructions(text):
        written = []
        if instruction == "ARG":
            # Only those before the first stage count for a FROM.
            given = {name: pins.substituted(value, arguments) for name, value in _assignments(rest)}
            arguments = given | arguments if stage else arguments | given
        elif instruction == "FROM":
            words = [word.strip("\"'") for word in rest.split() if not word.startswith("--")]
            if not words or words[0].endswith((":", "@")):
                raise FormatError("a FROM lacks its image or tag; the file may be truncated", number)
            is_named = len(words) > 2 and words[1].lower() == "as"
            stage, written = words[2].lower() if is_named else "FROM", words[:1]
        elif instruction in ("COPY", "RUN"):
            written = _OTHER_IMAGE.findall(rest)
        for each in (pins.substituted(each, arguments) for each in written):
            if each.lower() not in stages and not each.isdecimal():
                found = pins.image(each, is_certain=instruction == "FROM")
                yield from ((stage, package) for package in found)
        stages.add(stage)


def _versions(text: str, known: list[Use]) -> Iterator[Use]:
    """The likes of `ARG HELM_VERSION=3.16.1`, unless that is part of an image's tag."""
    tags = [package.version or "" for _, package in known]
    for _, instruction, rest in _instructions(text):
        for name, value in _assignments(rest) if instruction in ("ARG", "ENV") else ():
            is_version = name.upper().endswith("_VERSION") and re.match(r"v?\d", value)
            if is_version and not any(value in tag for tag in tags):
                yield from (("", package) for package in pins.pinned(name, value))


def _assignments(text: str) -> list[tuple[str, str]]:
    return [(name, value.strip("\"'")) for name, value in _ASSIGNMENT.findall(text)]


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """Each one's last line, its word and the rest, with continued lines joined and here-documents skipped."""
    escape = "`" if re.match(r"(?i)(?:#.*\n)*?# ?escape ?= ?`", text) else "\\"
    lines = list(map(str.strip, text.split("\n")))
    parts: list[str] = []
    ends: list[str] = []
    present = set(lines)
    for number, line in enumerate([*lines, "."], 1):
        if ends:
            ends = ends[1:] if line == ends[0] else ends
        elif line and not line.startswith("#"):
            parts.append(line.removesuffix(escape))
            if not line.endswith(escape):
                word, rest = [*" ".join(parts).split(None, 1), ""][:2]
                parts, ends = [], [end for end in _HEREDOC.findall(rest) if end in present]
                yield number, word.upper(), rest
