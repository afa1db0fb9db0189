"""One look at one agent: the collectors' fragments joined into a script, and its reply parsed."""

from collections.abc import Sequence

from fleetdeploy.capture import second_looks
from fleetdeploy.capture.link import Link
from fleetdeploy.collectors import configs, cron, locks, services
from fleetdeploy.collectors.base import Collector, Look, Stamps
from fleetdeploy.collectors.files import Files
from fleetdeploy.collectors.registry import FIRST, FOLLOWING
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
    look = Look(link.home, watch, redactor, AgentState(name, link.home, redactor.key_id))
    if watch.runtimes:
        look = _with_runtimes(look, link, cleanup)
        if any(gap.kind == WHOLE_AGENT for gap in look.state.unknown):
            return look.state
    files = Files(look, stamps)
    answered = _ask((*FIRST, files, locks.NAMED), look, link, cleanup)
    while files in answered:
        answered = _ask((files,), look, link, cleanup)
    second_looks.list_again(look, link, cleanup)
    locks.add_fetched(look)
    asking: Sequence[Collector] = FOLLOWING
    for _ in range(_MOST_SCRIPTS):
        asking = _ask(asking, look, link, cleanup)
    for collector in (collector for collector in asking if collector.script(look)):
        look.unknown(collector.KIND, f"its includes go more than {_MOST_SCRIPTS} deep")
    look.state.unknown = list(dict.fromkeys(look.state.unknown))
    return look.state


def learn_secrets(name: str, link: Link, watch: Watch, redactor: Redactor) -> None:
    """Reads only what teaches the redactor the agent's secrets."""
    look = Look(link.home, watch, redactor, AgentState(name, link.home, redactor.key_id))
    _ask((configs, cron), _with_runtimes(look, link, False), link, False)


def runtime_of(name: str, link: Link, watch: Watch, redactor: Redactor) -> str | None:
    look = Look(link.home, watch, redactor, AgentState(name, link.home, redactor.key_id))
    return _with_runtimes(look, link, False).state.runtime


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


def _ask(collectors: Sequence[Collector], look: Look, link: Link, cleanup: bool) -> Sequence[Collector]:
    """Returns those that asked something and got their answer."""
    asked = [(collector, fragment) for collector in collectors if (fragment := collector.script(look))]
    if not asked:
        return ()
    # A fragment's closing frame proves that it ran to its end.
    parts = (f"( {fragment}\nfd_tell 'end {number}' )" for number, (_, fragment) in enumerate(asked))
    frames = link.ask("\n".join(parts), cleanup=cleanup)
    if frames.problem and not frames.by_name and not look.state.sections:
        look.unknown(WHOLE_AGENT, frames.problem)
        return ()
    answered = []
    if look.watch.named.sudo and not frames.problem:
        frames = second_looks.read_again(look, link, frames, cleanup)
        if services in collectors:
            frames = second_looks.ask_managers(look, link, frames, cleanup)
    for number, (collector, _) in enumerate(asked):
        if f"end {number}" in frames:
            collector.parse(look, frames)
            answered.append(collector)
        else:
            look.unknown(collector.KIND, frames.problem or "its part of the script was killed")
    return answered
