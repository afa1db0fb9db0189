"""Real hosts with something to look at."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.relay import SlowLink
from tests.hosts.lab import Lab
from tests.hosts.openssh import OpenSshHost

JOBS, PACKAGES = 5, 50
_FILES_IN_A_FOLDER = 100
# A file that changed in the last moments is not yet trusted to be unchanged.
SETTLING_SECONDS = 3


@dataclass(frozen=True)
class Fleet:
    """Each host's `tree` holds `files` files. `links` are the slow links that lead to them, if any."""

    lab: Lab
    hosts: Sequence[OpenSshHost]
    files: int
    links: Sequence[SlowLink] = ()

    @property
    def names(self) -> list[str]:
        return [host.name for host in self.hosts]

    def first(self, count: int) -> "Fleet":
        return replace(self, hosts=self.hosts[:count])

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.lab.folder))

    def sessions_begun(self) -> int:
        return sum(host.log().count("Starting session: ") for host in self.hosts)

    @contextlib.contextmanager
    def far_away(self, round_trip: float, bytes_per_second: float = float("inf")) -> Iterator["Fleet"]:
        links = [SlowLink(host.name, host.port, round_trip, bytes_per_second) for host in self.hosts]
        try:
            for host, link in zip(self.hosts, links, strict=True):
                self._lead(host, link.port)
            yield replace(self, links=links)
        finally:
            for host, link in zip(self.hosts, links, strict=True):
                self._lead(host, host.port)
                link.close()

    def _lead(self, host: OpenSshHost, port: int) -> None:
        self.lab.configure(host.name, Port=port)
        self.lab.known_hosts(host.name).write_text(f"[127.0.0.1]:{port} {host.host_key}\n")


@contextlib.contextmanager
def started(count: int, files: int, file_bytes: int = 4096) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, contextlib.closing(Lab(Path(folder))) as lab:
        hosts = [lab.host(f"host{number}") for number in range(count)]
        for host in hosts:
            # ssh would otherwise pick a post-quantum exchange, which Paramiko lacks and which costs more.
            lab.configure(host.name, KexAlgorithms="curve25519-sha256@libssh.org")
            host.configure_sshd("Subsystem sftp internal-sftp")
            _furnish(host, files, file_bytes)
        time.sleep(SETTLING_SECONDS)
        yield Fleet(lab, hosts, files)


def lock_file(release: int = 0) -> str:
    """A uv.lock in which one package follows `release`."""
    packages = (
        f'[[package]]\nname = "package-{number}"\nversion = "1.{number or release}.0"\n'
        'source = { registry = "https://index.example/simple" }\n'
        for number in range(PACKAGES)
    )
    return "\n".join(["version = 1\nrevision = 3\n", *packages])


def edit_quietly(host: OpenSshHost, count: int) -> list[str]:
    """Changes the content of some files, and neither their size nor their mtime. Returns their paths."""
    paths = [f"tree/1/file{number:02}" for number in range(count)]
    host.run(f"""set -e; for path in {" ".join(paths)}; do
        touch -r $path /tmp/times
        head -c 16 /dev/urandom | base64 | dd of=$path conv=notrunc 2>/dev/null
        touch -r /tmp/times $path
    done""")
    return paths


def _furnish(host: OpenSshHost, files: int, file_bytes: int) -> None:
    host.write("app/uv.lock", lock_file())
    jobs = "".join(f"{number} 7 * * * bin/job-{number}\n" for number in range(JOBS))
    host.run("crontab -; sleep 86400 &", stdin=jobs)
    folders, folder_bytes = files // _FILES_IN_A_FOLDER, _FILES_IN_A_FOLDER * file_bytes
    for first in range(1, folders + 1, 1000):
        host.run(f"""set -e; for folder in $(seq -f tree/%g {first} {min(first + 999, folders)}); do
            mkdir -p $folder
            base64 /dev/urandom | head -c {folder_bytes} | split -d -b {file_bytes} - $folder/file
        done""")
