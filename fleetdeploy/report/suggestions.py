"""What would let a report's changes pass, and no others: rules for `expect`.

A hint gets pasted unread, so none covers a loss. What would allow a loss is offered apart, one at a time.
"""

import json
import re

from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.registry import kind_named
from fleetdeploy.model import paths
from fleetdeploy.model.patterns import escape_path
from fleetdeploy.results.result import Report

_YAML_WORDS = ("null", "true", "false")
_HOME = "{{ agent.home }}"


def expect_line(report: Report) -> str | None:
    """For the changes that lose nothing, as a YAML list on one line."""
    rules = _rules(report, are_losses=False)
    return f"[{', '.join(rules)}]" if rules else None


def loss_rules(report: Report) -> list[str]:
    return _rules(report, are_losses=True)


def _rules(report: Report, *, are_losses: bool) -> list[str]:
    if report.command not in ("phase", "resume", "wrap", "exec"):
        return []
    rules: dict[str, None] = {}
    for agent in report.agents:
        failing = [
            change
            for change in agent.changes
            if change.status == "unexpected" and report.fails(change) and change.is_loss == are_losses
        ]
        files = {change.key: change for change in failing if change.is_path}
        for change in failing:
            if not _follows_from_another(change, files):
                rules[_rule(change, agent.home or "/")] = None
    return list(rules)


def pattern_of(change: Change) -> str:
    """For a command line."""
    return _showable(_anchored(change.key), "?") if change.is_path else _showable(change.key, "*")


def path_for_inventory(key: str) -> str:
    return _scalar(_inert(_anchored(key), "?"))


def _follows_from_another(change: Change, files: dict[str, Change]) -> bool:
    """A rule for a folder covers what is in it."""
    if not change.is_path or change.change == "changed":
        return False
    above = paths.ancestors(paths.normal(change.key))
    folders = (files.get(folder[1:] if change.key[0] != "/" else folder) for folder in above)
    return any(folder and folder.change == change.change for folder in folders)


def _rule(change: Change, home: str) -> str:
    parts = {"kind": change.kind, "change": change.change, "match": _match(change, home)}
    source, to = kind_named(change.kind).narrowing(change)
    parts |= {"source": _inert(source, "*")} if source else {}
    written = {name: _scalar(value) for name, value in parts.items()}
    if to:
        written["to"] = "{" + ", ".join(f"{name}: {_scalar(value)}" for name, value in to.items()) + "}"
    # An edit that was harmless on the canary may empty the file on the next agent.
    if change.change == "changed" or (change.change == "added" and change.is_loss):
        written["loss"] = json.dumps(change.is_loss)
    return "{" + ", ".join(f"{name}: {value}" for name, value in written.items()) + "}"


def _match(change: Change, home: str) -> str:
    if not change.is_path:
        # With the home as a variable, the canary's rule serves the other agents too.
        inert = _inert(change.key, "*")
        return inert if home == "/" else re.sub(rf"(?<![\w/]){re.escape(home)}(?=/|\s|$)", _HOME, inert)
    return _inert(_anchored(change.key), "?")


def _anchored(key: str) -> str:
    """A pattern for this file alone."""
    return escape_path(key if "/" in key and key[0] not in "~$" else f"./{key}")


def _inert(text: str, wildcard: str) -> str:
    """A wildcard stands in for whatever Jinja would read, too."""
    return _showable(re.sub(r"\{(?=[{%#])", wildcard, text), wildcard)


def _showable(text: str, wildcard: str) -> str:
    """A wildcard stands in for whatever a terminal couldn't show."""
    return "".join(character if character.isprintable() else wildcard for character in text)


def _scalar(text: str) -> str:
    is_plain = (
        re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() not in _YAML_WORDS and not text.isdecimal()
    )
    return text if is_plain else json.dumps(text, ensure_ascii=False)
