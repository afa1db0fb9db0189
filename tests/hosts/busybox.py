"""A host with BusyBox behind dropbear: no GNU tools, bash, Python or sftp."""

import subprocess

from tests.hosts.host import Host
from tests.hosts.requirements import SYSTEM_PATH


class BusyBoxHost(Host):
    user = "root"
    boot_script = "busybox.sh"
    restart_signal = "TERM"

    def __init__(self, name, folder):
        super().__init__(name, folder)
        self._seed("passwd", "root:x:0:0::/root:/bin/sh\n")
        self._seed("group", "root:x:0:\n")

    def _write_host_key(self, folder):
        public = super()._write_host_key(folder)
        command = ["dropbearconvert", "openssh", "dropbear", folder / "host_key", folder / "dropbear_key"]
        subprocess.run(command, check=True, capture_output=True, env={"PATH": SYSTEM_PATH})
        return public
