# Process 1 of an OpenSSH host.
. "$(dirname "$0")/private-files.sh"

/usr/sbin/sshd -D -e -f /etc/ssh/sshd_config &
wait
