"""A record or a change in a few words."""

from fleetdeploy.model.change import Change, Move
from fleetdeploy.model.snapshot import CRONTAB, FILES, Fields

_SILENT = {"owner": "uid", "group": "gid"}  # the number is told only if the name stayed


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("KB", 10**3)):
        if count >= 10 * scale:
            return f"{count / scale:.0f} {unit}"
    return f"{count} B"


def record(kind: str, key: str, fields: Fields) -> str:
    if kind == "cron":
        return _cron_line(key, fields)
    if kind == "file":
        if fields["type"] == "symlink":
            return f"link to {fields.get('target', '?')}"
        what = (
            size(fields["size"])
            if fields["type"] == "file"
            else fields["type"].replace("directory", "folder")
        )
        return f"{fields['mode']}, {what}"
    if kind == "dependency":
        return ", ".join(
            fields["versions"] or fields.get("requirements") or fields.get("sources") or ["unpinned"]
        )
    return ", ".join(str(fields[name]) for name in ("active", "enabled") if name in fields)


def _cron_line(key: str, fields: Fields) -> str:
    problem = [f"({fields['problem']})"] if "problem" in fields else []
    if "variable" in fields:
        return "  ".join([f"{key}={fields['value']}", *problem])
    if "invalid" in fields:
        return "(neither a job nor a variable)"
    command = [fields["command"]] if fields["command"] != key else []
    return "  ".join(
        [fields["schedule"], *([fields["user"]] if "user" in fields else []), *command, *problem]
    )


def summary(change: Change) -> str:
    if change.status == "missing":
        return change.reason or ""
    if change.kind == "dependency":
        text = package_change(change)
    elif change.before is None or change.after is None:
        text = record(change.kind, change.key, change.record)
    else:
        text = ", ".join(_edits(change, change.before, change.after))
    notes = [change.source] if change.source not in (FILES, CRONTAB) else []
    if change.reason and change.reason.startswith("moved to"):
        notes.append(change.reason)
    return f"{text}  ({', '.join(notes)})" if notes else text


def use(fields: Fields) -> str:
    words = (
        {True: "direct", False: "transitive"}.get(fields.get("direct", "")),
        "dev" if fields.get("dev") else None,
    )
    return ", ".join(filter(None, words))


def package_change(change: Change) -> str:
    if change.before is None or change.after is None:
        return record(change.kind, change.key, change.record)
    others = [name for name in change.fields if name not in ("versions", "source", "commit", "hash")]
    return "; ".join(
        [*map(_move, change.moves), *(_edit(name, change.before, change.after) for name in others)]
    )


def _move(move: Move) -> str:
    before, after = move.before or "unpinned", move.after or "unpinned"
    if move.swaps_content:
        what = after if move.what == "hash" else f"{move.what} {before} -> {after}"
        return f"{move.version}: {what}" if move.version else what
    if move.what in ("added", "removed"):
        return f"{after if move.what == 'added' else before} {move.what}"
    how = " ".join(filter(None, [move.level, "downgrade" if move.what == "downgraded" else None]))
    return f"{before} -> {after}" + (f" ({how})" if how else "")


def _edits(change: Change, before: Fields, after: Fields) -> list[str]:
    if "type" in change.fields:
        return [
            f"{before['type']} -> {after['type']}" + (f" to {after['target']}" if "target" in after else "")
        ]
    told = {number for name, number in _SILENT.items() if name in change.fields}
    told |= {"size"} if "digest" in change.fields else set()
    told |= {"invocation"} if {"active", "restarts"} & set(change.fields) else set()
    told |= {"count"} if "active" in change.fields else set()
    told |= {"_digest"} if len(change.fields) > 1 else set()
    return [_edit(name, before, after) for name in change.fields if name not in told]


def _edit(name: str, before: Fields, after: Fields) -> str:
    old, new = _value(before.get(name)), _value(after.get(name))
    if name == "digest":
        sizes = [size(fields["size"]) for fields in (before, after) if "size" in fields]
        return "content, " + " -> ".join(dict.fromkeys(sizes))
    fixed = {
        "invocation": "restarted",
        "definition": "definition",
        "moved_past": f"moved past {new}, so it runs with another value",
        "_digest": "a masked value",
    }
    if name in fixed:
        return fixed[name]
    if old == new:
        return f"a masked part of: {new}"
    label = "" if name in ("schedule", "command", "value", "versions", "active", "enabled") else f"{name} "
    return f"{label}{old} -> {new}"


def _value(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value) or '""'
