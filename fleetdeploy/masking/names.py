"""Which names say that their value is a credential."""

import re

_SECRET_WORDS = re.compile(
    r"passw(?:or)?d|passphrase|secret|token(?!iz)|credential|apikey|accesskey|authkey|privatekey|webhook"
    r"|(?:^|_)(?:keys?|pwd|pw|pat|psk|auth|authorization|bearer|cookie|sig|signature|salt|dsn)\d*(?:_|$)"
    r"|(?<!by)(?<!com)(?<!ssh_ask)pass\d*(?:_|$)"
)
_ABOUT_A_SECRET = re.compile(
    r"_(?:file|path|dir|name|type|command|cmd|sock|stdin|ttl|timeout|length)$|^proxy_pass$"
    r"|(?:public|pub|sort|primary|cache|host|routing|authorized)_keys?$"
)
_REFERENCE = re.compile(
    r"\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\$\(.*|`.*|(?i:true|false|yes|no|none|null)|[|>][+-]?|"
)
_PATH = re.compile(
    r"(?:~|\.{1,2}|\$\{?\w+\}?|\{\{[^{}]*\}\}|/[A-Z]?[a-z_.][a-z0-9_.-]*|\.ssh)(?:/[^/\n+=]+)+"
)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()


def is_secret_name(name: str) -> bool:
    """Whether a variable, option or key of this name holds a credential itself."""
    snake = snake_case(name).strip("_")
    return bool(_SECRET_WORDS.search(snake)) and not _ABOUT_A_SECRET.search(snake)


def is_reference(value: str) -> bool:
    """Whether the value only says where a secret comes from, as `$TOKEN` does."""
    return bool(_REFERENCE.fullmatch(_bare(value)))


def is_path(value: str) -> bool:
    return bool(_PATH.fullmatch(_bare(value)))


def is_secret(name: str, value: str) -> bool:
    """As `is_secret_name`, but a path, a reference or a count of tokens is no secret."""
    if not is_secret_name(name) or is_reference(value) or name == "PWD":
        return False
    if name.lower().endswith("tokens") and _bare(value).isdecimal():
        return False
    return "passw" in name.lower() or not is_path(value)


def _bare(value: str) -> str:
    return re.sub(r"^(?i:bearer|basic|token) +", "", value.strip("\"'\\, \t"))
