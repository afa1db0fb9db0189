"""Which install of a runtime is the one in use, and its version."""

import re
from collections.abc import Callable, Iterable, Sequence

from fleetdeploy.errors import CannotLookError
from fleetdeploy.formats.configs.tree import text
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.runtimes.discovery import Discovery, only_one
from fleetdeploy.kinds.runtimes.probe import literal
from fleetdeploy.kinds.runtimes.units import Unit
from fleetdeploy.model import paths
from fleetdeploy.model.runtime import Profile

_HERMES_PLACES = (
    "/usr/local/lib/hermes-agent", "/opt/hermes", "~/.local/share/uv/tools/hermes-agent",
    "~/.local/share/pipx/venvs/hermes-agent", "~/.local/pipx/venvs/hermes-agent", "~/.local",
)  # fmt: skip
_NPM_PREFIXES = (
    "~/.npm-global", "~/.local", "~/.nvm/versions/node/*", "~/.local/share/fnm/node-versions/*/installation",
    "~/.volta/tools/image/packages/openclaw", "/usr", "/usr/local", "/opt/homebrew",
)  # fmt: skip
_OPENCLAW_PLACES = (
    *(f"{prefix}/lib/node_modules/openclaw" for prefix in _NPM_PREFIXES),
    "~/.local/share/pnpm/global/*/node_modules/openclaw", "~/.bun/install/global/node_modules/openclaw",
    "~/openclaw", "/app",
)  # fmt: skip
_LEVELS_UP = 3  # from a program to its package or virtualenv


@frozen
class Install:
    folder: str
    version: str  # "" where only a commit tells
    commit: str
    is_stamped: bool = False  # a Hermes so late that its code no longer holds its version


def hermes_installs(discovery: Discovery, root: str, units: Sequence[Unit]) -> list[Install]:
    def at(folders: Iterable[str]) -> list[Install]:
        ends = [f"{venv}lib/python*/site-packages/" for venv in ("", "venv/", ".venv/")]
        patterns = [f"{folder}/{end}hermes_cli" for folder in folders for end in ("", *ends)]
        found = [path.rpartition("/")[0] for path in discovery.probe.glob(*patterns)]
        return [install for folder in found if (install := _hermes_at(discovery, folder))]

    named = [word for unit in units for word in unit.command[:1]]
    named += [f"{unit.variables['VIRTUAL_ENV']}/bin" for unit in units if "VIRTUAL_ENV" in unit.variables]
    usual = [literal(f"{root}/hermes-agent"), *_in_home(discovery, _HERMES_PLACES)]
    found = _first_found(discovery, at, named, usual)
    if found or discovery.source.code:
        return found
    # A profile puts this folder on the PATH only of a login that has a terminal.
    return at(_around(discovery, f"{discovery.home.rstrip('/')}/.local/bin/hermes"))[:1]


def openclaw_installs(discovery: Discovery, state: str, units: Sequence[Unit]) -> list[Install]:
    def at(folders: Iterable[str]) -> list[Install]:
        ends = ("", "node_modules/openclaw/", "lib/node_modules/openclaw/")
        found = discovery.probe.glob(*(f"{folder}/{end}package.json" for folder in folders for end in ends))
        return [install for path in found if (install := _openclaw_at(discovery, path.rpartition("/")[0]))]

    named = [word for unit in units for word in unit.command[:4] if not word.endswith("/node")]
    usual = [literal(state), f"{literal(state)}/tools/node-v*", *_in_home(discovery, _OPENCLAW_PLACES)]
    return _first_found(discovery, at, named, usual)


def _first_found(
    discovery: Discovery,
    at: Callable[[Iterable[str]], list[Install]],
    named: Sequence[str],
    usual: Sequence[str],
) -> list[Install]:
    """The service's command decides, as the program on a login's PATH may be a second install."""
    if discovery.source.code:
        return at([literal(discovery.source.code)])
    in_use = (at(around)[:1] for program in named if (around := _around(discovery, program)))
    on_path = at(around)[:1] if (around := _around(discovery, discovery.login.command)) else []
    elsewhere = at(usual)
    return list(dict.fromkeys([each for found in in_use for each in found] or [*on_path, *elsewhere]))


def _around(discovery: Discovery, program: str) -> list[str]:
    """The folders above where a program leads, and above its own name: a virtualenv's Python is a link."""
    if not program.startswith("/"):
        return []
    places = [*discovery.probe.glob(literal(program)), paths.normal(program)]
    above = (folder for place in places for folder in list(paths.ancestors(place))[:_LEVELS_UP])
    return [literal(folder) for folder in dict.fromkeys(above) if folder != "/"]


def _in_home(discovery: Discovery, patterns: Iterable[str]) -> list[str]:
    return [pattern.replace("~", literal(discovery.home.rstrip("/")), 1) for pattern in patterns]


def _hermes_at(discovery: Discovery, folder: str) -> Install | None:
    source = discovery.probe.text(f"{folder}/hermes_cli/__init__.py")
    version = re.search(r"""(?m)^__version__\s*=\s*["']([\w.+-]+)""", source)
    commit = _git_commit(discovery, folder) or _commit(discovery.probe.text(f"{folder}/.hermes_build_sha"))
    if version:
        return Install(folder, version[1], commit)
    return _stamped_hermes(discovery, folder, commit) if source.strip() else None


def _stamped_hermes(discovery: Discovery, folder: str, commit: str) -> Install:
    stamp = discovery.probe.tree(f"{folder}/install-stamp.json")
    project = discovery.probe.tree(f"{folder}/pyproject.toml", "toml")
    wheels = " ".join(discovery.probe.glob(f"{literal(folder)}/hermes_agent-*"))
    told = [text(stamp, "baseVersion"), text(project, "project", "version")]
    told += re.findall(r"/hermes_agent-([\w.+]+)\.dist-info", wheels)
    version = next((each for each in told if each[:1].isdecimal() and each != "0.0.0"), "")
    return Install(folder, version, commit or _commit(text(stamp, "commit")), is_stamped=True)


def _openclaw_at(discovery: Discovery, folder: str) -> Install | None:
    # It may be anybody's package.json, and need be neither valid nor ours to read.
    try:
        if not re.search(r'"name"\s*:\s*"openclaw"', discovery.probe.text(f"{folder}/package.json")):
            return None
    except CannotLookError:
        return None
    package = discovery.probe.tree(f"{folder}/package.json")
    build = discovery.probe.tree(f"{folder}/dist/build-info.json")
    version = text(package, "version") or text(build, "version")
    is_it = text(package, "name") == "openclaw" and version
    return Install(folder, version, _commit(text(build, "commit"))) if is_it else None


def _git_commit(discovery: Discovery, folder: str) -> str:
    head = discovery.probe.text(f"{folder}/.git/HEAD")
    branch = re.match(r"ref: (refs/\S+)", head)
    if not branch:
        return _commit(head)
    if loose := _commit(discovery.probe.text(f"{folder}/.git/{branch[1]}")):
        return loose
    packed = discovery.probe.text(f"{folder}/.git/packed-refs").splitlines()
    return _commit(next((line for line in packed if line.endswith(f" {branch[1]}")), ""))


def _commit(written: str) -> str:
    commit = re.match(r"[0-9a-f]{7,12}", written)
    return commit[0] if commit else ""


def agreed(installs: Sequence[Install]) -> Install | None:
    return installs[0] if len({(each.version, each.commit) for each in installs}) == 1 else None


def add_version(discovery: Discovery, profile: Profile, package: str, installs: Sequence[Install]) -> None:
    if install := agreed(installs):
        fields = {"versions": [discovery.mask(install.version)] if install.version else []}
        fields |= {"commits": [install.commit]} if install.commit else {}
        discovery.add("dependency", profile.source, {package: [fields]})
        return
    only_one(profile.runtime, {each.folder: each.version for each in installs}, "its code", "code")
    hint = f"name its folder with runtimes: {{{profile.runtime}: {{code: PATH}}}}"
    discovery.scan.not_covered("dependency", f"its version was not found: {hint}", profile.source)


def release(version: str) -> tuple[int, ...] | None:
    parts = re.match(r"v?(20\d\d)\.(\d{1,4})\.(\d{1,4})", version)
    return tuple(map(int, parts.groups())) if parts else None
