"""Comments that accept one line's findings: `fleetdeploy-lint: ignore[RULE] REASON`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from fleetdeploy.errors import did_you_mean
from fleetdeploy.lint.hits import Hit, Text

MARK = "fleetdeploy-lint:"

_COMMENT = re.compile(
    rf"(?:^|(?<=\s))(?:\{{#-?|#+|//+|;+|<!--|<#|/\*+|--|::|@?(?i:rem))[ \t]*{MARK}[ \t]*"
    r"(?:ignore\[(?P<rules>[^\]]*)\])?(?P<reason>.*?)(?:-?#\}|-->|#>|\*/|$)"
)
# Without this one, a phase could not run whatever lint said.
_NEVER = "render-error"


@dataclass(frozen=True)
class _Suppression:
    comment: Hit
    line: int  # that it applies to
    rule: str


def apply(
    hits: Sequence[Hit],
    texts: Sequence[Text],
    rules: Collection[str] | None,
    was_run: Callable[[Text, str], bool],
) -> list[Hit]:
    """Drops the suppressed hits, and adds one for each wrong comment.

    `rules` is None if any name may be a rule. A comment is unused only if its rule `was_run` on its text.
    """
    kept: list[Hit] = []
    suppressions: dict[tuple[Text, int, str], list[_Suppression]] = defaultdict(list)
    for text in texts:
        for found in _comments(text, rules):
            if isinstance(found, Hit):
                kept.append(found)
            else:
                suppressions[text, found.line, found.rule].append(found)
    used: set[tuple[Text, int, str]] = set()
    for hit in hits:
        located = hit.in_file()
        # A comment can't stand inside a step's block of text, so one on the step covers it.
        offsets = [located.start, *([hit.text.span[0]] if hit.text.within else [])]
        lines = [located.text.position(offset)[0] for offset in offsets]
        places = {(located.text, line, rule) for line in lines for rule in (hit.rule, *hit.stands_for)}
        used |= places
        if suppressions.keys().isdisjoint(places):
            kept.append(hit)
    for place in suppressions.keys() - used:
        for each in suppressions[place] if was_run(place[0], place[2]) else ():
            line, _ = place[0].position_in_file(place[0].offset(each.line))
            message = f"line {line} has no `{each.rule}` finding; remove this comment"
            kept.append(replace(each.comment, rule="unused-suppression", message=message, severity="warning"))
    return kept


def _comments(text: Text, known: Collection[str] | None) -> Iterator[_Suppression | Hit]:
    lines = text.lines if MARK in text.text else []
    comments = {
        number: match
        for number, line in enumerate(lines, 1)
        if MARK in line and (match := _COMMENT.search(line))
    }
    alone = {number for number, match in comments.items() if not match.string[: match.start()].strip()}
    for number, match in comments.items():
        start = text.offset(number, match.start() + 1)
        rules = re.findall(r"[^\s,]+", match["rules"] or "")
        problem = _problem(rules, match["reason"], known)
        comment = Hit(text, start, start + len(match[0]), "bad-suppression", problem or "")
        if problem:
            yield comment
            continue
        line = next(each for each in range(number, len(lines) + 2) if each not in alone)
        yield from (_Suppression(comment, line, rule) for rule in rules)


def _problem(rules: list[str], reason: str, known: Collection[str] | None) -> str | None:
    if not rules:
        return f"this names no rule; write `{MARK} ignore[RULE] REASON`"
    if _NEVER in rules:
        return f"`{_NEVER}` can't be suppressed; mend the template"
    for rule in rules:
        if known and rule not in known:
            return f"there is no rule `{rule}`; {did_you_mean(rule, known, listed=40)}"
    return None if re.search(r"\w", reason) else "this gives no reason; add one after the `]`"
