"""The collectors."""

from fleetdeploy.collectors import (
    configs,
    cron,
    environments,
    locks,
    processes,
    services,
    texts,
    timers,
)
from fleetdeploy.collectors.base import Collector

# These share one script with `Files`. Configs come first, as the others mask the secrets in them.
FIRST: tuple[Collector, ...] = (configs, cron, timers, services, processes, environments)
# Their records quote commands, and are compared by digests. So they can mask what the secret files hold.
QUOTING: tuple[Collector, ...] = (cron, timers)
# These fetch what was found, and are asked again until they want nothing more.
FOLLOWING: tuple[Collector, ...] = (locks, texts)
