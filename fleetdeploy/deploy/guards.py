"""What a phase refuses to do: overwrite someone's edit, or take an agent back to an older commit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleetdeploy import shell
from fleetdeploy.collectors.base import READ_FUNCTION, read_call
from fleetdeploy.deploy.session import Session
from fleetdeploy.deploy.work import AgentWork
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.result import Refusal
from fleetdeploy.model.snapshot import AgentState
from fleetdeploy.records.ledger import Ledger
from fleetdeploy.records.log import RecordError
from fleetdeploy.steps import content_diff
from fleetdeploy.steps.placing import Placement
from fleetdeploy.steps.writes import File


@dataclass(frozen=True)
class Overrides:
    overwrite: Sequence[str] = ()  # paths, as the user wrote them
    allow_older: bool = False


def refusals(session: Session, work: AgentWork, state: AgentState, overrides: Overrides) -> list[Refusal]:
    """Raises RecordError."""
    ledger = session.folders[work.member.name].ledger
    found = list(_edits(work, ledger, state, overrides))
    last = ledger.last_revision
    if last and not overrides.allow_older and (why := session.checkout.is_behind(last[1])):
        run, deployed = last
        got = f"it last got commit {deployed.commit[:10]}, from {run.owner.by}"
        reason = f"{got}, and this checkout {why}; pull first"
        found.append(Refusal("older", reason, "--allow-older"))
    return found


def _edits(work: AgentWork, ledger: Ledger, state: AgentState, overrides: Overrides) -> Iterator[Refusal]:
    member, home = work.member, work.member.home
    allowed = [paths.absolute(path, home) for path in overrides.overwrite]
    suspects = [
        (file, size)
        for file, size in _replaced(work, ledger, state)
        if not any(paths.is_within(file.path, path) for path in allowed)
    ]
    if not suspects:
        return
    secret = PathPatterns(member.watch.secret, home)
    script = READ_FUNCTION + 'fd_sum() { $fd_sha <"$1"; }\n'
    for file, size in suspects:
        script += f"fd_frame {shell.words([f'sum {file.path}', 'fd_sum', file.path])}\n"
        real = (
            state.files.scope.real_path(paths.key_of(file.path, home), follow=True)
            if state.files and state.files.scope
            else file.path
        )
        is_secret = any(map(secret.matches, [real, *file.names(home)]))
        if max(size, len(file.content)) <= content_diff.MAX_BYTES and not is_secret:
            script += read_call(f"read {file.path}", file.path)
    frames = member.link.ask(script)
    if frames.problem:
        raise RecordError(frames.problem)
    for file, _ in suspects:
        key, read = paths.key_of(file.path, home), frames[f"read {file.path}"]
        if not ledger.holds_what_we_wrote(key, frames[f"sum {file.path}"].text[:64]):
            diff: tuple[str, ...] = ("(content not shown: it is secret or large)",)
            if not read.status:
                diff = content_diff.content_diff(read.output, file.content, member.redactor)
            reason = f"{key} was edited on the agent since we last wrote it"
            yield Refusal("edited", reason, f"--overwrite {shell.quote(key)}", diff)


def _replaced(work: AgentWork, ledger: Ledger, state: AgentState) -> Iterator[tuple[File, int]]:
    """The managed files whose content would be replaced and may not be ours, each with its size now."""
    records, redactor = state.files.records if state.files else {}, work.member.redactor
    actions = (ready.action for ready in work.steps + work.after_success)
    placements = (each for each in actions if isinstance(each, Placement) and not each.options.if_absent)
    for file in {file.path: file for placement in placements for file in placement.files}.values():
        key = paths.key_of(file.path, work.member.home)
        now = records[key][0] if key in records else {}
        is_replaced = now.get("digest") not in (None, redactor.digest(file.sha256))
        if is_replaced and ledger.managed.get(key) not in (None, f"{redactor.key_id}:{now['digest']}"):
            yield file, now["size"]
