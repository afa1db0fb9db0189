"""Which texts a run of lint is about."""

from collections.abc import Sequence
from pathlib import Path

from fleetdeploy.lint.hits import Text
from fleetdeploy.lint.shipment import Shipment
from fleetdeploy.lint.sources import is_prose
from fleetdeploy.model.finding import LintSource


def all_shipped(shipment: Shipment) -> list[Text]:
    return [shipment.inventory_text, *(each.text for each in shipment.everything)]


def among(shipment: Shipment, sources: Sequence[LintSource], named: Sequence[Path]) -> list[Text]:
    """These files; the inventory, as it holds the per-agent values, stands for what it ships."""
    inventory = shipment.fleet.inventory
    left_alone = {inventory.ssh_config and inventory.ssh_config.resolve()}
    # A folder walk leaves prose out, but some prose ships.
    texts = [
        each.text
        for path, each in shipment.files.items()
        if any(path.is_relative_to(one.resolve()) for one in named)
    ]
    for source in sources:
        path = Path(source.path).resolve()
        if path == inventory.path.resolve():
            texts += all_shipped(shipment)
        elif path in shipment.files:
            texts.append(shipment.files[path].text)
        elif path not in left_alone and not is_prose(path):
            texts.append(Text(source))
    return list(dict.fromkeys(texts))
