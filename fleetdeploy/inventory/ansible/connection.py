"""How Ansible would reach one host. No other variable of its is kept, so no secret is."""

import contextlib
import getopt
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fleetdeploy.inventory.schema import AgentOptions
from fleetdeploy.masking import is_secret_name
from fleetdeploy.render.renderer import Renderer, RenderError, is_template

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


@dataclass
class Connection:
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


def connection_of(host: str, variables: HostVariables, own: Mapping[str, Any], folder: Path) -> Connection:
    """`own` is what our inventory says of this agent, which wins."""
    connection = Connection()

    @contextlib.contextmanager
    def reading(name: str, hint: str) -> Iterator[None]:
        try:
            yield
        except _UnusableError as error:
            connection.obstacles.append((f"its {name} {error}", hint))

    plugin = "local" if own.get("transport") == "local" else "ssh"
    if not own.get("transport") and variables.first_set(("ansible_connection",)):
        with reading(
            "ansible_connection", "leave it out with --limit, or give it a `transport` under `agents`"
        ):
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
        is_here = plugin == "local"
        return Connection(
            connection.keys | {"transport": "local"}, [], [] if is_here else connection.obstacles
        )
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
    return [
        word
        for flag, value in options
        if flag[1] not in _IDLE_FLAGS
        for word in (flag, _local_path(value, folder) if flag in ("-i", "-F") else value)
        if word
    ]


def _local_path(text: str, folder: Path) -> str:
    return text if text == "none" else str(folder / os.path.expanduser(text))
