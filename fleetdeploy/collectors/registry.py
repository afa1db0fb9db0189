"""The collectors."""

from fleetdeploy.collectors import cron, environments, files, locks, processes, systemd
from fleetdeploy.collectors.base import Collector

# These share one script.
FIRST: tuple[Collector, ...] = (cron, systemd, processes, files, environments)
# These fetch what was found, and are asked again until they want nothing more.
FOLLOWING: tuple[Collector, ...] = (locks,)
