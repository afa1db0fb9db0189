"""Every built-in rule has a page in lint_rules/, which is also the list of them."""

from functools import cache
from pathlib import Path

from fleetdeploy.errors import InputError, Problem, did_you_mean
from fleetdeploy.resources import bundled


@cache
def _pages() -> dict[str, Path]:
    return {page.stem: page for page in sorted(bundled("lint_rules").rglob("*.md"))}


def summaries() -> dict[str, str]:
    """Each page's first paragraph."""
    return {
        rule: " ".join(page.read_text("utf-8").split("\n\n")[1].split()) for rule, page in _pages().items()
    }


def needs_inventory(rule: str) -> bool:
    return rule in _pages() and _pages()[rule].parent.name == "inventory"


def explanation(rule: str) -> str:
    if rule not in _pages():
        raise InputError(
            Problem(f"there is no rule `{rule}`", "--explain", did_you_mean(rule, _pages(), listed=40))
        )
    return _pages()[rule].read_text("utf-8")
