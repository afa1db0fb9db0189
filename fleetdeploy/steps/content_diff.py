"""Line diffs for the plan, with secrets masked."""

from difflib import SequenceMatcher

from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.text import from_bytes

MAX_BYTES = 256_000
_CONTEXT = 2


def content_diff(old: bytes, new: bytes, redactor: Redactor) -> tuple[str, ...]:
    if b"\0" in old or b"\0" in new:
        return ("(binary content)",)
    old_text, new_text = from_bytes(old), from_bytes(new)
    # The real lines are compared and the masked ones shown, so that a changed secret still appears.
    old_shown, new_shown = _lines(redactor.mask(old_text)), _lines(redactor.mask(new_text))
    lines = []
    for hunk in SequenceMatcher(None, _lines(old_text), _lines(new_text)).get_grouped_opcodes(_CONTEXT):
        lines.append(f"@@ line {hunk[0][3] + 1} @@")
        for operation, old_start, old_end, new_start, new_end in hunk:
            removed, added = old_shown[old_start:old_end], new_shown[new_start:new_end]
            if operation == "equal":
                lines += [f" {line}" for line in added]
            else:
                lines += [f"-{_like(line, added)}" for line in removed] + [f"+{line}" for line in added]
    return tuple(lines)


def _lines(text: str) -> list[str]:
    *ended, last = text.split("\n")
    return [*ended, f"{last}  (no final newline)"] if last else ended


def _like(old_line: str, new_lines: list[str]) -> str:
    """Where a new line holds a secret that we know, the old line held the secret before it."""
    for new_line in new_lines:
        opening, masked, _ = new_line.partition(MASK)
        if masked and old_line.startswith(opening) and not old_line.startswith(opening + MASK):
            return opening + MASK
    return old_line
