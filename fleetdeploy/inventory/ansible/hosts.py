"""Ansible's hosts and groups as agents, with what our own inventory adds to them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from fleetdeploy.formats.options import as_list
from fleetdeploy.inventory.ansible.config import default_variables
from fleetdeploy.inventory.ansible.connection import HostVariables, connection_of
from fleetdeploy.inventory.ansible.listing import list_inventory
from fleetdeploy.inventory.inventory import FromAnsible
from fleetdeploy.inventory.references import mapping
from fleetdeploy.render.renderer import Renderer
from fleetdeploy.text import printable

_IMPLICIT = ("all", "ungrouped")


@dataclass
class Imported:
    agents: dict[str, Any] = field(default_factory=dict)  # as if they had been written under `agents`
    groups: list[str] = field(default_factory=list)  # the empty ones too
    details: dict[str, FromAnsible] = field(default_factory=dict)


def import_hosts(source: Path, folder: Path, own_agents: Mapping[str, Any], renderer: Renderer) -> Imported:
    """Raises ValueError."""
    listing = list_inventory(source, folder)
    variables = mapping(listing.pop("_meta", {}).get("hostvars"))
    groups_of, depths = _memberships(listing)
    if not groups_of:
        raise ValueError("Ansible finds no host in it")
    group_names = _our_names([group for group in depths if group not in _IMPLICIT], "groups")
    imported, defaults = Imported(groups=list(group_names.values())), default_variables(folder)
    for host, name in _our_names(groups_of, "hosts").items():
        own = {key: value for key, value in mapping(own_agents.get(name)).items() if value is not None}
        known = HostVariables(host, defaults | mapping(variables.get(host)), renderer)
        connection = connection_of(host, known, own, folder)
        # As in Ansible, a child group's variables win over its parent's.
        rising = sorted(groups_of[host] & group_names.keys(), key=lambda group: (depths[group], group))
        groups = [group_names[group] for group in rising]
        added = [group for group in as_list(own.get("groups")) if group not in groups]
        imported.agents[name] = connection.keys | own | {"groups": [*sorted(groups), *added]}
        imported.details[name] = FromAnsible(
            (*groups, *added), tuple(connection.ssh_arguments), tuple(connection.obstacles)
        )
    return imported


def _memberships(listing: Mapping[str, Any]) -> tuple[dict[str, set[str]], dict[str, int]]:
    """Each host's groups, parents included, in the order that Ansible lists them; and each group's depth."""
    parents: dict[str, set[str]] = defaultdict(set)
    for group, entry in listing.items():
        parents.setdefault(group, set())
        for child in as_list(entry.get("children")):
            parents[str(child)].add(group)
    try:
        downwards = list(TopologicalSorter(parents).static_order())
    except CycleError:
        raise ValueError("one of its groups is its own child") from None
    depths: dict[str, int] = {}
    lineage: dict[str, set[str]] = {}
    for group in downwards:
        depths[group] = max((depths[parent] + 1 for parent in parents[group]), default=0)
        lineage[group] = {group}.union(*(lineage[parent] for parent in parents[group]))
    groups_of: dict[str, set[str]] = defaultdict(set)
    for group in _in_listed_order(listing):
        for host in as_list(listing.get(group, {}).get("hosts")):
            groups_of[str(host)] |= lineage[group]
    return groups_of, depths


def _in_listed_order(listing: Mapping[str, Any]) -> list[str]:
    """The listing's keys are sorted, while its lists of children keep the source's order."""
    seen: dict[str, None] = {}
    waiting = [*reversed(list(listing)), *(["all"] if "all" in listing else [])]
    while waiting:
        if (group := waiting.pop()) not in seen:
            seen[group] = None
            waiting += map(str, reversed(as_list(listing.get(group, {}).get("children"))))
    return list(seen)


def _our_names(theirs: Iterable[str], what: str) -> dict[str, str]:
    """--limit gives a meaning to some characters that Ansible allows, such as an IPv6 address's colons."""
    owners: dict[str, str] = {}
    for name in theirs:
        ours = re.sub(r"[\s,:*?\[\]!&{}]|^-|^(?=all$)", "_", printable(name))
        if owners.setdefault(ours, name) != name:
            raise ValueError(f"two of its {what} would both be called `{ours}` here; rename one")
    return {name: ours for ours, name in owners.items()}
