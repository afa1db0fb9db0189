"""What a cron job's command does, however it is spelt, and whose job it is where agents share a crontab."""

import posixpath
import re
from collections.abc import Mapping

from fleetdeploy import shell
from fleetdeploy.formats.crontab import CronJob, essence, split_at_input
from fleetdeploy.model import paths
from fleetdeploy.model.watch import CrontabUsers
from fleetdeploy.regex import regex

_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_WORD = rf"""(?:{_QUOTED}|[^\s;&|<>()'"\\])+"""
_TOKEN = regex(rf"(?P<joint>&&|\|\||[;&|(])|(?P<sign>\d?[<>]+&?|\))|(?P<word>{_WORD})|\S", re.DOTALL)
_PIECE = regex(rf"""{_QUOTED}|[^'"\\]+""", re.DOTALL)
_EXPORT = regex(rf"export HOME=(?P<home>{_WORD}) ?; ?", re.DOTALL)
_HOME_VARIABLE = regex(r"(?<!\\)(?:\$HOME(?!\w)|\$\{HOME\})")
_OPTION_OR_NAME = regex(r"[\w-]+=")

Meaning = tuple[tuple[str, str], ...]

_WITH_OWNER = regex(r"(?P<name>.+) \(agent (?P<agent>\S+)\)")


def uses_home(command: str) -> bool:
    return bool(re.search(r"~|\bHOME\b", command))


def with_home(command: str, home: str) -> str:
    return f"export HOME={shell.quote(home)}; ".replace("%", "\\%") + command


def exported_home(command: str) -> str | None:
    """The one that `with_home` gave it."""
    found = _EXPORT.match(essence(command))
    return _expanded(found["home"].replace("\\%", "%"), "~") if found else None


def meaning(
    command: str, start: str, home: str | None = None, accounts: Mapping[str, str] | None = None
) -> Meaning:
    """Equal for commands that do the same. cron starts them in `start`, which is their home by default.

    `accounts` has the homes that `~NAME` stands for, whatever HOME is.
    """
    text, its_input = split_at_input(essence(command))
    text, home, folder = text.replace("\\%", "%"), home or start, start
    if exported := _EXPORT.match(text):
        text, home = text[exported.end() :], _expanded(exported["home"], home)
    told: list[tuple[str, str]] = []
    simple: list[tuple[str, str]] = []
    for token in _TOKEN.finditer(f"{text} ;"):
        if token["word"]:
            word = _expanded(_without_account(token[0], accounts or {}), home)
            simple.append(("word", _placed(word, folder, is_program=not simple)))
        elif not token["joint"]:
            simple.append(("sign", token[0]))
        elif token[0] in (";", "&&") and simple[:1] == [("word", "cd")] and len(simple) <= 2:
            to = posixpath.normpath(posixpath.join(folder, simple[1][1] if simple[1:] else home))
            told += [("cd", to)] if to != folder else []
            folder, simple = to, []
        elif simple or token[0] != ";":
            told += [*simple, ("joint", token[0])]
            simple = []
    return (*told, ("input", its_input))


def _without_account(word: str, accounts: Mapping[str, str]) -> str:
    found = re.match(r"(\w+=|)~([^/]+)", word)
    if not found or found[2] not in accounts:
        return word
    return found[1] + shell.quote(accounts[found[2]]) + word[found.end() :]


def _expanded(word: str, home: str) -> str:
    """Without its quotes. What they kept from the shell is escaped instead."""

    def unquoted(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] in "'\\":
            return re.sub(r"[$`*?\[\\]", r"\\\g<0>", piece[1:-1] if piece[0] == "'" else piece[1:])
        if piece[0] == '"':
            piece = re.sub(r"[*?\[]", r"\\\g<0>", piece[1:-1].replace('\\"', '"'))
        return _HOME_VARIABLE.sub(lambda _: home, piece)

    return _PIECE.sub(unquoted, re.sub(r"^(\w+=)?~(?=/|$)", r"\1${HOME}", word))


def _placed(word: str, folder: str, *, is_program: bool) -> str:
    """A path as seen from the folder. A program with no slash is sought in PATH, and so is another one."""
    if is_program and "/" not in word:
        return word
    lead = named[0] if (named := _OPTION_OR_NAME.match(word)) else ""
    path = re.sub(r"(?<!:)/(?:\.?/)+", "/", word[len(lead) :])
    if path.startswith("/") and f"{path}/".startswith(inside := folder.rstrip("/") + "/"):
        path = path[len(inside) :] or "./" * path.endswith("/") or "."
    path = path.removeprefix("./") or path
    return lead + (f"./{path}" if is_program and not lead and not path.startswith("/") else path)


def with_owner(name: str, agent: str) -> str:
    return f"{name} (agent {agent})"


def without_owner(name: str) -> str:
    return found["name"] if (found := _WITH_OWNER.fullmatch(name)) else name


def owner_of(job: CronJob, users: CrontabUsers) -> str | None:
    """The agent that its marks name, or else that its command points to. None if that could be several.

    For an agent of which only the home is known, it is that home.
    """
    if job.is_marked and (found := _WITH_OWNER.fullmatch(job.name or "")):
        return found["agent"]
    suspects = homes = users.homes
    # We export any other home than cron's, so a job of ours that uses one tells which it was written for.
    if job.is_marked and uses_home(job.command):
        home = exported_home(job.command) or users.cron_home
        suspects = {agent: each for agent, each in homes.items() if each == home}
        if not suspects and (users.home != users.cron_home or paths.is_under(home, users.cron_home)):
            return home
        suspects = suspects or homes
    if len(suspects) == 1:
        return next(iter(suspects))
    named = [agent for agent in suspects if _mentions(job.command, agent)]
    deepest = max((home for home in suspects.values() if _mentions(job.command, home)), key=len, default=None)
    housed = [agent for agent, home in suspects.items() if home == deepest]
    return next((agents[0] for agents in (named, housed) if len(agents) == 1), None)


def name_for(job: CronJob, users: CrontabUsers, names: set[str]) -> str | None:
    """As this agent knows it among these names: only its own has the bare name."""
    if job.name is None:
        return None
    owner, bare = owner_of(job, users), without_owner(job.name)
    if owner not in (None, users.agent):
        return with_owner(bare, str(owner)) if job.name == bare else job.name
    is_displaced = job.name == bare and with_owner(bare, users.agent) in names
    return with_owner(bare, "unknown") if is_displaced else bare


def _mentions(command: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", command))
