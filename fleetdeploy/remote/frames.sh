# The start of every script: how it answers, and what differs between GNU, BusyBox and BSD.
# Reads: fd_mark, the script's random mark. Descriptor 4 carries the payload.
# Sets: fd_locale, the login's own; fd_sha, the command that prints SHA-256 sums.
# shellcheck disable=SC2154
fd_locale=${LC_ALL-}; LC_ALL=C; export LC_ALL; unset CDPATH fd_sudo

fd_open_frame() { fd_wanted "$1" && printf '\n%s %s\0' "$fd_mark" "$1"; }
fd_close_frame() { printf '\n%s %s\n%s\n%s end\n' "$fd_mark" "$1" "${2-}" "$fd_mark"; }

# fd_frame NAME COMMAND...: runs the command in a subshell, and sends its output, status and errors.
fd_frame() {
  fd_open_frame "$1" || return 0; shift
  { fd_errors=$("$@" 2>&1 >&3 3>&-); fd_status=$?; } 3>&1
  fd_close_frame "$fd_status" "$fd_errors"
}

# fd_inline NAME FUNCTION...: as `fd_frame`, with no subshell. The function must return, and says why it failed in fd_why.
fd_inline() { fd_open_frame "$1" || return 0; shift; fd_why=; "$@" 2>/dev/null; fd_close_frame $? "$fd_why"; }

# fd_tell NAME [TEXT]: a frame that takes no process, and one packet.
fd_tell() { ! fd_wanted "$1" || printf '\n%s %s\0%s\n%s 0\n\n%s end\n' "$fd_mark" "$1" "${2-}" "$fd_mark" "$fd_mark"; }

fd_has() { command -v "$1" >/dev/null 2>&1; }

# fd_login_only: starts a frame about the login itself. Under sudo it declines, and is asked for again without.
fd_login_only() { [ -z "${fd_sudo-}" ] || exit 98; }

# fd_sync PATH...: falls back on syncing everything, which is what BSD's `sync` does with any arguments.
fd_sync() { sync "$@" 2>/dev/null || ! fd_has sync || sync; }

if fd_has sha256sum; then fd_sha='sha256sum'; elif fd_has shasum; then fd_sha='shasum -a 256'
elif fd_has sha256; then fd_sha='sha256 -r'; else fd_sha='sha256sum'; fi

# fd_resolve PATH: `readlink -f`, which macOS lacks before 12.3.
fd_resolve() (
  fd_hops=0
  while cd -P "${1%/*}/" && [ -L "./${1##*/}" ]; do
    [ $((fd_hops += 1)) -le 40 ] && fd_to=$(readlink "./${1##*/}") || exit
    case $fd_to in /*) set -- "$fd_to";; *) set -- "$PWD/$fd_to";; esac
  done
  if [ -d "$1" ]; then cd -P "$1" && printf '%s\n' "$PWD"
  else cd -P "${1%/*}/" && printf '%s\n' "${PWD%/}/${1##*/}"; fi
)
