"""An edit of a config may be declared as the file's change or as those of its keys."""

from collections import defaultdict
from dataclasses import replace

from fleetdeploy.diff.excuses import Excuses
from fleetdeploy.diff.services import state_fields
from fleetdeploy.model.change import Change, ChangeType
from fleetdeploy.model.snapshot import FILES, AgentState

_CONTENT = ("size", "digest")


def without_bytes_of_configs(changes: list[Change], before: AgentState, after: AgentState) -> list[Change]:
    """A runtime rewrites its own configs, and it is their keys that count."""
    kept = []
    for change in changes:
        sections = (state.sections.get(("config", change.key)) for state in (before, after))
        if (
            change.kind == "file"
            and change.fields
            and all(each and each.stands_for_file for each in sections)
        ):
            change = replace(change, fields=tuple(name for name in change.fields if name not in _CONTENT))
            if not change.fields:
                continue
        kept.append(change)
    return kept


def with_files_of_declared_keys(changes: list[Change]) -> list[Change]:
    keys = defaultdict(list)
    for change in changes:
        if change.kind == "config":
            keys[change.source].append(change)
    declared = {file: each for file, each in keys.items() if all(key.status == "expected" for key in each)}
    return [
        replace(
            change,
            status="expected",
            reason="with its keys",
            tolerated=all(key.tolerated for key in declared[change.key]),
        )
        if (change.kind, change.change, change.status) == ("file", "changed", "unexpected")
        and change.key in declared
        and not change.is_loss
        and set(change.fields) <= set(_CONTENT)
        else change
        for change in changes
    ]


def with_keys_of_declared_files(
    changes: list[Change], before: AgentState, after: AgentState, excuses: Excuses
) -> list[Change]:
    """Where only the keys tell of the edit, a rule for the file is tried on the change they imply."""
    told = {change.key for change in changes if change.kind == "file" and _tells_content(change)}
    implied = {
        file: excuses.declare(_implied(file, before, after))
        for file in {origin for change in changes if change.kind == "config" for origin in change.origins}
        - told
    }
    judged = []
    for change in changes:
        causes = [implied[origin] for origin in change.origins if origin in implied]
        is_explained = causes and not state_fields(change) and not told.intersection(change.origins)
        if (
            change.status == "unexpected"
            and is_explained
            and all(each.status == "expected" and excuses.carries(each, change) for each in causes)
        ):
            cause = causes[0]
            change = replace(change, status="expected", reason=f"with {cause.key}", tolerated=cause.tolerated)
        judged.append(change)
    return judged


def _tells_content(change: Change) -> bool:
    return change.change != "changed" or bool({"digest", "target"}.intersection(change.fields))


def _implied(file: str, before: AgentState, after: AgentState) -> Change:
    sections = (state.sections.get(("config", file)) for state in (before, after))
    old, new = ({"type": "file"} if section and not section.absent else None for section in sections)
    change: ChangeType = "added" if old is None else "removed" if new is None else "changed"
    return Change(after.name, "file", change, file, FILES, old, new, _CONTENT if old and new else ())
