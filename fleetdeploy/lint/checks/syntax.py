"""rendered-syntax: what a template renders must parse as what its destination says it is."""

import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.yaml import check_yaml
from fleetdeploy.lint.checks.shell_syntax import SHELLS, check_script, surely_valid
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.shipment import Shipment
from fleetdeploy.text import decode_file, joined

RULE = "rendered-syntax"

_JSON_WITH_COMMENTS = re.compile(
    r"(?:[tj]sconfig[\w.-]*|\.?devcontainer|\.eslintrc|openclaw|clawdbot|moltbot|\.vscode/\w+)\.json$"
)
_SHEBANG = re.compile(r"#! ?\S*/(?:env (?:-S )?)?(?P<shell>\w+)")


def check(shipment: Shipment) -> Iterator[Hit]:
    rendered = list(_rendered(shipment))
    valid = {
        name: surely_valid(name, list({text for language, text, *_ in rendered if language == name}))
        for name in SHELLS
    }
    agents: dict[tuple[Text, int, str], list[str]] = defaultdict(list)
    problem_in = cache(_problem_in)
    for language, text, source, agent in rendered:
        if text not in valid.get(language, ()) and (error := problem_in(language, text)):
            line = error.line or 1
            what = f"line {line} of the output is not valid {language}: {error.what}"
            agents[source, line, what].append(agent)
    for (source, line, what), names in agents.items():
        yield Hit.on_line(source, line, RULE, f"{what} (for {joined(list(dict.fromkeys(names)))})")


def _rendered(shipment: Shipment) -> Iterator[tuple[str, str, Text, str]]:
    """The language, text, template and agent of each output that can be parsed."""
    for delivery in shipment.deliveries:
        for file in delivery.files if delivery.ready.entry.kind == "template" else ():
            shipped, text = shipment.source_of(file), decode_file(file.content, "replace")
            if shipped and (language := _language(file.path, text)):
                yield language, text, shipped.text, delivery.agent


def _language(path: str, text: str) -> str | None:
    if shebang := _SHEBANG.match(text):
        return {"sh": "sh", "dash": "sh", "ash": "bash", "bash": "bash"}.get(shebang["shell"])
    by_extension = {
        ".json": "JSON",
        ".yaml": "YAML",
        ".yml": "YAML",
        ".toml": "TOML",
        ".sh": "bash",
        ".bash": "bash",
    }
    return None if _JSON_WITH_COMMENTS.search(path) else by_extension.get(posixpath.splitext(path)[1].lower())


def _problem_in(language: str, text: str) -> FormatError | None:
    parsers: dict[str, Callable[[str], object]] = {
        "JSON": json.loads,
        "YAML": check_yaml,
        "TOML": tomllib.loads,
    }
    try:
        if language in parsers:
            parsers[language](text)
        else:
            check_script(language, text)
    except FormatError as error:
        return error
    except json.JSONDecodeError as error:
        return FormatError(error.msg, error.lineno)
    except (ValueError, RecursionError) as error:
        place = re.fullmatch(r"(?s)(.*) \(at line (\d+), column \d+\)", str(error))
        return (
            FormatError(place[1], int(place[2])) if place else FormatError(str(error), text.count("\n") + 1)
        )
    return None
