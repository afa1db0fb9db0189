"""What the rest of the program may ask of a kind of record. Each answer has a default."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from fleetdeploy.frozen import frozen
from fleetdeploy.kinds.aspects import MASKED_PART, Aspect, Holding, Holdings, definition_aspects, texts_of
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.differences import Difference, by_key, changed_fields
from fleetdeploy.kinds.fields import KEYED, LOCAL, OF_A_CHANGE, UNLABELLED, VOLATILE, Field, Trait
from fleetdeploy.kinds.keys import TextKeys
from fleetdeploy.kinds.losses import Loss
from fleetdeploy.kinds.promises import Promises
from fleetdeploy.masking import MASK
from fleetdeploy.model.declared import Declared
from fleetdeploy.model.snapshot import AgentState, Fields, Records, Section
from fleetdeploy.model.watch import Named
from fleetdeploy.text import joined

if TYPE_CHECKING:
    from fleetdeploy.formats.options import Options
    from fleetdeploy.formats.yaml import Route
    from fleetdeploy.kinds.scan import Collector, Scan

Read = Callable[[str], str]  # renders a text of the inventory, or raises a ValueError that says why not

_MOST_PARTS = 6


class Written(Protocol):
    """`watch` as the fleet, an agent's groups and the agent itself write it."""

    home: str

    def text(self, source: str) -> str: ...

    def path(self, source: str) -> str: ...

    def glob(self, source: str) -> str:
        """A path that may have wildcards."""

    def pattern(self, source: str) -> str: ...

    def crontab_file(self) -> str | None: ...

    def levels(self, key: str) -> list[tuple[Route, Any]]:
        """Each level's value for a key, and where it stands. The agent's own comes last."""

    def listed(self, key: str, read: Read) -> tuple[str, ...]:
        """All levels' lists of texts, joined and rendered."""

    def rendered(self, text: str, at: Route, read: Read) -> str | None:
        """None after a mistake, which is reported at that place."""


@frozen
class Case:
    """What a verdict is about."""

    before: AgentState
    after: AgentState
    declared: Declared
    home: str
    promises: Mapping[str, Promises]  # by kind


@cache
def _having(kind: Kind, trait: Trait) -> tuple[str, ...]:
    return tuple(name for name, field in kind.fields.items() if trait & field.traits)


class Kind:
    name = ""
    noun = "record"  # as in "3 jobs"
    fields: Mapping[str, Field] = {}
    keys = TextKeys()
    promises = Promises
    collectors: Sequence[Collector] = ()
    usual_source: str | None = None  # reports don't name it
    repeats = False  # a key may have several records, and their order is kept
    is_ordered = False  # `compare` holds the order of the records' `_line` across agents
    is_shared = False  # others change it too, and a rollback has no way to put it back
    is_told_singly = False  # `compare` lists each record, and never just a source that an agent lacks
    may_be_wiped_out = False  # `tolerate` lets some go, and never all
    moves: Collection[str] = ()  # what a rule's `move` may say
    since = 1  # the first edition of snapshots that has it

    def field(self, name: str) -> Field:
        return self.fields.get(name, _PLAIN)

    def having(self, trait: Trait) -> list[str]:
        return list(_having(self, trait))

    def without(self, trait: Trait, fields: Fields) -> Fields:
        return {name: value for name, value in fields.items() if not trait & self.field(name).traits}

    # How it is collected

    def options(self) -> type[Options] | None:
        """Its keys under `watch`."""
        return None

    def watch(self, written: Written, named: Named) -> dict[str, Any]:
        """Their values for one agent. Those that `Watch` has no field for go to its `extra`."""
        return {}

    def collect(self, scan: Scan) -> None:
        """Runs after all `collectors`, for what can't share a script with them."""

    def patience(self, before: AgentState, after: AgentState) -> float:
        """For how many seconds a run's later snapshot is worth taking again, as something may yet appear."""
        return 0

    def steady(self, now: AgentState, last: Callable[[], AgentState | None]) -> None:
        """Keeps what hovers at a limit on the side where the `last` drift saw it."""

    def unreadable(self, state: AgentState) -> Callable[[str], bool]:
        """A test for the keys of which a snapshot knows nothing, though their source answered."""
        return lambda key: False

    def as_masked_in(self, earlier: Section, section: Section) -> Section:
        """A run's later snapshot, masked wherever its first one was."""
        return section

    def recorded_since(self, section: Section, key: str, fields: Fields) -> int:
        """The first edition of snapshots that would have held this record."""
        return self.since

    # How it compares, and what is a loss

    def aligned(self, before: AgentState, after: AgentState) -> AgentState:
        """`before`, with a source that has moved under its new name."""
        return before

    def compare(
        self, old: Section, new: Section, before: AgentState, after: AgentState
    ) -> Iterable[Difference]:
        return by_key(old.records, new.records, self.fields)

    def origins(self, section: Section, found: Difference) -> tuple[str, ...]:
        """The files that the changed part was read from. To declare their change declares this one."""
        if read_from := found.files:
            return read_from
        return (section.origin, *section.includes) if section.origin else ()

    def losses(self, before: Fields, after: Fields, fields: Sequence[str]) -> Iterable[Loss]:
        """Of a record that changed in these fields. A removal is always a loss."""
        return ()

    def with_harms(self, changes: list[Change], before: AgentState, after: AgentState) -> list[Change]:
        """Marks the losses that no single record shows. This and the next two get every kind's changes."""
        return changes

    # How it is judged

    def before_rules(self, changes: list[Change], case: Case) -> list[Change]:
        return changes

    def after_rules(self, changes: list[Change], case: Case) -> list[Change]:
        """Accounts for what no step or rule names, but follows from what they do."""
        return changes

    def is_unasked(self, change: Change, case: Case) -> bool:
        """Whether it is recorded without the inventory's saying so. Then only a loss fails."""
        sections = (state.sections.get((change.kind, change.source)) for state in (case.after, case.before))
        return next((section.is_unasked for section in sections if section), False)

    def only_moved(self, change: Change, ways: Sequence[str]) -> bool:
        """Whether a rule's `move` tells all that happened."""
        return False

    def notes(self, changes: Sequence[Change], case: Case) -> Iterable[str]:
        """What a report should say, though it fails nothing. It gets every kind's changes, judged."""
        return ()

    def may_churn(self, change: Change, case: Case) -> bool:
        """Whether a wildcard in `tolerate` lets it go, stop or be emptied without saying so."""
        return True

    def implied_files(self, changes: list[Change], case: Case) -> dict[str, Change]:
        """The changes of unwatched files that its own changes prove, for a rule to be tried on."""
        return {}

    def state_fields(self, change: Change) -> tuple[str, ...]:
        """The changed fields that no edit of a file accounts for."""
        return ()

    def narrowing(self, change: Change) -> tuple[str | None, Fields]:
        """The `source` and the `to` that keep a suggested rule to this change."""
        return None, {}

    def tolerance(self, change: Change) -> tuple[Fields, str] | None:
        """For what `init` saw change by itself: what keeps its rule from excusing a loss, and a note."""
        return None

    # How it reads

    def describe(self, key: str, fields: Fields) -> str:
        return ", ".join(f"{name} {shown(value)}" for name, value in fields.items() if name[0] != "_")

    def summarize(self, change: Change) -> str:
        if change.before is None or change.after is None or not change.fields:
            return self.describe(change.key, change.record)
        unsaid = {each for name in change.fields for each in self.field(name).implies}
        return ", ".join(self.edit(name, change) for name in change.fields if name not in unsaid)

    def edit(self, name: str, change: Change) -> str:
        """What happened to one field."""
        before, after, field = change.before or {}, change.after or {}, self.field(name)
        if parts := [f"{part.path} {part.change}" for part in change.parts if part.field == name]:
            return ("" if name[0] == "_" else f"{name}: ") + joined(parts, _MOST_PARTS)
        if field.phrase:
            return field.phrase if isinstance(field.phrase, str) else field.phrase(before, after)
        old, new = shown(before.get(name)), shown(after.get(name))
        if name == "problem" and (name in before) != (name in after):
            return new if name in after else f"mended (was: {old})"
        if old == new:
            return f"a masked part of: {new}" if name in after and "_id" not in after else f"{name} changed"
        return f"{'' if UNLABELLED in field.traits else f'{name} '}{old} -> {new}"

    def name_loss(self, loss: Loss, change: Change) -> str:
        return loss

    def lists(self) -> Mapping[str, Sequence[str]]:
        """Its lists in the JSON of `show`, each with the fields that are always there, if only as null."""
        return {self.name: ()}

    def list_of(self, fields: Fields) -> str:
        return self.name

    def count(self, section: Section) -> int:
        return sum(self.list_of(each) == self.name for lines in section.records.values() for each in lines)

    # How `drift` keeps it

    def update(
        self, records: dict[str, list[Fields]], changes: Sequence[Change], now: Section | None
    ) -> None:
        """Applies to a baseline's records each change that starts from what they hold."""
        for change in changes:
            current = records.get(change.key, [None])[0]
            if change.after is None:
                records.pop(change.key, None)
            elif after := self.updated(current, change):
                records[change.key] = [after]

    def updated(self, current: Fields | None, change: Change) -> Fields | None:
        """None if someone edited it before this change did, as that edit may be in it still."""
        before, after = (each and self.without(OF_A_CHANGE, each) for each in (change.before, change.after))
        if not (before and after and current):
            return None if before else after
        moved = self.moved(set(changed_fields(before, after)), change)
        lasting = moved.difference(self.having(VOLATILE))
        if any(current.get(name) not in (before.get(name), after.get(name)) for name in lasting):
            return None
        kept = {name: value for name, value in current.items() if name not in moved}
        return kept | {name: value for name, value in after.items() if name in moved}

    def as_tolerated(self, change: Change) -> Change:
        """What a baseline takes of a change that nobody has looked at."""
        return change

    def is_told_once(self, change: Change) -> bool:
        """An event, which nobody can put back. The baseline takes it in once `drift` has reported it."""
        return False

    def outlasts_a_rollback(self, change: Change) -> bool:
        """Whether no rollback, and no `undo`, could be asked to take it back."""
        return self.is_told_once(change)

    def can_be_restored(self, change: Change) -> bool:
        """Whether `restore` is worth suggesting."""
        return False

    def as_restored(self, change: Change) -> Change:
        """What to name to `restore` for it."""
        return change

    def moved(self, differing: set[str], change: Change) -> set[str]:
        """The fields that a baseline takes from a change."""
        return differing

    def news(self, change: Change) -> Hashable:
        """What must differ for an open finding to be new again. None stands for any lasting field."""
        return None

    # How `compare` holds it across agents

    def comparable(self, section: Section) -> Iterable[str]:
        """The keys of the records that agents should have alike."""
        return section.records

    def files_to_read(self, held: Holdings) -> Iterable[tuple[str, str]]:
        """The agents and files whose text `aspects` needs."""
        return ()

    def aspects(self, held: Holdings) -> Iterator[Aspect]:
        if self.repeats:
            copies = {agent: str(len(each.records)) for agent, each in held.items()}
            yield Aspect("copies", copies, copies)
        yield from (plain := list(self.plain_aspects(held)))
        if masked := [each for each in plain if any(MASK in text for text in each.texts.values())]:
            # The digest is of the whole text, so it is the secret's own only where the rest is equal.
            is_equal = all(len(set(each.texts.values())) == 1 for each in masked)
            yield Aspect(MASKED_PART, texts_of(held, "_digest"), nature="secret" if is_equal else "digest")
        for name in self.having(KEYED):
            if details := self.field(name).details:
                yield from definition_aspects(held, name, details)
            elif name[0] != "_":
                yield Aspect(name, texts_of(held, name), nature="digest")

    def plain_aspects(self, held: Holdings) -> Iterator[Aspect]:
        names = {name for each in held.values() for fields in each.records for name in fields}
        for name in sorted(name for name in names.difference(self.having(LOCAL | KEYED)) if name[0] != "_"):
            texts = dict.fromkeys(held, "none") | texts_of(held, name)
            yield Aspect(name, texts, texts)

    def is_agent_owned(self, each: Holding) -> bool:
        section = each.holder.state.sections.get((self.name, each.source))
        files = each.records[0].get("_files") if each.records else None
        files = files or ([section.origin] if section and section.origin else [])
        return bool(files) and all(each.holder.owns(key) or each.holder.owns(key, True) for key in files)

    # How it is stored

    def pack(self, records: Records) -> Mapping[str, Any]:
        """Equal sections must be equal bytes."""
        return records if self.repeats else {key: records[key] for key in sorted(records)}

    def unpack(self, stored: Any) -> Records:
        records: Records = stored
        return records

    def required(self, fields: Fields, section: Section | None) -> Iterable[str]:
        """The fields that its code takes for granted. Anyone may have written an agent's journal."""
        return ()


def switch(written: Written, key: str) -> bool | None:
    """The agent's own word wins over its group's."""
    return next((value for _, value in reversed(written.levels(key)) if value is not None), None)


def shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "none" if value is None else str(value) or '""'


_PLAIN = Field()
KIND = Kind()
