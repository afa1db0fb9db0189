# Walks a watched folder. It follows listing.sh, presence.sh, attributes.sh and contents.sh.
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

# fd_ground FOLDER: the time, its type of file system and its device, which say whether stamps can be trusted.
# It is taken before any file is read.
fd_ground() { case $fd_stat in -c*) date +%s && stat -f -c %t "$1" && exec stat -L -c %d "$1";; esac; }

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

# fd_read_all FIND_ARGUMENTS...: the contents and attributes in fd_folder, and then its folders again, to show any swap.
fd_read_all() {
  fd_told='' fd_line_end='
'
  if [ "$fd_finder" = gnu ] && fd_has perl && fd_has openssl; then
    { fd_told=$(fd_frame "$fd_name contents" fd_contents_by_perl "$fd_folder" "$@" 5>&1 >&6); } 6>&1
  fi
  case $fd_told in *unmarked | *read) fd_tell "$fd_name ground" "${fd_told%%"$fd_line_end"*}";; *)
    fd_frame "$fd_name ground" fd_ground "$fd_folder"
    fd_frame "$fd_name contents" fd_all_contents "$fd_folder" "$@"
  esac
  case $fd_told in *unmarked)
    fd_told=${fd_told#*"$fd_line_end"}
    fd_tell "$fd_name acl"; fd_tell "$fd_name capabilities"; fd_tell "$fd_name folders" "${fd_told%unmarked}"
    return
  esac
  fd_attributes_below "$fd_name" "$fd_folder" "$@"
  fd_frame "$fd_name folders" fd_find_stamps "$fd_folder" "$@" -type d
}

# fd_walk NAME FOLDER KNOWN FIND_ARGUMENTS...: KNOWN is `nothing`, `stamps`, or what made the last listing and its sum.
fd_walk() {
  fd_name=$1 fd_folder=$2 fd_known=$3; shift 3
  case $fd_known in nothing | stamps) ;; *)
    if fd_is_unchanged "$fd_known" "$fd_folder" "$@"; then fd_tell "$fd_name unchanged"; return; fi
  esac
  fd_learn_finder
  cd "$fd_folder" 2>/dev/null || :
  [ "$fd_known" = nothing ] || fd_frame "$fd_name ground" fd_ground "$fd_folder"
  fd_frame "$fd_name stat" fd_listing "$fd_folder" "$@"
  [ "$fd_known" = nothing ] || return 0
  fd_read_all "$@" -o
  # shellcheck disable=SC3013
  if [ . -ef "$fd_folder" ]; then fd_tell "$fd_name stayed"; fi
}

# fd_stamps FIND_ARGUMENTS...: the stamps of these paths alone, which are given from the root.
fd_stamps() { fd_learn_finder; fd_find_stamps / "$@" -prune; }
