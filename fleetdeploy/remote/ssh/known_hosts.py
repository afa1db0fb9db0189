"""Finds a host's lines in known_hosts, as `ssh-keygen -F` does. That would be a process for each host."""

import base64
import hmac
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from fleetdeploy.regex import regex

_LINE = regex(r"[ \t]*(?:@\S+[ \t]+)?(?P<hosts>[^\s#@]\S*)[ \t]+\S+[ \t]+\S")


def lines_for(host: str, text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each. `host` is as in `web`, or `[web]:2222`."""
    for number, line in enumerate(text.split("\n"), 1):
        if (found := _LINE.match(line)) and _names(found["hosts"], host):
            yield number, line.split()


def _names(hosts: str, host: str) -> bool:
    if hosts.startswith("|1|"):
        with suppress(ValueError):
            salt, digest = map(base64.b64decode, hosts[3:].split("|"))
            return hmac.digest(salt, host.encode(), "sha1") == digest
    patterns, host = hosts.lower().split(","), host.lower()
    if not re.search(r"[*?!]", hosts):
        return host in patterns
    fitting = [each for each in patterns if fnmatchcase(host, each.removeprefix("!").replace("[", "[[]"))]
    return bool(fitting) and not any(each.startswith("!") for each in fitting)
