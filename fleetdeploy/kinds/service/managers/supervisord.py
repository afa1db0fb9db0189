"""supervisord's programs. Each daemon is a place, known by its configuration file."""

import re
from collections import Counter, defaultdict
from itertools import takewhile
from typing import Any

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.service import code
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import Manager, Question, Records, worst_state
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

_STATES = {
    "RUNNING": "active", "STARTING": "activating", "BACKOFF": "activating", "STOPPING": "deactivating",
    "STOPPED": "inactive", "EXITED": "inactive", "FATAL": "failed", "UNKNOWN": "failed",
}  # fmt: skip
_STATUS = regex(rf"(\S+) +({'|'.join(_STATES)})\b(?: +pid (\d+))?.*")
_PROGRAMS = ("program", "fcgi-program", "eventlistener")


@frozen
class _Section:
    file: str
    options: dict[str, str]


class Supervisord(Manager):
    functions = shell.source("kinds/service/managers/supervisord.sh")
    daemon = "superviso[r]d"
    verbs = ("start", "stop", "restart", "reload")

    def parse(self, frame: Frame, question: Question) -> Records:
        found = replies.parts(frame)
        programs, groups = _sections(replies.named(found, "file "))
        closed = replies.named(found, "closed ")
        starts = replies.Starts.read(found["starts"])
        records = {}
        for key, processes in _processes(from_bytes(found["status"]), programs, groups).items():
            group, _, member = key.partition(":")
            members = [member] if member in programs else groups.get(group, [group])
            own = [programs[name] for name in members if name in programs]
            text = repr([sorted(section.options.items()) for section in own] or sorted(closed.items()))
            files = [section.file for section in own] or closed
            records[key] = {
                **_state(processes, starts),
                "enabled": _enablement(own),
                **replies.definition(
                    text,
                    {name: programs[name].options for name in members if name in programs},
                    question.redactor,
                ),
                **replies.read_from(files, question.home),
                **(_runs(own[0].options, question) if own else {}),
            }
        return records


def _runs(options: dict[str, str], question: Question) -> Fields:
    """supervisord finds a relative program from its own folder, and fills in `%(name)s`."""
    command, folder = options.get("command", ""), options.get("directory", "")
    words = list(takewhile(lambda word: not re.search(r"""[%'"\\]""", word), command.split()))
    words = [] if words and "/" in words[0] and not words[0].startswith("/") else words
    return code.runs(words, None if "%" in folder else folder, question.redactor)


def _sections(files: dict[str, bytes]) -> tuple[dict[str, _Section], dict[str, list[str]]]:
    """The programs, and the members of each `[group:x]`."""
    import configparser

    programs: dict[str, _Section] = {}
    groups = {}
    for path, content in files.items():
        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
        try:
            parser.read_string(from_bytes(content))
        except configparser.Error as error:
            raise ValueError(path) from error
        for section in parser.sections():
            kind, _, name = (word.strip() for word in section.partition(":"))
            if kind in _PROGRAMS:
                earlier = programs[name].options if name in programs else {}
                programs[name] = _Section(path, earlier | dict(parser.items(section)))
            elif kind == "group":
                groups[name] = re.findall(r"[^,\s]+", parser.get(section, "programs", fallback=""))
    return programs, groups


def _processes(
    status: str, programs: dict[str, _Section], groups: dict[str, list[str]]
) -> dict[str, list[tuple[str, str]]]:
    """Each service's states and process ids. The copies that `numprocs` makes are one service."""
    services = defaultdict(list)
    for line in filter(None, status.split("\n")):
        if not (row := _STATUS.fullmatch(line)):
            raise ValueError("this is no program's status")
        group = row[1].partition(":")[0]
        services[row[1] if group in groups else group].append((_STATES[row[2]], row[3] or ""))
    # What is written, and that `supervisorctl update` has yet to load.
    loaded = {key.partition(":")[0] for key in services}
    grouped = {name: group for group, members in groups.items() for name in members}
    for name in programs:
        if grouped.get(name, name) not in loaded:
            services[f"{grouped[name]}:{name}" if name in grouped else name] = [("inactive", "")]
    return services


def _state(processes: list[tuple[str, str]], starts: replies.Starts) -> dict[str, Any]:
    states = Counter(state for state, _ in processes)
    pids = [pid for _, pid in processes if pid]
    return {"active": worst_state(states), "count": states["active"], **starts.fields(pids)}


def _enablement(sections: list[_Section]) -> str:
    starts = [
        each.options.get("autostart", "true").lower() in ("true", "yes", "on", "1") for each in sections
    ]
    return "enabled" if any(starts) else "disabled" if starts else "none"
