"""Agent-owned files whose content a run replaced, as opposed to those that the agent edited meanwhile."""

from dataclasses import replace

from fleetdeploy.diff.effects import Promises, real_path
from fleetdeploy.model import paths
from fleetdeploy.model.change import Change
from fleetdeploy.model.declared import Acting
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import AgentState, Fields

_FEWEST_LINES = 3  # of fewer, an ordinary edit may well leave none as it was


def with_replacements(
    changes: list[Change], before: AgentState, owned: PathPatterns, promises: Promises, run: Acting
) -> list[Change]:
    home = before.home or "/"
    shipped = {real_path(before, key, follow=True) for key in run.shipped}
    given_up = [paths.absolute(path, home) for path in run.overwrite]

    def is_replaced(change: Change) -> bool:
        was, now, path = change.before, change.after, paths.path_of(change.key, home)
        if not (change.kind == "file" and was and now and was.get("size") and "size" in now):
            return False
        if {"digest", "size"}.isdisjoint(change.fields) or not owned.matches(path):
            return False
        if promises.wrote(change):
            is_ours = real_path(before, change.key, follow=True) in shipped
            return not (is_ours or any(paths.is_within(path, each) for each in given_up))
        return "emptied" in change.losses or (run.has_commands and _keeps_little(was, now))

    return [replace(change, harm="replaced") if is_replaced(change) else change for change in changes]


def _keeps_little(was: Fields, now: Fields) -> bool:
    """Without `line_diffs`, only the size can tell."""
    if 2 * now["size"] < was["size"]:
        return True
    old, new = ({tuple(line) for line in each.get("_lines", ()) if line[0].strip()} for each in (was, now))
    return "_lines" in now and len(old) >= _FEWEST_LINES and old.isdisjoint(new)
