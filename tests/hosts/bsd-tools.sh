#!/bin/sh
# Stands in for the BSD tool that it is linked as: it refuses GNU's options, and prints BSD's output.
tool=${0##*/} real=/usr/bin/${0##*/}
illegal() { echo "$tool: illegal option -- $1" >&2; exit 1; }

case $tool in
  env) case $1 in --*) illegal -;; esac;;
  readlink) [ "$1" != -f ] || illegal f;;
  xargs) case " $* " in *' -r '*) illegal r;; esac;;
  mv) case $1 in -*T*) illegal T;; -fh) shift; set -- -fT "$@";; esac;;
  uname) echo "$SYSTEM"; exit;;
  ps|pgrep)
    exec /usr/bin/unshare --mount /bin/sh -c '/bin/mount -n --bind /opt/proc /proc; exec "$@"' sh "$real" "$@";;
  sha256)
    [ "$1" = -r ] || illegal "$1"; shift; status=0
    [ $# != 0 ] || /usr/bin/sha256sum | cut -c 1-64
    for file do
      sum=$(/usr/bin/sha256sum <"$file") && printf '%s %s\n' "${sum%% *}" "$file" || status=1
    done
    exit $status;;
  stat)
    follow=; [ "$1" != -L ] || { follow=-L; shift; }
    [ "$1" = -f ] || illegal "${1#-}"
    format=$(printf %s "$2" | sed 's/%c/%Z/; s/%Fc/%.9Z/; s/%Fm/%.9Y/; s/%m/%Y/; s/%z/%s/; s/%Xp/%f/
      s/%Su/%U/; s/%Sg/%G/; s/%N/%n/')
    shift 2; status=0
    for file do
      # -L falls back to the link itself if that leads nowhere.
      if [ -e "$file" ]; then $real $follow -c "$format" "$file"
      elif [ -L "$file" ]; then $real -c "$format" "$file"
      else printf 'stat: %s: stat: No such file or directory\n' "$file" >&2; status=1; fi
    done
    exit $status;;
esac
exec "$real" "$@"
