"""The rules on files that would reach an agent in a form that their reader can't parse."""

import codecs
import contextlib
import json
import os
import posixpath
import re
import secrets
import shutil
import subprocess
import threading
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError, FormatError
from fleetdeploy.formats.crontab import checked_schedule, has_unescaped_percent, parse_crontab
from fleetdeploy.formats.yaml import composed
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.rendered import AgentStep, RenderedFiles
from fleetdeploy.lint.sources import MOST_BYTES
from fleetdeploy.masking import MASK
from fleetdeploy.model.watch import Watch
from fleetdeploy.snapshot.parallel import for_each
from fleetdeploy.steps.cron import CronStep
from fleetdeploy.text import decode_file, from_bytes, joined, to_bytes

_RULE = "rendered-syntax"

_JSON_WITH_COMMENTS = re.compile(
    r"(?:[tj]sconfig[\w.-]*|\.?devcontainer|\.eslintrc|openclaw|clawdbot|moltbot|\.vscode/\w+)\.json$"
)
_SHEBANG = re.compile(r"#! ?\S*/(?:env (?:-S )?)?(?P<shell>\w+)")

_LANGUAGES = {
    ".json": "JSON",
    ".yaml": "YAML",
    ".yml": "YAML",
    ".toml": "TOML",
    ".sh": "bash",
    ".bash": "bash",
}
_PARSERS: dict[str, Callable[[str], object]] = {"JSON": json.loads, "YAML": composed, "TOML": tomllib.loads}
SHELLS = ("sh", "bash")
_SECONDS = 20
_SCRIPTS_IN_A_BATCH = 50
# bash quotes the word at which it stopped. Unless that is the shell's own, it may be a piece of a secret.
_OWN_WORDS = r"[^\w\s]{1,3}|newline|if|then|elif|else|fi|case|esac|for|while|until|do|done|in"
_QUOTED_WORD = re.compile(rf"`(?!(?:{_OWN_WORDS})'[^']*$).*")
# Shorter ones may be operators, as in `-eq`.
_NAME = re.compile(r"\b([A-Za-z_]\w{2,})", re.ASCII)
# Reserved words; builtins that take `a=(b)`; and those that dash refuses as a function's name.
_WORDS = """then elif else case esac for select while until done function time coproc alias declare let
typeset break continue eval exec exit export local readonly return set shift times trap unset"""
_PARSED_WORDS = frozenset(_WORDS.split())

_PERCENT = "cron ends a command at `%` and feeds it the rest as input; write `\\%`"
_FINAL_NEWLINE = "cron ignores or rejects a file with no final newline; add one"
_CRLF = "cron takes CRLF for part of a line; save it with LF"
_SYSTEM_FILE = re.compile(r"/etc/crontab|.*/cron\.d/[^/]+")
_USER_FILE = re.compile(r".*/(?:crontabs/[^/]+|\.?crontab|[^/]+\.cron(?:tab)?)")
# cronie's and OpenBSD's random ranges and quiet prefix, and FreeBSD's intervals.
_OTHER_CRONS = re.compile(r".*~.*|-.*|@\d+|@every_\w+")

_JINJA_NAME = re.compile(
    r"(?<![$@{])\{(?:\{-?|%-? *(?:if|for \w+ in)(?: not)?) *(?P<name>\w+)(?P<dot>\.\w+)?[^\n{}]*[}%]\}"
)
_Problem = tuple[Text, int, str, str]  # the file, line, rule and message
_Problems = dict[_Problem, list[str]]  # each with the agents that have it


def check_outputs(rendered: RenderedFiles) -> Iterator[Hit]:
    """rendered-syntax: what a template renders must parse as what its destination says it is."""
    outputs = list(_outputs(rendered))
    valid = {
        name: surely_valid(name, list({text for language, text, *_ in outputs if language == name}))
        for name in SHELLS
    }
    agents: _Problems = defaultdict(list)
    problem_in = cache(_problem_in)
    for language, text, source, agent in outputs:
        if text not in valid.get(language, ()) and (error := problem_in(language, text)):
            line = error.line or 1
            what = f"line {line} of the output is not valid {language}: {error.what}"
            agents[source, line, _RULE, what].append(agent)
    return _as_hits(agents)


def _as_hits(problems: _Problems) -> Iterator[Hit]:
    for (text, line, rule, message), names in problems.items():
        for_whom = f" (for {joined(list(dict.fromkeys(names)))})" if rule == _RULE else ""
        yield Hit.on_line(text, line, rule, message + for_whom)


def _outputs(rendered: RenderedFiles) -> Iterator[tuple[str, str, Text, str]]:
    """The language, text, template and agent of each output that can be parsed."""
    for agent_step in rendered.agent_steps:
        for file in agent_step.files if agent_step.ready.entry.type == "template" else ():
            shipped, text = rendered.source_of(file), decode_file(file.content, "replace")
            if shipped and (language := _language(file.path, text)):
                yield language, text, shipped.text, agent_step.agent


def _language(path: str, text: str) -> str | None:
    if shebang := _SHEBANG.match(text):
        return {"sh": "sh", "dash": "sh", "ash": "bash", "bash": "bash"}.get(shebang["shell"])
    return None if _JSON_WITH_COMMENTS.search(path) else _LANGUAGES.get(posixpath.splitext(path)[1].lower())


def _problem_in(language: str, text: str) -> FormatError | None:
    try:
        if language in _PARSERS:
            _PARSERS[language](text)
        else:
            _check_script(language, text)
    except FormatError as error:
        return error
    except json.JSONDecodeError as error:
        return FormatError(error.msg, error.lineno)
    except (ValueError, RecursionError) as error:
        if place := re.fullmatch(r"(?s)(.*) \(at line (\d+), column \d+\)", str(error)):
            return FormatError(place[1], int(place[2]))
        return FormatError(str(error), text.count("\n") + 1)
    return None


def _check_script(language: str, text: str) -> None:
    """Raises FormatError. `-n` runs nothing, and the program is ours to choose, never the shebang's."""
    command = _parser(language)
    try:
        result = _run(command, to_bytes(text))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotLookError(f"`{language} -n` did not finish; check that {command[0]} works") from error
    if result.returncode:
        said = re.search(r"(\d+): (.*)", result.stderr.decode(errors="replace").removeprefix(command[0]))
        if not said:
            raise FormatError("a syntax error")
        raise FormatError(_QUOTED_WORD.sub(MASK, said[2]), int(said[1]))


def surely_valid(language: str, texts: Sequence[str]) -> set[str]:
    """A large fleet gets thousands of scripts, most of which differ only in names.

    Only a parser's success is taken from here. Whatever else happened, `_check_script` will tell.
    """
    alike = defaultdict(list)
    for text in texts:
        alike[_shape(text)].append(text)
    valid = _parsed(language, [first for first, *_ in alike.values()])
    return {text for each in alike.values() if each[0] in valid for text in each}


def _shape(text: str) -> tuple[object, ...]:
    """With a number for each name that means nothing to a parser."""
    parts = _NAME.split(text)
    numbers = {
        name: name if name in _PARSED_WORDS else at for at, name in enumerate(dict.fromkeys(parts[1::2]))
    }
    return (*parts[0::2], *map(numbers.get, parts[1::2]))


def _parsed(language: str, texts: Sequence[str]) -> set[str]:
    """A shell starts their parsers faster than Python does."""
    valid: set[str] = set()
    parser = " ".join(map(shell.quote, _parser(language))) if texts else ""

    def parse(batch: Sequence[str]) -> None:
        end = secrets.token_hex(16)  # a here-document takes one process less than a pipe
        lines = (
            f"{parser} >&2 <<'{end}' && echo {number}\n{text}\n{end}\n"
            for number, text in enumerate(batch)
            if "\0" not in text
        )
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            passed = _run(["/bin/sh"], to_bytes("".join(lines))).stdout.split()
            valid.update(text for number, text in enumerate(batch) if b"%d" % number in passed)

    batches = [
        texts[start : start + _SCRIPTS_IN_A_BATCH] for start in range(0, len(texts), _SCRIPTS_IN_A_BATCH)
    ]
    for_each(batches, parse, os.cpu_count() or 1, threading.Event())
    return valid


def _parser(language: str) -> list[str]:
    program = shutil.which(language) or shutil.which(language, path="/bin:/usr/bin")
    if not program:
        raise CannotLookError(f"there is no `{language}` here to check a rendered script with; install it")
    # A script may turn extended globs on for itself, which parsing alone would not notice.
    return [program, "-n", *(["-O", "extglob"] if language == "bash" else [])]


def _run(command: list[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, input=stdin, capture_output=True, env={"LC_ALL": "C"}, timeout=_SECONDS)


def check_crontabs(rendered: RenderedFiles) -> Iterator[Hit]:
    """cron-percent, cron-final-newline and rendered-syntax, for what cron will read."""
    agents: _Problems = defaultdict(list)
    for agent_step in rendered.agent_steps:
        for problem in _cron_problems(rendered, agent_step):
            agents[problem].append(agent_step.agent)
    return _as_hits(agents)


def _cron_problems(rendered: RenderedFiles, agent_step: AgentStep) -> Iterator[_Problem]:
    step, entry = agent_step.ready.step, agent_step.ready.entry
    document = rendered.fleet.inventory.document
    if isinstance(step, CronStep) and step.state == "present" and has_unescaped_percent(step.command or ""):
        yield rendered.inventory_text, document.place(entry.routes["command"]).line, "cron-percent", _PERCENT
    for file in agent_step.files:
        has_user_column = _user_column(file.path, agent_step.watch)
        if has_user_column is None or len(file.data) > MOST_BYTES or file.content.startswith(b"#!"):
            continue
        shipped = rendered.source_of(file)
        for line, rule, message in _in_crontab(from_bytes(file.content), has_user_column):
            if shipped:
                yield shipped.text, line, rule, message
            else:
                yield rendered.inventory_text, document.place(entry.route).line, rule, message


def _user_column(path: str, watch: Watch) -> bool | None:
    """None if the file is no crontab."""
    for source in watch.cron:
        if source.path == path:
            return source.has_user_column
    if _SYSTEM_FILE.fullmatch(posixpath.normpath(path)):
        return True
    return False if _USER_FILE.fullmatch(path) else None


def _in_crontab(text: str, has_user_column: bool) -> Iterator[tuple[int, str, str]]:
    """The line, rule and message of each problem."""
    crontab = parse_crontab(text, has_user_column=has_user_column)
    if text and not text.endswith("\n"):
        yield len(crontab.lines), "cron-final-newline", _FINAL_NEWLINE
    if "\r" in text:
        yield text.count("\n", 0, text.index("\r")) + 1, _RULE, _CRLF
    for number, line in enumerate(crontab.lines, 1):
        if line.strip() in crontab.invalid:
            shape = "a schedule, a user and a command" if has_user_column else "a schedule and a command"
            yield number, _RULE, f"line {number} of the crontab is neither NAME=value nor {shape}"
    for job in crontab.jobs:
        number = job.index + 1
        if has_unescaped_percent(job.command):
            yield number, "cron-percent", _PERCENT
        if job.user and "/" in job.user:
            yield number, _RULE, f"line {number} of the crontab has no user before its command"
        try:
            if not _OTHER_CRONS.fullmatch(job.schedule):
                checked_schedule(job.schedule)
        except FormatError as error:
            yield number, _RULE, f"line {number} of the crontab: {error.what}"


def check_copies(rendered: RenderedFiles) -> Iterator[Hit]:
    """template-copied and crlf-shebang: files that `copy` would ship broken."""
    variables = rendered.fleet.inventory.variable_names
    staying_templates = {
        shipped.text
        for agent_step in rendered.agent_steps
        for file in agent_step.files
        if file.path.endswith(".j2") and (shipped := rendered.source_of(file))
    }
    copies = (rendered.files.get(rendered.resolved(path)) for path in rendered.fleet.copied.contents)
    for text in dict.fromkeys(shipped.text for shipped in copies if shipped):
        if message := _saved_wrongly(text):
            yield Hit.on_line(text, 1, "crlf-shebang", message)
        if text not in staying_templates:
            yield from _meant_as_template(text, variables)


def _saved_wrongly(text: Text) -> str | None:
    content, path = text.source.content, text.source.path
    if path.lower().endswith(".ps1") or not (
        (b"#" in content and text.text.startswith("#!")) or path.endswith((".sh", ".bash"))
    ):
        return None
    has_mark = content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if has_mark or b"\0" in content[:2]:
        return "a byte order mark or UTF-16 breaks a script's first line; save it as plain UTF-8"
    if re.match(rb"#![^\n]*\r", content):
        return "with CRLF after `#!`, the agent finds no interpreter; save it with LF line ends"
    if re.match(rb"(?!#!)[^\n]*\r\n", content):
        return "a shell takes CRLF for part of each command; save it with LF line ends"
    return None


def our_tags(text: str, variables: set[str], any_name: bool = False) -> Iterator[re.Match[str]]:
    """Docker, Helm and Home Assistant have braces of their own; ours hold the inventory's names."""
    for match in _JINJA_NAME.finditer(text) if "{{" in text or "{%" in text else ():
        if any_name or match["name"] in variables or (match["name"] in ("agent", "fleet") and match["dot"]):
            yield match


def _meant_as_template(text: Text, variables: set[str]) -> Iterator[Hit]:
    if text.head is None and b"{" not in text.source.content:  # spares decoding thousands of files
        return
    for match in our_tags(text.text, variables, any_name=text.source.path.endswith(".j2")):
        if text.code[match.start()] != " ":
            message = "`copy` ships this Jinja as it is; make the step a `template`"
            yield Hit(text, *match.span(), "template-copied", message)
            return
