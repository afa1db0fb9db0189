"""`deps diff`: the locks of two trees, through the comparison that a phase uses."""

import posixpath
from dataclasses import replace

from fleetdeploy.deps.policy import Policy
from fleetdeploy.deps.states import NO_AGENT, state_of
from fleetdeploy.deps.trees import Tree
from fleetdeploy.diff.compare import compare
from fleetdeploy.errors import FormatError
from fleetdeploy.model.result import AgentResult, Report
from fleetdeploy.model.snapshot import AgentState


def between_trees(before: Tree, after: Tree, subject: str, policy: Policy) -> Report:
    same = {
        path for path in set(before.paths).intersection(after.paths) if _is_untouched(path, before, after)
    }
    old, new = (state_of(tree, [path for path in tree.paths if path not in same]) for tree in (before, after))
    return replace(between(old, new, subject, policy), sources=len({*before.paths, *after.paths}))


def between(old: AgentState, new: AgentState, subject: str, policy: Policy) -> Report:
    seen = compare(old, new)
    changes = [policy.judged(change) for change in seen.changes]
    unknown = [
        replace(gap, reason=gap.reason.replace("in the earlier snapshot", "on the earlier side"))
        for gap in seen.unknown
    ]
    result = AgentResult(
        NO_AGENT, compared=True, changes=changes, unknown=unknown, not_covered=seen.not_covered
    )
    notes = [f"--allow {approval} matches no change" for approval in policy.unused(changes)]
    return Report("deps diff", subject, [result], notes=notes, sources=1)


def _is_untouched(path: str, before: Tree, after: Tree) -> bool:
    """Equal bytes need no parsing, so a fixture that was always broken fails nothing. Includes may differ."""
    try:
        content = before.read(path)
        may_include = posixpath.splitext(path)[1] in (".txt", ".in") or "requirements" in posixpath.basename(
            path
        )
        has_options = may_include and any(
            option in (content or b"").replace(b"\0", b"") for option in (b"-r", b"-c")
        )
        return content is not None and content == after.read(path) and not has_options
    except FormatError:
        return False
