"""Writes files atomically: each is staged beside its destination, verified, and renamed into place."""

import hashlib
import posixpath
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleetdeploy import shell
from fleetdeploy.errors import FleetError
from fleetdeploy.steps.commands import run_command
from fleetdeploy.steps.target import StepFailedError, Target

STAGED_PREFIX = ".fleetdeploy-"
_FILES_PER_SCRIPT = 100
_BYTES_PER_SCRIPT = 8 << 20
_MOST_BYTES_INLINE = 256_000
_VALIDATE_SECONDS = 120

# Plain `mv` onto a link to a folder would move the file into that folder; BSD spells -T as -h.
# What sudo makes in the home is handed over to the owner of the folder that it is made in.
RENAME_FUNCTION = """
fd_hand_over() {
  case ${fd_sudo-}:$1 in root:"${fd_agents_home-}"/*) ;; *) return 0;; esac
  ls -ldn "${1%/*}/." | { read -r _ _ fd_uid fd_gid _ && chown -h "$fd_uid:$fd_gid" "$1"; }
}
fd_make_folder() {
  [ -d "$1/" ] || { fd_make_folder "${1%/*}" && mkdir -p "$1" && fd_hand_over "$1"; }
}
fd_rename() {
  if [ ! -d "$2" ]; then mv -f "$1" "$2"
  elif [ -L "$2" ]; then
    { mv -fT "$1" "$2" || mv -fh "$1" "$2"; } 2>/dev/null || { rm -f "$2" && mv -f "$1" "$2"; }
  else echo "$2 is a folder" >&2; return 1; fi
}
"""

# fd_rename_all FROM TO FROM TO... stops at the first that fails. perl spares a process for each file, and
# leaves to `mv` whatever it did not do.
_RENAME_ALL_FUNCTIONS = f"""{RENAME_FUNCTION}
fd_rename_all() {{
  if [ $# -gt 6 ] && fd_has perl; then
    fd_renamed=$(perl -e '$n += 2 while $n < @ARGV && rename $ARGV[$n], $ARGV[$n + 1]; print $n' \\
      "$@" 2>/dev/null)
    case $fd_renamed in ''|*[!0-9]*) ;; *) shift "$fd_renamed";; esac
  fi
  while [ $# -gt 0 ]; do fd_rename "$1" "$2" || return; shift 2; done
}}
"""

# fd_stage PATH SHA256 OWNER MODE. The owner goes first, as chown clears the set-id bits.
_STAGE_FUNCTIONS = """
fd_receive() { (umask 077; set -C; cat >"$1"); }
fd_stage() {
  fd_receive "$1" || return
  case $($fd_sha <"$1") in "$2"*) ;; *) echo 'the upload is incomplete' >&2; return 1;; esac
  case $3 in ''|:*) fd_hand_over "$1" || return;; esac
  fd_give "$3" "$1" && chmod "$4" "$1"
}
fd_give() {
  [ -z "$1" ] || chown -- "$@" ||
    { echo "this login may not give a file to $1; set owner and group, or add sudo: true" >&2; return 1; }
}
"""


@dataclass(frozen=True)
class Upload:
    path: str
    content: bytes
    mode: str
    owner: str  # as chown takes it; empty for the login's own
    is_secret: bool
    staged: str


def staging_name(stamp: str) -> str:
    return f"{STAGED_PREFIX}{stamp}{secrets.token_hex(4)}"


def staging_path(path: str, stamp: str) -> str:
    # Some validators go by the extension.
    extension = re.search(r"\.[A-Za-z0-9]{1,12}\Z", path)
    return posixpath.join(posixpath.dirname(path), staging_name(stamp)) + (extension[0] if extension else "")


def upload(target: Target, uploads: Sequence[Upload], validate: str | None) -> None:
    """Nothing is renamed until every file is staged and accepted."""
    if target.dry_run or not uploads:
        return
    groups = list(_groups(uploads))
    doing = f"write {target.key(uploads[0].path)}" + (" and the files beside it" if len(uploads) > 1 else "")
    if len(groups) == 1 and not validate and _fits_in_a_script(target, uploads):
        _send_inline(target, uploads, doing)
        return
    # Only the login can check the lock again, between receiving and renaming.
    if len(groups) == 1 and not validate and not target.machine.sudo:
        _send(target, uploads, doing, then=f"fd_enter || return\n{_renames(uploads)}")
        return
    try:
        for group in groups:
            _send(target, group, doing, then="trap - EXIT")
        for file in uploads if validate else ():
            _validate(target, file, validate or "")
        target.change(f"{_RENAME_ALL_FUNCTIONS}fd_change() {{ {_renames(uploads)}; }}", doing)
    except FleetError:
        target.machine.ask("\n".join(f"rm -f {shell.quote(file.staged)}" for file in uploads), cleanup=True)
        raise


def _groups(uploads: Sequence[Upload]) -> Iterator[list[Upload]]:
    group: list[Upload] = []
    size = 0
    for file in uploads:
        if group and (len(group) == _FILES_PER_SCRIPT or size + len(file.content) > _BYTES_PER_SCRIPT):
            yield group
            group, size = [], 0
        group.append(file)
        size += len(file.content)
    yield group


def _renames(uploads: Sequence[Upload]) -> str:
    words = [path for file in uploads for path in (file.staged, file.path)]
    batches = (words[at : at + 2 * _FILES_PER_SCRIPT] for at in range(0, len(words), 2 * _FILES_PER_SCRIPT))
    return "\n".join(f"fd_rename_all {shell.words(batch)} || return" for batch in batches)


def _fits_in_a_script(target: Target, uploads: Sequence[Upload]) -> bool:
    is_small = sum(len(file.content) for file in uploads) <= _MOST_BYTES_INLINE
    is_text = not any(b"\0" in file.content for file in uploads)
    return is_small and is_text and target.machine.has_builtin_printf and not target.machine.sudo


def _making_folders(uploads: Sequence[Upload]) -> str:
    """Only under the lock: an upload that wakes after a rollback must not make them again."""
    folders = dict.fromkeys(posixpath.dirname(file.path).rstrip("/") for file in uploads)
    return " || return\n".join(f"fd_make_folder {shell.quote(folder)}" for folder in folders)


def _send_inline(target: Target, uploads: Sequence[Upload], doing: str) -> None:
    """It takes no process for each file. A script that arrives cut short runs nothing."""
    by_owner, by_mode = defaultdict(list), defaultdict(list)
    for file in uploads:
        by_owner[file.owner].append(file.staged)
        by_mode[file.mode].append(file.staged)
    contents = "\n".join(
        f"{shell.emit(file.content)} >{shell.quote(file.staged)} || exit" for file in uploads
    )
    lines = [
        _making_folders(uploads),
        f"(umask 077; set -C\n{contents})",
        *(f"fd_give {shell.words([owner, *staged])}" for owner, staged in by_owner.items()),
        *(f"chmod {shell.words([mode, *staged])}" for mode, staged in by_mode.items()),
    ]
    body = "".join(f"{line} || return\n" for line in lines) + _renames(uploads)
    script = f"""{_STAGE_FUNCTIONS}{_RENAME_ALL_FUNCTIONS}
fd_write() {{ {body}; }}
fd_change() {{ fd_write || {{ rm -f {shell.words(file.staged for file in uploads)}; return 1; }}; }}"""
    target.change(script, doing)


def _send(target: Target, group: Sequence[Upload], doing: str, then: str) -> None:
    # No tool takes exactly N bytes off a pipe everywhere, so several files are cut from a spooled copy.
    spool = shell.quote(staging_path(group[0].path, target.stamp))
    lines = [f"fd_receive {spool} <&4 || return"] if len(group) > 1 else []
    offset = 1
    for file in group:
        sha256 = hashlib.sha256(file.content).hexdigest()
        stage = f"fd_stage {shell.words([file.staged, sha256, file.owner, file.mode])}"
        if not file.content:
            lines.append(f"{stage} || return")
        elif len(group) == 1:
            lines.append(f"{stage} <&4 || return")
        else:
            lines.append(
                f"tail -c +{offset} {spool} 2>/dev/null | head -c {len(file.content)} | {stage} || return"
            )
        offset += len(file.content)
    body = "\n".join([*lines, f"rm -f {spool}", then])
    script = f"""{_STAGE_FUNCTIONS}{_RENAME_ALL_FUNCTIONS}
fd_discard() {{ rm -f {spool} {shell.words(file.staged for file in group)}; }}
fd_write() {{ {body}; }}
fd_change() {{
  trap fd_discard EXIT; trap 'exit 1' HUP INT TERM PIPE
  {_making_folders(group)} || return
  # A stalled link may hold us here for hours, and must not hold up a takeover.
  fd_leave
  fd_write
}}"""
    target.change(script, doing, b"".join(file.content for file in group))


def _validate(target: Target, file: Upload, validate: str) -> None:
    # A plain path may stand anywhere, even inside another language's quotes; any other needs the shell's.
    if shell.quote(file.staged) == file.staged:
        command = validate.replace("%s", file.staged)
    else:
        command = re.sub(r"""(["']?)%s\1""", '"$FLEETDEPLOY_STAGED"', validate)
    environment = {"HOME": target.home, "FLEETDEPLOY_STAGED": file.staged}
    try:
        result = run_command(target.machine, command, _VALIDATE_SECONDS, environment)
        target.demand_success(result, _VALIDATE_SECONDS)
    except StepFailedError as error:
        if file.is_secret:
            target.output = "[not shown: it may quote a secret file]"
        key = target.key(file.path)
        raise StepFailedError(f"`validate` rejected {key} ({error}); it was not written") from error
    target.output = ""  # many validators print the file
