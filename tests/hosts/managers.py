"""Gives an OpenSSH host the service managers that unpack-managers.sh has fetched."""

import subprocess
from pathlib import Path

from tests.hosts.requirements import unavailable

CACHE = Path("/var/cache/fleetdeploy-test-hosts")


def add_managers(host, name):
    """Lays the set `supervisors`, `pm2` or `containers` over the host's /usr. It starts nothing."""
    if not (CACHE / name).is_dir():
        unavailable(f"this test needs {name}; run tests/hosts/unpack-managers.sh {name}")
    subprocess.run(["cp", "-a", CACHE / name, host.path("/run")], check=True)
    host.run(
        f"""mount -n -t overlay -o lowerdir=/run/{name}/usr:/usr overlay /usr
        mount -n -t tmpfs -o mode=755 tmpfs /usr/local; mkdir /usr/local/bin""",
        user="root",
    )
    return host
