"""What every service manager offers to snapshots, steps and rollbacks."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import Any, Literal, get_args

from fleetdeploy import shell
from fleetdeploy.errors import CannotLookError
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.masking import Redactor
from fleetdeploy.model.declared import Effect, Rule
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.remote.frames import Frame, Frames
from fleetdeploy.text import joined

KIND = "service"
ON_DEMAND = "on demand"  # stands for both active and inactive
PAUSED = "paused"

Verb = Literal["start", "stop", "restart", "reload", "enable", "disable"]
Records = dict[str, dict[str, Any]]

_CONTROL = shell.source("kinds/service/managers/control.sh")
_OF_A_RUN = frozenset({"invocation", "count", "health"})
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


@frozen
class Question:
    home: str
    redactor: Redactor
    names: tuple[str, ...] = ()  # those that steps name
    everything: bool = False


@mutable
class ManagerReply:
    """A manager may run in several places, such as two folders of runit. With no place, it isn't running."""

    records: dict[str, Fields] = field(default_factory=dict)
    answered: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # by place, why
    problem: str | None = None  # the reply is cut off or makes no sense, so nothing is known


class Manager(ABC):
    functions: str  # its shell code; common.sh says what that must define
    daemon = ""  # if that calls `fd_daemons`, a pattern that finds at least the same processes
    verbs: tuple[Verb, ...] = get_args(Verb)
    # The files that `enable` and `disable` make and remove, as patterns with a gap for the service.
    switches: tuple[str, ...] = ()
    reload_restarts = False  # whether `reload` replaces the processes

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, frames: Frames, question: Question) -> ManagerReply:
        """The reply to `script`. Unless the question is for everything, only the named records are kept."""
        answer, found = ManagerReply(), []
        for place, frame in frames.starting(f"{KIND} {self.name} ").items():
            where = f" from {place}" if place else ""
            silence = f"no answer{where}: {frame.failure}"
            if frame.status and frame.output:
                return ManagerReply(problem=silence)
            if frame.status:
                answer.refused[place] = silence
                continue
            try:
                records = self.parse(frame, question)
            except _MALFORMED:
                # The error's own words might quote a secret.
                return ManagerReply(problem=f"the answer{where} can't be understood")
            answer.answered.append(place)
            found += [(key, place, fields) for key, fields in records.items() if self.keeps(key, question)]
        counts = Counter(key for key, _, _ in found)
        held_up = replies.held_up(frames["stopped processes"].text)
        for key, place, fields in found:
            if held_up.intersection(fields.pop(replies.PIDS, ())) and fields["active"] == "active":
                fields["active"] = PAUSED
            unique = key if counts[key] == 1 else f"{key} ({place})"
            answer.records[unique] = fields | ({"_place": place} if place else {})
        return answer

    def probe(self, name: str) -> str:
        """Shell code that reports one service, for `find`. Several managers' probes may share a script."""
        return script([(self, Question("/", Redactor(), (name,)))])

    def find(self, frames: Frames, name: str, home: str, redactor: Redactor) -> tuple[str, Fields] | None:
        """The service's key and record, or None if it isn't this manager's. Raises CannotLookError."""
        answer = self.read(frames, Question(home, redactor, (name,)))
        if len(answer.records) > 1:
            raise CannotLookError(f"more than one {self.name} has `{name}`: {joined(sorted(answer.records))}")
        silence = answer.problem or next(iter(answer.refused.values()), None)
        if silence and not answer.records:
            raise CannotLookError(f"{self.name}: {silence}")
        return next(iter(answer.records.items()), None)

    def control(self, verb: str, name: str) -> str:
        """One shell command that needs nothing else, waits for the outcome, and says why it failed."""
        if verb not in self.verbs:
            raise ValueError(f"{self.name} can't {verb} a service; it can {joined(self.verbs)}")
        if not name or name.startswith(("-", ".")) or not name.isprintable() or set(name) & set("/*?["):
            raise ValueError("this is not the name of one service")
        subject = f"fd_manager={self.name} fd_name={shell.quote(self.full_name(name))}"
        code = f"{_CONTROL}{replies.COMMON}{self.functions}{subject}\nfd_locate; fd_{verb}"
        # A daemon that we start must not hold the connection's descriptors.
        return f"( {code}\n) </dev/null 3>&- 4<&-"

    def promise(self, verb: str, key: str, record: Fields) -> Effect:
        """What `control` will change in the record, which is the service as it is just before."""
        retires, needed = verb in ("stop", "disable"), is_needed(verb, record)
        place = KIND, self.name, key
        if verb in ("enable", "disable"):
            want = {"enabled": f"{verb}d"} if needed else {}
            return Effect(*place, want, may_change=frozenset({"runlevels"}), may_be_gone=retires)
        if record["active"] == ON_DEMAND or (record["active"] == "failed" and _is_a_job(key, record)):
            return Effect(*place, {} if retires else {"active": ON_DEMAND}, may_be_gone=retires)
        if not needed or (verb == "reload" and not self.reload_restarts):
            return Effect(*place, {"active": record["active"] if retires else "active"}, may_be_gone=retires)
        moving = _OF_A_RUN.intersection(record)
        restarts = {"restarts": self.restarts_after(verb, record)} if "restarts" in record else {}
        if retires:
            # A container that ends with an error when told to stop has stopped all the same.
            stopped = {"invocation": ""} if "health" in record else {"active": "inactive"}
            return Effect(
                *place, stopped, may_change=moving | {"active"}, may_become=restarts, may_be_gone=True
            )
        must_change = moving & {"invocation"} if verb != "start" else frozenset()
        return Effect(*place, {"active": "active", **restarts}, may_change=moving, must_change=must_change)

    def side_effects(self, verb: str, key: str) -> list[Rule]:
        """What else `control` changes: the files that switch the service on and off may be watched."""
        name = escape_path(self.full_name(key))
        switches = self.switches if verb in ("enable", "disable") else ()
        return [
            Rule("file", ("added", "removed"), each.format(name), reason=f"{verb} {key}") for each in switches
        ]

    def full_name(self, name: str) -> str:
        """As the manager spells it."""
        return name

    def key(self, name: str) -> str:
        return name

    def keeps(self, key: str, question: Question) -> bool:
        return question.everything or key in question.names

    def restarts_after(self, verb: str, record: Fields) -> int:
        """What `restarts` is once we have started, stopped or restarted it. Any other count is a crash."""
        return 0

    def arguments(self, question: Question) -> list[str]:
        """Those of its `fd_list_services`."""
        return []

    @abstractmethod
    def parse(self, frame: Frame, question: Question) -> Records:
        """One place's records. It may raise whatever malformed input leads to."""


def script(questions: Iterable[tuple[Manager, Question]]) -> str:
    """Reports a frame for each place of each manager. It starts nothing and creates no file."""
    calls, defined, patterns = "", None, list[str]()
    for manager, question in questions:
        patterns += ["-e", manager.daemon] if manager.daemon else []
        calls += "" if manager.functions == defined else manager.functions
        calls += f"fd_manager={manager.name}\n" + shell.call("fd_list_services", *manager.arguments(question))
        defined = manager.functions
    scanning = shell.call("fd_scan_processes", *patterns)
    return f"{replies.FUNCTIONS}{scanning}{calls}unset fd_suspects\n" if calls else ""


def worst_state(states: Mapping[str, int]) -> str:
    """The state of a service that has several processes: the one that most needs attention."""
    order = ("failed", "activating", "deactivating", "active", "inactive")
    return min(states, key=lambda state: order.index(state) if state in order else -1)


def is_needed(verb: str, record: Fields) -> bool:
    active, enabled = str(record["active"]), str(record["enabled"])
    return {
        "start": active != "active",
        "stop": active not in ("inactive", "failed"),
        "enable": enabled != "enabled",
        "disable": enabled.startswith("enabled"),
    }.get(verb, True)


def _is_a_job(key: str, record: Fields) -> bool:
    """What runs on demand has no `invocation`, and neither has a timer, a socket or a path."""
    return "invocation" not in record and not key.endswith((".timer", ".socket", ".path"))
