"""Secrets in every place that is read, every command in every format, and a search of all that is written.

Each secret holds the word CANARY, which the layouts of the runtimes use too.
"""

import base64
import gzip
import hashlib
import json
import os
import re
import subprocess

import click
import pytest

from fleetdeploy.cli.group import cli
from fleetdeploy.report.registry import FORMATS
from tests.hosts.host import wait_until
from tests.hosts.requirements import require_programs
from tests.runtimes.homes import UNITS, Hermes, OpenClaw

FILES = {
    "app/.env": "PLAIN=CANARY-in-dotenv\nAPI_TOKEN=CANARY-named-1\n",
    "app/settings.toml": 'password = "CANARY-in-toml-1"\n[db]\nurl = "postgres://app:CANARY-db@db.example/app"\n',
    "app/innocent": "CANARY-whole-file",
    "app/notes": "uses CANARY-in-dotenv\n",
    "app/uses": "the door opens to CANARY-in-dotenv\n",
    "app/requirements.txt": "-i https://me:CANARY-index@index.example\nrich @ https://me:CANARY-url@files.example/rich-1.0.zip\n",
    "crontab": "MAIL_PASSWORD=CANARY-cron-1\n@daily curl https://bot:CANARY-hook@hooks.example/ping\n"
    "@hourly backup --password CANARY-flag\n@weekly report CANARY-named-1 CANARY-in-toml-1\n",
    f"{UNITS}/web.service": "[Service]\nEnvironment=HOOK=CANARY-unit\nExecStart=/bin/true --token=CANARY-exec\n",
    f"{UNITS}/web.timer": "[Timer]\nOnCalendar=yearly\n",
}
INVENTORY = """
vars:
  db_password: CANARY-inventory
  from_env: "{{ lookup('env', 'WORD') }}"
  from_pipe: "{{ lookup('pipe', 'cat vault') }}"
watch:
  files: app
  keep: true
  configs: [app/.env, app/settings.toml]
  cron: [user, timers]
  runtimes: [hermes, openclaw]
  services: systemd-user
  commands: {env: "grep TOKEN app/.env", toml: {run: cat app/settings.toml, format: toml}}
  processes: {worker: "--key CANARY-process"}
notify: {command: "cat >>out/notified", format: json}
checks:
  - name: says
    optional: true
    run: {command: "echo {{ from_pipe | quote }}; sh tell.sh; false", contains: "{{ db_password }}"}
  - {name: holds, optional: true, file: {path: app/notes, contains: "{{ from_env }}"}}
  - {name: jobs, optional: true, job: "*{{ db_password }}*"}
  - {name: same, optional: true, same: ["app/.env:*", ".hermes/.env:*"]}
phases:
  - name: go
    steps:
      - template: {src: notes.j2, dest: app/notes}
      - copy: {src: jobs.json, dest: .hermes/cron/jobs.json}
      - cron: {name: new, schedule: "@daily", command: "tell {{ from_env }} {{ api_key }} {{ from_pipe | quote }}"}
      - run:
          command: |
            echo >began; until [ -e go-on ]; do sleep 0.05; done; rm began go-on
            echo $KEY {{ from_pipe | quote }}; cat app/notes; sh tell.sh; sh rotate.sh; sh tell.sh; false
          env: {KEY: CANARY-step}
          undo: "echo {{ from_env }} {{ db_password }} $KEY"
    backup: [app, .hermes, .openclaw, .config]
"""
TELL = """cut -d= -f2 app/.env; crontab -l | sed -n 's/MAIL_PASSWORD=//p'
grep -o '"prompt": "[^"]*' .hermes/cron/jobs.json
"""
# Changes each secret on the agent, and nothing else.
ROTATE = """find app .hermes .openclaw .config -type f ! -name '*.sqlite*' ! -name notes -exec sed -i 's/CANAR[Y]/&2/g' {} +
crontab -l | sed '/tell/!s/CANAR[Y]/&2/g' | crontab -
XDG_RUNTIME_DIR=/run/user/$(id -u) systemctl --user daemon-reload
"""
# Notes the command line of every program that a script starts. That is slow, so it is done for each script
# that carries a secret, and for all the scripts of one run.
TRACED = """echo "${SSH_ORIGINAL_COMMAND##* } begun $$"
request=/tmp/request.$$
case $SSH_ORIGINAL_COMMAND in *"'sh -s'"*) sed '/ paused [$]?; echo/{s/;.*//;q;}';; *) cat;; esac >$request
set -- sh -c "$SSH_ORIGINAL_COMMAND"
[ -e /tmp/trace-all ] || grep -q CANARY $request || exec "$@" <$request
exec strace -f --seccomp-bpf -qq -e trace=execve -e signal=none -s 99999 -A -o /tmp/execs "$@" <$request
"""
CHANGED = {
    "app/.env:PLAIN", "app/.env:API_TOKEN", "app/settings.toml:password", "app/settings.toml:db.url",
    "app/innocent", "app/requirements.txt", "MAIL_PASSWORD", "curl https://bot:***@hooks.example/ping",
    "backup --password ***", "report *** ***", "web", "web.timer", "digest", "pinned", "sync",
    ".hermes/.env:BOT_TOKEN", ".hermes/.env:ROOM", ".hermes/config.yaml:voice.api_key",
    "env:API_TOKEN=***", "toml:password", "toml:db.url",
    ".hermes/memories/MEMORY.md", ".openclaw/openclaw.json:gateway.auth.token",
}  # fmt: skip
# The lines of app/innocent and of the agent's MEMORY.md.
NO_SECRET = re.compile(r'CANARY2?-whole-file|(?<=[ \nn"][-+])CANARY2?(?=\n|\\n|")')


class Watched:
    """Runs commands in every format, and keeps all that they leave anywhere."""

    def __init__(self, project, host):
        self.project, self.host, self.written, self.planted = project, host, {}, set()
        self.traced = set()  # the commands for which -vv showed a script

    def run(self, command, *arguments, status=0):
        formats = [each for each in FORMATS.values() if not each.only_for or command in each.only_for]
        name = f"{len(self.written)} {command}"
        reports = [f"--report=out/{name}{each.extensions[0]}" for each in formats if each.extensions]
        run = self.project.run(*command.split(), "-vv", *reports, *arguments, status=status)
        self.written |= {name: run.stdout, f"{name}, its errors": run.stderr}
        if "> fd_frame" in run.stderr:
            self.traced.add(command)
        if self.host.pid:
            self.search_the_agent()
        return json.loads((self.project.folder / f"out/{name}.json").read_text())

    def patches(self, command, *arguments, status):
        """Only what it prints may hold the content of files that are no secret."""
        name = f"{len(self.written)} {command}"
        changes = self.run(command, *arguments, "--patch", status=status)["changes"]
        self.written[name] = NO_SECRET.sub("", self.written[name])
        for report in self.project.folder.glob(f"out/{name}.*"):
            report.write_text(NO_SECRET.sub("", report.read_text()))
        return {change["key"]: change["patch"] for change in changes if "patch" in change}

    def search_the_agent(self):
        home = self.host.path(".")
        for path in (path for path in home.rglob("*") if path.is_file()):
            parts, content = path.relative_to(home).parts, path.read_bytes()
            if parts[0] != ".fleetdeploy":
                self.plant(content)
            elif not {"backup", "copies", "crontabs", "jobs", "kept", "replaced", "set-aside"} & set(parts):
                content = gzip.decompress(content) if path.suffix == ".gz" else content
                self.written[f"{len(self.written)} {'/'.join(parts)}"] = content.decode()
        self.plant(self.host.run("crontab -l").encode())

    def plant(self, content):
        if b"CANARY" in content:
            self.planted |= {
                content,
                *re.findall(rb"CANARY[\w-]*", content),
                *re.findall(rb'CANARY[^"\n]*', content),
            }

    def leaks(self):
        written = self.written | {path.name: path.read_text() for path in self.project.folder.glob("out/*")}
        written["state"] = self.project.stored_text()
        digests = [
            hashlib.new(algorithm, secret + end).digest()
            for secret in self.planted
            for end in (b"", b"\n")
            for algorithm in ("md5", "sha1", "sha256")
        ]
        sought = {"CANARY", "Q0FOQVJZ", *(each.hex()[:12] for each in digests)}
        sought |= {base64.b64encode(each).decode()[:12] for each in digests}
        return [
            f"{place}: {text[max(0, text.index(each) - 60) : text.index(each) + 30]}"
            for text, place in {text: place for place, text in written.items()}.items()
            for each in sought
            if each in text
        ]


def connecting(group, lead=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from connecting(command, f"{name} ")
        elif any(option.name == "jobs" for option in command.params):
            yield lead + name


def prepare(project, lab, layout):
    require_programs("strace")
    host = project.ssh(lab, lab.systemd_host("box"))
    hermes = Hermes(layout)
    OpenClaw(layout, "2026.5.28")
    for name, content in {**FILES, "rotate.sh": ROTATE, "tell.sh": TELL}.items():
        hermes.write(name, content)
    archive = subprocess.check_output(["tar", "-C", hermes.folder, "-c", *os.listdir(hermes.folder)])
    host.run("base64 -d | tar -x", stdin=base64.b64encode(archive).decode())
    host.run("crontab crontab; rm crontab; systemctl --user daemon-reload; systemctl --user start web.timer")
    host.run("sh -c 'sleep 600; :' --key CANARY-process >/dev/null 2>&1 &")
    host.write("/tmp/traced", TRACED)
    host.configure_sshd("ForceCommand sh /tmp/traced")
    project.write("out/notified", "")
    project.write("vault", "CANARY's pipe\n")
    project.write(
        "templates/notes.j2", "{{ from_env | b64encode }} {{ from_pipe | urlencode }} {{ db_password }}\n"
    )
    project.write("templates/jobs.json", json.dumps({"jobs": hermes.jobs}, indent=1))
    project.write("requirements.txt", FILES["app/requirements.txt"])
    project.write("other/requirements.txt", FILES["app/requirements.txt"].replace("1.0", "2.0"))
    project.environment["WORD"] = "CANARY-env"
    project.inventory(INVENTORY)
    return host


@pytest.mark.long
def test_no_secret_prompt_or_plain_hash_is_written_and_every_change_to_one_is_told(project, lab, tmp_path):
    host = prepare(project, lab, tmp_path / "layout")
    watched, given = Watched(project, host), "--var=api_key=CANARY-given"
    for secret in (
        "CANARY-env",
        "CANARY's pipe",
        "CANARY-given",
        "CANARY-inventory",
        "CANARY-step",
        "CANARY-process",
    ):
        watched.plant(secret.encode())
    watched.run("agents")
    watched.run("lint", "--format", "github", status=1)
    watched.run("deps list", "requirements.txt")
    watched.run("deps diff", "requirements.txt", "other/requirements.txt", "--format", "github", status=1)
    watched.run("baseline", "--reason", "CANARY-env")
    watched.run("phase", "go", given, "--no-lint", "--patch")

    host.run("touch /tmp/trace-all")
    with (project.folder / "out/killed").open("w") as log:  # a pipe would fill up
        killed = project.start("phase", "go", "--apply", "--no-lint", "-vv", given, stderr=log)
    wait_until(lambda: host.path("began").exists() or killed.poll() is not None, seconds=180)  # under strace
    killed.kill()
    watched.written["killed"] = killed.communicate()[0]
    host.run("rm /tmp/trace-all")
    watched.run("status", status=3)
    host.run("touch go-on")
    resumed = watched.run("resume", "--apply", given, status=1)
    drifted = watched.run("drift", status=1)

    for report in (resumed, drifted):
        assert CHANGED - {change["key"] for change in report["changes"]} == set()
    assert resumed["steps"][-1]["output"].startswith("*** ***\n")
    for patches in (
        watched.patches("drift", status=1),
        watched.patches("log", resumed["run"], status=0),
    ):
        assert patches["app/uses"].endswith("-the door opens to ***\n+the door opens to ***\n")
        assert {"app/settings.toml", "app/requirements.txt"} <= patches.keys()
    watched.run("accept", "*", "--reason", "CANARY's pipe")
    watched.run("diff", f"{resumed['run']}-before", f"{resumed['run']}-after", status=1)
    watched.run("diff", f"{resumed['run']}-before", status=1)
    watched.run("snapshot")
    watched.run("wrap", "--", "true", "--token=CANARY-wrapped")
    watched.run("wrap", "--batches", "1", "--", "true", "--token=CANARY-wrapped", "{agents}")
    watched.run("exec", "--", "sh tell.sh; : --token=CANARY-env")
    watched.run("check", status=0)
    watched.run("show")
    watched.run("pull", "box:app", "--cron", given, status=1)
    watched.run("deps fleet")
    watched.run("init", "box", "-F", str(lab.ssh_config), "-i", "out/inventory.yaml", "--wait", "0")
    watched.run("log", resumed["run"], "--from-agents")
    undone = watched.run("rollback", resumed["run"], "--apply")
    assert ("undo step 4", "changed") in [(step["step"], step["status"]) for step in undone["steps"]]
    watched.run("restore", "*", status=1)  # what commands print has no way back
    assert watched.run("restore", "*", "--apply", status=1)["set_aside"]
    watched.written["command lines"] = host.run("cat /tmp/execs")
    project.write("layout/crontab", "@daily tell --token CANARY-other\n")
    project.write("layout/app/.env", "OTHER=CANARY-other\n")
    project.agents["layout"] = {"transport": "local", "home": "layout", "crontab": "crontab"}
    project.inventory("watch: {configs: [app/.env, app/settings.toml], services: []}")
    watched.run("compare", "--limit", "box,layout", "--patch", status=1)
    del project.agents["layout"]
    project.inventory(INVENTORY)
    host.stop()
    watched.run("check", status=3)
    watched.run("snapshot", status=3)
    watched.run("wrap", "--", "sh", "-c", "exit 1", "--token=CANARY-wrapped", "CANARY-env", status=1)
    watched.written["listing"] = project.run("log", "--report=out/listing.json").stdout

    assert '["crontab", "-"]' in watched.written["command lines"]
    assert "report *** ***" in (project.folder / "out/notified").read_text()
    assert "> fd_frame" in (project.folder / "out/killed").read_text()
    assert watched.traced == set(connecting(cli))
    assert watched.leaks() == []
