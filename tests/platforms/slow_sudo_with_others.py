"""Under sudo, what is the login's own looks as it does without, and is left the login's."""

from tests.hosts.logins import add_logins
from tests.hosts.managers import add_managers
from tests.managers.slow_pm2 import start
from tests.runtimes.homes import Hermes


def test_pm2_and_a_runtime_that_the_logins_environment_points_to(project, lab):
    host = project.ssh(lab, add_logins(add_managers(lab.host("a"), "pm2")))
    host.write("app.js", "setInterval(() => {}, 1000)")
    start(host, "web")
    Hermes(host.path(""))
    host.run("cd /home/deploy; mv .hermes elsewhere; rm -r .config; chown -hR deploy: .", user="root")
    host.configure_sshd("SetEnv HERMES_HOME=/home/deploy/elsewhere")
    restart = {"service": {"name": "web", "action": "restart"}}
    project.phase(restart, top="watch: {runtimes: [hermes]}")
    project.run("snapshot", "--name", "plain")
    project.agents["a"]["sudo"] = True
    project.phase(restart, top="watch: {runtimes: [hermes]}")

    assert project.report("show", "plain").json["agents"]["a"]["cron"]
    assert project.report("diff", "plain").changes() == []
    assert project.apply("--no-lint").changes("source", "key") == [("pm2", "web")]
    assert host.run("find . ! -user deploy") == ""
