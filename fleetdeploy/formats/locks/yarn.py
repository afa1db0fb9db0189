"""yarn.lock: one name for two formats."""

import re

from fleetdeploy.formats.locks import yarn_berry, yarn_classic
from fleetdeploy.model.package import Package


def read(text: str) -> list[Package]:
    is_berry = re.search(r'^"?__metadata"?:', text, re.MULTILINE)
    return yarn_berry.read(text) if is_berry else yarn_classic.read(text)
