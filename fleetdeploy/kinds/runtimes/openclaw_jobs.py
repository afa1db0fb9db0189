"""OpenClaw's jobs and heartbeats, alike from whichever of its four stores the installed version reads."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any

from fleetdeploy.errors import CannotLookError
from fleetdeploy.formats.configs.tree import dig, table, text
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.runtimes.discovery import Discovery, expand
from fleetdeploy.kinds.runtimes.installs import release
from fleetdeploy.kinds.runtimes.jobs import Job, instant, number, read_job_file, records_of, seconds
from fleetdeploy.kinds.runtimes.openclaw_state import Database, ProfileState
from fleetdeploy.kinds.runtimes.probe import Row

_FIRST_WITH_HEARTBEAT_JOBS = (2026, 8, 1)
_ROW = "\0row"  # in a job that was read from the table
_READ_APART = (
    "id", "jobId", "name", "enabled", "agentId", "schedule", "payload", "delivery", "deleteAfterRun", "state",
    "createdAtMs", "updatedAtMs", _ROW,
)  # fmt: skip
_TIMING = ("kind", "expr", "cron", "tz", "everyMs", "anchorMs", "at", "atMs", "staggerMs")
_PROMPTS = ("message", "text", "script")

_FIRST_WITH_DATABASE = (2026, 6, 1)

# From 2026.6.1 to 2026.7.35 the runtime builds a job from these columns, and not from `job_json`.
_TEXT_COLUMNS = {
    "name": "name", "description": "description", "agent_id": "agentId", "session_target": "sessionTarget",
    "session_key": "sessionKey", "wake_mode": "wakeMode", "schedule_kind": "schedule.kind",
    "schedule_expr": "schedule.expr", "schedule_tz": "schedule.tz", "at": "schedule.at",
    "payload_kind": "payload.kind", "payload_model": "payload.model", "payload_thinking": "payload.thinking",
    "delivery_mode": "delivery.mode", "delivery_channel": "delivery.channel", "delivery_to": "delivery.to",
    "delivery_account_id": "delivery.accountId", "last_run_status": "state.lastRunStatus",
    "last_delivery_error": "state.lastDeliveryError",
}  # fmt: skip
_NUMBER_COLUMNS = {"every_ms": "schedule.everyMs", "payload_timeout_seconds": "payload.timeoutSeconds"}
_PROMPT_FIELDS = {"agentTurn": "payload.message", "systemEvent": "payload.text"}
_IN_EVERY_TABLE = ("store_key", "job_id", "enabled", "job_json", "state_json")

_WHEN_UNSET = "30m"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "": 60, "h": 3600, "d": 86400}
_PART = r"(\d{1,9}(?:\.\d+)?)(ms|[smhd]|$)"
_DAY = 86400


def add_jobs(discovery: Discovery, state: ProfileState, runs_here: bool) -> None:
    """`runs_here` is whether the gateway is known to see the same paths as we do."""
    store, source = _read_store(discovery, state), state.profile.source
    jobs = [_job(written, store.key) for written in store.jobs]
    for key, rows in store.foreign.items():
        others = [_job(written, key) for written in rows]
        if store.jobs or runs_here:
            for job in others:
                job.stop(f"it is stored for {key}, which this gateway doesn't load")
        elif len(store.foreign) > 1:
            homes = " and ".join(store.foreign)
            raise CannotLookError(f"its jobs are stored for {homes}, and none for this home")
        else:
            note = f"its jobs are stored for {key}, and run only if the gateway knows its home by that path"
            discovery.scan.not_covered("cron", note, source)
        jobs += others
    stored = [job for job in jobs if job.hidden.get("kind") == "heartbeat"]
    beats = _heartbeats(state, stored)
    jobs = [job for job in jobs if not any(job is each for each in stored)]
    is_skipped = text(state.variables, "OPENCLAW_SKIP_CRON") == "1"
    if is_skipped or text(state.config, "cron", "enabled") == "false":
        # Heartbeats once had a timer of their own.
        releases = (release(each.version) or () for each in state.installs)
        needs_scheduler = stored or any(each >= _FIRST_WITH_HEARTBEAT_JOBS for each in releases)
        for job in jobs + (beats if needs_scheduler else []):
            job.stop("the scheduler is switched off")
    records = records_of(jobs + beats, discovery.scan.knowing_redactor(), discovery.scan.state.job_texts)
    discovery.add("cron", source, records, absent=store.absent, origin=discovery.key(store.path))


def job_alone(entry: dict[str, Any]) -> Job:
    """Without what the config adds to it. Raises ValueError."""
    return _job(_of_row(entry["row"], json.loads) if "row" in entry else table(entry, "job"), None)


def definition(entry: dict[str, Any]) -> dict[str, Any]:
    """A job's kept text as the gateway would list it. Raises ValueError."""

    def filled(node: dict[str, Any]) -> dict[str, Any]:
        inner = {key: filled(each) if isinstance(each, dict) else each for key, each in node.items()}
        return {key: each for key, each in inner.items() if each not in (None, {}) and key != _ROW}

    return filled(_of_row(entry["row"], json.loads) if "row" in entry else table(entry, "job"))


def afresh(saved: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    """A saved job, with what the scheduler has noted of its runs since. OpenClaw works out the next one."""
    state = table(current, "state") or table(saved, "state")
    return saved | {"state": {name: value for name, value in state.items() if name.startswith("last")}}


def _job(written: dict[str, Any], store_key: str | None) -> Job:
    payload, delivery, state = (table(written, name) for name in ("payload", "delivery", "state"))
    prompt = next(filter(None, (text(payload, name) for name in _PROMPTS)), "")
    job_id = text(written, "id") or text(written, "jobId")
    job = Job(job_id, text(written, "name"), prompt, written.get("enabled") is not False)
    job.entry = {"row": written[_ROW]} if _ROW in written else {"job": written}
    job.is_named_by_runtime = bool(written.get("declarationKey") and job.name)
    has_delivery = any(value is not None for value in delivery.values())
    delivery = delivery | {"mode": text(delivery, "mode") or "announce"} if has_delivery else {}
    job.shown = _timing(written.get("schedule")) | {
        "agent": text(written, "agentId"),
        "model": text(payload, "model"),
        "deliver": " ".join(filter(None, [text(delivery, "mode"), text(delivery, "channel")])),
    }
    job.hidden = {name: value for name, value in written.items() if name not in _READ_APART}
    job.hidden |= {name: value for name, value in payload.items() if name not in (*_PROMPTS, "model")}
    job.hidden["deliver"] = delivery
    job.hidden["trigger event"] = {k: v for k, v in table(written, "schedule").items() if k not in _TIMING}
    time = instant(job.shown.get("at"))
    if time and written.get("deleteAfterRun") is False:
        job.hidden["deleteAfterRun"] = False
    if not any(job.shown.get(name) for name in ("schedule", "every", "at", "event")):
        job.hidden["schedule"], job.problem = written.get("schedule"), "its schedule can't be read"
    elif state.get("autoDisabled") and not job.enabled:
        job.problem = f"the scheduler disabled it ({text(state, 'autoDisabled', 'reason')})"
    status = text(state, "lastRunStatus") or text(state, "lastStatus")
    job.failures = number(state.get("consecutiveErrors")), instant(state.get("lastRunAtMs"))
    job.delivery_error = text(state, "lastDeliveryError")
    job.aside = {
        "last_status": status if status in ("ok", "error") else None,
        "ends": time and time.timestamp(),
        "has_ended": bool(time and status == "ok") or None,
        "store": store_key,
    }
    return job


def _timing(schedule: Any) -> dict[str, Any]:
    """Older spellings have no `kind`, or are a bare expression."""
    kind = text(schedule, "kind")
    if kind in ("on-exit", "stream"):
        return {"event": kind}
    if kind == "every" or (not kind and dig(schedule, "everyMs")):
        return {"every": seconds(dig(schedule, "everyMs"), 0.001)}
    if (time := instant(dig(schedule, "at") or dig(schedule, "atMs"))) and kind in ("at", ""):
        return {"at": time.isoformat()}
    expression = text(schedule) or text(schedule, "expr") or text(schedule, "cron")
    return {"schedule": " ".join(expression.split()), "timezone": text(schedule, "tz")}


@mutable
class JobStore:
    path: str
    jobs: list[dict[str, Any]]
    absent: bool
    key: str | None = None  # of the rows that the scheduler loads
    foreign: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # the rows under other keys


def _read_store(discovery: Discovery, state: ProfileState) -> JobStore:
    # Where the JSON store is, or would be.
    file = discovery.place(text(state.config, "cron", "store") or f"{state.home}/cron/jobs.json")
    releases = [release(each.version) for each in state.installs]
    votes = {each >= _FIRST_WITH_DATABASE for each in releases if each}
    if len(votes) > 1:
        versions = " and ".join(sorted({each.version for each in state.installs}))
        problem = f"{versions} are both installed, and keep their jobs in different stores"
        raise CannotLookError(f"{problem}; choose with runtimes: {{openclaw: {{code: PATH}}}}")
    uses_database = votes.pop() if votes else "cron_jobs" in state.database.tables
    return _from_database(discovery, state.database, file) if uses_database else _from_files(discovery, file)


def _from_files(discovery: Discovery, path: str) -> JobStore:
    written = read_job_file(discovery.probe, path)
    states = table(discovery.probe.tree(f"{path.removesuffix('.json')}-state.json"), "jobs")
    jobs = [
        job | {"state": table(states, text(job, "id"), "state") or job.get("state")} for job in written or ()
    ]
    return JobStore(path, jobs, absent=written is None)


def _from_database(discovery: Discovery, database: Database, file: str) -> JobStore:
    if "cron_jobs" not in database.tables:
        return JobStore(database.path, [], absent=True)
    moved = database.machine_state("cron.store")
    key = discovery.place(moved) if isinstance(moved, str) and moved else file
    present = {row["name"] for row in database.rows("pragma_table_info('cron_jobs')", ["name"])}
    if not present.issuperset(_IN_EVERY_TABLE):
        problem = "its table of jobs has a shape that this version can't read"
        raise discovery.probe.failure(database.path, problem)
    store = JobStore(database.path, [], absent=False, key=key)
    for row in database.rows("cron_jobs", sorted(name for name in present if name and name.isidentifier())):
        job = _of_row(row, database.parsed)
        is_own = _is_same_file(discovery, row["store_key"] or "", key)
        (store.jobs if is_own else store.foreign.setdefault(row["store_key"] or "", [])).append(job)
    return store


def _of_row(row: Row, parsed: Callable[[str], Any]) -> dict[str, Any]:
    job = table(parsed(row["job_json"] or "null"))
    job |= {"id": row["job_id"], "state": table(parsed(row["state_json"] or "null")), _ROW: row}
    (_take_columns if "schedule_kind" in row else _note_columns)(job, row)
    return job


def _is_same_file(discovery: Discovery, one: str, other: str) -> bool:
    """The file itself is gone, and so may be its folder, but the gateway may know the home by a link."""
    if one == other or one.split("/")[-2:] != other.split("/")[-2:]:
        return one == other
    folder = discovery.probe.folder(other.rsplit("/", 2)[0])
    return folder is not None and one == "/".join([folder.real_path, *other.split("/")[-2:]])


def _take_columns(job: dict[str, Any], row: Row) -> None:
    job["enabled"] = row["enabled"] != "0"
    prompt = _PROMPT_FIELDS.get(row.get("payload_kind") or "")
    routes = _TEXT_COLUMNS | _NUMBER_COLUMNS | ({"payload_message": prompt} if prompt else {})
    for column, route in routes.items():
        if column in row:
            above, _, name = route.rpartition(".")
            if above:
                job[above] = table(job, above)
            cell, holder = row[column], job[above] if above else job
            holder[name] = int(cell) if cell and column in _NUMBER_COLUMNS and cell.isdecimal() else cell


def _note_columns(job: dict[str, Any], row: Row) -> None:
    """Here `job_json` is what runs, but the runtime searches by these columns, so they must agree with it."""
    if (row["enabled"] != "0") != (job.get("enabled") is not False):
        job["column enabled"] = row["enabled"]
    if "agent_id" in row and (row["agent_id"] or "") != text(job, "agentId"):
        job["column agent_id"] = row["agent_id"] or "none"


def _heartbeats(state: ProfileState, stored: Sequence[Job]) -> list[Job]:
    """A heartbeat is a setting, and in later versions also a job. Here it is one job for each agent."""
    agents, defaults = state.agents, table(state.config, "agents", "defaults", "heartbeat")
    # Once any agent has a block of its own, only those that have one beat.
    own = {
        name: table(each, "heartbeat") for name, each in agents.items() if dig(each, "heartbeat") is not None
    }
    wanted = {name: defaults | own.get(name, {}) for name in own or _by_default(state)}
    jobs = {name: _configured(name, block, state) for name, block in wanted.items()}
    for row in stored:
        name = row.shown["agent"] or next(iter(agents))
        _reconcile(jobs.setdefault(name, _configured(name, {"every": "0m"}, state)), row)
    for name, job in jobs.items():
        if every := job.shown["every"]:
            job.aside["runs_per_day"] = _active_seconds(table(wanted, name, "activeHours")) / every
    return list(jobs.values())


def _by_default(state: ProfileState) -> list[str]:
    defaults, agents = table(state.config, "agents", "defaults"), list(state.agents)
    if chosen := text(defaults, "heartbeat", "agentId"):
        return [chosen]
    # Releases with `agents.entries` give a default block to every agent, and earlier ones to the first.
    if "heartbeat" in defaults and table(state.config, "agents", "entries"):
        return agents
    return [text(defaults, "systemAgent", "agentId") or agents[0]]


def _configured(agent: str, block: dict[str, Any], state: ProfileState) -> Job:
    written = expand(text(block, "every") or _WHEN_UNSET, state.variables).lower()
    if not re.fullmatch(f"(?:{_PART})+", written):
        raise CannotLookError(f"the heartbeat of agent {agent} has an `every` that is no length of time")
    every = seconds(sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, written)), 1)
    job = Job(f"heartbeat:{agent}", f"heartbeat-{agent}", text(block, "prompt"), bool(every))
    job.is_named_by_runtime = True
    hours = [text(block, "activeHours", edge) for edge in ("start", "end")]
    job.shown = {"every": every, "agent": agent, "model": text(block, "model")}
    job.shown["active_hours"] = "-".join(hours) if all(hours) else None
    job.aside["files"] = state.files
    return job


def _reconcile(job: Job, row: Job) -> None:
    """The gateway rewrites the row from the config when it reloads. Until then, the busier counts."""
    configured, stored = job.shown["every"], row.shown.get("every") if row.enabled else None
    job.aside["last_status"], job.failures = row.aside["last_status"], row.failures
    job.delivery_error = row.delivery_error
    if configured and not row.enabled:
        job.enabled, job.problem = False, row.problem
    elif stored != configured:
        job.shown |= {"configured_every": configured or 0, "stored_every": stored or 0}
        job.shown["every"], job.enabled = min(filter(None, (configured, stored))), True


def _active_seconds(hours: dict[str, Any]) -> int:
    edges = [re.fullmatch(r"(\d\d?):(\d\d)", text(hours, edge)) for edge in ("start", "end")]
    times = [int(edge[1]) * 3600 + int(edge[2]) * 60 for edge in edges if edge]
    return ((times[1] - times[0]) % _DAY or _DAY) if len(times) == 2 else _DAY
