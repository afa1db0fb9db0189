# Walks a watched folder. It follows listing.sh, presence.sh and attributes.sh.
# Sets: fd_stamp, the arguments that make `stat` print a file's stamp. Owners' names are left out, as looking
# them up for each file takes three times as long as all the rest.
# shellcheck disable=SC2154,SC2030,SC2031
case $fd_stat in
  -c*) fd_stamp='-c %f:%u:%g:%s:%d:%i:%Y:%Z:%n//';;
  *) fd_stamp='-f %Xp:%u:%g:%z:%d:%i:%m:%c:%N//';;
esac

# fd_find_stamps FOLDER FIND_ARGUMENTS...: GNU's `find` prints them itself, in half the time.
fd_find_stamps() {
  [ "$fd_finder" != gnu ] || fd_find "$@" -printf '=%y%m:%U:%G:%s:%D:%i:%.12T@:%.12C@:%p//\n'
  fd_find_stats "stat $fd_stamp" "$@"
}
fd_finder=
fd_learn_finder() {
  [ -n "$fd_finder" ] || case $fd_stat$(exec find --version 2>/dev/null) in
    -c*'(GNU findutils)'*) fd_finder=gnu;; *) fd_finder=other;;
  esac
}

# fd_identity FOLDER: its device and inode.
fd_identity() { case $fd_stat in -c*) exec stat -L -c '%d %i' "$1";; esac; }

# fd_ground FOLDER: the time, its type of file system and its identity, which say whether stamps can be trusted.
fd_ground() { case $fd_stat in -c*) date +%s && stat -f -c %t "$1" && fd_identity "$1";; esac; }

# fd_in_blocks COMMAND...: gathers its output, and keeps its status. sha256sum writes line by line, and a packet
# for each line would take most of the controller's time.
fd_in_blocks() {
  fd_has dd || { "$@"; return; }
  { fd_ended=$({ { ("$@"); echo $? >&6; } | { dd ibs=8192 obs=8192 2>/dev/null || cat; } >&7; } 6>&1); } 7>&1
  return "${fd_ended:-97}"
}

# fd_named_contents FOLDER FIND_ARGUMENTS...: a file whose name the tool respells gets no hash here, and is then
# asked for alone.
# shellcheck disable=SC2086
fd_named_contents() { fd_find "$@" -type f -exec $fd_sha {} + -o -type l -exec sh -c "$fd_targets" sh {} +; }

# Prints `=`, the files' sums in base64, and a line for each name. Should one fail, all are left to sha256sum.
# shellcheck disable=SC2016
fd_by_openssl='{ sums=$(openssl dgst -sha256 -binary "$@" | { base64 -w0 || base64; }); } 2>/dev/null
[ ${#sums} = $((($# * 32 + 2) / 3 * 4)) ] || exec $0 "$@"
printf "%s\n" "=$sums" "$@"'

# fd_all_contents FOLDER FIND_ARGUMENTS...: openssl is over twice as fast as sha256sum, and spelling sums slows it.
fd_all_contents() {
  { fd_has openssl && fd_has base64; } || { fd_in_blocks fd_named_contents "$@"; return; }
  fd_named_contents "$@" -type f ! -path '*
*' -exec sh -c "$fd_by_openssl" "$fd_sha" {} + -o
}

# fd_listing FOLDER FIND_ARGUMENTS...: they end in -prune. No name is `..`, so a link goes on to get its stamp.
fd_listing() {
  fd_find_stamps "$@" -exec sh -c "$fd_aside" sh {} + -o -type l -exec sh -c "$fd_aside" sh {} + -name .. -o
}

# fd_is_unchanged FINDER:SHA256 FOLDER FIND_ARGUMENTS...: any complaint or failure changes the sum too.
fd_is_unchanged() {
  case $(fd_finder=${1%:*}; shift; { (fd_listing "$@") || echo failed; } 2>&1 | $fd_sha 2>/dev/null) in
    "${1#*:}"*) ;; *) false;;
  esac
}

# fd_walk NAME FOLDER KNOWN FIND_ARGUMENTS...: KNOWN is `nothing`, `stamps`, or what made the last listing and its sum.
# With nothing known it reads every file, and then lists the folders again, to show any swap.
fd_walk() {
  fd_name=$1 fd_folder=$2 fd_known=$3; shift 3
  case $fd_known in nothing | stamps) ;; *)
    if fd_is_unchanged "$fd_known" "$fd_folder" "$@"; then fd_tell "$fd_name unchanged"; return; fi
  esac
  fd_learn_finder
  fd_frame "$fd_name ground" fd_ground "$fd_folder"
  fd_frame "$fd_name stat" fd_listing "$fd_folder" "$@"
  [ "$fd_known" = nothing ] || return 0
  set -- "$@" -o
  fd_frame "$fd_name contents" fd_all_contents "$fd_folder" "$@"
  fd_attributes_below "$fd_name" "$fd_folder" "$@"
  # A folder with two links has none below it. Should that be a lie, those that are missed count as swapped.
  [ "$fd_finder" != gnu ] || set -- "$@" -type d '(' ! -links 2 -o -prune ')'
  fd_frame "$fd_name folders" fd_find_stamps "$fd_folder" "$@" -type d
  fd_frame "$fd_name root" fd_identity "$fd_folder"
}

# fd_stamps FIND_ARGUMENTS...: the stamps of these paths alone, which are given from the root.
fd_stamps() { fd_learn_finder; fd_find_stamps / "$@" -prune; }
