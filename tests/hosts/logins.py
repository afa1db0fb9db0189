"""Gives an OpenSSH host the real sudo, fish and tcsh, and a second user, `app`."""

import subprocess

from tests.hosts.managers import CACHE
from tests.hosts.requirements import unavailable

APP_ID = 4300
PASSWORD = 'it\'s 9 "planted" $words'
FREELY = "deploy ALL=(ALL) NOPASSWD: ALL"
WITH_PASSWORD = "deploy ALL=(ALL) ALL"

_DEFAULTS = 'Defaults env_reset, use_pty, !syslog, secure_path="/usr/sbin:/usr/bin:/sbin:/bin"'
_PAM = "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n"


def add_logins(host, rule=FREELY):
    if not (CACHE / "logins").is_dir():
        unavailable("this test needs sudo, fish and tcsh; run tests/hosts/unpack-managers.sh logins")
    root, copy = host.path("/etc").stat().st_uid, host.path("/run/logins")
    subprocess.run(["cp", "-a", CACHE / "logins/usr", copy], check=True)
    # Under systemd, the host's root is not the machine's.
    subprocess.run(["chown", "-hR", f"{root}:{root}", copy], check=True)
    (copy / "bin/sudo").chmod(0o4755)
    host.mount("-t", "overlay", "-o", "lowerdir=/run/logins:/usr", "overlay", "/usr")
    host.mount("-t", "tmpfs", "-o", f"mode=755,uid={root},gid={root}", "tmpfs", "/usr/local")
    host.write("/etc/pam.d/sudo", _PAM, user="root")
    host.run(
        f"""echo app:*:{APP_ID}:{APP_ID}::/home/app:/bin/sh >>/etc/passwd; echo app:x:{APP_ID}: >>/etc/group
        install -d -m 700 -o app -g app /home/app
        sed -i "s|^deploy:[^:]*|deploy:$(perl -e 'print crypt(<STDIN>, q($5$lab$))')|" /etc/passwd""",
        user="root",
        stdin=PASSWORD,
    )
    allow(host, rule)
    return host


def allow(host, rule):
    host.run("cat >/etc/sudoers; chmod 440 /etc/sudoers", user="root", stdin=f"{_DEFAULTS}\n{rule}\n")


def set_shell(host, shell):
    host.run(f"sed -i '/^deploy:/s|[^:]*$|{shell}|' /etc/passwd", user="root")
