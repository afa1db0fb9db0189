# The first script on a connection: who the login is, on what machine, and with which tools.
# Reads: fd_locale, from frames.sh.
# shellcheck disable=SC2154

# fd_machine: equal for two logins that see the same files. Only Linux can tell.
fd_machine() {
  read -r fd_boot </proc/sys/kernel/random/boot_id && echo "$fd_boot" && exec stat -L -c %i / /proc/self/ns/mnt
}

# fd_home [FOLDER]: fails unless the agent's home, by default the login's, is in reach.
# Prints `closed` if no records can be kept there.
fd_home() {
  set -- "${1:-$HOME}"
  [ -d "$1" ] || { fd_why="the home $1 is not a folder, or is out of this login's reach"; return 1; }
  [ -w "$1" ] || [ -e "$1/.fleetdeploy" ] || echo closed
}

# fd_greet: all but the home, which may have to be asked for again through sudo.
fd_greet() {
  fd_tell login "$HOME"
  fd_tell path "$PATH"
  fd_tell locale "$fd_locale"
  ! fd_has perl || fd_tell perl
  fd_frame account exec id
  fd_frame machine fd_machine
  if [ "$fd_status" = 0 ]; then fd_tell stat; else fd_frame stat exec stat -c %f /; fi
  ! { read -r fd_cores </sys/devices/system/cpu/online; } 2>/dev/null || fd_tell cores "$fd_cores"
  if { read -r fd_system </proc/sys/kernel/ostype; } 2>/dev/null; then fd_tell system "$fd_system"
  else fd_frame system exec uname -s; fi
  ! fd_open_frame printf || { command -v printf; fd_close_frame 0; }
}
