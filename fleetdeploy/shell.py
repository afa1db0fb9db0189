"""The agent's POSIX `sh`: our `.sh` files, and the quoting by which any other text enters a script."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fleetdeploy.regex import regex

# Where printf is no builtin, each call has to fit the kernel's limit on one argument.
_PRINTF_CHUNK = 16_000
_WORDS_PER_CALL = 200
_BYTES_PER_WIDE_CALL = 100_000  # Linux takes at least 128 KB, and others more
_MOST_SYNCED_BY_NAME = 64
_NEEDS_QUOTES = regex(r"[^\w@%+=:,./-]", re.ASCII)  # as shlex has it
_PLAIN = bytes({*b"\n", *range(32, 127)} - {*b"%'\\"})
_NOT_PLAIN = regex(rb"\A-|[^\n -$&(-\[\]-~]")  # a first `-` would be an option


def source(name: str) -> str:
    """The code of one of the package's `.sh` files, without the lines that are only for its reader."""
    text = (Path(__file__).parent / name).read_text(encoding="utf-8")
    return "\n" + re.sub(r"(?m)^[ \t]*(?:#.*)?\n", "", text)


def call(function: str, *arguments: str) -> str:
    return f"{words((function, *arguments))}\n"


def program(functions: str, function: str, *arguments: str) -> list[str]:
    """The words of a command that calls one of these functions in a shell of its own."""
    return ["sh", "-c", f'{functions}"$@"', "sh", function, *arguments]


def calls(function: str, arguments: Iterable[str]) -> str:
    """As many calls as these take, whether or not one fails."""
    return "".join(call(function, *chunk) for chunk in chunks(arguments))


def settings(**values: str) -> str:
    """Sets the variables that a `.sh` file reads."""
    return " ".join(f"{name}={quote(value)}" for name, value in values.items()) + "\n"


def framed(name: str, body: str, sender: str = "fd_frame") -> str:
    """Runs some lines as one function, which answers in the frame `name`."""
    return f"fd_{name}() {{ {body}\n}}\n{sender} {name} fd_{name}\n"


def quote(text: str) -> str:
    return shlex.quote(text)


def words(texts: Iterable[str]) -> str:
    texts = list(texts)
    are_plain = all(texts) and not _NEEDS_QUOTES.search("".join(texts))
    return " ".join(texts if are_plain else map(quote, texts))


def chunks(texts: Iterable[str], *, of: int = 1, wide: bool = False) -> Iterator[list[str]]:
    """As many as one command line takes. Each run `of` that many stays together.

    `wide` ones save processes, but are not for a function that goes round its arguments with `set`.
    """
    texts = list(texts)
    most = _WORDS_PER_CALL
    if wide and len(texts) > most:
        most = max(
            most, _BYTES_PER_WIDE_CALL // (max(len(each.encode(errors="replace")) for each in texts) + 9)
        )
    most -= most % of
    return (texts[start : start + most] for start in range(0, len(texts), most))


def batches(texts: Iterable[str], *, of: int = 1, wide: bool = False) -> Iterator[str]:
    return map(words, chunks(texts, of=of, wide=wide))


def steps(*commands: str) -> str:
    """Lines of a function that returns at the first that fails."""
    return "".join(f"{command} || return\n" for command in commands)


def syncing(entries: Sequence[str], folders: Sequence[str]) -> str:
    """A command that puts these on the disk. For many, it is quicker to sync the `folders`' file systems."""
    if len(entries) <= _MOST_SYNCED_BY_NAME:
        return f"fd_sync {words(entries)}" if entries else ":"
    return " && ".join(f"fd_sync -f {batch}" for batch in batches(folders))


def reading(length: int) -> str:
    """A command for any login shell that runs the first bytes of its input, and leaves them the rest."""
    # Only dd takes the code off the stream without reading further. An old one must go byte by byte, and a
    # small BusyBox's has no `obs`.
    ways = (f"bs={length} count=1 iflag=fullblock", f"ibs=1 obs=4096 count={length}", f"bs=1 count={length}")
    code = " || ".join(f"dd {way}" for way in ways)
    return f"""sh -c 'eval "$({{ {code}; }} 2>/dev/null)"'"""


def emit(data: bytes) -> str:
    """A command that prints exactly these bytes."""
    chunks = [data[start : start + _PRINTF_CHUNK] for start in range(0, len(data), _PRINTF_CHUNK)]
    return "{ " + (" && ".join(f"printf '{_escaped(chunk)}'" for chunk in chunks) or ":") + "; }"


def _escaped(chunk: bytes) -> str:
    if chunk.startswith(b"-") or chunk.translate(None, _PLAIN):
        chunk = _NOT_PLAIN.sub(lambda match: b"\\%03o" % match[0][0], chunk)
    return chunk.decode()
