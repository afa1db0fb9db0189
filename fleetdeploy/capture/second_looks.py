"""Looks again, with a step's sudo, at what that step names and the login could not see."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from fleetdeploy.capture.link import Link
from fleetdeploy.collectors import files, services
from fleetdeploy.collectors.base import READ_FUNCTION, Look, read_call
from fleetdeploy.formats.frames import Frame, Frames
from fleetdeploy.model import paths
from fleetdeploy.model.file_records import FileRecords
from fleetdeploy.model.snapshot import FILES, AgentState, Gap
from fleetdeploy.model.watch import Named, Watch

_READS = ("config ", "text ", "lock ", "cron file ", "cron found ")


def read_again(look: Look, link: Link, frames: Frames, cleanup: bool) -> Frames:
    """Replaces the reads of whole files that were denied."""
    scripts: dict[str, str] = defaultdict(lambda: READ_FUNCTION)
    for name, frame in frames.by_name.items():
        path = name[name.find(" /") + 1 :]
        is_denied = frame.status and name.startswith(_READS) and "Permission denied" in frame.errors
        if is_denied and (user := look.watch.named.sudo_for(path)):
            scripts[user] += read_call(name, path)
    by_name = dict(frames.by_name)
    for user, script in scripts.items():
        answers = link.acting_as(user).ask(script, cleanup=cleanup).by_name
        by_name |= {name: frame for name, frame in answers.items() if name.startswith(_READS)}
    return replace(frames, by_name=by_name)


def ask_managers(look: Look, link: Link, frames: Frames, cleanup: bool) -> Frames:
    """Adds each user's answer about services, as `services.parse` wants it."""
    by_name = dict(frames.by_name)
    for user, names in look.watch.named.services_by_sudo.items():
        if (other := link.acting_as(user)).sudo != link.sudo:
            answer = other.ask(services.script_about(look, names), cleanup=cleanup)
            by_name[f"sudo {user}"] = Frame(b"", answer.problem or "", int(bool(answer.problem)))
            by_name |= {f"sudo {user} {name}": frame for name, frame in answer.by_name.items()}
    return replace(frames, by_name=by_name)


def list_again(look: Look, link: Link, cleanup: bool = False) -> None:
    """Fills the gaps among the files."""
    gaps: dict[str, dict[str, Gap]] = defaultdict(dict)
    for gap in look.state.unknown if look.state.files else ():
        path = paths.path_of(gap.key or "", look.home)
        if gap.source == FILES and gap.key and (user := look.watch.named.sudo_for(path)):
            gaps[user][path] = gap
    for user, by_path in gaps.items():
        if (other := link.acting_as(user)).sudo != link.sudo:
            _fill(look, other, by_path, cleanup)


def _fill(look: Look, link: Link, gaps: dict[str, Gap], cleanup: bool) -> None:
    state, watch, section = look.state, look.watch, look.state.files
    assert section
    assert section.scope
    trees = section.scope.trees
    named = Named(
        paths=tuple(gaps),
        trees=tuple(path for path in gaps if any(paths.is_within(path, root) for root in trees)),
        followed=tuple(path for path in gaps if path in watch.files or path in watch.named.followed),
    )
    second = Look(look.home, Watch(ignore=watch.ignore, named=named), look.redactor, AgentState(state.name))
    lost = files.list_files(second, partial(link.ask, cleanup=cleanup))
    state.unknown = [gap for gap in state.unknown if gap not in gaps.values()]
    if lost:
        for gap in gaps.values():
            look.unknown(gap.kind, f"{gap.reason}, and {lost}", gap.source, gap.key)
        return
    found = second.state.files
    assert found
    assert found.scope
    state.unknown += second.state.unknown
    scope = replace(section.scope, links={**section.scope.links, **found.scope.links})
    records = FileRecords.of(section.records).updated(found.records)
    state.sections[files.KIND, FILES] = replace(section, records=records, scope=scope)
