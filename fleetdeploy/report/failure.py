"""What a command prints if it ends with no result. It imports little, as an import may be what failed."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from fleetdeploy.errors import Exit, Problem
from fleetdeploy.frozen import frozen
from fleetdeploy.regex import regex

# As hints name a command. One with a placeholder, such as HOST..., can't be run.
_COMMAND = regex(r"`(fleetdeploy [a-z -]+)`|: (fleetdeploy [\w -]+)$")


@frozen
class Failure:
    code: Exit
    problems: Sequence[Problem]

    def json(self, command: str | None) -> str:
        error = {
            "message": "\n".join(map(str, self.problems)),
            "problems": list(map(asdict, self.problems)),
        }
        named = (found for each in self.problems for found in _COMMAND.finditer(each.hint or ""))
        commands = list(dict.fromkeys(found[1] or found[2] for found in named))
        content = {"format": 1, "command": command, "verdict": "unknown", "error": error, "next": commands}
        return json.dumps(content, indent=1) + "\n"
