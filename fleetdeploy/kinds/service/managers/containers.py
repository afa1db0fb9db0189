"""The containers of Docker and Podman."""

import json
import re
from datetime import datetime
from typing import Any

from fleetdeploy import shell
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import Manager, Question, Records
from fleetdeploy.masking import Redactor
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

_STATES = {
    "running": "active", "restarting": "activating", "paused": "paused", "stopping": "deactivating",
    "removing": "deactivating", "dead": "failed", "unknown": "failed",
}  # fmt: skip
_ENDED_ON_REQUEST = (0, 130, 137, 143)
_DEFINING = ("Image", "Cmd", "Entrypoint", "User", "WorkingDir", "Healthcheck", "StopSignal", "ExposedPorts")
# These name the container itself, or are told elsewhere.
_NOT_DEFINING = (
    "Binds",
    "Mounts",
    "LogConfig",
    "ContainerIDFile",
    "ConsoleSize",
    "Annotations",
    "CgroupParent",
)

# An engine names a container by one of these and a surname. `--rm` alone proves nothing: that is also how
# systemd units run their services.
_ADJECTIVES = """admiring adoring affectionate agitated amazing angry awesome beautiful blissful bold boring
brave busy charming clever compassionate competent condescending confident cool cranky crazy dazzling
determined distracted dreamy eager ecstatic elastic elated elegant eloquent epic exciting fervent festive
flamboyant focused friendly frosty funny gallant gifted goofy gracious great happy hardcore heuristic hopeful
hungry infallible inspiring intelligent interesting jolly jovial keen kind laughing loving lucid magical
modest musing mystifying naughty nervous nice nifty nostalgic objective optimistic peaceful pedantic pensive
practical priceless quirky quizzical recursing relaxed reverent romantic sad serene sharp silly sleepy stoic
strange stupefied suspicious sweet tender thirsty trusting unruffled upbeat vibrant vigilant vigorous
wizardly wonderful xenodochial youthful zealous zen"""
_GENERATED_NAME = regex(rf"(?:{'|'.join(_ADJECTIVES.split())})_[a-z]+\d?")


class Containers(Manager):
    functions = shell.source("kinds/service/managers/containers.sh")
    verbs = ("start", "stop", "restart")

    def parse(self, frame: Frame, question: Question) -> Records:
        records, mask = {}, question.redactor.mask
        listed = json.loads(from_bytes(frame.output))
        if not isinstance(listed, list):
            raise ValueError("this is no list of containers")
        for container in listed:
            name = container["Name"].removeprefix("/")
            if name in question.names or not _is_passing(name, container):
                policy = (container["HostConfig"].get("RestartPolicy") or {}).get("Name")
                records[name] = {
                    **_state(container),
                    "enabled": "enabled" if policy in ("always", "unless-stopped") else "disabled",
                    "image": mask(container["Config"]["Image"]),
                    "image_id": container["Image"].removeprefix("sha256:")[:12],
                    "mounts": sorted(mask(_mount(mount)) for mount in container.get("Mounts") or ()),
                    **_definition(container, question.redactor),
                    **_published(container),
                }
        return records


def _is_passing(name: str, container: dict[str, Any]) -> bool:
    """Whether it comes and goes by itself, such as a cron job's `docker run --rm`."""
    is_one_off = (container["Config"].get("Labels") or {}).get("com.docker.compose.oneoff") == "True"
    is_unnamed = is_one_off or bool(_GENERATED_NAME.fullmatch(name))
    is_podmans_own = container.get("IsInfra") or container.get("IsService")
    return bool(is_podmans_own or (container["HostConfig"].get("AutoRemove") and is_unnamed))


def _state(container: dict[str, Any]) -> dict[str, Any]:
    state = container["State"]
    has_failed = state.get("OOMKilled") or state["ExitCode"] not in _ENDED_ON_REQUEST
    active = _STATES.get(state["Status"], "failed" if has_failed else "inactive")
    fields = {"active": active, "restarts": int(container.get("RestartCount", 0)), "invocation": ""}
    # A stopped container keeps its last verdict. Podman 3 calls it Healthcheck.
    health = (state.get("Health") or state.get("Healthcheck") or {}).get("Status")
    if active != "active":
        return fields | {"health": "none"}
    started = datetime.fromisoformat(state["StartedAt"]).timestamp()
    run = replies.invocation(container["Id"], started)
    process = {"invocation": run, "_started": int(started), replies.PIDS: [str(state.get("Pid"))]}
    return fields | {"health": str(health or "none"), **process}


def _published(container: dict[str, Any]) -> dict[str, list[str]]:
    ports = {
        f"{inner.partition('/')[2]}/{int(each['HostPort'])}"
        for inner, bindings in ((container.get("NetworkSettings") or {}).get("Ports") or {}).items()
        for each in bindings or ()
        if str(each.get("HostPort")).isdecimal()
    }
    return {"_ports": sorted(ports)} if ports else {}


def _mount(mount: dict[str, Any]) -> str:
    source = mount.get("Name") or mount.get("Source") or mount["Type"]
    short = source[:12] if re.fullmatch(r"[0-9a-f]{64}", source) else source
    return f"{short}:{mount['Destination']}{'' if mount.get('RW') else ':ro'}"


def _definition(container: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """The same for a container made again in the same way. A first start turns some nulls into empties."""
    config, host = container["Config"], container["HostConfig"]
    labels = config.get("Labels") or {}
    parts = {
        **{name: config.get(name) for name in _DEFINING},
        **{f"host {name}": value for name, value in host.items() if name not in _NOT_DEFINING},
        "variables": [
            each for each in config.get("Env") or () if not each.startswith(("HOSTNAME=", "HOME="))
        ],
        "labels": {
            name: value for name, value in labels.items() if not name.startswith("com.docker.compose.")
        },
        "secrets": sorted(secret["Name"] for secret in config.get("Secrets") or ()),
        "networks": list((container.get("NetworkSettings") or {}).get("Networks") or ()),
    }
    for name in ("variables", "networks", "host CapAdd", "host CapDrop", "host Ulimits", "host ExtraHosts"):
        parts[name] = sorted(parts.get(name) or (), key=str)
    parts = {name: value for name, value in parts.items() if value}
    variables = dict(each.partition("=")[::2] for each in parts.get("variables", ()))
    settings = {
        name.replace("host ", "HostConfig."): value for name, value in parts.items() if name != "variables"
    }
    return replies.definition(
        json.dumps(parts, sort_keys=True), settings | ({"Env": variables} if variables else {}), redactor
    )
