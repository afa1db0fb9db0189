"""A check as it is written, at the top level or in a phase."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fleetdeploy.formats.options import as_list
from fleetdeploy.formats.yaml import Route
from fleetdeploy.inventory.mistakes import Mistakes
from fleetdeploy.inventory.references import items
from fleetdeploy.inventory.rule_schema import RuleOptions
from fleetdeploy.inventory.step_entries import StepEntry, read_steps

# These are rendered as a phase's are, and only when they are needed.
OF_THE_RECOVERY = ("recover", "expect")


@dataclass(frozen=True)
class CheckEntry:
    route: Route
    name: str
    options: Mapping[str, Any]  # not yet rendered
    recover: list[StepEntry]
    expect: list[RuleOptions]

    @property
    def agents(self) -> list[str]:
        return as_list(self.options.get("agents"))

    def runs_during(self, occasion: str) -> bool:
        return occasion in (as_list(self.options.get("during")) or [occasion])


def read_checks(written: Any, route: Route, mistakes: Mistakes) -> list[CheckEntry]:
    if not written:
        return []
    from fleetdeploy.checks.check import Check  # the kinds are slow to import

    entries = []
    for at, options in items(written, route):
        with mistakes.catching(at, rendered=False):
            Check.model_validate(options)
        expect = []
        for index, rule in enumerate(as_list(options.get("expect"))):
            with mistakes.catching((*at, "expect", index)):
                expect.append(RuleOptions.model_validate(rule))
        recover = read_steps(options.get("recover"), (*at, "recover"), mistakes)
        if recover and route != ("checks",):
            mistakes.add((*at, "recover"), "a phase's own check can't recover", "move it to the top level")
        entries.append(CheckEntry(at, str(options.get("name", "")).strip(), options, recover, expect))
    return entries
