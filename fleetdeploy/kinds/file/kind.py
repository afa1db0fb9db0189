"""The kind `file`: every entry under the watched paths."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from annotated_types import MinLen
from pydantic import BeforeValidator

from fleetdeploy.formats.options import Many, Options, Text
from fleetdeploy.formats.quantities import parse_bytes, spoken_size
from fleetdeploy.kinds.aspects import Aspect, Holding, Holdings, as_promised, differs, texts_of
from fleetdeploy.kinds.base import Case, Kind, Written
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.differences import Difference
from fleetdeploy.kinds.fields import (
    ASIDE,
    IN_RULES,
    KEYED,
    LOCAL,
    OF_A_CHANGE,
    SIDE_EFFECT,
    VOLATILE,
    Count,
    Field,
)
from fleetdeploy.kinds.file import attributes, databases, judging, owned, patching, texts
from fleetdeploy.kinds.file.compare import FileCoverage, compare_files
from fleetdeploy.kinds.file.databases import FORMAT, MARKS, NO_FORMAT
from fleetdeploy.kinds.file.losses import losses_of_edit, shuts_out, values_lost, with_dangling_links
from fleetdeploy.kinds.file.rescoping import rescoped
from fleetdeploy.kinds.keys import PathKeys
from fleetdeploy.kinds.losses import Loss
from fleetdeploy.kinds.scan import Collector, Turn
from fleetdeploy.model import globs, paths
from fleetdeploy.model.file_records import PRESENCE, FileRecords
from fleetdeploy.model.snapshot import FILES, AgentState, Fields, Records, Section
from fleetdeploy.model.watch import BUILT_IN_IGNORE, BUILT_IN_SECRET, Keep, Named
from fleetdeploy.regex import regex
from fleetdeploy.text import counted, from_bytes

_MOST_LINES, _WIDEST_LINE = 4, 100  # of a line diff
_OF_THE_CONTENT = {"_lines", "_entries", "_keys"}
_OF_ANY_FILE = ("mode", "owner", "group", "uid", "gid", "size", "digest", PRESENCE, FORMAT, *attributes.NAMES)
_BEHIND_A_LINK = (*_OF_ANY_FILE, "leads_to")
_OF_THE_OWNER = ("no longer private", "access lost")
_OF_THE_MODE = ("no longer executable", "writable by all", *_OF_THE_OWNER)


class KeepOptions(Options):
    max_file: Annotated[int, BeforeValidator(parse_bytes)] = Keep.max_file
    max_total: Annotated[int, BeforeValidator(parse_bytes)] = Keep.max_total


def _flag_or_limits(written: Any) -> bool | KeepOptions:
    if isinstance(written, dict):
        return KeepOptions.model_validate(written)
    if str(written).lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("write `true`, `false`, or limits such as {max_file: 1MB, max_total: 256MB}")
    return str(written).lower() in ("true", "yes", "on")


class OwnedOptions(Options):
    SHORTHAND: ClassVar[str] = "path"

    path: Text
    review: bool = True


def _owned_entry(written: Any) -> Any:
    return written if isinstance(written, dict | list) else {"path": written}


class FileWatchOptions(Options):
    keep: Annotated[bool | KeepOptions, BeforeValidator(_flag_or_limits)] | None = None
    files: Many[Text] = []
    presence: Many[Text] = []
    ignore: Many[Text] = []
    agent_owned: Many[Annotated[OwnedOptions, BeforeValidator(_owned_entry)]] = []
    secret: Many[Text] = []
    line_diffs: Many[Text] = []


def _keep(written: Written) -> Keep | None:
    """The agent's own word wins over its group's, limit by limit."""
    levels = [each for _, each in written.levels("keep") if each is not None]
    limits = (each.model_dump(exclude_unset=True) for each in levels if isinstance(each, KeepOptions))
    return (
        Keep(**{name: size for each in limits for name, size in each.items()})
        if levels and levels[-1]
        else None
    )


def _presence(written: Written) -> tuple[str, ...]:
    def read(text: str) -> str:
        if written.text(text).startswith("!"):
            return written.pattern(text)
        if (path := written.glob(text)) == "/":
            raise ValueError("`/` is always there; for what is in it, write `/*`")
        return path + "/" * written.text(text).endswith("*/")

    return tuple(
        pattern + "/" * each.endswith("*/")
        for each in written.listed("presence", read)
        for pattern in ([each] if each.startswith("!") else globs.readings(each.rstrip("/"), written.home))
    )


def _holding(before: Fields, after: Fields) -> str:
    return "emptied" if after.get(PRESENCE) == "empty" else "holds something"


def _format(before: Fields, after: Fields) -> str:
    if after.get(FORMAT) == NO_FORMAT and FORMAT in before:
        return f"no longer a {before[FORMAT]} database"
    return f"format {after.get(FORMAT, 'not told')}"


def _named(presence: Iterable[str], home: str) -> globs.Presence:
    """As opposed to what a star for a whole folder, or a walk, came upon."""
    return globs.Presence([each for each in presence if not each.endswith(("/*", "/*/"))], home)


def _is_named_presence(change: Change, case: Case) -> bool:
    scope = case.before.files and case.before.files.scope
    if not (scope and change.before and PRESENCE in change.before):
        return False
    return _named(scope.presence, scope.home).hits(paths.path_of(change.key, scope.home), change.is_folder)


def _content(before: Fields, after: Fields) -> str:
    counts = [fields["size"] for fields in (before, after) if "size" in fields]
    sizes = " -> ".join(dict.fromkeys(map(spoken_size, counts)))
    text = f"edited, still {sizes}" if len(set(counts)) < len(counts) else f"edited, {sizes}"
    if len(counts) == 2 and (lost := counts[0] - counts[1]) > 0:
        text += f", shrank by {spoken_size(lost)} ({lost * 100 // counts[0] or '<1'}%)"
    lines = after.get("diff", ())
    shown = [
        line if len(line) <= _WIDEST_LINE else f"{line[:_WIDEST_LINE]}..." for line in lines[:_MOST_LINES]
    ]
    more = [f"{len(lines) - len(shown)} more in --format json"] if len(lines) > len(shown) else []
    return " | ".join([text, *shown, *more])


_IDENTITY = regex(r"/(?:etc|var/lib/dbus)/machine-id|/etc/ssh/ssh_host_\w+_key\.pub")


class FileKind(Kind):
    name = noun = "file"
    keys, promises, usual_source, may_be_wiped_out = PathKeys(), judging.FilePromises, FILES, True
    # The listing itself comes before all collectors, as its secret files teach them what to mask.
    collectors = (Collector(name, texts.script, texts.parse, Turn.FOLLOWING, reads=("text ",)),)
    fields = {
        "type": Field(str, IN_RULES, brings=(*_BEHIND_A_LINK, "target"), losses=["swapped"]),
        "mode": Field(str, IN_RULES, losses=_OF_THE_MODE),
        "owner": Field(str, IN_RULES, brings=["uid"], implies=["uid"], losses=_OF_THE_OWNER),
        "group": Field(str, IN_RULES, brings=["gid"], implies=["gid"], losses=["access lost"]),
        "uid": Field(int, IN_RULES | LOCAL | SIDE_EFFECT, brings=["owner"], losses=_OF_THE_OWNER),
        "gid": Field(int, IN_RULES | LOCAL | SIDE_EFFECT, brings=["group"], losses=["access lost"]),
        "size": Field(Count, IN_RULES | LOCAL | SIDE_EFFECT, ["digest"], losses=["emptied"], phrase=_content),
        "digest": Field(str, KEYED, implies=["size"], phrase=_content),
        "target": Field(str, IN_RULES, brings=_BEHIND_A_LINK, losses=["swapped"]),
        "leads_to": Field(str),  # the type behind a watched link
        PRESENCE: Field(str, LOCAL, losses=["emptied"], implies=[FORMAT, MARKS], phrase=_holding, since=2),
        FORMAT: Field(str, LOCAL, losses=["corrupted"], implies=[MARKS], phrase=_format, since=2),
        MARKS: Field(Annotated[list[Count], MinLen(1)], LOCAL | VOLATILE, phrase=databases.phrase, since=2),
        "acl": Field(str, IN_RULES, ["mode"], losses=["access lost"], since=2),
        "capabilities": Field(str, IN_RULES, losses=["capability lost"], since=2),
        "diff": Field(list[str], OF_A_CHANGE | VOLATILE),
        "_lines": Field(list[Annotated[list[str], MinLen(1)]], ASIDE | VOLATILE),  # for `line_diffs`
        "_keys": Field(list[str], KEYED | ASIDE | VOLATILE),  # those of a secret file that have a value
        "_entries": Field(list[Annotated[list[str], MinLen(2)]], KEYED | ASIDE | VOLATILE),  # of accounts
        "_largest": Field(Count, ASIDE | VOLATILE),  # a baseline's, from before tolerated edits
    }

    def options(self) -> type[Options]:
        return FileWatchOptions

    def watch(self, written: Written, named: Named) -> dict[str, Any]:
        return {
            "files": written.listed("files", written.glob),
            "presence": _presence(written),
            "ignore": (*BUILT_IN_IGNORE, *written.listed("ignore", written.pattern)),
            "secret": (*BUILT_IN_SECRET, *written.listed("secret", written.pattern)),
            "keep": _keep(written),
            "line_diffs": written.listed("line_diffs", written.pattern),
        }

    def unreadable(self, state: AgentState) -> Callable[[str], bool]:
        return FileCoverage(state).is_unreadable

    def recorded_since(self, section: Section, key: str, fields: Fields) -> int:
        return 2 if PRESENCE in fields else 1

    def aligned(self, before: AgentState, after: AgentState) -> AgentState:
        return rescoped(before, after)

    def compare(
        self, old: Section, new: Section, before: AgentState, after: AgentState
    ) -> Iterable[Difference]:
        # A runtime rewrites its own configs, and it is their keys that count.
        earlier, later = (
            {each.origin for each in state.sections.values() if each.stands_for_file}
            for state in (before, after)
        )
        for found in compare_files(old, new, FileCoverage(before), FileCoverage(after), self.fields):
            if not (found.fields and found.key in earlier and found.key in later):
                yield found
            elif others := tuple(name for name in found.fields if name not in ("size", "digest")):
                yield replace(found, fields=others)

    def losses(self, before: Fields, after: Fields, fields: Sequence[str]) -> Iterable[Loss]:
        return losses_of_edit(before, after, fields)

    def with_harms(self, changes: list[Change], before: AgentState, after: AgentState) -> list[Change]:
        is_unreadable = self.unreadable(after)

        def is_shut(change: Change) -> bool:
            if not (change.is_path and change.before and change.after) or change.is_loss:
                return False
            # A folder that we can no longer look into is unknown, which stops a run as well.
            is_unknown = change.is_folder and is_unreadable(change.key)
            has_acl = "acl" in change.before and ("acl" in change.fields or "acl" in change.after)
            return not is_unknown and (
                shuts_out(after.login_ids, change.before, change.after)
                or (has_acl and attributes.acl_shuts_out(change.before, change.after))
            )

        def is_gutted(change: Change) -> bool:
            """A virtualenv with nothing left in it is a plain folder."""
            if not (change.is_path and change.before and change.after and after.files) or change.is_loss:
                return False
            was_one = change.before.get(PRESENCE) == "filled" and PRESENCE not in change.after
            return was_one and not any(key.startswith(f"{change.key}/") for key in after.files.records)

        marked = [replace(change, harm="access lost") if is_shut(change) else change for change in changes]
        marked = [replace(change, harm="emptied") if is_gutted(change) else change for change in marked]
        return with_dangling_links(marked, before, after)

    def before_rules(self, changes: list[Change], case: Case) -> list[Change]:
        return owned.with_halvings(owned.with_replacements(changes, case), case)

    def after_rules(self, changes: list[Change], case: Case) -> list[Change]:
        # The folder of a declared file needs no review, and that of a file under review is no finding.
        changes = judging.with_new_folders(owned.with_reviews(judging.with_new_folders(changes), case))
        return judging.with_presences(changes, lambda change: _is_named_presence(change, case))

    def may_churn(self, change: Change, case: Case) -> bool:
        return not (owned.is_owned(change, case) or _is_named_presence(change, case))

    def narrowing(self, change: Change) -> tuple[str | None, Fields]:
        """A rule for a folder also covers all that is in it."""
        if not (change.after and change.is_folder and change.fields):
            return None, {}
        told = (name for name in ("type", "mode", "owner", "group") if name in change.fields)
        # A link has no mode.
        values: Fields = {name: change.after[name] for name in told if name in change.after}
        return None, values or {"type": "directory"}

    def describe(self, key: str, fields: Fields) -> str:
        if PRESENCE in fields:
            what = fields["type"].replace("directory", "folder").replace("symlink", "link")
            return f"{'empty ' if fields[PRESENCE] == 'empty' else ''}{what}, watched for its presence"
        if fields["type"] == "symlink":
            return f"link to {fields.get('target', '?')}"
        what = spoken_size(fields["size"]) if fields["type"] == "file" else fields["type"]
        more = [f"{name} {fields[name]}" for name in attributes.NAMES if name in fields]
        return ", ".join([fields["mode"], what.replace("directory", "folder"), *more])

    def summarize(self, change: Change) -> str:
        if "type" in change.fields and (before := change.before) and (after := change.after):
            return f"{before['type']} -> {after['type']}" + (
                f" to {after['target']}" if "target" in after else ""
            )
        if change.before and change.after and (PRESENCE in change.before) != (PRESENCE in change.after):
            how = "only for its presence" if PRESENCE in change.after else "in full"
            return "emptied" if change.harm == "emptied" else f"now watched {how}"
        return super().summarize(change)

    def name_loss(self, loss: Loss, change: Change) -> str:
        count = values_lost(change.before or {}, change.after or {})
        return f"{counted(count, 'value')} blanked or dropped" if loss == "blanked" else loss

    def count(self, section: Section) -> int:
        """To unpack the records only to count them would be a fifth of a snapshot's work."""
        return len(section.records)

    def as_tolerated(self, change: Change) -> Change:
        """Or a note could be halved a little each day."""
        if not (change.before and change.after) or "size" not in change.after:
            return change
        largest = owned.largest_size(change.before)
        return (
            replace(change, after={**change.after, "_largest": largest})
            if largest > change.after["size"]
            else change
        )

    def can_be_restored(self, change: Change) -> bool:
        return PRESENCE not in (change.before or change.record)

    def moved(self, differing: set[str], change: Change) -> set[str]:
        if "type" in differing:
            return differing
        # A file that became unreadable keeps its last known content.
        differing -= {"digest", *attributes.NAMES} - set(change.fields)
        return differing | _OF_THE_CONTENT if "digest" in differing else differing - _OF_THE_CONTENT

    def news(self, change: Change) -> Hashable:
        """The rest of it may be tolerated, or a run's doing."""
        return (
            tuple((name, name == MARKS or change.record.get(name)) for name in sorted(change.fields)) or None
        )

    def comparable(self, section: Section) -> Iterable[str]:
        """Of what is watched for its presence, only what the inventory names."""
        scope = section.scope
        assert scope
        named = _named(scope.spared, scope.home)
        present = FileRecords.of(section.records).having(PRESENCE)
        unnamed = {key for key in present if not named.hits(paths.path_of(key, scope.home), True)}
        return [key for key in section.records if key not in unnamed]

    def files_to_read(self, held: Holdings) -> Iterable[tuple[str, str]]:
        if not self._has_other_contents(held) or _is_secret(held):
            return ()
        is_small = max(map(int, texts_of(held, "size").values())) <= patching.MAX_BYTES
        return [(agent, held[agent].key) for agent in texts_of(held, "digest") if is_small]

    def aspects(self, held: Holdings) -> Iterator[Aspect]:
        if differs(held, "type"):
            yield Aspect("type", texts_of(held, "type"), texts_of(held, "type"))
            return
        scopes = [each.holder.state.files and each.holder.state.files.scope for each in held.values()]
        untold = {name for name in attributes.NAMES if not all(s and name in s.attributes for s in scopes)}
        yield from (each for each in self.plain_aspects(held) if each.name not in untold)
        if not self._has_other_contents(held):
            return
        digests, promised = texts_of(held, "digest"), as_promised(held, "digest")
        if _is_secret(held):
            yield Aspect("content", digests, nature="secret", as_promised=promised)
        elif not self.files_to_read(held):
            yield Aspect("bytes", digests, as_promised=promised)
        else:
            read = {agent: held[agent].holder.contents.get(held[agent].key) for agent in digests}
            contents = {agent: from_bytes(content) for agent, content in read.items() if content is not None}
            yield Aspect("content", contents, as_promised=promised)

    def _has_other_contents(self, held: Holdings) -> bool:
        """A config's keys, or a lock's packages, tell more than its bytes."""
        is_read_apart = all(
            any((kind, each.key) in each.holder.state.sections for kind in ("config", "dependency"))
            for each in held.values()
        )
        return differs(held, "digest") and not is_read_apart

    def is_agent_owned(self, each: Holding) -> bool:
        return each.holder.owns(each.key, bool(each.records) and each.records[0].get("type") == "directory")

    def pack(self, records: Records) -> Mapping[str, Any]:
        rows = FileRecords.of(records).rows
        return {key: rows[key] for key in sorted(rows)}

    def unpack(self, stored: Any) -> Records:
        if not isinstance(stored, dict):
            raise TypeError("a listing is a mapping")
        return FileRecords(stored)

    def required(self, fields: Fields, section: Section | None) -> Iterable[str]:
        if PRESENCE in fields:
            return ("type",) if fields.get("type") == "symlink" else ("type", "mode")
        return {"symlink": (), "file": ("mode", "size")}.get(str(fields.get("type")), ("type", "mode"))


def _is_secret(held: Holdings) -> bool:
    """Or as a secret is, in that each machine should have its own."""
    return any(
        each.holder.is_secret_file(each.key) or _IDENTITY.fullmatch(each.key) for each in held.values()
    )


KIND = FileKind()
