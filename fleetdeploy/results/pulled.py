"""What `pull` found, and what it makes of the repository."""

from dataclasses import field
from typing import Literal

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model.finding import Finding

PullStatus = Literal["edited", "adopted", "unchanged", "left out", "conflict", "refused"]


@mutable
class Pulled:
    agent: str
    kind: str
    key: str
    status: PullStatus = "unchanged"
    reason: str = ""
    phase: str | None = None
    source: str | None = None
    diff: tuple[str, ...] = ()

    @property
    def is_taken(self) -> bool:
        return self.status in ("edited", "adopted")

    @property
    def is_blocking(self) -> bool:
        return self.status in ("conflict", "refused")


@frozen
class RepositoryFile:
    """A file that `pull` writes, with its masked diff"""

    path: str
    change: Literal["added", "changed"]
    diff: tuple[str, ...]


@frozen
class SideEffect:
    """A file or a job that was not pulled, and that its phase would now write differently"""

    agent: str
    key: str
    phase: str


@mutable
class PullResult:
    pulled: list[Pulled] = field(default_factory=list)
    files: list[RepositoryFile] = field(default_factory=list)
    also_changes: list[SideEffect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lint: Literal["passed", "failed", "skipped"] = "skipped"
    findings: list[Finding] = field(default_factory=list)
    next: list[str] = field(default_factory=list)
    is_applied: bool = False

    @property
    def is_blocked(self) -> bool:
        return self.lint == "failed" or any(each.is_blocking for each in self.pulled)
