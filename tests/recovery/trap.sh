#!/bin/sh
# Stands in for a tool, and springs where $TRAP matches its command line. The script that called it then
# dies on the spot; a detached command waits instead, until the recovery has begun.
tool=${0##*/}
case "$tool $*" in $TRAP)
  if [ "$TRAP" = 'systemctl*restart*' ] || [ "$tool" = tee ]; then
    true >"$GATE/$AGENT/held"; flock -s "$GATE/until-recovering" true
  elif [ ! -e "$GATE/$AGENT/died" ]; then
    true >"$GATE/$AGENT/died"
    callers=$PPID
    while parent=$(($(ps -o ppid= -p "${callers%% *}"))) && ! grep -q gate.sh "/proc/$parent/cmdline"; do
      callers="$parent $callers"
    done
    kill -KILL $callers; exit 1
  fi
esac
PATH=${PATH#*:} exec "$tool" "$@"
