"""The kinds, by the key that names them in a check."""

from fleetdeploy.checks.run import Run
from fleetdeploy.formats.options import Options


class Kinds(Options):
    run: Run | None = None
