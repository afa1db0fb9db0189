"""Finds the files that paths stand for, and turns them into text that semgrep can't overlook."""

import codecs
import os
import re
import stat
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.model.finding import LintSource
from fleetdeploy.model.stream import Data, chunks_of, start_of
from fleetdeploy.text import decode_file, encoding_of, printable

MOST_BYTES = 4 << 20  # that are held of a copied file, which may be larger than memory

_SKIPPED_NAMES = {".git", ".fleetdeploy", "node_modules", "__pycache__"}

_HEAD_SIZE = 8192

_BINARY_SIGNATURES = (
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"\0\0\1\0", b"RIFF", b"%PDF-"),
    *(b"PK\3\4", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!", b"!<arch>\n"),
    *(b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"\xed\xab\xee\xdb"),
    *(b"SQLite format 3", b"OggS", b"ID3", b"fLaC", b"\x1a\x45\xdf\xa3", b"wOFF", b"wOF2", b"OTTO", b"GGUF"),
)
_TAR_SIGNATURE, _MP4_SIGNATURE = slice(257, 262), slice(4, 8)
# A script may carry a payload, and UTF-16 has bytes of every value.
_OPENS_AS_TEXT = re.compile(rb"#!|\xff\xfe|\xfe\xff|\xef\xbb\xbf|(?:[\t -~]{4,}\r?\n){2}")
_CONTROL = bytes([*range(0x01, 0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_PRINTABLE = bytes(byte == 9 or 32 <= byte < 127 for byte in range(256))
_SHORTEST_SECRET = 16
_SHORTEST_LINE = 8


def read_paths(
    paths: Sequence[Path], leaving: Sequence[Path] = (), known: Container[Path] = ()
) -> list[LintSource]:
    """Each text file once. A path that is named is read even if a folder walk would skip it.

    Of a file that is `known`, by its real path, only the start is read.
    """
    sources: dict[str, LintSource] = {}
    problems: list[Problem] = []
    left_out = tuple(os.path.relpath(path) + os.sep for path in leaving)
    for path in paths:
        for file in _files(path, problems, frozenset()):
            shown = os.path.relpath(file)
            if (shown + os.sep).startswith(left_out):
                continue
            try:
                if shown not in sources and (content := _text_content(file, known)) is not None:
                    sources[shown] = LintSource(shown, content)
            except OSError as error:
                problems.append(_unreadable(file, error))
    if problems:
        raise InputError(*problems)
    return list(sources.values())


def _files(path: Path, problems: list[Problem], parents: frozenset[tuple[int, int]]) -> Iterator[Path]:
    """Follows links, as what they lead to is what would ship; `parents` ends a loop of them."""
    is_named = not parents
    try:
        status = path.stat()
        identity = (status.st_dev, status.st_ino)
        if stat.S_ISREG(status.st_mode):
            yield path
        elif not stat.S_ISDIR(status.st_mode):
            if is_named:
                problems.append(Problem("neither a regular file nor a folder", _where(path)))
        elif identity not in parents and (is_named or not (path / "pyvenv.cfg").is_file()):
            for child in sorted(path.iterdir()):
                if child.name not in _SKIPPED_NAMES:
                    yield from _files(child, problems, parents | {identity})
    except OSError as error:
        # A dangling link, such as an editor's lock, holds nothing to lint.
        if is_named or not isinstance(error, FileNotFoundError):
            problems.append(_unreadable(path, error))


def _text_content(file: Path, known: Container[Path]) -> bytes | None:
    with file.open("rb") as stream:
        head = stream.read(_HEAD_SIZE)
        if is_binary(head):
            return None
        return head if len(head) < _HEAD_SIZE or file.resolve() in known else head + stream.read()


def _unreadable(path: Path, error: OSError) -> Problem:
    return Problem(f"can't be read: {error.strerror}", _where(path))


def _where(path: Path) -> str:
    return printable(os.path.relpath(path))


def is_binary(content: bytes) -> bool:
    """Takes both a known signature and a NUL, because a script may have either."""
    head = content[:_HEAD_SIZE]
    is_signed = (
        head.startswith(_BINARY_SIGNATURES)
        or head[_TAR_SIGNATURE] == b"ustar"
        or head[_MP4_SIGNATURE] == b"ftyp"
    )
    return is_signed and (b"\0" in head or head.startswith(b"%PDF-"))


def is_unsigned_binary(content: bytes) -> bool:
    """Control characters are a tenth of random bytes. A model's weights may follow a long header of text."""
    middle = max(len(content) // 2, _HEAD_SIZE)
    sample = content[:_HEAD_SIZE] + content[middle : middle + _HEAD_SIZE]
    return (_is_noisy(sample) or bytes(64) in sample) and not _OPENS_AS_TEXT.match(content)


def _is_noisy(data: bytes) -> bool:
    return len(data) - len(data.translate(None, _CONTROL)) > max((len(data) - data.count(0)) // 40, 8)


def strings_of(binary: LintSource) -> LintSource:
    """The runs of text that are long enough to hold a secret, each on its line."""
    return LintSource(binary.path, _runs_of_text(binary.content))


def _runs_of_text(data: bytes, shortest: int = _SHORTEST_SECRET) -> bytes:
    """A short one is chance, unless it is a whole line or may go on in the next chunk."""
    run = b"\1" * shortest
    mask = run + data.translate(_PRINTABLE) + run
    kept, copied, stop = [], 0, 0
    while (found := mask.find(run, stop)) >= 0:
        stop = len(mask) if (gap := mask.find(0, found)) < 0 else gap
        start, end = max(found - shortest, 0), stop - shortest
        is_a_line = data[start - 1 : start] == b"\n" and data[end : end + 1] in b"\r\n"
        if not found or gap < 0 or end - start >= _SHORTEST_SECRET or is_a_line:
            kept += [b"\n" * data.count(b"\n", copied, start) or b" " * bool(found), data[start:end]]
            copied = end
    return b"".join(kept)


def streamed_text(data: Data, is_binary: bool) -> Iterator[str]:
    """As `as_text`, a chunk at a time. Of binary data, such as a script's payload, only its runs of text."""
    encoding = "utf-8-sig" if is_binary else encoding_of(start_of(data, 4))
    decoder, held, line_end, size = codecs.getincrementaldecoder(encoding)("replace"), "", "", 0
    for chunk in chunks_of(data):
        size += len(chunk)
        if is_binary or (size > len(chunk) and encoding == "utf-8-sig" and _is_noisy(chunk)):
            held += decoder.decode(_runs_of_text(chunk, _SHORTEST_SECRET if is_binary else _SHORTEST_LINE))
        else:
            held += decoder.decode(chunk)
        # What a NUL or a CR becomes depends on what follows it.
        sure = len(held) if (nul := held.rfind("\0", -2)) < 0 else nul
        text, held = line_end + _without_nul(held[:sure]), held[sure:]
        line_end = "\r" if text.endswith("\r") else ""
        yield _with_lf(text.removesuffix("\r"))
    yield _with_lf(line_end + _without_nul(held + decoder.decode(b"", final=True)))


def as_text(content: bytes) -> str:
    """Valid Unicode with LF line ends and no NUL, with each character in its line."""
    return _with_lf(_without_nul(decode_file(content, "replace")))


def _without_nul(text: str) -> str:
    # A NUL must hide no literal: one before a word parts it from the last, and any other is padding.
    return re.sub(r"\0(?=[^\0]{2})", " ", text).replace("\0", "") if "\0" in text else text


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
