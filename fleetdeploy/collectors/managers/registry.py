"""The service managers, by the names that `watch.services` and a record's source use."""

from fleetdeploy.collectors.managers.base import Manager
from fleetdeploy.collectors.managers.containers import Containers
from fleetdeploy.collectors.managers.launchd import Launchd
from fleetdeploy.collectors.managers.openrc import OpenRc
from fleetdeploy.collectors.managers.pm2 import Pm2
from fleetdeploy.collectors.managers.runit import Runit
from fleetdeploy.collectors.managers.s6 import S6
from fleetdeploy.collectors.managers.supervisord import Supervisord
from fleetdeploy.collectors.managers.systemd import Systemd

MANAGERS: dict[str, Manager] = {
    manager.name: manager
    for manager in (
        Systemd("systemd-user"),
        Systemd("systemd"),
        Launchd("launchd-user"),
        Launchd("launchd"),
        Supervisord(),
        Pm2(),
        Runit(),
        S6(),
        OpenRc(),
        Containers("docker"),
        Containers("podman"),
    )
}
