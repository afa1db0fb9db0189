"""Hermes: where its homes are, and what each holds."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import field
from itertools import islice
from typing import Any

from cronsim import CronSim, CronSimError

from fleetdeploy.formats import versions
from fleetdeploy.formats.configs.tree import dig, table, text, words
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.runtimes import skills
from fleetdeploy.kinds.runtimes.discovery import Discovery, Program, expand, known, only_one
from fleetdeploy.kinds.runtimes.installs import Install, add_version, agreed, hermes_installs
from fleetdeploy.kinds.runtimes.jobs import Job, instant, number, read_job_file, records_of, seconds
from fleetdeploy.kinds.runtimes.packages import add_packages
from fleetdeploy.kinds.runtimes.units import Unit, find_units
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.model.runtime import DEFAULT_PROFILE, Profile
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

VARIABLES = ("HERMES_HOME",)

_UNITS = r"hermes(?:-gateway(?:-[\w-]+)?)?\.service|ai\.hermes\.gateway(?:-[\w-]+)?\.plist"
_PROFILE_NAME = r"[a-z0-9][a-z0-9_-]{0,63}"

_CHURN = (
    "logs/", "sessions/", "state/", "gateway/", "cron/", "cache/", "*_cache/", "*_cache.json", "*_cache.yaml",
    "browser_screenshots/", "browser_recordings/", "checkpoints/", "backups/", "state-snapshots/", "kanban/",
    "sandboxes/", "pastes/", "tmp/", "images/", "home/", "whatsapp/", "platforms/whatsapp/", ".worktrees/",
    "*.db", "*.db-*", "*.lock", "*.pid", "*.log", "*.tmp", "gateway_state.json", "processes.json",
    "channel_directory.json", ".update_*", ".restart_*", ".gateway-*", ".clean_shutdown", ".hermes_history",
    ".tirith-install-failed", ".skills_prompt_snapshot.json", "memories/*.lock", "skills/.usage.json*",
    "skills/.curator_*", "skills/.hub/", "skills/.bundled_manifest",
    "pairing/_rate_limits.json", "pairing/*-pending.json", "platforms/pairing/_rate_limits.json",
    "platforms/pairing/*-pending.json",
)  # fmt: skip
_CODE = ("hermes-agent/", "node/", "bin/", "tools/", "installs/", "lazy-packages/")
_OWNED = (
    "memories/", "skills/", "auth.json", ".anthropic_oauth.json", "workspace/", "plans/", "pairing/",
    "platforms/",
)  # fmt: skip
_VOLATILE_KEYS = ("onboarding.seen.*",)

_UP = ("starting", "running", "connecting", "connected")

_READ_APART = ("id", "name", "prompt", "enabled", "state", "schedule", "repeat", "skill", "skills")
_RUN_STATE = regex(
    r"last_.*|next_.*|paused_.*|pending_.*|.*_(?:at|claim|streak|alerted|display|state)|latest_execution"
)
_MOST_RUNS_FORESEEN = 1000
_LAST_WHEEL = (0, 19, 0)  # it heeds neither `paused_at` nor the config's `cron.model`
_WITHOUT_THE_GUARD = (0, 21, 2)  # from here on, a job stays on the model that it was made under


@frozen
class _Scheduler:
    """What the config and the version add to each job."""

    timezone: str | None = None
    guarded: Mapping[str, str | None] = field(default_factory=dict)  # the defaults that a job must still have
    heeds_paused_at: bool = True


def discover(discovery: Discovery) -> None:
    units = find_units(discovery, _UNITS)
    root = discovery.source.home or _find_root(discovery, units) or discovery.place(".hermes")
    discovery.roots.append(root)
    # For every profile, there or not, so that one more or less leaves the watch as it is.
    for folder in (escape_path(root), f"{escape_path(root)}/profiles/*"):
        discovery.ignoring(folder, _CHURN, _CODE)
        discovery.databases.append(f"{folder}/*.db")
    for profile in _profiles(discovery, root):
        discovery.scan.state.profiles.append(profile)
        own = [unit for unit in units if _same(discovery, _home_of(discovery, unit), profile.home)]
        installs = []
        with discovery.attempt("dependency", profile.source):
            installs = hermes_installs(discovery, _root_of(root), own or units)
            add_version(discovery, profile, "hermes-agent", installs)
        add_packages(discovery, profile, _root_of(root), installs)
        _add_profile(discovery, profile, own, _release(agreed(installs)))
        discovery.programs[profile.source] = _program(discovery, profile, own or units, installs)


def _program(discovery: Discovery, profile: Profile, units: list[Unit], installs: list[Install]) -> Program:
    folders = [posixpath.dirname(word) for unit in units for word in unit.command[:1] if word.startswith("/")]
    for install in installs:
        environment = re.sub(r"/lib/python[^/]*/site-packages$", "", install.folder)
        folders += [f"{environment}/{each}bin" for each in ("venv/", ".venv/", "")]
    places = [
        *(f"{each}/hermes" for each in folders),
        discovery.login.command,
        discovery.place(".local/bin/hermes"),
    ]
    return Program(places, {"HERMES_HOME": profile.home})


def _release(install: Install | None) -> tuple[int, ...] | None:
    if install and install.is_stamped:
        return _WITHOUT_THE_GUARD
    parsed = install and versions.parse("python", install.version)
    return parsed.release[1:4] if parsed else None


def _home_of(discovery: Discovery, unit: Unit) -> str:
    home = discovery.place(unit.variables.get("HERMES_HOME") or ".hermes")
    name = unit.option("--profile", "-p")
    return f"{_root_of(home)}/profiles/{name}" if name and name != DEFAULT_PROFILE else home


def _root_of(home: str) -> str:
    above = posixpath.dirname(home)
    return posixpath.dirname(above) if posixpath.basename(above) == "profiles" else home


def _same(discovery: Discovery, one: str, other: str) -> bool:
    folders = [discovery.probe.folder(path) for path in (one, other)]
    return one == other or (None not in folders and folders[0] == folders[1])


def _find_root(discovery: Discovery, units: list[Unit]) -> str | None:
    named = [(_root_of(_home_of(discovery, unit)), f"by {unit.name}") for unit in units]
    named += [(_root_of(discovery.place(home)), "by HERMES_HOME") for home in discovery.variables.values()]
    if discovery.probe.names(default := discovery.place(".hermes")):
        named.append((default, "the default"))
    # In its container, the user's home is Hermes's.
    at_home = set(discovery.probe.names(discovery.home))
    if {"config.yaml", "SOUL.md"} & at_home and {"cron", "memories"} <= at_home:
        named.append((discovery.home, "the agent's home"))
    places: dict[str, str] = {}
    for root, how in named:
        if not any(_same(discovery, root, other) for other in places):
            places[root] = how
    return only_one("hermes", places, "its home", "home")


def _profiles(discovery: Discovery, root: str) -> list[Profile]:
    if not discovery.probe.folder(root):
        return []
    names = [name for name in discovery.probe.names(f"{root}/profiles") if re.fullmatch(_PROFILE_NAME, name)]
    own_name = DEFAULT_PROFILE if _root_of(root) == root else posixpath.basename(root)
    return [Profile("hermes", own_name, root)] + [
        Profile("hermes", name, f"{root}/profiles/{name}")
        for name in names
        if name != own_name and discovery.probe.folder(f"{root}/profiles/{name}")
    ]


def _add_profile(
    discovery: Discovery, profile: Profile, units: list[Unit], release: tuple[int, ...] | None
) -> None:
    discovery.watch(profile.home)
    discovery.owning(profile.home, _OWNED)
    config = discovery.config(f"{profile.home}/config.yaml", "yaml", profile, _VOLATILE_KEYS)
    env = discovery.config(f"{profile.home}/.env", "env", profile)
    with discovery.attempt("cron", profile.source):
        known(config, env)
        variables = {name: value for unit in units for name, value in unit.variables.items()} | table(env)
        _add_jobs(discovery, profile, _scheduler(config, variables, release))
    with discovery.attempt("service", profile.source):
        discovery.add("service", profile.source, {"gateway": [_gateway(discovery, profile, units)]})
    for what, read in (("skills", _skills), ("plugins", _plugins)):
        with discovery.attempt("dependency", f"{profile.source}:{what}"):
            known(config)
            discovery.add("dependency", f"{profile.source}:{what}", read(discovery, profile, config))


def _gateway(discovery: Discovery, profile: Profile, units: list[Unit]) -> Fields:
    root = _root_of(profile.home)
    own, shared = (discovery.probe.tree(f"{home}/gateway_state.json") for home in (profile.home, root))
    is_served = profile.name in words(shared, "served_profiles")
    state, home = (shared, root) if is_served else (own, profile.home)
    process = discovery.probe.tree(f"{home}/gateway.pid") or state
    pid = process if isinstance(process, int) else dig(process, "pid")
    word = text(state, "gateway_state") or "running"
    active = "failed" if word == "startup_failed" else "inactive"
    # The state outlives a crash.
    is_alive = discovery.probe.is_running(pid, dig(process, "start_time"))
    if is_alive and word not in ("stopped", "startup_failed"):
        active = discovery.probe.state_of(pid)
    parts = {name: text(each, "state") for name, each in table(state, "platforms").items()} | {"it": word}
    faults = [
        f"{name} is {word}" for name, word in sorted(parts.items()) if word not in (*_UP, "stopped", "")
    ]
    problem = {"problem": discovery.mask(", ".join(faults))} if faults else {}
    own_process = {"_process": f"{pid} {text(process, 'start_time')}"} if active == "active" else {}
    return {"active": active, **problem, **own_process, "_units": [unit.name for unit in units]}


def _skills(discovery: Discovery, profile: Profile, config: Any) -> dict[str, list[Fields]]:
    own = f"{profile.home}/skills"
    installed = table(discovery.probe.tree(f"{own}/.hub/lock.json"), "installed")
    hub = {f"{own}/{text(each, 'install_path') or name}": each for name, each in installed.items()}
    bundled = {line.partition(":")[0] for line in discovery.probe.text(f"{own}/.bundled_manifest").split()}
    records: dict[str, list[Fields]] = {}
    external = [discovery.place(each, profile.home) for each in words(config, "skills", "external_dirs")]
    for root in (own, *external):
        discovery.watch(root)
        discovery.owning(root, [""])
        for skill in skills.skills_in(discovery, root):
            source = skills.BUNDLED if skill.name in bundled else "local"
            if told := hub.get(skill.folder):
                source = f"{text(told, 'source')}:{text(told, 'identifier')}"
            elif root != own:
                source = discovery.key(root)
            enabled = skill.name not in words(config, "skills", "disabled")
            record = skills.record(discovery, skill.version, source, enabled, f"{skill.folder}/SKILL.md")
            records.setdefault(discovery.mask(skill.name), [record])
    return records


def _plugins(discovery: Discovery, profile: Profile, config: Any) -> dict[str, list[Fields]]:
    root, records = f"{profile.home}/plugins", {}
    for path in discovery.probe.heads(root, "plugin.yaml", 3):
        manifest, folder = discovery.probe.tree(f"{root}/{path}", "yaml"), posixpath.dirname(path)
        names = {text(manifest, "name") or folder, folder}
        on, off = (names.intersection(words(config, "plugins", key)) for key in ("enabled", "disabled"))
        version, enabled = text(manifest, "version"), bool(on and not off)
        record = skills.record(discovery, version, "local", enabled, f"{root}/{path}")
        records[discovery.mask(folder)] = [record]
    return records


def _add_jobs(discovery: Discovery, profile: Profile, scheduler: _Scheduler) -> None:
    path = f"{profile.home}/cron/jobs.json"
    written = read_job_file(discovery.probe, path)
    jobs = [_job(each, scheduler) for each in written or ()]
    for job in (job for job in jobs if job.shown["script"]):
        job.aside["script"] = discovery.key(discovery.place(job.shown["script"], f"{profile.home}/scripts"))
    records = records_of(jobs, discovery.scan.knowing_redactor(), discovery.scan.state.job_texts)
    discovery.add("cron", profile.source, records, absent=written is None, origin=discovery.key(path))


def _scheduler(config: Any, variables: Mapping[str, Any], release: tuple[int, ...] | None) -> _Scheduler:
    """A value is None where only Hermes can tell."""

    def expanded(written: str) -> str | None:
        value = expand(written, variables)
        return None if "${" in value else value

    model = text(config, "model") or text(config, "model", "default") or text(config, "model", "model")
    provider = text(config, "model", "provider") or text(variables, "HERMES_INFERENCE_PROVIDER")
    is_later = release is None or release > _LAST_WHEEL
    cron = table(config, "cron") if is_later else {}
    guarded = {
        "model": None if text(cron, "model") else expanded(model or text(variables, "HERMES_MODEL")),
        "provider": None if text(cron, "model_provider") or provider == "auto" else expanded(provider),
    }
    has_guard = (release or ()) < _WITHOUT_THE_GUARD and cron.get("model_drift_guard") is not False
    timezone = expanded(text(variables, "HERMES_TIMEZONE") or text(config, "timezone"))
    return _Scheduler(timezone, guarded if has_guard else {}, is_later)


def job_alone(written: dict[str, Any]) -> Job:
    """Without what the config adds to it."""
    return _job(written, _Scheduler())


def afresh(saved: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """A saved job, with what the scheduler has noted of its runs since. Hermes works out the next one."""
    runs = {name: value for name, value in current.items() if name.startswith("last_")}
    job = {name: value for name, value in saved.items() if not name.endswith("_claim")} | runs
    if table(saved, "repeat") and "completed" in table(current, "repeat"):
        job["repeat"] = saved["repeat"] | {"completed": current["repeat"]["completed"]}
    is_once = text(saved, "schedule", "kind") == "once"
    return job if is_once or text(saved, "state") == "error" else job | {"next_run_at": None}


def _job(written: dict[str, Any], scheduler: _Scheduler) -> Job:
    state = text(written, "state")
    enabled = bool(written.get("enabled", True)) and state not in ("paused", "completed")
    enabled = enabled and not (scheduler.heeds_paused_at and written.get("paused_at"))
    job = Job(text(written, "id"), text(written, "name"), text(written, "prompt"), enabled)
    job.entry = {"job": written}
    job.shown = _timing(written.get("schedule"), scheduler.timezone) | {
        "times": number(dig(written, "repeat", "times")),
        "skills": words(written, "skills") or words(written, "skill"),
        "deliver": re.sub(r":[^,]*", ":***", ",".join(words(written, "deliver"))),
        **{name: text(written, name) for name in ("model", "provider", "script")},
    }
    job.hidden = {
        name: value
        for name, value in written.items()
        if name not in _READ_APART and not _RUN_STATE.fullmatch(name) and value is not False
    }
    if not {"schedule", "every", "at"} & {name for name, value in job.shown.items() if value}:
        job.hidden["schedule"], job.problem = written.get("schedule"), "its schedule can't be read"
    elif enabled:
        is_stuck = state == "error" and not written.get("next_run_at")
        job.problem = (
            "the scheduler found no next run for it" if is_stuck else _drift(written, scheduler.guarded)
        )
    status = text(written, "last_status")
    job.failures = number(written.get("failure_streak")), instant(written.get("last_run_at"))
    job.delivery_error = text(written, "last_delivery_error")
    job.aside = {
        "last_status": status and ("ok" if status == "ok" else "error"),
        "ends": _last_run(written, job.shown),
        "has_ended": state == "completed" or None,
    }
    return job


def _timing(schedule: Any, timezone: str | None) -> dict[str, Any]:
    kind = text(schedule, "kind")
    if kind == "interval":
        return {"every": seconds(dig(schedule, "minutes"), 60)}
    if kind == "once":
        time = instant(dig(schedule, "run_at"))
        return {"at": time and time.isoformat()}
    return {"schedule": " ".join(text(schedule, "expr").split()), "timezone": timezone}


def _drift(written: dict[str, Any], defaults: Mapping[str, str | None]) -> str | None:
    """Hermes skips a job that pins no model or provider once the default is not what it was made under."""
    for name in () if written.get("no_agent") else defaults:
        then, now = text(written, f"{name}_snapshot"), defaults[name]
        if then and now and not text(written, name) and then.lower() != now.lower():
            return f"it won't run, as it pins no {name} and the default went from {then} to {now}"
    return None


def _last_run(written: dict[str, Any], shown: Mapping[str, Any]) -> float | None:
    """When the job will have had all its runs, and Hermes removes it."""
    times, coming = shown["times"], instant(written.get("next_run_at") or shown.get("at"))
    if coming is None or not (times or shown.get("at")):
        return None
    further = max(0, int((times or 1) - (number(dig(written, "repeat", "completed")) or 0)) - 1)
    if shown.get("at") or shown.get("every") or not further:
        return float(coming.timestamp() + further * (shown.get("every") or 0))
    try:
        runs = list(islice(CronSim(shown.get("schedule") or "", coming), min(further, _MOST_RUNS_FORESEEN)))
    except (CronSimError, ValueError, OverflowError):
        return None
    return runs[-1].timestamp() if len(runs) == further else None
