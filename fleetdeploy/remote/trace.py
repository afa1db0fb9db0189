"""What `-v` and `-vv` tell of one connection.

Scripts hold rendered files, commands and keys, and replies hold files and output from which the redactor has
learnt nothing yet. So masking alone won't do: a word is shown only if it is known to be safe, which it is if
it is a path, a small number, or a word of our own shell code or of the system's error messages.
"""

import errno
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from fleetdeploy import shell
from fleetdeploy.frozen import mutable
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame, Frames, Script
from fleetdeploy.remote.transport import Reply
from fleetdeploy.text import counted, from_bytes

_log = logging.getLogger(__name__)

_MOST_LINES, _MOST_ERROR_LINES, _LONGEST_LINE = 100, 3, 300

_BARE = r"""[^\s'"$(){}<>|&;!*\[\]]+"""
# A value enters a script only through `shell`, so it is one word: bare, or in single quotes.
_IN_A_SCRIPT = regex(rf"""fd_[a-z_]+=|(?<=[${{])fd_[a-z_]+|(?:'[^']*'|"'")+|{_BARE}""")
_IN_A_MESSAGE = regex(r"""(?<!\S)(['"`(]?)(\S+?)(['"):,.;]{,2})(?!\S)""")
_OURS = regex(r"fd_[a-z_]+=?|[0-9]{1,3}|-[A-Za-z]{1,2}")
_LABEL = regex(r"[a-z][a-z.-]*")  # as in the names that we give to frames
_SYSTEM_FOLDER = regex(r"/(?:bin|dev|etc|home|lib|opt|proc|root|run|sbin|srv|tmp|usr|var|Users)(?:/|\Z)")
_PATH = regex(r"/[\w.@+/-]*")
_HASH = regex(r"[0-9a-f]{16,}")  # a copy is named after its content
_MASKS = regex(r"\*{3}(?: \*{3})+")


@mutable
class Trace:
    agent: str = "the controller"
    mask: Callable[[str], str] = Redactor().mask_output
    home: str = ""
    subject: str = ""  # tells apart the scripts that one function sends
    nested: tuple[str, Script] | None = None  # the user and the script that the next one starts through sudo

    def connected(self, seconds: float, *, has_failed: bool) -> None:
        _log.info("%s: %s in %.2f s", self.agent, "failed to connect" if has_failed else "connected", seconds)

    def ran(self, script: Script, reply: Reply, frames: Frames, seconds: float, is_greeting: bool) -> None:
        nested, self.nested = self.nested, None
        if not _log.isEnabledFor(logging.INFO):
            return
        user, inner = nested or ("", script)
        # The outer script's payload holds sudo's password, so not even its size is told.
        sent = len(inner.stdin) + (len(script.body) if nested else 0)
        summary = (
            f"{self.agent}: {'greeting' if is_greeting else _purpose()}"
            f"{f' ({self.subject})' if self.subject else ''}"
            f"{f', through sudo as {user}' if user else ''}: "
            f"sent {counted(sent, 'byte')}, got {counted(len(reply.stdout), 'byte')}, {seconds:.2f} s"
        )
        if frames.problem:
            summary += f"; {self.mask(reply.problem or f'cut short, with exit status {reply.status}')}"
        details = []
        if _log.isEnabledFor(logging.DEBUG):
            details += self._script(script.body, ">")
            details += self._script(inner.body, "sudo >") if nested else []
            details += self._frames(frames, "<", is_greeting)
            if nested and "sudo" in frames:
                details += self._frames(inner.parse(frames["sudo"].output, ""), "sudo <", is_greeting)
            details += self._errors(from_bytes(reply.stderr), "<")
        _log.info("%s", summary, extra={"details": details})

    def _script(self, body: str, lead: str) -> list[str]:
        # A NUL is in no script, so it can mark where one of our files was.
        for name, code in _sources().items():
            body = body.replace(code, f"\n\0{name}\0\n")
        words = _IN_A_SCRIPT.sub(self._word_of_a_script, body)
        return _first([f"{lead} {line.strip()}" for line in words.split("\n") if line.strip()], lead)

    def _word_of_a_script(self, word: re.Match[str]) -> str:
        if (name := word[0].strip("\0")) in _sources():
            return f". {name}"
        if word.string.endswith(("fd_frame ", "fd_tell "), 0, word.start()):
            return shell.quote(self._words(word[0].strip("'"), is_a_name=True))
        return self._word(word[0].strip("'"))

    def _frames(self, frames: Frames, lead: str, is_greeting: bool) -> list[str]:
        lines = []
        for name, frame in frames.by_name.items():
            told = f"status {frame.status}, {self._output(name, frame, is_greeting)}"
            lines += [
                f"{lead} {self._words(name, is_a_name=True)}: {told}",
                *self._errors(frame.errors, lead),
            ]
        return _first(lines, lead)

    def _output(self, name: str, frame: Frame, is_greeting: bool) -> str:
        """Only the greeting, and a command's process ids and exit status, hold nobody's content."""
        is_numbers = name in ("started", "ended") and re.fullmatch(rb"[0-9 \n]+", frame.output)
        if frame.output and (is_greeting or is_numbers):
            return " ".join(self.mask(frame.text).split())
        return counted(len(frame.output), "byte")

    def _errors(self, text: str, lead: str) -> Iterator[str]:
        lines = islice(filter(str.strip, text.split("\n")), _MOST_ERROR_LINES)
        return (f"{lead}   ! {self._words(line)}" for line in lines)

    def _words(self, text: str, *, is_a_name: bool = False) -> str:
        def shown(word: re.Match[str]) -> str:
            safe = word[2] if is_a_name and _LABEL.fullmatch(word[2]) else self._word(word[2])
            return safe if safe == MASK else word[1] + safe + word[3]

        return _MASKS.sub(MASK, _IN_A_MESSAGE.sub(shown, self.mask(text) if is_a_name else text))

    def _word(self, word: str) -> str:
        if not word or _OURS.fullmatch(word) or word.lower() in _vocabulary():
            return word
        is_in_the_home = len(self.home) > 1 and f"{word}/".startswith(f"{self.home}/")
        if _PATH.fullmatch(word) and (is_in_the_home or _SYSTEM_FOLDER.match(word)):
            return _HASH.sub(MASK, self.mask(word))
        return MASK


def _first(lines: list[str], lead: str) -> list[str]:
    shown = [line[:_LONGEST_LINE] + "..." * (len(line) > _LONGEST_LINE) for line in lines[:_MOST_LINES]]
    return shown + ([f"{lead} ({counted(more, 'more line')})"] if (more := len(lines) - len(shown)) else [])


def _purpose() -> str:
    """Who sends the script, and for whom: the outermost public function of each of two modules."""
    callers: dict[str, str] = {}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        if (
            package == "fleetdeploy"
            and not module.startswith("remote.")
            and frame.f_code.co_name[0].isalpha()
        ):
            if module not in callers and len(callers) == 2:
                break
            callers[module] = frame.f_code.co_name
    return ", for ".join(f"{module}.{function}" for module, function in callers.items()) or "a script"


@cache
def _sources() -> dict[str, str]:
    """Our `.sh` files as they are sent, the longest first."""
    package = Path(shell.__file__).parent
    names = (path.relative_to(package).as_posix() for path in package.rglob("*.sh"))
    return dict(sorted(((name, shell.source(name)) for name in names), key=lambda each: -len(each[1])))


@cache
def _vocabulary() -> frozenset[str]:
    errors = "not found cannot open create access " + " ".join(map(os.strerror, errno.errorcode))
    return frozenset(re.findall(_BARE, " ".join([errors, *_sources().values()]).lower()))
