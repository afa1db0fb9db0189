"""One look at one agent: the collectors' fragments joined into a script, and its reply parsed."""

from fleetdeploy.capture.link import Link
from fleetdeploy.collectors.base import Look
from fleetdeploy.collectors.registry import ROUNDS
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState
from fleetdeploy.model.watch import Watch


def collect(name: str, link: Link, watch: Watch, redactor: Redactor, *, cleanup: bool = False) -> AgentState:
    look = Look(link.home, watch, redactor, AgentState(name, link.home, redactor.key_id))
    for collectors in ROUNDS:
        asked = [(collector, fragment) for collector in collectors if (fragment := collector.script(look))]
        if not asked:
            continue
        # A fragment's closing frame proves that it ran to its end.
        body = "\n".join(
            f"( {fragment}\nfd_frame 'end {number}' : )" for number, (_, fragment) in enumerate(asked)
        )
        frames = link.ask(body, cleanup=cleanup)
        if frames.problem and not frames.by_name and not look.state.sections:
            look.unknown(WHOLE_AGENT, frames.problem)
            break
        for number, (collector, _) in enumerate(asked):
            if f"end {number}" in frames:
                collector.parse(look, frames)
            else:
                look.unknown(collector.KIND, frames.problem or "its part of the script was killed")
    look.state.unknown = list(dict.fromkeys(look.state.unknown))
    return look.state
