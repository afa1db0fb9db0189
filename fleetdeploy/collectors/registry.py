"""The collectors."""

from fleetdeploy.collectors import (
    configs,
    cron,
    environments,
    files,
    locks,
    processes,
    services,
    texts,
    timers,
)
from fleetdeploy.collectors.base import Collector

# These share one script. Configs come first, as the others mask the secrets in them.
FIRST: tuple[Collector, ...] = (configs, cron, timers, services, processes, files, environments)
# These fetch what was found, and are asked again until they want nothing more.
FOLLOWING: tuple[Collector, ...] = (locks, texts)
