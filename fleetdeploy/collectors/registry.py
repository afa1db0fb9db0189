"""The collectors. Each round is one script; a later round may fetch what an earlier one found."""

from fleetdeploy.collectors import cron, files, locks, processes, systemd
from fleetdeploy.collectors.base import Collector

ROUNDS: tuple[tuple[Collector, ...], ...] = (
    (cron, systemd, processes, files),
    (locks,),
)
