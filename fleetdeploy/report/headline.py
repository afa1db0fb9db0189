"""A report's first line, which must be enough for someone who reads no further."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from fleetdeploy.kinds.change import Change
from fleetdeploy.results.result import EXEC, RESTORE, UNDECLARED, WRAP, AgentResult, Report, outcome_on
from fleetdeploy.text import counted, joined

WORST_FIRST = (
    "source", "commit", "hash", "downgraded", "changed", "major", "removed", "added", "minor", "patch",
    "other",
)  # fmt: skip
DIRECT_ONLY = ", direct only"  # ends the subject of such a `deps diff`


def headline(report: Report) -> str:
    return ": ".join(title_and_outcome(report))


def title_and_outcome(report: Report) -> tuple[str, str]:
    writers: dict[str, Callable[[Report], list[str]]] = {
        "diff": _diff,
        "deps diff": lambda report: [package_tally(report)],
        "plan": _plan,
        "rollback": _rollback,
        "check": _check,
        "rollout": _rollout,
        "drift": _drift,
        "baseline": _baseline,
        "accept": _accept,
    }
    parts = writers.get(report.command, _run)(report)
    is_idle = not any(agent.batch or agent.touched or agent.steps or agent.checks for agent in report.agents)
    if is_idle and report.notes and report.command != "deps diff":
        parts = [*report.notes, *_unknown(report)]
    if protected := [agent for agent in report.agents if agent.protected]:
        parts.append(f"{_were(protected)} left out as protected")
    return title_of(report) + (f" ({report.undoes})" if report.undoes else ""), "; ".join(parts)


def title_of(report: Report) -> str:
    doing = report.planned if report.command == "plan" else report.command
    titles = {
        "diff": f"diff {report.subject}",
        "deps diff": f"deps diff {report.subject}",
        "phase": f"phase {report.subject}",
        "resume": f"phase {report.subject}, resumed" if report.subject else "resume",
        "rollback": f"rollback of {run_name(report.subject)}",
        "restore": run_name(report.subject),
        "rollout": "the whole rollout",
    }
    return ("plan for " if report.command == "plan" else "") + titles.get(doing, doing)


def run_name(phase: str) -> str:
    for start, words in ((RESTORE, "restore to "), (EXEC, "exec "), (WRAP, "wrap")):
        if phase.startswith(start):
            return words + phase.removeprefix(start)
    return f"phase {phase}"


def _names(agents: list[AgentResult]) -> str:
    return joined([f"{agent.name} (canary)" if agent.canary else agent.name for agent in agents])


def _were(agents: list[AgentResult]) -> str:
    return f"{joined([agent.name for agent in agents])} {'was' if len(agents) == 1 else 'were'}"


def _with_verdict(report: Report, verdict: str) -> list[AgentResult]:
    return [agent for agent in report.agents if report.verdict_of(agent) == verdict]


def _on(report: Report, verdict: str, words: str) -> list[str]:
    """Names the agents with that verdict, if there are any."""
    agents = _with_verdict(report, verdict)
    return [f"{words} on {_names(agents)}"] if agents else []


def _unknown(report: Report) -> list[str]:
    return _on(report, "unknown", "UNKNOWN")


def _diff(report: Report) -> list[str]:
    changed = _with_verdict(report, "failed")
    count = sum(report.fails(change) for agent in changed for change in agent.changes)
    parts = ([f"{counted(count, 'change')} on {_names(changed)}"] if changed else []) + _unknown(report)
    if clean := [agent for agent in _with_verdict(report, "clean") if agent.compared]:
        parts.append(f"no change on {counted(len(clean), 'other' if parts else 'agent')}")
    if alone := [agent for agent in _with_verdict(report, "clean") if not agent.compared]:
        parts.append(f"{_were(alone)} not compared")
    return parts


def _plan(report: Report) -> list[str]:
    parts = []
    if report.lint == "failed":
        parts.append(f"lint would refuse it ({counted(len(report.findings), 'finding')})")
    parts += _on(report, "failed", "would FAIL") + _unknown(report)
    planned = [agent for agent in report.agents if agent.steps]
    changing = [agent for agent in planned if any(step.status != "unchanged" for step in agent.steps)]
    if changing:
        parts.append(f"would act on {len(changing)} of {counted(len(report.agents), 'agent')}")
    elif planned:
        parts.append(f"nothing to change on {counted(len(planned), 'agent')}")
    return parts or ["nothing to put back" if report.undoes else "no step applies to its agents"]


def _run(report: Report) -> list[str]:
    if report.lint == "failed":
        return [f"FAILED in lint ({counted(len(report.findings), 'finding')})", "no agent was touched"]
    parts = ["INTERRUPTED"] if report.interrupted else []
    if report.command_status and not report.interrupted:
        parts.append(f"the command FAILED with exit status {report.command_status}")
    failed = _with_verdict(report, "failed")
    partly = [agent for agent in failed if _restored_the_rest(report, agent)]
    failed = [agent for agent in failed if agent not in partly]
    for word, agents in (
        ("FAILED", [agent for agent in failed if agent.touched or not agent.refusals]),
        ("REFUSED", [agent for agent in failed if agent.refusals and not agent.touched]),
    ):
        parts += [f"{word} on {_names(agents)}"] if agents else []
    parts += [f"REFUSED in part on {_names(partly)}, and restored the rest"] if partly else []
    parts += _unknown(report)
    clean = [agent for agent in _with_verdict(report, "clean") if agent.compared]
    if let_pass := [agent for agent in clean if outcome_on(report, agent) == UNDECLARED]:
        parts.append(f"undeclared changes let pass on {_names(let_pass)}, {_tally(let_pass)}")
        clean = [agent for agent in clean if outcome_on(report, agent) != UNDECLARED]
    if clean and parts:
        names = _names(clean) if len(clean) <= 5 else counted(len(clean), "other")
        parts.append(f"{'no finding' if report.command == 'wrap' else 'clean'} on {names}")
    elif clean:
        parts.append(f"clean on {counted(len(clean), 'agent')}, {_tally(clean)}")
    untouched = [agent for agent in report.agents if not (agent.touched or agent.protected or agent.changes)]
    if report.command == "resume":  # of an agent that it can't see, it can't say
        untouched = [agent for agent in untouched if not agent.unknown]
    if untouched and all(agent in untouched or agent.protected for agent in report.agents):
        parts.append("no agent was touched")
    elif untouched:
        parts.append(f"{_were(untouched)} not touched")
    return parts


def _restored_the_rest(report: Report, agent: AgentResult) -> bool:
    has_acted = report.command == "restore" and any(step.status == "changed" for step in agent.steps)
    return has_acted and report.verdict_of(replace(agent, refusals=[])) == "clean"


def _rollback(report: Report) -> list[str]:
    parts = ["INTERRUPTED"] if report.interrupted else []
    more = [each for each in report.agents if any("fleetdeploy rollback " in note for note in each.notes)]
    parts += _on(report, "failed", "NOT FULLY RESTORED") + _unknown(report)
    if clean := [agent for agent in _with_verdict(report, "clean") if agent.compared]:
        how = "back to just before this run" if more else "restored"
        parts.append(f"a third snapshot shows {_names(clean)} {how}")
    if more:
        parts.append(f"an EARLIER RUN is still in force on {_names(more)}")
    return parts


def _check(report: Report) -> list[str]:
    checks = [check for agent in report.agents for check in agent.checks]
    parts = _on(report, "failed", "FAILED") + _unknown(report)
    passed = sum(bool(check.passed) for check in checks)
    return [*parts, f"{passed:,} of {counted(len(checks), 'check')} passed", *report.notes]


def _rollout(report: Report) -> list[str]:
    compared = [agent for agent in report.agents if agent.compared]
    return [*_unknown(report), f"{_tally(compared)} on {counted(len(compared), 'agent')}"]


def _tally(agents: list[AgentResult]) -> str:
    statuses = [change.status for agent in agents for change in agent.changes]
    words = {"expected": "expected", "review": "for review", "unexpected": "undeclared", "missing": "missing"}
    counts = ", ".join(
        f"{statuses.count(status):,} {word}" for status, word in words.items() if status in statuses
    )
    return f"{counted(len(statuses), 'change')} ({counts})" if statuses else "no change"


def _drift(report: Report) -> list[str]:
    tally: Counter[str | None] = Counter(
        each.novelty
        for agent in report.agents
        for each in (*agent.changes, *agent.checks, *agent.unknown, *agent.resolved)
    )
    words = {"new": "new", "open": "still open", "resolved": "resolved"}
    counts = ", ".join(f"{tally[novelty]:,} {word}" for novelty, word in words.items() if tally[novelty])
    parts = _on(report, "failed", "FOUND") + _unknown(report)
    if clean := _with_verdict(report, "clean"):
        parts.append(f"clean on {counted(len(clean), 'other' if parts else 'agent')}")
    parts += [counts] if counts else []
    narrowed = [each.name for each in report.agents if "unwatched" in (gap.cause for gap in each.not_covered)]
    return parts + ([f"part of the baseline is not watched on {joined(narrowed)}"] if narrowed else [])


def _baseline(report: Report) -> list[str]:
    done = [each for each in report.agents if each.compared]
    count = sum(len(each.changes) for each in report.agents)
    parts = [f"set for {counted(len(done), 'agent')}"] if done else []
    parts += [f"it takes in {counted(count, 'change')} that nobody had accepted"] if count else []
    for words, is_set in (("NOT SET for", False), ("partly UNKNOWN on", True)):
        if names := [each.name for each in report.agents if each.unknown and each.compared == is_set]:
            parts.append(f"{words} {joined(names)}")
    return parts


def _accept(report: Report) -> list[str]:
    count = sum(len(agent.changes) for agent in report.agents)
    done = [each.name for each in report.agents if each.changes]
    departed = [each.name for each in report.agents if each.compared and not (each.changes or each.home)]
    unknown = [each.name for each in report.agents if not each.compared]
    parts = [f"{counted(count, 'change')} on {joined(done)}"] if done else []
    lost = sum(change.is_loss for agent in report.agents for change in agent.changes)
    parts += [f"{lost:,} of them {'a LOSS' if lost == 1 else 'LOSSES'}"] if lost else []
    parts += [f"{joined(departed)} no longer watched"] if departed else []
    return [*parts, *([f"UNKNOWN on {joined(unknown)}"] if unknown else []), report.subject]


def class_of(change: Change) -> str:
    """The word for a change of a package."""
    words: list[str] = [
        move.level if move.what == "upgraded" and move.level else move.what for move in change.moves
    ]
    return min(words or ["other"], key=WORST_FIRST.index)


def package_tally(report: Report) -> str:
    (result,) = report.agents
    counts, parts = Counter(map(class_of, result.changes)), []
    if counts:
        kinds = ", ".join(f"{counts[word]:,} {word}" for word in WORST_FIRST if word in counts)
        failing = sum(map(report.fails, result.changes))
        parts.append(f"{counted(len(result.changes), 'change')} ({kinds}), {failing:,} failing")
    elif not result.unknown:
        what = "direct change" if report.subject.endswith(DIRECT_ONLY) else "change"
        parts.append(f"no {what} in {counted(report.sources, 'file')}")
    if result.unknown:
        parts.append(f"{counted(len({gap.source for gap in result.unknown}), 'path')} UNKNOWN")
    if result.not_covered:
        parts.append(f"{counted(len(result.not_covered), 'changed path')} not covered")
    return "; ".join(parts)
