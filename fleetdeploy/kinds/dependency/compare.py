"""What happened to each package, told as moves of its versions."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from fleetdeploy.formats import versions
from fleetdeploy.formats.locks import python
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.change import Change, Move
from fleetdeploy.kinds.differences import Difference, unequal_keys
from fleetdeploy.model.package import A_PATCH, SOME_PROJECT, THE_ARCHIVE
from fleetdeploy.model.snapshot import AgentState, Fields, Section
from fleetdeploy.regex import regex

Builds = Sequence[Fields]
_Place = tuple[str, str | None]  # an origin, and its address if the lock states one

_UNSTATED = ("registry", None)
_GO_MAJOR = regex(r"/v\d+$|(?<=\w)\.v\d+$")
_BROKEN_ALGORITHMS = {"md5", "sha1"}


class Contents:
    """Compares builds of one package, of the earlier lock and of the later."""

    def __init__(self, old: Section, new: Section) -> None:
        self._old, self._same_format = old, old.format == new.format
        self._ecosystem = new.ecosystem or old.ecosystem

    def swaps(self, old: Builds, new: Builds) -> Iterator[Move]:
        """The same version, and something else behind it."""
        version = new[0]["version"]
        if moves := list(self.source_moves(old, new)):
            yield from moves
            return
        commits, revisions = (
            [_told(builds, name) for builds in (old, new)] for name in ("commit", "revision")
        )
        is_stated = self._same_format or all(commits)
        if (is_stated and not _same_commits(*commits)) or (
            self._same_format and revisions[0] != revisions[1]
        ):
            before, after = (", ".join(commits[side] + revisions[side]) or None for side in (0, 1))
            yield Move("commit", before, after, version=version)
        elif reason := self._hash_change(old, new):
            yield Move("hash", None, reason, version=version)

    def source_moves(self, old: Builds, new: Builds) -> Iterator[Move]:
        was, now = _places(old), _places(new)
        downloads = [
            {place for build in builds for place in build.get("downloads", ())} for builds in (old, new)
        ]
        if self._are_other_places(was, now):
            yield Move("source", _described(was), _described(now), version=new[0]["version"])
        elif downloads[0] and downloads[1] - downloads[0]:
            before, after = (", ".join(sorted(each)) for each in downloads)
            yield Move("source", f"of its files {before}", after, version=new[0]["version"])
        else:
            yield from self._replacement(old, new)

    def newcomer(self, earlier: Builds, new: Builds) -> Iterator[Move]:
        """A version that is added may still be a known package from somewhere else."""
        was, now = _places(earlier), _places(new)
        if was and self._are_other_places(was, was | now):
            yield Move("source", _described(was), _described(now), version=new[0]["version"])
        else:
            yield from self._replacement(earlier, new)

    def _replacement(self, old: Builds, new: Builds) -> Iterator[Move]:
        for name in (
            sorted({*_told(new, "replaces")} - {*_told(old, "replaces")}) if self._old.records else ()
        ):
            yield Move("source", name, "this module", version=new[0]["version"])

    def _are_other_places(self, was: set[_Place], now: set[_Place]) -> bool:
        # In Python's formats, no source means the default index.
        if _UNSTATED not in was | now or (self._same_format and self._ecosystem == "python"):
            return was != now
        if _without_registries(was) != _without_registries(now):
            return True
        # Elsewhere it means whichever is configured, so only a registry that is newly named is news.
        named = now - was - {_UNSTATED}
        if _UNSTATED not in was or not self._same_format:
            return bool(named) and _UNSTATED not in was
        if self._old.format == "package-lock.json":  # npm leaves addresses out at times, and puts them back
            return bool(self._registries and named - self._registries)
        return bool(named)

    @cached_property
    def _registries(self) -> set[_Place]:
        places = _places([build for (fields,) in self._old.records.values() for build in fields["_builds"]])
        return {place for place in places if place[0] == "registry"} - {_UNSTATED}

    def _hash_change(self, old: Builds, new: Builds) -> str | None:
        before, after = _hashes(old), _hashes(new)
        for artifact, algorithm in sorted(before.keys() & after.keys()):
            was, now = before[artifact, algorithm], after[artifact, algorithm]
            # Where files go unnamed, a new wheel only adds a hash, and a swapped one replaces one.
            if now - was and (artifact or (was - now and (self._same_format or was.isdisjoint(now)))):
                what = {A_PATCH: "another patch"}.get(artifact, "another hash")
                return f"{what} for {artifact}" if "." in artifact else what
        return _lost_proof(before, after) if self._same_format else None


def _lost_proof(
    before: dict[tuple[str, str], set[str]], after: dict[tuple[str, str], set[str]]
) -> str | None:
    """Other content may also hide where no hash can be held against another."""
    was, now = ({artifact for artifact, _ in hashes} for hashes in (before, after))
    if (A_PATCH in was) != (A_PATCH in now):
        return "now patched" if A_PATCH in now else "no longer patched"
    if was and not now:
        return "its hashes were dropped"
    values = [set().union(*hashes.values()) for hashes in (before, after)]
    if was and was.isdisjoint(now) and THE_ARCHIVE not in was and values[0].isdisjoint(values[1]):
        return "none of its files is the same"
    are_sound = [any(name not in _BROKEN_ALGORITHMS for _, name in hashes) for hashes in (before, after)]
    return "a weaker hash took the place of its own" if are_sound == [True, False] else None


def _told(builds: Builds, name: str) -> list[str]:
    return sorted({build[name] for build in builds if build.get(name)})


def _places(builds: Builds) -> set[_Place]:
    return {(build["origin"], build.get("source")) for build in builds}


def _without_registries(places: set[_Place]) -> set[_Place]:
    return {_UNSTATED if origin == "registry" else (origin, source) for origin, source in places}


def _described(places: set[_Place]) -> str:
    return ", ".join(sorted(source or f"the default {origin}" for origin, source in places))


def _same_commits(old: list[str], new: list[str]) -> bool:
    """Some formats shorten them."""
    return len(old) == len(new) and all(
        one.startswith(other) or other.startswith(one) for one, other in zip(old, new, strict=True)
    )


def _hashes(builds: Builds) -> dict[tuple[str, str], set[str]]:
    hashes = defaultdict(set)
    for build in builds:
        for artifact, text in build.get("hashes", ()):
            algorithm, _, value = text.partition(":")
            hashes[artifact, algorithm].add(value)
    return hashes


# What one format tells and another doesn't is compared only within a format.
_WITHIN_A_FORMAT = ("problem", "held", "extras", "markers", "dev", "optional")


def compare_packages(old: Section, new: Section) -> Iterator[Difference]:
    ecosystem, same_format = new.ecosystem or old.ecosystem or "", old.format == new.format
    locks = _Locks.of(old, new)
    native = _native_suffix(new) or _native_suffix(old)
    keys = unequal_keys(old.records, new.records)
    earlier_paths = _go_majors(old, new, keys) if ecosystem == "go" else {}
    for key in keys:
        was, now = (section.records[key][0] if key in section.records else None for section in (old, new))
        if now is None and key in earlier_paths.values():
            continue
        if key in earlier_paths:
            was = {**old.records[earlier_paths[key]][0], "_was": earlier_paths[key]}
        if not same_format and ecosystem == "npm" and _is_local(was) and _is_local(now):
            continue  # Node's formats differ on whether and how a workspace's members are listed
        if native and key.endswith(native):
            was, now = (each and {**each, "_name": key.removesuffix(native)} for each in (was, now))
        moves = tuple(_Package(locks, was or {}, now or {}).moves())
        if was is None or now is None:
            yield Difference(key, was, now, moves=moves)
            continue
        others = [
            name for name in (*_edited(was, now), *_news(was, now)) if same_format or name == "requirements"
        ]
        if any(move.swaps_content for move in moves) and now.get("requirements", [""])[0].startswith("@"):
            others = [name for name in others if name != "requirements"]  # the move tells the branch or tag
        digest_differs = was.get("_digest") and now.get("_digest") not in (None, was["_digest"])
        if same_format and digest_differs and was["sources"] == now["sources"]:
            moves = (
                Move("source", "a masked part", "another", version=next(iter(now["versions"]), None)),
                *moves,
            )
        fields = [
            *dict.fromkeys("versions" if not move.swaps_content else move.what for move in moves),
            *others,
        ]
        if fields:
            yield Difference(key, was, now, tuple(fields), moves)


def _go_majors(old: Section, new: Section, keys: Sequence[str]) -> dict[str, str]:
    """Each major of a Go module has its own path. For a path that took another's place, the other."""
    families = defaultdict(list)
    held = {key: "".join(fields["versions"][:1]) for key, (fields,) in old.records.items()}
    for key in sorted(held, key=lambda key: versions.sort_key("go", held[key])):
        families[_GO_MAJOR.sub("", key)].append(key)

    def is_direct(section: Section, key: str) -> bool:
        return any(fields.get("direct") for fields in section.records.get(key, ()))

    found: dict[str, str] = {}
    for key in sorted(new.records.keys() & keys, key=lambda key: (not is_direct(new, key), key)):
        others = [each for each in families[_GO_MAJOR.sub("", key)] if each not in (key, *found.values())]
        asked = [each for each in others if is_direct(old, each) and is_direct(new, key)]
        given_up = [] if is_direct(old, key) else [each for each in asked if not is_direct(new, each)]
        # Until every import is rewritten, the project requires both.
        replaced = [] if key in old.records else [each for each in others if each not in new.records] or asked
        if earlier := given_up or replaced:
            found[key] = earlier[-1]
    return found


def moves_in(change: Change) -> set[str]:
    """A runtime's version, skills and plugins have no builds, so their fields tell."""
    if change.moves or not (change.before and change.after):
        return {move.what for move in change.moves} or {change.change}
    moves = {"source"} if "sources" in change.fields else set()
    if "versions" in change.fields:
        old, new = (" ".join(each["versions"]) for each in (change.before, change.after))
        moves.add(_version_move(versions.of_a_runtime(old, new), old, new).what)
    elif "commits" in change.fields:
        moves.add("commit")
    return moves


def _native_suffix(section: Section) -> str:
    return f":{section.platform['architecture']}" if "architecture" in section.platform else ""


def with_native_names(before: AgentState, after: AgentState) -> AgentState:
    """An upgrade may give a package the suffix of its architecture, or take it away."""
    sections = dict(before.sections)
    for identity, new in after.sections.items():
        if (suffix := _native_suffix(new)) and (old := sections.get(identity)):
            came = {key.removesuffix(suffix): key for key in new.records if key not in old.records}
            records = {came.get(key.removesuffix(suffix), key): lines for key, lines in old.records.items()}
            sections[identity] = replace(old, records=records)
    return replace(before, sections=sections)


def with_moved_locks(before: AgentState, after: AgentState) -> AgentState:
    """Where a lock gave way to another of its ecosystem and folder, it takes the new one's name."""

    def alone(state: AgentState, other: AgentState) -> dict[tuple[str, str | None], list[Section]]:
        places = defaultdict(list)
        for identity, section in state.sections.items():
            is_known_absent = identity not in other.sections and not other.is_hidden(*identity)
            if section.format and section.found_in and is_known_absent:
                places[posixpath.dirname(section.source), section.ecosystem].append(section)
        return places

    sections, came = dict(before.sections), alone(after, before)
    for place, gone in alone(before, after).items():
        if len(gone) == len(came[place]) == 1:
            old, new = sections.pop((gone[0].kind, gone[0].source)), came[place][0]
            sections[new.kind, new.source] = replace(old, source=new.source)
    return replace(before, sections=sections)


def _is_local(fields: Fields | None) -> bool:
    return fields is None or all(build["origin"] == "path" for build in fields["_builds"])


def _own(fields: Fields) -> Fields:
    own = {name: fields[name] for name in ("requirements", *_WITHIN_A_FORMAT) if fields.get(name)}
    return own | ({"markers": set(map(python.marker_identity, own["markers"]))} if "markers" in own else {})


def _edited(was: Fields, now: Fields) -> list[str]:
    old, new = _own(was), _own(now)
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def _news(was: Fields, now: Fields) -> Iterator[str]:
    """What a lock tells about a package. That it starts or stops telling is no news."""
    if lost_platforms(was, now):
        yield "platforms"
    if was.get("licenses") and {*now.get("licenses", ())} - {*was["licenses"]}:
        yield "licenses"
    if now.get("install_script") and was.get("install_script") is False:
        yield "install_script"
    if now.get("deprecated") and not was.get("deprecated"):
        yield "deprecated"


def lost_platforms(was: Fields, now: Fields) -> list[str]:
    """A wheel counts only within a version, as new releases drop old systems all the time."""
    kept = now.get("platforms", ())
    # Bundler has come to write `x86_64-linux-gnu` for `x86_64-linux`.
    lost = {each for each in was.get("platforms", ()) if each not in kept and f"{each}-gnu" not in kept}
    is_same_release = was["versions"] == now["versions"]
    if not is_same_release and (not kept or "ruby" in kept):
        return []  # it now runs anywhere
    files = [[name for name, _ in _hashes(each["_builds"])] for each in (was, now)]
    if is_same_release and any(files[1]):
        before, after = map(python.wheel_platforms, files)
        lost |= set() if "any" in after else before - after
    return sorted(lost)


def _users(fields: Fields, name: str) -> dict[str, list[str]]:
    """The versions that each project, or each parent, resolves to."""
    found = defaultdict(list)
    for version, users in fields.get(name, {}).items():
        for user in users:
            found[user].append(version)
    return found


@frozen
class _Locks:
    """What the comparison of one package has to know of the two locks."""

    order: str
    contents: Contents
    is_workspace: bool
    members: set[str]  # those that both have, if both are workspaces

    @classmethod
    def of(cls, old: Section, new: Section) -> "_Locks":
        was, now = (
            {name for (fields,) in each.records.values() for name in _users(fields, "_projects")}
            for each in (old, new)
        )
        are_alike = old.format == new.format and min(len(was), len(now)) > 1
        order = versions.scheme(new.ecosystem or old.ecosystem or "", new.format or old.format)
        return cls(order, Contents(old, new), max(len(was), len(now)) > 1, was & now if are_alike else set())


class _Package:
    def __init__(self, locks: _Locks, was: Fields, now: Fields) -> None:
        self._locks, self._ecosystem, self._contents = locks, locks.order, locks.contents
        self._was, self._now = was, now
        self._old, self._new = self._by_version(was), self._by_version(now)

    def _by_version(self, fields: Fields) -> dict[Any, list[Fields]]:
        builds: dict[Any, list[Fields]] = {}
        for build in fields.get("_builds", ()):
            builds.setdefault(self._identity(build["version"]), []).append(build)
        return builds

    def _identity(self, version: str | None) -> Any:
        return versions.identity(self._ecosystem, version) if version else None

    def moves(self) -> Iterator[Move]:
        for version, builds in self._new.items():
            if version in self._old:
                swaps = self._contents.swaps(self._old[version], builds)
                yield from (self._of_copy(move, self._now, version) for move in swaps)
        gone, came = self._old.keys() - self._new.keys(), self._new.keys() - self._old.keys()
        by_project, by_parent = self._followed("_projects"), self._followed("_parents")
        for old, new in by_project | by_parent:
            gone.discard(old)
            came.discard(new)
            projects, via = by_project.get((old, new), []), by_parent.get((old, new), [])
            is_direct = bool(projects) if "direct" in self._now else None
            yield from (self._labelled(move, is_direct, projects, via) for move in self._between(old, new))
        for old, new in self._pair_off(gone, came):
            was_direct = self._version(self._old, old) in self._was.get("_projects", ())
            side = (self._was, old) if was_direct and not self._now.get("direct") else (self._now, new)
            yield from (self._of_copy(move, *side) for move in self._between(old, new))
        for old in self._sorted(self._old, gone):
            yield self._of_copy(Move("removed", self._old[old][0]["version"], None), self._was, old)
        earlier = [build for builds in self._old.values() for build in builds]
        for new in self._sorted(self._new, came):
            added = Move("added", None, self._new[new][0]["version"])
            for move in (*self._contents.newcomer(earlier, self._new[new]), added):
                yield self._of_copy(move, self._now, new)
        yield from self._of_members()

    def _between(self, old: Any, new: Any) -> Iterator[Move]:
        yield from self._contents.source_moves(self._old[old], self._new[new])
        yield _version_move(self._ecosystem, self._old[old][0]["version"], self._new[new][0]["version"])

    def _followed(self, name: str) -> dict[tuple[Any, Any], list[str]]:
        """The pairs of versions between which projects, or parents, have moved, with those that have."""
        was, now = _users(self._was, name), _users(self._now, name)
        # As when a project is renamed. A guess is not held against what a manifest says.
        if name == "_projects" and was.keys().isdisjoint(now) and SOME_PROJECT not in {*was, *now}:
            was = {user: list(self._was.get(name, ())) for user in now}
        pairs = defaultdict(list)
        for user in sorted(was.keys() & now.keys()):
            old, new = ({*map(self._identity, each[user])} for each in (was, now))
            for pair in self._pair_off((old - new) & self._old.keys(), (new - old) & self._new.keys()):
                pairs[pair].append(user)
        return pairs

    def _of_members(self) -> Iterator[Move]:
        """A member of a workspace takes up or drops a version that stays locked for others."""
        was, now = (_users(each, "_projects").keys() & self._locks.members for each in (self._was, self._now))
        for fields, members in ((self._was, was - now), (self._now, now - was)):
            for version, projects in fields.get("_projects", {}).items():
                moved = tuple(each for each in projects if each in members)
                if moved and all(self._identity(version) in each for each in (self._old, self._new)):
                    text = version or None
                    move = Move("added", None, text) if fields is self._now else Move("removed", text, None)
                    yield replace(move, direct=True, projects=moved)

    def _of_copy(self, move: Move, fields: Fields, version: Any) -> Move:
        projects, via = (
            [
                user
                for user, held in sorted(_users(fields, name).items())
                if version in map(self._identity, held)
            ]
            for name in ("_projects", "_parents")
        )
        is_direct = bool(projects) if "_projects" in fields else fields.get("direct")
        return self._labelled(move, is_direct, projects, via)

    def _labelled(self, move: Move, is_direct: bool | None, projects: list[str], via: list[str]) -> Move:
        named = tuple(projects) if self._locks.is_workspace and SOME_PROJECT not in projects else ()
        return replace(move, direct=is_direct, projects=named, via=() if is_direct else tuple(via))

    def _version(self, side: dict[Any, list[Fields]], version: Any) -> str:
        return side[version][0]["version"] or ""

    def _sorted(self, side: dict[Any, list[Fields]], among: set[Any]) -> list[Any]:
        return sorted(among, key=lambda each: versions.sort_key(self._ecosystem, self._version(side, each)))

    def _pair_off(self, gone: set[Any], came: set[Any]) -> list[tuple[Any, Any]]:
        """Takes pairs out of both sets: those of one minor line first, then of one major, then in order."""
        pairs = []
        for depth in (3, 2, 0) if gone and came else ():
            for old in self._sorted(self._old, gone):
                line = self._line(self._version(self._old, old), depth)
                for new in self._sorted(self._new, came):
                    if self._line(self._version(self._new, new), depth) == line:
                        gone.remove(old)
                        came.remove(new)
                        pairs.append((old, new))
                        break
        return pairs

    def _line(self, version: str, depth: int) -> tuple[int, ...]:
        parsed = versions.parse(self._ecosystem, version)
        return parsed.release[:depth] if parsed else ()


def _version_move(ecosystem: str, before: str | None, after: str | None) -> Move:
    old, new = (versions.parse(ecosystem, text or "") for text in (before, after))
    if old is None or new is None:
        return Move("changed", before, after, breaking=True)
    level = versions.level(old, new)
    move = Move(
        "changed", before, after, level, level == "major" or (level == "minor" and old.release[1] == 0)
    )
    return (
        move
        if old.order == new.order
        else replace(move, what="upgraded" if new.order > old.order else "downgraded")
    )
