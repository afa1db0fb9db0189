"""`init`: looks at hosts, and writes a first inventory."""

import contextlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from fleetdeploy.errors import InputError, Problem
from fleetdeploy.init.trial import Trial
from fleetdeploy.init.writing import AnsibleSource, inventory_text
from fleetdeploy.inventory.ansible import list_inventory
from fleetdeploy.inventory.inventory import AgentEntry
from fleetdeploy.inventory.json_schema import SCHEMA_NAME, schema_text
from fleetdeploy.inventory.load import is_ansibles, load_inventory
from fleetdeploy.inventory.views import FleetView
from fleetdeploy.model.snapshot import WHOLE_AGENT, Gap
from fleetdeploy.regex import regex
from fleetdeploy.report.commands.init import InitSummary
from fleetdeploy.resources import INVENTORY_NAME
from fleetdeploy.results.proposal import Proposal
from fleetdeploy.snapshot.workspace import Workspace

_WORD = r"[^\s'`\"$\\;&<>|(){}\[\],*?!/=:-][^\s'`\"$\\;&<>|(){}\[\],*?!/=:]*"
_ADDRESS = r"[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*(?:%\w+)?"
_TARGET = regex(
    rf"(?:(?P<name>{_WORD})=)?(?:ssh://)?(?:(?P<user>{_WORD})@)?"
    rf"(?:(?P<bare>{_ADDRESS})|(?:\[(?P<address>{_ADDRESS})\]|(?P<host>{_WORD}))(?::(?P<port>[0-9]{{1,5}}))?)/?"
)


def write_inventory(
    workspace: Workspace,
    hosts: Sequence[str],
    port: int | None,
    ssh_config: Path | None,
    pause: float,
    *,
    keeps: bool,
    sudo: bool,
    ansible: Path | None = None,
) -> InitSummary:
    if workspace.limit or workspace.assignments:
        raise InputError(Problem("`init` takes neither --limit nor --var", hint="name the hosts"))
    if ansible and (hosts or port):
        hint = "add other hosts under `agents` afterwards"
        raise InputError(Problem("with --ansible, the hosts and their ports are Ansible's", hint=hint))
    for host in (host for host in hosts if os.path.isfile(host) and is_ansibles(Path(host))):
        raise InputError(Problem("this is Ansible's inventory, and no host", host, "put --ansible before it"))
    path, proposals = workspace.named_inventory or Path(INVENTORY_NAME), proposals_for(hosts, port)
    _require_new(path)
    config = _seen_from(path, ssh_config) if ssh_config else None
    source, lister = AnsibleSource(_seen_from(path, ansible)) if ansible else None, cache(list_inventory)

    def drafted() -> FleetView:
        text = inventory_text(proposals, config, sudo=sudo, ansible=source)
        return FleetView(load_inventory(path, content=text.encode(), lister=lister))

    if source:
        try:
            inventory = drafted().inventory
        except InputError as error:  # its place is in a file that was never written
            raise InputError(
                *(replace(each, where=f"--ansible {ansible}") for each in error.problems)
            ) from None
        proposals, source.groups = list(map(_from_ansible, inventory.agents.values())), inventory.groups
    if looked_at := [each for each in proposals if not each.unknown]:
        workspace.view = drafted()
        agents = [workspace.view.inventory.agents[each.name] for each in looked_at]
        with workspace.progress() as progress, workspace.connected(agents, progress, stores=False) as fleet:
            Trial(fleet, looked_at, drafted).fill_in(pause, keeps=keeps)
    drafted()
    _write_new(path, inventory_text(proposals, config, SCHEMA_NAME, keeps=keeps, sudo=sudo, ansible=source))
    with contextlib.suppress(InputError):  # one that is there will do, and so will none
        _write_new(path.with_name(SCHEMA_NAME), schema_text())
    is_found = path.absolute() == Path(os.environ.get("FLEETDEPLOY_INVENTORY") or INVENTORY_NAME).absolute()
    return InitSummary(str(path), "" if is_found else f" -i {shlex.quote(str(path))}", proposals)


def _from_ansible(agent: AgentEntry) -> Proposal:
    options = agent.options
    proposal = Proposal(agent.name, options.host or agent.name, options.user, options.port)
    proposal.unknown = [
        Gap(agent.name, WHOLE_AGENT, f"{what}; {hint}") for what, hint in agent.ansible.obstacles
    ]
    if trouble := agent.ansible.become_trouble:
        proposal.left_out["what needs `become`"] = f"{trouble}; give it `sudo` under `agents`"
    return proposal


def _require_new(path: Path) -> None:
    if is_ansibles(path):
        hint = f"run `fleetdeploy init --ansible {shlex.quote(str(path))}`"
        raise InputError(
            Problem("this is Ansible's inventory, and -i names the file to write", str(path), hint)
        )
    if os.path.lexists(path):
        hint = "`init` never overwrites; name another file with -i, and copy over what you want"
        raise InputError(Problem("this exists", str(path), hint))
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        hint = "name another with -i"
        raise InputError(Problem("its folder doesn't exist, or can't be written", str(path), hint))


def _write_new(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(Problem(f"cannot write it: {error.strerror}", str(path))) from error


def _seen_from(inventory: Path, file: Path) -> str:
    """Spelt so that it also holds in a teammate's checkout, where it can."""
    file, folder = Path(os.path.abspath(file)), Path(os.path.abspath(inventory)).parent
    if file.is_relative_to(folder):
        return os.path.join("." if file.name.startswith("~") else "", file.relative_to(folder))
    home = Path(os.path.expanduser("~"))
    return f"~/{file.relative_to(home)}" if file.is_relative_to(home) else str(file)


def proposals_for(targets: Sequence[str], default_port: int | None) -> list[Proposal]:
    """An agent goes by its host, and where that is shared also by its user and port."""
    parsed = (_parsed(text, number, default_port) for number, text in enumerate(targets, 1))
    proposals = list({(each.name, each.user, each.host, each.port): each for each in parsed}.values())
    logins = Counter((each.host, each.user) for each in proposals)
    users = Counter(host for host, _ in logins)
    for each in proposals:
        user = each.user if users[each.host] > 1 else None
        port = each.port if logins[each.host, each.user] > 1 else None
        words = "-".join(str(word) for word in (user, each.host, port) if word)
        each.name = re.sub(r":|^(?=all$)", "_", each.name or words)
    for name, count in Counter(each.name for each in proposals).items():
        if count > 1:
            raise InputError(Problem(f"two hosts would be called `{name}`", hint="name one, as in NAME=HOST"))
    return proposals


def _parsed(text: str, number: int, default_port: int | None) -> Proposal:
    match = _TARGET.fullmatch(text)
    if not match or not text.isprintable() or "@" in (match["host"] or ""):
        # It is not quoted, as the usual mistake is user:password@host.
        hint = "write an alias, or [NAME=][USER@]HOST[:PORT]"
        raise InputError(Problem("this is no host", f"HOST number {number}", hint))
    port = int(match["port"]) if match["port"] else default_port
    if port is not None and not 0 < port < 65536:
        raise InputError(Problem("a port is a number from 1 to 65535", text))
    host = match["host"] or match["address"] or match["bare"]
    return Proposal(match["name"] or "", host, match["user"], port)
