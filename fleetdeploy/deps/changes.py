"""`deps diff`: the locks of two trees, through the comparison that a phase uses."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product

from fleetdeploy.deps import pairs, unread
from fleetdeploy.deps.states import NO_AGENT, add_lock, locks_in, state_of
from fleetdeploy.deps.trees import FileTree
from fleetdeploy.diff.compare import compare
from fleetdeploy.errors import FormatError, InputError, Problem, did_you_mean
from fleetdeploy.formats import tags
from fleetdeploy.formats.locks import asked, go, infrastructure, is_lock_path, python, read_lock
from fleetdeploy.formats.locks.shape import lock_text
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.change import Change, Move
from fleetdeploy.kinds.dependency.packages import KIND
from fleetdeploy.model.package import Lockfile
from fleetdeploy.model.snapshot import AgentState, Gap, Section
from fleetdeploy.regex import regex
from fleetdeploy.report.headline import DIRECT_ONLY
from fleetdeploy.results.result import AgentResult, Report
from fleetdeploy.text import counted, decode_file, joined

_FAIL_ON = ("any", "major", "downgrade", "source", "never")

# Not locks by convention. Those that can be read are compared, and a change of another is unknown.
_MAY_BE_A_LOCK = regex(
    r"(?i).*(?:requirements|constraints).*\.txt|.*\.(?:lockb?|lockfile|locked|resolved)"
    r"|.*[-.]lock\.(?:json|ya?ml|hcl)|cabal\.project\.freeze|cpanfile\.snapshot"
)
_PINNING = regex(rb"(?i)image|chart|uses|version|tag:|source|src:|collections")
_GO_SUMS = ("go.sum", "go.work.sum")


@frozen
class Policy:
    """--fail-on and --allow: which changes fail the diff."""

    fail_on: Collection[str]
    allowed: Sequence[tuple[str, str]]
    direct_only: bool = False

    @classmethod
    def of(cls, fail_on: Sequence[str], allow: Sequence[str], *, direct_only: bool = False) -> "Policy":
        words = [word.strip() for text in fail_on or ["any"] for word in text.split(",")]
        problems = [
            Problem(f"`{word}` is not allowed here", "--fail-on", did_you_mean(word, _FAIL_ON))
            for word in words
            if word not in _FAIL_ON
        ]
        if "never" in words and len(set(words)) > 1:
            problems.append(Problem("`never` goes with no other word", "--fail-on"))
        allowed = [(name, version) for name, _, version in (text.rpartition("@") for text in allow)]
        if not all(name and version for name, version in allowed):
            problems.append(Problem("a package or its version is missing", "--allow", "write NAME@VERSION"))
        if problems:
            raise InputError(*problems)
        return cls(words, allowed, direct_only)

    def judged(self, change: Change) -> Change:
        open_moves = [move for move in change.moves if not self._approvals(change, [move])]
        if self._approvals(change, change.moves) and not open_moves:
            return replace(change, status="expected", reason="--allow")
        if "requirements" in change.fields and not change.moves:  # two ranges can't be ordered
            open_moves = [Move("changed", None, None, breaking=True)]
        why = next(filter(None, map(self._fault, open_moves)), None)
        if not why and "any" in self.fail_on and change.fields != ("deprecated",):
            why = "any change"
        return replace(change, passes=not why, reason=why)

    def narrowed(self, change: Change) -> Change | None:
        """--direct-only keeps what may be direct, and other content behind any package."""
        if not self.direct_only:
            return change
        moves = tuple(move for move in change.moves if move.direct is not False or move.swaps_content)
        is_kept = moves if change.moves else change.record.get("direct") is not False
        return replace(change, moves=moves) if is_kept else None

    def unused(self, changes: Sequence[Change]) -> list[str]:
        used = {approval for change in changes for approval in self._approvals(change, change.moves)}
        return [f"{name}@{version}" for name, version in self.allowed if (name, version) not in used]

    def _fault(self, move: Move) -> str | None:
        if move.what == "changed" and move.level is None:
            reasons = dict.fromkeys(("major", "downgrade"), "it can't be ordered, so it may be a {}")
        else:
            major = "a major" if move.level == "major" else "a minor of 0.x counts as major"
            reasons = {
                "downgrade": "a downgrade" * (move.what == "downgraded"),
                "major": major * move.breaking,
                "source": "other content" * move.swaps_content,
            }
        return next((why.format(word) for word, why in reasons.items() if why and word in self.fail_on), None)

    def _approvals(self, change: Change, moves: Sequence[Move]) -> list[tuple[str, str]]:
        """By the version that it has afterwards, or had if it is gone; else by its new commit or range."""
        targets = {text for move in moves for text in (move.version, move.after or move.before) if text}
        if not moves:
            targets = {*change.record["versions"], *change.record.get("requirements", ())}
        targets = {
            text.removeprefix("@").removeprefix("v")
            for text in targets or change.record.get("commits", ["*"])
        }
        return [
            (name, version)
            for name, version in self.allowed
            if change.key in (name, python.normalised(name)) and version.removeprefix("v") in targets
        ]


def may_be_a_lock(path: str) -> bool:
    name = posixpath.basename(path)
    return is_lock_path(path) or name in _GO_SUMS or bool(_MAY_BE_A_LOCK.fullmatch(name))


def is_needed(path: str) -> bool:
    return bool(infrastructure.format_of(path)) or may_be_a_lock(path) or unread.is_known(path)


def between_trees(
    before: FileTree, after: FileTree, subject: str, policy: Policy, submodules: Sequence[str] = ()
) -> Report:
    earlier, later = {*before.paths}, {*after.paths}
    same = {path for path in earlier & later if _is_untouched(path, before, after)}
    sums = {path for path in earlier | later if posixpath.basename(path) in _GO_SUMS} - same
    changed = (earlier | later) - same
    # A requirements file with includes is among those, though its own bytes are equal.
    edited = {path for path in changed if not _is_equal(path, before, after)}
    unseen = dict(unread.changes(edited, before, after))
    wanted = sorted(path for path in changed - sums if path not in unseen or _is_surely_read(path))
    old, new = (
        state_of(tree, [path for path in wanted if path in paths and _is_read(path, tree)], pairs.with_tools)
        for tree, paths in ((before, earlier), (after, later))
    )
    unseen |= _set_foreign_files_aside(old, new, before, after)
    unseen |= dict.fromkeys(submodules, "is a submodule that changed, and its locks are not read")
    unseen |= {path: why for path in sorted(sums) if (why := _rewritten_sum(path, before, after))}
    _add_pairs(old, new, edited, before, after)
    gaps = [
        Gap(NO_AGENT, KIND, f"{path} {why}; review it, then leave it out with --exclude", path)
        for path, why in unseen.items()
    ]
    # A gap would hide the rows of a file that is read in part.
    partly_read = {lock.source for state in (old, new) for lock in locks_in(state)}
    new.unknown += [gap for gap in gaps if gap.source not in partly_read]
    moved = _follow_moves(old, new)
    report = between(old, new, subject, policy, [gap for gap in gaps if gap.source in partly_read])
    locks = {
        *filter(_is_surely_read, same),
        *(lock.source for state in (old, new) for lock in locks_in(state)),
    }
    return replace(report, sources=len(locks), notes=[*moved, *report.notes])


def _add_pairs(old: AgentState, new: AgentState, edited: set[str], before: FileTree, after: FileTree) -> None:
    """What takes both sides of a file to read."""
    for path in sorted(edited):
        was, now = (state.sections.get((KIND, path)) for state in (old, new))
        sides: Sequence[Lockfile] = ()
        if posixpath.basename(path) in ("package.json", "pyproject.toml"):
            is_locked = path.endswith(".toml") and unread.has_lock(path, edited, before, after)
            sides = pairs.own_pins(path, before, after, is_locked=is_locked)
        elif was and now and now.ecosystem in tags.ECOSYSTEMS:
            sides = pairs.with_one_name(
                *(read_lock(path, tree.read(path) or b"") for tree in (before, after))
            )
        for state, lock in zip((old, new), sides, strict=False):
            if lock.packages:
                add_lock(state, lock, path)


def left_out(before: FileTree, after: FileTree, exclude: Sequence[str]) -> list[str]:
    """A note on the changed files that --exclude keeps from the comparison."""
    kept = {*before.without(exclude).paths, *after.without(exclude).paths}
    paths = [
        path
        for path in sorted({*before.paths, *after.paths} - kept)
        if not _is_equal(path, before, after)
        and (unread.is_known(path) or _is_read(path, before) or _is_read(path, after))
    ]
    return (
        [f"--exclude leaves out {counted(len(paths), 'changed file')}: {joined(paths, 3)}"] if paths else []
    )


def _is_surely_read(path: str) -> bool:
    known = infrastructure.format_of(path)
    return is_lock_path(path) or bool(known and known.is_certain)


def _is_read(path: str, tree: FileTree) -> bool:
    """Most YAML files are about something else, and are as good as absent."""
    known = infrastructure.format_of(path)
    if may_be_a_lock(path) or not known or known.is_certain:
        return may_be_a_lock(path) or bool(known)
    try:
        content = tree.read(path)
    except FormatError:
        return True
    try:
        return content is not None and bool(read_lock(path, content).packages)
    except infrastructure.UnrelatedFileError:
        return False
    except FormatError:  # such as one that git-crypt has encrypted
        return bool(_PINNING.search(content or b""))


def _set_foreign_files_aside(
    old: AgentState, new: AgentState, before: FileTree, after: FileTree
) -> dict[str, str]:
    """Takes out what only looks like a lock, as a parser's words don't fit it. Says why each matters."""
    gaps = [{gap.source or "" for gap in state.unknown if gap.key is None} for state in (old, new)]
    foreign = {path for path in gaps[0] | gaps[1] if may_be_a_lock(path) and not _is_surely_read(path)}
    for state in (old, new):
        state.unknown = [gap for gap in state.unknown if gap.source not in foreign]
        state.sections = {key: each for key, each in state.sections.items() if each.source not in foreign}
    # An unchanged file may have been read only for its includes.
    unchanged = {path for path in foreign & gaps[0] & gaps[1] if _is_equal(path, before, after)}
    return dict.fromkeys(sorted(foreign - unchanged), "changed, and is no lock that can be read")


def _rewritten_sum(path: str, before: FileTree, after: FileTree) -> str | None:
    """go.mod tells which modules came and went. What it can't tell is other content for one of them."""
    try:
        was, now = (go.sums(lock_text(tree.read(path) or b"")) for tree in (before, after))
    except FormatError as error:
        return f"changed, and can't be read: {error}"
    modules = sorted(module for module in was.keys() & now.keys() if now[module] - was[module])
    return f"has another hash for {joined(modules)}" if modules else None


def _follow_moves(old: AgentState, new: AgentState) -> list[str]:
    """Gives a lock that went the name of a new one with most of its packages, so that no upgrade hides."""

    def alone(state: AgentState, other: AgentState) -> list[Section]:
        absent = [lock for lock in locks_in(state) if (KIND, lock.source) not in other.sections]
        return [lock for lock in absent if not other.is_hidden(KIND, lock.source)]

    def likeness(pair: tuple[Section, Section]) -> tuple[float, int]:
        was, now = (lock.records for lock in pair)
        shared = was.keys() & now.keys() if pair[0].ecosystem == pair[1].ecosystem else set()
        return len(shared) / max(len(was), len(now), 1), sum(was[name] == now[name] for name in shared)

    notes = []
    taken: set[str] = set()
    candidates = product(alone(old, new), alone(new, old))
    akin = (pair for pair in candidates if not pair[0].records.keys().isdisjoint(pair[1].records))
    for was, now in sorted(akin, key=likeness, reverse=True):
        if likeness((was, now))[0] >= 0.5 and taken.isdisjoint({was.source, now.source}):
            taken |= {was.source, now.source}
            old.add(replace(old.sections.pop((KIND, was.source)), source=now.source))
            notes.append(f"{now.source} is compared with {was.source}, which is gone")
    return notes


def between(
    old: AgentState, new: AgentState, subject: str, policy: Policy, gaps: Sequence[Gap] = ()
) -> Report:
    seen = compare(old, new, "on the earlier side")
    tagged = {lock.source for lock in locks_in(new) if lock.ecosystem in tags.ECOSYSTEMS}
    told = (pairs.with_pinning_told(each) if each.source in tagged else each for each in seen.changes)
    changes = [policy.judged(change) for change in map(policy.narrowed, told) if change]
    result = AgentResult(
        NO_AGENT, compared=True, changes=changes, unknown=[*seen.unknown, *gaps], not_covered=seen.not_covered
    )
    notes = [f"--allow {approval} matches no change" for approval in policy.unused(changes)]
    if hidden := len(seen.changes) - len(changes):
        notes.append(f"--direct-only leaves out {counted(hidden, 'transitive change')}")
    subject += DIRECT_ONLY * policy.direct_only
    return Report("deps diff", subject, [result], notes=notes, sources=1)


def _is_untouched(path: str, before: FileTree, after: FileTree) -> bool:
    """Equal bytes need no parsing, so a fixture that was always broken fails nothing. Includes may differ."""
    if not _is_equal(path, before, after):
        return False
    if posixpath.basename(path) == "yarn.lock":  # a project may move between ranges that others keep locked
        return _node_requests(path, before) == _node_requests(path, after)
    may_include = path.endswith((".txt", ".in")) or "requirements" in posixpath.basename(path)
    text = decode_file(before.read(path) or b"", "replace") if may_include else ""
    return not re.search(r"(?:^|\s)--?[rc]", text)


def _node_requests(path: str, tree: FileTree) -> object:
    try:
        is_classic = b"# yarn lockfile v1" in (tree.read(path) or b"")[:200]
        return is_classic and asked.node_requests(posixpath.dirname(path), tree.read, tree.node_manifests)
    except (FormatError, RecursionError):
        return None


def _is_equal(path: str, before: FileTree, after: FileTree) -> bool:
    """A checkout may have other line ends than the commit."""
    try:
        was, now = before.read(path), after.read(path)
    except FormatError:
        return False
    if was is None or now is None:
        return False
    return was == now or (b"\0" not in was and was.replace(b"\r\n", b"\n") == now.replace(b"\r\n", b"\n"))
