"""What a job uses beyond its own program: the files that its shell scripts source or run, and folders.

No branch is followed. All that a script names counts, unless it somewhere tests for, makes or removes it.
So this is no proof that a job can't run, and is good only for missing what was once there.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise

from fleetdeploy.formats.job_scripts import (
    ASSIGNMENT,
    Need,
    Shell,
    is_failure,
    programs_in,
    resolved,
    simple_commands,
)
from fleetdeploy.model import paths
from fleetdeploy.regex import regex

_UNKNOWN = "?"  # for a value that can't be told: as a wildcard, it ends a plain path
_ITSELF = "BASH_SOURCE"  # set in any script, and not in the job's own command
_DEEPEST, _MOST_SCRIPTS, _MOST_USES, _LONGEST_VALUE = 3, 40, 100, 300
_PATIENCE = 4  # the commands within which a failed test must end the script, to be no guard

# Packages are watched as such, and the rest comes and goes.
_NOT_ITS_OWN = regex(
    r"/(?:s?bin|lib\w*|usr(?!/local/)|snap|nix|dev|proc|sys|run|var/(?:run|lock|cache))(?:/|$)"
)
_NO_SHELL_SCRIPT = regex(r"(?:.*/\.[^/]*|.*\.(?:py|rb|pl|php|lua|[cm]?[jt]s|jar|env))", re.DOTALL)
_LIKE_A_PATH = regex(r"(?:~|/?[a-z._][\w.-]*|/Users|/Volumes)/|/[a-z][\w.-]*$")
_WITHIN_A_WORD = regex(
    r"""(?<=[\s'"(])/(?!tmp/|var/tmp/)[a-z][\w.-]*/[^\s'"(),;]+"""
)  # as in ".backup /b/x.db"
_LIKE_A_KEY = regex(r"[a-z\d][A-Z][\w/+]*[a-z\d][A-Z]")  # base64 has slashes too
_HERE_DOCUMENT = regex(r"""(?ms)<<-?[ \t]*['"\\]?(\w+)['"]?([^\n]*)\n.*?(?:^\t*\1$|\Z)""")
_SUBSTITUTION = regex(r"\$\(([^()]*)\)|`([^`]*)`")
_GROUPING = regex(r"[()]|(?<![^\s;])[{}](?![^\s;])")
_VARIABLE = regex(r"\$(?:(\w+)|\{(\w+)(?:\[0])?([^{}]*)\})")
_LEADING = (
    "if",
    "then",
    "elif",
    "else",
    "while",
    "until",
    "do",
    "!",
    "export",
    "local",
    "readonly",
    "declare",
)
_TEST = regex(r"test|\[\[?|-[a-zL]")
_REMOVING = ("rm", "rmdir", "mount", "umount", "mountpoint")
_NAMING_NO_FOLDER = ("echo", "printf", "logger", "ssh", "docker", "podman", "for", "case", "mktemp")


class Uses:
    """Of one job. A path that ends in a slash is a folder's."""

    def __init__(self, texts: Mapping[str, str], search: Sequence[str]) -> None:
        """`texts` are the scripts read so far, and `search` is the job's PATH."""
        self._texts, self._search = texts, search
        self._found: dict[Need, None] = {}
        self._optional: set[str] = set()  # each with all below it
        self._made: set[str] = set()  # and these with all above
        self._entered: set[str] = set()
        self.written: set[str] = set()  # the files that it plainly writes
        self.scripts: set[str] = set()  # those to read; of a folder, all that are in it

    def of(self, command: str, home: str | None, folder: str | None, values: Mapping[str, str]) -> list[Need]:
        self._read(command, Shell(home, folder), {**values, "HOME": home or _UNKNOWN})
        spared = {each for path in self._made for each in paths.ancestors(path)} | {home, "/tmp", "/var/tmp"}
        optional = self._optional | self._made
        return [
            need
            for need in self._found
            if (path := need.path.rstrip("/")) and path not in spared and not _NOT_ITS_OWN.match(path)
            if optional.isdisjoint([path, *paths.ancestors(path)])
        ][:_MOST_USES]

    def _read(self, text: str, shell: Shell, values: dict[str, str]) -> None:
        missed: dict[str, int] = {}  # the paths whose absence it tests for, and at which command
        for number, (words, redirected, is_negated) in enumerate(_commands_in(text, values)):
            if _TEST.fullmatch(words[0]):
                tested = filter(None, (_plain(word, shell) for word in words if "/" in word or "." in word))
                if is_negated:
                    missed |= dict.fromkeys(tested, number)
                else:
                    self._optional.update(tested)
            elif is_failure(words) or words[0] == "die":
                missed = {path: at for path, at in missed.items() if number - at > _PATIENCE}
            else:
                self._run(words, shell, values)
            targets = [*(word for word in redirected if ">" in redirected[word]), *_targets(words)]
            self.written.update(filter(None, (_plain(word, shell) for word in targets)))
            self._add_folders([posixpath.dirname(word) + "/" for word in redirected if "/" in word], shell)
        self._optional.update(missed)

    def _run(self, words: list[str], shell: Shell, values: dict[str, str]) -> None:
        program, operands = posixpath.basename(words[0]), [each for each in words[1:] if each[:1] != "-"]
        named = [_plain(each, shell) for each in operands]
        if all(map(ASSIGNMENT.fullmatch, words)):
            for name, _, value in (word.partition("=") for word in words):
                values[name] = re.sub(r"^~(?=/|$)", lambda _: values["HOME"], value)[:_LONGEST_VALUE]
                # A program that it starts may take the folder from there.
                if _WITHIN_A_WORD.fullmatch(f" {value}", 1) and not _LIKE_A_KEY.search(value):
                    self._found |= {Need(f"{path}/", "enter"): None} if (path := _plain(value, shell)) else {}
        elif program in ("cd", "pushd", "popd"):
            shell.folder = named[0] if named else shell.home if program == "cd" else None
            self._add_folders([f"{shell.folder}/"] if shell.folder else [], shell)
        elif program == "mkdir" or (program == "install" and "-d" in words):
            self._made.update(filter(None, (_plain(re.sub(r"[?*]", "_", each), shell) for each in operands)))
        elif program in _REMOVING:
            self._optional.update(filter(None, named))
        elif program == "run-parts":
            for folder in (f"{each}/" for each in named if each and self._wants(f"{each}/", shell)):
                for path in (
                    each for each in self._texts if re.fullmatch(rf"{re.escape(folder)}[\w-]+", each)
                ):
                    self._follow(path, shell, values)
        elif program not in _NAMING_NO_FOLDER:
            self._optional.update(filter(None, named[:-1] if program == "mv" else ()))
            self._add_programs(words, shell, values)
            # What it is told to leave out may well go.
            wanted = [
                word.rpartition("=")[2]
                for before, word in pairwise(words)
                if before != "--exclude" and not word.startswith("--exclude")
            ]
            texts = (each for each in words[1:] if each not in dict(programs_in(words)))
            wanted += [
                path for each in texts if each[:9] != "--exclude" for path in _WITHIN_A_WORD.findall(each)
            ]
            plain = (each for each in wanted if _LIKE_A_PATH.match(each) and not _LIKE_A_KEY.search(each))
            self._add_folders([each for each in plain if each not in dict(programs_in(words))], shell)

    def _add_programs(self, words: list[str], shell: Shell, values: dict[str, str]) -> None:
        is_sourced = words[0] in (".", "source")
        for word, use in programs_in(words):
            if use == "shell":
                if shell.depth < _DEEPEST:
                    self._read(word, replace(shell, depth=shell.depth + 1), dict(values))
            elif use == "seek":
                # Only for the job's own command, or each word of each script would be looked for.
                for folder in (
                    self._search if _ITSELF not in values and re.fullmatch(r"\w[\w.-]*", word) else ()
                ):
                    self._follow(posixpath.join(folder, word), shell, values)
            elif path := _plain(word, shell):
                # What the job's own command runs is judged more strictly, by `needs_of`.
                self._found |= {Need(path, use): None} if _ITSELF in values else {}
                self._follow(path, shell, values, is_sourced=is_sourced)

    def _wants(self, path: str, shell: Shell) -> bool:
        is_within_bounds = shell.depth < _DEEPEST and (
            len(self.scripts) < _MOST_SCRIPTS or path in self.scripts
        )
        if is_within_bounds and not (_NOT_ITS_OWN.match(path) or _NO_SHELL_SCRIPT.fullmatch(path)):
            self.scripts.add(path)
            return True
        return False

    def _follow(self, path: str, shell: Shell, values: dict[str, str], *, is_sourced: bool = False) -> None:
        if path in self._entered or not self._wants(path, shell) or path not in self._texts:
            return
        self._entered.add(path)
        inner = values | {_ITSELF: path} | ({} if is_sourced else {"0": path})
        self._read(self._texts[path], replace(shell, depth=shell.depth + 1), inner)
        if is_sourced:
            values |= {name: value for name, value in inner.items() if name != _ITSELF}

    def _add_folders(self, words: list[str], shell: Shell) -> None:
        """A word may name a folder, or a file in one."""
        for word in words:
            start = re.split(r"[?*\[{$]|::", word)[0]
            whole = [start] if start == word or word.startswith(f"{start}::") else []
            for path in filter(None, (_plain(each, shell) for each in (*whole, posixpath.dirname(start)))):
                self._found[Need(f"{path}/", "enter")] = None


def _targets(words: list[str]) -> list[str]:
    program, operands = posixpath.basename(words[0]), [each for each in words[1:] if each[:1] != "-"]
    if program in ("tee", "touch", "sponge", "mv", "cp"):
        return operands[-1:] if program in ("mv", "cp") else operands
    return [
        word for before, word in pairwise(words) if re.fullmatch(r"-[a-zA-Z]*[oO]|--out(?:put|file)?", before)
    ]


def _plain(word: str, shell: Shell) -> str | None:
    path = resolved(word, shell)
    return paths.normal(path) if path and path.isprintable() else None


def _commands_in(text: str, values: Mapping[str, str]) -> Iterator[tuple[list[str], dict[str, str], bool]]:
    """Their words, their redirections, and whether what follows is for when they fail.

    Each is expanded only once the one before it has been dealt with.
    """
    text = _HERE_DOCUMENT.sub(r"\2", text.replace("\r", "").replace("\\\n", ""))
    for line in text.split("\n"):
        count = 1
        while count:
            line, count = _SUBSTITUTION.subn(lambda found: _output(found[1] or found[2] or "", values), line)
        for words, redirected, joint in simple_commands(_GROUPING.sub(" ; ", line)):
            if expanded := [_expanded(word, values) for word in dropwhile(_LEADING.__contains__, words)]:
                yield (
                    expanded,
                    {_expanded(word, values): sign for word, sign in redirected.items()},
                    joint == "||" or "!" in words,
                )


def _output(command: str, values: Mapping[str, str]) -> str:
    """Of the commands by which a script finds its own folder."""
    words = [word.strip("\"';") for word in command.split()]
    operand = _expanded(next((word for word in words[1:] if word[:1] != "-"), _UNKNOWN), values)
    if words[:1] == ["dirname"]:
        operand = posixpath.dirname(operand)
    elif not (words[:1] in (["readlink"], ["realpath"]) or (words[:1] == ["cd"] and "pwd" in words)):
        return _UNKNOWN
    return operand if re.fullmatch(r"/[\w./@+ -]*", operand) else _UNKNOWN


def _expanded(word: str, values: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        known, operator = values.get(found[1] or found[2]), found[3] or ""
        if default := re.match(r":?[-=](.*)", operator):
            return known or _expanded(default[1], values)
        if known and operator == "%/*":
            return posixpath.dirname(known)
        return known if known and (not operator or re.match(r":?\?|%/$", operator)) else _UNKNOWN

    return _VARIABLE.sub(value, word)
