# fd_processes: this shell's id, then `PID PARENT STATE COMMAND` for every process.
# Matching happens on the controller, so no pattern shows in the agent's own process list. The first form is for
# procps and BSD, the second for BusyBox, and the last for a container with no `ps`.
fd_processes() {
  echo $$
  ps -A -ww -o pid= -o ppid= -o stat= -o args= 2>/dev/null && return
  ps -o pid,ppid,stat,args 2>/dev/null && return
  [ -r /proc/$$/stat ] || { fd_why='there is neither a usable ps nor /proc'; echo "$fd_why" >&2; return 1; }
  for fd_folder in /proc/[0-9]*; do
    read -r fd_line 2>/dev/null <"$fd_folder/stat" || continue
    fd_words=$(tr '\0\n' '  ' 2>/dev/null <"$fd_folder/cmdline") || continue
    # shellcheck disable=SC2086
    set -- ${fd_line##*) }
    printf '%s %s %s %s\n' "${fd_folder#/proc/}" "$2" "$1" "$fd_words"
  done
}
