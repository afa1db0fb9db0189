"""The hosts and groups of the user's own Ansible as agents, with what our inventory adds to them."""

import contextlib
import getopt
import json
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleetdeploy.formats.options import as_list, mapping, sudo_user
from fleetdeploy.frozen import mutable
from fleetdeploy.inventory.ansible_variables import VariableFiles, as_written, secrets_among
from fleetdeploy.inventory.inventory import AnsibleFleet, FromAnsible
from fleetdeploy.inventory.schema import AgentOptions
from fleetdeploy.masking import is_secret_name
from fleetdeploy.regex import regex
from fleetdeploy.render.renderer import Renderer, RenderError, is_template
from fleetdeploy.render.values import is_on
from fleetdeploy.text import from_bytes, printable, unquoted

_IMPLICIT = ("all", "ungrouped")

_PROGRAM = "ansible-inventory"
_MOST_SECONDS = 300

_LISTING_SETTINGS = {
    # Without these two, a source that can't be parsed is a warning, and half of it may be listed.
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_INVENTORY_EXPORT": "false",
    "ANSIBLE_VERBOSITY": "0",
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_NOCOLOR": "true",
}
_LEFT_OUT = regex(
    r"\[WARNING\]: +(?:\* )?(?:Skipping|Failed to (?:parse|load)|Unable to parse|Found .* not a directory)"
)

# The variable that each stands for; its section and key; its name in the environment.
_CONFIG_SETTINGS = (
    ("ansible_user", "defaults", "remote_user", "ANSIBLE_REMOTE_USER"),
    ("ansible_port", "defaults", "remote_port", "ANSIBLE_REMOTE_PORT"),
    ("ansible_connection", "defaults", "transport", "ANSIBLE_TRANSPORT"),
    ("ansible_private_key_file", "defaults", "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE"),
    ("ansible_ssh_args", "ssh_connection", "ssh_args", "ANSIBLE_SSH_ARGS"),
    ("ansible_ssh_common_args", "ssh_connection", "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS"),
    ("ansible_ssh_extra_args", "ssh_connection", "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS"),
    ("ansible_become", "privilege_escalation", "become", "ANSIBLE_BECOME"),
    ("ansible_become_user", "privilege_escalation", "become_user", "ANSIBLE_BECOME_USER"),
    ("ansible_become_method", "privilege_escalation", "become_method", "ANSIBLE_BECOME_METHOD"),
    ("ansible_managed", "defaults", "ansible_managed", ""),
)

# In each, the first that is set wins, as in Ansible's ssh plugin.
_SPELLINGS = {
    "host": ("ansible_ssh_host", "ansible_host"),
    "port": ("ansible_ssh_port", "ansible_port"),
    "user": ("ansible_ssh_user", "ansible_user"),
}
_KEY_FILES = ("ansible_ssh_private_key_file", "ansible_private_key_file")
_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh", "libssh")
_ENGINES = ("docker", "podman")
_KEPT_FLAGS, _IDLE_FLAGS = "46AaCB:b:c:F:i:J:l:m:o:p:", "KkqTtvXxY"
_DEEPEST = 10


@mutable
class Imported:
    agents: dict[str, Any] = field(default_factory=dict)  # as if they had been written under `agents`
    groups: list[str] = field(default_factory=list)  # the empty ones too
    details: dict[str, FromAnsible] = field(default_factory=dict)
    fleet: AnsibleFleet = field(default_factory=AnsibleFleet)


Lister = Callable[[Path, Path], dict[str, Any]]  # as `list_inventory`


def import_hosts(
    source: Path, folder: Path, own_agents: Mapping[str, Any], renderer: Renderer, lister: Lister
) -> Imported:
    """Raises ValueError."""
    listing = dict(lister(source, folder))
    variables = mapping(listing.pop("_meta", {}).get("hostvars"))
    groups_of, depths = _memberships(listing)
    if not groups_of:
        raise ValueError("Ansible finds no host in it")
    group_names = _our_names([group for group in depths if group not in _IMPLICIT], "groups")
    imported, defaults = Imported(groups=list(group_names.values())), _default_variables(folder)
    managed = defaults.pop("ansible_managed", imported.fleet.managed)
    imported.fleet = AnsibleFleet(
        {group: _members(group, listing) for group in depths}, managed, secrets_among(variables)
    )
    files = VariableFiles(source, folder)
    for host, name in _our_names(groups_of, "hosts").items():
        own = {key: value for key, value in mapping(own_agents.get(name)).items() if value is not None}
        known = HostVariables(host, defaults | mapping(variables.get(host)), renderer)
        connection = connection_of(host, known, own, folder)
        # As in Ansible, a child group's variables win over its parent's.
        rising = sorted(groups_of[host] & group_names.keys(), key=lambda group: (depths[group], group))
        groups = [group_names[group] for group in rising]
        added = [group for group in as_list(own.get("groups")) if group not in groups]
        imported.agents[name] = connection.keys | own | {"groups": [*sorted(groups), *added]}
        arguments, obstacles = tuple(connection.ssh_arguments), tuple(connection.obstacles)
        written = as_written(mapping(variables.get(host)), files, {host, *groups_of[host]})
        imported.details[name] = FromAnsible(
            (*groups, *added), arguments, obstacles, host, written, *_become(known)
        )
    return imported


def _become(variables: "HostVariables") -> tuple[str, str]:
    """The user, or else why the agent stays the login, as it did before `become` was read."""
    name = "ansible_become"
    try:
        if not (variables.first_set((name,)) and is_on(variables.text(name))):
            return "", ""
        if variables.first_set((name := "ansible_become_method",)) and not variables.text(name).endswith(
            "sudo"
        ):
            raise _UnusableError("is not sudo")
        name = variables.first_set(("ansible_sudo_user", "ansible_become_user")) or ""
        return sudo_user(variables.text(name)) if name else "root", ""
    except (_UnusableError, ValueError) as error:
        return "", f"its {name} {error if isinstance(error, _UnusableError) else 'is no user'}"


def _members(group: str, listing: Mapping[str, Any]) -> list[str]:
    """As in Ansible's `groups`: its own hosts, then its children's, then their children's."""
    rising = [group]
    for each in rising:
        rising += [child for child in as_list(listing.get(each, {}).get("children")) if child not in rising]
    return list(
        dict.fromkeys(str(host) for each in rising for host in as_list(listing.get(each, {}).get("hosts")))
    )


def _memberships(listing: Mapping[str, Any]) -> tuple[dict[str, set[str]], dict[str, int]]:
    """Each host's groups, parents included, in the order that Ansible lists them; and each group's depth."""
    parents: dict[str, set[str]] = defaultdict(set)
    for group, entry in listing.items():
        parents.setdefault(group, set())
        for child in as_list(entry.get("children")):
            parents[str(child)].add(group)
    try:
        downwards = list(TopologicalSorter(parents).static_order())
    except CycleError:
        raise ValueError("one of its groups is its own child") from None
    depths: dict[str, int] = {}
    lineage: dict[str, set[str]] = {}
    for group in downwards:
        depths[group] = max((depths[parent] + 1 for parent in parents[group]), default=0)
        lineage[group] = {group}.union(*(lineage[parent] for parent in parents[group]))
    groups_of: dict[str, set[str]] = defaultdict(set)
    for group in _in_listed_order(listing):
        for host in as_list(listing.get(group, {}).get("hosts")):
            groups_of[str(host)] |= lineage[group]
    return groups_of, depths


def _in_listed_order(listing: Mapping[str, Any]) -> list[str]:
    """The listing's keys are sorted, while its lists of children keep the source's order."""
    seen: dict[str, None] = {}
    waiting = [*reversed(list(listing)), *(["all"] if "all" in listing else [])]
    while waiting:
        if (group := waiting.pop()) not in seen:
            seen[group] = None
            waiting += map(str, reversed(as_list(listing.get(group, {}).get("children"))))
    return list(seen)


def _our_names(theirs: Iterable[str], what: str) -> dict[str, str]:
    """--limit gives a meaning to some characters that Ansible allows, such as an IPv6 address's colons."""
    owners: dict[str, str] = {}
    for name in theirs:
        ours = re.sub(r"[\s,:*?\[\]!&{}]|^-|^(?=all$)", "_", printable(name))
        if owners.setdefault(ours, name) != name:
            raise ValueError(f"two of its {what} would both be called `{ours}` here; rename one")
    return {name: ours for ours, name in owners.items()}


def list_inventory(source: Path, folder: Path) -> dict[str, Any]:
    """Raises ValueError for an answer that may be less than the whole inventory.

    It never quotes Ansible, whose errors quote the source, passwords and all.
    """
    if not source.exists():
        raise ValueError("there is no such file or folder; the path is relative to the inventory")
    program = shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path=os.path.dirname(sys.executable))
    if not program:
        raise ValueError(f"`{_PROGRAM}` is not on the PATH; install ansible-core")
    plugins = _only_plugins(source)
    settings = "".join(f"{name}={value} " for name, value in plugins.items())
    by_hand = f"{settings}{_PROGRAM} --graph -i {shlex.quote(os.path.relpath(source))}"
    status, output, errors = _run([program, "--list", "-i", str(source)], folder, plugins)
    if status or _LEFT_OUT.search(errors):
        raise ValueError(f"{_trouble(status, errors)}{_origin(errors)}; for its own words, run: {by_hand}")
    try:
        # A plugin or a wrapper may print before the listing.
        listing = json.loads(output[opening.start() :] if (opening := re.search(r"(?m)^\{", output)) else "")
    except ValueError:
        listing = None
    if not isinstance(listing, dict) or not all(isinstance(entry, dict) for entry in listing.values()):
        raise ValueError(f"`{_PROGRAM}` printed something other than an inventory; try: {by_hand}")
    return listing


def _only_plugins(source: Path) -> dict[str, str]:
    """Ansible tries one plugin after another, and may read a failing script's lines as INI hosts."""
    if source.is_file():
        with source.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:
            return {"ANSIBLE_INVENTORY_ENABLED": "script"}
        if source.suffix in (".yml", ".yaml", ".json"):
            return {"ANSIBLE_INVENTORY_ENABLED": "auto,yaml"}
    return {}


def _run(command: list[str], folder: Path, plugins: dict[str, str]) -> tuple[int, str, str]:
    environment = {name: value for name, value in os.environ.items() if name != "FLEETDEPLOY_DIGEST_KEY"}
    if environment.get("LC_ALL") in ("C", "POSIX"):  # Ansible starts only in a UTF-8 locale
        environment["LC_ALL"] = "C.UTF-8"
    try:
        ended = subprocess.run(
            command,
            cwd=folder,
            env=environment | _LISTING_SETTINGS | plugins,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"`{_PROGRAM}` did not finish in {_MOST_SECONDS} s") from None
    except OSError as error:
        raise ValueError(f"cannot run `{_PROGRAM}`: {error.strerror}") from None
    return ended.returncode, from_bytes(ended.stdout), from_bytes(ended.stderr)


def _trouble(status: int, errors: str) -> str:
    if re.search(r"(?i)vault secrets|decrypt|vault password", errors):
        return "Ansible can't open a vault (set ANSIBLE_VAULT_PASSWORD_FILE)"
    if not status:
        return "Ansible skipped a part of it, so agents may be missing"
    if re.search(r"(?i)(?:failed|unable) to parse|parsing failed", errors):
        return "Ansible can't parse it, or its script failed"
    return f"`{_PROGRAM}` failed with status {status}"


def _origin(errors: str) -> str:
    places = re.findall(r"(?m)^Origin: (/.+?)(:\d+)?(?::\d+)?$", errors)
    return next((f" (at {os.path.relpath(path)}{line})" for path, line in places if os.path.isfile(path)), "")


def _default_variables(folder: Path) -> dict[str, str]:
    """What `--list` leaves out. Call it once Ansible has run in `folder`, and so has accepted its config."""
    import configparser

    config = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
    if path := _config_file(folder):
        try:
            config.read_string(path.read_text(errors="replace"))
        except configparser.Error:
            raise ValueError(f"{path} is not valid INI") from None
    values = {
        variable: os.environ.get(name) or config.get(section, key, fallback="").strip()
        for variable, section, key, name in _CONFIG_SETTINGS
    }
    return {variable: unquoted(value) for variable, value in values.items() if value}


def _config_file(folder: Path) -> Path | None:
    named = folder / os.path.expanduser(os.path.expandvars(os.environ.get("ANSIBLE_CONFIG", "")))
    candidates = [named, named / "ansible.cfg"] if os.environ.get("ANSIBLE_CONFIG") else []
    if not folder.stat().st_mode & stat.S_IWOTH:  # Ansible trusts none in a folder that anyone may write
        candidates.append(folder / "ansible.cfg")
    candidates += [Path(os.path.expanduser("~/.ansible.cfg")), Path("/etc/ansible/ansible.cfg")]
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.R_OK)), None)


@mutable
class _HostAccess:
    """How Ansible would reach one host."""

    keys: dict[str, Any] = field(default_factory=dict)  # an agent's, as our own inventory would have them
    ssh_arguments: list[str] = field(default_factory=list)
    obstacles: list[tuple[str, str]] = field(default_factory=list)  # what we can't honour, and what to try


class _UnusableError(Exception):
    """Says what is wrong with a variable, without its value."""


class HostVariables:
    def __init__(self, host: str, variables: Mapping[str, Any], renderer: Renderer) -> None:
        names = {"inventory_hostname": host, "inventory_hostname_short": host.partition(".")[0]}
        self._written, self._renderer = {**variables, **names}, renderer

    def first_set(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if self._written.get(name) not in (None, "")), None)

    def any_starts(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._written)

    def text(self, name: str, depth: int = 0) -> str:
        value = self._written.get(name)
        if isinstance(value, dict) and "__ansible_unsafe" in value:
            return str(value["__ansible_unsafe"])
        is_vaulted = name.startswith("vault_") or (isinstance(value, dict) and "__ansible_vault" in value)
        if is_vaulted or (depth and is_secret_name(name)):
            raise _UnusableError("comes from a vault or a secret")
        if not isinstance(value, str | int | float) or depth > _DEEPEST:
            raise _UnusableError("is no text that we can work out")
        if not is_template(str(value)):
            return str(value)
        try:
            used = self._renderer.names_in(str(value)) & self._written.keys()
            return self._renderer.text(str(value), {each: self.text(each, depth + 1) for each in used})
        except RenderError:
            raise _UnusableError("holds a template that only Ansible can work out") from None


def connection_of(host: str, variables: HostVariables, own: Mapping[str, Any], folder: Path) -> _HostAccess:
    """`own` is what our inventory says of this agent, which wins."""
    connection = _HostAccess()

    @contextlib.contextmanager
    def reading(name: str, hint: str) -> Iterator[None]:
        try:
            yield
        except _UnusableError as error:
            connection.obstacles.append((f"its {name} {error}", hint))

    plugin = "local" if own.get("transport") == "local" else "ssh"
    if not own.get("transport") and variables.first_set(("ansible_connection",)):
        hint = "leave it out with --limit, or give it a `transport` under `agents`"
        with reading("ansible_connection", hint):
            plugin = _plugin(variables)
    for key, spellings in _SPELLINGS.items():
        name = variables.first_set(spellings)
        if not own.get(key) and (name or key == "host"):
            with reading(name or "name", f"give it a `{key}` under `agents`"):
                connection.keys[key] = _valid(key, variables.text(name) if name else host)
    if plugin in _ENGINES:
        name, user = (own.get(key) or connection.keys.get(key) for key in ("host", "user"))
        connection.keys["container"] = {"name": name, "user": user, "engine": plugin} if name else None
    if plugin != "ssh":
        obstacles = [] if plugin == "local" else connection.obstacles
        return _HostAccess(connection.keys | {"transport": "local"}, [], obstacles)
    if name := variables.first_set(_KEY_FILES):
        with reading(name, "move the key to an IdentityFile in ssh_config"):
            connection.ssh_arguments += ["-i", _local_path(variables.text(name), folder)]
    for name in (name for name in _ARGUMENTS if variables.first_set((name,))):
        with reading(name, "move those settings to ssh_config"):
            connection.ssh_arguments += _ssh_arguments(variables.text(name), folder)
    return connection


def _plugin(variables: HostVariables) -> str:
    written = variables.text("ansible_connection")
    name = written.rpartition(".")[2]
    if name not in ("local", *_OVER_SSH, *_ENGINES):
        raise _UnusableError(f"is {written}, and only ssh, local, docker and podman are understood")
    if name in _ENGINES and variables.any_starts(f"ansible_{name}_"):
        raise _UnusableError(f"is {written} with settings of its own, which may name another machine")
    return "ssh" if name in _OVER_SSH else name


def _valid(key: str, text: str) -> str:
    try:
        AgentOptions.model_validate({key: text})
    except ValidationError:
        raise _UnusableError(f"is no valid {key}") from None
    return text


def _ssh_arguments(text: str, folder: Path) -> list[str]:
    try:
        options, rest = getopt.getopt(shlex.split(text), _KEPT_FLAGS + _IDLE_FLAGS)
    except (ValueError, getopt.GetoptError):
        options, rest = [], [text]
    if rest or "\0" in text:
        raise _UnusableError("holds an open quote, or an option that we can't honour")
    options = [("-o", f"ProxyJump={value}") if flag == "-J" else (flag, value) for flag, value in options]
    return [
        word
        for flag, value in options
        if flag[1] not in _IDLE_FLAGS
        for word in (flag, _local_path(value, folder) if flag in ("-i", "-F") else value)
        if word
    ]


def _local_path(text: str, folder: Path) -> str:
    return text if text == "none" else str(folder / os.path.expanduser(text))
