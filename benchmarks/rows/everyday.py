"""A middling fleet, close by."""

from benchmarks import hosts
from benchmarks.others import READS, Ansible, Pyinfra, over_ssh
from benchmarks.ours import Deployment, Project
from benchmarks.results import Bound, Figure, Result
from benchmarks.setting import Setting
from benchmarks.timing import race

_HOSTS_FOR_THE_STORE = 5
_RUNS_IN_A_ROUND = 3  # single runs differ by more than these contenders do


def snapshot(setting: Setting) -> Result:
    sizes = setting.sizes
    with hosts.started(sizes.hosts, sizes.files) as fleet:
        ours = Project(fleet)
        contenders = {
            "first snapshot": ours.first_snapshot,
            "repeat snapshot": ours.snapshot,
            "raw ssh": lambda: over_ssh(fleet, READS),
            "pyinfra": Pyinfra(fleet, setting.peers).snapshot,
        }
        if setting.with_ansible:
            contenders["Ansible"] = Ansible(fleet, setting.peers).snapshot
        times = race(contenders, setting.rounds * _RUNS_IN_A_ROUND, once=["Ansible"])
        ours.require_sees_a_quiet_edit()
    first, repeat, ssh = (times[name].seconds for name in ("first snapshot", "repeat snapshot", "raw ssh"))
    figures = [
        Figure(
            "first: times as long as raw `ssh`", first / ssh, Bound("at most", 1.6), Bound("at most", 1.3)
        ),
        Figure(
            "repeat: times as long as raw `ssh`", repeat / ssh, Bound("at most", 1.1), Bound("at most", 0.6)
        ),
        Figure("first: times as fast as pyinfra", times["pyinfra"].seconds / first, Bound("over", 1)),
    ]
    if setting.with_ansible:
        ratio = times["Ansible"].seconds / first
        figures.append(Figure("first: times as fast as Ansible", ratio, Bound("at least", 10)))
    return Result(f"Snapshot, {sizes.hosts} hosts of {sizes.files:,} files", figures, times)


def phase(setting: Setting) -> Result:
    sizes = setting.sizes
    with hosts.started(sizes.hosts, sizes.files) as fleet:
        contenders = {"phase": Deployment(fleet).phase, "pyinfra": Pyinfra(fleet, setting.peers).deploy}
        if setting.with_ansible:
            contenders["Ansible"] = Ansible(fleet, setting.peers).deploy
        times = race(contenders, setting.rounds * _RUNS_IN_A_ROUND, once=["Ansible"])
    ratios = {name: each.seconds / times["phase"].seconds for name, each in times.items()}
    figures = [
        Figure("times as fast as pyinfra", ratios["pyinfra"], Bound("at least", 1.5), Bound("at least", 3))
    ]
    if setting.with_ansible:
        figures.append(Figure("times as fast as Ansible", ratios["Ansible"], Bound("at least", 20)))
    return Result(f"Phase, 20 templates to {sizes.hosts} hosts", figures, times)


def store(setting: Setting) -> Result:
    sizes = setting.sizes
    with hosts.started(min(sizes.hosts, _HOSTS_FOR_THE_STORE), sizes.files) as fleet:
        ours, weights = Project(fleet), []
        for number in range(sizes.snapshots):
            ours.snapshot("--name", f"number-{number}")
            files = [path.stat() for path in ours.store.rglob("*") if path.is_file()]
            weights.append((sum(each.st_size for each in files), sum(each.st_blocks for each in files)))
        ours.run("diff", "number-0", "latest")  # the first is still there, and nothing differs
    (first_bytes, first_blocks), (last_bytes, last_blocks) = weights[0], weights[-1]
    figures = [
        Figure("times the bytes of one", last_bytes / first_bytes, Bound("under", 2)),
        Figure("times the disk blocks of one", last_blocks / first_blocks),
        Figure("bytes for each file in the first", first_bytes / (len(fleet.hosts) * sizes.files)),
    ]
    return Result(f"Store, {sizes.snapshots} snapshots of {len(fleet.hosts)} unchanged hosts", figures)
