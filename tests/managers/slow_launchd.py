"""launchd's controls, against a stand-in."""

from tests.managers.mac import add_job, pretend_mac
from tests.managers.support import refusal, walk


def test_controls_keep_their_promises_and_fail_aloud(lab):
    host = pretend_mac(lab)
    add_job(host, "web", KeepAlive=True)
    add_job(host, "hourly", StartInterval=3600)

    changed = walk(host, "launchd-user", "web", ("start", "restart", "reload", "disable", "restart", "stop"))

    assert changed == ["active invocation", "invocation", "", "enabled", "invocation", "active invocation"]
    assert "Bootstrap failed" in refusal(host, "launchd-user", "start", "web")
    assert "has no job wbe" in refusal(host, "launchd-user", "start", "wbe")
    assert walk(host, "launchd-user", "hourly", ("start", "restart")) == ["active", ""]
    assert host.run("cat /run/launchd/hourly") == "0 -\n"


def test_a_background_agent_is_controlled_in_the_users_own_domain(lab):
    host = pretend_mac(lab)
    add_job(host, "sync", StartInterval=60, LimitLoadToSessionType="Background")

    assert walk(host, "launchd-user", "sync", ("start", "restart")) == ["active", ""]
    assert host.run("cd /run/launchd; ls . .user").split() == [".:", ".user:", "sync"]
    assert walk(host, "launchd-user", "sync", ("stop",)) == ["active"]
