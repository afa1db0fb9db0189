import subprocess

from tests.recovery.support import clone, refused

TEMPLATE = {"template": {"src": "conf", "dest": "conf"}}


def git(project, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@mail.example", *arguments]
    subprocess.run(command, cwd=project.folder, env=project.environment, check=True, capture_output=True)


def test_an_edit_on_one_agent_stops_the_phase_before_the_canary(project, lab):
    hosts = [lab.host("a"), lab.busybox_host("b")]
    project.ssh(lab, *hosts)
    project.write("templates/conf", "workers=1\n")
    project.phase(TEMPLATE, {"copy": {"dest": ".env", "content": "A=1\n"}})
    project.apply()
    hosts[1].run("echo limit=5 >>conf; echo B=unnamed >>.env")
    project.write("templates/conf", "workers=2\n")
    teammate = clone(project)

    run = teammate.run("phase", "go", "--apply", status=1)

    assert run.stdout.startswith("phase go: REFUSED on b; no agent was touched")
    assert "-limit=5" in run.stdout
    assert "unnamed" not in run.stdout
    assert refused(teammate.report("phase", "go", "--overwrite", ".env", status=1)) == [
        ("b", "edited", "--overwrite conf")
    ]
    teammate.apply("--overwrite", "conf", "--overwrite", ".env")
    project.write("templates/conf", "workers=3\n")
    project.apply()
    project.run("rollback", "--apply")
    project.apply()


def test_what_a_declared_command_did_to_a_file_is_no_edit(project):
    project.local("a")
    project.write("templates/conf", "1\n")
    project.write("a/conf", "from before fleetdeploy\n")
    project.phase(TEMPLATE, {"run": "echo 2 >>conf"}, expect={"kind": "file", "match": "conf"})

    for _ in range(3):
        project.apply()

    assert project.report("status").json["phases"][0]["state"] == "done"


def test_a_stale_checkout_cannot_revert_a_teammate(project, host):
    project.write("templates/conf", "1\n")
    project.phase(TEMPLATE)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "one"]):
        git(project, *arguments)
    teammate = clone(project)
    for arguments in (["init"], ["fetch", str(project.folder)], ["reset", "--hard", "FETCH_HEAD"]):
        git(teammate, *arguments)
    teammate.write("templates/conf", "2\n")
    git(teammate, "commit", "-am", "two")
    teammate.apply()
    git(teammate, "commit", "--amend", "-m", "two, reworded")
    teammate.apply()

    assert refused(project.apply(status=1)) == [("a", "older", "--allow-older")]
    git(project, "fetch", str(teammate.folder))
    assert "is older" in project.run("phase", "go", status=1).stdout
    git(project, "commit", "--allow-empty", "-m", "newer, on the old base")
    project.apply(status=1)
    assert host.run("cat conf") == "2\n"
    teammate.run("rollback", "--apply")
    project.apply(status=1)
    project.apply("--allow-older")
    assert host.run("cat conf") == "1\n"
