"""The kind `mount`: what is mounted where, less what comes and goes by itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleetdeploy import shell
from fleetdeploy.formats.options import Options
from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.base import Kind, Written, switch
from fleetdeploy.kinds.differences import Difference, by_key
from fleetdeploy.kinds.fields import IN_RULES, LOCAL, UNLABELLED, Field, listing
from fleetdeploy.kinds.losses import Loss
from fleetdeploy.kinds.scan import Collector, Scan
from fleetdeploy.model import paths
from fleetdeploy.model.snapshot import AgentState, Fields, Section
from fleetdeploy.model.watch import Named
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

_NAME, _SOURCE = "mount", "mounts"
_FUNCTIONS = shell.source("kinds/mount.sh")

_LINUX_ROW = regex(r"(?m)^\d+ \d+ \S+ (\S+) (/\S*) (\S+)(?: \S+)*? - (\S+) (\S*) (\S*)")
_BSD_ROW = regex(r"(?m)^(.+?) on (/.*?) (?:type (\S+) )?\((.*)\)$")
_PASSING_TYPES = regex(r"nsfs|rpc_pipefs|fuse\.(?:gvfsd-fuse|portal|lxcfs|snapfuse|.*AppImage)")
_PASSING_PLACES = regex(
    r"""/(?:proc|sys|run|var/run|snap|var/snap)/.*  # the kernel's, logins', credentials and snaps
    | /dev/(?!shm$).*
    | /var/lib/(?:docker|containers|containerd|kubelet|rancher|lx[cd]|incus|snapd|schroot|machines)/.*
    | .*/\.local/share/(?:containers|docker)/.*
    | .*/(?:overlay2?|containers)/[0-9a-f]{64}(?:-init)?/.*  # an engine whose data is elsewhere
    | .*/\.zfs/snapshot/.* | /tmp/\.mount_.* | /tmp/\.X11-unix | /(?:var/)?tmp/systemd-private-.*
    | /etc/(?:hosts|hostname|resolv\.conf)  # each new container has its own
    | /mnt/wslg?(?:/.*)? | /usr/lib/(?:wsl|modules)/.* | /init | /Docker/host
    | /System/Volumes/Update.* | /private/var/(?:folders|run)/.* | /Volumes/(?:\.timemachine|com\.apple\.).*
    """,
    re.VERBOSE | re.DOTALL,
)
# The kernel or the server chooses these anew at each mounting.
_PASSING_OPTIONS = regex(
    r"(?:\w*addr|mountport|port|[rw]size|[rw]?fd|pgrp|pipe_ino|\w+dir\+?|subvolid|uuid|nr_inodes|pass\w*|secret)=.*"
    r"|r[ow]|read-only|mounted by .*|(?:writes|reads): .*"
)


class MountWatchOptions(Options):
    mounts: bool | None = None


@frozen
class _Mount:
    at: str
    device: str
    type: str
    options: Sequence[str]
    part: str = "/"  # of its file system, where it is bound


def _script(scan: Scan) -> str:
    return f"{_FUNCTIONS}fd_mount_table\n" if scan.watch.extra.get(_SOURCE) else ""


def _parse(scan: Scan, frames: Frames) -> None:
    is_linux = "mount linux" in frames
    table, mask = frames["mount linux" if is_linux else "mount bsd"], scan.redactor.mask
    mounts = list(_of_linux(table.text) if is_linux else _of_bsd(table.text))
    if table.status or not mounts:
        scan.unknown(_NAME, table.failure if table.status else "the table can't be understood", _SOURCE)
        return
    uuids = {
        f"/dev/{name}": uuid
        for uuid, name in re.findall(r"(\S+) -> \.\./\.\./(\S+)", frames["mount uuids"].text)
    }
    records: dict[str, list[Fields]] = {}
    for mount in _lasting(mounts):  # of several on one folder, the last is the one that shows
        device = re.sub(r"^/dev/loop\d+$", "/dev/loop", mount.device)
        fields = {
            "device": mask(device if mount.part == "/" else f"{device}[{mount.part}]"),
            "type": mask(mount.type),
            "access": "read-only" if {"ro", "read-only"} & {*mount.options} else "read-write",
            "options": sorted({mask(each) for each in mount.options if _is_chosen(each)}),
        }
        uuid = {"_uuid": mask(uuids[device] + mount.part)} if device in uuids else {}
        records[mask(mount.at)] = [fields | uuid]
    scan.state.add(Section(_NAME, _SOURCE, records))


def _of_linux(text: str) -> Iterator[_Mount]:
    for row in _LINUX_ROW.findall(text):
        part, at, own, type_name, device, shared = (
            re.sub(r"\\([0-3][0-7]{2})", lambda code: chr(int(code[1], 8)), each) for each in row
        )
        # After an error, it is the file system that is read-only, and its mount still says `rw`.
        yield _Mount(at, device, type_name, re.split("[,;]", f"{own},{shared}"), part)


def _of_bsd(text: str) -> Iterator[_Mount]:
    for device, at, type_name, listed in _BSD_ROW.findall(text):
        options = listed.split(", ")
        device = re.sub(r"^(//[^:@/]*):[^@]*@", r"\1@", device)  # a share's password
        yield _Mount(at, device, type_name or options.pop(0), options)


def _lasting(mounts: Sequence[_Mount]) -> Iterator[_Mount]:
    """An automounter's folder stays, whether or not anything is mounted there at the moment."""
    triggers = [each.at for each in mounts if each.type == "autofs"]
    for mount in mounts:
        is_automounted = "automounted" in mount.options or any(
            paths.is_within(mount.at, each) for each in triggers
        )
        is_passing = _PASSING_TYPES.fullmatch(mount.type) or _PASSING_PLACES.fullmatch(mount.at)
        if not is_passing and (not is_automounted or (mount.type == "autofs" and mount.at in triggers)):
            yield mount


def _is_chosen(option: str) -> bool:
    """A tmpfs whose size is no round number has a share of the memory, which differs from boot to boot."""
    size = re.fullmatch(r"size=(\d{5,18})k", option)
    return bool(option) and not (_PASSING_OPTIONS.fullmatch(option) or (size and int(size[1]) % 1024))


class MountKind(Kind):
    name = noun = _NAME
    usual_source, since, is_shared = _SOURCE, 2, True
    collectors = (Collector(name, _script, _parse),)
    fields = {
        "device": Field(str, IN_RULES | LOCAL, brings=["_uuid"], implies=["_uuid"]),
        "type": Field(str, IN_RULES),
        "access": Field(str, IN_RULES | UNLABELLED, losses=["read-only"]),
        "options": Field(list[str], IN_RULES, phrase=listing("options")),
        "_uuid": Field(str, LOCAL, phrase="another file system"),
    }

    def options(self) -> type[Options]:
        return MountWatchOptions

    def watch(self, written: Written, named: Named) -> dict[str, Any]:
        return {_SOURCE: switch(written, _SOURCE)}

    def compare(
        self, old: Section, new: Section, before: AgentState, after: AgentState
    ) -> Iterable[Difference]:
        for found in by_key(old.records, new.records, self.fields):
            was, now = ((each or {}).get("_uuid") for each in (found.before, found.after))
            unsaid = "_uuid" if not (was and now) else "device" if was == now else None
            if not found.fields:
                yield found
            elif fields := tuple(name for name in found.fields if name != unsaid):
                yield replace(found, fields=fields)

    def losses(self, before: Fields, after: Fields, fields: Sequence[str]) -> Iterable[Loss]:
        return ["read-only"] if "access" in fields and after.get("access") == "read-only" else []

    def describe(self, key: str, fields: Fields) -> str:
        return ", ".join(fields[name] for name in ("device", "type", "access") if name in fields)


KIND = MountKind()
