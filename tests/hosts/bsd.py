"""An OpenSSH host whose tools behave as the manuals of macOS or FreeBSD say, as neither can run here.

It has bash as `sh`, no /proc, and on its PATH only what those systems have. The login is root.
"""

from pathlib import Path

_COMMON = (
    "awk cat chmod chown cp crontab cut date dd find grep head id ln ls mkdir mktemp rm rmdir sed sleep sort "
    "tail test touch tr true wc"
)
_DIFFERING = "env mv pgrep ps readlink stat uname xargs"
_OWN = {"Darwin": "perl shasum", "FreeBSD": ""}
_IMITATED = {"Darwin": "", "FreeBSD": "sha256"}


def pretend_bsd(lab, name, system):
    host = lab.host(name)
    host.write("/opt/bin/imitate", Path(__file__).with_name("bsd-tools.sh").read_text(), user="root")
    host.configure_sshd(f"SetEnv PATH=/opt/bin SYSTEM={system}")
    host.run(
        f"""cd /opt/bin; chmod +x imitate; ln -s /bin/bash sh
        for tool in {_COMMON} {_OWN[system]}; do ln -s /usr/bin/$tool .; done
        for tool in {_IMITATED[system]} {_DIFFERING}; do ln -s imitate $tool; done
        mkdir /opt/proc; mount -n --bind /proc /opt/proc; mount -n -t tmpfs tmpfs /proc""",
        user="root",
    )
    host.user, host.home = "root", "/root"
    lab.configure(name, User="root")
    return host
