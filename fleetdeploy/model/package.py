"""A package as a lock file lists it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Package:
    name: str
    version: str | None  # None where the file pins no exact version
    requirement: str | None = None  # the range asked for, where there is no exact version
    source: str | None = None  # an index, repository, URL or path, as written; it may hold credentials
    commit: str | None = None
    extras: tuple[str, ...] = ()
    marker: str | None = None
    hashes: tuple[str, ...] = ()
