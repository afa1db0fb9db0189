"""A host with real systemd: the system manager, and a user manager for `deploy`.

There is no D-Bus, so only root can ask the system manager. The cgroup tree is a mock: a service
starts only after `allow_units` has named it, and stopping one kills just its main process.
"""

import os
from pathlib import Path

from tests.hosts.host import DEPLOY_ID, wait_until
from tests.hosts.openssh import OpenSshHost

USER_UNITS = "/home/deploy/.config/systemd/user"
SYSTEM_UNITS = "/etc/systemd/system"

# The machine's id for the host's root.
_FIRST_ID = 200_000
_BARE = "[Unit]\nDefaultDependencies=no\n"
# What ordinary unit files depend on, or are wanted by.
_TARGETS = ("sysinit", "basic", "multi-user", "timers", "sockets", "paths", "shutdown", "network")
_SERVICES = {
    "ssh.service": "ExecStart=/usr/sbin/sshd -D -E /var/log/sshd -f /etc/ssh/sshd_config",
    "user-manager.service": (
        f"User=deploy\nEnvironment=XDG_RUNTIME_DIR=/run/user/{DEPLOY_ID} SYSTEMD_UNIT_PATH={USER_UNITS}"
        " SYSTEMD_GENERATOR_PATH=/run/no-generators SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/no-generators\n"
        "Type=notify\nExecStart=/lib/systemd/systemd --user"
    ),
}


class SystemdHost(OpenSshHost):
    boot_script = "systemd.sh"
    namespaces = (*OpenSshHost.namespaces, "--cgroup")
    entry_options = ("--user", "--cgroup")

    def __init__(self, name, folder):
        super().__init__(name, folder)
        self._seed("machine-id", os.urandom(16).hex() + "\n")
        for units in ("systemd/system", "lab/user"):
            for target in _TARGETS:
                self._seed(f"{units}/{target}.target", _BARE)
        self._seed("lab/user/default.target", _BARE)
        self._seed("systemd/system/default.target", f"{_BARE}Wants=multi-user.target {' '.join(_SERVICES)}\n")
        for unit, service in _SERVICES.items():
            self._seed(f"systemd/system/{unit}", f"{_BARE}[Service]\n{service}\n")
        _mock_cgroups(folder / "etc/lab/cgroups", ["init.scope", *_SERVICES])

    def allow_units(self, *units):
        """Lets either manager start these services, such as `web.service` or `worker@1.service`."""
        _mock_cgroups(self.path("/sys/fs/cgroup/systemd"), units)

    def add_unit(self, unit, text, *, user=None):
        """Installs a startable unit, not yet started: root's in the system manager, else in deploy's."""
        folder, option = (SYSTEM_UNITS, "--system") if user == "root" else (USER_UNITS, "--user")
        self.allow_units(unit)
        self.write(f"{folder}/{unit}", text, user=user)
        self.run(f"systemctl {option} daemon-reload", user=user)

    def _boot_arguments(self):
        return [*super()._boot_arguments(), str(_FIRST_ID)]

    def _write_host_key(self, folder):
        public = super()._write_host_key(folder)
        owner = folder.stat()
        os.chown(folder / "host_key", owner.st_uid, owner.st_gid)
        return public

    def _finish_booting(self):
        process, ours = Path(f"/proc/{self.pid}"), os.readlink("/proc/self/ns/user")
        wait_until(lambda: not process.exists() or os.readlink(process / "ns/user") != ours, self.log)
        assert process.exists(), f"{self.name} did not start:\n{self.log()}"
        for name in ("gid_map", "uid_map"):
            (process / name).write_text(f"0 {_FIRST_ID} 65536\n")
        console = self.path("/dev/console")
        wait_until(self._is_listening, console.read_text)
        wait_until(self.path(f"/run/user/{DEPLOY_ID}/systemd/private").exists, console.read_text)
        self.run("systemctl start user-manager.service", user="root")


def _mock_cgroups(tree, units):
    """systemd moves a process by writing its id to cgroup.procs; here that write succeeds, and is lost."""
    for unit in units:
        template, instance, _ = unit.partition("@")
        for top in ("", "system", "app"):
            parts = [f"{top}.slice"] if top else []
            if top and instance:
                parts.append(f"{top}-" + template.replace("-", r"\x2d") + ".slice")
            parts.append(unit)
            for depth in range(len(parts) + 1):
                group = tree.joinpath(*parts[:depth])
                group.mkdir(parents=True, exist_ok=True)
                group.chmod(0o777)
                if not (group / "cgroup.procs").is_symlink():
                    (group / "cgroup.procs").unlink(missing_ok=True)
                    (group / "cgroup.procs").symlink_to("/dev/null")
