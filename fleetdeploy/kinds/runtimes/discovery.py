"""What one pass over a runtime finds."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from typing import Any

from fleetdeploy.errors import CannotLookError, FormatError
from fleetdeploy.formats.configs.tree import flatten, text
from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.kinds.config import configs
from fleetdeploy.kinds.dependency.environments import RuntimeEnvironment
from fleetdeploy.kinds.runtimes.probe import LoginFacts, Probe
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import PathPatterns, escape_path, text_matches
from fleetdeploy.model.runtime import Profile
from fleetdeploy.model.snapshot import Fields, Section
from fleetdeploy.model.watch import ConfigFile, RuntimeSource


@frozen
class Program:
    """How to start a runtime's own command for one profile."""

    places: Sequence[str]  # where it may be, the likeliest first
    variables: Mapping[str, str]
    path: Sequence[str] = ()  # folders for the PATH
    is_remote: bool = False  # it would ask another machine


@mutable
class Discovery:
    source: RuntimeSource
    scan: Scan
    probe: Probe
    login: LoginFacts
    roots: list[str] = field(default_factory=list)  # the folders to watch
    ignore: list[str] = field(default_factory=list)
    databases: list[str] = field(default_factory=list)  # patterns of what is ignored, and must not go
    included_by: dict[str, str] = field(default_factory=dict)  # a config's path, and another's key
    listed: set[str] = field(default_factory=set)  # the installs whose packages are watched
    environments: list[RuntimeEnvironment] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)  # by source
    _configs: dict[ConfigFile, tuple[configs.Leaves, Profile | None]] = field(default_factory=dict)

    @property
    def home(self) -> str:
        return self.scan.home

    @property
    def is_own_login(self) -> bool:
        """Several agents may share a login, and its environment is then none of theirs."""
        return paths.normal(self.login.home) == self.home

    @property
    def variables(self) -> dict[str, str]:
        """Those of the login's that concern this agent."""
        found = self.login.variables.items()
        return {name: path for name, path in found if self.is_own_login or paths.is_within(path, self.home)}

    def mask(self, written: str) -> str:
        return self.scan.redactor.mask(written)

    def key(self, path: str) -> str:
        return paths.key_of(path, self.home)

    def place(self, written: str, start: str | None = None) -> str:
        """A path from the runtime's settings."""
        return paths.absolute(written, start if start and paths.after_home(written) is None else self.home)

    @contextmanager
    def attempt(self, kind: str, source: str) -> Iterator[None]:
        """What can't be read leaves this source unknown, and the others whole."""
        try:
            yield
        except CannotLookError as error:
            self.scan.unknown(kind, str(error), source)

    def add(self, kind: str, source: str, records: Mapping[str, list[Fields]], **more: Any) -> None:
        name = self.source.name
        self.scan.state.add(Section(kind, source, records, found_in=("config", name), runtime=name, **more))

    def config(
        self, path: str, format_name: str, profile: Profile | None = None, volatile: Collection[str] = ()
    ) -> Any:
        """Watches a file's keys, and returns its tree: None if absent, an error for `known` if unknown."""
        try:
            tree = self.probe.tree(path, format_name)
            leaves = [] if tree is None else flatten(tree)
        except (CannotLookError, FormatError) as error:
            failure = error if isinstance(error, CannotLookError) else self.probe.failure(path, str(error))
            self.scan.unknown("config", str(failure), self.key(path))
            return CannotLookError(f"it depends on {self.key(path)}, which can't be read")
        if tree is not None:
            config = ConfigFile(path, format_name)
            kept = [leaf for leaf in leaves if not any(text_matches(v, ".".join(leaf[0])) for v in volatile)]
            self._configs[config] = kept, profile
            configs.learn_secrets(self.scan, config, kept)
        return tree

    def watch(self, folder: str) -> None:
        """Adds a folder, unless the walk of another one reaches it. No walk goes through a link."""
        found = self.probe.folder(folder)
        for root in self.roots:
            above = self.probe.folder(root) if paths.is_within(folder, root) else None
            if above and (found is None or found.real_path == above.real_path + folder[len(root) :]):
                return
        self.roots.append(folder)

    def ignoring(self, folder: str, patterns: Iterable[str], bulky: Iterable[str] = ()) -> None:
        """`folder` is a pattern too. What is `bulky` doesn't churn, and stays where the user watches it."""
        self.ignore += [f"{folder}/{pattern}" for pattern in patterns]
        for pattern in (f"{folder}/{name}" for name in bulky):
            if not any(pattern.startswith(escape_path(root).rstrip("/") + "/") for root in self._users_roots):
                self.ignore.append(pattern)

    def owning(self, folder: str, patterns: Iterable[str]) -> None:
        self.scan.state.agent_owned += [f"{escape_path(folder)}/{pattern}" for pattern in patterns]

    @property
    def _users_roots(self) -> tuple[str, ...]:
        return (*self.scan.watch.files, *self.scan.watch.named.trees)

    def finish(self) -> None:
        watch, roots = self.scan.watch, self._users_roots
        named = (*roots, *watch.named.paths, *watch.named.followed)
        ignored = PathPatterns(self.ignore, self.home)
        self.ignore += [f"!{escape_path(path)}" for path in named if ignored.hits(path, True)]
        for config, (leaves, profile) in self._configs.items():
            is_watched = config.path in named or any(paths.is_under(config.path, root) for root in roots)
            section = configs.section_of(self.scan, config, leaves, profile)
            found_in = ("config", self.included_by.get(config.path, self.source.name))
            self.scan.state.add(replace(section, found_in=found_in, stands_for_file=not is_watched))


def expand(written: str, variables: Mapping[str, Any]) -> str:
    """A `${NAME}` that is not set stays as it is."""
    return re.sub(r"\$\{(\w+)\}", lambda name: text(variables, name[1]) or name[0], written)


def known(*trees: Any) -> None:
    """For what depends on these configs."""
    for tree in trees:
        if isinstance(tree, CannotLookError):
            raise tree


def only_one(runtime: str, places: Mapping[str, str], what: str, option: str) -> str | None:
    """`places` tells, for each one, how it was found."""
    if len(places) > 1:
        choices = " or ".join(f"{place} ({how})" for place, how in places.items())
        hint = f"choose with runtimes: {{{runtime}: {{{option}: PATH}}}}"
        raise CannotLookError(f"{what} may be {choices}; {hint}")
    return next(iter(places), None)
