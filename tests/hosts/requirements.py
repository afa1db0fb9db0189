"""Skips a test whose hosts can't be had here, and says why. In CI that is a failure."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PACKAGE_OF = {
    "/lib/systemd/systemd": "systemd",
    "/usr/sbin/sshd": "openssh-server",
    "/usr/bin/python3": "python3",
    "dpkg": "dpkg",
    "node": "nodejs",
    "npm": "npm",
    "busybox": "busybox-static",
    "crontab": "cron",
    "dropbear": "dropbear-bin",
    "dropbearconvert": "dropbear-bin",
    "nsenter": "util-linux",
    "ps": "procps",
    "setpriv": "util-linux",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "unshare": "util-linux",
}


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason} (CI is set, so this is no skip)", pytrace=False)
    pytest.skip(reason)


def require_programs(*programs):
    missing = sorted({PACKAGE_OF[name] for name in programs if not shutil.which(name, path=SYSTEM_PATH)})
    if missing:
        unavailable(f"test hosts need {', '.join(missing)}; run tests/hosts/install-packages.sh")


def require_namespaces(*options):
    if sys.platform != "linux":
        unavailable("test hosts need Linux namespaces")
    if os.geteuid() != 0:
        unavailable("test hosts need root")
    require_programs("unshare", "nsenter", "setpriv")
    if refusal := _refusal(options):
        unavailable(f"test hosts need namespaces: {refusal}")


@functools.cache
def _refusal(options):
    command = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--mount-proc", *options, "true"]
    probe = subprocess.run(command, capture_output=True, text=True)
    return (probe.stderr.strip() or "unshare failed") if probe.returncode else None
