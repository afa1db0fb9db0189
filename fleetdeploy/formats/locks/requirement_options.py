"""The lines and options of a requirements file, split as pip splits them."""

import re
import shlex
from collections.abc import Iterator

from fleetdeploy.errors import FormatError

_COMMENT = re.compile(r"(?:^|\s)#.*")
_FIRST_OPTION = re.compile(r"(?:^|\s)-")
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

Option = tuple[str, str]


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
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


def split_options(line: str) -> tuple[str, list[Option]]:
    first = _FIRST_OPTION.search(line)
    if not first:
        return line, []
    try:
        # Backslashes are Windows paths far more often than escapes.
        words = shlex.split(line[first.start() :].replace("\\", "\\\\"))
    except ValueError:
        raise FormatError("a quote is not closed") from None
    return line[: first.start()].strip(), list(_options(words))


def _options(words: list[str]) -> Iterator[Option]:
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
