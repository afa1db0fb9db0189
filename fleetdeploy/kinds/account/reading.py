"""Users, groups and passwords, from the host's own files. Each column of each line counts in some field."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Any

from fleetdeploy import shell
from fleetdeploy.kinds.account import files
from fleetdeploy.kinds.account.files import GROUP, GSHADOW, MASTER, PASSWD, SHADOW, SUBGID, SUBUID
from fleetdeploy.kinds.scan import Scan
from fleetdeploy.masking import Redactor
from fleetdeploy.model.snapshot import Records, Section
from fleetdeploy.regex import regex
from fleetdeploy.remote.frames import Frames

KIND = "account"
USERS, GROUPS, PASSWORDS = "users", "groups", "passwords"
OF_A_GROUP = "group:"  # starts the key of a group's password

_FUNCTIONS = shell.source("kinds/account/accounts.sh")
_NUMBER = regex(r"\s*[+-]?\d{1,12}", re.ASCII)
_NO_LOGIN = regex(r"(?:.*/)?(?:nologin|false|true|null|nonexistent)")

Lines = Mapping[str, list[str]]  # by file
Table = dict[str, dict[str, Any]]


def script(scan: Scan) -> str:
    return _FUNCTIONS + shell.call("fd_accounts", *files.ALL) if scan.watch.extra.get("accounts") else ""


def parse(scan: Scan, frames: Frames) -> None:
    lines: dict[str, list[str]] = {path: [] for path in frames.starting("account read ")}
    reply, denied = frames["account lines"], frames.starting("account denied ")
    for path, _, line in (each.partition(":") for each in reply.text.split("\n")):
        lines.get(path, []).append(line)
    unread = [path for path in (PASSWD, GROUP) if path not in lines]
    if unread or reply.status:
        scan.unknown(KIND, f"{unread[0]} can't be read" if unread else reply.failure)
        return
    users = dict(_users(lines, set(frames["account lost shells"].text.split("\n")), scan.redactor))
    tables = {GROUPS: _groups(lines, users, scan.redactor), USERS: users}
    if closed := [path for path in (SHADOW, MASTER) if path in denied]:
        scan.not_covered(KIND, f"{closed[0]} can't be read; with `sudo` it can", PASSWORDS)
    else:
        tables[PASSWORDS] = dict(_passwords(lines, scan.redactor))
    if scan.connection and scan.connection.system == "darwin":
        scan.not_covered(KIND, "macOS keeps its logins there, and it is not asked", "Open Directory")
    for source, table in tables.items():
        records: Records = {
            scan.redactor.mask(name): [_masked(each, scan.redactor)] for name, each in table.items()
        }
        scan.state.add(Section(KIND, source, records))
    files.note_entries(scan, lines)


def can_log_in(user: Mapping[str, Any]) -> bool:
    return not (_NO_LOGIN.fullmatch(user.get("shell", "")) or "problem" in user)


def _masked(fields: Mapping[str, Any], redactor: Redactor) -> dict[str, Any]:
    def masked(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(masked, value))
        return redactor.mask(value) if isinstance(value, str) else value

    return {name: value if name[0] == "_" else masked(value) for name, value in fields.items()}


def _rows(lines: Lines, path: str, columns: int) -> Iterator[list[str]]:
    """As libc takes them: the first of each name, and a short one too."""
    for name, line in files.named(lines.get(path, [])):
        if name:
            yield (line.lstrip().split(":", columns - 1) + [""] * columns)[:columns]


def _users(lines: Lines, lost_shells: set[str], redactor: Redactor) -> Iterator[tuple[str, dict[str, Any]]]:
    ranges: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for field, path in (("subuids", SUBUID), ("subgids", SUBGID)):
        for name, _, span in (line.partition(":") for line in lines.get(path, [])):
            ranges[name][field].append(span)
    for name, password, uid, gid, comment, home, login_shell in _rows(lines, PASSWD, 7):
        if _NUMBER.fullmatch(uid) and _NUMBER.fullmatch(gid):
            user = {"uid": int(uid), "gid": int(gid), "groups": [], "home": home, "shell": login_shell}
            user |= {"comment": comment, **ranges[name]}
            if password != "x":
                user |= _password(password, redactor)
            if login_shell and login_shell in lost_shells and can_log_in(user):
                user["problem"] = "its shell is not installed"
            yield name, user


def _groups(lines: Lines, users: Table, redactor: Redactor) -> Table:
    """A local user's groups go into its own record, so that a rule for the user covers them."""
    groups: Table = {}
    for name, password, gid, listed in _rows(lines, GROUP, 4):
        if _NUMBER.fullmatch(gid):
            members = _names(listed)
            groups[name] = {"gid": int(gid), "members": sorted(members - users.keys())}
            groups[name] |= _password(password, redactor) if password not in ("x", "*", "!", "") else {}
            for member in members & users.keys():
                users[member]["groups"] = sorted([*users[member]["groups"], name])
    return groups


def _passwords(lines: Lines, redactor: Redactor) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, password, changed, least, most, warning, grace, expiry, rest in _rows(lines, SHADOW, 9):
        ageing = redactor.digest(":".join(["ageing", changed, least, most, warning, grace, rest]))
        yield name, {**_password(password, redactor), "expires": _day(expiry), "_ageing": ageing}
    for name, password, _, _, login_class, change, expiry, _ in _rows(lines, MASTER, 8):
        ageing, day = redactor.digest(f"ageing:{login_class}:{change}"), _day(expiry.lstrip("0"), 86400)
        yield name, {**_password(password, redactor), "expires": day, "_ageing": ageing}
    members = {name: _names(listed) for name, _, _, listed in _rows(lines, GROUP, 4)}
    for name, password, admins, listed in _rows(lines, GSHADOW, 4):
        others = sorted(_names(listed) ^ members.get(name, set()))
        if password.strip("!*x") or admins or others:
            found = {"admins": sorted(_names(admins)), "members": others}
            yield OF_A_GROUP + name, {**_password(password or "!", redactor), **found}


def _names(listed: str) -> set[str]:
    return {name.strip() for name in listed.split(",")} - {""}


def _password(column: str, redactor: Redactor) -> dict[str, str]:
    return {"password": _state(column), "_password": redactor.digest(f"password {column}")}


def _state(column: str) -> str:
    """With `*`, a key still logs in. With `!`, sshd may refuse that too."""
    if column.startswith(("!", "*LOCKED*", "*LK*")):
        return "locked"
    return "disabled" if column.startswith("*") else "set" if column else "empty"


def _day(count: str, in_a_day: int = 1) -> str:
    if not _NUMBER.fullmatch(count) or not 0 <= (days := int(count) // in_a_day) < 10**6:
        return "never"
    return (date(1970, 1, 1) + timedelta(days)).isoformat()
