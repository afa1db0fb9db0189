"""A BusyBox host with stand-ins for launchctl and plutil, as no Mac can run here."""

import plistlib
from pathlib import Path


def pretend_mac(lab):
    host = lab.busybox_host("mac")
    host.write("/bin/launchctl", Path(__file__).with_name("launchctl.sh").read_text())
    host.write("/bin/plutil", '#!/bin/sh\ncat "$5"\n')
    host.run("chmod +x /bin/launchctl /bin/plutil; mkdir -p /run/launchd/.user Library/LaunchAgents")
    host.write("/run/launchd/.overrides", "")
    return host


def add_job(host, label, status=None, form=plistlib.FMT_XML, **keys):
    """With a `status`, a process id and the last exit status, it is loaded too."""
    content = plistlib.dumps({"Label": label, "ProgramArguments": ["/bin/app"], **keys}, fmt=form)
    host.path(f"Library/LaunchAgents/file of {label}.plist").write_bytes(content)
    if status:
        host.path(f"/run/launchd/{label}").write_text(f"{status}\n")
