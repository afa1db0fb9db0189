"""Holds the steps' promises against what was observed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetdeploy.diff.files import FileSight
from fleetdeploy.diff.rules import COMPANIONS
from fleetdeploy.model import paths
from fleetdeploy.model.change import Change, ChangeType
from fleetdeploy.model.declared import Effect
from fleetdeploy.model.snapshot import AgentState, Fields, Gap

_OF_A_LINK_ITSELF = ("type", "leads_to", "target")
_ANY_FIELD = frozenset({"type", *COMPANIONS["type"]})


def _holds(wanted: Fields, fields: Fields) -> bool:
    return all(fields.get(name) == value for name, value in wanted.items())


class Promises:
    """The state that all the steps together promise: where two touch one record, the later wins."""

    def __init__(self, effects: Sequence[Effect], before: AgentState, after: AgentState) -> None:
        self._before, self._after = before, after
        self._scopes = [state.files.scope for state in (after, before) if state.files and state.files.scope]
        self._final: dict[tuple[str, str, str], list[Effect]] = {}
        self._cleared: dict[str, str] = {}  # the folders that a step removed, and which step
        self._folders: dict[str, str] = {}  # the folders that a step needs, and which step
        for effect in effects:
            self._add(effect)

    def _places(self, kind: str, key: str, *, follow: bool = False) -> list[str]:
        """For a file, where it really is: now, and before if a link has moved since."""
        if kind != "file" or not self._scopes:
            return [key]
        return list(dict.fromkeys(scope.real_path(key, follow=follow) for scope in self._scopes))

    def _add(self, effect: Effect) -> None:
        place = self._places(effect.kind, effect.key)[0]
        identity = (effect.kind, effect.source, place)
        if effect.kind == "file" and effect.want is None:
            self._cleared[place] = effect.step
            for known in [
                known for known in self._final if known[0] == "file" and paths.is_under(known[2], place)
            ]:
                del self._final[known]
        elif effect.kind == "file" and self._scopes:
            above = list(paths.ancestors(place))
            self._folders |= dict.fromkeys(above, effect.step)
            if not self._cleared.keys().isdisjoint([place, *above]):
                effect = replace(effect, may_change=_ANY_FIELD)
            for folder in self._cleared.keys() & set(above):
                self._final.pop(("file", effect.source, folder), None)
        earlier = self._final.setdefault(identity, [])
        rivals = [other for other in earlier if other.only == effect.only]
        earlier[:] = [*(other for other in earlier if other.only != effect.only), _merged(rivals, effect)]
        if effect.follow and (real := self._places("file", effect.key, follow=True)[0]) != place:
            # The file that the link leads to may be watched under its own name too.
            want = {
                name: value for name, value in (effect.want or {}).items() if name not in _OF_A_LINK_ITSELF
            }
            self._final["file", effect.source, real] = [replace(effect, want=want, follow=False)]

    def step_behind(self, change: Change) -> str | None:
        """The step that declared exactly this change, if any."""
        for place in self._places(change.kind, change.key):
            for effect in self._final.get((change.kind, change.source, place), ()):
                if self._explains(effect, change):
                    return effect.step
            if change.kind == "file" and change.change == "removed":
                for folder in self._cleared.keys() & set(paths.ancestors(place)) if self._scopes else ():
                    return self._cleared[folder]
            if (
                change.kind == "file"
                and change.change == "added"
                and change.is_folder
                and place in self._folders
            ):
                return self._folders[place]
        return None

    def _explains(self, effect: Effect, change: Change) -> bool:
        if change.after is None:
            if effect.want is None:
                return _holds(effect.only, change.before or {})
            return (
                effect.kind == "cron" and self._shortfall(effect) is None
            )  # a duplicate that the step merged
        if not effect.want or not _holds(effect.want, change.after):
            return False
        if change.before is None or ("type" in change.fields and "type" in effect.want):
            return _holds(effect.if_added, change.after) and len(self._records(self._after, effect)) == 1
        allowed = set(effect.want) | effect.may_change
        allowed |= {name for name, value in effect.may_become.items() if change.after.get(name) == value}
        allowed |= {
            other
            for name in ("owner", "uid", "group", "gid")
            if name in effect.want
            for other in COMPANIONS[name]
        }
        return set(change.fields) <= allowed

    def broken(self) -> Iterator[Change | Gap]:
        """Each promise that doesn't hold, or that can't be checked and isn't already unknown."""
        sight, agent = FileSight(self._after), self._after.name
        for effect in self._distinct():
            if self._after.is_hidden(effect.kind, effect.source) or (
                effect.kind == "file" and sight.is_unreadable(effect.key)
            ):
                continue
            if (effect.kind, effect.source) not in self._after.sections:
                yield Gap(
                    agent,
                    effect.kind,
                    f"{effect.step} could not be verified: nothing answered",
                    effect.source,
                )
            elif shortfall := self._shortfall(effect):
                was, now = (
                    next(iter(self._records(state, effect)), None) for state in (self._before, self._after)
                )
                change: ChangeType = "removed" if effect.want is None else "changed" if was else "added"
                reason = f"{effect.step} declared it, but {shortfall}"
                yield Change(
                    agent,
                    effect.kind,
                    change,
                    effect.key,
                    effect.source,
                    was,
                    now,
                    status="missing",
                    reason=reason,
                )

    def _distinct(self) -> list[Effect]:
        every = (effect for effects in self._final.values() for effect in effects)
        return list(
            {(effect.kind, effect.source, effect.key, str(effect.only)): effect for effect in every}.values()
        )

    def _records(self, state: AgentState, effect: Effect) -> list[Fields]:
        section = state.sections.get((effect.kind, effect.source))
        records = section.records.get(effect.key, []) if section else []
        return [fields for fields in records if _holds(effect.only, fields) and "variable" not in fields]

    def _shortfall(self, effect: Effect) -> str | None:
        records = self._records(self._after, effect)
        if effect.want is None:
            return "it is still there" if records else None
        if len(records) != 1:
            return f"it is there {len(records)} times" if records else "it is not there"
        (now,) = records
        for name, value in effect.want.items():
            if now.get(name) != value:
                if name in ("digest", "size", "_digest"):
                    return f"its {'command' if name == '_digest' else 'content'} is not what the step wrote"
                return f"`{name}` is {now.get(name)}" + ("" if value is None else f", not {value}")
        for was in self._records(self._before, effect):
            if any(was.get(name) == now.get(name) for name in effect.must_change):
                return "it did not happen"
        return None


def _merged(earlier: list[Effect], later: Effect) -> Effect:
    if not earlier or earlier[0].want is None or later.want is None:
        return later
    first, first_want = earlier[0], earlier[0].want
    if not later.want:
        return first
    if first_want.get("type") != later.want.get("type"):
        return later
    # An owner by name replaces one by number.
    replaced = {
        other for name in ("owner", "uid", "group", "gid") if name in later.want for other in COMPANIONS[name]
    }
    return replace(
        later,
        want={name: value for name, value in first_want.items() if name not in replaced} | dict(later.want),
        may_change=first.may_change | later.may_change,
        may_become={**first.may_become, **later.may_become},
    )
