"""A lock's or an environment's packages as records."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from fleetdeploy.formats.locks.sources import with_password_escaped
from fleetdeploy.formats.versions import scheme, sort_key
from fleetdeploy.masking import MASK, Redactor
from fleetdeploy.model.package import THE_PROJECT, Lockfile, Package
from fleetdeploy.model.snapshot import Fields, Records, Section
from fleetdeploy.regex import regex

Mask = Callable[[str], str]

KIND = "dependency"
PLATFORMS = "(platforms)"  # the key of the record for the platforms that a whole lock covers
_HASH_CHARACTERS = 40
_LONGEST_NOTICE = 160
# Registries take a token as the user's name, as any parameter, or as a folder with a random name.
_LOGIN = regex(r"(?<=://)(?!git@)[^/\s]+(?=@)")
_PARAMETER = regex(r"([?&][\w.-]++=)[^&\s]+")
_RANDOM_FOLDER = regex(r"(?<=[^/]/)(?=[\w-]*[a-z][A-Z])(?=[\w-]*\d[A-Za-z])[\w-]{16,}+(?=[/\s]|$)")


def masked_source(mask: Mask, source: str) -> str:
    source = _LOGIN.sub(MASK, with_password_escaped(source))
    source = _PARAMETER.sub(rf"\1{MASK}", source)
    return mask(_RANDOM_FOLDER.sub(MASK, source) if "://" in source else source)


def section_of(lock: Lockfile, source: str, redactor: Redactor) -> Section:
    records, texts = _unmasked(lock, id(lock))
    if texts is None or any(redactor.mask(text) != text for text in texts):
        records = _records(lock, redactor.mask, redactor.digest)
    return Section(KIND, source, records, ecosystem=lock.ecosystem, format=lock.format)


@lru_cache(maxsize=8)
def _unmasked(lock: Lockfile, identity: int) -> tuple[Records, set[str] | None]:
    """They serve every agent that finds no secret in those texts, unless they need its keyed digests.

    They are for that very lock alone, as equal packages may differ in who uses them.
    """
    texts: set[str] = set()

    def note(text: str) -> str:
        texts.add(text)
        return text

    records = _records(lock, note, str)
    return records, None if any("_digest" in fields for (fields,) in records.values()) else texts


def _records(lock: Lockfile, masked: Mask, digest: Mask) -> Records:
    by_name = defaultdict(list)
    for package in lock.packages:
        by_name[package.name].append(package)
    mask, plain = cache(partial(masked_source, masked)), cache(masked)
    records: dict[str, list[Fields]] = {
        name: [{**_fields(copies, lock, mask, digest), **_about(copies, plain), **_users(copies, plain)}]
        for name, copies in by_name.items()
    }
    if lock.platforms:
        records[PLATFORMS] = [{"versions": [], "platforms": list(map(plain, lock.platforms)), "_builds": []}]
    return records


def _fields(copies: Sequence[Package], lock: Lockfile, mask: Mask, digest: Mask) -> Fields:
    sources = sorted({copy.source for copy in copies if copy.source})
    lists: dict[str, set[str | None]] = {
        "requirements": {copy.requirement and mask(copy.requirement) for copy in copies},
        "sources": set(map(mask, sources)),
        "commits": {copy.commit for copy in copies},
        "extras": {extra for copy in copies for extra in copy.extras},
        "markers": {copy.marker for copy in copies},
    }
    pinned = {copy.version for copy in copies if copy.version}
    order = partial(sort_key, scheme(lock.ecosystem, lock.format))
    fields: dict[str, object] = {"versions": sorted(pinned, key=order) if len(pinned) > 1 else [*pinned]}
    fields |= {
        name: shown for name, texts in lists.items() if (shown := sorted(text for text in texts if text))
    }
    if any(copy.direct is not None for copy in copies):
        fields["direct"] = any(copy.direct for copy in copies)
    if any(copy.dev is not None for copy in copies):
        fields["dev"] = all(copy.dev for copy in copies)
    if all(copy.optional for copy in copies):
        fields["optional"] = True
    if any(mask(source) != source for source in sources):
        fields["_digest"] = digest(repr(sources))
    if copies[0].is_held:
        fields["held"] = True
    if problem := copies[0].problem:
        fields["problem"] = problem
    fields["_builds"] = _builds(copies, mask)
    return fields


def _about(copies: Sequence[Package], mask: Mask) -> Fields:
    lists = {
        "platforms": {each for copy in copies for each in copy.platforms},
        "licenses": {copy.license for copy in copies if copy.license},
        "deprecated": {" ".join(copy.deprecated.split()) for copy in copies if copy.deprecated},
    }
    fields: dict[str, object] = {
        name: sorted(mask(text)[:_LONGEST_NOTICE] for text in texts) for name, texts in lists.items() if texts
    }
    if any(copy.has_install_script is not None for copy in copies):
        fields["install_script"] = any(copy.has_install_script for copy in copies)
    return fields


def _users(copies: Sequence[Package], mask: Mask) -> Fields:
    """By version, the projects that ask for it and the packages that need it."""
    found: dict[str, dict[str, list[str]]] = {}
    for copy in copies:
        projects = (copy.projects or (THE_PROJECT,)) if copy.direct else ()
        for name, users in (("_projects", projects), ("_parents", copy.parents)):
            if users:
                known, version = found.setdefault(name, {}), copy.version or ""
                known[version] = sorted({*known.get(version, ()), *map(mask, users)})
    return found


def _builds(copies: Sequence[Package], mask: Mask) -> list[Fields]:
    if len(copies) == 1:  # as most are; the rest of this would double the time
        return [_build(copies[0], mask)]
    distinct = dict.fromkeys(replace(copy, line=None, direct=None) for copy in copies)
    return sorted((_build(copy, mask) for copy in distinct), key=repr)


def _build(package: Package, mask: Mask) -> Fields:
    told = {
        "source": package.source and mask(package.source),
        "commit": package.commit,
        "hashes": sorted([artifact, text[:_HASH_CHARACTERS]] for artifact, text in package.hashes),
        "downloads": [mask(place) for place in package.downloads],
        "replaces": package.replaces,
        "revision": mask(package.requirement) if package.origin == "git" and package.requirement else None,
        "marker": package.marker,
        "may_be_left_out": bool(package.dev or package.optional),
    }
    return {
        "version": package.version,
        "origin": package.origin,
        **{name: value for name, value in told.items() if value},
    }
