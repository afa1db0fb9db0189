"""With a stand-in for Docker. slow_engines.py has the real ones."""

import pytest

from tests.hosts.containers import start_container
from tests.hosts.logins import add_logins
from tests.platforms.support import BEFORE, deploy_and_roll_back


def reasons(run):
    return {gap["agent"]: gap["reason"] for gap in run.json["unknown"]}


def test_everything_runs_inside_as_the_chosen_user(project, lab):
    host = add_logins(lab.host("a"))
    project.ssh(lab, host, container={"name": "box", "user": "worker", "sudo": True})
    root = start_container(host, "box")
    host.run(f"""docker exec -i --user worker box sh -c "cd; {BEFORE}" """, user="root")

    deploy_and_roll_back(project, root / "data", {"run": '[ "$(id -un)" = worker ]'})

    assert ((root / "data/.fleetdeploy").stat().st_uid, host.run("ls -A")) == (1000, "")


@pytest.mark.installed
def test_a_container_that_cannot_be_entered_is_unknown_and_says_why(project, lab):
    host = project.ssh(lab, lab.host("a"))
    start_container(host, "box")
    start_container(host, "halted")
    host.run("kill -KILL $(cat /run/containers/halted/pid)", user="root")
    cases = {
        "stopped": ("root", "halted", "halted is not running: docker says that it is exited"),
        "missing": ("root", "gone", "gone can't be found: docker has none of that name"),
        "denied": ("deploy", "box", "may not use docker; add `sudo: true` under `container`"),
        "no-engine": ("root", {"name": "box", "engine": "podman"}, "its host has no podman"),
        "no-user": ("root", {"name": "box", "user": "eve"}, "unable to find user eve"),
    }
    for name, (user, container, _) in cases.items():
        project.agents[name] = {"host": "a", "user": user, "container": container}
    project.inventory()

    told = reasons(project.report("snapshot", status=3))

    assert told.keys() == cases.keys()
    assert [told[name] for name, (_, _, reason) in cases.items() if reason not in told[name]] == []


@pytest.mark.rare_host
def test_a_container_on_this_machine(project, lab):
    host = lab.host("a")
    root = start_container(host, "box")
    enter = f"nsenter --target={host.pid} --mount --pid --root --wd"
    project.write("bin/docker", f'#!/bin/sh\nexec {enter} /usr/local/bin/docker "$@"\n', 0o755)
    project.environment["PATH"] = f"{project.folder}/bin:{project.environment['PATH']}"
    project.agents["box"] = {"transport": "local", "container": "box", "home": "/data"}
    project.phase({"copy": {"dest": "conf", "content": "inside"}})

    assert project.apply("--no-lint").changes("key") == [("conf",)]
    assert (root / "data/conf").read_text() == "inside"
