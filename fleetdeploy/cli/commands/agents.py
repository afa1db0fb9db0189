"""`agents`."""

from fleetdeploy.cli.invocation import Invocation
from fleetdeploy.errors import Exit
from fleetdeploy.report.commands.agents import AgentList


def agents(invocation: Invocation) -> Exit:
    return invocation.emit(AgentList(invocation.view.limited(invocation.limit)), "clean", is_the_point=True)
