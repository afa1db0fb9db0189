"""What was unknown or not covered, for people."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy.model.snapshot import Gap
from fleetdeploy.report.layout import Page
from fleetdeploy.report.standing import with_novelty


def add_unknown(page: Page, gaps: Sequence[Gap]) -> None:
    page.gap()
    for novelty in ("new", None, "open", "resolved"):
        word, colour = ("resolved", "green") if novelty == "resolved" else ("UNKNOWN", "yellow")
        for (kind, reason), names in _agents_by_gap([gap for gap in gaps if gap.novelty == novelty]).items():
            page.line(f"  {page.who(names)}  {kind}  {with_novelty(word, novelty)}  {reason}", colour)
    page.gap()


def add_not_covered(page: Page, gaps: Sequence[Gap]) -> None:
    """Most reports have these, so they are brief: what follows a reason's colon is left to the JSON."""
    brief = [replace(gap, reason=gap.reason.partition(": ")[0]) for gap in gaps]
    notes = [
        f"{reason} ({page.who(names, spell_out=False)})"
        for (_, reason), names in _agents_by_gap(brief).items()
    ]
    page.gap()
    page.legend()
    if notes:
        page.line(f"  not covered: {'; '.join(notes)}", "dim")
    page.gap()


def _agents_by_gap(gaps: Sequence[Gap]) -> dict[tuple[str, str], list[str]]:
    agents = defaultdict(list)
    for gap in gaps:
        needs_source = gap.source and gap.kind != "file" and not gap.reason.startswith(gap.source)
        agents[gap.kind, f"{gap.source}: {gap.reason}" if needs_source else gap.reason].append(
            gap.agent or "repository"
        )
    return agents
