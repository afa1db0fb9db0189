"""Starts supervisord, runit, s6 and OpenRC on a test host, each with the same services."""

from tests.managers.support import SECRET

FOREVER = f"exec env TOKEN={SECRET} sleep 3000"
SUPERVISORD = """\
[supervisord]
logfile=/dev/null
logfile_maxbytes=0
pidfile=%(here)s/pid
[unix_http_server]
file=%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl=unix://%(here)s/socket
[include]
files = conf.d/*.conf ; a comment
"""
FOLDERS = {"runit": "/srv/runit services", "s6": "/srv/s6"}
SCANNERS = {"runit": "runsvdir", "s6": "s6-svscan"}


def program(name, command=FOREVER, more=""):
    return f"[program:{name}]\ncommand=sh -c '{command}'\nstartsecs=0\nstdout_logfile=NONE\n{more}"


def start_supervisord(host, folder, programs, user=None, daemon="supervisord"):
    host.write(f"{folder}/my.conf", SUPERVISORD, user=user)
    for name, text in programs.items():
        host.write(f"{folder}/conf.d/{name}.conf", text, user=user)
    host.run(f"cd '{folder}' && {daemon} -c my.conf", user=user)


def start_scanner(host, manager, folder, commands, user=None):
    scripts = "".join(
        f"mkdir -p {name}; printf '#!/bin/sh\\n%s\\n' '{command}' >{name}/run; chmod +x {name}/run\n"
        for name, command in commands.items()
    )
    start = f"setsid {SCANNERS[manager]} '{folder}' >/dev/null 2>&1 & echo $! >'{folder}.pid'"
    host.run(f"mkdir -p '{folder}'; (cd '{folder}'\n{scripts}); {start}", user=user)


def start_openrc(host, scripts):
    """Those that are given no `command` sleep."""
    for number, (name, more) in enumerate(scripts.items()):
        text = f"command=/bin/sleep\ncommand_args={4000 + number}\npidfile=/run/{name}.pid\n"
        text += "" if "supervisor" in more else "command_background=yes\n"
        host.write(f"/etc/init.d/{name}", f"#!/sbin/openrc-run\n{text}{more}\n", user="root")
    host.run(
        """mkdir -p /etc/runlevels/default /etc/conf.d /run/openrc; : >/run/openrc/softlevel
        echo rc_cgroup_mode=none >/etc/rc.conf; : >/etc/insserv.conf; chmod +x /etc/init.d/*
        ln -s /etc/init.d/* /etc/runlevels/default; openrc default""",
        user="root",
    )
