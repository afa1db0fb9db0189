"""The peers, each set up for speed. Every run starts with no open connection."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.hosts import JOBS, PACKAGES, Fleet
from benchmarks.releases import FILES, Releases
from benchmarks.timing import Sample, require, timed

PEERS = Path(__file__).with_name("peers")
LISTING = r"find tree -printf '%y %m %u %g %s %i %T@ %C@ %p %l\n'"
HASHING = "find tree -type f -exec sha256sum {} +"
READS = f"{LISTING}; {HASHING}; crontab -l; ps -eo pid,args; cat app/uv.lock"


def over_ssh(fleet: Fleet, command: str) -> Sample:
    """All hosts at once. The replies go to files, and nothing reads them on the clock."""
    folder = fleet.folder()
    script = (
        'config=$1 command=$2; shift 2; for host; do ssh -nF "$config" $host "$command" >$host & done; wait'
    )
    sample = timed(["sh", "-c", script, "sh", fleet.lab.ssh_config, command, *fleet.names], folder)
    for name in fleet.names:
        _require_read(fleet, command, (folder / name).read_text())
    shutil.rmtree(folder)
    return sample


def _require_read(fleet: Fleet, command: str, reply: str) -> None:
    lines = {
        LISTING: (r"^f 644 .* tree/", fleet.files),
        HASHING: (r"^[0-9a-f]{64}  tree/", fleet.files),
        "crontab": (r"bin/job-\d$", JOBS),
        "ps -": (r"\d sleep 86400$", 1),
        "uv.lock": (r"^\[\[package", PACKAGES),
    }
    for part, (pattern, count) in lines.items():
        if part in command:
            require(len(re.findall(pattern, reply, re.MULTILINE)), count, f"the lines of `{part}`")


class Pyinfra:
    def __init__(self, fleet: Fleet, programs: Path) -> None:
        self._fleet, self._program, self._folder = fleet, programs / "pyinfra", fleet.folder()
        self._releases = Releases(fleet, self._folder, "host.name")
        data = {
            "ssh_config_file": str(fleet.lab.ssh_config),
            "ssh_allow_agent": False,
            "ssh_look_for_keys": False,
        }
        data |= {"reads": READS, "files": FILES, "destination": self._releases.destination}
        hosts = [
            (name, data | {"ssh_known_hosts_file": str(fleet.lab.known_hosts(name))}) for name in fleet.names
        ]
        (self._folder / "inventory.py").write_text(f"hosts = {hosts!r}\n")

    def snapshot(self) -> Sample:
        sample = self._run("pyinfra_snapshot.py")
        for name in self._fleet.names:
            _require_read(self._fleet, READS, (self._folder / name).read_text())
            (self._folder / name).unlink()
        return sample

    def deploy(self) -> Sample:
        self._releases.write_next()
        sample = self._run("pyinfra_deploy.py")
        self._releases.require_landed()
        return sample

    def _run(self, script: str) -> Sample:
        # --yes also skips its pass that only detects changes.
        options = ["--yes", "--parallel", len(self._fleet.hosts)]
        return timed(
            [self._program, *options, "inventory.py", shutil.copy(PEERS / script, self._folder)], self._folder
        )


class Ansible:
    def __init__(self, fleet: Fleet, programs: Path) -> None:
        self._fleet, self._program, self._folder = fleet, programs / "ansible-playbook", fleet.folder()
        self._releases = Releases(fleet, self._folder, "inventory_hostname")
        variables = {"files": FILES, "destination": self._releases.destination}
        variables["ansible_python_interpreter"] = "/usr/bin/python3"
        inventory = {"all": {"hosts": dict.fromkeys(fleet.names), "vars": variables}}
        (self._folder / "inventory.json").write_text(json.dumps(inventory))

    def snapshot(self) -> Sample:
        sample = self._run("ansible_snapshot.yaml")
        seen = sample.output.count(f"saw {self._fleet.files} {JOBS} True {PACKAGES}")
        require(seen, len(self._fleet.hosts), "the hosts that Ansible read")
        return sample

    def deploy(self) -> Sample:
        self._releases.write_next()
        sample = self._run("ansible_deploy.yaml")
        self._releases.require_landed()
        return sample

    def _run(self, playbook: str) -> Sample:
        config = self._fleet.lab.ssh_config
        with tempfile.TemporaryDirectory() as sockets:
            try:
                return timed(
                    [self._program, "-i", "inventory.json", shutil.copy(PEERS / playbook, self._folder)],
                    self._folder,
                    ANSIBLE_FORKS=str(len(self._fleet.hosts)),
                    ANSIBLE_PIPELINING="true",
                    ANSIBLE_SSH_ARGS=f"-F '{config}' -o ControlMaster=auto -o ControlPersist=60",
                    ANSIBLE_SSH_CONTROL_PATH_DIR=sockets,
                    LC_ALL="C.UTF-8",
                )
            finally:
                for path in Path(sockets).iterdir():
                    subprocess.run(
                        ["ssh", "-F", config, "-S", path, "-O", "exit", "any"], capture_output=True
                    )
