"""Which of the inventory's agents keep their jobs in one crontab."""

from collections import defaultdict
from collections.abc import Hashable

from fleetdeploy.inventory.agent_view import AgentView
from fleetdeploy.inventory.fleet_view import FleetView
from fleetdeploy.inventory.inventory import Agent
from fleetdeploy.model.crontab_users import CrontabUsers

_THE_LOGINS_HOME = "/~"  # it is not known without connecting, and is the same for one login


class SharedCrontabs:
    """It goes by the inventory alone, so that --limit can't change the answer."""

    def __init__(self, view: FleetView) -> None:
        groups: dict[Hashable, list[Agent]] = defaultdict(list)
        for agent in view.inventory.agents.values():
            groups[_crontab_of(view, agent)].append(agent)
        self._groups = {agent.name: group for group in groups.values() for agent in group}

    def users(self, agent: Agent, home: str, login_home: str) -> CrontabUsers:
        others = {
            each.name: each.home or login_home for each in self._groups[agent.name] if each.name != agent.name
        }
        return CrontabUsers(agent.name, home, home if agent.options.crontab else login_home or home, others)


def _crontab_of(view: FleetView, agent: Agent) -> Hashable:
    options, file = agent.options, None
    if options.crontab:
        file = AgentView(
            view, agent, agent.home or _THE_LOGINS_HOME, view.inventory.mistakes()
        ).crontab_file()
    login = None if agent.is_local else (options.host or agent.name, options.port, options.user)
    return login, agent.ansible.ssh_arguments, options.container and options.container.model_dump_json(), file
