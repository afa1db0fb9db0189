"""Lines up the agents' records, whose very names may hold an agent's own values."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field

from fleetdeploy.compare.peer import Peer
from fleetdeploy.compare.voting import Form, OwnValues, shown
from fleetdeploy.frozen import mutable
from fleetdeploy.kinds.aspects import Holding
from fleetdeploy.kinds.registry import KINDS, kind_named
from fleetdeploy.model.snapshot import LISTING, Section


@mutable
class Item:
    """One thing, across the agents. An agent that is in none of the three could not be asked."""

    kind: str
    source: str
    key: str
    held: dict[str, Holding]
    lacking: list[str] = field(default_factory=list)
    unwatched: list[str] = field(default_factory=list)


def items_of(peers: Mapping[str, Peer], own: Mapping[str, OwnValues]) -> Iterator[Item]:
    for kind in KINDS:
        sources = {
            name: [each.source for each in peer.state.sections_of(kind)] for name, peer in peers.items()
        }
        for source, by_agent in _aligned(sources, own).items():
            sections = {name: peers[name].state.sections[kind, each] for name, each in by_agent.items()}
            whole = Item(kind, source, source, {})
            _sort_out(whole, sections, peers, own)
            if whole.held:
                yield whole
            yield from _records(whole, sections, peers, own)


def _aligned(names: Mapping[str, Collection[str]], own: Mapping[str, OwnValues]) -> dict[str, dict[str, str]]:
    """Each name is read in the way that the most agents share. One that none shares stays as it is."""
    plain = Counter(name for each in names.values() for name in each)
    forms = {
        (agent, name): [(name,)] if plain[name] == len(names) else list(own[agent].forms(name))
        for agent, each in names.items()
        for name in each
    }
    counts = Counter(form for each in forms.values() for form in each)

    def merit(form: Form) -> tuple[int, bool, int, Form]:
        return counts[form], (len(form) > 1) == (counts[form] > 1), -len(shown(form)), form

    aligned: dict[Form, dict[str, str]] = defaultdict(dict)
    for (agent, name), each in forms.items():
        aligned[max(each, key=merit)][agent] = name
    return {shown(form): aligned[form] for form in sorted(aligned, key=shown)}


def _spellings(name: str, holder: OwnValues, other: OwnValues) -> list[str]:
    return [text for form in holder.forms(name) if (text := other.filled(form))]


def _sort_out(
    whole: Item, sections: dict[str, Section], peers: Mapping[str, Peer], own: Mapping[str, OwnValues]
) -> None:
    """A source that an agent lacks is one finding, and not one for each key. Jobs are told one by one."""
    holder, seen = next(iter(sections.items()))
    is_told_singly = kind_named(seen.kind).is_told_singly
    for name, peer in peers.items():
        state, section = peer.state, sections.get(name)
        if any(state.is_hidden(seen.kind, each) for each in _spellings(seen.source, own[holder], own[name])):
            sections.pop(name, None)
        elif section is None and seen.found_in and _is_told_elsewhere(seen, peers[holder], peer):
            continue
        elif section is None and not (
            seen.found_in in state.sections or (seen.kind, seen.source) in state.not_running
        ):
            whole.unwatched.append(name)
        elif section is None and is_told_singly:
            sections[name] = Section(seen.kind, seen.source, {})
        elif section is None or (section.absent and not is_told_singly):
            whole.lacking.append(name)
            sections.pop(name, None)
    if whole.lacking or whole.unwatched:
        whole.held = {name: peers[name].holding(each, each.source) for name, each in sections.items()}
        if not any(list(kind_named(seen.kind).comparable(each)) for each in sections.values()):
            whole.held = {}


def _is_told_elsewhere(seen: Section, holder: Peer, other: Peer) -> bool:
    """By the file that it was found as, or by the runtime's profiles."""
    if seen.found_in == LISTING or not seen.found_in or other.state.is_hidden(*seen.found_in):
        return True
    ours, theirs = (peer.state.sections.get(seen.found_in) for peer in (holder, other))
    return bool(ours and theirs and ours.records.keys() - theirs.records.keys())


def _records(
    whole: Item, sections: Mapping[str, Section], peers: Mapping[str, Peer], own: Mapping[str, OwnValues]
) -> Iterator[Item]:
    kind = kind_named(whole.kind)
    prefixes = {name: kind.keys.prefix(section.source) for name, section in sections.items()}
    unreadable = {name: kind.unreadable(peers[name].state) for name in sections}
    names = {
        name: [key.removeprefix(prefixes[name]) for key in kind.comparable(each)]
        for name, each in sections.items()
    }
    for key, by_agent in _aligned(names, own).items():
        held = {
            name: peers[name].holding(sections[name], prefixes[name] + each)
            for name, each in by_agent.items()
        }
        item = Item(whole.kind, whole.source, kind.keys.prefix(whole.source) + key, held)
        holder, example = next(iter(held.items()))
        fields = example.records[0] if example.records else {}
        for name in (name for name in sections if name not in held):
            keys = _spellings(example.key, own[holder], own[name])
            if any(map(unreadable[name], keys)):
                continue
            is_watched = any(sections[name].watches(each, fields) for each in keys)
            (item.lacking if is_watched else item.unwatched).append(name)
        yield item
