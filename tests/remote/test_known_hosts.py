"""Our reading of known_hosts, held against `ssh-keygen -F`."""

import random
import re
import subprocess

import pytest

from fleetdeploy.remote.ssh.known_hosts import lines_for
from tests.remote.support import keygen

HOSTS = ["web", "web.example", "[web]:2222", "[web.example]:22022", "10.0.0.7", "[::1]:2222", "fe80::1", "db"]
PATTERNS = [
    *HOSTS,
    "WEB",
    "*",
    "*.example",
    "w?b",
    "[web]:*",
    "[w]eb",
    "10.0.0.?",
    "!web",
    "!*.example",
    "we",
    "",
]
SHAPES = [
    "{} {}",
    "  {}\t{} a remark",
    "@revoked {} {}",
    "@cert-authority {} {}",
    "# {} {}",
    "{} {}\r",
    "{}",
    "",
]


@pytest.mark.parametrize("is_hashed", [False, True])
def test_it_finds_the_lines_that_openssh_finds(tmp_path, is_hashed):
    keygen("-q", "-t", "ed25519", "-N", "", "-C", "", "-f", tmp_path / "key")
    key, file, chance = (tmp_path / "key.pub").read_text().strip(), tmp_path / "known_hosts", random.Random(7)
    names = (",".join(chance.sample(PATTERNS, chance.randint(1, 3))) or "other" for _ in range(400))
    shapes = SHAPES[:4] if is_hashed else SHAPES
    file.write_text("\n".join(chance.choice(shapes).format(each, key) for each in names))
    if is_hashed:
        keygen("-H", "-f", file)
    text = file.read_bytes().decode()

    for host in HOSTS:
        theirs = subprocess.run(["ssh-keygen", "-F", host, "-f", file], capture_output=True, text=True).stdout
        numbers = [int(number) for number in re.findall(r"(?m)^# Host .* line (\d+)", theirs)]

        assert len(numbers) > 10
        assert [number for number, _ in lines_for(host, text)] == numbers
