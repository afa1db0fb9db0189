"""Two versions of a file as a unified diff. The real lines are compared and masked ones are shown."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from fleetdeploy.formats.line_diff import LineMatcher
from fleetdeploy.formats.quantities import spoken_size
from fleetdeploy.frozen import frozen
from fleetdeploy.masking import MASK
from fleetdeploy.model.patch import Patch
from fleetdeploy.regex import regex
from fleetdeploy.text import decode_file, to_bytes

MAX_BYTES = 1_000_000
MAX_BYTES_UNASKED = 256_000  # for a plan, a refusal and `line_diffs`

SECRET = Patch(note="it is a secret file; if it is none, put `!PATTERN` in watch.secret")
BINARY = Patch(note="it is not text")

WORD = regex(r"""[^\s"'`,:;=#<>()\[\]{}]+""")

_CONTEXT = 3
_MOST_LINES_COMPARED, _MOST_WORDS_COMPARED, _MOST_PAIRS_COMPARED = 20, 200, 500
_NO_NEWLINE = "\\ No newline at end of file"
_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32LE",
    codecs.BOM_UTF32_BE: "UTF-32BE",
    codecs.BOM_UTF16_LE: "UTF-16LE",
    codecs.BOM_UTF16_BE: "UTF-16BE",
    codecs.BOM_UTF8: "UTF-8 with a byte order mark",
}

Mask = Callable[[str], str]  # keeps a text's lines


@frozen
class Lines:
    """Each with its line end."""

    real: Sequence[str]
    shown: Sequence[str]


def too_large(limit: int) -> Patch:
    return Patch(note=f"it is too large for a diff, at over {spoken_size(limit)}")


def as_diff(patch: Patch) -> tuple[str, ...]:
    """For an Edit or a Refusal."""
    return (*([f"({patch.note})"] if patch.note else []), *patch.hunks)


def from_diff(lines: tuple[str, ...]) -> Patch:
    has_note = bool(lines) and lines[0].startswith("(")
    return Patch(lines[has_note:], lines[0][1:-1] if has_note else "")


def patch_between(old: bytes, new: bytes, mask: Mask) -> Patch:
    return compare_texts(old, new, lambda was, now: (masked(was, mask), masked(now, mask)))


def compare_texts(old: bytes, new: bytes, lines_of: Callable[[str, str], tuple[Lines, Lines]]) -> Patch:
    was, now = text_of(old), text_of(new)
    if was is None or now is None:
        return BINARY
    patch = Patch()
    if old and new and _encoding(old) != _encoding(new):
        patch = patch.noting(f"its encoding changed from {_encoding(old)} to {_encoding(new)}")
    if {ends := _line_ends(was), later := _line_ends(now)} == {"LF", "CRLF"}:
        plain = was.replace("\r\n", "\n"), now.replace("\r\n", "\n")
        if plain[0] == plain[1]:
            patch = patch.noting(f"only its line ends changed, from {ends} to {later}")
        else:
            # Or every line would differ, and bury the edit.
            was, now = plain
            patch = patch.noting(f"its line ends changed too, from {ends} to {later}, which is left out")
    return replace(patch, hunks=tuple(_hunks(*lines_of(was, now))))


def text_of(content: bytes) -> str | None:
    try:
        text = decode_file(content, "surrogateescape")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def masked(text: str, mask: Mask) -> Lines:
    real, shown = _split(text), _masked_lines(text, mask)
    # A secret that isn't UTF-8 was learned with U+FFFD in place of those bytes.
    if (replaced := _replacing(text)) != text:
        pairs = zip(shown, _masked_lines(replaced, mask), strict=True)
        shown = [one if other.count(MASK) <= one.count(MASK) else other for one, other in pairs]
    return Lines(real, shown)


def without_opaque_words(text: str) -> str:
    """For when some of the agent's secrets are not known."""
    return WORD.sub(lambda word: MASK if _is_opaque(word[0]) else word[0], text)


def _is_opaque(word: str) -> bool:
    """Whether it is unlike a plain word or a number."""
    return len(word) >= 6 and bool(re.search(r"[^\W\d_]\d|\d[^\W\d_]|[a-z][A-Z]{2}|[A-Z]{2}[a-z]", word))


def _masked_lines(text: str, mask: Mask) -> list[str]:
    """Masking sees no CR, so that a line is masked alike with and without one."""
    real, plain = _split(text), mask(text.replace("\r\n", "\n")).split("\n")
    return [shown + _end_of(line) for line, shown in zip(real, plain[: len(real)], strict=True)]


def _end_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""


def _replacing(text: str) -> str:
    return to_bytes(text).decode(errors="replace")


def _split(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _encoding(content: bytes) -> str:
    return next((name for mark, name in _MARKS.items() if content.startswith(mark)), "UTF-8")


def _line_ends(text: str) -> str | None:
    """None if it has both kinds, or neither."""
    count = text.count("\n")
    return {0: "LF", count: "CRLF"}.get(text.count("\r\n")) if count else None


def _hunks(old: Lines, new: Lines) -> Iterator[str]:
    hidden, pairs_left = _hidden_words(old) | _hidden_words(new), _MOST_PAIRS_COMPARED
    for hunk in LineMatcher(old.real, new.real).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@"
        for operation, old_start, old_end, new_start, new_end in hunk:
            removed, added = old.shown[old_start:old_end], new.shown[new_start:new_end]
            if operation == "equal":
                # What makes a line secret may stand above it, and in one version only.
                marked = [(" ", _most_masked(*each)) for each in zip(removed, added, strict=True)]
            else:
                removed, added = ([_without(hidden, line) for line in each] for each in (removed, added))
                if any(MASK in line for line in added):
                    pairs_left -= len(removed)
                    removed = (
                        _masked_alike(removed, added) if pairs_left >= 0 else _with_words_of(removed, added)
                    )
                marked = [*(("-", line) for line in removed), *(("+", line) for line in added)]
            for sign, line in marked:
                yield sign + _spelt_out(_without(hidden, line).removesuffix("\n"))
                yield from () if line.endswith("\n") else [_NO_NEWLINE]


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _spelt_out(line: str) -> str:
    """Bytes that are not UTF-8 would make the JSON invalid."""
    return line if line.isascii() else to_bytes(line).decode(errors="backslashreplace")


def _most_masked(one: str, other: str) -> str:
    if one == other or MASK not in other:
        return one
    return _with_words_of([one], [other])[0] if MASK in one else other


def _hidden_words(lines: Lines) -> set[str]:
    """A value that one line calls a password is one in the other lines too, and in the other version."""
    return {
        word
        for real, shown in zip(lines.real, lines.shown, strict=True)
        if MASK in shown
        for word in set(WORD.findall(real)).difference(WORD.findall(shown))
        if len(word) >= 12 or _is_opaque(word)
    }


def _without(hidden: set[str], line: str) -> str:
    return WORD.sub(lambda word: MASK if word[0] in hidden else word[0], line) if hidden else line


def _with_words_of(lines: Sequence[str], others: Sequence[str]) -> list[str]:
    """With only the words that the others show too."""
    shown = {word for line in others for word in WORD.findall(line)}
    return [WORD.sub(lambda word: word[0] if word[0] in shown else MASK, line) for line in lines]


def _masked_alike(removed: Sequence[str], added: Sequence[str]) -> list[str]:
    """Where a new line holds a secret that we know, the line that it replaces held the secret before it."""
    if len(removed) == len(added):
        return [_like(old, new) if MASK in new else old for old, new in zip(removed, added, strict=True)]
    masked_lines = [line for line in added if MASK in line][:_MOST_LINES_COMPARED]
    candidates = [(set(re.findall(r"\w+", line)), line) for line in masked_lines]
    shown = []
    for line in removed:
        words = set(re.findall(r"\w+", line))
        shared, nearest = max(((len(words & theirs), new) for theirs, new in candidates), default=(0, ""))
        shown.append(_like(line, nearest) if shared else line)
    return shown


def _like(old_line: str, new_line: str) -> str:
    old, new = _pieces(old_line), _pieces(new_line)
    matcher, pieces = SequenceMatcher(None, old, new, autojunk=False), []
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        hides = operation == "replace" and any(MASK in word for word in new[new_start:new_end])
        pieces += [MASK] if hides else old[old_start:old_end]
    return "".join(pieces) + _end_of(old_line)


def _pieces(line: str) -> list[str]:
    words = re.split(r"""([\s="']+)""", line.removesuffix(_end_of(line)), maxsplit=_MOST_WORDS_COMPARED)
    return [word for word in words if word]
