# Reads: fd_read_limit, one byte more than the controller accepts.
# shellcheck disable=SC2154

# fd_read PATH: prints a regular file, and ends the shell. A FIFO or a device would block, or never end.
# Of a missing file, `cat` says why it is missing.
fd_read() {
  if [ -f "$1" ]; then exec head -c "$fd_read_limit" "$1"
  elif [ -e "$1" ]; then echo "$1: not a regular file" >&2; return 1
  else exec cat "$1"; fi
}
