# Sourced by process 1 of a new host, and refuses to be anything else. $1 is its folder, $2 its name.
set -eu
umask 022
[ $$ = 1 ]

# /proc is still the machine's, so this is the pid by which the tests know us.
read -r pid _ </proc/self/stat
echo "$pid" >"$1/pid"
echo "$2" >/proc/sys/kernel/hostname
