"""Files that ship with the package, and where the inventory is looked for."""

from pathlib import Path

INVENTORY_NAME = "inventory.yaml"


def bundled(name: str) -> Path:
    """A top-level file or folder of the project: inside the wheel, or in a checkout."""
    package = Path(__file__).parent
    packaged = package / "_data" / name
    return packaged if packaged.exists() else package.parent / name


def nearest_inventory() -> Path | None:
    candidates = (folder / INVENTORY_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)
