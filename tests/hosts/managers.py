"""Gives an OpenSSH host the service managers that unpack-managers.sh has fetched."""

import subprocess
from pathlib import Path

from tests.hosts.requirements import unavailable

CACHE = Path("/var/cache/fleetdeploy-test-hosts")


def add_managers(host, name):
    """Lays the set `supervisors`, `logins`, `pm2` or `containers` over the host's /usr. It starts nothing.

    The machine's cgroups are covered, as OpenRC and the container engines would write to them.
    """
    if not (CACHE / name).is_dir():
        unavailable(f"this test needs {name}; run tests/hosts/unpack-managers.sh {name}")
    subprocess.run(["cp", "-a", CACHE / name, host.path("/run")], check=True)
    host.run(
        f"""mount -n -t overlay -o lowerdir=/run/{name}/usr:/usr overlay /usr
        mount -n -t tmpfs -o mode=755 tmpfs /usr/local; mkdir /usr/local/bin
        mount -n -t tmpfs -o ro tmpfs /sys/fs/cgroup""",
        user="root",
    )
    return host
