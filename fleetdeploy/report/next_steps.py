"""What to do next, at the end of a report."""

from collections.abc import Iterator, Sequence

from fleetdeploy import shell
from fleetdeploy.model.snapshot import WHOLE_AGENT
from fleetdeploy.regex import regex
from fleetdeploy.report.suggestions import expect_line, loss_rules
from fleetdeploy.report.ways_on import putting_back, ways_on
from fleetdeploy.results.result import EXEC, REPLACED, UNDECLARED, WRAP, Report
from fleetdeploy.text import joined

Row = tuple[str, str]  # a label, and the advice. Advice that starts with `fleetdeploy ` is a command

_LOSS, _MOST_LOSSES, _MOST_PULLED = "a LOSS:", 5, 8
_VERBS = {"phase": "roll it out", "resume": "go on", "rollback": "roll back", "restore": "put it back"}

_OTHERWISE = regex(r" {4}\(or [\w=-]+\)$")  # may follow a command
# A note or a refusal may quote a host, so only these are taken from one.
_WITHIN_A_ROW = regex(
    r"fleetdeploy (?:rollback \d{8}T\d{6}Z-\w{4} --apply|restore '\*' --to [\w-]+ --limit \w[\w.-]*"
    r"|(?<=name it: fleetdeploy )phase(?: \w[\w.-]*)+ --apply$)"
)


def advice_on(reports: Sequence[Report]) -> list[Row]:
    return [row for report in reports for row in next_steps(report, is_last=report is reports[-1])]


def next_commands(reports: Sequence[Report]) -> list[str]:
    """Those that the text suggests, in its order."""
    agents = [agent for report in reports for part in report.parts for agent in part.agents]
    rows = [note for agent in agents for note in agent.notes]
    rows += [each.reason for agent in agents for each in agent.refusals]
    rows += [gap.reason for agent in agents for gap in agent.unknown if gap.reason.startswith("a rollback ")]
    commands = [command for row in rows for command in _WITHIN_A_ROW.findall(row)]
    commands += [
        _OTHERWISE.sub("", text) for _, text in advice_on(reports) if text.startswith("fleetdeploy ")
    ]
    return list(dict.fromkeys(commands))


def next_steps(report: Report, *, is_last: bool) -> Iterator[Row]:
    yield from _left_out(report)
    if is_last and any(finding.is_fixable for finding in report.findings):
        yield "mend it:", "fleetdeploy lint --fix"
    if report.lint == "skipped":
        yield "lint:", "skipped (--no-lint)"
    if report.verdict != "clean" and report.run and report.before and report.after:
        yield "see it again:", f"fleetdeploy log {report.run}"
    yield from _recovery(report)
    yield from ways_on(report)
    gaps = (gap for agent in report.agents for gap in agent.not_covered)
    if report.command == "drift" and any(gap.cause == "unwatched" for gap in gaps):
        yield (
            "not watched:",
            "watch it again, or drop it from the baseline: give its key or its folder to `accept`",
        )
    if rules := expect_line(report):
        lead = "add to the phase's expect: " if report.has_expect else "add to the phase:  expect: "
        lead = "add to the check's expect: " if report.subject.startswith("recover:") else lead
        advice = f"add:  --expect {shell.quote(rules)}" if report.is_of_a_command else lead + rules
        yield "meant it?", advice
    if report.is_of_a_command and report.outcome == UNDECLARED:
        yield "meant it?", "then `accept` these changes after the next `drift`, which will list them"
    yield from _losses(report)
    if report.command == "plan" and is_last and (report.agents or report.would_release):
        first = "mend what lint found, and then " * (report.lint == "failed")
        yield "", f"nothing was changed; {first}add {report.applying} to {_VERBS[report.planned]}"


def _losses(report: Report) -> Iterator[Row]:
    rules = loss_rules(report)
    for rule in rules[:_MOST_LOSSES]:
        how = f"it with:  --expect {shell.quote(rule)}" if report.is_of_a_command else rule
        yield _LOSS, f"only if you mean it, declare {how}"
    if more := len(rules[_MOST_LOSSES:]):
        yield _LOSS, f"and {more:,} more, in --format json"


def _left_out(report: Report) -> Iterator[Row]:
    if missed := report.missed_after_success if report.is_phase_run else []:
        names = [agent.name + ("" if agent.touched else " (not touched)") for agent in missed]
        yield "after_success", f"did not run on {', '.join(names)}"
    if report.not_started:
        yield "not started:", ", ".join(report.not_started)
    if report.not_started and report.command == "resume" and report.verdict == "clean":
        yield "go on:", f"fleetdeploy phase {shell.words(report.not_started)} --apply    (or --all)"
    if protected := ",".join(agent.name for agent in report.agents if agent.protected):
        yield "protected:", f"name them or their group to reach them: --limit {shell.quote(protected)}"


def _recovery(report: Report) -> Iterator[Row]:
    is_rollback = report.command == "rollback"
    again = f"fleetdeploy rollback {report.undoes} --apply" if is_rollback else "fleetdeploy resume --apply"
    undecided = [agent.name for agent in report.agents if agent.is_undecided]
    if report.is_of_a_command and any(agent.is_unfinished for agent in report.agents):
        yield "give it up:", "fleetdeploy resume --abandon --apply"
    elif len(undecided) == 1:
        yield "look, then:", f"{again} --decide done    (or again)"
    elif undecided:
        yield "look, then:", f"{again} --decide {shell.quote(','.join(undecided))}=done    (or =again)"
    elif replaced := [
        each.name for each in report.agents if any(gap.reason == REPLACED for gap in each.unknown)
    ]:
        others = shell.quote(",".join(f"!{name}" for name in replaced))
        yield from [("finish it:", f"{again} --limit {others}")] * (len(replaced) < len(report.agents))
        phase = shell.words([report.subject, "--apply", "--limit", ",".join(replaced)])
        yield f"for {joined(replaced, 3)}:", f"fleetdeploy phase {phase}"
    elif any(agent.is_unfinished for agent in report.agents) or (is_rollback and report.interrupted):
        yield "finish it:", again
    if report.is_phase_run and report.verdict != "clean":
        yield from _undoing(report)
        yield from _past_the_unreachable(report)
    yield from _keeping_edits(report)
    yield from dict.fromkeys(
        way for agent in report.agents for each in agent.refusals for way in each.ways_on
    )
    if (rollback := report if is_rollback else report.rollback) and not undecided:
        yield from _mending(rollback, is_alone=is_rollback)
    overrides = {each.override: None for agent in report.agents for each in agent.refusals if each.override}
    if overrides:
        yield "meant it?", f"add:  {' '.join(overrides)}"
    failing = [check for agent in report.agents for check in agent.checks if check.verdict == "failed"]
    if report.command in ("check", "drift") and any(check.can_recover for check in failing):
        yield "recover:", "fleetdeploy check --apply"


def _mending(rollback: Report, *, is_alone: bool) -> Iterator[Row]:
    """Of what still differs. After `on_failure`, the run's own report offers the rollback again."""
    left = [(agent, each) for agent in rollback.agents for each in agent.changes if rollback.fails(each)]
    restorable = [each for agent, each in left if rollback.before and each.key in agent.restorable]
    if restorable:
        yield putting_back(restorable, rollback.before)
    if len(restorable) < len(left):
        advice = "" if rollback.subject.startswith((EXEC, WRAP)) else "; next time, add an `undo` or `backup`"
        yield (
            "mend the rest:" if restorable else "mend it:",
            f"by hand, unless it is someone's later work{advice}",
        )
    if is_alone and left:
        yield "prove it:", f"fleetdeploy rollback {rollback.undoes} --apply"


def _undoing(report: Report) -> Iterator[Row]:
    in_force = [each for each in report.agents if each.touched]
    if report.command == "exec":
        in_force = [each for each in in_force if each.changes or each.unknown]
    if rollback := report.rollback:
        undone = {each.name for each in rollback.agents if rollback.verdict_of(each) == "clean"}
        in_force = [each for each in in_force if each.name not in undone]
    if not in_force:
        return
    if rollback:
        yield "not undone:", f"the run is still in force on {joined([each.name for each in in_force])}"
    own = f"fleetdeploy rollback {report.run} --apply"
    yield "undo there:" if rollback else "undo it:", own
    # After a second try, undoing this run alone brings back only the first one's damage.
    named = {command for each in in_force for note in each.notes for command in _WITHIN_A_ROW.findall(note)}
    for command in sorted(named - {own}, reverse=True):
        if command.startswith("fleetdeploy rollback "):
            yield "and then:", command


def _past_the_unreachable(report: Report) -> Iterator[Row]:
    waiting = [each for each in report.agents if not (each.touched or each.protected)]
    unseen = [each.name for each in waiting if any(gap.kind == WHOLE_AGENT for gap in each.unknown)]
    if report.command != "resume" and report.verdict == "unknown" and 0 < len(unseen) < len(waiting):
        limit = ",".join(f"!{name}" for name in unseen)
        yield "go on:", f"without {joined(unseen)}, add:  --limit {shell.quote(limit)}"


def _keeping_edits(report: Report) -> Iterator[Row]:
    """From one agent, as the repository has one version for all. A secret file has no diff."""
    for agent in report.agents:
        shown = [each for each in agent.refusals if any(line.startswith("@@") for line in each.diff)]
        keys = [each.reason.rpartition(" was edited on the agent ")[0] for each in shown]
        if files := [f"{agent.name}:{key}" for key in keys if key and key.isprintable()][:_MOST_PULLED]:
            yield "keep it:", f"fleetdeploy pull {shell.words(files)}"
            return
