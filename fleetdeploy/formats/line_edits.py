"""Takes one edit back out of a text that others may have edited since."""

from difflib import SequenceMatcher


def without_edit(now: str, before: str, after: str) -> str | None:
    """None if the lines that the edit wrote were themselves changed. An edit that is gone already is no news."""
    if now == after:
        return before
    lines, old, new = lines_of(now), lines_of(before), lines_of(after)
    blocks = SequenceMatcher(None, new, lines, autojunk=False).get_matching_blocks()
    place = {start + step: at + step for start, at, size in blocks for step in range(size)}
    hunks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for operation, old_start, old_end, new_start, new_end in reversed(hunks):
        if operation == "equal":
            continue
        removed, places = old[old_start:old_end], [place.get(at) for at in range(new_start, new_end)]
        standing = [at for at in places if at is not None]
        if not standing and all(lines.count(line) >= old.count(line) for line in removed):
            if any(lines.count(line) > old.count(line) for line in new[new_start:new_end]):
                return None  # they were moved
            continue
        if len(standing) < len(places):
            return None
        start = min(
            standing, default=max((place[at] + 1 for at in range(new_start) if at in place), default=0)
        )
        for at in reversed(standing):
            del lines[at]
        lines[start:start] = removed
    return "".join(f"{line}\n" for line in lines)


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
