# Lists files with their metadata, hashes and link targets. listing.py reads the answers.
# Reads: fd_sha; fd_stat_takes_c, set if an earlier script found that out.
# Sets: fd_stat, the arguments that make this host's `stat` print a record; and the small scripts below, which
# are text because `find -exec` runs them in a shell of its own.
# shellcheck disable=SC2016,SC2154
if [ -n "$fd_stat_takes_c" ] || stat -c %f / >/dev/null 2>&1 || ! stat -f %Xp / >/dev/null 2>&1
then fd_stat='-c %f:%s:%u:%g:%U:%G:%n//'; else fd_stat='-f %Xp:%z:%u:%g:%Su:%Sg:%N//'; fi

# Takes the `stat` command as $0, with a format that ends in the name. `stat` may respell an odd name, so the
# shell prints those: after one call for all if that gives a line for each, and else after a call for each.
fd_stats='case $* in *[!\ -~]*) ;; *) exec $0 "$@";; esac
set -f; nameless=${0%????} count=$#
is_whole() { [ $# = $count ]; }
if lines=$($nameless "$@" 2>/dev/null) && (IFS="
"; is_whole $lines); then IFS="
"; for line in $lines; do printf "%s%s//\n" "$line" "$1"; shift; done; exit; fi
status=0
for file do line=$($nameless "$file") && printf "%s%s//\n" "$line" "$file" || status=1; done
exit $status'

# Each entry that is reached gives \0PATH\0ANSWER\0COMPLAINT\0. Only `touching` it can prove that it is gone.
# It may be gone for one try, and back for the next.
fd_answer_each='for file do printf "\0%s\0" "$file"; why=
  is_answered || for try in 1 2 3 4 5; do
    reading 2>/dev/null && break; why=$(touching 2>&1 >/dev/null) || break
  done
  printf "\0%s\0" "$why"
done'
fd_targets='is_answered() { false; }
reading() { readlink "$file" 2>/dev/null; }; touching() { ls -d "$file"; }
'$fd_answer_each

# These take the hashing tool as $0. Files with plain names share one call; the rest are hashed one by one.
fd_plain_hashes='sums=$($0 "$@" 2>/dev/null); status=$?; sums=${sums:+"$sums
"}; printf %s "$sums"
[ $status != 0 ] || { printf "\0%s\0\0\0" "$@"; exit; }
'
fd_hashes='is_answered() { case $sums in *" $file
"*) ;; *) false;; esac; }
reading() { $0 <"$file"; }; touching() { head -c 1 "$file"; }
'$fd_answer_each

# fd_find FOLDER FIND_ARGUMENTS...: ends the shell, so it is the last thing in a frame.
fd_find() { cd "$1" || exit 99; shift; exec find "$@"; }

# fd_find_stats STAT_COMMAND FOLDER FIND_ARGUMENTS...
fd_find_stats() { fd_format=$1; shift; fd_find "$@" -exec sh -c "$fd_stats" "$fd_format" {} +; }

# fd_contents FOLDER FIND_ARGUMENTS...: it uses no brackets, as BusyBox never runs an `-exec +` inside them.
fd_contents() {
  fd_find "$@" -type l -exec sh -c "$fd_targets" sh {} + \
    -o -type f -path '*[!A-Za-z0-9./_@+-]*' -exec sh -c "sums=; $fd_hashes" "$fd_sha" {} + \
    -o -type f -exec sh -c "$fd_plain_hashes$fd_hashes" "$fd_sha" {} +
}

# fd_list NAME FOLDER STAT_OPTION FIND_ARGUMENTS...: sends the frames `NAME stat` and `NAME contents`.
fd_list() {
  fd_name=$1 fd_folder=$2 fd_option=$3; shift 3
  fd_frame "$fd_name stat" fd_find_stats "stat $fd_option $fd_stat" "$fd_folder" "$@"
  fd_frame "$fd_name contents" fd_contents "$fd_folder" "$@"
}

fd_from_root() { cd / && exec "$@"; }
fd_are_folders() { for fd_path do [ -d "/$fd_path" ] && [ ! -L "/$fd_path" ] || return; done; }

# fd_list_plain NAME PATH...: as `fd_list` of these alone, with fewer processes. `stat` respells none of them.
# shellcheck disable=SC2086
fd_list_plain() {
  fd_name=$1; shift
  fd_frame "$fd_name stat" fd_from_root stat $fd_stat "$@"
  if fd_are_folders "$@"; then fd_tell "$fd_name contents"
  else fd_frame "$fd_name contents" fd_contents / "$@" -prune; fi
}
