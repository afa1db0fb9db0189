"""The controls of runit, s6 and OpenRC, which wait to see that a service stays up."""

from functools import partial

from tests.managers.supervisors import (
    FOLDERS,
    start_openrc,
    start_scanner,
)
from tests.managers.support import (
    at_once,
    refusal,
    wait_for,
    walk,
)


def test_controls_keep_their_promises_and_fail_aloud(host):
    ignoring = 'trap "" HUP; exec sleep 3000'
    for manager, folder in FOLDERS.items():
        start_scanner(host, manager, folder, {"web": ignoring, "broken": "sleep 0.4; exit 1"}, "root")
    start_openrc(
        host, {"web": "extra_started_commands=reload\nreload() { :; }", "broken": "command_args=0.4"}
    )
    managers = (*FOLDERS, "openrc")
    for manager in managers:
        wait_for(host, manager, "root", web="active")
    verbs = ("stop", "stop", "start", "restart", "reload", "disable", "enable")

    done = at_once(
        **{each: partial(walk, host, each, "web", verbs, "root") for each in managers},
        **{f"{each} broken": partial(refusal, host, each, "restart", "broken", "root") for each in managers},
    )

    for manager in managers:
        switch = "enabled runlevels" if manager == "openrc" else "enabled"
        assert done[manager] == [
            "active invocation",
            "",
            "active invocation",
            "invocation",
            "",
            *[switch] * 2,
        ]
        assert "broken did not" in done[f"{manager} broken"]
        assert "wbe" in refusal(host, manager, "start", "wbe", "root")
    assert "denied" in refusal(host, "runit", "stop", "web", "deploy")
    assert "denied" in refusal(host, "s6", "stop", "web", "deploy")
