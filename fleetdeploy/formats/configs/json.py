"""JSON, and the comments and trailing commas that many programs allow in a `.json` file."""

import json
import re
from typing import Any

from fleetdeploy.errors import FormatError


def read_json(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return _read_json5(text)


def _read_json5(text: str) -> Any:
    import pyjson5  # 30 ms to import

    try:
        return pyjson5.decode(text)
    except (pyjson5.Json5Exception, ValueError) as error:
        near = re.search(r"near (\d+)", str(getattr(error, "message", "")))
        line = text.count("\n", 0, int(near[1])) + 1 if near else None
        raise FormatError("this is neither valid JSON nor JSON5", line) from None
