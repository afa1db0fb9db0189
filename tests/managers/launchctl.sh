#!/bin/sh
# A stand-in for launchctl, which prints in the layout of macOS 13 and later. A loaded job is a file in
# /run/launchd, or for the user's own domain in its folder .user, that holds its process id and last status.
jobs=/run/launchd overrides=/run/launchd/.overrides
verb=$1; shift
case $1 in -k|SIG*) option=$1; shift;; esac
case $1 in system|gui/*) ;; user/*) jobs=$jobs/.user;; *) echo 'Bad request.' >&2; exit 112;; esac
label=${1##*/}
launch() { sleep 3000 >/dev/null 2>&1 </dev/null & echo "$! -" >"$jobs/$label"; }
load() {
    read -r pid _ 2>/dev/null <"$jobs/$label" && return
    echo "Could not find service \"$label\" in domain" >&2; exit 113
}

case $verb:$1 in
    print:system) printf 'system = {\n\ttype = system\n\tservices = {\n\t}\n}\n';;
    print:*/*/*)
        load; printf '%s = {\n\tactive count = 1\n' "$1"
        [ "$pid" = 0 ] || printf '\tstate = running\n\tpid = %s\n' "$pid"
        echo '}';;
    print:*)
        printf '%s = {\n\ttype = login\n\tservices = {\n\t\t   58793   (pe) \tcom.apple.lskdd\n' "$1"
        for job in "$jobs"/*; do
            [ ! -f "$job" ] || printf '\t\t%8s %6s \t%s\n' $(cat "$job") "${job##*/}"
        done
        printf '\t}\n\n\tattractive services = {\n\t\tcom.apple.dock\n\t}\n}\n';;
    print-disabled:*) printf 'disabled services = {\n'; cat "$overrides"; echo '}';;
    enable:*|disable:*)
        sed -i "/\"$label\"/d" "$overrides"
        printf '\t"%s" => %sd\n' "$label" "$verb" >>"$overrides";;
    bootstrap:*)
        label=$(tr -d '\n\t' <"$2" | sed 's/.*<key>Label<.key><string>\([^<]*\)<.*/\1/')
        ! grep -q "\"$label\" => disabled" "$overrides" || { echo 'Bootstrap failed: 5' >&2; exit 5; }
        echo '0 -' >"$jobs/$label";;
    bootout:*) load; [ "$pid" = 0 ] || kill "$pid"; rm "$jobs/$label";;
    kickstart:*) load; if [ "$pid" = 0 ]; then launch; elif [ "$option" ]; then kill "$pid"; launch; fi;;
    kill:*) load;;
    *) exit 64;;
esac
