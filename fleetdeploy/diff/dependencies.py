"""What happened to each package, told as moves of its versions."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleetdeploy.diff.records import Difference, changed_fields, unequal_keys
from fleetdeploy.formats import versions
from fleetdeploy.model.change import Move
from fleetdeploy.model.snapshot import AgentState, Fields, Section

# What one format tells and another doesn't is compared only within a format.
_WITHIN_A_FORMAT = ("extras", "markers", "dev")

_Builds = Sequence[Fields]


def compare_packages(old: Section, new: Section) -> Iterator[Difference]:
    ecosystem, same_format = new.ecosystem or old.ecosystem or "", old.format == new.format
    for key in unequal_keys(old.records, new.records):
        was, now = (section.records[key][0] if key in section.records else None for section in (old, new))
        moves = tuple(_Package(ecosystem, same_format, was or {}, now or {}).moves())
        if was is None or now is None:
            yield Difference(key, was, now, moves=moves)
            continue
        others = [
            name for name in changed_fields(_own(was), _own(now)) if same_format or name == "requirements"
        ]
        if (
            same_format
            and was.get("_digest")
            and now.get("_digest") not in (None, was["_digest"])
            and not moves
        ):
            moves = (Move("source", "a masked part", "another"),)
        fields = [
            *dict.fromkeys("versions" if not move.swaps_content else move.what for move in moves),
            *others,
        ]
        if fields:
            yield Difference(key, was, now, tuple(fields), moves)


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


def _own(fields: Fields) -> Fields:
    return {name: fields[name] for name in ("requirements", *_WITHIN_A_FORMAT) if fields.get(name)}


class _Package:
    def __init__(self, ecosystem: str, same_format: bool, was: Fields, now: Fields) -> None:
        self._ecosystem, self._same_format = ecosystem, same_format
        self._old, self._new = self._by_version(was), self._by_version(now)

    def _by_version(self, fields: Fields) -> dict[Any, list[Fields]]:
        builds = defaultdict(list)
        for build in fields.get("_builds", ()):
            builds[build["version"] and versions.identity(self._ecosystem, build["version"])].append(build)
        return builds

    def moves(self) -> Iterator[Move]:
        for version in self._old:
            if version in self._new:
                yield from self._swaps(self._old[version], self._new[version])
        gone, came = self._only_in(self._old, self._new), self._only_in(self._new, self._old)
        for old, new in self._pair_off(gone, came):
            yield from self._source_move(old, new)
            yield self._version_move(old[0]["version"], new[0]["version"])
        yield from (Move("removed", builds[0]["version"], None) for builds in gone)
        yield from (Move("added", None, builds[0]["version"]) for builds in came)

    def _only_in(self, one: dict[Any, list[Fields]], other: dict[Any, list[Fields]]) -> list[_Builds]:
        alone = [builds for version, builds in one.items() if version not in other]
        return sorted(
            alone, key=lambda builds: versions.sort_key(self._ecosystem, builds[0]["version"] or "")
        )

    def _pair_off(self, gone: list[_Builds], came: list[_Builds]) -> list[tuple[_Builds, _Builds]]:
        """Takes pairs out of both lists: those of one minor line first, then of one major, then in order."""
        pairs = []
        for depth in (3, 2, 0):
            for old in list(gone):
                new = next((new for new in came if self._line(old, depth) == self._line(new, depth)), None)
                if new is not None:
                    gone.remove(old)
                    came.remove(new)
                    pairs.append((old, new))
        return pairs

    def _line(self, builds: _Builds, depth: int) -> tuple[int, ...]:
        parsed = versions.parse(self._ecosystem, builds[0]["version"] or "")
        return parsed.release[:depth] if parsed else ()

    def _version_move(self, before: str | None, after: str | None) -> Move:
        old, new = (versions.parse(self._ecosystem, text or "") for text in (before, after))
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

    def _swaps(self, old: _Builds, new: _Builds) -> Iterator[Move]:
        """The same version, and something else behind it."""
        version = new[0]["version"]
        if moves := list(self._source_move(old, new)):
            yield from moves
            return
        commits = [
            sorted({build["commit"] for build in builds if build.get("commit")}) for builds in (old, new)
        ]
        is_stated = self._same_format or all(commits)
        if is_stated and not _same_commits(*commits):
            before, after = (", ".join(each) or None for each in commits)
            yield Move("commit", before, after, version=version)
        elif reason := self._hash_change(old, new):
            yield Move("hash", None, reason, version=version)

    def _source_move(self, old: _Builds, new: _Builds) -> Iterator[Move]:
        places = [{(build["origin"], build.get("source")) for build in builds} for builds in (old, new)]
        # In Python's formats, no source means the default index. Elsewhere it is only left unsaid.
        if not (self._same_format and self._ecosystem == "python") and any(
            ("registry", None) in each for each in places
        ):
            places = [
                {(origin, None if origin == "registry" else source) for origin, source in each}
                for each in places
            ]
        if places[0] != places[1]:
            before, after = (
                ", ".join(sorted(source or f"the default {origin}" for origin, source in each))
                for each in places
            )
            yield Move("source", before, after, version=new[0]["version"])

    def _hash_change(self, old: _Builds, new: _Builds) -> str | None:
        before, after = _hashes(old), _hashes(new)
        if before and not after and self._same_format:
            return "its hashes were dropped"
        for artifact, algorithm in before.keys() & after.keys():
            was, now = before[artifact, algorithm], after[artifact, algorithm]
            # Where files go unnamed, a new wheel only adds a hash, and a swapped one replaces one.
            if was - now and now - was and (artifact or self._same_format or was.isdisjoint(now)):
                return f"another hash for {artifact}" if "." in artifact else "another hash"
        return None


def _same_commits(old: list[str], new: list[str]) -> bool:
    """Some formats shorten them."""
    return len(old) == len(new) and all(
        one.startswith(other) or other.startswith(one) for one, other in zip(old, new, strict=True)
    )


def _hashes(builds: _Builds) -> dict[tuple[str, str], set[str]]:
    hashes = defaultdict(set)
    for build in builds:
        for artifact, text in build.get("hashes", ()):
            algorithm, _, value = text.partition(":")
            hashes[artifact, algorithm].add(value)
    return hashes
