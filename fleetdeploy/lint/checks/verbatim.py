"""template-copied and crlf-shebang: files that `copy` would ship broken."""

import re
from collections.abc import Iterator

from fleetdeploy.lint.hits import Hit, Text
from fleetdeploy.lint.shipment import Shipment

_JINJA_NAME = re.compile(
    r"(?<![$@{])\{(?:\{-?|%-? *(?:if|for \w+ in)(?: not)?) *(?P<name>\w+)(?P<dot>\.\w+)?[^\n{}]*[}%]\}"
)


def check(shipment: Shipment) -> Iterator[Hit]:
    variables = shipment.fleet.inventory.variable_names
    staying_templates = {
        shipped.text
        for delivery in shipment.deliveries
        for file in delivery.files
        if file.path.endswith(".j2") and (shipped := shipment.source_of(file))
    }
    copies = (shipment.files.get(path.resolve()) for path in shipment.fleet.copied)
    for text in dict.fromkeys(shipped.text for shipped in copies if shipped):
        if re.match(rb"#![^\n]*\r\n", text.source.content):
            message = "with CRLF after `#!`, the agent finds no interpreter; save it with LF line ends"
            yield Hit.on_line(text, 1, "crlf-shebang", message)
        if text not in staying_templates:
            yield from _meant_as_template(text, variables)


def _meant_as_template(text: Text, variables: set[str]) -> Iterator[Hit]:
    """Docker, Helm and Home Assistant have braces of their own; ours hold the inventory's names."""
    for match in _JINJA_NAME.finditer(text.text):
        is_ours = match["name"] in variables or (match["name"] in ("agent", "fleet") and match["dot"])
        if text.code[match.start()] != " " and (is_ours or text.source.path.endswith(".j2")):
            message = "`copy` ships this Jinja as it is; make the step a `template`"
            yield Hit(text, *match.span(), "template-copied", message)
            return
