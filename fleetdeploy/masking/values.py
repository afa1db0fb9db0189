"""Tells a credential from a harmless value, by its name and by its shape."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

_SECRET_WORDS = regex(
    r"passw(?:or)?d|passphrase|secret|token(?!iz)|credential|apikey|accesskey|authkey|privatekey|webhook"
    r"|(?:^|_)(?:keys?|pwd|pw|pat|psk|auth|authorization|bearer|cookie|sig|signature|salt|dsn)\d*(?:_|$)"
    r"|(?<!by)(?<!com)(?<!ssh_ask)pass\d*(?:_|$)"
)
_ABOUT_A_SECRET = regex(
    r"_(?:file|path|dir|name|type|command|cmd|sock|stdin|ttl|timeout|length)$|^proxy_pass$"
    r"|(?:public|pub|sort|primary|cache|host|routing|authorized)_keys?$"
)
_REFERENCE = regex(r"\$[A-Z_][A-Z0-9_]*|\$\{\w+\}|\$\(.*|`.*|(?i:true|false|yes|no|none|null)|[|>][+-]?|")
_PATH = regex(r"(?:~|\.{1,2}|\$\{?\w+\}?|\{\{[^{}]*\}\}|/[A-Z]?[a-z_.][a-z0-9_.-]*|\.ssh)(?:/[^/\n+=]+)+")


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


_HARMLESS_SETTING = regex(
    r"(?:^|_)(?:models?|providers?|fallbacks|mode|level|type|kind|format|version|timezone|tz|locale|language"
    r"|theme|enabled|disabled|every|interval|timeout|schedule|restart|policy|backend|bind|thinking|effort"
    r"|wanted_by|after|wants|requires|on_calendar)$"
)
_QUANTITY = regex(
    r"(?:^|_)(?:port|max|min|limit|size|count|timeout|interval|retries|workers|threads|dims?|dimensions?"
    r"|tokens|chars|bytes|length|window|ms|secs?|seconds|minutes|hours|days|ttl|version)(?:_|$)"
)
_PRIVATE = regex(r"(?:^|_)(?:env|environment|headers|pin|code|passcode|otp|cv[cv]|seed|phone)(?:_|$)")
_WORD = regex(r"[\w./:+-]{0,64}", re.ASCII)
_SMALL_NUMBER = regex(r"-?\d{1,3}(?:\.\d{1,4})?")
_FLAGS = ("true", "false", "yes", "no", "on", "off")


def is_harmless(route: Sequence[str], value: Any) -> bool:
    """Unlike a command, a config's value is hidden unless it is plainly harmless. `route` leads to it."""
    if isinstance(value, list):
        return all(is_harmless(route, item) for item in value)
    if value is None or isinstance(value, bool) or value in ("", {}):
        return True
    text, names = str(value), [snake_case(name) for name in route]
    is_count_of_tokens = text.isdecimal() and re.search(r"_tokens(?:_|$)|^tokens_", names[-1])
    if any(
        _PRIVATE.search(name) or is_secret_name(name) for name in names[: -1 if is_count_of_tokens else None]
    ):
        return False
    if text.lower() in _FLAGS or _SMALL_NUMBER.fullmatch(text):
        return True
    if re.fullmatch(r"[\d.]{1,12}", text) and _QUANTITY.search(names[-1]):
        return True
    # As in `model: {default: NAME}`.
    subject = names[-2] if names[-1] in ("default", "primary") and len(names) > 1 else names[-1]
    return bool(_HARMLESS_SETTING.search(subject) and _WORD.fullmatch(text))


def may_be_secret_key(route: Sequence[str]) -> bool:
    """In `tokens: {TOKEN: owner}`, it is the last key that is the secret."""
    is_word = re.fullmatch(r"(?:[A-Z_]+|[A-Z]?[a-z_:.-]+(?:[A-Z][a-z]+)*)?\d{0,2}", route[-1])
    return len(route) > 1 and not is_word and is_secret_name(route[-2]) and route[-2].lower().endswith("s")


_SHORTEST_PASSWORD, _SHORTEST_MIXED, _SHORTEST_WORD, _SHORTEST_PRIVATE = 4, 6, 8, 12

_PASSWORD = regex(r"pass|(?:^|_)(?:pwd?|pin|psk|secret)$")
# Commands and paths are full of these, and rules match on them.
_PLAIN_SETTING = regex(
    r"(?:^|_)(?:env|environment|stage|(?:pg|db)?(?:host|hostname|user|username|database|port|name)|db|login|group"
    r"|server|domain|url|uri|endpoint|address|addr|ip|email|from|to|region|zone|bucket|project|app|namespace"
    r"|image|tag|branch|driver|adapter|engine|connection|mailer|channel|queue|scheme|schema|method|algorithm"
    r"|encryption|charset|lang|locale|timezone|tz|scope|type|mode|level|provider|model|version|header|prefix"
    r"|file|dir|path|expiry|expires|at|ttl|timeout)s?$"
)
_SEPARATORS = regex(r"[_.@:/, +-]+")
_PLAIN_PIECE = regex(
    r"\d*|(?:[a-z]{1,19}|[A-Z]{1,19})\d{,3}|[a-z]{,9}\d{1,3}[a-z]{1,2}|\d{1,4}[A-Z]|utf8mb\d"
    r"|[a-z]{,12}(?:[A-Z][a-z]{2,12}){1,4}\d?"
)
_HOST = regex(r"(?:[a-z\d_.+-]+@)?(?:[a-z\d-]+\.)+[a-z]{2,}(?::\d{1,5})?")
_NEVER = regex(
    r"(?i)true|false|none|null|enabled|disabled|localhost|password|required|optional|default"
    r"|(?-i:/[A-Z]?[a-z\d_.-]*)"
    r"|\d{1,3}(?:\.\d{1,3}){1,3}(?::\d{1,5})?|\d{4}-\d\d-\d\d[\dTZ :.+-]*"
    r"|\d{1,4} ?(?:[smhd]|ms|[kmg]i?b?)|\W*"
)
_WORDS = regex(r".{,5}|[A-Za-z_ -]{,19}|[A-Z_]+|\d+")


@frozen
class FileSecrets:
    anywhere: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()  # only where they stand alone: they may be part of any name or path
    private: frozenset[str] = frozenset()  # only in output and in diffs

    def __or__(self, other: "FileSecrets") -> "FileSecrets":
        return FileSecrets(
            self.anywhere | other.anywhere, self.words | other.words, self.private | other.private
        )

    def __len__(self) -> int:
        return len(self.anywhere) + len(self.words) + len(self.private)


def file_secrets(values: Iterable[tuple[str, str]]) -> FileSecrets:
    """Which of a secret file's values, each with its name, are masked, and how widely."""
    secrets, private = set(), set()
    for name, value in values:
        if _NEVER.fullmatch(value) or is_reference(value):
            continue
        is_setting = _PLAIN_SETTING.search(snake_case(name)) and _looks_plain(value)
        if not is_setting and _is_file_secret(name, value):
            secrets.add(value)
        if len(value) >= _SHORTEST_PRIVATE and not _is_plainly_harmless(name, value):
            private.add(value)
    words = {each for each in secrets if _WORDS.fullmatch(each)}
    return FileSecrets(frozenset(secrets - words), frozenset(words), frozenset(private - (secrets - words)))


def _looks_plain(value: str) -> bool:
    """A host, a path, or words and numbers, as in `eu-west-1`. A name alone proves nothing."""
    pieces = _SEPARATORS.split(value)
    return bool(_HOST.fullmatch(value)) or is_path(value) or all(map(_PLAIN_PIECE.fullmatch, pieces))


def _is_plainly_harmless(name: str, value: str) -> bool:
    return is_path(value) or (is_harmless([name], value) and _looks_plain(value))


def _is_file_secret(name: str, value: str) -> bool:
    is_named = is_secret(name, value)
    if (is_named or name.lower().endswith("pin")) and _PASSWORD.search(snake_case(name)):
        is_count = value.isdecimal() and is_harmless([name], value)
        return len(value) >= _SHORTEST_PASSWORD and not is_count
    if not is_named and _is_plainly_harmless(name, value):
        return False
    return len(value) >= (_SHORTEST_WORD if _WORDS.fullmatch(value) else _SHORTEST_MIXED)
