"""One look at one agent: the collectors' fragments joined into a script, and its reply parsed."""

from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.capture import second_looks
from fleetdeploy.capture.link import Link
from fleetdeploy.collectors import configs, cron, locks, secret_files, services
from fleetdeploy.collectors.base import Collector, Look, Stamps
from fleetdeploy.collectors.files import Files
from fleetdeploy.collectors.registry import FIRST, FOLLOWING, QUOTING
from fleetdeploy.formats.frames import Frames
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState
from fleetdeploy.model.watch import Watch

_MOST_SCRIPTS = 10
_MOST_RUNTIME_SCRIPTS = 30


def collect(
    name: str,
    link: Link,
    watch: Watch,
    redactor: Redactor,
    stamps: Stamps | None = None,
    *,
    cleanup: bool = False,
) -> AgentState:
    look = _look(name, link, watch, redactor)
    if watch.runtimes:
        look = _with_runtimes(look, link, cleanup)
        if any(gap.kind == WHOLE_AGENT for gap in look.state.unknown):
            return look.state
    files, waiting = Files(look, stamps), [_Waiting(each) for each in FIRST]
    answered = _ask((*waiting, files, locks.NAMED), look, link, cleanup, is_first=True)
    while files in answered:
        answered = _ask((files,), look, link, cleanup)
    second_looks.list_again(look, link, cleanup)
    problem = secret_files.read_listed(look, _asking(link, cleanup))
    for each in waiting:
        if each.collector not in QUOTING:
            each.finish(look)
        elif problem and each.script(look):
            look.unknown(each.KIND, f"{problem}, while reading the secret files to mask it with")
        else:
            each.finish(replace(look, redactor=redactor))
    locks.add_fetched(look)
    asking: Sequence[Collector] = FOLLOWING
    for _ in range(_MOST_SCRIPTS):
        asking = _ask(asking, look, link, cleanup)
    for collector in (collector for collector in asking if collector.script(look)):
        look.unknown(collector.KIND, f"its includes go more than {_MOST_SCRIPTS} deep")
    look.state.unknown = list(dict.fromkeys(look.state.unknown))
    return look.state


def learn_secrets(name: str, link: Link, watch: Watch, redactor: Redactor, sudo: str = "") -> None:
    """Reads only what teaches the redactor the agent's secrets, after a command that ran as `sudo`."""
    look = _with_runtimes(_look(name, link, watch, redactor), link, False)
    search = secret_files.Search()
    _ask((configs, cron, search), look, link, False)
    secret_files.read_found(search.frames, look.watch, look.home, redactor, _asking(link, False), sudo)


def runtime_of(name: str, link: Link, watch: Watch, redactor: Redactor) -> str | None:
    return _with_runtimes(_look(name, link, watch, redactor), link, False).state.runtime


class _Waiting:
    """Holds a collector's answer back until the secret files, which the listing turns up, have been read."""

    def __init__(self, collector: Collector) -> None:
        self.collector, self.KIND = collector, collector.KIND
        self._frames: Frames | None = None

    def script(self, look: Look) -> str:
        return self.collector.script(look)

    def parse(self, look: Look, frames: Frames) -> None:
        own = {name: frame for name, frame in frames.by_name.items() if not name.startswith("tree /")}
        self._frames = replace(frames, by_name=own)  # a walk's are huge

    def finish(self, look: Look) -> None:
        if self._frames:
            self.collector.parse(look, self._frames)


def _look(name: str, link: Link, watch: Watch, redactor: Redactor) -> Look:
    return Look(link.home, watch, redactor.for_names(), AgentState(name, link.home, redactor.key_id))


def _asking(link: Link, cleanup: bool) -> secret_files.Ask:
    return lambda user, script: (link.acting_as(user) if user else link).ask(script, cleanup=cleanup)


def _with_runtimes(look: Look, link: Link, cleanup: bool) -> Look:
    from fleetdeploy.collectors.runtimes import Runtimes  # slow to import, and often not needed

    runtimes = Runtimes(look)
    for _ in range(_MOST_RUNTIME_SCRIPTS):
        if not (script := runtimes.script()):
            return runtimes.result()
        frames = link.ask(script, cleanup=cleanup)
        if frames.problem and not frames.by_name:
            look.unknown(WHOLE_AGENT, frames.problem)
            return look
        if frames.problem:
            return runtimes.failed(frames.problem)
        runtimes.learn(frames)
    return runtimes.failed(f"its files lead to others more than {_MOST_RUNTIME_SCRIPTS} deep")


def _ask(
    collectors: Sequence[Collector], look: Look, link: Link, cleanup: bool, *, is_first: bool = False
) -> Sequence[Collector]:
    """Returns those that asked something and got their answer."""
    asked = [(collector, fragment) for collector in collectors if (fragment := collector.script(look))]
    if not asked:
        return ()
    # A fragment's closing frame proves that it ran to its end.
    parts = (f"( {fragment}\nfd_tell 'end {number}' )" for number, (_, fragment) in enumerate(asked))
    frames = link.ask("\n".join(parts), cleanup=cleanup)
    if frames.problem and not frames.by_name and is_first and not look.state.sections:
        look.unknown(WHOLE_AGENT, frames.problem)
        return ()
    answered = []
    if look.watch.named.sudo and not frames.problem:
        frames = second_looks.read_again(look, link, frames, cleanup)
        if any(collector.KIND == services.KIND for collector in collectors):
            frames = second_looks.ask_managers(look, link, frames, cleanup)
    for number, (collector, _) in enumerate(asked):
        if f"end {number}" in frames:
            collector.parse(look, frames)
            answered.append(collector)
        else:
            look.unknown(collector.KIND, frames.problem or "its part of the script was killed")
    return answered
