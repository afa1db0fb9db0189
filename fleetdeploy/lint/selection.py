"""Which texts a run of lint is about."""

from collections.abc import Sequence
from pathlib import Path

from fleetdeploy.lint.hits import Text
from fleetdeploy.lint.shipment import Shipment
from fleetdeploy.lint.sources import is_for_agents
from fleetdeploy.model.finding import LintSource


def all_shipped(shipment: Shipment) -> list[Text]:
    return [shipment.inventory_text, *(each.text for each in shipment.everything)]


def among(shipment: Shipment, sources: Sequence[LintSource], named: Sequence[Path]) -> list[Text]:
    """These files; the inventory, as it holds the per-agent values, stands for what it ships."""
    inventory = shipment.fleet.inventory
    left_alone = [inventory.ssh_config] if inventory.ssh_config else []
    if inventory.options.ansible_inventory:
        hosts = inventory.folder / inventory.options.ansible_inventory
        left_alone += [hosts, hosts.parent / "host_vars", hosts.parent / "group_vars"]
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
        elif is_for_agents(source) and not any(path.is_relative_to(each.resolve()) for each in left_alone):
            texts.append(Text(source))
    # A template fails where the file that it includes does.
    for shipped in shipment.files.values():
        if shipped.path and shipped.is_template and shipped.text in texts:
            included = (
                shipment.files.get(path.resolve()) for path in inventory.renderer.included_by(shipped.path)
            )
            texts += [each.text for each in included if each]
    return list(dict.fromkeys(texts))
