"""The inventory's text. Whatever a host said stays text, to YAML and to Jinja."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace

from fleetdeploy.frozen import mutable
from fleetdeploy.init.names import ALWAYS_IGNORED
from fleetdeploy.model.snapshot import WHOLE_AGENT
from fleetdeploy.render.renderer import is_template
from fleetdeploy.results.proposal import LISTS, Proposal, Written
from fleetdeploy.text import joined, printable

_MOST_NOTES = 30
_OPENING = """\
# fleetdeploy's inventory: the agents, and what to watch on each. Paths are relative to the agent's home.
# The login's crontab and the services that it can see are watched unless `cron` or `services` says otherwise.
version: 1
"""
_STARTER = """\
# A host is anything that `ssh` reaches, such as an alias in ~/.ssh/config.
agents:
  first:
    host: first.example  # put yours here
    # user: deploy
    # port: 22
    # groups: [workers]
    watch:
      files: [bin]

# Or take them from Ansible, as `fleetdeploy init --ansible hosts.ini` does:
# ansible_inventory: hosts.ini
"""
_NO_CHECKS = """\
# checks:
#   - {name: backup-ran, fresh: {path: backups/latest, within: 26h}}"""
_CLOSING = """\
# What may change at any time, and is no file to ignore:
{tolerate}

# Tests of health, for `check`, `drift` and every phase:
{checks}

# Changes to roll out, canary first, with `fleetdeploy phase NAME --apply`:
# phases:
#   - name: hello
#     steps:
#       - cron: {{name: hello, schedule: "0 9 * * *", command: "date >> hello.log"}}
"""
_KEEP = """\
  # `baseline` and `drift` keep copies of the watched files and jobs on each agent, in ~/.fleetdeploy, for
  # `--patch` and `restore`: up to 1 MB each and 256 MB in all. Without this line they write nothing there.
  keep: true
"""
_NO_RULES = """\
# tolerate:
#   - {kind: service, match: certbot, reason: restarts when it renews}"""
_ANSIBLE = """\
# The hosts, their groups and variables, and `become` are read from here at each command.
ansible_inventory: {path}
template_style: ansible  # templates come out as Ansible would make them
"""


@mutable
class AnsibleSource:
    path: str
    groups: Mapping[str, list[str]] = field(default_factory=dict)


def inventory_text(
    proposals: Sequence[Proposal],
    ssh_config: str | None,
    schema: str | None = None,
    *,
    keeps: bool = False,
    sudo: bool = False,
    ansible: AnsibleSource | None = None,
) -> str:
    shared = _shared([each for each in proposals if each.home])
    lines = [f"# yaml-language-server: $schema={schema}"] if schema else []
    lines += _OPENING.splitlines()
    lines += [f"ssh_config: {_scalar(ssh_config)}"] if ssh_config else []
    lines += _ANSIBLE.format(path=_quoted(ansible.path)).splitlines() if ansible else []
    lines += ["sudo: true  # for snapshots, and for every step and check that doesn't say otherwise"] * sudo
    lines += ["", "# For every agent. An agent's own `watch` adds to it.", "watch:"]
    lines += _KEEP.splitlines() if keeps else []
    lists = {**shared.watch, "ignore": dict.fromkeys(ALWAYS_IGNORED, "") | shared.watch.get("ignore", {})}
    lines += [*_watch(replace(shared, watch=lists), "  "), ""]
    if ansible:
        lines += _additions([_less(each, shared) for each in proposals], ansible.groups)
    elif proposals:
        lines.append("# The first is the canary. Give alike agents a group, as in `groups: [workers]`.")
        lines += ["agents:", *(line for proposal in proposals for line in _agent(proposal, shared))]
    else:
        lines += [*_STARTER.splitlines(), ""]
    groups = {"all": [each.name for each in proposals], **ansible.groups} if ansible else {}
    rules, checks = list(_rules(proposals, groups)), list(_checks(proposals, groups))
    tolerate = "\n".join(["tolerate:", *rules]) if rules else _NO_RULES
    closing = _CLOSING.format(
        tolerate=tolerate, checks="\n".join(["checks:", *checks]) if checks else _NO_CHECKS
    )
    return "\n".join([*lines, closing])


def _shared(proposals: Sequence[Proposal]) -> Proposal:
    """What several agents all have is said once."""
    shared = Proposal("", "")
    if len(proposals) < 2:
        return shared
    first, *others = proposals
    for key, entries in first.watch.items():
        is_equal = all(list(each.watch.get(key, ["?"])) == list(entries) for each in others)
        for entry, why in entries.items():
            # A `!` takes back what stands before it, so it can move only with its whole list.
            may_move = is_equal or not entry.startswith("!")
            if may_move and all(entry in each.watch.get(key, ()) for each in others):
                shared.add(key, entry, why)
    shared.unreviewed = first.unreviewed
    shared.switches = [key for key in first.switches if all(key in each.switches for each in others)]
    shared.commands = {
        name: run
        for name, run in first.commands.items()
        if all(each.commands.get(name) == run for each in others)
    }
    return shared


def _agent(proposal: Proposal, shared: Proposal) -> Iterator[str]:
    yield f"  {_quoted(proposal.name)}:"
    # A home can't be a template, and the host is asked for one that is left out.
    home = proposal.home if proposal.home and not is_template(proposal.home) else None
    options = {"host": proposal.host, "port": proposal.port, "user": proposal.user, "home": home}
    for key, value in options.items():
        if value:
            yield f"    {key}: {value if isinstance(value, int) else _quoted(value)}"
    yield from _comments(_notes(proposal), "    ")
    if own := list(_watch(_less(proposal, shared), "      ")):
        yield from ["    watch:", *own]
    yield ""


def _notes(proposal: Proposal) -> list[str]:
    notes = [f"NOT LOOKED AT: {gap.reason}" for gap in proposal.unknown if gap.kind == WHOLE_AGENT]
    notes += [f"found {what}" for what in proposal.found]
    return notes + [f"not watched: {what} ({why})" for what, why in proposal.left_out.items()]


def _comments(notes: Sequence[str], indent: str) -> Iterator[str]:
    yield from (f"{indent}# {printable(note)}" for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield f"{indent}# and {len(notes) - _MOST_NOTES} more"


def _additions(proposals: Sequence[Proposal], groups: Mapping[str, list[str]]) -> Iterator[str]:
    """What Ansible's groups and hosts add to the top. A host that is like its group is not named."""
    rest, of_groups = {each.name: each for each in proposals}, {}
    for group, names in sorted(groups.items(), key=lambda each: -len(each[1])):
        seen = [rest[name] for name in names if rest[name].home]
        of_groups[group] = shared = seen[0] if len(names) == len(seen) == 1 else _shared(seen)
        # An empty `cron` or `services` must not switch the default off for a host that wasn't seen.
        if len(seen) == len(names) > 1:
            empty = (key for key in seen[0].watch if all(each.watch.get(key) == {} for each in seen))
            shared.watch |= {key: {} for key in empty}
        rest |= {each.name: _less(each, shared) for each in seen}
    holders = defaultdict(list)
    for each in proposals:
        for note in _notes(replace(each, found=[])):
            holders[note].append(each.name)
    yield from _comments([f"{joined(names, most=3)}: {note}" for note, names in holders.items()], "")
    for key, additions in {"groups": of_groups, "agents": rest}.items():
        watches = {name: own for name, each in additions.items() if (own := list(_watch(each, "      ")))}
        if watches:
            yield from [
                f"# What these of Ansible's {'groups' if key == 'groups' else 'hosts'} add.",
                f"{key}:",
            ]
            for name, own in watches.items():
                yield from [f"  {_quoted(name)}:", "    watch:", *own]
            yield ""


def _less(proposal: Proposal, shared: Proposal) -> Proposal:
    lists = {}
    for key, entries in proposal.watch.items():
        rest = {entry: why for entry, why in entries.items() if entry not in shared.watch.get(key, ())}
        # An empty `cron` or `services` switches the default off.
        if rest or (key in ("cron", "services") and key not in shared.watch):
            lists[key] = rest
    switches = [key for key in proposal.switches if key not in shared.switches]
    commands = {name: run for name, run in proposal.commands.items() if name not in shared.commands}
    return replace(proposal, watch=lists, switches=switches, commands=commands)


def _watch(proposal: Proposal, indent: str) -> Iterator[str]:
    for key in (key for key in LISTS if key in proposal.watch):
        is_owned = key == "agent_owned"
        entries = {
            _flow(
                {"path": entry, "review": False} if is_owned and entry in proposal.unreviewed else entry
            ): why
            for entry, why in proposal.watch[key].items()
        }
        line = f"{indent}{key}: [{', '.join(entries)}]"
        if len(line) <= 110 and not any(entries.values()):
            yield line
        else:
            yield f"{indent}{key}:"
            for entry, why in entries.items():
                yield f"{indent}  - {entry}" + (f"  # {printable(why)}" if why else "")
    yield from (f"{indent}{key}: true" for key in proposal.switches)
    if proposal.commands:
        yield f"{indent}commands:"
        yield from (f"{indent}  {name}: {_scalar(run)}" for name, run in proposal.commands.items())


def _rules(proposals: Sequence[Proposal], groups: Mapping[str, list[str]]) -> Iterator[str]:
    for comment in dict.fromkeys(comment for each in proposals for comment in each.tolerate):
        yield f"  # {comment}"
        for rule in _with_agents({each.name: each.tolerate.get(comment, []) for each in proposals}, groups):
            yield f"  - {_flow(rule)}"


def _checks(proposals: Sequence[Proposal], groups: Mapping[str, list[str]]) -> Iterator[str]:
    names = Counter[str]()
    for check in _with_agents({each.name: each.checks for each in proposals}, groups):
        names[name := check["name"]] += 1
        named = {**check, "name": name if names[name] == 1 else f"{name}-{names[name]}"}
        for number, (key, value) in enumerate(named.items()):
            yield f"  {' ' if number else '-'} {key}: {_flow(value)}"


def _with_agents(
    by_agent: Mapping[str, Sequence[Written]], groups: Mapping[str, list[str]]
) -> Iterator[Written]:
    """Each rule or check once. It names those that have it, unless they are all of several."""
    holders: dict[str, tuple[Written, list[str]]] = {}
    for agent, own in by_agent.items():
        for each in own:
            holders.setdefault(_flow(each), (each, []))[1].append(agent)
    for each, names in holders.values():
        terms, left = list[str](), dict.fromkeys(names)
        for group, members in sorted(groups.items(), key=lambda group: -len(group[1])):
            if set(names) >= set(members) and not left.keys().isdisjoint(members):
                terms, left = [*terms, group], {name: None for name in left if name not in members}
        is_for_all = terms == ["all"] or 1 < len(set(names)) == len(by_agent)
        yield each if is_for_all else {**each, "agents": [*terms, *left]}


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return _flow(value[0]) if len(value) == 1 else f"[{', '.join(map(_flow, value))}]"
    return _scalar(value) if isinstance(value, str) else json.dumps(value)


def _scalar(text: str) -> str:
    if is_template(text):
        text = re.sub(r"[{\r]", lambda found: "{{ %r }}" % found[0], text)  # noqa: UP031
    return _quoted(text)


def _quoted(text: str) -> str:
    is_keyword = re.fullmatch(r"(?i)null|true|false|yes|no|on|off|y|n|\.inf|\.nan", text)
    if re.fullmatch(r"(?:[A-Za-z/_]|\.[A-Za-z/])[A-Za-z0-9_./-]*", text) and not is_keyword:
        return text
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable():
        return character
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"
