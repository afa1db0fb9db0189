"""What a manifest asks for, and whether a lock gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fleetdeploy.model.package import Origin, Package
from fleetdeploy.text import joined


class Range(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def is_bounded(self) -> bool: ...

    def allows(self, version: str) -> bool: ...


@dataclass(frozen=True)
class Dependency:
    name: str
    path: str
    line: int
    versions: Range | None = None  # None where a tag or a location stands for them
    origin: Origin = "registry"
    commit: str | None = None  # perhaps abbreviated
    group: str | None = None  # the extra or group; None for what every install needs
    marker: str | None = None
    pythons: Range | None = None  # Poetry's other way to write a marker
    extras: frozenset[str] = frozenset()

    def is_met_by(self, package: Package) -> bool:
        if self.origin == "git" and package.origin == "registry":
            return False
        if self.commit and package.commit:
            return package.commit.startswith(self.commit) or self.commit.startswith(package.commit)
        return not (self.versions and package.version) or self.versions.allows(package.version)

    def shortfall(self, locked: Sequence[Package], lock_path: str) -> str | None:
        """What is wrong, given the lock's packages of this name. It never repeats a location."""
        if any(map(self.is_met_by, locked)):
            return None
        if not locked:
            return f"`{self.name}` is not in {lock_path}"
        if self.origin == "git":
            wanted = f"commit {self.commit[:12]}" if self.commit else "a git repository"
            return f"`{self.name}` must come from {wanted}, but {lock_path} has it from elsewhere"
        versions = joined(sorted({package.version for package in locked if package.version}))
        wanted = self.versions.text if self.versions else "*"
        return f"`{self.name}` must be {wanted}, but {lock_path} has {versions}"
