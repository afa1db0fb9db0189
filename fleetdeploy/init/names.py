"""What the name of a file or a folder says about it, and how `watch` must spell it to mean that alone."""

import posixpath
import re
from fnmatch import fnmatchcase

from fleetdeploy.formats.configs import format_of
from fleetdeploy.formats.locks import is_lock_path
from fleetdeploy.kinds.file.listing import Entry
from fleetdeploy.kinds.file.natures import is_script
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.regex import regex

NEVER_ENTERED = (".git", "node_modules", "__pycache__", "site-packages", ".cache", ".*_cache", ".npm", ".tox")
ALWAYS_IGNORED = ("*.log", "*.log.[0-9]*", "*.pid", "*.sock", "*.pyc", ".*.sw[op]", "nohup.out", ".DS_Store")

# Of the hidden things in a home, those that decide what runs or who may log in.
IN_THE_HOME = (
    "bin", ".local/bin", ".bin", ".scripts", ".config/systemd/user", ".config/environment.d",
    ".config/autostart", "Library/LaunchAgents", ".zshenv", ".env",
)  # fmt: skip
PROFILES = (".*profile", ".*shrc", ".bash_log*")  # globs, as a new one is read as well
# What ssh and its agent write in .ssh as they work.
SSH_STATE = ("known_hosts*", "*@*", "control*", "cm[-_]*", "sockets", "agent", "*auth_sock*")
# What a job's program reads without being told to. The programs rewrite the second lot as they work.
CREDENTIALS = (
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".gitconfig",
    ".msmtprc",
    ".aws/config",
    ".aws/credentials",
    ".s3cfg",
)
CHURNING_CREDENTIALS = (
    ".ssh/known_hosts", ".git-credentials", ".config/rclone/rclone.conf", ".config/gh/hosts.yml", ".gnupg",
    ".docker/config.json", ".kube/config",
)  # fmt: skip

_PERSONAL = regex(
    r"(?i)applications|desktop|documents|downloads?|dropbox|library|mail(?:dir)?|media|movies|music|photos"
    r"|pictures|videos|snap|go|(?:ana|mini|micro)(?:conda|forge|mamba)\d?|lost\+found|te?mp|caches?|trash"
)
_SCRATCH = regex(r"(?i)(?:.*[._-])?(?:caches?|logs?|te?mp|backups?|dumps|spool|sessions|trash)")
_OUTPUT = regex(r"(?i)(?:.*[._-])?(?:log|(?:std)?(?:out|err)|output|errors?|lock|te?mp)(?:\.txt)?")
_DATABASE = regex(r".*\.(?:db|sqlite3?|rdb|aof|duckdb)", re.DOTALL)
_CONFIG = regex(r"\.env(?:\.(?:local|prod|production))?|(?:config|settings)\.(?:json5?|ya?ml|toml|ini)")


def never_entered(path: str) -> str | None:
    """The pattern that says so."""
    return next((name for name in NEVER_ENTERED if fnmatchcase(posixpath.basename(path), name)), None)


def is_personal(path: str) -> bool:
    return bool(_PERSONAL.fullmatch(posixpath.basename(path)))


def is_scratch(path: str) -> bool:
    return bool(_SCRATCH.fullmatch(posixpath.basename(path)))


def holds_backups(path: str) -> bool:
    return is_scratch(path) and path.lower().endswith(("backup", "backups", "dumps"))


def is_passing(path: str) -> bool:
    return bool(
        re.fullmatch(r"(?i)downloads?|desktop|te?mp|caches?|trash|logs?|spool", posixpath.basename(path))
    )


def is_database(path: str) -> bool:
    return bool(_DATABASE.fullmatch(path))


def is_config(path: str) -> bool:
    return bool(_CONFIG.fullmatch(posixpath.basename(path)))


def is_memory(path: str) -> bool:
    return posixpath.basename(path.rstrip("/")) in ("MEMORY.md", "memory", "memories")


def is_notes(path: str) -> bool:
    """Where there is an AI agent, it or its jobs write these every day."""
    return bool(
        re.fullmatch(r"(?i)notes|journal|diary|reports|drafts|(?:todo|notes)\.md", posixpath.basename(path))
    )


def is_stamp(path: str) -> bool:
    return bool(re.fullmatch(r"(?i)\.?last[-_][\w-]+|.*\.(?:stamp|timestamp)", posixpath.basename(path)))


def is_output(path: str) -> bool:
    """It may well be empty, or be rotated away."""
    return bool(_OUTPUT.fullmatch(posixpath.basename(path)))


def is_token(path: str) -> bool:
    return bool(re.fullmatch(r"(?i)[\w-]*tokens?\.json", posixpath.basename(path)))


def is_code(path: str, entry: Entry) -> bool:
    return entry.type == "file" and is_script(path, entry.mode)


def is_handiwork(path: str, entry: Entry) -> bool:
    """Code, a config, a lock or a prompt, as opposed to data."""
    is_text = bool(format_of(path)) or is_lock_path(path) or path.endswith(".md")
    return is_code(path, entry) or (entry.type == "file" and is_text)


def as_path(path: str, home: str) -> str:
    key = paths.key_of(path, home)
    return f"./{key}" if re.match(r"[~$\s]", key) else key


def as_pattern(path: str, home: str) -> str:
    """With no slash in it, a pattern would match that name at any depth."""
    key = as_path(path, home)
    return escape_path(key if "/" in key else f"./{key}")


def can_be_named(path: str) -> bool:
    """`files` takes a star for a mistaken glob."""
    return "*" not in path
