"""pip's requirements files. Includes are listed, not followed."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks.requirement_line import include, requirement
from fleetdeploy.model.package import Package

# `system-requirements.txt` and `requirements-notes.txt` are more likely prose than pins.
FILE_NAME = re.compile(
    r"""
    (?!.*[-_.](?:analysis|draft|gathering|notes?|overview|readme|specs?|specification|summary)[-_.])
    (?:(?:base|build|ci|dev|docs?|lint|optional|pip|prod|tests?)[-_.])?
    requirements(?:[-_.][\w.-]+)?\.(?:txt|lock)
    | constraints\.txt
    """,
    re.VERBOSE,
)

_COMMENT = re.compile(r"(?:^|\s)#.*")
_FIRST_OPTION = re.compile(r"(?:^|\s)-")
_HASH = re.compile(r"md5:[0-9a-f]{32}|sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_SHORT_OPTIONS = {
    "-C": "--config-settings",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
    "-r": "--requirement",
}
_VALUE_OPTIONS = {
    *_SHORT_OPTIONS.values(),
    *("--all-releases", "--extra-index-url", "--global-option", "--hash", "--install-option"),
    *("--no-binary", "--only-binary", "--only-final", "--trusted-host", "--use-feature"),
}
_FLAGS = {"--no-index", "--no-require-hashes", "--pre", "--prefer-binary", "--require-hashes"}
_INCLUDES = {"--requirement": "-r", "--constraint": "-c"}

_Option = tuple[str, str]


def read(text: str) -> list[Package]:
    packages: list[Package] = []
    file_options: list[_Option] = []
    for number, line in _logical_lines(text):
        try:
            written, options = _split(line)
            packages += _entries(written, options)
        except FormatError as error:
            raise FormatError(error.what, number) from None
        if not written:
            file_options += options
    index = _index(file_options)
    if index and all(package.source for package in packages):
        # No package here comes from it, but those of an included file may.
        return [*packages, Package("--index-url", None, source=index)]
    return [replace(package, source=package.source or index) for package in packages]


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """As pip does, joins continued lines first and drops comments second."""
    pending: list[str] = []
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        is_comment = line.lstrip().startswith("#")
        if line.endswith("\\") and not is_comment:
            pending.append(line[:-1])
            continue
        if whole := _COMMENT.sub("", "".join(pending) + ("" if is_comment else line)).strip():
            yield number - len(pending), whole
        pending = []
    if pending:
        raise FormatError("ends in a line continuation; the file may be truncated", len(lines))


def _split(line: str) -> tuple[str, list[_Option]]:
    first = _FIRST_OPTION.search(line)
    if not first:
        return line, []
    try:
        # Backslashes are Windows paths far more often than escapes.
        words = shlex.split(line[first.start() :].replace("\\", "\\\\"))
    except ValueError:
        raise FormatError("a quote is not closed") from None
    return line[: first.start()].strip(), list(_options(words))


def _options(words: list[str]) -> Iterator[_Option]:
    remaining = iter(words)
    for word in remaining:
        if word[:2] in _SHORT_OPTIONS:
            name, value = _SHORT_OPTIONS[word[:2]], word[2:]
        else:
            name, _, value = word.partition("=")
        if name not in _VALUE_OPTIONS and name not in _FLAGS:
            raise FormatError("not an option that a requirements file may hold")
        if name in _VALUE_OPTIONS and not (value := value or next(remaining, "")):
            raise FormatError(f"{name} lacks its value; the file may be truncated")
        if name == "--editable":  # `-e name @ URL ; marker` spans words
            rest = list(remaining)
            end = next((at for at, later in enumerate(rest) if later.startswith("-")), len(rest))
            yield name, " ".join([value, *rest[:end]])
            yield from _options(rest[end:])
        else:
            yield name, value


def _entries(written: str, options: list[_Option]) -> Iterator[Package]:
    hashes = tuple(sorted({value.lower() for name, value in options if name == "--hash"}))
    if not all(map(_HASH.fullmatch, hashes)):
        raise FormatError("a hash is malformed; the file may be truncated")
    if written:
        yield replace(requirement(written), hashes=hashes)
    for name, value in options:
        if name == "--editable":
            yield replace(requirement(value, editable=True), hashes=hashes)
        elif name in _INCLUDES:
            yield include(_INCLUDES[name], value)


def _index(options: list[_Option]) -> str | None:
    """Where pip looks for every package of the file, wherever in it the options stand."""
    main = [value for name, value in options if name == "--index-url"][-1:]
    others = {
        f"{name} {value}".strip()
        for name, value in options
        if name in ("--extra-index-url", "--find-links", "--no-index")
    }
    return " ".join([*main, *sorted(others)]) or None
