"""The commands offered under the findings of `drift` or a rollback: see, put back, keep or accept them.

Each names all the findings that it fits. A hint gets pasted unread, so none accepts a loss.
"""

from collections.abc import Iterator, Sequence

from fleetdeploy import shell
from fleetdeploy.kinds.account import files as account_files
from fleetdeploy.kinds.change import Change, without_a_folder, without_losses
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.snapshot import CRONTAB
from fleetdeploy.model.watch import BUILT_IN_SECRET
from fleetdeploy.report.suggestions import pattern_of
from fleetdeploy.results.patched import patch_of
from fleetdeploy.results.result import Report
from fleetdeploy.text import joined

_MOST_KEYS, _MOST_AGENTS = 8, 8


def ways_on(report: Report) -> Iterator[tuple[str, str]]:
    found = [each for agent in report.agents for each in agent.changes if each.status != "expected"]
    if report.command != "drift" or not found:
        return
    texts = [each for each in found if each.is_path and each.is_rewritten and _is_plain(each)]
    if texts and not any(map(patch_of, found)):
        yield "see it:", "fleetdeploy drift --patch"
    # What an agent owns and edited is for review, unless that is all there is.
    useless = set(map(id, without_a_folder(found)))
    undoable = [
        each for each in found if kind_named(each.kind).can_be_restored(each) and id(each) not in useless
    ]
    if undoable := [each for each in undoable if each.status != "review"] or undoable:
        yield putting_back(undoable)
    if lost := [pattern_of(each) for each in found if each.is_an_environment and each.is_loss]:
        yield (
            "rebuild it:",
            f"no copy is kept of {joined(list(dict.fromkeys(lost)), 3)}; make it anew, with its packages",
        )
    if keeping := _pull([*texts, *(each for each in found if _is_a_plain_job(each))]):
        yield "keep it:", keeping
    if harmless := without_losses([each for each in found if not each.is_event]):
        # By the time that it is pasted, a later `drift` may have found the same thing lost.
        yield "meant it?", _command("accept", _patterns(harmless), harmless, " --no-losses --reason WHY")
    if any(each.is_loss for each in found):
        yield "a LOSS:", "it stays open until it is put back, or accepted by its own key"


def putting_back(changes: Sequence[Change], snapshot: str | None = None) -> tuple[str, str]:
    patterns = _patterns([kind_named(each.kind).as_restored(each) for each in changes])
    options = (f" --to {snapshot}" if snapshot else "") + ("" if patterns == ["*"] else " --apply")
    return "put it back:", _command("restore", patterns, changes, options)


def _is_plain(file: Change) -> bool:
    is_secret = PathPatterns(BUILT_IN_SECRET, "/").matches(paths.path_of(file.key, "/"))
    return "digest" in file.record and not is_secret


def _is_a_plain_job(change: Change) -> bool:
    return change.source == CRONTAB and "schedule" in change.record


def _pull(changes: Sequence[Change]) -> str | None:
    """Each from one agent, as the repository has one version for all."""
    edits = [each for each in changes if each.after and not each.is_loss and each.status != "review"]
    edits = [each for each in edits if each.key not in account_files.ALL]  # `useradd` writes these
    firsts = {(each.kind, each.key): each.agent for each in reversed(edits)}
    own = [each for each in edits if each.agent == firsts[each.kind, each.key]]
    jobs = [each for each in own if not each.is_path]
    stand_ins = {key for job in edits if not job.is_path for key in job.origins}
    files = [f"{each.agent}:{each.key}" for each in own if each.is_path and each.key not in stand_ins]
    words = [each for each in files if each.isprintable()][:_MOST_KEYS]
    named = [f"{each.agent}:{each.key}" for each in jobs if each.key.isprintable()][:_MOST_KEYS]
    words += (word for each in named for word in ("--cron", each))
    return f"fleetdeploy pull {shell.words(words)}" if words else None


def _patterns(changes: Sequence[Change]) -> list[str]:
    """A folder that came or went stands for what is in it, and a file for what is read from it."""
    files = {(each.agent, each.key): each for each in changes if each.is_path}

    def follows(change: Change) -> bool:
        if not change.is_path:
            return any((change.agent, key) in files for key in change.origins)
        above = (files.get((change.agent, key)) for key in _folders_above(change.key))
        return any(folder and folder.change == change.change != "changed" for folder in above)

    patterns = list(dict.fromkeys(pattern_of(each) for each in changes if not follows(each)))
    return patterns if len(patterns) <= _MOST_KEYS else ["*"]


def _folders_above(key: str) -> Iterator[str]:
    while key := key.rpartition("/")[0]:
        yield key


def _command(name: str, patterns: Sequence[str], changes: Sequence[Change], options: str) -> str:
    agents = list(dict.fromkeys(each.agent for each in changes))
    options = (f" --limit {shell.quote(','.join(agents))}" if len(agents) <= _MOST_AGENTS else "") + options
    if any(pattern.startswith("-") for pattern in patterns):
        return f"fleetdeploy {name}{options} -- {shell.words(patterns)}"
    return f"fleetdeploy {name} {shell.words(patterns)}{options}"
