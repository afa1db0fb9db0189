"""Paths as GitHub reads them in SARIF and annotations: from the repository's top, with links resolved."""

import os
from pathlib import Path


def from_the_top(path: str) -> str:
    """`path` is relative to the working folder. It stays as it is outside that folder's repository."""
    here, real = Path.cwd(), Path(os.path.realpath(path))
    top = next((folder for folder in (here, *here.parents) if os.path.lexists(folder / ".git")), None)
    return real.relative_to(top).as_posix() if top and real.is_relative_to(top) else path
