"""Runs `ansible-inventory --list`, and refuses an answer that may be less than the whole inventory."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from fleetdeploy.text import from_bytes

_PROGRAM = "ansible-inventory"
_MOST_SECONDS = 300

_SETTINGS = {
    # Without these two, a source that can't be parsed is a warning, and half of it may be listed.
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_INVENTORY_EXPORT": "false",
    "ANSIBLE_VERBOSITY": "0",
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_NOCOLOR": "true",
}
_LEFT_OUT = re.compile(
    r"\[WARNING\]: +(?:\* )?(?:Skipping|Failed to (?:parse|load)|Unable to parse|Found .* not a directory)"
)


def list_inventory(source: Path, folder: Path) -> dict[str, Any]:
    """Raises ValueError. It never quotes Ansible, whose errors quote the source, passwords and all."""
    if not source.exists():
        raise ValueError("there is no such file or folder; the path is relative to the inventory")
    program = shutil.which(_PROGRAM) or shutil.which(_PROGRAM, path=os.path.dirname(sys.executable))
    if not program:
        raise ValueError(f"`{_PROGRAM}` is not on the PATH; install ansible-core")
    plugins = _only_plugins(source)
    by_hand = (
        " ".join([*(f"{name}={value}" for name, value in plugins.items()), _PROGRAM, "--graph", "-i"])
        + f" {shlex.quote(os.path.relpath(source))}"
    )
    status, output, errors = _run([program, "--list", "-i", str(source)], folder, plugins)
    if status or _LEFT_OUT.search(errors):
        raise ValueError(f"{_trouble(status, errors)}{_origin(errors)}; for its own words, run: {by_hand}")
    try:
        # A plugin or a wrapper may print before the listing.
        listing = json.loads(output[opening.start() :] if (opening := re.search(r"(?m)^\{", output)) else "")
    except ValueError:
        listing = None
    if not isinstance(listing, dict) or not all(isinstance(entry, dict) for entry in listing.values()):
        raise ValueError(f"`{_PROGRAM}` printed something other than an inventory; try: {by_hand}")
    return listing


def _only_plugins(source: Path) -> dict[str, str]:
    """Ansible tries one plugin after another, and may read a failing script's lines as INI hosts."""
    if source.is_file():
        with source.open("rb") as file:
            is_script = file.read(2) == b"#!"
        if is_script:
            return {"ANSIBLE_INVENTORY_ENABLED": "script"}
        if source.suffix in (".yml", ".yaml", ".json"):
            return {"ANSIBLE_INVENTORY_ENABLED": "auto,yaml"}
    return {}


def _run(command: list[str], folder: Path, plugins: dict[str, str]) -> tuple[int, str, str]:
    environment = {name: value for name, value in os.environ.items() if name != "FLEETDEPLOY_DIGEST_KEY"}
    if environment.get("LC_ALL") in ("C", "POSIX"):  # Ansible starts only in a UTF-8 locale
        environment["LC_ALL"] = "C.UTF-8"
    try:
        ended = subprocess.run(
            command,
            cwd=folder,
            env=environment | _SETTINGS | plugins,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"`{_PROGRAM}` did not finish in {_MOST_SECONDS} s") from None
    except OSError as error:
        raise ValueError(f"cannot run `{_PROGRAM}`: {error.strerror}") from None
    return ended.returncode, from_bytes(ended.stdout), from_bytes(ended.stderr)


def _trouble(status: int, errors: str) -> str:
    if re.search(r"(?i)vault secrets|decrypt|vault password", errors):
        return "Ansible can't open a vault (set ANSIBLE_VAULT_PASSWORD_FILE)"
    if not status:
        return "Ansible skipped a part of it, so agents may be missing"
    if re.search(r"(?i)(?:failed|unable) to parse|parsing failed", errors):
        return "Ansible can't parse it, or its script failed"
    return f"`{_PROGRAM}` failed with status {status}"


def _origin(errors: str) -> str:
    places = re.findall(r"(?m)^Origin: (/.+?)(:\d+)?(?::\d+)?$", errors)
    return next((f" (at {os.path.relpath(path)}{line})" for path, line in places if os.path.isfile(path)), "")
