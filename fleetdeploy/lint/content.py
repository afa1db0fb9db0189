"""From a file's bytes to text that semgrep can't overlook."""

import re

from fleetdeploy.text import decode_file

HEAD_SIZE = 8192

_BINARY_SIGNATURES = (
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"\0\0\1\0", b"RIFF", b"%PDF-"),
    *(b"PK\3\4", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!", b"!<arch>\n"),
    *(b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"\xed\xab\xee\xdb"),
    *(b"SQLite format 3", b"OggS", b"ID3", b"fLaC", b"\x1a\x45\xdf\xa3", b"wOFF", b"wOF2", b"OTTO", b"GGUF"),
)
_TAR_SIGNATURE, _MP4_SIGNATURE = slice(257, 262), slice(4, 8)


def is_binary(content: bytes) -> bool:
    """Takes both a known signature and a NUL, because a script may have either."""
    head = content[:HEAD_SIZE]
    is_signed = (
        head.startswith(_BINARY_SIGNATURES)
        or head[_TAR_SIGNATURE] == b"ustar"
        or head[_MP4_SIGNATURE] == b"ftyp"
    )
    return is_signed and b"\0" in head


def as_text(content: bytes) -> str:
    """Valid Unicode with LF line ends and no NUL, with each character in its line and column."""
    text = decode_file(content, "replace")
    # UTF-16 without its mark, perhaps appended to a UTF-8 file, has a NUL beside each ASCII character.
    text = re.sub(r"\0?(?:[^\0]\0){4,}", lambda run: run[0].replace("\0", ""), text) if "\0" in text else text
    return text.replace("\0", " ").replace("\r\n", "\n").replace("\r", "\n")
