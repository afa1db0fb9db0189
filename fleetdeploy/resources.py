"""Files that ship with the package."""

from pathlib import Path

INVENTORY_NAME = "inventory.yaml"


def bundled(name: str) -> Path:
    """A top-level file or folder of the project: inside the wheel, or in a checkout."""
    package = Path(__file__).parent
    packaged = package / "_data" / name
    return packaged if packaged.exists() else package.parent / name
