"""What `compare` prints."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fleetdeploy.checks.timetable import NICKNAMES
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.masking import MASK
from fleetdeploy.model.patch import Patch
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.report.describe import tells_source
from fleetdeploy.report.json_report import dump, gaps_json, patch_json
from fleetdeploy.report.layout import Page
from fleetdeploy.report.patches import add_patch
from fleetdeploy.report.sections import add_not_covered, add_unknown
from fleetdeploy.results.outlier import PRESENCE, Lineup, Outlier, Side
from fleetdeploy.results.result import Verdict
from fleetdeploy.text import counted, joined

if TYPE_CHECKING:
    from fleetdeploy.report import schema

_MOST_OF_A_SOURCE, _MOST_SIDES, _MOST_NAMES = 20, 4, 4
_NUMBERS = dict(enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine"), 2))
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}
_STATES = ("active", "enabled", "health", "type", "value", "versions")


@frozen
class ComparisonReport:
    lineups: Sequence[Lineup]
    unknown: Sequence[Gap]
    not_covered: Sequence[Gap]
    alone: Sequence[str]  # the agents that have no other in a group of theirs

    @property
    def verdict(self) -> Verdict:
        if any(each.outliers for each in self.lineups):
            return "failed"
        return "unknown" if self.unknown else "clean"

    def json(self) -> str:
        skipped = [*(gap for lineup in self.lineups for gap in lineup.not_covered), *self.not_covered]
        differences = [_as_json(each, outlier) for each in self.lineups for outlier in each.outliers]
        return dump(
            {
                "command": "compare",
                "verdict": self.verdict,
                "groups": [{"group": each.group, "agents": each.agents} for each in self.lineups],
                "differences": differences,
                "unknown": gaps_json(self.unknown),
                "not_covered": gaps_json(skipped),
                "not_compared": list(self.alone),
            }
        )

    def text(self, colour: bool) -> str:
        page = Page(colour=colour)
        for lineup in self.lineups:
            page.line(*self._headline(lineup))
            page.gap()
            _add_outliers(page, lineup)
            page.gap()
            for gap in lineup.not_covered:
                page.line(f"  not compared{f' on {gap.agent}' if gap.agent else ''}, as {gap.reason}", "dim")
            page.gap()
        add_unknown(page, self.unknown)
        add_not_covered(page, self.not_covered)
        if self.alone:
            page.line(f"  not compared, as alone in a group: {joined(self.alone)}", "dim")
        return page.text()

    def _headline(self, lineup: Lineup) -> tuple[str, str]:
        opening = f"compare {lineup.group or joined(lineup.agents, _MOST_NAMES)}"
        outvoted = Counter(name for each in lineup.outliers if each.usual for name in each.odd_agents)
        odd = [name for name, _ in outvoted.most_common()]
        gaps = [gap for gap in self.unknown if gap.agent in lineup.agents]
        unseen = list(dict.fromkeys(gap.agent for gap in gaps))
        extent = "" if all(gap.kind == WHOLE_AGENT for gap in gaps) else "all of "
        doubt = f"could not look at {extent}{joined(unseen)}"
        if 2 * len(odd) > len(lineup.agents):
            told = f"{joined(odd)} each differ from the others"
        elif odd:
            told = f"{joined(odd)} {'is the odd one' if len(odd) == 1 else 'are the odd ones'} out"
        elif lineup.outliers:
            told = "they differ, with no majority"
        elif lineup.repeats:
            told = "nothing but what is told above"
        elif unseen:
            return f"{opening}: UNKNOWN; {doubt}", "yellow"
        else:
            extent = " in what was compared" if lineup.not_covered else ""
            return f"{opening}: all {len(lineup.agents)} are alike{extent}", "green"
        return f"{opening}: {told}" + (f"; {doubt}" if unseen else ""), "red"


def _add_outliers(page: Page, lineup: Lineup) -> None:
    counts, rows = Counter[tuple[str, str]](), list[list[str]]()
    patches = defaultdict[int, Sequence[Patch]](tuple)
    for outlier in sorted(lineup.outliers, key=lambda each: not each.usual):
        place = outlier.kind, outlier.source
        has_lines = any(patch.hunks for patch in outlier.patches)
        counts[place] += not has_lines
        if counts[place] <= _MOST_OF_A_SOURCE or kind_named(outlier.kind).is_told_singly or has_lines:
            patches[len(rows)] = outlier.patches
            rows.append([outlier.kind, sentence(outlier, lineup.group)])
    for (kind, source), count in counts.items():
        if count > _MOST_OF_A_SOURCE and not kind_named(kind).is_told_singly:
            rows.append([kind, f"and {count - _MOST_OF_A_SOURCE:,} more in {source}; see --format json"])
    for number, line in enumerate(page.aligned(rows)):
        page.line(line)
        for patch in patches[number]:
            add_patch(page, patch)


def _as_json(lineup: Lineup, outlier: Outlier) -> schema.DifferenceJson:
    return {
        "group": lineup.group,
        "kind": outlier.kind,
        "source": outlier.source,
        "key": outlier.key,
        "aspect": outlier.aspect,
        "line": outlier.line,
        "odd": outlier.odd_agents if outlier.usual else [],
        "sides": outlier.sides,
        "summary": sentence(outlier, lineup.group),
        **patch_json(*outlier.patches),
    }


def sentence(outlier: Outlier, group: str | None) -> str:
    key, usual = outlier.key, outlier.usual
    if outlier.key != outlier.source and tells_source(outlier.kind, outlier.source):
        key += f" ({outlier.source})"
    if outlier.aspect == PRESENCE:
        has, lacks = sorted(outlier.sides, key=lambda side: side.value is None)
        if usual is has:
            return f"{_who(lacks)} {_verb(lacks, 'lacks', 'lack')} {key}, which {_others(has, group)} have"
        return f"only {_who(has)} {_verb(has, 'has', 'have')} {key}"
    phrases = _phrases(outlier)
    if phrases is None:
        what = key if outlier.aspect in ("content", "value") else f"the {outlier.aspect} of {key}"
        where = f", first at line {outlier.line}" if outlier.line else ""
        if not usual:
            sides = [_who(side) for side in outlier.sides]
            more = f" | {len(sides) - _MOST_SIDES} more" if len(sides) > _MOST_SIDES else ""
            return f"{what} differs: {' | '.join(sides[:_MOST_SIDES])}{more}{where}"
        return f"{what} differs on {joined(outlier.odd_agents)} from {_others(usual, group)}'{where}"
    verbs = {"schedule": "runs", "problem": "has this problem:"} | dict.fromkeys(_STATES, "is")
    verb = verbs.get(outlier.aspect, f"has {outlier.aspect}")
    first, *rest = outlier.odd[:_MOST_SIDES]
    clauses = [f"{_whose(first)} {key} {verb} {phrases[first]}"]
    clauses += [f"{_whose(side)}, {phrases[side]}" for side in rest]
    clauses += [f"{len(outlier.odd) - _MOST_SIDES} more differ"] if len(outlier.odd) > _MOST_SIDES else []
    return "; ".join([*clauses, *([f"{_others(usual, group)}', {phrases[usual]}"] if usual else [])])


def _phrases(outlier: Outlier) -> dict[Side, str] | None:
    """None if the values can't be shown, or would read alike."""
    values = {side: side.value or '""' for side in outlier.sides if side.value is not None}
    if len(values) < len(outlier.sides) or set(values.values()) == {MASK}:
        return None
    if outlier.aspect == "schedule":
        words = {side: in_words(value) for side, value in values.items()}
        return words if len(set(words.values())) == len(set(values.values())) else values
    if outlier.aspect == "type":
        return {side: f"a {value.replace('directory', 'folder')}" for side, value in values.items()}
    return values


def _who(side: Side) -> str:
    return joined(side.agents, _MOST_NAMES)


def _verb(side: Side, one: str, several: str) -> str:
    return one if len(side.agents) == 1 else several


def _others(side: Side, group: str | None) -> str:
    noun = group if group and group.endswith("s") else "agents"
    return f"the other {_NUMBERS.get(len(side.agents), len(side.agents))} {noun}"


def _whose(side: Side) -> str:
    """A long list of names ends in a plural."""
    return _who(side) + ("'" if len(side.agents) > _MOST_NAMES else "'s")


def in_words(schedule: str) -> str:
    """A schedule that is not a common one is shown as it is written."""
    if schedule == "@reboot":
        return "at every boot"
    if period := re.fullmatch(r"every (\d{1,9})([smhd])", schedule):
        return _every(int(period[1]), _UNITS[period[2]])
    field = r"(\*|\*/\d\d?|\d\d?)"
    daily = re.fullmatch(rf"{field} {field} \* \* \*", NICKNAMES.get(schedule, schedule))
    words = daily and _daily(daily[1], daily[2])
    return words or (schedule if schedule.startswith(("at ", "every ")) else f"on {schedule}")


def _daily(minute: str, hour: str) -> str | None:
    """A step that doesn't divide the hour or the day leaves uneven gaps."""
    if not minute.isdecimal():
        step = int(minute[2:] or 1)
        return _every(step, "minute") if hour == "*" and step and 60 % step == 0 else None
    if hour.isdecimal():
        return f"daily at {int(hour):02}:{int(minute):02}"
    step = int(hour[2:] or 1)
    past = f" at :{int(minute):02}" if int(minute) else ""
    return _every(step, "hour") + past if step and 24 % step == 0 else None


def _every(count: int, unit: str) -> str:
    return f"every {unit if count == 1 else counted(count, unit)}"
