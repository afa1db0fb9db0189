"""What `init` watches on a whole server, where it is root."""

import re

from fleetdeploy import shell
from fleetdeploy.init.names import can_be_named
from fleetdeploy.init.survey import Survey
from fleetdeploy.model.watch import SYSTEM_PACKAGES
from fleetdeploy.results.proposal import Proposal

UNSEEN = "/etc, system packages, accounts, mounts, the firewall, and other users' crontabs and keys"
FOLDERS = ("/etc", "/usr/local/bin", "/usr/local/sbin", "/usr/local/etc")
_HOMES = {"/home": "/home/*", "/Users": "/Users/*", "/root": "/root"}
# What programs write in /etc as they work.
_STATE = (
    "/etc/ld.so.cache", "/etc/adjtime", "/etc/.pwd.lock", "/etc/.updated", "/etc/.etckeeper", "/etc/mailcap",
    "/etc/fake-hwclock.data", "/etc/lvm/archive", "/etc/lvm/backup", "/etc/lvm/cache", "/etc/udev/hwdb.bin",
    "/etc/cups/subscriptions.conf", "/etc/cups/subscriptions.conf.O", "/etc/printcap", "/etc/blkid.tab",
    "/etc/apt/apt.conf.d/01autoremove-kernels", "/etc/mtab",
)  # fmt: skip
_OF_ROOT = ("/root/.bashrc", "/root/.profile", "/usr/local/share/ca-certificates")
_LINUX, _LIVE = "/proc/sys/net", "/etc/letsencrypt/live"
_NEEDED = {
    **dict.fromkeys(("/backup", "/backups", "/srv/backup", "/srv/backups", "/var/backups"), "backups"),
    **dict.fromkeys(
        ("/vmlinuz", "/initrd.img", "/boot/vmlinuz", "/boot/initrd.img"), "the next boot needs it"
    ),
}
PATHS = (*FOLDERS, *_HOMES, *_NEEDED, *_OF_ROOT, *_STATE, _LINUX)

# Those that open a host up, or that a deploy tunes. Many others count or move by themselves.
_SYSCTLS = (
    "net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding", "net.ipv4.conf.all.rp_filter",
    "net.ipv4.conf.all.accept_redirects", "net.ipv4.tcp_syncookies", "net.core.somaxconn",
    "kernel.randomize_va_space", "kernel.kptr_restrict", "kernel.core_pattern", "fs.protected_symlinks",
    "vm.swappiness", "vm.overcommit_memory", "vm.max_map_count",
)  # fmt: skip
# A broken config shows only at the next start.
_CONFIG_TESTS = {"sshd": "sshd -t", "sudoers": "visudo -cq", "nginx": "nginx -tq"}
_LONGEST_WARNING = 14 * 86400
_KEYS_FIT = (
    f'm=; for k in {_LIVE}/*/privkey.pem; do for c in "${{k%/*}}/cert.pem" "${{k%/*}}/fullchain.pem"; do '
    '[ ! -f "$k" ] || [ ! -f "$c" ] || '
    '[ "$(openssl x509 -noout -pubkey -in "$c")" = "$(openssl pkey -pubout -passin pass: -in "$k")" ] || '
    'm="$m $c"; done; done'
)


def propose(proposal: Proposal, found: Survey) -> None:
    for folder in (each for each in FOLDERS if each in found.paths):
        proposal.add("files", folder)
    usual = [f"{homes}/.ssh/authorized_keys*" for top, homes in _HOMES.items() if top in found.paths]
    others = (
        path for path in found.authorized_keys if not re.match(r"/(?:root|(?:home|Users)/[^/]+)/\.ssh/", path)
    )
    for path in (*usual, *filter(can_be_named, others)):
        proposal.add("files", path, "who may log in")
    for top, homes in _HOMES.items():
        for folder in (homes, f"{homes}/.ssh") if top in found.paths and top != "/root" else ():
            proposal.add("presence", folder, "sshd refuses a login whose folders anyone may write")
    for path in (each for each in _NEEDED if each in found.paths):
        proposal.add("presence", path, _NEEDED[path])
    for path in (each for each in _OF_ROOT if each in found.paths):
        proposal.add("files", path)
    for path in (each for each in _STATE if each in found.paths):
        proposal.add("ignore", path, "a program's own state")
    proposal.add("environments", SYSTEM_PACKAGES)
    proposal.switches += ["accounts", "mounts"]
    proposal.commands |= _firewall(found)
    if "sysctl" in found.programs and _LINUX in found.paths:
        proposal.commands["sysctl"] = f"sysctl -e {' '.join(_SYSCTLS)}"
    for name in (name for name in _CONFIG_TESTS if name in found.sound_configs):
        proposal.checks.append({"name": f"{name}-config", "run": _CONFIG_TESTS[name]})
    if found.certificates:
        proposal.checks.append(_expiry_check(found.certificates))


def _firewall(found: Survey) -> dict[str, str]:
    """Less counters, times, and the bans that fail2ban adds and lifts."""
    commands, programs = {}, found.programs
    if "nft" in programs:
        bans = " | sed '/^table .* f2b-/,/^}/d; /chain f2b-/,/}$/d; /f2b-/d'" * (
            "fail2ban-client" in programs
        )
        commands["firewall"] = f"nft -s list ruleset{bans}"
    legacy = found.has_legacy_iptables and "iptables-legacy-save" in programs
    if legacy or ("iptables-save" in programs and not commands):
        save = "iptables-legacy-save" if legacy else "iptables-save"
        commands["iptables" if commands else "firewall"] = rf"{save} | sed '/^#/d; /f2b-/d; s/ \[[0-9:]*]$//'"
    if "pfctl" in programs and not commands:
        commands["firewall"] = "pfctl -q -s rules"
    return commands


def _expiry_check(lifetimes: dict[str, float]) -> dict[str, object]:
    """certbot renews with a third of the time left, so at a sixth it has failed to for a while."""
    seconds = int(min(_LONGEST_WARNING, max(0, min(lifetimes.values()) / 6)))
    words = dict.fromkeys(
        f"{_LIVE}/*/cert.pem" if path.startswith(f"{_LIVE}/") else shell.quote(path) for path in lifetimes
    )
    test = f'openssl x509 -noout -checkend {seconds} -in "$c" >/dev/null 2>&1 || s="$s $c"'
    telling = '[ -z "$s" ] || ! echo "missing, unreadable or expiring:$s"'
    command = f"s=; for c in {' '.join(words)}; do {test}; done; {telling}"
    if any(path.startswith(f"{_LIVE}/") for path in lifetimes):
        command = (
            f'{_KEYS_FIT}; [ -z "$m" ] || echo "privkey.pem is not the key of:$m"; {command} && [ -z "$m" ]'
        )
    return {"name": "certificates", "during": ["check", "drift"], "run": command}
