"""The connection settings in ansible.cfg and the environment, which `--list` leaves out."""

import configparser
import os
import stat
from pathlib import Path

# The variable that each stands for; its section and key; its name in the environment.
_SETTINGS = (
    ("ansible_user", "defaults", "remote_user", "ANSIBLE_REMOTE_USER"),
    ("ansible_port", "defaults", "remote_port", "ANSIBLE_REMOTE_PORT"),
    ("ansible_connection", "defaults", "transport", "ANSIBLE_TRANSPORT"),
    ("ansible_private_key_file", "defaults", "private_key_file", "ANSIBLE_PRIVATE_KEY_FILE"),
    ("ansible_ssh_args", "ssh_connection", "ssh_args", "ANSIBLE_SSH_ARGS"),
    ("ansible_ssh_common_args", "ssh_connection", "ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS"),
    ("ansible_ssh_extra_args", "ssh_connection", "ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS"),
)


def default_variables(folder: Path) -> dict[str, str]:
    """Call it once Ansible has run in `folder`, and so has accepted its config."""
    config = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
    if path := _config_file(folder):
        try:
            config.read_string(path.read_text(errors="replace"))
        except configparser.Error:
            raise ValueError(f"{path} is not valid INI") from None
    values = {
        variable: os.environ.get(name) or config.get(section, key, fallback="").strip()
        for variable, section, key, name in _SETTINGS
    }
    return {variable: _unquoted(value) for variable, value in values.items() if value}


def _config_file(folder: Path) -> Path | None:
    named = folder / os.path.expanduser(os.path.expandvars(os.environ.get("ANSIBLE_CONFIG", "")))
    candidates = [named, named / "ansible.cfg"] if os.environ.get("ANSIBLE_CONFIG") else []
    if not folder.stat().st_mode & stat.S_IWOTH:  # Ansible trusts none in a folder that anyone may write
        candidates.append(folder / "ansible.cfg")
    candidates += [Path(os.path.expanduser("~/.ansible.cfg")), Path("/etc/ansible/ansible.cfg")]
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.R_OK)), None)


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" else value
