"""A short life of one agent, which leaves something of every kind in the state folder and its records."""

from tests.hosts.host import wait_until
from tests.recovery.support import kill_at

HOME = r"""
mkdir -p app/docs; cd app
echo 'rich==13.0.0' >requirements.txt
echo '{"port": 8080, "token": "planted-first"}' >settings.json
echo old >old.txt; echo one >version; ln -s version current
echo x >"docs/$(printf 'caf\303\251 \377')"
"""
CRONTAB = "MAILTO=ops@mail.example\n0 7 * * * bin/digest\n"

INVENTORY = """
watch: {files: [app], configs: [app/settings.json], processes: {doorbell: doorbell.py}}
checks: [{name: has-version, file: {path: app/version, type: file}}]
notify: [{name: pager, on: [findings], command: "test -e paged && cat >>paged"}]
phases:
  - name: first
    steps:
      - copy: {dest: app/requirements.txt, content: "rich==13.1.0\\n"}
      - cron: {name: sync, schedule: "*/15 * * * *", command: bin/sync}
      - remove: {path: app/old.txt}
      - symlink: {dest: app/latest, target: version}
      - run: {command: echo >migrated, undo: rm migrated}
  - name: second
    steps:
      - copy: {dest: app/version, content: "{{ release }}\\n"}
      - run: {command: "echo >>began; until [ -e go ]; do sleep 0.05; done", undo: rm began}
      - copy: {dest: app/done, content: "yes\\n"}
vars: {release: none}
"""


def live(project, home):
    """`home` is the agent's, as a path. It ends with `second` cut short in its second step."""
    project.inventory(INVENTORY)
    project.run("baseline", "--reason", "as installed")
    project.run("snapshot", "--name", "installed")
    project.run("phase", "first", "--apply", "--no-lint")
    (home / "app/settings.json").write_text('{"port": 9090, "token": "planted-second"}\n')
    project.run("drift", status=1)
    project.run("snapshot", "--name", "drifted")
    kill_at(project, home / "began", "second", "--var", "release=two")
    (home / "go").touch()
    wait_until(lambda: len(list(home.glob(".fleetdeploy/agents/*/runs/*/commands/*/status"))) == 2)
