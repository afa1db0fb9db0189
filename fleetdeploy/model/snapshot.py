"""What the collectors saw."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from fleetdeploy.frozen import frozen, mutable
from fleetdeploy.model import paths, stored
from fleetdeploy.model.config_value import ConfigValue
from fleetdeploy.model.globs import Presence
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.runtime import RUNTIMES, Profile
from fleetdeploy.model.watch import MISSED_WHEN_GONE

# Goes up with a release whose snapshots record more, so that what is new to them is taken for no change.
EDITION = 2

WHOLE_AGENT = "agent"  # the kind of a gap that covers every kind

FILES = "files"  # the source of every file record
LISTING = ("file", FILES)  # their kind and source
CRONTAB = "crontab"  # the source of the user's own jobs

# How a finding of `drift` stands to those of the last one.
Novelty = Literal["new", "open", "resolved"]

# A record's values, all JSON. Names that start with `_` serve comparison and are never shown.
Fields = Mapping[str, Any]
Records = Mapping[str, list[Fields]]  # by key


class _Kinded(Protocol):
    @property
    def kind(self) -> str: ...


K = TypeVar("K", bound=_Kinded)


def of_kind(kind: str, items: Iterable[K]) -> list[K]:
    """For code whose whole job is one kind, as a `service` step's is. Other code asks the kind."""
    return [item for item in items if item.kind == kind]


@frozen
class Gap:
    """Something that was not seen: a whole agent, a kind, one source, or a path and all below it."""

    agent: str
    kind: str
    reason: str
    source: str | None = None
    key: str | None = None
    novelty: Novelty | None = None
    # `damaged`: the state folder has lost it. `unwatched`: a baseline has it, and `watch` no longer does.
    cause: Literal["damaged", "unwatched"] | None = field(default=None, metadata=stored.OMIT_DEFAULT)

    @property
    def place(self) -> tuple[str, str | None, str | None]:
        return self.kind, self.source, self.key

    def concerns(self, kind: str) -> bool:
        return self.kind in (WHOLE_AGENT, kind)

    def hides(self, kind: str, source: str) -> bool:
        """Whether nothing at all is known of that source."""
        return self.key is None and self.concerns(kind) and self.source in (None, source)


@frozen
class FileScope:
    """Which paths a listing covers, so that a change of `watch` is never taken for a removal."""

    home: str
    trees: tuple[str, ...]
    exact: tuple[str, ...]
    ignore: tuple[str, ...]
    links: Mapping[str, str] = field(compare=False)  # watched paths that lead somewhere else
    asked: tuple[str, ...] = field(default=(), compare=False)  # the trees that `watch.files` names
    # Patterns, as are the next two: the globs in `watch.files`. What they matched is among the trees.
    globs: tuple[str, ...] = field(default=(), metadata=stored.OMIT_DEFAULT)
    presence: tuple[str, ...] = field(default=(), metadata=stored.OMIT_DEFAULT)
    spared: tuple[str, ...] = field(default=(), metadata=stored.OMIT_DEFAULT)  # those that win over a walk
    # The fields for ACLs and capabilities that the agent could tell.
    attributes: tuple[str, ...] = field(default=(), compare=False, metadata=stored.OMIT_DEFAULT)

    @cached_property
    def ignored(self) -> PathPatterns:
        return PathPatterns(self.ignore, self.home)

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.exact)

    @cached_property
    def _trees(self) -> frozenset[str]:
        return frozenset(self.trees)

    @cached_property
    def _globs(self) -> PathPatterns:
        return PathPatterns(self.globs, self.home)

    @cached_property
    def _presence(self) -> Presence:
        return Presence(self.presence, self.home)

    @cached_property
    def _spared(self) -> Presence:
        return Presence(self.spared, self.home)

    @cached_property
    def _as_written(self) -> "FileScope":
        """Less what is ignored only by default."""
        ignore = list(self.ignore)
        for pattern in set(MISSED_WHEN_GONE).intersection(ignore):
            ignore.remove(pattern)
        return replace(self, ignore=tuple(ignore))

    def leaves_out(self, path: str, is_folder: bool) -> bool:
        """Whether a walk passes over this very entry."""
        return self.ignored.hits(path, is_folder) or bool(self.spared and self._spared.hits(path, is_folder))

    def name_filter(self) -> Callable[[str], object] | None:
        """A quick test of a file's name that `leaves_out` can't be true without."""
        return PathPatterns((*self.ignore, *self.spared), self.home).name_filter()

    def is_matched(self, path: str) -> bool:
        return self._globs.hits(path, True)

    def names(self, key: str) -> bool:
        path = paths.path_of(key, self.home)
        return path in self._exact or self.is_matched(path)

    def covers(self, key: str, is_folder: bool = False) -> bool:
        """With a full record."""
        path = paths.path_of(key, self.home)
        if path in self._exact or path in self._trees:
            return True
        for entry in (path, *paths.ancestors(path)):
            if entry in self._trees:
                return True
            if self.leaves_out(entry, is_folder or entry != path):
                return False
            if self.is_matched(entry):
                return True
        return False

    def notices(self, key: str, is_folder: bool) -> bool:
        """Whether `watch.presence` or a runtime asks for its presence."""
        return self._presence.hits(paths.path_of(key, self.home), is_folder)

    def misses(self, key: str) -> bool:
        """Whether it would tell the presence of a `.git`, a virtualenv or a `node_modules` there."""
        is_taken_out = self._presence.takes_out(paths.path_of(key, self.home), True)
        return not is_taken_out and self._as_written.covers(key, is_folder=True)

    def watches(self, key: str, fields: Fields) -> bool:
        is_folder = fields.get("type") == "directory"
        if "presence" not in fields:
            return self.covers(key, is_folder)
        is_noticed = self.notices(key, is_folder or fields.get("leads_to") == "directory")
        return is_noticed or (self.misses(key) if is_folder else self.covers(key))

    def real_path(self, key: str, *, follow: bool = False) -> str:
        """Where the entry really is, as one file may be watched under two names."""
        path = paths.path_of(key, self.home)
        return self.links[path] if follow and path in self.links else paths.through_links(path, self.links)


@frozen
class Section:
    """The records of one source. A key has several only where the source can repeat it, as cron can."""

    kind: str
    source: str
    records: Records
    absent: bool = False  # the source doesn't exist, as opposed to being empty
    origin: str | None = None  # the key of the file that it was read from
    found_in: tuple[str, str] | None = None  # the section whose search turned this one up
    only: tuple[str, ...] | None = None  # the keys asked for, if not all
    places: Mapping[str, bool] = field(default_factory=dict)  # where a manager runs, and whether it answered
    scope: FileScope | None = None
    stands_for_file: bool = False  # its records tell the edits of `origin`, whose bytes are then no news
    runtime: str | None = None  # the runtime whose jobs, gateway, version, skills or plugins these are
    lacks_code: bool = False  # the runtime's code wasn't found, and so neither was what it bundles
    is_unasked: bool = False  # the inventory doesn't name it, so only its losses fail
    # Of dependencies:
    ecosystem: str | None = None
    format: str | None = None
    includes: tuple[str, ...] = ()  # the keys of further files that it was read from
    is_installed: bool = False
    platform: Mapping[str, str] = field(default_factory=dict)  # a virtualenv's, in the terms of PEP 508

    def watches(self, key: str, fields: Fields) -> bool:
        """Whether it would hold this record, if that were there."""
        is_in_scope = self.scope is None or self.scope.watches(key, fields)
        return is_in_scope and (self.only is None or key in self.only)

    def silent_in(self, later: "Section") -> list[str]:
        """The places of a manager that had services here, and that no longer answer."""
        if not self.places:
            return []
        lost = {lines[0].get("_place") for key, lines in self.records.items() if key not in later.records}
        return sorted(place for place in lost if place and not later.places.get(place))


@mutable
class AgentState:
    name: str
    home: str | None = None
    key_id: str | None = None
    sections: dict[tuple[str, str], Section] = field(default_factory=dict)
    unknown: list[Gap] = field(default_factory=list)
    not_covered: list[Gap] = field(default_factory=list)  # asked by default only, and not there
    not_running: list[tuple[str, str]] = field(default_factory=list)  # the kinds and sources of idle managers
    profiles: list[Profile] = field(default_factory=list)
    agent_owned: list[str] = field(default_factory=list)  # the patterns that its runtimes bring
    clock: int | None = None  # the agent's, in epoch seconds, where a runtime is watched
    system: str | None = None  # `uname -s`, in lower case
    edition: int = EDITION
    # Never stored, so a snapshot that was loaded has none of them.
    login_ids: tuple[int, ...] = field(default=(), repr=False, compare=False)  # the user's, then its groups'
    crontab_digest: str | None = field(
        default=None, repr=False, compare=False
    )  # of what `crontab -l` printed
    job_texts: dict[str, str] = field(
        default_factory=dict, repr=False, compare=False
    )  # by their copies' names
    config_values: list[ConfigValue] = field(default_factory=list, repr=False, compare=False)

    def add(self, section: Section) -> None:
        self.sections[section.kind, section.source] = section

    def sections_of(self, kind: str) -> list[Section]:
        return of_kind(kind, self.sections.values())

    def lines_at(self, kind: str, source: str, key: str) -> list[Fields]:
        section = self.sections.get((kind, source))
        return section.records.get(key, []) if section else []

    def is_hidden(self, kind: str, source: str) -> bool:
        return any(gap.hides(kind, source) for gap in self.unknown)

    @property
    def files(self) -> Section | None:
        return self.sections.get(LISTING)

    @property
    def runtime(self) -> str | None:
        """For reports: `hermes`, `openclaw`, or both joined by a `+`."""
        return "+".join(sorted({profile.runtime for profile in self.profiles})) or None

    @property
    def profile_gaps(self) -> list[Gap]:
        """Why `profiles` may lack some."""
        return [gap for gap in self.unknown if any(gap.hides("config", name) for name in RUNTIMES)]

    def owned_paths(self, patterns: Iterable[str]) -> PathPatterns:
        """What the agent owns, by its runtimes and by the inventory's patterns, which have the last word."""
        return PathPatterns((*self.agent_owned, *patterns), self.home or "/")


@frozen
class Snapshot:
    id: str
    name: str | None
    taken: str
    agents: Mapping[str, AgentState]

    @property
    def label(self) -> str:
        return self.name or self.id
