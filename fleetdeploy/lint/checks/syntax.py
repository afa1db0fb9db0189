"""rendered-syntax: what a template renders must parse as what its destination says it is."""

import json
import posixpath
import re
import shutil
import subprocess
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from fleetdeploy.errors import CannotLookError, FormatError
from fleetdeploy.formats.yaml import check_yaml
from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.shipment import Shipment
from fleetdeploy.text import decode_file, joined, to_bytes

RULE = "rendered-syntax"

_JSON_WITH_COMMENTS = re.compile(
    r"(?:[tj]sconfig[\w.-]*|\.?devcontainer|\.eslintrc|openclaw|clawdbot|moltbot|\.vscode/\w+)\.json$"
)
_SHEBANG = re.compile(r"#! ?\S*/(?:env (?:-S )?)?(?P<shell>\w+)")
_SECONDS = 20


def check(shipment: Shipment) -> Iterator[Hit]:
    agents: dict[tuple[Text, int, str], list[str]] = defaultdict(list)
    problem_in = cache(_problem_in)
    for delivery in shipment.deliveries:
        for file in delivery.files if delivery.ready.entry.kind == "template" else ():
            shipped, text = shipment.source_of(file), decode_file(file.content, "replace")
            language = _language(file.path, text)
            if shipped and language and (error := problem_in(language, text)):
                line = error.line or 1
                agents[
                    shipped.text, line, f"line {line} of the output is not valid {language}: {error.what}"
                ].append(delivery.agent)
    for (source, line, what), names in agents.items():
        yield Hit.on_line(source, line, RULE, f"{what} (for {joined(list(dict.fromkeys(names)))})")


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
            _check_shell(language, text)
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


def _check_shell(language: str, text: str) -> None:
    """`-n` only parses. The program is ours to choose, never the shebang's."""
    program = shutil.which(language) or shutil.which(language, path="/bin:/usr/bin")
    if not program:
        raise CannotLookError(f"there is no `{language}` here to check a rendered script with; install it")
    # A script may turn extended globs on for itself, which parsing alone would not notice.
    command = [program, "-n", *(["-O", "extglob"] if language == "bash" else [])]
    try:
        result = subprocess.run(
            command, input=to_bytes(text), capture_output=True, env={"LC_ALL": "C"}, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotLookError(f"`{language} -n` did not finish; check that {program} works") from error
    if result.returncode:
        said = re.search(r"(\d+): (.*)", result.stderr.decode(errors="replace").removeprefix(program))
        raise FormatError(said[2], int(said[1])) if said else FormatError("a syntax error")
