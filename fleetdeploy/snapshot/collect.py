"""One snapshot of one agent: the collectors' fragments joined into few scripts, and the replies parsed."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from fleetdeploy.kinds.file import secret_files
from fleetdeploy.kinds.file.files import KIND, Files, list_again
from fleetdeploy.kinds.registry import all_kinds
from fleetdeploy.kinds.scan import READ_FUNCTION, Collector, Scan, Stamps, Turn, read_call
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import WHOLE_AGENT, AgentState
from fleetdeploy.model.watch import Watch
from fleetdeploy.remote.connection import Connection
from fleetdeploy.remote.frames import Frames, in_parts

_MOST_SCRIPTS = 10
_MOST_RUNTIME_SCRIPTS = 30


def collect(
    name: str,
    connection: Connection,
    watch: Watch,
    redactor: Redactor,
    stamps: Stamps | None = None,
    *,
    cleanup: bool = False,
) -> AgentState:
    scan = _start(name, connection, watch, redactor, cleanup)
    if any(gap.kind == WHOLE_AGENT for gap in scan.state.unknown):
        return scan.state
    scan = replace(scan, stamps=stamps or scan.stamps)
    files = Files(scan, scan.stamps)
    ahead = Collector(KIND, secret_files.script_ahead, lambda *_: None)
    listing = Collector(KIND, files.script, files.parse, wait=files.wait)
    answers = _ask(
        [*_collectors(Turn.SECRETS, Turn.QUOTING, Turn.PLAIN), listing, ahead], scan, is_first=True
    )
    # The other answers wait until the secret files, which the listing turns up, have been read.
    if listing in answers:
        listing.parse(scan, answers.pop(listing))
        while _ask_and_parse([listing], scan):
            pass
    list_again(scan)
    problem = secret_files.read_listed(scan, answers.pop(ahead, Frames()))
    for collector, frames in answers.items():
        if collector.turn != Turn.QUOTING:
            collector.parse(scan, frames)
        elif problem:
            scan.unknown(collector.kind, f"{problem}, while reading the secret files to mask it with")
        else:
            collector.parse(replace(scan, redactor=redactor), frames)
    following = _collectors(Turn.FOLLOWING)
    for _ in range(_MOST_SCRIPTS):
        following = _ask_and_parse(following, scan)
    for collector in (collector for collector in following if collector.script(scan)):
        scan.unknown(collector.kind, f"its includes go more than {_MOST_SCRIPTS} deep")
    for kind in all_kinds() if not any(gap.kind == WHOLE_AGENT for gap in scan.state.unknown) else ():
        kind.collect(scan)
    scan.state.unknown = list(dict.fromkeys(scan.state.unknown))
    return scan.state


def learn_secrets(
    name: str, connection: Connection, watch: Watch, redactor: Redactor, sudo: str = ""
) -> None:
    """Reads only what teaches the redactor the agent's secrets, after a command that ran as `sudo`."""
    scan = _start(name, connection, watch, redactor)

    def read_found(scan: Scan, frames: Frames) -> None:
        secret_files.read_found(frames, scan.watch, scan.home, redactor, scan.run, sudo)

    search = Collector(KIND, lambda scan: secret_files.finding(scan.watch, scan.home), read_found)
    if search not in _ask_and_parse([*_collectors(Turn.SECRETS, Turn.QUOTING), search], scan):
        read_found(scan, Frames())


def runtime_of(name: str, connection: Connection, watch: Watch, redactor: Redactor) -> str | None:
    return _start(name, connection, watch, redactor).state.runtime


def _collectors(*turns: Turn) -> list[Collector]:
    return [each for turn in turns for kind in all_kinds() for each in kind.collectors if each.turn == turn]


def _start(
    name: str, connection: Connection, watch: Watch, redactor: Redactor, cleanup: bool = False
) -> Scan:
    """Runtimes are read before all else, as they say which files are to be watched."""
    state = AgentState(name, connection.home, redactor.key_id)
    scan = Scan(connection.home, watch, redactor.for_names(), state, connection, cleanup)
    if not watch.runtimes:
        return scan
    from fleetdeploy.kinds.runtimes import Runtimes  # slow to import, and often not needed

    runtimes = Runtimes(scan)
    for _ in range(_MOST_RUNTIME_SCRIPTS):
        if not (script := runtimes.script()):
            return runtimes.result()
        frames = scan.run(script)
        if frames.problem and not frames.by_name:
            scan.unknown(WHOLE_AGENT, frames.problem)
            return scan
        if frames.problem:
            return runtimes.failed(frames.problem)
        runtimes.learn(frames)
    return runtimes.failed(f"its files lead to others more than {_MOST_RUNTIME_SCRIPTS} deep")


def _ask_and_parse(collectors: Sequence[Collector], scan: Scan) -> list[Collector]:
    """Returns those that asked something and got their answer."""
    answers = _ask(collectors, scan)
    for collector, frames in answers.items():
        collector.parse(scan, frames)
    return list(answers)


def _ask(collectors: Sequence[Collector], scan: Scan, *, is_first: bool = False) -> dict[Collector, Frames]:
    asked = [(collector, fragment) for collector in collectors if (fragment := collector.script(scan))]
    if not asked:
        return {}
    script, wait = in_parts([code for _, code in asked]), sum(each.wait for each, _ in asked)
    assert scan.connection
    with scan.connection.in_turn() if is_first else nullcontext():
        frames = scan.run(script, wait=wait, shares_shell=True)
    if frames.problem and not frames.by_name and is_first and not scan.state.sections:
        scan.unknown(WHOLE_AGENT, frames.problem)
        return {}
    if scan.watch.named.sudo and not frames.problem:
        frames = _read_again(scan, frames, tuple(name for each, _ in asked for name in each.reads))
    answers = {}
    for number, (collector, _) in enumerate(asked):
        # Each keeps only its own frames, as a walk's are huge.
        if (own := frames.part(number)) is None:
            scan.unknown(collector.kind, frames.problem or "its part of the script was killed")
        else:
            answers[collector] = own
    return answers


def _read_again(scan: Scan, frames: Frames, reads: tuple[str, ...]) -> Frames:
    """Reads, with a step's sudo, the files that this step names and that the login was denied."""
    scripts: dict[str, str] = defaultdict(lambda: READ_FUNCTION)
    for name, frame in frames.by_name.items():
        path = name[name.find(" /") + 1 :]
        is_denied = frame.status and name.startswith(reads) and "Permission denied" in frame.errors
        if is_denied and (user := scan.watch.named.sudo_for(path)):
            scripts[user] += read_call(name, path)
    by_name = dict(frames.by_name)
    for user, script in scripts.items():
        by_name |= scan.run(script, user).by_name
    return replace(frames, by_name=by_name)
