"""`.env` files."""

import io
import re
from typing import Any

from fleetdeploy.formats.configs.tree import OTHER_LINES, Verbatim, is_name


def read_env(text: str) -> dict[str, Any]:
    from dotenv.parser import parse_stream

    values: dict[str, Any] = {}
    for line in parse_stream(io.StringIO(text)):
        written = line.original.string.strip()
        if line.key and line.value is not None and is_name(line.key, line.value):
            # '$HOME' stays as it is, where "$HOME" is expanded.
            is_literal = "$" in line.value and re.match(r"[^=]*=\s*'", written)
            values[line.key] = Verbatim(line.value) if is_literal else line.value
        elif line.key or line.error:
            values.setdefault(OTHER_LINES, []).append(written)
    return values
