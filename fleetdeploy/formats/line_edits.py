"""Takes one edit back out of a text that others may have edited since."""

from collections import Counter
from difflib import SequenceMatcher


def without_edit(now: str, before: str, after: str) -> str | None:
    """None if the lines that the edit wrote have changed since. One that is gone already is no conflict."""
    if now == after:
        return before
    lines, old, new = lines_of(now), lines_of(before), lines_of(after)
    here, was, made = Counter(lines), Counter(old), Counter(new)
    if all(here[line] <= was[line] for line in made - was) and all(
        here[line] >= was[line] for line in was - made
    ):
        return now
    blocks = SequenceMatcher(None, new, lines, autojunk=False).get_matching_blocks()
    place = {start + step: at + step for start, at, size in blocks for step in range(size)}
    hunks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for operation, old_start, old_end, new_start, new_end in reversed(hunks):
        if operation == "equal":
            continue
        standing = [place[at] for at in range(new_start, new_end) if at in place]
        if len(standing) < new_end - new_start:
            return None
        # One that somebody has put back by hand is not to be doubled.
        removed = [line for line in old[old_start:old_end] if here[line] <= made[line]]
        start = min(
            standing, default=max((place[at] + 1 for at in range(new_start) if at in place), default=0)
        )
        for at in reversed(standing):
            del lines[at]
        lines[start:start] = removed
    return "".join(f"{line}\n" for line in lines)


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
