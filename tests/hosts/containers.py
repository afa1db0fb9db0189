"""A container on an OpenSSH host, in real namespaces, with a stand-in for `docker`.

Its first process is `sleep`, which reaps nobody.
"""

from pathlib import Path

from tests.hosts.host import wait_until

IMAGE = """
mkdir -p image/bin image/proc image/dev image/etc image/root image/data; mkdir -m 1777 image/tmp
cp /bin/busybox image/bin; chroot image /bin/busybox --install -s /bin
printf 'root:x:0:0::/root:/bin/sh\\nworker:x:1000:1000::/data:/bin/sh\\n' >image/etc/passwd
printf 'root:x:0:\\nworker:x:1000:\\n' >image/etc/group; chown 1000:1000 image/data
"""


def start_container(host, name):
    """Returns its root folder."""
    host.write("/usr/local/bin/docker", Path(__file__).with_name("docker.sh").read_text(), user="root")
    host.run(
        f"""chmod +x /usr/local/bin/docker; mkdir -p /run/containers/{name}; cd /run/containers/{name}
        {IMAGE}cp -a /dev/null /dev/zero image/dev
        unshare --mount --pid --fork sh -c 'mount -n -t proc proc image/proc
          exec chroot image /bin/sh -c "touch /up; exec sleep 3000"' &
        until pgrep -P $! >pid; do sleep 0.01; done""",
        user="root",
    )
    root = host.path(f"/run/containers/{name}/image")
    wait_until((root / "up").exists)
    return root
