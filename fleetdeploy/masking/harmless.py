"""Which config values may be shown. Unlike a command, a value is hidden unless it is plainly harmless."""

import re
from collections.abc import Sequence
from typing import Any

from fleetdeploy.masking.names import is_secret_name, snake_case

_SETTING = re.compile(
    r"(?:^|_)(?:models?|providers?|fallbacks|mode|level|type|kind|format|version|timezone|tz|locale|language"
    r"|theme|enabled|disabled|every|interval|timeout|schedule|restart|policy|backend|bind|thinking|effort"
    r"|wanted_by|after|wants|requires|on_calendar)$"
)
_QUANTITY = re.compile(
    r"(?:^|_)(?:port|max|min|limit|size|count|timeout|interval|retries|workers|threads|dims?|dimensions?"
    r"|tokens|chars|bytes|length|window|ms|secs?|seconds|minutes|hours|days|ttl|version)(?:_|$)"
)
_PRIVATE = re.compile(r"(?:^|_)(?:env|environment|headers|pin|code|passcode|otp|cv[cv]|seed|phone)(?:_|$)")
_WORD = re.compile(r"[\w./:+-]{0,64}", re.ASCII)
_SMALL_NUMBER = re.compile(r"-?\d{1,3}(?:\.\d{1,4})?")
_FLAGS = ("true", "false", "yes", "no", "on", "off")


def is_harmless(route: Sequence[str], value: Any) -> bool:
    """`route` holds the keys that lead to the value."""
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
    return bool(_SETTING.search(subject) and _WORD.fullmatch(text))


def may_be_secret_key(route: Sequence[str]) -> bool:
    """In `tokens: {TOKEN: owner}`, it is the last key that is the secret."""
    is_word = re.fullmatch(r"(?:[A-Z_]+|[A-Z]?[a-z_:.-]+(?:[A-Z][a-z]+)*)?\d{0,2}", route[-1])
    return len(route) > 1 and not is_word and is_secret_name(route[-2]) and route[-2].lower().endswith("s")
