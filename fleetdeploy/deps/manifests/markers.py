"""Whether a conditional dependency can apply at all. Lock tools leave out one that can't."""

import re
from collections.abc import Sequence
from itertools import product

from packaging.markers import Marker

from fleetdeploy.deps.manifests.dependency import Dependency, Range

_SYSTEMS = (("linux", "Linux", "posix"), ("darwin", "Darwin", "posix"), ("win32", "Windows", "nt"))
_MACHINES = ("x86_64", "aarch64", "arm64", "AMD64")
_IMPLEMENTATIONS = ("CPython", "PyPy")
_PYTHONS = tuple(f"3.{minor}.{patch}" for minor in range(6, 21) for patch in (0, 99))


def can_apply(dependency: Dependency, pythons: Range, environments: Sequence[str]) -> bool:
    """Tries the common platforms, within the project's Python versions and any of `environments`."""
    if not (dependency.marker or dependency.pythons):
        return True
    versions = [
        version
        for version in (*_PYTHONS, *re.findall(r"\d+\.\d+\.\d+", pythons.text))
        if pythons.allows(version) and (not dependency.pythons or dependency.pythons.allows(version))
    ]
    if not dependency.marker:
        return bool(versions)
    try:
        marker, limits = Marker(dependency.marker), [Marker(limit) for limit in environments]
        for version, system, machine, implementation in product(
            versions, _SYSTEMS, _MACHINES, _IMPLEMENTATIONS
        ):
            platform = {
                **dict(zip(("sys_platform", "platform_system", "os_name"), system, strict=True)),
                "platform_machine": machine,
                "platform_python_implementation": implementation,
                "implementation_name": implementation.lower(),
                "python_full_version": version,
                "python_version": version.rpartition(".")[0],
                "extra": dependency.group or "",
            }
            if marker.evaluate(platform) and (not limits or any(one.evaluate(platform) for one in limits)):
                return True
    except (ValueError, KeyError, SyntaxError, RecursionError):
        return True  # a condition that can't be judged is no excuse
    return False
