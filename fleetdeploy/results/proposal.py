"""What `init` found on one host, and would have watched there."""

from dataclasses import field
from typing import Any

from fleetdeploy.frozen import mutable
from fleetdeploy.model.snapshot import Gap

LISTS = (
    "files", "presence", "ignore", "agent_owned", "configs", "locks", "environments", "runtimes", "cron",
    "services",
)  # fmt: skip

Written = dict[str, Any]  # a rule or a check, as the inventory has it


@mutable
class Proposal:
    name: str
    host: str
    user: str | None = None
    port: int | None = None
    home: str | None = None
    # The lists of its `watch`: each entry, not yet escaped for Jinja, with the reason for it.
    watch: dict[str, dict[str, str]] = field(default_factory=dict)
    unreviewed: set[str] = field(default_factory=set)  # among `agent_owned`
    switches: list[str] = field(default_factory=list)  # the keys of `watch` that are true
    commands: dict[str, str] = field(default_factory=dict)
    tolerate: dict[str, list[Written]] = field(default_factory=dict)  # by the comment above them
    checks: list[Written] = field(default_factory=list)
    is_server: bool = False  # it is looked at as root
    found: list[str] = field(default_factory=list)
    moving: dict[str, str] = field(default_factory=dict)  # each with what was done about it
    left_out: dict[str, str] = field(default_factory=dict)  # each with the reason
    kept_bytes: int | None = None  # what `baseline` will copy, unless `keep` is left out
    records: str = ""  # the folder on the agent that it goes to
    unknown: list[Gap] = field(default_factory=list)

    def add(self, key: str, entry: str, why: str = "") -> None:
        self.watch.setdefault(key, {}).setdefault(entry, why)

    def drop(self, key: str, entry: str) -> bool:
        return self.watch.get(key, {}).pop(entry, None) is not None

    def allow(self, comment: str, *rules: Written) -> None:
        if rules:
            self.tolerate.setdefault(comment, []).extend(rules)
