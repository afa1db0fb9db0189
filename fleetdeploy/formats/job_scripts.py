"""The programs, scripts and folders that a command plainly names. What takes a guess is left out."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from fleetdeploy.formats.crontab import split_at_input
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.masking import MASK
from fleetdeploy.model import paths
from fleetdeploy.regex import regex

# The last is of a bare name, which is sought in PATH.
Use = Literal["execute", "read", "write", "enter", "seek"]

_SHELL = regex(r"(?:ba|da|a|z|k)?sh")
_INTERPRETER = regex(rf"{_SHELL.pattern}|(?:python|pypy|perl|ruby|php|lua)[\d.]*|node(?:js)?|\.|source")
# After these, the next word is still the script.
_PLAIN_FLAG = regex(r"-[uxlqBOE]+|--login")
# Each runs the rest of its words, after its options and this many operands.
_WRAPPERS = {
    "env": 0, "exec": 0, "nice": 0, "ionice": 0, "nohup": 0, "chronic": 0, "setsid": 0, "time": 0,
    "timeout": 1, "flock": 1,
}  # fmt: skip
_GUARDS = ("test", "[", "[[", "!", "command", "which", "type", "hash", "mountpoint", "findmnt", "ls", "stat")
_KEYWORDS = ("if", "for", "while", "until", "case", "eval", "mount")
_BUILT_IN = (
    "echo", "printf", "true", "false", "exit", "exec", "export", "set", "source", "umask", "ulimit", "time",
)  # fmt: skip
_SCRATCH = regex(r"/(?:dev|proc|sys)/")
ASSIGNMENT = regex(r"[A-Za-z_]\w*=.*", re.DOTALL)
_TOKEN = regex(
    r"""(?P<sign>\d*[<>]+&?|&>+)|(?P<joint>[;&|]+)|(?P<word>(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*"|[^\s;&|<>'"\\(`])+)|\S"""
)
_DEEPEST = 3


@frozen
class Need:
    path: str
    use: Use


@mutable
class Shell:
    home: str | None
    folder: str | None
    knows_path: bool = True
    depth: int = 0
    touched: tuple[str, ...] = ()  # what an earlier command may have made


def needs_of(command: str, home: str | None) -> list[Need]:
    """Of a crontab's command. `home` is where it starts, if that is known."""
    text = split_at_input(command)[0].replace("\\%", "%")
    return list(dict.fromkeys(_in_text(text, Shell(home, home))))


def needs_of_program(words: Sequence[str], folder: str | None) -> list[Need]:
    """Of a program that is started with no shell, in that folder. Its words may have lost their quotes."""
    state, found = Shell(None, folder), []
    for number, (word, use) in enumerate(programs_in(list(words))):
        is_whole = not number or "." in posixpath.basename(word)
        if use != "shell" and use != "seek" and is_whole and (path := resolved(word, state)):
            found.append(Need(path, use))
    return [*([Need(folder, "enter")] if folder else []), *found]


def _in_text(text: str, state: Shell) -> Iterator[Need]:
    is_tested = is_fallback = False
    for words, redirected, joint in simple_commands(text):
        if words[0] in _KEYWORDS or (is_tested and words[0] in ("exit", "exec") and not is_failure(words)):
            return  # What follows may be meant not to exist.
        is_tested = is_tested or posixpath.basename(words[0]) in _GUARDS
        if not (is_tested or is_fallback):
            logs = [resolved(word, state) for word, sign in redirected.items() if sign.endswith(">")]
            found = [*_folders_of(redirected, state), *_in_command(words, state)]
            written = (Need(path, "write") for path in logs if path)
            yield from (need for need in (*found, *written) if not _may_be_made(need.path, state))
            others = {resolved(word, state) for word in (*words[1:], *redirected) if words[0] != "cd"}
            others -= {state.folder, state.home, "/", *(need.path for need in found)}
            state.touched += tuple(each.rstrip("/") for each in others if each)
        elif words[0] in ("cd", "pushd", ".", "source", "export"):
            state.folder = None if words[0] in ("cd", "pushd") else state.folder
            state.knows_path = False
        goes_on = joint not in (";", "&")
        is_tested, is_fallback = goes_on and is_tested, goes_on and (is_fallback or joint == "||")


def _folders_of(redirected: Iterable[str], state: Shell) -> Iterator[Need]:
    """The shell starts no command whose output has nowhere to go."""
    for path in filter(None, (resolved(word, state) for word in redirected)):
        if (folder := posixpath.dirname(path)) not in (state.folder, state.home, "/", "/tmp"):
            yield Need(folder, "enter")


def is_failure(words: list[str]) -> bool:
    """`exit 1` gives up, where `exit` or `exit 0` may say that there is nothing to do."""
    return words[0] == "exit" and words[1:] not in ([], ["0"])


def _in_command(words: list[str], state: Shell) -> Iterator[Need]:
    for name, _, value in (word.partition("=") for word in words if ASSIGNMENT.fullmatch(word)):
        state.knows_path = state.knows_path and name != "PATH"
        if name == "HOME":
            state.home = resolved(value, state) if words[0] == "export" else None
    if words[0] in ("cd", "pushd", "popd"):
        to = "~" if words == ["cd"] else words[-1] if len(words) == 2 else "-"
        state.folder = (path := resolved(to, state)) and (path.rstrip("/") or "/")
        yield from [Need(state.folder, "enter")] if state.folder else ()
        return
    for word, use in programs_in(words):
        if use == "shell":
            # A login shell reads a profile, which may set PATH.
            inner = replace(state, knows_path=False, depth=state.depth + 1)
            yield from _in_text(word, inner) if state.depth < _DEEPEST else ()
        elif use == "seek":
            is_plain = re.fullmatch(r"\w[\w.+-]*", word) and word not in _BUILT_IN
            yield from [Need(word, use)] if is_plain and state.knows_path else ()
        elif path := resolved(word, state):
            yield Need(path, use)
    state.knows_path = state.knows_path and words[0] not in (".", "source")


def _may_be_made(path: str, state: Shell) -> bool:
    return any(paths.is_within(path, each) or paths.is_within(each, path) for each in state.touched)


def simple_commands(text: str) -> Iterator[tuple[list[str], dict[str, str], str]]:
    """The simple commands: their words, their redirections by file, and what joins each to the next."""
    words: list[str] = []
    redirected: dict[str, str] = {}
    sign, end = "", -1  # where the last word ended
    for token in _TOKEN.finditer(f"{text} ;"):
        word, bare = token["word"], re.sub(r"'[^']*'", "", token[0])
        if token["joint"]:
            yield from [(words, redirected, token[0])] if words else ()
            words, redirected = [], {}
        elif token["sign"]:
            sign = token[0]
        elif token[0] in "'\"\\":
            return  # A quote is open.
        elif not word or word[0] in "{#" or "$(" in bare or "`" in bare:
            # We stop at a substitution, a subshell or a comment. The first spoils the word that it touches.
            if token[0][0] != "#":
                words = [*(words[:-1] if token.start() == end else words), "$"]
            yield from [(words, redirected, ";")] if words else ()
            return
        elif sign:
            # A substitution that touches the word is part of the file's name.
            is_whole = text[token.end() : token.end() + 1] not in ("`", "(")
            redirected[_unquoted(word)] = sign if is_whole else ""
            sign, end = "", -1
        else:
            words.append(_unquoted(word))
            end = token.end()


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word)) if re.search(r"""['\\]""", word) else word.replace('"', "")


def programs_in(words: list[str]) -> Iterator[tuple[str, Use | Literal["shell"]]]:
    program, rest = "", list[str]()
    for _ in range(len(_WRAPPERS)):
        while words and ASSIGNMENT.fullmatch(words[0]):
            words = words[1:]
        if not words:
            return
        program, rest = posixpath.basename(words[0]), words[1:]
        yield words[0], "execute" if "/" in words[0] else "seek"
        if program not in _WRAPPERS:
            break
        words = _wrapped(rest, _WRAPPERS[program])
        if program == "flock" and words[:1] == ["-c"]:
            yield from ((text, "shell") for text in words[1:2])
            return
    if _INTERPRETER.fullmatch(program):
        script, *more = [word for word in rest if not _PLAIN_FLAG.fullmatch(word)] or ["-"]
        if _SHELL.fullmatch(program) and re.fullmatch(r"-[elux]*c", script):
            yield from ((text, "shell") for text in more[:1])
        elif not script.startswith("-") and ("/" in script or "." in script):
            yield script, "read"


def _wrapped(words: list[str], operands: int) -> list[str]:
    """The command that a wrapper runs, or nothing if an option might take a word that we'd mistake for it."""
    while words and words[0].startswith("-"):
        has_number = len(words) > 1 and words[1].isdecimal()
        if not (has_number or re.fullmatch(r"-[nxi]+|-[nc]?\d+|--(?!chdir)[\w-]+=.*|--nonblock", words[0])):
            return []
        words = words[2 if has_number else 1 :]
    return words[operands:]


def resolved(word: str, state: Shell) -> str | None:
    in_home = paths.after_home(word)
    start, rest = (state.folder, word) if in_home is None else (state.home, in_home)
    if not word or MASK in rest or re.search(r"[$*?\[{\0\n]|^[~-]", rest):
        return None
    if rest.startswith("/"):
        return None if _SCRATCH.match(rest) else rest
    return None if start is None else posixpath.join(start, rest.removeprefix("./"))
