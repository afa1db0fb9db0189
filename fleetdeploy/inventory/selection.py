"""Picks agents by names, groups and globs, as `--limit` and `agents:` do."""

import re
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from fleetdeploy.errors import did_you_mean

NAMES_NO_AGENT = "this names no agent"


def terms_of(expressions: Iterable[str]) -> list[str]:
    """`a,b`, and Ansible's `a:b`; `a&b` and `a!b` are `a,&b` and `a,!b`."""
    spaced = (re.sub(r"(?<!\[)([&!])\s*", r",\1", expression) for expression in expressions)
    return [term.strip() for expression in spaced for term in re.split(r"[,:]", expression) if term.strip()]


def select(expressions: Iterable[str], agents: Collection[str], groups: Mapping[str, list[str]]) -> list[str]:
    """The agents in inventory order. Raises ValueError for a term that names nothing."""
    terms = terms_of(expressions)
    if not terms:
        raise ValueError(NAMES_NO_AGENT)
    added = [term for term in terms if term[0] not in "&!"]
    chosen = {name for term in added or ["all"] for name in _members(term, agents, groups)}
    for term in terms:
        if term[0] == "&":
            chosen &= _members(term[1:], agents, groups)
        elif term[0] == "!":
            chosen -= _members(term[1:], agents, groups)
    return [name for name in agents if name in chosen]


def named_outright(expressions: Iterable[str]) -> set[str]:
    """The terms that ask for something. A glob is among them only as its own text, which names no agent."""
    return {term.removeprefix("&") for term in terms_of(expressions) if term[0] != "!"}


def _members(term: str, agents: Collection[str], groups: Mapping[str, list[str]]) -> set[str]:
    if term == "all":
        return set(agents)
    named_groups = [name for name in groups if fnmatchcase(name, term)]
    members = {name for name in agents if fnmatchcase(name, term)}
    if not members and not named_groups:
        hint = did_you_mean(term, [*agents, *groups]) or "`fleetdeploy agents` lists them"
        raise ValueError(f"no agent or group matches `{term}`; {hint}")
    return members.union(*(groups[name] for name in named_groups))
