"""The shape of `watch`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from fleetdeploy.errors import did_you_mean
from fleetdeploy.formats.options import Line, Many, Options, Text


class CronFile(Options):
    file: Text
    system: bool = False


def _cron_entry(source: Any) -> str | CronFile:
    if not isinstance(source, str):
        return CronFile.model_validate(source)
    if source not in ("user", "system", "timers"):
        near = did_you_mean(source, ("user", "system"), listed=0)
        raise ValueError(f"`{source}` is no cron source; {near or 'write user, system or {file: PATH}'}")
    return str(source)


class ConfigEntry(Options):
    path: Text
    format: Literal["json", "json5", "yaml", "toml", "ini", "env", "unit", "plist"] | None = None


def _config_entry(entry: Any) -> Any:
    return {"path": entry} if isinstance(entry, str) else entry


class WatchOptions(Options):
    files: Many[Text] = []
    ignore: Many[Text] = []
    agent_owned: Many[Text] = []
    secret: Many[Text] = []
    configs: Many[Annotated[ConfigEntry, BeforeValidator(_config_entry)]] = []
    show_values: Many[Text] = []
    line_diffs: Many[Text] = []
    cron: Many[Annotated[str | CronFile, BeforeValidator(_cron_entry)]] | None = None
    services: Many[Literal["systemd", "systemd-user"]] | None = None
    processes: dict[Line, Line] = {}
    locks: Many[Text] = []
    environments: Many[Text] = []
    runtimes: Any = None
