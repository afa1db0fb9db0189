"""The kind `command`: what the user's own read-only commands print, line by line or key by key."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator

from fleetdeploy import shell
from fleetdeploy.errors import FormatError
from fleetdeploy.formats.configs import FORMATS, read_config
from fleetdeploy.formats.configs.tree import flatten
from fleetdeploy.formats.line_diff import LineMatcher
from fleetdeploy.formats.options import Options, SudoUser, Text
from fleetdeploy.formats.quantities import exactly, parse_seconds
from fleetdeploy.kinds.aspects import Aspect, Holdings, texts_of
from fleetdeploy.kinds.base import Kind, Written
from fleetdeploy.kinds.change import Change
from fleetdeploy.kinds.config import configs
from fleetdeploy.kinds.config.kind import SettingsKind
from fleetdeploy.kinds.differences import Difference, Line, lines_of, pair_off
from fleetdeploy.kinds.fields import DIGEST, VOLATILE, Count, Field
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import MASK
from fleetdeploy.model.snapshot import AgentState, Fields, Records, Section
from fleetdeploy.model.watch import ConfigFile, Named
from fleetdeploy.regex import regex
from fleetdeploy.remote import commands
from fleetdeploy.remote.frames import Frame
from fleetdeploy.text import decode_file, from_bytes

_FUNCTIONS = commands.FUNCTIONS + shell.source("kinds/command.sh")
_MOST_BYTES, _MOST_LINES, _WIDEST_LINE = 4_000_000, 20_000, 300
_KEPT_ERROR_BYTES = 2000  # as in command.sh
_PADDING = regex(r"""("[^"]*"|(?<!\w)'[^']*')|[ \t]+""")


if TYPE_CHECKING:
    OutputFormat = str
else:
    OutputFormat = Literal["lines", *FORMATS]


class WatchedCommand(Options):
    SHORTHAND: ClassVar[str] = "run"

    run: Text
    sudo: SudoUser | None = None
    format: OutputFormat = "lines"
    timeout: Annotated[float, BeforeValidator(parse_seconds)] = 30


def _entry(written: Any) -> Any:
    return written if isinstance(written, dict | list | None) else {"run": written}


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError("a command's name takes only letters, digits, `_`, `.` and `-`")
    return name


class CommandWatchOptions(Options):
    commands: dict[
        Annotated[str, AfterValidator(_name)], Annotated[WatchedCommand, BeforeValidator(_entry)]
    ] = {}


class CommandKind(SettingsKind):
    """A line's place counts, as it does among a firewall's rules."""

    name, noun, repeats, is_ordered = "command", "line", True, True
    fields = {
        **SettingsKind.fields,
        "line": Field(str, needs=["_line"]),
        "place": Field(phrase="moved among the other lines"),  # only ever the name of what changed
        "_digest": replace(DIGEST, phrase="a part that isn't shown"),
        "_line": Field(Count, VOLATILE),
    }

    def options(self) -> type[Options]:
        return CommandWatchOptions

    def watch(self, written: Written, named: Named) -> dict[str, Any]:
        """An agent's own command wins over its group's of that name."""
        chosen = {
            name: (at, each) for at, level in written.levels("commands") for name, each in level.items()
        }
        return {
            "commands": {
                name: command.model_copy(update={"run": text})
                for name, (at, command) in chosen.items()
                if (text := written.rendered(command.run, (*at, name), written.text))
            }
        }

    def collect(self, scan: Scan) -> None:
        for name, command in scan.watch.extra.get("commands", {}).items():
            limits = f"{command.timeout:.2f}".removesuffix(".00"), str(_MOST_BYTES + 1)
            call = shell.call("fd_watched", scan.home, *limits, command.run)
            frame = scan.run(_FUNCTIONS + call, command.sudo, command.timeout, name)["command"]
            try:
                scan.state.add(self._section(scan, name, command.format, _output(scan, command, frame)))
            except FormatError as error:
                scan.unknown(self.name, str(error), name)

    def _section(self, scan: Scan, name: str, format_name: str, output: bytes) -> Section:
        if format_name != "lines":
            # As if it were a file of that name, but no value of it is a config's, for checks to find.
            file, apart = ConfigFile(f"{scan.home}/{name}", format_name), replace(scan, state=AgentState(""))
            try:
                leaves = flatten(read_config(output, format_name))
            except FormatError as error:
                raise FormatError(f"its output, as {format_name}: {error}") from error
            configs.learn_secrets(scan, file, leaves)
            return Section(self.name, name, configs.section_of(apart, file, leaves).records)
        try:
            text, redactor = decode_file(output, "surrogateescape"), scan.knowing_redactor()
        except UnicodeDecodeError:
            raise FormatError("its output is not the text that its byte order mark says it is") from None
        if text.count("\n") > _MOST_LINES:
            raise FormatError(f"it printed more than {_MOST_LINES:,} lines; have it print less")
        records = defaultdict(list)
        for number, both in enumerate(
            zip(text.split("\n"), redactor.mask_output(text).split("\n"), strict=True)
        ):
            line, masked = map(_unpadded, both)
            shown = masked if len(masked) <= _WIDEST_LINE else f"{masked[:_WIDEST_LINE]}..."
            if line:
                fields: Fields = {"line": shown, "_digest": redactor.digest(f"line {line}"), "_line": number}
                records[f"{name}:{shown}"].append(fields)
        return Section(self.name, name, dict(records), format="lines")

    def compare(
        self, old: Section, new: Section, before: AgentState, after: AgentState
    ) -> Iterable[Difference]:
        if not (old.format or new.format):
            return super().compare(old, new, before, after)
        stretches = list(_alignment(_in_order(old.records), _in_order(new.records)))
        gone, came = ([line for each in stretches for line in each[side]] for side in (1, 2))
        pairs, unpaired = pair_off(gone, came, (_mark, lambda key, _: key))
        edits = ((was, now, "place" if _mark(*was) == _mark(*now) else "_digest") for was, now in pairs)
        return [*(Difference(now[0], was[1], now[1], (name,)) for was, now, name in edits), *unpaired]

    def describe(self, key: str, fields: Fields) -> str:
        return "" if "line" in fields else super().describe(key, fields)

    def update(
        self, records: dict[str, list[Fields]], changes: Sequence[Change], now: Section | None
    ) -> None:
        if not any("line" in change.record for change in changes):
            super().update(records, changes, now)
            return
        leaving = Counter(_mark(each.key, each.before) for each in changes if each.before)
        coming = Counter(_mark(each.key, each.after) for each in changes if each.after)
        merged: list[Line] = []
        for kept, went, arrived in _alignment(_in_order(records), _in_order(now.records if now else {})):
            merged += [*kept, *(line for line in went if not _take(leaving, line))]
            merged += [line for line in arrived if _take(coming, line)]
        # What is left, a run did and someone has undone since. The baseline takes it, so that this shows.
        leaving, coming = leaving - coming, coming - leaving - Counter(_mark(*line) for line in merged)
        merged = [line for line in merged if not _take(leaving, line)]
        merged += [
            (each.key, each.after) for each in changes if each.after and _take(coming, (each.key, each.after))
        ]
        records.clear()
        for number, (key, fields) in enumerate(merged):
            records.setdefault(key, []).append({**fields, "_line": number})

    def aspects(self, held: Holdings) -> Iterator[Aspect]:
        is_a_line = any("line" in each.records[0] for each in held.values())
        yield from Kind.aspects(self, held) if is_a_line else super().aspects(held)
        if any(len(line) > _WIDEST_LINE and MASK not in line for line in texts_of(held, "line").values()):
            yield Aspect("end", texts_of(held, "_digest"), nature="digest")

    def required(self, fields: Fields, section: Section | None) -> Iterable[str]:
        return [] if "line" in fields else ["value"]


def _output(scan: Scan, command: WatchedCommand, frame: Frame) -> bytes:
    """Raises FormatError unless it is all that the command had to say."""
    if frame.status:
        has_timed_out = frame.status == 1 and not frame.errors
        hint = f"it was stopped after {exactly(command.timeout)}; give it a longer `timeout`"
        raise FormatError(hint if has_timed_out else frame.failure)
    output, has_ended, said = frame.output.rpartition(b"\0")
    errors, _, status = from_bytes(said).rpartition("\n")
    if len(output) > _MOST_BYTES:
        raise FormatError(f"it printed more than {_MOST_BYTES // 10**6} MB; have it print less")
    if not (has_ended and status.isdecimal()):
        raise FormatError("it was killed")
    # The cut may have parted a secret from the name by which we would know it.
    errors = errors.partition("\n")[2] if len(said) >= _KEPT_ERROR_BYTES else errors
    last_words = scan.knowing_redactor().mask_output(errors).strip().rpartition("\n")[2]
    # In `firewall-cmd | sort`, the status is that of `sort`.
    if status != "0" or (errors.strip() and not output.strip()):
        what = "it printed only errors" if status == "0" else f"exit status {status}"
        raise FormatError(f"{what}: {last_words}" if last_words else what)
    return output


def _unpadded(line: str) -> str:
    """Tables are padded to their widest cell, so spaces and tabs say nothing, except in quotes."""
    return _PADDING.sub(lambda found: found[1] or " ", line.removesuffix("\r")).strip(" ")


def _mark(key: str, fields: Fields) -> str:
    """The digest sees through masking; it is missing only between snapshots with different keys."""
    return str(fields.get("_digest", key))


def _in_order(records: Records) -> list[Line]:
    return sorted(lines_of(records), key=lambda line: line[1].get("_line", 0))


def _alignment(old: list[Line], new: list[Line]) -> Iterator[tuple[list[Line], list[Line], list[Line]]]:
    """Stretch by stretch: the lines that stayed, then those that went and those that came."""
    was, now = ([_mark(*line) for line in lines] for lines in (old, new))
    for how, first, last, since, until in LineMatcher(was, now).get_opcodes():
        yield (old[first:last], [], []) if how == "equal" else ([], old[first:last], new[since:until])


def _take(budget: Counter[str], line: Line) -> bool:
    is_there = budget[mark := _mark(*line)] > 0
    budget[mark] -= is_there
    return is_there


KIND = CommandKind()
