"""What a lock's dependency graph tells: who needs a package, and whether the file is whole."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import field, replace

from fleetdeploy.frozen import mutable
from fleetdeploy.model.package import SOME_PROJECT, THE_PROJECT, Package

Edge = tuple[Hashable, bool]  # the target, and whether an install may skip it
DANGLING = "refers to a package that it does not list"


@mutable
class Graph:
    packages: dict[Hashable, Package] = field(default_factory=dict)
    edges: dict[Hashable, list[Edge]] = field(default_factory=dict)
    production: list[Edge] = field(default_factory=list)
    development: list[Edge] = field(default_factory=list)
    direct: dict[Hashable, set[str]] = field(default_factory=dict)  # with the projects that ask for each
    owners: dict[Hashable, Hashable] = field(default_factory=dict)  # the package of each extra

    def add_roots(self, edges: Sequence[Edge], project: str = THE_PROJECT, *, dev: bool = False) -> None:
        (self.development if dev else self.production).extend(edges)
        self.add_direct(edges, project)

    def add_direct(self, edges: Sequence[Edge], project: str) -> None:
        for target, _ in edges:
            self.direct.setdefault(target, set()).add(project)

    def classified(self, *, tells_dev: bool = True) -> list[Package]:
        """The packages with `direct`, `dev` and `optional`. One that came as optional stays so."""
        production, development = self._reach(self.production), self._reach(self.development)
        surely_production = self._reach(self.production, surely=True)
        surely_development = self._reach(self.development, surely=True)
        parents = defaultdict(set)
        for key, edges in self.edges.items():
            if parent := self.packages.get(self.owners.get(key, key)):
                for target, _ in edges:
                    parents[target].add(parent.name)
        found = []
        for key, package in self.packages.items():
            dev = key in development and key not in production
            is_known = tells_dev and (dev or key in production)
            found.append(
                replace(
                    package,
                    direct=key in self.direct,
                    projects=tuple(sorted(self.direct.get(key, ()))),
                    parents=tuple(sorted(parents[key] - {package.name})),
                    dev=dev if is_known else package.dev,
                    optional=key not in (surely_development if dev else surely_production),
                )
            )
        return found

    def classified_without_roots(self, unreferenced: Iterable[Hashable] | None = None) -> list[Package]:
        """For a lock that omits its project: what nothing else needs, the project must have asked for."""
        if unreferenced is None:
            needed = {target for key, edges in self.edges.items() for target, _ in edges if target != key}
            unreferenced = self.packages.keys() - needed
        self.add_roots([(key, False) for key in unreferenced], SOME_PROJECT)
        in_cycles = self.packages.keys() - self._reach(self.production)
        self.production += [(key, False) for key in in_cycles]
        return [replace(found, direct=found.direct or None) for found in self.classified(tells_dev=False)]

    def needed(self) -> list[Package]:
        reached = self._reach([*self.production, *self.development])
        return [package for key, package in self.packages.items() if key in reached]

    def _reach(self, roots: list[Edge], *, surely: bool = False) -> set[Hashable]:
        reached: set[Hashable] = set()
        pending = list(roots)
        while pending:
            key, skippable = pending.pop()
            if key in reached:
                continue
            if surely and (skippable or (key in self.packages and self.packages[key].optional)):
                continue
            reached.add(key)
            pending += self.edges.get(key, ())
        return reached


def with_parents(packages: Iterable[Package], needs: Iterable[tuple[str, Hashable]]) -> list[Package]:
    """For a lock whose packages refer to each other by name alone. `needs` has pairs of names."""
    parents = defaultdict(set)
    for parent, name in needs:
        parents[name].add(parent)
    return [replace(each, parents=tuple(sorted(parents[each.name] - {each.name}))) for each in packages]


def lost_tail(listed: Sequence[str], referred_to: Iterable[str]) -> str | None:
    """A sorted file that was cut lacks only names beyond its last one. Other gaps show an edit."""
    missing = set(referred_to).difference(listed)
    is_cut = missing and list(listed) == sorted(listed) and (not listed or min(missing) > listed[-1])
    return DANGLING if is_cut else None
