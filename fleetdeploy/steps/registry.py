"""The steps, by the key that names them in a phase."""

from fleetdeploy.steps.base import Step
from fleetdeploy.steps.copy import Copy
from fleetdeploy.steps.cron import Cron
from fleetdeploy.steps.remove import Remove
from fleetdeploy.steps.run import Run
from fleetdeploy.steps.service import Service
from fleetdeploy.steps.symlink import Symlink
from fleetdeploy.steps.template import Template

STEPS: dict[str, type[Step]] = {
    "template": Template,
    "copy": Copy,
    "remove": Remove,
    "symlink": Symlink,
    "cron": Cron,
    "service": Service,
    "run": Run,
}
