"""What `status` and `log` print."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from fleetdeploy import shell
from fleetdeploy.frozen import frozen
from fleetdeploy.model.declared import ChangeType
from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report import describe
from fleetdeploy.report.failing import left_out_line
from fleetdeploy.report.headline import run_name
from fleetdeploy.report.json_report import dump, gaps_json
from fleetdeploy.report.layout import VERDICT_COLOURS, Page
from fleetdeploy.report.sections import add_unknown
from fleetdeploy.results.result import Verdict
from fleetdeploy.results.status import FleetStatus, PastRun, PhaseOnAgent, Sighting
from fleetdeploy.text import age, counted, joined

if TYPE_CHECKING:
    from fleetdeploy.report import schema

_ACTING = ("phase", "restore", "wrap", "exec")
_COLOURS = {"done": "green", "clean": "green", "failed": "red", "untouched": "dim"}
_NO_PHASES = "there are no phases; `log` lists other runs, such as a `wrap`"


@frozen
class StatusListing:
    status: FleetStatus
    only_failing: bool = False

    @property
    def _phases(self) -> list[PhaseOnAgent]:
        failing = ("failed", "in flight", "unknown")
        return [each for each in self.status.phases if each.state in failing or not self.only_failing]

    @property
    def _next(self) -> list[tuple[str, str]]:
        """Each command, with why. Only for the most pressing thing, as the rest may change with it."""
        return [(why, f"fleetdeploy {command}") for why, command in self._ways_on()]

    def _ways_on(self) -> Iterator[tuple[str, str]]:
        status = self.status
        failed = {each.run: each.phase for each in status.phases if each.state == "failed" and each.run}
        changed = [*dict.fromkeys(each.phase for each in status.phases if each.state == "changed")]
        if status.is_unfinished:
            options = "--apply --take-over" if status.needs_take_over else "--apply"
            if status.can_resume and status.is_undecided:
                yield "look; if its command got done:", f"resume {options} --decide done"
                yield "to repeat the command:", f"resume {options} --decide again"
                yield "or undo the run:", f"rollback {options}"
            elif status.can_resume:
                yield "if it is dead, finish it:", f"resume {options}"
                yield "or undo it:", f"rollback {options}"
            else:
                yield "if it is dead, undo it:", f"rollback {options}"
                yield "or leave it as it is:", f"resume --abandon {options}"
        elif failed:
            run = max(failed)
            yield f"see why {failed[run]} failed:", f"log {run}"
            yield "undo it:", f"rollback {run} --apply"
        elif changed:
            yield "see what differs:", f"phase {shell.words(changed)}"
        elif any(each.state in ("untouched", "rolled back") for each in status.phases):
            yield "see what is left to do:", "phase --all"

    def text(self, colour: bool) -> str:
        status, page = self.status, Page(colour=colour)
        page.line(f"status: {self._headline()}", VERDICT_COLOURS[status.verdict])
        page.gap()
        groups: dict[PhaseOnAgent, list[str]] = defaultdict(list)
        for each in self._phases:
            groups[replace(each, agent="")].append(each.agent)
        rows = []
        for each, names in groups.items():
            who = page.who(names, spell_out=each.state != "done")
            rows.append([each.phase, each.state, who, each.run or "", each.by or "", each.detail])
        page.table(rows, [_COLOURS.get(each.state, "yellow") for each in groups])
        if left_out := len(status.phases) - len(self._phases):
            page.line(f"  {left_out_line(left_out)}", "dim")
        page.gap()
        locks = defaultdict(list)
        for lock in status.locks:
            locks[lock.by, lock.doing].append(lock)
        for (by, doing), held in locks.items():
            who = page.who([lock.agent for lock in held])
            page.line(f"  {who}  locked by {by} for `{doing}`, {age(held[0].age)} ago", "yellow")
        for agent, service in status.pending_restarts:
            page.line(f"  {agent}  a restart of {service} is pending: its files have changed", "yellow")
        for agent, phase in status.commands_owed:
            page.line(f"  {agent}  a command of phase {phase} is owed: its files have changed", "yellow")
        add_unknown(page, status.unknown)
        page.legend()
        for line in page.aligned(self._next, indent=""):
            page.line(line, whole=True)
        return page.text()

    def json(self) -> str:
        status = self.status
        return dump(
            {
                "command": "status",
                "verdict": status.verdict,
                "phases": self._phases,
                "locks": status.locks,
                "restarts_owed": [
                    {"agent": agent, "service": name} for agent, name in status.pending_restarts
                ],
                "commands_owed": [{"agent": agent, "phase": name} for agent, name in status.commands_owed],
                "unknown": gaps_json(status.unknown),
                "next": [command for _, command in self._next],
            },
            len(status.phases) - len(self._phases) if self.only_failing else None,
        )

    def _headline(self) -> str:
        states: dict[str, set[str]] = defaultdict(set)
        for each in self.status.phases:
            states[each.phase].add(each.state)
        done = sum(each == {"done"} for each in states.values())
        parts = [f"{done} of {counted(len(states), 'phase')} done" if states else _NO_PHASES]
        remarkable = {"failed": "FAILED", "in flight": "IN FLIGHT", "changed": "changed since applied"}
        for state, words in remarkable.items():
            if phases := [phase for phase, each in states.items() if state in each]:
                parts.append(f"{words}: {joined(phases)}")
        if self.status.is_unfinished and not any("in flight" in each for each in states.values()):
            parts.append("a run is UNFINISHED")
        if unknown := list(dict.fromkeys(gap.agent for gap in self.status.unknown)):
            parts.append(f"UNKNOWN on {joined(unknown)}")
        return "; ".join(parts)


@frozen
class RunListing:
    runs: Sequence[PastRun]  # oldest first
    unknown: Sequence[Gap]
    is_from_the_store: bool = False
    only_failing: bool = False

    @property
    def _shown(self) -> list[PastRun]:
        passed = ("clean", "undeclared", "untouched") if self.only_failing else ()
        return [each for each in reversed(self.runs) if each.outcome not in passed]

    def text(self, colour: bool) -> str:
        page, runs, rows = Page(colour=colour), self._shown, []
        for each in runs:
            names = each.agents if each.touched is None or each.command not in _ACTING else each.touched
            who = page.who(names, spell_out=False) if names else "no agent was touched"
            outcome = "found" if (each.command, each.outcome) == ("drift", "failed") else each.outcome
            rows.append([each.run, outcome, _title(each), who, each.by])
        page.table(rows, [_COLOURS.get(each.outcome, "yellow") for each in runs], indent="")
        if left_out := len(self.runs) - len(runs):
            page.line(left_out_line(left_out), "dim")
        if not self.runs:
            page.line("no runs are recorded; --from-agents also finds other people's")
        elif self.is_from_the_store and any(each.outcome in ("unfinished", "interrupted") for each in runs):
            page.gap()
            page.line("someone else may have finished a run since; --from-agents tells")
        add_unknown(page, self.unknown)
        page.legend()
        return page.text()

    def json(self) -> str:
        runs = self._shown
        left_out = len(self.runs) - len(runs) if self.only_failing else None
        verdict: Verdict = "unknown" if self.unknown else "clean"
        return dump(
            {"command": "log", "verdict": verdict, "runs": runs, "unknown": gaps_json(self.unknown)}, left_out
        )


def _title(run: PastRun) -> str:
    if run.command == "rollback":
        return f"rollback of {run_name(run.subject)}"
    return run_name(run.subject) if run.command in ("phase", "restore") else f"{run.command} {run.subject}"


@frozen
class PathListing:
    sightings: Sequence[Sighting]

    def text(self, colour: bool) -> str:
        page, rows = Page(colour=colour), []
        for each in self.sightings:
            change, summary = each.change, describe.summary(each.change)
            rows.append([each.time, change.agent, _what(each), change.key, summary, each.seen_by])
        page.table(rows, indent="")
        if not rows:
            page.line("no snapshot or drift has seen such a path")
        return page.text()

    def json(self) -> str:
        return dump({"command": "log --path", "history": list(map(_past_change_json, self.sightings))})


def _past_change_json(sighting: Sighting) -> schema.PastChangeJson:
    change = sighting.change
    return {
        "time": sighting.time,
        "change": _what(sighting),
        "seen_by": sighting.seen_by,
        "agent": change.agent,
        "kind": change.kind,
        "source": change.source,
        "key": change.key,
        "before": change.before,
        "after": change.after,
        "fields": change.fields,
    }


def _what(sighting: Sighting) -> Literal[ChangeType, "present"]:
    return "present" if sighting.was_there_already else sighting.change.change
