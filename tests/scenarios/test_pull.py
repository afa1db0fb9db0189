"""`pull`: from an agent into the repository."""

import os
import shlex

import pytest

from tests.hosts.logins import add_logins

SYNC = "#!/bin/sh\n# {{ agent.name }}\n{% include 'head.j2' %}curl localhost:{{ port }}\n"
INVENTORY = """
vars: {port: 8080}  # the default
phases:
  - name: go
    steps:
      - template: {src: sync.j2, dest: bin/sync, mode: "0755"}
      - copy: {src: skills, dest: skills}
      - copy:
          dest: motd
          content: |
            I am {{ agent.name }}
      - symlink: {dest: current, target: releases/1}
      - cron: {name: sync, schedule: "0 1 * * *", command: "bin/sync {{ port }}"}  # nightly
"""


def repository(project):
    files = [project.folder / "inventory.yaml", *(project.folder / "templates").rglob("*")]
    return {str(path.relative_to(project.folder)): path.read_bytes() for path in files if path.is_file()}


def statuses(run):
    return {each["key"]: each["status"] for each in run.json["pulled"]}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def follow(project, run):
    """The suggested commands, of which the last is a clean `drift`."""
    assert run.json["next"][-1] == "fleetdeploy drift"
    for command in run.json["next"]:
        project.run(*shlex.split(command)[1:])


@pytest.fixture
def deployed(project):
    home = project.local("web1", "web2")
    project.write("templates/sync.j2", b"\xef\xbb\xbf" + SYNC.replace("\n", "\r\n").encode())
    project.write("templates/head.j2", "set -e\n")
    project.write("templates/skills/a.md", "one\n")
    project.inventory(INVENTORY)
    project.apply("--no-lint")
    return home


def test_edits_go_back_into_what_made_them(project, deployed):
    project.run("baseline")
    edit(deployed / "bin/sync", "set -e\ncurl", "set -eu\ncurl -f")
    edit(deployed / "bin/sync", "8080\n", f"8080\necho ${{#x}} '{{{{.Id}}}}' >{deployed}/web1.log\n")
    (deployed / "bin/sync").chmod(0o750)
    edit(deployed / "skills/a.md", "one", "two")
    project.write("web1/skills/new/b.md", "b\n")
    edit(deployed / "motd", "\n", "\nWelcome\n")
    (deployed / "motd").chmod(0o600)
    (deployed / "current").unlink()
    (deployed / "current").symlink_to("releases/2")
    edit(deployed / "crontab", "0 1 * * * bin/sync 8080", "5 1 * * * bin/sync 8080 -q")
    arguments = ("web1:~/bin/sync", f"web1:{deployed}/skills/", "web1:motd", "web1:current", "--cron")
    before = repository(project)

    plan = project.run("pull", *arguments)
    assert repository(project) == before
    assert "+set -eu" in plan.stdout
    assert "also changes bin/sync on web2" in plan.stdout
    run = project.report("pull", *arguments, "--apply")

    line = "echo ${#x} '{% raw %}{{.Id}}{% endraw %}' >{{ agent.home }}/{{ agent.name }}.log\n"
    inventory = before["inventory.yaml"].decode()
    for old, new in {
        '"0755"': '"0750"',
        "name }}\n": 'name }}\n            Welcome\n          mode: "0600"\n',
        "releases/1": "releases/2",
        "0 1 *": "5 1 *",
        'port }}"': 'port }} -q"',
    }.items():
        inventory = inventory.replace(old, new)
    assert repository(project) == {
        "inventory.yaml": inventory.encode(),
        "templates/sync.j2": ("\ufeff" + SYNC.replace("curl", "curl -f") + line)
        .replace("\n", "\r\n")
        .encode(),
        "templates/head.j2": b"set -eu\n",
        "templates/skills/a.md": b"two\n",
        "templates/skills/new/b.md": b"b\n",
    }
    assert {each["agent"] for each in run.json["also_changes"]} == {"web2"}
    assert len(run.json["also_changes"]) == 6
    # The phase need not run between two pulls.
    edit(deployed / "motd", "Welcome", "Hello")
    edit(deployed / "crontab", "5 1", "6 1")
    again = project.report("pull", "web1:motd", "--cron", "web1:sync", "--apply", "--no-lint")
    assert statuses(again) == {"motd": "edited", "sync": "edited"}
    assert set(project.report("phase", "go", "--limit", "web1").steps()) == {("unchanged",)}
    follow(project, run)


def test_the_advice_on_a_conflict_keeps_both_edits(project):
    home = project.local("a")
    project.phase({"template": {"src": "a b.j2", "dest": "a b"}})
    project.write("templates/a b.j2", "one\n")
    project.apply()
    project.write("a/a b", "one\nhot fix\n")
    project.write("templates/a b.j2", "newer\none\n")

    (conflict,) = project.report("pull", "a:a b", "--apply", status=1).json["pulled"]
    project.write("templates/a b.j2", "newer\none\nhot fix\n")
    project.run(*shlex.split(conflict["reason"].split("`")[1])[1:])

    assert (home / "a b").read_text() == "newer\none\nhot fix\n"


def test_one_conflict_writes_nothing_and_newer_work_is_not_undone(project, deployed):
    edit(deployed / "bin/sync", "8080", "9090")
    edit(deployed / "motd", "I am", "This is")
    edit(deployed / "skills/a.md", "one", "hot fix")
    edit(deployed / "crontab", "0 1", "0 2")
    project.write("templates/skills/a.md", "one\nnewer\n")
    edit(project.folder / "inventory.yaml", "bin/sync {{", "bin/sync -v {{")
    before = repository(project)

    run = project.report("pull", "web1:bin", "web1:motd", "web1:skills", "--cron", "--apply", status=1)
    behind = project.report("pull", "web2:skills", "--cron", "--apply")

    assert statuses(run) == {
        "bin/sync": "conflict",
        "motd": "edited",
        "skills/a.md": "conflict",
        "sync": "conflict",
    }
    assert "{{ port }}" in run.json["pulled"][0]["reason"]
    assert "-curl localhost:9090" in run.json["pulled"][0]["diff"]
    assert statuses(behind) == {"skills/a.md": "unchanged", "sync": "unchanged"}
    assert repository(project) == before
    project.run("pull", "web1:skills", "--overwrite", "--apply", "--no-lint")
    assert repository(project) == before | {"templates/skills/a.md": b"hot fix\n"}


def test_a_shared_copy_becomes_a_template_for_an_agents_own_values(project):
    home = project.local("web1", "web2")
    project.write("templates/a.sh", "echo {{ x }}\n")
    project.phase({"copy": {"src": "a.sh", "dest": "a.sh", "mode": "0644"}})
    project.apply("--no-lint")
    edit(home / "a.sh", "\n", f"\nls {home}\n")
    edit(project.folder / "inventory.yaml", "0644", "0600")
    inventory = repository(project)["inventory.yaml"]

    run = project.report("pull", "web1:a.sh", "--apply", "--no-lint")

    assert repository(project) == {
        "inventory.yaml": inventory.replace(b'"copy"', b'"template"'),
        "templates/a.sh": b"echo {% raw %}{{ x }}{% endraw %}\nls {{ agent.home }}\n",
    }
    assert "its mode, 0644, is not taken" in run.json["pulled"][0]["reason"]


def test_new_steps_go_to_their_agent_alone_whatever_its_files_are_called(project):
    home = project.local("web1", "web2")
    contents = {
        "taken": b"other\n",
        ".gitignore": b"*\n",
        "{{ 7*7 }}: #": b"{% x\n",
        "a\nb": b"no end",
        os.fsdecode(b"\xff"): b"\xff\n",
        "dos.txt": b"\xef\xbb\xbfa\r\n",
        "tool": b"\x7fELF\0\1",
        "Same": b"1\n",
        "same": b"2\n",
    }
    for name, content in contents.items():
        project.write(f"web1/etc/{name}", content)
    project.write("web1/~/x", "x\n")
    project.write("web1/out/x", "y\n")
    (home / "etc/link").symlink_to(home / "etc/tool")
    os.mkfifo(home / "etc/pipe")
    project.write("templates/etc/taken.j2", "unrelated\n")
    (project.folder / "elsewhere").mkdir()
    (project.folder / "templates/out").symlink_to("../elsewhere")
    jobs = (
        "MAILTO=me\n@daily cd app && flock -n /tmp/l.lock python3 ./tidy.py >log\n1 1 * * * other/tidy.sh\n"
    )
    project.write("web1/crontab", jobs + "2 2 * * * twice\n3 3 * * * twice\n")
    project.phase({"copy": {"dest": "first", "content": "1"}})

    run = project.report("pull", "web1:etc", "web1:./~", "web1:out", "--cron", "--phase", "go", "--apply")

    told = statuses(run)
    assert [key for key in told if told[key] != "adopted"] == ["etc/pipe", "twice", "twice-2"]
    assert "MAILTO" in next(each["reason"] for each in run.json["pulled"] if each["key"] == "tidy-2")
    assert repository(project)["templates/etc/taken.j2"] == b"unrelated\n"
    assert "templates/etc/dot_gitignore.j2" in repository(project)
    assert list((project.folder / "elsewhere").iterdir()) == []
    assert "{{ agent.home }}/etc/tool" in repository(project)["inventory.yaml"].decode()
    changes = project.report("phase", "--all", "--apply").changes("agent", "kind", "key")
    assert [each for each in changes if each[1] == "file" and each[2] != "crontab"] == [
        ("web1", "file", "first"),
        ("web2", "file", "first"),
    ]
    assert (home / "crontab").read_text().count("tidy.") == 2
    assert sorted(os.listdir(project.folder / "web2")) == [".fleetdeploy", "first"]


def test_what_lint_rejects_or_cannot_be_written_leaves_nothing(project):
    project.local("web1", "web2")
    project.write("web1/bin/a.sh", "#!/bin/sh\nif then\n")
    project.write("web1/bin/fine.sh", "true\n")
    project.write("web1/shared", "new\n")
    project.write("shared", "old\n")
    project.write("templates/keep", "")
    project.phase({"copy": {"src": "../shared", "dest": "shared"}})
    before = repository(project)

    run = project.report("pull", "web1:bin", "--apply", status=1)
    outside = project.report("pull", "web1:shared", "--apply", "--overwrite", status=1)

    assert [(each["path"], each["rule"]) for each in run.json["findings"]] == [
        ("templates/bin/a.sh.j2", "rendered-syntax")
    ]
    assert statuses(outside) == {"shared": "refused"}
    for arguments in (
        ["web1:none"],
        ["web3:x"],
        ["web1"],
        [],
        ["--cron", "web1:none"],
        ["web1:bin", "--phase", "a b"],
    ):
        project.run("pull", "--apply", *arguments, status=2)
    assert repository(project) == before
    assert project.report("pull", "web1:bin", "--apply", "--no-lint").json["applied"]


@pytest.mark.installed
def test_from_init_to_a_clean_drift(project, lab):
    host = lab.busybox_host("box")
    host.run("mkdir bin; echo 'echo one' >bin/a.sh; echo '0 1 * * * ~/bin/a.sh' | crontab -")
    project.run("init", "box", "-F", str(lab.ssh_config), "--wait", "0")
    written = (project.folder / "inventory.yaml").read_text()
    project.run("baseline")
    host.run('echo "ls $HOME/bin" >>bin/a.sh; mkdir bin/new; echo true >bin/new/b.sh; chmod 755 bin/a.sh')
    host.run("(echo MAILTO=ops; crontab -l; echo '0 2 * * * bin/new/b.sh') | crontab -")
    project.run("drift", status=1)

    run = project.report("pull", "box:bin", "--cron", "--apply")

    assert statuses(run) == dict.fromkeys(["bin/a.sh", "bin/new/b.sh", "a", "b"], "adopted")
    assert (project.folder / "inventory.yaml").read_text().startswith(written)
    assert repository(project)["templates/bin/a.sh.j2"] == b"echo one\nls {{ agent.home }}/bin\n"
    follow(project, run)
    assert host.run("crontab -l | grep -c bin/") == "2\n"


def test_files_are_read_with_the_sudo_of_their_step_or_agent(project, lab):
    host = project.ssh(lab, add_logins(lab.host("a")))
    host.run("mkdir -m 700 /etc/app; echo 'b = 1' >/etc/app/b.conf; chmod 640 /etc/app/b.conf", user="root")
    project.phase({"copy": {"dest": "/etc/app/a.conf", "content": "a = 1\n", "sudo": True}})
    project.apply("--no-lint")
    host.run("echo 'a = 2' >/etc/app/a.conf", user="root")

    assert statuses(project.report("pull", "a:/etc/app/a.conf", "--no-lint")) == {"/etc/app/a.conf": "edited"}
    assert "sudo" in project.run("pull", "a:/etc/app/b.conf", status=3).stderr
    project.agents["a"] |= {"sudo": True}
    project.inventory()
    project.run("pull", "a:/etc/app/b.conf", "--no-lint", "--apply")
    step = 'template: {src: etc/app/b.conf.j2, dest: /etc/app/b.conf, mode: "0640", owner: root, group: root}'
    assert step in (project.folder / "inventory.yaml").read_text()
