"""--fail-on and --allow: which changes of a dependency diff fail it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fleetdeploy.errors import InputError, Problem, did_you_mean
from fleetdeploy.formats.locks import python
from fleetdeploy.model.change import Change, Move

_WORDS = ("any", "major", "downgrade", "source", "never")


@dataclass(frozen=True)
class Policy:
    fail_on: Collection[str]
    allowed: Sequence[tuple[str, str]]

    @classmethod
    def of(cls, fail_on: Sequence[str], allow: Sequence[str]) -> "Policy":
        words = [word.strip() for text in fail_on or ["any"] for word in text.split(",")]
        problems = [
            Problem(f"`{word}` is not allowed here", "--fail-on", did_you_mean(word, _WORDS))
            for word in words
            if word not in _WORDS
        ]
        if "never" in words and len(set(words)) > 1:
            problems.append(Problem("`never` goes with no other word", "--fail-on"))
        allowed = [(name, version) for name, _, version in (text.rpartition("@") for text in allow)]
        if not all(name and version for name, version in allowed):
            problems.append(Problem("a package or its version is missing", "--allow", "write NAME@VERSION"))
        if problems:
            raise InputError(*problems)
        return cls(words, allowed)

    def judged(self, change: Change) -> Change:
        open_moves = [move for move in change.moves if not self._approvals(change, [move])]
        if self._approvals(change, change.moves) and not open_moves:
            return replace(change, status="expected", reason="--allow")
        if "requirements" in change.fields and not change.moves:  # two ranges can't be ordered
            open_moves = [Move("changed", None, None, breaking=True)]
        return replace(change, passes=not ("any" in self.fail_on or any(map(self._fails, open_moves))))

    def unused(self, changes: Sequence[Change]) -> list[str]:
        used = {approval for change in changes for approval in self._approvals(change, change.moves)}
        return [f"{name}@{version}" for name, version in self.allowed if (name, version) not in used]

    def _fails(self, move: Move) -> bool:
        # A version that can't be ordered may well be an older one.
        is_downgrade = move.what == "downgraded" or (move.what == "changed" and move.level is None)
        reasons = {"major": move.breaking, "downgrade": is_downgrade, "source": move.swaps_content}
        return any(reasons.get(word) for word in self.fail_on)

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
