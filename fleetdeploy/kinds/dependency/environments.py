"""What is really installed: in a virtualenv, in a node_modules, or on the system."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fleetdeploy import shell
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.installed import read_node_modules, read_requirements, read_system, read_virtualenv
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.dependency.needs import python_needs, with_needs
from fleetdeploy.kinds.dependency.packages import section_of
from fleetdeploy.kinds.scan import Scan, is_absent
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import Section
from fleetdeploy.model.watch import SYSTEM_PACKAGES
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame, Frames

KIND = "dependency"
OF_RUNTIMES = "environments of runtimes"  # in `Watch.extra`

_SCRIPT = shell.source("kinds/dependency/environments.sh")
_HEADER = regex(r"(?s)\n?==> (?:/dev/null|\.//\./(.*?)) <==\n")


@frozen
class RuntimeEnvironment:
    """A virtualenv that a runtime's discovery found."""

    path: str
    empty: Section
    package: str  # the runtime's own
    requires: tuple[str, ...]  # by its checkout's pyproject.toml, for when it is not installed there itself


def _of_runtimes(scan: Scan) -> Sequence[RuntimeEnvironment]:
    found: Sequence[RuntimeEnvironment] = scan.watch.extra.get(OF_RUNTIMES, ())
    return found


def script(scan: Scan) -> str:
    calls = [
        f"fd_frame {shell.quote(f'environment {path}')} "
        + ("fd_system" if path == SYSTEM_PACKAGES else f"fd_environment {shell.quote(path)}")
        for path in dict.fromkeys([*scan.watch.environments, *(each.path for each in _of_runtimes(scan))])
    ]
    return _SCRIPT + "\n".join(calls) if calls else ""


def parse(scan: Scan, frames: Frames) -> None:
    for path in dict.fromkeys(scan.watch.environments):
        source = path if path == SYSTEM_PACKAGES else paths.key_of(path, scan.home)
        frame = frames[f"environment {path}"]
        try:
            scan.state.add(_section(scan, source, frame))
        except FormatError as error:
            scan.unknown(KIND, f"{source}: {error}", source)
    for each in _of_runtimes(scan):
        try:
            scan.state.add(_runtimes_section(scan, each, frames[f"environment {each.path}"]))
        except FormatError as error:
            scan.not_covered(KIND, f"{paths.key_of(each.path, scan.home)}: {error}", each.empty.source)


def _runtimes_section(scan: Scan, environment: RuntimeEnvironment, frame: Frame) -> Section:
    empty, root = environment.empty, environment.package
    section, requires = _section(scan, empty.source, frame), read_requirements(_files(frame.text))
    # It has a version of its own, and later ones run from their checkout without being installed.
    records = {name: lines for name, lines in section.records.items() if name != root}
    if environment.requires:
        requires[root] = [*environment.requires, *requires.get(root, ())]
    if root in requires:
        records[root] = [{"versions": [], "_builds": []}]
    section = replace(
        section, records=records, found_in=empty.found_in, runtime=empty.runtime, is_unasked=True
    )
    return with_needs(section, root, python_needs(root, requires, section.platform) - {root})


def _files(text: str) -> dict[str, str]:
    parts = _HEADER.split(text)[1:]
    return {path: content for path, content in zip(parts[0::2], parts[1::2], strict=True) if path}


def _section(scan: Scan, source: str, frame: Frame) -> Section:
    if is_absent(frame) or (not frame.status and not frame.output):
        return Section(KIND, source, {}, absent=is_absent(frame), is_installed=True)
    first_line, _, text = frame.text.partition("\n")
    layout, *machine = first_line.split() or [""]
    # dpkg-query fails unless it has listed all. rpm skips a damaged package with an error, and succeeds.
    only_warns = layout == "dpkg" or (layout == "rpm" and "error:" not in frame.errors)
    if frame.status or (frame.errors and not only_warns):
        raise FormatError(frame.failure)
    files = _files(text)
    if layout == "virtualenv":
        section = replace(
            section_of(read_virtualenv(files), source, scan.redactor), platform=_platform(files, machine)
        )
    elif layout == "node_modules":
        section = section_of(read_node_modules(files), source, scan.redactor)
    else:
        section = section_of(read_system(layout, text, "".join(machine)), source, scan.redactor)
        if layout == "dpkg" and machine:
            section = replace(section, platform={"architecture": machine[0]})
    return replace(section, is_installed=True)


def _platform(files: dict[str, str], machine: list[str]) -> dict[str, str]:
    """The values that a requirement's marker may test."""
    told = re.search(r"(?m)^version(?:_info)? *= *((\d+\.\d+)(?:\.\d+)?)", files.get("pyvenv.cfg", ""))
    told = told or re.search(r"lib/python((\d+\.\d+))", " ".join(files))
    if not told or len(machine) != 2:
        return {}
    system, processor = machine
    return {
        "python_full_version": told[1],
        "python_version": told[2],
        "platform_system": system,
        "sys_platform": system.lower(),
        "platform_machine": processor,
    }
