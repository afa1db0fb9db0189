"""Asks for the host's own state, and reads the reply."""

import re
from collections.abc import Iterator, Mapping

from fleetdeploy import shell
from fleetdeploy.kinds.host import disks
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.model.snapshot import Fields, Records, Section
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

KIND = SOURCE = "host"
ZONE, BOOT, LINGER, DISK = "timezone", "boot", "linger", "disk"  # the keys, or how they start
ASKED, UNASKED = "asked", "unasked"  # `watch.host` is true, or not given

_FUNCTIONS = shell.source("kinds/host/host.sh")
BOOT_SCRIPT = f"{_FUNCTIONS}fd_boot\n"
_OTHERS = "other users' lingering"
_RULE = regex(r"(?:[A-Za-z]{3,}|<[\w+-]+>)[+-]?\d[\w<>+:,./-]{0,80}", re.ASCII)

Found = Iterator[tuple[str, Fields]]


def script(scan: Scan) -> str:
    if not scan.watch.extra.get(KIND):
        return ""
    roots = (re.sub(r"[^/]*[*?\[].*", "", root, flags=re.DOTALL) for root in scan.watch.files)
    paths = dict.fromkeys(["/", scan.home, *roots])
    return f"{_FUNCTIONS}fd_zone; fd_boot; fd_lingering\n{shell.call('fd_disks', *paths)}"


def parse(scan: Scan, frames: Frames) -> None:
    """Each part is a place, so one that stops answering is unknown, and has lost nothing."""
    is_asked = scan.watch.extra.get(KIND) == ASKED
    told = _told(frames)
    parts = {
        "the time zone": dict(_zone(told)),
        "the boot": dict(_boot(told)),
        "the disks": {
            f"{DISK}:{at}": each for at, each in disks.read(told.get("space", ""), told.get("inodes", ""))
        },
    }
    places = {place: bool(found) for place, found in parts.items()} | {"lingering": "lingering" in told}
    for place in (place for place, has_answered in places.items() if not has_answered):
        if is_asked:
            scan.unknown(KIND, f"{place} can't be told", SOURCE, place)
        else:
            scan.not_covered(KIND, f"{place} can't be told", SOURCE)
    users, connection = set(told.get("lingering", "").split("/")) - {""}, scan.connection
    login = connection.login_name if connection else ""
    parts["lingering"] = {LINGER: {"login": login}} if login in users else {}
    if is_root(scan):
        places[_OTHERS] = places["lingering"]
        parts[_OTHERS] = {f"{LINGER}:{user}": {"login": user} for user in users - {login}}
    mask = scan.redactor.mask
    records: Records = {
        mask(key): [
            {**{name: mask(v) if isinstance(v, str) else v for name, v in each.items()}, "_place": place}
        ]
        for place, found in parts.items()
        for key, each in found.items()
    }
    scan.state.add(Section(KIND, SOURCE, records, places=places, is_unasked=not is_asked))


def is_root(scan: Scan) -> bool:
    connection = scan.connection
    return bool(connection and (connection.sudo == "root" or (connection.is_root and not connection.sudo)))


def boot_in(frames: Frames) -> Fields:
    """From the reply to BOOT_SCRIPT. Empty if it can't be told."""
    return dict(_boot(_told(frames))).get(BOOT, {})


def _told(frames: Frames) -> dict[str, str]:
    return {name: frame.text.strip() for name, frame in frames.starting(f"{KIND} ").items()}


def _zone(told: Mapping[str, str]) -> Found:
    if "no zone" in told:
        yield ZONE, {"zone": "UTC", "rule": "UTC0"}
    elif "rule" in told:
        name = re.sub(r"^(?:.*/zoneinfo[^/]*/)?(?:posix/|right/)?(?:Etc/)?", "", told.get("zone", ""))
        found = {
            "zone": name[:80],
            "rule": told["rule"] if _RULE.fullmatch(told["rule"]) else "",  # the oldest files have none
            "_tzdata": told.get("tzdata", "").rpartition(" ")[2][:20],
        }
        if found["zone"] or found["rule"]:
            yield ZONE, {field: value for field, value in found.items() if value}


def _boot(told: Mapping[str, str]) -> Found:
    found: dict[str, str | int] = {}
    if re.fullmatch(r"[\dA-Fa-f-]{32,40}", told.get("boot id", "")):
        found["_boot"] = told["boot id"][:8]
    if started := told.get("init", "").rpartition(") ")[2].split()[19:20]:
        found["_init"] = started[0][:20]
    if seconds := re.match(r"(?:\{ sec = )?(\d{1,12})\b", told.get("boot time", ""), re.ASCII):
        found["_booted"] = int(seconds[1])
    if found:
        yield BOOT, found
