"""Compares what is installed with its lock, and for `deps fleet`, agents' locks with the repository's."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from fleetdeploy.deps.states import locks_in
from fleetdeploy.formats.versions import identity
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.dependency.compare import compare_packages
from fleetdeploy.kinds.dependency.packages import KIND
from fleetdeploy.model.package import AgentVersions, Disagreement
from fleetdeploy.model.snapshot import AgentState, Fields, Gap, Section
from fleetdeploy.report.commands.deps import FleetTable

# Making a virtualenv brings these, whatever the lock says.
_SEEDS = {"pip", "setuptools", "wheel", "uv", "pkg-resources"}
_AGENTS_PYTHON = {
    "os_name": "posix",
    "implementation_name": "cpython",
    "platform_python_implementation": "CPython",
    "extra": "",
}


def locks_for(environment: Section, locks: Sequence[Section]) -> list[Section]:
    """Those of its ecosystem in the nearest folder above it that has any; failing that, the only one."""
    ecosystem = environment.ecosystem or ("npm" if environment.source.endswith("node_modules") else "python")
    fitting = [lock for lock in locks if lock.ecosystem == ecosystem]
    folder = environment.source
    while folder != (folder := posixpath.dirname(folder)):
        if beside := [lock for lock in fitting if posixpath.dirname(lock.source) == folder]:
            # A real lock outranks a file exported from it, and requirements.txt its siblings.
            beside.sort(key=lambda lock: not lock.source.endswith("requirements.txt"))
            return sorted(beside, key=lambda lock: lock.format == "requirements.txt")
    return fitting if len(fitting) == 1 else []


def disagreements(locks: Sequence[Section], environment: Section) -> Iterator[tuple[str, str]]:
    """Each package that isn't as the first lock says, and how. The other locks only account for extras."""
    lock = locks[0]
    for name, (locked,) in lock.records.items():
        (installed,) = environment.records.get(name, [{"versions": [], "_builds": []}])
        if problem := _problem(lock.ecosystem or "", locked, installed, environment.platform):
            yield name, problem
    # A requirements file need not list what its packages draw in.
    if lock.format != "requirements.txt":
        for name, (installed,) in environment.records.items():
            is_own = any(build["origin"] == "path" for build in installed["_builds"])
            if not is_own and name not in _SEEDS and not any(name in each.records for each in locks):
                yield name, "is installed, and not in the lock"


def _problem(ecosystem: str, locked: Fields, installed: Fields, platform: Mapping[str, str]) -> str | None:
    have = {identity(ecosystem, version) for version in installed["versions"]}
    builds = [build for build in locked["_builds"] if build["origin"] != "path"]
    applying = [build for build in builds if _applies(build, platform) is not False] or builds
    required = [build for build in applying if not build.get("may_be_left_out") and _applies(build, platform)]
    if not installed["_builds"]:
        return "is locked, and not installed" if required else None
    if not applying:
        return None
    if all(build["version"] for build in applying):
        if have - {identity(ecosystem, build["version"]) for build in applying}:
            return "is installed at another version"
        # Only npm installs several versions side by side.
        if ecosystem == "npm" and {identity(ecosystem, build["version"]) for build in required} - have:
            return "lacks one of its locked versions"
    elif ecosystem == "python" and not _within(installed["versions"], locked.get("requirements", ())):
        return "is installed outside the range asked for"
    if ecosystem == "python" and _origins(applying) == {"registry"} != _origins(installed["_builds"]):
        return "is installed from another source"
    commits = tuple(locked.get("commits", ())) if ecosystem == "python" else ()
    if commits and not any(got.startswith(commits) for got in installed.get("commits", ())):
        return "is installed from another commit"
    return None


def _origins(builds: Sequence[Fields]) -> set[str]:
    return {build["origin"] for build in builds}


def _applies(build: Fields, platform: Mapping[str, str]) -> bool | None:
    """None if we can't tell."""
    if "marker" not in build:
        return True
    if build.get("may_be_left_out") and "extra" in build["marker"]:
        return None  # an environment doesn't record which extras were chosen
    try:
        return bool(Marker(build["marker"]).evaluate({**_AGENTS_PYTHON, **platform})) if platform else None
    except (ValueError, KeyError):
        return None


def _within(versions: Sequence[str], ranges: Sequence[str]) -> bool:
    try:
        return not ranges or all(
            any(SpecifierSet(each).contains(version, True) for each in ranges) for version in versions
        )
    except ValueError:
        return True


@mutable
class _Copy:
    """One agent's copy of a project."""

    agent: str
    lock: Section | None = None
    environment: Section | None = None
    problems: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def versions(self, name: str) -> AgentVersions:
        locked, installed = _versions(self.lock, name), _versions(self.environment, name)
        return AgentVersions(self.agent, locked, installed, self.problems[name])


def dependencies_of(state: AgentState) -> AgentState:
    """Less the digests, which are keyed for each agent and so differ for equal values, and npm's notices."""
    sections = {
        (KIND, section.source): replace(
            section,
            records={
                name: [{**fields, "_digest": None, "deprecated": None}]
                for name, (fields,) in section.records.items()
            },
        )
        for section in state.sections_of(KIND)
    }
    return replace(state, sections=sections)


def join(repository: AgentState, agents: Sequence[AgentState]) -> FleetTable:
    result = FleetTable([state.name for state in agents], unknown=list(repository.unknown))
    ours = {lock.source: lock for lock in locks_in(repository)}
    projects: dict[str, list[_Copy]] = defaultdict(list)
    for state in agents:
        result.unknown += [gap for gap in state.unknown if gap.concerns(KIND) or gap.concerns("file")]
        result.not_covered += [Gap(state.name, KIND, why) for why in _add_copies(state, ours, projects)]
    for project, copies in sorted(projects.items()):
        _note_differences_among(copies, has_reference=project in ours)
        result.disagreements += _rows(project, ours.get(project), copies)
    result.projects = len(projects)
    return result


def _add_copies(
    state: AgentState, ours: dict[str, Section], projects: dict[str, list[_Copy]]
) -> Iterator[str]:
    """Yields what is not covered."""
    sections = [section for section in state.sections_of(KIND) if not section.runtime]
    copies = {}
    for lock in (section for section in sections if section.origin and not section.is_installed):
        reference = _counterpart(lock, list(ours.values()))
        copies[lock.source] = copy = _Copy(state.name, lock)
        projects[reference.source if reference else lock.source].append(copy)
        if reference is None:
            yield f"{lock.source} matches no one lock of the repository"
        for difference in compare_packages(reference, lock) if reference else ():
            copy.problems[difference.key].append("its lock differs from the repository's")
    for environment in (section for section in sections if section.is_installed):
        own = locks_for(environment, locks_in(state))
        locks = own or locks_for(environment, list(ours.values()))
        copy = copies[own[0].source] if own else _Copy(state.name)
        if not own or copy.environment:
            copy = _Copy(state.name, copy.lock)
            projects[locks[0].source if locks and not own else environment.source].append(copy)
        copy.environment = environment
        if not locks and environment.ecosystem != "system":
            yield f"{environment.source} has no lock to be held against"
        for name, problem in disagreements(locks, environment) if locks else ():
            copy.problems[name].append(problem)
    if not sections and not state.unknown:
        yield "no lock or environment is watched"


def _counterpart(lock: Section, candidates: Sequence[Section]) -> Section | None:
    """The repository's lock whose path ends most like this one's, or else its only one of that ecosystem."""

    def shared(other: Section) -> int:
        return len(posixpath.commonprefix([lock.source.split("/")[::-1], other.source.split("/")[::-1]]))

    best = max(map(shared, candidates), default=0)
    found = [
        each for each in candidates if (shared(each) == best if best else each.ecosystem == lock.ecosystem)
    ]
    # The repository's top is what an agent has under a name of its own.
    if len(found) > 1 and best:
        found = [other for other in found if other.source.count("/") == best - 1]
    return found[0] if len(found) == 1 else None


def _note_differences_among(copies: list[_Copy], *, has_reference: bool) -> None:
    """What no lock accounts for can still differ between agents."""
    locks = [(copy, copy.lock) for copy in copies if copy.lock and not has_reference]
    for copy, lock in locks[1:]:
        for difference in compare_packages(locks[0][1], lock):
            copy.problems[difference.key].append(f"its lock differs from {locks[0][0].agent}'s")
    installed = [(copy, copy.environment.records) for copy in copies if copy.environment]
    for name in {name for _, records in installed for name in records} - {"pip", "setuptools", "wheel"}:
        having = [(copy, records[name][0]["versions"]) for copy, records in installed if name in records]
        is_pinned = any(copy.lock and _versions(copy.lock, name) for copy in copies)
        for copy, versions in having[1:] if not is_pinned else ():
            if versions != having[0][1] and not copy.problems[name]:
                copy.problems[name].append(f"is installed at another version than on {having[0][0].agent}")


def _rows(project: str, reference: Section | None, copies: list[_Copy]) -> list[Disagreement]:
    names = sorted({name for copy in copies for name, problems in copy.problems.items() if problems})
    return [
        Disagreement(project, name, _versions(reference, name), [copy.versions(name) for copy in copies])
        for name in names
    ]


def _versions(section: Section | None, name: str) -> list[str] | None:
    """None if there is no such section, and empty if the package isn't in it."""
    if section is None:
        return None
    return [version for fields in section.records.get(name, ()) for version in fields["versions"]]
