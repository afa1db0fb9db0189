"""What a file's name and mode say of who writes it."""

import posixpath
import re

from fleetdeploy.formats.locks import is_lock_path
from fleetdeploy.model.patterns import PathPatterns
from fleetdeploy.model.watch import BUILT_IN_SECRET
from fleetdeploy.regex import regex

_CODE = regex(r".*\.(?:(?:ba|z|k)?sh|py|[cm]?[jt]sx?|rb|pl|php|lua|go|rs|java|service|timer)", re.DOTALL)
_SETTING = regex(
    r"(?i)\.(?:ya?ml|toml|ini|cfg|cnf|conf|env|properties|json[5c]|md|pem|crt|key|tf\w*|so|jar|wasm)(?:\.|$)"
    r"|config|settings|secret|credential|passw|token|auth|account|(?<![a-z])(?:keys?|env|local|prod)(?![a-z])"
    r"|^\.ht|^\.git|^\..*(?:rc|profile)$|^(?:package|composer)\.json$|^(?:make|docker|proc|caddy)file"
)
_SECRET = PathPatterns(BUILT_IN_SECRET, "/")


def is_script(path: str, mode: str) -> bool:
    return bool(int(mode, 8) & 0o100 or _CODE.fullmatch(path))


def may_be_state(path: str, mode: str) -> bool:
    """No code, config, lock or secret. Every edit of those counts, whoever makes it."""
    is_a_setting = _SETTING.search(posixpath.basename(path)) or re.search(
        r"^/etc/|/\.?(?:conf|config|secrets)/", path
    )
    return not (is_a_setting or is_script(path, mode) or is_lock_path(path) or _SECRET.matches(path))
