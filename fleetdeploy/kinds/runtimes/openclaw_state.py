"""OpenClaw's own state: its config with its includes, its environment and its database."""

import json
import posixpath
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fleetdeploy.formats.configs.tree import dig, table, text, words
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.runtimes.discovery import Discovery, known
from fleetdeploy.kinds.runtimes.installs import Install
from fleetdeploy.kinds.runtimes.probe import Probe, Row, literal
from fleetdeploy.kinds.runtimes.units import Unit
from fleetdeploy.model.runtime import DEFAULT_PROFILE, Profile

_VOLATILE_KEYS = ("meta.lastTouched*", "wizard.lastRun*")
_ENV_FILES = (".env", "gateway.systemd.env")
_INCLUDE, _DEEPEST_INCLUDE = "$include", 10


class ProfileState:
    """Its configs are watched from now on. Call `check` before relying on them."""

    def __init__(self, discovery: Discovery, profile: Profile, units: Sequence[Unit]) -> None:
        self.profile, self.home = profile, profile.home
        self.installs: list[Install] = []  # filled in once they are found
        self.files: list[str] = []  # the keys of those that `config` was read from
        self._trees: list[Any] = []
        told = [unit.variables for unit in units]
        told += [discovery.variables] if profile.name == DEFAULT_PROFILE and not units else []
        moved = next(filter(None, (each.get("OPENCLAW_CONFIG_PATH") for each in told)), None)
        usual = f"{self.home}/{current_name(discovery, self.home, 'openclaw.json')}"
        self.config = self._read(discovery, [discovery.place(moved) if moved else usual])
        envs = [discovery.config(f"{self.home}/{each}", "env", profile) for each in _ENV_FILES]
        self._trees += envs
        own = table(self.config, "env")
        # From the weakest to the strongest.
        layers = (own, table(own, "vars"), table(envs[0]), *(u.variables for u in units), table(envs[1]))
        self.variables = {name: value for layer in layers for name, value in layer.items()}
        nodes = [word for unit in units for word in unit.command[:1] if word.endswith("/node")]
        nodes += discovery.probe.glob(f"{literal(self.home)}/tools/node-v*/bin/node")
        self.database = Database(discovery.probe, f"{self.home}/state/openclaw.sqlite", next(iter(nodes), ""))

    def check(self) -> None:
        known(*self._trees)

    @property
    def agents(self) -> dict[str, Any]:
        """By id. The default agent comes first."""
        listed = dig(self.config, "agents", "list")
        agents = table(self.config, "agents", "entries") or {
            text(each, "id"): each
            for each in (listed if isinstance(listed, list) else ())
            if text(each, "id")
        }
        return dict(sorted(agents.items(), key=lambda pair: not dig(pair[1], "default"))) or {"main": {}}

    def _read(self, discovery: Discovery, chain: list[str]) -> Any:
        """`chain` leads from the main file to this one."""
        tree = discovery.config(chain[-1], "json5", self.profile, _VOLATILE_KEYS)
        self._trees.append(tree)
        self.files.append(discovery.key(chain[-1]))

        def resolved(node: Any) -> Any:
            if isinstance(node, list):
                return list(map(resolved, node))
            if not isinstance(node, dict):
                return node
            merged: Any = {}
            for written in words(node, _INCLUDE):
                path = discovery.place(written, posixpath.dirname(chain[-1]))
                if path not in chain and len(chain) <= _DEEPEST_INCLUDE:
                    discovery.included_by[path] = discovery.key(chain[-1])
                    merged = _merged(merged, self._read(discovery, [*chain, path]))
            own = {key: resolved(value) for key, value in node.items() if key != _INCLUDE}
            return _merged(merged, own) if own else merged

        return resolved(tree)


def current_name(discovery: Discovery, folder: str, name: str) -> str:
    """OpenClaw was once called Clawdbot, and falls back on what has that name."""
    old, names = name.replace("openclaw", "clawdbot"), discovery.probe.names(folder)
    return old if old in names and name not in names else name


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, list) and isinstance(over, list):
        return base + over
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return over


@mutable
class Database:
    probe: Probe
    path: str
    node: str

    @cached_property
    def tables(self) -> set[str | None]:
        return {row["name"] for row in self.rows("sqlite_master", ["name"], "type = 'table'")}

    def rows(self, name: str, columns: list[str], where: str = "1") -> list[Row]:
        return self.probe.rows(self.path, name, columns, where, self.node)

    def json_in(self, name: str, column: str, where: str = "1") -> Any:
        rows = self.rows(name, [column], where) if name in self.tables else []
        return self.parsed(rows[0][column]) if rows else None

    def machine_state(self, key: str) -> Any:
        return self.json_in("config_machine_state", "value_json", f"state_key = '{key}'")

    def parsed(self, cell: str | None) -> Any:
        try:
            return json.loads(cell or "null")
        except (ValueError, RecursionError):
            raise self.probe.failure(self.path, "a row holds damaged JSON") from None
