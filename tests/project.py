"""A user's project folder, driven through the installed command."""

import gzip
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(sys.executable).with_name("fleetdeploy")
PATIENCE_SECONDS = 60


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def changes(self, *fields):
        fields = fields or ("kind", "change", "key", "status")
        return sorted(tuple(change[name] for name in fields) for change in self.json["changes"])

    def steps(self, *fields):
        return [tuple(step[name] for name in fields or ("status",)) for step in self.json["steps"]]

    @property
    def touched(self):
        return [agent["name"] for agent in self.json["agents"] if agent["touched"]]

    @property
    def unknown(self):
        return sorted((gap["agent"], gap["kind"]) for gap in self.json["unknown"])


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.agents, self.settings = {}, {}
        self.environment = {name: value for name, value in os.environ.items() if "FLEETDEPLOY" not in name}
        self.environment["HOME"] = str(folder / "controller-home")
        # Compiling the package again for each command would slow every scenario.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def local(self, *names, **options):
        """Agents in folders, kept off this machine's crontab and services. Returns the first one's home."""
        for name in names:
            (self.folder / name).mkdir()
            private = {"transport": "local", "home": name, "crontab": "crontab", "watch": {"services": []}}
            self.agents[name] = private | options
        return self.folder / names[0]

    def ssh(self, lab, *hosts, **options):
        self.settings["ssh_config"] = str(lab.ssh_config)
        for host in hosts:
            self.agents[host.name] = dict(options)
        return hosts[0]

    def inventory(self, text=""):
        """Writes the inventory: this YAML, and the agents added so far."""
        generated = {**self.settings, "agents": self.agents} if self.agents else self.settings
        lines = [f"{key}: {json.dumps(value)}" for key, value in generated.items()]
        self.write("inventory.yaml", textwrap.dedent(text).lstrip("\n") + "\n" + "\n".join(lines) + "\n")

    def phase(self, *steps, top="", **options):
        """Writes an inventory with the one phase `go`."""
        phase = {"name": "go", "steps": list(steps), **options}
        self.inventory(f"{textwrap.dedent(top)}\nphases: [{json.dumps(phase)}]")

    def write(self, name, content, mode=None):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            path.chmod(mode)
        return path

    def start(self, *arguments, **options):
        pipe = subprocess.PIPE
        options = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "cwd": self.folder} | options
        return subprocess.Popen([COMMAND, *arguments], env=self.environment, text=True, **options)

    def finish(self, process, status):
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            process.kill()
        assert process.returncode == status, f"{stdout}\n{stderr}"
        assert "Traceback" not in stderr
        return Run(process.returncode, stdout, stderr)

    def run(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def report(self, command, *arguments, status=0):
        return self.run(command, "--format", "json", *arguments, status=status)

    def apply(self, *arguments, status=0):
        return self.report("phase", "go", "--apply", *arguments, status=status)

    def stored_text(self):
        """Everything in the state folder, unpacked."""
        files = [path for path in (self.folder / ".fleetdeploy").rglob("*") if path.is_file()]
        unpacked = (
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            for path in files
        )
        return b"\n".join(unpacked).decode()
