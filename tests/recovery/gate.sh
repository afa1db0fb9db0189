# Stands between sshd and the scripts of agents that live in ~/fleet/NAME, and holds each at its own fault.
# ~/gate/NAME/fault says where: "N late", "N unanswered" or "N stalled" for its Nth write, or "0 TRAP".
gate=$HOME/gate
[ ! -e "$gate/down" ] || exit 255
request=$gate/request.$$
# `ssh` is fed only once its shell has said that it begins. The last word of the command is the mark.
echo "${SSH_ORIGINAL_COMMAND##* } begun $$"
# A shell that is to stay gets no end of input. Each script has to pass this gate, so here none stays.
case $SSH_ORIGINAL_COMMAND in *"'sh -s'"*) sed '/ paused [$]?; echo/{s/;.*//;q;}';; *) cat;; esac >"$request"
exec <"$request"
connection=$gate/connection.$(echo "$SSH_CONNECTION" | tr ' ' _)
# A new connection may get the port of an old one.
greeted=$(sed -n 's|.*fd_home .*/fleet/||p' "$request")
[ -z "$greeted" ] || echo "$greeted" >"$connection"
read -r agent <"$connection"
writes=$(grep -ac -e '^fd_frame noted' -e 'fd_frame lock' "$request")
rm "$request"

run() { sh -c "$SSH_ORIGINAL_COMMAND"; }
hold() { true >"$gate/$agent/held"; flock -s "$gate/$1" true; }

number=-1 at=0 fault=
[ "$writes" = 0 ] || { echo >>"$gate/$agent/writes"; number=$(wc -l <"$gate/$agent/writes"); }
[ -e "$gate/over" ] || [ ! -e "$gate/$agent/fault" ] || read -r at fault <"$gate/$agent/fault"
case $at:$fault in
  "$number:late") hold until-recovered; run >/dev/null 2>&1; true >"$gate/$agent/ran-late";;
  "$number:unanswered") run >/dev/null 2>&1; hold until-recovered;;
  # Only a script with a payload starts dd. The command's random mark may spell `dd` too.
  0:stalled) case $SSH_ORIGINAL_COMMAND:$(wc -l <"$gate/$agent/writes") in
    *'dd ibs'*:[3-9]) { head -c -3; hold until-recovered; } | run; true >"$gate/$agent/ran-late";;
    *) run;;
  esac;;
  0:?*)
    export GATE="$gate" AGENT="$agent" TRAP="$fault" PATH="$gate/bin:$PATH"
    run | { reply=$(base64); [ ! -e "$gate/$agent/died" ] || hold until-recovered; echo "$reply" | base64 -d; };;
  *) run;;
esac
