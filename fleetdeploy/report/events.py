"""Reports as JSON Lines, for monitoring."""

import json
from collections.abc import Sequence

from fleetdeploy.model.events import monitoring_lines
from fleetdeploy.model.result import Report


def reports_events(reports: Sequence[Report], stand_in: str) -> str:
    """The `stand_in` id ties together the events of a command that is no run."""
    lines = []
    for report in reports:
        for part in report.parts:
            for line in monitoring_lines(part, part.run or report.run or stand_in):
                # What the phases did as declared has had its events.
                if part is not report.whole or line["severity"] != "info":
                    lines.append(json.dumps(line) + "\n")
    return "".join(lines)
