"""What `init` prints."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fleetdeploy.formats.quantities import spoken_size
from fleetdeploy.frozen import frozen
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.report.json_report import dump, gaps_json
from fleetdeploy.report.layout import Page
from fleetdeploy.report.sections import add_unknown
from fleetdeploy.results.proposal import Proposal
from fleetdeploy.results.result import Verdict
from fleetdeploy.text import counted, joined

if TYPE_CHECKING:
    from fleetdeploy.report import schema


@frozen
class InitSummary:
    path: str
    option: str  # what the next commands need in order to find it
    proposals: Sequence[Proposal]

    @property
    def unknown(self) -> list[Gap]:
        return list(dict.fromkeys(gap for proposal in self.proposals for gap in proposal.unknown))

    @property
    def verdict(self) -> Verdict:
        return "unknown" if self.unknown else "clean"

    @property
    def _unreached(self) -> list[str]:
        return list(dict.fromkeys(gap.agent for gap in self.unknown if gap.kind == WHOLE_AGENT))

    @property
    def _next(self) -> dict[str, str]:
        if self.proposals and len(self._unreached) == len(self.proposals):
            return {}
        steps = {"baseline": "accept what is there now", "drift": "at any time later: what changed since?"}
        return {f"fleetdeploy {command}{self.option}": why for command, why in steps.items()}

    def json(self) -> str:
        return dump(
            {
                "command": "init",
                "verdict": self.verdict,
                "inventory": self.path,
                "agents": list(map(_proposal_json, self.proposals)),
                "unknown": gaps_json(self.unknown),
                "next": list(self._next),
            }
        )

    def text(self, colour: bool) -> str:
        page, unreached = Page(colour=colour), self._unreached
        what = counted(len(self.proposals), "agent") if self.proposals else "a starter"
        missed = f"; could not look at {joined(unreached)}" if unreached else ""
        page.line(f"init: wrote {self.path} with {what}{missed}", "yellow" if self.unknown else "green")
        for table in self._tables():
            page.gap()
            page.table(table)
        add_unknown(page, self.unknown)
        page.legend()
        if not self._next:
            page.line(f"no host was looked at: mend that, delete {self.path}, and run `init` again")
            return page.text()
        if unreached:
            page.line(f"{joined(unreached)}: kept in the file, and unknown to every command until reached")
            page.gap()
        page.line("next:" if self.proposals else f"next: put your hosts in {self.path}, and then")
        page.table(list(self._next.items()))
        return page.text()

    def _tables(self) -> list[list[list[str]]]:
        holders, are_many = defaultdict(list), len(self.proposals) > 1
        for proposal in _evened_out(self.proposals) if are_many else self.proposals:
            for row in _rows(proposal):
                holders[row].append(proposal.name)
        tables = defaultdict(list)
        for row, names in holders.items():
            is_all = 1 < len(names) == len(self.proposals)
            tables[tuple(names)].append(["all" if is_all else joined(names, most=2), *row])
        return [tables[names] for names in sorted(tables, key=len, reverse=True)]


def _evened_out(proposals: Sequence[Proposal]) -> list[Proposal]:
    """Hosts that differ only in how many files or packages they have get the same rows."""
    counts, told = defaultdict(set), {}
    for what in {what for each in proposals for what in each.found}:
        if found := re.fullmatch(r"([\d,]+) (files|packages .*|accounts|ports|mounts)", what):
            counts[found[2]].add(int(found[1].replace(",", "")))
            told[what] = found[2]
    ranges = {
        rest: f"{min(all_):,} to {max(all_):,} {rest}" for rest, all_ in counts.items() if len(all_) > 1
    }
    most = max((each.kept_bytes or 0 for each in proposals), default=0)
    return [
        replace(
            each,
            found=[ranges.get(told.get(what, ""), what) for what in each.found],
            kept_bytes=None if each.kept_bytes is None else most,
            records=posixpath.dirname(each.records),
        )
        for each in proposals
    ]


def _proposal_json(each: Proposal) -> schema.ProposalJson:
    return {
        "name": each.name,
        "host": each.host,
        "port": each.port,
        "user": each.user,
        "home": each.home,
        "found": each.found,
        "moving": each.moving,
        "watch": {key: list(entries) for key, entries in each.watch.items()},
        "left_out": each.left_out,
        "kept_bytes": each.kept_bytes,
    }


def _rows(proposal: Proposal) -> list[tuple[str, str]]:
    files = list(proposal.watch.get("files", ()))
    return [
        *([("home", proposal.home)] if proposal.home else []),
        *(("found", what) for what in proposal.found),
        *([("watching", joined(files))] if files else []),
        *([("keep", _keeping(proposal))] if proposal.kept_bytes is not None else []),
        *(("tolerating", comment) for comment in proposal.tolerate),
        *(("moves", text) for text in _by_reason(proposal.moving)),
        *(("left out", text) for text in _by_reason(proposal.left_out)),
    ]


def _keeping(proposal: Proposal) -> str:
    size = spoken_size(proposal.kept_bytes or 0)
    return f"`baseline` will create {proposal.records}, with about {size} of copies (not with --no-keep)"


def _by_reason(reasons: Mapping[str, str]) -> list[str]:
    subjects = defaultdict(list)
    for subject, reason in reasons.items():
        subjects[reason].append(subject)
    return [f"{joined(names, most=5)} ({reason})" for reason, names in subjects.items()]
