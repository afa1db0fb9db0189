"""Hosts that are far away."""

from benchmarks import hosts
from benchmarks.others import READS, Pyinfra, over_ssh
from benchmarks.ours import Deployment, Project
from benchmarks.results import Figure, Result
from benchmarks.setting import Setting
from benchmarks.timing import race

_ROUND_TRIP_SECONDS = 0.05
_THIN_BITS_PER_SECOND = 2_000_000
_FEW_FILES = 100


def latency(setting: Setting) -> Result:
    sizes = setting.sizes
    with hosts.started(sizes.hosts, sizes.files) as near, near.far_away(_ROUND_TRIP_SECONDS) as fleet:
        pyinfra = Pyinfra(fleet, setting.peers)
        contenders = {
            "first snapshot": Project(fleet).first_snapshot,
            "raw ssh": lambda: over_ssh(fleet, READS),
            "pyinfra's snapshot": pyinfra.snapshot,
            "phase": Deployment(fleet).phase,
            "pyinfra's deploy": pyinfra.deploy,
        }
        times = race(contenders, setting.rounds, once=["pyinfra's deploy"])
    snapshot, ssh, their_snapshot, phase, their_deploy = (each.seconds for each in times.values())
    figures = [
        Figure("first snapshot: times as long as raw `ssh`", snapshot / ssh),
        Figure("first snapshot: times as fast as pyinfra", their_snapshot / snapshot),
        Figure("phase: times as fast as pyinfra", their_deploy / phase),
    ]
    return Result(f"{sizes.hosts} hosts, 50 ms away", figures, times)


def round_trips(setting: Setting) -> Result:
    figures = []
    with hosts.started(1, _FEW_FILES) as near, near.far_away(_ROUND_TRIP_SECONDS) as fleet:
        ours, (link,) = Project(fleet), fleet.links
        contenders = {
            "raw `ssh`": lambda: over_ssh(fleet, READS),
            "first snapshot": ours.first_snapshot,
            "repeat snapshot": ours.snapshot,
            "phase": Deployment(fleet).phase,
        }
        for name, contender in contenders.items():
            link.round_trips, earlier = 0, fleet.sessions_begun()
            contender()
            figures.append(Figure(f"{name}: sessions", fleet.sessions_begun() - earlier))
            figures.append(Figure(f"{name}: round trips", link.round_trips))
    return Result("Exchanges with one agent", figures)


def thin_link(setting: Setting) -> Result:
    figures, times, files = [], {}, setting.sizes.files
    with (
        hosts.started(1, files) as near,
        near.far_away(_ROUND_TRIP_SECONDS, _THIN_BITS_PER_SECOND / 8) as fleet,
    ):
        ours, (link,) = Project(fleet), fleet.links
        for compression in ("no", "yes"):
            fleet.lab.configure(link.name, Compression=compression)
            for kind, contender in (("first", ours.first_snapshot), ("repeat", ours.snapshot)):
                link.received, name = 0, f"{kind}, `Compression {compression}`"
                times |= race({name: contender}, 1)
                figures.append(Figure(f"{name}: KB received", link.received / 1024))
    return Result(f"Snapshot, {files:,} files, 50 ms away at 2 Mbit/s", figures, times)
