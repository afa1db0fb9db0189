"""The losses that a change may be, and the tests for those that several kinds share."""

from collections.abc import Collection
from typing import Literal

from fleetdeploy.model.snapshot import Fields
from fleetdeploy.regex import regex

Loss = Literal[
    "removed",
    "emptied",
    "blanked",
    "stopped",
    "disabled",
    "degraded",
    "swapped",
    "no longer executable",
    "writable by all",
    "no longer private",
    "drop-in removed",
    "capability lost",
    "locked",
    "no login shell",
    "left a group",
    "no password",
    "made root",
    "renumbered",
    "address lost",
    "read-only",
    "jobs moved",
    "filled",
    "failing",
    "corrupted",
    # It takes more than the record to tell these.
    "access lost",
    "left dangling",
    "doubled",
    "can never run",
    "replaced",
    "halved",
]

_DROP_IN = regex(r"[^/]*\b(?:service|timer|socket|path)\.d/[^/]+$")


def is_disabled(before: Fields, after: Fields, fields: Collection[str]) -> bool:
    return "enabled" in fields and (before.get("enabled") == "enabled" or after.get("enabled") != "enabled")


def has_a_problem(after: Fields, fields: Collection[str]) -> bool:
    return "problem" in fields and "problem" in after


def is_blanked(before: Fields, after: Fields, fields: Collection[str]) -> bool:
    return "value" in fields and _is_blank(after) and not _is_blank(before)


def lost_a_drop_in(before: Fields, after: Fields) -> bool:
    return bool(_drop_ins(before) - _drop_ins(after))


def _is_blank(fields: Fields) -> bool:
    """A value that is masked has only the marks."""
    value = fields.get("value", "?")
    is_shown_blank = not value.strip() if isinstance(value, str) else value in (None, [], {})
    return is_shown_blank or "_is_blank" in fields or "_is_empty" in fields


def _drop_ins(fields: Fields) -> set[str]:
    """Less their folders, as /lib and /usr/lib may be one."""
    return {found[0] for path in fields.get("_files", ()) if (found := _DROP_IN.search(path))}
