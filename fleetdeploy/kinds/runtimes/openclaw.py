"""OpenClaw: where its state folders are, and what each holds."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fleetdeploy.formats.configs.tree import dig, table, text, words
from fleetdeploy.kinds.runtimes import openclaw_jobs, skills
from fleetdeploy.kinds.runtimes.discovery import Discovery, Program, expand, only_one
from fleetdeploy.kinds.runtimes.installs import add_version, agreed, openclaw_installs, release
from fleetdeploy.kinds.runtimes.openclaw_state import ProfileState, current_name
from fleetdeploy.kinds.runtimes.packages import add_packages
from fleetdeploy.kinds.runtimes.units import Unit, find_units
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.runtime import DEFAULT_PROFILE, Profile
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

_UNITS = (
    r"(?:openclaw|clawdbot)(?:-gateway(?:-[\w-]+)?)?\.service|ai\.openclaw\.(?!node\.|mac\.)[\w-]+\.plist"
)
VARIABLES = ("OPENCLAW_STATE_DIR", "OPENCLAW_HOME", "OPENCLAW_CONFIG_PATH", "TMPDIR")
_TO_REACH_THE_GATEWAY = ("OPENCLAW_GATEWAY_PORT", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD")
_GATEWAY_LOCK = regex(r"gateway\.\w+\.lock")
_SIGNS_OF_A_PROFILE = {"openclaw.json", "clawdbot.json", "state", "cron"}

_CHURN = (
    "logs/", "tmp/", "cron/", "state/", "tasks/", "flows/", "locks/", "cache/", "media/", "browser/",
    "delivery-queue/", "session-delivery-queue/", "subagents/", "sandboxes/", "backups/", "plugin-skills/",
    "completions/", "devices/", "telegram/", "canvas/", "agents/*/sessions/", "agents/*/agent/codex-home/",
    "agents/*/agent/auth-state.json", "plugins/installs.json*", "update-check.json", "restart-sentinel.json",
    "*.lock", "*.bak*", "*.last-good", "config-journal-*", "**/*.sqlite*", "**/*.tmp",
    "credentials/whatsapp/*/*-*.json",
)  # fmt: skip
_DATABASES = ("state/openclaw.sqlite", "agents/*/agent/openclaw-agent.sqlite")
_CODE = ("tools/", "npm/", "git/", "lib/", "bin/")
_OWNED = ("credentials/", "identity/", "exec-approvals.json", "agents/*/agent/")
_WORKSPACE_CHURN = ("memory/.dreams/", "DREAMS.md", ".clawhub/", ".openclaw/workspace-state.json", "tmp/")
_WORKSPACE_OWNED = ("MEMORY.md", "USER.md", "IDENTITY.md", "HEARTBEAT.md", "memory/")
_PROMPTS = ("AGENTS.md", "SOUL.md", "TOOLS.md", "BOOT.md")

Records = dict[str, list[Fields]]


def discover(discovery: Discovery) -> None:
    units = find_units(discovery, _UNITS)
    for name, home in _homes(discovery, units).items():
        discovery.watch(home)
        discovery.ignoring(escape_path(home), _CHURN, _CODE)
        discovery.databases += [f"{escape_path(home)}/{each}" for each in _DATABASES]
        folder = discovery.probe.folder(home)
        if folder:
            profile = Profile("openclaw", name, home)
            discovery.scan.state.profiles.append(profile)
            own = [unit for unit in units if discovery.probe.folder(_home_of(discovery, unit)[1]) == folder]
            _add_profile(discovery, profile, own)


def _home_of(discovery: Discovery, unit: Unit) -> tuple[str, str]:
    by_name = re.sub(r"^(?:ai\.openclaw\.|\w+(?:-gateway)?-?)(?:gateway$)?", "", unit.name)
    name = unit.option("--profile") or unit.variables.get("OPENCLAW_PROFILE")
    # The unit's own name tells the runtime nothing.
    home = _state_folder(discovery, unit.variables, name or DEFAULT_PROFILE)
    return name or ("OPENCLAW_STATE_DIR" in unit.variables and by_name) or DEFAULT_PROFILE, home


def _state_folder(discovery: Discovery, variables: Mapping[str, str], name: str) -> str:
    if variables.get("OPENCLAW_STATE_DIR"):
        return discovery.place(variables["OPENCLAW_STATE_DIR"])
    above = discovery.place(variables.get("OPENCLAW_HOME") or variables.get("HOME") or "~")
    if name != DEFAULT_PROFILE:
        return discovery.place(f".openclaw-{name}", above)
    return discovery.place(current_name(discovery, above, ".openclaw"), above)


def _homes(discovery: Discovery, units: list[Unit]) -> dict[str, str]:
    """Each profile's state folder. The default's is told even if it isn't there."""
    if declared := discovery.source.home:
        home = f"{declared}/.openclaw" if ".openclaw" in discovery.probe.names(declared) else declared
        above, name = posixpath.split(home)
        own = name.removeprefix(".openclaw-") if name.startswith(".openclaw-") else DEFAULT_PROFILE
        return {own: home} | (_siblings(discovery, above) if name == ".openclaw" else {})
    default, variables = _state_folder(discovery, {}, DEFAULT_PROFILE), discovery.variables
    named = [(*_home_of(discovery, unit), f"by {unit.name}") for unit in units]
    if {"OPENCLAW_STATE_DIR", "OPENCLAW_HOME"} & variables.keys():
        moved = _state_folder(discovery, variables, DEFAULT_PROFILE)
        named.append((DEFAULT_PROFILE, moved, "by the login's variables"))
    if _is_a_profile(discovery, default):
        named.append((DEFAULT_PROFILE, default, "the default"))
    named += [(name, home, "the default") for name, home in _siblings(discovery, discovery.home).items()]
    places: dict[str, dict[str, str]] = defaultdict(dict)
    seen = []
    for name, home, how in named:
        if (identity := discovery.probe.folder(home) or home) not in seen:
            seen.append(identity)
            places[name][home] = how
    chosen = {name: only_one("openclaw", each, f"profile {name}", "home") for name, each in places.items()}
    homes = {name: home for name, home in sorted(chosen.items()) if home}
    return ({} if default in homes.values() else {DEFAULT_PROFILE: default}) | homes


def _is_a_profile(discovery: Discovery, folder: str) -> bool:
    return not _SIGNS_OF_A_PROFILE.isdisjoint(discovery.probe.names(folder))


def _siblings(discovery: Discovery, folder: str) -> dict[str, str]:
    found = (re.fullmatch(r"\.openclaw-([\w-]{1,64})", name) for name in discovery.probe.names(folder))
    homes = {match[1]: discovery.place(match[0], folder) for match in found if match}
    return {name: home for name, home in homes.items() if _is_a_profile(discovery, home)}


def _add_profile(discovery: Discovery, profile: Profile, units: list[Unit]) -> None:
    discovery.owning(profile.home, _OWNED)
    state = ProfileState(discovery, profile, units)
    workspaces = _workspaces(discovery, state)
    with discovery.attempt("dependency", profile.source):
        state.installs = openclaw_installs(discovery, profile.home, units)
        add_version(discovery, profile, "openclaw", state.installs)
    add_packages(discovery, profile, profile.home, state.installs)
    discovery.programs[profile.source] = _program(discovery, state, units)
    is_running = False
    with discovery.attempt("service", profile.source):
        is_running = bool(process := _process(discovery, state))
        gateway = {"active": "inactive", "_units": [unit.name for unit in units]}
        discovery.add("service", profile.source, {"gateway": [{**gateway, **process}]})
    with discovery.attempt("cron", profile.source):
        state.check()
        openclaw_jobs.add_jobs(discovery, state, is_running or bool(units))
    lacks_code = not agreed(state.installs)
    with discovery.attempt("dependency", source := f"{profile.source}:skills"):
        state.check()
        discovery.add("dependency", source, _skills(discovery, state, workspaces), lacks_code=lacks_code)
    with discovery.attempt("dependency", source := f"{profile.source}:plugins"):
        state.check()
        discovery.add("dependency", source, _plugins(discovery, state), lacks_code=lacks_code)


def _program(discovery: Discovery, state: ProfileState, units: list[Unit]) -> Program:
    """It must find the gateway, and the node, that the unit has."""
    told = {name: value for unit in units for name, value in unit.variables.items()}
    variables = {name: told[name] for name in _TO_REACH_THE_GATEWAY if name in told}
    if port := next(filter(None, (unit.option("--port") for unit in units)), None):
        variables["OPENCLAW_GATEWAY_PORT"] = port
    variables |= {"OPENCLAW_STATE_DIR": state.home, "OPENCLAW_CONFIG_PATH": discovery.place(state.files[0])}
    folders = [each.folder for each in state.installs]
    path = [posixpath.dirname(state.database.node), *told.get("PATH", "").split(":")]
    path += [
        each.replace("/lib/node_modules/openclaw", "/bin") for each in folders if "/lib/node_modules/" in each
    ]
    places = [*(f"{each}/openclaw.mjs" for each in folders), discovery.login.command]
    is_remote = text(state.config, "gateway", "mode") == "remote"
    return Program(places, variables, [each for each in path if each.startswith("/")], is_remote)


def _workspaces(discovery: Discovery, state: ProfileState) -> dict[str, str]:
    """By agent. They are watched."""
    shared = text(state.config, "agents", "defaults", "workspace")
    workspaces = {}
    for number, (agent, block) in enumerate(state.agents.items()):
        usual = shared or text(state.variables, "OPENCLAW_WORKSPACE_DIR") or f"{state.home}/workspace"
        if number:
            usual = f"{shared}/{agent}" if shared else f"{state.home}/workspace-{agent}"
        workspaces[agent] = discovery.place(expand(text(block, "workspace") or usual, state.variables))
    for folder in workspaces.values():
        discovery.owning(folder, _WORKSPACE_OWNED)
        # Of a workspace that is the whole home, only what the runtime reads.
        if paths.is_within(discovery.home, folder):
            discovery.roots += [discovery.place(name, folder) for name in (*_PROMPTS, *_WORKSPACE_OWNED)]
        else:
            discovery.watch(folder)
        discovery.ignoring(escape_path(folder), _WORKSPACE_CHURN)
    return workspaces


def _process(discovery: Discovery, state: ProfileState) -> Fields:
    """By the gateway's lock, if one runs. Older versions keep it in the temp folder, among others'."""
    own, login = f"{state.home}/tmp", discovery.login
    folders = [f"{own}/{name}" for name in discovery.probe.names(own) if name.startswith("openclaw")]
    temps = filter(None, (text(state.variables, "TMPDIR"), login.variables.get("TMPDIR"), "/tmp"))
    for folder in (*folders, *(f"{discovery.place(temp)}/openclaw-{login.uid}" for temp in temps)):
        for name in filter(_GATEWAY_LOCK.fullmatch, discovery.probe.names(folder)):
            lock = discovery.probe.tree(f"{folder}/{name}")
            is_ours = folder in folders or discovery.key(text(lock, "configPath")) == state.files[0]
            if is_ours and discovery.probe.is_running(dig(lock, "pid"), dig(lock, "startTime")):
                process = f"{text(lock, 'pid')} {text(lock, 'startTime')}"
                return {"active": discovery.probe.state_of(dig(lock, "pid")), "_process": process}
    return {}


def _skills(discovery: Discovery, state: ProfileState, workspaces: dict[str, str]) -> Records:
    """Of two skills with one name, an agent gets the first. Another agent's own go by `AGENT/name`."""
    records: Records = {}
    install = agreed(state.installs)
    bundled = f"{install.folder}/skills" if install else None
    for prefix, root in _skill_roots(discovery, state, workspaces, bundled):
        if root != bundled and discovery.probe.folder(root):
            discovery.watch(root)
            discovery.owning(root, [""])
        above = posixpath.dirname(root)
        locks = [discovery.probe.tree(f"{above}/{name}/lock.json") for name in (".clawhub", ".clawdhub")]
        for skill in skills.skills_in(discovery, root):
            slug = posixpath.basename(skill.folder)
            told = table(locks[0] or locks[1], "skills", slug)
            if root != bundled:
                told = told | table(discovery.probe.tree(f"{skill.folder}/.clawhub/origin.json"))
            source = skills.BUNDLED if root == bundled else discovery.key(root)
            if told:
                source += f" from {text(told, 'registry') or 'ClawHub'} as {text(told, 'slug') or slug}"
            version = text(told, "installedVersion") or text(told, "version") or skill.version
            enabled = dig(state.config, "skills", "entries", skill.name, "enabled")
            record = skills.record(discovery, version, source, enabled, f"{skill.folder}/SKILL.md")
            records.setdefault(discovery.mask(prefix + skill.name), [record])
    return records


def _skill_roots(
    discovery: Discovery, state: ProfileState, workspaces: dict[str, str], bundled: str | None
) -> Iterator[tuple[str, str]]:
    prefixes = {agent: f"{agent}/" if number else "" for number, agent in enumerate(workspaces)}
    for agent, workspace in workspaces.items():
        yield from ((prefixes[agent], f"{workspace}/{name}") for name in ("skills", ".agents/skills"))
    yield from (("", root) for root in (discovery.place(".agents/skills"), f"{state.home}/skills"))
    for agent, prefix in prefixes.items():
        yield prefix, f"{state.home}/agents/{agent}/agent/workshop-skills"
    yield from [("", bundled)] if bundled else []
    yield from (("", discovery.place(each)) for each in words(state.config, "skills", "load", "extraDirs"))


def _plugins(discovery: Discovery, state: ProfileState) -> Records:
    plugins = _install_records(discovery, state)
    root = f"{state.home}/extensions"
    for path in discovery.probe.heads(root, "openclaw.plugin.json", 2):
        folder = posixpath.dirname(f"{root}/{path}")
        name = text(discovery.probe.tree(f"{root}/{path}"), "id") or posixpath.basename(folder)
        plugins.setdefault(name, {"source": "local", "installPath": folder})
    cores = {each.version for each in state.installs}
    core = cores.pop() if len(cores) == 1 else ""
    return {
        discovery.mask(name): [_plugin(discovery, state, name, told, core)] for name, told in plugins.items()
    }


def _install_records(discovery: Discovery, state: ProfileState) -> dict[str, Any]:
    """From the newest place that has them."""
    index = state.database.machine_state("plugins.installedIndex")
    places = (
        dig(index, "index", "installRecords"),
        state.database.json_in("installed_plugin_index", "install_records_json"),
        dig(discovery.probe.tree(f"{state.home}/plugins/installs.json"), "installRecords"),
        dig(state.config, "plugins", "installs"),
    )
    return dict(next((each for each in places if isinstance(each, dict)), {}))


def _plugin(discovery: Discovery, state: ProfileState, name: str, told: Any, core: str) -> Fields:
    folder = text(told, "installPath") and discovery.place(text(told, "installPath"))
    package = discovery.probe.tree(f"{folder}/package.json") if folder else None
    version = text(package, "version") or text(told, "resolvedVersion") or text(told, "version")
    spec = re.sub(r"(?<=[\w-])@[^/@]*$", "", text(told, "spec"))
    switches = table(state.config, "plugins")
    is_off = False in (switches.get("enabled"), dig(switches, "entries", name, "enabled"))
    source = ":".join(filter(None, [text(told, "source"), spec]))
    enabled = not is_off and name not in words(switches, "deny")
    fields = dict(skills.record(discovery, version, source, enabled, folder and f"{folder}/package.json"))
    # The runtime's own plugins are released with it, under its version.
    is_official = (spec.rpartition(":")[2] or text(package, "name")).startswith("@openclaw/")
    own, wanted = release(version), release(core)
    if is_official and own and wanted and own < wanted:
        fields["problem"] = f"behind the core's {discovery.mask(core)}"
    elif folder and paths.is_under(folder, state.home) and not discovery.probe.folder(folder):
        fields["problem"] = "its folder is gone"
    return fields
