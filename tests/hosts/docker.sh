#!/bin/sh
# Stands in for `docker container inspect --format F NAME` and `docker exec -i [--user USER] NAME COMMAND...`.
[ "$(id -u)" = 0 ] ||
  { echo 'permission denied while trying to connect to the Docker daemon socket' >&2; exit 1; }
verb=$1 user=root; shift 2
case $1 in --user) user=$2; shift 2;; --format) shift 2;; esac
name=$1; shift
cd "/run/containers/$name" 2>/dev/null || { echo "Error: No such container: $name" >&2; exit 1; }
pid=$(cat pid) state=exited
[ ! -e "/proc/$pid/root/up" ] || state=running
[ "$verb" = exec ] || { echo "fleetdeploy /$name $state"; exit; }
[ $state = running ] || { echo "Error response from daemon: Container $name is not running" >&2; exit 1; }
account=$(grep "^$user:" image/etc/passwd) ||
  { echo "unable to find user $user: no matching entries in passwd file"; exit 126; }
id=$(echo "$account" | cut -d: -f3) home=$(echo "$account" | cut -d: -f6)
# As with the real one, no signal reaches the command, and its death by one is an exit status.
nsenter --target "$pid" --mount --pid --root --wd --setuid "$id" --setgid "$id" \
  /bin/env -i HOME="$home" PATH=/bin setsid "$@"
exit
