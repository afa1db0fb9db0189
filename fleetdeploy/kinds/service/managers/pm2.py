"""pm2's apps. Each daemon is a place, known by its PM2_HOME."""

import json
import re
from collections import Counter, defaultdict
from typing import Any

from fleetdeploy import shell
from fleetdeploy.kinds.service import code
from fleetdeploy.kinds.service.managers import replies
from fleetdeploy.kinds.service.managers.base import ON_DEMAND, Manager, Question, Records, worst_state
from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import from_bytes

_STATES = {
    "online": "active", "launching": "activating", "waiting restart": "activating",
    "stopping": "deactivating", "stopped": "inactive", "one-launch-status": "inactive", "errored": "failed",
}  # fmt: skip
_DEFINING = (
    "pm_exec_path", "args", "pm_cwd", "exec_interpreter", "node_args", "exec_mode", "namespace", "uid", "gid",
    "autorestart", "cron_restart", "max_memory_restart", "max_restarts", "min_uptime", "restart_delay",
    "exp_backoff_restart_delay", "kill_timeout", "stop_exit_codes", "wait_ready", "watch", "ignore_watch",
)  # fmt: skip
# An app inherits the whole environment of the login that started it.
_OF_THE_LOGIN = regex(
    r"SSH_(?:CLIENT|CONNECTION|TTY|AUTH_SOCK)|XDG_SESSION_\w+|(?:OLD)?PWD|SHLVL|_|TERM|TMUX\w*|MOTD_SHOWN"
    r"|LS_COLORS|LANG|LC_\w+|SUDO_\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PM2_\w+|unique_id"
    r"|NODE_APP_INSTANCE"
)


class Pm2(Manager):
    functions = shell.source("kinds/service/managers/pm2.sh")
    verbs = ("start", "stop", "restart", "reload")
    daemon, reload_restarts = "Go[d] Daemon", True

    def parse(self, frame: Frame, question: Question) -> Records:
        found = replies.parts(frame)
        # A client that is newer than the daemon prints a warning first.
        (listed,) = re.findall(r"(?m)^\[[]{].*", from_bytes(found["apps"]))
        saved = {app["name"] for app in json.loads(from_bytes(found["saved"]) or "[]")}
        apps = defaultdict(list)
        for instance in json.loads(listed):
            apps[str(instance["name"])].append(instance["pm2_env"] | {"pid": instance.get("pid")})
        return {
            name: {
                **_state(instances),
                **_runs(instances[0], question),
                "enabled": "enabled" if name in saved else "disabled",
                **replies.definition(
                    repr(sorted(set(map(_definition, instances)))), _settings(instances[0]), question.redactor
                ),
            }
            for name, instances in apps.items()
        }

    def restarts_after(self, verb: str, record: Fields) -> int:
        """pm2 also counts the restarts that it is asked for, of each instance that was running."""
        return int(record["restarts"] + (record["count"] if verb in ("restart", "reload") else 0))


def _settings(instance: dict[str, Any]) -> dict[str, Any]:
    variables = {
        name: str(value)
        for name, value in (instance.get("env") or {}).items()
        if name != instance["name"] and not _OF_THE_LOGIN.fullmatch(name)
    }
    return {name: instance[name] for name in _DEFINING if instance.get(name)} | {"env": variables}


def _runs(instance: dict[str, Any], question: Question) -> Fields:
    script, folder = (str(instance.get(name) or "") for name in ("pm_exec_path", "pm_cwd"))
    is_a_program = instance.get("exec_interpreter") == "none"
    return code.runs([script] if is_a_program else ["node", script], folder, question.redactor)


def _definition(instance: dict[str, Any]) -> str:
    settings = _settings(instance)
    return json.dumps([list(map(settings.get, _DEFINING)), settings["env"]], sort_keys=True)


def _state(instances: list[dict[str, Any]]) -> dict[str, Any]:
    states = Counter(_STATES[each["status"]] for each in instances)
    if all(each.get("cron_restart") and each.get("autorestart") is False for each in instances):
        return {"active": "failed" if "failed" in states else ON_DEMAND}
    runs = sorted((int(each["pm_uptime"]), each["pid"]) for each in instances if each["status"] == "online")
    return {
        "active": worst_state(states),
        "count": states["active"],
        "restarts": sum(int(each.get("restart_time", 0)) for each in instances),
        "invocation": replies.invocation(runs) if runs else "",
        replies.PIDS: [str(pid) for _, pid in runs],
    } | ({"_started": runs[0][0] // 1000} if runs else {})
